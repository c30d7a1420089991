"""The cohort as a whole: its two tables and its page, made from the results as they are on disk now."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spinemark.cohort import identifiers
from spinemark.cohort.journal import Journal
from spinemark.cohort.page import Page
from spinemark.cohort.rows import COHORT_VERTEBRA_COLUMNS, SCAN_COLUMNS, scan_row, vertebra_rows_of
from spinemark.errors import OutputError
from spinemark.store import Store
from spinemark.writing.tables import encode_table

log = logging.getLogger(__name__)

OVERVIEW_FILES = SCANS, VERTEBRAE, PAGE, RUN = "scans.csv", "vertebrae.csv", "index.html", "run.json"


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
            row, stored = scan_row(record, journal.folder)
            scans.append(row | record.identifiers)
            page.add(row, stored and stored.spine)
            yield from vertebra_rows_of(row, record, stored) if stored else ()

    joined_on = identifiers.COLUMNS if any(record.identifiers for record in journal.cohort) else ()
    journal.listing.write(
        {
            VERTEBRAE: encode_table(COHORT_VERTEBRA_COLUMNS, vertebrae()),
            SCANS: encode_table((*SCAN_COLUMNS, *joined_on), scans),
            PAGE: page.render(journal.identity),
        }
    )
    page.remove_unused_backdrops()
    return scans
