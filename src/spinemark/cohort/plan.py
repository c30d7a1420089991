"""Which scans are due, and where the outputs of new ones go."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from spinemark.cohort.inputs import Input
from spinemark.cohort.journal import Record
from spinemark.cohort.overview import OVERVIEW_FILES
from spinemark.cohort.settings import Settings
from spinemark.cohort.versions import version_of
from spinemark.errors import LabelError
from spinemark.writing.result import load_result


def plan(
    scans: Sequence[Input], known: Mapping[str, Record], settings: Settings, folder: Path
) -> list[Record]:
    """A record for each scan, in order, and then those of the scans that have gone, which may come back."""
    taken = {record.stem.casefold() for record in known.values()} | {
        Path(name).stem for name in OVERVIEW_FILES
    }
    records = {}
    for scan in scans:
        record = known.get(scan.name) or Record(scan.name, _take_stem(scan.stem, taken))
        if _is_current(record, scan, settings, folder):
            records[scan.name] = replace(record, state="done", source=str(scan.path))
        else:
            records[scan.name] = replace(record, state="due")
    return [*records.values(), *(replace(known[name], state="gone") for name in known if name not in records)]


def _take_stem(wish: str, taken: set[str]) -> str:
    """Letter case is ignored, as some file systems ignore it."""
    stems = itertools.chain([wish], (f"{wish}_{n}" for n in itertools.count(2)))
    stem = next(stem for stem in stems if stem.casefold() not in taken)
    taken.add(stem.casefold())
    return stem


def _is_current(record: Record, scan: Input, settings: Settings, folder: Path) -> bool:
    same = record.signature == scan.signature and record.options == settings.options_for(scan)
    if record.error or not same or record.model not in settings.digests.values():
        return False
    # A scan may have moved. But if it is still where it was, this is another of the same size and time.
    if record.source != str(scan.path) and os.path.lexists(record.source):
        return False
    try:
        spine = load_result(folder / record.result)
    except LabelError:
        return False
    # A correction needs no work, except that the slice through L3 is now another slice.
    if version_of(spine) != record.version and (settings.extract or not spine.corrections):
        return False
    return all((folder / name).exists() for name in record.files)
