"""Reading segmentation masks of vertebrae, in the numbering schemes of other tools and data sets."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spinemark.core.anatomy import LEVELS, VERSE_NUMBERS
from spinemark.core.scan import Grid
from spinemark.errors import LabelError, ScanError
from spinemark.reading.names import VOLUME_SUFFIXES, has_suffix, stem_of
from spinemark.reading.scans import read_volume
from spinemark.reading.schemes import (
    SCHEMES,
    TOTALSEGMENTATOR,
    Scheme,
    embedded_scheme,
    parse_scheme,
    totalsegmentator_mismatches,
)
from spinemark.reading.segments import vertebra_segments
from spinemark.reading.volume import NO_ORIENTATION, Volume, reporting_failure

_WHOLE_NUMBER_TOLERANCE = 0.05
"""Labels that were saved with a scale factor come back slightly off."""


@dataclass(frozen=True, eq=False)
class Mask:
    """A label image on its own grid, with the meaning of its values."""

    grid: Grid
    voxels: np.ndarray
    levels: dict[int, str]
    """The level of each value that marks a vertebra in `voxels`, from superior to inferior."""
    scheme: Scheme = SCHEMES["verse"]


def read_mask(path: Path | str, scheme: str | None, *, default: str | None = None) -> Mask:
    """Read a mask of vertebrae.

    Args:
        path: A label image, or a folder of binary masks named like `vertebrae_L1.nii.gz`.
        scheme: Its numbering scheme. A folder needs none, and nor does a file with TotalSegmentator's label
            table. The names of a 3D Slicer file's segments overrule it.
        default: The scheme of a file that has no label table, if `scheme` is None.

    Raises:
        LabelError: The mask cannot be read, needs a scheme, or does not fit its scheme.
        UsageError: `scheme` is unknown.
    """
    path = Path(path)
    name = scheme and parse_scheme(scheme)
    if by_name := _merge_binary_masks(path) if path.is_dir() else _merge_segments(path):
        (grid, voxels), name = by_name, "verse"
    else:
        grid, voxels = read_label_image(path)
        if not name and default and not embedded_scheme(path):
            name = default
    numbering = _scheme_of(path, name, voxels, grid)
    present = set(np.unique(voxels[voxels > 0]).tolist())
    in_order = sorted(numbering.levels.items(), key=lambda item: LEVELS.index(item[1]))
    levels = {value: level for value, level in in_order if value in present}
    if present and not levels and name in SCHEMES and numbering is SCHEMES[name]:
        raise LabelError(f"{path} holds no value that the scheme {name} gives to a vertebra.")
    return Mask(grid, voxels, levels, numbering)


def _scheme_of(path: Path, name: str | None, voxels: np.ndarray, grid: Grid) -> Scheme:
    if name in (None, TOTALSEGMENTATOR) and (embedded := embedded_scheme(path)):
        if not embedded.levels:
            raise LabelError(
                f"The label table in {path} names no single vertebra, so it has no levels to read."
            )
        return embedded
    if not name:
        raise LabelError(
            f"{path} is a mask, whose numbering cannot be guessed. Name its scheme, with --scheme or in a "
            f"manifest's column scheme: {', '.join(SCHEMES)}."
        )
    if name == TOTALSEGMENTATOR and (mismatch := next(totalsegmentator_mismatches(voxels, grid), None)):
        raise LabelError(
            f"{path} has no label table, and does not fit the scheme {name}: {mismatch}. "
            "Use the file as TotalSegmentator wrote it, or its folder with one file for each vertebra."
        )
    return SCHEMES[name]


def read_label_image(path: Path) -> tuple[Grid, np.ndarray]:
    """A label image's grid, and its values as uint8, which holds every scheme's. Larger ones become 255.

    Raises:
        LabelError: The file cannot be read or placed in the patient, or does not hold labels.
    """
    try:
        volume = read_volume(path)
        grid = _placed_grid(volume, path)
    except ScanError as error:
        raise LabelError(str(error)) from error
    if volume.voxels.dtype == np.uint8:
        return grid, volume.voxels
    voxels = np.empty(grid.shape, np.uint8, order="F")
    for plane, source in zip(voxels.T, volume.voxels.T, strict=True):
        values = np.nan_to_num(source.astype(np.float32))
        whole = np.rint(values)
        if values.min() < -1 or np.abs(values - whole).max() > _WHOLE_NUMBER_TOLERANCE:
            raise LabelError(f"{path} is not a mask: it holds negative values or fractions.")
        plane[:] = np.clip(whole, 0, 255)
    return grid, voxels


def _placed_grid(volume: Volume, path: Path) -> Grid:
    if NO_ORIENTATION in volume.doubts:
        raise LabelError(f"{path} cannot be placed in the patient. {NO_ORIENTATION.text}")
    return volume.grid(path)


def _merge_segments(path: Path) -> tuple[Grid, np.ndarray] | None:
    """Merge a 3D Slicer file's vertebrae into an image with VerSe's values. None if it names no vertebra."""
    merged = None
    try:
        if not (segments := vertebra_segments(path)):
            return None
        from spinemark.reading.itk import read_layers

        with reporting_failure(path):
            for index, layer in enumerate(read_layers(path)):
                merged = merged or (_placed_grid(layer, path), np.zeros_like(layer.voxels, np.uint8))
                for segment in (each for each in segments if each.layer == index):
                    merged[1][layer.voxels == segment.value] = VERSE_NUMBERS[segment.level]
    except ScanError as error:
        raise LabelError(str(error)) from error
    return merged


def _merge_binary_masks(folder: Path) -> tuple[Grid, np.ndarray]:
    """Merge TotalSegmentator's binary masks, one for each vertebra, into an image with VerSe's values."""
    numbers = {f"vertebrae_{level.lower()}": number for level, number in VERSE_NUMBERS.items()}
    merged = None
    for path in sorted(folder.iterdir()):
        if has_suffix(path, VOLUME_SUFFIXES) and (number := numbers.get(stem_of(path).lower())):
            grid, voxels = read_label_image(path)
            merged = merged or (grid, np.zeros_like(voxels))
            first_grid, label_image = merged
            same_corners = np.allclose(grid.corners_lps, first_grid.corners_lps, atol=0.1)
            if grid.shape != first_grid.shape or not same_corners:
                raise LabelError(f"{path} lies on another grid than the other masks in its folder.")
            label_image[voxels > 0] = number
    if merged is None:
        raise LabelError(f"{folder} holds no masks named like vertebrae_L1.nii.gz.")
    return merged
