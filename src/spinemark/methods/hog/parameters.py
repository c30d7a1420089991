"""The method's parameters. The paper's values are the defaults, and ours are marked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Part:
    """One detector: its templates' sizes in cells, and how they lie on a vertebral body."""

    name: str
    rows: int
    columns: tuple[int, ...]
    tilts_degrees: tuple[int, int]
    """Ours. The paper's −20° to 20° miss L5 and nearly every sacrum."""
    heights_mm: tuple[float, float]
    """Ours: the pyramid spans these body heights."""
    reach: float
    """Ours: the template's height, in body heights."""
    drop: float
    """Ours: how far the template's middle lies below the body's, in body heights."""

    @property
    def aspects(self) -> np.ndarray:
        """Each template's width over its height."""
        return np.divide(self.columns, self.rows)


@dataclass(frozen=True)
class Parameters:
    body: Part = field(default=Part("body", 6, (6, 7, 8, 9), (-30, 40), (18.0, 35.0), reach=1.4, drop=0.0))
    sacrum: Part = field(default=Part("sacrum", 9, (5,), (10, 80), (20.0, 33.0), reach=3.6, drop=0.35))
    levels_per_octave: int = 10
    tilt_step_degrees: int = 10
    level_stride: int = 3
    """Ours: whole slices are swept at every third level, and the peaks climb through the levels between."""
    svm_cost: float = 0.01
    """Ours, as are the rounds of mining."""
    rounds: int = 5

    @property
    def parts(self) -> tuple[Part, Part]:
        return self.body, self.sacrum

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Parameters:
        """The inverse of `dataclasses.asdict`."""
        return cls(**{**settings, "body": Part(**settings["body"]), "sacrum": Part(**settings["sacrum"])})
