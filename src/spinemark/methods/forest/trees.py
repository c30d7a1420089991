"""Trained trees, their arrays in a model file, and the forest's posterior.

The field names of the tree classes are array names in model files.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from spinemark.core.scan import Scan
from spinemark.core.threads import thread_map
from spinemark.errors import ModelError
from spinemark.methods.forest import features
from spinemark.methods.forest.integral import IntegralVolume
from spinemark.methods.forest.parameters import Parameters
from spinemark.methods.kernels import kernel
from spinemark.networks.model_file import Model

LEAF = -1
PROBABILITY_SCALE = 255
"""A leaf stores each probability as a byte, in which this value is 1."""


@dataclass(frozen=True, eq=False)
class TreeStructure:
    """A tree's splits, without the leaves' content. Breadth-first order implies each node's children."""

    pool: np.ndarray
    """The tree's features, as `features` describes them."""
    tests: np.ndarray
    """(nodes,) the index in the pool of the feature that each node tests, or `LEAF`."""
    thresholds: np.ndarray
    """(splits,) the highest feature value that goes to each split's first child."""

    @cached_property
    def nodes(self) -> np.ndarray:
        """The nodes (nodes, 2) as int32, packed for `features.find_leaves`.

        A split is (its first child, 256 × feature + threshold). A leaf is (its number, `LEAF`).
        """
        splits, leaves = np.flatnonzero(self.tests != LEAF), np.flatnonzero(self.tests == LEAF)
        nodes = np.full((len(self.tests), 2), LEAF, np.int32)
        nodes[splits, 0] = 1 + 2 * np.arange(len(splits))
        nodes[splits, 1] = self.tests[splits].astype(np.int32) << 8 | self.thresholds
        nodes[leaves, 0] = np.arange(len(leaves))
        return nodes

    def is_valid(self, levels: int) -> bool:
        """Tell whether all indices are in bounds for so many levels. The kernels do not check them."""
        splits = np.flatnonzero(self.tests != LEAF)
        return bool(
            len(self.tests) == 2 * len(splits) + 1
            and (self.nodes[splits, 0] > splits).all()
            and LEAF <= self.tests.min() <= self.tests.max() < len(self.pool)
            and np.isfinite(self.pool).all()
        )


@dataclass(frozen=True, eq=False)
class ClassificationTree(TreeStructure):
    """A tree whose leaves hold sparse class distributions: only levels of non-zero probability are listed."""

    leaf_sizes: np.ndarray
    """(leaves,) how many entries of `levels` and `shares` belong to each leaf."""
    levels: np.ndarray
    """(entries,) the class of each entry."""
    shares: np.ndarray
    """(entries,) its probability, out of `PROBABILITY_SCALE`. The rest of a leaf is background."""

    @cached_property
    def leaf_starts(self) -> np.ndarray:
        """(leaves + 1,) the first entry of each leaf, then the number of entries."""
        return np.append(np.int32(0), np.cumsum(self.leaf_sizes, dtype=np.int32))

    def is_valid(self, levels: int) -> bool:
        return bool(
            len(self.tests) == 2 * len(self.leaf_sizes) - 1
            and self.leaf_starts[-1] == len(self.levels) == len(self.shares)
            and self.levels.max(initial=0) < levels
            and super().is_valid(levels)
        )


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees of one class, and the parameters that they were trained with."""

    parameters: Parameters
    trees: Sequence[Any]

    @classmethod
    def from_model(
        cls, model: Model, name: str, tree_type: type[TreeStructure] = ClassificationTree
    ) -> Forest:
        """Read one forest from a model.

        Args:
            model: The loaded model file.
            name: The forest's key in the settings, and the prefix of its arrays.
            tree_type: The class of its trees.

        Raises:
            ModelError: The forest is missing, or its arrays are inconsistent.
        """
        with reporting_damaged_model():
            parameters = Parameters(**model.settings[name])
            trees = [
                tree_type(*(model.arrays[f"{name}.{n}.{field.name}"] for field in fields(tree_type)))
                for n in range(parameters.trees)
            ]
            if not trees or not all(tree.is_valid(parameters.levels) for tree in trees):
                raise ValueError(f"The arrays of {name} are not trees.")
        return cls(parameters, trees)


@contextmanager
def reporting_damaged_model() -> Iterator[None]:
    """Turn the errors that missing or malformed arrays and settings cause into a `ModelError`."""
    try:
        yield
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise ModelError("The forest model is damaged, or of another version: train it again.") from error


def to_arrays(forests: Mapping[str, Sequence[TreeStructure]]) -> dict[str, np.ndarray]:
    """Flatten named forests into the arrays of a model file, as `Forest.from_model` reads them."""
    return {
        f"{name}.{n}.{field.name}": getattr(tree, field.name)
        for name, trees in forests.items()
        for n, tree in enumerate(trees)
        for field in fields(tree)
    }


class ForestEvaluator:
    """Evaluates trees on one scan, whose integral volume it computes once.

    Args:
        volume: The CT, resampled along the patient's axes to the trees' voxel size.
        trees: Every tree that will be evaluated.
        threads: The most threads to use.
    """

    def __init__(self, volume: Scan, trees: Sequence[TreeStructure], threads: int) -> None:
        self.grid = volume.grid
        self._threads = threads
        margin = max(features.required_margin(tree.pool) for tree in trees)
        self._integral = IntegralVolume.from_voxels(volume.voxels, margin)
        self._lookups = {tree: features.box_lookups(tree.pool, self._integral) for tree in trees}

    def leaves(self, trees: Sequence[TreeStructure], voxels: np.ndarray) -> list[np.ndarray]:
        """Return, for each tree, the leaf (n,) that each of the voxels (n, 3) reaches."""
        indices = self._integral.flat_indices(voxels)

        def leaves_of(tree: TreeStructure) -> np.ndarray:
            return features.find_leaves(self._integral.sums, indices, *self._lookups[tree], tree.nodes)

        return thread_map(leaves_of, trees, self._threads)

    def posterior(self, forest: Forest, voxels: np.ndarray, max_trees: int | None = None) -> np.ndarray:
        """Compute the paper's p(v | f(x)), the mean of the trees' leaf distributions.

        Args:
            forest: A classification forest.
            voxels: Integer indices (n, 3) into the volume.
            max_trees: Use only the first so many trees. None uses all.

        Returns:
            The probability (n, levels) of each level. The remainder to 1 is background.
        """
        trees = forest.trees[:max_trees]
        total = np.zeros((len(voxels), forest.parameters.levels), np.float32)
        for tree, leaves in zip(trees, self.leaves(trees, voxels), strict=True):
            _add_leaf_distributions(leaves, tree.leaf_starts, tree.levels, tree.shares, total)
        total /= PROBABILITY_SCALE * len(trees)
        return total


@kernel
def _add_leaf_distributions(
    leaves: np.ndarray, starts: np.ndarray, levels: np.ndarray, shares: np.ndarray, total: np.ndarray
) -> None:
    for point, leaf in enumerate(leaves):
        for entry in range(starts[leaf], starts[leaf + 1]):
            total[point, levels[entry]] += shares[entry]
