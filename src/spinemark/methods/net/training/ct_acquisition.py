"""Augmenting how a CT was acquired: its field of view, reconstruction kernel, dose and calibration."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from spinemark.cases import Case, appearance
from spinemark.core.scan import AIR_HU, Grid
from spinemark.networks.training.sampling import values_at


@dataclass(frozen=True, eq=False)
class FieldOfView:
    """The part of a scan that a sample shows: inside the image, a box, and a circle in the axial plane."""

    grid: Grid
    low_lps: np.ndarray
    """(3,) the box's lower corner. The corners and the radius are infinite where nothing is cut."""
    high_lps: np.ndarray
    circle_center_lp: np.ndarray
    radius_mm: float

    @classmethod
    def random(cls, center_lps: np.ndarray, grid: Grid, rng: np.random.Generator) -> FieldOfView:
        """Draw a field of view around a point: often short, sometimes tight, rarely through the bodies."""
        # The distances (2, 3) from the point to the box's lower and upper faces, along L, P and S.
        extents_mm = np.where(rng.random((2, 3)) < (0, 0, 0.35), rng.uniform(-2, 75, (2, 3)), np.inf)
        if extents_mm[:, 2].sum() < 60:  # Too short a scan is lengthened at one end.
            extents_mm[rng.integers(2), 2] += 55
        if rng.random() < 0.15:  # Tight from left to right.
            extents_mm[:, 0] = rng.uniform(24, 70) + rng.normal(0, 4, 2)
        if rng.random() < 0.1:  # Tight from anterior to posterior.
            extents_mm[:, 1] = rng.uniform(35, 80), rng.uniform(50, 100)
        circle_center_lp, radius_mm = center_lps[:2], np.inf
        if rng.random() < 0.2:
            # A straight or round edge through the spine teaches that the aorta is not the spine.
            posterior_edge_mm = rng.uniform(-28, 45)
            if rng.random() < 0.5:
                extents_mm[:, 1] = np.inf, posterior_edge_mm
            else:
                radius_mm, angle = rng.uniform(80, 140), rng.normal(0.15, 0.35)
                anterior = np.array([np.sin(angle), -np.cos(angle)])
                circle_center_lp = circle_center_lp + (radius_mm - posterior_edge_mm) * anterior
        return cls(grid, center_lps - extents_mm[0], center_lps + extents_mm[1], circle_center_lp, radius_mm)

    def depth_mm(self, points_lps: np.ndarray) -> np.ndarray:
        """Return how far inside (...) the points (..., 3) lie. It is negative outside."""
        in_box = np.minimum(points_lps - self.low_lps, self.high_lps - points_lps)
        in_circle = self.radius_mm - np.linalg.norm(points_lps[..., :2] - self.circle_center_lp, axis=-1)
        return np.minimum(np.minimum(in_box, self.grid.depth_mm(points_lps)).min(axis=-1), in_circle)

    def fill_outside_with_air(self, hu: np.ndarray, points_lps: np.ndarray) -> None:
        """Set values (...) to air, in place, where their points (..., 3) are outside the box or circle."""
        for axis in np.flatnonzero(np.isfinite(self.low_lps) | np.isfinite(self.high_lps)):
            low, high = np.float32(self.low_lps[axis]), np.float32(self.high_lps[axis])
            hu[(points_lps[..., axis] < low) | (points_lps[..., axis] > high)] = AIR_HU
        if np.isfinite(self.radius_mm):
            left = points_lps[..., 0] - np.float32(self.circle_center_lp[0])
            posterior = points_lps[..., 1] - np.float32(self.circle_center_lp[1])
            hu[left**2 + posterior**2 > self.radius_mm**2] = AIR_HU


def simulate_acquisition(
    case: Case, points_lps: np.ndarray, field_of_view: FieldOfView, rng: np.random.Generator
) -> np.ndarray:
    """Sample a CT with random sharpness, calibration, noise and windowing.

    Args:
        case: Its scan is float32.
        points_lps: float32 (a, b, c, 3).
        field_of_view: Outside it, the result is air.
        rng: The random generator.

    Returns:
        Hounsfield units (a, b, c).
    """
    hu, is_outside = values_at(case.scan, points_lps)
    if rng.random() < 0.5:
        hu = appearance.sharpened(hu, rng.uniform(-1, 1.2), tuple(np.flatnonzero(rng.random(3) < 0.7)))
    # A gain on what is denser than soft tissue, and an offset on everything.
    gain, offset_hu = np.float32(rng.normal(0, 0.15)), np.float32(rng.normal(0, 12))
    hu += gain * np.maximum(hu - 60, 0) + offset_hu
    if rng.random() < 0.5:
        hu = appearance.noisy(hu, rng, rng.exponential(22))
    if rng.random() < 0.05:
        # Preprocessing often clips a scan to a display window.
        np.clip(hu, rng.choice([AIR_HU, rng.uniform(-250, -100)]), rng.uniform(200, 500), out=hu)
    hu[is_outside[..., 0] | is_outside[..., 1] | is_outside[..., 2]] = AIR_HU
    field_of_view.fill_outside_with_air(hu, points_lps)
    return np.maximum(hu, AIR_HU, out=hu)
