"""What registration sees of each vertebra: its shape from its mask, and the image in and around it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from spinemark.comparing.tissues import tissue_maps
from spinemark.core.masks import BodyMask, MissingMask
from spinemark.core.scan import Grid, Modality, Scan
from spinemark.core.spine import Spine
from spinemark.geometry.frames import VertebralFrame, vertebral_frames
from spinemark.geometry.resampling import around, coarsened, interpolate, oriented

_FINEST_MM = {Modality.CT: 1.6, Modality.MR: 1.0}
"""Finer detail is mostly noise and the reconstruction kernel, which two scans do not share."""
_SMOOTHING_MM = 0.6
_SIGMA_PER_WIDTH = 0.42
"""A Gaussian's standard deviation over its full width at half maximum."""
_BONE_WINDOW_HU = (-200, 1000)
"""So that neither lung nor metal outweighs the bone beside it."""
_REACH_MM = np.array([(-32, -34, -44), (40, 72, 44)])
"""How far a vertebra and its patches reach from the body's centre: inferior, posterior and left."""
_SHAPE_STEP_MM, _SHAPE_SIGMA_MM = 2.6, 2.2
"""The shape is blurred so that registration finds it from a frame that is some mm and degrees off."""
_SHAPE_POINTS = 400
_NEAR_SURFACE = (0.08, 0.85)
_IN_BONE = 0.3
_PATCH_POINTS = 4000


@dataclass(frozen=True)
class PatchLayout:
    """The small blocks of voxels in which two images are compared."""

    width_mm: float
    step_mm: float
    most_steps: int
    scatter_mm: tuple[float, float, float]
    """The standard deviation of their centres about points in the bone: inferior, posterior and left."""


_IN_ONE_MODALITY = PatchLayout(10.0, 1.9, 5, (0, 0, 0))
"""A patch holds two or three tissues, so that any two contrasts are nearly linear in it."""
_ACROSS_MODALITIES = PatchLayout(22.0, 3.0, 7, (5, 10, 10))
"""CT and MR share no texture inside the bone. They do share the pattern of fat and muscle beside it."""


@dataclass(frozen=True, eq=False)
class Field:
    """Values on a grid, which can be sampled with their gradient."""

    grid: Grid
    values: np.ndarray

    @cached_property
    def lps_to_voxel(self) -> np.ndarray:
        return np.linalg.inv(self.grid.voxel_to_lps)

    @cached_property
    def _gradients(self) -> np.ndarray:
        """Per step along each array axis, (voxels, 3). There is none across a single slice."""
        gradients = np.zeros((*self.values.shape, 3), np.float32)
        for axis in np.flatnonzero(np.array(self.values.shape) > 1):
            gradients[..., axis] = np.gradient(self.values, axis=axis)
        return gradients.reshape(-1, 3)

    def values_at(self, indices: np.ndarray) -> np.ndarray:
        """Trilinear values (n,) at fractional indices (n, 3)."""
        return interpolate(self.values, indices)

    def gradients_at(self, indices: np.ndarray) -> np.ndarray:
        """The gradients (n, 3) of the voxels that are nearest to fractional indices (n, 3)."""
        nearest = np.ravel_multi_index(tuple((indices.T + 0.5).astype(np.intp)), self.values.shape, "clip")
        return self._gradients.take(nearest, axis=0)


@dataclass(frozen=True, eq=False)
class Samples:
    """Values (...) of one vertebra at patient points (..., 3)."""

    points_lps: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def where(self, is_kept: np.ndarray) -> Samples:
        return Samples(self.points_lps[is_kept], self.values[is_kept])


@dataclass(frozen=True, eq=False)
class VertebraImage:
    """One vertebra of one scan. Each part is computed when a registration first needs it."""

    frame: VertebralFrame
    mask: BodyMask
    scan: Scan
    """The part that holds the spine, at the resolution that both scans have."""
    resolution_mm: np.ndarray
    layout: PatchLayout
    tissue_scans: tuple[Scan, ...]
    """The `tissue_maps` of a CT that is compared with an MR, like `scan`."""

    @cached_property
    def image(self) -> Field:
        return self._field_of(self.scan)

    @cached_property
    def tissues(self) -> list[Field]:
        return [self._field_of(scan) for scan in self.tissue_scans]

    def _field_of(self, scan: Scan) -> Field:
        part = around(scan, _corners_lps(self.frame))
        return Field(part.grid, part.voxels)

    @cached_property
    def shape(self) -> Field:
        """The mask, blurred: 1 deep inside the bone, and 0 far from it."""
        mask = self.mask.vertebra
        steps = np.maximum(np.rint(_SHAPE_STEP_MM / mask.grid.spacing_mm), 1).astype(int)
        values = np.clip(0.5 + mask.values / np.float32(64), 0, 1)
        for axis, (step, spacing_mm) in enumerate(zip(steps, mask.grid.spacing_mm, strict=True)):
            blurred = ndimage.gaussian_filter1d(
                values, _SHAPE_SIGMA_MM / spacing_mm, axis, mode="nearest", truncate=2.5
            )
            values = blurred.take(range(0, blurred.shape[axis], step), axis)
        return Field(Grid(values.shape, mask.grid.voxel_to_lps @ np.diag([*steps, 1])), values)

    @cached_property
    def surface(self) -> Samples:
        """The `shape` at points (n, 3) on both sides of the bone's surface."""
        values = self.shape.values
        indices = np.argwhere((values > _NEAR_SURFACE[0]) & (values < _NEAR_SURFACE[1]))
        indices = _at_most(indices[self.shows(self.shape.grid.to_lps(indices))], _SHAPE_POINTS)
        return Samples(self.shape.grid.to_lps(indices), values[tuple(indices.T)])

    @cached_property
    def patches(self) -> Samples:
        """The `image` in small blocks of its own voxels (patches, voxels, 3), in or near the bone."""
        grid, layout = self.image.grid, self.layout
        steps = np.maximum(np.rint(np.maximum(self.resolution_mm, layout.step_mm) / grid.spacing_mm - 0.1), 1)
        counts = np.clip(np.rint(layout.width_mm / (steps * grid.spacing_mm)), 3, layout.most_steps).astype(
            int
        )
        if self.scan.modality is Modality.MR:
            counts[0] = 1
        offsets = (np.indices(counts).reshape(3, -1).T - counts // 2) * steps.astype(int)
        in_bone = self.shape.grid.to_lps(np.argwhere(self.shape.values > _IN_BONE))
        scatter_mm = np.random.default_rng(0).normal(0, layout.scatter_mm, in_bone.shape)
        indices = np.rint(grid.to_voxel(in_bone + scatter_mm @ self.frame.axes)).astype(int)
        is_whole = ((indices + offsets[0] >= 0) & (indices + offsets[-1] < grid.shape)).all(axis=1)
        indices = _at_most(indices[is_whole], _PATCH_POINTS // len(offsets))[:, None] + offsets
        return Samples(grid.to_lps(indices), self.image.values[tuple(np.moveaxis(indices, -1, 0))])

    def shows(self, points_lps: np.ndarray) -> np.ndarray:
        """Which points (..., 3) the scan covers, (...). A single slice stands for what lies beside it."""
        depths_mm = self.scan.grid.depth_mm(points_lps)
        return np.asarray((depths_mm[..., np.array(self.scan.grid.shape) > 1] >= 0).all(axis=-1))


def _shared_resolution_mm(one: Scan, other: Scan) -> np.ndarray:
    """The coarser of two scans' resolutions along left, posterior and superior."""
    each = [np.maximum(oriented(scan).grid.spacing_mm, _FINEST_MM[scan.modality]) for scan in (one, other)]
    return np.max(each, axis=0)


def is_better_fixed(one: Scan, other: Scan) -> bool:
    """Whether a scan suffers more from interpolation than another, and so should give the patches."""

    def coarseness(scan: Scan) -> tuple[bool, bool, float]:
        return scan.modality is Modality.MR, min(scan.grid.shape) == 1, float(scan.grid.spacing_mm.prod())

    return coarseness(one) > coarseness(other)


def vertebra_images(
    spine: Spine, scan: Scan, masks: Mapping[int, BodyMask | MissingMask], other: Scan
) -> list[VertebraImage | None]:
    """An image for each of a spine's vertebrae, to be compared with another scan. None for no mask."""
    resolution_mm = _shared_resolution_mm(scan, other)
    frames = vertebral_frames(scan, spine.centers_lps, spine.observations.pose)
    part = around(oriented(scan), np.array([_corners_lps(frame) for frame in frames]))
    part = coarsened(part, _FINEST_MM[scan.modality])
    voxels, is_ct = np.nan_to_num(part.voxels), scan.modality is Modality.CT
    blurred = _blurred(
        part.with_voxels(np.clip(voxels, *_BONE_WINDOW_HU) if is_ct else voxels), resolution_mm
    )
    layout = _IN_ONE_MODALITY if scan.modality is other.modality else _ACROSS_MODALITIES
    tissues: tuple[Scan, ...] = ()
    if is_ct and other.modality is Modality.MR:
        # Tissues are told apart before the blur, because a thick slice mixes their signals, and not their HU.
        maps = tissue_maps(part, [mask for mask in masks.values() if isinstance(mask, BodyMask)])
        tissues = tuple(_blurred(part.with_voxels(each), resolution_mm) for each in maps)
    return [
        VertebraImage(frame, mask, blurred, resolution_mm, layout, tissues)
        if isinstance(mask := masks.get(vertebra.id), BodyMask)
        else None
        for vertebra, frame in zip(spine, frames, strict=True)
    ]


def _blurred(scan: Scan, resolution_mm: np.ndarray) -> Scan:
    voxels, spacing_mm = scan.voxels, scan.grid.spacing_mm
    lacking_mm = np.sqrt(np.maximum(resolution_mm**2 - spacing_mm**2, 0))
    sigmas_mm = np.hypot(_SIGMA_PER_WIDTH * lacking_mm, _SMOOTHING_MM)
    return scan.with_voxels(
        ndimage.gaussian_filter(voxels, sigmas_mm / spacing_mm, mode="nearest", truncate=2.5)
    )


def _corners_lps(frame: VertebralFrame) -> np.ndarray:
    corners_mm = np.stack(np.meshgrid(*_REACH_MM.T), axis=-1).reshape(-1, 3)
    return frame.center_lps + corners_mm @ frame.axes


def _at_most(rows: np.ndarray, count: int) -> np.ndarray:
    """A choice of rows that is the same on every run."""
    return rows[np.sort(np.random.default_rng(0).permutation(len(rows))[:count])]
