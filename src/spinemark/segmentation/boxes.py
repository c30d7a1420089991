"""Boxes of voxels within a grid."""

import numpy as np

from spinemark.core.scan import Grid
from spinemark.geometry.resampling import indices_by_axis

Box = tuple[slice, ...]


def grown(box: Box, margin: int, shape: tuple[int, ...]) -> Box:
    """The box with `margin` more voxels on each side, as far as an array of `shape` has them."""
    return tuple(
        slice(max(side.start - margin, 0), min(side.stop + margin, length))
        for side, length in zip(box, shape, strict=True)
    )


def box_around(grid: Grid, points_lps: np.ndarray, reach_mm: float = 0.0) -> Box:
    """The smallest box of the voxels within `reach_mm` of points (n, 3), or nearest to them. Never empty."""
    indices = indices_by_axis(grid, points_lps)
    reach = reach_mm * np.linalg.norm(np.linalg.inv(grid.voxel_to_lps)[:3, :3], axis=1)
    ends = np.rint([indices.min(axis=1) - reach, indices.max(axis=1) + reach])
    low, high = np.clip(ends, 0, np.subtract(grid.shape, 1)).astype(int)
    return tuple(map(slice, low.tolist(), (high + 1).tolist()))


def box_grid(grid: Grid, box: Box, margin: int = 0) -> Grid:
    """Where the voxels of a box, and `margin` more on each side, lie in the patient."""
    affine = grid.voxel_to_lps.copy()
    affine[:3, 3] = grid.to_lps([side.start - margin for side in box])
    return Grid(tuple(side.stop - side.start + 2 * margin for side in box), affine)


def bounding_box(voxels: np.ndarray) -> Box | None:
    """The smallest box that holds the true voxels of a 3D array, or None if there are none."""
    plane = np.asarray(voxels.any(axis=0))
    used = [np.flatnonzero(line) for line in (voxels.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0))]
    return tuple(slice(int(line[0]), int(line[-1]) + 1) for line in used) if used[0].size else None
