"""One side of a comparison: a scan with its result, from whatever the user has given."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from spinemark.cohort.correcting import place_of, sources_for
from spinemark.core.edits import Edit
from spinemark.core.file_names import free_name
from spinemark.core.observations import ScanRecord
from spinemark.core.scan import Scan
from spinemark.core.spine import Spine
from spinemark.errors import ScanError, UsageError
from spinemark.pipeline.locator import Locator
from spinemark.pipeline.masking import Masks, masks_of
from spinemark.pipeline.measuring import measure
from spinemark.reading import read_scan
from spinemark.reading.names import stem_of
from spinemark.reading.own_scan import read_own_scan
from spinemark.storage.result_files import ResultFiles
from spinemark.writing.registry import RESULT
from spinemark.writing.result import load_result


@dataclass(frozen=True, eq=False)
class Examination:
    """A scan, its result and its masks."""

    scan: Scan
    spine: Spine
    masks: Masks
    stem: str = "scan"
    """What its files are to be called."""
    stored: ResultFiles | None = None
    """The files in the output folder that the result was read from, and that its new state is to replace."""

    @property
    def patient_id(self) -> str | None:
        """From the DICOM header, to be compared and never written."""
        dicom = self.scan.source.dicom
        return (str(dicom.slices[0].header.get("PatientID") or "").strip() or None) if dicom else None


def examine(source: object, scan: object, role: str, locator: Locator, output: Path | None) -> Examination:
    """Read a scan or a stored result, and find what else a comparison needs of it.

    Args:
        source: A result, the path of one, or whatever `read_scan` reads.
        scan: The result's own scan, or None to look for it where it was read.
        role: `earlier` or `later`.
        locator: For a scan that has no result yet.
        output: The output folder. A correction or a comparison that it holds for this scan is continued.

    Raises:
        SpinemarkError: Something cannot be read, or the scan is not the result's.
    """
    path = Path(source) if isinstance(source, str | PathLike) else None
    spine, stored = None, None
    if path and path.name.endswith(RESULT) and not path.is_dir():
        spine, stem = load_result(path), path.name.removesuffix(RESULT)
        folder, stem_in_folder, record = place_of(path)
        files = ResultFiles.at(folder, stem_in_folder)
        image = sources_for(record).find_scan(spine, files) if scan is None else read_own_scan(spine, scan)
        if image is None:
            raise ScanError(f"The scan of {path} is no longer where it was read. Give it with --{role}-scan.")
        stored = files if output and output.resolve() in (folder.resolve(), path.resolve().parent) else None
    elif isinstance(source, Spine):
        if scan is None:
            raise UsageError(f"A result holds no image, so give its scan too, as {role}_scan.")
        spine, image = source, read_own_scan(source, scan)
        stem = _stem_for(image, role)
    elif scan is not None:
        raise UsageError(f"The {role} argument is a scan itself, so no other scan goes with it.")
    else:
        image = read_scan(source)
        stem = _stem_for(image, role)

    if output and stored is None:
        stored = next(
            (files for files in _results_for(image, output, stem) if _goes_on_from(files, spine)), None
        )
        spine = stored.stored.spine if stored and stored.stored else spine
    # Even a new result lacks its masks, if the locator was made without them.
    spine = measure(locator.locate(image) if spine is None else spine, image, locator.models)
    return Examination(image, spine, masks_of(spine, image, locator.models), stem, stored)


def _stem_for(scan: Scan, role: str) -> str:
    return stem_of(scan.source.path) if scan.source.path else role


def _results_for(scan: Scan, folder: Path, stem: str) -> Iterator[ResultFiles]:
    """A scan's results under a stem, or under those that it gets if that one is taken."""
    fingerprint, tried = ScanRecord.of(scan).fingerprint, set[str]()
    for attempt in itertools.count():
        files = ResultFiles.at(folder, free_name(stem, tried.__contains__))
        tried.add(files.stem)
        if files.stored and files.stored.spine.scan.fingerprint == fingerprint:
            yield files
        elif attempt and not files.stored:
            return


def _goes_on_from(files: ResultFiles, given: Spine | None) -> bool:
    """Whether a stored result has edits, and among them all that a user has made to the given result."""
    assert files.stored
    spine = files.stored.spine
    if not (files.has_decision or spine.edits):
        return False
    if given is None:
        return True
    wanted = _users_edits(given)
    has_same_bodies = spine.observations.candidates == given.observations.candidates
    return has_same_bodies and _users_edits(spine)[: len(wanted)] == wanted


def _users_edits(spine: Spine) -> list[Edit]:
    return [replace(edit, sample=None) for edit in spine.edits if edit.match is None]
