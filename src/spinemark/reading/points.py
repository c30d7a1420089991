"""Other tools' point files: VerSe and SPINEPS centroids, Glocker et al.'s `.lml`, and 3D Slicer markups."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spinemark.core.anatomy import LEVELS, SACRAL
from spinemark.core.labels import LabelledVertebra
from spinemark.core.scan import LPS_TO_RAS, Grid
from spinemark.errors import LabelError, ScanError
from spinemark.reading.documents import read_json, read_text
from spinemark.reading.fcsv import as_markups
from spinemark.reading.names import has_suffix
from spinemark.reading.schemes import SCHEMES

_UNPLACED = ("undefined", "preview", "missing")
"""The states in which 3D Slicer stores a point that has no position."""
_LEVEL_IN_NAME = re.compile(r"(?<![A-Z0-9])([CTLS]|TH) ?0?(\d{1,2})(?![0-9])")
_AXIS_CODES = "RLAPIS"
_VERSE_COCCYX = 27
_SPINEPS_BODY = ("50", "Vertebra_Corpus", "49", "Vertebra_Corpus_border")
"""The keys under which SPINEPS stores the vertebral body's point, in order of preference."""
_MAX_COORDINATE = 1e6


@dataclass(frozen=True, eq=False)
class ControlPoint:
    """A placed point of a 3D Slicer point list."""

    label: str
    center_lps: np.ndarray
    description: str


def parse_point(value: Any, what: str) -> np.ndarray:
    """Parse a JSON list as a point, (3,).

    Raises:
        LabelError: It is not three finite numbers. The message starts with `what`.
    """
    is_numeric = isinstance(value, list) and all(type(number) in (int, float) for number in value)
    if not is_numeric or len(value) != 3 or not all(abs(number) < _MAX_COORDINATE for number in value):
        raise LabelError(f"{what} is not three finite numbers.")
    return np.array(value, float)


def parse_objects(value: Any, what: str) -> list[dict[str, Any]]:
    """Check that a JSON value is a list of objects, and return it.

    Raises:
        LabelError: It is not. The message starts with `what`.
    """
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise LabelError(f"{what} is not a list of objects.")
    return value


def from_verse(document: list[Any], grid: Grid) -> list[LabelledVertebra]:
    """Parse a VerSe or SPINEPS centroid file. The coccyx, and centroids with null or NaN, are skipped.

    Args:
        document: The file's JSON.
        grid: The scan's grid. Centroids are voxel indices after it is reoriented to the file's `direction`.

    Raises:
        LabelError: The file has no direction, or an entry is invalid.
    """
    entries = parse_objects(document, "The file")
    if not entries or "direction" not in entries[0]:
        raise LabelError(
            "It has no direction, like the VerSe 2019 and 2020 challenge files, whose axes cannot be told "
            "apart. Use the *_ctd.json files of the restructured VerSe release."
        )
    reoriented = _reoriented(grid, entries[0]["direction"])
    if str(entries[0].get("format")).strip().upper() == "POI":
        return _from_spineps(entries[1:], _spineps_grid(entries[0]) or reoriented)
    vertebrae = []
    for entry in entries[1:]:
        number, voxel = entry.get("label"), [entry.get(axis, "") for axis in "XYZ"]
        is_unplaced = any(
            index is None or (isinstance(index, float) and math.isnan(index)) for index in voxel
        )
        if number == _VERSE_COCCYX or is_unplaced:
            continue
        if type(number) not in (int, float) or number not in SCHEMES["verse"].levels:
            raise LabelError(f"{number!r:.20} is not the VerSe number of a vertebra.")
        level = SCHEMES["verse"].levels[int(number or 0)]
        vertebrae.append(
            LabelledVertebra(level, reoriented.to_lps(parse_point(voxel, f"The centroid of {level}")))
        )
    return vertebrae


def _from_spineps(entries: list[dict[str, Any]], grid: Grid) -> list[LabelledVertebra]:
    """Each vertebra has a point for each subregion, keyed by number or by name.

    Discs are skipped. So is the entry S1, whose point is the centre of the whole sacrum.
    """
    level_of_number = {str(number): level for number, level in SCHEMES["verse"].levels.items()}
    vertebrae = []
    for name, parts in (item for entry in entries for item in entry.items()):
        level = level_of_number.get(name, name.upper())
        if level in LEVELS and level not in SACRAL:
            (parts,) = parse_objects([parts], f"The entry of {level}")
            if body_key := next((key for key in _SPINEPS_BODY if key in parts), None):
                voxel = parse_point(parts[body_key], f"The body of {level}")
                vertebrae.append(LabelledVertebra(level, grid.to_lps(voxel)))
    if any(entries) and not vertebrae:
        raise LabelError("It has no point for the body of any vertebra.")
    return vertebrae


def _spineps_grid(header: dict[str, Any]) -> Grid | None:
    """The grid of SPINEPS's voxel indices, if the file states it (in RAS). It may differ from the scan's."""
    if not all(header.get(key) for key in ("zoom", "origin", "rotation")):
        return None
    rows = (
        header["rotation"]
        if isinstance(header["rotation"], list) and len(header["rotation"]) == 3
        else [None]
    )
    affine = np.eye(4)
    affine[:3, :3] = np.array([parse_point(row, "A row of its rotation") for row in rows])
    affine[:3, :3] *= parse_point(header["zoom"], "Its zoom")
    affine[:3, 3] = parse_point(header["origin"], "Its origin")
    try:
        return Grid((1, 1, 1), LPS_TO_RAS @ affine)
    except ScanError as error:
        raise LabelError("Its zoom and rotation give its voxels no volume.") from error


def _reoriented(grid: Grid, codes: Any) -> Grid:
    """The grid with its axes reordered and flipped to run towards `codes`, such as P, I, R."""
    from nibabel import orientations

    letters = [str(code).upper() for code in codes] if isinstance(codes, list | str) else []
    axes = [_AXIS_CODES.find(letter) // 2 if len(letter) == 1 else -1 for letter in letters]
    if sorted(axes) != [0, 1, 2]:
        raise LabelError("Its direction is not three axis codes, such as P, I, R.")
    target = orientations.axcodes2ornt(letters, tuple(zip(_AXIS_CODES[::2], _AXIS_CODES[1::2], strict=True)))
    transform = orientations.ornt_transform(orientations.io_orientation(grid.voxel_to_lps), target)
    shape = tuple(np.array(grid.shape)[np.argsort(transform[:, 0])])
    return Grid(shape, grid.voxel_to_lps @ orientations.inv_ornt_aff(transform, grid.shape))


def from_lml(text: str, grid: Grid) -> list[LabelledVertebra]:
    """Parse an `.lml` file.

    Args:
        text: The file's content. Each line has an ID, a name, and a position in millimetres along the array's
            axes from its first voxel.
        grid: The scan's grid.

    Raises:
        LabelError: A line is invalid.
    """
    vertebrae = []
    for number, line in enumerate(text.split("\n"), 1):
        cells = line.split()
        is_heading = number == 1 and not _LEVEL_IN_NAME.search(line.upper())
        if not cells or cells[0].startswith("#") or is_heading:
            continue
        try:
            level, position = level_in_label(cells[1]), [float(cell) for cell in cells[2:5]]
        except (IndexError, ValueError):
            level = None
        if level is None:
            raise LabelError(f"Line {number} is not an ID, a name like T11_center, and three numbers.")
        position_mm = parse_point(position, f"The position on line {number}")
        vertebrae.append(LabelledVertebra(level, grid.to_lps(position_mm / grid.spacing_mm)))
    return vertebrae


def from_markups(document: dict[str, Any]) -> list[LabelledVertebra]:
    """Parse 3D Slicer markups: each placed point whose label holds one level. Other points are skipped.

    Raises:
        LabelError: The markups are invalid, or there are points but none is labelled with a level.
    """
    vertebrae, other_labels = [], []
    for point in _placed_points(document):
        if level := level_in_label(point.label):
            vertebrae.append(LabelledVertebra(level, point.center_lps))
        elif not point.label.startswith("#"):
            other_labels.append(point.label)
    if other_labels and not vertebrae:
        raise LabelError(
            f"None of its points is named for a level, such as L4. The first is {other_labels[0]!r:.40}."
        )
    return vertebrae


def read_markups(path: Path) -> list[ControlPoint]:
    """Every placed point of a markups file, `.mrk.json` or `.fcsv`.

    Raises:
        LabelError: The file is not a markups file, or its points are not in patient millimetres.
    """
    is_fcsv = has_suffix(path, ".fcsv")
    content = read_text(path) if is_fcsv else read_json(path)
    try:
        document = as_markups(content) if is_fcsv else content
        if not isinstance(document, dict) or "markups" not in document:
            raise LabelError("It is not a markups file. Save the point list from 3D Slicer as .mrk.json.")
        return list(_placed_points(document))
    except LabelError as error:
        raise LabelError(f"{path}: {error}") from error


def _placed_points(document: dict[str, Any]) -> Iterator[ControlPoint]:
    for markup in parse_objects(document["markups"], '"markups"'):
        if markup.get("type", "Fiducial") != "Fiducial":
            continue
        system = str(markup.get("coordinateSystem", "LPS")).upper()
        if system not in ("LPS", "RAS") or markup.get("coordinateUnits") == "um":
            raise LabelError("Its points are not in LPS or RAS millimetres.")
        to_lps = np.array([-1, -1, 1] if system == "RAS" else [1, 1, 1])
        for point in parse_objects(markup.get("controlPoints", []), '"controlPoints"'):
            if str(point.get("positionStatus")).strip().lower() not in _UNPLACED:
                name = str(point.get("label", ""))
                center = to_lps * parse_point(point.get("position"), f"The position of {name!r:.40}")
                yield ControlPoint(name, center, str(point.get("description", "")))


def level_in_label(name: str) -> str | None:
    """The level in a name like `L4`, `Th7` or `T11_center`. A disc's name, `L4-L5` or `L4/5`, has none."""
    name = name.upper()
    levels = [f"{letter[0]}{number}" for letter, number in _LEVEL_IN_NAME.findall(name)]
    is_disc = "DISC" in name or re.search(r"\d[-/]\d", name)
    return levels[0] if len(levels) == 1 and levels[0] in LEVELS and not is_disc else None
