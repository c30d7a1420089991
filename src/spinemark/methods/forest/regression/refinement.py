"""Refining the forest's centres with a hidden Markov model of each level's appearance and position."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from spinemark.core.anatomy import REGULAR_LEVELS
from spinemark.core.scan import Scan
from spinemark.geometry.resampling import interpolate
from spinemark.methods.forest.bandwidths import level_gaps_mm

PATCH_SPACING_MM = 2.5
TEMPLATE_RADII = np.array([10, 13, 9])
"""Half a template's sides, in voxels. It holds a lumbar vertebral body with its canal and both discs."""
_SEARCH_RADII = np.array([10, 10, 14])
"""How far a centre may move from the forest's prediction, in voxels: a little more than one level."""
_CLIP_RANGE_HU = (-200, 700)
_WINDOW_OFFSET_MM = (0, 5, 0)
_WINDOW_STD_PER_GAP = 0.6
"""The correlation has a Gaussian window, centred just posterior to the centre and scaled to the level."""
_NOISE_HU = 30
"""Added to a patch's standard deviation in quadrature, so that uniform tissue correlates with nothing."""
_PEAKS_PER_LEVEL = 40
_PREDICTION_STD_MM = 22.0
"""The standard deviation of the forest's prediction about the true centre."""
_APPEARANCE_WEIGHT = 14.0
"""The log-likelihood for each unit of correlation."""
_PATIENT_SCALES = (0.85, 0.92, 1.0, 1.08, 1.16)
_DEGREES_OF_FREEDOM = 7
"""Steps between levels follow Student's t, whose heavy tails allow for a fracture or scoliosis."""


@dataclass(frozen=True, eq=False)
class ShapeAppearanceModel:
    """The hidden Markov model. Its field names are array names in model files."""

    templates: np.ndarray
    """(26, x, y, z) each level's mean patch. The patches were standardised to mean 0 and variance 1."""
    steps_mm: np.ndarray
    """(25, 3) the mean step from each level's centre to the next."""
    spreads_mm: np.ndarray
    """(25, 3) the standard deviation of that step."""

    def is_valid(self) -> bool:
        """Tell whether the arrays have the right shapes."""
        levels = len(REGULAR_LEVELS)
        has_templates = self.templates.shape == (levels, *(2 * TEMPLATE_RADII + 1))
        return has_templates and self.steps_mm.shape == self.spreads_mm.shape == (levels - 1, 3)

    def refine(self, scan: Scan, levels: range, predicted_lps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Move consecutive levels to the positions that jointly fit their templates and their steps best.

        Args:
            scan: The CT, no finer than about `PATCH_SPACING_MM`.
            levels: The n levels to refine, as indices into `REGULAR_LEVELS`.
            predicted_lps: The forest's centres (26, 3).

        Returns:
            The centres (n, 3), and each one's correlation (n,) with its template, from −1 to 1.
        """
        positions, correlations, unary_scores = [], [], []
        for level in levels:
            states_lps, correlation = self._states(scan, level, predicted_lps[level])
            deviations = (states_lps - predicted_lps[level]) / _PREDICTION_STD_MM
            positions.append(states_lps)
            correlations.append(correlation)
            unary_scores.append(_APPEARANCE_WEIGHT * correlation - (deviations**2).sum(axis=1) / 2)
        _, path = max(self._viterbi(levels, positions, unary_scores, scale) for scale in _PATIENT_SCALES)
        return (
            np.array([positions[n][state] for n, state in enumerate(path)]),
            np.array([correlations[n][state] for n, state in enumerate(path)]),
        )

    def _states(self, scan: Scan, level: int, predicted_lps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the peaks (m, 3) of the normalised cross-correlation near a prediction, and their values."""
        patch = extract_patch(scan, predicted_lps, TEMPLATE_RADII + _SEARCH_RADII)
        correlation = cross_correlation(patch, self.templates[level], window_profiles(level))
        peaks = np.flatnonzero(correlation == ndimage.maximum_filter(correlation, 3))
        peaks = peaks[np.argsort(-correlation.ravel()[peaks], kind="stable")[:_PEAKS_PER_LEVEL]]
        # The prediction itself is a state too, for a body that is cut by the image edge or obscured by metal.
        states = np.append(peaks, correlation.size // 2)
        return predicted_lps + _offsets_mm(_SEARCH_RADII).reshape(-1, 3)[states], correlation.ravel()[states]

    def _viterbi(
        self, levels: range, positions: list[np.ndarray], unary_scores: list[np.ndarray], scale: float
    ) -> tuple[float, list[int]]:
        """Return the best score and its state at each level, for a patient of one scale."""
        best, backpointers = unary_scores[0], []
        for n, level in enumerate(levels[:-1]):
            steps_mm = positions[n + 1] - positions[n][:, None]
            deviations = (steps_mm - scale * self.steps_mm[level]) / self.spreads_mm[level]
            # The negative log-density of Student's t in three dimensions, up to a constant.
            costs = (
                (_DEGREES_OF_FREEDOM + 3) / 2 * np.log1p((deviations**2).sum(axis=2) / _DEGREES_OF_FREEDOM)
            )
            totals = best[:, None] - costs
            backpointers.append(totals.argmax(axis=0))
            best = totals.max(axis=0) + unary_scores[n + 1]
        path = [int(best.argmax())]
        for previous_states in reversed(backpointers):
            path.insert(0, int(previous_states[path[0]]))
        return float(best.max()), path


def extract_patch(scan: Scan, center_lps: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Sample clipped HU in a box of 2 × `radii` + 1 voxels along L, P and S. The image's edge repeats."""
    indices = scan.grid.to_voxel(center_lps + _offsets_mm(radii))
    hu = interpolate(scan.voxels, indices.reshape(-1, 3))
    return np.clip(hu, *_CLIP_RANGE_HU).reshape(indices.shape[:-1])


def _offsets_mm(radii: np.ndarray) -> np.ndarray:
    """Return the offsets (x, y, z, 3) of a patch's voxels from its centre."""
    return PATCH_SPACING_MM * (np.moveaxis(np.indices(2 * radii + 1), 0, -1) - radii)


def window_profiles(level: int) -> list[np.ndarray]:
    """Return a level's Gaussian window along each axis of a template. Each profile sums to 1."""
    std_mm = _WINDOW_STD_PER_GAP * level_gaps_mm()[level]
    profiles = [
        np.exp(-(((PATCH_SPACING_MM * np.arange(-radius, radius + 1) - offset_mm) / std_mm) ** 2) / 2)
        for radius, offset_mm in zip(TEMPLATE_RADII, _WINDOW_OFFSET_MM, strict=True)
    ]
    return [profile / profile.sum() for profile in profiles]


def cross_correlation(patch: np.ndarray, template: np.ndarray, profiles: list[np.ndarray]) -> np.ndarray:
    """Return the normalised cross-correlation under a window, wherever the template fits in the patch."""
    window = np.einsum("i,j,k->ijk", *profiles)
    template = template - (template * window).sum()
    weights = template * window / (np.sqrt((template**2 * window).sum()) + 1e-9)
    variance = np.maximum(_window_means(patch**2, profiles) - _window_means(patch, profiles) ** 2, 0)

    # A circular correlation needs no padding, since it wraps around only where the template does not fit.
    shape = [fft.next_fast_len(length, real=True) for length in patch.shape]
    spectrum = fft.rfftn(patch, shape) * fft.rfftn(weights.astype(np.float32), shape).conj()
    covariance = fft.irfftn(spectrum, shape)[tuple(map(slice, variance.shape))]
    return covariance / np.sqrt(variance + _NOISE_HU**2)


def _window_means(patch: np.ndarray, profiles: list[np.ndarray]) -> np.ndarray:
    for axis, profile in enumerate(profiles):
        patch = np.lib.stride_tricks.sliding_window_view(patch, len(profile), axis) @ profile
    return patch
