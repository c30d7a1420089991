"""The geometry of a run of bodies, head to foot: their edges and their discs."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from spinemark.anatomy import REGULAR_LEVELS, THORACIC, are_neighbours
from spinemark.centerline import extremes_lps
from spinemark.observations import Body, Numbering, Observations, Point, point
from spinemark.scan import Modality
from spinemark.spine import Disc

Bodies = tuple[Body, ...]

_RIBBED = np.isin(REGULAR_LEVELS, THORACIC)
_RIB_WEIGHT, _SUREST_RIB = 0.5, 6.0
"""A rib is seen in the body's own sections, so it counts for more than the levels, which neighbours share."""
_DISC_REACH = 0.3
"""A seen disc is the one between two bodies within this share of their distance from where it should be."""


def centers_of(bodies: Sequence[Body]) -> np.ndarray:
    return np.reshape([body.center for body in bodies], (-1, 3))


def evidence_of(bodies: Sequence[Body]) -> np.ndarray:
    """The log-likelihood of each level, (n, 26): the method's, with that of the ribs which it saw."""
    evidence = np.reshape([body.levels for body in bodies], (-1, len(REGULAR_LEVELS)))
    for row, body in zip(evidence, bodies, strict=True):
        if body.landmarks:
            row[_RIBBED] += _RIB_WEIGHT * np.clip(body.landmarks.rib, -_SUREST_RIB, _SUREST_RIB)
    return evidence


def gaps_mm(bodies: Sequence[Body]) -> np.ndarray:
    """The distances between neighbours, (n - 1,)."""
    return np.linalg.norm(np.diff(centers_of(bodies), axis=0), axis=1)


def leave_the_array(bodies: Bodies, seen: Observations) -> np.ndarray:
    """Which bodies the array's edge cuts. The sides of an MR stack, often narrow, do not count."""
    grid = seen.scan.grid
    depths = grid.depth_mm(extremes_lps(centers_of(bodies)))
    if seen.modality is Modality.MR:
        depths = np.delete(depths, np.abs(grid.voxel_to_lps[0, :3] / grid.spacing_mm).argmax(), axis=2)
    return depths.min(axis=(1, 2)) < 0


def discs_between(bodies: Bodies, names: Numbering, seen_discs: Sequence[Point]) -> tuple[Disc, ...]:
    """The discs between named neighbours. C1-C2 and S1-S2 have none."""
    pairs = zip(itertools.pairwise(bodies), itertools.pairwise(names), strict=True)
    return tuple(
        Disc(f"{upper}-{lower}", _disc_center(*pair, seen_discs))
        for pair, (upper, lower) in pairs
        if upper and lower and upper not in ("C1", "S1") and are_neighbours(upper, lower)
    )


def _disc_center(upper: Body, lower: Body, seen_discs: Sequence[Point]) -> Point:
    """As seen, or between the end plates, or midway."""
    plates = (*upper.corners[2:], *lower.corners[:2]) if upper.corners and lower.corners else None
    expected = np.mean(plates or (upper.center, lower.center), axis=0)
    distances = np.linalg.norm(np.reshape(seen_discs, (-1, 3)) - expected, axis=1)
    if distances.min(initial=np.inf) < _DISC_REACH * gaps_mm((upper, lower))[0]:
        return seen_discs[distances.argmin()]
    return point(expected)
