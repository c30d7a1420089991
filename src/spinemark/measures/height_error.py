"""How far a vertebral body's measured heights may be from the true ones."""

import numpy as np

from spinemark.core.observations import Sample

COVERAGE_FACTOR = 1.08
"""It makes 95% of the errors lie within the bound. `benchmarks/fractures.py` gives it for new models."""
_PER_EXPECTED_ERROR = 2.4
_PER_THICKNESS = 0.2
_PER_DISAGREEMENT = 0.5
"""The bound adds three terms in quadrature, with these weights: the outline network's own expected error, the
slice thickness, and the difference between the outline's height and the mask's."""
_USUAL_EXPECTED_ERROR_MM = 0.75
"""For an outline of release 0.2.0, which did not store the network's own estimate."""


def outline_errors_mm(sample: Sample, thickness_mm: float) -> np.ndarray:
    """The part (3,) of `height_errors_mm` that does not depend on the mask."""
    expected_mm = np.broadcast_to(sample.outline_errors_mm or _USUAL_EXPECTED_ERROR_MM, 3)
    return COVERAGE_FACTOR * np.hypot(_PER_EXPECTED_ERROR * expected_mm, _PER_THICKNESS * thickness_mm)


def height_errors_mm(sample: Sample, heights_mm: np.ndarray, thickness_mm: float) -> np.ndarray:
    """The bounds (3,) of the errors of a body's anterior, middle and posterior heights.

    Args:
        sample: What was measured at the body.
        heights_mm: Its outline's heights (3,).
        thickness_mm: The image's resolution along the spine.
    """
    disagreement_mm = heights_mm - sample.mask.heights_mm if sample.mask and sample.mask.heights_mm else 0
    return np.hypot(
        outline_errors_mm(sample, thickness_mm), COVERAGE_FACTOR * _PER_DISAGREEMENT * disagreement_mm
    )
