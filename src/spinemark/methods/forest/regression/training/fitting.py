"""Training a model of the regression baseline."""

import itertools
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from spinemark.cases import Case
from spinemark.core.scan import Modality
from spinemark.methods.forest.parameters import Parameters
from spinemark.methods.forest.regression.training.learner import RegressionLearner
from spinemark.methods.forest.regression.training.shape_appearance import fit_shape_appearance
from spinemark.methods.forest.training.batches import grow_batch
from spinemark.methods.forest.training.fitting import check_cases, scale_to_effort
from spinemark.methods.forest.trees import TreeStructure, to_arrays
from spinemark.networks.model_file import Model
from spinemark.networks.roles import FitOptions

_PARAMETERS = Parameters(
    trees=12,
    depth=20,
    min_samples=50,
    pool_features=1000,
    context_mm=130.0,
    box_mm=(8.0, 80.0),
    locality=0.8,
    thresholds=4,
    tree_points=150_000,
    spacing_mm=4.0,
)
"""All ours: the paper says only that the context is long. A leaf for about every 30 points fills 8 MB."""
_TREES_PER_BATCH = 6


def fit(cases: Sequence[Case], options: FitOptions) -> Model:
    """Train the regression forest and the hidden Markov model on labelled CT scans.

    A scan without a labelled vertebra has no regression target, and is skipped.

    Raises:
        UsageError, ModelError: As `check_cases` does.
    """
    summary = check_cases(cases, options)
    parameters = scale_to_effort(_PARAMETERS, options.effort, summary.vertebrae)
    rng = np.random.default_rng(options.seed)
    learner = RegressionLearner(parameters, summary.level_weights)
    batch_starts = range(0, parameters.trees, _TREES_PER_BATCH)
    done = itertools.count(1)
    total_steps = parameters.trees + len(batch_starts) * int(np.count_nonzero(summary.case_weights))
    trees: list[TreeStructure] = []
    for start in batch_starts:
        trees += grow_batch(
            [learner] * min(_TREES_PER_BATCH, parameters.trees - start),
            cases,
            summary.case_weights / summary.case_weights.sum(),
            rng,
            options.threads,
            lambda: options.progress("Growing trees", next(done), total_steps),
            noise_fraction=0,
        )
    arrays = to_arrays({"votes": trees}) | vars(fit_shape_appearance(cases))
    return Model("regression", Modality.CT, arrays, {"votes": asdict(parameters)})
