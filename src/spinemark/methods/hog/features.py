"""Felzenszwalb's 31 HOG features, for windows at any position, scale and angle on a slice."""

import numpy as np

from spinemark.methods.kernels import kernel

CELL = 8
"""The side of a HOG cell, in pixels of the window."""
SIGNED_BINS = 18
"""The contrast-sensitive orientation bins, which are the first features of a cell."""
UNSIGNED_BINS = SIGNED_BINS // 2
"""The contrast-insensitive bins, which come next. The last four features are gradient energies."""
FEATURES = SIGNED_BINS + UNSIGNED_BINS + 4
ENERGY_EPSILON = np.float32(0.01)
"""Added to a block's energy, so that a faint block is not raised to full contrast. For intensities 0 to 1."""

_TRUNCATION = np.float32(0.2)
"""Normalised histograms are clipped here, as in Felzenszwalb's definition."""
_HALF, _ONE = np.float32(0.5), np.float32(1)
_TEXTURE_WEIGHT = np.float32(SIGNED_BINS**-0.5)
_QUARTER_TURN = np.float32(SIGNED_BINS / 4)
# An odd polynomial for the arctangent on 0..1, in bins. It is within 0.04° and, unlike atan2, vectorises.
_ATAN_1, _ATAN_3, _ATAN_5 = (np.float32(c * UNSIGNED_BINS / np.pi) for c in (0.995354, -0.288679, 0.079331))
_BORDER_CELLS = 2
"""A cell is normalised by its neighbours, and those take votes from pixels up to the centres of theirs."""


@kernel
def hog_features(
    images: np.ndarray, slices: np.ndarray, frames: np.ndarray, rows: int, columns: int
) -> np.ndarray:
    """Resample windows and compute their HOG features.

    There is no gradient outside the image, so that its edge is not taken for an endplate.

    Args:
        images: float32 (slices, height, width).
        slices: (n,) the image that each window lies on.
        frames: (n, 3, 2) in image indices: each window's centre, and its steps one pixel down and right.
        rows: The windows' height, in cells.
        columns: Their width, in cells.

    Returns:
        float32 (n, rows, columns, 31).
    """
    features = np.zeros((len(slices), rows, columns, FEATURES), np.float32)
    padded_rows, padded_columns = rows + 2 * _BORDER_CELLS, columns + 2 * _BORDER_CELLS
    for n in range(len(slices)):
        histograms = _cell_histograms(images[slices[n]], frames[n], padded_rows, padded_columns)
        _normalise_blocks(histograms, features[n])
    return features


@kernel
def score_windows(
    images: np.ndarray, slices: np.ndarray, frames: np.ndarray, columns: np.ndarray, templates: np.ndarray
) -> np.ndarray:
    """Compute the dot product of each window's features with its own template.

    Args:
        images: As for `hog_features`, and so are `slices` and `frames`.
        columns: (n,) each window's width, in cells.
        templates: (n, rows, widest, 31). Only the first `columns` of each are used.

    Returns:
        The scores (n,), without the SVM's bias.
    """
    scores, rows = np.zeros(len(slices)), templates.shape[1]
    for n in range(len(slices)):
        features = hog_features(images, slices[n : n + 1], frames[n : n + 1], rows, columns[n])[0]
        for row in range(rows):
            values, weights = features[row].reshape(-1), templates[n, row].reshape(-1)
            total = np.float32(0)
            for k in range(len(values)):
                total += values[k] * weights[k]
            scores[n] += total
    return scores


@kernel
def _cell_histograms(image: np.ndarray, frame: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Return the orientation histograms (rows, columns, 18) of the pixels between the outer cells' centres.

    A pixel's gradient is shared linearly between the four nearest cells and the two nearest bins.
    """
    height, width = (rows - 1) * CELL + 2, (columns - 1) * CELL + 2
    # A ring buffer of three rows of the window, and the span of each that is inside the image.
    pixels = np.empty((3, width), np.float32)
    spans = np.zeros((3, 2), np.int64)
    magnitudes, bins = np.empty(width, np.float32), np.empty(width, np.float32)
    stride = SIGNED_BINS + 2  # Two extra bins save the inner loop from wrapping around.
    row_votes = np.zeros(columns * stride, np.float32)
    votes = np.zeros((rows, columns * stride), np.float32)
    for y in range(height):
        above, here, below = (y + 1) % 3, (y + 2) % 3, y % 3
        down, right = y - (height - 1) / 2, -(width - 1) / 2
        spans[below, 0], spans[below, 1] = _sample_row(image, frame, down, right, pixels[below])
        start = max(spans[above, 0], spans[here, 0] + 1, spans[below, 0])
        stop = min(spans[above, 1], spans[here, 1] - 1, spans[below, 1])
        if start >= stop:
            continue
        _gradients(
            pixels[above, start:stop], pixels[here, start - 1 :], pixels[below, start:], magnitudes, bins
        )
        for n in range(stop - start):
            x, low_bin = np.uint32(start - 1 + n), np.uint32(bins[n])
            to_right = magnitudes[n] * (np.float32(x % CELL) + _HALF) / np.float32(CELL)
            to_left, fraction = magnitudes[n] - to_right, bins[n] - np.float32(low_bin)
            slot = x // CELL * stride + low_bin
            row_votes[np.uint32(slot)] += to_left * (_ONE - fraction)
            row_votes[np.uint32(slot + 1)] += to_left * fraction
            row_votes[np.uint32(slot + stride)] += to_right * (_ONE - fraction)
            row_votes[np.uint32(slot + stride + 1)] += to_right * fraction
        # Share this row's votes between the cells above and below it.
        upper, lower = votes[(y - 2) // CELL], votes[(y - 2) // CELL + 1]
        to_lower = np.float32(((y - 2) % CELL + 0.5) / CELL)
        for k in range(len(row_votes)):
            upper[k] += row_votes[k] * (_ONE - to_lower)
            lower[k] += row_votes[k] * to_lower
            row_votes[k] = 0
    # Wrap the two extra bins around.
    cells = votes.reshape(rows, columns, stride)
    for row in range(rows):
        for column in range(columns):
            cells[row, column, 0] += cells[row, column, SIGNED_BINS]
            cells[row, column, 1] += cells[row, column, SIGNED_BINS + 1]
    return cells[:, :, :SIGNED_BINS]


@kernel
def _sample_row(
    image: np.ndarray, frame: np.ndarray, down: float, right: float, out: np.ndarray
) -> tuple[int, int]:
    """Interpolate a window's row bilinearly. Fill, and return, the span of `out` that is in the image."""
    first_i = frame[0, 0] + down * frame[1, 0] + right * frame[2, 0]
    first_j = frame[0, 1] + down * frame[1, 1] + right * frame[2, 1]
    step_i, step_j = frame[2, 0], frame[2, 1]
    # Clip the row to the image, one axis at a time.
    low, high = 0.0, len(out) - 1.0
    for first, step, length in ((first_i, step_i, image.shape[0]), (first_j, step_j, image.shape[1])):
        # The margin keeps both neighbours in the image, whatever the rounding.
        to_first, to_last = 1e-3 - first, length - 1 - 1e-3 - first
        if to_first > to_last or (step == 0 and to_first * to_last > 0):
            return 0, 0
        if step != 0:
            low, high = (
                max(low, min(to_first / step, to_last / step)),
                min(high, max(to_first / step, to_last / step)),
            )
    if not low <= high:
        return 0, 0
    start, stop = int(np.ceil(low)), int(high) + 1
    flat, width = image.reshape(-1), image.shape[1]
    unit = 2.0**32  # Fixed point: the high half is the index, and the low half the fraction.
    i, j = int((first_i + start * step_i) * unit), int((first_j + start * step_j) * unit)
    di, dj = int(step_i * unit), int(step_j * unit)
    for x in range(start, stop):
        index = (i >> 32) * width + (j >> 32)
        fraction_i = np.float32(i & 0xFFFFFFFF) * np.float32(1 / unit)
        fraction_j = np.float32(j & 0xFFFFFFFF) * np.float32(1 / unit)
        top_left, top_right = flat[np.uint64(index)], flat[np.uint64(index + 1)]
        bottom_left, bottom_right = flat[np.uint64(index + width)], flat[np.uint64(index + width + 1)]
        top = top_left + fraction_j * (top_right - top_left)
        bottom = bottom_left + fraction_j * (bottom_right - bottom_left)
        out[np.uint64(x)] = top + fraction_i * (bottom - top)
        i, j = i + di, j + dj
    return start, stop


@kernel
def _gradients(
    above: np.ndarray, here: np.ndarray, below: np.ndarray, magnitudes: np.ndarray, bins: np.ndarray
) -> None:
    """Fill each pixel's gradient magnitude, and its orientation in bins, measured from right towards down.

    `here` starts one pixel before `above` and `below`.
    """
    for x in range(len(above)):
        dx, dy = here[x + 2] - here[x], below[x] - above[x]
        ratio = min(abs(dx), abs(dy)) / max(abs(dx), abs(dy), np.float32(1e-20))
        angle = ratio * (_ATAN_1 + ratio * ratio * (_ATAN_3 + ratio * ratio * _ATAN_5))
        # Unfold the first octant to the full circle.
        angle = _QUARTER_TURN - angle if abs(dy) > abs(dx) else angle
        angle = np.float32(UNSIGNED_BINS) - angle if dx < 0 else angle
        angle = np.float32(SIGNED_BINS) - angle if dy < 0 else angle
        bins[x] = angle if angle > 0 else np.float32(0)  # It becomes an index, so it must not be NaN.
        magnitudes[x] = np.sqrt(dx * dx + dy * dy)


@kernel
def _normalise_blocks(histograms: np.ndarray, out: np.ndarray) -> None:
    """Normalise each cell by each of its four 2×2 blocks, truncate, and fill its 31 features.

    Sums over the blocks give the orientation features, and sums over the bins the four energies.
    """
    rows, columns = histograms.shape[:2]
    energy = np.zeros((rows, columns), np.float32)
    for y in range(1, rows - 1):
        for x in range(1, columns - 1):
            for b in range(UNSIGNED_BINS):
                energy[y, x] += (histograms[y, x, b] + histograms[y, x, b + UNSIGNED_BINS]) ** 2
    gain = np.empty((rows - 1, columns - 1), np.float32)
    for y in range(rows - 1):
        for x in range(columns - 1):
            block = energy[y, x] + energy[y, x + 1] + energy[y + 1, x] + energy[y + 1, x + 1]
            gain[y, x] = _ONE / np.sqrt(block + ENERGY_EPSILON)
    for y in range(_BORDER_CELLS, rows - _BORDER_CELLS):
        for x in range(_BORDER_CELLS, columns - _BORDER_CELLS):
            if energy[y, x] == 0:
                continue
            votes, cell = histograms[y, x], out[y - _BORDER_CELLS, x - _BORDER_CELLS]
            for block in range(4):
                factor, texture = gain[y - 1 + block // 2, x - 1 + block % 2], np.float32(0)
                for b in range(SIGNED_BINS):
                    value = min(votes[b] * factor, _TRUNCATION)
                    cell[b] += _HALF * value
                    texture += value
                for b in range(UNSIGNED_BINS):
                    cell[SIGNED_BINS + b] += _HALF * min(
                        (votes[b] + votes[b + UNSIGNED_BINS]) * factor, _TRUNCATION
                    )
                cell[SIGNED_BINS + UNSIGNED_BINS + block] = _TEXTURE_WEIGHT * texture
