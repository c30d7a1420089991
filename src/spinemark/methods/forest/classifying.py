"""The recipe of a classification tree: where its points are drawn, their classes, and its leaves."""

from dataclasses import dataclass

import numpy as np

from spinemark.methods.forest import dense
from spinemark.methods.forest.growing import grow_splits
from spinemark.methods.forest.parameters import BACKGROUND, CLASSES, Parameters
from spinemark.methods.forest.sampling import Specimen
from spinemark.methods.forest.trees import WHOLE, Tree

_NEAR, _AROUND, _BONE, _ANYWHERE = range(4)
_SHARES = (0.58, 0.2, 0.14, 0.08)
"""Of a view's points. Nearly all of a scan is easy background, which would teach a tree nothing."""
_AROUND_MM = 22.0
_BONE_HU = 130
_UNUSUAL = ("C1", "C2", "L5", "L6", "S1", "S2")
"""Bodies that look like no other, and so get twice the points."""


@dataclass(frozen=True)
class Classifying:
    parameters: Parameters

    def draw(self, view: Specimen, count: int, rng: np.random.Generator) -> np.ndarray:
        """Voxels (count, 3) that the labels speak for."""
        grid, labels, draws = view.grid, view.labels, 2 * count + 100
        kinds = rng.choice(len(_SHARES), draws, p=_SHARES)
        points = rng.integers(grid.shape, size=(draws, 3))
        points[kinds == _BONE] = view.voxels_above(_BONE_HU, int((kinds == _BONE).sum()), rng)
        if labels.vertebrae:
            close = kinds <= _AROUND
            chances = 1 + np.isin(labels.levels, _UNUSUAL)
            owners = rng.choice(len(chances), np.count_nonzero(close), p=chances / chances.sum())
            near_mm = self.parameters.near_per_gap * dense.level_gaps_mm()[labels.classes[owners]]
            spreads_mm = np.where(kinds[close] == _NEAR, near_mm, _AROUND_MM)
            points[close] = np.rint(
                grid.to_voxel(rng.normal(labels.centers_lps[owners], spreads_mm[:, None]))
            )
        points_lps = grid.to_lps(points)
        return np.resize(points[grid.contains(points_lps) & dense.is_known(points_lps, labels)], (count, 3))

    def targets(self, view: Specimen, points_lps: np.ndarray, warp: np.ndarray) -> np.ndarray:
        return dense.hard_labels(points_lps, view.labels, self.parameters).astype(np.uint8)

    def grow(
        self, pool: np.ndarray, table: np.ndarray, classes: np.ndarray, rng: np.random.Generator
    ) -> Tree:
        splits, reached = grow_splits(pool, table, classes, self.parameters, rng)
        counts = np.zeros((reached.max() + 1, CLASSES), int)
        np.add.at(counts, (reached, classes), 1)
        shares = np.rint(WHOLE * counts[:, :BACKGROUND] / counts.sum(axis=1, keepdims=True)).astype(np.uint8)
        leaves, levels = np.nonzero(shares)
        return Tree(
            **vars(splits),
            leaf_sizes=np.count_nonzero(shares, axis=1).astype(np.uint8),
            levels=levels.astype(np.uint8),
            shares=shares[leaves, levels],
        )
