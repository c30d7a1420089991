"""The forest as a detector: for the chain, or with the paper's own choice of centres."""

import numpy as np

from spinemark.anatomy import REGULAR_LEVELS
from spinemark.candidates import Candidates
from spinemark.errors import ModelError
from spinemark.methods.forest import removal
from spinemark.methods.forest.bodies import find_bodies
from spinemark.methods.forest.centroids import estimate_centroids
from spinemark.methods.forest.parameters import SPACING_MM
from spinemark.methods.forest.search import probability_map
from spinemark.methods.forest.trees import Classifier, Forest
from spinemark.model import Model
from spinemark.numbering.choice import holds_a_spine
from spinemark.resampling import upright
from spinemark.scan import Scan


class ForestDetector:
    """Finds bodies, and leaves their names to the chain."""

    def __init__(self, model: Model, threads: int) -> None:
        try:
            self._bodies, self._levels = Forest.of(model, "bodies"), Forest.of(model, "levels")
            self._kappa = float(model.settings["kappa"])
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise ModelError("The forest model is damaged, or of another version: train it again.") from error
        self._threads = threads

    def detect(self, scan: Scan) -> Candidates:
        classifier = Classifier(upright(scan, SPACING_MM), [self._bodies, self._levels], self._threads)
        return self._choose(classifier, Candidates(*find_bodies(classifier, self._bodies, self._levels)))

    def _choose(self, classifier: Classifier, bodies: Candidates) -> Candidates:
        return bodies


class PaperDetector(ForestDetector):
    """One centre a level by mean shift, then false positive removal. Two names can share a body."""

    def _choose(self, classifier: Classifier, bodies: Candidates) -> Candidates:
        # ρ is relative to the scan's best estimate, so the paper alone would find a spine in anything.
        if not holds_a_spine(bodies):
            return Candidates.none()
        found = probability_map(classifier, self._levels)
        centroids = estimate_centroids(found, self._levels.parameters, self._threads)
        confidence = removal.confidence(centroids)
        kept = confidence > self._kappa
        levels = centroids.levels[kept]
        return Candidates(
            centroids.centers_lps[kept],
            np.log(confidence[kept] / self._kappa),
            np.eye(len(REGULAR_LEVELS))[levels],
            names=tuple(REGULAR_LEVELS[level] for level in levels),
        )
