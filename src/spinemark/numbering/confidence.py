"""Confidence: features of how sound a numbering is, and the calibrated probability that follows from them."""

from collections.abc import Mapping

import numpy as np
import scipy

from spinemark.core.anatomy import class_index
from spinemark.core.candidates import CERTAIN
from spinemark.core.observations import Calibration, Numbering, Observations
from spinemark.numbering import prior
from spinemark.numbering.bodies import Bodies, centers_of
from spinemark.numbering.landmarks import landmark_log_odds

CONFIDENCE_FEATURES = ("chain", "presence", "weakest", "agreement", "length", "spacing", "landmark")
"""The keys of a calibration's weights, as model files store them."""

_MAX_CHAIN_PROBABILITY = 1 - 1e-5
_MAX_LOGIT = 9.0
_MIN_AGREEMENT = -3.0
"""So that one body under metal cannot outweigh all the others."""
_MAX_USEFUL_LENGTH = 12
_MAX_LANDMARK_LOG_ODDS = 6.0
_SCALE = 10
"""Brings small-valued features to the size of log odds, as the fit shrinks all weights alike."""


def confidence_features(
    bodies: Bodies,
    names: Numbering,
    chain_probabilities: np.ndarray,
    is_whole: np.ndarray,
    observations: Observations,
) -> dict[str, np.ndarray]:
    """The calibration's input.

    Args:
        bodies: The bodies, head to foot.
        names: The name of each.
        chain_probabilities: The uncalibrated probability of each name.
        is_whole: Whether each body was detected, and lies wholly in the field of view.
        observations: For the landmarks.

    Returns:
        For each of `CONFIDENCE_FEATURES`, a value a body. The higher it is, the sounder the name.
    """
    levels = [name or "S2" for name in names]
    # S2 is naturally faint, and nothing is counted from it.
    presence = np.where(
        np.equal(levels, "S2"), CERTAIN, np.minimum([body.presence for body in bodies], CERTAIN)
    )
    level_evidence = [body.levels[class_index(level)] for body, level in zip(bodies, levels, strict=True)]
    log_gaps = np.log(prior.gap_shares(levels, centers_of(bodies)))
    best_landmark = max(landmark_log_odds(bodies, names, is_whole, observations).values(), default=0)
    features = {
        "chain": scipy.special.logit(
            np.clip(chain_probabilities, 1 - _MAX_CHAIN_PROBABILITY, _MAX_CHAIN_PROBABILITY)
        ),
        "presence": presence,
        "weakest": min(presence[1:-1], default=presence.min()),
        "agreement": _SCALE * np.maximum(level_evidence, _MIN_AGREEMENT).mean(),
        "length": np.log(min(len(names), _MAX_USEFUL_LENGTH)),
        "spacing": -_SCALE * np.abs(log_gaps - np.median(log_gaps)).max(),
        "landmark": np.clip(best_landmark, 0, _MAX_LANDMARK_LOG_ODDS),
    }
    return {name: np.broadcast_to(features[name], len(bodies)) for name in CONFIDENCE_FEATURES}


def calibrated_probabilities(features: Mapping[str, np.ndarray], calibration: Calibration) -> np.ndarray:
    """The probability that each name is right, by the calibration's logistic model."""
    logits = sum(calibration.weights.get(name, 0) * values for name, values in features.items())
    return scipy.special.expit(np.clip(logits + calibration.bias, -_MAX_LOGIT, _MAX_LOGIT))
