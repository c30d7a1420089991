"""The networks' inputs and outputs. Training and inference share them, and the model format fixes them.

An output cell is one position of a network's output map, `STRIDE` input voxels wide.
"""

import numpy as np

from spinemark.core.anatomy import REGULAR_LEVELS

CLASSES = len(REGULAR_LEVELS)

# The column network finds the spinal column in a whole CT, indexed [left, posterior, superior].
COLUMN_SPACING_MM = 3.0
COLUMN_SHAPE_MULTIPLE = 8
"""Each side of the input must be a multiple of this, the U-Net's total downsampling."""
COLUMN_LINE_STRIDE = 2
"""Of the first output: the centreline's logit, and the axial offset to it."""
COLUMN_LEVEL_STRIDE = 4
"""Of the second and third outputs: the level logits and the pose."""
POSE_POSTERIOR = slice(0, 2)
"""The pose channels of the patient's posterior direction, in the axial plane."""
POSE_LOG_SIZE = 2
"""The pose channel of the log of the patient's size, relative to a median adult."""

# The tube network takes the CT straightened along the centreline, indexed [inferior, posterior, left].
TUBE_SPACING_MM = 2.0
TUBE_STRIDE = 2
TUBE_POSTERIOR_MM = TUBE_SPACING_MM * (np.arange(48) - 19.5)
"""The offset of each row of a cross-section from the centreline."""
TUBE_LEFT_MM = TUBE_SPACING_MM * (np.arange(64) - 31.5)
"""The same for each column."""
DENS, FIRST_RIB, SACRUM = range(3)
"""Channels of the second output: logits of the landmarks that a cross-section itself shows."""
RIBS = slice(3, 5)
"""The logits of a rib on the right, and of one on the left."""
LANDMARKS = RIBS.stop

# The slice network takes a sagittal MR slice with its two neighbours, indexed [posterior, superior].
SLICE_PIXEL_MM = 1.5
SLICE_STEP_MM = 4.0
"""The distance to each neighbouring slice."""
SLICE_SHAPE_MULTIPLE = 16
SLICE_STRIDE = 2

OFFSET_UNIT_MM = 8.0
BOX_UNIT_MM = 30.0

# The channels of the tube and slice networks' first output.
BODY = 0
"""The logit of the cell being inside a vertebral body."""
OFFSET = slice(1, 4)
"""From the cell to that body's centre, along the input's axes, in `OFFSET_UNIT_MM`."""
FLIPS = slice(4, 6)
"""The logits of the input being flipped superior-inferior, and anterior-posterior."""
LEVEL = slice(6, 6 + CLASSES)
TUBE_CHANNELS = LEVEL.stop
BOX = slice(LEVEL.stop, LEVEL.stop + 3)
"""Log height and log width in `BOX_UNIT_MM`, and the endplates' slope in radians, rising posteriorly."""
DISC = BOX.stop
"""The logit of the cell being inside a disc."""
DISC_OFFSET = slice(DISC + 1, DISC + 3)
"""From the cell to that disc's centre, within the slice."""
SLICE_CHANNELS = DISC_OFFSET.stop
TAPER = SLICE_CHANNELS
"""The channel of the slice network's second output, once it is concatenated to the first: the length of a
body's inferior endplate over that of its superior one."""
TRANSITIONAL = TAPER + 1
"""The third output follows. This is the logit of a square body over a thin, full-length lumbosacral disc."""
ARCH = TRANSITIONAL + 1
"""The logit of the cell being in a lamina or a spinous process."""
ARCH_OFFSET = slice(ARCH + 1, ARCH + 3)
"""From the cell to the centre of that vertebra's body, within the slice, in `OFFSET_UNIT_MM`."""


def normalise_ct(hu: np.ndarray) -> np.ndarray:
    """Map Hounsfield units to the networks' input: linear through soft tissue, and compressed in metal."""
    return np.arcsinh(hu / np.float32(150)) / np.float32(2)


def mr_reference_intensity(voxels: np.ndarray) -> float:
    """Return the intensity of bright tissue in a stack (slices, y, z), which is 1 to the slice network."""
    subsampled = voxels[:, ::3, ::3]
    foreground = subsampled[subsampled > subsampled.mean() / 2]
    return float(np.percentile(foreground, 98)) if foreground.size else 1.0


def tube_points(origins: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return the positions of the tube network's input voxels.

    Args:
        origins: (n, 3) where each cross-section meets the centreline.
        axes: (n, 3, 3) each cross-section's inferior, posterior and left directions, as rows.

    Returns:
        float32 (n, 48, 64, 3).
    """
    rows = origins[:, None] + TUBE_POSTERIOR_MM[:, None] * axes[:, None, 1]
    columns = TUBE_LEFT_MM[:, None] * axes[:, None, 2]
    # Columns and coordinates share one axis for the sum, because NumPy is slow over an axis of three.
    points = np.tile(rows.astype(np.float32), len(TUBE_LEFT_MM))
    points += columns.astype(np.float32).reshape(len(origins), 1, -1)
    return points.reshape(len(origins), len(TUBE_POSTERIOR_MM), len(TUBE_LEFT_MM), 3)
