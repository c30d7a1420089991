"""Label files of every format, as body centres in patient LPS millimetres."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from spinemark.anatomy import parse_level
from spinemark.errors import LabelError, UsageError
from spinemark.labels import LabelledDisc, LabelledVertebra, Labels
from spinemark.reading.documents import read_json, read_text
from spinemark.reading.masks import read_mask
from spinemark.reading.names import VOLUME_SUFFIXES, has_suffix
from spinemark.reading.points import from_lml, from_markups, from_verse, objects_of, point_of
from spinemark.scan import Grid

_Parts = tuple[list[LabelledVertebra], list[LabelledDisc], bool]
"""Vertebrae, discs, and whether every vertebra in view is among them."""


def read_labels(path: Path | str, grid: Grid, scheme: str | None = None) -> Labels:
    """Read the labels of the scan whose file has `grid`. A mask needs its `scheme`."""
    path = Path(path)
    vertebrae, discs, complete = _read(path, grid, scheme)
    with _naming(path):
        return Labels(tuple(vertebrae), tuple(discs), complete)


def read_points(path: Path | str, grid: Grid, scheme: str | None = None) -> list[LabelledVertebra]:
    """The vertebrae as the file has them, even where it gives two of them one name."""
    return _read(Path(path), grid, scheme)[0]


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (LabelError, UsageError) as error:
        raise LabelError(f"{path}: {error}") from error


def _read(path: Path, grid: Grid, scheme: str | None) -> _Parts:
    if not path.exists():
        raise LabelError(f"{path} does not exist.")
    if path.is_dir() or has_suffix(path, VOLUME_SUFFIXES):
        from spinemark.reading.bodies import body_centres

        return body_centres(read_mask(path, scheme)), [], False
    if has_suffix(path, ".lml"):
        text = read_text(path)
        with _naming(path):
            return from_lml(text, grid), [], False
    if not has_suffix(path, ".json"):
        raise LabelError(f"{path} is not a label format that spinemark reads: JSON, .lml or a mask.")
    document = read_json(path)
    with _naming(path):
        match document:
            case {"vertebrae": _}:
                return _from_own(document)
            case {"markups": _}:
                return from_markups(document), [], False
            case list():
                return from_verse(document, grid), [], False
        raise LabelError("It is not a label file: it holds no vertebrae, VerSe centroids or Slicer markups.")


def _from_own(document: dict[str, Any]) -> _Parts:
    """A label file or a result. A result does not say that it is complete, and is if every body is named."""
    bodies = objects_of(document["vertebrae"], '"vertebrae"')
    vertebrae = [_vertebra(body) for body in bodies if body.get("level", "") is not None]
    discs = [_disc(disc) for disc in objects_of(document.get("discs") or [], '"discs"')]
    return vertebrae, discs, _flag(document, "complete", len(vertebrae) == len(bodies))


def _vertebra(body: dict[str, Any]) -> LabelledVertebra:
    if "level" not in body:
        raise LabelError('A vertebra has no "level".')
    level = parse_level(str(body["level"]))
    center = point_of(body.get("center"), f'The "center" of {level}')
    corners = body.get("corners")
    if corners is not None:
        if not isinstance(corners, list) or len(corners) != 4:
            raise LabelError(f'The "corners" of {level} are not four points.')
        corners = np.array([point_of(corner, f"A corner of {level}") for corner in corners])
    return LabelledVertebra(level, center, _flag(body, "approximate", False), corners)


def _disc(disc: dict[str, Any]) -> LabelledDisc:
    levels = str(disc.get("level")).split("-")
    if len(levels) != 2:
        raise LabelError(f"{disc.get('level')!r:.20} is not the name of a disc, such as L4-L5.")
    name = "-".join(map(parse_level, levels))
    key = "posterior" if disc.get("center") is None and "posterior" in disc else "center"
    return LabelledDisc(name, point_of(disc.get(key), f'The "{key}" of {name}'), key == "posterior")


def _flag(holder: dict[str, Any], key: str, default: bool) -> bool:
    value = holder.get(key, default)
    if value not in (True, False):
        raise LabelError(f'"{key}" is neither true nor false.')
    return bool(value)
