"""The integral volume, the features and tree traversal, each against a slow reference implementation."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinemark.core.scan import AIR_HU, Scan
from spinemark.methods.forest import features
from spinemark.methods.forest.integral import MAX_HU, IntegralVolume
from spinemark.methods.forest.parameters import BACKGROUND, FORESTS, SPACING_MM, Parameters
from spinemark.methods.forest.training import feature_pool
from spinemark.methods.forest.training.classification import ClassificationLearner
from spinemark.methods.forest.trees import LEAF, PROBABILITY_SCALE, Forest, ForestEvaluator

SMALL = Parameters(pool_features=30, node_features=10, context_mm=10, box_mm=(3, 12))
seeds = st.integers(0, 2**32 - 1)


def slow_feature(voxels, point, boxes):
    """In HU. Beyond the volume, its edge voxels repeat."""
    means = []
    for offset, sides in boxes.astype(float):
        steps = np.arange(-40, 41)
        axes = [
            np.clip(point[axis] + steps[np.abs(steps - offset[axis]) <= sides[axis] / 2], 0, length - 1)
            for axis, length in enumerate(voxels.shape)
        ]
        means.append(np.clip(voxels, AIR_HU, MAX_HU)[np.ix_(*axes)].mean() if sides.any() else 0)
    return means[0] - means[1]


def feature_table(voxels, points, pool):
    integral = IntegralVolume.from_voxels(voxels, features.required_margin(pool))
    table = np.empty((len(points), len(pool)), np.uint8)
    boxes, pairs = features.distinct_boxes(pool)
    lookups = features.box_lookups(boxes, integral)
    features.fill_feature_table(integral.sums, integral.flat_indices(points), *lookups, pairs, table)
    return table


def slow_leaf_distribution(tree, values):
    children = 2 * np.cumsum(tree.tests != LEAF) - 1
    node = 0
    while tree.tests[node] != LEAF:
        threshold = tree.thresholds[np.count_nonzero(tree.tests[:node] != LEAF)]
        node = children[node] + (values[tree.tests[node]] > threshold)
    leaf = np.count_nonzero(tree.tests[:node] == LEAF)
    own = np.repeat(np.arange(len(tree.leaf_sizes)), tree.leaf_sizes) == leaf
    return np.bincount(tree.levels[own], tree.shares[own] / PROBABILITY_SCALE, BACKGROUND)


@given(seeds)
def test_features_are_box_means_and_their_differences(seed):
    rng = np.random.default_rng(seed)
    voxels = rng.integers(-1500, 2500, rng.integers(1, 9, 3))
    pool, points = feature_pool.draw_pool(SMALL, rng), rng.integers(voxels.shape, size=(2, 3))
    hu = np.array([[slow_feature(voxels, point, boxes) for boxes in pool] for point in points])
    table, middle = feature_table(voxels, points, pool), len(features.BINS) // 2
    assert (features.BINS[middle + np.floor(hu).astype(int)] <= table).all()
    assert (table <= features.BINS[middle + np.ceil(hu).astype(int)]).all()


def test_sums_that_overflow_still_give_box_means():
    voxels, pool = np.full((130, 130, 130), MAX_HU), feature_pool.draw_pool(SMALL, np.random.default_rng(0))
    assert voxels.sum() > 2**31
    near, *far = feature_table(voxels, np.repeat(np.arange(130), 3).reshape(-1, 3), pool)
    assert (far == near).all()


@pytest.mark.parametrize("parameters", FORESTS.values(), ids=FORESTS)
def test_a_pool_has_both_kinds_of_feature_within_the_context(parameters):
    pool = feature_pool.draw_pool(parameters, np.random.default_rng(0)).astype(float) * SPACING_MM
    assert len(pool) == parameters.pool_features
    assert 38 < np.linalg.norm(pool[:, :, 0], axis=-1).max() < 40.05
    assert 0.2 < (pool[:, 1, 1] == 0).all(axis=1).mean() < 0.5


@given(seeds)
def test_a_warped_pool_reads_inside_its_margin(seed):
    rng = np.random.default_rng(seed)
    pool = feature_pool.draw_pool(Parameters(), rng)
    integral = IntegralVolume.from_voxels(
        np.zeros((1, 1, 1)), feature_pool.warped_margin(features.required_margin(pool))
    )
    lookups = features.box_lookups(
        feature_pool.warp_boxes(pool.reshape(-1, 2, 3), rng, mirrored=True)[0], integral
    )
    corners = integral.flat_indices(np.zeros(3, int)) + lookups.corners
    # A box that left the margin would wrap around to another row, and its corners would be out of order.
    at = np.array(np.unravel_index(corners, (2 * integral.margin + 2,) * 3))
    assert (at[..., 0] <= at[..., -1]).all()


def test_half_the_warps_mirror_left_and_right():
    rng, boxes = np.random.default_rng(0), np.array([[[10, 10, 10], [2, 2, 2]]], np.float16)
    signs = np.sign([feature_pool.warp_boxes(boxes, rng, mirrored=True)[0][0, 0] for _ in range(100)])
    assert abs(signs[:, 0].mean()) < 0.3
    assert (signs[:, 1:] == 1).all()


@given(seeds, st.sampled_from([1, 3]), st.sampled_from([0, 24]))
def test_the_posterior_is_the_mean_of_the_leaves_reached(seed, threads, depth):
    rng = np.random.default_rng(seed)
    voxels = rng.integers(-500, 500, (5, 6, 3))
    points = np.argwhere(np.ones(voxels.shape))
    pools = [feature_pool.draw_pool(SMALL, rng) for _ in range(2)]
    tables = [feature_table(voxels, points, pool) for pool in pools]
    classes = rng.choice(np.uint8([0, 7, 25, BACKGROUND]), len(points))
    parameters = replace(SMALL, depth=depth)
    trees = [
        ClassificationLearner(parameters, np.ones(BACKGROUND)).grow(*pair, classes, rng)
        for pair in zip(pools, tables, strict=True)
    ]

    forest = Forest(parameters, trees)
    posterior = ForestEvaluator(Scan(voxels, np.eye(4), "CT"), forest.trees, threads).posterior(
        forest, points
    )
    expected = [
        [slow_leaf_distribution(tree, row) for row in table]
        for tree, table in zip(trees, tables, strict=True)
    ]
    np.testing.assert_allclose(posterior, np.mean(expected, axis=0), atol=1e-6)
