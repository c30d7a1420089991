"""Detecting intravenous contrast from the attenuation of the descending aorta."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from spinemark.core.anatomy import LEVELS
from spinemark.measures.sections import LEFT_MM, PIXEL_MM, POSTERIOR_MM, smoothed

_RADII_MM = np.array([7.0, 9.0, 11.0, 13.5, 16.5])
_RADIUS_WEIGHTS = np.array([0.83, 0.92, 1, 1, 1])
"""A small circle could be the oesophagus or a vein."""
_DIRECTIONS = 12
_CORE_MM = 2.5
_WALL_MM = 3.0
"""The lumen is read this far inside a candidate circle, and its surroundings this far outside."""
_SEARCHED_MM = (24, 56)
"""The distance of the aorta's centre from the body's."""
_SEARCHED_DEGREES = (-20, 110)
"""From anterior towards the left. The vena cava lies to the right."""
_MIN_EDGE_HU, _CLEAR_EDGE_HU = 15, 60
"""How much darker than the lumen its surroundings are. They are fat or lung on most sides."""
_LUMEN_RANGE_HU = (10, 900)
_LUMEN_TOLERANCE_HU, _LUMEN_TOLERANCE = 25, 0.15
"""How far a pixel of the lumen may lie from its mean: for noise, plus a fraction for the blur of its edge."""
_MIN_SCORE = 0.42
"""An enhanced aorta scores 0.7 to 1, an unenhanced one 0.4 to 0.9, and a field without one less."""
_LEVELS = LEVELS[LEVELS.index("T4") : LEVELS.index("L3") + 1]
"""From the arch to above the bifurcation. In the neck the thyroid, dense without contrast, would mislead."""
_MAX_UNENHANCED_HU, _MIN_ENHANCED_HU = 62, 72
"""Blood reads 30 to 55 HU, and over 80 HU until some minutes after an injection."""
_MIN_LEVELS, _MIN_AGREEMENT = 2, 2 / 3
"""So many levels must agree, since one circle may be a lymph node or a calcified vessel."""


def contrast_in_aorta(readings: Iterable[tuple[str | None, float | None]]) -> bool | None:
    """Whether the blood is enhanced, from each body's level and `aorta_hu`. None if it cannot be told."""
    blood_hu = np.array([hu for level, hu in readings if hu is not None and level in _LEVELS])
    needed = max(_MIN_LEVELS, _MIN_AGREEMENT * len(blood_hu))
    if np.count_nonzero(blood_hu >= _MIN_ENHANCED_HU) >= needed:
        return True
    return False if np.count_nonzero(blood_hu <= _MAX_UNENHANCED_HU) >= needed else None


def aorta_hu(section: np.ndarray) -> float | None:
    """The HU of the roundest uniform vessel anterior and left of the body in an `axial_section`, or None."""
    cores, insides, outsides = _candidate_circles()
    core_hu = smoothed(section).take(cores)
    lumen_hu = core_hu.mean(axis=1)
    is_blood = (lumen_hu > _LUMEN_RANGE_HU[0]) & (lumen_hu < _LUMEN_RANGE_HU[1])
    if not is_blood.any():
        return None

    # The arrays are (centres, radii, directions), and each score runs from 0 to 1.
    lumen_hu = lumen_hu[is_blood, None, None]
    tolerance_hu = _LUMEN_TOLERANCE_HU + _LUMEN_TOLERANCE * lumen_hu
    core_range_hu = np.ptp(core_hu[is_blood], axis=1)[:, None, None]
    uniformity = np.clip(1 - core_range_hu / (1.5 * tolerance_hu), 0, 1)[..., 0]
    is_filled = np.clip(1.5 - np.abs(section.take(insides[is_blood]) - lumen_hu) / tolerance_hu, 0, 1)
    step_hu = lumen_hu - section.take(outsides[is_blood])
    has_edge = np.clip((step_hu - _MIN_EDGE_HU) / (_CLEAR_EDGE_HU - _MIN_EDGE_HU), 0, 1)
    roundness = np.nan_to_num(is_filled * has_edge).mean(axis=2) * np.nan_to_num(is_filled).mean(axis=2)
    scores = (roundness * np.sqrt(uniformity) * _RADIUS_WEIGHTS).max(axis=1)
    return float(round(lumen_hu[scores.argmax()].item())) if scores.max() >= _MIN_SCORE else None


@cache
def _candidate_circles() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Flat indices into a section: each centre's core, and rings inside and outside each of its circles."""
    distance_mm, degrees = np.hypot(POSTERIOR_MM, LEFT_MM), np.degrees(np.arctan2(LEFT_MM, -POSTERIOR_MM))
    is_searched = (distance_mm > _SEARCHED_MM[0]) & (distance_mm < _SEARCHED_MM[1])
    is_searched &= (degrees > _SEARCHED_DEGREES[0]) & (degrees < _SEARCHED_DEGREES[1])
    centers = np.argwhere(is_searched)
    angles = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])

    def rings(radii_mm: np.ndarray) -> np.ndarray:
        pixels = centers[:, None, None] + np.rint(radii_mm[:, None, None] * directions / PIXEL_MM).astype(int)
        return np.ravel_multi_index(tuple(np.moveaxis(pixels, -1, 0)), LEFT_MM.shape, mode="clip")

    return rings(np.array([_CORE_MM]))[:, 0], rings(_RADII_MM - _WALL_MM), rings(_RADII_MM + _WALL_MM)
