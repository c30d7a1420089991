"""The stress set: one fixed kind of trouble at a time, put into a real CT."""

from collections.abc import Callable

import numpy as np

from spinemark.cases import deformities, implants, views
from spinemark.cases.case import Case


def _run_start(case: Case, rng: np.random.Generator, count: int) -> int:
    return int(rng.integers(max(len(case.labels.vertebrae) - count, 0) + 1))


STRESSES: dict[str, Callable[[Case, np.random.Generator], Case]] = {
    "screws and streaks": lambda case, rng: implants.with_screws(case, rng, _run_start(case, rng, 4), 4),
    "50° scoliosis": lambda case, rng: deformities.bent(case, rng, 50),
    "5 mm slices": lambda case, rng: views.with_thick_slices(case, 5),
    "100 mm wide": lambda case, rng: views.narrowed(case, 100),
    "five vertebrae": lambda case, rng: views.shortened(case, _run_start(case, rng, 5), 5),
}
