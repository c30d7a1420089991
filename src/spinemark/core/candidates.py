"""A method's output: candidate vertebral bodies as arrays, before they are selected and numbered."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields

import numpy as np

from spinemark.core.anatomy import REGULAR_LEVELS
from spinemark.core.doubts import Doubt
from spinemark.core.observations import Landmarks, Pose

CERTAIN = 8.0
"""The presence, in log odds, of a candidate that is certainly a vertebra."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """Possible vertebral bodies, ordered head to foot: a spine is a subsequence of them."""

    centers_lps: np.ndarray
    """(n, 3)."""
    presence: np.ndarray
    """(n,) log odds of "a vertebra" against "not a vertebra". See `CERTAIN`."""
    level_evidence: np.ndarray
    """(n, 26) log-likelihood of each of `REGULAR_LEVELS`, up to a constant in each row.

    The chain adds these as if they were independent, so a method scales its evidence down.
    """
    landmarks: np.ndarray | None = None
    """(n, 6) in the order of `Landmarks`. Without them, each body's own level evidence stands in."""
    corners_lps: np.ndarray | None = None
    """(n, 4, 3) boxes, in the order of `Corners`."""
    pair_cost: np.ndarray | None = None
    """(n, n) cost, in log units, of candidate j being the next body below candidate i. May be infinite."""
    discs_lps: np.ndarray | None = None
    """(m, 3) discs that the method detected directly."""
    arches_lps: np.ndarray | None = None
    """(k, 3) for each vertebral arch that the method detected, where the centre of its body should be."""
    pose: Pose = field(default_factory=Pose)
    doubts: tuple[Doubt, ...] = ()
    doubts_if_chosen: Mapping[int, tuple[Doubt, ...]] = field(default_factory=dict)
    """By the candidate's index: doubts that apply only if it becomes part of the spine."""
    needs_sacrum: bool = False
    """The method can only count up from the sacrum. Without an S1, the bodies stay unnamed."""
    names: tuple[str, ...] | None = None
    """Final names, one for each candidate, from a method that bypasses the chain."""

    def __post_init__(self) -> None:
        count = len(self.centers_lps)
        shapes = {
            "centers_lps": (count, 3),
            "presence": (count,),
            "level_evidence": (count, len(REGULAR_LEVELS)),
            "landmarks": (count, len(fields(Landmarks))),
            "corners_lps": (count, 4, 3),
            "pair_cost": (count, count),
        }
        for name, expected in shapes.items():
            array = getattr(self, name)
            if array is not None and array.shape != expected:
                raise ValueError(f"{name} should have shape {expected}, but has {array.shape}.")

    def __len__(self) -> int:
        return len(self.centers_lps)

    @classmethod
    def named(cls, classes: np.ndarray, centers_lps: np.ndarray, presence: np.ndarray) -> Candidates:
        """Candidates with final names. `classes` (n,) are their indices into `REGULAR_LEVELS`."""
        names = tuple(REGULAR_LEVELS[index] for index in classes)
        return cls(centers_lps, presence, np.eye(len(REGULAR_LEVELS))[classes], names=names)

    @classmethod
    def none(cls) -> Candidates:
        """No candidates: nothing in the scan looks like a vertebra."""
        return cls(np.empty((0, 3)), np.empty(0), np.empty((0, len(REGULAR_LEVELS))))
