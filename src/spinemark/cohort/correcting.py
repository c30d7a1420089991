"""Correcting a result on disk: its own files follow, and so do the tables and the page of its cohort."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from spinemark.cohort.review.overview import RUN, SCANS, open_cohort
from spinemark.cohort.running.journal import Journal, Record
from spinemark.core.files import STATE
from spinemark.core.spine import Spine
from spinemark.errors import LabelError, UsageError
from spinemark.pipeline.corrections import renumber
from spinemark.pipeline.models import ModelSet, ModelSources
from spinemark.pipeline.sources import Sources
from spinemark.pipeline.update import Destination, check_possible, update
from spinemark.reading.own_scan import read_own_scan
from spinemark.reading.tables import read_table
from spinemark.storage.outbox import announce
from spinemark.storage.result_files import ResultFiles
from spinemark.storage.store import Store
from spinemark.writing import Written
from spinemark.writing.options import OutputOptions
from spinemark.writing.registry import RESULT
from spinemark.writing.result import load_result


def renumber_file(
    path: str | os.PathLike[str],
    changes: Mapping[str, str] | None = None,
    *,
    scan: object = None,
    model: ModelSources = None,
    formats: str | Iterable[str] | None = None,
    extract: str | Iterable[str] = (),
    aligned: str | Iterable[str] = (),
    **edits: Any,
) -> tuple[Spine, Written]:
    """Correct a result file, and bring its other files, and its cohort's tables and page, up to date.

    Args:
        path: The result's JSON file.
        changes: As for `renumber`.
        scan: The result's own scan, if it is no longer where it was read. It is needed only to measure a body
            that is placed, to cut an extract again, and for more outputs.
        model: As for `renumber`.
        formats: More outputs to write, as for `write_outputs`.
        extract: More slices or ranges to cut, likewise.
        aligned: More crops, likewise.
        **edits: The other keywords of `renumber`.

    Returns:
        The corrected result, and what was written.

    Raises:
        LabelError: The file is no result.
        UsageError: The arguments do not go together, or an output is asked for and the scan cannot be found.
        CorrectionError: No spine fits the edits, or the scan is another.
        OutputError: The folder cannot be written, or stays locked.
    """
    path, options = Path(path), OutputOptions.checked(formats, extract, aligned)
    # Before the lock, so that a wrong path or scan leaves nothing behind and keeps nobody waiting.
    before = load_result(path)
    if not path.name.endswith(RESULT):
        raise LabelError(f"{path} must end in {RESULT} to be corrected.")
    folder, stem, record = place_of(path)
    sources = sources_for(record)
    sources.models = ModelSet(own=model) if model else None
    if scan is not None:
        sources.scan = read_own_scan(before, scan)
    elif (options != OutputOptions() or model) and not sources.find_scan(
        before, ResultFiles.at(folder, stem)
    ):
        raise UsageError("The scan is no longer where it was read, so this needs --scan.")
    if sources.scan:
        check_possible(options, sources.scan)

    with open_cohort(folder) if record else Store.open(folder):
        spine = renumber(load_result(path), changes, scan=sources.scan, model=model, **edits)
        spine, written = save_correction(spine, folder, stem, record, sources, options)
    if record is None and (cohort := _cohort_without_journal(path.resolve())):
        note = (
            f"The tables and the page in {cohort} still show the old result, since its hidden folder "
            f"{STATE} is missing. Move them away, and run the batch again: it keeps every correction."
        )
        written = replace(written, notes=(*written.notes, note))
    return spine, written


def sources_for(record: Record | None) -> Sources:
    """Where a cohort last saw a scan. If the input has moved, only the cohort knows."""
    return Sources(scan_paths=[Path(record.root or record.source)] if record and record.source else [])


def save_correction(
    spine: Spine,
    folder: Path,
    stem: str,
    record: Record | None,
    sources: Sources,
    more: OutputOptions | None = None,
) -> tuple[Spine, Written]:
    """`update` for a corrected result, with all that its cohort asks of it. The caller holds the lock."""
    options = (record.output_options if record else OutputOptions()).joined_with(more or OutputOptions())
    updated = update(spine, Destination(folder, stem, is_exact=True, is_locked=True), options, sources)
    announce(folder, stem)
    return updated


def place_of(path: Path) -> tuple[Path, str, Record | None]:
    """A result's output folder, its stem there, and its record if that folder is a cohort's."""
    resolved = path.resolve()
    for folder in filter(Journal.is_in, resolved.parents):
        stem = resolved.relative_to(folder).as_posix().removesuffix(RESULT)
        records = Journal.records_in(folder)
        for record in sorted(records, key=lambda record: record.result_stem != stem):
            if stem in (record.result_stem, record.stem):
                return folder, stem, record
    return path.parent, path.name.removesuffix(RESULT), None


def _cohort_without_journal(result: Path) -> Path | None:
    """The folder of a cohort whose table lists a result, but which was copied without its hidden folder."""
    for folder in result.parents:
        if (folder / RUN).is_file() and not Journal.is_in(folder):
            with suppress(LabelError):
                listed = {row["result"].removeprefix("'") for row in read_table(folder / SCANS, ("result",))}
                if result.relative_to(folder).as_posix() in listed:
                    return folder
    return None
