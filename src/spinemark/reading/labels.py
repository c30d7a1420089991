"""Reading label files of every format, as vertebral body centres in LPS millimetres."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spinemark.core.anatomy import parse_level
from spinemark.core.labels import LabelledDisc, LabelledVertebra, Labels
from spinemark.core.scan import Grid
from spinemark.core.spine import Status
from spinemark.errors import LabelError, UsageError
from spinemark.reading.documents import read_json, read_text
from spinemark.reading.fcsv import as_markups
from spinemark.reading.masks import read_mask
from spinemark.reading.names import VOLUME_SUFFIXES, has_suffix
from spinemark.reading.points import from_lml, from_markups, from_verse, parse_objects, parse_point


class _UncheckedLabels(NamedTuple):
    """The fields of `Labels`, not yet checked."""

    vertebrae: list[LabelledVertebra]
    discs: tuple[LabelledDisc, ...] = ()
    complete: bool = False
    unnamed: tuple[LabelledVertebra, ...] = ()


def read_labels(path: Path | str, grid: Grid, scheme: str | None = None) -> Labels:
    """Read a scan's reference labels.

    Args:
        path: A spinemark label file or result, VerSe or SPINEPS centroids, 3D Slicer markups, an `.lml` file,
            a mask, or a folder of masks.
        grid: The grid of the scan's file, for formats that store voxel indices.
        scheme: A mask's numbering scheme, such as "verse".

    Raises:
        LabelError: The file is missing or invalid, or its labels are inconsistent.
    """
    path = Path(path)
    parts = _read_unchecked(path, grid, scheme)
    with _errors_prefixed_with(path):
        return Labels(tuple(parts.vertebrae), parts.discs, parts.complete, parts.unnamed)


def read_points(path: Path | str, grid: Grid, scheme: str | None = None) -> list[LabelledVertebra]:
    """Read the vertebrae like `read_labels`, but allow two of them to have the same level."""
    return _read_unchecked(Path(path), grid, scheme).vertebrae


def is_mask(path: Path) -> bool:
    """Whether a path is a label image or a folder of them, and not a file of points."""
    return path.is_dir() or (path.exists() and has_suffix(path, VOLUME_SUFFIXES))


@contextmanager
def _errors_prefixed_with(path: Path) -> Iterator[None]:
    try:
        yield
    except (LabelError, UsageError) as error:
        raise LabelError(f"{path}: {error}") from error


def _read_unchecked(path: Path, grid: Grid, scheme: str | None) -> _UncheckedLabels:
    if not path.exists():
        raise LabelError(f"{path} does not exist.")
    if is_mask(path):
        from spinemark.reading.bodies import body_centers

        return _UncheckedLabels(body_centers(read_mask(path, scheme)))
    if has_suffix(path, ".lml"):
        text = read_text(path)
        with _errors_prefixed_with(path):
            return _UncheckedLabels(from_lml(text, grid))
    if has_suffix(path, ".fcsv"):
        text = read_text(path)
        with _errors_prefixed_with(path):
            return _UncheckedLabels(from_markups(as_markups(text)))
    if not has_suffix(path, ".json"):
        raise LabelError(f"{path} is not a label format that spinemark reads: JSON, .fcsv, .lml or a mask.")
    document = read_json(path)
    with _errors_prefixed_with(path):
        match document:
            case {"vertebrae": _, "status": str(status)} if status.strip().lower() == Status.REJECTED:
                raise LabelError("It is a rejected result. Correct and accept it, or leave it out.")
            case {"vertebrae": _}:
                return _from_spinemark_json(document)
            case {"markups": _}:
                return _UncheckedLabels(from_markups(document))
            case list():
                return _UncheckedLabels(from_verse(document, grid))
        raise LabelError("It is not a label file: it holds no vertebrae, VerSe centroids or Slicer markups.")


def _from_spinemark_json(document: dict[str, Any]) -> _UncheckedLabels:
    """Parse a label file or a result.

    A result has no "complete" key: it is complete if all bodies are named.
    """
    bodies = parse_objects(document["vertebrae"], '"vertebrae"')
    vertebrae = [_parse_vertebra(body) for body in bodies if body.get("level", "") is not None]
    unnamed = [
        body | {"level": body["about"]}
        for body in bodies
        if body.get("level", "") is None and body.get("about")
    ]
    discs = tuple(_parse_disc(disc) for disc in parse_objects(document.get("discs") or [], '"discs"'))
    complete = _parse_flag(document, "complete", len(vertebrae) == len(bodies))
    return _UncheckedLabels(vertebrae, discs, complete, tuple(map(_parse_vertebra, unnamed)))


def _parse_vertebra(body: dict[str, Any]) -> LabelledVertebra:
    if "level" not in body:
        raise LabelError('A vertebra has no "level".')
    level = parse_level(str(body["level"]))
    outline = body.get("outline") or {}
    if not isinstance(outline, dict):
        raise LabelError(f'The "outline" of {level} should hold "sagittal" points.')
    return LabelledVertebra(
        level,
        parse_point(body.get("center"), f'The "center" of {level}'),
        _parse_flag(body, "approximate", False),
        _parse_points(body.get("corners"), 4, f'The "corners" of {level}'),
        _parse_points(outline.get("sagittal"), 6, f"The sagittal outline of {level}"),
        _parse_points(outline.get("coronal"), 4, f"The coronal outline of {level}"),
    )


def _parse_points(value: Any, count: int, what: str) -> np.ndarray | None:
    if value is None:
        return None
    if not isinstance(value, list) or len(value) != count:
        raise LabelError(f"{what} should be {count} points.")
    return np.array([parse_point(point, f"{what}: a point") for point in value])


def _parse_disc(disc: dict[str, Any]) -> LabelledDisc:
    levels = str(disc.get("level")).split("-")
    if len(levels) != 2:
        raise LabelError(f"{disc.get('level')!r:.20} is not the name of a disc, such as L4-L5.")
    name = "-".join(map(parse_level, levels))
    key = "posterior" if disc.get("center") is None and "posterior" in disc else "center"
    return LabelledDisc(name, parse_point(disc.get(key), f'The "{key}" of {name}'), key == "posterior")


def _parse_flag(holder: dict[str, Any], key: str, default: bool) -> bool:
    value = holder.get(key, default)
    if value not in (True, False):
        raise LabelError(f'"{key}" is neither true nor false.')
    return bool(value)
