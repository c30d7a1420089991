"""Trabecular attenuation: the mean of a region well inside the vertebral body."""

import numpy as np

from spinemark.observations import Measure
from spinemark.scan import Scan

# Ellipsoids about the centre. Their radii across and along the spine are shares of the gap between centres.
_CORE = (0.25, 0.16)
_INTERIOR = (0.4, 0.22)
_METAL_REACH_MM, _METAL_ALONG = 55.0, 0.7  # Rods behind the arch still streak the body.

_METAL_HU = 2500
_CEMENT_HU = 1000
_DENSEST_MARROW_HU = 700
_GAS_HU = -200
_THICKEST_SLICE = 0.3
_FEWEST_VOXELS = 5


def trabecular_attenuation(scan: Scan, center: np.ndarray, axis: np.ndarray) -> dict[str, Measure]:
    """The mean and standard deviation in HU of a body's core, or the reason that there is none.

    `axis` runs up the spine, and is as long as the gap between centres.
    """
    core = _values_in(scan, center, axis, _CORE)
    reason = _unfit_voxels(core, scan, center, axis)
    return {
        "trabecular_hu": None if reason else round(float(core.mean()), 1),
        "trabecular_sd": None if reason else round(float(core.std()), 1),
        "trabecular_note": reason,
    }


def _unfit_voxels(core: np.ndarray, scan: Scan, center: np.ndarray, axis: np.ndarray) -> str | None:
    gap_mm = float(np.linalg.norm(axis))
    if len(_values_in(scan, center, axis, (_METAL_REACH_MM / gap_mm, _METAL_ALONG), above=_METAL_HU)):
        return "There is metal, or cement or contrast as dense, in or beside the body."
    if len(core) < _FEWEST_VOXELS or scan.grid.spacing_mm.max() > _THICKEST_SLICE * gap_mm:
        return "The slices are too thick for a body of this size."
    # Noise and a corner of cortex reach the density of cement too, but not over so large a volume.
    dense = _values_in(scan, center, axis, _INTERIOR, above=_CEMENT_HU)
    if len(dense) > 0.12 * len(core) or core.mean() > _DENSEST_MARROW_HU:
        return "There is cement, or bone as dense as cement, in the body."
    if np.mean(core < _GAS_HU) > 0.1:
        return "There is gas, or a streak from metal, in the body."
    return None


def _values_in(
    scan: Scan, center: np.ndarray, axis: np.ndarray, radii: tuple[float, float], above: float = -np.inf
) -> np.ndarray:
    """The values, over a threshold, of the voxels in an ellipsoid about `center`, (n,)."""
    gap_mm = np.linalg.norm(axis)
    along = np.outer(axis, axis) / gap_mm**2
    ball_to_lps = gap_mm * (radii[0] * (np.eye(3) - along) + radii[1] * along)
    ball_to_voxel = np.linalg.solve(scan.voxel_to_lps[:3, :3], ball_to_lps)
    middle, reach = scan.grid.to_voxel(center), np.linalg.norm(ball_to_voxel, axis=1)
    low, high = np.clip(np.ceil([middle - reach, middle + reach]), 0, scan.grid.shape).astype(int)
    box = scan.voxels[tuple(map(slice, low, high))]
    chosen = box > above
    if not chosen.any():
        return np.empty(0)
    in_ball = (np.argwhere(chosen) + low - middle) @ np.linalg.inv(ball_to_voxel).T
    return box[chosen][(in_ball**2).sum(axis=1) <= 1].astype(float)
