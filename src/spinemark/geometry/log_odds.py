"""Sampling a mask at patient points."""

import numpy as np

from spinemark.core.masks import LEAST_LOG_ODDS, LogOdds
from spinemark.geometry.resampling import indices_by_axis, interpolate


def log_odds_at(structure: LogOdds, points_lps: np.ndarray) -> np.ndarray:
    """A structure's log odds (...) at points (..., 3), in units of `LOG_ODDS_STEP`. Positive inside it."""
    indices = indices_by_axis(structure.grid, points_lps)
    is_covered = ((indices >= -0.5) & (indices <= np.subtract(structure.grid.shape, 0.5)[:, None])).all(
        axis=0
    )
    values = np.full(indices.shape[1], LEAST_LOG_ODDS, np.float32)
    values[is_covered] = interpolate(structure.values, indices.compress(is_covered, axis=1).T)
    return values.reshape(points_lps.shape[:-1])
