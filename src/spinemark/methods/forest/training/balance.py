"""Balancing training along the spine, so that a corpus of many necks still teaches the lumbar spine."""

from collections.abc import Sequence

import numpy as np

from spinemark.core.anatomy import REGULAR_LEVELS

_MAX_BOOST = 3.0
"""A rare level's vertebrae weigh at most this much, since more points from few patients teach little."""


def level_weights(case_levels: Sequence[np.ndarray]) -> np.ndarray:
    """Return the weight (26,) of one vertebra of each level, so that all levels weigh the same in total.

    A region then has the share of the training points that it has of a whole spine's vertebrae.

    Args:
        case_levels: The classes of each case's labelled vertebrae. At least one case must have some.
    """
    counts = np.bincount(np.concatenate(case_levels), minlength=len(REGULAR_LEVELS))
    typical_count = np.median(counts[counts > 0])
    return typical_count / np.maximum(counts, typical_count / _MAX_BOOST)
