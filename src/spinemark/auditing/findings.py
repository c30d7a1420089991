"""The audit: where another tool's labels contradict spinemark's result ("ours"), or one another."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from spinemark.auditing.labelling import Labelling, MixedLabel
from spinemark.auditing.matching import match_labels
from spinemark.core.anatomy import EXTRA_LEVELS, LEVELS, SACRAL
from spinemark.core.doubts import Scope
from spinemark.core.edits import Action
from spinemark.core.labels import LabelledVertebra
from spinemark.core.scan import Modality
from spinemark.core.spine import Spine, Status
from spinemark.numbering import resolve

_MIN_SUPERIOR_COMPONENT = 0.3
"""Of the step between two labels, for one to count as above the other: about 17° from level."""


class Agreement(StrEnum):
    """The verdict on a scan's labels."""

    AGREES = "agrees"
    DISAGREES = "disagrees"
    UNSURE = "unsure"


class Kind(StrEnum):
    """The kinds of fault that labels can have."""

    SHIFTED = "shifted"
    MIXED = "mixed"
    MISSING = "missing"
    DOUBLED = "doubled"
    OUT_OF_ORDER = "out of order"
    MISPLACED = "misplaced"


@dataclass(frozen=True)
class Finding:
    """One fault in the labels."""

    kind: Kind
    levels: tuple[str, ...]
    """The labels' names that it concerns or, for a missing label, ours."""
    message: str
    certain: bool = True
    """False if it depends on our result, and that has doubts."""


@dataclass(frozen=True)
class Audit:
    """The outcome of auditing one scan's labels."""

    verdict: Agreement
    summary: str
    findings: tuple[Finding, ...] = ()


def audit(
    spine: Spine,
    points: Sequence[LabelledVertebra],
    *,
    complete: bool = True,
    mixed: Sequence[MixedLabel] = (),
) -> Audit:
    """Compare labels with the spine found in the same scan.

    Args:
        spine: Our result.
        points: The other tool's labels, in any order.
        complete: They claim to cover every vertebra in view. Only then, and only in CT, are bodies beyond
            the labelled run missing: tools for lumbar MR stop at any level.
        mixed: The vertebrae to which its mask gives two labels.

    Returns:
        `disagrees` if any finding is certain, `unsure` if our result cannot judge them, or else `agrees`.
    """
    if spine.status is Status.REJECTED:
        edits = [edit for edit in spine.edits if edit.action is not Action.REJECT]
        earlier = resolve(spine.observations, edits)
        return _after_rejection(audit(earlier, points, complete=complete, mixed=mixed))
    matches = match_labels(points, spine)
    is_sure = spine.status is Status.OK
    reversals = list(_out_of_order(points, matches))
    if len(reversals) == len(points) - 1:  # If all are reversed, it may be the scan that is upside down.
        reversals = [replace(finding, certain=is_sure) for finding in reversals]
    differences = [
        *_shifted(spine, points, matches),
        *_on_one_body(spine, points, matches),
        *_missing(spine, points, matches, complete and spine.modality is Modality.CT),
        *_misplaced(spine, points, matches),
    ]
    findings = (
        *_doubled(points),
        *reversals,
        *_mixed(spine, mixed),
        *(Finding(*each, certain=is_sure) for each in differences),
    )
    if kinds := dict.fromkeys(finding.kind for finding in findings if finding.certain):
        return Audit(Agreement.DISAGREES, f"The labels are in question: {', '.join(kinds)}.", findings)
    if spine.status is Status.NO_SPINE:
        return Audit(Agreement.UNSURE, "We found no spine in this scan, so we cannot judge the labels.")
    compared = sum(body is not None for body in matches)
    if not is_sure:
        match = "differ from our best guess" if findings else "do not contradict our best guess"
        summary = f"We are unsure of our own numbering, so we cannot judge the labels, which {match}."
        return Audit(Agreement.UNSURE, summary, findings)
    if not compared:
        return Audit(Agreement.UNSURE, "No label lies on a vertebra that we found, so none could be checked.")
    return Audit(
        Agreement.AGREES, f"The labels agree with ours: {compared} of {len(points)} could be checked."
    )


def audit_labelling(spine: Spine, labelling: Labelling) -> Audit:
    """`audit` for labels as they are stored."""
    return audit(spine, labelling.vertebrae, complete=labelling.complete, mixed=labelling.mixed)


def _after_rejection(earlier: Audit) -> Audit:
    """Rejecting our result neither clears the labels nor vouches for them. It gives none of our names."""
    if earlier.verdict is not Agreement.DISAGREES:
        return Audit(Agreement.UNSURE, "Our own result has been rejected, so we cannot judge the labels.")
    kinds = dict.fromkeys(finding.kind for finding in earlier.findings if finding.certain)
    findings = tuple(Finding(kind, (), f"Before the rejection, the audit found: {kind}.") for kind in kinds)
    summary = f"{earlier.summary} Our own result has been rejected since, so check them against the scan."
    return Audit(Agreement.DISAGREES, summary, findings)


_Labels = Sequence[LabelledVertebra]
_Matches = Sequence[int | None]
"""For each label, the index of our vertebra that it lies on."""
_Difference = tuple[Kind, tuple[str, ...], str]


def _mixed(spine: Spine, mixed: Sequence[MixedLabel]) -> Iterator[Finding]:
    """These depend on where our bodies are, and not on their names."""
    tags = dict(zip([vertebra.id for vertebra in spine], spine.tags, strict=True))
    certain = all(doubt.scope is Scope.COUNT for doubt in spine.doubts)
    for label in mixed:
        if label.body in tags:
            main, other = label.levels
            text = f"Our {tags[label.body]} is labelled {main}, but {label.part} is labelled {other}."
            yield Finding(Kind.MIXED, label.levels, text, certain)


def _doubled(points: _Labels) -> Iterator[Finding]:
    names = [point.level for point in points]
    for level in LEVELS:
        if (count := names.count(level)) > 1:
            yield Finding(Kind.DOUBLED, (level,), f"{level} is labelled in {count} places.")


def _out_of_order(points: _Labels, matches: _Matches) -> Iterator[Finding]:
    """Adjacent labels whose levels are reversed. Height gives their order, unless both match our bodies."""
    order = sorted(range(len(points)), key=lambda n: -points[n].center_lps[2])
    for a, b in itertools.pairwise(order):
        first, second = matches[a], matches[b]
        if first is not None and second is not None:
            is_clearly_above = first < second
        else:  # A steep sacrum or a kyphosis can put neighbours at one height.
            step = points[a].center_lps - points[b].center_lps
            is_clearly_above = step[2] > _MIN_SUPERIOR_COMPONENT * np.linalg.norm(step)
        upper, lower = points[a].level, points[b].level
        if is_clearly_above and LEVELS.index(upper) > LEVELS.index(lower):
            yield Finding(Kind.OUT_OF_ORDER, (upper, lower), f"{upper} is labelled above {lower}.")


def _shifted(spine: Spine, points: _Labels, matches: _Matches) -> Iterator[_Difference]:
    """Runs of labels that are all the same number of levels from ours."""
    placed = sorted(
        (body, point.level) for point, body in zip(points, matches, strict=True) if body is not None
    )
    pairs = [(level, spine.tags[body]) for body, level in placed if spine.vertebrae[body].level]
    for offset, group in itertools.groupby(pairs, key=lambda pair: _level_offset(pair[0], pair[1], spine)):
        theirs, ours = zip(*group, strict=True)
        if offset:
            distance = "1 level" if abs(offset) == 1 else f"{abs(offset)} levels"
            text = f"Our {_range_text(ours)} is labelled {_range_text(theirs)}, a shift of {distance}."
            yield Kind.SHIFTED, theirs, text


def _level_offset(theirs: str, ours: str, spine: Spine) -> int:
    """How many levels below our name theirs is. One label often stands for the whole sacrum."""
    if theirs in SACRAL and ours in SACRAL:
        return 0
    order = [level for level in LEVELS if level not in EXTRA_LEVELS or level in (theirs, *spine.levels)]
    return order.index(theirs) - order.index(ours)


def _on_one_body(spine: Spine, points: _Labels, matches: _Matches) -> Iterator[_Difference]:
    for n, tag in enumerate(spine.tags):
        names = tuple(dict.fromkeys(p.level for p, body in zip(points, matches, strict=True) if body == n))
        if len(names) > 1 and names != SACRAL:
            yield Kind.DOUBLED, names, f"{' and '.join(names)} are on one body, our {tag}."


def _missing(spine: Spine, points: _Labels, matches: _Matches, complete: bool) -> Iterator[_Difference]:
    """Bodies without a label. At the ends, tools rightly leave out the sacrum and bodies that are cut."""
    covered = [body for body in matches if body is not None]
    absent = []
    for n, (tag, vertebra) in enumerate(zip(spine.tags, spine, strict=True)):
        inside = bool(covered) and min(covered) < n < max(covered)
        expected = (complete or not points) and not vertebra.at_edge
        if n not in covered and tag not in SACRAL and (inside or expected):
            absent.append(tag)
    if absent:
        yield Kind.MISSING, tuple(absent), f"No label lies on our {', '.join(absent)}."


def _misplaced(spine: Spine, points: _Labels, matches: _Matches) -> Iterator[_Difference]:
    """Labels on none of our bodies, although we have that level. Other levels cannot be checked."""
    for point, body in zip(points, matches, strict=True):
        if body is None and point.level in spine and point.level not in SACRAL:
            distance_mm = np.linalg.norm(point.center_lps - spine[point.level].center)
            text = f"{point.level} is labelled {distance_mm:.0f} mm from ours, on no body that we found."
            yield Kind.MISPLACED, (point.level,), text


def _range_text(levels: Sequence[str]) -> str:
    return "-".join(dict.fromkeys([levels[0], levels[-1]]))
