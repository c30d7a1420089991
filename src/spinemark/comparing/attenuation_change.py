"""The change of one vertebra's trabecular attenuation between two scans."""

from spinemark.core.measures import Measures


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
