"""Resampling a scan onto other grids, without aliasing and without a full-size float copy."""

import itertools
from functools import partial

import numpy as np
import scipy
from numpy.typing import ArrayLike

from spinemark.core.scan import AIR_HU, Grid, Modality, Scan
from spinemark.core.threads import thread_map

DENSEST_HU = 3071.0
"""The top of the 12-bit range that most scanners store."""
_MIN_DOWNSAMPLING = 1.2
"""An axis that is finer than wanted by less than this factor is not worth resampling."""
_BAND_ROWS = 16
_SLAB_VOXELS = 500_000
"""How many voxels are processed at a time, so that they stay in the CPU's cache."""
_CHUNK_POINTS = 65_536
"""The same for points, each of which takes several times the memory."""
_Bands = list[tuple[slice, slice, np.ndarray]]
"""A banded matrix of weights, without most of its zeros: the rows, the columns and the block of each band."""


def oriented(scan: Scan) -> Scan:
    """A view of the scan, transposed and flipped so that its axes are nearest to L, P and S."""
    directions = scan.voxel_to_lps[:3, :3] / scan.grid.spacing_mm
    order = max(itertools.permutations(range(3)), key=lambda axes: np.abs(directions[:, axes]).trace())
    voxels, affine = scan.voxels.transpose(order), scan.voxel_to_lps[:, [*order, 3]]
    for axis in range(3):
        if affine[axis, axis] < 0:
            affine[:, 3] += affine[:, axis] * (voxels.shape[axis] - 1)
            affine[:, axis] *= -1
            voxels = np.flip(voxels, axis)
    return scan.with_voxels(voxels, affine)


def block(scan: Scan, start: ArrayLike, stop: ArrayLike) -> Scan:
    """A view of the voxels from index `start` (3,) up to `stop`, which keep their places in the patient."""
    affine = scan.voxel_to_lps.copy()
    affine[:3, 3] = scan.grid.to_lps(start)
    return scan.with_voxels(scan.voxels[tuple(map(slice, np.asarray(start), np.asarray(stop)))], affine)


def around(scan: Scan, points_lps: np.ndarray) -> Scan:
    """A view of the smallest block of the scan that holds the points (..., 3) or comes nearest to them."""
    indices, last = indices_by_axis(scan.grid, points_lps), np.subtract(scan.grid.shape, 1)
    low, high = np.clip([np.floor(indices.min(axis=1)), np.ceil(indices.max(axis=1))], 0, last).astype(int)
    return block(scan, low, high + 1)


def indices_by_axis(grid: Grid, points_lps: np.ndarray) -> np.ndarray:
    """`to_voxel` as (3, n). NumPy runs along three long rows several times as fast as along n short ones."""
    lps_to_voxel = np.linalg.inv(grid.voxel_to_lps)
    indices = lps_to_voxel[:3, :3] @ points_lps.reshape(-1, 3).T
    indices += lps_to_voxel[:3, 3:]
    return indices


def coarsened(scan: Scan, spacing_mm: ArrayLike, threads: int = 1) -> Scan:
    """A float32 scan, smoothed and downsampled to `spacing_mm` along each array axis that is clearly finer.

    CT is first clipped to the range that scanners agree on, so that padding and metal do not bleed.
    """
    steps = np.asarray(spacing_mm, float) / scan.grid.spacing_mm
    return _resample_axes(scan, np.where(steps > _MIN_DOWNSAMPLING, steps, 1.0), threads)


def rescaled(scan: Scan, spacing_mm: ArrayLike) -> Scan:
    """A float32 scan with exactly `spacing_mm` along its own array axes, whether finer or coarser."""
    return _resample_axes(scan, np.asarray(spacing_mm, float) / scan.grid.spacing_mm)


def sample(scan: Scan, points_lps: np.ndarray, threads: int = 1) -> np.ndarray:
    """Trilinear values at points (..., 3), as float32 (...). Outside the image is background.

    Nothing is smoothed: pass a `coarsened` scan where the points lie further apart than the voxels.
    """
    points = points_lps.reshape(-1, 3)
    chunks = np.array_split(points, len(points) // _CHUNK_POINTS + 1)
    values = thread_map(partial(_sample_chunk, scan), chunks, threads)
    return np.concatenate(values).reshape(points_lps.shape[:-1])


def _sample_chunk(scan: Scan, points_lps: np.ndarray) -> np.ndarray:
    indices = indices_by_axis(scan.grid, points_lps)
    values = interpolate(scan.voxels, indices.T)
    for index, length in zip(indices, scan.grid.shape, strict=True):
        values[(index < -0.5) | (index > length - 0.5)] = scan.background
    return values


def interpolate(array: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Trilinear float32 values (n,) of a 3D array at fractional indices (n, 3), clamped to it."""
    return scipy.ndimage.map_coordinates(array, indices.T, np.float32, order=1, mode="nearest")


def resampled(scan: Scan, grid: Grid) -> Scan:
    """The scan on another grid, smoothed where that is coarser. Outside the image is background."""
    coarse = coarsened(scan, grid.spacing_mm.min())
    voxels = np.empty(grid.shape, np.float32)
    first_plane_lps = grid.to_lps(np.moveaxis(np.indices((1, *grid.shape[1:])), 0, -1))
    thickness = max(1, _SLAB_VOXELS // first_plane_lps[..., 0].size)
    for start in range(0, grid.shape[0], thickness):
        rows = np.arange(start, min(start + thickness, grid.shape[0]))
        voxels[rows] = sample(coarse, first_plane_lps + rows[:, None, None, None] * grid.voxel_to_lps[:3, 0])
    return scan.with_voxels(voxels, grid.voxel_to_lps)


def upright(scan: Scan, spacing_mm: ArrayLike) -> Scan:
    """The whole scan as float32 on a grid whose axes run exactly left, posterior and superior."""
    scan = oriented(scan)
    if np.allclose(scan.voxel_to_lps[:3, :3] / scan.grid.spacing_mm, np.eye(3), atol=1e-4):
        return rescaled(scan, spacing_mm)
    return resampled(scan, Grid.spanning(scan.grid.corners_lps, spacing_mm))


def _resample_axes(scan: Scan, steps: np.ndarray, threads: int = 1) -> Scan:
    """Resample each array axis with a step of so many voxels, about the middle of the image."""
    lengths = np.array(scan.grid.shape)
    counts = np.maximum(np.rint(lengths / steps), 1).astype(int)
    starts = (lengths - 1 - (counts - 1) * steps) / 2
    weights = [_triangle_weights(*axis) for axis in zip(lengths, counts, starts, steps, strict=True)]

    # Slabs that are contiguous in memory are converted and resampled one by one, while they are in the cache.
    order = np.argsort([-abs(stride) for stride in scan.voxels.strides], kind="stable")
    source = scan.voxels.transpose(order)
    partly_resampled = np.empty((len(source), *counts[order[1:]]), np.float32)
    thickness = max(1, _SLAB_VOXELS // source[0].size)

    def resample_slab(start: int) -> None:
        slab = source[start : start + thickness].astype(np.float32, order="C")
        if scan.modality is Modality.CT:
            np.clip(slab, AIR_HU, DENSEST_HU, out=slab)
        slab = _weigh_rows(weights[order[1]], slab)
        partly_resampled[start : start + thickness] = _weigh_columns(weights[order[2]], slab)

    thread_map(resample_slab, range(0, len(source), thickness), threads)
    voxels = _weigh_rows(weights[order[0]], partly_resampled.reshape(len(source), -1)).reshape(counts[order])

    new_to_old = np.diag([*steps, 1.0])
    new_to_old[:3, 3] = starts
    return scan.with_voxels(voxels.transpose(np.argsort(order)), scan.voxel_to_lps @ new_to_old)


def _triangle_weights(length: int, count: int, start: float, step: float) -> _Bands | None:
    """Weights (count, length) that interpolate, or average when the step is over 1. None for no change."""
    if count == length and abs(step - 1) * length < 1e-3:
        return None
    positions = np.clip(start + step * np.arange(count), 0, length - 1)
    weights = np.maximum(1 - np.abs(positions[:, None] - np.arange(length)) / max(step, 1), 0)
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    bands = []
    for first in range(0, count, _BAND_ROWS):
        rows = slice(first, min(first + _BAND_ROWS, count))
        used = np.flatnonzero(weights[rows].any(axis=0))
        columns = slice(used[0], used[-1] + 1)
        bands.append((rows, columns, weights[rows, columns].copy()))
    return bands


def _weigh_rows(bands: _Bands | None, array: np.ndarray) -> np.ndarray:
    """`weights @ array`."""
    if bands is None:
        return array
    result = np.empty((*array.shape[:-2], bands[-1][0].stop, array.shape[-1]), np.float32)
    for new, old, weights in bands:
        np.matmul(weights, array[..., old, :], out=result[..., new, :])
    return result


def _weigh_columns(bands: _Bands | None, array: np.ndarray) -> np.ndarray:
    """`array @ weights.T`."""
    if bands is None:
        return array
    rows = array.reshape(-1, array.shape[-1])
    result = np.empty((len(rows), bands[-1][0].stop), np.float32)
    for new, old, weights in bands:
        np.matmul(rows[:, old], weights.T, out=result[:, new])
    return result.reshape(*array.shape[:-1], -1)
