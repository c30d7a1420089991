"""Training samples for the CT segmenter: random anatomy, scanners, implants and fields of view."""

from collections.abc import Sequence

import numpy as np

from spinemark.cases import Case, appearance, implants
from spinemark.core.anatomy import CERVICAL, LUMBAR
from spinemark.core.labels import LabelledVertebra, Labels
from spinemark.core.scan import Modality, Scan
from spinemark.networks.training.sampling import Example
from spinemark.segmentation import layout
from spinemark.segmentation.reference import Tissue
from spinemark.segmentation.training.loss import UNKNOWN, tissues_of
from spinemark.segmentation.training.pool import PooledVertebra, VertebraPool
from spinemark.segmentation.training.warps import sample_spine, smooth_noise, warped_points

_METAL_PROBABILITY = 0.08
_CEMENT_PROBABILITY = 0.03
_BONE_DENSITY_PROBABILITY = 0.6
_LESION_PROBABILITY = 0.25
_DISC_DISEASE_PROBABILITY = 0.08
_MYELOGRAM_PROBABILITY = 0.03
_THICK_SLICES_PROBABILITY = 0.25
_TRUNCATION_PROBABILITY = 0.15


class CtSampler:
    """A `Sampler` of augmented crops around the vertebrae that have masks."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._pool = VertebraPool(cases)

    def __call__(self, rng: np.random.Generator) -> Example:
        vertebra = self._pool.draw(rng)
        spacing_mm = layout.ct_spacing_mm(vertebra.frame.size_mm)
        steps_mm = [
            (np.arange(length) - center) * step
            for length, center, step in zip(layout.CT_SHAPE, layout.CT_CENTER, spacing_mm, strict=True)
        ]
        steps_mm[2] *= rng.choice([-1, 1])
        hu, codes, in_view = sample_spine(vertebra.spine, warped_points(steps_mm, vertebra.frame, rng))

        hu = _with_random_tissues(hu, tissues_of(codes), rng)
        hu = _with_implants(hu, vertebra, spacing_mm, rng)
        hu = _with_random_acquisition(hu, spacing_mm, rng)
        if rng.random() < _TRUNCATION_PROBABILITY:
            in_view &= _random_field_of_view(steps_mm, rng)
        target = np.where(in_view, vertebra.targets[codes], np.uint8(UNKNOWN))
        return {"input": layout.ct_input(hu, in_view), "target": layout.packed(target, layout.CT_CELL)}


def _with_random_tissues(hu: np.ndarray, tissues: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Change the bone density, and add lytic or sclerotic lesions, disc disease or a myelogram's contrast."""
    is_bone = (tissues == Tissue.BODY) | (tissues == Tissue.POSTERIOR)
    if rng.random() < _BONE_DENSITY_PROBABILITY and is_bone.any():
        cortex = float(np.percentile(hu[is_bone][::7], 90))
        blend = np.float32(rng.uniform(0.3, 1))
        hu = hu + blend * (appearance.with_random_bone_density(hu, rng, cortex) - hu)
    if rng.random() < _LESION_PROBABILITY:
        lesions = (
            np.clip(smooth_noise(hu.shape, rng.uniform(4, 12), rng) - rng.uniform(0, 1.2), 0, 1) * is_bone
        )
        hu = hu + lesions * (np.float32(rng.choice([30, 30, 500, 900])) - hu)
    if rng.random() < _DISC_DISEASE_PROBABILITY:  # A vacuum phenomenon, or calcification.
        patches = np.clip(smooth_noise(hu.shape, (3, 10, 10), rng), 0, 1) * (tissues == Tissue.DISC)
        hu = hu + patches * np.float32(rng.choice([-600, -300, 200]))
    if rng.random() < _MYELOGRAM_PROBABILITY:
        hu = hu + (tissues == Tissue.CANAL) * np.float32(rng.uniform(100, 500))
    return hu


def _with_implants(
    hu: np.ndarray, vertebra: PooledVertebra, spacing_mm: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Sometimes add screws and rods, or cement, treating the crop as a scan of three upright vertebrae."""
    draw = rng.random()
    if draw > _METAL_PROBABILITY + _CEMENT_PROBABILITY:
        return hu
    upright = hu[::-1].transpose(2, 1, 0)
    center = (
        np.array([*layout.CT_CENTER[:0:-1], layout.CT_SHAPE[0] - 1 - layout.CT_CENTER[0]]) * spacing_mm[::-1]
    )
    levels = CERVICAL[3:6] if vertebra.level in CERVICAL else LUMBAR[:3]
    centers = center + np.outer([1, 0, -1], [0, 0, vertebra.frame.size_mm])
    labels = Labels(tuple(map(LabelledVertebra, levels, centers)))
    case = Case("crop", "crop", Scan(upright, np.diag([*spacing_mm[::-1], 1]), Modality.CT), labels)
    if draw < _METAL_PROBABILITY:
        case = implants.with_screws(case, rng, int(rng.integers(2)), int(rng.integers(2, 4)))
    else:
        case = implants.with_cement(case, rng, int(rng.choice([0, 1, 1, 2])))
    return np.ascontiguousarray(case.scan.voxels.transpose(2, 1, 0)[::-1])


def _with_random_acquisition(hu: np.ndarray, spacing_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Change the reconstruction kernel, the noise and the slice thickness."""
    if rng.random() < 0.6:
        hu = appearance.sharpened(hu, rng.uniform(-0.8, 1.0), (0, 1, 2))
    hu = appearance.noisy(hu, rng, rng.exponential(16))
    if rng.random() < _THICK_SLICES_PROBABILITY:
        # Most are axial, but some public data sets hold sagittal reformats.
        axis = 0 if rng.random() < 0.75 else 2
        slices = _thick_slice_matrix(
            hu.shape[axis], rng.uniform(2, 5 if axis == 0 else 3.5) / spacing_mm[axis], rng
        )
        hu = np.moveaxis(np.tensordot(slices, hu, (1, axis)), 0, axis)
    return hu


def _thick_slice_matrix(length: int, thickness: float, rng: np.random.Generator) -> np.ndarray:
    """The matrix that averages voxels into slices of `thickness` voxels, and interpolates them back."""
    middles = np.arange(-rng.random() * thickness, length + thickness, thickness)
    distances = np.abs(middles[:, None] - np.arange(length))
    averaging = np.clip(thickness / 2 + 0.5 - distances, 1e-6, 1)
    interpolating = np.maximum(1 - distances.T / thickness, 0)
    return (interpolating @ (averaging / averaging.sum(axis=1, keepdims=True))).astype(np.float32)


def _random_field_of_view(steps_mm: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """What remains in view when the image ends above, below, beside or behind the body's centre."""
    inferior, back, left = (steps.astype(np.float32) for steps in np.ix_(*steps_mm))
    kind = rng.random()
    if kind < 0.7:
        tilts = rng.normal(0, (0.25, 0.07)).astype(np.float32)
        return rng.choice([-1, 1]) * inferior + tilts[0] * back + tilts[1] * left < rng.uniform(0, 25)
    if kind < 0.85:
        return np.abs(left + np.float32(rng.normal(0, 4))) < rng.uniform(25, 45)
    return back + np.float32(rng.normal(0, 0.2)) * inferior < rng.uniform(35, 65)
