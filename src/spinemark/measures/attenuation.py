"""Trabecular attenuation: the mean HU in an ROI well inside the vertebral body."""

import numpy as np

from spinemark.core.measures import Measure
from spinemark.core.observations import Ellipsoid
from spinemark.core.scan import Scan
from spinemark.geometry.frames import VertebralFrame
from spinemark.measures.roi import about_center
from spinemark.reading.modality import sample_intensities

# Ellipsoids about the body's centre: their radii across and along the spine, in units of the frame's size.
_INTERIOR = (0.4, 0.22)
_WHOLE_BODY = (0.5, 0.4)
_METAL_ACROSS_MM, _METAL_ALONG = 55.0, 0.7
"""Where metal is looked for. Rods behind the vertebral arch still streak the body."""

METAL_HU = 2500
"""No bone is as dense."""
_CEMENT_HU = 1000
"""Within a vertebral body, only cement and dense sclerosis reach this."""
_MIN_CEMENT_FRACTION = 0.12
"""Of the ROI's volume. Noise and a corner of cortex reach cement's density too, but not over so much."""
_MAX_TRABECULAR_HU = 700
"""For the ROI's mean. It is about twice that of the densest healthy lumbar bone."""
_GAS_HU, _MAX_GAS_FRACTION = -200, 0.1
"""Fatty marrow reads no lower than fat. The fraction allows for noise."""
_MAX_VOXEL_LENGTH = 0.3
"""As a fraction of the frame's size. Longer voxels take in the endplates."""
_MIN_ROI_VOXELS = 5
"""The mean of fewer is mostly noise."""
_LOWEST_HARMLESS_CLIP_HU = 1000
"""Bone that is not refused as cement has no voxel above this, so clipping there changes no value."""
_MIN_CLIPPED_FRACTION = 0.0003
"""Of a scan's voxels. In an unclipped scan, only a voxel or two have the greatest value."""


def no_attenuation(reason: str) -> dict[str, Measure]:
    """The measures of a vertebra whose attenuation is not reported, with the reason as its note."""
    return {"trabecular_hu": None, "trabecular_sd": None, "trabecular_note": reason}


def why_no_attenuation(scan: Scan) -> str | None:
    """The reason that no attenuation can be reported anywhere in a CT, or None."""
    if scan.source.dicom and scan.source.dicom.is_spectral:
        return "The series is spectral or a density image, so its values are not those of an ordinary CT."
    ascending = sample_intensities(scan.voxels)
    highest_hu = ascending[-1]
    is_clipped = np.count_nonzero(ascending == highest_hu) > max(2, _MIN_CLIPPED_FRACTION * len(ascending))
    if is_clipped and highest_hu < _LOWEST_HARMLESS_CLIP_HU:
        return f"The scan is clipped at {highest_hu:.0f} HU, which lowers the mean of bone."
    return None


def trabecular_attenuation(scan: Scan, frame: VertebralFrame, roi: Ellipsoid) -> dict[str, Measure]:
    """Measure the trabecular bone of one vertebral body.

    Args:
        scan: A CT in Hounsfield units.
        frame: The body's frame, from `chord_frames`.
        roi: Where to measure, from `place_roi`.

    Returns:
        `trabecular_hu` and `trabecular_sd`, or a `trabecular_note` that says why there are none.
    """
    roi_hu = _values_in(scan, roi)
    if reason := _why_invalid(roi_hu, scan, frame):
        return no_attenuation(reason)
    return {
        "trabecular_hu": round(float(roi_hu.mean()), 1),
        "trabecular_sd": round(float(roi_hu.std()), 1),
        "trabecular_note": None,
    }


def has_metal_inside(scan: Scan, frame: VertebralFrame) -> bool:
    """Whether there is metal in a vertebral body itself."""
    return len(_values_around(scan, frame, _WHOLE_BODY, above_hu=METAL_HU)) > 0


def _has_dense_mass(scan: Scan, frame: VertebralFrame, roi_voxels: int) -> bool:
    dense = _values_around(scan, frame, _INTERIOR, above_hu=_CEMENT_HU)
    return len(dense) > _MIN_CEMENT_FRACTION * roi_voxels


def _why_invalid(roi_hu: np.ndarray, scan: Scan, frame: VertebralFrame) -> str | None:
    surroundings = (_METAL_ACROSS_MM / frame.size_mm, _METAL_ALONG)
    if len(_values_around(scan, frame, surroundings, above_hu=METAL_HU)):
        return "There is metal, or cement or contrast as dense, in or beside the vertebral body."
    if len(roi_hu) < _MIN_ROI_VOXELS or scan.grid.spacing_mm.max() > _MAX_VOXEL_LENGTH * frame.size_mm:
        return "The slices are too thick for a vertebral body of this size."
    if _has_dense_mass(scan, frame, len(roi_hu)) or roi_hu.mean() > _MAX_TRABECULAR_HU:
        return "There is cement, or bone as dense as cement, in the vertebral body."
    if np.mean(roi_hu < _GAS_HU) > _MAX_GAS_FRACTION:
        return "There is gas, or a streak from metal, in the vertebral body."
    return None


def _values_around(
    scan: Scan, frame: VertebralFrame, radii: tuple[float, float], above_hu: float = -np.inf
) -> np.ndarray:
    return _values_in(scan, about_center(frame, radii), above_hu)


def _values_in(scan: Scan, ellipsoid: Ellipsoid, above_hu: float = -np.inf) -> np.ndarray:
    """The values (n,) over a threshold in an ellipsoid."""
    ball_to_voxel = np.linalg.solve(scan.voxel_to_lps[:3, :3], np.transpose(ellipsoid.radii))
    center, half_box = scan.grid.to_voxel(ellipsoid.center), np.linalg.norm(ball_to_voxel, axis=1)
    low, high = np.clip(np.ceil([center - half_box, center + half_box]), 0, scan.grid.shape).astype(int)
    box = scan.voxels[tuple(map(slice, low, high))]
    is_above = box > above_hu
    if not is_above.any():
        return np.empty(0)
    return box[is_above][ellipsoid.contains(scan.grid.to_lps(np.argwhere(is_above) + low))].astype(float)
