"""The outline network: points on the end plates of a body, from a crop in the body's own plane."""

from dataclasses import dataclass

import numpy as np

from spinemark.centerline import local_gaps_mm
from spinemark.methods.net import layout, runtime
from spinemark.model import Model
from spinemark.observations import Pose
from spinemark.resampling import around, coarsened, oriented, sample
from spinemark.scan import Modality, Scan


@dataclass(frozen=True, eq=False)
class Traced:
    """One body's points in one plane."""

    points_lps: np.ndarray
    spread: float
    """The error that the network expects of itself along the spine, as a share of the gap between centres."""


class Outliner:
    def __init__(self, model: Model, threads: int) -> None:
        self._network = runtime.Network(model, "outline", threads)

    def trace(self, scan: Scan, center_lps: np.ndarray, axes: np.ndarray) -> list[Traced]:
        """The sagittal points and, in CT, the coronal ones. `axes` are the body's from `body_axes`."""
        planes = [layout.SAGITTAL, layout.CORONAL] if scan.modality is Modality.CT else [layout.SAGITTAL]
        frames = [axes[list(plane.axes)] for plane in planes]
        places = np.array([center_lps + layout.outline_places() @ frame for frame in frames])
        near = coarsened(around(scan, places), np.linalg.norm(axes[0]))
        crops = [
            layout.outline_input(slab_at(near, each), plane)
            for each, plane in zip(places, planes, strict=True)
        ]
        points, log_spreads = self._network(np.array(crops))
        return [
            Traced(
                center_lps + points[n, plane.points] @ frame[:2],
                float(np.exp(log_spreads[n, plane.points, 0]).mean() / layout.OUTLINE_PIXELS_A_GAP),
            )
            for n, (plane, frame) in enumerate(zip(planes, frames, strict=True))
        ]


def body_axes(scan: Scan, centers_lps: np.ndarray, pose: Pose) -> np.ndarray:
    """For each body, the steps (n, 3, 3) of one pixel footward, backward and leftward."""
    axes = pose.axes_at(centers_lps, centers_lps)
    if scan.modality is Modality.MR:
        # Sagittal slices are thick, so the crop stays in their plane.
        left = np.linalg.inv(oriented(scan).voxel_to_lps[:3, :3])[0]
        axes[:, 2] = left / np.linalg.norm(left)
        axes[:, 1] = np.cross(axes[:, 2], axes[:, 0])
        axes[:, 1] /= np.linalg.norm(axes[:, 1], axis=1, keepdims=True)
        axes[:, 0] = np.cross(axes[:, 1], axes[:, 2])
    # A collapsed body is no narrower than its neighbours, so the scale is theirs.
    gaps = local_gaps_mm(centers_lps)
    usual = [np.median(gaps[max(n - 2, 0) : n + 3]) for n in range(len(gaps))]
    return axes * np.reshape(usual, (-1, 1, 1)) / layout.OUTLINE_PIXELS_A_GAP


def slab_at(scan: Scan, places_lps: np.ndarray) -> np.ndarray:
    """The mean (rows, columns) across a thin slab of points (slab, rows, columns, 3)."""
    if scan.modality is Modality.MR:  # Beyond the side of a stack, its outer slice stands in.
        stack = oriented(scan)
        indices = stack.grid.to_voxel(places_lps)
        indices[..., 0] = np.clip(indices[..., 0], 0, stack.grid.shape[0] - 1)
        places_lps = stack.grid.to_lps(indices)
    return sample(scan, places_lps).mean(axis=0)
