"""Selecting the vertebral bodies: the candidates on the chain's best path, with missed ones interpolated."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from spinemark.core.observations import Body, Numbering, Observations, Pose, point
from spinemark.core.scan import Modality
from spinemark.numbering.bodies import Bodies, centers_of, evidence_of
from spinemark.numbering.chain import MAX_MISSED, Chain
from spinemark.numbering.graph import RIB_VARIANT_LOG_PRIOR, UNVERIFIABLE_VARIANT_LOG_PRIOR, VARIANT_LOG_PRIOR

_MIN_SPINE_SCORE = 7.0
"""A best path that scores less than one certain vertebra is not a spine."""
_PRESENCE_IF_NAMED = 100.0
"""More than any path can gain by skipping a body, so that one which a user has named is selected."""


@dataclass(frozen=True, eq=False)
class Selection:
    """The bodies that form the spine, head to foot."""

    bodies: Bodies
    chain: Chain | None = None
    """The chain model that selected them. None if they were given."""
    names: Numbering = ()
    """On its best path. They tell what spacing to expect; `naming` decides the names that are reported."""


def select_bodies(observations: Observations, named_ids: frozenset[int] = frozenset()) -> Selection:
    """Find the spine among the candidates.

    Args:
        observations: The candidates, with the patient's pose.
        named_ids: Bodies that a user has named. The spine passes through them if it can.

    Returns:
        The selection, which has no bodies if nothing scores as a spine.
    """
    candidates, pose = observations.candidates, observations.pose
    if observations.given or not candidates:
        return Selection(candidates)
    log_prior = variant_log_prior(observations)
    selection = _select(candidates, pose, log_prior, frozenset())
    skipped_ids = {body.id for body in candidates} - {body.id for body in selection.bodies}
    return _select(candidates, pose, log_prior, named_ids) if named_ids & skipped_ids else selection


def variant_log_prior(observations: Observations) -> float:
    """The log prior of an unusual number of vertebrae. MR can verify one only between dens and sacrum."""
    shown = [body.landmarks for body in observations.candidates if body.landmarks and body.presence > 0]
    if observations.modality is Modality.CT:
        return RIB_VARIANT_LOG_PRIOR if shown else VARIANT_LOG_PRIOR
    has_dens = any(landmarks.dens > 0 for landmarks in shown)
    has_sacrum = any(landmarks.sacrum > 0 for landmarks in shown)
    return VARIANT_LOG_PRIOR if has_dens and has_sacrum else UNVERIFIABLE_VARIANT_LOG_PRIOR


def first_free_id(observations: Observations) -> int:
    """The lowest ID for an added body. Below it are the candidates, and those that may be inferred."""
    return (1 + MAX_MISSED) * len(observations.candidates) + 1


@lru_cache(maxsize=4)
def _select(candidates: Bodies, pose: Pose, log_prior: float, named_ids: frozenset[int]) -> Selection:
    chain = Chain(
        centers_of(candidates) @ pose.lps_to_supine.T,
        np.array([_PRESENCE_IF_NAMED if body.id in named_ids else body.presence for body in candidates]),
        evidence_of(candidates),
        _pair_costs(candidates),
        log_prior,
    )
    path, score = chain.best_path()
    if score < _MIN_SPINE_SCORE:
        return Selection(())
    bodies = [candidates[path[0].candidate]]
    for above, link in itertools.pairwise(path):
        upper, lower = candidates[above.candidate], candidates[link.candidate]
        for n in range(1, link.missed_above + 1):
            # IDs are reserved below each candidate, so an inferred body keeps its own through edits.
            body_id = len(candidates) + MAX_MISSED * above.candidate + n
            bodies.append(_interpolated(body_id, upper, lower, n / (link.missed_above + 1)))
        bodies.append(lower)
    names = [name for link in path for name in (*[None] * link.missed_above, link.name)]
    return Selection(tuple(bodies), chain, tuple(names))


def _pair_costs(candidates: Bodies) -> np.ndarray:
    """The method's cost (n, n) of each candidate following each other. An unlisted pair is impossible."""
    costs = np.zeros((len(candidates), len(candidates)))
    for row, body in zip(costs, candidates, strict=True):
        if body.pair_costs is not None:
            listed = dict(body.pair_costs)
            row[:] = [listed.get(other.id, np.inf) for other in candidates]
    return costs


def _interpolated(body_id: int, upper: Body, lower: Body, fraction: float) -> Body:
    """An inferred body, a fraction of the way from one detected body to the next."""

    def between(above: ArrayLike, below: ArrayLike) -> np.ndarray:
        return (1 - fraction) * np.array(above) + fraction * np.array(below)

    center, corners = point(between(upper.center, lower.center)), None
    if upper.corners and lower.corners:
        corners = tuple(map(point, between(upper.corners, lower.corners)))
    return Body(body_id, center, presence=0.0, corners=corners, inferred=True)  # type: ignore[arg-type]
