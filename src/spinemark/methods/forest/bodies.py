"""Candidate vertebral bodies: modes of the body forest, with level evidence from the level forest."""

import itertools

import numpy as np

from spinemark.core.candidates import CERTAIN, Candidates
from spinemark.methods.forest.bandwidths import level_gaps_mm
from spinemark.methods.forest.centroids import mean_shift
from spinemark.methods.forest.search import CASCADE_TO_2_MM, probability_map
from spinemark.methods.forest.trees import Forest, ForestEvaluator

MAX_CANDIDATES = 80
_MAX_SEEDS = 300
_MIN_SEED_PROBABILITY = 0.25
_MIN_SEED_DISTANCE_MM = 8.0
_KERNEL_WIDTH_PER_GAP = 0.19
"""The square root of the mean shift bandwidth, as a fraction of the distance between neighbouring levels."""
_SUPPRESSION_RADIUS_PER_GAP = 0.4
"""A mode suppresses weaker ones within this fraction of the same distance."""
_LOG_ODDS_PER_LOG_SCORE = 5.5
_LEVEL_FOREST_WEIGHT = 0.3
"""The level forest's weight in a candidate's score. It detects the sacrum better than the body forest."""
_PROBABILITY_FLOOR = 0.01
"""Added to the level forest's probabilities, so that what no tree voted for stays possible."""
_EVIDENCE_WEIGHT = 0.6
"""Level evidence is weighted down because the errors of neighbouring vertebrae are correlated."""
_CENTER_ONLY_MM = np.zeros((1, 3))
_NEIGHBOURHOOD_MM = np.array(list(itertools.product((-8, -4, 0, 4, 8), (-8, -4, 0, 4, 8), (-4, 0, 4))))
"""The offsets from a centre over which the level posterior is averaged."""


def find_bodies(
    evaluator: ForestEvaluator, body_forest: Forest, level_forest: Forest, score_at_even_odds: float
) -> Candidates:
    """Find the most likely vertebral bodies.

    Args:
        evaluator: The scan, prepared for the trees of both forests.
        body_forest: The two-class forest, which localises the centres.
        level_forest: The paper's forest, which classifies levels.
        score_at_even_odds: The score at which a candidate is as likely to be a vertebra as not.

    Returns:
        At most `MAX_CANDIDATES` candidates, superior to inferior.
    """

    def mean_level_posterior(centers_lps: np.ndarray, offsets_mm: np.ndarray) -> np.ndarray:
        voxels = evaluator.grid.nearest_voxels((centers_lps[:, None] + offsets_mm).reshape(-1, 3))
        posterior = evaluator.posterior(level_forest, voxels)
        return posterior.reshape(-1, len(offsets_mm), posterior.shape[1]).mean(axis=1)

    body_map = probability_map(evaluator, body_forest, CASCADE_TO_2_MM)
    points_lps = body_map.points_lps
    probabilities = body_map.probabilities[:, 0].copy()
    seeds = _choose_seeds(points_lps, probabilities)

    # The kernel follows the size of the vertebra, which the expected level at the seed gives.
    gaps_mm = _given_a_vertebra(mean_level_posterior(seeds, _CENTER_ONLY_MM)) @ level_gaps_mm()
    bandwidths_mm2 = (_KERNEL_WIDTH_PER_GAP * gaps_mm) ** 2
    modes, densities = mean_shift(seeds, points_lps, probabilities, bandwidths_mm2)
    body_scores = body_map.mean_probabilities(densities, bandwidths_mm2)

    kept = non_maximum_suppression(modes, body_scores, _SUPPRESSION_RADIUS_PER_GAP * gaps_mm, MAX_CANDIDATES)
    kept = kept[np.argsort(-modes[kept, 2], kind="stable")]
    level_posterior = mean_level_posterior(modes[kept], _NEIGHBOURHOOD_MM)

    # The score is a weighted geometric mean of the two forests' probabilities of any vertebra.
    level_scores = level_posterior.sum(axis=1) + _PROBABILITY_FLOOR
    scores = body_scores[kept] ** (1 - _LEVEL_FOREST_WEIGHT) * level_scores**_LEVEL_FOREST_WEIGHT
    log_odds = _LOG_ODDS_PER_LOG_SCORE * np.log(scores / score_at_even_odds)
    return Candidates(
        centers_lps=modes[kept],
        presence=np.clip(log_odds, -CERTAIN, CERTAIN),
        level_evidence=_EVIDENCE_WEIGHT * np.log(_given_a_vertebra(level_posterior)),
    )


def non_maximum_suppression(
    points: np.ndarray, scores: np.ndarray, radii_mm: np.ndarray, max_count: int
) -> np.ndarray:
    """Greedily keep the best points, none within the radius of a better one.

    Args:
        points: (n, 3) in mm.
        scores: (n,).
        radii_mm: (n,) the distance within which each point suppresses others.
        max_count: The most points to keep.

    Returns:
        The indices of the points kept, best first.
    """
    remaining = np.argsort(-scores, kind="stable")
    kept: list[int] = []
    while len(remaining) and len(kept) < max_count:
        best = remaining[0]
        kept.append(best)
        distances_mm2 = ((points[remaining] - points[best]) ** 2).sum(axis=1)
        remaining = remaining[distances_mm2 > radii_mm[best] ** 2]
    return np.array(kept, int)


def _choose_seeds(points_lps: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return well-separated, probable points (m, 3) from which to start mean shift."""
    likely = np.flatnonzero(probabilities >= _MIN_SEED_PROBABILITY)
    radii_mm = np.full(len(likely), _MIN_SEED_DISTANCE_MM)
    kept = non_maximum_suppression(points_lps[likely], probabilities[likely], radii_mm, _MAX_SEEDS)
    return points_lps[likely[kept]]


def _given_a_vertebra(level_posterior: np.ndarray) -> np.ndarray:
    """Condition a posterior (n, 26) on there being a vertebra, so that each row sums to 1."""
    smoothed = level_posterior + _PROBABILITY_FLOOR
    return smoothed / smoothed.sum(axis=1, keepdims=True)
