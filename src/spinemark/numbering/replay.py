"""Replaying the log of edits: which bodies are left, and which of a user's names are still in force."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from spinemark.core.candidates import CERTAIN
from spinemark.core.edits import Action, Edit, Match
from spinemark.core.observations import Body, Point, Sample
from spinemark.errors import CorrectionError
from spinemark.geometry.centerline import Centerline
from spinemark.numbering.bodies import Bodies, centers_of
from spinemark.numbering.graph import numberings_with

_SAME_BODY_MM = 10.0
"""A centre that is moved further is on other bone, about which the method's evidence says nothing."""


@dataclass(frozen=True)
class NameConstraint:
    """The names that one edit gives, by body ID. They hold together, or are withdrawn together."""

    edit: Edit
    names: Mapping[int, str | None]


@dataclass
class EditState:
    """The effect of all of a user's edits."""

    bodies: Bodies
    samples: dict[int, Sample]
    """By body ID."""
    constraints: list[NameConstraint] = field(default_factory=list)
    withdrawn: list[NameConstraint] = field(default_factory=list)
    """The constraints that later edits contradict."""
    names_withdrawn: bool = False
    """Names had to be withdrawn because the bodies changed, and none has been given since."""
    grades: dict[int, int] = field(default_factory=dict)
    """A reader's, by body ID."""
    accepted: bool = False
    rejection: str | None = None
    """The user's reason, if the result is rejected."""
    matches: dict[str, Match] = field(default_factory=dict)
    """The latest with each other scan, oldest first."""

    @property
    def names(self) -> dict[int, str | None]:
        """The user's names, by index in `bodies`."""
        return _names_by_index(self.constraints, self.bodies)


def replay(bodies: Bodies, samples: Sequence[Sample], edits: Sequence[Edit]) -> EditState:
    """Apply edits, oldest first, to the selected bodies and their samples.

    Raises:
        CorrectionError: An edit concerns a body that is not there, or accepts a wrong number of names.
    """
    state = EditState(bodies, {sample.body: sample for sample in samples})
    for edit in edits:
        # A grade and a match leave a user's numbering, and so an acceptance, as it is.
        if edit.grade is not None:
            state.grades[_edited_body(state, edit).id] = edit.grade
            continue
        if edit.match is not None:
            state.matches.pop(edit.match.other, None)
            state.matches[edit.match.other] = edit.match
            continue
        state.accepted = edit.action is Action.ACCEPT  # Any other edit ends an acceptance.
        if edit.action is Action.REJECT:
            state.rejection = edit.reason
        elif edit.action is Action.ACCEPT:
            _accept(state, edit)
        elif edit.action is Action.NAME:
            _add_constraint(state, NameConstraint(edit, {_edited_body(state, edit).id: edit.level}))
        else:
            _change_bodies(state, edit)
    return state


def _edited_body(state: EditState, edit: Edit) -> Body:
    for body in state.bodies:
        if body.id == edit.body:
            return body
    raise CorrectionError(f"The body {edit.body} cannot be part of one spine with the others.")


def _accept(state: EditState, edit: Edit) -> None:
    levels = edit.levels or ()
    if len(levels) != len(state.bodies):
        raise CorrectionError(
            f"This result has {len(state.bodies)} vertebrae, but {len(levels)} names were given."
        )
    state.rejection = None
    state.withdrawn.clear()
    names = {body.id: level for body, level in zip(state.bodies, levels, strict=True)}
    _add_constraint(state, NameConstraint(edit, names))


def _add_constraint(state: EditState, new: NameConstraint) -> None:
    # A new name for the same body simply replaces the old one, which is not reported as withdrawn.
    kept = [old for old in state.constraints if not old.names.keys() <= new.names.keys()]
    state.constraints = [*kept, new]
    state.names_withdrawn = False
    _withdraw_conflicts(state)


def _change_bodies(state: EditState, edit: Edit) -> None:
    """Add, move or remove a body."""
    body_id = edit.body or 0
    old = None if edit.action is Action.ADD else _edited_body(state, edit)
    state.bodies = tuple(body for body in state.bodies if body is not old)
    state.samples.pop(body_id, None)
    is_same_bone = bool(old and edit.center and math.dist(old.center, edit.center) < _SAME_BODY_MM)
    if not is_same_bone:
        state.grades.pop(body_id, None)
    if edit.center is not None:
        new = Body(body_id, edit.center, CERTAIN, doubts=old.doubts if old else ())
        if old and is_same_bone:
            new = replace(new, levels=old.levels, landmarks=old.landmarks)
        index = _bodies_above(edit.center, state.bodies)
        state.bodies = (*state.bodies[:index], new, *state.bodies[index:])
    if edit.sample:
        state.samples[edit.sample.body] = edit.sample
    if _withdraw_conflicts(state):
        state.names_withdrawn = True


def _bodies_above(center: Point, bodies: Bodies) -> int:
    """How many of the bodies lie above a point, along the centreline."""
    if not bodies:
        return 0
    centers = centers_of(bodies)
    line = Centerline(centers)
    return int((line.arcs_of(centers) < line.arcs_of(np.array([center]))).sum())


def _withdraw_conflicts(state: EditState) -> bool:
    """Withdraw each constraint that no spine can meet together with the later ones. True if there was one."""
    kept: list[NameConstraint] = []
    conflicting = []
    for constraint in reversed(state.constraints):
        own, later = _names_by_index([constraint], state.bodies), _names_by_index(kept, state.bodies)
        if not own:  # Its bodies have been removed.
            continue
        agrees = all(later.get(index, name) == name for index, name in own.items())
        if agrees and numberings_with(len(state.bodies), own | later):
            kept.insert(0, constraint)
        else:
            conflicting.append(constraint)
    state.constraints = kept
    state.withdrawn += conflicting
    return bool(conflicting)


def _names_by_index(constraints: Sequence[NameConstraint], bodies: Bodies) -> dict[int, str | None]:
    by_id = {body_id: name for constraint in constraints for body_id, name in constraint.names.items()}
    return {index: by_id[body.id] for index, body in enumerate(bodies) if body.id in by_id}
