"""Axial sections through a vertebra and the soft tissue around it, for reading fat, muscle and the aorta."""

import numpy as np
import scipy

from spinemark.core.scan import Scan
from spinemark.geometry.frames import VertebralFrame

PIXEL_MM = 2.0
POSTERIOR_MM, LEFT_MM = np.mgrid[-70:91:PIXEL_MM, -70:71:PIXEL_MM]
"""Where each pixel of a section lies from the body's centre, (rows, columns), in an adult of median size."""
_PLANES_MM = (-3.0, 0.0, 3.0)
"""A section is the mean of these planes, which lowers its noise."""


def axial_section(scan: Scan, frame: VertebralFrame, patient_size: float) -> np.ndarray:
    """The HU in a slab across the spine, (rows, columns). NaN beyond the image.

    Args:
        scan: A CT.
        frame: The body's frame, from `centerline_frames`.
        patient_size: Relative to the median adult.
    """
    # The nearest voxel will do, since the pixels are averaged. It is several times as fast as interpolation.
    steps = np.linalg.solve(scan.voxel_to_lps[:3, :3], patient_size * frame.axes.T).astype(np.float32)
    planes, rows, columns = (
        offsets.astype(np.float32) for offsets in np.ix_(_PLANES_MM, POSTERIOR_MM[:, 0], LEFT_MM[0])
    )
    indices, is_inside = [], np.True_
    for start, step, length in zip(scan.grid.to_voxel(frame.center_lps), steps, scan.grid.shape, strict=True):
        index = np.rint(np.float32(start) + step[0] * planes + step[1] * rows + step[2] * columns)
        is_inside = is_inside & (index[1] >= 0) & (index[1] < length)
        indices.append(index.clip(0, length - 1).astype(np.intp))
    return np.where(is_inside, scan.voxels[tuple(indices)].mean(axis=0, dtype=np.float32), np.nan)


def smoothed(section: np.ndarray) -> np.ndarray:
    """The mean of each pixel's 3×3 neighbourhood. Unlike a running mean, it spreads a NaN no further."""
    return scipy.ndimage.correlate(section, np.full((3, 3), 1 / 9), mode="nearest")
