"""Applying the decisions that a reviewer downloaded from the page.

A decision holds the names themselves, not a step, so applying it twice changes nothing.
"""

import logging
import os
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from spinemark.anatomy import parse_level
from spinemark.cohort.journal import Journal, Record
from spinemark.cohort.overview import open_cohort
from spinemark.cohort.versions import revision_of
from spinemark.errors import LabelError, SpinemarkError
from spinemark.numbering import wishes
from spinemark.reading.tables import Row, read_table
from spinemark.spine import Status
from spinemark.store import Store
from spinemark.writing import rewrite_outputs
from spinemark.writing.formats import RESULT
from spinemark.writing.result import load_result
from spinemark.writing.tables import cell

log = logging.getLogger(__name__)
_UNNAMED = "?"


@dataclass(frozen=True)
class Applied:
    changed: int
    unchanged: int
    """Decisions that had been applied before."""
    problems: tuple[str, ...]
    """A line for each row that was refused."""


def apply_decisions(folder: str | os.PathLike[str], csv_path: str | os.PathLike[str]) -> Applied:
    """Update a batch's results, pictures, tables and page, without the scans. A bad row stops no other."""
    folder = Path(folder)
    if not Journal.is_in(folder):
        raise LabelError(f"{folder} is not the output folder of a batch.")
    rows = read_table(Path(csv_path), ("result", "decision"))
    changes, problems = [], []
    with open_cohort(folder) as journal:
        records = {_key(record.result): record for record in journal.cohort if record.result}
        decided = defaultdict(set)
        for row in rows:
            decided[_key(row["result"])].add((row["decision"].lower(), *row["levels"].upper().split()))
        for row in rows:
            try:
                if len(decided[_key(row["result"])]) > 1 and row["result"]:
                    raise LabelError(f"Another row decides otherwise on {row['result']}.")
                changes.append(_apply(row, records.get(_key(row["result"])), journal.store))
            except SpinemarkError as error:
                problems.append(f"{csv_path}, line {row.line}: {error}")
    if any(changes) and any(record.options.get("extract") for record in records.values()):
        log.warning("Run the batch again to cut the extracts of renamed scans anew.")
    return Applied(changes.count(True), changes.count(False), tuple(problems))


def _key(result: str) -> str:
    """The same for a path however its accents are stored, and with the apostrophe that keeps it text."""
    return cell(unicodedata.normalize("NFC", result.strip()))


def _apply(row: Row, record: Record | None, store: Store) -> bool:
    """Whether the result had to change. Only the journal's paths are opened, never the row's."""
    if record is None:
        raise LabelError(
            f"{row['result']!r} is not one of the results that scans.csv lists in {store.folder}."
        )
    if record.error or record.state == "due":
        raise LabelError(f"{record.result} is out of date. Run the batch again, and then look at it again.")
    decision = row["decision"].lower()
    if decision not in ("accept", "rename"):
        raise LabelError(f"The decision must be accept or rename, but is {row['decision']!r}.")
    spine = load_result(store.folder / record.result)
    now = tuple(vertebra.level for vertebra in spine)
    names = row["levels"].replace(",", " ").split()
    levels = tuple(None if name == _UNNAMED else parse_level(name) for name in names)
    if decision == "accept":
        levels = levels or now

    if spine.reviewed and spine.status is not Status.REJECTED and levels == now:
        return False
    if row["version"] and row["version"].lower() != revision_of(spine):
        raise LabelError(f"{record.result} has changed since this decision was made. Look at it again.")
    if len(levels) != len(spine):
        raise LabelError(f"{record.result} has {len(spine)} vertebrae, but levels has {len(levels)} names.")
    if decision == "accept" and levels != now:
        raise LabelError(
            f"The row accepts {record.result}, but has other levels. To change them, say rename."
        )
    for note in rewrite_outputs(
        store, record.result.removesuffix(RESULT), wishes.accepted(spine, levels)
    ).notes:
        log.warning(note)
    return True
