"""Sclerosis: bone that is denser than the patient's own, as in osteoblastic metastases and bone islands."""

import itertools
from collections.abc import Sequence

import numpy as np
import scipy

from spinemark.core.anatomy import region
from spinemark.core.observations import DensitySample
from spinemark.core.scan import Scan
from spinemark.core.spine import Vertebra
from spinemark.geometry.resampling import around, coarsened
from spinemark.measures.roi import Placement

_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
_TEXTURE_VOXEL_MM, _TEXTURE_SIGMA_MM = 1.7, 2.0
"""Smoothing at this scale removes noise and single trabeculae, and keeps lesions."""
_LEAST_DENSE_PERCENTILE = 15
"""The fat around the basivertebral vein takes up less of the body than this."""
_MAX_EXCESS_HU, _EXCESS_FRACTION = 36, 0.1
"""Healthy marrow varies within a body, and more so the denser it is. The limit is their sum."""
_BETWEEN_SHOULDERS, _SHOULDER_TOLERANCE = ("T1", "T2", "T3", "T4", "T5", "T6"), 1.6
"""Streaks from the shoulders cross these small bodies, so their limits are wider by this factor."""

_MAX_HEALTHY_HU = 360
"""Three standard deviations over the mean at L1 of adults under 30, at 120 kV (Jang et al. 2019)."""
_BONE_GAIN_BY_KV = {70: 1.7, 80: 1.5, 100: 1.2, 120: 1.0}
_USUAL_DENSEST_BONE_HU = 1350
"""In a young adult at 120 kV."""
_USUAL_OVER_L1_HU = {"T1": 70, "T2": 50, "T3": 45, "T4": 40, "T5": 28, "T6": 20, "T7": 10, "L5": 10, "L6": 10}

_MAX_STEP_HU, _MAX_RANGE_HU, _RANGE_FRACTION = 28, 58, 0.1
"""How much denser a body may be than its neighbours, and than the spine's least dense, plus a fraction."""
_MIN_SCLEROTIC_BODIES = 2
"""One sclerotic body may hold a bone island. More suggest metastases."""
_MIN_SUSPECTS, _WIDESPREAD_FRACTION = 3, 0.4
_MAX_SOUND_IN_DISEASE_HU, _MAX_EXCESS_IN_DISEASE_HU = 160, 32
"""Patients with metastases in most bodies are seldom young, so their own bone is seldom denser."""
_MAX_LESION_HU, _MAX_LESION_GAP_HU = 70, 120
"""A lytic lesion reads as soft tissue, and a haemangioma or fatty marrow takes less than this off a body."""


def excess_hu(scan: Scan, placement: Placement) -> float | None:
    """How far the ROI's mean lies above the least dense part of the body. None if the ROI is empty."""
    ellipsoids = placement.roi, placement.interior
    reaches_mm = [np.linalg.norm(each.radii, axis=0) + _TEXTURE_VOXEL_MM for each in ellipsoids]
    corners_lps = [each.center + _CORNERS * reach for each, reach in zip(ellipsoids, reaches_mm, strict=True)]
    body = coarsened(around(scan, np.array(corners_lps)), _TEXTURE_VOXEL_MM)
    points_lps = body.grid.to_lps(np.moveaxis(np.indices(body.grid.shape), 0, -1))
    in_roi, in_interior = (each.contains(points_lps) for each in ellipsoids)
    in_body = in_roi | in_interior
    if not in_roi.any():
        return None
    # Dividing by the smoothed weights keeps the cortex out of the smoothed marrow.
    sigma = _TEXTURE_SIGMA_MM / body.grid.spacing_mm
    sums, weights = (
        scipy.ndimage.gaussian_filter(array, sigma, output=np.float32, mode="constant", truncate=2.5)[in_body]
        for array in (body.voxels * in_body, in_body.astype(np.float32))
    )
    return round(
        float(body.voxels[in_roi].mean() - np.percentile(sums / weights, _LEAST_DENSE_PERCENTILE)), 1
    )


def is_thoracolumbar(vertebra: Vertebra) -> bool:
    """Only these are judged, since cervical and sacral bone is naturally denser. Unnamed bodies count."""
    return vertebra.level is None or region(vertebra.level) in ("thoracic", "lumbar")


def why_sclerotic(vertebra: Vertebra, density: DensitySample | None) -> str | None:
    """The reason that a body is sclerotic, by its own texture and attenuation. None if it is not."""
    hu = vertebra.measures.trabecular_hu
    if hu is None or density is None or not is_thoracolumbar(vertebra):
        return None
    excess = density.excess_hu or 0.0
    if excess > _tolerance(vertebra) * (_MAX_EXCESS_HU + _EXCESS_FRACTION * max(hu - excess, 0)):
        return (
            f"The vertebral body is sclerotic in places, or holds a bone island: "
            f"the ROI reads {excess:.0f} HU more than its least dense part."
        )
    if vertebra.level and _as_at_l1(vertebra) > _max_healthy_hu(vertebra, density):
        return f"The vertebral body is sclerotic: at {hu:.0f} HU it is denser than healthy bone."
    return None


def too_dense_for_spine(
    vertebrae: Sequence[Vertebra], densities: Sequence[DensitySample | None], sclerotic_bodies: int
) -> dict[int, str]:
    """A note, by ID, on each body that is much denser than the spine's own sound bone.

    Args:
        vertebrae: Head to foot. Those that `why_sclerotic` has found have no attenuation.
        densities: Their samples.
        sclerotic_bodies: How many it has found.
    """
    judged = [
        (vertebra, density)
        for vertebra, density in zip(vertebrae, densities, strict=True)
        if density and vertebra.level and is_thoracolumbar(vertebra)
        if vertebra.measures.trabecular_hu is not None
    ]
    if not judged:
        return {}
    values_hu = np.array([_as_at_l1(vertebra) for vertebra, _ in judged])
    tolerances = np.array([_tolerance(vertebra) for vertebra, _ in judged])
    is_suspect = _denser_than_others(values_hu, tolerances)

    suspects = sclerotic_bodies + np.count_nonzero(is_suspect)
    is_widespread = suspects >= max(_MIN_SUSPECTS, _WIDESPREAD_FRACTION * (sclerotic_bodies + len(judged)))
    if is_widespread or sclerotic_bodies >= _MIN_SCLEROTIC_BODIES:
        # The other bodies are likely to be diseased too, so each must show that it is not.
        sound_hu = min(values_hu.min(), _MAX_SOUND_IN_DISEASE_HU) if is_widespread else values_hu.min()
        excesses_hu = np.array([density.excess_hu or 0.0 for _, density in judged])
        is_suspect |= _exceeds(values_hu, sound_hu, _MAX_STEP_HU, tolerances)
        is_uneven = excesses_hu > tolerances * _MAX_EXCESS_IN_DISEASE_HU
        is_suspect |= is_uneven & (values_hu > _MAX_SOUND_IN_DISEASE_HU)
    note = "The vertebral body may be sclerotic: it is denser than the sound bone of this spine."
    return {vertebra.id: note for (vertebra, _), suspect in zip(judged, is_suspect, strict=True) if suspect}


def _denser_than_others(values_hu: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """Which bodies (n,) are much denser than the spine's least dense, or than their sound neighbours."""
    if len(values_hu) < 2:
        return np.zeros(len(values_hu), bool)
    # One dark body among dense ones holds a lesion, unless it reads as bone does and is too far below them.
    lowest_hu, second_hu = np.sort(values_hu)[:2]
    is_lowest_sound = lowest_hu > _MAX_LESION_HU and second_hu - lowest_hu > _MAX_LESION_GAP_HU
    is_denser = _exceeds(values_hu, lowest_hu if is_lowest_sound else second_hu, _MAX_RANGE_HU, tolerances)
    is_lesion = (values_hu == lowest_hu) & (not is_lowest_sound and second_hu - lowest_hu > _MAX_STEP_HU)
    for n in range(len(values_hu)):
        near = [other for other in np.flatnonzero(~is_denser & ~is_lesion) if 0 < abs(other - n) <= 2]
        if len(near) >= 2:
            is_denser[n] |= _exceeds(values_hu, np.median(values_hu[near]), _MAX_STEP_HU, tolerances)[n]
    return is_denser


def _exceeds(values_hu: np.ndarray, sound_hu: float, margin_hu: float, tolerances: np.ndarray) -> np.ndarray:
    return values_hu - sound_hu > tolerances * (margin_hu + _RANGE_FRACTION * sound_hu)


def _tolerance(vertebra: Vertebra) -> float:
    return _SHOULDER_TOLERANCE if vertebra.level in _BETWEEN_SHOULDERS else 1.0


def _as_at_l1(vertebra: Vertebra) -> float:
    """A measured vertebra's attenuation, less what is usual at its level over L1."""
    return (vertebra.measures.trabecular_hu or 0.0) - _USUAL_OVER_L1_HU.get(vertebra.level or "", 0)


def _max_healthy_hu(vertebra: Vertebra, density: DensitySample) -> float:
    """A low tube voltage raises all bone alike. Where it is not known, the cortex stands in for it."""
    if voltage_kv := vertebra.measures.tube_voltage_kv:
        gain = np.interp(voltage_kv, list(_BONE_GAIN_BY_KV), list(_BONE_GAIN_BY_KV.values()))
    else:
        gain = np.clip(
            (density.tissues.densest_bone_hu or 0) / _USUAL_DENSEST_BONE_HU, 1, _BONE_GAIN_BY_KV[80]
        )
    return float(gain * _MAX_HEALTHY_HU)
