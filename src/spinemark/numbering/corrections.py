"""A user's corrections. They rerun the chain on the evidence that a spine keeps, without the scan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from spinemark.anatomy import parse_level
from spinemark.errors import CorrectionError
from spinemark.numbering import reasons
from spinemark.numbering.chain import numbering_probabilities
from spinemark.numbering.graph import numberings, whole_spines
from spinemark.numbering.naming import runners_up
from spinemark.spine import Correction, Spine, Status

ANCHOR_REACH_MM = 25.0
_SETTLED = 0.85


def renumber(spine: Spine, changes: Mapping[str, str]) -> Spine:
    """Rename some bodies, and the rest to match. With `{"L4": "L5"}` the body now called L4 is L5."""
    given = {}
    for old, new in changes.items():
        if old.strip().upper() not in spine.tags:
            raise CorrectionError(
                f"There is no {old} in this result, which has {', '.join(spine.tags) or 'no vertebrae'}."
            )
        given[spine.tags.index(old.strip().upper())] = parse_level(new)
    return _corrected(spine, given)


def anchor(spine: Spine, anchors: Mapping[str, Sequence[float]]) -> Spine:
    """Name the bodies at some points in LPS mm, and the rest to match."""
    given: dict[int, str] = {}
    for level, point in anchors.items():
        distances = [np.linalg.norm(np.subtract(vertebra.center, point)) for vertebra in spine]
        if not min(distances, default=np.inf) <= ANCHOR_REACH_MM:
            raise CorrectionError(
                f"No vertebral body was found within {ANCHOR_REACH_MM:.0f} mm of the anchor for {level}. "
                "Anchors are in patient LPS mm; from RAS, negate X and Y."
            )
        other = given.setdefault(int(np.argmin(distances)), parse_level(level))
        if other != parse_level(level):
            raise CorrectionError(f"The anchors for {other} and {level} lie in the same vertebra.")
    return _corrected(spine, given)


def adopt(spine: Spine, levels: Sequence[str | None]) -> Spine:
    """Give every body its name, as when a runner-up numbering is chosen."""
    if len(levels) != len(spine):
        raise CorrectionError(f"This result has {len(spine)} vertebrae, but {len(levels)} names were given.")
    return _corrected(spine, {n: parse_level(level) if level else None for n, level in enumerate(levels)})


def accept(spine: Spine) -> Spine:
    """Confirm the names as they are."""
    return adopt(spine, [vertebra.level for vertebra in spine])


def shift(spine: Spine, steps: int) -> Spine:
    """Move every name so many levels down the spine. With +1, L4 becomes L5."""
    names = tuple(vertebra.level for vertebra in spine)
    for whole in whole_spines() if spine.levels else ():
        top = whole.index(names[0]) if names[0] in whole else len(whole)
        if whole[top : top + len(names)] == names and 0 <= top + steps <= len(whole) - len(names):
            return adopt(spine, whole[top + steps : top + steps + len(names)])
    raise CorrectionError(f"These names cannot be shifted by {steps:+d}: they would leave the spine.")


def _corrected(spine: Spine, given: Mapping[int, str | None]) -> Spine:
    if not any(given.values()):
        raise CorrectionError("The correction names no vertebra.")
    choices = numberings(len(spine))
    fitting = np.array([all(names[n] == level for n, level in given.items()) for names in choices], bool)
    if not fitting.any():
        wishes = ", ".join(f"{spine.tags[n]}={level}" for n, level in given.items() if level)
        raise CorrectionError(
            f"No spine can be numbered with {wishes}: the {len(spine)} vertebrae found do not fit round it."
        )

    # A correction that the evidence did not expect shows that the evidence is poor here. Trusting it all the
    # same would invent a variant, only to keep the names that the user has just rejected.
    centers, evidence = np.array([v.center for v in spine]), np.array([v.evidence.levels for v in spine])
    trust = numbering_probabilities(centers, evidence, choices, spine.modality)[fitting].sum()
    choices = [names for names, fits in zip(choices, fitting, strict=True) if fits]
    chances = numbering_probabilities(
        centers, evidence, choices, spine.modality, trust if trust > 0.05 else 0
    )
    ranking = tuple((choices[n], float(chances[n])) for n in np.argsort(-chances, kind="stable"))
    names, chance = ranking[0]

    agreeing = chances @ (np.array(choices, object) == np.array(names, object))
    vertebrae = tuple(
        replace(vertebra, level=name, probability=round(float(share), 4) if name else 0.0)
        for vertebra, name, share in zip(spine, names, agreeing, strict=True)
    )
    alternatives = runners_up(ranking[1:], 1 - chance)
    doubts = [*spine.scan.warnings, *reasons.variant(names)]
    if len(given) < len(spine):
        doubts += reasons.gaps(vertebrae)
        doubts += [reason for reason in spine.reasons if reason in (reasons.UNCALIBRATED, reasons.UNCHAINED)]
    if chance < _SETTLED:
        doubts.append(reasons.unsure([vertebra for vertebra in vertebrae if vertebra.level], alternatives))
    made = (
        Correction(level, spine.vertebrae[n].level, spine.vertebrae[n].center)
        for n, level in given.items()
        if level
    )
    return replace(
        spine,
        status=Status.REVIEW if doubts else Status.OK,
        reasons=tuple(doubts),
        vertebrae=vertebrae,
        alternatives=alternatives,
        corrections=(*spine.corrections, *made),
    )
