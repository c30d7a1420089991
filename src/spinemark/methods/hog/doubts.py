"""Everything is counted from the sacrum, so what is doubtful about it is doubtful about every name."""

import numpy as np

from spinemark.methods.hog.stack import HEIGHT, Stack, apart, below

WEAK = "The sacrum is not seen clearly, and every name is counted from it."
CUT = "The edge of the image cuts the sacrum, so it may be a lumbar vertebra that only looks like one."
RIVAL = "Two levels look like the top of the sacrum, so every name may be off by one."
FREE = "The top of the sacrum also looks like a free vertebra: it may be transitional."
SMALL = "The vertebrae are too small for an adult's lumbar spine, which is all that this method knows."

_CONVINCING = 3.0
_ONE_LEVEL_HEIGHTS = 1.6
_SMALLEST_LUMBAR_MM = 20.0


def is_whole(stack: Stack, sacra: np.ndarray) -> np.ndarray:
    """Whether the image shows each sacrum down to the middle of S2."""
    return stack.grid.contains(below(sacra, 1.1))


def doubts(
    stack: Stack, boxes: np.ndarray, sacral: np.ndarray, odds: np.ndarray, path: np.ndarray
) -> tuple[str, ...]:
    """About the chain's best `path`, which indexes the boxes head to foot."""
    root, lowest = path[sacral[path]], path[~sacral[path]][-3:]
    sacra, bodies = np.flatnonzero(sacral & (odds > 0)), np.flatnonzero(~sacral & (odds > _CONVINCING))
    found = {
        WEAK: (odds[root] < _CONVINCING).any(),
        CUT: not is_whole(stack, boxes[root]).all(),
        RIVAL: (apart(boxes[np.setdiff1d(sacra, root)], boxes[root]) < _ONE_LEVEL_HEIGHTS).any(),
        FREE: (apart(boxes[bodies], boxes[root]) < _ONE_LEVEL_HEIGHTS / 3).any(),
        SMALL: len(lowest) > 1 and np.median(boxes[lowest, HEIGHT]) < _SMALLEST_LUMBAR_MM,
    }
    return tuple(doubt for doubt, holds in found.items() if holds)
