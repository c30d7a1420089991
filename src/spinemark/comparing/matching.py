"""Matching two runs of vertebrae by their anatomy. It never looks at a name.

A shift pairs the fixed run's vertebra `i` with the moving run's `i + shift`. A pair's lead is how much better
it agrees than either vertebra does with the other's neighbours. A vertebra is more like its own neighbours
than like another patient's, so only the same bone has a lead, whatever the images' contrast and quality.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from spinemark.comparing.registration import Registration, applied, by_image, by_shape
from spinemark.comparing.vertebra_images import VertebraImage

MIN_PAIRS = 3
CLEAR_LEAD, LEAST_LEAD = 0.14, 0.09
"""In tuning, a right shift's mean lead was 0.14 or more, and any other shift's was 0.08 or less."""
STRONG_LEAD = 0.25
"""In tuning, no pair of two patients had it. A few such pairs decide a run whose others new screws spoil."""
_GREATEST_JUMP = 0.6
"""In vertebral heights. A joint or a fracture moves two neighbours less than this against each other."""
_SCREENED_PAIRS = 4
"""So many pairs of each shift are registered to find the two best, which are then registered in full."""
_RETRY_BELOW = 0.8
"""A pair with less than this share of the median agreement starts again from its neighbours' transforms."""

Images = Sequence[VertebraImage | None]


class Verdict(Enum):
    """How sure a matching is."""

    CLEAR = auto()
    UNCLEAR = auto()
    BROKEN = auto()
    """Different shifts fit different parts, as they do if one scan has a missed or a false vertebra."""
    NONE = auto()


@dataclass(frozen=True, eq=False)
class MatchedPair:
    """One vertebra, by its index in each run."""

    fixed: int
    moving: int
    fixed_to_moving: np.ndarray
    agreement: float | None
    """None if the pair could not be registered. It then has the transform of the nearest that could."""


@dataclass(frozen=True)
class Matching:
    """The best shift's pairs, head to foot. There are none if the verdict is `NONE`."""

    verdict: Verdict
    pairs: tuple[MatchedPair, ...] = ()


def match(fixed: Images, moving: Images) -> Matching:
    """Find the vertebrae that two runs share. Each run is ordered head to foot, with None for no image."""
    table = _Table(fixed, moving)
    screened = {shift: table.screened_agreement(shift) for shift in range(-len(fixed), len(moving))}
    likeliest = sorted(filter(screened.__getitem__, screened), key=screened.__getitem__, reverse=True)[:2]
    registered = {shift: table.registered(shift) for shift in likeliest}
    leads = {shift: table.leads(shift, each) for shift, each in registered.items() if len(each) >= MIN_PAIRS}
    if not leads:
        return Matching(Verdict.NONE)
    best, *others = sorted(leads, key=lambda shift: -leads[shift].mean())
    verdict = _verdict(leads[best], [leads[other] for other in others], table.has_jump(registered[best]))
    if verdict is Verdict.NONE:
        return Matching(verdict)
    if verdict is Verdict.BROKEN:
        return Matching(verdict, _leading_pairs(registered, leads))
    return Matching(verdict, _pairs(table.rows(best), best, registered[best]))


def _verdict(leads: np.ndarray, rivals: Sequence[np.ndarray], has_jump: bool) -> Verdict:
    if has_jump and (leads >= CLEAR_LEAD).sum() >= 2:
        return Verdict.BROKEN
    # By the median, one chance pair cannot carry the rest.
    leads_throughout = leads.mean() >= CLEAR_LEAD and np.median(leads) >= LEAST_LEAD
    leads_in_part = np.quantile(leads, 0.75) >= STRONG_LEAD
    is_alone = all(rival.mean() < LEAST_LEAD for rival in rivals)
    if (leads_throughout or leads_in_part) and is_alone and not has_jump:
        return Verdict.CLEAR
    return Verdict.UNCLEAR if leads_in_part or leads.mean() >= LEAST_LEAD else Verdict.NONE


def _pairs(rows: range, shift: int, registered: dict[int, Registration]) -> tuple[MatchedPair, ...]:
    pairs = []
    for row in rows:
        nearest = min(registered, key=lambda other: abs(other - row))
        agreement = registered[row].agreement if row in registered else None
        pairs.append(MatchedPair(row, row + shift, registered[nearest].fixed_to_moving, agreement))
    return tuple(pairs)


def _leading_pairs(
    registered: dict[int, dict[int, Registration]], leads: dict[int, np.ndarray]
) -> tuple[MatchedPair, ...]:
    """The pairs of any shift that have a lead of their own. Of two that cross, the weaker is left out."""
    candidates = [
        (lead, MatchedPair(row, row + shift, own.fixed_to_moving, own.agreement))
        for shift in leads
        for lead, (row, own) in zip(leads[shift], registered[shift].items(), strict=True)
        if lead >= LEAST_LEAD
    ]
    kept: list[MatchedPair] = []
    for _, pair in sorted(candidates, key=lambda each: -each[0]):
        if all((pair.fixed - other.fixed) * (pair.moving - other.moving) > 0 for other in kept):
            kept.append(pair)
    return tuple(sorted(kept, key=lambda pair: pair.fixed))


def _joins(registration: Registration, fixed: VertebraImage, moving: VertebraImage) -> bool:
    """Whether it lays one vertebra on the other. From a neighbour's transform, it may find a missed one."""
    offset_mm = applied(registration.fixed_to_moving, fixed.frame.center_lps) - moving.frame.center_lps
    inferior = moving.frame.axes[0]
    return bool(abs(offset_mm @ inferior) < fixed.frame.size_mm / 2)


class _Table:
    """The registrations of fixed vertebrae, the rows, with moving ones. Each is made when first needed."""

    def __init__(self, fixed: Images, moving: Images) -> None:
        self._fixed, self._moving = dict(enumerate(fixed)), dict(enumerate(moving))
        self._by_shape: dict[tuple[int, int], Registration | None] = {}

    def rows(self, shift: int) -> range:
        """Those that have a partner under a shift."""
        return range(max(0, -shift), min(len(self._fixed), len(self._moving) - shift))

    def screened_agreement(self, shift: int) -> float:
        """The mean over a few of a shift's pairs, by their shapes alone. 0 if it has too few."""
        rows = [row for row in self.rows(shift) if self._fixed[row] and self._moving[row + shift]]
        if len(rows) < MIN_PAIRS:
            return 0.0
        spread = np.array_split(rows, min(len(rows), _SCREENED_PAIRS))
        found = [self._roughly(row, row + shift) for row in (int(part[len(part) // 2]) for part in spread)]
        agreements = [each.agreement for each in found if each]
        return float(np.mean(agreements)) if agreements else 0.0

    def registered(self, shift: int) -> dict[int, Registration]:
        """A shift's pairs by their rows, registered in full. Those that cannot be are left out."""
        found: dict[int, Registration] = {}

        def improve(row: int, start: Registration | None) -> None:
            fixed, moving = self._fixed[row], self._moving[row + shift]
            if not (fixed and moving and start and (new := by_image(fixed, moving, start.fixed_to_moving))):
                return
            if row not in found or (new.agreement > found[row].agreement and _joins(new, fixed, moving)):
                found[row] = new

        for row in self.rows(shift):
            improve(row, self._roughly(row, row + shift))
        # Metal or a fracture can spoil a mask. The neighbours have moved in almost the same way.
        usual = np.median([each.agreement for each in found.values()] or [0])
        for row in [row for row, each in found.items() if each.agreement < _RETRY_BELOW * usual]:
            improve(row, found.get(row - 1))
            improve(row, found.get(row + 1))
        return found

    def leads(self, shift: int, registered: dict[int, Registration]) -> np.ndarray:
        """The lead of each registered pair."""
        leads = []
        for row, own in registered.items():
            column = row + shift
            beside = [(row, column - 1), (row, column + 1), (row - 1, column), (row + 1, column)]
            rivals = [rival.agreement for cell in beside if (rival := self._roughly(*cell))]
            leads.append(own.agreement - max(rivals, default=own.agreement))
        return np.array(leads)

    def has_jump(self, registered: dict[int, Registration]) -> bool:
        """Whether two neighbours' transforms disagree, as they do where one run skips a vertebra."""
        for above, below in itertools.pairwise(sorted(registered)):
            image = self._fixed[below]
            assert image
            difference = registered[above].fixed_to_moving - registered[below].fixed_to_moving
            jump_mm = np.linalg.norm(applied(difference, image.frame.center_lps))
            if jump_mm > _GREATEST_JUMP * image.frame.size_mm:
                return True
        return False

    def _roughly(self, row: int, column: int) -> Registration | None:
        if (row, column) not in self._by_shape:
            fixed, moving = self._fixed.get(row), self._moving.get(column)
            self._by_shape[row, column] = by_shape(fixed, moving) if fixed and moving else None
        return self._by_shape[row, column]
