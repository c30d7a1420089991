"""Vertebral body centres from a mask of whole vertebrae, or of their bodies.

The centre of mass of a whole vertebra lies 10-15 mm posterior to that of its body. The body is the thickest
part, so it is what remains after a morphological opening with a ball too large for the pedicles and the arch.
"""

import numpy as np
import scipy

from spinemark.core.labels import LabelledVertebra
from spinemark.core.scan import Grid
from spinemark.reading.masks import Mask

_WORKING_SPACING_MM = 1.0
_BALL_RADIUS_FRACTION = 0.7
"""The opening ball's radius, as a fraction of that of the largest ball inside the bone."""
_BODY_ONLY_FRACTION = 0.8
"""If the opening keeps more than this fraction, the mask holds only the body, and all of it is used."""
_MIN_VOLUME_MM3 = 50.0
"""A smaller label is a few stray voxels: it would fit into a cube of 4 mm."""
_MAX_S1_HEIGHT_MM = 70.0
"""A taller S1 is the whole sacrum, to which VerSe gives the same value."""
_SECOND_BODY_FRACTION = 0.5
"""A second thick core may be another body if it has this fraction of the largest core's volume."""
_MIN_BODY_DISTANCE_MM = 14.0
"""Two cores are separate bodies only if they are further apart than this, superior to inferior."""
_MAX_SLAB_MM = 8.0
"""A label this thin is a slab of the body in a few slices, whose faces are not the bone's surface."""
_REGROWTH_FACTOR = 1.3
"""A core grows back by more than the ball's radius, to regain the body's rims, which an opening takes off."""
_DENS_HALF_HEIGHT_MM, _DENS_REACH_MM = 2.5, 18.0
"""The dens is the part of C2 in the plane of C1's ring and inside it. The ring is about 30 mm across."""


def body_centers(mask: Mask) -> list[LabelledVertebra]:
    """Compute the centre of each vertebral body in a mask.

    Returns:
        The vertebrae from superior to inferior. A label that covers two bodies, one above the other, gives
            two vertebrae of that level, the larger first.
    """
    boxes = scipy.ndimage.find_objects(mask.voxels)
    bones = {level: _crop_label(mask, value, boxes[value - 1]) for value, level in mask.levels.items()}
    vertebrae = []
    for level, (grid, bone) in bones.items():
        points = grid.to_lps(np.argwhere(bone))
        if len(points) * np.prod(grid.spacing_mm) < _MIN_VOLUME_MM3:
            continue
        if level == "S1" and np.ptp(points[:, 2]) > _MAX_S1_HEIGHT_MM:
            continue
        if level == "C1":
            vertebrae.append(
                LabelledVertebra(level, _dens_center(points, bones.get("C2")), approximate="C2" not in bones)
            )
        else:
            vertebrae += [LabelledVertebra(level, center) for center in _centers_of_bone(grid, bone)]
    return vertebrae


def _crop_label(mask: Mask, value: int, box: tuple[slice, ...]) -> tuple[Grid, np.ndarray]:
    """One label's voxels within its bounding box, subsampled to about the working spacing."""
    steps = np.maximum(np.rint(_WORKING_SPACING_MM / mask.grid.spacing_mm), 1).astype(int)
    strided_box = tuple(slice(side.start, side.stop, step) for side, step in zip(box, steps, strict=True))
    bone = mask.voxels[strided_box] == value
    crop_to_mask = np.diag([*steps, 1.0])
    crop_to_mask[:3, 3] = [side.start for side in box]
    return Grid(bone.shape, mask.grid.voxel_to_lps @ crop_to_mask), bone


def _centers_of_bone(grid: Grid, bone: np.ndarray) -> list[np.ndarray]:
    """The centre of each body in one label's voxels: usually one, the largest first."""
    is_thick = grid.spacing_mm * (np.array(grid.shape) - 1) > _MAX_SLAB_MM
    margins = is_thick | (min(grid.shape) == max(grid.shape))
    padded = np.pad(bone, margins.astype(int)[:, None].repeat(2, axis=1))
    padded = scipy.ndimage.binary_fill_holes(padded)
    depth = scipy.ndimage.distance_transform_edt(padded, sampling=grid.spacing_mm)
    radius = _BALL_RADIUS_FRACTION * depth.max()
    cores, _ = scipy.ndimage.label(depth >= radius, np.ones((3, 3, 3)))
    sizes = np.bincount(cores.ravel())[1:]

    centers: list[np.ndarray] = []
    large_cores = np.count_nonzero(sizes >= _SECOND_BODY_FRACTION * sizes.max())
    for core in np.argsort(-sizes)[: min(large_cores, 4)]:
        distance_to_core = scipy.ndimage.distance_transform_edt(cores != core + 1, sampling=grid.spacing_mm)
        body = padded & (distance_to_core <= radius * _REGROWTH_FACTOR)
        if body.sum() > _BODY_ONLY_FRACTION * padded.sum():
            body = padded
        center = grid.to_lps(np.argwhere(body).mean(axis=0) - margins)
        if all(_is_above_or_below(center - other) for other in centers):
            centers.append(center)
    return centers


def _is_above_or_below(offset_lps: np.ndarray) -> bool:
    """Whether an offset leads to another body. A thick part of the same vertebra is lateral or posterior."""
    return abs(offset_lps[2]) > max(_MIN_BODY_DISTANCE_MM, np.hypot(*offset_lps[:2]))


def _dens_center(atlas_lps: np.ndarray, c2: tuple[Grid, np.ndarray] | None) -> np.ndarray:
    """C1 has no body. Its point is the centre of the dens of C2 within the ring of C1, or else the ring's."""
    ring_center = atlas_lps.mean(axis=0)
    if c2 is None or len(atlas_lps) < 3:
        return ring_center
    ring_normal = np.linalg.eigh(np.cov(atlas_lps.T))[1][:, 0]
    offsets = c2[0].to_lps(np.argwhere(c2[1])) - ring_center
    in_plane = np.abs(offsets @ ring_normal) < _DENS_HALF_HEIGHT_MM
    in_ring = in_plane & (np.linalg.norm(offsets, axis=1) < _DENS_REACH_MM)
    return ring_center + offsets[in_ring].mean(axis=0) if in_ring.any() else ring_center
