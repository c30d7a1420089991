import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from spinemark.methods.forest.parameters import BACKGROUND, CLASSES, Parameters
from spinemark.methods.forest.training.classification import ClassificationLearner
from spinemark.methods.forest.training.growing import best_entropy_split, best_variance_split, n_log_n
from spinemark.methods.forest.trees import LEAF, PROBABILITY_SCALE


def slow_gain(classes, first):
    def total(part):
        return len(part) * entropy(np.bincount(part)) if len(part) else 0

    return total(classes) - total(classes[first]) - total(classes[~first])


def grow_from(table, classes, **parameters):
    parameters = Parameters(node_features=table.shape[1], **parameters)
    pool = np.zeros((table.shape[1], 2, 2, 3))
    return ClassificationLearner(parameters, np.ones(BACKGROUND)).grow(
        pool, table, classes.astype(np.uint8), np.random.default_rng(0)
    )


def node_rows(tree, table):
    """Each node's rows of the table, and its depth."""
    nodes, thresholds = [(np.arange(len(table)), 0)], iter(tree.thresholds)
    for node, feature in enumerate(tree.tests):
        if feature != LEAF:
            rows, depth = nodes[node]
            first = table[rows, feature] <= next(thresholds)
            nodes += [(rows[first], depth + 1), (rows[~first], depth + 1)]
    return nodes


@given(st.integers(0, 2**32 - 1))
def test_the_best_split_has_the_highest_information_gain(seed):
    rng = np.random.default_rng(seed)
    table, classes = rng.integers(256, size=(60, 9), dtype=np.uint8), rng.choice(np.uint8([1, 4, 26]), 60)
    points, features = rng.permutation(60)[:40].astype(np.uint32), rng.permutation(9)[:4].astype(np.uint16)
    thresholds = rng.integers(256, size=(3, 4), dtype=np.uint8)
    counts = np.bincount(classes[points], minlength=CLASSES).astype(np.int32)

    feature, threshold, gain = best_entropy_split(
        table, classes, points, counts, features, thresholds, n_log_n(60)
    )
    gains = {
        (f, t): slow_gain(classes[points], table[points, f] <= t)
        for row in thresholds
        for f, t in zip(features, row, strict=True)
    }
    assert gain == pytest.approx(max(gains.values()))
    assert gain == pytest.approx(gains[feature, threshold])


@given(st.integers(0, 2**32 - 1))
def test_the_regression_split_minimises_the_sum_of_squares(seed):
    rng = np.random.default_rng(seed)
    table, responses = rng.integers(256, size=(60, 9), dtype=np.uint8), rng.normal(5, 2, (60, 3)).astype("f4")
    points, features = rng.permutation(60)[:40].astype(np.uint32), rng.permutation(9)[:4].astype(np.uint16)
    thresholds = rng.integers(256, size=(3, 4), dtype=np.uint8)

    def squares(rows):
        return len(rows) * responses[rows].var(axis=0).sum() if len(rows) else 0

    feature, threshold, gain = best_variance_split(table, responses, points, features, thresholds)
    gains = {
        (f, t): squares(points) - sum(squares(points[(table[points, f] <= t) == side]) for side in (0, 1))
        for row in thresholds
        for f, t in zip(features, row, strict=True)
    }
    assert gain == pytest.approx(max(gains.values()), rel=1e-3) == gains[feature, threshold]


@given(st.integers(0, 2**32 - 1), st.integers(1, 9))
def test_growth_stops_at_the_limits_and_leaves_hold_their_points(seed, depth):
    rng = np.random.default_rng(seed)
    table, classes = rng.integers(256, size=(200, 6), dtype=np.uint8), rng.choice([2, 3, BACKGROUND], 200)
    tree = grow_from(table, classes, depth=depth)
    leaves = []
    for feature, (rows, level) in zip(tree.tests, node_rows(tree, table), strict=True):
        may_split = level < depth and len(rows) >= 8 and len(set(classes[rows])) > 1
        assert (feature != LEAF) == may_split
        if feature == LEAF:
            leaves.append(np.bincount(classes[rows], minlength=CLASSES)[:BACKGROUND] / len(rows))
    stored = np.zeros_like(leaves)
    stored[np.repeat(np.arange(len(leaves)), tree.leaf_sizes), tree.levels] = tree.shares / PROBABILITY_SCALE
    np.testing.assert_allclose(stored, leaves, atol=0.51 / PROBABILITY_SCALE)


@pytest.mark.parametrize("points", [300, 1999, 2000, 9000])
def test_a_tree_finds_the_feature_that_tells_the_classes_apart(points):
    rng = np.random.default_rng(0)
    table, classes = rng.integers(256, size=(points, 20), dtype=np.uint8), rng.integers(2, size=points)
    table[:, 13] = 100 * classes
    assert grow_from(table, classes).tests.tolist() == [13, LEAF, LEAF]


def test_points_that_no_feature_tells_apart_share_a_leaf():
    tree = grow_from(np.zeros((30, 4), np.uint8), np.arange(30) % 3)
    assert (tree.tests.tolist(), tree.shares.tolist()) == ([LEAF], [85, 85, 85])
