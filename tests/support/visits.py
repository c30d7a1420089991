"""Scans of made-up patients at several visits. All have the same bones, but each has its own texture."""

from dataclasses import asdict, replace
from functools import cache

import numpy as np
from scipy import ndimage

from spinemark.cases.moving import turn
from spinemark.comparing.examinations import Examination
from spinemark.comparing.registration import applied
from spinemark.core.scan import Grid, Scan
from spinemark.networks.model_file import Model
from spinemark.numbering import resolve
from spinemark.pipeline.observing import observe
from spinemark.segmentation.reference import Tissue
from tests.support.candidates import CHAIN_ONLY, candidates_like, run_of
from tests.support.masks import schematic_mask
from tests.support.vertebrae import GAP_MM, depths_mm

LEVELS = run_of("T9", "S1")
ELSEWHERE = turn(np.array([5.0, -3.0, 4.0]), np.zeros(3), np.array([40.0, -25.0, 110.0]))
"""A position on the table, as a transform of the patient's own points."""
_GRID = Grid.spanning(np.array([(-30, -30, -GAP_MM * len(LEVELS)), (30, 68, GAP_MM)]), 2.0)


def center_of(level):
    return np.array([0, 0, -GAP_MM * LEVELS.index(level)])


@cache
def _bones():
    depths = [depths_mm(_GRID, center_of(level)) for level in LEVELS]
    depth_mm = np.max([each[tissue] for each in depths for tissue in (Tissue.BODY, Tissue.POSTERIOR)], axis=0)
    return np.clip(0.5 + depth_mm / 2, 0, 1)


@cache
def _hounsfield(patient):
    texture = ndimage.gaussian_filter(np.random.default_rng(patient).standard_normal(_GRID.shape), 1.2)
    return 20 + 220 * _bones() + 90 * texture / texture.std()


def visit(first, last, *, patient=0, position=None, modality="CT", looks=None, missed=()):
    """A scan of some levels, with its result and masks.

    `looks` are the levels that the detector takes the bodies for, and `missed` those that it does not see.
    """
    levels, position = run_of(first, last), np.eye(4) if position is None else position
    bounds = np.array([center_of(last) - (30, 30, 19), center_of(first) + np.array([30, 68, 19])])
    grid = Grid.spanning(bounds, 2.0 if modality == "CT" else (3.0, 1.5, 1.5))
    indices = _GRID.to_voxel(grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1)))
    values = ndimage.map_coordinates(
        _hounsfield(patient), np.moveaxis(indices, -1, 0), order=1, mode="nearest"
    )
    values += np.random.default_rng([patient, *grid.shape]).normal(0, 15, grid.shape)
    if modality == "MR":
        values = 2 * (700 - values)
    else:
        values[0, 0, :2] = -1000, 1200  # Without air and dense bone, it would not pass for HU.
    scan = Scan(values.astype(np.int16), position @ grid.voxel_to_lps, modality)

    seen = [level for level in levels if level not in missed]
    centers = applied(position, np.array([center_of(level) for level in seen]))
    candidates = replace(candidates_like(looks or seen), centers_lps=centers)
    model = Model("net", scan.modality, {}, calibration=asdict(CHAIN_ONLY))
    spine = resolve(observe(scan, candidates, "net", model))
    masks = {v.id: schematic_mask(v.id, v.center, position[:3, :3]) for v in spine if not v.inferred}
    return Examination(scan, spine, masks)
