"""A CT as maps of its tissues. Some weighted sum of them looks like any MR of the same place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage, special

from spinemark.core.masks import LEAST_LOG_ODDS, LOG_ODDS_STEP, BodyMask, LogOdds
from spinemark.core.scan import Grid, Scan

_STEPS_HU = ((-600, -200), (-100, 20), (20, 100), (100, 200), (200, 350), (350, 700))
"""From air to fat, to muscle, to disc, and through marrow to cortex. MR may rise or fall over each step."""


def tissue_maps(scan: Scan, masks: Sequence[BodyMask]) -> Iterator[np.ndarray]:
    """How much of each voxel each tissue fills, from 0 to 1.

    The HU tell fat from muscle and bone. The masks add what MR shows best and CT hardly at all: the discs and
    the fluid in the canal. They also add the marrow, and the dark rim of cortex around it.
    """
    hu = np.nan_to_num(scan.voxels)
    for low, high in _STEPS_HU:
        yield np.clip((hu - low) / (high - low), 0, 1)
    bone = _filled_by([mask.vertebra for mask in masks], scan.grid)
    yield bone
    yield 4 * bone * (1 - bone)
    yield _filled_by([mask.disc for mask in masks if mask.disc], scan.grid)
    yield _filled_by([mask.canal for mask in masks if mask.canal], scan.grid)


def _filled_by(structures: Sequence[LogOdds], grid: Grid) -> np.ndarray:
    """The probability that each voxel of a grid lies in one of the structures."""
    log_odds = np.full(grid.shape, LEAST_LOG_ODDS, np.float32)
    for structure in structures:
        corners = grid.to_voxel(structure.grid.corners_lps)
        start, stop = np.clip([corners.min(axis=0), corners.max(axis=0) + 1], 0, grid.shape).astype(int)
        box = log_odds[tuple(map(slice, start, stop))]
        box_to_structure = np.linalg.inv(structure.grid.voxel_to_lps) @ grid.voxel_to_lps
        box_to_structure[:3, 3] += box_to_structure[:3, :3] @ start
        values = ndimage.affine_transform(
            structure.values, box_to_structure, 0, box.shape, np.float32, order=1, cval=LEAST_LOG_ODDS
        )
        np.maximum(box, values, out=box)
    return np.asarray(special.expit(np.float32(LOG_ODDS_STEP) * log_odds))
