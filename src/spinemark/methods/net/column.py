"""The first stage in CT: where the column runs, from a look at the whole scan."""

from dataclasses import dataclass

import numpy as np

from spinemark.methods.net import layout
from spinemark.methods.net.runtime import Network, log_softmax, padded
from spinemark.resampling import interpolate, upright
from spinemark.scan import AIR_HU, Grid, Scan

_MOVES = np.arange(-2, 3)
_MOVE_COSTS = 0.25 * _MOVES**2
_SLAB, _OVERLAP = 192, 32
"""A long scan is seen in overlapping slabs of so many slices, to bound the memory."""


@dataclass(frozen=True, eq=False)
class Column:
    points_lps: np.ndarray
    """(n, 3) on the line through the bodies, head to foot."""
    level_logits: np.ndarray
    grid: Grid

    def level_evidence(self, points_lps: np.ndarray) -> np.ndarray:
        """The log-probability (n, 26) of each level at some points, judged by what lies round them."""
        stride = layout.COLUMN_LEVEL_STRIDE
        cells = (self.grid.to_voxel(points_lps) - (stride - 1) / 2) / stride
        return log_softmax(np.array([interpolate(logits, cells) for logits in self.level_logits]).T)


def find_column(scan: Scan, network: Network) -> Column | None:
    coarse = upright(scan, layout.COLUMN_MM)
    volume = layout.ct_input(padded(coarse.voxels, (layout.COLUMN_MULTIPLE,) * 3, AIR_HU))
    slabs = [_slab(network, volume, start) for start in range(0, volume.shape[2], _SLAB)]
    line, levels = (np.concatenate(parts, axis=-1) for parts in zip(*slabs, strict=True))

    cells = trace(np.clip(line[0] + 1, -1, 3))[::-1]
    cells = cells[line[0][tuple(cells.T)] > -1]
    if not len(cells):
        return None
    points = coarse.grid.to_lps(layout.COLUMN_LINE_STRIDE * (cells + 0.5) - 0.5)
    points[:, :2] += layout.OFFSET_UNIT_MM * line[(slice(1, 3), *cells.T)].T
    return Column(points, levels, coarse.grid)


def _slab(network: Network, volume: np.ndarray, start: int) -> list[np.ndarray]:
    """The network's outputs for the slab that begins at a slice."""
    before = min(start, _OVERLAP)
    outputs = network(volume[None, None, :, :, start - before : start + _SLAB + _OVERLAP])
    strides = layout.COLUMN_LINE_STRIDE, layout.COLUMN_LEVEL_STRIDE
    return [
        output[0, ..., before // stride : (before + _SLAB) // stride]
        for output, stride in zip(outputs, strides, strict=True)
    ]


def trace(gains: np.ndarray) -> np.ndarray:
    """The cells (n, 3) of the path, one a slice of the last axis, that gains most. Moving aside costs."""
    totals, reach = np.moveaxis(gains, 2, 0).copy(), _MOVES[-1]
    for height in range(1, len(totals)):
        arriving = totals[height - 1]
        for _ in range(2):
            wide = np.pad(arriving, ((reach, reach), (0, 0)), constant_values=-np.inf)
            arriving = np.max(
                [wide[n : n + len(arriving)] - cost for n, cost in enumerate(_MOVE_COSTS)], axis=0
            ).T
        totals[height] += np.maximum(arriving, 0)

    height, x, y = map(int, np.unravel_index(totals.argmax(), totals.shape))
    path = [(x, y, height)]
    for below in range(height - 1, -1, -1):
        around = np.pad(totals[below], reach, constant_values=-np.inf)[
            x : x + len(_MOVES), y : y + len(_MOVES)
        ]
        around = around - _MOVE_COSTS[:, None] - _MOVE_COSTS
        if around.max() <= 0:
            break
        x, y = np.add((x, y), np.unravel_index(around.argmax(), around.shape)) - reach
        path.insert(0, (x, y, below))
    return np.array(path)
