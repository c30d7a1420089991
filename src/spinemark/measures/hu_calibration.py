"""Checking that a CT's values are calibrated Hounsfield units, by the tissues near the spine."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from spinemark.core.anatomy import LEVELS
from spinemark.core.observations import ReferenceTissues
from spinemark.core.spine import Vertebra

_FAT_HU, _MUSCLE_HU = -88.0, 45.0
"""What they read near the spine in a calibrated scan. The mean of their two offsets varies by about 10 HU."""
_MAX_OFFSET_HU = 30
_MAX_LOCAL_OFFSET_HU = 42
"""For the tissues near one body, which vary more than those of the whole trunk."""
_MAX_NECK_DARKENING_HU, _MAX_LOCAL_NECK_DARKENING_HU = 60, 80
"""Beam hardening darkens all that lies between the shoulders, and head and neck protocols vary more."""
_NECK_AND_SHOULDERS = LEVELS[: LEVELS.index("T7")]
_MIN_TRUNK_BODIES = 3
"""With so many below the shoulders, they alone decide for the whole scan."""
_DENSE_MUSCLE_HU, _DARK_MUSCLE_HU, _DARK_FAT_HU = 73, 21, -110
"""A fault shifts both. Cachexia and a low tube voltage shift only the fat, and myosteatosis the muscle."""
_MUSCLE_OR_FAT_HU = (-165, 90)
"""Where only one tissue is found it can be either."""
_CANAL_HU, _DARK_MUSCLE_BY_CANAL_HU = (-12, 62), 10
"""Over the trunk the canal reads 0 to 45 HU. It is the reference where a small field holds no fat."""
_MAX_SHADED_FRACTION = 1 / 3
"""If the tissues are off beside so many bodies, the shading reaches the others too."""
_AIR_HU = (-1100, -860)
"""Outside this range the scale is wrong by a tenth or more. The foam of a mattress reads up to −900."""
_MIN_CORTEX_HU, _MIN_CORTEX_BODIES = 720, 4
"""The densest bone of an adult's spine reads 950 HU or more, even in osteoporosis and in 5 mm slices."""
_MAX_HALVED_MARROW_HU = 150
"""A density image lowers the marrow too. Faint cortex around dense marrow is a child's, or is blurred."""
_FAT_BY_DENSITY_HU, _MIN_CORTEX_BY_DENSITY_HU = -65, 900
"""Fat has 0.95 of water's electron density. Where it reads like that, the cortex is held to more."""


def calibration_faults(
    vertebrae: Sequence[Vertebra], tissues: Sequence[ReferenceTissues | None]
) -> list[str | None]:
    """For each vertebra, the reason that the values around it are not calibrated HU, or None.

    Args:
        vertebrae: A CT's vertebrae with their attenuations, head to foot.
        tissues: What was read near each, or None if it was not sampled.
    """
    in_neck = [vertebra.level in _NECK_AND_SHOULDERS for vertebra in vertebrae]
    sampled = [near for near in tissues if near]
    trunk = [near for near, is_neck in zip(tissues, in_neck, strict=True) if near and not is_neck]
    has_trunk = len(trunk) >= _MIN_TRUNK_BODIES
    overall = _median(trunk if has_trunk else sampled)
    is_neck_scan = any(in_neck) and not has_trunk
    max_darkening_hu = _MAX_NECK_DARKENING_HU if is_neck_scan else _MAX_OFFSET_HU
    scan_fault = (
        _offset_fault(overall, max_darkening_hu, _MAX_OFFSET_HU)
        or (_canal_fault(overall) if has_trunk else None)
        or _air_fault(overall)
        or _bone_fault(overall, vertebrae)
    )
    local_faults = []
    for near, is_neck in zip(tissues, in_neck, strict=True):
        max_darkening_hu = _MAX_LOCAL_NECK_DARKENING_HU if is_neck or is_neck_scan else _MAX_LOCAL_OFFSET_HU
        local_faults.append(_offset_fault(near, max_darkening_hu, _MAX_LOCAL_OFFSET_HU) if near else None)

    # Bodies without a value are left out, since streaks from their metal shift the tissues beside them.
    pairs = zip(local_faults, vertebrae, strict=True)
    of_measured = [fault for fault, vertebra in pairs if vertebra.measures.trabecular_hu is not None]
    shaded = [fault for fault in of_measured if fault]
    if len(shaded) >= max(2, _MAX_SHADED_FRACTION * len(of_measured)):
        scan_fault = scan_fault or shaded[0]
    faults = [scan_fault or fault for fault in local_faults]
    return [fault and f"The values are not calibrated Hounsfield units: {fault}." for fault in faults]


def _median(readings: Sequence[ReferenceTissues]) -> ReferenceTissues:
    """The median of each tissue. A reading without fat counts only if all lack it: its muscle may be fat."""
    readings = [reading for reading in readings if reading.fat_hu is not None] or readings
    medians = {}
    for field in fields(ReferenceTissues):
        values = [value for reading in readings if (value := getattr(reading, field.name)) is not None]
        medians[field.name] = float(np.median(values)) if values else None
    return ReferenceTissues(**medians)


def _offset_fault(
    tissues: ReferenceTissues, max_darkening_hu: float, max_brightening_hu: float
) -> str | None:
    fat_hu, muscle_hu = tissues.fat_hu, tissues.muscle_hu
    if muscle_hu is None:
        return None
    if fat_hu is None:
        is_off = not _MUSCLE_OR_FAT_HU[0] <= muscle_hu <= _MUSCLE_OR_FAT_HU[1]
        return f"muscle near the spine reads {muscle_hu:.0f}, not about 45" if is_off else None
    offset_hu = (fat_hu - _FAT_HU + muscle_hu - _MUSCLE_HU) / 2
    is_too_bright = offset_hu > max_brightening_hu and muscle_hu > _DENSE_MUSCLE_HU
    is_too_dark = offset_hu < -max_darkening_hu and fat_hu < _DARK_FAT_HU and muscle_hu < _DARK_MUSCLE_HU
    if not (is_too_bright or is_too_dark):
        return None
    return f"fat and muscle near the spine read {fat_hu:.0f} and {muscle_hu:.0f}, not about -90 and 45"


def _canal_fault(tissues: ReferenceTissues) -> str | None:
    canal_hu, muscle_hu = tissues.canal_hu, tissues.muscle_hu
    if canal_hu is None or tissues.fat_hu is not None:
        return None
    is_too_dark = canal_hu < _CANAL_HU[0] and (muscle_hu is None or muscle_hu < _DARK_MUSCLE_BY_CANAL_HU)
    is_too_bright = canal_hu > _CANAL_HU[1] and (muscle_hu is None or muscle_hu > _DENSE_MUSCLE_HU)
    return f"the spinal canal reads {canal_hu:.0f}, not about 25" if is_too_dark or is_too_bright else None


def _air_fault(tissues: ReferenceTissues) -> str | None:
    if tissues.air_hu is None or _AIR_HU[0] <= tissues.air_hu <= _AIR_HU[1]:
        return None
    return f"air reads {tissues.air_hu:.0f}, not -1000"


def _bone_fault(tissues: ReferenceTissues, vertebrae: Sequence[Vertebra]) -> str | None:
    """A density image leaves fat, muscle and air almost as they are, and about halves bone."""
    marrow_hu = [hu for vertebra in vertebrae if (hu := vertebra.measures.trabecular_hu) is not None]
    if tissues.densest_bone_hu is None or tissues.fat_hu is None or len(marrow_hu) < _MIN_CORTEX_BODIES:
        return None
    is_halved = tissues.densest_bone_hu < _MIN_CORTEX_HU and np.median(marrow_hu) <= _MAX_HALVED_MARROW_HU
    is_density = tissues.densest_bone_hu < _MIN_CORTEX_BY_DENSITY_HU and tissues.fat_hu > _FAT_BY_DENSITY_HU
    if not (is_halved or is_density):
        return None
    return f"the densest bone reads only {tissues.densest_bone_hu:.0f}, as in a density or high-energy image"
