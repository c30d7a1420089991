"""What a batch remembers of its scans, so that it can go on after a kill at any moment."""

from __future__ import annotations

import hashlib
import json
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec

from spinemark.core.files import JOURNAL, STATE, reporting_write_errors
from spinemark.pipeline.carrying import ScanIdentity, series_uids_in
from spinemark.storage.listing import Listing
from spinemark.storage.store import Store
from spinemark.writing.options import OutputOptions
from spinemark.writing.registry import RESULT

RECEIVED, SERVICE_LOCK = f"{STATE}/received", f"{STATE}/service"
"""Where `serve` keeps the images that it has received, and the lock that it holds while it runs."""


@dataclass(frozen=True)
class AppliedDecision:
    """A row of a decisions file that has been applied."""

    stamp: str
    """When it was made, in an order that sorts, then a dash and a token of the browser. It may be empty."""
    version: str
    """The revision of the result that it was made on."""
    edits: int
    """How many edits the result had before it."""
    revision: str
    """The revision that it led to."""
    content: str = ""
    """A digest of what the row said, which shows when a user has changed it since."""

    def is_from_browser_of(self, stamp: str) -> bool:
        return bool(stamp) and self.stamp.partition("-")[2] == stamp.partition("-")[2]


@dataclass(frozen=True)
class Record:
    """One scan of a cohort. Its outputs' paths are relative to the output folder."""

    name: str
    """What the tables call it."""
    stem: str
    """Where its outputs would best go. It never changes, and no two records share one."""
    state: Literal["due", "done", "gone"] = "due"
    """`gone` is no longer among the inputs, but may come back."""
    error: str = ""
    skipped: str = ""
    """Why it is no scan to name vertebrae in, though nothing is wrong with it."""
    result: str = ""
    """Its JSON file. After a failure, that of the last success, which may hold a decision."""
    notes: list[str] = field(default_factory=list)
    """On how the scan was read, and how its files were named."""

    source: str = ""
    """The absolute path of its first file."""
    root: str = ""
    """The absolute path of the file or folder that holds all of it, from which it can be read again."""
    found_as: str = ""
    """The name that the latest input gave it, where that is not its own."""
    signature: str = ""
    content: str = ""
    """Its input's `signature` and `content_digest` when it was run."""
    fingerprint: str = ""
    series: str = ""
    """Those of its result's scan."""

    options: dict[str, Any] = field(default_factory=dict)
    models: dict[str, str] = field(default_factory=dict)
    """The digests, by role, of the models of the run that it is up to date for."""
    other_result: str = ""
    """While it is due: a result whose decision it is to take over, or to mention as set aside."""
    identifiers: dict[str, str] = field(default_factory=dict)
    """The patient's and the study's IDs. Empty unless the user asked to keep them."""
    decided: list[AppliedDecision] = field(default_factory=list)

    @property
    def input_name(self) -> str:
        return self.found_as or self.name

    @property
    def result_stem(self) -> str:
        """That of its result or, if it has none yet, the one that the result would best get."""
        return self.result.removesuffix(RESULT) or self.stem

    @property
    def identity(self) -> ScanIdentity:
        return ScanIdentity(self.fingerprint, series_uids_in(self.series))

    @property
    def output_options(self) -> OutputOptions:
        lists = (tuple(self.options.get(name, ())) for name in ("formats", "extract", "aligned"))
        formats, extract, aligned = lists
        return OutputOptions(
            formats, extract, aligned, self.options.get("labels"), self.options.get("scheme")
        )

    @property
    def was_received(self) -> bool:
        """Whether its images came to `serve`, and not from a batch's input."""
        return f"/{RECEIVED}/" in Path(self.source).as_posix()

    def last_decided(self, revision: str) -> AppliedDecision | None:
        """The latest decision from a file, if the result is still as that left it."""
        return self.decided[-1] if self.decided and self.decided[-1].revision == revision else None

    def revertible(self, revision: str, edits: int) -> AppliedDecision | None:
        """The decision from a file that brought the result to its revision and its number of edits."""
        changes = (each for each in reversed(self.decided) if each.edits < edits)
        return next((each for each in changes if each.revision == revision), None)


_RECORD_DECODER = msgspec.json.Decoder(Record)


class Journal:
    """A cohort's records, as a line for each change. A line that a kill cut short is skipped.

    Args:
        store: The folder.
        earlier: The same folder's journal as it was opened before. Only the lines added since are parsed.
    """

    def __init__(self, store: Store, earlier: Journal | None = None) -> None:
        self.store, self.folder = store, store.folder
        self.listing = Listing(store, "batch")
        self._content = _content_in(self.folder)
        self.identity = uuid.uuid4().hex
        self.records: dict[str, Record] = {}
        self._digests: dict[str, bytes] = {}
        known_bytes = 0
        if earlier and earlier._content and self._content.startswith(earlier._content):
            self.identity, known_bytes = earlier.identity, len(earlier._content)
            self.records, self._digests = dict(earlier.records), dict(earlier._digests)
        for line in self._content[known_bytes:].splitlines():
            entry = _parse(line)
            if isinstance(entry, Record):
                self._note(entry, line)
            elif entry:
                self.identity = entry

    @staticmethod
    def is_in(folder: Path) -> bool:
        return (folder / JOURNAL).is_file()

    @staticmethod
    def records_in(folder: Path) -> list[Record]:
        """The latest record of each scan in a folder's journal. It needs no lock."""
        entries = map(_parse, _content_in(folder).splitlines())
        return list({entry.stem: entry for entry in entries if isinstance(entry, Record)}.values())

    @property
    def cohort(self) -> list[Record]:
        """The scans of the latest run, in its order."""
        return [record for record in self.records.values() if record.state != "gone"]

    def digest_of(self, record: Record) -> bytes:
        """A digest of one of `records`, which changes with any of its fields."""
        return self._digests[record.stem]

    def restart(self, records: Iterable[Record]) -> None:
        """Write the journal afresh, with these records."""
        lines = [(record, _line_of(record)) for record in records]
        self.records, self._digests = {}, {}
        for record, line in lines:
            self._note(record, line)
        first_line = json.dumps({"identity": self.identity}).encode()
        self._content = b"\n".join([first_line, *(line for _, line in lines)])
        self.store.commit({self.folder / JOURNAL: self._content})

    def add(self, record: Record) -> None:
        """Note a record's new state. Raises `OutputError` if the journal cannot be written."""
        line = _line_of(record)
        with reporting_write_errors(self.folder / JOURNAL), (self.folder / JOURNAL).open("ab") as stream:
            stream.write(b"\n" + line)
        self._note(record, line)

    def _note(self, record: Record, line: bytes) -> None:
        self.records[record.stem], self._digests[record.stem] = record, hashlib.sha256(line).digest()[:16]


def _content_in(folder: Path) -> bytes:
    return (folder / JOURNAL).read_bytes() if Journal.is_in(folder) else b""


def _line_of(record: Record) -> bytes:
    return json.dumps(asdict(record)).encode()


def _parse(line: bytes) -> Record | str | None:
    """A line's record, or the cohort's identity, or None if the line is damaged."""
    try:
        return _RECORD_DECODER.decode(line)
    except ValueError:  # Only the slower parser takes a file name that is not valid Unicode.
        with suppress(ValueError, TypeError):
            entry = json.loads(line)
            return str(entry["identity"]) if "identity" in entry else msgspec.convert(entry, Record)
    return None
