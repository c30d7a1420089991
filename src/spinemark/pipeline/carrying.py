"""Carrying a user's decision over to a new version of its scan, such as a series that has gained a slice."""

from __future__ import annotations

from dataclasses import dataclass, replace

from spinemark.core.doubts import Doubt, Scope
from spinemark.core.edits import Action
from spinemark.core.observations import Point, ScanRecord
from spinemark.core.scan import Scan
from spinemark.core.spine import Spine, Status
from spinemark.errors import CorrectionError
from spinemark.numbering import resolve
from spinemark.numbering.edit_requests import (
    EditRequest,
    accept,
    apply_edits,
    body_at,
    grade,
    reader_grades,
    reject,
)

SET_ASIDE = "decision_set_aside"


@dataclass(frozen=True)
class ScanIdentity:
    """What a scan is known by, whatever its files or its patient are called."""

    fingerprint: str
    series_uids: frozenset[str] = frozenset()
    """The DICOM series that the input offers. A series stays the same when it gains or loses an image."""

    @classmethod
    def of(cls, scan: Scan, *, whole_study: bool) -> ScanIdentity:
        """With `whole_study`, the input's other series count too, since any of them could be taken."""
        dicom = scan.source.dicom
        uids = series_uids_in(dicom.uid if dicom else None)
        if dicom and whole_study:
            uids |= {image.series for image in dicom.study_images}
        return cls(ScanRecord.of(scan).fingerprint, uids)

    @property
    def keys(self) -> frozenset[str]:
        """Two identities that share one of these are of one scan, or of two versions of it."""
        return self.series_uids | {self.fingerprint}


def series_uids_in(series: str | None) -> frozenset[str]:
    """The UIDs in a series as `--series` takes it: stations are joined by `+`, and `/` picks one stack."""
    return frozenset(station.partition("/")[0] for station in (series or "").split("+") if station)


def is_same_acquisition(one: ScanRecord, other: ScanRecord) -> bool:
    """Whether two scans are the same, or two versions of one DICOM series."""
    return one.fingerprint == other.fingerprint or bool(
        series_uids_in(one.series) & series_uids_in(other.series)
    )


def carry_decision(earlier: Spine, spine: Spine) -> Spine:
    """A new result with what a user decided on the one whose place it takes.

    A rejection always carries over to the same series. Edits and an acceptance do if the same bodies are
    found in the same places. Whatever cannot be carried over leaves a doubt, which only accepting settles.

    Args:
        earlier: The earlier result, with or without a decision.
        spine: The new one, without edits.
    """
    if not is_same_acquisition(earlier.scan, spine.scan):
        return (
            _with_doubt(spine, _set_aside(earlier, "another scan with this name"))
            if earlier.corrected
            else spine
        )

    for doubt in earlier.observations.doubts:
        if doubt.code == SET_ASIDE and not earlier.reviewed:
            spine = _with_doubt(spine, doubt)
    if not earlier.corrected:
        return spine

    has_every_edit = True
    try:
        spine = _with_body_edits(earlier, spine)
        spine = _with_levels(earlier, spine)
    except CorrectionError:
        has_every_edit = False
    spine = _with_grades(earlier, spine)
    is_carried = has_every_edit and all(_level_at(v.center, spine) == [v.level] for v in earlier)
    is_accepted = earlier.reviewed and earlier.status is not Status.REJECTED
    if is_accepted and is_carried and len(spine) == len(earlier):
        return accept(spine)
    if earlier.status is Status.REJECTED:
        reasons = [edit.reason for edit in earlier.edits if edit.action is Action.REJECT]
        return reject(spine, reasons[-1] or "")
    if is_accepted or not is_carried:
        return _with_doubt(spine, _set_aside(earlier, "an earlier version of this scan"))
    return spine


def _with_body_edits(earlier: Spine, spine: Spine) -> Spine:
    """Repeat the removals, moves and additions. Bodies are matched by place, since their IDs may differ."""
    found_at = {vertebra.id: vertebra.center for vertebra in resolve(earlier.observations)}
    placed = {edit.body for edit in earlier.edits if edit.center is not None}
    kept = {vertebra.id for vertebra in earlier}
    request = EditRequest()
    for body, center in found_at.items():
        if body not in kept and (new_body := _body_at(center, spine)) is not None:
            request.remove.append(new_body)
    for vertebra in (vertebra for vertebra in earlier if vertebra.id in placed):
        new_body = _body_at(found_at.get(vertebra.id, vertebra.center), spine)
        if new_body is None or new_body in request.remove:
            request.add.append((vertebra.center, None))
        else:
            request.move[new_body] = vertebra.center
    return spine if request == EditRequest() else apply_edits(spine, request)


def _with_levels(earlier: Spine, spine: Spine) -> Spine:
    matched = {_body_at(correction.center, spine): correction.level for correction in earlier.corrections}
    names = {body: level for body, level in matched.items() if body is not None}
    return apply_edits(spine, EditRequest(names=names)) if names else spine


def _with_grades(earlier: Spine, spine: Spine) -> Spine:
    given = reader_grades(earlier)
    matched = {
        _body_at(vertebra.center, spine): given[vertebra.id] for vertebra in earlier if vertebra.id in given
    }
    return grade(spine, {body: value for body, value in matched.items() if body is not None})


def _body_at(center: Point, spine: Spine) -> int | None:
    index = body_at(center, [vertebra.center for vertebra in spine])
    return None if index is None else spine.vertebrae[index].id


def _level_at(center: Point, spine: Spine) -> list[str | None]:
    """Empty where no body lies, which differs from a body without a level."""
    body = _body_at(center, spine)
    return [vertebra.level for vertebra in spine if vertebra.id == body]


def _set_aside(earlier: Spine, which_scan: str) -> Doubt:
    if earlier.status is Status.REJECTED:
        decision = "rejected it"
    else:
        levels = " to ".join(dict.fromkeys(earlier.levels[:1] + earlier.levels[-1:])) or "no levels"
        decision = f"{'accepted it as' if earlier.reviewed else 'corrected it to'} {levels}"
    text = (
        f"A decision on {which_scan} was set aside: a user had {decision}. Check this result, and accept it."
    )
    return Doubt(SET_ASIDE, Scope.BODY, text)


def _with_doubt(spine: Spine, doubt: Doubt) -> Spine:
    observations = replace(spine.observations, doubts=(*spine.observations.doubts, doubt))
    return resolve(observations, spine.edits)
