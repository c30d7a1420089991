"""Writing a result's files as one set, without replacing anything that is not ours."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from spinemark.errors import OutputError
from spinemark.files import whole_file
from spinemark.measures.slices import extract as extracted
from spinemark.measures.slices import parse_range
from spinemark.scan import Scan
from spinemark.spine import Point, Spine
from spinemark.writing.formats import BY_SUFFIX, FORMATS, check_formats
from spinemark.writing.result import load_result
from spinemark.writing.seal import Seal, sealed
from spinemark.writing.stems import free_stem, sealed_files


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

    free, cause = free_stem(folder, stem, [key for key in contents if contents[key]], seal, taken)
    notes = [f"{cause}, so the new files are named {free}."] if cause else []
    ours = sealed_files(folder, free)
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
    for suffix, old in sealed_files(json_path.parent, json_path.stem).items():
        path = json_path.with_name(json_path.stem + suffix)
        if suffix == ".json" or old.scan != seal.scan:
            continue
        if old.edited:
            notes.append(f"{path.name} has been edited, so it is left as it is, with the old names.")
        elif suffix in BY_SUFFIX:
            files[path] = BY_SUFFIX[suffix].encode(spine, seal, path)
        elif _bodies(_ends(suffix), spine) != _bodies(_ends(suffix), before):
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
    if suffix in BY_SUFFIX:
        return BY_SUFFIX[suffix].encode(spine, seal, scan)
    if not all(end in spine for end in _ends(suffix)):
        return None
    from spinemark.writing.volumes import encode_nifti

    part = extracted(spine, scan, "-".join(_ends(suffix)))
    return encode_nifti(part.voxels, part.grid, spine, seal)


def _ends(extract_suffix: str) -> tuple[str, ...]:
    return parse_range(extract_suffix.removeprefix("_").removesuffix(".nii.gz"))


def _bodies(levels: Iterable[str], spine: Spine) -> list[Point | None]:
    return [spine[level].center if level in spine else None for level in levels]


def _not_in_view(suffix: str, spine: Spine) -> str:
    missing = [end for end in dict.fromkeys(_ends(suffix)) if end not in spine]
    named = f"the levels found are {', '.join(spine.levels)}" if spine.levels else "no level is named"
    verb = "is" if len(missing) == 1 else "are"
    return (
        f"{'-'.join(_ends(suffix))} was not extracted: {' and '.join(missing)} {verb} not in view; {named}."
    )


def _commit(files: Mapping[Path, bytes | None], last: Path) -> tuple[Path, ...]:
    """Write all the files before any takes its name, and name `last` last. None removes a file."""
    contents = {path: content for path, content in files.items() if content is not None}
    new = [path for path in contents if not os.path.lexists(path)]
    try:
        with ExitStack() as stack:
            for path in sorted(contents, key=lambda path: path != last):  # The stack unwinds in reverse.
                stack.enter_context(whole_file(path)).write_bytes(sealed(contents[path]))
            for path in files.keys() - contents.keys():
                path.unlink(missing_ok=True)
    except OutputError:
        for path in filter(os.path.lexists, new):
            path.unlink()
        raise
    return tuple(contents)
