"""Doubts: the reasons not to trust a result, and the table of what settles each.

Programs should go by a doubt's `code` and `scope`. Its sentence may change between releases.
"""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto


class Scope(StrEnum):
    """What a doubt is about."""

    SCAN = "scan"
    """The image itself."""
    COUNT = "count"
    """The numbering: which name goes with which vertebral body."""
    BODY = "body"
    """Whether a vertebral body is real, and where it lies."""


@dataclass(frozen=True)
class Doubt:
    """One reason not to trust a result."""

    code: str
    scope: Scope
    text: str
    body: int | None = None
    """The ID of the body in question, or None if the doubt concerns all of them."""


class SettledBy(Enum):
    """Which of a user's edits remove a doubt. Accepting the result settles all but `NOTHING`."""

    NOTHING = auto()
    ANY_NAME = auto()
    """Naming any body, since the other names then follow from the user's."""
    OTHER_NAMES = auto()
    """Names that remove the cause. The check is made again on the user's numbering."""
    BODY_EDIT = auto()
    """Adding, moving or removing a body so that the cause is gone."""
    ACCEPTING = auto()


@dataclass(frozen=True)
class DoubtKind:
    """What all doubts of one code have in common."""

    scope: Scope
    settled_by: SettledBy
    stands_without_bodies: bool = False
    """It is reported even if no vertebra was found."""
    only_explains: bool = False
    """It is a likely cause of other doubts about the numbering or the bodies, and stands only beside one."""


_ABOUT_SCAN = DoubtKind(Scope.SCAN, SettledBy.NOTHING, stands_without_bodies=True)
_UNTIL_NAMED = DoubtKind(Scope.COUNT, SettledBy.ANY_NAME)
_UNTIL_RENAMED = DoubtKind(Scope.COUNT, SettledBy.OTHER_NAMES)
_UNTIL_BODY_EDITED = DoubtKind(Scope.BODY, SettledBy.BODY_EDIT)
_UNTIL_ACCEPTED = DoubtKind(Scope.BODY, SettledBy.ACCEPTING)

DOUBT_KINDS = {
    "no_orientation": _ABOUT_SCAN,
    "two_places": _ABOUT_SCAN,
    "missing_slices": _ABOUT_SCAN,
    "misaligned_slices": _ABOUT_SCAN,
    "not_hounsfield": _ABOUT_SCAN,
    "modality_guessed": _ABOUT_SCAN,
    "modality_overruled": _ABOUT_SCAN,
    "not_human": _ABOUT_SCAN,
    "upside_down": _ABOUT_SCAN,
    "mirrored": _ABOUT_SCAN,
    "odd_size": _ABOUT_SCAN,
    "no_landmark": _UNTIL_NAMED,
    "landmarks_disagree": _UNTIL_NAMED,
    "stub_rib": _UNTIL_NAMED,
    "sacral_disc": _UNTIL_NAMED,
    "square_sacrum": _UNTIL_NAMED,
    "no_sacrum": _UNTIL_NAMED,
    "faint_sacrum": _UNTIL_NAMED,
    "cut_sacrum": _UNTIL_NAMED,
    "rival_sacrum": _UNTIL_NAMED,
    "free_sacrum": _UNTIL_NAMED,
    "recounted": _UNTIL_NAMED,
    "counts_conflict": _UNTIL_NAMED,
    "source_in_doubt": _UNTIL_NAMED,
    "transitional": _UNTIL_NAMED,
    "metal": DoubtKind(Scope.COUNT, SettledBy.ANY_NAME, only_explains=True),
    "unsure": _UNTIL_RENAMED,
    "variant": _UNTIL_RENAMED,
    "names_withdrawn": _UNTIL_RENAMED,
    "inferred": _UNTIL_BODY_EDITED,
    "faint": _UNTIL_BODY_EDITED,
    "uneven": _UNTIL_BODY_EDITED,
    "tall_gap": _UNTIL_BODY_EDITED,
    "hidden_body": _UNTIL_BODY_EDITED,
    "no_spine": DoubtKind(Scope.BODY, SettledBy.BODY_EDIT, stands_without_bodies=True),
    "thick_slices": _UNTIL_ACCEPTED,
    "second_spine": _UNTIL_ACCEPTED,
    "names_misfit": _UNTIL_ACCEPTED,
    "uncalibrated": _UNTIL_ACCEPTED,
    "unchained": _UNTIL_ACCEPTED,
    "edited_by_hand": _UNTIL_ACCEPTED,
    "decision_set_aside": DoubtKind(Scope.BODY, SettledBy.ACCEPTING, stands_without_bodies=True),
    "rejected": DoubtKind(Scope.BODY, SettledBy.ACCEPTING, stands_without_bodies=True),
}
"""Every doubt that spinemark raises, by its code. `docs/numbering.md` says when each is raised."""

_KIND_BY_SCOPE = {kind.scope: kind for kind in (_ABOUT_SCAN, _UNTIL_NAMED, _UNTIL_ACCEPTED)}


def kind_of(doubt: Doubt) -> DoubtKind:
    """The doubt's row in `DOUBT_KINDS`. A code that only another release knows is treated by its scope."""
    kind = DOUBT_KINDS.get(doubt.code)
    return kind if kind and kind.scope is doubt.scope else _KIND_BY_SCOPE[doubt.scope]
