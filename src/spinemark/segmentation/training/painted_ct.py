"""Simulating a CT from a mask that has no image, so that the network sees the shapes of more spines."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from spinemark.core.scan import Modality, Scan
from spinemark.segmentation.reference import Reference, Tissue
from spinemark.segmentation.training.warps import smooth_noise

_BONES = (
    "rib",
    "sacrum",
    "skull",
    "hip",
    "pelvis",
    "clavic",
    "scapula",
    "sternum",
    "mandible",
    "hyoid",
    "bone",
)
_VESSELS = ("aorta", "arter", "vena", "vein", "carotid", "trunk", "heart", "kidney", "thyroid_gland")


def painted_ct(
    reference: Reference, organs: np.ndarray, organ_names: Mapping[int, str], rng: np.random.Generator
) -> Scan:
    """Paint a scan on the reference's grid.

    Args:
        reference: Bodies, posterior elements, discs and canal, at about 1 mm.
        organs: Labels on the same grid for what surrounds the spine. All 0 if nothing is known.
        organ_names: The name of each value in `organs`, which says how it is painted.
        rng: The random generator.
    """
    shape, tissues = reference.grid.shape, reference.tissues
    is_vertebra = reference.where(Tissue.VERTEBRA)

    muscle, fat = rng.uniform(25, 65), rng.uniform(-115, -70)
    fat_fraction = np.clip(2 * smooth_noise(shape, np.array([7, 7, 22]), rng) - rng.uniform(-0.5, 1.5), 0, 1)
    hu = np.float32(muscle) + np.float32(fat - muscle) * fat_fraction
    is_other_bone = np.zeros(shape, bool)
    blood = rng.choice([45, rng.uniform(100, 400)])
    for value in np.unique(organs[organs > 0]).tolist():
        name, organ = organ_names.get(value, "").lower(), organs == value
        if any(word in name for word in _BONES):
            is_other_bone |= organ
        elif "lung" in name or "trachea" in name:
            hu[organ] = rng.uniform(-900, -700)
        elif any(word in name for word in _VESSELS):
            hu[organ] = blood * rng.uniform(0.7, 1)
        elif "skin" not in name:
            hu[organ] += 0.7 * (muscle + rng.uniform(-15, 30) - hu[organ])
    if not organs.any():
        # Stand-ins for lungs, ribs and vessels, so that not everything bright is a vertebra.
        from_spine_mm = _distance_from_spine_mm(tissues)
        hu[(smooth_noise(shape, 45, rng) > 0.9) & (from_spine_mm > 4)] = -800
        is_other_bone = (smooth_noise(shape, np.array([20, 12, 9]), rng) > 1.6) & (from_spine_mm > 2)
    hu[tissues == Tissue.CANAL] += 0.85 * (rng.uniform(10, 45) - hu[tissues == Tissue.CANAL])
    hu[tissues == Tissue.DISC] = rng.uniform(55, 115)

    bones = np.where(
        is_vertebra, reference.owners, np.uint8(255) * (is_other_bone & (tissues == Tissue.BACKGROUND))
    )
    hu = np.where(bones > 0, _bone_hu(bones, tissues == Tissue.BODY, rng), hu)
    return Scan(
        ndimage.gaussian_filter(hu, rng.uniform(0.45, 0.8)).astype(np.int16),
        reference.grid.voxel_to_lps,
        Modality.CT,
    )


def _distance_from_spine_mm(tissues: np.ndarray) -> np.ndarray:
    """The distance transform of the background, computed at half resolution for speed."""
    coarse = ndimage.distance_transform_edt((tissues == Tissue.BACKGROUND)[::2, ::2, ::2], sampling=2)
    doubled = np.kron(coarse.astype(np.float32), np.ones((2, 2, 2), np.float32))
    return doubled[tuple(map(slice, tissues.shape))]


def _bone_hu(bones: np.ndarray, is_body: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Marrow within a cortex that is thin around the body and thick in the arch, with a gap at joints."""
    shape = bones.shape
    highest_nearby = ndimage.maximum_filter(bones, 2)
    lowest_nearby = ndimage.minimum_filter(np.where(bones > 0, bones, 255), 2)
    in_joint = highest_nearby != lowest_nearby
    depth_mm = ndimage.distance_transform_edt((bones > 0) & ~in_joint).astype(np.float32) - 1
    body_fraction = ndimage.uniform_filter(ndimage.maximum_filter(is_body, 3).astype(np.float32), 5)

    marrow = rng.uniform(70, 280)
    marrow_hu = marrow * (1.3 - 0.3 * body_fraction) * (1 + 0.15 * smooth_noise(shape, 9, rng))
    marrow_hu += rng.uniform(15, 45) * smooth_noise(shape, 2, rng)
    cortex_hu = rng.uniform(400, 850) * (1 - rng.uniform(0.35, 0.65) * body_fraction)
    cortex_hu *= np.exp(0.3 * smooth_noise(shape, 8, rng))
    thickness_mm = (
        rng.uniform(0.8, 1.5) * (1.3 - 0.6 * body_fraction) * np.exp(0.3 * smooth_noise(shape, 12, rng))
    )
    return np.where(
        in_joint, 0.6 * marrow_hu + 60, marrow_hu + cortex_hu * np.exp(-((depth_mm / thickness_mm) ** 2))
    )
