"""Calibrating a model's confidence on held-out patients, through many simulated views of their scans."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from spinemark.cases import Case
from spinemark.cases.calibration_views import random_view
from spinemark.core.labels import Labels
from spinemark.core.observations import Calibration, Observations
from spinemark.core.spine import Spine, Status
from spinemark.errors import ModelError, UsageError
from spinemark.metrics import ScanScore, Verdict, score
from spinemark.networks.model_file import Model
from spinemark.numbering.confidence import CONFIDENCE_FEATURES
from spinemark.numbering.graph import variants_in
from spinemark.numbering.resolving import number_unedited, resolve
from spinemark.pipeline.locator import Locator
from spinemark.pipeline.observing import UNCALIBRATED
from spinemark.training.corpus import Progress, silent

TRIALS = 600
"""The number of trials to aim for at an effort of 1."""
MIN_TRIALS = 100
MIN_PATIENTS = 10
"""Errors cluster by patient. With fewer, a model that fails on one in four would often seem faultless."""
MAX_ERROR_RATE_AMONG_OK = 0.003
"""The fraction of `ok` trials that may have a misnamed vertebra. The count is rounded up."""
_MAX_TRIALS_PER_SCAN = 30
_THRESHOLDS = (0.95, 0.96, 0.97, 0.98, 0.99, 0.995, 0.998, 0.999)
"""The confidence thresholds for `ok` that are tried, in this order."""
_SHRINKAGE = 5.0
"""The strength of the L2 penalty in the logistic regression."""

HeldOutSets = Sequence[tuple[Model, Sequence[Case]]]
"""Models, each with cases that it was not trained on."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A model's observations on one real or simulated scan, with that scan's labels."""

    patient: str
    is_variant: bool
    """The patient has an anatomical variant in the number of vertebrae."""
    observations: Observations
    labels: Labels

    def resolve_and_score(self, calibration: Calibration | None) -> tuple[Spine, ScanScore]:
        """Number the spine under `calibration`, and score it against the labels."""
        doubts = tuple(doubt for doubt in self.observations.doubts if doubt != UNCALIBRATED)
        spine = resolve(replace(self.observations, calibration=calibration, doubts=doubts))
        return spine, score(spine, self.labels)


def calibrate(
    model: Model,
    cases: Sequence[Case],
    *,
    twins: HeldOutSets = (),
    seed: int = 0,
    effort: float = 1.0,
    threshold: float | None = None,
    progress: Progress = silent,
) -> Model:
    """Fit a model's calibration, which turns its evidence into probabilities and decides when to say `ok`.

    Args:
        model: The model to calibrate.
        cases: Cases of patients that it was not trained on.
        twins: Cross-validation models, trained like `model`, each with the cases of its held-out fold.
        seed: Seeds the simulated views.
        effort: Scales the number of trials.
        threshold: The probability that every name must reach for `ok`. By default it is fitted.
        progress: Called after each trial.

    Returns:
        A copy of the model with the calibration.

    Raises:
        ModelError: There are fewer than `MIN_PATIENTS` patients, or the model names no vertebra.
    """
    held_out = [
        (member, [case for case in member_cases if case.labels.vertebrae])
        for member, member_cases in ((model, cases), *twins)
    ]
    all_cases = [case for _, member_cases in held_out for case in member_cases]
    patients = len({case.patient for case in all_cases})
    if patients < MIN_PATIENTS:
        raise ModelError(
            f"There are too few patients to calibrate on: it takes at least {MIN_PATIENTS}, not {patients}."
        )
    total = _trials_per_scan(held_out, effort) * len(all_cases)
    trials = []
    for trial in run_trials(held_out, seed, effort):
        trials.append(trial)
        progress("calibration", len(trials), total)
    return replace(model, calibration=asdict(fit(trials, threshold)))


def check_threshold(threshold: float | None) -> None:
    """Raise `UsageError` for a threshold under which `ok` would mean less than it does for a fitted one."""
    if threshold is not None and not _THRESHOLDS[0] <= threshold <= 1:
        raise UsageError(f"The threshold must be from {_THRESHOLDS[0]} to 1, not {threshold:g}.")


def run_trials(held_out: HeldOutSets, seed: int = 0, effort: float = 1.0) -> Iterator[Trial]:
    """Run each model on each of its cases: first unchanged, and then under random simulated changes."""
    for member, (model, cases) in enumerate(held_out):
        locator = Locator(model=model, segment=False)
        for index, case in enumerate(cases):
            for repeat in range(_trials_per_scan(held_out, effort)):
                view = (
                    random_view(case, np.random.default_rng([seed, member, index, repeat]))
                    if repeat
                    else case
                )
                yield Trial(
                    case.patient,
                    bool(variants_in(case.labels.levels)),
                    locator.locate(view.scan).observations,
                    view.labels,
                )


def fit(trials: Sequence[Trial], threshold: float | None = None) -> Calibration:
    """Fit a logistic regression on the confidence features, and the threshold for `ok` if none is given.

    Raises:
        ModelError: The model names no labelled vertebra in any trial.
    """
    weights, bias = _fit_logistic(*_regression_data(trials))
    named_weights = dict(zip(CONFIDENCE_FEATURES, weights.round(4).tolist(), strict=True))
    without_threshold = Calibration(named_weights, round(bias, 4), 0.0)
    if threshold is None:
        threshold = _lowest_safe_threshold(trials, without_threshold)
    return replace(without_threshold, threshold=threshold)


def _regression_data(trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each scored vertebra: its features, whether its name is right, and its sample weight.

    A scan's weights add up to at most 1, because its names tend to be right or wrong together.
    """
    rows, is_right, sample_weights = [], [], []
    for trial in trials:
        features = number_unedited(trial.observations).features
        _, scan_score = trial.resolve_and_score(None)
        for index, verdict in enumerate(scan_score.verdicts):
            if features and verdict is not Verdict.UNKNOWN:
                rows.append([features[name][index] for name in CONFIDENCE_FEATURES])
                is_right.append(verdict is Verdict.RIGHT)
                sample_weights.append(1 / len(scan_score.verdicts))
    if not rows:
        raise ModelError("The model names no vertebra in these scans, so it cannot be calibrated on them.")
    return np.array(rows), np.array(is_right), np.array(sample_weights)


def _lowest_safe_threshold(trials: Sequence[Trial], calibration: Calibration) -> float:
    """The lowest of `_THRESHOLDS` at which few enough `ok` trials are misnamed, or else 1."""
    # A partial view of a variant spine looks regular, so no threshold can exclude it. Such trials are left
    # out here, and only lower the probabilities in the regression.
    results = (trial.resolve_and_score(calibration) for trial in trials if not trial.is_variant)
    ok_trials = [
        (min(vertebra.probability for vertebra in spine), scan_score.misnamed)
        for spine, scan_score in results
        if spine.status is Status.OK
    ]
    for threshold in _THRESHOLDS:
        errors = [misnamed for probability, misnamed in ok_trials if probability >= threshold]
        if sum(errors) <= np.ceil(MAX_ERROR_RATE_AMONG_OK * len(errors)):
            return threshold
    return 1.0


def _trials_per_scan(held_out: HeldOutSets, effort: float) -> int:
    scans = sum(len(cases) for _, cases in held_out)
    total = max(effort * TRIALS, MIN_TRIALS)
    return int(np.clip(np.ceil(total / scans), 2, _MAX_TRIALS_PER_SCAN))


def _fit_logistic(
    features: np.ndarray, is_right: np.ndarray, sample_weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """The weights and bias of a logistic regression of `is_right`, (n,), on `features`, (n, k).

    Errors are rare, so the weights are bounded to [0, 1] and shrunk towards a prior in which only the
    chain's own probability counts.
    """
    is_chain = np.array([name == "chain" for name in CONFIDENCE_FEATURES])
    means = features.mean(axis=0) * ~is_chain
    design = np.c_[features - means, np.ones(len(features))]
    targets = np.where(is_right, 1, -1)
    prior = np.array([*is_chain, 0], float)
    penalty = _SHRINKAGE * np.array([*[1] * len(CONFIDENCE_FEATURES), 0.1])

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        margins = targets * (design @ parameters)
        loss = penalty @ (parameters - prior) ** 2 / 2 - sample_weights @ log_expit(margins)
        gradient = penalty * (parameters - prior) - (sample_weights * targets * expit(-margins)) @ design
        return loss, gradient

    bounds = [(0, 1)] * len(CONFIDENCE_FEATURES) + [(None, None)]
    parameters = minimize(loss_and_gradient, prior, jac=True, bounds=bounds).x
    weights, centred_bias = parameters[:-1], parameters[-1]
    return weights, float(centred_bias - weights @ means)
