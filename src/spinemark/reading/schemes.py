"""The numbering schemes of masks, and checking that a mask fits the scheme that was named for it."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import scipy

from spinemark.core.anatomy import CERVICAL, LEVELS, LUMBAR, REGULAR_LEVELS, THORACIC, VERSE_NUMBERS
from spinemark.core.scan import Grid
from spinemark.errors import UsageError
from spinemark.reading.names import NIFTI_SUFFIXES, has_suffix


@dataclass(frozen=True)
class Scheme:
    """Which label value a tool or data set gives to each vertebra."""

    levels: Mapping[int, str]
    """The level of each value. Other values (discs, the canal, organs) are ignored."""
    sacrum: int | None = None
    """The value of the whole sacrum, if it has one apart from S1's."""
    companions: tuple[int, ...] = ()
    """The offsets that are added to a vertebra's value for its disc or endplate."""
    numbers_disc_above: bool = False
    """A vertebra's disc is the one above it, and not the one below."""

    def value_of(self, level: str) -> int | None:
        """A level's value, or None. A sacral level without one of its own gets the sacrum's, or S1's."""
        values = {name: value for value, name in self.levels.items()}
        if level in values:
            return values[level]
        return (self.sacrum or values.get("S1")) if level.startswith("S") else None


TOTALSEGMENTATOR = "totalsegmentator"
_UP_FROM_L5 = REGULAR_LEVELS[REGULAR_LEVELS.index("L5") :: -1]
_VERSE = Scheme({number: level for level, number in VERSE_NUMBERS.items()}, companions=(100, 200))
SCHEMES = {
    "verse": _VERSE,
    "spineps": _VERSE,
    TOTALSEGMENTATOR: Scheme(dict(enumerate(("S1", *_UP_FROM_L5), 26)), sacrum=25),
    "spider": Scheme(dict(enumerate(_UP_FROM_L5, 1)), companions=(200,)),
    "totalspineseg": Scheme(
        dict([*enumerate(CERVICAL, 11), *enumerate(THORACIC[:12], 21), *enumerate(LUMBAR, 41)]),
        sacrum=50,
        companions=(50,),
        numbers_disc_above=True,
    ),
}

_MAX_VERTEBRA_MM, _MAX_VERTEBRA_MM3 = 110.0, 200_000.0
"""A large L3 is 90 mm wide, and holds 90,000 mm³."""
_FRAGMENT_MM3 = 2000.0
"""A label up to this volume is a fragment, whose position is not checked."""
_MAX_NEIGHBOUR_DISTANCE_MM = 80.0
"""Twice the usual distance between adjacent vertebrae."""
_MIN_FUSED_AREA_MM2 = 400.0
"""S1 touches the rest of the sacrum over several times this area; a mobile vertebra only at two small joints.
"""


def parse_scheme(text: str) -> str:
    """The name of a scheme in `SCHEMES`, from `text` in any letter case.

    Raises:
        UsageError: There is no such scheme.
    """
    scheme = text.strip().lower()
    if scheme not in SCHEMES:
        raise UsageError(f"{text!r} is not a numbering scheme. The schemes are {', '.join(SCHEMES)}.")
    return scheme


def embedded_scheme(path: Path) -> Scheme | None:
    """The scheme in a NIfTI file's label table, or None if it has none."""
    if not has_suffix(path, NIFTI_SUFFIXES):
        return None
    import nibabel

    try:
        header = nibabel.load(path).header
    except ValueError:  # A qform that only nibabel refuses, so TotalSegmentator did not write it.
        return None
    for extension in getattr(header, "extensions", ()):
        if names := label_table_in(extension.content):
            levels = {
                names[name]: level for level in LEVELS if (name := f"vertebrae_{level.lower()}") in names
            }
            return Scheme(levels, names.get("sacrum"))
    return None


def label_table_in(extension: bytes) -> dict[str, int]:
    """The value of each name in the NIfTI extension that TotalSegmentator writes. Empty for any other."""
    try:
        table = ElementTree.fromstring(extension.strip(b"\0 \r\n")).iter("Label")
        return {(label.text or "").strip().lower(): int(label.get("Key", "")) for label in table}
    except (ElementTree.ParseError, ValueError):
        return {}


def totalsegmentator_mismatches(voxels: np.ndarray, grid: Grid) -> Iterator[str]:
    """Yield each sign, as a phrase, that a mask is not from TotalSegmentator's task `total`, version 2.

    Its other versions and tasks give the same values to muscles, vessels and other vertebrae. In version 2,
    25 is the sacrum, 26 is S1, and the values rise from there up the spine.
    """
    scheme, voxel_mm3 = SCHEMES[TOTALSEGMENTATOR], np.prod(grid.spacing_mm)
    boxes, centers = dict(enumerate(scipy.ndimage.find_objects(voxels, max(scheme.levels)), 1)), {}
    for value, box in boxes.items():
        if box is None or value < min(scheme.levels) - 3:
            continue
        points = grid.to_lps(np.argwhere(voxels[box] == value) + [side.start for side in box])
        # Use percentiles, because a segmentation network leaves stray voxels.
        low, middle, high = np.percentile(points, (5, 50, 95), axis=0)
        if (high - low).max() > _MAX_VERTEBRA_MM or len(points) * voxel_mm3 > _MAX_VERTEBRA_MM3:
            if value in scheme.levels:
                yield f"its value {value} is too large for {scheme.levels[value]}"
        elif len(points) * voxel_mm3 > _FRAGMENT_MM3:
            centers[value] = middle

    near_next = {
        value: np.linalg.norm(centers[value] - centers[above]) < _MAX_NEIGHBOUR_DISTANCE_MM
        for value, above in itertools.pairwise(centers)
        if above == value + 1
    }
    for value in (value for value, is_near in near_next.items() if value in scheme.levels and not is_near):
        yield f"its values {value} and {value + 1} lie too far apart for neighbours"
    if all(near_next.get(value) for value in (23, 24, 25)):
        yield "its spine goes on below the value of the sacrum, as in version 1"
    has_sacrum = boxes[25] and np.count_nonzero(voxels[boxes[25]] == 25) * voxel_mm3 > _FRAGMENT_MM3
    if 26 in centers and has_sacrum and _is_s1_label_unfused(voxels, grid, boxes[26]):
        yield "its value 26 is a free vertebra, as L6 is in total_v3"


def _is_s1_label_unfused(voxels: np.ndarray, grid: Grid, box: tuple[slice, ...]) -> bool:
    """Whether value 26 (S1), in `box`, barely touches 25 (the sacrum). False if the image's edge cuts it."""
    if any(side.start == 0 or side.stop == length for side, length in zip(box, grid.shape, strict=True)):
        return False
    part = voxels[tuple(slice(side.start - 1, side.stop + 1) for side in box)]
    touching = np.count_nonzero(scipy.ndimage.binary_dilation(part == 26) & (part == 25))
    return touching * np.prod(grid.spacing_mm) ** (2 / 3) < _MIN_FUSED_AREA_MM2
