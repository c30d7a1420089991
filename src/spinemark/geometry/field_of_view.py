"""The field of view: where a scan holds image data, as opposed to padding or interpolated slices."""

import itertools

import numpy as np

from spinemark.core.scan import AIR_HU, Grid, Modality, Scan
from spinemark.geometry.resampling import oriented

_MAX_PADDING_HU = AIR_HU + 10
"""Padding reads as air or less. The margin allows for a rescaled or resampled image."""
_NEIGHBOURHOOD = np.array(list(itertools.product((-1, 0, 1), repeat=3)))


def in_field_of_view(scan: Scan, points_lps: np.ndarray, margin_mm: float = 0.0) -> np.ndarray:
    """Which points (..., 3) were imaged, and lie at least `margin_mm` from the array's edge, (...)."""
    return within_grid(scan.grid, scan.modality, points_lps, margin_mm) & ~is_blank(scan, points_lps)


def within_grid(grid: Grid, modality: Modality, points_lps: np.ndarray, margin_mm: float = 0.0) -> np.ndarray:
    """The part of `in_field_of_view` that needs no voxels.

    The left and right sides of an MR stack do not count as edges: it is often narrower than a vertebral body.
    """
    depths_mm = grid.depth_mm(points_lps)
    if modality is Modality.MR:
        depths_mm = np.delete(depths_mm, grid.axis_across(0), axis=-1)
    return depths_mm.min(axis=-1) >= margin_mm


def is_blank(scan: Scan, points_lps: np.ndarray) -> np.ndarray:
    """Which points (..., 3) lie in a part of the array that was not imaged, (...).

    That is a slice interpolated across a gap, the space between stations, or the padding round a CT's field.
    """
    source = scan.source
    blank = np.isin(source.grid.nearest_voxels(points_lps)[..., 2], source.interpolated_slices)
    if source.stations:
        in_plane_mm = [station.grid.depth_mm(points_lps)[..., :2].min(axis=-1) for station in source.stations]
        blank |= np.max(in_plane_mm, axis=0) < 0
    if scan.modality is Modality.CT:
        # Lung is as dark as padding here and there, but never uniform.
        voxels = scan.grid.nearest_voxels(points_lps)
        neighbours = np.clip(voxels[..., None, :] + _NEIGHBOURHOOD, 0, np.subtract(scan.grid.shape, 1))
        values = scan.voxels[tuple(np.moveaxis(neighbours, -1, 0))]
        blank |= (values.max(axis=-1) <= _MAX_PADDING_HU) & (np.ptp(values, axis=-1) == 0)
    return blank


def padded_with_air(scan: Scan) -> Scan:
    """A CT with air where a resampler has padded its field with 0, which the methods would take for water."""
    voxels = oriented(scan).voxels
    corner_columns = voxels[:: max(len(voxels) - 1, 1), :: max(voxels.shape[1] - 1, 1)]
    has_zero_corner = not corner_columns.any(axis=2).all()
    if scan.modality is not Modality.CT or voxels.dtype.kind == "u" or not has_zero_corner:
        return scan
    filled = scan.with_voxels(scan.voxels.copy("K"))
    oriented(filled).voxels[~voxels.any(axis=2)] = AIR_HU
    return filled
