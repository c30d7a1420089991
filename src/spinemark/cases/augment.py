"""Data augmentation: random combinations of the simulations, for training and calibration."""

from dataclasses import replace

import numpy as np

from spinemark.cases import appearance, views
from spinemark.cases.case import Case
from spinemark.cases.diseases import diseased_ct
from spinemark.core.scan import AIR_HU, Modality

MIN_VERTEBRAE_IN_VIEW = 4
"""A random field of view keeps at least this many vertebrae."""


def augmented(case: Case, rng: np.random.Generator) -> Case:
    """Randomly change a case's field of view, pathology (CT only), intensities, size and orientation."""
    case = _with_random_field_of_view(case, rng)
    if case.scan.modality is Modality.CT:
        case = diseased_ct(case, rng)
        voxels = appearance.sharpened(case.scan.voxels, rng.uniform(-0.6, 0.6), (0, 1))
        voxels = np.maximum(appearance.noisy(voxels, rng, rng.exponential(12)), AIR_HU)
    else:
        voxels = case.scan.voxels / np.float32(max(np.percentile(case.scan.voxels, 99), 1e-6))
        voxels = appearance.with_bias_field(
            appearance.with_random_mr_contrast(voxels, rng), rng, rng.uniform(0, 0.6)
        )
        voxels = 1000 * np.abs(appearance.noisy(voxels, rng, rng.exponential(0.02)))
    case = replace(case, scan=case.scan.with_voxels(voxels))
    scale = rng.uniform(0.7, 0.9) if rng.random() < 0.08 else rng.uniform(0.92, 1.08)
    rotation = views.rotation(rng.normal(0, 4, 3)) if rng.random() < 0.3 else np.eye(3)
    left_right_flip = (rng.choice([-1, 1]), 1, 1)
    return views.transformed(case, scale * rotation * left_right_flip)


def _with_random_field_of_view(case: Case, rng: np.random.Generator) -> Case:
    """Often crop to fewer vertebrae, and sometimes crop a CT tightly around the spine."""
    labelled = len(case.labels.vertebrae)
    if labelled > MIN_VERTEBRAE_IN_VIEW and rng.random() < (
        0.5 if case.scan.modality is Modality.CT else 0.2
    ):
        count = int(rng.integers(MIN_VERTEBRAE_IN_VIEW, min(labelled, 11)))
        case = views.shortened(case, int(rng.integers(labelled - count + 1)), count)
    if case.scan.modality is Modality.CT and rng.random() < 0.3:
        narrow = views.narrowed(case, rng.uniform(70, 180), rng.uniform(35, 120), rng.uniform(60, 120))
        case = narrow if narrow.labels.vertebrae else case
    return case
