"""Telling CT from MR by the intensities, and checking that a CT is in Hounsfield units (HU)."""

from dataclasses import dataclass

import numpy as np

from spinemark.core.doubts import Doubt, Scope
from spinemark.core.scan import AIR_HU, Grid, Modality, Scan

_SAMPLE_SIZE = 100_000
_MAX_THIN_AXIS = 32
"""An axis of up to this many voxels, such as that across a sagittal stack, is sampled in full."""
_MAX_PADDING_HU = -1100
"""A minimum below this is padding around the field of view, since even noisy air is higher."""
_NORMALISED_LIMIT, _MAX_8_BIT = 10, 255
"""Values that were scaled to 0-1, or to unit variance, stay under the first."""
_CT_OFFSETS = (1024, 2048, 32768)
"""What converters add to HU to store them unsigned."""
_CLEAR_PEAK_RATIO, _FAINT_PEAK_RATIO = 4.0, 2.5
"""The soft-tissue peak over the band below it. A faint peak is enough if the scan is known to be CT."""
_MAX_SAGITTAL_STACK_WIDTH_MM = 200
"""From left to right. A sagittal MR covers little more than the spine, and a CT the whole trunk."""
_MIN_CT_WIDTH_MM = 50
"""A narrower volume with square axial pixels is more likely a slab of an isotropic MR."""
_MIN_CT_MODE_FRACTION = 0.22
"""The histogram's mode lies at 0.24 to 0.8 of the range in windowed CT, and below 0.17 in T1 and T2 MR."""
_MAX_SATURATED_FRACTION = 0.005
"""If more voxels than this are at the maximum, the window was one for soft tissue, which saturates bone."""
_SOFT_WINDOW_FLOOR_HU, _MUSCLE_HU = -160, 50
_SOFT_WINDOW_FAT_FRACTION = 0.33
"""In a soft-tissue window, fat lies below this fraction of the range. Its peak can exceed muscle's."""

_NOT_HOUNSFIELD = Doubt(
    "not_hounsfield",
    Scope.SCAN,
    "The CT's values do not look like Hounsfield units, which the methods rely on.",
)


@dataclass(frozen=True)
class IntensityAssessment:
    """What a scan's intensities show about its modality and scale."""

    modality: Modality
    offset: float = 0
    """To subtract from the voxels, so that a CT is in HU and an MR's background is near zero."""
    doubts: tuple[Doubt, ...] = ()


def sample_intensities(voxels: np.ndarray) -> np.ndarray:
    """Sample about 100,000 voxels on a regular lattice, and return the finite values in ascending order."""
    axes = max(sum(length > _MAX_THIN_AXIS for length in voxels.shape), 1)
    step = max(int((voxels.size / _SAMPLE_SIZE) ** (1 / axes)), 1)
    values = voxels[
        tuple(slice(None, None, step if length > _MAX_THIN_AXIS else 1) for length in voxels.shape)
    ]
    values = values.astype(np.float32).ravel("K")
    return np.sort(values[np.isfinite(values)])


def assess_intensities(values: np.ndarray, grid: Grid, modality: Modality | None) -> IntensityAssessment:
    """Decide a scan's modality, unless it is known, and the offset of its intensities.

    Args:
        values: The scan's `sample_intensities`. It must not be empty.
        grid: The scan's grid.
        modality: The modality from the header or the user, if there is one.

    Returns:
        The assessment, with a doubt if the modality is an uncertain guess or a CT is not in HU.
    """
    if modality is Modality.MR:
        return IntensityAssessment(modality, _mr_offset(values))
    known_ct = modality is not None
    if offset := _ct_offset(values, _FAINT_PEAK_RATIO if known_ct else _CLEAR_PEAK_RATIO):
        text = f"The CT's values were not Hounsfield units, but HU + {offset}, and were shifted back."
        return IntensityAssessment(Modality.CT, offset, (Doubt("not_hounsfield", Scope.SCAN, text),))
    if _is_hounsfield(values) or (known_ct and _is_muscle_and_bone_only(values)):
        return IntensityAssessment(Modality.CT)
    if known_ct:
        return IntensityAssessment(Modality.CT, 0, (_NOT_HOUNSFIELD,))
    has_ct_negatives = _fraction_between(values, -np.inf, -75) > 0.05  # Fat or air. An MR has few if any.
    if has_ct_negatives or _is_rescaled_axial_ct(values, grid):
        return IntensityAssessment(Modality.CT, 0, (_guessed_modality_doubt(Modality.CT), _NOT_HOUNSFIELD))
    may_be_ct = (
        _ct_offset(values, _FAINT_PEAK_RATIO)
        or _is_muscle_and_bone_only(values)
        or _is_windowed_ct(values, grid)
    )
    return IntensityAssessment(
        Modality.MR, _mr_offset(values), (_guessed_modality_doubt(Modality.MR),) if may_be_ct else ()
    )


def _guessed_modality_doubt(modality: Modality) -> Doubt:
    text = (
        f"The modality, {modality}, is a doubtful guess from the intensities. Give --modality to settle it."
    )
    return Doubt("modality_guessed", Scope.SCAN, text)


def _fraction_between(values: np.ndarray, low: float, high: float) -> float:
    """The fraction of sorted values in the interval [`low`, `high`)."""
    start, stop = np.searchsorted(values, np.array([low, high], values.dtype))
    return (stop - start) / len(values)


def _fraction_at_minimum(values: np.ndarray) -> float:
    return np.searchsorted(values, values[0], "right") / len(values)


def _without_padding(values: np.ndarray) -> np.ndarray:
    return values[values > values[0]] if values[0] < min(_MAX_PADDING_HU, values[-1]) else values


def _is_hounsfield(values: np.ndarray) -> bool:
    """Whether the values are HU.

    Air must lie near −1000 and soft tissue near 0. Without air, fat must lie below 0 and muscle above.
    """
    values = _without_padding(values)
    if _fraction_between(values, -1990, -1200) > 0.1:
        return False
    air, between, tissue = (
        _fraction_between(values, *band) for band in ((-1200, -600), (-600, -200), (-200, 200))
    )
    if air > 0.01:
        body = _fraction_between(values, -600, np.inf)
        return body < 0.01 or tissue > max(0.2 * body, 1.5 * between)
    if between > 0.15 or (-600 < values[0] < 10 and _fraction_at_minimum(values) > 0.05):
        # Air has been rescaled, or clipped by a display window.
        return False
    # Interpolation can give an MR negative values, but its background is then a spike at 0.
    has_muscle = _fraction_between(values, 10, 110) > max(0.1, 2.5 * _fraction_between(values, -10, 10))
    has_fat = _fraction_between(values, -200, -40) > 0.002 or (
        values[0] < -5 and _is_muscle_and_bone_only(values)
    )
    return has_muscle and has_fat and _fraction_between(values, -200, 600) > 0.7


def _is_muscle_and_bone_only(values: np.ndarray) -> bool:
    """Whether there is a narrow muscle peak with bone above it, but no fat or air to prove that it is CT."""
    muscle = _fraction_between(values, 15, 75)
    darker, brighter = _fraction_between(values, -np.inf, 10), _fraction_between(values, 90, 150)
    return muscle > max(0.3, 8 * darker, 6 * brighter) and values[-1] > _MAX_8_BIT


def _ct_offset(values: np.ndarray, peak_ratio: float) -> int:
    """The offset that was added to a CT's HU, or 0.

    Soft tissue forms a peak with few values just below it.
    """
    if _fraction_between(values, -1200, -150) > 0.005:
        return 0
    for offset in _CT_OFFSETS:
        shifted = _without_padding(values - offset)
        below, peak, above = (
            _fraction_between(shifted, *band) for band in ((-500, -200), (-150, 150), (150, 450))
        )
        has_peak = (
            peak > max(0.01, peak_ratio * below, above / 2)
            and _fraction_between(shifted, -np.inf, -1150) < 0.1
        )
        if has_peak and (_is_hounsfield(shifted) or _is_muscle_and_bone_only(shifted)):
            return offset
    return 0


def _is_windowed_ct(values: np.ndarray, grid: Grid) -> bool:
    """Whether the image is normalised, or 8-bit with clipped air, and is wider than a sagittal MR stack."""
    is_rescaled = values[-1] < _NORMALISED_LIMIT or (
        values[-1] <= _MAX_8_BIT and _fraction_at_minimum(values) > 0.15
    )
    return _width_mm(grid) > _MAX_SAGITTAL_STACK_WIDTH_MM and is_rescaled and values[0] < values[-1]


def _is_rescaled_axial_ct(values: np.ndarray, grid: Grid) -> bool:
    """Whether the image is 8-bit or normalised, has axial slices, and shows soft tissue as mid-grey."""
    sizes_mm = np.abs(grid.voxel_to_lps[:2, :3]).max(axis=1)
    axial = np.isclose(sizes_mm[0], sizes_mm[1], rtol=0.1) and _width_mm(grid) >= _MIN_CT_WIDTH_MM
    return bool(axial and _is_8_bit_or_normalised(values) and _mode_fraction(values) >= _MIN_CT_MODE_FRACTION)


def _width_mm(grid: Grid) -> float:
    """The extent of the image from the patient's right to left."""
    return float(np.abs(grid.voxel_to_lps[0, :3]) @ grid.shape)


def _is_8_bit_or_normalised(values: np.ndarray) -> bool:
    return values[0] < values[-1] and (
        values[-1] < _NORMALISED_LIMIT or (values[0] >= 0 and values[-1] <= _MAX_8_BIT)
    )


def _mode_fraction(values: np.ndarray, above: float = 0.02) -> float:
    """The histogram's mode as a fraction of the range. Values up to `above`, or saturated, are ignored."""
    fractions = (values - values[0]) / (values[-1] - values[0])
    counts, _ = np.histogram(fractions[(fractions > above) & (fractions < 1)], bins=50, range=(0, 1))
    return (np.convolve(counts, np.ones(5), "same").argmax() + 0.5) / len(counts)


def rescale_to_approximate_hu(scan: Scan) -> Scan:
    """Rescale an 8-bit or normalised CT to approximate HU, for detection.

    Any other scan is returned as is.
    """
    if not any(doubt.code == _NOT_HOUNSFIELD.code for doubt in scan.doubts):
        return scan
    values = sample_intensities(scan.voxels)
    if not _is_8_bit_or_normalised(values):
        return scan
    is_soft_tissue_window = np.mean(values == values[-1]) > _MAX_SATURATED_FRACTION
    muscle_fraction = _mode_fraction(values, _SOFT_WINDOW_FAT_FRACTION if is_soft_tissue_window else 0.02)
    if muscle_fraction < _MIN_CT_MODE_FRACTION:
        return scan
    # Map the minimum to the lower end of the window, and the mode to muscle. A wide window starts at air.
    floor_hu = _SOFT_WINDOW_FLOOR_HU if is_soft_tissue_window else AIR_HU
    slope = np.float32((_MUSCLE_HU - floor_hu) / (muscle_fraction * (values[-1] - values[0])))
    return scan.with_voxels((scan.voxels - values[0]) * slope + np.float32(floor_hu))


def _mr_offset(values: np.ndarray) -> float:
    """The background's value if normalisation has put it well below zero, and else 0."""
    percentile_5, percentile_99 = values[len(values) // 20], values[-1 - len(values) // 100]
    return float(percentile_5) if percentile_5 < -0.05 * (percentile_99 - percentile_5) else 0
