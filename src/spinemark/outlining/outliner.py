"""The outline network: points on the endplates of a vertebral body, from a crop in its own frame."""

from dataclasses import dataclass

import numpy as np

from spinemark.core.observations import Pose
from spinemark.core.scan import Modality, Scan
from spinemark.geometry.frames import VertebralFrame, vertebral_frames
from spinemark.geometry.resampling import around, coarsened, oriented, sample
from spinemark.networks.model_file import Model
from spinemark.networks.runtime import Network
from spinemark.outlining import layout


@dataclass(frozen=True, eq=False)
class Trace:
    """The outline of one vertebral body in one plane."""

    points_lps: np.ndarray
    expected_error: float
    """The network's estimate of its own error along the spine, as a fraction of the frame's size."""
    point_errors_mm: np.ndarray
    """The same for each point, in mm."""


class Outliner:
    """Runs an outline model. It is too small to gain from `threads`: threads that share it do."""

    def __init__(self, model: Model, threads: int) -> None:
        self._network = Network(model, "outline", threads=1, keep_memory=True)

    def trace(self, scan: Scan, frame: VertebralFrame) -> list[Trace]:
        """A body's sagittal outline and, in CT, its coronal one. The frame is from `vertebral_frames`."""
        center_lps, axes = frame.center_lps, _pixel_steps(frame)
        planes = [layout.SAGITTAL, layout.CORONAL] if scan.modality is Modality.CT else [layout.SAGITTAL]
        plane_steps = [axes[list(plane.axes)] for plane in planes]
        pixels_lps = np.array([center_lps + layout.crop_pixels() @ steps for steps in plane_steps])
        smoothed = coarsened(around(scan, pixels_lps), np.linalg.norm(axes[0]))
        crops = [
            layout.network_input(slab_at(smoothed, pixels), plane, scan.modality)
            for pixels, plane in zip(pixels_lps, planes, strict=True)
        ]
        points, log_errors = self._network(np.array(crops))
        errors = np.exp(log_errors[..., 0]) / layout.PIXELS_PER_GAP
        return [
            Trace(
                center_lps + points[n, plane.points] @ steps[:2],
                float(errors[n, plane.points].mean()),
                errors[n, plane.points] * frame.size_mm,
            )
            for n, (plane, steps) in enumerate(zip(planes, plane_steps, strict=True))
        ]


def body_axes(scan: Scan, centers_lps: np.ndarray, pose: Pose) -> np.ndarray:
    """For each body, the steps (n, 3, 3) of one pixel of its crop: inferior, posterior and left."""
    return np.array([_pixel_steps(frame) for frame in vertebral_frames(scan, centers_lps, pose)])


def _pixel_steps(frame: VertebralFrame) -> np.ndarray:
    return frame.axes * frame.size_mm / layout.PIXELS_PER_GAP


def slab_at(scan: Scan, points_lps: np.ndarray) -> np.ndarray:
    """The mean (rows, columns) across a thin slab of points (slab, rows, columns, 3)."""
    if scan.modality is Modality.MR:  # Beyond the side of a stack, its outer slice stands in.
        stack = oriented(scan)
        indices = stack.grid.to_voxel(points_lps)
        indices[..., 0] = np.clip(indices[..., 0], 0, stack.grid.shape[0] - 1)
        points_lps = stack.grid.to_lps(indices)
    return sample(scan, points_lps).mean(axis=0)
