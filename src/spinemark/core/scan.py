"""A scan and its geometry. Points are patient LPS millimetres unless their name says otherwise."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from spinemark.core.doubts import Doubt
from spinemark.errors import ScanError, UsageError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from spinemark.core.dicom_images import DicomSeries

AIR_HU = -1000.0
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""The affine from DICOM's patient coordinates to NIfTI's. It is its own inverse."""
DOUBTFUL_UNITS = ("not_hounsfield", "modality_guessed", "modality_overruled")
"""The codes of the doubts under which a CT's values may not be Hounsfield units."""


class Modality(StrEnum):
    """What kind of scanner made the image. `Modality("ct")` works in any letter case."""

    CT = "CT"
    MR = "MR"

    @classmethod
    def _missing_(cls, value: object) -> Modality:
        if str(value).upper() not in cls.__members__:
            raise UsageError(f"{value!r} is not a modality. Use ct or mr.")
        return cls[str(value).upper()]


@dataclass(frozen=True, eq=False)
class Grid:
    """Where the voxels of an array lie in the patient. The affine may be oblique or sheared.

    Raises:
        ScanError: The shape is not 3D, or the affine is not an invertible 4×4 matrix.
    """

    shape: tuple[int, ...]
    voxel_to_lps: np.ndarray

    def __post_init__(self) -> None:
        affine = np.array(self.voxel_to_lps, dtype=float)
        if len(self.shape) != 3 or min(self.shape) < 1:
            raise ScanError(f"A scan needs three axes, none empty, but its shape is {tuple(self.shape)}.")
        if affine.shape != (4, 4) or not np.isfinite(affine).all():
            raise ScanError("The scan's geometry is not a 4×4 matrix of finite numbers.")
        if abs(np.linalg.det(affine[:3, :3])) < 1e-9:
            raise ScanError("The scan's geometry gives its voxels no volume.")
        affine.flags.writeable = False
        object.__setattr__(self, "shape", tuple(int(n) for n in self.shape))
        object.__setattr__(self, "voxel_to_lps", affine)

    @classmethod
    def spanning(cls, points_lps: np.ndarray, spacing_mm: ArrayLike) -> Grid:
        """The grid with axes along L, P and S that spans points (n, 3)."""
        spacing = np.broadcast_to(np.asarray(spacing_mm, float), 3)
        low, high = points_lps.min(axis=0), points_lps.max(axis=0)
        shape = np.rint((high - low) / spacing).astype(int) + 1
        affine = np.diag([*spacing, 1.0])
        affine[:3, 3] = (low + high - (shape - 1) * spacing) / 2
        return cls(tuple(shape), affine)

    @property
    def spacing_mm(self) -> np.ndarray:
        """The length of a step along each array axis, (3,)."""
        return np.linalg.norm(self.voxel_to_lps[:3, :3], axis=0)

    @property
    def corners_lps(self) -> np.ndarray:
        """The centres of the eight corner voxels, (8, 3)."""
        return self.to_lps(list(itertools.product(*[(0, n - 1) for n in self.shape])))

    def squared(self) -> Grid:
        """A grid without shear that covers this one. A tilted gantry's slices keep their planes in it."""
        directions, lengths = np.linalg.qr(self.voxel_to_lps[:3, :3])
        affine = self.voxel_to_lps.copy()
        affine[:3, :3] = directions * lengths.diagonal()
        return Grid(self.shape, affine).reaching(self.corners_lps)

    def reaching(self, points_lps: np.ndarray) -> Grid:
        """This grid, extended or cropped to the bounding box of some points (n, 3)."""
        indices = self.to_voxel(points_lps)
        low, high = np.rint([indices.min(axis=0), indices.max(axis=0)]).astype(int)
        affine = self.voxel_to_lps.copy()
        affine[:3, 3] = self.to_lps(low)
        return Grid(tuple(high - low + 1), affine)

    def to_lps(self, voxels: ArrayLike) -> np.ndarray:
        """Fractional array indices (..., 3) to patient points (..., 3)."""
        return np.asarray(voxels, float) @ self.voxel_to_lps[:3, :3].T + self.voxel_to_lps[:3, 3]

    def to_voxel(self, points_lps: ArrayLike) -> np.ndarray:
        """Patient points (..., 3) to fractional array indices (..., 3)."""
        inverse = np.linalg.inv(self.voxel_to_lps)
        return np.asarray(points_lps, float) @ inverse[:3, :3].T + inverse[:3, 3]

    def nearest_voxels(self, points_lps: ArrayLike) -> np.ndarray:
        """The indices (..., 3) of the voxels in the image that are nearest to points (..., 3)."""
        return np.clip(np.rint(self.to_voxel(points_lps)), 0, np.subtract(self.shape, 1)).astype(int)

    def depth_mm(self, points_lps: ArrayLike) -> np.ndarray:
        """How far inside the image points (..., 3) lie along each array axis, (..., 3). Negative outside."""
        voxels = self.to_voxel(points_lps)
        return np.minimum(voxels + 0.5, np.subtract(self.shape, 0.5) - voxels) * self.spacing_mm

    def axis_across(self, patient_axis: int) -> int:
        """The array axis that runs most nearly along a patient axis: 0 for left, 1 posterior, 2 superior."""
        return int(np.argmax(np.abs(self.voxel_to_lps[patient_axis, :3]) / self.spacing_mm))

    def distance_to_end_mm(self, points_lps: ArrayLike) -> np.ndarray:
        """The distance (...) of points (..., 3) from the image's superior or inferior end. Negative outside.

        Where stations overlap, a point belongs to the one in which this distance is greatest.
        """
        depths = self.depth_mm(points_lps)
        to_nearest_face = depths.min(axis=-1)
        return np.where(to_nearest_face >= 0, depths[..., self.axis_across(2)], to_nearest_face)

    def contains(self, points_lps: ArrayLike) -> np.ndarray:
        """Which of the points (..., 3) lie in the image, (...)."""
        return self.depth_mm(points_lps).min(axis=-1) >= 0


@dataclass(frozen=True, eq=False)
class Source:
    """Where a scan came from. It is never stored, since DICOM headers name the patient."""

    grid: Grid
    """The file's own grid, which `voxel` indices and label maps refer to."""
    path: Path | None = None
    dicom: DicomSeries | None = None
    notes: tuple[str, ...] = ()
    """Remarks for the user that are not doubts, such as which series was taken."""
    interpolated_slices: tuple[int, ...] = ()
    """The indices, on the grid's last axis, of the slices that were interpolated across a gap."""
    stations: tuple[Source, ...] = ()
    """The series that were joined into this scan, head to foot, if there are several."""

    def station_at(self, point_lps: ArrayLike) -> Source:
        """The station that a point belongs to, or this source if it has no stations."""
        return max(
            self.stations, key=lambda station: float(station.grid.distance_to_end_mm(point_lps)), default=self
        )


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Scan:
    """A 3D image and its place in the patient.

    Args:
        voxels: An array or a PyTorch tensor, indexed `[i, j, k]`. CT is in Hounsfield units.
        voxel_to_lps: The 4×4 affine from indices to patient LPS mm.
        modality: `CT` or `MR`, in any letter case.
        source: Where it was read from. By default, the array itself.
        doubts: The reader's doubts about it.

    Raises:
        ScanError: The array is not 3D, or the affine is not valid.
        UsageError: The modality is unknown.
    """

    voxels: np.ndarray
    grid: Grid
    modality: Modality
    source: Source
    doubts: tuple[Doubt, ...]
    """The reader's doubts. Any of them forces the status `review`."""

    def __init__(
        self,
        voxels: ArrayLike,
        voxel_to_lps: ArrayLike,
        modality: Modality | str,
        source: Source | None = None,
        doubts: tuple[Doubt, ...] = (),
    ) -> None:
        # NumPy cannot see a PyTorch tensor that lies on a GPU or carries gradients.
        voxels = np.asarray(voxels.detach().cpu() if hasattr(voxels, "detach") else voxels)
        grid = Grid(voxels.shape, np.asarray(voxel_to_lps))
        object.__setattr__(self, "voxels", voxels)
        object.__setattr__(self, "grid", grid)
        object.__setattr__(self, "modality", Modality(modality))
        object.__setattr__(self, "source", source or Source(grid))
        object.__setattr__(self, "doubts", tuple(doubts))

    def __repr__(self) -> str:
        shape = "×".join(map(str, self.grid.shape))
        spacing = "×".join(f"{mm:.4g}" for mm in self.grid.spacing_mm)
        return f"<Scan {self.modality}: {shape} voxels of {spacing} mm>"

    @property
    def warnings(self) -> tuple[str, ...]:
        """The doubts' sentences."""
        return tuple(doubt.text for doubt in self.doubts)

    @property
    def voxel_to_lps(self) -> np.ndarray:
        return self.grid.voxel_to_lps

    @property
    def background(self) -> float:
        """The value of empty space."""
        return AIR_HU if self.modality is Modality.CT else 0.0

    def with_voxels(self, voxels: np.ndarray, voxel_to_lps: ArrayLike | None = None) -> Scan:
        """The same scan with other voxels, on another grid if one is given. The source is kept."""
        affine = self.voxel_to_lps if voxel_to_lps is None else voxel_to_lps
        return Scan(voxels, affine, self.modality, self.source, self.doubts)
