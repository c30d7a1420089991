"""The stress set of `accuracy.py` and `table1.py`: one simulated difficulty at a time, in a real CT."""

from collections.abc import Callable

import numpy as np
from warped_diseases import with_curve, with_scanned_metal

from spinemark.cases import views
from spinemark.cases.case import Case


def _random_start(case: Case, rng: np.random.Generator, count: int) -> int:
    """The index of the first of `count` consecutive vertebrae."""
    return int(rng.integers(max(len(case.labels.vertebrae) - count, 0) + 1))


STRESSES: dict[str, Callable[[Case, np.random.Generator], Case]] = {
    "scanned metal": lambda case, rng: with_scanned_metal(case, rng, _random_start(case, rng, 4), 4),
    "50° scoliosis": lambda case, rng: with_curve(case, rng, 50, axial_rotation_degrees=20),
    "5 mm slices": lambda case, rng: views.with_thick_slices(case, 5),
    "100 mm wide": lambda case, rng: views.narrowed(case, 100),
    "five vertebrae": lambda case, rng: views.shortened(case, _random_start(case, rng, 5), 5),
}
