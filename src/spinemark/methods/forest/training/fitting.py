"""Training a forest model. Each batch of trees holds out one fold of the patients, on which κ is learnt."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from spinemark.cases import Case
from spinemark.core.scan import Modality
from spinemark.errors import ModelError, UsageError
from spinemark.methods.forest.parameters import FORESTS, Parameters
from spinemark.methods.forest.training.balance import level_weights
from spinemark.methods.forest.training.batches import grow_batch
from spinemark.methods.forest.training.classification import ClassificationLearner
from spinemark.methods.forest.training.kappa import cross_validate_kappa
from spinemark.methods.forest.trees import Forest, TreeStructure, to_arrays
from spinemark.networks.model_file import Model
from spinemark.networks.roles import FitOptions

_FOLDS = 5
_LEVEL_TREES_PER_BATCH = 4
"""It bounds the memory, most of which goes to the feature tables of one batch."""
_MIN_POINTS_PER_TREE = 3000
_MAX_POINTS_PER_VERTEBRA = 3000
_SCORE_AT_EVEN_ODDS = 0.13
"""For `bodies.find_bodies`, by cross-validation. Higher, it loses the sacrum and bodies of low density."""


class CaseSummary(NamedTuple):
    """What training needs to know about the cases before it samples them."""

    patients: list[str]
    vertebrae: int
    """The number of labelled vertebrae inside their scans."""
    level_weights: np.ndarray
    """(26,) the weight of one vertebra of each level."""
    case_weights: np.ndarray
    """(cases,) the total weight of each scan's vertebrae."""
    is_complete: np.ndarray
    """(cases,) whether every vertebra in the scan is labelled."""


def fit(cases: Sequence[Case], options: FitOptions) -> Model:
    """Train the level forest, the body forest and κ on labelled CT scans.

    Raises:
        UsageError, ModelError: As `check_cases` does.
    """
    summary = check_cases(cases, options)
    # A scan that is known to have no vertebra weighs as much as one.
    case_weights = np.maximum(summary.case_weights, summary.is_complete)
    parameters = {
        name: scale_to_effort(each, options.effort, summary.vertebrae) for name, each in FORESTS.items()
    }
    rng = np.random.default_rng(options.seed)
    case_folds = _folds_by_patient(summary.patients, rng)
    batches = _FOLDS * math.ceil(parameters["levels"].trees / (_FOLDS * _LEVEL_TREES_PER_BATCH))
    fractions = [_case_fractions(case_weights, case_folds != batch % _FOLDS) for batch in range(batches)]

    done = itertools.count(1)
    total_steps = int(np.count_nonzero(fractions)) + sum(each.trees for each in parameters.values())
    trees: dict[str, list[TreeStructure]] = {name: [] for name in parameters}
    level_trees_by_fold: list[list[TreeStructure]] = [[] for _ in range(_FOLDS)]
    for batch in range(batches):
        # Each forest's trees are dealt to the batches in turn.
        names = [name for name, each in parameters.items() for _ in range(batch, each.trees, batches)]
        grown = grow_batch(
            [ClassificationLearner(parameters[name], summary.level_weights) for name in names],
            cases,
            fractions[batch],
            rng,
            options.threads,
            lambda: options.progress("Growing trees", next(done), total_steps),
        )
        for name, tree in zip(names, grown, strict=True):
            trees[name].append(tree)
            if name == "levels":
                level_trees_by_fold[batch % _FOLDS].append(tree)

    held_out_forests = [Forest(parameters["levels"], level_trees_by_fold[fold]) for fold in case_folds]
    kappa = cross_validate_kappa(cases, held_out_forests, rng, options)
    thresholds = {"kappa": kappa, "score_at_even_odds": _SCORE_AT_EVEN_ODDS}
    settings = {name: asdict(each) for name, each in parameters.items()} | thresholds
    return Model("forest", Modality.CT, to_arrays(trees), settings)


def scale_to_effort(parameters: Parameters, effort: float, vertebrae: int) -> Parameters:
    """Scale a forest's total number of training points by the effort.

    Args:
        parameters: The forest at an effort of 1.
        effort: Below 1 gives fewer trees with fewer points. Above 1 gives more trees, in the same memory.
        vertebrae: The number of labelled vertebrae, which caps the points of a tree.
    """
    trees = max(_FOLDS, round(parameters.trees * max(effort, math.sqrt(effort))))
    points = parameters.tree_points * effort * parameters.trees / trees
    points = min(points, _MAX_POINTS_PER_VERTEBRA * vertebrae)
    return replace(parameters, trees=trees, tree_points=max(_MIN_POINTS_PER_TREE, round(points)))


def check_cases(cases: Sequence[Case], options: FitOptions) -> CaseSummary:
    """Check that a forest can be trained on the cases, and summarise them.

    Raises:
        UsageError: The options ask for fine-tuning.
        ModelError: A scan is not CT, a scan's labels all lie outside it, or no vertebra is labelled.
    """
    if options.start_from is not None:
        raise UsageError("A forest cannot start from another model: train it from scratch on all the scans.")
    patients, case_levels, is_complete = [], [], []
    for case in cases:
        if case.scan.modality is not Modality.CT:
            raise ModelError(f"The forest is trained on CT, but {case.name} is {case.scan.modality}.")
        inside = case.scan.grid.contains(case.labels.centers_lps)
        if case.labels.vertebrae and not inside.any():
            raise ModelError(f"None of the labelled vertebrae of {case.name} lies in its scan.")
        patients.append(case.patient)
        case_levels.append(case.labels.classes[inside])
        is_complete.append(case.labels.complete)
    vertebrae = sum(map(len, case_levels))
    if not vertebrae:
        raise ModelError("Training the forest needs at least one scan with a labelled vertebra.")
    weights = level_weights(case_levels)
    case_weights = np.array([weights[levels].sum() for levels in case_levels])
    return CaseSummary(patients, vertebrae, weights, case_weights, np.array(is_complete))


def _folds_by_patient(patients: Sequence[str], rng: np.random.Generator) -> np.ndarray:
    """Return each case's fold. All cases of a patient share one."""
    names, patient_indices = np.unique(patients, return_inverse=True)
    return rng.permutation(len(names))[patient_indices] % _FOLDS


def _case_fractions(weights: np.ndarray, in_training: np.ndarray) -> np.ndarray:
    """Return each case's fraction of a batch's points. If nothing else is left, no case is held out."""
    if weights[in_training].any():
        weights = weights * in_training
    return weights / weights.sum()
