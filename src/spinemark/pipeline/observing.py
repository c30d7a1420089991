"""From a method's candidates to the observations that a result stores."""

import numpy as np
import scipy

from spinemark.core.candidates import Candidates
from spinemark.core.doubts import Doubt, Scope
from spinemark.core.observations import (
    Body,
    Calibration,
    GivenNumbering,
    Landmarks,
    Observations,
    ScanRecord,
    point,
)
from spinemark.core.scan import Modality, Scan
from spinemark.geometry.field_of_view import is_blank, padded_with_air
from spinemark.geometry.resampling import oriented
from spinemark.networks.model_file import Model
from spinemark.numbering.chain import MAX_STEP_MM, normalized_evidence
from spinemark.numbering.hidden_bodies import with_hidden_bodies
from spinemark.numbering.tall_gaps import has_arches_and_discs

UNCALIBRATED = Doubt(
    "uncalibrated",
    Scope.BODY,
    "This model has no calibration for this kind of scan, so it cannot say how sure its names are.",
)
_UNCHAINED = Doubt(
    "unchained",
    Scope.BODY,
    "The names were chosen one by one, without counting along the spine, so their order is unchecked.",
)
_MAX_SLICE_SPACING_MM = 5.5
"""The CT models learn from slices up to 5 mm. In thicker ones a disc can fall between two slices."""
_MAX_SCALED_SLICE_SPACING_MM = 6.5
"""The same for a small patient, scaled to an adult's size. It allows for a small adult in 5 mm slices."""
_PRESENCE_WITHOUT_IMAGE = 1.0
"""For a candidate outside the field of view: just enough to keep its place in the chain."""


def observe(scan: Scan, candidates: Candidates, method: str, model: Model) -> Observations:
    """Record what a method found in a scan.

    Args:
        scan: The scan.
        candidates: The method's output for it.
        method: The method's name.
        model: Its model, for the digest and the calibration.

    Returns:
        The observations, without samples. Their numbers are rounded as they are stored, so that a saved
        result resolves exactly as a fresh one does.
    """
    given = calibration = None
    if candidates.names is not None:
        given = GivenNumbering(
            candidates.names, tuple(scipy.special.expit(candidates.presence).round(4).tolist())
        )
    elif model.calibration and scan.modality is model.modality:
        # A calibration holds only for the modality that the model was trained on.
        calibration = Calibration(**model.calibration)

    doubts = [*scan.doubts, *candidates.doubts]
    if len(candidates):
        if calibration is None:
            doubts.append(_UNCHAINED if given else UNCALIBRATED)
        doubts += _thick_slices(scan, candidates.pose.size)

    has_no_image = is_blank(padded_with_air(scan), candidates.centers_lps)
    observations = Observations(
        scan.modality,
        method,
        model.digest,
        ScanRecord.of(scan),
        candidates=tuple(_body(candidates, n, blank) for n, blank in enumerate(has_no_image)),
        discs=() if candidates.discs_lps is None else tuple(map(point, candidates.discs_lps)),
        arches=() if candidates.arches_lps is None else tuple(map(point, candidates.arches_lps)),
        pose=candidates.pose,
        doubts=tuple(doubts),
        calibration=calibration,
        needs_sacrum=candidates.needs_sacrum,
        given=given,
    )
    return with_hidden_bodies(observations) if has_arches_and_discs(observations) else observations


def _body(candidates: Candidates, index: int, has_no_image: bool) -> Body:
    body_id, center = index + 1, point(candidates.centers_lps[index])
    presence, pair_costs = round(float(candidates.presence[index]), 2), _pair_costs(candidates, index)
    if has_no_image:  # Whatever the method says of its appearance is invented.
        presence = min(presence, _PRESENCE_WITHOUT_IMAGE)
        return Body(body_id, center, presence, inferred=True, pair_costs=pair_costs)
    corners = None if candidates.corners_lps is None else tuple(map(point, candidates.corners_lps[index]))
    return Body(
        body_id,
        center,
        presence,
        levels=_rounded(normalized_evidence(candidates.level_evidence[index])),
        landmarks=None if candidates.landmarks is None else Landmarks(*_rounded(candidates.landmarks[index])),
        corners=corners,  # type: ignore[arg-type]
        doubts=candidates.doubts_if_chosen.get(index, ()),
        pair_costs=pair_costs,
    )


def _pair_costs(candidates: Candidates, index: int) -> tuple[tuple[int, float], ...] | None:
    """The ID and cost of each candidate that can follow this one in the chain."""
    if candidates.pair_cost is None:
        return None
    costs, centers = candidates.pair_cost[index], candidates.centers_lps
    is_near = np.linalg.norm(centers - point(centers[index]), axis=1) < MAX_STEP_MM
    is_below = np.arange(len(centers)) > index
    following = np.flatnonzero(is_near & is_below & np.isfinite(costs))
    return tuple((int(n) + 1, round(float(costs[n]), 2)) for n in following)


def _rounded(values: np.ndarray) -> tuple[float, ...]:
    return tuple((values.astype(float).round(2) + 0.0).tolist())


def _thick_slices(scan: Scan, patient_size: float) -> list[Doubt]:
    spacing_mm = oriented(scan).grid.spacing_mm[2]
    limit_mm = min(_MAX_SLICE_SPACING_MM, _MAX_SCALED_SLICE_SPACING_MM * patient_size)
    if scan.modality is Modality.MR or spacing_mm <= limit_mm:
        return []
    text = f"The slices are {spacing_mm:.3g} mm apart: too thick to be sure of seeing every vertebra."
    return [Doubt("thick_slices", Scope.BODY, text)]
