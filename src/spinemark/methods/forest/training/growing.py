"""Growing one tree from a feature table: by information gain for classes, by variance for regression."""

import numpy as np
from scipy.special import xlogy

from spinemark.methods.forest.parameters import CLASSES, Parameters
from spinemark.methods.forest.trees import LEAF, TreeStructure
from spinemark.methods.kernels import kernel

_MIN_GAIN = 1e-6
"""A node whose best split gains no more than this becomes a leaf."""
_MAX_POINTS_PER_SPLIT = 2000
"""A larger node chooses its split on an even sample of its points, which halves the time to grow a tree."""


def grow_tree(
    pool: np.ndarray, table: np.ndarray, targets: np.ndarray, parameters: Parameters, rng: np.random.Generator
) -> tuple[TreeStructure, np.ndarray]:
    """Grow a tree's splits.

    Args:
        pool: The tree's features, which are stored with it.
        table: Their uint8 values (points, features).
        targets: Either uint8 classes (points,), or regression targets (points, outputs).
        parameters: The limits on growth, and how many splits are tried at a node.
        rng: The random generator.

    Returns:
        The tree, and the number (points,) of each point's leaf.
    """
    count = len(table)
    # One kernel serves both tasks, and gets a placeholder for the other task's targets.
    if targets.ndim == 1:
        classes, responses = targets, np.empty((count, 0), np.float32)
    else:
        classes, responses = np.zeros(count, np.uint8), np.ascontiguousarray(targets, np.float32)
    limits = parameters.depth, parameters.min_samples
    trials_shape = parameters.thresholds, parameters.node_features
    tests, thresholds, leaves = _grow(
        table, classes, responses, limits, trials_shape, n_log_n(_MAX_POINTS_PER_SPLIT), rng
    )
    return TreeStructure(pool, tests, thresholds[tests != LEAF]), leaves


def n_log_n(max_count: int) -> np.ndarray:
    """Tabulate n log n from 0 to `max_count`. For class counts n, N × entropy = N log N − Σ n log n."""
    counts = np.arange(max_count + 1.0)
    return xlogy(counts, counts)


@kernel
def best_entropy_split(
    table: np.ndarray,
    classes: np.ndarray,
    points: np.ndarray,
    class_counts: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    n_log_n_table: np.ndarray,
) -> tuple[int, int, float]:
    """Find the candidate split of a node that has the highest information gain.

    Args:
        table: The uint8 feature values (all points, all features).
        classes: (all points,) the class of each row.
        points: The rows that are in the node.
        class_counts: (CLASSES,) the histogram of those rows' classes.
        features: (k,) the columns to try.
        thresholds: (trials, k) the thresholds to try for each. A value up to the threshold goes left.
        n_log_n_table: The result of `n_log_n`.

    Returns:
        The feature, the threshold, and the gain in nats, summed over the node's points.
    """
    trials, width = thresholds.shape
    # The histograms have a row only for each class that is in the node.
    present = np.flatnonzero(class_counts)
    class_rows = np.cumsum(class_counts > 0) - 1
    left_counts = np.zeros((len(present), trials, width), np.uint32)
    values = np.empty(width, np.uint8)
    for point in points:
        for n in range(width):
            values[n] = table[point, features[n]]
        row = class_rows[classes[point]]
        for trial in range(trials):
            for n in range(width):
                left_counts[row, trial, n] += values[n] <= thresholds[trial, n]

    left_sizes, gains = np.zeros(trials * width, np.uint32), np.zeros(trials * width)
    parent_entropy = n_log_n_table[len(points)]
    for row, label in enumerate(present):
        count, left = class_counts[label], left_counts[row].ravel()
        parent_entropy -= n_log_n_table[count]
        for n in range(len(gains)):
            left_sizes[n] += left[n]
            gains[n] += n_log_n_table[left[n]] + n_log_n_table[np.uint64(count - left[n])]
    for n in range(len(gains)):
        right_size = np.uint64(len(points) - left_sizes[n])
        gains[n] += parent_entropy - n_log_n_table[left_sizes[n]] - n_log_n_table[right_size]
    best = gains.argmax()
    return features[best % width], thresholds[best // width, best % width], gains[best]


@kernel
def best_variance_split(
    table: np.ndarray, responses: np.ndarray, points: np.ndarray, features: np.ndarray, thresholds: np.ndarray
) -> tuple[int, int, float]:
    """Find the candidate split of a node that most reduces the sum of squared errors.

    `responses` (all points, outputs) are the regression targets. The other arguments and the result are as
    for `best_entropy_split`.
    """
    trials, width = thresholds.shape
    outputs = responses.shape[1]
    mean = np.zeros(outputs)
    for point in points:
        mean += responses[point]
    mean /= len(points)
    left_sums = np.zeros((outputs, trials, width), np.float32)
    left_sizes = np.zeros((trials, width), np.float32)
    values, goes_left = np.empty(width, np.uint8), np.empty(width, np.float32)
    for point in points:
        for n in range(width):
            values[n] = table[point, features[n]]
        for trial in range(trials):
            for n in range(width):
                goes_left[n] = values[n] <= thresholds[trial, n]
                left_sizes[trial, n] += goes_left[n]
            for output in range(outputs):
                residual = np.float32(responses[point, output] - mean[output])
                for n in range(width):
                    left_sums[output, trial, n] += residual * goes_left[n]
    # A child of n points whose residuals sum to s explains |s|² / n, and the right child's sum is −s.
    right_sizes = len(points) - left_sizes
    gains = (
        (left_sums**2).sum(axis=0) * len(points) / np.maximum(left_sizes * right_sizes, 1) * (right_sizes > 0)
    ).ravel()
    best = gains.argmax()
    return features[best % width], thresholds[best // width, best % width], np.float64(gains[best])


@kernel
def _draw_candidate_splits(
    table: np.ndarray,
    points: np.ndarray,
    feature_order: np.ndarray,
    trials_shape: tuple[int, int],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw features without replacement. Their thresholds are their values at random points of the node."""
    trials, width = trials_shape
    for n in range(width):  # A partial Fisher–Yates shuffle.
        other = n + int(rng.random() * (len(feature_order) - n))
        feature_order[n], feature_order[other] = feature_order[other], feature_order[n]
    thresholds = np.empty(trials_shape, np.uint8)
    for trial in range(trials):
        point = points[int(rng.random() * len(points))]
        for n in range(width):
            thresholds[trial, n] = table[point, feature_order[n]]
    return feature_order[:width], thresholds


@kernel
def _partition(values: np.ndarray, threshold: int, points: np.ndarray) -> int:
    """Stably move the points whose value is at most `threshold` to the front, and return their number."""
    right = np.empty_like(points)
    left_size = 0
    for n, point in enumerate(points):
        # Writing to both sides avoids a branch. The wrong one is overwritten later.
        points[left_size] = right[n - left_size] = point
        left_size += values[point] <= threshold
    for n in range(left_size, len(points)):
        points[n] = right[n - left_size]
    return left_size


@kernel
def _grow(
    table: np.ndarray,
    classes: np.ndarray,
    responses: np.ndarray,
    limits: tuple[int, int],
    trials_shape: tuple[int, int],
    n_log_n_table: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each node's feature and threshold, in breadth-first order, and each point's leaf."""
    max_depth, min_samples = limits
    is_regression = responses.shape[1] > 0
    max_nodes = 2 * len(table)
    tests, thresholds = np.full(max_nodes, LEAF, np.int16), np.zeros(max_nodes, np.uint8)
    point_order = np.arange(len(table)).astype(np.uint32)
    feature_order = np.arange(table.shape[1]).astype(np.uint16)
    leaves = np.zeros(len(table), np.int32)
    queue = [(0, len(table), 0)]  # Each node's start and end in `point_order`, and its depth.
    node = leaf = 0
    while node < len(queue):
        start, end, depth = queue[node]
        points = point_order[start:end]
        sample = points[:: len(points) // _MAX_POINTS_PER_SPLIT + 1].copy()
        class_counts = np.zeros(CLASSES, np.int32)
        for point in sample:
            class_counts[classes[point]] += 1
        is_pure = not is_regression and class_counts.max() == len(sample)
        if depth < max_depth and len(points) >= min_samples and not is_pure:
            features, trials = _draw_candidate_splits(table, sample, feature_order, trials_shape, rng)
            if is_regression:
                feature, threshold, gain = best_variance_split(table, responses, sample, features, trials)
            else:
                feature, threshold, gain = best_entropy_split(
                    table, classes, sample, class_counts, features, trials, n_log_n_table
                )
            if gain > _MIN_GAIN:
                tests[node], thresholds[node] = feature, threshold
                middle = start + _partition(table[:, feature], threshold, points)
                queue.append((start, middle, depth + 1))
                queue.append((middle, end, depth + 1))
        if tests[node] == LEAF:
            for point in points:
                leaves[point] = leaf
            leaf += 1
        node += 1
    return tests[:node], thresholds[:node], leaves
