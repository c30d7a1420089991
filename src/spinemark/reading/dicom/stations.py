"""Stations: sagittal MR series of one study and one contrast that continue one another along the spine."""

from collections.abc import Sequence

import numpy as np

from spinemark.reading.dicom.choice import contrast_of, plane_of, shows_anatomy
from spinemark.reading.dicom.geometry import grid_of
from spinemark.reading.dicom.stacks import Stack

_WIDEST_GAP_MM = 10.0
"""No vertebra can hide in less."""
_LEAST_GAIN_MM = 50.0
"""A series that reaches less far beyond the others is a repeat of one of them, placed a little otherwise."""
_MOST_ANGLE_DEGREES = 25
"""Each station is angled to its own part of the spine."""


def stations_of(chosen: Stack, stacks: Sequence[Stack]) -> list[Stack]:
    """The chosen stack, and those of the usable `stacks` that continue it, head to foot."""
    others = [stack for stack in stacks if stack is not chosen and _could_join(chosen, stack)]
    boxes = {stack: _box(stack) for stack in (chosen, *others)}
    stations = [chosen]
    while others:
        gains = [_gain_mm(boxes[stack], np.array([boxes[each] for each in stations])) for stack in others]
        if max(gains) < _LEAST_GAIN_MM:
            break
        stations.append(others.pop(int(np.argmax(gains))))
    # A series that the scanner composed from the others holds them all.
    heights = np.array([boxes[stack][:, 2] for stack in stations])
    longest = int(np.ptp(heights, axis=1).argmax())
    if np.ptp(heights) - np.ptp(heights[longest]) < _LEAST_GAIN_MM:
        return [stations[longest]]
    return sorted(stations, key=lambda stack: -boxes[stack][:, 2].mean())


def _could_join(chosen: Stack, other: Stack) -> bool:
    def kind(stack: Stack) -> tuple[object, ...]:
        header = stack.first.header
        place = header.study, stack.first.fields.text("FrameOfReferenceUID")
        return header.modality, plane_of(stack), shows_anatomy(stack), contrast_of(stack), place

    if kind(chosen) != kind(other) or kind(chosen)[:2] != ("MR", "sagittal"):
        return False
    return abs(np.dot(np.array(chosen.normal), np.array(other.normal))) > np.cos(
        np.radians(_MOST_ANGLE_DEGREES)
    )


def _box(stack: Stack) -> np.ndarray:
    """The lowest and the highest corner, (2, 3)."""
    grid = grid_of(stack)
    half_slice = np.array([stack.step_mm / 2, 0, 0])
    return np.array([grid.corners_lps.min(axis=0) - half_slice, grid.corners_lps.max(axis=0) + half_slice])


def _gain_mm(box: np.ndarray, taken: np.ndarray) -> float:
    """How far a box reaches above and below those taken, (n, 2, 3). 0 if it touches none of them."""
    overlaps = np.minimum(box[1], taken[:, 1]) - np.maximum(box[0], taken[:, 0])
    if not (overlaps > (0, 0, -_WIDEST_GAP_MM)).all(axis=1).any():
        return 0.0
    return float(max(box[1, 2] - taken[:, 1, 2].max(), 0) + max(taken[:, 0, 2].min() - box[0, 2], 0))
