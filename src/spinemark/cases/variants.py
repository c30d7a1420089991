"""Simulated numerical variants: a spine with one vertebra more or fewer."""

from dataclasses import replace

import numpy as np

from spinemark.cases.case import Case
from spinemark.core.anatomy import LEVELS, LUMBAR, THORACIC
from spinemark.core.labels import LabelledVertebra, Labels
from spinemark.core.scan import Grid, Scan
from spinemark.geometry.resampling import oriented, resampled


def with_level_repeated(case: Case, level: str) -> Case:
    """Duplicate a thoracic or lumbar `level`, which gives a T13 or an L6."""
    return _spliced(case, level, +1)


def with_level_dropped(case: Case, level: str) -> Case:
    """Remove a thoracic or lumbar `level`, so that its region ends at T11 or L4."""
    return _spliced(case, level, -1)


def _spliced(case: Case, level: str, change: int) -> Case:
    """Duplicate (`change` +1) or remove (−1) a vertebra, by shifting all that lies below one of its discs."""
    index, centers = case.labels.levels.index(level), case.labels.centers_lps
    upper_disc = centers[index - 1 : index + 1].mean(axis=0)
    lower_disc = centers[index : index + 2].mean(axis=0)
    inferior = (lower_disc - upper_disc) * (0, 1, 1)
    shift, cut_lps = change * inferior, lower_disc if change > 0 else upper_disc

    def renumbered(vertebra: LabelledVertebra) -> LabelledVertebra:
        if vertebra.level not in (THORACIC if level in THORACIC else LUMBAR):
            return vertebra
        return replace(vertebra, level=LEVELS[LEVELS.index(vertebra.level) + change])

    # A duplicated vertebra is in both parts, and a removed one in neither.
    upper_end, lower_start = (index + 1, index) if change > 0 else (index, index + 1)
    upper = case.labels.vertebrae[:upper_end]
    lower = case.labels.moved(lambda point: point + shift).vertebrae[lower_start:]
    labels = Labels((*upper, *map(renumbered, lower)), (), case.labels.complete)
    scan = _shifted_below(oriented(case.scan), cut_lps, inferior, shift)
    return replace(case, scan=scan, labels=labels.kept(scan.grid.contains))


def _shifted_below(scan: Scan, cut_lps: np.ndarray, inferior: np.ndarray, shift_mm: np.ndarray) -> Scan:
    """Shift what lies below a plane across the spine. The image's inferior edge follows."""
    added_slices = round(-shift_mm[2] / scan.grid.spacing_mm[2])
    affine = scan.voxel_to_lps.copy()
    affine[:3, 3] = scan.grid.to_lps((0, 0, -added_slices))
    grid = Grid(tuple(np.add(scan.grid.shape, (0, 0, added_slices))), affine)
    shifted_affine = scan.voxel_to_lps.copy()
    shifted_affine[:3, 3] += shift_mm
    above, below = (
        resampled(part, grid).voxels for part in (scan, scan.with_voxels(scan.voxels, shifted_affine))
    )
    steps = inferior @ affine[:3, :3]
    depths = sum(
        step * indices for step, indices in zip(steps, np.indices(grid.shape, sparse=True), strict=True)
    )
    return Scan(np.where(depths > (cut_lps - affine[:3, 3]) @ inferior, below, above), affine, scan.modality)
