"""Sorting images into stacks: parallel slices of one size and one acquisition, with no position twice."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from spinemark.reading.dicom.frames import Frame

_SAME_PLACE_MM = 0.02
_SAME_GEOMETRY = 0.008
"""Of a direction cosine. Some writers' cosines jitter by 0.003 either way; this much is half a degree."""
_FEWEST_SCATTERED = 3
_MAX_OVERLAP = 0.2
_WHOLE_PHASE = 0.8

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Stack:
    """Images in the order of their positions along the normal."""

    key: str
    """What `--series` takes: the series' UID, with `/2` and so on for its further stacks."""
    frames: Sequence[Frame]

    @property
    def first(self) -> Frame:
        return self.frames[0]

    @property
    def series(self) -> str:
        return self.key.partition("/")[0]

    @cached_property
    def orientation(self) -> np.ndarray:
        """The usual direction along a row and down a column, (2, 3)."""
        return np.median([frame.orientation for frame in self.frames], axis=0).reshape(2, 3)

    @cached_property
    def normal(self) -> np.ndarray | None:
        return normal_of(self.first)

    @cached_property
    def heights_mm(self) -> np.ndarray:
        """Each image's position along the normal."""
        return _heights(self.frames)

    @property
    def step_mm(self) -> float:
        """The usual step between slices. A single slice has only its thickness to go by."""
        steps = np.diff(self.heights_mm)
        if not len(steps):
            thickness = self.first.thickness_mm
            return thickness if 0.1 < thickness < 20 else 1.0
        middle = np.sort(steps)[(len(steps) - 1) // 2]
        return float(steps[np.abs(steps - middle) <= middle / 4].mean())


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def stacks_of(frames: Sequence[Frame]) -> list[Stack]:
    """The stacks of every series. Within a series the largest comes first."""
    stacks = []
    in_order = sorted(frames, key=lambda frame: (frame.instance, frame.index or 0))
    for series in _series_of(in_order):
        uid = min(frame.header.series for frame in series)
        parts = [part for parallel in _parallel_sets(series) for part in _untangled(parallel)]
        for number, part in enumerate(sorted(parts, key=len, reverse=True), 1):
            stacks.append(Stack(uid if number == 1 else f"{uid}/{number}", part))
    return stacks


def _series_of(frames: Sequence[Frame]) -> list[list[Frame]]:
    """By their UIDs. But some anonymisers give each slice its own, and those are put together again."""
    by_uid = grouped(frames, lambda frame: frame.header.series)
    series = [each for each in by_uid if len(each) > 1]
    for alike in grouped(
        (each[0] for each in by_uid if len(each) == 1),
        lambda frame: (frame.header.patient, frame.header.study, frame.header.number, frame.description),
    ):
        series += [alike] if len(alike) >= _FEWEST_SCATTERED else [[frame] for frame in alike]
    return series


def normal_of(frame: Frame) -> np.ndarray | None:
    if frame.position_lps is None:
        return None
    normal = np.cross(frame.orientation[:3], frame.orientation[3:])
    length = np.linalg.norm(normal)
    return normal / length if abs(length - 1) < 0.05 else None


def _heights(frames: Sequence[Frame]) -> np.ndarray:
    return np.array([frame.position_lps for frame in frames]) @ normal_of(frames[0])


def _parallel_sets(series: list[Frame]) -> list[list[Frame]]:
    """Part a scout, or anything else of another size or orientation, from the slices."""
    sets = []
    for alike in grouped(
        series,
        lambda f: (f.header.patient, f.size, len(f.orientation), "LOCALIZER" in f.image_type, f.is_magnitude),
    ):
        geometry = np.array([(*frame.orientation, *np.log(frame.pixel_mm)) for frame in alike])
        left = np.arange(len(alike))
        while len(left):
            same = (np.abs(geometry[left] - geometry[left[0]]) <= _SAME_GEOMETRY).all(axis=1)
            sets.append([alike[index] for index in left[same]])
            left = left[~same]
    return sets


def _untangled(frames: list[Frame]) -> list[list[Frame]]:
    """Part the echoes and phases that cover the same ground, and drop slices that were sent twice."""
    if normal_of(frames[0]) is None:
        return [frames]
    height_of = dict(zip(frames, _heights(frames), strict=True))
    copies = grouped(
        frames, lambda f: (f.header.instance or f, f.index, height_of[f], f.contrast, f.acquisition)
    )
    frames = [same[0] for same in copies]
    ascending = sorted(frames, key=height_of.__getitem__)
    steps = np.diff([height_of[frame] for frame in ascending])
    if _is_one_volume(steps):
        return [ascending]

    place = dict(zip(ascending, np.cumsum([False, *(steps > _SAME_PLACE_MM)]).tolist(), strict=True))
    parts = [frames]
    for key in (lambda frame: frame.contrast, lambda frame: frame.acquisition):
        parts = [run for part in parts for run in _joined_end_to_end(grouped(part, key), place)]
    return [phase for part in parts for phase in _phases(part, place)]


def _is_one_volume(steps_mm: np.ndarray) -> bool:
    """Even steps, but for a few missing slices, as when two acquisitions are interleaved."""
    if not len(steps_mm):
        return True
    return steps_mm.min() > max(_SAME_PLACE_MM, 0.75 * np.quantile(steps_mm, _WHOLE_PHASE))


def _joined_end_to_end(parts: list[list[Frame]], place: dict[Frame, int]) -> list[list[Frame]]:
    """Join the parts that continue one another, as the steps of a table do."""
    runs: list[tuple[list[Frame], set[int]]] = []
    for part in sorted(parts, key=len, reverse=True):
        places = [place[frame] for frame in part]
        free = (run for run in runs if sum(p in run[1] for p in places) <= _MAX_OVERLAP * len(places))
        run = next(free, None)
        if run is None:
            runs.append(run := ([], set()))
        run[0].extend(frame for frame in part if place[frame] not in run[1])
        run[1].update(range(min(places), max(places) + 1))
    return [frames for frames, _ in runs]


def _phases(frames: list[Frame], place: dict[Frame, int]) -> list[list[Frame]]:
    """Where nothing else tells them apart, the nth image at each position belongs to the nth phase."""
    piles = grouped(sorted(frames, key=place.__getitem__), place.__getitem__)
    layers = [[pile[n] for pile in piles if n < len(pile)] for n in range(max(map(len, piles)))]
    return [layer for layer in layers if len(layer) >= _WHOLE_PHASE * len(piles)]
