"""What metal does to an image: streaks in CT, by projection and reconstruction, and a signal void in MR."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft, sparse

from spinemark.cases.bones import block_around, soft_inside
from spinemark.core.scan import AIR_HU, Grid, Modality, Scan
from spinemark.geometry.resampling import DENSEST_HU, oriented

# Attenuation per mm at 40, 60, 80, 100 and 120 keV (NIST), and those energies' shares of a 120 kV beam.
_SPECTRUM = np.array([0.15, 0.33, 0.27, 0.17, 0.08], np.float32)
_WATER = np.array([0.0268, 0.0206, 0.0184, 0.0171, 0.0161], np.float32)
TITANIUM = np.array([1.0, 0.345, 0.182, 0.122, 0.095], np.float32)
STEEL = np.array([2.87, 0.95, 0.47, 0.29, 0.21], np.float32)
_EFFECTIVE_WATER = 0.0187
"""What a scanner takes for 0 HU, in a beam that a trunk has hardened."""
_PHOTONS = (2e4, 4e5)
"""For each ray, before the patient: from a low dose to a high one."""
_SCATTER = (1e-4, 1.5e-3)
"""As a share of the beam. Behind thick metal, the detector sees little else."""
_REGION_MM, _MAX_REGION_PIXELS = 210, 128
"""Only a square around the metal is scanned. Streaks have mostly faded at its edge."""
_FADE_PIXELS = 12

_DIPOLE_STEP_MM = 4.0
_FIELD_REACH_MM = 45.0
_MAX_DISPLACEMENT_MM = 12.0
"""Signal that is further off resonance is not excited."""


class Rod(NamedTuple):
    """A cylinder of metal with rounded ends. Every implant is made of these."""

    start_lps: np.ndarray
    end_lps: np.ndarray
    radius_mm: float


def with_metal(
    scan: Scan, rods: Sequence[Rod], rng: np.random.Generator, alloy: np.ndarray | None = None
) -> Scan:
    """Put metal into a scan, with its artefacts.

    Args:
        scan: A CT or a sagittal MR.
        rods: The metal.
        rng: Draws the dose or the bandwidth, and the noise.
        alloy: `TITANIUM` or `STEEL`. By default it is drawn, and is titanium three times in four.
    """
    if alloy is None:
        alloy = TITANIUM if rng.random() < 0.75 else STEEL
    scan = oriented(scan)
    voxels = np.array(scan.voxels, np.float32, order="C")
    add = _scan_in_ct if scan.modality is Modality.CT else _scan_in_mr
    add(voxels, scan.grid, rods, alloy, rng)
    return scan.with_voxels(voxels)


def _coverage(grid: Grid, rods: Sequence[Rod]) -> np.ndarray:
    """The share of each voxel that is metal."""
    coverage = np.zeros(grid.shape, np.float32)
    for start, end, radius_mm in rods:
        block, points = block_around(grid, np.array([start, end]), radius_mm + 2)
        direction = end - start
        way = np.clip((points - start) @ direction / max(direction @ direction, 1e-6), 0, 1)
        distance_mm = np.linalg.norm(points - start - way[..., None] * direction, axis=-1)
        coverage[block] = np.maximum(
            coverage[block], soft_inside(radius_mm - distance_mm, grid.spacing_mm.mean())
        )
    return coverage


def _scan_in_ct(
    hu: np.ndarray, grid: Grid, rods: Sequence[Rod], alloy: np.ndarray, rng: np.random.Generator
) -> None:
    """Project the axial slices that hold metal, and add the reconstruction of what the metal changes."""
    coverage = _coverage(grid, rods)
    if not coverage.any():
        return
    pixel_mm = float(grid.spacing_mm[:2].mean())
    size = min(2 * round(_REGION_MM / pixel_mm / 2), _MAX_REGION_PIXELS, max(grid.shape[:2]))
    middle = np.argwhere(coverage.any(axis=2)).mean(axis=0)
    low = np.clip(np.rint(middle - size / 2), 0, np.maximum(np.subtract(grid.shape[:2], size), 0)).astype(int)
    rows, columns = (slice(start, start + size) for start in low)
    slices = np.flatnonzero(coverage.any(axis=(0, 1)))
    tissue, metal = hu[rows, columns][..., slices], coverage[rows, columns][..., slices]

    def projected(image: np.ndarray) -> np.ndarray:
        square = np.pad(image, ((0, size - image.shape[0]), (0, size - image.shape[1]), (0, 0)))
        return _projector(size) @ square.reshape(size * size, -1) * np.float32(pixel_mm)

    water_mm = projected(np.maximum(1 + tissue / np.float32(1000), 0))
    error = _measurement_error(water_mm, projected(metal), alloy, rng)
    streaks = _reconstructed(error, size)[: tissue.shape[0], : tissue.shape[1]] / (
        pixel_mm * _EFFECTIVE_WATER
    )
    # A scanner's metal artefact reduction leaves a part of the streaks, and all of the metal.
    strength = rng.choice([1, rng.uniform(0.25, 1)]) * _edge_fade(tissue.shape, low, grid.shape)
    scanned = tissue + 1000 * strength * streaks
    scanned += np.minimum(2 * metal, 1) * np.maximum(DENSEST_HU * metal - scanned, 0)
    hu[rows, columns][..., slices] = np.clip(scanned, AIR_HU, DENSEST_HU)


def _measurement_error(
    water_mm: np.ndarray, metal_mm: np.ndarray, alloy: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """What metal adds to each ray's measured attenuation, with beam hardening, scatter and photon noise."""
    photons, scatter = (np.exp(rng.uniform(*np.log(bounds))) for bounds in (_PHOTONS, _SCATTER))
    hits = metal_mm > 0
    behind_tissue = _SPECTRUM * np.exp(-water_mm[hits, None] * _WATER)
    without_metal = behind_tissue.sum(axis=1) + scatter
    with_metal = (behind_tissue * np.exp(-metal_mm[hits, None] * alloy)).sum(axis=1) + scatter
    error = np.zeros_like(water_mm)
    error[hits] = np.log(photons * without_metal / np.maximum(rng.poisson(photons * with_metal), 0.5))
    return error


def _reconstructed(sinograms: np.ndarray, size: int) -> np.ndarray:
    """The filtered back-projection (size, size, slices) of sinograms (angles × bins, slices)."""
    by_angle = sinograms.reshape(size, -1, sinograms.shape[-1])
    bins = by_angle.shape[1]
    length = fft.next_fast_len(2 * bins)
    frequencies = fft.rfftfreq(length)
    shepp_logan = (frequencies * np.sinc(frequencies)).astype(np.float32)
    filtered = fft.irfft(fft.rfft(by_angle, length, axis=1) * shepp_logan[:, None], length, axis=1)[:, :bins]
    return (_projector(size).T @ filtered.reshape(sinograms.shape)).reshape(size, size, -1) * (np.pi / size)


@lru_cache(maxsize=3)
def _projector(size: int) -> sparse.csc_array:
    """The parallel projection (angles × bins, pixels) of a square image, at `size` angles."""
    bins = int(size * np.sqrt(2)) + 3
    angles = np.pi * np.arange(size) / size
    pixels = np.indices((size, size)).reshape(2, -1).T - (size - 1) / 2
    positions = (pixels @ np.array([np.cos(angles), np.sin(angles)]) + (bins - 1) / 2).astype(np.float32)
    lower = positions.astype(np.int32)
    # Each pixel is shared between the two nearest bins at each angle.
    rays = (lower + bins * np.arange(size, dtype=np.int32))[..., None] + np.array([0, 1], np.int32)
    share = (positions - lower).astype(np.float32)
    weights = np.stack([1 - share, share], axis=-1)
    starts = np.arange(0, weights.size + 1, 2 * size, dtype=np.int32)
    return sparse.csc_array((weights.ravel(), rays.ravel(), starts), (size * bins, size * size))


def _edge_fade(shape: tuple[int, ...], low: np.ndarray, image_shape: tuple[int, ...]) -> np.ndarray:
    """1 in the scanned square (rows, columns, 1), falling to 0 at those edges where the image goes on."""
    fades = []
    for length, start, image_length in zip(shape[:2], low, image_shape[:2], strict=True):
        before = np.arange(length) + _FADE_PIXELS * (start == 0)
        after = np.arange(length)[::-1] + _FADE_PIXELS * (start + length == image_length)
        fades.append(np.minimum(np.minimum(before, after) / _FADE_PIXELS, 1).astype(np.float32))
    return np.outer(*fades)[..., None]


def _scan_in_mr(
    signal: np.ndarray, grid: Grid, rods: Sequence[Rod], alloy: np.ndarray, rng: np.random.Generator
) -> None:
    """Lose the signal where the metal's field dephases it, and displace the rest along the read direction."""
    ends = np.array([rod[:2] for rod in rods]).reshape(-1, 3)
    block, points = block_around(grid, ends, _FIELD_REACH_MM)
    if not points.size:
        return
    # The displacement in mm at the surface of a ball of the metal, which the bandwidth sets.
    strength_mm = np.exp(rng.uniform(np.log(15), np.log(120))) * (3 if alloy is STEEL else 1)
    shift_mm = strength_mm * _dipole_field(points.astype(np.float32), rods)
    excited = signal[block] * np.exp(-((shift_mm / _MAX_DISPLACEMENT_MM) ** 2))
    excited *= 1 - _coverage(grid, rods)[block]

    # Signal is moved, not resampled: where it converges, it piles up as a bright rim.
    axis = int(rng.integers(1, 3))
    targets = np.indices(excited.shape).astype(np.float32)
    targets[axis] += rng.choice([-1, 1]) * shift_mm / grid.spacing_mm[axis]
    lower = np.floor(targets).astype(int)
    share, moved = targets[axis] - lower[axis], np.zeros(excited.size)
    for weight in (1 - share, share):
        bins = np.ravel_multi_index(tuple(lower), excited.shape, mode="clip")
        moved += np.bincount(bins.ravel(), (weight * excited).ravel(), excited.size)
        lower[axis] += 1
    signal[block] = moved.reshape(excited.shape)


def _dipole_field(points_lps: np.ndarray, rods: Sequence[Rod]) -> np.ndarray:
    """The change (...) that rods make at points (..., 3) to a main field that runs from foot to head."""
    left, posterior, superior = np.ascontiguousarray(np.moveaxis(points_lps, -1, 0))
    field = np.zeros(left.shape, np.float32)
    for start, end, radius_mm in rods:
        length_mm = float(np.linalg.norm(end - start))
        count = int(length_mm / _DIPOLE_STEP_MM) + 1
        moment_mm3 = np.float32((radius_mm**3 + 0.75 * radius_mm**2 * length_mm) / count)
        for x, y, z in np.linspace(start, end, count, dtype=np.float32):
            along_mm2 = (superior - z) ** 2
            squared_mm2 = np.maximum(
                (left - x) ** 2 + (posterior - y) ** 2 + along_mm2, np.float32(radius_mm**2)
            )
            field += moment_mm3 * (1.5 * along_mm2 / squared_mm2 - 0.5) / (squared_mm2 * np.sqrt(squared_mm2))
    return field
