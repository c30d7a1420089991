"""Telling CT from MR, and checking that a CT is in Hounsfield units (HU)."""

from dataclasses import dataclass

import numpy as np

from spinemark.scan import Grid, Modality

_SAMPLE_SIZE = 100_000
_OFFSETS = (1024, 2048, 32768, -1024)
_WIDEST_SAGITTAL_STACK_MM = 160
_OTHER_MODALITIES = {
    "CR": "X-ray",
    "DX": "X-ray",
    "MG": "mammography",
    "NM": "nuclear medicine",
    "PT": "PET",
    "RTDOSE": "a radiotherapy dose",
    "RTPLAN": "a radiotherapy plan",
    "RTSTRUCT": "radiotherapy contours",
    "SEG": "a segmentation",
    "SR": "a report",
    "US": "ultrasound",
    "XA": "angiography",
}

_NOT_HOUNSFIELD = "The CT's values do not look like Hounsfield units, which the methods rely on."
_SHIFTED = (
    "The CT's values were not Hounsfield units: they looked like HU {offset:+d}, and were shifted back."
)
_GUESSED = "The modality, {modality}, is a doubtful guess from the intensities. Give --modality to settle it."


def unhandled(code: str) -> str:
    """What to call a DICOM modality other than CT and MR."""
    if code in _OTHER_MODALITIES:
        return f"{_OTHER_MODALITIES[code]} (modality {code})"
    return f"modality {code}" if code.isalnum() and len(code) <= 16 else "an unknown modality"


@dataclass(frozen=True)
class Verdict:
    modality: Modality
    offset: float = 0
    """To take off the voxels, so that a CT is in HU and an MR's background is near zero."""
    warnings: tuple[str, ...] = ()


def sample_of(voxels: np.ndarray) -> np.ndarray:
    """The finite values on an even lattice through the image, in ascending order."""
    axes = max(sum(length > 32 for length in voxels.shape), 1)
    step = max(int((voxels.size / _SAMPLE_SIZE) ** (1 / axes)), 1)
    values = voxels[tuple(slice(None, None, step if length > 32 else 1) for length in voxels.shape)]
    values = values.astype(np.float32).ravel("K")
    return np.sort(values[np.isfinite(values)])


def judge(values: np.ndarray, grid: Grid, modality: Modality | None) -> Verdict:
    """Settle the modality, if it is not known, and the scale. `values` is the image's `sample_of`."""
    if modality is Modality.MR:
        return Verdict(modality, _mr_offset(values))
    if _is_hounsfield(values, known_ct=modality is not None):
        return Verdict(Modality.CT)
    for offset in _OFFSETS:
        if _is_hounsfield(values - offset, known_ct=modality is not None) and _has_tissue_peak(
            values - offset
        ):
            return Verdict(Modality.CT, offset, (_SHIFTED.format(offset=offset),))
    if modality:
        return Verdict(modality, 0, (_NOT_HOUNSFIELD,))
    if _share(values, -np.inf, -75) > 0.05:
        return Verdict(Modality.CT, 0, (_GUESSED.format(modality="CT"), _NOT_HOUNSFIELD))
    doubts = (_GUESSED.format(modality="MR"),) if _may_be_ct(values, grid) else ()
    return Verdict(Modality.MR, _mr_offset(values), doubts)


def _share(values: np.ndarray, low: float, high: float) -> float:
    """The share of sorted values from `low` up to, but without, `high`."""
    start, stop = np.searchsorted(values, np.array([low, high], values.dtype))
    return (stop - start) / len(values)


def _floor_share(values: np.ndarray) -> float:
    return np.searchsorted(values, values[0], "right") / len(values)


def _is_hounsfield(values: np.ndarray, *, known_ct: bool) -> bool:
    """Air near −1000 and soft tissue near 0 or, in a crop without air, fat below 0 and muscle above."""
    if values[0] < -1100:
        values = values[values > values[0]]  # Padding.
        if len(values) == 0 or _share(values, -1990, -1200) > 0.1:
            return False
    air, tissue, between = (_share(values, *band) for band in ((-1200, -600), (-200, 200), (-600, -200)))
    if air > 0.01:
        body = _share(values, -600, np.inf)
        return body < 0.01 or tissue > max(0.25 * body, 1.5 * between)
    if between > 0.1 or (values[0] > -600 and _floor_share(values) > 0.05 and values[0] < 10):
        return False  # Air has been scaled, or cut off by a display window.
    muscle = _share(values, 10, 110)
    has_fat = _share(values, -200, -40) > 0.002
    return muscle > max(0.1, _share(values, -10, 10)) and (has_fat or (known_ct and values[-1] > 255))


def _has_tissue_peak(values: np.ndarray) -> bool:
    """CT's soft tissues crowd round 0 HU with next to nothing just below fat. MR's values are spread."""
    tissue = _share(values, -150, 150)
    return tissue > max(0.02, 6 * _share(values, -500, -200), _share(values, 150, 450) / 2)


def _may_be_ct(values: np.ndarray, grid: Grid) -> bool:
    """A CT with an offset too faint to undo, or one cut to a display window, which has a floor of air."""
    if _has_tissue_peak(values - 1024) and _share(values, 874, 1174) > _share(values, 250, 874):
        return True
    width_mm = np.abs(grid.voxel_to_lps[0, :3]) @ grid.shape
    return width_mm > _WIDEST_SAGITTAL_STACK_MM and min(grid.shape) > 1 and 0.15 < _floor_share(values) < 1


def _mr_offset(values: np.ndarray) -> float:
    """The background's value, where normalising has put it well below zero."""
    low, high = values[len(values) // 20], values[-1 - len(values) // 100]
    return float(low) if low < -0.05 * (high - low) else 0
