"""Writing simulated or model-labelled cases as the files of a manifest for `train segment`."""

import csv
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np

from spinemark.core.masks import PART_VALUES
from spinemark.core.scan import LPS_TO_RAS, Grid, Scan
from spinemark.geometry.frames import VertebralFrame
from spinemark.reading.manifest import Entry
from spinemark.segmentation.reference import DISC_OFFSET, Reference, Tissue

_COLUMNS = (
    *("case", "patient", "modality", "split", "image", "labels", "mask", "parts", "classes"),
    *("weight", "source", "licence", "labelled_by"),
)


def with_reference(entry: Entry, reference: Reference, folder: Path) -> Entry:
    """Write a reference into `folder` as a mask and its parts. Returns the row that names them."""
    mask = reference.owners + np.uint8(DISC_OFFSET) * (reference.tissues == Tissue.DISC)
    values = np.zeros(Tissue.ANYTHING + 1, np.uint8)
    for part, value in PART_VALUES.items():
        values[Tissue[part.name]] = value
    return replace(
        entry,
        mask=write_nifti(mask, reference.grid, folder / f"{entry.case}_mask.nii.gz"),
        parts=write_nifti(values[reference.tissues], reference.grid, folder / f"{entry.case}_parts.nii.gz"),
        classes=None,
    )


def with_scan(entry: Entry, scan: Scan, frames: Mapping[str, VertebralFrame], folder: Path) -> Entry:
    """Write a simulated scan and its centres into `folder`. Returns the row that names them."""
    return replace(
        entry,
        image=write_nifti(scan.voxels, scan.grid, folder / f"{entry.case}.nii.gz"),
        labels=write_centers(frames, folder / f"{entry.case}.json"),
        modality=scan.modality,
    )


def write_centers(frames: Mapping[str, VertebralFrame], path: Path) -> Path:
    """Write each level's centre as a label file, and return its path."""
    vertebrae = [
        {"level": level, "center": frame.center_lps.round(2).tolist()} for level, frame in frames.items()
    ]
    path.write_text(json.dumps({"complete": False, "vertebrae": vertebrae}))
    return path


def write_manifest(entries: Sequence[Entry], path: Path) -> None:
    """Write the rows, with their paths relative to the manifest."""
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(_COLUMNS)
        for entry in entries:
            cells = (getattr(entry, column) for column in _COLUMNS)
            writer.writerow(
                os.path.relpath(cell, path.parent) if isinstance(cell, Path) else cell for cell in cells
            )


def write_nifti(voxels: np.ndarray, grid: Grid, path: Path) -> Path:
    """Write an image, and return its path."""
    nibabel.Nifti1Image(voxels, LPS_TO_RAS @ grid.voxel_to_lps).to_filename(path)
    return path
