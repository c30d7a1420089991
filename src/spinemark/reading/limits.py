"""The largest input that is read. Each limit is checked before the memory for it is asked for."""

import math
from collections.abc import Sequence

from spinemark.errors import ScanError

MAX_VOXELS = 2**32
MAX_AXIS = 16_384
MAX_EXTENT_MM = 3_000
MAX_ARCHIVE_BYTES = 32 * 2**30
MAX_FILES = 200_000
MAX_TEXT_BYTES = 64 * 2**20


def check_shape(shape: Sequence[int], name: object) -> None:
    """Refuse a shape that a header states, if it is empty or too large."""
    size = "×".join(map(str, shape))
    if min(shape) < 1:
        raise ScanError(f"{name} is empty or damaged: its header gives its size as {size} voxels.")
    if max(shape) > MAX_AXIS or math.prod(shape) > MAX_VOXELS:
        raise ScanError(
            f"{name} is too large: {size} voxels. The limit is {MAX_AXIS:,} along an axis, {MAX_VOXELS:,} in all."
        )
