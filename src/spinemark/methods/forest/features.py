"""Box-mean and box-difference features, and the kernels that evaluate them on an integral volume.

A feature pool is an array (features, 2, 2, 3): for each of two boxes, its offset from the point and its side
lengths, in voxels. A feature is the first box's mean minus the second's. In a box-mean feature, the second
box has sides of 0.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from spinemark.core.scan import AIR_HU
from spinemark.methods.forest.integral import MAX_HU, IntegralVolume
from spinemark.methods.kernels import kernel

_UNIT_CUBE_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
_BLOCK_POINTS = 64
"""How many points descend a tree together."""

_MAX_GAIN = 1.5
_MAX_FEATURE_HU = int(_MAX_GAIN * (MAX_HU - AIR_HU))
_companded = np.arcsinh(np.arange(-_MAX_FEATURE_HU, _MAX_FEATURE_HU + 1) / 100)
BINS = np.rint(127.5 * (1 + _companded / _companded[-1])).astype(np.uint8)
"""Quantises a feature to a byte, `BINS[len(BINS) // 2 + HU]`. A bin is 3 HU near 0 and 30 HU near ±1,000."""


class BoxLookups(NamedTuple):
    """Boxes, prepared for one integral volume. Those of a pool are in pairs: 2n and 2n + 1 make feature n."""

    corners: np.ndarray
    """(boxes, 8) the offsets of each box's corners into the sums."""
    weights: np.ndarray
    """(boxes,) the factor that turns each box's sum into its mean. It is 0 for a box with sides of 0."""


def required_margin(pool: np.ndarray) -> int:
    """Return the padding, in voxels, that an integral volume needs for a pool under any rotation."""
    pool = pool.astype(float)
    offsets, sides = pool[..., 0, :], pool[..., 1, :]
    extents = np.linalg.norm(offsets, axis=-1) + sides.max(axis=-1) / 2
    return int(extents.max()) + 1


def box_lookups(boxes: np.ndarray, integral: IntegralVolume, gain: float = 1.0) -> BoxLookups:
    """Turn boxes into lookups. A box holds the voxels whose centres lie inside it.

    Args:
        boxes: Their offsets and sides (..., 2, 3), such as a pool.
        integral: The volume that they will be evaluated on.
        gain: A factor on every mean, for contrast augmentation. `BINS` covers gains up to 1.5.
    """
    return BoxLookups(*_corners_and_weights(boxes.reshape(-1, 2, 3).astype(float), integral.strides, gain))


@kernel
def _corners_and_weights(
    boxes: np.ndarray, strides: np.ndarray, gain: float
) -> tuple[np.ndarray, np.ndarray]:
    corners, weights = np.zeros((len(boxes), 8), np.int32), np.empty(len(boxes), np.float32)
    for box in range(len(boxes)):
        voxels = 1
        for axis in range(3):
            offset, side = boxes[box, 0, axis], boxes[box, 1, axis]
            start, stop = math.ceil(offset - side / 2), math.floor(offset + side / 2) + 1
            voxels *= stop - start
            for corner in range(8):
                corners[box, corner] += strides[axis] * (stop if _UNIT_CUBE_CORNERS[corner, axis] else start)
        weights[box] = gain / max(voxels, 1) if boxes[box, 1, 0] > 0 else 0
    return corners, weights


@kernel
def _box_mean(sums: np.ndarray, index: int, corners: np.ndarray, weights: np.ndarray, box: int) -> np.float32:
    """Return a box's mean at one point, by inclusion and exclusion of its corners."""
    total = 0
    for corner, sign in enumerate((-1, 1, 1, -1, 1, -1, -1, 1)):
        # An unsigned index spares Numba's check for negative ones.
        total += sign * sums[np.uint64(index + corners[np.uint64(box), corner])]
    return weights[np.uint64(box)] * np.float32(np.int32(total))


@kernel
def _quantised(feature_hu: np.float32) -> int:
    return BINS[np.uint64(np.int32(feature_hu + np.float32(_MAX_FEATURE_HU + 0.5)))]


def distinct_boxes(pool: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a pool's boxes (boxes, 2, 3), each once, and each feature's two (features, 2) among them."""
    boxes, pairs = np.unique(pool.reshape(-1, 2, 3), axis=0, return_inverse=True)
    return boxes, pairs.reshape(-1, 2).astype(np.uint16)


@kernel
def fill_feature_table(
    sums: np.ndarray,
    indices: np.ndarray,
    corners: np.ndarray,
    weights: np.ndarray,
    pairs: np.ndarray,
    table: np.ndarray,
) -> None:
    """Evaluate every feature at every point. A box that features share is summed once.

    Only training needs this. It is here because kernels that call each other must share a file.

    Args:
        sums: `IntegralVolume.sums`.
        indices: The points (points,), from `IntegralVolume.flat_indices`.
        corners: `BoxLookups.corners` of the pool's `distinct_boxes`.
        weights: `BoxLookups.weights` of the same.
        pairs: Each feature's two boxes, from `distinct_boxes`.
        table: The uint8 output (points, features).
    """
    means = np.empty(len(corners), np.float32)
    for point, index in enumerate(indices):
        for box in range(len(corners)):
            means[box] = _box_mean(sums, index, corners, weights, box)
        for feature in range(len(pairs)):
            table[point, feature] = _quantised(means[pairs[feature, 0]] - means[pairs[feature, 1]])


@kernel
def find_leaves(
    sums: np.ndarray, indices: np.ndarray, corners: np.ndarray, weights: np.ndarray, nodes: np.ndarray
) -> np.ndarray:
    """Pass points down one tree, evaluating only the features on each point's path.

    A block of points descends one depth at a time, so that their cache misses overlap.

    Args:
        sums: `IntegralVolume.sums`.
        indices: The points (points,), from `IntegralVolume.flat_indices`.
        corners: `BoxLookups.corners` of the tree's pool.
        weights: `BoxLookups.weights` of the tree's pool.
        nodes: `TreeStructure.nodes`.

    Returns:
        The number (points,) of the leaf that each point reaches.
    """
    reached = np.zeros(len(indices), np.int32)
    active = np.empty(_BLOCK_POINTS, np.int64)
    root_is_split = nodes[0, 1] >= 0
    for start in range(0, len(indices), _BLOCK_POINTS):
        count = min(_BLOCK_POINTS, len(indices) - start) if root_is_split else 0
        for slot in range(count):
            active[slot] = start + slot
        while count:
            for slot in range(count):
                point = active[slot]
                first_child, test = nodes[reached[point], 0], nodes[reached[point], 1]
                feature, threshold = test >> 8, test & 255
                first = _box_mean(sums, indices[point], corners, weights, 2 * feature)
                second = _box_mean(sums, indices[point], corners, weights, 2 * feature + 1)
                reached[point] = first_child + (_quantised(first - second) > threshold)
            # Drop the points that have reached a leaf, without a branch.
            remaining = 0
            for slot in range(count):
                active[remaining] = active[slot]
                remaining += nodes[reached[active[slot]], 1] >= 0
            count = remaining
    for point in range(len(indices)):
        reached[point] = nodes[reached[point], 0]
    return reached
