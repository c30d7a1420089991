"""Training points: where they are drawn, and the table of their features."""

import math

import numpy as np

from spinemark.cases import Case
from spinemark.cases.views import rotation
from spinemark.methods.forest import dense, features
from spinemark.methods.forest.integral import Integral
from spinemark.methods.forest.parameters import SPACING_MM, Parameters
from spinemark.resampling import upright

_NEAR, _AROUND, _BONE, _ANYWHERE = range(4)
_SHARES = (0.58, 0.2, 0.14, 0.08)
"""Of a view's points. Nearly all of a scan is easy background, which would teach a tree nothing."""
_NEAR_PER_GAP = 0.29
_AROUND_MM = 22.0
_BONE_HU = 130
_UNUSUAL = ("C1", "C2", "L5", "L6", "S1", "S2")
"""Bodies that look like no other, and so get twice the points."""
_POINTS_PER_WARP = 200
_STRETCH = 0.12
_TURN_DEGREES = (8.0, 6.0, 5.0)


class Specimen:
    """A case, upright and summed, from which points are drawn for pools that `reach` so many voxels."""

    def __init__(self, case: Case, reach: int) -> None:
        volume = upright(case.scan, SPACING_MM)
        self.grid, self._labels = volume.grid, case.labels
        self._integral = Integral.of(volume.voxels, warped_reach(reach))
        self._bone = 2 * np.argwhere(volume.voxels[::2, ::2, ::2] > _BONE_HU)

    def fill(
        self, pool: np.ndarray, table: np.ndarray, parameters: Parameters, rng: np.random.Generator
    ) -> np.ndarray:
        """Fill `table` (n, features) from random points, under changing warps. Gives their classes."""
        points = self.draw_points(len(table), rng)
        points = points[np.lexsort(points.T)]  # Neighbours share what is in the cache.
        places = self._integral.places(points)
        for start in range(0, len(table), _POINTS_PER_WARP):
            rows = slice(start, start + _POINTS_PER_WARP)
            probes = features.probes(warped(pool, rng), self._integral, rng.uniform(0.9, 1.1))
            features.tabulate(self._integral.sums, places[rows], *probes, table[rows])
        return dense.hard_labels(self.grid.to_lps(points), self._labels, parameters)

    def draw_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Voxels (count, 3) that the labels speak for."""
        grid, labels, draws = self.grid, self._labels, 2 * count + 100
        kinds = rng.choice(len(_SHARES), draws, p=_SHARES)
        points = rng.integers(grid.shape, size=(draws, 3))
        if len(self._bone):
            points[kinds == _BONE] = rng.choice(self._bone, np.count_nonzero(kinds == _BONE))
        if labels.vertebrae:
            close = kinds <= _AROUND
            chances = 1 + np.isin(labels.levels, _UNUSUAL)
            owners = rng.choice(len(chances), np.count_nonzero(close), p=chances / chances.sum())
            gaps_mm = dense.level_gaps_mm()[labels.classes[owners]]
            spreads_mm = np.where(kinds[close] == _NEAR, _NEAR_PER_GAP * gaps_mm, _AROUND_MM)
            points[close] = np.rint(
                grid.to_voxel(rng.normal(labels.centers_lps[owners], spreads_mm[:, None]))
            )
        points_lps = grid.to_lps(points)
        return np.resize(points[grid.contains(points_lps) & dense.is_known(points_lps, labels)], (count, 3))


def warped(pool: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The pool stretched, turned a little and by chance mirrored, far more cheaply than the scan could be."""
    moved = pool.astype(np.float32) * rng.uniform(1 - _STRETCH, 1 + _STRETCH, 3)
    turn = rotation(rng.normal(0, _TURN_DEGREES)) * (rng.choice([-1, 1]), 1, 1)
    moved[:, :, 0] = (moved[:, :, 0].reshape(-1, 3) @ turn).reshape(-1, 2, 3)
    return moved


def warped_reach(reach: int) -> int:
    return math.ceil(reach * (1 + _STRETCH))
