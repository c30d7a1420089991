"""The files of one result: which are still ours, and whether a new result may replace them."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from spinemark.core.files import JOURNAL, STATE, checksum_of
from spinemark.core.scan import Scan
from spinemark.core.spine import Spine
from spinemark.errors import LabelError
from spinemark.reading.folders import walk
from spinemark.storage.ledger import DELETED, Ledger
from spinemark.writing.document import Stored
from spinemark.writing.inputs import ScanCache
from spinemark.writing.options import OutputOptions
from spinemark.writing.registry import RESULT, Output, output_with_suffix, readings_of
from spinemark.writing.result import load_stored

RESULT_COPY, LEDGER, CACHE, SUPERSEDED = ".result", ".ledger", ".cache", ".superseded"
"""The suffixes of a result's hidden files. The copy stands in for a result file that was not asked for, or
has been deleted. The last keeps a corrected result whose scan has since changed."""
RESULT_COPY_IN_0_2 = ".json"
_LARGEST_RESULT_BYTES = 5_000_000
"""A whole spine takes under 100 kB, so a larger JSON file is somebody else's."""


@dataclass(frozen=True)
class ResultFiles:
    """The files of one stem in an output folder, and the result that they belong to."""

    folder: Path
    stem: str
    """Relative to the folder."""
    stored: Stored | None = None
    ledger: Ledger | None = None
    has_result_file: bool = False
    """`<stem>.json` is there, and can be read as a result."""

    @classmethod
    def at(cls, folder: Path, stem: str) -> ResultFiles:
        """What is there now. A stem whose files have all been deleted is empty again."""
        empty = cls(folder, stem)
        shown = _stored_in(empty.path(RESULT))
        stored = shown or empty.result_copy()
        if stored is None:
            return empty
        ledger = Ledger.read(empty.hidden_path(LEDGER))
        if ledger and ledger.fingerprint != stored.spine.scan.fingerprint:
            ledger = None
        if not (ledger or stored.files) and (copy := empty.result_copy()):
            # `save_result` replaces a result by one that lists no files.
            is_same_scan = copy.spine.scan.fingerprint == stored.spine.scan.fingerprint
            stored = replace(stored, files=copy.files) if is_same_scan else stored
        found = cls(folder, stem, stored, ledger, shown is not None)
        return found if shown or found.suffixes else empty

    def path(self, suffix: str) -> Path:
        return self.folder / f"{self.stem}{suffix}"

    def hidden_path(self, suffix: str) -> Path:
        return self.folder / STATE / "results" / f"{self.stem}{suffix}"

    def result_copy(self) -> Stored | None:
        """The result as we last wrote it."""
        return _stored_in(self.hidden_path(RESULT_COPY)) or _stored_in(self.hidden_path(RESULT_COPY_IN_0_2))

    def read_cache(self) -> ScanCache | None:
        """None if there is none, or it is damaged."""
        try:
            return msgspec.msgpack.decode(self.hidden_path(CACHE).read_bytes(), type=ScanCache)
        except (OSError, ValueError):
            return None

    @property
    def listed_outputs(self) -> list[Output]:
        """The files, beside the result itself, that were written for it. Some may have been deleted."""
        listed = [*(self.stored.files if self.stored else ()), *(self.ledger.files if self.ledger else ())]
        return [output for suffix in dict.fromkeys(listed) if (output := output_with_suffix(suffix))]

    @property
    def outputs(self) -> list[Output]:
        """The listed outputs that are still there."""
        return [output for output in self.listed_outputs if self.path(output.suffix).exists()]

    @property
    def suffixes(self) -> list[str]:
        """Those of `outputs`."""
        return [output.suffix for output in self.outputs]

    @property
    def has_decision(self) -> bool:
        """Whether a user has corrected, accepted or rejected the result, or has edited its file."""
        return self.stored is not None and (self.stored.spine.corrected or self.stored.edited)

    @property
    def has_changed_since_update(self) -> bool:
        """Whether the result file was edited or replaced after the other files were made from it."""
        return self.ledger is not None and self.ledger.result_checksum != checksum_of(self.path(RESULT))

    def is_ours(self, suffix: str) -> bool:
        """Whether a file is as we wrote it for this result."""
        if suffix == RESULT:
            return self.has_result_file
        written = self.ledger.files.get(suffix) if self.ledger else None
        known = {written and written.checksum, self.stored and self.stored.files.get(suffix)} - {None}
        return bool(known) and checksum_of(self.path(suffix)) in known

    def is_in_the_way(self, suffix: str) -> bool:
        """Whether something has a file's name that is not ours to replace."""
        return not self.is_ours(suffix) and checksum_of(self.path(suffix)) is not None

    def is_up_to_date(self, options: OutputOptions) -> bool:
        """Whether an update with these options would find nothing to do, given the same scan."""
        ledger = self.ledger
        return (
            ledger is not None
            and ledger.is_complete
            and ledger.options.joined_with(options) == ledger.options
            and not self.has_changed_since_update
            and all(
                self.path(suffix).exists() for suffix, written in ledger.files.items() if written != DELETED
            )
        )

    def conflict(self, spine: Spine, origin: str | None, suffixes: Iterable[str]) -> str | None:
        """Why a new result cannot be written here, or None if it can. One stem never holds two results.

        Args:
            spine: The new result.
            origin: The `origin_of` its scan.
            suffixes: Of the files that are to be written.
        """
        if self.stored:
            old = self.stored.spine
            shown = self.path(RESULT if self.has_result_file else self.suffixes[0]).name
            edited = [RESULT] if self.stored.edited else list(filter(self.is_in_the_way, self.suffixes))
            is_from_same_path = origin is not None and origin == self.stored.origin
            if edited:
                return f"{self.path(edited[0]).name} has been edited"
            if old.corrected and not _continues(spine, old):
                return f"{shown} is a corrected result"
            if old.scan.fingerprint != spine.scan.fingerprint and not is_from_same_path:
                return f"{shown} belongs to another scan"
        for suffix in filter(self.is_in_the_way, suffixes):
            return f"{self.path(suffix).name} is there already and is not a spinemark result"
        return None


def origin_of(scan: Scan) -> str | None:
    """A digest of where a scan was read from, by which its result is known after the file has changed."""
    if scan.source.path is None:
        return None
    place = [str(scan.source.path.resolve()), scan.source.dicom.uid if scan.source.dicom else None]
    return f"{zlib.crc32(json.dumps(place).encode()):08x}"


def is_output(path: Path) -> bool:
    """Whether a file that could pass for a scan is one of our label maps, extracts or DICOM objects."""
    return any(
        output.suffix in ResultFiles.at(path.parent, stem).suffixes for stem, output in readings_of(path.name)
    )


def find_decided_results(
    folder: Path, *, recursive: bool, mentioning: Iterable[str] = ("",)
) -> Iterator[ResultFiles]:
    """The results in a folder that hold a user's decision. Other cohorts inside it are left out.

    Args:
        folder: An output folder, which need not exist.
        recursive: Search its subfolders too.
        mentioning: Only files that hold one of these texts are parsed, which is the slow part.
    """
    texts = [text.encode() for text in mentioning]
    nested: list[Path] = []
    for parent, names in walk(folder) if folder.is_dir() else ():
        if parent != folder and not recursive:
            return
        if parent != folder and (parent / JOURNAL).exists():
            nested.append(parent)
        if any(parent.is_relative_to(other) for other in nested):
            continue
        for path in (parent / name for name in names if name.endswith(RESULT)):
            is_candidate = path.is_file() and path.stat().st_size <= _LARGEST_RESULT_BYTES
            if is_candidate and any(map(path.read_bytes().__contains__, texts)):
                files = ResultFiles.at(folder, path.relative_to(folder).as_posix().removesuffix(RESULT))
                if files.has_decision:
                    yield files


def _stored_in(path: Path) -> Stored | None:
    with suppress(LabelError):
        return load_stored(path)
    return None


def _continues(spine: Spine, old: Spine) -> bool:
    """Whether a result holds every edit that a user made to an older one."""
    same_bodies = spine.observations.candidates == old.observations.candidates
    edits, old_edits = ([replace(edit, sample=None) for edit in each.edits] for each in (spine, old))
    return same_bodies and edits[: len(old_edits)] == old_edits and spine.corrected
