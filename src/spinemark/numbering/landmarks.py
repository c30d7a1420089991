"""Landmarks: the dens, the first and last ribs and the sacrum, from which a numbering can be counted.

A body is a landmark by its own appearance, never by the name that it was given.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from spinemark.core.anatomy import REGULAR_LEVELS, SACRAL, SQUARE_S1_TAPER, THORACIC
from spinemark.core.doubts import Doubt, Scope
from spinemark.core.observations import Body, Landmarks, Numbering, Observations, Point
from spinemark.core.scan import Modality
from spinemark.core.spine import Landmark
from spinemark.geometry.matching import nearest
from spinemark.measures.ribs import FULL_RIB_MM
from spinemark.numbering.bodies import Bodies, gaps_mm

_CONTRADICTION_LOG_ODDS = 1.5
"""Evidence against a name, from the body's own appearance, that is strong enough to ask for a review."""
# At an adult's size, a transverse process of L1 reaches 30 to 44 mm from the midline, and a short but true
# last rib more than 50.
_MIN_LAST_RIB_MM = 51
_MAX_PROCESS_MM = 46
_RIB_MARGIN = 1.5
"""Nearer to even odds than this, a T12 with short ribs and an L1 with long processes look alike."""
_SHORT_PROCESS_LOG_ODDS = 3.0
"""The evidence against a rib that is added when the bone measures no longer than a transverse process."""
_CLEARLY_NO_RIB = -3.0
_DISC_BELOW_REACH = 0.45
"""How far from a body's inferior endplate its disc may lie, as a fraction of the body's height."""
_UNMISTAKABLE_SACRUM = 4.0
"""In MR, nine in ten S1s that the image cuts have these log odds. An L5 that it cuts has had 2.9."""
_SACRUM_SEEN_BELOW = 0.75
"""An image that reaches this far below S1's centre shows S2, in units of the distance between centres."""


class _Sign(NamedTuple):
    """Something that the vertebrae of some levels show, and no others."""

    field: str
    """Of `Landmarks`."""
    levels: Sequence[str]
    ends: Sequence[str]
    """Those of them from which a count starts."""
    if_missing: str
    if_unexpected: str
    either_way: Sequence[str] = ()
    modalities: Sequence[Modality] = tuple(Modality)


_NO_RIB = "seems to bear no rib"
_SIGNS = (
    _Sign("dens", ["C2"], ["C2"], "shows no dens", "looks like the axis, with its dens", either_way=["C1"]),
    _Sign("sacrum", SACRAL, ["S1"], "does not look like part of the sacrum", "looks like part of the sacrum"),
    _Sign(
        "rib",
        THORACIC,
        ["T1", "T12", "T13"],
        _NO_RIB,
        "seems to bear a rib",
        modalities=[Modality.CT],
    ),
)

_NO_LANDMARK = {
    Modality.CT: "No landmark to count from is wholly in view: no dens, first rib, last rib or sacrum.",
    Modality.MR: "No landmark to count from is wholly in view: neither the dens nor the sacrum.",
}
_SACRAL_DISC = (
    "There is a well-formed disc below S1: it may be a transitional vertebra, which some would call L5."
)
_CUT_SACRUM = "The image ends just below S1, which is not clearly part of the sacrum: it may be L5."
_SQUARE_SACRUM = (
    "S1 is square, like a lumbar vertebra: it may be a transitional vertebra, which some would call L5."
)


def landmark_log_odds(
    bodies: Bodies, names: Numbering, is_whole: np.ndarray, observations: Observations
) -> dict[Landmark, float]:
    """How clearly the bodies show the landmarks that their names call for.

    Args:
        bodies: The bodies, head to foot.
        names: The name of each.
        is_whole: Whether each was detected and lies wholly in the field of view. No other is a landmark.
        observations: For the modality, since only CT shows ribs, and the measured rib lengths.

    Returns:
        Log odds for each landmark that should be in view.
    """
    shown = {
        name: _landmarks_of(body) for body, name, whole in zip(bodies, names, is_whole, strict=True) if whole
    }
    is_ct = observations.modality is Modality.CT
    log_odds = {}
    if "C2" in shown:
        log_odds[Landmark.DENS] = shown["C2"].dens
    if "S1" in shown:
        log_odds[Landmark.SACRUM] = shown["S1"].sacrum
    if is_ct and "T1" in shown:
        log_odds[Landmark.FIRST_RIB] = min(shown["T1"].first_rib, shown["T1"].rib)
    # A rib is known to be the last only from the vertebra below it, which has none.
    if is_ct and "L1" in shown and "L1" in names[1:]:
        l1 = names.index("L1")
        if is_whole[l1 - 1]:
            reach_mm = _rib_reaches_mm(observations).get(bodies[l1].id)
            log_odds[Landmark.LAST_RIB] = _last_rib_log_odds(bodies[l1 - 1], bodies[l1], reach_mm)
    return log_odds


def landmarks_seen(
    bodies: Bodies, names: Numbering, is_whole: np.ndarray, observations: Observations
) -> tuple[Landmark, ...]:
    """The landmarks that are seen where the names call for them, head to foot. See `landmark_log_odds`."""
    log_odds = landmark_log_odds(bodies, names, is_whole, observations)
    return tuple(landmark for landmark in Landmark if log_odds.get(landmark, 0) > 0)


def landmark_doubts(
    bodies: Bodies, names: Numbering, is_whole: np.ndarray, observations: Observations
) -> Iterator[Doubt]:
    """Doubts about missing, contradictory or transitional landmarks. See `landmark_log_odds` for the rest."""
    modality = observations.modality
    if not landmarks_seen(bodies, names, is_whole, observations):
        yield Doubt("no_landmark", Scope.COUNT, _NO_LANDMARK[modality])
    contradictions = {
        name: appearance
        for body, name, whole in zip(bodies, names, is_whole, strict=True)
        if name and whole and (appearance := _contradiction(_landmarks_of(body), name, modality))
    }
    for name, appearance in contradictions.items():
        yield Doubt("landmarks_disagree", Scope.COUNT, f"The landmarks disagree: {name} {appearance}.")
    for name in _levels_with_stub_ribs(bodies, names, _rib_reaches_mm(observations)):
        if contradictions.get(name) != _NO_RIB:
            text = f"{name} seems to have a stub of a rib: it is transitional, and may be thoracic or lumbar."
            yield Doubt("stub_rib", Scope.COUNT, text)
    if "S1" in names:
        s1 = bodies[names.index("S1")]
        if _has_disc_below(s1, observations.discs):
            yield Doubt("sacral_disc", Scope.COUNT, _SACRAL_DISC)
        elif _is_square(s1, observations):
            yield Doubt("square_sacrum", Scope.COUNT, _SQUARE_SACRUM)
        elif modality is Modality.MR and _is_cut_and_unclear(s1, bodies, observations):
            yield Doubt("cut_sacrum", Scope.COUNT, _CUT_SACRUM)


def _landmarks_of(body: Body) -> Landmarks:
    """As the method saw them. If it does not look for landmarks, as the body's level evidence implies."""
    if body.landmarks:
        return body.landmarks
    evidence = np.array(body.levels)

    def log_odds(levels: Sequence[str]) -> float:
        among = np.isin(REGULAR_LEVELS, levels)
        return round(float(evidence[among].max() - evidence[~among].max()), 2)

    rib = log_odds(THORACIC)
    return Landmarks(log_odds(["C2"]), log_odds(["T1"]), log_odds(SACRAL), right_rib=rib, left_rib=rib)


def _rib_reaches_mm(observations: Observations) -> dict[int, tuple[float, float]]:
    return {sample.body: sample.rib_reach_mm for sample in observations.samples if sample.rib_reach_mm}


def _last_rib_log_odds(above: Body, below: Body, reach_below_mm: tuple[float, float] | None) -> float:
    """The log odds, beyond a margin, that one body has ribs and the next has none."""
    no_rib_below = -_landmarks_of(below).rib
    if above.landmarks is None:
        return min(_landmarks_of(above).rib, no_rib_below)
    if reach_below_mm and max(reach_below_mm) < _MAX_PROCESS_MM:
        no_rib_below += _SHORT_PROCESS_LOG_ODDS
    return min(above.landmarks.rib, no_rib_below) - _RIB_MARGIN


def _contradiction(shown: Landmarks, name: str, modality: Modality) -> str | None:
    """How a body's appearance contradicts its name, as the end of a sentence. None if it does not."""
    beyond_margin = {}
    for sign in _SIGNS:
        if modality in sign.modalities and name not in sign.either_way:
            log_odds = getattr(shown, sign.field)
            if name not in sign.levels:
                beyond_margin[sign.if_unexpected] = log_odds - _CONTRADICTION_LOG_ODDS
            else:
                # Only this sign tells a level at the end of its run from the next one, so it must be seen.
                beyond_margin[sign.if_missing] = -log_odds - (name not in sign.ends) * _CONTRADICTION_LOG_ODDS
    strongest = max(beyond_margin, key=lambda appearance: beyond_margin[appearance])
    return strongest if beyond_margin[strongest] > 0 else None


def _levels_with_stub_ribs(
    bodies: Bodies, names: Numbering, reaches_mm: Mapping[int, tuple[float, float]]
) -> Iterator[str]:
    """The levels that bear something too short for a last rib and too long for a transverse process."""
    for body, name, name_below in zip(bodies, names, (*names[1:], None), strict=True):
        if name is None or body.id not in reaches_mm:
            continue
        shorter_mm, longer_mm = sorted(reaches_mm[body.id])
        if name == "L1":
            on_both_sides = shorter_mm > _MAX_PROCESS_MM and longer_mm < FULL_RIB_MM
            # One side alone can run on into bowel or a vessel, so there the method must suspect a rib too.
            is_suspected = body.landmarks is not None and body.landmarks.rib > _CLEARLY_NO_RIB
            if on_both_sides or (is_suspected and longer_mm >= _MAX_PROCESS_MM):
                yield name
        elif (name_below == "L1" or name in ("T12", "T13")) and longer_mm < _MIN_LAST_RIB_MM:
            yield name


def _is_square(s1: Body, observations: Observations) -> bool:
    """Whether S1's endplates are of similar length, by its appearance or, in MR, by its outline."""
    outline = next((sample.outline for sample in observations.samples if sample.body == s1.id), None)
    is_outlined_square = observations.modality is Modality.MR and outline and outline.taper > SQUARE_S1_TAPER
    return _landmarks_of(s1).square > 0 or bool(is_outlined_square)


def _is_cut_and_unclear(s1: Body, bodies: Bodies, observations: Observations) -> bool:
    """Whether S1 may be an L5 in whose disc the image ends."""
    if s1.landmarks is None or len(bodies) < 2 or not 0 < s1.landmarks.sacrum < _UNMISTAKABLE_SACRUM:
        return False
    below_lps = np.subtract(s1.center, (0, 0, _SACRUM_SEEN_BELOW * np.median(gaps_mm(bodies))))
    grid = observations.scan.grid
    return bool(grid.depth_mm(below_lps)[grid.axis_across(2)] < 0)


def _has_disc_below(body: Body, discs_lps: Sequence[Point]) -> bool:
    if body.corners is None:
        return False
    corners = np.array(body.corners)
    inferior_endplate, anterior_height_mm = corners[2:].mean(axis=0), np.linalg.norm(corners[0] - corners[3])
    return bool(nearest(inferior_endplate, discs_lps)[1] < _DISC_BELOW_REACH * anterior_height_mm)
