"""`resolve`: the one place that selects the vertebral bodies, names them and decides the status."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from spinemark.core.doubts import Doubt, Scope
from spinemark.core.edits import Action, Edit
from spinemark.core.observations import Observations, Sample
from spinemark.core.spine import Correction, Spine, Status, tags_of
from spinemark.geometry.field_of_view import within_grid
from spinemark.geometry.frames import surface_points_lps
from spinemark.measures import curves
from spinemark.measures.discs import discs_between
from spinemark.measures.endplates import endplates_of
from spinemark.measures.vertebrae import measured_vertebrae
from spinemark.numbering.bodies import Bodies, centers_of
from spinemark.numbering.borrowing import borrowed_names, note_on_source, number_as_borrowed
from spinemark.numbering.doubts import standing_doubts
from spinemark.numbering.landmarks import landmarks_seen
from spinemark.numbering.naming import (
    NumberedBodies,
    cap_confidence,
    number_from_evidence,
    number_with_constraints,
)
from spinemark.numbering.replay import EditState, replay
from spinemark.numbering.selection import select_bodies

_NOTABLE_ROLL_DEGREES = 25
"""No supine patient is rolled as far, though a scoliosis can rotate a few vertebrae so much."""


def resolve(observations: Observations, edits: Sequence[Edit] = ()) -> Spine:
    """Compute the result that follows from a scan's observations and a user's edits, and from nothing else.

    Args:
        observations: What the method and the measures found in the scan.
        edits: The user's edits, oldest first.

    Returns:
        The named and measured vertebrae, with their doubts and status.

    Raises:
        CorrectionError: An edit concerns a body that is not there, or leaves more bodies than a spine has.
    """
    unedited = number_unedited(observations)
    named_ids = frozenset(edit.body for edit in edits if edit.action is Action.NAME and edit.body)
    state = replay(select_bodies(observations, named_ids).bodies, observations.samples, edits)
    at_edge = _at_edge(observations, state.bodies, state.samples)
    is_whole = _is_whole(state.bodies, at_edge)

    if state.bodies == unedited.bodies:
        by_evidence = unedited
    elif state.bodies:
        renumbered = number_from_evidence(observations, state.bodies, None, is_whole)
        by_evidence = cap_confidence(renumbered, unedited, observations)
    else:
        by_evidence = NumberedBodies(())

    borrowed = borrowed_names(state)
    if state.names:
        numbered = number_with_constraints(observations, state.bodies, state.names)
    elif borrowed:
        numbered = number_as_borrowed(observations, state.bodies, borrowed)
    else:
        numbered = by_evidence

    doubts = standing_doubts(observations, state, unedited, numbered, by_evidence.names, is_whole)
    counted_from = landmarks_seen(numbered.bodies, numbered.names, is_whole, observations)
    vertebrae = measured_vertebrae(
        numbered.bodies,
        numbered.names,
        numbered.probabilities,
        at_edge,
        state.samples,
        observations,
        state.grades,
    )
    return Spine(
        observations,
        tuple(edits),
        status=_status(state, doubts),
        doubts=doubts,
        vertebrae=vertebrae,
        discs=discs_between(vertebrae, observations.discs, state.samples),
        alternatives=numbered.alternatives,
        corrections=tuple(_corrections(state, unedited)),
        reviewed=state.accepted or state.rejection is not None,
        notes=(*note_on_source(borrowed), *_notes(observations, state, numbered)),
        angles=curves.angles(endplates_of(vertebrae), numbered.names, observations.pose),
        counted_from=counted_from,
        named_from=borrowed.source if borrowed else None,
    )


def number_unedited(observations: Observations) -> NumberedBodies:
    """The bodies and names that the observations give before any edit."""
    selection = select_bodies(observations)
    bodies = selection.bodies
    if not bodies:
        return NumberedBodies(())
    if given := observations.given:
        is_certain = not any(doubt.scope is Scope.COUNT for doubt in observations.doubts)
        return NumberedBodies(bodies, given.levels, given.probabilities, given.alternatives, is_certain)
    at_edge = _at_edge(observations, bodies, {sample.body: sample for sample in observations.samples})
    return number_from_evidence(observations, bodies, selection.chain, _is_whole(bodies, at_edge))


def _at_edge(observations: Observations, bodies: Bodies, samples: Mapping[int, Sample]) -> list[bool]:
    """Whether the field of view cuts each body: as its sample says or, without one, by the scan's grid."""
    if not bodies:
        return []
    surfaces_lps = surface_points_lps(centers_of(bodies))
    is_inside = within_grid(observations.scan.grid, observations.modality, surfaces_lps)
    return [
        samples[body.id].at_edge if body.id in samples else not inside.all()
        for body, inside in zip(bodies, is_inside, strict=True)
    ]


def _is_whole(bodies: Bodies, at_edge: Sequence[bool]) -> np.ndarray:
    """Whether each body was detected, and lies wholly in the field of view."""
    return np.array([not (body.inferred or cut) for body, cut in zip(bodies, at_edge, strict=True)], bool)


def _status(state: EditState, doubts: Sequence[Doubt]) -> Status:
    if state.rejection is not None:
        return Status.REJECTED
    if not state.bodies:
        return Status.NO_SPINE
    return Status.REVIEW if doubts else Status.OK


def _corrections(state: EditState, unedited: NumberedBodies) -> Iterator[Correction]:
    """The user's names that are still in force."""
    original_names = {body.id: name for body, name in zip(unedited.bodies, unedited.names, strict=True)}
    for constraint in state.constraints:
        edit = constraint.edit
        for body in state.bodies:
            if level := constraint.names.get(body.id):
                was = edit.was if edit.action is Action.NAME else original_names.get(body.id)
                yield Correction(level, was, body.center)


def _notes(observations: Observations, state: EditState, numbered: NumberedBodies) -> Iterator[str]:
    roll_degrees = abs(observations.pose.roll_degrees)
    if state.bodies and roll_degrees >= _NOTABLE_ROLL_DEGREES:
        yield (
            f"The patient or the header is turned by about {roll_degrees:.0f}° round the long axis. "
            "The names allow for it."
        )
    for constraint in state.withdrawn:
        edit = constraint.edit
        what = f"The correction {edit.was or '?'}={edit.level}" if edit.level else "The accepted numbering"
        yield f"{what} is withdrawn: no spine can have it together with the later edits."
    tagged = zip(tags_of(numbered.names), numbered.bodies, strict=True)
    unmeasured = [tag for tag, body in tagged if body.id not in state.samples]
    if unmeasured and observations.samples:
        yield f"The measures of {', '.join(unmeasured)} are empty. Give renumber the --scan to measure them."
