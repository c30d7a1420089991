"""Checks of a vertebra's shape. They know its size from its neighbours' spacing, and nothing of its name."""

import numpy as np

from spinemark.core.scan import Modality
from spinemark.segmentation.crops import Crop

_FURTHEST_BODY = 0.6
"""From the centre to the nearest voxel of the body, in vertebral heights. The atlas's arch lies at 0.4."""
_LEAST_CONFIDENCE = {Modality.CT: 0.8, Modality.MR: 0.72}
"""Of the Dice that the network expects of itself. Clear vertebrae have 0.95 in CT and 0.92 in MR."""
_CT_VOLUME = (0.45, 7.0)
"""Of a whole vertebra, in cubes of the vertebral height. Adults have 1.2 to 4, and a vertebra plana 0.8."""
_MR_BODY_AREA = (0.08, 1.9)
"""Of the body's largest section, in squares of that height. Adults have 0.5 to 1, and C2 about 1.4."""
_TALLEST_BODY = 1.75
"""In vertebral heights, counting the sections of at least half the largest area. Two bodies make 1.8."""


def why_implausible(
    crop: Crop, bone: np.ndarray, body: np.ndarray, confidence: float, is_cut: bool
) -> str | None:
    """A sentence on why a mask cannot be trusted, or None if it passes.

    Args:
        crop: What the network saw.
        bone: The voxels of the whole vertebra, on the crop's grid.
        body: Those of its body.
        confidence: The Dice that the network expects of itself.
        is_cut: Whether the image cuts the vertebra, which may then be of any small size.
    """
    size_mm, spacing_mm = crop.frame.size_mm, crop.grid.spacing_mm
    inferior, posterior, _ = crop.frame.from_lps(crop.grid.to_lps(np.argwhere(body))).T
    if not body.any() or np.hypot(inferior, posterior).min() > _FURTHEST_BODY:
        return "No vertebral body was found at its centre."
    if confidence < _LEAST_CONFIDENCE[crop.modality]:
        return "The edges of the vertebra cannot be made out."

    if crop.modality is Modality.CT:
        amount, (least, most) = np.count_nonzero(bone) * np.prod(spacing_mm / size_mm), _CT_VOLUME
    else:
        amount, (least, most) = body.sum(axis=(1, 2)).max() * np.prod(spacing_mm[1:] / size_mm), _MR_BODY_AREA
    if amount > most:
        return "The mask is too large for one vertebra."
    if amount < least and not is_cut:
        return "The mask is too small for a vertebra."

    areas = body.sum(axis=(1, 2) if crop.modality is Modality.CT else (0, 2))
    step_mm = spacing_mm[0 if crop.modality is Modality.CT else 1]
    if np.count_nonzero(areas >= areas.max() / 2) * step_mm > _TALLEST_BODY * size_mm:
        return "The mask takes in more than one vertebral body."
    return None
