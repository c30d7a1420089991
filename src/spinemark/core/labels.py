"""Reference labels: the vertebrae and discs that are known to be in a scan."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from spinemark.core.anatomy import LEVELS, class_index
from spinemark.core.masks import Part
from spinemark.core.scan import Grid
from spinemark.errors import LabelError


@dataclass(frozen=True, eq=False)
class VertebraMask:
    """One vertebra's voxels, on a small grid of their own."""

    grid: Grid
    parts: np.ndarray = field(repr=False)
    """Each voxel's `Part`: background, body or posterior elements."""

    def points_lps(self, part: Part) -> np.ndarray:
        """The centres (n, 3) of a part's voxels."""
        return self.grid.to_lps(np.argwhere(self.parts == part))

    def parts_at(self, points_lps: np.ndarray) -> np.ndarray:
        """The part (...) at points (..., 3). Beyond the grid is background."""
        indices = np.rint(self.grid.to_voxel(points_lps)).astype(int) + 1
        return np.pad(self.parts, 1).ravel()[
            np.ravel_multi_index(tuple(np.moveaxis(indices, -1, 0)), np.add(self.grid.shape, 2), mode="clip")
        ]

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> VertebraMask:
        """The mask on a grid that has been put through `move`, which must be affine."""
        origin, *axis_tips = move(self.grid.to_lps(np.vstack([np.zeros(3), np.eye(3)])))
        affine = np.vstack([np.c_[(axis_tips - origin).T, origin], (0, 0, 0, 1)])
        return replace(self, grid=Grid(self.grid.shape, affine))


@dataclass(frozen=True, eq=False)
class LabelledVertebra:
    """A vertebral body's level and centre, and its shape if that is labelled too."""

    level: str
    center_lps: np.ndarray
    approximate: bool = False
    """The centre counts for identification, but not for the error in mm."""
    corners_lps: np.ndarray | None = None
    """The body's box, (4, 3): anterosuperior, posterosuperior, posteroinferior, anteroinferior."""
    outline_lps: np.ndarray | None = None
    """The outline in the sagittal plane, (6, 3), in the order of `Outline.sagittal`."""
    coronal_lps: np.ndarray | None = None
    """The outline in the coronal plane, (4, 3), in the order of `Outline.coronal`."""
    mask: VertebraMask | None = None
    fused_below: bool = False
    """Its body is one with the body below it."""
    transitional: bool = False
    """It could be named either lumbar or sacral."""

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> LabelledVertebra:
        """The label with every point put through `move`, which maps (..., 3) to (..., 3)."""
        return replace(
            self,
            center_lps=move(self.center_lps),
            corners_lps=None if self.corners_lps is None else move(self.corners_lps),
            outline_lps=None if self.outline_lps is None else move(self.outline_lps),
            coronal_lps=None if self.coronal_lps is None else move(self.coronal_lps),
            mask=self.mask and self.mask.moved(move),
        )


@dataclass(frozen=True, eq=False)
class LabelledDisc:
    """A point in an intervertebral disc, whose level is such as `L4-L5`."""

    level: str
    point_lps: np.ndarray
    posterior: bool = False
    """The point is at the disc's posterior edge, not its centre."""


@dataclass(frozen=True, eq=False)
class Labels:
    """The labels of one scan. The vertebrae are sorted head to foot.

    Raises:
        LabelError: A level is unknown or repeated, or a centre is not three finite numbers.
    """

    vertebrae: tuple[LabelledVertebra, ...]
    discs: tuple[LabelledDisc, ...] = ()
    complete: bool = True
    """False where other vertebrae may be in view: beyond the labelled run, nothing is background."""
    unnamed: tuple[LabelledVertebra, ...] = ()
    """Real bodies in a scan with no landmark. Their levels are guesses, which may be off by two."""

    def __post_init__(self) -> None:
        for vertebra in self.vertebrae:
            if vertebra.level not in LEVELS:
                raise LabelError(f"{vertebra.level!r} is not a level.")
            if self.levels.count(vertebra.level) > 1:
                raise LabelError(f"{vertebra.level} is labelled more than once.")
            if np.shape(vertebra.center_lps) != (3,) or not np.isfinite(vertebra.center_lps).all():
                raise LabelError(f"The centre of {vertebra.level} is not three finite numbers.")
        ordered = sorted(self.vertebrae, key=lambda vertebra: LEVELS.index(vertebra.level))
        object.__setattr__(self, "vertebrae", tuple(ordered))

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(vertebra.level for vertebra in self.vertebrae)

    @property
    def centers_lps(self) -> np.ndarray:
        """The centres, (n, 3)."""
        return np.array([vertebra.center_lps for vertebra in self.vertebrae], float).reshape(-1, 3)

    @property
    def classes(self) -> np.ndarray:
        """Each vertebra's index in `REGULAR_LEVELS`, (n,). T13 counts as T12, and L6 as L5."""
        return np.array([class_index(level) for level in self.levels], int)

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> Labels:
        """The labels with every point put through `move`, which maps (..., 3) to (..., 3)."""
        return Labels(
            tuple(vertebra.moved(move) for vertebra in self.vertebrae),
            tuple(replace(disc, point_lps=move(disc.point_lps)) for disc in self.discs),
            self.complete,
            tuple(vertebra.moved(move) for vertebra in self.unnamed),
        )

    def kept(self, keep: Callable[[np.ndarray], np.ndarray | bool]) -> Labels:
        """The vertebrae and discs for whose point (3,) `keep` is true."""
        return Labels(
            tuple(vertebra for vertebra in self.vertebrae if keep(vertebra.center_lps)),
            tuple(disc for disc in self.discs if keep(disc.point_lps)),
            self.complete,
            tuple(vertebra for vertebra in self.unnamed if keep(vertebra.center_lps)),
        )

    def as_guessed(self) -> Labels:
        """Only the unnamed bodies, as labels with their guessed levels."""
        return Labels(self.unnamed, (), self.complete)
