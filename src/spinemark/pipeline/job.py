"""What every command does with one scan: read it, find its spine or its correction, and update its files."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from spinemark.auditing.labelling import LabelFile
from spinemark.core.observations import ScanRecord
from spinemark.core.scan import Modality, Scan
from spinemark.core.spine import Spine
from spinemark.errors import ScanError
from spinemark.measures.selections import rank_in
from spinemark.pipeline.carrying import carry_decision, is_same_acquisition
from spinemark.pipeline.locator import Anchors, Locator
from spinemark.pipeline.sources import Sources, read_labels_to_audit
from spinemark.pipeline.update import Destination, check_possible, update
from spinemark.reading import read_scan
from spinemark.storage.result_files import ResultFiles
from spinemark.writing import Written
from spinemark.writing.options import OutputOptions
from spinemark.writing.registry import RESULT
from spinemark.writing.result import load_result


@dataclass(frozen=True)
class Job:
    """One scan, and what to do with it."""

    source: Path | tuple[Path, ...] | Scan
    destination: Destination
    options: OutputOptions
    modality: Modality | None = None
    series: str | None = None
    anchors: Anchors = field(default_factory=dict)
    own_stem: str | None = None
    """That of the result which this input had until now. If it holds a decision, the job goes on from it."""
    other_stem: str | None = None
    """That of another result, whose decision the new one is to take over, or to mention as set aside."""


@dataclass(frozen=True)
class JobResult:
    """What a job came to."""

    spine: Spine
    written: Written
    input_notes: tuple[str, ...]
    """Those of `written.notes` that hold for as long as the input: how it was read, and why this stem."""
    labels: LabelFile | None
    """Those that were audited."""


def read_job(job: Job) -> Scan:
    """Read a job's scan. A study stays with the series that a user has decided on, whichever have joined it.

    Raises:
        ScanError: It cannot be read.
    """
    for files in _earlier_results(job):
        if files.stored and files.has_decision and files.stored.spine.scan.series and not job.series:
            with suppress(ScanError):
                return read_scan(job.source, modality=job.modality, series=files.stored.spine.scan.series)
    return read_scan(job.source, modality=job.modality, series=job.series)


def run_job(job: Job, locator: Locator, scan: Scan | None = None) -> JobResult:
    """Do a job.

    Args:
        job: The job.
        locator: Finds the spine, unless a corrected result for this very scan is kept.
        scan: From `read_job`, if the caller has read it already.

    Raises:
        SpinemarkError: The scan or the labels cannot be read, or the files cannot be written.
    """
    scan = scan or read_job(job)
    check_possible(job.options, scan)
    record, destination = ScanRecord.of(scan), job.destination
    earlier = _earlier_results(job)
    decided = next((files for files in earlier if files.has_decision), None)
    previous = decided or next(iter(earlier), None)
    stored = previous.stored if previous else None

    if decided and stored and stored.spine.scan.fingerprint == record.fingerprint:
        spine = stored.spine if stored.edited else _renamed(stored.spine, record.name)
    else:
        is_series_fixed = bool(decided and stored and is_same_acquisition(stored.spine.scan, record))
        scan, spine = _locate(job, scan, locator, is_series_fixed)
        spine = carry_decision(stored.spine, spine) if stored else spine
    is_same_series = stored is not None and is_same_acquisition(stored.spine.scan, spine.scan)
    if decided and decided.stem == job.own_stem and is_same_series:
        destination = replace(destination, stem=decided.stem, is_exact=True)

    labels = None
    if job.options.labels:
        labels = read_labels_to_audit(spine, Path(job.options.labels), job.options.scheme)
    spine, written = update(
        spine, destination, job.options, Sources(scan, labels=labels, models=locator.models)
    )
    stem_notes = written.notes[:1] if written.stem != destination.stem else ()
    written = replace(written, notes=(*scan.source.notes, *written.notes))
    return JobResult(spine, written, (*scan.source.notes, *stem_notes), labels)


def _earlier_results(job: Job) -> list[ResultFiles]:
    """The job's own first."""
    stems = filter(None, (job.own_stem, job.other_stem))
    results = [ResultFiles.at(job.destination.folder, stem) for stem in stems]
    for files in results:
        if files.has_decision and files.is_in_the_way(RESULT):
            # A slip in editing a corrected result must not cost the correction.
            load_result(files.path(RESULT))  # Raises, with the cause.
    return [files for files in results if files.stored]


def _renamed(spine: Spine, scan_name: str | None) -> Spine:
    """A kept result, under the name that its input has now."""
    observations = replace(spine.observations, scan=replace(spine.scan, name=scan_name))
    return replace(spine, observations=observations)


def _locate(job: Job, scan: Scan, locator: Locator, is_series_fixed: bool) -> tuple[Scan, Spine]:
    """The scan with its spine or, if it lacks a level to extract, the study's series that does better."""

    def shortfall(spine: Spine) -> list[int]:
        return [rank_in(spine, selection) for selection in job.options.extract]

    spine = locator.locate(scan, anchors=job.anchors)
    may_switch = not (job.series or job.anchors or is_series_fixed)
    for series in scan.source.dicom.others if scan.source.dicom and may_switch else ():
        if not any(shortfall(spine)):
            break
        with suppress(ScanError):
            other_scan = read_scan(job.source, modality=job.modality, series=series)
            other_spine = locator.locate(other_scan)
            if shortfall(other_spine) < shortfall(spine):
                scan, spine = other_scan, other_spine
    return scan, spine
