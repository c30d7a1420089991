"""`update`: the one function that brings a result's files up to date. Every command calls it."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from spinemark.core.file_names import free_name
from spinemark.core.files import PRIVATE_MODE, is_dicom_file
from spinemark.core.scan import Scan
from spinemark.core.spine import Spine
from spinemark.pipeline.revision import Revision, prepare_revision
from spinemark.pipeline.sources import Sources
from spinemark.reading.own_scan import read_own_scan
from spinemark.storage.result_files import ResultFiles, origin_of
from spinemark.storage.store import Store
from spinemark.writing import Written
from spinemark.writing.inputs import ScanCache
from spinemark.writing.options import OutputOptions
from spinemark.writing.registry import RESULT, outputs_for


@dataclass(frozen=True)
class Destination:
    """Where a result's files are to go."""

    folder: Path
    stem: str
    """Relative to the folder."""
    is_exact: bool = False
    """The result is the successor of the one with this stem, and replaces it even if that is corrected."""
    is_locked: bool = False
    """The caller holds the folder's lock."""
    taken: Collection[str] = ()
    """The stems of other scans."""
    origin: str | None = None
    """That of a stored result which is known to be this scan's, if not the scan's own `origin_of`."""


def update(
    spine: Spine, destination: Destination, options: OutputOptions, sources: Sources
) -> tuple[Spine, Written]:
    """Store a result, and make all its files agree with it, in one change that is made whole or not at all.

    Bodies without measures are measured with the models that the result records. Each output that any command
    has asked for is rebuilt if it is stale. One that needs the scan, where that cannot be found, is removed.

    Args:
        spine: The result.
        destination: Unless it is exact, the files get another stem if they would replace anything but our own
            uncorrected result for this scan.
        options: The outputs that are asked for now.
        sources: What the caller has at hand.

    Returns:
        The result as it was stored, and what was written. If the stem is another, the first note says why.

    Raises:
        OutputError: The folder cannot be written, or stays locked.
    """
    files, notes = _choose_files(spine, destination, options, sources.scan)
    revision = prepare_revision(spine, files, options, sources)
    if destination.is_locked:
        _commit(Store(destination.folder), revision)
    else:
        # Encoding is done before the lock is taken, so that many commands can share a folder.
        with Store.open(destination.folder) as store:
            files_now, notes = _choose_files(spine, destination, options, sources.scan)
            if files_now != files:
                revision = prepare_revision(spine, files_now, options, sources)
            _commit(store, revision)
    return revision.spine, replace(revision.written, notes=(*notes, *revision.written.notes))


def save_with_scan(
    spine: Spine,
    scan: object,
    folder: Path,
    stem: str,
    formats: str | Iterable[str],
    extract: str | Iterable[str],
    aligned: str | Iterable[str],
) -> Written:
    """The work of `spinemark.write_outputs`, which documents the arguments."""
    options = OutputOptions.checked(formats, extract, aligned)
    own_scan = read_own_scan(spine, scan)
    check_possible(options, own_scan)
    return update(spine, Destination(folder, stem), options, Sources(own_scan))[1]


def check_possible(options: OutputOptions, scan: Scan) -> None:
    """Raise `UsageError` if a format needs a DICOM study, and the scan is not from one."""
    if scan.source.dicom is None:
        options.refuse_dicom_formats(f"{scan.source.path.name if scan.source.path else 'this scan'} is not")


def _choose_files(
    spine: Spine, destination: Destination, options: OutputOptions, scan: Scan | None
) -> tuple[ResultFiles, list[str]]:
    """The stem to write, and notes on why it is that one."""
    folder, wanted_stem = destination.folder, destination.stem
    if destination.is_exact:
        return ResultFiles.at(folder, wanted_stem), []
    suffixes = [output.suffix for output in outputs_for(spine, options, ScanCache())]
    suffixes += [RESULT] if "json" in options.formats else []
    origin = destination.origin or (origin_of(scan) if scan else None)
    taken = {stem.casefold() for stem in destination.taken}

    def conflict(stem: str) -> str | None:
        if stem.casefold() in taken:
            return f"Another input is also called {stem}"
        return ResultFiles.at(folder, stem).conflict(spine, origin, suffixes)

    files, notes = ResultFiles.at(folder, free_name(wanted_stem, conflict)), []
    if files.stem != wanted_stem:
        notes.append(f"{conflict(wanted_stem)}, so the new files are named {files.stem}.")
    if files.stored and files.stored.spine.scan.fingerprint != spine.scan.fingerprint:
        notes.append(f"The scan has changed since {files.stem} was written, so that result is replaced.")
    return files, notes


def _commit(store: Store, revision: Revision) -> None:
    store.commit(revision.changes)
    for path in filter(is_dicom_file, revision.kept):
        if os.name == "posix" and path.stat().st_uid == os.getuid():
            path.chmod(PRIVATE_MODE)  # Release 0.2.0 left them open to other accounts.
