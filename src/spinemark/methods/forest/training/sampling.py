"""Sampling training points from a case, and computing the table of their features."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from spinemark.cases import Case
from spinemark.geometry.resampling import upright
from spinemark.methods.forest import features
from spinemark.methods.forest.integral import IntegralVolume
from spinemark.methods.forest.parameters import SPACING_MM, Parameters
from spinemark.methods.forest.training.feature_pool import warp_boxes, warped_margin
from spinemark.methods.forest.trees import TreeStructure

_POINTS_PER_WARP = 64
"""The features get a new random warp and gain after so many points."""
_GAIN_RANGE = (0.9, 1.1)


class TreeLearner(Protocol):
    """How one kind of tree is trained: its points, their targets, and its growing."""

    @property
    def parameters(self) -> Parameters: ...

    def sample_voxels(self, volume: TrainingVolume, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return random voxels (count, 3) to train on."""

    def targets(self, volume: TrainingVolume, points_lps: np.ndarray, warps: np.ndarray) -> np.ndarray:
        """Return a target for each point (n, 3), whose features were warped by the matrices (n, 3, 3)."""

    def grow(
        self, pool: np.ndarray, table: np.ndarray, targets: np.ndarray, rng: np.random.Generator, /
    ) -> TreeStructure:
        """Grow a tree from its feature pool, the table (points, features) of its values, and the targets."""


class TrainingVolume:
    """A labelled CT, resampled and integrated, from which training points are drawn.

    Args:
        case: The scan and its labels.
        margin: The largest `features.required_margin` of the pools that will be evaluated.
        spacing_mm: The trees' voxel size.
    """

    def __init__(self, case: Case, margin: int, spacing_mm: float = SPACING_MM) -> None:
        volume = upright(case.scan, spacing_mm)
        self.grid, self.labels = volume.grid, case.labels
        self._integral = IntegralVolume.from_voxels(volume.voxels, warped_margin(margin))
        self._subsampled = volume.voxels[::2, ::2, ::2]
        self._voxels_by_threshold: dict[float, np.ndarray] = {}

    def sample_into(
        self,
        table: np.ndarray,
        boxes: np.ndarray,
        pairs: np.ndarray,
        learner: TreeLearner,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Draw training points, and compute their features under random warps.

        Args:
            table: The uint8 output (points, features). Its length is the number of points to draw.
            boxes: The `features.distinct_boxes` of the tree's pool.
            pairs: Each feature's two boxes.
            learner: Chooses the points and their targets.
            rng: The random generator.

        Returns:
            The points' targets, in the order of the table's rows.
        """
        voxels = learner.sample_voxels(self, len(table), rng)
        voxels = voxels[np.lexsort(voxels.T)]  # In memory order, neighbours share the CPU's cache.
        indices = self._integral.flat_indices(voxels)
        warps = np.empty((len(table), 3, 3))
        for start in range(0, len(table), _POINTS_PER_WARP):
            rows = slice(start, start + _POINTS_PER_WARP)
            warped, warps[rows] = warp_boxes(boxes, rng, learner.parameters.mirrored)
            lookups = features.box_lookups(warped, self._integral, rng.uniform(*_GAIN_RANGE))
            features.fill_feature_table(self._integral.sums, indices[rows], *lookups, pairs, table[rows])
        return learner.targets(self, self.grid.to_lps(voxels), warps)

    def random_voxels_above(self, hu: float, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return random voxels (count, 3) that are denser than `hu`, or any voxels if none is."""
        if hu not in self._voxels_by_threshold:
            self._voxels_by_threshold[hu] = 2 * np.argwhere(self._subsampled > hu)
        voxels = self._voxels_by_threshold[hu]
        return rng.choice(voxels, count) if len(voxels) else rng.integers(self.grid.shape, size=(count, 3))
