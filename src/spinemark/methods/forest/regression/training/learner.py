"""Training a regression tree: where its points are drawn, their offsets to the centres, and its leaves."""

from dataclasses import dataclass

import numpy as np

from spinemark.core.anatomy import REGULAR_LEVELS
from spinemark.methods.forest.parameters import Parameters
from spinemark.methods.forest.regression.training.extrapolation import extrapolate_centers
from spinemark.methods.forest.regression.voting import MIN_TISSUE_HU, RegressionTree
from spinemark.methods.forest.training.growing import grow_tree
from spinemark.methods.forest.training.sampling import TrainingVolume

_LEVELS = len(REGULAR_LEVELS)
_NEAR_SPINE_FRACTION, _NEAR_SPINE_STD_MM = 0.7, 35.0
"""So many training points are drawn about the spine. Drawn uniformly, most would lie in fat and bowel."""
_PRINCIPAL_COMPONENTS = 4
"""Three give the point's position and the fourth the spine's size or curvature. The rest is a few percent."""
_PRIOR_VARIANCE = 100
"""In voxels². A leaf of few points is overconfident, so it gets the variance of one more, distant point."""


@dataclass(frozen=True, eq=False)
class RegressionLearner:
    """The `TreeLearner` of a `RegressionTree`."""

    parameters: Parameters
    level_weights: np.ndarray
    """(26,) how often a vertebra of each level is sampled, relative to the others in its scan."""

    def sample_voxels(self, volume: TrainingVolume, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return random voxels (count, 3): some near the spine, and the others anywhere in tissue."""
        voxels = volume.random_voxels_above(MIN_TISSUE_HU, count, rng)
        near_spine = np.flatnonzero(rng.random(count) < _NEAR_SPINE_FRACTION)
        weights = self.level_weights[volume.labels.classes]
        centers_lps = rng.choice(volume.labels.centers_lps, len(near_spine), p=weights / weights.sum())
        points_lps = rng.normal(centers_lps, _NEAR_SPINE_STD_MM)
        inside = volume.grid.contains(points_lps)
        voxels[near_spine[inside]] = volume.grid.nearest_voxels(points_lps[inside])
        return voxels

    def targets(self, volume: TrainingVolume, points_lps: np.ndarray, warps: np.ndarray) -> np.ndarray:
        """Return each point's offsets (n, 26 × 3) in mm to all centres, in the warped features' frame."""
        offsets_mm = (extrapolate_centers(volume.labels) - points_lps[:, None]) @ np.linalg.inv(warps)
        return offsets_mm.reshape(len(points_lps), -1).astype(np.float32)

    def grow(
        self, pool: np.ndarray, table: np.ndarray, offsets_mm: np.ndarray, rng: np.random.Generator
    ) -> RegressionTree:
        """Grow a tree that reduces the offsets' variance along their first principal components."""
        centred = offsets_mm - offsets_mm.mean(axis=0)
        components = np.linalg.eigh(centred.T @ centred).eigenvectors[:, -_PRINCIPAL_COMPONENTS:]
        structure, leaves = grow_tree(pool, table, centred @ components, self.parameters, rng)
        leaf_sizes = np.bincount(leaves)[:, None]

        def leaf_means(values: np.ndarray) -> np.ndarray:
            sums = np.stack([np.bincount(leaves, column) for column in values.T], axis=1)
            return (sums / leaf_sizes).reshape(-1, _LEVELS, 3)

        offsets = offsets_mm / self.parameters.spacing_mm
        means = leaf_means(offsets)
        variances = (leaf_means(offsets**2) - means**2).sum(axis=2) + _PRIOR_VARIANCE / leaf_sizes
        steps = np.diff(np.rint(means), axis=1, prepend=0).astype(np.int16)
        spreads = np.clip(np.rint(np.sqrt(variances)), 1, 255).astype(np.uint8)
        return RegressionTree(**vars(structure), steps=steps, spreads=spreads)
