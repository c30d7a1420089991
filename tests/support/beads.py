"""A stand-in method, to test what surrounds the methods quickly and with known answers.

Its scans are air with one bright voxel at each centre, whose value tells the level.
"""

import csv
import json

import nibabel
import numpy as np
import pytest

from spinemark.cases.phantom.column import COLUMN
from spinemark.core.anatomy import REGULAR_LEVELS
from spinemark.core.candidates import Candidates
from spinemark.core.scan import Grid, Modality, Scan
from spinemark.methods import METHODS
from spinemark.networks.model_file import Model
from spinemark.networks.roles import Role

LUMBAR = ("L1", "L2", "L3", "L4", "L5", "S1")
_FIRST_VALUE = 1000


def bead_scan(levels=LUMBAR, seed=0):
    """A scan, and the centre of each level in it."""
    points = np.array([COLUMN[level].center for level in levels]).reshape(-1, 3)
    grid = Grid.spanning(np.vstack([points - 24, points + 24]) if levels else np.diag([60.0] * 3), 3)
    voxels = np.random.default_rng(seed).integers(-1000, -990, grid.shape, np.int16)
    indices = np.rint(grid.to_voxel(points)).astype(int)
    voxels[tuple(indices.T)] = [_FIRST_VALUE + REGULAR_LEVELS.index(level) for level in levels]
    return Scan(voxels, grid.voxel_to_lps, "CT"), dict(
        zip(levels, grid.to_lps(indices).tolist(), strict=True)
    )


def save_scan(scan, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(scan.voxels, np.diag([-1, -1, 1, 1]) @ scan.voxel_to_lps), path)
    return path


def save_labels(centers, path):
    vertebrae = [{"level": level, "center": list(center)} for level, center in centers.items()]
    path.write_text(json.dumps({"complete": True, "vertebrae": vertebrae}))
    return path


def bead_manifest(folder, splits=("train", "train", "valid", "valid"), **columns):
    """A manifest with a case a split, `case0` on. `columns` give a value for each row."""
    rows = []
    for n, split in enumerate(splits):
        scan, centers = bead_scan(seed=n)
        save_scan(scan, folder / f"case{n}.nii")
        save_labels(centers, folder / f"case{n}.json")
        row = {"case": f"case{n}", "patient": f"patient{n}", "modality": "CT", "split": split}
        row |= {"image": f"case{n}.nii", "labels": f"case{n}.json"}
        rows.append(row | {column: values[n] for column, values in columns.items()})
    with (folder / "manifest.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return folder / "manifest.csv"


class Beads:
    """The method, its detector and a record of what it was trained on, in one."""

    role, trained_as, chained = Role.DETECTOR, None, True

    def __init__(self, model_path):
        self.model_path, self.shipped, self.fitted = model_path, {"CT": str(model_path)}, []
        Model("beads", Modality.CT, {}).save(model_path)

    def load(self, model, threads):
        return self

    def fit(self, cases, options):
        self.fitted.append([case.name for case in cases])
        options.progress("Threading beads", 1, 1)
        return Model("beads", Modality.CT, {}, card={"beads": len(cases)})

    def detect(self, scan):
        indices = np.argwhere(np.isin(scan.voxels, _FIRST_VALUE + np.arange(len(REGULAR_LEVELS))))
        indices = indices[np.argsort(-scan.grid.to_lps(indices)[:, 2])]
        classes = scan.voxels[tuple(indices.T)].astype(int) - _FIRST_VALUE
        evidence = np.where(classes[:, None] == np.arange(len(REGULAR_LEVELS)), 0.0, -3.0)
        return Candidates(scan.grid.to_lps(indices), np.full(len(indices), 8.0), evidence)


@pytest.fixture
def beads(monkeypatch, tmp_path_factory, no_masks):
    """Registers the method `beads`."""
    method = Beads(tmp_path_factory.mktemp("shipped") / "beads.npz")
    monkeypatch.setitem(METHODS, "beads", method)
    return method
