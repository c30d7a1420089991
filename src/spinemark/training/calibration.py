"""Calibrating a model on patients that it has not seen, through many crops and corruptions of their scans."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from spinemark.cases import Case
from spinemark.cases.augment import augmented
from spinemark.cases.stress import STRESSES
from spinemark.errors import ModelError
from spinemark.labels import Labels
from spinemark.locator import Locator
from spinemark.metrics import ScanScore, Verdict, score
from spinemark.model import Model
from spinemark.numbering.calibration import Calibration
from spinemark.numbering.count import SIGNS, Count
from spinemark.numbering.naming import describe
from spinemark.scan import Modality
from spinemark.spine import Spine, Status
from spinemark.training.corpus import Progress, silent

TRIALS = 360
FEWEST_PATIENTS = 2
ERRORS_ALLOWED_AMONG_OK = 0.005
"""Half the 1% that `ok` promises, because the threshold is chosen on these very trials."""
_THRESHOLDS = (0.95, 0.96, 0.97, 0.98, 0.99, 0.995, 0.998, 0.999)
_SHRINKAGE = 5.0


@dataclass(frozen=True, eq=False)
class Trial:
    """One made scan, counted but not yet calibrated."""

    patient: str
    kind: str
    blank: Spine
    counted: Count | None
    labels: Labels

    def judged(self, calibration: Calibration | None) -> tuple[Spine, ScanScore]:
        spine = describe(self.blank, self.counted, calibration)
        return spine, score(spine, self.labels)


def calibrate(
    model: Model,
    cases: Sequence[Case],
    *,
    seed: int = 0,
    effort: float = 1.0,
    progress: Progress = silent,
) -> Model:
    """The model with a calibration. The cases must be of patients that it was not trained on."""
    if len({case.patient for case in cases}) < FEWEST_PATIENTS:
        raise ModelError(f"Calibration needs the scans of at least {FEWEST_PATIENTS} patients.")
    trials, total = [], len(cases) * _rounds(cases, effort)
    for trial in run_trials(model, cases, seed, effort):
        trials.append(trial)
        progress("calibration", len(trials), total)
    return replace(model, calibration=asdict(fit(trials)))


def run_trials(model: Model, cases: Sequence[Case], seed: int = 0, effort: float = 1.0) -> Iterator[Trial]:
    """Each case as it is, then in turns under a random mix of changes and, for CT, one kind of stress."""
    locator = Locator(model=model)
    for index, case in enumerate(cases):
        stresses = list(STRESSES.items()) if case.scan.modality is Modality.CT else []
        makers = [("plain", lambda case, rng: case), *(stresses + [("mixed", augmented)] * 6) * TRIALS]
        for turn, (kind, make) in enumerate(makers[: _rounds(cases, effort)]):
            made = make(case, np.random.default_rng([seed, index, turn]))
            blank = Spine.blank(made.scan, locator.method, model.digest)
            yield Trial(case.patient, kind, blank, locator.count(made.scan), made.labels)


def fit(trials: Sequence[Trial]) -> Calibration:
    """A logistic regression on the signs, then the lowest threshold that keeps `ok` scans right."""
    rows = [
        (signs, verdict is Verdict.RIGHT, 1 / len(trial.counted.names))
        for trial in trials
        if trial.counted
        for signs, verdict in zip(trial.counted.signs(), trial.judged(None)[1].verdicts, strict=True)
        if verdict in (Verdict.RIGHT, Verdict.MISNAMED)
    ]
    if not rows:
        raise ModelError("The model names no vertebra in these scans, so it cannot be calibrated on them.")
    weights, bias = _regress(*(np.array(column) for column in zip(*rows, strict=True)))
    for threshold in _THRESHOLDS:
        calibration = Calibration(
            dict(zip(SIGNS, weights.round(4).tolist(), strict=True)), round(bias, 4), threshold
        )
        passed = [
            result
            for _, result in (trial.judged(calibration) for trial in trials)
            if result.status is Status.OK
        ]
        if sum(result.misnamed for result in passed) <= ERRORS_ALLOWED_AMONG_OK * len(passed):
            return calibration
    return replace(calibration, threshold=1.0)


def _rounds(cases: Sequence[Case], effort: float) -> int:
    return min(max(2, round(effort * TRIALS / len(cases))), round(effort * 30) + 2)


def _regress(signs: np.ndarray, right: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights and bias. Each scan has one vote, since its names are right or wrong together.

    Errors are few, so the fit is drawn towards the chain's own word, and weights lie between 0 and 1.
    """
    means = signs.mean(axis=0) * [sign != "chain" for sign in SIGNS]
    design, sides = np.c_[signs - means, np.ones(len(signs))], np.where(right, 1, -1)
    start = np.array([*(sign == "chain" for sign in SIGNS), 0], float)
    pull = _SHRINKAGE * np.array([*[1] * len(SIGNS), 0.1])

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        margins = sides * (design @ values)
        gradient = pull * (values - start) - (shares * sides * expit(-margins)) @ design
        return pull @ (values - start) ** 2 / 2 - shares @ log_expit(margins), gradient

    values = minimize(cost, start, jac=True, bounds=[(0, 1)] * len(SIGNS) + [(None, None)]).x
    return values[:-1], float(values[-1] - values[:-1] @ means)
