"""Reading fat, muscle, air, cortex and the spinal canal, without assuming that the HU are right."""

import math
from collections.abc import Sequence

import numpy as np
import scipy

from spinemark.core.observations import ReferenceTissues
from spinemark.core.scan import AIR_HU, Scan
from spinemark.geometry.resampling import around, oriented
from spinemark.measures.sections import LEFT_MM, POSTERIOR_MM, smoothed
from spinemark.reading.modality import sample_intensities

_BACK = (POSTERIOR_MM > 25) & (np.abs(LEFT_MM) < 45)
"""The paraspinal muscles and the fat over them. No organ or large vessel lies here, so little enhances."""
_BEHIND_SPINE = (POSTERIOR_MM > 50) & (np.abs(LEFT_MM) < 10)
"""What is dark here lies outside the patient, and is not lung."""
_CANAL = (POSTERIOR_MM >= 16) & (POSTERIOR_MM <= 30) & (np.abs(LEFT_MM) <= 2)
"""It holds some bone too, at either end, so its lower quartile is read."""
_ARCH = (POSTERIOR_MM >= 16) & (POSTERIOR_MM <= 44) & (np.abs(LEFT_MM) <= 26)
_ARCH_OVER_CANAL_HU, _MIN_ARCH_PIXELS = 150, 25
_VERTEBRA_BOX = np.array([(-45, -45, -12), (45, 45, 12)])
"""Its corners in mm from the body's centre, whichever way the patient lies."""
_DENSEST_BONE_MM3, _LEAST_CORTEX_HU = 100, 300
_POOLED_NEIGHBOURS = 2
"""On each side of a body. One section holds too little fat, and shading can change along the spine."""
_LOWEST_TISSUE_HU, _HIGHEST_TISSUE_HU = -500, 400
_LOWEST_AIR_HU = -1900
"""Anything lower is padding."""
_MIN_GAS_FRACTION, _DARKEST_LUNG_HU = 0.02, -780
"""In a calibrated scan, so much lung or bowel gas has some voxels darker than this, even in expiration."""
_UNIFORM_PERCENTILE = 30
"""Only the pixels with the lowest gradients are read. The others mix two tissues."""
_HISTOGRAM_SIGMA_HU = 7
_MIN_PEAK_PIXELS = 40
"""Within about 10 HU of a peak: 1.6 cm² over all the sections."""
_MIN_MUSCLE_PEAK, _MIN_FAT_PEAK = 0.15, 0.03
"""As fractions of the highest peak. A lean patient has very little fat."""
_FAT_BELOW_MUSCLE_HU = (100, 260)
"""Normally about 145. A peak that is nearer to muscle is fluid, or muscle streaked with fat."""


def reference_tissues(
    scan: Scan, centers_lps: np.ndarray, sections: Sequence[np.ndarray]
) -> list[ReferenceTissues]:
    """What the tissues around each body read, from the centre (n, 3) and `axial_section` of every body."""
    values = np.array([smoothed(section) for section in sections])
    gradients = np.hypot(*np.gradient(values, axis=(1, 2)))
    is_tissue = (values > _LOWEST_TISSUE_HU) & (values < _HIGHEST_TISSUE_HU) & np.isfinite(gradients)
    if not is_tissue.any():
        return [ReferenceTissues()] * len(sections)
    is_uniform = gradients <= np.percentile(gradients[is_tissue], _UNIFORM_PERCENTILE)
    everywhere = _histograms(values, is_tissue & is_uniform)
    in_back = _histograms(values, is_tissue & is_uniform & _BACK)
    air_hu, bone_hu = _air_hu(scan, values, is_uniform, gradients == 0), _densest_bone_hu(scan, centers_lps)

    readings = []
    for n in range(len(sections)):
        pooled = slice(max(n - _POOLED_NEIGHBOURS, 0), n + _POOLED_NEIGHBOURS + 1)
        muscle_hu = max(_peaks_hu(in_back[pooled].sum(axis=0), _MIN_MUSCLE_PEAK), default=None)
        fat_hu = None if muscle_hu is None else _fat_hu(everywhere[pooled].sum(axis=0), muscle_hu)
        readings.append(ReferenceTissues(fat_hu, muscle_hu, air_hu, bone_hu, _canal_hu(values[n])))
    return readings


def _histograms(values: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
    """For each section, the smoothed number of pixels at each HU from `_LOWEST_TISSUE_HU` up."""
    bins = _HIGHEST_TISSUE_HU - _LOWEST_TISSUE_HU + 1
    counts = [
        np.bincount(np.rint(section[wanted] - _LOWEST_TISSUE_HU).astype(int), minlength=bins)
        for section, wanted in zip(values, is_wanted, strict=True)
    ]
    return scipy.ndimage.gaussian_filter1d(np.array(counts, float), _HISTOGRAM_SIGMA_HU)


def _peaks_hu(histogram: np.ndarray, min_fraction: float) -> dict[float, float]:
    """The height of each of a histogram's peaks, by its HU."""
    min_height = max(min_fraction * histogram.max(), _MIN_PEAK_PIXELS / (2.5 * _HISTOGRAM_SIGMA_HU))
    is_peak = histogram == scipy.ndimage.maximum_filter1d(histogram, 5 * _HISTOGRAM_SIGMA_HU)
    indices = np.flatnonzero(is_peak & (histogram >= min_height))
    return {float(index + _LOWEST_TISSUE_HU): histogram[index] for index in indices}


def _fat_hu(histogram: np.ndarray, muscle_hu: float) -> float | None:
    nearest, furthest = _FAT_BELOW_MUSCLE_HU
    peaks = _peaks_hu(histogram, _MIN_FAT_PEAK)
    candidates = [hu for hu in peaks if nearest <= muscle_hu - hu <= furthest]
    if candidates:
        return max(candidates, key=peaks.__getitem__)
    # Thin layers of fat make no peak, since each pixel holds some muscle too. The darkest are nearest to fat.
    levels_hu = np.arange(len(histogram)) + _LOWEST_TISSUE_HU
    counts = np.cumsum(histogram * (nearest <= muscle_hu - levels_hu) * (muscle_hu - levels_hu <= furthest))
    if counts[-1] < _MIN_PEAK_PIXELS:
        return None
    return float(levels_hu[np.searchsorted(counts, counts[-1] / 4)])


def _canal_hu(values: np.ndarray) -> float | None:
    """None unless a vertebral arch shows that the canal is where it is expected."""
    canal_hu = np.percentile(values[_CANAL], 25)
    has_arch = np.count_nonzero(values[_ARCH] > canal_hu + _ARCH_OVER_CANAL_HU) >= _MIN_ARCH_PIXELS
    return float(round(canal_hu)) if has_arch else None


def _air_hu(scan: Scan, values: np.ndarray, is_uniform: np.ndarray, is_constant: np.ndarray) -> float | None:
    """The darkest gas in the sections or the image's corners. None if that could be lung, which is denser."""
    is_padding = (values < _LOWEST_AIR_HU) | (is_constant & (values < AIR_HU))
    is_gas = is_uniform & (values < _LOWEST_TISSUE_HU) & ~is_padding
    near_hu = np.percentile(values[is_gas], 5) if np.count_nonzero(is_gas) >= _MIN_PEAK_PIXELS else 0.0
    voxels = oriented(scan).voxels
    corners_hu = np.median(voxels[np.ix_([0, -1], [0, -1])], axis=2)
    if corners_hu.max() < _LOWEST_TISSUE_HU:
        # The corners may be padding, so they cannot show that air is too dark.
        return float(round(min(near_hu, max(corners_hu.min(), AIR_HU))))
    is_outside = np.count_nonzero(is_gas & _BEHIND_SPINE) >= _MIN_PEAK_PIXELS
    if is_outside or near_hu < AIR_HU:
        return float(round(near_hu))
    ascending = sample_intensities(scan.voxels)
    has_much_gas = np.mean(ascending < _LOWEST_TISSUE_HU) > _MIN_GAS_FRACTION
    return float(round(ascending[0])) if has_much_gas and ascending[0] > _DARKEST_LUNG_HU else None


def _densest_bone_hu(scan: Scan, centers_lps: np.ndarray) -> float:
    """The HU that the densest tenth of a millilitre reaches. It lies in a lamina, a pedicle or a rib."""
    blocks = (around(scan, center + _VERTEBRA_BOX).voxels for center in centers_lps)
    dense_hu = np.concatenate([block[block > _LEAST_CORTEX_HU] for block in blocks])
    rank = math.ceil(_DENSEST_BONE_MM3 / scan.grid.spacing_mm.prod())
    return float(round(np.partition(dense_hu, -rank)[-rank] if len(dense_hu) >= rank else _LEAST_CORTEX_HU))
