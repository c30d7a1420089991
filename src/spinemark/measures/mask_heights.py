"""A vertebral body's heights from its mask: a second measurement, in 3D, beside the outline's."""

import numpy as np

from spinemark.core.masks import LEAST_LOG_ODDS, BodyMask, MissingMask
from spinemark.core.observations import Heights, Outline, point
from spinemark.geometry.log_odds import log_odds_at
from spinemark.measures.endplates import Endplates

_DEPTHS = ((0.05, 0.1, 0.15, 0.2), (0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7), (0.8, 0.85, 0.9, 0.95))
"""The anterior, central and posterior parts of an endplate, as fractions of its depth from the front."""
_LATERAL_OFFSETS = np.array([-0.24, -0.12, 0, 0.12, 0.24])
"""As fractions of the body's depth. They stay inside the ring apophysis, which a fracture often spares."""
_REACH, _STEP_MM = 0.85, 0.7
"""How far each column is searched above and below the body's centre, in vertebral heights, and how finely."""


def mask_heights_mm(mask: BodyMask | MissingMask, outline: Outline | None) -> Heights | None:
    """Measure the distance between a mask's endplates, in columns all over the vertebral body.

    The middle height is the median over the centre of the endplates, so a focal Schmorl node does not lower
    it. The anterior and posterior heights are the greatest near each wall, since masks have round corners.

    Args:
        mask: The body's mask.
        outline: Its outline, which gives only the axes and the extent without osteophytes.

    Returns:
        The anterior, middle and posterior heights. None without an outline or a mask, or if the edge of a CT
        cuts the body.
    """
    # The side of an MR stack cuts most bodies, and leaves their endplates as they are.
    if outline is None or isinstance(mask, MissingMask) or (mask.is_body_cut and not mask.is_sliced):
        return None
    anterior, central, posterior = (_column_heights_mm(mask, Endplates.of(outline), at) for at in _DEPTHS)
    walls = [max(map(_median_height, wall[:, 1:-1])) for wall in (anterior, posterior)]
    heights_mm = (walls[0], _median_height(central), walls[1])
    return point(heights_mm, places=1) if min(heights_mm) > 0 else None


def _median_height(heights_mm: np.ndarray) -> float:
    """Of the columns that meet the body, since a thin MR stack covers only some. 0 if none does."""
    return float(np.median(heights_mm[heights_mm > 0])) if heights_mm.any() else 0.0


def _column_heights_mm(mask: BodyMask, endplates: Endplates, depths: tuple[float, ...]) -> np.ndarray:
    """The heights (depths, lateral offsets) between the body's outermost surfaces, or 0 beside it."""
    left, _, superior = endplates.axes
    anterior, _, posterior = (endplates.upper + endplates.lower) / 2
    reach_mm = _REACH * float(np.linalg.norm(mask.step_lps))
    points_lps = (
        anterior
        + np.reshape(depths, (-1, 1, 1, 1)) * (posterior - anterior)
        + _LATERAL_OFFSETS[:, None, None] * np.linalg.norm(posterior - anterior) * left
        + np.arange(-reach_mm, reach_mm, _STEP_MM)[:, None] * superior
    )
    log_odds = log_odds_at(mask.vertebral_body, points_lps)
    log_odds[..., [0, -1]] = LEAST_LOG_ODDS
    steps = log_odds.shape[-1] - 1 - _first_crossing(log_odds) - _first_crossing(log_odds[..., ::-1])
    return np.where((log_odds > 0).any(axis=-1), steps * _STEP_MM, 0)


def _first_crossing(log_odds: np.ndarray) -> np.ndarray:
    """The fractional index on the last axis at which the log odds first turn positive."""
    first = np.maximum((log_odds > 0).argmax(axis=-1, keepdims=True), 1)
    inside, outside = (np.take_along_axis(log_odds, index, axis=-1) for index in (first, first - 1))
    return (first - inside / np.maximum(inside - outside, 1e-6))[..., 0]
