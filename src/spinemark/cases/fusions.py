"""Simulated fusion, in CT or MR: a block vertebra, and a run of vertebrae that ankylosis has bridged."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spinemark.cases.appearance import cortex_hu
from spinemark.cases.bones import INFERIOR, LEFT, POSTERIOR, Bone, Bones, block_around, soft_inside
from spinemark.cases.case import Case
from spinemark.cases.deformities import with_narrowed_disc
from spinemark.core.scan import Modality, Scan
from spinemark.geometry.centerline import unit
from spinemark.geometry.resampling import sample

_MARROW_SLAB = 0.3
"""Within this fraction of a body's half height from its middle there is no endplate, even in a curved one."""
_ANNULUS_MM = 3.5
"""A disc bulges so far beyond its bodies."""


class DiscSpace(NamedTuple):
    """The voxels between the centres of two neighbouring bodies."""

    block: tuple[slice, ...]
    points_lps: np.ndarray
    way: np.ndarray
    """0 at the upper centre, and 1 at the lower."""
    below_disc_mm: np.ndarray
    """The distance from the middle of the disc, towards the feet."""
    in_wall_mm: np.ndarray
    """How far inside the bodies' walls each voxel lies."""
    posterior: np.ndarray
    """−1 at the anterior wall, and 1 at the posterior one."""

    @classmethod
    def below(cls, scan: Scan, bones: Bones, index: int) -> "DiscSpace":
        upper, lower = bones[index], bones[index + 1]
        half_size_mm = (upper.half_size_mm + lower.half_size_mm) / 2
        centers = np.array([upper.center_lps, lower.center_lps])
        block, points_lps = block_around(scan.grid, centers, 1.4 * half_size_mm[LEFT])
        step = lower.center_lps - upper.center_lps
        way = (points_lps - upper.center_lps) @ step / (step @ step)
        across = (points_lps - upper.center_lps - way[..., None] * step) @ (upper.axes + lower.axes).T / 2
        posterior, left = (across[..., axis] / half_size_mm[axis] for axis in (POSTERIOR, LEFT))
        # A body's cross-section lies between an ellipse and a rectangle.
        radius = np.cbrt(np.abs(posterior) ** 3 + np.abs(left) ** 3)
        below_disc_mm = (points_lps - bones.disc_below(index)[0]) @ unit(step)
        return cls(block, points_lps, way, below_disc_mm, (1 - radius) * half_size_mm[POSTERIOR], posterior)


def with_block_vertebra(case: Case, index: int, remaining_mm: float, remnant: float = 0.0) -> Case:
    """Fuse a body to the one below it. Their walls and marrow run through the disc, and both arches stay.

    Args:
        case: A case with labelled vertebrae.
        index: The upper vertebra's index among the labels.
        remaining_mm: The height that the disc space keeps. If that is more than it has, no height is lost.
        remnant: How much of the disc's centre still shows, from 0 to 1.
    """
    level = case.labels.levels[index]
    narrowed = with_narrowed_disc(case, index, remaining_mm)
    if level in narrowed.labels.levels[:-1]:
        case, index = narrowed, narrowed.labels.levels.index(level)
    bones, voxels = Bones(case), case.scan.voxels.astype(np.float32)
    space = DiscSpace.below(case.scan, bones, index)
    kept = remnant * soft_inside(space.in_wall_mm - 0.45 * bones[index].half_size_mm[POSTERIOR], 4)
    share = soft_inside(space.in_wall_mm + _ANNULUS_MM) * _between_centers(space) * (1 - kept)
    voxels[space.block] += share * (_marrow(case.scan, bones, index, space) - voxels[space.block])
    vertebrae = tuple(
        replace(v, fused_below=v.fused_below or v.level == level) for v in case.labels.vertebrae
    )
    return replace(case, scan=case.scan.with_voxels(voxels), labels=replace(case.labels, vertebrae=vertebrae))


def with_ankylosis(case: Case, rng: np.random.Generator, first: int, count: int) -> Case:
    """Bridge a run of vertebrae with bone, as in ankylosing spondylitis or DISH. Some discs ossify too."""
    bones, voxels = Bones(case), case.scan.voxels.astype(np.float32)
    is_anterior_only, thickness_mm = rng.random() < 0.5, rng.uniform(2, 5)
    ossified, bridge_hu = rng.uniform(0, 0.8), cortex_hu(case) * rng.uniform(0.5, 1.3)
    for index in range(len(bones))[first : first + count][:-1]:
        space = DiscSpace.below(case.scan, bones, index)
        marrow, between = _marrow(case.scan, bones, index, space), _between_centers(space)
        disc = soft_inside(space.in_wall_mm) * between * ossified * rng.uniform(0.5, 1.2)
        voxels[space.block] += disc * (marrow - voxels[space.block])
        # A bridge bows outward over the disc, and meets the bodies' walls at their waists.
        bow_mm = _ANNULUS_MM * np.sin(np.pi * np.clip(space.way, 0, 1)) ** 2
        bridge = soft_inside(thickness_mm / 2 - np.abs(space.in_wall_mm + bow_mm - 1)) * between
        bridge *= np.clip(-2 * space.posterior if is_anterior_only else 1.5 - space.posterior, 0, 1)
        inner_marrow = sample(case.scan, bones[index].center_lps)
        value = bridge_hu if case.scan.modality is Modality.CT else inner_marrow
        voxels[space.block] += bridge * (value - voxels[space.block])
    return replace(case, scan=case.scan.with_voxels(voxels))


def _between_centers(space: DiscSpace) -> np.ndarray:
    """1 from near one centre to near the other, fading to 0 at each."""
    return np.clip(8 * np.minimum(space.way, 1 - space.way), 0, 1)


def _marrow(scan: Scan, bones: Bones, index: int, space: DiscSpace) -> np.ndarray:
    """The middle slabs of two bodies, with their walls, repeated until they meet."""
    upper, lower = bones[index], bones[index + 1]
    step = lower.center_lps - upper.center_lps
    across_mm = space.points_lps - upper.center_lps - space.way[..., None] * step

    def repeated(bone: Bone, distance_mm: np.ndarray) -> np.ndarray:
        slab_mm = _MARROW_SLAB * bone.half_size_mm[INFERIOR]
        folded_mm = slab_mm * 2 / np.pi * np.arcsin(np.sin(np.pi / 2 * distance_mm / slab_mm))
        return sample(scan, bone.center_lps + across_mm + folded_mm[..., None] * unit(step))

    from_upper_mm = space.way * np.linalg.norm(step)
    above, below = repeated(upper, from_upper_mm), repeated(lower, from_upper_mm - np.linalg.norm(step))
    return above + soft_inside(space.below_disc_mm, 8) * (below - above)
