"""Everything is counted from the sacrum, so what is doubtful about it is doubtful about every name."""

import numpy as np

from spinemark.methods.hog.stack import HEIGHT, Stack, apart, below

WEAK = "The sacrum is not seen clearly, and every name is counted from it."
CUT = "The edge of the image cuts the sacrum, so it may be a lumbar vertebra that only looks like one."
RIVAL = "Two levels look like the top of the sacrum, so every name may be off by one."
FREE = "The top of the sacrum also looks like a free vertebra: it may be transitional."
SMALL = "The vertebrae are too small for an adult's lumbar spine, which is all that this method knows."

_CONVINCING = 1.5
_SMALLEST_LUMBAR_MM = 20.0


def is_whole(stack: Stack, sacra: np.ndarray) -> np.ndarray:
    """Whether the image shows each sacrum down into S2."""
    return stack.grid.contains(below(sacra, 0.8))


def doubts(
    stack: Stack, boxes: np.ndarray, sacral: np.ndarray, odds: np.ndarray, pair_cost: np.ndarray
) -> tuple[str, ...]:
    """About the sacra that a chain may end in: those that add to the score of some body above them."""
    bodies = boxes[~sacral & (odds > _CONVINCING)]
    gains = odds + (np.minimum(odds, 0)[:, None] - pair_cost).max(axis=0, initial=-np.inf)
    roots = np.flatnonzero(sacral & (gains > 0))
    best, others = np.split(roots[np.argsort(-gains[roots])], [1])
    found = {
        WEAK: (odds[best] < _CONVINCING).any(),
        CUT: not is_whole(stack, boxes[best]).all(),
        RIVAL: (odds[others] > 0).any(),
        FREE: (apart(boxes[best], bodies) < 0.5).any(),
        SMALL: len(bodies) and np.percentile(bodies[:, HEIGHT], 75) < _SMALLEST_LUMBAR_MM,
    }
    return tuple(doubt for doubt, holds in found.items() if holds)
