"""Rigid registration of one vertebra to another: first by their shapes, and then by their images.

Images are compared in small patches, each with its own gain and offset, of either sign. So the same measure
serves CT with and without contrast and T1 with T2, and metal spoils only the patches near it. A CT that is
compared with an MR is first given that MR's contrast.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import numpy as np
from scipy.optimize import leastsq
from scipy.spatial.transform import Rotation

from spinemark.comparing.vertebra_images import Field, Samples, VertebraImage

_MIN_SURFACE_POINTS, _MIN_PATCHES = 40, 12
"""With fewer in both scans, too little of the vertebra is in view."""
_MAX_SQUARED_CORRELATION = 0.95
"""So that a few patches on one sharp edge, which any two vertebrae have, cannot outweigh the rest."""
_LEVER_MM = 25.0
"""A rotation is measured by how far it moves a point at this distance from the body's centre."""
_STIFFNESS = 0.002
"""The residual for each mm of motion. It holds still what the images leave open, as across a single slice."""
_FIRST_STEP_MM, _MAX_EVALUATIONS, _TOLERANCE = 4.0, 12, 2e-3


@dataclass(frozen=True, eq=False)
class Registration:
    """How one vertebra lies on another."""

    fixed_to_moving: np.ndarray
    """A rigid transform (4, 4) of patient points."""
    agreement: float
    """The mutual information of the two images in a patch, in nats, as the mean over the vertebra."""


def by_shape(fixed: VertebraImage, moving: VertebraImage) -> Registration | None:
    """Register two vertebrae by their masks, starting from their frames. None if too little is in view."""
    start = np.eye(4)
    start[:3, :3] = moving.frame.axes.T @ fixed.frame.axes
    start[:3, 3] = moving.frame.center_lps - start[:3, :3] @ fixed.frame.center_lps
    surface = fixed.surface.where(moving.shows(applied(start, fixed.surface.points_lps)))
    if len(surface) < _MIN_SURFACE_POINTS:
        return None
    matrix = _fit(
        surface.points_lps, moving.shape, _Differences(surface.values), start, fixed.frame.center_lps
    )
    patches = _patches_in_view(fixed, moving, matrix)
    return _scored(patches, _in_contrast_of(patches, moving, matrix), matrix) if patches else None


def by_image(fixed: VertebraImage, moving: VertebraImage, start: np.ndarray) -> Registration | None:
    """Register two vertebrae by their images, from a transform that is within a few mm of the right one."""
    patches = _patches_in_view(fixed, moving, start)
    if patches is None:
        return None
    points_lps, metric = patches.points_lps.reshape(-1, 3), _LocalCorrelation(patches.values)
    matrix = _fit(points_lps, _in_contrast_of(patches, moving, start), metric, start, fixed.frame.center_lps)
    return _scored(patches, _in_contrast_of(patches, moving, matrix), matrix)


def applied(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (..., 3) after a transform (4, 4)."""
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def _patches_in_view(fixed: VertebraImage, moving: VertebraImage, matrix: np.ndarray) -> Samples | None:
    opposite_corners = applied(matrix, fixed.patches.points_lps[:, [0, -1]])
    patches = fixed.patches.where(np.asarray(moving.shows(opposite_corners).all(axis=1)))
    return patches if len(patches) >= _MIN_PATCHES else None


def _in_contrast_of(patches: Samples, moving: VertebraImage, matrix: np.ndarray) -> Field:
    """The moving image. If it has tissues, each gets the signal that explains the fixed patches best."""
    if not moving.tissues:
        return moving.image
    indices = applied(moving.image.lps_to_voxel @ matrix, patches.points_lps.reshape(-1, 3))
    shares = np.array([tissue.values_at(indices).reshape(patches.values.shape) for tissue in moving.tissues])
    shares -= shares.mean(axis=-1, keepdims=True)
    signals = np.linalg.lstsq(shares.reshape(len(shares), -1).T, patches.values.ravel(), rcond=1e-3)[0]
    values = np.tensordot(signals.astype(np.float32), [tissue.values for tissue in moving.tissues], 1)
    return Field(moving.image.grid, values)


def _scored(patches: Samples, moving: Field, matrix: np.ndarray) -> Registration:
    indices = applied(moving.lps_to_voxel @ matrix, patches.points_lps.reshape(-1, 3))
    correlations = _LocalCorrelation(patches.values).correlations(moving.values_at(indices))
    # The mutual information of two Gaussian variables is −½ log(1 − ρ²).
    information = -0.5 * np.log1p(-np.minimum(correlations**2, _MAX_SQUARED_CORRELATION))
    return Registration(matrix, float(information.mean()))


class _Metric(Protocol):
    """How far the moving vertebra's values (n,) are from the fixed one's. The squares sum to at most 1."""

    def residuals(self, values: np.ndarray) -> np.ndarray: ...

    def jacobian(self, values: np.ndarray, derivatives: np.ndarray) -> np.ndarray:
        """The residuals' derivatives (n, 6), from those of the values."""


class _Differences:
    def __init__(self, fixed: np.ndarray) -> None:
        self._fixed, self._scale = fixed, 1 / np.sqrt(len(fixed))

    def residuals(self, values: np.ndarray) -> np.ndarray:
        return self._scale * (values - self._fixed)

    def jacobian(self, values: np.ndarray, derivatives: np.ndarray) -> np.ndarray:
        return self._scale * derivatives


class _LocalCorrelation:
    """What a straight line through each fixed patch leaves unexplained of the moving one: 1 − ρ² in all."""

    def __init__(self, fixed: np.ndarray) -> None:
        self._fixed, self._scale = _standardised(fixed)[0], 1 / np.sqrt(len(fixed))

    def correlations(self, values: np.ndarray) -> np.ndarray:
        return (_standardised(values.reshape(self._fixed.shape))[0] * self._fixed).sum(axis=1)

    def residuals(self, values: np.ndarray) -> np.ndarray:
        moving = _standardised(values.reshape(self._fixed.shape))[0]
        return self._scale * _without(self._fixed, moving[..., None]).ravel()

    def jacobian(self, values: np.ndarray, derivatives: np.ndarray) -> np.ndarray:
        moving, norms = _standardised(values.reshape(self._fixed.shape))
        by_patch = derivatives.reshape(*moving.shape, 6)
        of_standardised = _without(moving, by_patch - by_patch.mean(axis=1, keepdims=True)) / norms[..., None]
        return self._scale * _without(self._fixed, of_standardised).reshape(-1, 6)


def _standardised(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Patches (m, k) with mean 0 and length 1, and their former lengths (m, 1). A flat one stays 0."""
    centered = patches - patches.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(centered, axis=1, keepdims=True)
    norms = np.maximum(norms, 1e-3 * norms.max() + 1e-20)
    return centered / norms, norms


def _without(directions: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Each patch's columns (m, k, c), less their component along its unit vector (m, k)."""
    return columns - directions[..., None] * (directions[:, None] @ columns)


def _fit(
    points_lps: np.ndarray, moving: Field, metric: _Metric, start: np.ndarray, pivot_lps: np.ndarray
) -> np.ndarray:
    """The rigid transform near `start` that is best for fixed points (n, 3), by Levenberg-Marquardt."""
    arms = (points_lps - pivot_lps) / _LEVER_MM

    def matrix_of(motion: tuple[float, ...]) -> np.ndarray:
        matrix = np.eye(4)
        matrix[:3, :3] = Rotation.from_rotvec(np.divide(motion[:3], _LEVER_MM)).as_matrix()
        matrix[:3, 3] = pivot_lps - matrix[:3, :3] @ pivot_lps + motion[3:]
        return start @ matrix

    @lru_cache(maxsize=2)
    def sampled(motion: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        to_voxel = moving.lps_to_voxel @ matrix_of(motion)
        indices = applied(to_voxel, points_lps)
        return to_voxel, indices, moving.values_at(indices)

    def residuals(motion: np.ndarray) -> np.ndarray:
        return np.concatenate([metric.residuals(sampled(tuple(motion))[2]), _STIFFNESS * motion])

    @lru_cache(maxsize=1)  # SciPy asks twice for the first one.
    def jacobian(motion: tuple[float, ...]) -> np.ndarray:
        to_voxel, indices, values = sampled(motion)
        gradients = moving.gradients_at(indices) @ to_voxel[:3, :3]
        derivatives = np.hstack([np.cross(arms, gradients), gradients])
        return np.vstack([metric.jacobian(values, derivatives), _STIFFNESS * np.eye(6)])

    best = leastsq(
        residuals,
        np.zeros(6),
        Dfun=lambda motion: jacobian(tuple(motion)),
        full_output=True,  # Otherwise it warns when it stops at the limit, as it does for unlike vertebrae.
        ftol=_TOLERANCE,
        maxfev=_MAX_EVALUATIONS,
        diag=np.ones(6),
        factor=_FIRST_STEP_MM,
    )[0]
    return matrix_of(tuple(best))
