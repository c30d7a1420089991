"""Placing level labels beside a spine, so that none seems to belong to another vertebra."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spinemark.geometry.centerline import unit

_DISTANCES = (1.0, 1.3, 1.6, 0.7, 0.4)
"""Multiples of the wanted distance, in the order in which they are tried."""
_GAP_PX = 1


@dataclass(frozen=True, eq=False)
class PlacedLabel:
    """A label's box, in pixels x, y."""

    middle: np.ndarray
    half_size: np.ndarray
    anchor: np.ndarray
    """The point of the box's edge at which its leader line ends."""

    @property
    def left_middle(self) -> np.ndarray:
        return self.middle - (self.half_size[0], 0)

    def distances_to(self, points: np.ndarray) -> np.ndarray:
        """From the box to each of the points (n, 2), which is 0 for one inside it."""
        return np.linalg.norm(np.maximum(np.abs(points - self.middle) - self.half_size, 0), axis=1)

    def overlaps(self, other: "PlacedLabel") -> bool:
        return bool((np.abs(self.middle - other.middle) < self.half_size + other.half_size + _GAP_PX).all())


def place_labels(
    centers: np.ndarray, sizes: np.ndarray, distance_px: float, panel_size: tuple[int, int]
) -> list[PlacedLabel]:
    """A label for each vertebra, on the spine's normal through its centre.

    Args:
        centers: The vertebrae's pixels (n, 2), head to foot.
        sizes: The width and height of each label, (n, 2).
        distance_px: From a centre to its label. It is positive for the left side of an upright spine.
        panel_size: The width and height within which the labels must stay.

    Returns:
        The labels. One that has no room at that distance moves along its normal, or to the other side.
    """
    placed: list[PlacedLabel] = []
    for index, (normal, size) in enumerate(zip(left_normals(centers), sizes, strict=True)):
        choices = list(_choices(centers[index], normal * distance_px, size / 2))
        faults = [_faults(choice, index, centers, placed, panel_size) for choice in choices]
        placed.append(choices[faults.index(min(faults))])
    return placed


def left_normals(centers: np.ndarray) -> np.ndarray:
    """Unit normals (n, 2) of a line of pixels that runs down the picture. They point to its left."""
    if len(centers) < 2:
        return np.tile([-1.0, 0.0], (len(centers), 1))
    # The slight downward bias gives a direction to two centres that fall on one pixel.
    tangents = np.gradient(centers, axis=0) + np.array([0, 1e-6])
    return np.array([unit(np.array([-down, right])) for right, down in tangents])


def _choices(center: np.ndarray, offset: np.ndarray, half_size: np.ndarray) -> Iterator[PlacedLabel]:
    for side in (1, -1):
        direction = side * unit(offset)
        edge_to_middle = direction / np.max(np.abs(direction) / half_size)
        for distance in _DISTANCES:
            anchor = center + side * distance * offset
            yield PlacedLabel(anchor + edge_to_middle, half_size, anchor)


def _faults(
    label: PlacedLabel,
    index: int,
    centers: np.ndarray,
    placed: list[PlacedLabel],
    panel_size: tuple[int, int],
) -> tuple[bool, bool, bool]:
    """What is wrong with a place for a label, the worst fault first."""
    is_cut = bool(
        (np.abs(label.middle - np.divide(panel_size, 2)) + label.half_size > np.divide(panel_size, 2)).any()
    )
    nearest = np.linalg.norm(centers - label.middle, axis=1).argmin()
    covers_a_body = bool((label.distances_to(centers) == 0).any())
    return is_cut, any(map(label.overlaps, placed)), nearest != index or covers_a_body


def spread(wanted_y: np.ndarray, step_px: float, height_px: float) -> np.ndarray:
    """Heights for rows of text, in order and `step_px` apart, as near to the wanted ones as can be."""
    room = step_px * np.arange(len(wanted_y))
    if (np.diff(wanted_y) < step_px).any():
        wanted_y = isotonic_regression(wanted_y - room) + room
    lowest = max(height_px - step_px * (len(wanted_y) - 0.5), step_px / 2)
    return np.clip(wanted_y - room, step_px / 2, lowest) + room


def isotonic_regression(values: np.ndarray) -> np.ndarray:
    """The ascending values (n,) that are nearest to these, by least squares. SciPy's is slow to import."""
    pools: list[list[float]] = []
    for value in values:
        pools.append([value])
        while len(pools) > 1 and np.mean(pools[-2]) > np.mean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    return np.array([np.mean(pool) for pool in pools for _ in pool])
