"""Applying the decisions that a reviewer downloaded from the page, in whatever order their files come."""

import logging
import os
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from spinemark.cohort.correcting import save_correction, sources_for
from spinemark.cohort.review.decision_rows import REVERT, UNDO, Decision
from spinemark.cohort.review.overview import open_cohort
from spinemark.cohort.review.versions import revision_of
from spinemark.cohort.running.journal import AppliedDecision, Journal, Record
from spinemark.core.files import STATE, checksum
from spinemark.core.spine import Spine
from spinemark.errors import CorrectionError, LabelError, SpinemarkError
from spinemark.numbering import resolve
from spinemark.reading.tables import Row, read_table
from spinemark.writing.result import load_result
from spinemark.writing.tables import cell

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Applied:
    """What a decisions file came to."""

    changed: int
    unchanged: int
    """Decisions that had been applied before, or that their reviewer has replaced since."""
    problems: tuple[str, ...]
    """A line for each row that was refused."""


def apply_decisions(folder: str | os.PathLike[str], csv_path: str | os.PathLike[str]) -> Applied:
    """Apply a reviewer's decisions to a cohort's results, and update their files, the tables and the page.

    The scans are not needed. Where they are still in place, extracts are cut and new bodies measured at once.

    Args:
        folder: The output folder of a batch, an audit or the service.
        csv_path: The decisions file.

    Returns:
        How many rows changed a result, and why any was refused. A bad row stops no other.

    Raises:
        LabelError: The folder is no cohort's, or the file is no table of decisions.
        OutputError: The folder cannot be written, or stays locked.
    """
    folder = Path(folder)
    if not Journal.is_in(folder):
        raise LabelError(f"{folder} is not the output folder of a batch, or lacks its hidden folder {STATE}.")
    rows = read_table(Path(csv_path), ("result", "decision"))
    contents = defaultdict(set)
    for row in rows:
        contents[_path_key(row["result"])].add(_content_of(row))

    changes, problems = [], []
    with open_cohort(folder) as journal:
        stems = {_path_key(record.result): record.stem for record in journal.cohort if record.result}
        for row in rows:
            try:
                # Only the journal's paths are opened, never the row's.
                if (stem := stems.get(_path_key(row["result"]))) is None:
                    raise LabelError(
                        f"{row['result']!r} is not one of the results that scans.csv lists in {folder}."
                    )
                if len(contents[_path_key(row["result"])]) > 1:
                    raise LabelError(f"Another row decides otherwise on {row['result']}.")
                changes.append(_apply(row, journal.records[stem], journal))
            except SpinemarkError as error:
                problems.append(f"{csv_path}, line {row.line}: {error}")
    return Applied(changes.count(True), changes.count(False), tuple(problems))


def _path_key(result: str) -> str:
    """The same for a path however its accents are stored, and with or without a spreadsheet's apostrophe."""
    return cell(unicodedata.normalize("NFC", result.strip()))


def _content_of(row: Row) -> str:
    """A digest of what a row decides."""
    words = " ".join(row[column] for column in ("decision", "levels", "bodies", "reason", "grades"))
    return checksum(" ".join(words.lower().split()).encode(errors="replace"))[:12]


def _apply(row: Row, record: Record, journal: Journal) -> bool:
    """Whether the result had to change."""
    if record.error or record.state == "due":
        raise LabelError(f"{record.result} is out of date. Run the batch again, and then look at it again.")
    decision, spine = Decision.of(row), load_result(journal.folder / record.result)
    base = _state_decided_on(row, decision, record, spine)
    if base is None:
        return False
    version = row["version"].lower() or revision_of(base)
    if decision.kind == REVERT:
        # The dropped edits are gone, so no later row may start from the version that had them.
        decided = base = _reverted(base, record)
        version = revision_of(base)
    else:
        try:
            decided = decision.applied_to(base, record.result)
        except CorrectionError as error:
            raise CorrectionError(f"{record.result}: {error}") from error
    if decided != spine:
        _, written = save_correction(decided, journal.folder, record.result_stem, record, sources_for(record))
        for note in written.notes:
            log.warning(f"{record.name}: {note}")
    if decided != spine or row["stamp"]:
        entry = AppliedDecision(
            row["stamp"].lower(), version, len(base.edits), revision_of(decided), _content_of(row)
        )
        journal.add(replace(record, decided=[*record.decided, entry]))
    return decided != spine


def _state_decided_on(row: Row, decision: Decision, record: Record, spine: Spine) -> Spine | None:
    """The state of the result to which a row applies, or None if the row has had its effect already.

    Raises:
        LabelError: The result has changed in a way that the row's reviewer has not seen.
    """
    stamp, version, revision = row["stamp"].lower(), row["version"].lower(), revision_of(spine)
    last = record.last_decided(revision)
    holds = decision.kind != UNDO and decision.holds_in(spine)
    applied_before = next((each for each in reversed(record.decided) if stamp and each.stamp == stamp), None)
    # Release 0.2.0 kept no digest of a row, so there only the result can show that the row was edited.
    is_edited = applied_before is not None and (
        applied_before.content != _content_of(row) if applied_before.content else not holds
    )

    if last and applied_before == last:
        return _before(last, spine) if is_edited else None
    if applied_before or any(
        each.is_from_browser_of(stamp) and each.stamp > stamp for each in record.decided
    ):
        is_edited = is_edited and bool(applied_before and applied_before.content)
        if holds or (not is_edited and (last or decision.kind == UNDO)):
            return None
        raise LabelError(f"{record.result} has changed since this decision was applied. Look at it again.")

    # A change of mind takes the place of the decision that an earlier file brought.
    if last and last.is_from_browser_of(stamp) and last.version == version:
        return _before(last, spine)
    if decision.kind == UNDO and not stamp:
        if last and version in ("", last.version, revision):
            return _before(last, spine)
        if spine.corrected:
            raise LabelError(f"{record.result} has no decision from a file to undo. Use renumber --reset.")
    if version in ("", revision) or holds:
        return spine
    raise LabelError(f"{record.result} has changed since this decision was made. Look at it again.")


def _reverted(spine: Spine, record: Record) -> Spine:
    """The result as it was before the last decision that changed it, whoever made that."""
    applied = record.revertible(revision_of(spine), len(spine.edits))
    if applied is None or revision_of(before := _before(applied, spine)) != applied.version:
        raise LabelError(f"{record.result} has no decision from a file to revert. Use renumber --reset.")
    return before


def _before(applied: AppliedDecision, spine: Spine) -> Spine:
    return (
        spine
        if applied.edits == len(spine.edits)
        else resolve(spine.observations, spine.edits[: applied.edits])
    )
