"""A run of vertebral bodies, head to foot, as arrays."""

from collections.abc import Sequence

import numpy as np

from spinemark.core.anatomy import REGULAR_LEVELS, THORACIC
from spinemark.core.observations import Body

Bodies = tuple[Body, ...]

_IS_THORACIC = np.isin(REGULAR_LEVELS, THORACIC)
_RIB_WEIGHT, _MAX_RIB_LOG_ODDS = 0.75, 6.0
"""A rib is seen in the body's own slices, so it weighs more than level evidence, which neighbours share.

One vertebra that plainly has ribs, or plainly none, outweighs the prior against a variant.
"""
_CLEARER_SIDE_SHARE = 0.75
"""A last rib is often short on one side. The doubts are more cautious, and go by the mean of both."""


def centers_of(bodies: Sequence[Body]) -> np.ndarray:
    """The centres, (n, 3)."""
    return np.reshape([body.center for body in bodies], (-1, 3))


def evidence_of(bodies: Sequence[Body]) -> np.ndarray:
    """The log-likelihood of each regular level, (n, 26): the method's level evidence plus that of ribs."""
    evidence = np.reshape([body.levels for body in bodies], (-1, len(REGULAR_LEVELS)))
    for row, body in zip(evidence, bodies, strict=True):
        if body.landmarks:
            fainter, clearer = sorted((body.landmarks.right_rib, body.landmarks.left_rib))
            rib = _CLEARER_SIDE_SHARE * clearer + (1 - _CLEARER_SIDE_SHARE) * fainter
            row[_IS_THORACIC] += _RIB_WEIGHT * np.clip(rib, -_MAX_RIB_LOG_ODDS, _MAX_RIB_LOG_ODDS)
    return evidence


def gaps_mm(bodies: Sequence[Body]) -> np.ndarray:
    """The distances between neighbouring centres, (n - 1,)."""
    return np.linalg.norm(np.diff(centers_of(bodies), axis=0), axis=1)


def median_around(values: np.ndarray, index: int, reach: int) -> float:
    """The median of up to `reach` values on each side of one, without that one."""
    return float(np.median([*values[max(index - reach, 0) : index], *values[index + 1 : index + 1 + reach]]))
