"""Judging a spine's attenuations: which are withheld, and which are flagged as not the patient's own bone."""

from collections.abc import Mapping, Sequence

import numpy as np

from spinemark.core.observations import DensitySample, Sample
from spinemark.core.spine import Vertebra, with_measures
from spinemark.measures.attenuation import no_attenuation
from spinemark.measures.contrast import contrast_in_aorta
from spinemark.measures.hu_calibration import calibration_faults
from spinemark.measures.sclerosis import is_thoracolumbar, too_dense_for_spine, why_sclerotic

_OUTLIER_HU, _OUTLIER_FRACTION = 60, 0.4
"""Attenuation is flagged if it is further than both from the neighbours'. Healthy ones differ by 10 to 20."""


def with_attenuation_flags(vertebrae: Sequence[Vertebra], samples: Mapping[int, Sample]) -> list[Vertebra]:
    """Withhold or flag the attenuations that are not those of the patient's bone, and detect contrast.

    Args:
        vertebrae: Head to foot, with the attenuations that were sampled, and their grades.
        samples: By body ID. Those of MR, and of releases up to 0.2.0, have no `density`.
    """
    densities = [sample.density if (sample := samples.get(v.id)) else None for v in vertebrae]
    faults = calibration_faults(vertebrae, [density.tissues if density else None for density in densities])
    judged = [_withheld(vertebra, fault) for vertebra, fault in zip(vertebrae, faults, strict=True)]

    scleroses = [
        why_sclerotic(vertebra, density) for vertebra, density in zip(judged, densities, strict=True)
    ]
    judged = [_withheld(vertebra, reason) for vertebra, reason in zip(judged, scleroses, strict=True)]
    too_dense = too_dense_for_spine(judged, densities, sclerotic_bodies=sum(map(bool, scleroses)))
    notes = [_flag(judged, n, too_dense) for n in range(len(judged))]
    judged = [
        with_measures(vertebra, {"trabecular_note": note}) if note else vertebra
        for vertebra, note in zip(judged, notes, strict=True)
    ]
    calibrated = [None if fault else density for density, fault in zip(densities, faults, strict=True)]
    return _with_contrast(judged, calibrated)


def _withheld(vertebra: Vertebra, reason: str | None) -> Vertebra:
    if reason is None or vertebra.measures.trabecular_hu is None:
        return vertebra
    return with_measures(vertebra, no_attenuation(reason))


def _flag(vertebrae: Sequence[Vertebra], index: int, too_dense: Mapping[int, str]) -> str | None:
    vertebra = vertebrae[index]
    hu = vertebra.measures.trabecular_hu
    if hu is None:
        return None
    if vertebra.measures.deformity_grade:
        return "The vertebral body seems to have lost height, which makes it denser."

    neighbours = [*vertebrae[max(index - 2, 0) : index], *vertebrae[index + 1 : index + 3]]
    sound = [other for other in neighbours if is_thoracolumbar(other) and other.id not in too_dense]
    measured = [value for other in sound if (value := other.measures.trabecular_hu) is not None]
    if is_thoracolumbar(vertebra) and len(measured) >= 2:
        usual_hu = float(np.median(measured))
        if abs(hu - usual_hu) > max(_OUTLIER_HU, _OUTLIER_FRACTION * usual_hu):
            return (
                f"The attenuation is far from its neighbours' {usual_hu:.0f} HU: "
                "the vertebral body may be sclerotic, or hold a lesion."
            )
    return too_dense.get(vertebra.id)


def _with_contrast(vertebrae: list[Vertebra], densities: Sequence[DensitySample | None]) -> list[Vertebra]:
    """The vertebrae with `contrast_given` from the aorta, wherever the header does not give it."""
    readings = [(v.level, each.aorta_hu) for v, each in zip(vertebrae, densities, strict=True) if each]
    is_enhanced = contrast_in_aorta(readings)
    if is_enhanced is None:
        return vertebrae
    return [
        with_measures(vertebra, {"contrast_given": is_enhanced})
        if vertebra.measures.contrast_given is None
        else vertebra
        for vertebra in vertebrae
    ]
