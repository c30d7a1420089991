"""Dense training labels from sparse centroid annotations: equations 1 and 2."""

import itertools

import numpy as np
from scipy.spatial.distance import cdist

from spinemark.core.anatomy import are_neighbours
from spinemark.core.labels import Labels
from spinemark.methods.forest.bandwidths import level_bandwidths_mm2, level_gaps_mm
from spinemark.methods.forest.parameters import BACKGROUND, Parameters


def centroid_likelihood(points: np.ndarray, centers: np.ndarray, bandwidths_mm2: np.ndarray) -> np.ndarray:
    """Equation 1: ψ (n, m) at points (n, 3), of vertebrae with centres (m, 3) and bandwidths h (m,)."""
    distances_mm2 = cdist(points, centers, "sqeuclidean")
    return np.exp(-distances_mm2 / bandwidths_mm2)


def label_distribution(likelihood: np.ndarray) -> np.ndarray:
    """Equation 2: p(l | x), (n, m + 1), from ψ (n, m). The last column is the background."""
    background = 1 - likelihood.max(axis=1, initial=0)
    psi = np.column_stack([likelihood, background])
    return psi / psi.sum(axis=1, keepdims=True)


def hard_labels(points_lps: np.ndarray, labels: Labels, parameters: Parameters) -> np.ndarray:
    """Return the most probable class (n,) of each point (n, 3) under equation 2: a level or `BACKGROUND`."""
    bandwidths_mm2 = level_bandwidths_mm2(parameters)[labels.classes]
    distribution = label_distribution(centroid_likelihood(points_lps, labels.centers_lps, bandwidths_mm2))
    # The modulo puts every vertebra in class 0 for the body forest, which has one level.
    column_classes = np.append(labels.classes % parameters.levels, BACKGROUND)
    return column_classes[distribution.argmax(axis=1)]


def is_annotated(points_lps: np.ndarray, labels: Labels) -> np.ndarray:
    """Return a mask (n,) of the points (n, 3) whose class the labels determine.

    Incomplete labels determine it only near a centre, and in the slab between two neighbouring levels.
    """
    if labels.complete:
        return np.ones(len(points_lps), bool)
    distances_mm = cdist(points_lps, labels.centers_lps)
    annotated = (distances_mm < level_gaps_mm()[labels.classes] / 2).any(axis=1)
    for upper, lower in itertools.pairwise(labels.vertebrae):
        if are_neighbours(upper.level, lower.level):
            step = lower.center_lps - upper.center_lps
            projections = (points_lps - upper.center_lps) @ step
            annotated |= (projections >= 0) & (projections <= step @ step)
    return annotated
