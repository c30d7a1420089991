"""From a scan to candidates: the two detectors' boxes, their log odds, and the costs between them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from spinemark.anatomy import REGULAR_LEVELS, SACRAL
from spinemark.candidates import Candidates
from spinemark.errors import ModelError
from spinemark.methods.hog.links import link_cost
from spinemark.methods.hog.parameters import Parameters
from spinemark.methods.hog.search import Search
from spinemark.methods.hog.stack import ASPECT, CENTER, HEIGHT, LEFT, TILT, UP, Stack, apart, corners
from spinemark.model import Model
from spinemark.scan import Scan

_MOST_BODIES, _MOST_SACRA = 80, 16
_CERTAIN = 8.0
_HOPELESS = -6.0
_RULED_OUT = -30.0
_ACROSS_MM = 14.0
_ACROSS_SOFTNESS = 0.35
_S1_ASPECT, _S1_TURN = 1.15, np.radians(-10)
"""S1's own body is wider than the sacrum's template, and leans back less."""
_CONVINCING = 1.0
_SMALLEST_LUMBAR_MM = 18.0


@dataclass(frozen=True, eq=False)
class Detections:
    """One part's boxes, best first."""

    boxes: np.ndarray
    odds: np.ndarray


class HogDetector:
    def __init__(self, model: Model, threads: int) -> None:
        try:
            self._searches = [
                Search.of(model, part) for part in Parameters.from_settings(model.settings).parts
            ]
            self._odds = [model.arrays[name] for name in ("body_odds", "sacrum_odds")]
            self._links = [model.arrays[name] for name in ("body_link", "sacrum_link")]
        except (KeyError, TypeError) as error:
            raise ModelError("The model is not a whole hog model: train it again.") from error
        self._threads = threads

    def detect(self, scan: Scan) -> Candidates:
        stack = Stack.of(scan)
        with threadpool_limits(1):
            bodies, sacra = self._found(stack, 0, _MOST_BODIES), self._found(stack, 1, _MOST_SACRA)
        boxes = np.concatenate([bodies.boxes, sacra.boxes])
        order = np.argsort(-boxes[:, UP])
        boxes, sacral = boxes[order], order >= len(bodies.boxes)

        costs = [link_cost(link, boxes[:, None], boxes[None]) for link in self._links]
        pair_cost = np.where(sacral[:, None], np.inf, np.where(sacral, costs[1], costs[0]))
        possible = np.where(sacral[:, None], np.equal(REGULAR_LEVELS, "S1"), ~np.isin(REGULAR_LEVELS, SACRAL))
        boxes[sacral, ASPECT] = _S1_ASPECT
        boxes[sacral, TILT] += _S1_TURN
        return Candidates(
            centers_lps=boxes[:, CENTER] @ stack.axes,
            presence=np.minimum(np.concatenate([bodies.odds, sacra.odds])[order], _CERTAIN),
            level_evidence=np.where(possible, 0.0, _RULED_OUT),
            view=scan.grid,
            corners_lps=corners(boxes) @ stack.axes,
            pair_cost=pair_cost,
            doubts=doubts(stack, bodies, sacra),
            needs_sacrum=True,
        )

    def _found(self, stack: Stack, part: int, limit: int) -> Detections:
        search = self._searches[part]
        boxes, scores = search.find(stack, search.planes(stack), limit, self._threads)
        odds = np.polyval(self._odds[part], scores)
        boxes = boxes[odds > _HOPELESS]
        boxes[:, LEFT] = _between_slices(search, stack, boxes)
        return Detections(boxes, odds[odds > _HOPELESS])


def _between_slices(search: Search, stack: Stack, boxes: np.ndarray) -> np.ndarray:
    """Where each box lies from left to right: the mean of the slices near it, weighed by its score there."""
    rows, slices = np.nonzero(np.abs(boxes[:, LEFT, None] - stack.lefts_mm) <= _ACROSS_MM)
    moved = boxes[rows]
    moved[:, LEFT] = stack.lefts_mm[slices]
    weights = np.exp(search.score(stack, moved) / _ACROSS_SOFTNESS)
    return np.bincount(rows, weights * moved[:, LEFT]) / np.bincount(rows, weights)


def doubts(stack: Stack, bodies: Detections, sacra: Detections) -> tuple[str, ...]:
    return ()
