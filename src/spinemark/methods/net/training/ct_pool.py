"""A pool of CT cases with simulated pathology, from which the two CT networks draw their samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spinemark.cases import Case
from spinemark.cases.diseases import diseased_ct
from spinemark.core.anatomy import THORACIC
from spinemark.core.labels import Labels
from spinemark.geometry.resampling import coarsened
from spinemark.methods.net.training import sampling
from spinemark.networks.training.sampling import pick
from spinemark.numbering import prior

_POOL_SIZE = 80
_SAMPLES_PER_REPLACEMENT = 60
"""A simulation takes about as long as training on ten samples."""
_NECK_WEIGHT = 0.45
"""Scans of the neck are 42% of the corpus and all from one source, whereas most users' are of the trunk."""
_LOG_ZOOM_STD = 0.085


@dataclass(frozen=True, eq=False)
class SimulatedCase:
    """One entry of the pool."""

    case: Case
    size: float
    """The patient's size, relative to a median adult."""
    vertebra_weights: np.ndarray
    """(vertebrae,) how often each is drawn."""

    def random_zoom(self, rng: np.random.Generator) -> float:
        """Draw how many mm of the patient 1 mm of a sample covers, with their size roughly normalised."""
        return self.size * float(np.exp(rng.normal(0, _LOG_ZOOM_STD)))


class CasePool:
    """A rolling cache of simulated cases. They are slow to make, so each serves many samples.

    Args:
        cases: Labelled CT scans.
        spacing_mm: The simulated scans are downsampled to this.
    """

    def __init__(self, cases: Sequence[Case], spacing_mm: float) -> None:
        self._cases = [replace(case, scan=coarsened(case.scan, spacing_mm)) for case in cases]
        self._class_weights = sampling.class_balance_weights([case.labels.classes for case in cases])
        self._spacing_mm = spacing_mm
        self._pool: list[SimulatedCase] = []
        self._draws = self._simulations = 0

    def draw(self, rng: np.random.Generator) -> tuple[SimulatedCase, int]:
        """Return a random simulated case, and the index of one of its vertebrae."""
        capacity = min(len(self._cases), _POOL_SIZE)
        if len(self._pool) < capacity or self._draws % _SAMPLES_PER_REPLACEMENT == 0:
            self._pool = [*self._pool, self._simulate_next(rng)][-capacity:]
        self._draws += 1
        simulated = self._pool[pick(rng, np.array([each.vertebra_weights.sum() for each in self._pool]))]
        return simulated, pick(rng, simulated.vertebra_weights)

    def _simulate_next(self, rng: np.random.Generator) -> SimulatedCase:
        original = self._cases[self._simulations % len(self._cases)]
        self._simulations += 1
        size = float(np.median(prior.gap_shares(original.labels.levels, original.labels.centers_lps)))
        case = diseased_ct(original, rng, self._spacing_mm)
        case = replace(case, scan=coarsened(case.scan, self._spacing_mm))
        weight = _NECK_WEIGHT if _is_neck(original.labels) else 1
        return SimulatedCase(case, size, weight * self._class_weights[case.labels.classes])


def _is_neck(labels: Labels) -> bool:
    """Whether the labels run from the top of the spine to no further than the middle of the chest."""
    return "C2" in labels.levels and THORACIC[8] not in labels.levels
