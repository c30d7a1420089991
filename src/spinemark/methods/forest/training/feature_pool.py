"""Drawing a tree's random features, and augmenting them. `features` describes a pool's array."""

import math

import numpy as np

from spinemark.cases.views import rotation
from spinemark.methods.forest.parameters import Parameters

_BOXES_PER_FEATURE = 0.25
"""Features share their boxes, because summing boxes is most of the work of training."""
_CENTRAL_PER_FEATURE = 0.15
_EDGES_PER_FEATURE = 0.15
_CENTRAL_BOX_MM = 12.0
_MAX_STRETCH = 0.12
_ROTATION_STD_DEGREES = (8.0, 6.0, 5.0)


def draw_pool(parameters: Parameters, rng: np.random.Generator) -> np.ndarray:
    """Draw a random feature pool (features, 2, 2, 3).

    A feature is a box's mean: alone, minus the mean of a box on the point, minus that of an adjacent box of
    the same size (an edge detector), or minus that of an independent box.
    """
    total = parameters.pool_features
    count = math.ceil(_BOXES_PER_FEATURE * total)
    directions = rng.normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    offsets = directions * parameters.context_mm * rng.random((count, 1)) ** parameters.locality
    log_shortest, log_longest = np.log(parameters.box_mm)
    sides = np.exp(rng.uniform(log_shortest, log_longest, (count, 3)))
    boxes = np.stack([offsets, sides], axis=1)

    central = np.zeros_like(boxes)
    central[:, 1] = _CENTRAL_BOX_MM
    # An edge's second box lies one side length towards the point, along a random axis.
    adjacent = boxes.copy()
    adjacent[:, 0] -= np.eye(3)[rng.integers(3, size=count)] * np.copysign(sides, offsets)
    in_context = np.linalg.norm(adjacent[:, 0], axis=1) <= parameters.context_mm

    means = np.stack([boxes, np.zeros_like(boxes)], axis=1)
    contrasts = np.stack([boxes, central], axis=1)[: int(_CENTRAL_PER_FEATURE * total)]
    edges = np.stack([boxes, adjacent], axis=1)[in_context][::-1][: int(_EDGES_PER_FEATURE * total)]
    differences = boxes[rng.integers(count, size=(total, 2))]
    pool_mm = np.concatenate([means, contrasts, edges, differences])[:total]
    return (pool_mm / parameters.spacing_mm).astype(np.float16)


def warp_boxes(boxes: np.ndarray, rng: np.random.Generator, mirrored: bool) -> tuple[np.ndarray, np.ndarray]:
    """Stretch and rotate a pool's boxes at random, which is far cheaper than resampling the scan.

    Args:
        boxes: Their offsets and sides (boxes, 2, 3).
        rng: The random generator.
        mirrored: Also flip left and right, half of the time.

    Returns:
        The warped boxes, and the matrix (3, 3) that multiplied their offsets from the right.
    """
    stretch = rng.uniform(1 - _MAX_STRETCH, 1 + _MAX_STRETCH, 3)
    rotate = rotation(rng.normal(0, _ROTATION_STD_DEGREES))
    left_sign = rng.choice([-1, 1]) if mirrored else 1
    rotate = rotate * (left_sign, 1, 1)
    warped = boxes * stretch
    # Only the offsets rotate. The boxes must stay aligned with the integral volume's axes.
    warped[:, 0] = warped[:, 0] @ rotate
    return warped, stretch[:, None] * rotate


def warped_margin(margin: int) -> int:
    """Widen a pool's `required_margin` so that it holds after any `warp_boxes`."""
    return math.ceil(margin * (1 + _MAX_STRETCH))
