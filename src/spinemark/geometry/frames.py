"""The vertebral frame: where a vertebra lies, how it is oriented, and how large it is.

All frames are estimated from the run of body centres. `centerline_frames` is the plain estimate,
`vertebral_frames` is the one for cropping an image, and `chord_frames` is the one for staying inside a body.
"""

from dataclasses import dataclass

import numpy as np

from spinemark.core.observations import Pose
from spinemark.core.scan import Modality, Scan
from spinemark.geometry.centerline import Centerline, axes_along, local_gaps_mm, unit
from spinemark.geometry.resampling import oriented

_SUPINE = Pose()
_HALF_BODY = np.array([0.39, 0.5, 0.5])
"""Half a vertebral body's height, depth and width, as fractions of the frame's size."""
_LONE_BODY_SIZE_MM = 20.0
_CHORD_SIZE_RANGE_MM = (6.0, 42.0)
"""From an infant's neck to a tall adult's lumbar spine."""


@dataclass(frozen=True, eq=False)
class VertebralFrame:
    """The coordinate system of one vertebra, as the run of body centres gives it. It needs no level."""

    center_lps: np.ndarray
    axes: np.ndarray
    """Unit vectors (3, 3). The rows point inferior, posterior and left."""
    size_mm: float
    """The usual distance between neighbouring centres here: one vertebral body and one disc."""

    @property
    def superior_mm(self) -> np.ndarray:
        """The vector (3,) of one vertebra's size that points towards the head."""
        return -self.size_mm * self.axes[0]

    def to_lps(self, points: np.ndarray) -> np.ndarray:
        """Patient points (..., 3) for points (inferior, posterior, left) in units of the size."""
        return self.center_lps + points @ (self.size_mm * self.axes)

    def from_lps(self, points_lps: np.ndarray) -> np.ndarray:
        """The inverse of `to_lps`."""
        return (points_lps - self.center_lps) @ self.axes.T / self.size_mm


def spine_axes(centers_lps: np.ndarray, points_lps: np.ndarray, pose: Pose) -> np.ndarray:
    """The anatomical axes at points along a spine.

    Args:
        centers_lps: The body centres (m, 3), head to foot.
        points_lps: Where the axes are wanted, (n, 3).
        pose: The patient's roll, which decides where posterior and left are.

    Returns:
        Unit vectors (n, 3, 3) whose rows point inferior, posterior and left.
    """
    unroll = pose.lps_to_supine * pose.size
    line = Centerline(centers_lps @ pose.lps_to_supine.T)
    return line.axes(line.arcs_of(points_lps @ pose.lps_to_supine.T)) @ unroll


def centerline_frames(centers_lps: np.ndarray, pose: Pose = _SUPINE) -> list[VertebralFrame]:
    """Frames along the smoothed centreline, each sized by the mean distance to its two neighbours.

    Args:
        centers_lps: The body centres (n, 3), head to foot.
        pose: The patient's roll, which decides where posterior and left are.
    """
    axes = spine_axes(centers_lps, centers_lps, pose)
    return [VertebralFrame(*each) for each in zip(centers_lps, axes, local_gaps_mm(centers_lps), strict=True)]


def vertebral_frames(scan: Scan, centers_lps: np.ndarray, pose: Pose) -> list[VertebralFrame]:
    """The frames in which a scan is cropped for a network, for body centres (n, 3) ordered head to foot."""
    if not len(centers_lps):
        return []
    axes = spine_axes(centers_lps, centers_lps, pose)
    if scan.modality is Modality.MR:
        # Sagittal slices are thick, so the frame stays in their plane.
        left = np.linalg.inv(oriented(scan).voxel_to_lps[:3, :3])[0]
        axes[:, 2] = left / np.linalg.norm(left)
        axes[:, 1] = np.cross(axes[:, 2], axes[:, 0])
        axes[:, 1] /= np.linalg.norm(axes[:, 1], axis=1, keepdims=True)
        axes[:, 0] = np.cross(axes[:, 1], axes[:, 2])
    # A fractured body is no narrower than its neighbours, so the size is theirs.
    gaps_mm = local_gaps_mm(centers_lps)
    sizes_mm = [float(np.median(gaps_mm[max(n - 2, 0) : n + 3])) for n in range(len(gaps_mm))]
    return [VertebralFrame(*each) for each in zip(centers_lps, axes, sizes_mm, strict=True)]


def chord_frames(centers_lps: np.ndarray) -> list[VertebralFrame]:
    """Frames along the chord between each body's two neighbours, for centres (n, 3) ordered head to foot.

    Each is sized by the distance to the nearer neighbour, so that an ROI stays inside a fractured body.
    """
    frames = []
    for n, center in enumerate(centers_lps):
        near = centers_lps[max(n - 1, 0) : n + 2]
        inferior = near[-1] - near[0]
        if inferior.any():
            size_mm = np.clip(np.linalg.norm(np.diff(near, axis=0), axis=1).min(), *_CHORD_SIZE_RANGE_MM)
        else:
            inferior, size_mm = np.array([0.0, 0.0, -1.0]), _LONE_BODY_SIZE_MM
        frames.append(VertebralFrame(center, axes_along(unit(inferior)), float(size_mm)))
    return frames


def surface_points_lps(centers_lps: np.ndarray) -> np.ndarray:
    """Six points (n, 6, 3) near each body's surface: inferior, posterior, left, superior, anterior, right."""
    offsets = np.vstack([np.diag(_HALF_BODY), -np.diag(_HALF_BODY)])
    return np.array([frame.to_lps(offsets) for frame in centerline_frames(centers_lps)])
