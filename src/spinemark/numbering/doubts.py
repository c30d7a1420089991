"""A result's doubts: all are generated, and then those that the user's edits settle are filtered out."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from spinemark.core.doubts import Doubt, Scope, SettledBy, kind_of
from spinemark.core.observations import Numbering, Observations
from spinemark.numbering import checks, landmarks
from spinemark.numbering.borrowing import with_doubts_of_matches
from spinemark.numbering.naming import NumberedBodies
from spinemark.numbering.replay import EditState
from spinemark.numbering.tall_gaps import tall_gap_doubts


def standing_doubts(
    observations: Observations,
    state: EditState,
    unedited: NumberedBodies,
    numbered: NumberedBodies,
    evident_names: Numbering,
    is_whole: np.ndarray,
) -> tuple[Doubt, ...]:
    """The doubts that no edit has settled.

    Args:
        observations: What was observed in the scan.
        state: The user's edits, replayed.
        unedited: The numbering before any edit.
        numbered: The numbering after the edits. It is `unedited` itself if they changed nothing.
        evident_names: The names that the evidence alone gives the bodies of `numbered`.
        is_whole: For each body of `numbered`, whether it was detected and lies wholly in the field of view.

    Returns:
        A rejection or a missing spine first, then the doubts about the scan, the numbering and the bodies.
    """
    observed = _observed_doubts(observations, unedited, numbered)
    if state.names:
        # These were stored with the earlier names. The checks below raise them again if they still apply.
        observed = [doubt for doubt in observed if kind_of(doubt).settled_by is not SettledBy.OTHER_NAMES]
    checked = list(_checked_doubts(observations, state, unedited, numbered, evident_names, is_whole))
    if any(doubt.code == "odd_size" for doubt in observed):
        # The user's names are not to blame for a size that was odd before.
        checked = [doubt for doubt in checked if doubt.code != "names_misfit"]

    by_scope = sorted([*observed, *checked], key=lambda doubt: list(Scope).index(doubt.scope))
    generated = dict.fromkeys([*_outcome_doubts(state), *by_scope])
    standing = with_doubts_of_matches([doubt for doubt in generated if _stands(doubt, state)], state)
    explanations = [doubt for doubt in standing if kind_of(doubt).only_explains]
    others = [doubt for doubt in standing if doubt not in explanations]
    needs_explaining = any(doubt.scope is not Scope.SCAN for doubt in others)
    return (*others, *(explanations if needs_explaining else ()))


def _stands(doubt: Doubt, state: EditState) -> bool:
    kind = kind_of(doubt)
    if not state.bodies:
        return kind.stands_without_bodies
    if state.accepted:
        return kind.settled_by is SettledBy.NOTHING
    return not (state.names and kind.settled_by is SettledBy.ANY_NAME)


def _outcome_doubts(state: EditState) -> Iterator[Doubt]:
    """The reasons for the statuses `rejected` and `no_spine`."""
    if state.rejection is not None:
        yield Doubt("rejected", Scope.BODY, f"A user has rejected this result: {state.rejection}")
    if not state.bodies:
        yield checks.NO_SPINE


def _observed_doubts(
    observations: Observations, unedited: NumberedBodies, numbered: NumberedBodies
) -> list[Doubt]:
    """The doubts of the reader and the method."""
    doubts = list(observations.doubts)
    if not observations.given:
        # The size is judged under the original names, so that no renaming can explain it away.
        as_detected = np.array([not body.inferred for body in unedited.bodies], bool)
        seen = landmarks.landmarks_seen(unedited.bodies, unedited.names, as_detected, observations)
        doubts += checks.odd_size(unedited, has_landmark=bool(seen))
    of_bodies = (doubt for body in numbered.bodies for doubt in body.doubts)
    return doubts + [_with_levels(doubt, numbered) for doubt in of_bodies]


def _with_levels(doubt: Doubt, numbered: NumberedBodies) -> Doubt:
    """A doubt that is stored with some bodies. If it is about them, it begins with their present names."""
    pairs = zip(numbered.bodies, numbered.names, strict=True)
    levels = [name for body, name in pairs if name and doubt in body.doubts]
    if doubt.scope is not Scope.BODY or not levels:
        return doubt
    return replace(doubt, text=f"{' and '.join(levels)}: {doubt.text}")


def _checked_doubts(
    observations: Observations,
    state: EditState,
    unedited: NumberedBodies,
    numbered: NumberedBodies,
    evident_names: Numbering,
    is_whole: np.ndarray,
) -> Iterator[Doubt]:
    """The doubts that follow from the bodies and names as they are now."""
    if not numbered.bodies:
        return
    is_edited = numbered is not unedited
    # A numbering that was given comes with its own doubts, and is checked only once it has been edited.
    needs_checks = is_edited or not observations.given

    if not any(numbered.names):
        yield checks.NO_SACRUM
    elif needs_checks:
        yield from landmarks.landmark_doubts(numbered.bodies, numbered.names, is_whole, observations)
        yield from checks.variant(numbered)
        yield from checks.unsure(numbered)
    if state.names_withdrawn:
        yield checks.NAMES_WITHDRAWN

    yield from checks.inferred(numbered)
    if needs_checks:
        yield from checks.uneven(numbered)
        yield from tall_gap_doubts(numbered.bodies, numbered.names, evident_names, observations)
        yield from checks.second_spine(observations.candidates, (*unedited.bodies, *numbered.bodies))
        if not unedited.is_certain:
            yield from checks.faint(numbered, is_whole)
    if is_edited:
        yield from checks.names_misfit(numbered)
