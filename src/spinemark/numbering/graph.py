"""The chain's state graph: the states that a vertebra can be in, and the steps from one to the next.

A state pairs a name with the regular level that the vertebra looks like. In a regular spine the two agree. A
region with one vertebra more or less is a step into the "variant" branch, where they differ by one: the 13th
thoracic vertebra, like any last one with ribs, looks like T12. A scan that begins inside a region uses the
"partial" branch, which has no such step: without the landmark above, nothing can show a variant.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from spinemark.core.anatomy import CERVICAL, LUMBAR, REGULAR_LEVELS, SACRAL, THORACIC, class_index
from spinemark.core.observations import Numbering
from spinemark.numbering import prior

VARIANT_LOG_PRIOR = -4.0
"""Of one vertebra more, or of one less, in a region. It is low, so that errors of the looks invent none."""
RIB_VARIANT_LOG_PRIOR = -3.0
"""The same where the method sees ribs. It is about the true frequency, since they seldom mislead."""
UNVERIFIABLE_VARIANT_LOG_PRIOR = -14.0
"""The same in an MR that lacks the dens or the sacrum. MR shows no ribs that could confirm a variant."""
MISSED_LOG_PRIOR = -8.0
"""Of a vertebra that the method did not detect. If it were cheap, the chain would hide variants."""
_OUT_OF_VIEW_VARIANT_LOG_PRIOR = -12.0
"""Of a variant in a region with an end out of view. Only a correction should name one."""
_INSIDE_REGION = THORACIC[1:-1] + LUMBAR[1:-1]
VARIANTS = {"11 thoracic": "T11 L1", "13 thoracic": "T13", "4 lumbar": "L4 S1", "6 lumbar": "L6"}
"""Each unusual number of vertebrae, with the consecutive names that show it."""
_SEGMENTS_BELOW_S2 = 2
"""How many unnamed sacral segments a correction may leave."""


@dataclass(frozen=True)
class State:
    """A name, and the regular level whose evidence supports it."""

    name: str | None
    looks_like: str
    branch: str = "regular"

    @property
    def start_log_prior(self) -> float:
        can_start = self.branch == "partial" or (self.branch == "regular" and self.name not in _INSIDE_REGION)
        return 0 if can_start else _OUT_OF_VIEW_VARIANT_LOG_PRIOR

    @property
    def end_log_prior(self) -> float:
        return _OUT_OF_VIEW_VARIANT_LOG_PRIOR if self.branch == "variant" else 0


@dataclass(frozen=True)
class Step:
    """A transition to the next detected vertebra, with its usual length and direction."""

    start: State
    end: State
    log_prior: float
    gap_mm: float
    slope_degrees: float
    missed: int = 0
    """How many undetected vertebrae it skips."""


@dataclass(frozen=True, eq=False)
class Graph:
    """States and steps as arrays."""

    # One entry for each state. `classes` are indices into `REGULAR_LEVELS`.
    names: np.ndarray
    classes: np.ndarray
    start_log_prior: np.ndarray
    end_log_prior: np.ndarray
    # One entry for each step. `starts` and `ends` are indices of states.
    starts: np.ndarray
    ends: np.ndarray
    log_priors: np.ndarray
    gaps_mm: np.ndarray
    slopes_degrees: np.ndarray
    missed: np.ndarray


@cache
def graph(variant_log_prior: float, max_missed: int) -> Graph:
    """The graph for one prior on variants, whose steps skip at most `max_missed` undetected vertebrae."""
    plain, variant = _steps(variant_log_prior)
    steps, longer = plain + variant, plain
    for _ in range(max_missed):
        longer = [_joined(first, second) for first in longer for second in plain if first.end == second.start]
        steps += longer
    states = list(dict.fromkeys(state for step in steps for state in (step.start, step.end)))
    index = {state: n for n, state in enumerate(states)}
    return Graph(
        np.array([state.name for state in states]),
        np.array([class_index(state.looks_like) for state in states]),
        np.array([state.start_log_prior for state in states]),
        np.array([state.end_log_prior for state in states]),
        np.array([index[step.start] for step in steps]),
        np.array([index[step.end] for step in steps]),
        np.array([step.log_prior for step in steps]),
        np.array([step.gap_mm for step in steps]),
        np.array([step.slope_degrees for step in steps]),
        np.array([step.missed for step in steps]),
    )


def whole_spines() -> list[Numbering]:
    """The names of a regular spine, then of each variant, with the unnamed segments below S2."""
    return [
        (*CERVICAL, *THORACIC[:thoracic], *LUMBAR[:lumbar], *SACRAL, *[None] * _SEGMENTS_BELOW_S2)
        for thoracic, lumbar in itertools.product((12, 11, 13), (5, 4, 6))
    ]


@cache
def numberings(count: int) -> tuple[Numbering, ...]:
    """Every way to name so many vertebrae in a row."""
    runs = (spine[top : top + count] for spine in whole_spines() for top in range(len(spine) - count + 1))
    return tuple(dict.fromkeys(run for run in runs if run and run[0]))


def numberings_with(count: int, names: Mapping[int, str | None]) -> list[Numbering]:
    """The numberings of so many vertebrae that have the given names at the given indices."""
    return [run for run in numberings(count) if all(run[index] == name for index, name in names.items())]


def variants_in(numbering: Numbering) -> list[str]:
    """The keys of `VARIANTS`, such as `6 lumbar`, that a numbering shows."""
    names = f" {' '.join(filter(None, numbering))} "
    return [variant for variant, sequence in VARIANTS.items() if f" {sequence} " in names]


def _steps(variant_log_prior: float) -> tuple[list[Step], list[Step]]:
    """The steps within branches, and the steps that enter a variant branch."""
    regular = {level: State(level, level) for level in REGULAR_LEVELS}
    below_s2 = [State(None, "S2", f"S{3 + n}") for n in range(_SEGMENTS_BELOW_S2)]
    branches = [[*regular.values(), *below_s2]]
    entering = []
    for region, next_region in ((THORACIC, regular["L1"]), (LUMBAR, regular["S1"])):
        usual = region[:-1]  # Without T13 or L6.
        one_more = [State(name, looks, "variant") for name, looks in zip(region[1:], usual, strict=True)]
        one_fewer = [State(name, looks, "variant") for name, looks in itertools.pairwise(usual[1:])]
        partial = [State(name, name, "partial") for name in usual[1:]]
        branches += [[*branch, next_region] for branch in (one_more, one_fewer, partial)]
        for entries in (one_more, [*one_fewer, next_region]):
            # The variant can begin at any level of the region, and those places share its prior.
            log_prior = variant_log_prior - np.log(len(entries))
            entering += [
                _step(regular[level], entry, log_prior) for level, entry in zip(usual, entries, strict=False)
            ]
    within = [_step(*pair, 0) for branch in branches for pair in itertools.pairwise(branch)]
    return within, entering


def _step(start: State, end: State, log_prior: float) -> Step:
    levels = start.looks_like, end.looks_like
    return Step(start, end, log_prior, prior.gap_mm(*levels), prior.slope_degrees(*levels))


def _joined(first: Step, second: Step) -> Step:
    """The step that skips the undetected vertebra between two steps."""
    gap_mm = first.gap_mm + second.gap_mm
    slope = (first.gap_mm * first.slope_degrees + second.gap_mm * second.slope_degrees) / gap_mm
    return Step(first.start, second.end, first.log_prior + MISSED_LOG_PRIOR, gap_mm, slope, first.missed + 1)
