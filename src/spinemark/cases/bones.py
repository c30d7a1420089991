"""A labelled vertebra as the simulations see it: its mask, and the frame and size of its body."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from spinemark.cases.case import Case
from spinemark.core.labels import VertebraMask
from spinemark.core.masks import Part
from spinemark.core.observations import Pose
from spinemark.core.scan import Grid
from spinemark.geometry.frames import VertebralFrame, vertebral_frames

INFERIOR, POSTERIOR, LEFT = range(3)
"""The axes of a bone's own coordinates, which are in mm from the centre of its body."""

_EXTENT_PERCENTILES = (3, 97)
"""A body's extent leaves out its osteophytes, and the corners of a tilted one."""
_SCHEMATIC_STEP = 0.05
_SCHEMATIC_BOUNDS = ((-0.5, 0.6), (-0.6, 2.0), (-0.7, 0.7))
"""In units of the distance between centres, as are all sizes of the schematic vertebra."""


@dataclass(frozen=True, eq=False)
class Bone:
    """One vertebra of a case."""

    mask: VertebraMask
    center_lps: np.ndarray
    """The centroid of its body's mask, which an approximate label may miss by some mm."""
    axes: np.ndarray
    """Unit vectors (3, 3). The rows point inferior, posterior and left."""
    half_size_mm: np.ndarray
    """Half the body's height, depth and width."""

    @classmethod
    def of(cls, mask: VertebraMask, axes: np.ndarray) -> Bone:
        """Measure a mask that has a body."""
        body_lps = mask.points_lps(Part.BODY)
        center_lps = body_lps.mean(axis=0)
        low, high = np.percentile((body_lps - center_lps) @ axes.T, _EXTENT_PERCENTILES, axis=0)
        half_size_mm = (high - low) / 2 + mask.grid.spacing_mm.min() / 2
        # A single MR slice does not show the width. A body is at least as wide as it is deep.
        half_size_mm[LEFT] = half_size_mm[POSTERIOR:].max()
        return cls(mask, center_lps, axes, half_size_mm)

    def to_lps(self, points_mm: np.ndarray | tuple[float, float, float]) -> np.ndarray:
        """Patient points (..., 3) for points in the bone's own coordinates."""
        return self.center_lps + np.asarray(points_mm) @ self.axes

    def from_lps(self, points_lps: np.ndarray) -> np.ndarray:
        """The inverse of `to_lps`."""
        return (points_lps - self.center_lps) @ self.axes.T

    def arch_mm(self) -> np.ndarray:
        """The voxels (n, 3) of the posterior elements, in the bone's own coordinates."""
        return self.from_lps(self.mask.points_lps(Part.POSTERIOR))


class Bones:
    """The bones of a case's labelled vertebrae, by index from the most superior.

    A vertebra without a mask gets a schematic one. Each is measured when it is first asked for.
    """

    def __init__(self, case: Case) -> None:
        self._vertebrae = case.labels.vertebrae
        self._frames = vertebral_frames(case.scan, case.labels.centers_lps, Pose())
        self._measured: dict[int, Bone] = {}

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, index: int) -> Bone:
        if index not in self._measured:
            mask, frame = self._vertebrae[index].mask, self._frames[index]
            if mask is None or not (mask.parts == Part.BODY).any():
                mask = _schematic_mask(frame)
            self._measured[index] = Bone.of(mask, frame.axes)
        return self._measured[index]

    def disc_below(self, index: int) -> tuple[np.ndarray, float]:
        """The centre of the disc below a vertebra that is not the last, and the disc's height in mm."""
        upper, lower = self[index], self[index + 1]
        step = lower.center_lps - upper.center_lps
        distance_mm = float(np.linalg.norm(step))
        height_mm = distance_mm - upper.half_size_mm[INFERIOR] - lower.half_size_mm[INFERIOR]
        center_lps = upper.center_lps + step * (upper.half_size_mm[INFERIOR] + height_mm / 2) / distance_mm
        return center_lps, max(float(height_mm), 0.0)


def block_near(grid: Grid, points_lps: np.ndarray, reach_mm: float) -> tuple[slice, ...]:
    """The block of a grid within reach of some points (n, 3). It is empty if they lie far outside."""
    indices, reach = grid.to_voxel(points_lps), reach_mm / grid.spacing_mm
    low = np.clip(np.floor(indices.min(axis=0) - reach), 0, grid.shape).astype(int)
    high = np.clip(np.ceil(indices.max(axis=0) + reach) + 1, low, grid.shape).astype(int)
    return tuple(slice(*bounds) for bounds in zip(low, high, strict=True))


def block_around(grid: Grid, points_lps: np.ndarray, reach_mm: float) -> tuple[tuple[slice, ...], np.ndarray]:
    """The `block_near` some points, and the positions (..., 3) of its voxels."""
    block = block_near(grid, points_lps, reach_mm)
    return block, grid.to_lps(np.moveaxis(np.mgrid[block], 0, -1))


def soft_inside(depth_mm: np.ndarray, edge_mm: float = 2.0) -> np.ndarray:
    """The share of each voxel that lies inside a surface, from its depth below it: a partial-volume edge."""
    return np.clip(depth_mm / edge_mm + 0.5, 0, 1)


def _schematic_mask(frame: VertebralFrame) -> VertebraMask:
    parts = _schematic_parts()
    affine = np.eye(4)
    affine[:3, :3] = (_SCHEMATIC_STEP * frame.size_mm * frame.axes).T
    affine[:3, 3] = frame.to_lps(np.array(_SCHEMATIC_BOUNDS)[:, 0])
    return VertebraMask(Grid(parts.shape, affine), parts)


@cache
def _schematic_parts() -> np.ndarray:
    steps = (np.arange(low, high + _SCHEMATIC_STEP / 2, _SCHEMATIC_STEP) for low, high in _SCHEMATIC_BOUNDS)
    inferior, posterior, left = np.meshgrid(*steps, indexing="ij")
    body = (np.abs(inferior) < 0.39) & ((posterior / 0.54) ** 4 + (left / 0.64) ** 4 < 1)
    from_canal = np.hypot(posterior - 0.75, 0.7 * left)
    pedicles_and_laminae = (np.abs(from_canal - 0.36) < 0.1) & (
        np.abs(inferior - 0.4 * posterior + 0.35) < 0.2
    )
    spinous_process = (np.abs(left) < 0.12) & (posterior > 1.1) & (np.abs(inferior - 0.28) < 0.27)
    arch = (pedicles_and_laminae & (posterior > 0.4)) | spinous_process
    return np.select([body, arch], [Part.BODY, Part.POSTERIOR]).astype(np.uint8)
