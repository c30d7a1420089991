"""What has changed in one vertebra between two scans: its heights, and its attenuation."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from spinemark.core.measures import Measures
from spinemark.core.observations import Heights, point

FRACTURE_LOSS, FRACTURE_LOSS_MM = 0.2, 4.0
"""A new fracture has lost at least this share and this length of one of its heights."""


@dataclass(frozen=True)
class HeightChange:
    """The fields of a `Pair` that are about heights."""

    height_change_mm: float | None = None
    height_changes_mm: Heights | None = None
    height_error_mm: float | None = None
    new_fracture: bool | None = None
    height_note: str | None = None


def height_change(earlier: Measures, later: Measures) -> HeightChange:
    """Compare the heights of one vertebral body's two outlines."""
    for when, measures in (("earlier", earlier), ("later", later)):
        if measures.height_error_mm is None:
            return HeightChange(
                height_note=f"No heights in the {when} scan. {measures.outline_note or ''}".strip()
            )
    before_mm, after_mm = (
        np.array([each.height_front_mm, each.height_middle_mm, each.height_back_mm])
        for each in (earlier, later)
    )
    changes_mm = (after_mm - before_mm).round(1)
    error_mm = round(math.hypot(earlier.height_error_mm or 0, later.height_error_mm or 0), 1)
    is_large = -changes_mm >= np.maximum(FRACTURE_LOSS * before_mm, FRACTURE_LOSS_MM)
    shown = np.where(is_large, changes_mm, 0).argmin() if is_large.any() else np.abs(changes_mm).argmax()
    new_fracture: bool | None = bool(is_large.any())
    note = None
    if new_fracture and -changes_mm[shown] <= error_mm:
        new_fracture, note = None, "The body seems lower, but the loss is within the measurements' error."
    return HeightChange(float(changes_mm[shown]) + 0.0, point(changes_mm, 1), error_mm, new_fracture, note)


def hu_change(earlier: Measures, later: Measures) -> tuple[float | None, str | None]:
    """The change of the trabecular attenuation, or None, with a note on why or on what limits it."""
    if "trabecular_hu" not in earlier or "trabecular_hu" not in later:
        return None, "Only CT has an attenuation."
    if earlier.trabecular_hu is None:
        return None, f"No attenuation in the earlier scan. {earlier.trabecular_note}"
    if later.trabecular_hu is None:
        return None, f"No attenuation in the later scan. {later.trabecular_note}"
    contrasts = {earlier.contrast_given, later.contrast_given}
    voltages_kv = {earlier.tube_voltage_kv, later.tube_voltage_kv}
    if None in contrasts:
        return None, "It cannot be told whether contrast was given."
    if len(contrasts) > 1:
        return None, "Only one of the scans has contrast."
    if len(voltages_kv - {None}) > 1:
        return None, "The tube voltages differ."
    limits = [
        "The tube voltage is not known, and is taken to be the same." if None in voltages_kv else None,
        "Both scans have contrast, whose phase may differ." if True in contrasts else None,
        later.trabecular_note or earlier.trabecular_note,
    ]
    return round(later.trabecular_hu - earlier.trabecular_hu, 1) + 0.0, " ".join(filter(None, limits)) or None
