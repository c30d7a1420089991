"""Simulating a sagittal MR stack from a CT and its masks.

No MR with masks shows the neck, the chest or the lateral parts of the arch, so CT supplies those shapes.
"""

import numpy as np
from scipy import ndimage

from spinemark.core.anatomy import LEVELS, VERSE_NUMBERS
from spinemark.core.scan import Modality, Scan
from spinemark.geometry.resampling import resampled
from spinemark.segmentation.boxes import box_around, box_grid
from spinemark.segmentation.reference import UNLISTED, Reference, Tissue
from spinemark.segmentation.training.warps import smooth_noise

_TISSUES = ("fat", "muscle", "marrow", "fluid", "cord", "nucleus", "annulus")
_SEQUENCES = {
    "T2": (0.85, 0.16, 0.38, 0.95, 0.3, 0.42, 0.11),
    "T1": (0.95, 0.28, 0.52, 0.13, 0.35, 0.29, 0.23),
    "STIR": (0.2, 0.22, 0.2, 1.0, 0.42, 0.6, 0.17),
}
"""The usual signal of each of those tissues, with 1 for the brightest."""
_SEQUENCE_PROBABILITIES = (0.55, 0.3, 0.15)
_CORTEX = 0.05
_CORD_RADIUS_MM = 3.6


def painted_mr(ct: Scan, reference: Reference, rng: np.random.Generator) -> tuple[Scan, Reference]:
    """Fat, muscle and other bones follow the CT, and the spine follows its masks.

    Args:
        ct: The scan.
        reference: Its bodies, posterior elements, discs and bony canal, on an upright grid of 1 mm.
        rng: The random generator.

    Returns:
        The stack, and its reference. As in MR data sets, the canal there is the thecal sac.
    """
    shape, tissues = reference.grid.shape, reference.tissues.copy()
    sequence = list(_SEQUENCES.values())[rng.choice(len(_SEQUENCES), p=_SEQUENCE_PROBABILITIES)]
    signal = {
        tissue: float(value * np.exp(rng.normal(0, 0.18)))
        for tissue, value in zip(_TISSUES, sequence, strict=True)
    }
    hu = resampled(ct, reference.grid).voxels
    is_bone, is_disc = reference.where(Tissue.VERTEBRA), tissues == Tissue.DISC

    voxels = _signal_from_hu(hu, signal, rng)

    # The CT's blur makes a halo around bone, where MR shows soft tissue and the cortex's dark line.
    halo = ndimage.maximum_filter(is_bone | is_disc, 5) & (hu > 60)
    patches = np.clip(smooth_noise(shape, 6, rng), 0, 1)
    voxels[halo] = signal["muscle"] + (signal["fat"] - signal["muscle"]) * 0.6 * patches[halo]
    is_canal = tissues == Tissue.CANAL
    voxels[is_canal] = signal["muscle"] + (signal["fat"] - signal["muscle"]) * patches[is_canal]
    sac = _paint_thecal_sac(voxels, reference, signal, rng)
    cortex = ndimage.binary_dilation(is_bone | is_disc) & ~sac
    voxels[cortex] *= np.clip(0.3 + 0.25 * smooth_noise(shape, 9, rng)[cortex], 0.1, 1)

    marrow = signal["marrow"] * (1 + 0.08 * smooth_noise(shape, 10, rng) + 0.1 * smooth_noise(shape, 2, rng))
    dense_hu = max(float(np.percentile(hu[is_bone], 70)), 300)
    voxels[is_bone] = marrow[is_bone] * np.interp(hu[is_bone], (dense_hu, 2.2 * dense_hu), (1, 0.3))
    is_endplate = _paint_discs(voxels, reference, signal, rng)

    tissues[(is_canal & ~sac) | is_endplate] = Tissue.BACKGROUND
    owners = np.where(is_endplate, np.uint8(UNLISTED), reference.owners)
    return _as_slices(voxels, Reference(reference.grid, owners, tissues), ct, rng)


def _signal_from_hu(hu: np.ndarray, signal: dict[str, float], rng: np.random.Generator) -> np.ndarray:
    """Map air, fat, muscle, marrow and cortex to their signals. Noise streaks the muscle with fat."""
    signal_by_hu = {
        -900: 0.01,
        -400: 0.05,
        -120: signal["fat"],
        -60: signal["fat"],
        35: signal["muscle"],
        110: signal["muscle"],
        160: 0.6 * signal["muscle"],
        230: signal["marrow"],
        420: 0.8 * signal["marrow"],
        800: _CORTEX,
    }
    streaks = 22 * smooth_noise(hu.shape, np.array([4, 2.5, 9]), rng)
    return np.asarray(np.interp(hu + streaks, list(signal_by_hu), list(signal_by_hu.values())), np.float32)


def _paint_discs(
    voxels: np.ndarray, reference: Reference, signal: dict[str, float], rng: np.random.Generator
) -> np.ndarray:
    """Paint each disc's annulus, nucleus and dark endplates. Returns which voxels the endplates take."""
    is_disc, is_body = reference.tissues == Tissue.DISC, reference.tissues == Tissue.BODY
    touches_bone = ndimage.binary_dilation(reference.where(Tissue.VERTEBRA), np.ones((1, 1, 3), bool))
    is_endplate = is_disc & touches_bone & (smooth_noise(voxels.shape, 12, rng) > -0.3)

    # The nucleus lies where the column of bodies and discs is far from its sides.
    centrality = ndimage.gaussian_filter((is_disc | is_body).astype(np.float32), (4, 4, 0))
    nucleus = np.clip(4 * centrality - 3, 0, 1)[is_disc]
    hydration = rng.uniform(0, 1.3, 256).astype(np.float32)[reference.owners[is_disc]]
    voxels[is_disc] = signal["annulus"] + (signal["nucleus"] - signal["annulus"]) * nucleus * hydration
    voxels[is_endplate] = _CORTEX
    return is_endplate


def _paint_thecal_sac(
    voxels: np.ndarray, reference: Reference, signal: dict[str, float], rng: np.random.Generator
) -> np.ndarray:
    """Paint fluid, and the cord as far down as L1. Returns which voxels the sac takes."""
    canal = (reference.tissues == Tissue.CANAL).astype(np.float32)
    # The sac fills most of the canal, but narrows to a point behind the first sacral segment.
    sacrum = np.flatnonzero((reference.owners == VERSE_NUMBERS["S1"]).any(axis=(0, 1))).max(initial=-99)
    taper = np.interp(np.arange(canal.shape[2]), (sacrum - 40, sacrum + 10), (0.3, 0))
    sac = ndimage.gaussian_filter(canal, (2, 1.6, 2.5)) > rng.uniform(0.68, 0.82) + taper
    voxels[sac] = signal["fluid"]
    lumbar = [VERSE_NUMBERS[level] for level in LEVELS[LEVELS.index("L1") :]]
    conus = np.flatnonzero(np.isin(reference.owners, lumbar).any(axis=(0, 1))).max(initial=-99) - 15
    lefts, backs = np.indices(sac.shape[:2])
    shift_mm = rng.normal(0, 0.7)
    for height in np.flatnonzero(sac.any(axis=(0, 1))):
        section = sac[..., height]
        distances = np.hypot(0.7 * (lefts - lefts[section].mean()), backs - backs[section].mean() - shift_mm)
        if height > conus:
            radius = _CORD_RADIUS_MM * min(1, 0.5 + (height - conus) / 50)
            voxels[..., height][section & (distances < radius)] = signal["cord"]
        else:  # The roots of the cauda equina lie at the back of the sac.
            roots = section & (backs > backs[section].mean()) & ((lefts + 2 * backs) % 5 < 2)
            voxels[..., height][roots] = signal["cord"]
    return sac


def _as_slices(
    voxels: np.ndarray, reference: Reference, ct: Scan, rng: np.random.Generator
) -> tuple[Scan, Reference]:
    """Average into slices of 3 or 4 mm, over the part that the CT had in view."""
    thickness = int(rng.choice([3, 4]))
    voxels = ndimage.uniform_filter1d(ndimage.gaussian_filter(voxels, (0, 0.55, 0.55)), thickness, axis=0)
    voxels = np.abs(voxels + 0.015 * rng.standard_normal(voxels.shape, np.float32))
    seen = box_around(reference.grid, ct.grid.corners_lps)
    slices = (slice(seen[0].start, seen[0].stop, thickness), *seen[1:])
    affine = box_grid(reference.grid, seen).voxel_to_lps @ np.diag([thickness, 1, 1, 1])
    scan = Scan(np.clip(170 * voxels[slices], 0, 255).astype(np.uint8), affine, Modality.MR)
    return scan, Reference(scan.grid, reference.owners[slices], reference.tissues[slices])
