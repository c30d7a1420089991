"""Growing one tree from a table of its pool's features: by entropy for classes, by variance for numbers."""

import numpy as np
from scipy.special import xlogy

from spinemark.methods.forest.parameters import CLASSES, Parameters
from spinemark.methods.forest.trees import LEAF, Splits
from spinemark.methods.kernels import kernel

_LEAST_GAIN = 1e-6


def grow_splits(
    pool: np.ndarray, table: np.ndarray, targets: np.ndarray, parameters: Parameters, rng: np.random.Generator
) -> tuple[Splits, np.ndarray]:
    """The tree, and each point's leaf.

    `table` is (points, features) in bytes. `targets` are classes (points,) in bytes, or numbers (points, k).
    """
    count, tries = len(table), (parameters.thresholds, parameters.node_features)
    classes = targets if targets.ndim == 1 else np.zeros(count, np.uint8)
    numbers = np.ascontiguousarray(targets if targets.ndim == 2 else np.empty((count, 0)), np.float32)
    limits = parameters.depth, parameters.min_samples
    tests, thresholds, leaves = _grow(table, classes, numbers, limits, tries, n_log_n(count), rng)
    return Splits(pool, tests, thresholds[tests != LEAF]), leaves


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
def least_variance_split(
    table: np.ndarray, numbers: np.ndarray, points: np.ndarray, features: np.ndarray, thresholds: np.ndarray
) -> tuple[int, int, float]:
    """As `best_split`, for the sum of squares. A part of n points whose sum is s explains |s|² / n of it."""
    (tries, width), columns = thresholds.shape, numbers.shape[1]
    mean = np.zeros(columns)
    for point in points:
        mean += numbers[point]
    mean /= len(points)
    sums, sizes = np.zeros((columns, tries, width), np.float32), np.zeros((tries, width), np.float32)
    values, is_below = np.empty(width, np.uint8), np.empty(width, np.float32)
    for point in points:
        for n in range(width):
            values[n] = table[point, features[n]]
        for attempt in range(tries):
            for n in range(width):
                is_below[n] = values[n] <= thresholds[attempt, n]
                sizes[attempt, n] += is_below[n]
            for column in range(columns):
                departure = np.float32(numbers[point, column] - mean[column])
                for n in range(width):
                    sums[column, attempt, n] += departure * is_below[n]
    rests = len(points) - sizes
    gains = ((sums**2).sum(axis=0) * len(points) / np.maximum(sizes * rests, 1) * (rests > 0)).ravel()
    best = gains.argmax()
    return features[best % width], thresholds[best // width, best % width], np.float64(gains[best])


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
    numbers: np.ndarray,
    limits: tuple[int, int],
    tries: tuple[int, int],
    logs: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's feature and threshold, breadth first, and each point's leaf."""
    (depth, min_samples), most = limits, 2 * len(table)
    tests, thresholds = np.full(most, LEAF, np.int16), np.zeros(most, np.uint8)
    order, shuffled = np.arange(len(table)).astype(np.uint32), np.arange(table.shape[1]).astype(np.uint16)
    spans, leaves = [(0, len(table), 0)], np.zeros(len(table), np.int32)
    node = leaf = 0
    while node < len(spans):
        start, end, level = spans[node]
        points, counts = order[start:end], np.zeros(CLASSES, np.int32)
        for point in points:
            counts[classes[point]] += 1
        if level < depth and len(points) >= min_samples and (numbers.shape[1] or counts.max() < len(points)):
            features, drawn = _draw_tests(table, points, shuffled, tries, rng)
            if numbers.shape[1]:
                feature, threshold, gain = least_variance_split(table, numbers, points, features, drawn)
            else:
                feature, threshold, gain = best_split(table, classes, points, counts, features, drawn, logs)
            if gain > _LEAST_GAIN:
                tests[node], thresholds[node] = feature, threshold
                middle = start + _partition(table[:, feature], threshold, points)
                spans.append((start, middle, level + 1))
                spans.append((middle, end, level + 1))
        if tests[node] == LEAF:
            for point in points:
                leaves[point] = leaf
            leaf += 1
        node += 1
    return tests[:node], thresholds[:node], leaves
