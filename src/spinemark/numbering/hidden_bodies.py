"""Counting a vertebra that MR hides, where a gap is so tall that there must be one. See `tall_gaps`."""

import itertools
from dataclasses import replace

import numpy as np

from spinemark.core.doubts import Doubt, Scope
from spinemark.core.observations import Body, Observations, point
from spinemark.numbering.bodies import Bodies, centers_of
from spinemark.numbering.selection import select_bodies
from spinemark.numbering.tall_gaps import Gap, gaps_of, lie_between

_BLOCK_EXCESS = 1.1
"""A block vertebra has a tall gap on both sides, whereas a vertebra plana lies within one."""
_BLOCK_CENTERS = np.array([0.36, 0.64])
"""Where its two bodies lie on the way between its neighbours. Without a disc, the middle step is shortest."""
_NO_ID = 0
_HIDDEN_PRESENCE = 1.0
_LINK_COST = -6.0
"""It makes up for what the spacing prior charges for the short steps to and from a hidden body."""

_FLAT_BODY = Doubt(
    "hidden_body",
    Scope.BODY,
    "One disc is far too tall, so it is counted as two, with a collapsed vertebra (vertebra plana) between.",
)
_BLOCK = Doubt(
    "hidden_body",
    Scope.BODY,
    "One vertebral body is far too tall, so it is counted as two that are fused (a block vertebra).",
)
_SKIPPED = Doubt(
    "hidden_body",
    Scope.BODY,
    "A body that lies very close to its neighbours is counted as a vertebra. It may be collapsed or fused.",
)
_HIDDEN_DOUBTS = {_FLAT_BODY, _BLOCK, _SKIPPED}


def with_hidden_bodies(observations: Observations) -> Observations:
    """The observations with a candidate, which carries a doubt, for each hidden vertebra."""
    selection = select_bodies(observations)
    bodies = selection.bodies
    if any(body.inferred for body in bodies):
        return observations  # The chain has accounted for a missed vertebra in its own way.
    gaps = gaps_of(bodies, selection.names, observations)
    replacements: dict[int, list[Body]] = {}
    for index in sorted(range(len(gaps)), key=lambda n: -gaps[n].excess):
        upper, lower = bodies[index : index + 2]
        if not gaps[index].hides_a_body or upper.id in replacements or lower.id in replacements:
            continue
        if skipped := _skipped_between(upper, lower, observations.candidates):
            replacements[skipped.id] = [replace(skipped, doubts=(*skipped.doubts, _SKIPPED))]
        else:
            replacements |= _recounted(bodies, gaps, index)
    if not replacements:
        return observations
    return replace(observations, candidates=_with_replacements(observations.candidates, bodies, replacements))


def _skipped_between(upper: Body, lower: Body, candidates: Bodies) -> Body | None:
    """A body that was detected in the gap, and that the chain left out for its short steps."""
    listed_between = candidates[upper.id : lower.id - 1]
    in_gap = itertools.compress(listed_between, lie_between(upper, lower, centers_of(listed_between)))
    return max(
        (body for body in in_gap if body.presence > _HIDDEN_PRESENCE),
        key=lambda body: body.presence,
        default=None,
    )


def _recounted(bodies: Bodies, gaps: list[Gap], index: int) -> dict[int, list[Body]]:
    """What takes the place of one of the two bodies at the gap `index`, by that body's ID."""
    centers = centers_of(bodies)
    excess_above = gaps[index - 1].excess if index > 0 else 0
    excess_below = gaps[index + 1].excess if index + 1 < len(gaps) else 0
    if max(excess_above, excess_below) < _BLOCK_EXCESS:
        return {
            bodies[index].id: [bodies[index], _hidden(centers[index : index + 2].mean(axis=0), _FLAT_BODY)]
        }
    block = index if excess_above > excess_below else index + 1
    above, center, below = centers[block - 1 : block + 2]
    way = below - above
    shifts = _BLOCK_CENTERS - (center - above) @ way / (way @ way)
    return {bodies[block].id: [_hidden(center + shift * way, _BLOCK) for shift in shifts]}


def _hidden(center_lps: np.ndarray, doubt: Doubt) -> Body:
    return Body(_NO_ID, point(center_lps), _HIDDEN_PRESENCE, inferred=True, doubts=(doubt,))


def _with_replacements(candidates: Bodies, spine: Bodies, replacements: dict[int, list[Body]]) -> Bodies:
    """The candidates under new IDs, with pair costs that lead the chain through each hidden body."""
    replaced = [new for candidate in candidates for new in replacements.get(candidate.id, [candidate])]
    spine_ids = {_NO_ID, *replacements, *(body.id for body in spine)}
    on_spine = [index for index, body in enumerate(replaced) if body.id in spine_ids]
    result = [replace(body, id=index + 1) for index, body in enumerate(replaced)]
    for upper, lower in itertools.pairwise(on_spine):
        if _HIDDEN_DOUBTS & {*result[upper].doubts, *result[lower].doubts}:
            result[upper] = replace(result[upper], pair_costs=((result[lower].id, _LINK_COST),))
    return tuple(result)
