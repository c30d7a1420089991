"""Simulated surgery, in CT or MR: screws and rods, cages, a corpectomy, a laminectomy and bone cement.

A vertebra is given by its index among the case's labels, from the most superior.
"""

import itertools
from dataclasses import replace

import numpy as np
from scipy import ndimage

from spinemark.cases.bones import INFERIOR, LEFT, POSTERIOR, Bone, Bones, block_around, soft_inside
from spinemark.cases.case import Case
from spinemark.cases.metal import Rod, with_metal
from spinemark.core.masks import Part
from spinemark.core.scan import Modality, Scan
from spinemark.geometry.resampling import sample

_ROD_RADIUS_MM = 2.75
_SCREW_RADIUS_PER_DEPTH = (0.15, 0.2)
"""As a fraction of half the body's depth: 2.6 to 3.5 mm in the lumbar spine, and half that in the neck."""
_PEDICLE_LENGTH_MM = 8.0
_CAGE_CHANCE = 0.25
_ANTERIOR_PLATE_CHANCE = 0.6
"""Of a fusion in the neck being made from the front."""
_CAGE_STRUTS, _STRUT_RADIUS_MM = 10, 1.1
_SCAR_HU = 40.0
_CEMENT_HU = (900, 2500)


def with_screws(
    case: Case, rng: np.random.Generator, first: int, count: int, alloy: np.ndarray | None = None
) -> Case:
    """Simulate an instrumented fusion of `count` vertebrae from `first` down.

    Each gets a screw along each pedicle, and rods join their heads. Some discs get a cage. In the neck, the
    screws are often driven from a plate in front. For `alloy`, see `metal.with_metal`.
    """
    bones = Bones(case)
    is_anterior = case.labels.levels[first].startswith("C") and rng.random() < _ANTERIOR_PLATE_CHANCE
    instrumented = range(len(bones))[first : first + count]
    rods = _instrumentation([bones[n] for n in instrumented], is_anterior, rng)
    for index in instrumented[:-1]:
        if rng.random() < _CAGE_CHANCE:
            center_lps, height_mm = bones.disc_below(index)
            rods += _cage(bones[index], center_lps, height_mm)
    return replace(case, scan=with_metal(case.scan, rods, rng, alloy))


def with_corpectomy(case: Case, rng: np.random.Generator, index: int) -> Case:
    """Replace a vertebral body by a cage, and fix its two neighbours with screws. Its label stays."""
    bones = Bones(case)
    above, removed, below = (bones[n] for n in (index - 1, index, index + 1))
    scan = _resected(case.scan, removed, removed.mask.parts == Part.BODY, rng)
    ends_lps = (
        above.to_lps((above.half_size_mm[INFERIOR], 0, 0)),
        below.to_lps((-below.half_size_mm[INFERIOR], 0, 0)),
    )
    cage = _cage(removed, np.mean(ends_lps, axis=0), float(np.linalg.norm(ends_lps[0] - ends_lps[1])))
    rods = _instrumentation([above, below], case.labels.levels[index].startswith("C"), rng)
    return replace(case, scan=with_metal(scan, rods + cage, rng))


def with_laminectomy(case: Case, rng: np.random.Generator, first: int, count: int) -> Case:
    """Remove the laminae and spinous processes of `count` vertebrae from `first` down."""
    bones, scan, vertebrae = Bones(case), case.scan, list(case.labels.vertebrae)
    for index in range(len(bones))[first : first + count]:
        bone = bones[index]
        points_mm = bone.from_lps(bone.mask.grid.to_lps(np.moveaxis(np.indices(bone.mask.grid.shape), 0, -1)))
        is_medial = np.abs(points_mm[..., LEFT]) < rng.uniform(0.45, 0.7) * bone.half_size_mm[LEFT]
        is_behind_canal = points_mm[..., POSTERIOR] > bone.half_size_mm[POSTERIOR] + _PEDICLE_LENGTH_MM
        removed = (bone.mask.parts == Part.POSTERIOR) & is_medial & is_behind_canal
        scan = _resected(scan, bone, removed, rng)
        remainder = replace(bone.mask, parts=bone.mask.parts * ~removed)
        vertebrae[index] = replace(vertebrae[index], mask=vertebrae[index].mask and remainder)
    return replace(case, scan=scan, labels=replace(case.labels, vertebrae=tuple(vertebrae)))


def with_cement(case: Case, rng: np.random.Generator, index: int) -> Case:
    """Simulate vertebroplasty: irregular cement inside a body, which is dense in CT and dark in MR."""
    bone, voxels = Bones(case)[index], case.scan.voxels.astype(np.float32)
    block, points_lps = block_around(case.scan.grid, bone.center_lps[None], bone.half_size_mm.max())
    points = bone.from_lps(points_lps) / bone.half_size_mm
    depths = [
        rng.uniform(0.4, 0.8) - np.linalg.norm(points - center, axis=-1)
        for center in rng.normal(0, 0.25, (3, 3))
    ]
    roughness_mm = 6 * ndimage.gaussian_filter(rng.standard_normal(points.shape[:3]), 1)
    share = soft_inside(np.max(depths, axis=0) * bone.half_size_mm[POSTERIOR] + roughness_mm)
    share *= bone.mask.parts_at(points_lps) == Part.BODY
    value = rng.uniform(*_CEMENT_HU) if case.scan.modality is Modality.CT else 0
    voxels[block] += share * (value - voxels[block])
    return replace(case, scan=case.scan.with_voxels(voxels))


def _instrumentation(bones: list[Bone], is_anterior: bool, rng: np.random.Generator) -> list[Rod]:
    """Two screws in each bone, and what joins their heads on each side."""
    rods = []
    for side in (-1, 1):
        heads = []
        for bone in bones:
            _, half_depth_mm, half_width_mm = bone.half_size_mm
            if is_anterior:
                head = bone.to_lps((0, -half_depth_mm - 1.5, 0.4 * side * half_width_mm))
                tip = bone.to_lps((0, 0.6 * half_depth_mm, 0.3 * side * half_width_mm))
            else:
                pedicle = bone.to_lps(_pedicle_mm(bone, side))
                tip = bone.to_lps((rng.normal(-2, 2), -0.7 * half_depth_mm, 0.35 * side * half_width_mm))
                head = pedicle + (pedicle - tip) * rng.uniform(0.5, 0.75)
            radius_mm = half_depth_mm * rng.uniform(*_SCREW_RADIUS_PER_DEPTH)
            rods += [Rod(head, tip, radius_mm), Rod(head, head, (1.3 if is_anterior else 2) * radius_mm)]
            heads.append(head)
        joining_mm = _ROD_RADIUS_MM / 2 if is_anterior else _ROD_RADIUS_MM
        rods += [Rod(upper, lower, joining_mm) for upper, lower in itertools.pairwise(heads)]
    return rods


def _pedicle_mm(bone: Bone, side: int) -> np.ndarray:
    """The middle of one pedicle in the bone's own coordinates. An MR slice may not show it."""
    arch_mm, half_size_mm = bone.arch_mm(), bone.half_size_mm
    lateral = side * arch_mm[:, LEFT] / half_size_mm[LEFT]
    is_pedicle = (arch_mm[:, POSTERIOR] < half_size_mm[POSTERIOR] + _PEDICLE_LENGTH_MM) & (
        np.abs(lateral - 0.7) < 0.4
    )
    return arch_mm[is_pedicle].mean(axis=0) if is_pedicle.any() else half_size_mm * (-0.35, 1.2, 0.7 * side)


def _cage(bone: Bone, center_lps: np.ndarray, height_mm: float) -> list[Rod]:
    """An upright tube of mesh, about half as deep as the bone's body."""
    angles = 2 * np.pi * np.arange(_CAGE_STRUTS) / _CAGE_STRUTS
    ring = (
        center_lps
        + 0.55 * bone.half_size_mm[POSTERIOR] * np.c_[np.cos(angles), np.sin(angles)] @ bone.axes[1:]
    )
    half_length = height_mm / 2 * bone.axes[INFERIOR]
    return [Rod(point - half_length, point + half_length, _STRUT_RADIUS_MM) for point in ring]


def _resected(scan: Scan, bone: Bone, removed: np.ndarray, rng: np.random.Generator) -> Scan:
    """The scan with scar in place of those voxels of a bone's mask that are `removed`."""
    block, points_lps = block_around(scan.grid, bone.mask.grid.corners_lps, 0)
    # The mask ends in the middle of the cortex, whose outer half must go too.
    grown = ndimage.gaussian_filter(removed.astype(np.float32), 1.3 / bone.mask.grid.spacing_mm)
    share = np.minimum(4 * sample(Scan(grown, bone.mask.grid.voxel_to_lps, Modality.MR), points_lps), 1)
    texture = 4 * ndimage.gaussian_filter(rng.standard_normal(share.shape), 1)
    if scan.modality is Modality.CT:
        scar = _SCAR_HU + 20 * texture
    else:
        scar = sample(scan, bone.center_lps) * rng.uniform(0.4, 1.3) * np.exp(0.25 * texture)
    voxels = scan.voxels.astype(np.float32)
    voxels[block] += share * (scar - voxels[block])
    return scan.with_voxels(voxels)
