"""The two detectors that run a forest model: `forest` and `forest-paper`."""

import numpy as np

from spinemark.core.candidates import Candidates
from spinemark.core.scan import Scan
from spinemark.geometry.resampling import upright
from spinemark.methods.forest import removal
from spinemark.methods.forest.bandwidths import level_bandwidths_mm2
from spinemark.methods.forest.bodies import find_bodies
from spinemark.methods.forest.centroids import estimate_centroids
from spinemark.methods.forest.parameters import SPACING_MM
from spinemark.methods.forest.search import probability_map
from spinemark.methods.forest.trees import Forest, ForestEvaluator, reporting_damaged_model
from spinemark.networks.model_file import Model

_MIN_MEAN_PROBABILITY = 0.05
"""The best estimate needs this. ρ is relative to that estimate, so alone it finds a spine in any image."""
_UNSTATED_SCORE_AT_EVEN_ODDS = 0.19
"""Model files from before 0.3.0 do not state theirs. They were calibrated with this one."""


class ForestDetector:
    """A `Detector` that finds candidate vertebral bodies, and leaves their names to the numbering chain."""

    def __init__(self, model: Model, threads: int) -> None:
        self._body_forest = Forest.from_model(model, "bodies")
        self._level_forest = Forest.from_model(model, "levels")
        with reporting_damaged_model():
            self._score_at_even_odds = float(
                model.settings.get("score_at_even_odds", _UNSTATED_SCORE_AT_EVEN_ODDS)
            )
        self._threads = threads

    def detect(self, scan: Scan) -> Candidates:
        """Return the candidates in a CT, with presence and level evidence."""
        trees = [*self._body_forest.trees, *self._level_forest.trees]
        evaluator = ForestEvaluator(upright(scan, SPACING_MM), trees, self._threads)
        return find_bodies(evaluator, self._body_forest, self._level_forest, self._score_at_even_odds)


class PaperDetector:
    """A `Detector` as published: one centroid for each level by mean shift, then false positive removal."""

    def __init__(self, model: Model, threads: int) -> None:
        self._forest = Forest.from_model(model, "levels")
        with reporting_damaged_model():
            self._kappa = float(model.settings["kappa"])
        self._threads = threads

    def detect(self, scan: Scan) -> Candidates:
        """Return the named centroids in a CT. Levels are placed independently, so two can share a body."""
        evaluator = ForestEvaluator(upright(scan, SPACING_MM), self._forest.trees, self._threads)
        level_map = probability_map(evaluator, self._forest)
        centroids = estimate_centroids(level_map, self._forest.parameters, self._threads)
        bandwidths_mm2 = level_bandwidths_mm2(self._forest.parameters)[centroids.levels]
        mean_probabilities = level_map.mean_probabilities(centroids.densities, bandwidths_mm2)
        if mean_probabilities.max(initial=0) < _MIN_MEAN_PROBABILITY:
            return Candidates.none()
        confidence = removal.confidence(centroids)
        kept = confidence > self._kappa
        presence = np.log(confidence[kept] / self._kappa)
        return Candidates.named(centroids.levels[kept], centroids.centers_lps[kept], presence)
