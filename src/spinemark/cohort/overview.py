"""The cohort as a whole: its two tables and its page, made from the results as they are on disk now."""

from collections.abc import Iterator
from typing import Any

from spinemark.cohort.journal import Journal, Record
from spinemark.cohort.page import Page
from spinemark.cohort.versions import version_of
from spinemark.errors import LabelError
from spinemark.spine import Spine
from spinemark.writing.result import load_result
from spinemark.writing.tables import VERTEBRA_COLUMNS, encode_table, vertebra_rows

OVERVIEW_FILES = SCANS, VERTEBRAE, PAGE, RUN = "scans.csv", "vertebrae.csv", "index.html", "run.json"
SCAN_COLUMNS = (
    *("scan", "status", "reasons", "levels", "least_probability", "error"),
    *("modality", "vertebrae", "corrected", "notes", "result"),
)


def write_overview(journal: Journal) -> list[dict[str, Any]]:
    """Bring the tables and the page up to date, and give the rows of `scans.csv`."""
    page, scans = Page(journal.folder), []

    def vertebrae() -> Iterator[dict[str, object]]:
        """One pass, so that only one spine is in memory at a time."""
        for record in journal.cohort:
            row, spine = _scan_row(record, journal)
            scans.append(row)
            page.add(row, spine)
            for vertebra in vertebra_rows(spine) if spine is not None else ():
                yield row | vertebra

    columns = ("scan", "modality", *VERTEBRA_COLUMNS, "corrected")
    journal.write_ours(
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
    try:
        spine = load_result(journal.folder / record.result)
    except LabelError as error:
        return {"scan": record.name, "status": "failed", "error": str(error)}, None
    notes = record.notes
    if record.options["extract"] and version_of(spine) != record.version:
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
        "corrected": bool(spine.corrections),
        "notes": " ".join(notes),
        "result": record.result,
    }, spine
