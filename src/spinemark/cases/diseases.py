"""Random combinations of the simulated diseases and operations, for training and calibration.

They are far commoner here than in any cohort, since the corpus has next to none.
"""

from dataclasses import replace

import numpy as np

from spinemark.cases import appearance, deformities, fusions, implants, views
from spinemark.cases.bones import Bones, block_around
from spinemark.cases.boxes import with_sacrum
from spinemark.cases.case import Case
from spinemark.cases.moving import Collapse
from spinemark.core.masks import Part
from spinemark.core.scan import Modality
from spinemark.geometry.resampling import coarsened

CT_WORKING_MM = 2.0
"""Finer CT is downsampled to this voxel size before pathology is simulated."""
_MIN_VERTEBRAE = 3
_RIGID_LEVELS = ("C1", "C2", "S1", "S2")
"""These have no ordinary body to collapse, or no ordinary disc below them."""


def diseased_ct(case: Case, rng: np.random.Generator, spacing_mm: float = CT_WORKING_MM) -> Case:
    """Downsample a CT, and draw a bone density, diseases, operations and a slice thickness for it."""
    scan = coarsened(case.scan, spacing_mm)
    case = replace(case, scan=scan)
    if rng.random() < 0.8:
        voxels = appearance.with_random_bone_density(scan.voxels, rng, appearance.cortex_hu(case))
        case = replace(case, scan=scan.with_voxels(voxels))
    steps = [
        (0.22, _with_fracture),
        (0.1, _with_block),
        (0.15, _with_ankylosis),
        (0.05, _with_slip),
        (0.42, _with_curve),
        (0.12, _with_cement),
        (0.1, _with_laminectomy),
        (0.33, _with_metal),
    ]
    for chance, step in steps:
        if rng.random() < chance and len(case.labels.vertebrae) >= _MIN_VERTEBRAE:
            case = step(case, rng)
    if rng.random() < 0.3:
        case = views.with_thick_slices(case, rng.choice([3, 4, 5, 5]))
    return case


def diseased_mr(case: Case, rng: np.random.Generator) -> Case:
    """Give a sagittal MR one disease that makes it hard to count, and sometimes an operation too."""
    if len(case.labels.vertebrae) < _MIN_VERTEBRAE:
        return case
    diseases = [
        _with_fracture,
        _with_block,
        _with_transitional_vertebra,
        _with_slip,
        _with_ankylosis,
        _with_metal,
    ]
    case = diseases[rng.choice(len(diseases), p=[0.36, 0.3, 0.14, 0.06, 0.04, 0.1])](case, rng)
    for chance, step in (
        (0.08, _with_fracture),
        (0.08, _with_laminectomy),
        (0.04, _with_cement),
        (0.05, _with_metal),
    ):
        if rng.random() < chance and len(case.labels.vertebrae) >= _MIN_VERTEBRAE:
            case = step(case, rng)
    return case


def _mobile(case: Case, rng: np.random.Generator, margin: int = 0) -> int:
    """Draw the index of an ordinary vertebra, with `margin` labelled vertebrae below it."""
    levels = case.labels.levels[: len(case.labels.levels) - margin]
    ordinary = [n for n, level in enumerate(levels) if level not in _RIGID_LEVELS]
    return int(rng.choice(ordinary or [len(levels) - 1]))


def _with_fracture(case: Case, rng: np.random.Generator) -> Case:
    """A vertebra plana, a wedge or a biconcave body."""
    shape = rng.random()
    if shape < 0.6:
        middle = rng.uniform(0.13, 0.35)
        anterior, posterior = middle + rng.uniform(0, 0.1), middle + rng.choice([0, rng.uniform(0, 0.4)])
    elif shape < 0.85:
        anterior, posterior = rng.uniform(0.25, 0.7), rng.uniform(0.7, 1)
        middle = (anterior + posterior) / 2 * rng.uniform(0.7, 1)
    else:
        middle = rng.uniform(0.25, 0.6)
        anterior, posterior = rng.uniform(0.65, 0.95), rng.uniform(0.8, 1)
    # A tumour can destroy the arch as well.
    arch = middle if shape < 0.6 and rng.random() < 0.3 else 1
    settling = 1 if arch < 1 else min(rng.uniform(0.55, 1.2), 1)
    index = _mobile(case, rng)
    # Crushed bone is denser in CT. In MR, oedema or fat makes it darker or brighter.
    gain = (
        middle ** -rng.uniform(0, 0.6)
        if case.scan.modality is Modality.CT
        else np.exp(rng.normal(-0.15, 0.3))
    )
    case = _with_marrow_gain(case, index, gain)
    return deformities.with_collapses(case, {index: Collapse(anterior, middle, posterior, arch)}, settling)


def _with_marrow_gain(case: Case, index: int, gain: float) -> Case:
    bone, voxels = Bones(case)[index], case.scan.voxels.astype(np.float32)
    block, points_lps = block_around(case.scan.grid, bone.center_lps[None], 1.3 * bone.half_size_mm.max())
    voxels[block][bone.mask.parts_at(points_lps) == Part.BODY] *= gain
    return replace(case, scan=case.scan.with_voxels(voxels))


def _with_block(case: Case, rng: np.random.Generator) -> Case:
    index = _mobile(case, rng, margin=1)
    remaining_mm, remnant = (
        rng.choice([rng.uniform(-5, 4), np.inf], p=[0.7, 0.3]),
        max(rng.uniform(-1, 0.7), 0),
    )
    return fusions.with_block_vertebra(case, index, remaining_mm, remnant)


def _with_transitional_vertebra(case: Case, rng: np.random.Generator) -> Case:
    with_s1 = replace(case, labels=with_sacrum(case.labels))
    if not {"L5", "S1"} <= set(with_s1.labels.levels) or "L6" in with_s1.labels.levels:
        return _with_block(case, rng)
    return deformities.with_transitional_vertebra(with_s1, rng, rng.uniform(1.5, 5))


def _with_ankylosis(case: Case, rng: np.random.Generator) -> Case:
    return fusions.with_ankylosis(case, rng, max(_mobile(case, rng) - 4, 0), int(rng.integers(4, 14)))


def _with_slip(case: Case, rng: np.random.Generator) -> Case:
    index = _mobile(case, rng, margin=1)
    return deformities.with_spondylolisthesis(case, index, rng.uniform(-0.2, 0.55))


def _with_curve(case: Case, rng: np.random.Generator) -> Case:
    if rng.random() < 0.6:
        cobb_degrees = rng.uniform(20, 90)
        return deformities.with_scoliosis(case, rng, cobb_degrees, cobb_degrees * rng.beta(2, 3.5))
    count = int(rng.integers(2, 9))
    return deformities.with_kyphosis(
        case, max(_mobile(case, rng) - count // 2, 0), count, rng.uniform(20, 60)
    )


def _with_cement(case: Case, rng: np.random.Generator) -> Case:
    for _ in range(rng.integers(1, 4)):
        case = implants.with_cement(case, rng, _mobile(case, rng))
    return case


def _with_laminectomy(case: Case, rng: np.random.Generator) -> Case:
    return implants.with_laminectomy(case, rng, _mobile(case, rng), int(rng.integers(1, 5)))


def _with_metal(case: Case, rng: np.random.Generator) -> Case:
    index = _mobile(case, rng, margin=1)
    if index > 0 and rng.random() < 0.15:
        return implants.with_corpectomy(case, rng, index)
    count = int(rng.integers(2, 10))
    return implants.with_screws(case, rng, max(index - count // 2, 0), count)
