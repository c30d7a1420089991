"""Running a cohort, or what is left of it."""

import json
import logging
import os
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import locket

from spinemark import __version__
from spinemark.cohort.review.overview import RUN, SCANS, check_overview, write_overview
from spinemark.cohort.running.exclusions import Exclusions
from spinemark.cohort.running.identifiers import with_identifiers
from spinemark.cohort.running.inputs import Input, list_audited, list_inputs
from spinemark.cohort.running.journal import SERVICE_LOCK, Journal, Record
from spinemark.cohort.running.plan import plan_run
from spinemark.cohort.running.preview import preview
from spinemark.cohort.running.settings import Settings, check_timeout
from spinemark.cohort.running.tasks import Task, keys_of, process, stems_after
from spinemark.cohort.workers import pool
from spinemark.errors import OutputError
from spinemark.measures.selections import ALL
from spinemark.pipeline.carrying import ScanIdentity
from spinemark.pipeline.models import ModelSources
from spinemark.storage.store import Store
from spinemark.writing.options import OutputOptions
from spinemark.writing.registry import DICOM_FORMATS

log = logging.getLogger(__name__)

Progress = Callable[[int, int], None]
_SERVICE_FOLDER = "{} is the folder of `spinemark serve`. Give the batch another."


@dataclass(frozen=True)
class Summary:
    """What a run came to."""

    scans: list[dict[str, Any]]
    """The rows of `scans.csv`, or those of a dry run."""
    processed: int
    """How many scans this run worked on. The others were up to date."""


@dataclass(frozen=True)
class _Workers:
    """Where the tasks run."""

    count: int | None
    scheduler: str | None
    timeout_s: float

    def run_calls(self, tasks: list[Task]) -> Generator[tuple[Task, Any], None, None]:
        if self.scheduler is None:
            return pool.run_calls(process, tasks, workers=self.count, timeout_s=self.timeout_s)
        from spinemark.cohort.workers import cluster  # Importing Dask takes longer than a small cohort.

        return cluster.run_calls(
            process, tasks, workers=self.count, scheduler=self.scheduler, timeout_s=self.timeout_s
        )


def run_batch(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    method: str | None = None,
    model: ModelSources = None,
    modality: str | None = None,
    formats: str | Iterable[str] = ("json", "png"),
    extract: str | Iterable[str] = (),
    aligned: str | Iterable[str] = (),
    keep_ids: bool = False,
    exclude: str | Iterable[str] = (),
    dry_run: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout_s: float = 600,
    progress: Progress = lambda done, total: None,
) -> Summary:
    """Run every scan of a cohort that is not up to date, and write the tables and the review page.

    Args:
        source: A folder of volumes and DICOM studies, or a CSV manifest.
        output: The output folder.
        method: As for `Locator`.
        model: Likewise.
        modality: `ct` or `mr` for every scan, in place of detecting it.
        formats: As for `write_outputs`. `json` is always written.
        extract: Likewise.
        aligned: Likewise.
        keep_ids: Put the patient's and the study's IDs, and DICOM UIDs, into the tables.
        exclude: Shell patterns, such as `*_dose.nrrd`, for the files, folders or manifest rows to leave out.
        dry_run: Write nothing, and only say what would be done.
        workers: How many scans to run at once. By default, one for each core.
        scheduler: The address of a Dask scheduler, in place of this machine.
        timeout_s: Give up on a scan that takes longer.
        progress: Called with the number of scans done and the number in all.

    Returns:
        The rows of `scans.csv`. A scan that fails costs its own row, and raises nothing.
        A dry run's rows have only `scan`, `reasons` and a `status`: `pending`, `up_to_date`, `skipped`,
        `unreadable` or `left_out`.

    Raises:
        UsageError: An option is wrong.
        ScanError: The source holds no scans.
        OutputError: The folder is in use, is a service's, or holds a table that is not ours to replace.
    """
    source, folder = Path(source), Path(output).absolute()
    check_timeout(timeout_s)
    outputs = OutputOptions.checked(formats, extract, aligned)
    settings = Settings.checked(method, model, modality, outputs, keep_ids)
    exclusions = Exclusions(exclude)
    settings = replace(settings, exclude=exclusions.patterns)
    inputs = list_inputs(source, folder, exclusions, save_cache=not dry_run)
    _check_dicom_formats(inputs.scans, outputs)
    if dry_run:
        records = Journal.records_in(folder)
        _refuse_served_records(records, folder)
        return Summary(preview(inputs, records, settings, folder, progress), 0)
    return _run(source, inputs.scans, folder, settings, _Workers(workers, scheduler, timeout_s), progress)


def run_audit(
    manifest: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    scheme: str | None = None,
    method: str | None = None,
    model: ModelSources = None,
    modality: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout_s: float = 600,
    progress: Progress = lambda done, total: None,
) -> Summary:
    """Run a cohort, and check each row's mask or labels against our result.

    `scheme` says how the masks are numbered. The other arguments and the errors are those of `run_batch`.

    Returns:
        The rows of `scans.csv`, with the cells of `audit.csv` too.
    """
    source, folder = Path(manifest), Path(output).absolute()
    check_timeout(timeout_s)
    settings = Settings.checked(method, model, modality, OutputOptions())
    scans = list_audited(source, scheme)
    return _run(source, scans, folder, settings, _Workers(workers, scheduler, timeout_s), progress)


def _run(
    source: Path, scans: list[Input], folder: Path, settings: Settings, workers: _Workers, progress: Progress
) -> Summary:
    is_audit = any(scan.labels for scan in scans)
    with Store.open(folder, wait_s=0) as store:
        journal = Journal(store)
        _refuse_service_folder(journal)
        check_overview(journal, is_audit)
        journal.listing.write({RUN: _run_record(source, settings, workers.timeout_s)})
        processed: set[str] = set()
        try:
            identified = _run_round(scans, journal, settings, workers, progress, {}, processed)
            if identified:
                _run_round(scans, journal, settings, workers, progress, identified, processed)
        finally:
            rows = write_overview(journal)
    names = {record.name for record in journal.cohort}
    if gone := sum(record.name not in names for record in journal.records.values()):
        log.warning(
            f"Scans no longer in {source}: {gone}. Their files are kept, but the tables leave them out."
        )
    copies = sum(bool(row.get("duplicate_of")) for row in rows)
    if copies and not is_audit:  # An audit lists a scan once for each of its masks.
        log.warning(f"Scans that repeat an earlier one: {copies}. See the column duplicate_of in {SCANS}.")
    _warn_of_missing_levels(rows, settings.outputs)
    return Summary(rows, len(processed))


def _run_round(
    scans: list[Input],
    journal: Journal,
    settings: Settings,
    workers: _Workers,
    progress: Progress,
    identified: dict[int, ScanIdentity],
    processed: set[str],
) -> dict[int, ScanIdentity]:
    """Run what is due, and add its names to `processed`.

    Returns:
        The inputs that turned out to be, or no longer to be, a scan that a user has decided on. They are left
        for a second round, which is planned with their identities.
    """
    plan = plan_run(scans, list(journal.records.values()), settings, journal.folder, identified)
    journal.restart(plan.records)
    stems, watched = sorted(journal.records), None if identified else keys_of(plan.decided)
    tasks = [
        Task(scan, record, settings, journal.folder, stems_after(record.stem, stems), watched)
        for scan, record in zip(scans, journal.cohort, strict=True)
        if record.state == "due"
    ]
    if not tasks:
        return {}
    places = {scan.name: n for n, scan in enumerate(scans)}
    deferred, done = {}, len(scans) - len(tasks)
    progress(done, len(scans))
    with closing(workers.run_calls(tasks)) as outcomes:
        for task, outcome in outcomes:
            if isinstance(outcome, ScanIdentity):
                deferred[places[task.scan.name]] = outcome
                continue
            record = outcome if isinstance(outcome, Record) else task.failed(outcome)
            journal.add(with_identifiers(record, task.scan, settings.keep_ids))
            processed.add(task.scan.name)
            done += 1
            progress(done, len(scans))
    return deferred


def _refuse_service_folder(journal: Journal) -> None:
    """A batch's tables hold its inputs alone, so every received study would leave them."""
    _refuse_served_records(journal.records.values(), journal.folder)
    lock = journal.folder / SERVICE_LOCK
    try:
        if lock.exists():
            with locket.lock_file(lock, timeout=0):
                pass
    except locket.LockError as error:
        raise OutputError(_SERVICE_FOLDER.format(journal.folder)) from error


def _refuse_served_records(records: Iterable[Record], folder: Path) -> None:
    if any(record.was_received for record in records):
        raise OutputError(_SERVICE_FOLDER.format(folder))


def _check_dicom_formats(scans: list[Input], outputs: OutputOptions) -> None:
    volumes = sum(not scan.is_dicom for scan in scans)
    if volumes == len(scans):
        outputs.refuse_dicom_formats("none of these scans is")
    if volumes and (names := " or ".join(name for name in outputs.formats if name in DICOM_FORMATS)):
        log.warning(f"Only DICOM scans get {names}, so {volumes} of the {len(scans)} go without.")


def _warn_of_missing_levels(rows: list[dict[str, Any]], outputs: OutputOptions) -> None:
    found = [set(row["levels"].split()) for row in rows if "levels" in row and row["status"] != "rejected"]
    for selection in outputs.extract:
        choices = [set(choice.split("-")) for choice in selection.split("|")]
        lacking = sum(not any(ends <= levels for ends in choices) for levels in found)
        if lacking and selection != ALL:
            log.warning(f"{selection} is not in view in {lacking} of the scans: see the notes in {SCANS}.")


def _run_record(source: Path, settings: Settings, timeout_s: float) -> bytes:
    """The content of `run.json`."""
    run = {
        "spinemark": __version__,
        "input": source.absolute(),
        "method": settings.method,
        "model": settings.own_models[0] if len(settings.own_models) == 1 else settings.own_models or None,
        "digests": {modality: digests["detector"] for modality, digests in settings.digests.items()},
        "models": settings.digests,
        "modality": settings.modality,
        "formats": settings.outputs.formats,
        "extract": settings.outputs.extract,
        "aligned": settings.outputs.aligned,
        "keep_ids": settings.keep_ids,
        "exclude": settings.exclude,
        "timeout_s": timeout_s,
    }
    return f"{json.dumps(run, indent=2, default=str)}\n".encode()
