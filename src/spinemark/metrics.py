"""Scoring a result against labels, by the CT paper's definition of an identified vertebra."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from spinemark.core.anatomy import REGULAR_LEVELS, are_neighbours, region
from spinemark.core.labels import Labels
from spinemark.core.spine import Spine, Status, Vertebra
from spinemark.geometry.matching import BodyRegions, nearest

_MAX_ERROR_MM = 20.0
"""A vertebra is identified if its prediction is within this distance, and nearest to its own label."""


class Verdict(StrEnum):
    """Whether a predicted vertebra's name is right, according to the labels."""

    RIGHT = "right"
    MISNAMED = "misnamed"
    """It lies on a labelled body of another name, or its name is labelled elsewhere."""
    UNKNOWN = "unknown"
    """It has no name, or the labels hold neither its name nor its body."""


@dataclass(frozen=True)
class VertebraScore:
    """The score of one labelled vertebra."""

    level: str
    identified: bool
    error_mm: float | None
    """The distance to the prediction of the same name. None without one, or if the label is approximate."""
    called: str | None
    """The name of the prediction that lies on this body."""


@dataclass(frozen=True)
class ScanScore:
    """The score of one result against the labels of its scan."""

    status: Status | None
    """None for a scan that could not be processed."""
    vertebrae: tuple[VertebraScore, ...]
    """One for each labelled vertebra."""
    verdicts: tuple[Verdict, ...] = ()
    """One for each of the spine's vertebrae."""
    extra: tuple[str, ...] = ()
    """Tags of predictions that the labels lack, in a part of the scan that the labels cover."""
    found: tuple[bool, ...] = ()
    """For each labelled body without a name, whether a prediction lies on it."""

    @property
    def misnamed(self) -> bool:
        """Whether some name is wrong. A vertebra that is only missed is not misnamed."""
        return Verdict.MISNAMED in self.verdicts

    @property
    def wholly_right(self) -> bool:
        """Whether every labelled vertebra is identified. If none has a name, whether the bodies match."""
        if not self.vertebrae:
            return self.status is not None and not self.extra and all(self.found)
        return all(vertebra.identified for vertebra in self.vertebrae) and not self.misnamed


def score(spine: Spine | None, labels: Labels) -> ScanScore:
    """Score a result against reference labels.

    Args:
        spine: The result. None stands for a scan that failed, all of whose vertebrae count as missed.
        labels: The labels of the same scan.

    Returns:
        A score for each labelled vertebra, and a verdict on each predicted one.
    """
    predicted = spine.vertebrae if spine is not None else ()
    names = [vertebra.level for vertebra in predicted]
    matches = [labelled_level_at(vertebra, labels) for vertebra in predicted]
    verdicts = tuple(_verdict(*pair, labels) for pair in zip(predicted, matches, strict=True))

    scores = []
    for label in labels.vertebrae:
        identified, error_mm = False, None
        if label.level in names:
            same_name = names.index(label.level)
            identified = verdicts[same_name] is Verdict.RIGHT
            if not label.approximate:
                error_mm = float(np.linalg.norm(label.center_lps - np.array(predicted[same_name].center)))
        called = names[matches.index(label.level)] if label.level in matches else None
        scores.append(VertebraScore(label.level, identified, error_mm, label.level if identified else called))

    unnamed = labels.as_guessed()
    unnamed_matches = [labelled_level_at(vertebra, unnamed) for vertebra in predicted]
    found = tuple(level in unnamed_matches for level in unnamed.levels)
    if spine is None:
        return ScanScore(None, tuple(scores), found=found)
    extra = tuple(
        spine.tags[n]
        for n, vertebra in enumerate(predicted)
        if _is_extra(vertebra, matches[n], labels) and not unnamed_matches[n]
    )
    return ScanScore(spine.status, tuple(scores), verdicts, extra, found)


def labelled_level_at(vertebra: Vertebra, labels: Labels) -> str | None:
    """The level of the labelled body that a predicted vertebra lies on, or None."""
    centers = labels.centers_lps
    # Cervical bodies are under 20 mm apart, so one just beyond the labelled run must not match its end.
    gaps_mm = [nearest(center, np.delete(centers, n, axis=0))[1] for n, center in enumerate(centers)]
    regions = BodyRegions.spheres(centers, np.minimum(_MAX_ERROR_MM, np.array(gaps_mm) / 2))
    index = regions.index_at(vertebra.center)
    return None if index is None else labels.levels[index]


def _verdict(vertebra: Vertebra, match: str | None, labels: Labels) -> Verdict:
    """The paper's rule. `match` is the level of the labelled body that the prediction lies on."""
    if vertebra.level in labels.levels:
        index, distance = nearest(vertebra.center, labels.centers_lps)
        identified = labels.levels[index] == vertebra.level and distance <= _MAX_ERROR_MM
        return Verdict.RIGHT if identified else Verdict.MISNAMED
    return Verdict.MISNAMED if vertebra.level and match else Verdict.UNKNOWN


def _is_extra(vertebra: Vertebra, match: str | None, labels: Labels) -> bool:
    if vertebra.level in labels.levels:
        return False
    if match:
        return vertebra.level is not None
    return labels.complete or _lies_between_labels(vertebra, labels)


def _lies_between_labels(vertebra: Vertebra, labels: Labels) -> bool:
    """Whether a prediction lies at a height between two labelled neighbours."""
    for upper, lower in itertools.pairwise(labels.vertebrae):
        step = lower.center_lps - upper.center_lps
        between = 0 <= (np.array(vertebra.center) - upper.center_lps) @ step <= step @ step
        beside = labels.levels[nearest(vertebra.center, labels.centers_lps)[0]] in (upper.level, lower.level)
        if between and beside and are_neighbours(upper.level, lower.level):
            return True
    return False


def vertebra_figures(scores: Sequence[VertebraScore]) -> dict[str, float | None]:
    """The identification rate and errors, as in the CT paper's Table 1. None where there is no data."""
    errors = [vertebra.error_mm for vertebra in scores if vertebra.error_mm is not None]
    identified = sum(vertebra.identified for vertebra in scores)
    return {
        "vertebrae": len(scores),
        "identified": identified,
        "identification_rate": _rate(identified, len(scores)),
        "median_mm": float(np.median(errors)) if errors else None,
        "mean_mm": float(np.mean(errors)) if errors else None,
        "std_mm": float(np.std(errors)) if errors else None,
    }


def whole_spine_rate(scores: Sequence[VertebraScore]) -> float | None:
    """The identification rate with each region weighted by its number of vertebrae in a whole spine.

    Unlike the pooled rate, it does not depend on which regions the scans happen to show most. It is None
    unless every region is labelled.
    """
    weighted_sum = 0.0
    for name, count in Counter(map(region, REGULAR_LEVELS)).items():
        identified = [vertebra.identified for vertebra in scores if region(vertebra.level) == name]
        if not identified:
            return None
        weighted_sum += count * sum(identified) / len(identified)
    return weighted_sum / len(REGULAR_LEVELS)


def figures(scores: Sequence[ScanScore]) -> dict[str, float | None]:
    """Summarise the scores of many scans, with their vertebrae pooled.

    Returns:
        The `vertebra_figures`, with counts and rates of scans. `coverage` is the fraction that are `ok`.
    """
    ok = [scan for scan in scores if scan.status is Status.OK]
    wholly_right = sum(scan.wholly_right for scan in scores)
    ok_misnamed = sum(scan.misnamed for scan in ok)
    return vertebra_figures([vertebra for scan in scores for vertebra in scan.vertebrae]) | {
        "scans": len(scores),
        "failed": sum(scan.status is None for scan in scores),
        "wholly_right": wholly_right,
        "wholly_right_rate": _rate(wholly_right, len(scores)),
        "misnamed": sum(scan.misnamed for scan in scores),
        "extra": sum(len(scan.extra) for scan in scores),
        "unnamed": sum(len(scan.found) for scan in scores),
        "unnamed_found": sum(sum(scan.found) for scan in scores),
        "ok": len(ok),
        "coverage": _rate(len(ok), len(scores)),
        "ok_misnamed": ok_misnamed,
        "ok_misnamed_rate": _rate(ok_misnamed, len(ok)),
        "ok_not_wholly_right": sum(not scan.wholly_right for scan in ok),
    }


def _rate(part: int, whole: int) -> float | None:
    return part / whole if whole else None
