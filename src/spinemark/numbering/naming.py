"""From a count to a spine with names, probabilities and a status."""

from dataclasses import replace

import numpy as np

from spinemark.numbering import reasons
from spinemark.numbering.calibration import Calibration
from spinemark.numbering.count import Count
from spinemark.numbering.graph import Numbering, variants_in
from spinemark.spine import Alternative, Spine, Status


def describe(blank: Spine, counted: Count | None, calibration: Calibration | None) -> Spine:
    """Fill a spine, which so far says only where it comes from, with what was counted."""
    if counted is None:
        return replace(
            blank, status=Status.NO_SPINE, reasons=(reasons.NO_SPINE[blank.modality], *blank.scan.warnings)
        )
    bodies, names, modality = counted.bodies, counted.names, blank.modality
    blank = replace(
        blank, scan=replace(blank.scan, warnings=blank.scan.warnings + bodies.candidates.warnings)
    )
    doubts = [*blank.scan.warnings, *bodies.candidates.doubts]
    if bodies.candidates.needs_sacrum and "S1" not in names:
        vertebrae = bodies.named([None] * len(bodies), np.zeros(len(bodies)), modality, blank.scan.grid)
        return replace(blank, status=Status.REVIEW, reasons=(*doubts, reasons.NO_SACRUM), vertebrae=vertebrae)

    if bodies.candidates.names is not None:
        doubts.append(reasons.UNCHAINED)
        calibration = None
    elif calibration is None:
        doubts.append(reasons.UNCALIBRATED)
    probabilities = calibration.probabilities(counted.signs()) if calibration else counted.probabilities
    vertebrae = bodies.named(names, probabilities, modality, blank.scan.grid)
    alternatives = runners_up(counted.ranking[1:], 1 - _agreed(probabilities, counted))
    doubts += [
        *reasons.no_landmark(vertebrae, modality),
        *reasons.odd_size(float(np.median(counted.sizes()))),
        *reasons.variant(names),
        *map(reasons.stub_rib, counted.stub_ribs),
        *reasons.gaps(vertebrae),
    ]
    if "S1" in names and bodies.has_disc_below(names.index("S1")):
        doubts.append(reasons.SACRAL_DISC)
    if calibration and probabilities.min() < calibration.threshold:
        doubts.append(reasons.unsure(vertebrae, alternatives))
    status = Status.REVIEW if doubts else Status.OK
    return replace(
        blank, status=status, reasons=tuple(doubts), vertebrae=vertebrae, alternatives=alternatives
    )


def runners_up(rivals: tuple[tuple[Numbering, float], ...], share: float) -> tuple[Alternative, ...]:
    """The two likeliest regular rivals and any likely variant. They divide a `share` as the chain would."""
    total = max(sum(chance for _, chance in rivals), 1e-300)
    regular = [names for names, _ in rivals if not variants_in(names)][:2]
    return tuple(
        Alternative(names, round(share * chance / total, 4))
        for names, chance in rivals
        if names in regular or chance > 0.2 * total
    )


def _agreed(probabilities: np.ndarray, counted: Count) -> float:
    """The probability of the best numbering: that of the names which its closest rival disputes."""
    if len(counted.ranking) < 2:
        return 1.0
    disputed = np.array(counted.ranking[1][0]) != np.array(counted.names)
    return float(np.median(probabilities[disputed]))
