"""Finding the vertebrae of a mask that carry two labels: within the body, or between body and arch."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy

from spinemark.auditing.labelling import MixedLabel
from spinemark.core.anatomy import SACRAL
from spinemark.core.spine import Spine
from spinemark.geometry.frames import VertebralFrame, centerline_frames, chord_frames
from spinemark.reading.masks import Mask

_BODY_POINTS = np.array(
    list(itertools.product(*(np.linspace(-half, half, 9) for half in (0.28, 0.35, 0.45))))
)
"""A lattice inside the vertebral body, in its frame. It keeps clear of both discs."""
_MIN_SECOND_LABEL_FRACTION = 0.15
"""Of a body. A neighbour's label reaches a few percent into it where the spine is steep or fractured."""
_ARCH_START = 0.85
"""How far posterior to the body's centre the vertebral arch begins, in units of the frame's size."""
_MIN_HALF_ARCH_VOLUME = 0.02
"""Half an arch measures 0.1 to 0.8 cubes of the frame's size. A mask with far less holds bodies only."""
_MAX_LOST_ARCH_FRACTION, _MIN_GAINED_ARCH_FRACTION = 0.45, 1.3
"""Of the usual half arch. One that a surgeon has removed is lost too, but no neighbour gains it."""


def find_mixed_labels(spine: Spine, mask: Mask) -> Iterator[MixedLabel]:
    """The result's vertebrae to which another tool's mask gives two labels.

    C1 is left out since it has no body, and the sacrum since its segments are one bone.
    """
    if not spine.vertebrae:
        return
    # The axes must allow for the patient's roll, and the size must keep the lattice inside a fractured body.
    along_centerline = centerline_frames(spine.centers_lps, spine.observations.pose)
    frames = [
        replace(frame, size_mm=chord.size_mm)
        for frame, chord in zip(along_centerline, chord_frames(spine.centers_lps), strict=True)
    ]

    body_values: dict[int, int] = {}  # The mask's value in each whole body that has only one, by its index.
    for n, (vertebra, frame) in enumerate(zip(spine, frames, strict=True)):
        if vertebra.level in ("C1", *SACRAL) or vertebra.inferred:
            continue
        (first, first_count), (second, second_count) = _two_commonest(mask, frame.to_lps(_BODY_POINTS))
        total = first_count + second_count
        if total and second_count >= _MIN_SECOND_LABEL_FRACTION * total:
            part = f"{second_count / total:.0%} of the body"
            yield MixedLabel(vertebra.id, (mask.levels[first], mask.levels[second]), part)
        elif total and not vertebra.at_edge:
            body_values[n] = first

    boxes = scipy.ndimage.find_objects(mask.voxels)
    arches = {
        n: _half_arch_volumes(mask, value, boxes[value - 1], frames[n]) for n, value in body_values.items()
    }
    for n, neighbour in itertools.permutations(arches, 2):
        if abs(n - neighbour) == 1 and (sides := _sides_lost(arches, n, neighbour)):
            part = "the arch" if len(sides) == 2 else f"the {sides[0]} of the arch"
            levels = mask.levels[body_values[n]], mask.levels[body_values[neighbour]]
            yield MixedLabel(spine.vertebrae[n].id, levels, part)


def _two_commonest(mask: Mask, points_lps: np.ndarray) -> list[tuple[int, int]]:
    """The two commonest vertebra values of the mask at some points, each with its count."""
    indices = mask.grid.nearest_voxels(points_lps[mask.grid.contains(points_lps)])
    values = mask.voxels[tuple(indices.T)]
    counts = np.bincount(values[np.isin(values, list(mask.levels))], minlength=2)
    return [(int(value), int(counts[value])) for value in np.argsort(-counts)[:2]]


def _half_arch_volumes(mask: Mask, value: int, box: tuple[slice, ...], frame: VertebralFrame) -> np.ndarray:
    """The volumes of a mask value posterior to a body, right and left, in cubes of the frame's size."""
    indices = np.argwhere(mask.voxels[box] == value) + [side.start for side in box]
    _, posterior, left = frame.from_lps(mask.grid.to_lps(indices)).T
    voxel_volume = abs(np.linalg.det(mask.grid.voxel_to_lps)) / frame.size_mm**3
    return voxel_volume * np.bincount(left[posterior > _ARCH_START] > 0, minlength=2)


def _sides_lost(arches: dict[int, np.ndarray], loser: int, gainer: int) -> list[str]:
    """The sides on which one vertebra's arch is too small, and its neighbour's too large."""
    between = (loser + gainer) / 2
    others = sorted(arches.keys() - {loser, gainer}, key=lambda n: abs(n - between))[:2]
    reference = np.array([arches[n] for n in others] or [(arches[loser] + arches[gainer]) / 2])
    usual, smallest = reference.mean(axis=0), reference.min(axis=0)
    is_lost = (usual > _MIN_HALF_ARCH_VOLUME) & (arches[loser] < _MAX_LOST_ARCH_FRACTION * usual)
    is_gained = arches[gainer] > _MIN_GAINED_ARCH_FRACTION * smallest
    return list(itertools.compress(("right", "left"), is_lost & is_gained))
