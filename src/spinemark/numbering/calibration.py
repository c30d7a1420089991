"""Turning the signs of a count into the probability that each name is right."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from spinemark.model import Model
from spinemark.numbering.count import SIGNS
from spinemark.scan import Modality


@dataclass(frozen=True)
class Calibration:
    """A logistic model, fitted on patients that the method was not trained on."""

    weights: dict[str, float]
    """One for each of `SIGNS`."""
    bias: float
    threshold: float
    """The probability that every name must reach for the status `ok`."""

    @classmethod
    def of(cls, model: Model, modality: Modality) -> Calibration | None:
        """A model's calibration, which holds only for the modality that it was trained on."""
        return cls(**model.calibration) if model.calibration and modality is model.modality else None

    def probabilities(self, signs: np.ndarray) -> np.ndarray:
        logits = signs @ [self.weights[sign] for sign in SIGNS] + self.bias
        return 1 / (1 + np.exp(-np.clip(logits, -9, 9)))
