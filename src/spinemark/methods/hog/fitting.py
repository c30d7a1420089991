"""Latent SVM training of the two detectors, then of their log odds and of the costs between neighbours."""

from __future__ import annotations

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
from spinemark.errors import LabelError, UsageError
from spinemark.methods import FitOptions
from spinemark.methods.hog.examples import Column
from spinemark.methods.hog.features import FEATURES
from spinemark.methods.hog.links import fit_link, relations
from spinemark.methods.hog.mining import NEAR_MISS_HEIGHTS, Examples, Miner
from spinemark.methods.hog.parameters import Parameters, Part
from spinemark.methods.hog.search import Search
from spinemark.methods.hog.stack import Stack, apart
from spinemark.methods.kernels import in_threads
from spinemark.model import Model
from spinemark.scan import Modality

Result = TypeVar("Result")

_SLICES_PER_ROUND = 64
"""How many whole slices' worth of planes are searched for hard negatives, over all the scans."""
_ENOUGH_DRAWN = 50
_MOST_EXAMPLES = 8000
_EASY_SCORE = -1.1
_SCANS_FOR_ODDS = 80


def fit(cases: Sequence[Case], options: FitOptions, parameters: Parameters | None = None) -> Model:
    if options.start_from is not None:
        raise UsageError("hog cannot start from another model: it is always trained afresh.")
    parameters = parameters or Parameters()
    arrays, latent = {}, []
    with threadpool_limits(1):
        for part in parameters.parts:
            trainer = _Trainer([case for case in cases if case.labels.vertebrae], options, parameters, part)
            search, boxes = trainer.train()
            arrays |= search.arrays | {f"{part.name}_odds": trainer.odds(search)}
            latent.append(boxes)
    return Model("hog", Modality.MR, arrays | _links(*latent), asdict(parameters))


@dataclass(frozen=True)
class _Trainer:
    cases: Sequence[Case]
    options: FitOptions
    parameters: Parameters
    part: Part

    def train(self) -> tuple[Search, list[Column]]:
        """The part's templates, and each scan's column with this part's boxes where they settled."""
        drawn = sum(each.corners_lps is not None for case in self.cases for each in case.labels.vertebrae)
        drawn_only = self.part is self.parameters.body and drawn >= _ENOUGH_DRAWN
        examples = self._each("first examples", 0, lambda miner: miner.first_examples(self.part, drawn_only))
        search, kept = self._solved(examples)
        rounds = max(2, round(self.parameters.rounds * self.options.effort**0.5))
        share = min(1.0, _SLICES_PER_ROUND * self.options.effort / len(self.cases))

        def mine(miner: Miner) -> tuple[Column, list[Examples]]:
            boxes = miner.column.boxes.copy()
            boxes[miner.wanted] = miner.settled(search)
            return replace(miner.column, boxes=boxes), miner.mined_examples(
                search, boxes[miner.wanted], share
            )

        for number in range(1, rounds + 1):
            mined = self._each(f"round {number} of {rounds}", number, mine)
            search, kept = self._solved([kept, *(each for _, found in mined for each in found)])
        return search, [column for column, _ in mined]

    def odds(self, search: Search) -> np.ndarray:
        """Platt's slope and intercept, from a score to log odds, on scans in disguises not yet seen."""

        def judge(miner: Miner) -> np.ndarray:
            stack, wanted = miner.disguised(), miner.column.boxes[miner.wanted]
            planes = search.planes(stack)
            boxes, scores = search.find(
                stack, planes[planes[:, 0] == stack.lefts_mm[len(stack.images) // 2]], 20
            )
            true = (apart(boxes, wanted) <= NEAR_MISS_HEIGHTS).any(axis=1)
            known = true | miner.column.is_background(boxes, miner.of_sacrum, NEAR_MISS_HEIGHTS)
            return np.column_stack([scores, true])[known]

        some = replace(self, cases=self.cases[:: -(-len(self.cases) // _SCANS_FOR_ODDS)])
        # The SVM's two margins stand in where a few scans give only one class.
        judged = np.vstack([*some._each("log odds", 0, judge), [1, 1], [-1, 0]])
        platt = LogisticRegression(C=30).fit(judged[:, :1], judged[:, 1])
        return np.append(platt.coef_, platt.intercept_)

    def _each(self, stage: str, number: int, work: Callable[[Miner], Result]) -> list[Result]:
        """`work` on every scan, each with random numbers of its own, so that threads change nothing."""
        of_sacrum, results = self.part is self.parameters.sacrum, []

        def on_case(n: int) -> Result:
            stack = Stack.of(self.cases[n].scan)
            column = Column.of(self.cases[n].labels, stack.axes, self.parameters.sacrum.aspects[0])
            return work(
                Miner(stack, column, of_sacrum, np.random.default_rng([self.options.seed, number, n]))
            )

        batch = 4 * self.options.threads
        for start in range(0, len(self.cases), batch):
            results += in_threads(
                on_case, range(len(self.cases))[start : start + batch], self.options.threads
            )
            self.options.progress(f"The {self.part.name} detector: {stage}", len(results), len(self.cases))
        return results

    def _solved(self, examples: list[Examples]) -> tuple[Search, Examples]:
        """An SVM for each template, and the negatives that are still hard for it."""
        part = self.part

        def solve(n: int) -> tuple[np.ndarray, float, np.ndarray]:
            rng = np.random.default_rng(self.options.seed)
            positives = rng.permutation(np.concatenate([each.positives[n] for each in examples]))[
                :_MOST_EXAMPLES
            ]
            negatives = rng.permutation(np.concatenate([each.negatives[n] for each in examples]))[
                :_MOST_EXAMPLES
            ]
            if not len(positives) or not len(negatives):
                raise LabelError(
                    f"The scans hold no example of a {part.name}, or nothing else: label L4 and L5."
                )
            features, middle = np.concatenate([positives, negatives]), negatives.mean(axis=0)
            svm = LinearSVC(C=self.parameters.svm_cost, loss="hinge", tol=0.1, random_state=self.options.seed)
            # Centred features leave little to the bias, which liblinear regularises.
            svm.fit(features - middle, np.arange(len(features)) < len(positives))
            weights = svm.coef_[0].astype(np.float32)
            bias = svm.intercept_[0] - middle @ weights
            return (
                weights.reshape(part.rows, -1, FEATURES),
                bias,
                negatives[negatives @ weights + bias > _EASY_SCORE],
            )

        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            templates, biases, hard = zip(*map(solve, range(len(part.columns))), strict=True)
        search = Search(self.parameters, part, list(templates), np.array(biases))
        return search, Examples([each[:0] for each in hard], list(hard))


def _links(bodies: list[Column], sacra: list[Column]) -> dict[str, np.ndarray]:
    """How a body lies to the next body, and to the sacrum, once the latent step has settled both."""
    pairs, into_sacrum = [], []
    for column, other in zip(bodies, sacra, strict=True):
        boxes = np.where(column.sacral[:, None], other.boxes, column.boxes)
        pairs.append(relations(boxes[:-1], boxes[1:])[column.linked])
        into_sacrum.append(column.sacral[1:][column.linked])
    samples, sacral = np.concatenate(pairs), np.concatenate(into_sacrum)
    if sacral.all() or not sacral.any():
        raise LabelError("hog needs at least one scan with L4 and L5 labelled, to learn how neighbours lie.")
    return {"body_link": fit_link(samples[~sacral]), "sacrum_link": fit_link(samples[sacral])}
