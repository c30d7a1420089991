"""Simulated deformities, in CT or MR: scoliosis, kyphosis, spondylolisthesis and compression fractures.

A vertebra is given by its index among the case's labels, from the most superior.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from spinemark.cases.bones import INFERIOR, LEFT, POSTERIOR, Bone, Bones
from spinemark.cases.case import Case
from spinemark.cases.moving import Collapse, turn, with_joints_moved

_CURVE_LENGTH_MM = (130, 220)
"""From one end vertebra of a scoliotic curve to the other: five to nine vertebrae."""
_SHORTEST_CURVE_MM = 110
_FLATTEST = 0.15
"""The least height that a body keeps, as in a vertebra plana."""


def with_scoliosis(
    case: Case, rng: np.random.Generator, cobb_degrees: float, axial_rotation_degrees: float = 0.0
) -> Case:
    """Simulate scoliosis: a main curve, with a compensatory curve beyond each of its ends.

    Args:
        case: A case with labelled vertebrae.
        rng: Chooses the curve's side, length and apex.
        cobb_degrees: The Cobb angle: the difference in tilt between the curve's end vertebrae.
        axial_rotation_degrees: How far the apical vertebra turns, with its body towards the convexity.
    """
    bones, heights_mm = Bones(case), case.labels.centers_lps[:, 2]
    span_mm, side = np.ptp(heights_mm), rng.choice([-1, 1])
    length_mm = min(rng.uniform(*_CURVE_LENGTH_MM), max(0.9 * span_mm, _SHORTEST_CURVE_MM))
    # The apex lies where both end vertebrae are in view, if the scan is long enough.
    apex_mm = heights_mm.min() + span_mm / 2 + rng.uniform(-0.5, 0.5) * max(span_mm - length_mm, 0)
    phases = np.pi * np.clip((heights_mm - apex_mm) / length_mm, -2, 2)
    tilts_degrees = side * cobb_degrees / 2 * np.sin(phases)
    # The compensatory curves rotate less than the main one, and the spine beyond them not at all.
    twists_degrees = -side * axial_rotation_degrees * np.cos(phases) * np.cos(phases / 4) ** 2
    joints = {
        n: turn(bones[n].axes[POSTERIOR] * (tilts_degrees[n] - tilts_degrees[n + 1]), bones.disc_below(n)[0])
        for n in range(len(bones) - 1)
    }
    return with_joints_moved(case, bones, joints, twists_degrees=twists_degrees)


def with_kyphosis(case: Case, first: int, count: int, degrees: float) -> Case:
    """Simulate kyphosis by wedging `count` vertebrae from `first` down. Over two or three it is a gibbus."""
    bones, collapses = Bones(case), {}
    wedged = range(len(bones))[first : first + count]
    for n in wedged:
        half_height_mm, half_depth_mm, _ = bones[n].half_size_mm
        anterior = max(1 - half_depth_mm * np.radians(degrees / len(wedged)) / half_height_mm, _FLATTEST)
        collapses[n] = Collapse(anterior, (1 + anterior) / 2, 1)
    return with_collapses(case, collapses, bones=bones)


def with_compression_fracture(case: Case, index: int, remaining_height: float) -> Case:
    """Simulate a wedge fracture, in which the anterior wall keeps the fraction `remaining_height`."""
    posterior = (2 + remaining_height) / 3
    return with_collapses(
        case, {index: Collapse(remaining_height, (remaining_height + posterior) / 2, posterior)}
    )


def with_collapses(
    case: Case, collapses: Mapping[int, Collapse], settling: float = 1.0, bones: Bones | None = None
) -> Case:
    """Collapse vertebral bodies while their arches stay. The spine tips forward over each wedge.

    Args:
        case: A case with labelled vertebrae.
        collapses: By index, what each vertebra keeps of its height.
        settling: The share of the lost height by which the spine shortens. The discs expand into the rest.
        bones: The case's bones, if they have been measured already.
    """
    bones = bones or Bones(case)
    joints: dict[int, np.ndarray] = {}
    for index, collapse in collapses.items():
        endplate = _endplate_motion(bones[index], collapse, settling)
        # The body moves so far against the vertebra below it, and the one above against the body.
        for joint in (index, index - 1):
            joints[joint] = joints.get(joint, np.eye(4)) @ endplate
    return with_joints_moved(case, bones, joints, collapses=collapses)


def with_spondylolisthesis(case: Case, index: int, slip: float) -> Case:
    """Slip a vertebra, and all above it, forward by a fraction of its depth. A negative one is backward."""
    bones = Bones(case)
    bone = bones[index]
    shift_mm = -slip * 2 * bone.half_size_mm[POSTERIOR] * bone.axes[POSTERIOR]
    return with_joints_moved(case, bones, {index: turn(np.zeros(3), bone.center_lps, shift_mm)})


def with_narrowed_disc(case: Case, index: int, remaining_mm: float) -> Case:
    """Let a vertebra sink onto the one below it, until their disc is `remaining_mm` high."""
    bones = Bones(case)
    center_lps, height_mm = bones.disc_below(index)
    inferior = bones[index + 1].center_lps - bones[index].center_lps
    shift_mm = max(height_mm - remaining_mm, 0) * inferior / np.linalg.norm(inferior)
    return with_joints_moved(case, bones, {index: turn(np.zeros(3), center_lps, shift_mm)})


def with_transitional_vertebra(case: Case, rng: np.random.Generator, remaining_mm: float) -> Case:
    """Simulate a sacralised L5: a square body over a thin disc that is parallel and runs its full length.

    The case must have L5 and S1 among its labels. They keep their names, and L5 is marked `transitional`.
    """
    bones, index = Bones(case), case.labels.levels.index("L5")
    center_lps, height_mm = bones.disc_below(index)
    bone = bones[index]
    # An ordinary L5-S1 disc opens forward by 10 to 15 degrees. This one hardly does.
    closing_degrees = rng.uniform(5, 12) * bone.axes[LEFT]
    shift_mm = max(height_mm - remaining_mm, 0) * bone.axes[INFERIOR]
    case = with_joints_moved(case, bones, {index: turn(closing_degrees, center_lps, shift_mm)})
    vertebrae = tuple(replace(v, transitional=v.level == "L5") for v in case.labels.vertebrae)
    return replace(case, labels=replace(case.labels, vertebrae=vertebrae))


def _endplate_motion(bone: Bone, collapse: Collapse, settling: float) -> np.ndarray:
    """How the superior endplate moves against the middle of its collapsing body."""
    half_height_mm, half_depth_mm, _ = bone.half_size_mm
    wedge = np.arctan(half_height_mm * (collapse.posterior - collapse.anterior) / (2 * half_depth_mm))
    sinking_mm = settling * half_height_mm * (1 - (collapse.anterior + collapse.posterior) / 2)
    return turn(np.degrees(wedge) * bone.axes[LEFT], bone.center_lps, sinking_mm * bone.axes[INFERIOR])
