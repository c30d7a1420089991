"""Learning κ, the threshold of the false positive removal, by cross-validation."""

import itertools
from collections.abc import Sequence

import numpy as np

from spinemark.cases import Case
from spinemark.core.labels import Labels
from spinemark.core.threads import thread_map
from spinemark.geometry.resampling import upright
from spinemark.methods.forest import removal
from spinemark.methods.forest.centroids import Centroids, estimate_centroids
from spinemark.methods.forest.parameters import SPACING_MM
from spinemark.methods.forest.search import probability_map
from spinemark.methods.forest.training.dense_labels import is_annotated
from spinemark.methods.forest.trees import Forest, ForestEvaluator
from spinemark.networks.roles import FitOptions

TRUE_POSITIVE, UNKNOWN, FALSE_POSITIVE = 1, 0, -1
_MISS_COST = 2
"""Of removing a true estimate, against 1 for keeping a false one. The paper's rate counts only the first."""
_MIN_CASES, _CASES_AT_FULL_EFFORT = 5, 60


def cross_validate_kappa(
    cases: Sequence[Case], held_out_forests: Sequence[Forest], rng: np.random.Generator, options: FitOptions
) -> float:
    """Learn κ from the centroid estimates in a random subset of the cases.

    Args:
        cases: The labelled scans.
        held_out_forests: For each case, the trees of the level forest that never saw its patient.
        rng: Chooses the subset.
        options: The effort scales the subset's size.
    """
    count = max(_MIN_CASES, round(_CASES_AT_FULL_EFFORT * options.effort))
    subset = rng.permutation(len(cases))[:count]
    done = itertools.count(1)

    def evaluate(index: int) -> tuple[np.ndarray, np.ndarray]:
        case, forest = cases[index], held_out_forests[index]
        evaluator = ForestEvaluator(upright(case.scan, SPACING_MM), forest.trees, threads=1)
        centroids = estimate_centroids(probability_map(evaluator, forest), forest.parameters, threads=1)
        options.progress("Learning κ", next(done), len(subset))
        return removal.confidence(centroids), estimate_outcomes(centroids, case.labels)

    confidences, outcomes = zip(*thread_map(evaluate, subset, options.threads), strict=True)
    return best_threshold(np.concatenate(confidences), np.concatenate(outcomes))


def estimate_outcomes(centroids: Centroids, labels: Labels) -> np.ndarray:
    """Return each estimate's outcome (n,).

    It is `TRUE_POSITIVE` if its level is labelled. Otherwise it is `FALSE_POSITIVE` inside the annotated
    region, and `UNKNOWN` outside.
    """
    is_labelled = np.isin(centroids.levels, labels.classes)
    if_unlabelled = np.where(is_annotated(centroids.centers_lps, labels), FALSE_POSITIVE, UNKNOWN)
    return np.where(is_labelled, TRUE_POSITIVE, if_unlabelled)


def best_threshold(confidences: np.ndarray, outcomes: np.ndarray) -> float:
    """Return the κ of least cost, given each estimate's ρ (n,) and its outcome (n,)."""
    distinct = np.unique([0, *confidences, 1])
    thresholds = (distinct[:-1] + distinct[1:]) / 2
    gains_if_kept = np.select([outcomes == TRUE_POSITIVE, outcomes == FALSE_POSITIVE], [_MISS_COST, -1])
    is_kept = confidences > thresholds[:, None]
    return float(thresholds[np.argmax(is_kept @ gains_if_kept)])
