"""Training a classification tree: where its points are drawn, their classes, and its leaf distributions."""

from dataclasses import dataclass

import numpy as np

from spinemark.methods.forest.bandwidths import level_gaps_mm
from spinemark.methods.forest.parameters import BACKGROUND, CLASSES, Parameters
from spinemark.methods.forest.training.dense_labels import hard_labels, is_annotated
from spinemark.methods.forest.training.growing import grow_tree
from spinemark.methods.forest.training.sampling import TrainingVolume
from spinemark.methods.forest.trees import PROBABILITY_SCALE, ClassificationTree

_NEAR_CENTER, _AROUND_SPINE, _IN_BONE, _ANYWHERE = range(4)
_STRATUM_PROBABILITIES = (0.58, *0.42 * np.array([0.48, 0.33, 0.19]))
"""Sampling is stratified because nearly all of a scan is easy background, which teaches a tree nothing."""
_AROUND_SPINE_STD_MM = 22.0
_MIN_BONE_HU = 130


@dataclass(frozen=True, eq=False)
class ClassificationLearner:
    """The `TreeLearner` of a `ClassificationTree`."""

    parameters: Parameters
    level_weights: np.ndarray
    """(26,) how often a vertebra of each level is sampled, relative to the others in its scan."""

    def sample_voxels(self, volume: TrainingVolume, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return random voxels (count, 3) whose class the labels determine, most of them near a centre."""
        grid, labels = volume.grid, volume.labels
        draws = 2 * count + 100  # Some will fall outside the image or the annotated region.
        strata = rng.choice(len(_STRATUM_PROBABILITIES), draws, p=_STRATUM_PROBABILITIES)
        voxels = rng.integers(grid.shape, size=(draws, 3))
        in_bone = strata == _IN_BONE
        voxels[in_bone] = volume.random_voxels_above(_MIN_BONE_HU, int(in_bone.sum()), rng)
        if labels.vertebrae:
            at_spine = np.isin(strata, (_NEAR_CENTER, _AROUND_SPINE))
            weights = self.level_weights[labels.classes]
            vertebrae = rng.choice(len(weights), np.count_nonzero(at_spine), p=weights / weights.sum())
            near_std_mm = self.parameters.near_per_gap * level_gaps_mm()[labels.classes[vertebrae]]
            std_mm = np.where(strata[at_spine] == _NEAR_CENTER, near_std_mm, _AROUND_SPINE_STD_MM)
            at_spine_lps = rng.normal(labels.centers_lps[vertebrae], std_mm[:, None])
            voxels[at_spine] = np.rint(grid.to_voxel(at_spine_lps))
        points_lps = grid.to_lps(voxels)
        usable = grid.contains(points_lps) & is_annotated(points_lps, labels)
        return np.resize(voxels[usable], (count, 3))  # Repeats them if too few are left.

    def targets(self, volume: TrainingVolume, points_lps: np.ndarray, warps: np.ndarray) -> np.ndarray:
        """Return the class (n,) of each point (n, 3). The warps do not change it."""
        return hard_labels(points_lps, volume.labels, self.parameters).astype(np.uint8)

    def grow(
        self, pool: np.ndarray, table: np.ndarray, classes: np.ndarray, rng: np.random.Generator
    ) -> ClassificationTree:
        """Grow a tree by information gain, and store each leaf's class histogram."""
        structure, point_leaves = grow_tree(pool, table, classes, self.parameters, rng)
        counts = np.zeros((point_leaves.max() + 1, CLASSES), int)
        np.add.at(counts, (point_leaves, classes), 1)
        leaf_totals = counts.sum(axis=1, keepdims=True)
        shares = np.rint(PROBABILITY_SCALE * counts[:, :BACKGROUND] / leaf_totals).astype(np.uint8)
        leaves, levels = np.nonzero(shares)
        return ClassificationTree(
            **vars(structure),
            leaf_sizes=np.count_nonzero(shares, axis=1).astype(np.uint8),
            levels=levels.astype(np.uint8),
            shares=shares[leaves, levels],
        )
