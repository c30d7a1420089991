"""Geometric augmentation of a training crop: a random pose, an elastic warp, and sometimes a fracture."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from spinemark.cases import views
from spinemark.core.scan import Grid
from spinemark.geometry.frames import VertebralFrame
from spinemark.segmentation.training.pool import LabelledSpine

_FRACTURE_PROBABILITY = 0.2
_NODE_STEP = 3
"""The warp is worked out at about every third voxel, and interpolated between."""


def warped_points(
    steps_mm: list[np.ndarray], frame: VertebralFrame, rng: np.random.Generator, *, in_plane: bool = False
) -> Tensor:
    """The points (3, a, b, c) in LPS mm from which to take a crop's voxels.

    Args:
        steps_mm: The crop's evenly spaced offsets from the body's centre: inferior, posterior and left.
        frame: The vertebra's true frame.
        rng: The random generator.
        in_plane: Keep each voxel in its sagittal slice.
    """
    shape = [len(steps) for steps in steps_mm]
    nodes = [np.linspace(steps[0], steps[-1], -(-len(steps) // _NODE_STEP)) for steps in steps_mm]
    positions = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1)
    free_axes = np.array([1, 1, not in_plane])

    tilt_degrees = rng.normal(0, 11 if rng.random() < 0.2 else 4.5, 3)
    rotation = views.rotation(tilt_degrees * (0, 0, 1) if in_plane else tilt_degrees)
    stretch = np.exp(free_axes * (rng.normal(0, 0.05) + rng.normal(0, 0.06, 3)))
    # Spinous processes differ most from patient to patient, in length and in slope.
    behind = np.maximum(positions[..., 1] - 0.9 * frame.size_mm, 0)
    positions = positions + behind[..., None] * rng.normal(0, (0.13, 0.1, 0.05)) * free_axes
    center_error = rng.normal(0, 0.08 if rng.random() < 0.2 else 0.04, 3)
    positions = (positions * stretch) @ rotation + free_axes * center_error * frame.size_mm
    for node_counts, deviation_mm in (((4, 4, 4), 1.6), ((8, 9, 9), 0.7)):
        counts = (*node_counts[:2], 1) if in_plane else node_counts
        field = _upsampled(
            rng.normal(0, deviation_mm * rng.uniform(0.3, 1.3), (3, *counts)), positions.shape[:3]
        )
        positions += np.moveaxis(field.numpy(), 0, -1) * free_axes
    if rng.random() < _FRACTURE_PROBABILITY:
        positions[..., 0] = _inferior_before_fracture(positions, frame.size_mm, rng)
    return _upsampled(np.moveaxis(frame.center_lps + positions @ frame.axes, -1, 0), shape)


def _inferior_before_fracture(positions: np.ndarray, size_mm: float, rng: np.random.Generator) -> np.ndarray:
    """The inferior coordinate of each position before this vertebral body, or a neighbour, was fractured."""
    inferior, posterior, left = np.moveaxis(positions, -1, 0) / size_mm
    middle = rng.choice([0, 0, 0, -0.85, 0.85])
    loss = rng.uniform(0.2, 0.65)
    # A wedge loses most in front and a biconcave body in the middle. The arch keeps its height.
    wedge = np.interp(posterior, (-0.5, 0.5, 0.9), (1, rng.uniform(0.1, 0.8), 0))
    dish = np.exp(-((posterior / 0.4) ** 2) - (left / 0.55) ** 2)
    half_height = 0.4
    lost = loss * (wedge if rng.random() < 0.6 else dish)
    within = np.clip((inferior - middle) / (half_height * (1 - lost)), -1, 1)
    # Further away, the spine has settled by the same distance throughout.
    settled = np.clip((np.abs(inferior - middle) - half_height) / 0.8, 0, 1)
    shift = within * half_height * (lost + settled * (0.3 * loss - lost))
    own_shift = -np.sign(middle) * half_height * 0.4 * loss
    return size_mm * (inferior + shift - own_shift)


def _upsampled(field: np.ndarray, shape: tuple[int, ...] | list[int]) -> Tensor:
    """A field (channels, a, b, c), linearly interpolated to `shape` with its corners in place."""
    result = torch.from_numpy(np.ascontiguousarray(field, np.float32))
    for length in shape[::-1]:  # One axis at a time, as a product of matrices.
        weights = functional.interpolate(
            torch.eye(result.shape[-1])[None], length, mode="linear", align_corners=True
        )
        result = (result @ weights[0]).movedim(-1, 1)
    return result.contiguous()


def sample_spine(spine: LabelledSpine, points_lps: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At points (3, a, b, c): the trilinear intensities, the nearest `voxel_codes`, and which are in view."""
    shape = points_lps.shape[1:]
    indices = _to_voxel(spine.scan.grid, points_lps)
    lengths = torch.tensor(spine.scan.grid.shape)[:, None]
    unit = (2 * indices + 1) / lengths - 1
    volume = torch.from_numpy(spine.scan.voxels)[None, None]
    values = functional.grid_sample(volume, unit.flip(0).T[None, None, None], "bilinear", "border", False)
    in_view = unit.abs_().amax(dim=0) <= 1

    nearest = _to_voxel(spine.codes_grid, points_lps).add_(0.5).int().numpy()
    codes = spine.codes.take(np.ravel_multi_index(nearest, spine.codes.shape, mode="clip"))
    return values.view(shape).numpy(), codes.reshape(shape), in_view.view(shape).numpy()


def _to_voxel(grid: Grid, points_lps: Tensor) -> Tensor:
    lps_to_voxel = torch.from_numpy(np.linalg.inv(grid.voxel_to_lps)).float()
    return torch.addmm(lps_to_voxel[:3, 3:], lps_to_voxel[:3, :3], points_lps.flatten(1))


def smooth_noise(shape: tuple[int, ...], period: ArrayLike, rng: np.random.Generator) -> np.ndarray:
    """A random float32 field of about unit deviation, which changes over `period` voxels along each axis."""
    counts = np.ceil(np.divide(shape, period)).astype(int) + 1
    return _upsampled(1.8 * rng.standard_normal((1, *counts), np.float32), shape)[0].numpy()
