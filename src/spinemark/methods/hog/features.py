"""Felzenszwalb's 31 HOG features, of windows that lie on a slice at any place, size and angle."""

import numpy as np

from spinemark.methods.kernels import kernel

CELL = 8
SIGNED = 18
UNSIGNED = SIGNED // 2
FEATURES = SIGNED + UNSIGNED + 4
TRUNCATION = np.float32(0.2)
FAINTEST_ENERGY = np.float32(0.01)
"""For intensities of about 0 to 1. Below it, a block is not raised to full contrast."""

_HALF, _ONE = np.float32(0.5), np.float32(1)
_TEXTURE_WEIGHT = np.float32(SIGNED**-0.5)
_QUARTER_TURN = np.float32(SIGNED / 4)
# An odd polynomial for the arctangent on 0..1, in bins. It is within 0.04° and, unlike atan2, vectorises.
_ATAN_1, _ATAN_3, _ATAN_5 = (np.float32(c * UNSIGNED / np.pi) for c in (0.995354, -0.288679, 0.079331))
# A cell is normalised by its neighbours, and those take votes from pixels up to the middle of theirs.
_RING = 2


@kernel
def describe(
    images: np.ndarray, slices: np.ndarray, frames: np.ndarray, rows: int, columns: int
) -> np.ndarray:
    """The features (n, rows, columns, 31) of n windows on `images[slices]`. Outside, nothing has a gradient.

    A frame (3, 2) holds, in image indices, a window's middle and its steps one pixel down and one right.
    """
    features = np.zeros((len(slices), rows, columns, FEATURES), np.float32)
    for n in range(len(slices)):
        histograms = _histograms(images[slices[n]], frames[n], rows + 2 * _RING, columns + 2 * _RING)
        _normalise(histograms, features[n])
    return features


@kernel
def score_windows(
    images: np.ndarray, slices: np.ndarray, frames: np.ndarray, columns: np.ndarray, templates: np.ndarray
) -> np.ndarray:
    """Each window's features times the first `columns` of its own template, (n,)."""
    scores, rows = np.zeros(len(slices)), templates.shape[1]
    for n in range(len(slices)):
        features = describe(images, slices[n : n + 1], frames[n : n + 1], rows, columns[n])[0]
        for row in range(rows):
            values, weights = features[row].reshape(-1), templates[n, row].reshape(-1)
            total = np.float32(0)
            for k in range(len(values)):
                total += values[k] * weights[k]
            scores[n] += total
    return scores


@kernel
def _histograms(image: np.ndarray, frame: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Votes (rows, columns, 18) of the pixels between the outer cells' middles.

    A pixel's gradient is shared between the four nearest cells and the two nearest directions.
    """
    height, width = (rows - 1) * CELL + 2, (columns - 1) * CELL + 2
    pixels = np.empty((3, width), np.float32)
    spans = np.zeros((3, 2), np.int64)
    lengths, bins = np.empty(width, np.float32), np.empty(width, np.float32)
    stride = SIGNED + 2  # Two spare bins spare the inner loop a wrap round the circle.
    line = np.zeros(columns * stride, np.float32)
    votes = np.zeros((rows, columns * stride), np.float32)
    for y in range(height):
        above, here, below = (y + 1) % 3, (y + 2) % 3, y % 3
        down, right = y - (height - 1) / 2, -(width - 1) / 2
        spans[below, 0], spans[below, 1] = _sample_line(image, frame, down, right, pixels[below])
        start = max(spans[above, 0], spans[here, 0] + 1, spans[below, 0])
        stop = min(spans[above, 1], spans[here, 1] - 1, spans[below, 1])
        if start >= stop:
            continue
        _gradients(pixels[above, start:stop], pixels[here, start - 1 :], pixels[below, start:], lengths, bins)
        for n in range(stop - start):
            x, direction = np.uint32(start - 1 + n), np.uint32(bins[n])
            rightward = lengths[n] * (np.float32(x % CELL) + _HALF) / np.float32(CELL)
            leftward, share = lengths[n] - rightward, bins[n] - np.float32(direction)
            slot = x // CELL * stride + direction
            line[np.uint32(slot)] += leftward * (_ONE - share)
            line[np.uint32(slot + 1)] += leftward * share
            line[np.uint32(slot + stride)] += rightward * (_ONE - share)
            line[np.uint32(slot + stride + 1)] += rightward * share
        upper, lower = votes[(y - 2) // CELL], votes[(y - 2) // CELL + 1]
        downward = np.float32(((y - 2) % CELL + 0.5) / CELL)
        for k in range(len(line)):
            upper[k] += line[k] * (_ONE - downward)
            lower[k] += line[k] * downward
            line[k] = 0
    cells = votes.reshape(rows, columns, stride)
    for row in range(rows):
        for column in range(columns):
            cells[row, column, 0] += cells[row, column, SIGNED]
            cells[row, column, 1] += cells[row, column, SIGNED + 1]
    return cells[:, :, :SIGNED]


@kernel
def _sample_line(
    image: np.ndarray, frame: np.ndarray, down: float, right: float, out: np.ndarray
) -> tuple[int, int]:
    """Bilinear values along a row of a window. Fills, and returns, the span of `out` that is in the image."""
    first_i = frame[0, 0] + down * frame[1, 0] + right * frame[2, 0]
    first_j = frame[0, 1] + down * frame[1, 1] + right * frame[2, 1]
    step_i, step_j = frame[2, 0], frame[2, 1]
    low, high = 0.0, len(out) - 1.0
    for first, step, length in ((first_i, step_i, image.shape[0]), (first_j, step_j, image.shape[1])):
        # The margin keeps both neighbours in the image, whatever the rounding.
        near, far = 1e-3 - first, length - 1 - 1e-3 - first
        if near > far or (step == 0 and near * far > 0):
            return 0, 0
        if step != 0:
            low, high = max(low, min(near / step, far / step)), min(high, max(near / step, far / step))
    if not low <= high:
        return 0, 0
    start, stop = int(np.ceil(low)), int(high) + 1
    flat, width = image.reshape(-1), image.shape[1]
    unit = 2.0**32  # Fixed point: the high half is the index, and the low half the fraction.
    i, j = int((first_i + start * step_i) * unit), int((first_j + start * step_j) * unit)
    di, dj = int(step_i * unit), int(step_j * unit)
    for x in range(start, stop):
        at = (i >> 32) * width + (j >> 32)
        u, v = (
            np.float32(i & 0xFFFFFFFF) * np.float32(1 / unit),
            np.float32(j & 0xFFFFFFFF) * np.float32(1 / unit),
        )
        a, b = flat[np.uint64(at)], flat[np.uint64(at + 1)]
        c, d = flat[np.uint64(at + width)], flat[np.uint64(at + width + 1)]
        top = a + v * (b - a)
        out[np.uint64(x)] = top + u * (c + v * (d - c) - top)
        i, j = i + di, j + dj
    return start, stop


@kernel
def _gradients(
    above: np.ndarray, here: np.ndarray, below: np.ndarray, lengths: np.ndarray, bins: np.ndarray
) -> None:
    """Each gradient's length, and direction from right towards down in bins. `here` starts one early."""
    for x in range(len(above)):
        dx, dy = here[x + 2] - here[x], below[x] - above[x]
        ratio = min(abs(dx), abs(dy)) / max(abs(dx), abs(dy), np.float32(1e-20))
        angle = ratio * (_ATAN_1 + ratio * ratio * (_ATAN_3 + ratio * ratio * _ATAN_5))
        angle = _QUARTER_TURN - angle if abs(dy) > abs(dx) else angle
        angle = np.float32(UNSIGNED) - angle if dx < 0 else angle
        angle = np.float32(SIGNED) - angle if dy < 0 else angle
        bins[x] = angle if angle > 0 else np.float32(0)  # It becomes an index, so it must not be NaN.
        lengths[x] = np.sqrt(dx * dx + dy * dy)


@kernel
def _normalise(histograms: np.ndarray, out: np.ndarray) -> None:
    """Each cell over the energy of each of its four 2×2 blocks, truncated, and summed both ways."""
    rows, columns = histograms.shape[:2]
    energy = np.zeros((rows, columns), np.float32)
    for y in range(1, rows - 1):
        for x in range(1, columns - 1):
            for o in range(UNSIGNED):
                energy[y, x] += (histograms[y, x, o] + histograms[y, x, o + UNSIGNED]) ** 2
    gain = np.empty((rows - 1, columns - 1), np.float32)
    for y in range(rows - 1):
        for x in range(columns - 1):
            block = energy[y, x] + energy[y, x + 1] + energy[y + 1, x] + energy[y + 1, x + 1]
            gain[y, x] = _ONE / np.sqrt(block + FAINTEST_ENERGY)
    for y in range(_RING, rows - _RING):
        for x in range(_RING, columns - _RING):
            if energy[y, x] == 0:
                continue
            votes, cell = histograms[y, x], out[y - _RING, x - _RING]
            for block in range(4):
                factor, texture = gain[y - 1 + block // 2, x - 1 + block % 2], np.float32(0)
                for o in range(SIGNED):
                    value = min(votes[o] * factor, TRUNCATION)
                    cell[o] += _HALF * value
                    texture += value
                for o in range(UNSIGNED):
                    cell[SIGNED + o] += _HALF * min((votes[o] + votes[o + UNSIGNED]) * factor, TRUNCATION)
                cell[SIGNED + UNSIGNED + block] = _TEXTURE_WEIGHT * texture
