"""A scan as a stack of sagittal slices, with intensities normalised for the HOG features."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spinemark.core.scan import Grid, Modality, Scan
from spinemark.geometry.resampling import block, coarsened, oriented

_SPACING_MM = (3.2, 0.8, 0.8)
"""Finer slices and pixels are averaged down to this."""
_MAX_WIDTH_MM = 130.0
"""Wider than any lumbar stack. Of a wider volume, only the middle is searched."""
_CT_WINDOW_HU = (-100.0, 900.0)
_MR_WINDOW_PERCENTILES = (0.5, 99.5)
_MR_CLIP = 4
"""MR is clipped at this multiple of its window."""


@dataclass(frozen=True, eq=False)
class SagittalStack:
    """The slices that the detectors search. Positions are in the stack's own axes, which may be oblique."""

    images: np.ndarray
    """float32 of about 0 to 1, indexed [slice, posterior, superior]."""
    grid: Grid
    """The voxels' positions along `axes`, in place of L, P and S."""
    axes: np.ndarray
    """(3, 3) unit vectors in LPS, as rows: left (normal to the slices), posterior and superior."""

    @classmethod
    def from_scan(cls, scan: Scan) -> SagittalStack:
        """Take the scan's own slices that are nearest to sagittal, however oblique they are."""
        scan = _central_slab(coarsened(oriented(scan), _SPACING_MM))
        left = np.cross(*scan.voxel_to_lps[:3, 1:3].T)
        posterior = np.cross([0, 0, 1], left)
        axes = np.array([left, posterior, np.cross(left, posterior)])
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        affine = np.vstack([axes @ scan.voxel_to_lps[:3], [0, 0, 0, 1]])
        return cls(_normalised_intensities(scan), Grid(scan.grid.shape, affine), axes)

    @property
    def slice_spacing_mm(self) -> float:
        return self.grid.voxel_to_lps[0, 0]

    @property
    def slice_positions_mm(self) -> np.ndarray:
        """(slices,) the left coordinate of each slice."""
        return self.grid.voxel_to_lps[0, 3] + self.slice_spacing_mm * np.arange(len(self.images))

    @cached_property
    def corners_mm(self) -> np.ndarray:
        """(8, 3) the centres of the corner voxels."""
        return self.grid.corners_lps

    def nearest_slices(self, lefts_mm: np.ndarray) -> np.ndarray:
        """Return the index (n,) of the slice nearest to each left coordinate (n,)."""
        slices = np.rint((lefts_mm - self.grid.voxel_to_lps[0, 3]) / self.slice_spacing_mm)
        return np.minimum(np.maximum(slices, 0), len(self.images) - 1).astype(np.int64)

    def to_image_frames(self, lefts_mm: np.ndarray, frames_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Convert windows from mm to the image indices that `features.hog_features` takes.

        Args:
            lefts_mm: (n,) each window's left coordinate.
            frames_mm: (n, 3, 2) in the plane: each window's centre, and its steps one pixel down and right.

        Returns:
            The nearest slices (n,), and the frames (n, 3, 2) in their indices.
        """
        slices, affine = self.nearest_slices(lefts_mm), self.grid.voxel_to_lps
        slice_origins_mm = slices[:, None] * affine[1:3, 0] + affine[1:3, 3]
        frames = frames_mm @ self._plane_to_image
        frames[:, 0] -= slice_origins_mm @ self._plane_to_image
        return slices, frames

    @cached_property
    def _plane_to_image(self) -> np.ndarray:
        return np.linalg.inv(self.grid.voxel_to_lps[1:3, 1:3]).T

    def crop(self, low_mm: np.ndarray, high_mm: np.ndarray) -> SagittalStack:
        """Return the part between two opposite corners (3,), given in the stack's axes."""
        first, last = np.sort(self.grid.nearest_voxels([low_mm, high_mm]), axis=0)
        images = np.ascontiguousarray(self.images[tuple(map(slice, first, last + 1))])
        affine = self.grid.voxel_to_lps.copy()
        affine[:3, 3] = self.grid.to_lps(first)
        return SagittalStack(images, Grid(images.shape, affine), self.axes)


def _central_slab(scan: Scan) -> Scan:
    """Keep at most `_MAX_WIDTH_MM` of slices, around the one that halves the patient's total intensity."""
    count = int(_MAX_WIDTH_MM / scan.grid.spacing_mm[0]) + 1
    if len(scan.voxels) <= count:
        return scan
    slice_masses = np.maximum(scan.voxels[:, ::4, ::4] - scan.background, 0).sum(axis=(1, 2))
    cumulative = np.cumsum(slice_masses)
    middle = np.searchsorted(cumulative, cumulative[-1] / 2)
    first = np.clip(middle - count // 2, 0, len(cumulative) - count)
    return block(scan, (first, 0, 0), (first + count, *scan.grid.shape[1:]))


def _normalised_intensities(scan: Scan) -> np.ndarray:
    """Window the scan and take square roots, so that the bright canal does not dominate a body's edges.

    CT is also inverted: like MR, it then has a dark cortex and a bright canal.
    """
    is_ct = scan.modality is Modality.CT
    low, high = _CT_WINDOW_HU if is_ct else np.percentile(scan.voxels[:, ::3, ::3], _MR_WINDOW_PERCENTILES)
    scaled = np.subtract(scan.voxels, low, dtype=np.float32, order="C")
    scaled /= np.float32(high - low) or 1
    np.clip(scaled, 0, 1 if is_ct else _MR_CLIP, out=scaled)
    np.sqrt(scaled, out=scaled)
    return 1 - scaled if is_ct else scaled
