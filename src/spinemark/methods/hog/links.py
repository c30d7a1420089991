"""The graphical model's pairwise term: how a box lies to the next one down."""

import numpy as np

from spinemark.methods.hog.stack import HEIGHT, IN_PLANE, LEFT, TILT, back_and_down

_FREEDOM = 5
_PAST_ONE_COST = 2.0
_NORMAL_MAD = 0.6745
_NARROWEST = np.array([0.12, 0.08, 0.09, 0.12, 0.15])
"""Floors for the spreads. Single slices show no scoliosis, and a few cases show little of anything."""


def relations(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """(..., 5): the offset down and back along the boxes, the changes of scale and angle, the slice offset.

    Offsets are in heights, so that the patient's size does not matter.
    """
    height = np.sqrt(upper[..., HEIGHT] * lower[..., HEIGHT])
    offset = (lower - upper) / height[..., None]
    directions = back_and_down((upper[..., TILT] + lower[..., TILT]) / 2)
    back, down = np.einsum("...ij,...j->i...", directions, offset[..., IN_PLANE])
    growth = np.log(lower[..., HEIGHT] / upper[..., HEIGHT])
    return np.stack([down, back, growth, lower[..., TILT] - upper[..., TILT], offset[..., LEFT]], axis=-1)


def fit_link(samples: np.ndarray) -> np.ndarray:
    """The robust middle and spread (2, 5) of true neighbours' relations."""
    middle = np.median(samples, axis=0)
    spread = np.median(np.abs(samples - middle), axis=0) / _NORMAL_MAD
    return np.array([middle, np.maximum(spread, _NARROWEST)])


def link_cost(link: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The negative log-likelihood under Student's t in each relation, less that of a typical pair."""
    deviations = (pairs - link[0]) / link[1]
    return (_FREEDOM + 1) / 2 * (np.log1p(deviations**2 / _FREEDOM) - np.log1p(1 / _FREEDOM)).sum(axis=-1)


def pair_costs(
    boxes: np.ndarray, sacral: np.ndarray, body_link: np.ndarray, sacrum_link: np.ndarray
) -> np.ndarray:
    """(n, n): the cost of box j coming next below box i, directly or past one body that was not seen."""
    pairs, costs = relations(boxes[:, None], boxes[None]), []
    for link in body_link, sacrum_link:
        past_one = np.array([link[0] + body_link[0], np.hypot(link[1], body_link[1])])
        costs.append(np.minimum(link_cost(link, pairs), link_cost(past_one, pairs) + _PAST_ONE_COST))
    return np.where(sacral[:, None], np.inf, np.where(sacral, costs[1], costs[0]))
