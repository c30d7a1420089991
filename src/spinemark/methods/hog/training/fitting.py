"""Training a HOG model: a latent SVM for each part, Platt scaling of its scores, and the pairwise term."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from spinemark.cases import Case
from spinemark.core.anatomy import LUMBAR
from spinemark.core.scan import Modality
from spinemark.core.threads import thread_map
from spinemark.errors import LabelError, UsageError
from spinemark.methods.hog.features import FEATURES
from spinemark.methods.hog.parameters import Parameters, Part
from spinemark.methods.hog.search import PartDetector
from spinemark.methods.hog.stack import SagittalStack
from spinemark.methods.hog.training.labelled_boxes import LabelledBoxes
from spinemark.methods.hog.training.links import fit_links
from spinemark.methods.hog.training.mining import Examples, Miner
from spinemark.networks.model_file import Model
from spinemark.networks.roles import FitOptions

Result = TypeVar("Result")

_SLICES_PER_ROUND = 64
"""How many slices' worth of planes a round searches for hard negatives, over all the scans."""
_MAX_CALIBRATION_SCANS = 100
_MIN_BOXES_FROM_MASKS = 50
"""With so many boxes from masks, the first body SVM is trained on those alone."""
_MAX_EXAMPLES_PER_CLASS = 8000
_EASY_NEGATIVE_SCORE = -1.1
"""A negative that scores no higher is beyond the SVM's margin of −1, and is dropped after the round."""


def fit(cases: Sequence[Case], options: FitOptions) -> Model:
    """Train a HOG model.

    Args:
        cases: Labelled sagittal MR scans. Only the lumbar ones are used.
        options: The effort scales the rounds of mining and the search for negatives.

    Raises:
        UsageError: The options ask for fine-tuning.
        LabelError: No scan has L4 and L5 labelled, or a part has no positives or no negatives.
    """
    if options.start_from is not None:
        raise UsageError("hog cannot start from another model: it is always trained from scratch.")
    parameters = Parameters()
    # Cervical and thoracic scans would teach this lumbar method bodies of another shape.
    cases = [
        case
        for case in cases
        if not set(case.labels.levels).isdisjoint(LUMBAR) and "C7" not in case.labels.levels
    ]
    initial = [LabelledBoxes.from_labels(case.labels, np.eye(3), parameters) for case in cases]
    ends_in_sacrum = [end for labelled in initial for end in labelled.pair_ends_in_sacrum]
    if all(ends_in_sacrum) or not any(ends_in_sacrum):  # Each of the two links needs a pair.
        raise LabelError(
            "hog learns the sacrum from the end of the lumbar spine: label L4 and L5 in some scans."
        )
    case_indices = [n for n, labelled in enumerate(initial) if len(labelled.boxes)]
    has_enough_masks = sum(labelled.from_mask.sum() for labelled in initial) >= _MIN_BOXES_FROM_MASKS

    arrays: dict[str, np.ndarray] = {}
    latent = {}
    with threadpool_limits(1):
        for part, masks_only in (parameters.body, has_enough_masks), (parameters.sacrum, False):
            trainer = _PartTrainer(cases, case_indices, options, parameters, part)
            detector, latent[part.name] = trainer.train(masks_only)
            arrays |= detector.to_arrays()
            arrays[f"{part.name}_odds"] = trainer.platt_scaling(detector)
            arrays[f"{part.name}_drift"] = _median_drift(latent[part.name], trainer.for_sacrum)
    arrays |= fit_links(latent["body"], latent["sacrum"])
    return Model("hog", Modality.MR, arrays, asdict(parameters))


@dataclass(frozen=True)
class _PartTrainer:
    """Trains one part's detector on the cases at `case_indices`."""

    cases: Sequence[Case]
    case_indices: list[int]
    options: FitOptions
    parameters: Parameters
    part: Part

    @property
    def for_sacrum(self) -> bool:
        return self.part is self.parameters.sacrum

    def train(self, masks_only: bool) -> tuple[PartDetector, list[LabelledBoxes]]:
        """Return the detector, and each scan's boxes after this part's last latent step."""
        rounds = max(2, round(self.parameters.rounds * self.options.effort**0.5))
        search_fraction = min(1.0, _SLICES_PER_ROUND * self.options.effort / len(self.case_indices))
        initial = self._map_scans(
            "initial examples", 0, lambda miner: miner.initial_examples(self.part, masks_only)
        )
        cache = Examples.concatenate(initial)
        detector = self._fit_svms(cache)

        def mine(miner: Miner) -> tuple[LabelledBoxes, Examples]:
            positives = miner.latent_positives(detector)
            labelled = miner.labelled.with_boxes(miner.is_positive, positives)
            return labelled, miner.mine(detector, positives, search_fraction)

        # A round learns from its own positives, the last round's, and every negative that is still hard.
        for number in range(1, rounds + 1):
            latent, mined = zip(*self._map_scans(f"round {number} of {rounds}", number, mine), strict=True)
            new = Examples.concatenate(mined)
            examples = Examples.concatenate([cache, new])
            detector = self._fit_svms(examples)
            cache = Examples(new.positives, _hard_negatives(examples, detector))
        return detector, list(latent)

    def platt_scaling(self, detector: PartDetector) -> np.ndarray:
        """Fit the slope and intercept (2,) from a score to log odds, on new augmentations of the scans."""
        stride = math.ceil(len(self.case_indices) / _MAX_CALIBRATION_SCANS)
        subset = replace(self, case_indices=self.case_indices[::stride])
        samples = subset._map_scans("log odds", 0, lambda miner: miner.calibration_samples(detector))
        # One sample at each of the SVM's margins gives both classes, which a few scans may not.
        scores, is_true = np.vstack([*samples, [1, 1], [-1, 0]]).T
        logistic = LogisticRegression(C=30).fit(scores[:, None], is_true)
        return np.append(logistic.coef_, logistic.intercept_)

    def _map_scans(self, stage: str, round_number: int, work: Callable[[Miner], Result]) -> list[Result]:
        """Apply `work` to every scan. Each has its own random stream, so that threads change nothing."""

        def on_case(n: int) -> Result:
            case = self.cases[n]
            stack = SagittalStack.from_scan(case.scan)
            labelled = LabelledBoxes.from_labels(case.labels, stack.axes, self.parameters)
            rng = np.random.default_rng([self.options.seed, round_number, n])
            return work(Miner(stack, labelled, self.for_sacrum, rng))

        results: list[Result] = []
        batch_size, total = 4 * self.options.threads, len(self.case_indices)
        for start in range(0, total, batch_size):
            results += thread_map(
                on_case, self.case_indices[start : start + batch_size], self.options.threads
            )
            self.options.progress(f"The {self.part.name} detector: {stage}", len(results), total)
        return results

    def _fit_svms(self, examples: Examples) -> PartDetector:
        """Fit an SVM for each template, one at a time: liblinear's threads share one random generator."""
        templates, biases = [], []
        rng = np.random.default_rng(self.options.seed)
        for all_positives, all_negatives in zip(examples.positives, examples.negatives, strict=True):
            positives = rng.permutation(all_positives)[:_MAX_EXAMPLES_PER_CLASS]
            negatives = rng.permutation(all_negatives)[:_MAX_EXAMPLES_PER_CLASS]
            if not len(positives) or not len(negatives):
                raise LabelError(
                    f"No scan shows a {self.part.name} and its surroundings, so hog cannot learn one."
                )
            # Centring the features keeps the bias small, which matters because liblinear regularises it.
            mean = negatives.mean(axis=0)
            features = np.concatenate([positives, negatives]) - mean
            is_positive = np.arange(len(features)) < len(positives)
            svm = LinearSVC(C=self.parameters.svm_cost, loss="hinge", tol=0.1, random_state=self.options.seed)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                svm.fit(features, is_positive)
            templates.append(svm.coef_.astype(np.float32).reshape(self.part.rows, -1, FEATURES))
            biases.append(svm.intercept_[0] - svm.coef_[0] @ mean)
        return PartDetector(self.parameters, self.part, templates, np.array(biases))


def _hard_negatives(examples: Examples, detector: PartDetector) -> list[np.ndarray]:
    """Return, for each template, the negatives that it does not yet reject by a margin."""
    return [
        features[features @ template.ravel() + bias > _EASY_NEGATIVE_SCORE]
        for features, template, bias in zip(
            examples.negatives, detector.templates, detector.biases, strict=True
        )
    ]


def _median_drift(latent: list[LabelledBoxes], for_sacrum: bool) -> np.ndarray:
    """Return how far (2,) the latent step moved a part's boxes. Only those from masks count, if any are."""
    drifts = np.concatenate([each.drifts()[each.is_sacrum == for_sacrum] for each in latent])
    from_mask = np.concatenate([each.from_mask[each.is_sacrum == for_sacrum] for each in latent])
    return np.median(drifts[from_mask] if from_mask.any() else drifts, axis=0)
