"""Sorting frames into stacks: parallel slices of one size and one acquisition, each at its own position."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from spinemark.reading.dicom.frames import Frame

_SAME_LOCATION_MM = 0.02
"""Slices that are closer than this are at the same location."""
_GEOMETRY_TOLERANCE = 0.008
"""For direction cosines and the log of the pixel spacing. Some writers' cosines vary by ±0.003; this is half
a degree.
"""
_MIN_REGROUPED_SLICES = 3
"""This many single-image series with the same number and description are taken as one series."""
_MAX_OVERLAP = 0.2
"""An acquisition continues another if at most this fraction of its slices lies within the other."""
_MIN_PHASE_FRACTION = 0.8
"""A phase is kept if it has a slice at this fraction of the locations."""
_MIN_STEP_FRACTION = 0.75
"""Of the usual step. A shorter one is between two acquisitions that are offset from each other."""

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Stack:
    """Frames that form one volume, sorted by their location along the slice normal."""

    key: str
    """The value for `--series`: the Series Instance UID, with `/2` and so on for a series' further stacks."""
    frames: Sequence[Frame]

    @property
    def first(self) -> Frame:
        return self.frames[0]

    @property
    def series(self) -> str:
        return self.key.partition("/")[0]

    @cached_property
    def orientation(self) -> np.ndarray:
        """The median direction cosines along a row and down a column, (2, 3)."""
        return np.median([frame.orientation for frame in self.frames], axis=0).reshape(2, 3)

    @cached_property
    def normal(self) -> np.ndarray | None:
        return normal_of(self.first)

    @cached_property
    def slice_locations_mm(self) -> np.ndarray:
        """Each frame's location along the slice normal."""
        return _slice_locations(self.frames)

    @property
    def step_mm(self) -> float:
        """The typical spacing between slices. For a single slice, its thickness if that is plausible."""
        steps = np.diff(self.slice_locations_mm)
        if not len(steps):
            thickness = self.first.thickness_mm
            return thickness if 0.1 < thickness < 20 else 1.0
        median = np.sort(steps)[(len(steps) - 1) // 2]
        return float(steps[np.abs(steps - median) <= median / 4].mean())


def group_by(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Group items with equal keys, in the order in which they first appear."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def sort_into_stacks(frames: Sequence[Frame]) -> list[Stack]:
    """Sort frames into stacks. Within each series the largest stack comes first."""
    stacks = []
    in_order = sorted(frames, key=lambda frame: (frame.instance, frame.index or 0))
    for series in _group_by_series(in_order):
        uid = min(frame.header.series for frame in series)
        parts = [part for parallel in _group_by_geometry(series) for part in _split_acquisitions(parallel)]
        for number, part in enumerate(sorted(parts, key=len, reverse=True), 1):
            stacks.append(Stack(uid if number == 1 else f"{uid}/{number}", part))
    return stacks


def _group_by_series(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Group by Series Instance UID, and regroup the slices to which an anonymiser gave one UID each."""
    by_uid = group_by(frames, lambda frame: frame.header.series)
    series = [group for group in by_uid if len(group) > 1]
    single_frames = [group[0] for group in by_uid if len(group) == 1]
    for similar in group_by(
        single_frames,
        lambda frame: (frame.header.patient, frame.header.study, frame.header.number, frame.description),
    ):
        series += [similar] if len(similar) >= _MIN_REGROUPED_SLICES else [[frame] for frame in similar]
    return series


def normal_of(frame: Frame) -> np.ndarray | None:
    """The unit slice normal in LPS. None if the frame has no geometry, or its cosines are not orthonormal."""
    if frame.position_lps is None:
        return None
    normal = np.cross(frame.orientation[:3], frame.orientation[3:])
    length = np.linalg.norm(normal)
    return normal / length if abs(length - 1) < 0.05 else None


def _slice_locations(frames: Sequence[Frame]) -> np.ndarray:
    return np.array([frame.position_lps for frame in frames]) @ normal_of(frames[0])


def _group_by_geometry(series: list[Frame]) -> list[list[Frame]]:
    """Separate a localizer, or any image of another size or orientation, from the slices."""
    groups = []
    for similar in group_by(
        series,
        lambda f: (f.header.patient, f.size, len(f.orientation), "LOCALIZER" in f.image_type, f.is_magnitude),
    ):
        geometry = np.array([(*frame.orientation, *np.log(frame.pixel_mm)) for frame in similar])
        remaining = np.arange(len(similar))
        while len(remaining):
            same = (np.abs(geometry[remaining] - geometry[remaining[0]]) <= _GEOMETRY_TOLERANCE).all(axis=1)
            groups.append([similar[index] for index in remaining[same]])
            remaining = remaining[~same]
    return groups


def _split_acquisitions(frames: list[Frame]) -> list[list[Frame]]:
    """Separate the echoes and phases that cover the same locations, and drop duplicate slices."""
    if normal_of(frames[0]) is None:
        return [frames]
    location_mm = dict(zip(frames, _slice_locations(frames), strict=True))

    def identity(frame: Frame) -> Hashable:
        # A frame without a SOP Instance UID is no other frame's duplicate.
        instance = frame.header.instance or frame
        return instance, frame.index, location_mm[frame], frame.contrast, frame.acquisition

    frames = [duplicates[0] for duplicates in group_by(frames, identity)]
    ascending = sorted(frames, key=location_mm.__getitem__)
    steps_mm = np.diff([location_mm[frame] for frame in ascending])
    if _is_one_volume(steps_mm):
        return [ascending]

    # Number the distinct locations from 0: frames at the same location share an index.
    indices = np.cumsum([False, *(steps_mm > _SAME_LOCATION_MM)]).tolist()
    location_index = dict(zip(ascending, indices, strict=True))
    parts = [frames]
    for key in (lambda frame: frame.contrast, lambda frame: frame.acquisition):
        parts = [run for part in parts for run in _join_contiguous(group_by(part, key), location_index)]
    return [phase for part in parts for phase in _split_phases(part, location_index)]


def _is_one_volume(steps_mm: np.ndarray) -> bool:
    """Whether the steps are even apart from a few missing slices, as in two interleaved acquisitions."""
    if not len(steps_mm):
        return True
    usual_step_mm = np.quantile(steps_mm, _MIN_PHASE_FRACTION)
    return steps_mm.min() > max(_SAME_LOCATION_MM, _MIN_STEP_FRACTION * usual_step_mm)


def _join_contiguous(parts: list[list[Frame]], location_index: dict[Frame, int]) -> list[list[Frame]]:
    """Join the parts that continue one another, such as the table positions of a sequential CT."""
    runs: list[tuple[list[Frame], set[int]]] = []
    for part in sorted(parts, key=len, reverse=True):
        indices = [location_index[frame] for frame in part]
        for run_frames, covered in runs:  # noqa: B007
            if sum(index in covered for index in indices) <= _MAX_OVERLAP * len(indices):
                break
        else:
            run_frames, covered = [], set()
            runs.append((run_frames, covered))
        run_frames.extend(frame for frame in part if location_index[frame] not in covered)
        covered.update(range(min(indices), max(indices) + 1))
    return [run_frames for run_frames, _ in runs]


def _split_phases(frames: list[Frame], location_index: dict[Frame, int]) -> list[list[Frame]]:
    """Where no attribute tells them apart, the nth frame at each location belongs to the nth phase."""
    by_location = group_by(sorted(frames, key=location_index.__getitem__), location_index.__getitem__)
    phases = [
        [group[n] for group in by_location if n < len(group)] for n in range(max(map(len, by_location)))
    ]
    return [phase for phase in phases if len(phase) >= _MIN_PHASE_FRACTION * len(by_location)]
