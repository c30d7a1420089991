"""The change of one vertebral body's heights between two scans, and whether that is a new fracture."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from spinemark.comparing.examinations import Examination
from spinemark.comparing.registration import applied
from spinemark.core.observations import Heights, Outline, point
from spinemark.core.scan import Modality
from spinemark.core.spine import Vertebra
from spinemark.geometry.field_of_view import in_field_of_view
from spinemark.geometry.frames import vertebral_frames
from spinemark.measures.attenuation import has_metal_inside
from spinemark.measures.mask_heights import mask_heights_mm

FRACTURE_LOSS, FRACTURE_LOSS_MM = 0.2, 4.0
"""A new fracture has lost at least this share and this length of one of its heights."""
_NEAR_FRACTURE = 0.75
"""From this share of those limits a loss may be a fracture, since outlines understate the collapse of a small
body. No intact vertebra of the real tuning pairs lost so much."""
_CONFIRMING_LOSS = 0.1
"""What the masks must lose too. It is less, because a mask tends to overrun a collapsed body."""
_EDGE_MARGIN_MM = 5.0
"""An outline that comes from the other scan may be some mm off."""
_ACROSS_MODALITIES_MM = 2.0
"""Added to the error between a CT and an MR. MR shows the cortex dark, and a body measures so much lower."""


@dataclass(frozen=True)
class BodyHeights:
    """One body's anterior, middle and posterior heights in one scan, by each of two measurements."""

    outline_mm: np.ndarray | None
    mask_mm: np.ndarray | None
    error_mm: float
    modality: Modality
    note: str | None = None
    """Why there is no outline."""


@dataclass(frozen=True)
class HeightChange:
    """The fields of a `Pair` that are about heights."""

    height_change_mm: float | None = None
    height_changes_mm: Heights | None = None
    height_error_mm: float | None = None
    new_fracture: bool | None = None
    height_note: str | None = None


def height_change(earlier: BodyHeights, later: BodyHeights) -> HeightChange:
    """Compare a body's heights. The outlines give them, and the masks are a second opinion."""
    bias_mm = 0.0 if earlier.modality is later.modality else _ACROSS_MODALITIES_MM
    error_mm = round(math.hypot(earlier.error_mm, later.error_mm) + bias_mm, 1)
    if earlier.outline_mm is None or later.outline_mm is None:
        return _by_masks_alone(earlier, later, error_mm)

    changes_mm = (later.outline_mm - earlier.outline_mm).round(1)
    is_large = _is_large(earlier.outline_mm, changes_mm)
    if is_large.any():
        doubt = _why_not_fractured(earlier, later, changes_mm, error_mm)
    else:
        doubt = _why_not_intact(earlier, later, changes_mm, error_mm)
    return _reported(changes_mm, is_large, error_mm, None if doubt else bool(is_large.any()), doubt)


def _is_large(before_mm: np.ndarray, changes_mm: np.ndarray) -> np.ndarray:
    return np.asarray(-changes_mm >= np.maximum(FRACTURE_LOSS * before_mm, FRACTURE_LOSS_MM))


def _large_mask_changes_mm(earlier: BodyHeights, later: BodyHeights) -> np.ndarray | None:
    """The changes (3,) of the masks' heights, if one of them is as large as a fracture."""
    if earlier.mask_mm is None or later.mask_mm is None:
        return None
    changes_mm = (later.mask_mm - earlier.mask_mm).round(1)
    return changes_mm if _is_large(earlier.mask_mm, changes_mm).any() else None


def _why_not_fractured(
    earlier: BodyHeights, later: BodyHeights, changes_mm: np.ndarray, error_mm: float
) -> str | None:
    """Why a large loss between two outlines does not prove a fracture."""
    assert earlier.outline_mm is not None
    if -changes_mm[_is_large(earlier.outline_mm, changes_mm)].min() <= error_mm:
        return "The body seems lower, but the loss is within the measurements' error."
    if _is_large(earlier.outline_mm, changes_mm + error_mm).any():
        return None  # Even the least loss that the errors allow is a fracture.
    if earlier.mask_mm is None or later.mask_mm is None:
        return "The body seems lower, but its masks could not be measured to confirm it."
    if (1 - later.mask_mm / earlier.mask_mm).max() < _CONFIRMING_LOSS:
        return "The outlines show a loss of height that the masks do not."
    return None


def _why_not_intact(
    earlier: BodyHeights, later: BodyHeights, changes_mm: np.ndarray, error_mm: float
) -> str | None:
    """Why a smaller change between two outlines does not rule out a fracture."""
    assert earlier.outline_mm is not None
    if _large_mask_changes_mm(earlier, later) is not None:
        return "The masks show a loss of height that the outlines do not."
    is_near = _is_large(earlier.outline_mm, changes_mm / _NEAR_FRACTURE)
    if (is_near & _is_large(earlier.outline_mm, changes_mm - error_mm)).any():
        return "The loss is a little under that of a fracture, by less than the measurements' error."
    return None


def _by_masks_alone(earlier: BodyHeights, later: BodyHeights, error_mm: float) -> HeightChange:
    """A collapse can blur the endplates. The masks can then show a fracture, but cannot rule one out."""
    when, missing = ("earlier", earlier) if earlier.outline_mm is None else ("later", later)
    note = f"No outline in the {when} scan. {missing.note or ''}".strip()
    changes_mm = _large_mask_changes_mm(earlier, later)
    if changes_mm is None or earlier.mask_mm is None:
        return HeightChange(height_note=note)
    is_large = _is_large(earlier.mask_mm, changes_mm)
    new_fracture = True if -changes_mm[is_large].min() > error_mm else None
    return _reported(changes_mm, is_large, error_mm, new_fracture, f"{note} The change is that of the masks.")


def _reported(
    changes_mm: np.ndarray, is_large: np.ndarray, error_mm: float, new_fracture: bool | None, note: str | None
) -> HeightChange:
    shown = np.where(is_large, changes_mm, 0).argmin() if is_large.any() else np.abs(changes_mm).argmax()
    return HeightChange(float(changes_mm[shown]) + 0.0, point(changes_mm, 1), error_mm, new_fracture, note)


def body_heights(side: Examination, index: int, partner: Vertebra, partner_to_own: np.ndarray) -> BodyHeights:
    """The heights of the vertebra at an index of one scan.

    If it has no outline, its mask is measured where the outline of its `partner` in the other scan comes to
    lie under a transform (4, 4). Its error is then taken as the partner's, or as one slice if that is more.
    """
    vertebra = side.spine.vertebrae[index]
    measures, mask = vertebra.measures, side.masks.get(vertebra.id)
    if measures.height_error_mm is not None:
        sampled = side.spine.samples[vertebra.id].mask
        outline_mm = np.array([measures.height_front_mm, measures.height_middle_mm, measures.height_back_mm])
        mask_mm = np.array(sampled.heights_mm) if sampled and sampled.heights_mm else None
        return BodyHeights(outline_mm, mask_mm, measures.height_error_mm, side.scan.modality)

    heights_mm = None
    if mask and partner.outline:
        points_lps = applied(partner_to_own, np.array(partner.outline.sagittal))
        if _has_sound_mask(side, index, points_lps):
            heights_mm = mask_heights_mm(mask, Outline(tuple(map(point, points_lps))))  # type: ignore[arg-type]
    grid = side.scan.grid
    error_mm = max(partner.measures.height_error_mm or 0, float(grid.spacing_mm[grid.axis_across(2)]))
    mask_mm = np.array(heights_mm) if heights_mm else None
    return BodyHeights(None, mask_mm, error_mm, side.scan.modality, measures.outline_note)


def _has_sound_mask(side: Examination, index: int, outline_lps: np.ndarray) -> bool:
    """Both the edge of the image and metal take a piece out of a mask, which looks like a fracture."""
    is_at_end = side.spine.vertebrae[index].at_edge or index in (0, len(side.spine) - 1)
    if is_at_end or not in_field_of_view(side.scan, outline_lps, _EDGE_MARGIN_MM).all():
        return False
    frame = vertebral_frames(side.scan, side.spine.centers_lps, side.spine.observations.pose)[index]
    return not (side.scan.modality is Modality.CT and has_metal_inside(side.scan, frame))
