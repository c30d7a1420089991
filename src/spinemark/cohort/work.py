"""One scan, as a worker does it."""

import functools
import traceback
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from spinemark.cohort.inputs import Input
from spinemark.cohort.journal import Record
from spinemark.cohort.settings import Settings
from spinemark.cohort.versions import version_of
from spinemark.errors import LabelError, ModelError, SpinemarkError
from spinemark.locator import Locator
from spinemark.reading import read_scan
from spinemark.spine import Spine
from spinemark.writing import check_formats, write_outputs
from spinemark.writing.result import load_result
from spinemark.writing.seal import Seal


@dataclass(frozen=True)
class Job:
    scan: Input
    record: Record
    settings: Settings
    folder: Path

    def failed(self, cause: object) -> Record:
        return replace(self.record, state="done", error=str(cause))


def process(job: Job) -> Record:
    """The scan's new record, whatever goes wrong."""
    try:
        return _process(job)
    except SpinemarkError as error:
        return job.failed(error)
    except MemoryError:
        return job.failed("There was not enough memory. Try fewer workers.")
    except Exception as error:
        # Not its message, which may quote a header.
        place = traceback.extract_tb(error.__traceback__)[-1]
        return job.failed(f"Unexpected {type(error).__name__} in {place.name}. Run locate on it to see more.")


def _process(job: Job) -> Record:
    settings, options = job.settings, job.settings.options_for(job.scan)
    scan = read_scan(job.scan.source, modality=options["modality"], series=options["series"])
    check_formats(options["formats"], scan)
    spine = _locator(settings).locate(scan)
    if spine.model not in settings.digests.values():
        raise ModelError("The worker's model is not the one that the batch started with.")
    record = replace(job.record, state="done", error="", options=options, model=spine.model)
    record = replace(record, source=str(job.scan.path), signature=job.scan.signature)

    stem, notes = job.folder / record.stem, list(scan.source.notes)
    result, corrected, by_hand = _correction_of(spine, [record.result, f"{record.stem}.json"], job.folder)
    if corrected is not None:
        if (corrected.method, corrected.model) != (spine.method, spine.model):
            notes.append("The corrected result is kept, though it was made with another model.")
        spine, stem = corrected, (job.folder / result).with_suffix("")
    if by_hand:
        files = [result]
        notes.append("The result was edited by hand, so its other files are left as they are.")
    else:
        written = write_outputs(spine, scan, stem.parent, stem.name, options["formats"], settings.extract)
        files = [path.relative_to(job.folder).as_posix() for path in written.paths]
        result = stem.with_name(f"{written.stem}.json").relative_to(job.folder).as_posix()
        notes += written.notes
    return replace(record, result=result, files=files, notes=notes, version=version_of(spine))


@functools.lru_cache(maxsize=1)
def _locator(settings: Settings) -> Locator:
    return Locator(settings.method, settings.model, threads=1)


def _correction_of(spine: Spine, results: list[str], folder: Path) -> tuple[str, Spine | None, bool]:
    """The first of `results` that a user has corrected for these very voxels, and whether by hand."""
    for result in results:
        seal = Seal.read(folder / result)
        if seal and (seal.corrected or seal.edited):
            with suppress(LabelError):
                corrected = load_result(folder / result)
                if corrected.scan.fingerprint == spine.scan.fingerprint:
                    return result, corrected, seal.edited
    return "", None, False
