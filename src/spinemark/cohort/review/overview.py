"""The cohort as a whole: its tables and its page, made from the results as they are on disk now."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from spinemark import __version__
from spinemark.cohort.review.audits import audit_cells, audit_of, encode_audit_table, severity_rank
from spinemark.cohort.review.duplicates import find_duplicates
from spinemark.cohort.review.page import SEPARATOR, Page
from spinemark.cohort.review.row_index import RowOrigin, names_in, stamps_of
from spinemark.cohort.review.rows import (
    COHORT_VERTEBRA_COLUMNS,
    SCAN_COLUMNS,
    Row,
    further_extract_columns,
    scan_row,
    vertebra_rows_of,
)
from spinemark.cohort.review.splicing import Frame, ScanParts, unchanged_parts, write_spliced
from spinemark.cohort.running import identifiers
from spinemark.cohort.running.journal import Journal, Record
from spinemark.core.files import checksum
from spinemark.errors import OutputError
from spinemark.storage.outbox import REFUSALS
from spinemark.storage.result_files import LEDGER, ResultFiles
from spinemark.storage.store import Store
from spinemark.writing.registry import RESULT
from spinemark.writing.tables import encode_table

log = logging.getLogger(__name__)

OVERVIEW_FILES = SCANS, VERTEBRAE, PAGE, RUN = "scans.csv", "vertebrae.csv", "index.html", "run.json"
AUDITS = "audit.csv"


def check_overview(journal: Journal, is_audit: bool = False) -> None:
    """Refuse, before any work, to replace a table or a page that is not as we wrote it."""
    journal.listing.check(
        [*OVERVIEW_FILES, *([AUDITS] if is_audit or AUDITS in journal.listing.names else [])]
    )


@contextmanager
def open_cohort(folder: Path) -> Iterator[Journal]:
    """A cohort whose results are to change. However that ends, its tables and page then show them."""
    with Store.open(folder) as store:
        journal = Journal(store)
        check_overview(journal)
        try:
            yield journal
        finally:
            update_overview(journal)


def refresh_overview(folder: Path) -> None:
    """Update the tables and the page, if another command has written results into a cohort's folder."""
    if not Journal.is_in(folder):
        return
    try:
        with Store.open(folder) as store:
            update_overview(Journal(store))
    except OutputError as error:
        log.warning(f"The cohort's tables are not up to date. {error}")


def write_overview(journal: Journal) -> list[Row]:
    """Make the tables and the page from every result.

    Returns:
        The rows of `scans.csv`, with an audit's cells.

    Raises:
        OutputError: One of them cannot be written, or is not ours to replace.
    """
    return _Overview(journal).write(reuse=False)


def update_overview(journal: Journal) -> None:
    """Write what `write_overview` would, but read only the results whose records or files have changed."""
    _Overview(journal).write(reuse=True)


class _Overview:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._page, self._records = journal, Page(journal.store), journal.cohort
        joined_on = identifiers.COLUMNS if any(record.identifiers for record in self._records) else ()
        further = further_extract_columns(record for record in self._records if record.options.get("extract"))
        self._duplicates = find_duplicates(self._records)
        self._encoders: dict[str, Callable[[list[Row]], bytes]] = {
            VERTEBRAE: partial(encode_table, COHORT_VERTEBRA_COLUMNS),
            SCANS: partial(encode_table, (*SCAN_COLUMNS, *further, *joined_on)),
        }
        if any(record.options.get("labels") for record in self._records):
            self._encoders[AUDITS] = encode_audit_table
        self._headers = {name: encode([]) for name, encode in self._encoders.items()}

    def write(self, *, reuse: bool) -> list[Row]:
        """Returns the rows that were made anew."""
        journal, pictures = self._journal, self._page.stored_pictures()
        journal.store.recover()
        layout = checksum(repr((__version__, self._headers)).encode())
        unchanged = unchanged_parts(journal, layout, pictures) if reuse else {}
        rows, scans = [], []
        for record in self._records:
            parts = unchanged.get(self._key_of(record))
            if parts is None:
                row, parts = self._make(record)
                rows.append(row)
            scans.append(parts)

        frames = {
            name: Frame(header, sort_key=(lambda origin: origin.rank) if name == AUDITS else None)
            for name, header in self._headers.items()
        }
        frames[PAGE] = Frame(*self._page.frame(journal.identity), SEPARATOR)
        write_spliced(journal, layout, frames, scans, ({AUDITS} & journal.listing.names) - set(frames))
        self._page.remove_pictures(pictures - {origin.picture for origin, _ in scans})
        return rows

    def _key_of(self, record: Record) -> bytes:
        """A digest of all that a scan's rows take from the journal, which includes what it duplicates."""
        key, original = self._journal.digest_of(record), self._duplicates.get(record.name)
        return key + checksum(ascii(original).encode()).encode() if original else key

    def _make(self, record: Record) -> tuple[Row, ScanParts]:
        """A scan's row of `scans.csv`, and its part of each table and of the page."""
        folder, is_audit = self._journal.folder, AUDITS in self._encoders
        own = ResultFiles(folder, record.result_stem)
        read = names_in(folder, [own.path(RESULT), own.hidden_path(LEDGER), own.hidden_path(REFUSALS)])
        # Before they are read, since an editor or the sender may write them without the lock.
        stamps = stamps_of(os.fsencode(folder), read)

        row, result = scan_row(record, folder)
        if record.name in self._duplicates:
            row["duplicate_of"] = self._duplicates[record.name]
        audit = audit_of(result)
        row |= audit_cells(record, result, audit, row["status"]) if is_audit else {}
        entry, picture = self._page.entry(row, result, audit)
        full_row = row | record.identifiers
        vertebrae = list(vertebra_rows_of(row, result)) if result else []
        tables = [
            encode(vertebrae if name == VERTEBRAE else [full_row]).removeprefix(self._headers[name])
            for name, encode in self._encoders.items()
        ]

        linked = names_in(folder, _linked_files(result.files) if result else ())
        origin = RowOrigin(
            self._key_of(record),
            read + linked,
            stamps + stamps_of(os.fsencode(folder), linked),
            picture,
            severity_rank(row) if is_audit else (0, 0),
        )
        return full_row, (origin, [*tables, entry])


def _linked_files(files: ResultFiles) -> list[Path]:
    """The outputs that a row or the page may show or link, which are all but the objects for a PACS."""
    return [files.path(output.suffix) for output in files.listed_outputs if not output.kind.sop_class]
