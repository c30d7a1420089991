"""Candidates for a made-up spine, without an image."""

import itertools

import numpy as np

from spinemark.anatomy import REGULAR_LEVELS, class_index
from spinemark.candidates import Candidates
from spinemark.numbering import Calibration, describe, prior
from spinemark.numbering.count import SIGNS, count
from spinemark.scan import Grid, Scan
from spinemark.spine import Spine

CHAIN_ONLY = Calibration(dict.fromkeys(SIGNS, 0.0) | {"chain": 1.0}, bias=0.0, threshold=0.95)


def run_of(first, last):
    return list(REGULAR_LEVELS[REGULAR_LEVELS.index(first) : REGULAR_LEVELS.index(last) + 1])


def candidates_like(looks, sharpness=3.0, size=1.0, **more):
    """One certain candidate for each of `looks`, whose evidence falls off by `sharpness` a level."""
    steps = [(0, 0, 0)]
    for pair in itertools.pairwise(looks):
        slope = np.radians(prior.slope_degrees(*pair))
        steps.append(size * prior.gap_mm(*pair) * np.array([0, np.sin(slope), -np.cos(slope)]))
    centers = np.cumsum(steps, axis=0, dtype=float)
    evidence = -sharpness * np.abs(np.arange(26) - np.array([[class_index(level)] for level in looks]))
    view = Grid.spanning(np.array([centers.min(axis=0) - 40, centers.max(axis=0) + 40]), 4)
    return Candidates(centers, np.full(len(looks), 8.0), evidence, view, **more)


def numbered(candidates, modality="CT", calibration=CHAIN_ONLY, warnings=()):
    view = candidates.view
    scan = Scan(np.zeros(view.shape, np.int16), view.voxel_to_lps, modality, warnings=warnings)
    return describe(Spine.blank(scan, "net", "sha256:0"), count(candidates, scan.modality), calibration)
