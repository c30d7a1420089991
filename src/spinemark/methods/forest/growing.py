"""Growing one tree by entropy splits, from a table of its pool's features."""

import numpy as np
from scipy.special import xlogy

from spinemark.methods.forest.parameters import BACKGROUND, CLASSES, Parameters
from spinemark.methods.forest.trees import LEAF, WHOLE, Tree
from spinemark.methods.kernels import kernel

_LEAST_GAIN = 1e-6


def grow_tree(
    pool: np.ndarray, table: np.ndarray, classes: np.ndarray, parameters: Parameters, rng: np.random.Generator
) -> Tree:
    """`table` is (points, features) and `classes` (points,), both bytes."""
    tries = (parameters.thresholds, parameters.node_features)
    tests, thresholds, counts = _grow(
        table, classes, parameters.depth, parameters.min_samples, tries, n_log_n(len(table)), rng
    )
    counts = counts[tests == LEAF]
    shares = np.rint(WHOLE * counts[:, :BACKGROUND] / counts.sum(axis=1, keepdims=True)).astype(np.uint8)
    leaves, levels = np.nonzero(shares)
    sizes = np.count_nonzero(shares, axis=1).astype(np.uint8)
    return Tree(
        pool, tests, thresholds[tests != LEAF], sizes, levels.astype(np.uint8), shares[leaves, levels]
    )


def n_log_n(highest: int) -> np.ndarray:
    """A table. N points with counts n by class have N × entropy = N log N − Σ n log n."""
    counts = np.arange(highest + 1.0)
    return xlogy(counts, counts)


@kernel
def best_split(
    table: np.ndarray,
    classes: np.ndarray,
    points: np.ndarray,
    counts: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    logs: np.ndarray,
) -> tuple[int, int, float]:
    """Of `thresholds` (tries, features), the feature and threshold that leave least entropy, and the gain.

    `counts` are the points' classes, counted, and `logs` is `n_log_n`. The gain is in nats, over all points.
    """
    tries, width = thresholds.shape
    present = np.flatnonzero(counts)
    rows = np.cumsum(counts > 0) - 1
    below = np.zeros((len(present), tries, width), np.uint32)
    values = np.empty(width, np.uint8)
    for point in points:
        for n in range(width):
            values[n] = table[point, features[n]]
        row = rows[classes[point]]
        for attempt in range(tries):
            for n in range(width):
                below[row, attempt, n] += values[n] <= thresholds[attempt, n]

    sizes, gains = np.zeros(tries * width, np.uint32), np.zeros(tries * width)
    before = logs[len(points)]
    for row, label in enumerate(present):
        count, first = counts[label], below[row].ravel()
        before -= logs[count]
        for n in range(len(gains)):
            sizes[n] += first[n]
            gains[n] += logs[first[n]] + logs[np.uint64(count - first[n])]
    for n in range(len(gains)):
        gains[n] += before - logs[sizes[n]] - logs[np.uint64(len(points) - sizes[n])]
    best = gains.argmax()
    return features[best % width], thresholds[best // width, best % width], gains[best]


@kernel
def _draw_tests(
    table: np.ndarray,
    points: np.ndarray,
    shuffled: np.ndarray,
    tries: tuple[int, int],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Features without repeats, and as thresholds their values at random points of the node."""
    for n in range(tries[1]):
        other = n + int(rng.random() * (len(shuffled) - n))
        shuffled[n], shuffled[other] = shuffled[other], shuffled[n]
    thresholds = np.empty(tries, np.uint8)
    for attempt in range(tries[0]):
        point = points[int(rng.random() * len(points))]
        for n in range(tries[1]):
            thresholds[attempt, n] = table[point, shuffled[n]]
    return shuffled[: tries[1]], thresholds


@kernel
def _partition(values: np.ndarray, threshold: int, points: np.ndarray) -> int:
    """Move the points whose value is at most `threshold` to the front, in order, and count them."""
    rest = np.empty_like(points)
    count = 0
    for n, point in enumerate(points):
        points[count] = rest[n - count] = point
        count += values[point] <= threshold
    for n in range(count, len(points)):
        points[n] = rest[n - count]
    return count


@kernel
def _grow(
    table: np.ndarray,
    classes: np.ndarray,
    depth: int,
    min_samples: int,
    tries: tuple[int, int],
    logs: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's feature, threshold and class counts, breadth first."""
    most = 2 * len(table)
    tests, thresholds = np.full(most, LEAF, np.int16), np.zeros(most, np.uint8)
    counts = np.zeros((most, CLASSES), np.int32)
    order, shuffled = np.arange(len(table)).astype(np.uint32), np.arange(table.shape[1]).astype(np.uint16)
    spans = [(0, len(table), 0)]
    node = 0
    while node < len(spans):
        start, end, level = spans[node]
        points = order[start:end]
        for point in points:
            counts[node, classes[point]] += 1
        if level < depth and len(points) >= min_samples and counts[node].max() < len(points):
            features, drawn = _draw_tests(table, points, shuffled, tries, rng)
            feature, threshold, gain = best_split(table, classes, points, counts[node], features, drawn, logs)
            if gain > _LEAST_GAIN:
                tests[node], thresholds[node] = feature, threshold
                middle = start + _partition(table[:, feature], threshold, points)
                spans.append((start, middle, level + 1))
                spans.append((middle, end, level + 1))
        node += 1
    return tests[:node], thresholds[:node], counts[:node]
