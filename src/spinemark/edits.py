"""What a person said of a result. A result keeps these in a log, in their order."""

from dataclasses import dataclass
from enum import StrEnum

from spinemark.observations import Level, Numbering, Point, Sample


class Action(StrEnum):
    NAME = "name"
    REMOVE = "remove"
    ADD = "add"
    MOVE = "move"
    ACCEPT = "accept"
    REJECT = "reject"


_NEEDS = {
    Action.NAME: ("body", "level"),
    Action.REMOVE: ("body",),
    Action.ADD: ("body", "center"),
    Action.MOVE: ("body", "center"),
    Action.ACCEPT: ("levels",),
    Action.REJECT: ("reason",),
}


@dataclass(frozen=True)
class Edit:
    action: Action
    body: int | None = None
    """The ID of the body that is named, removed, added or moved."""
    level: Level | None = None
    was: Level | None = None
    """What the body was called until then."""
    center: Point | None = None
    levels: Numbering | None = None
    """The names that are accepted, one for each body."""
    reason: str | None = None
    sample: Sample | None = None
    """What the scan shows at the new centre, once it has been read again."""

    def __post_init__(self) -> None:
        for name in _NEEDS[self.action]:
            if getattr(self, name) is None:
                raise ValueError(f"An edit that says {self.action} should have a {name}")
