"""The detector of the regression baseline."""

from dataclasses import fields

import numpy as np

from spinemark.core.candidates import CERTAIN, Candidates
from spinemark.core.scan import Scan
from spinemark.geometry.resampling import coarsened, upright
from spinemark.methods.forest.regression.refinement import PATCH_SPACING_MM, ShapeAppearanceModel
from spinemark.methods.forest.regression.voting import RegressionTree, predict_centers
from spinemark.methods.forest.trees import Forest, reporting_damaged_model
from spinemark.networks.model_file import Model

_MIN_BEST_CORRELATION = 0.2
"""Every point votes, so noise would hold a spine. Its best level matches its template by up to 0.16."""
_ANATOMY_SCALE_MM, _MIN_ANATOMY_STD_HU = 20.0, 40.0
"""A prone or rotated patient may match no better. But averaged over 20 mm, even strong noise is flatter."""
_MAX_OUTSIDE_MM = 15.0
"""A level that is predicted up to this far outside the image may still be refined into it."""


class RegressionDetector:
    """A `Detector` that names each level itself, without the numbering chain."""

    def __init__(self, model: Model, threads: int) -> None:
        self._forest = Forest.from_model(model, "votes", RegressionTree)
        with reporting_damaged_model():
            arrays = [model.arrays[field.name] for field in fields(ShapeAppearanceModel)]
            self._hmm = ShapeAppearanceModel(*arrays)
            if not self._hmm.is_valid():
                raise ValueError("The templates are not those of 26 levels.")
        self._threads = threads

    def detect(self, scan: Scan) -> Candidates:
        """Return the named centres that lie inside a CT."""
        scan = coarsened(scan, PATCH_SPACING_MM)
        volume = upright(scan, self._forest.parameters.spacing_mm)
        predicted_lps = predict_centers(volume, self._forest.trees, self._threads)
        if predicted_lps is None:
            return Candidates.none()
        near_image = np.flatnonzero(scan.grid.depth_mm(predicted_lps).min(axis=1) > -_MAX_OUTSIDE_MM)
        if not len(near_image):
            return Candidates.none()
        levels = range(near_image[0], near_image[-1] + 1)
        centers_lps, correlations = self._hmm.refine(scan, levels, predicted_lps)
        inside = scan.grid.contains(centers_lps)
        if correlations[inside].max(initial=0) < _MIN_BEST_CORRELATION and _is_featureless(volume):
            return Candidates.none()
        presence = CERTAIN / 2 * correlations[inside]
        return Candidates.named(np.array(levels)[inside], centers_lps[inside], presence)


def _is_featureless(volume: Scan) -> bool:
    return bool(coarsened(volume, _ANATOMY_SCALE_MM).voxels.std() < _MIN_ANATOMY_STD_HU)
