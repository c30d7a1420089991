"""A user's edits, and what comparisons have found. A result stores them as a log, oldest first."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from spinemark.core.anatomy import Landmark
from spinemark.core.measures import Number
from spinemark.core.observations import Level, Numbering, Observations, Point, Sample

GRADES = (0, 1, 2, 3)
Grade = Annotated[int, Meta(ge=GRADES[0], le=GRADES[-1])]


class Action(StrEnum):
    """The kinds of edit."""

    NAME = "name"
    REMOVE = "remove"
    ADD = "add"
    MOVE = "move"
    GRADE = "grade"
    ACCEPT = "accept"
    REJECT = "reject"
    MATCH = "match"
    """Made by `compare`. It is the one kind that is no decision of a user's."""


_REQUIRED_FIELDS = {
    Action.NAME: ("body", "level"),
    Action.REMOVE: ("body",),
    Action.ADD: ("body", "center"),
    Action.MOVE: ("body", "center"),
    Action.GRADE: ("body", "grade"),
    Action.ACCEPT: ("levels",),
    Action.REJECT: ("reason",),
    Action.MATCH: ("match",),
}


@dataclass(frozen=True)
class NameSource:
    """The scan in which a result's names were counted, where that is another scan of the same patient."""

    scan: str | None
    """Its file's or folder's name."""
    fingerprint: str
    counted_from: tuple[Landmark, ...]
    """The landmarks in that scan."""
    corrected: bool
    """A user gave or accepted the names there."""


@dataclass(frozen=True)
class BorrowedNames:
    """The names that another scan gives to some of a result's bodies."""

    levels: tuple[tuple[int, Level], ...]
    """Each with its body's ID."""
    source: NameSource
    probability: Number
    """That of the least likely of them in the other scan."""
    is_certain: bool
    """The other scan's result was `ok`."""


@dataclass(frozen=True)
class Match:
    """What a comparison with one other scan means for a result. It replaces the last with that scan."""

    other: str
    """The other scan's fingerprint."""
    names: BorrowedNames | None = None
    conflict: tuple[Level, Level] | None = None
    """If the two counts disagree, one vertebra's name by this scan's count and by the other's."""


@dataclass(frozen=True)
class Edit:
    """One change or decision by a user. Which fields are set depends on its action."""

    action: Action
    body: int | None = None
    """The ID of the body that is named, removed, added, moved or graded."""
    level: Level | None = None
    was: Level | None = None
    """The body's name before this edit."""
    center: Point | None = None
    levels: Numbering | None = None
    """The names that are accepted, one for each body."""
    reason: str | None = None
    """Why the result is rejected."""
    sample: Sample | None = None
    """The measures at the new centre, once the scan has been read again."""
    point_list: str | None = None
    """Which 3D Slicer point list brought the edit, so that the list can be changed and applied again."""
    grade: Grade | None = None
    """A reader's Genant grade for the body."""
    match: Match | None = None

    def __post_init__(self) -> None:
        for name in _REQUIRED_FIELDS[self.action]:
            if getattr(self, name) is None:
                raise ValueError(f"An edit with the action {self.action} should have a {name}")


def edit_log_digest(observations: Observations, edits: Sequence[Edit]) -> str:
    """A short digest of a scan, its model and some edits. Measuring a body does not change it."""
    steps = [(edit.action.value, edit.body, edit.level, edit.center, edit.levels) for edit in edits]
    described = repr((observations.scan.fingerprint, observations.model, steps))
    return hashlib.sha256(described.encode()).hexdigest()[:8]
