"""What the segmenter's networks take and give. A change here needs new models.

A CT crop's axes point inferior, posterior and left in the vertebra's own frame. An MR crop keeps the scan's
own sagittal slices, which are thick: its axes point left through them, then inferior and posterior.
"""

from enum import IntEnum

import numpy as np

from spinemark.core.scan import AIR_HU, Modality

NETWORK = "segment"
"""The name of the network among a model's arrays."""


class Label(IntEnum):
    """The networks' classes."""

    BACKGROUND = 0
    BODY = 1
    POSTERIOR = 2
    OTHER_VERTEBRA = 3
    DISC_BELOW = 4
    OTHER_DISC = 5
    CANAL = 6


CT_SHAPE = (48, 64, 64)
CT_CENTER = np.array([19.5, 16.5, 31.5])
"""The index of the body's centre. Spinous processes reach far behind it, and in the chest far below."""
CT_WORKING_MM = 1.2
"""A finer CT is smoothed to this spacing, that of the finest crop, before it is sampled."""
CT_CELL = (2, 2, 2)
"""The network works on cells of so many voxels, and gives the classes of all their voxels at once."""

MR_PLANE_SHAPE = (56, 80)
MR_CENTER = np.array([23.5, 22.5])
MR_WORKING_MM = (2.7, 0.9, 0.9)
"""A finer MR is smoothed to this spacing, across its slices and within them. Thicker slices are kept."""
MR_CELL = (1, 2, 2)

_SIZES_MM = (16.0, 34.0)
"""The distance between the centres of neighbouring bodies, in a neck and in a large lumbar spine."""


def ct_spacing_mm(size_mm: float) -> np.ndarray:
    """A CT crop's spacing (3,). Vertebrae differ far less in depth and width than in height."""
    return _scale(size_mm, 1.2, 1.5) * np.array([1.0, 1.05, 1.13])


def mr_spacing_mm(size_mm: float) -> float:
    """An MR crop's spacing within its slices."""
    return _scale(size_mm, 0.9, 1.3)


def mr_half_width_mm(size_mm: float) -> float:
    """How far to each side of the body the slices of an MR crop are taken."""
    return _scale(size_mm, 36.0, 48.0)


def _scale(size_mm: float, in_neck: float, in_lumbar: float) -> float:
    # Beyond the usual sizes, as in a child, all else shrinks or grows with the height.
    usual_mm = np.clip(size_mm, 12.0, 38.0)
    return float(np.interp(size_mm, _SIZES_MM, (in_neck, in_lumbar)) * np.clip(size_mm / usual_mm, 0.6, 1.3))


def ct_input(hu: np.ndarray, in_view: np.ndarray) -> np.ndarray:
    """The input (1, *CT_SHAPE): linear around the edge of bone, and compressed towards air and metal."""
    centered = (np.clip(hu, AIR_HU / 2, 3000) - np.float32(120)) / np.float32(150)
    compressed = centered / np.sqrt(1 + np.abs(centered))
    return np.where(in_view, compressed, np.float32(-3))[None]


def mr_input(values: np.ndarray, in_view: np.ndarray, offsets_mm: np.ndarray) -> np.ndarray:
    """The input (slices, 5, *MR_PLANE_SHAPE) for a crop whose slices lie `offsets_mm` left of the centre.

    Its channels are the intensity, what is in view, the offset, and whether a slice comes before and after.
    The last two let several crops follow each other in one input.
    """
    # The scale comes from the column itself, so it depends on neither the stack's width nor the fat behind.
    column = np.abs(offsets_mm) <= np.abs(offsets_mm).min() + 6, slice(None), slice(8, 52)
    seen = np.abs(values[column][in_view[column]])
    scale = max(float(seen.mean()), 1e-6) if seen.size else 1.0
    channels = np.ones((len(values), 5, *MR_PLANE_SHAPE), np.float32)
    channels[:, 0] = 1.5 * np.log(0.25 + np.maximum(values, 0) / scale) * in_view
    channels[:, 1] = in_view
    channels[:, 2] = offsets_mm[:, None, None] / 20
    channels[0, 3] = channels[-1, 4] = 0
    return channels


def mirrored_input(channels: np.ndarray, modality: Modality) -> np.ndarray:
    """The input that the same crop would give with left and right swapped."""
    if modality is Modality.CT:
        return channels[..., ::-1]
    mirrored = channels[::-1, [0, 1, 2, 4, 3]]
    mirrored[:, 2] *= -1
    return mirrored


def mirrored_output(logits: np.ndarray, modality: Modality) -> np.ndarray:
    """Logits (labels, voxels of a cell, *cells) with left and right swapped."""
    return logits[:, np.arange(8) ^ 1, :, :, ::-1] if modality is Modality.CT else logits[:, :, ::-1]


def packed(voxels: np.ndarray, cell: tuple[int, int, int]) -> np.ndarray:
    """Voxels (a, b, c) in the order of the networks' output: (voxels of a cell, *cells)."""
    split = voxels.reshape(
        [n for length, side in zip(voxels.shape, cell, strict=True) for n in (length // side, side)]
    )
    return split.transpose(1, 3, 5, 0, 2, 4).reshape(-1, *split.shape[::2])


def unpacked(cells: np.ndarray, cell: tuple[int, int, int]) -> np.ndarray:
    """The inverse of `packed`."""
    voxels = np.empty(np.multiply(cells.shape[1:], cell), cells.dtype)
    for starts, values in zip(np.ndindex(cell), cells, strict=True):
        voxels[tuple(slice(start, None, side) for start, side in zip(starts, cell, strict=True))] = values
    return voxels
