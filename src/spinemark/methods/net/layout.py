"""What the networks take and give: shared by training and inference, and fixed by the model format."""

from functools import cache
from typing import NamedTuple

import numpy as np

from spinemark.anatomy import REGULAR_LEVELS

CLASSES = len(REGULAR_LEVELS)

# The column network sees a whole CT, indexed [left, posterior, superior].
COLUMN_MM = 3.0
COLUMN_MULTIPLE = 8
COLUMN_LINE_STRIDE = 2
COLUMN_LEVEL_STRIDE = 4
BACKWARD = slice(0, 2)
"""Channels of its pose: the patient's backward direction in the axial plane, and the log of their size."""
LOG_SIZE = 2

# The tube network sees the CT straightened along the column, indexed [footward, backward, leftward].
TUBE_MM = 2.0
TUBE_STRIDE = 2
TUBE_BACK_MM = TUBE_MM * (np.arange(48) - 19.5)
TUBE_LEFT_MM = TUBE_MM * (np.arange(64) - 31.5)
DENS, FIRST_RIB, SACRUM = range(3)
"""Channels of its landmarks: logits of what a section itself shows."""
RIBS = slice(3, 5)
"""A rib on the right, and on the left."""
LANDMARKS = RIBS.stop

# The slice network sees a sagittal MR slice with its two neighbours, indexed [posterior, superior].
SLICE_MM = 1.5
SLICE_STEP_MM = 4.0
SLICE_MULTIPLE = 16
SLICE_STRIDE = 2
SQUARE_S1_TAPER = 0.75
"""Its second output is a body's taper: the lower end plate's length as a share of the upper one's. Of the
outlined S1s, the plain ones have 0.4 to 0.7, the transitional ones up to 0.95, and L5 about 1."""

# The outline network sees a square round one body, indexed [footward, backward or leftward].
OUTLINE_PIXELS = 64
OUTLINE_PIXELS_A_GAP = 28
"""So a pixel is 0.6 mm in the neck, and 1.25 mm in the lumbar spine."""
OUTLINE_POINTS = 10


class Plane(NamedTuple):
    axes: tuple[int, int, int]
    """Which of the body's axes run down the crop, across it and through it."""
    points: slice
    """Which of the network's points lie in it."""


SAGITTAL, CORONAL = Plane((0, 1, 2), slice(0, 6)), Plane((0, 2, 1), slice(6, 10))

OFFSET_UNIT_MM = 8.0
BOX_UNIT_MM = 30.0

# Output channels. Every cell says whether it lies in a body, and if so where its centre is and what it is.
BODY = 0
OFFSET = slice(1, 4)
FLIPS = slice(4, 6)
"""Logits that the picture is upside down, and mirrored front to back."""
LEVEL = slice(6, 6 + CLASSES)
TUBE_CHANNELS = LEVEL.stop
BOX = slice(LEVEL.stop, LEVEL.stop + 3)
"""Log height, log width, and the end plates' angle from horizontal, rising backward, in radians."""
DISC = BOX.stop
DISC_OFFSET = slice(DISC + 1, DISC + 3)
SLICE_CHANNELS = DISC_OFFSET.stop
TAPER = SLICE_CHANNELS
"""Where the slice network's second output lies, once it is joined to the first."""


def ct_input(hu: np.ndarray) -> np.ndarray:
    """Hounsfield units as the networks take them: linear through soft tissue, compressed in metal."""
    return np.arcsinh(hu / np.float32(150)) / np.float32(2)


def mr_scale(voxels: np.ndarray) -> float:
    """The intensity that the slice network takes for 1: that of bright tissue."""
    some = voxels[:, ::3, ::3]
    tissue = some[some > some.mean() / 2]
    return float(np.percentile(tissue, 98)) if tissue.size else 1.0


@cache
def outline_places() -> np.ndarray:
    """The pixels (2, rows, columns, 3) of a crop about its middle, in two layers that are to be averaged."""
    steps = np.arange(OUTLINE_PIXELS) - (OUTLINE_PIXELS - 1) / 2
    through, rows, columns = np.meshgrid((-0.8, 0.8), steps, steps, indexing="ij")
    return np.stack([rows, columns, through], axis=-1)


def outline_input(image: np.ndarray, plane: Plane) -> np.ndarray:
    """A crop in the units of its own middle, which suits CT and MR alike, and a channel for its plane."""
    middle = image[12:-12, 12:-12]
    low, usual, high = np.percentile(middle, (15, 50, 85))
    scaled = np.arcsinh((image - usual) / max(high - low, 1e-6))
    return np.array([scaled, np.full_like(scaled, plane is CORONAL)], np.float32)


def cell_positions(count: int, stride: int) -> np.ndarray:
    """The input index at the middle of each of `count` output cells."""
    return stride * np.arange(count) + (stride - 1) / 2


def tube_points(origins: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The points (n, 48, 64, 3) of sections at origins (n, 3), whose axes (n, 3, 3) are as `Centerline`'s."""
    rows = origins[:, None] + TUBE_BACK_MM[:, None] * axes[:, None, 1]
    columns = TUBE_LEFT_MM[:, None] * axes[:, None, 2]
    points = np.tile(rows.astype(np.float32), len(TUBE_LEFT_MM))
    points += columns.astype(np.float32).reshape(len(origins), 1, -1)
    return points.reshape(len(origins), len(TUBE_BACK_MM), len(TUBE_LEFT_MM), 3)
