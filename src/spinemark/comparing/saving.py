"""Writing a comparison into an output folder, beside each scan's own result."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from spinemark.cohort.review.overview import refresh_overview
from spinemark.comparing import encoding
from spinemark.comparing.comparison import Comparison
from spinemark.comparing.examinations import Examination
from spinemark.comparing.picture import encode_png
from spinemark.core.files import checksum
from spinemark.core.spine import Spine
from spinemark.errors import OutputError
from spinemark.pipeline.models import ModelSet
from spinemark.pipeline.sources import Sources
from spinemark.pipeline.update import Destination, check_possible, update
from spinemark.storage.listing import Listing
from spinemark.storage.outbox import announce
from spinemark.storage.result_files import ResultFiles
from spinemark.storage.store import Store
from spinemark.writing import Written
from spinemark.writing.options import OutputOptions
from spinemark.writing.registry import RESULT

_LONGEST_STEM_BYTES = 110
"""Two of them and a suffix stay within the 255 bytes of a file name."""


def save_comparison(
    comparison: Comparison,
    earlier: Examination,
    later: Examination,
    folder: Path,
    options: OutputOptions,
    models: ModelSet,
) -> Comparison:
    """Write both results and the comparison's own files, and return the comparison with what was written.

    Raises:
        UsageError: A format needs DICOM, and a scan is not.
        OutputError: The folder cannot be written, or a file that would be replaced is not ours.
    """
    for examination in (earlier, later):
        check_possible(options, examination.scan)
    taken = [later.stored.stem] if later.stored else []
    first = _save_result(comparison.earlier, earlier, folder, taken, options, models)
    if earlier.stored and earlier.stored == later.stored:  # A result that is compared with itself.
        second = first
    else:
        second = _save_result(comparison.later, later, folder, [first.stem], options, models)
    for each in {folder, *(side.stored.folder for side in (earlier, later) if side.stored)}:
        refresh_overview(each)

    stem = "_vs_".join(_shortened(Path(written.stem).name) for written in (first, second))
    transforms = [f"{stem}_{tag.replace('#', 'body')}.tfm" for tag in comparison.tags]
    contents = {
        f"{stem}.png": encode_png(comparison, earlier.scan, later.scan),
        f"{stem}.csv": encoding.encode_csv(comparison),
        **dict(zip(transforms, map(encoding.encode_transform, comparison.pairs), strict=True)),
        # Last, for a program that waits for it.
        f"{stem}.json": encoding.encode_json(
            comparison, (first.stem + RESULT, second.stem + RESULT), transforms
        ),
    }
    with Store.open(folder) as store:
        listing = Listing(store, f"compare-{checksum(stem.encode(errors='replace'))[:16]}")
        # A transform under a name that its vertebra no longer has would mislead.
        listing.write(dict.fromkeys(sorted(listing.names - contents.keys())) | contents)
    paths = (*first.paths, *second.paths, *(folder / name for name in contents))
    notes = (*earlier.scan.source.notes, *first.notes, *later.scan.source.notes, *second.notes)
    return replace(comparison, written=Written(stem, tuple(dict.fromkeys(paths)), notes))


def _save_result(
    spine: Spine,
    examination: Examination,
    folder: Path,
    taken: list[str],
    options: OutputOptions,
    models: ModelSet,
) -> Written:
    sources, read_from = Sources(examination.scan, models=models), examination.stored
    if read_from is None:
        return update(spine, Destination(folder, examination.stem, taken=taken), options, sources)[1]
    with Store.open(read_from.folder):
        if ResultFiles.at(read_from.folder, read_from.stem).stored != read_from.stored:
            raise OutputError(f"{read_from.path(RESULT)} has changed during the comparison. Run it again.")
        destination = Destination(read_from.folder, read_from.stem, is_exact=True, is_locked=True)
        written = update(spine, destination, options, sources)[1]
        announce(read_from.folder, read_from.stem)
    return written


def _shortened(stem: str) -> str:
    """A long stem, such as a DICOM UID, keeps its end, where two of them differ."""
    encoded = stem.encode(errors="replace")
    return (
        stem
        if len(encoded) <= _LONGEST_STEM_BYTES
        else encoded[-_LONGEST_STEM_BYTES:].decode(errors="ignore").lstrip(".")
    )
