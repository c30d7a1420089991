"""Segmentation masks, of one vertebra and of all on one grid. They are keyed by body ID, never by level."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum

import msgspec
import numpy as np

from spinemark.core.scan import Grid
from spinemark.errors import LabelError, ScanError

LOG_ODDS_STEP = 1 / 16
"""What one unit of a stored log odds is worth. An int8 then reaches a probability of 0.9996."""
LEAST_LOG_ODDS = -127


class Part(IntEnum):
    """What a voxel of a `Segmentation` is."""

    BACKGROUND = 0
    BODY = 1
    POSTERIOR = 2
    """The posterior elements: pedicles, laminae and processes."""
    DISC = 3
    """The disc below the body."""
    CANAL = 4
    """In CT the bony canal, and in MR the thecal sac."""


PART_VALUES = {Part.BODY: 50, Part.POSTERIOR: 41, Part.CANAL: 61, Part.DISC: 100}
"""The `parts` format has SPINEPS's values. Its 41, the arch, stands for all the posterior elements."""


@dataclass(frozen=True, eq=False)
class LogOdds:
    """The evidence for one structure, whose surface lies where it is 0.

    Log odds are close to linear across a surface, so they interpolate to a smooth one on any grid.
    """

    grid: Grid
    values: np.ndarray = field(repr=False)
    """As int8, in units of `LOG_ODDS_STEP`."""

    @property
    def volume_ml(self) -> float:
        """The volume of the voxels inside the surface."""
        voxel_mm3 = abs(np.linalg.det(self.grid.voxel_to_lps[:3, :3]))
        return float(np.count_nonzero(self.values > 0) * voxel_mm3 / 1000)


@dataclass(frozen=True, eq=False)
class BodyMask:
    """One vertebra with the disc below it and its stretch of the canal, on the axes of its own crop."""

    body: int
    """The ID of the body."""
    center_lps: np.ndarray
    """The centre for which it was made. A body that has been moved since needs a new mask."""
    step_lps: np.ndarray
    """The vector that points inferiorly along the spine, and is as long as one vertebra with its disc."""
    vertebra: LogOdds
    body_share: LogOdds
    """On the grid of `vertebra`: positive in the body, and negative in the posterior elements."""
    disc: LogOdds | None
    canal: LogOdds | None
    confidence: float
    """The Dice that the network expects of the vertebra's mask, from its own probabilities."""
    is_cut: bool
    """Some of the vertebra lies beyond the edge of the image."""
    is_body_cut: bool
    """Some of the vertebral body lies beyond that edge, so its volume is too small."""
    is_sliced: bool
    """It comes from MR slices, which may miss the bone that connects its pieces."""

    @property
    def vertebral_body(self) -> LogOdds:
        """The vertebra without its posterior elements."""
        return LogOdds(self.vertebra.grid, np.minimum(self.vertebra.values, self.body_share.values))


@dataclass(frozen=True)
class MissingMask:
    """A body that could not be segmented."""

    body: int
    center_lps: np.ndarray = field(compare=False)
    reason: str
    """A sentence for the user."""


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Masks on one grid, without overlaps. The arrays cover only the box that holds them all."""

    grid: Grid
    box: tuple[slice, ...]
    """The part of `grid` that the arrays cover. It is empty if no mask reaches the grid."""
    bodies: np.ndarray = field(repr=False)
    """The ID of each voxel's body, as int16, where its part is not background. The canal has the nearest."""
    parts: np.ndarray = field(repr=False)
    """Each voxel's `Part`, as uint8."""

    def label_image(self, value_of: Callable[[int, Part], int]) -> np.ndarray:
        """A uint8 image of the whole grid, in Fortran order.

        Args:
            value_of: Gives the value, from 0 to 255, for a body's ID and one of its parts.
        """
        table = np.zeros((int(self.bodies.max(initial=0)) + 1, len(Part)), np.uint8)
        is_labelled = self.parts != Part.BACKGROUND
        bodies, parts = self.bodies[is_labelled], self.parts[is_labelled]
        for body in np.flatnonzero(np.bincount(bodies)).tolist():
            table[body, 1:] = [value_of(body, part) for part in Part if part is not Part.BACKGROUND]
        image = np.zeros(self.grid.shape, np.uint8, order="F")
        image[self.box][is_labelled] = table[bodies, parts]
        return image


_VECTORS = ("center_lps", "step_lps")
_FIELDS = ("vertebra", "body_share", "disc", "canal")


def encode_mask(mask: BodyMask | MissingMask) -> bytes:
    """The mask, or the reason that there is none, as some tens of kilobytes for `decode_mask`."""
    record = {name: value.tolist() if name in _VECTORS else value for name, value in vars(mask).items()}
    for name in _FIELDS:
        if log_odds := record.get(name):
            grid = log_odds.grid
            record[name] = (
                grid.shape,
                grid.voxel_to_lps.tolist(),
                zlib.compress(log_odds.values.tobytes(), 1),
            )
    return msgspec.msgpack.encode(record)


def decode_mask(content: bytes) -> BodyMask | MissingMask:
    """The inverse of `encode_mask`.

    Raises:
        LabelError: The bytes are damaged, or are not a mask.
    """
    try:
        record = msgspec.msgpack.decode(content, type=dict)
        record |= {name: np.array(record[name], float) for name in _VECTORS if name in record}
        if "reason" in record:
            return MissingMask(**record)
        for name in _FIELDS:
            if record[name]:
                shape, affine, values = record[name]
                record[name] = LogOdds(
                    Grid(shape, affine), np.frombuffer(zlib.decompress(values), np.int8).reshape(shape)
                )
        return BodyMask(**record)
    except (msgspec.DecodeError, zlib.error, ScanError, KeyError, TypeError, ValueError) as error:
        raise LabelError("A stored mask is damaged.") from error
