"""Writing a result's files as one set, without replacing anything that is not ours."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from spinemark.anatomy import LEVELS
from spinemark.errors import OutputError
from spinemark.files import whole_file
from spinemark.measures.slices import extract as extracted
from spinemark.measures.slices import parse_range
from spinemark.scan import Scan
from spinemark.spine import Spine
from spinemark.writing.formats import FORMATS, check_formats
from spinemark.writing.result import load_result
from spinemark.writing.seal import Seal, sealed
from spinemark.writing.tables import encode_csv

_BY_SUFFIX = {form.suffix: form for form in FORMATS.values()}
_LEVEL = f"(?:{'|'.join(LEVELS)})"
_EXTRACT_SUFFIX = re.compile(rf"_({_LEVEL}(?:-{_LEVEL})?)\.nii\.gz")


@dataclass(frozen=True)
class Written:
    stem: str
    """The stem that the files got, which is not the one asked for if that was taken."""
    paths: tuple[Path, ...]
    notes: tuple[str, ...] = ()
    """Things to tell the user, as full sentences."""


def write_outputs(
    spine: Spine,
    scan: Scan,
    folder: str | os.PathLike[str],
    stem: str,
    formats: str | Iterable[str] = ("json", "png"),
    extract: Iterable[str] = (),
    *,
    taken: Collection[str] = (),
) -> Written:
    """Write `folder/<stem>.json` and the like, and the slices or ranges named in `extract`.

    If that would replace anything but our own uncorrected result for this scan, or if the stem is one of
    those `taken`, the files get another stem.
    """
    folder, seal = Path(folder), Seal.of(spine, scan.source.path)
    suffixes = [FORMATS[name].suffix for name in check_formats(formats, scan)]
    suffixes += [f"_{'-'.join(parse_range(levels))}.nii.gz" for levels in extract]
    contents = {suffix: _encode(suffix, spine, seal, scan) for suffix in suffixes}

    notes = []
    wanted = [suffix for suffix, content in contents.items() if content]
    others = (f"{stem}_spinemark{n if n > 1 else ''}" for n in itertools.count(1))
    for free in itertools.chain([stem], others):
        ours = _sealed_files(folder, free)
        obstacle = _obstacle(folder, free, wanted, ours, seal, encode_csv(replace(spine, vertebrae=()), seal))
        if free == stem:
            cause = obstacle or f"Another input is also called {stem}"
        if not obstacle and free not in taken:
            break
    if free != stem:
        notes.append(f"{cause}, so the new files are named {free}.")
    if any(old.scan != seal.scan for old in ours.values()):
        notes.append(f"The scan has changed since {free} was written, so that result is replaced.")

    # Files of an earlier run that were not asked for again must not contradict the new ones.
    stale = [suffix for suffix, old in ours.items() if old.result != seal.result and suffix not in contents]
    contents |= {suffix: _encode(suffix, spine, seal, scan) for suffix in stale}
    notes += [_not_in_view(suffix, spine) for suffix, content in contents.items() if not content]
    files = {folder / f"{free}{suffix}": data for suffix, data in contents.items() if data or suffix in ours}
    return Written(free, _commit(files, last=folder / f"{free}.json"), tuple(notes))


def rewrite_outputs(spine: Spine, json_path: str | os.PathLike[str]) -> Written:
    """Replace a result by its correction, and bring the files beside it into line, without the scan."""
    json_path = Path(json_path)
    before, found = load_result(json_path), Seal.read(json_path)
    seal = replace(Seal.of(spine), place=found.place) if found else Seal.of(spine)
    if before.scan.fingerprint != spine.scan.fingerprint:
        raise OutputError(f"{json_path} is the result of another scan, and was not replaced.")

    files: dict[Path, bytes | None] = {json_path: FORMATS["json"].encode(spine, seal, json_path)}
    notes = []
    for suffix, old in _sealed_files(json_path.parent, json_path.stem).items():
        path = json_path.with_name(json_path.stem + suffix)
        if suffix == ".json" or old.scan != seal.scan:
            continue
        if old.edited:
            notes.append(f"{path.name} has been edited, so it is left as it is, with the old names.")
        elif suffix in _BY_SUFFIX:
            files[path] = _BY_SUFFIX[suffix].encode(spine, seal, path)
        elif any(end not in spine or end not in before or spine[end].center != before[end].center
                 for end in _ends(suffix)):  # fmt: skip
            files[path] = None
            notes.append(
                f"{path.name} showed the wrong level and is removed. "
                f"To cut it again, run locate with --anchor and --extract {'-'.join(_ends(suffix))}."
            )
        else:
            files[path] = seal.put_on(path.read_bytes())
        if path in files and suffix == FORMATS["sr"].suffix:
            notes.append(f"{path.name} is a new DICOM object: send it wherever the old one went.")
    return Written(json_path.stem, _commit(files, last=json_path), tuple(notes))


def _encode(suffix: str, spine: Spine, seal: Seal, scan: Scan) -> bytes | None:
    """The content of one file. None for an extract that is not in view."""
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix].encode(spine, seal, scan)
    if not all(end in spine for end in _ends(suffix)):
        return None
    from spinemark.writing.volumes import encode_nifti

    part = extracted(spine, scan, "-".join(_ends(suffix)))
    return encode_nifti(part.voxels, part.grid, spine, seal)


def _ends(extract_suffix: str) -> tuple[str, ...]:
    return parse_range(extract_suffix.removeprefix("_").removesuffix(".nii.gz"))


def _not_in_view(suffix: str, spine: Spine) -> str:
    missing = [end for end in dict.fromkeys(_ends(suffix)) if end not in spine]
    named = f"the levels found are {', '.join(spine.levels)}" if spine.levels else "no level is named"
    verb = "is" if len(missing) == 1 else "are"
    return (
        f"{'-'.join(_ends(suffix))} was not extracted: {' and '.join(missing)} {verb} not in view; {named}."
    )


def _sealed_files(folder: Path, stem: str) -> dict[str, Seal]:
    """The seals of our files with this stem, by suffix."""
    try:
        names = os.listdir(folder)  # noqa: PTH208 (a cohort's folder is large, and Path objects are slow)
    except OSError:
        return {}
    rests = sorted(name.removeprefix(stem) for name in names if name.startswith(stem))
    suffixes = [*_BY_SUFFIX, *filter(_EXTRACT_SUFFIX.fullmatch, rests)]
    return {suffix: seal for suffix in suffixes if (seal := Seal.read(folder / f"{stem}{suffix}"))}


def _obstacle(
    folder: Path, stem: str, wanted: list[str], ours: Mapping[str, Seal], seal: Seal, empty_table: bytes
) -> str | None:
    """Why the files cannot have this stem."""
    for suffix, old in ours.items():
        if not seal.may_replace(old):
            kind = "has been edited" if old.edited else "is a corrected result"
            return f"{stem}{suffix} {kind if old.edited or old.corrected else 'belongs to another scan'}"
    for suffix in wanted:
        path = folder / f"{stem}{suffix}"
        if suffix not in ours and os.path.lexists(path) and not _holds(path, empty_table):
            return f"{path.name} is there already and is not a spinemark result"
    return None


def _holds(path: Path, content: bytes) -> bool:
    """For our table of no vertebrae, which has no row to carry a seal."""
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _commit(files: Mapping[Path, bytes | None], last: Path) -> tuple[Path, ...]:
    """Write all the files before any takes its name, and name `last` last. None removes a file."""
    contents = {path: content for path, content in files.items() if content is not None}
    with ExitStack() as stack:
        for path in sorted(contents, key=lambda path: path != last):  # The stack unwinds in reverse.
            stack.enter_context(whole_file(path)).write_bytes(sealed(contents[path]))
        for path in files.keys() - contents.keys():
            path.unlink(missing_ok=True)
    return tuple(contents)
