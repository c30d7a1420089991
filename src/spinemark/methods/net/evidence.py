"""Weighing what the CT networks say of each body's level: a landmark that is seen outranks a look.

A look is the level that a body resembles. Neighbours share their looks: a patient whose thoracic vertebrae
all look one level lower gives fifteen wrong answers, not fifteen independent ones. A landmark is seen in one
body's own cross-sections, so each is a witness of its own.
"""

import numpy as np

from spinemark.core.anatomy import REGULAR_LEVELS, SACRAL
from spinemark.methods.net import layout
from spinemark.methods.net.decoding import sigmoid

_TUBE_WEIGHT, _COLUMN_WEIGHT = 0.3, 0.06
"""Of one body's look, from its own shape and from the organs around it, which all its neighbours share."""
_INDEPENDENT_LOOKS = 4
"""However many bodies are in view, their looks together weigh no more than those of so many."""
_LANDMARK_WEIGHT, _MAX_LANDMARK_LOG_ODDS = 0.75, 4.0
"""As for ribs, which the numbering adds itself."""
_LEVELS_WITH = {layout.DENS: ("C2",), layout.FIRST_RIB: ("T1",), layout.SACRUM: SACRAL}


def level_evidence(
    tube_looks: np.ndarray, column_looks: np.ndarray, presence: np.ndarray, landmarks: np.ndarray | None
) -> np.ndarray:
    """The log-likelihood (n, 26) of each level for each candidate.

    Args:
        tube_looks: (n, 26) the tube network's log-probabilities.
        column_looks: (n, 26) the column network's.
        presence: (n,) each candidate's log odds of being a vertebra.
        landmarks: (n, 6) logits. A model of format 1 has none, and its looks then keep their full weight.
    """
    evidence = _TUBE_WEIGHT * tube_looks + _COLUMN_WEIGHT * column_looks
    if landmarks is None:
        return evidence
    evidence *= _INDEPENDENT_LOOKS / max(sigmoid(presence).sum(), _INDEPENDENT_LOOKS)
    seen = _LANDMARK_WEIGHT * np.clip(landmarks, -_MAX_LANDMARK_LOG_ODDS, _MAX_LANDMARK_LOG_ODDS)
    for channel, levels in _LEVELS_WITH.items():
        evidence += seen[:, channel, None] * np.isin(REGULAR_LEVELS, levels)
    return evidence
