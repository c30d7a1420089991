"""The cohort as a whole: its two tables and its page, made from the results as they are on disk now."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spinemark.cohort.journal import Journal, Record
from spinemark.cohort.page import Page
from spinemark.cohort.versions import version_of
from spinemark.errors import LabelError, OutputError
from spinemark.spine import Spine
from spinemark.store import Store
from spinemark.writing.result import load_result
from spinemark.writing.tables import VERTEBRA_COLUMNS, encode_table, vertebra_rows

log = logging.getLogger(__name__)

OVERVIEW_FILES = SCANS, VERTEBRAE, PAGE, RUN = "scans.csv", "vertebrae.csv", "index.html", "run.json"
SCAN_COLUMNS = (
    *("scan", "status", "reasons", "levels", "least_probability", "error"),
    *("modality", "vertebrae", "corrected", "notes", "result", "reviewed"),
)


@contextmanager
def open_cohort(folder: Path) -> Iterator[Journal]:
    """A cohort whose results are to change. However that ends, its tables and page then show them."""
    with Store.open(folder) as store:
        journal = Journal(store)
        journal.listing.check(OVERVIEW_FILES)
        try:
            yield journal
        finally:
            write_overview(journal)


def refresh_overview(folder: Path) -> None:
    """After results were written into a folder that may be a cohort's."""
    if Journal.is_in(folder):
        try:
            with Store.open(folder) as store:
                write_overview(Journal(store))
        except OutputError as error:
            log.warning(f"The cohort's tables are not up to date. {error}")


def write_overview(journal: Journal) -> list[dict[str, Any]]:
    """Bring the tables and the page up to date, and give the rows of `scans.csv`."""
    journal.store.mend()
    page, scans = Page(journal.store), []

    def vertebrae() -> Iterator[dict[str, object]]:
        """One pass, so that only one spine is in memory at a time."""
        for record in journal.cohort:
            row, spine = _scan_row(record, journal)
            scans.append(row)
            page.add(row, spine)
            for vertebra in vertebra_rows(spine) if spine is not None else ():
                yield row | vertebra

    columns = ("scan", "modality", *VERTEBRA_COLUMNS, "corrected", "reviewed")
    journal.listing.write(
        {
            VERTEBRAE: encode_table(columns, vertebrae()),
            SCANS: encode_table(SCAN_COLUMNS, scans),
            PAGE: page.render(journal.identity),
        }
    )
    page.remove_unused_backdrops()
    return scans


def _scan_row(record: Record, journal: Journal) -> tuple[dict[str, Any], Spine | None]:
    if record.state == "due":
        return {"scan": record.name, "status": "pending"}, None
    if record.error:
        return {"scan": record.name, "status": "failed", "error": record.error}, None
    if record.skipped:
        return {"scan": record.name, "status": "skipped", "reasons": record.skipped}, None
    try:
        spine = load_result(journal.folder / record.result)
    except LabelError as error:
        return {"scan": record.name, "status": "failed", "error": str(error)}, None
    notes = record.notes
    if (record.options["extract"] or record.options.get("aligned")) and version_of(spine) != record.version:
        notes = ["The names have changed. Run the batch again to cut the extracts anew."]
    named = [vertebra.probability for vertebra in spine if vertebra.level]
    return {
        "scan": record.name,
        "status": spine.status.value,
        "reasons": " ".join(spine.reasons),
        "levels": " ".join(spine.levels),
        "least_probability": round(min(named), 4) if named else None,
        "modality": spine.modality.value,
        "vertebrae": len(spine),
        "corrected": spine.corrected,
        "notes": " ".join([*spine.notes, *notes]),
        "result": record.result,
        "reviewed": spine.reviewed,
    }, spine
