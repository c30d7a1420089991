"""The scans from which the slice network draws its samples: real, repainted from CT, and diseased."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spinemark.cases import Case
from spinemark.cases.diseases import diseased_mr
from spinemark.cases.repainting import repainted
from spinemark.core.scan import Modality, Scan
from spinemark.geometry.resampling import coarsened, oriented
from spinemark.methods.net import layout
from spinemark.methods.net.training import sampling
from spinemark.methods.net.training.mr_labels import MrLabels
from spinemark.networks.training.sampling import pick

_WORKING_SPACING_MM = (2.5, 1.25, 1.25)
_OVERSAMPLING = 2.5
"""How much more often a stack, or a slice with an outlined S1, is drawn than any other single slice."""
_SYNTHETIC_FRACTION = 0.14
"""The fraction of samples from CT that is repainted as MR."""
_SYNTHETIC_SCANS_PER_CT = 2
_DISEASED_FRACTION = 0.42
_DISEASED_POOL_SIZE, _SAMPLES_PER_SIMULATION = 150, 10
"""A simulation takes about as long as training on three samples, so each serves several."""


class MrPool:
    """Labelled MR scans, and a rolling cache of simulated diseases in them.

    Args:
        cases: Labelled MR scans. Any CT scans among them are repainted as MR.
    """

    def __init__(self, cases: Sequence[Case]) -> None:
        rng = np.random.default_rng(0)
        real = [case for case in cases if case.scan.modality is Modality.MR]
        ct = [case for case in cases if case.scan.modality is Modality.CT and len(case.labels.vertebrae) > 2]
        synthetic = [repainted(case, rng) for case in ct for _ in range(_SYNTHETIC_SCANS_PER_CT)]
        self._cases = [replace(case, scan=_preprocessed(case.scan)) for case in (*real, *synthetic)]
        self._labels = [MrLabels.from_labels(case.labels) for case in self._cases]
        self._weights = _scan_weights([case.scan for case in self._cases], self._labels, len(real))
        self._diseased: deque[tuple[Scan, MrLabels]] = deque(maxlen=_DISEASED_POOL_SIZE)
        self._diseased_draws = 0

    def draw(self, rng: np.random.Generator) -> tuple[Scan, MrLabels]:
        """Return a random scan, in float32 and scaled so that bright tissue is 1, with its labels."""
        index = pick(rng, self._weights)
        if rng.random() > _DISEASED_FRACTION:
            return self._cases[index].scan, self._labels[index]
        if self._diseased_draws % _SAMPLES_PER_SIMULATION == 0:
            case = diseased_mr(self._cases[index], rng)
            self._diseased.append((case.scan, MrLabels.from_labels(case.labels)))
        self._diseased_draws += 1
        return self._diseased[rng.integers(len(self._diseased))]


def _preprocessed(scan: Scan) -> Scan:
    scan = coarsened(oriented(scan), _WORKING_SPACING_MM)
    return scan.with_voxels(scan.voxels / np.float32(layout.mr_reference_intensity(scan.voxels)))


def _scan_weights(scans: Sequence[Scan], labels: Sequence[MrLabels], real_count: int) -> np.ndarray:
    """Return how often each scan is drawn. The first `real_count` are real, and the rest synthetic."""
    # Cervical and thoracic scans are few, so each is drawn several times as often as a lumbar one.
    class_weights = sampling.class_balance_weights([each.classes for each in labels[:real_count]]) ** 1.5
    weights = np.empty(len(scans))
    for n, (scan, each) in enumerate(zip(scans, labels, strict=True)):
        is_stack, has_outlined_s1 = scan.grid.shape[0] > 1, each.taper_weights.max() > 1
        oversampling = _OVERSAMPLING if is_stack or has_outlined_s1 else 1
        weights[n] = class_weights[each.classes].mean() * oversampling
    if len(scans) > real_count:
        weights[:real_count] *= (1 - _SYNTHETIC_FRACTION) / weights[:real_count].sum()
        weights[real_count:] *= _SYNTHETIC_FRACTION / weights[real_count:].sum()
    return weights
