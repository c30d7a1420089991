"""Summarising many outcomes: overall, by region and by source, with confidence intervals."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from spinemark.core.anatomy import LEVELS, region
from spinemark.evaluation.outcomes import Outcome
from spinemark.evaluation.shapes import shape_figures
from spinemark.metrics import ScanScore, figures, vertebra_figures
from spinemark.reading.manifest import Entry

logger = logging.getLogger(__name__)

BOOTSTRAP_SAMPLES = 2000
_RATIOS = {
    "identification_rate": ("identified", "vertebrae"),
    "wholly_right_rate": ("wholly_right", "scans"),
    "coverage": ("ok", "scans"),
    "ok_misnamed_rate": ("ok_misnamed", "ok"),
}
"""The numerator and the denominator of each rate."""


def summarise(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Compute all figures that `evaluate` reports, as JSON values."""
    vertebrae = [vertebra for outcome in outcomes for vertebra in outcome.score.vertebrae]
    patients = _scores_by(outcomes, lambda outcome: outcome.patient)
    sources = _scores_by(outcomes, lambda outcome: outcome.source or "not stated")
    return {
        "patients": len(patients),
        "overall": figures([outcome.score for outcome in outcomes]),
        "intervals": intervals(list(patients.values())),
        "regions": {
            name: vertebra_figures([vertebra for vertebra in vertebrae if region(vertebra.level) == name])
            for name in dict.fromkeys(map(region, LEVELS))
        },
        "outlines": shape_figures(
            [shape for outcome in outcomes for shape in outcome.shapes],
            [outcome.spine for outcome in outcomes if outcome.spine is not None],
        ),
        "sources": {name: figures(scores) for name, scores in sources.items()},
        "scans": [_scan_summary(outcome) for outcome in outcomes],
    }


def splits_of(entries: Sequence[Entry]) -> str:
    """The splits that some rows belong to, as a summary's `rows` states them."""
    return ", ".join(sorted({entry.split for entry in entries if entry.split})) or "all rows"


def warn_of_training_patients(patients: Collection[str]) -> None:
    """Log a warning if there are any scored patients that the model was trained on."""
    if patients:
        logger.warning(
            "The model was trained on %d of these patients, so the figures are optimistic.", len(patients)
        )


def intervals(patients: Sequence[Sequence[ScanScore]]) -> dict[str, list[float] | None]:
    """Compute 95% percentile bootstrap intervals. Patients are resampled, since their errors correlate.

    Args:
        patients: The scores of each patient's scans.

    Returns:
        `[low, high]` for each rate and for the median error, or None where there are too few data.
    """
    if len(patients) < 2:
        return dict.fromkeys([*_RATIOS, "median_mm"])
    # How often each patient is drawn in each bootstrap sample, (samples, patients).
    uniform = [1 / len(patients)] * len(patients)
    draws = np.random.default_rng(0).multinomial(len(patients), uniform, BOOTSTRAP_SAMPLES)
    patient_figures = [figures(scores) for scores in patients]
    result = {}
    for name, keys in _RATIOS.items():
        numerator, denominator = (draws @ np.array([row[key] for row in patient_figures]) for key in keys)
        is_defined = denominator > 0
        result[name] = _percentile_interval(numerator[is_defined] / denominator[is_defined])
    result["median_mm"] = _median_error_interval(patients, draws)
    return result


def _median_error_interval(patients: Sequence[Sequence[ScanScore]], draws: np.ndarray) -> list[float] | None:
    located = [
        (patient, vertebra.error_mm)
        for patient, scans in enumerate(patients)
        for scan in scans
        for vertebra in scan.vertebrae
        if vertebra.error_mm is not None
    ]
    patient_of_error = np.array([patient for patient, _ in located], int)
    errors_mm = np.array([error_mm for _, error_mm in located])
    samples = (np.repeat(errors_mm, times_drawn[patient_of_error]) for times_drawn in draws)
    return _percentile_interval(np.array([np.median(sample) for sample in samples if sample.size]))


def _percentile_interval(values: np.ndarray) -> list[float] | None:
    return np.percentile(values, (2.5, 97.5)).tolist() if values.size else None


def _scores_by(outcomes: Sequence[Outcome], key: Callable[[Outcome], str]) -> dict[str, list[ScanScore]]:
    groups = defaultdict(list)
    for outcome in sorted(outcomes, key=key):
        groups[key(outcome)].append(outcome.score)
    return groups


def _scan_summary(outcome: Outcome) -> dict[str, Any]:
    score = outcome.score
    return {
        "case": outcome.case,
        "status": score.status or "failed",
        "reasons": [] if outcome.spine is None else list(outcome.spine.reasons),
        "error": outcome.error,
        "wholly_right": score.wholly_right,
        "misnamed": score.misnamed,
        "not_identified": [vertebra.level for vertebra in score.vertebrae if not vertebra.identified],
        "extra": list(score.extra),
    }
