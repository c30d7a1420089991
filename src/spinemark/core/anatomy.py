"""The vertebral levels, head to foot."""

from enum import StrEnum

from spinemark.errors import UsageError

CERVICAL = tuple(f"C{n}" for n in range(1, 8))
THORACIC = tuple(f"T{n}" for n in range(1, 14))
LUMBAR = tuple(f"L{n}" for n in range(1, 7))
SACRAL = ("S1", "S2")

LEVELS = CERVICAL + THORACIC + LUMBAR + SACRAL
"""Every name that a result can hold."""

EXTRA_LEVELS = {"T13": "T12", "L6": "L5"}
"""Levels that few spines have, each with the regular level that it looks like."""

REGULAR_LEVELS = tuple(level for level in LEVELS if level not in EXTRA_LEVELS)
"""The 26 levels of a regular spine: the classes that methods give evidence for."""

UNMEASURED_LEVELS = ("C1", "S2")
"""Levels whose vertebral body is missing or too small to measure."""

SQUARE_S1_TAPER = 0.75
"""An S1 is square if its inferior endplate is this long against its superior one. Ordinary ones have 0.4 to
0.7, transitional ones up to 0.95, and L5 about 1."""

_REGIONS = {"C": "cervical", "T": "thoracic", "L": "lumbar", "S": "sacral"}
_VERSE_ORDER = CERVICAL + THORACIC[:12] + LUMBAR

VERSE_NUMBERS = {level: n for n, level in enumerate(_VERSE_ORDER, 1)} | {"S1": 26, "T13": 28, "S2": 29}
"""VerSe's label values, with TPTBox's for the sacrum. Numeric order is not anatomical order."""


class Landmark(StrEnum):
    """A structure from which vertebrae can be counted."""

    DENS = "dens"
    FIRST_RIB = "first_rib"
    LAST_RIB = "last_rib"
    SACRUM = "sacrum"


def parse_level(text: str) -> str:
    """The level that `text` names, in any letter case.

    Raises:
        UsageError: It names none.
    """
    level = text.strip().upper()
    if level not in LEVELS:
        raise UsageError(f"{text!r} is not a level. The levels are C1-C7, T1-T13, L1-L6, S1 and S2.")
    return level


def region(level: str) -> str:
    """`cervical`, `thoracic`, `lumbar` or `sacral`."""
    return _REGIONS[level[0]]


def class_index(level: str) -> int:
    """The index in `REGULAR_LEVELS` of `level`, or of the level that it looks like."""
    return REGULAR_LEVELS.index(EXTRA_LEVELS.get(level, level))


def are_neighbours(upper: str, lower: str) -> bool:
    """Whether `lower` can lie directly below `upper`, in a regular or a variant spine."""
    without_a_level = {("T11", "L1"), ("T12", "L1"), ("L4", "S1"), ("L5", "S1")}
    return LEVELS.index(lower) == LEVELS.index(upper) + 1 or (upper, lower) in without_a_level
