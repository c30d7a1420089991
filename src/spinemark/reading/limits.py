"""The largest input that is read. Each limit is checked before the memory for it is asked for."""

import math
from collections.abc import Sequence

from spinemark.errors import ScanError
from spinemark.scan import Grid

MAX_VOXELS = 2**32
MAX_AXIS = 16_384
MAX_EXTENTS_MM = (1_500, 1_500, 4_000)
MIN_SPACING_MM = 0.01
MAX_ARCHIVE_BYTES = 32 * 2**30
MAX_ARCHIVE_RATIO = 500
MAX_FILES = 200_000
MAX_TEXT_BYTES = 64 * 2**20


def check_shape(shape: Sequence[int], name: object) -> None:
    """Refuse a shape that a header states, if it is empty or too large."""
    size = "×".join(map(str, shape))
    if min(shape) < 1:
        raise ScanError(f"{name} is empty or damaged: its header gives its size as {size} voxels.")
    if max(shape) > MAX_AXIS or math.prod(shape) > MAX_VOXELS:
        raise ScanError(
            f"{name} is too large: {size} voxels. "
            f"The limit is {MAX_AXIS:,} along an axis and {MAX_VOXELS:,} in all."
        )


def check_extent(grid: Grid, name: object) -> None:
    """Refuse a grid that no patient fits, before a method resamples it to millimetres."""
    extents = grid.spacing_mm * grid.shape
    if grid.spacing_mm.min() < MIN_SPACING_MM or any(map(float.__gt__, sorted(extents), MAX_EXTENTS_MM)):
        size = "×".join(f"{extent:.4g}" for extent in extents)
        raise ScanError(f"{name} measures {size} mm, which is no scan of a patient. Check its voxel size.")
