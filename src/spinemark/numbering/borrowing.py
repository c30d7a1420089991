"""Borrowed names: those that a comparison has brought from another scan of the same patient.

They rank below a user's names, and above the scan's own evidence. They settle only the lack of a landmark, so
whatever in this scan contradicts them stays a doubt.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from spinemark.core.anatomy import Landmark
from spinemark.core.doubts import Doubt, Scope
from spinemark.core.edits import BorrowedNames
from spinemark.core.observations import Observations
from spinemark.numbering.bodies import Bodies
from spinemark.numbering.graph import numberings_with
from spinemark.numbering.naming import NumberedBodies, number_with_constraints
from spinemark.numbering.replay import EditState

_SOURCE_IN_DOUBT = Doubt(
    "source_in_doubt", Scope.COUNT, "The names come from another scan, whose own result needs a review."
)


def borrowed_names(state: EditState) -> BorrowedNames | None:
    """The latest, unless a user has given names, or has changed the bodies so that they no longer fit."""
    latest = next((match.names for match in reversed(state.matches.values()) if match.names), None)
    if latest is None or state.names or state.names_withdrawn:
        return None
    names = _by_index(latest, state.bodies)
    return latest if names and numberings_with(len(state.bodies), names) else None


def number_as_borrowed(observations: Observations, bodies: Bodies, borrowed: BorrowedNames) -> NumberedBodies:
    """The likeliest numbering that has the borrowed names. No name is surer than they were."""
    numbered = number_with_constraints(observations, bodies, _by_index(borrowed, bodies))
    return replace(
        numbered, probabilities=tuple(min(p, borrowed.probability) for p in numbered.probabilities)
    )


def with_doubts_of_matches(doubts: Sequence[Doubt], state: EditState) -> tuple[Doubt, ...]:
    """A result's standing doubts, less those that its comparisons settle, plus those that they raise."""
    if state.names or not state.bodies:
        return tuple(doubts)
    raised = [_counts_conflict(*match.conflict) for match in state.matches.values() if match.conflict]
    if borrowed := borrowed_names(state):
        doubts = [doubt for doubt in doubts if not _is_settled(doubt, borrowed)]
        raised += [] if borrowed.is_certain else [_SOURCE_IN_DOUBT]
    return tuple(dict.fromkeys([*doubts, *raised]))


def _is_settled(doubt: Doubt, borrowed: BorrowedNames) -> bool:
    """Whether the other scan shows what this one lacks."""
    if doubt.code == "faint":
        return borrowed.is_certain and doubt.body in dict(borrowed.levels)
    if doubt.code == "cut_sacrum":
        return Landmark.SACRUM in borrowed.source.counted_from
    return doubt.code in ("no_landmark", "no_sacrum")


def note_on_source(borrowed: BorrowedNames | None) -> Iterator[str]:
    """Where the names come from, as a sentence, if they are borrowed."""
    if borrowed is None:
        return
    source = borrowed.source
    landmarks = " and the ".join(landmark.replace("_", " ") for landmark in source.counted_from)
    if source.corrected:
        how = "a user has given or accepted them"
    else:
        how = f"they are counted from the {landmarks}" if landmarks else "they are a guess"
    yield f"The names come from {source.scan or 'another scan of this patient'}, where {how}."


def _by_index(borrowed: BorrowedNames, bodies: Bodies) -> dict[int, str | None]:
    by_id = dict(borrowed.levels)
    return {index: by_id[body.id] for index, body in enumerate(bodies) if body.id in by_id}


def _counts_conflict(own: str, other: str) -> Doubt:
    text = (
        f"The counts of two scans conflict: one vertebra is {own} by this scan, and {other} by the other. "
        "The spine may be a variant."
    )
    return Doubt("counts_conflict", Scope.COUNT, text)
