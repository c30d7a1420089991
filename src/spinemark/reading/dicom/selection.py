"""Series selection: which stack of a study to analyse.

Thin axial CT is preferred, and then sagittal MR, with T2 weighting first.
"""

import re
from collections.abc import Sequence

import numpy as np

from spinemark.core.scan import Modality
from spinemark.reading.dicom.geometry import grid_of, has_gap
from spinemark.reading.dicom.stacks import Stack
from spinemark.reading.modality_codes import describe_modality

_PLANES = ("sagittal", "coronal", "axial")
_MIN_CT_SLICES = 3
"""One or two CT images are a topogram or the monitoring of a bolus, whatever their Image Type says."""
_MAX_REFORMAT_SPACING_MM = 2.5
"""An MR in another plane is reformatted to sagittal if its slices are at most this far apart."""
_MIN_COVERAGE_FRACTION = 0.7
"""Among CT stacks with this fraction of the longest one's coverage, the thinnest slices win."""
_MIN_T2_ECHO_TIME_MS = 60
"""From this echo time on, an MR counts as T2-weighted whatever its description says."""
_HALF_A_VERTEBRA_MM = 10.0
"""A stack that extends less far beyond another shows no further level."""


def _any_word(*words: str) -> re.Pattern[str]:
    """A pattern that finds any of `words`, in any letter case, where it is not part of a longer word."""
    return re.compile(f"(?<![a-z])({'|'.join(words)})(?![a-z])", re.IGNORECASE)


_NOT_ANATOMY = _any_word(
    "loc",
    "locali[sz]er",
    "scout",
    "survey",
    "topogram",
    "mip",
    "minip",
    "myelo[a-z]*",
    "adc",
    "dwi",
    "diffusion",
)
_NOT_MAGNITUDE = {"P", "PHASE", "R", "REAL", "I", "IMAGINARY", "F", "FAT"}
"""Image Type values of phase, real, imaginary and fat-only images."""
_SPECTRAL = _any_word(
    "vmi",
    "vnc",
    "vue",
    "kev",
    "mono.?e",
    "mat_[a-z]+",
    "eff_atomic_num",
    "electron_density",
    "z.?eff[a-z]*",
    "iodine.?(map|density|overlay)",
    "direct.?density",
    "(mass|electron).?density",
)
_DENSITY_KERNEL = re.compile(r"S[dm]\d\d")
"""Siemens' DirectDensity kernels, whose values stand for electron or mass density."""
_OTHER_UNITS = ("MGML", "Z_EFF", "ED", "EDW", "HU_MOD", "PCT")
"""The defined terms of Rescale Type for multi-energy CT. Scanners spell Hounsfield units in many ways."""
_FAT_SUPPRESSED = _any_word("stir", "tirm", "spair", "spir", "fs", "fat.?sat", "water")


def plane_of(stack: Stack) -> str | None:
    """The nearest anatomical plane: "sagittal", "coronal" or "axial". None without an orientation."""
    return None if stack.normal is None else _PLANES[np.abs(stack.normal).argmax()]


def unusable_reason(stack: Stack) -> str | None:
    """What the stack is, such as "a localizer", if it cannot be analysed. None if it can."""
    first = stack.first
    if first.header.modality not in tuple(Modality):
        return describe_modality(first.header.modality)
    if "LOCALIZER" in first.image_type:
        return "a localizer"
    if first.colour or "SCREEN SAVE" in first.image_type:
        return "a screen capture or dose report"
    if not first.is_magnitude:
        return "a phase image or field map"
    if first.is_unpositioned_multiframe:
        return "a file of many frames that have no positions of their own"
    if stack.normal is None:
        return "images that give no position and orientation"
    if first.header.modality == Modality.CT and len(stack.frames) < _MIN_CT_SLICES:
        return f"a series of fewer than {_MIN_CT_SLICES} CT slices"
    return None


def best_stack(stacks: Sequence[Stack]) -> Stack:
    """Select the stack to analyse from one or more usable stacks."""
    # Each preference narrows the selection, unless no stack meets it.
    for is_preferred in (
        shows_anatomy,
        _has_preferred_plane,
        _is_ct,
        lambda stack: not is_spectral(stack),
        lambda stack: not has_gap(stack),
    ):
        stacks = list(filter(is_preferred, stacks)) or stacks
    if not _is_ct(stacks[0]):
        return min(stacks, key=_mr_rank)
    min_coverage_mm = _MIN_COVERAGE_FRACTION * max(map(_coverage_mm, stacks))
    return min((stack for stack in stacks if _coverage_mm(stack) >= min_coverage_mm), key=_ct_rank)


def stacks_with_other_levels(selected: Sequence[Stack], usable: Sequence[Stack]) -> list[Stack]:
    """Find the stacks that may show levels outside the selected ones.

    Args:
        selected: The stacks that make up the scan.
        usable: All usable stacks of the same study.

    Returns:
        Stacks that each extend beyond the selected ones and those listed before them, the best first.
    """
    remaining = [
        stack
        for stack in usable
        if stack not in selected and shows_anatomy(stack) and _suits_detection(stack)
    ]
    covering = list(selected)
    while remaining := [stack for stack in remaining if not any(_covers(other, stack) for other in covering)]:
        covering.append(best_stack(remaining))
    return covering[len(selected) :]


def _suits_detection(stack: Stack) -> bool:
    return _is_ct(stack) or _has_preferred_plane(stack)


def _covers(stack: Stack, other: Stack) -> bool:
    """Whether `other` extends less than half a vertebra beyond `stack`, in every direction."""
    if stack.first.fields.text("FrameOfReferenceUID") != other.first.fields.text("FrameOfReferenceUID"):
        return False
    corners, other_corners = grid_of(stack).corners_lps, grid_of(other).corners_lps
    beyond_mm = np.r_[
        corners.min(axis=0) - other_corners.min(axis=0), other_corners.max(axis=0) - corners.max(axis=0)
    ]
    return bool(beyond_mm.max() < _HALF_A_VERTEBRA_MM)


def is_spectral(stack: Stack) -> bool:
    """Whether a CT is a spectral (dual-energy) or density image, whose values are not conventional HU."""
    first = stack.first
    has_other_units = first.fields.text("RescaleType").upper() in _OTHER_UNITS
    has_density_kernel = _DENSITY_KERNEL.match(first.fields.text("ConvolutionKernel"))
    has_spectral_keyword = _SPECTRAL.search(" ".join((first.description, *first.image_type[2:])))
    return _is_ct(stack) and (has_other_units or bool(has_spectral_keyword or has_density_kernel))


def _is_ct(stack: Stack) -> bool:
    return stack.first.header.modality == Modality.CT


def shows_anatomy(stack: Stack) -> bool:
    """Whether the stack is anatomical: not a localizer, a projection, diffusion or a non-magnitude image."""
    image_type = stack.first.image_type[2:]
    if _NOT_MAGNITUDE.intersection(image_type) or "PROJECTION IMAGE" in image_type:
        return False
    return not _NOT_ANATOMY.search(" ".join((stack.first.description, *image_type)))


def _has_preferred_plane(stack: Stack) -> bool:
    """Axial for CT. For MR, sagittal, or slices thin enough for a sagittal reformat."""
    if _is_ct(stack):
        return plane_of(stack) == "axial"
    return plane_of(stack) == "sagittal" or (
        len(stack.frames) > 1 and stack.step_mm <= _MAX_REFORMAT_SPACING_MM
    )


def _coverage_mm(stack: Stack) -> float:
    """The stack's superior-inferior extent."""
    return float(np.ptp(grid_of(stack).corners_lps[:, 2]))


def _ct_rank(stack: Stack) -> tuple[object, ...]:
    """A sort key that puts first the thinnest slices, then original images, then the longest coverage."""
    return round(stack.step_mm, 1), "DERIVED" in stack.first.image_type, -round(_coverage_mm(stack))


def mr_contrast_of(stack: Stack) -> tuple[bool, bool, bool]:
    """Whether an MR is T2-weighted, whether it is fat-suppressed, and whether a contrast agent was given."""
    first = stack.first
    is_t2 = first.echo_ms >= _MIN_T2_ECHO_TIME_MS or "t2" in first.description.lower()
    return (
        is_t2,
        bool(_FAT_SUPPRESSED.search(first.description)),
        bool(first.fields.text("ContrastBolusAgent")),
    )


def _mr_rank(stack: Stack) -> tuple[object, ...]:
    """A sort key that puts the preferred MR stack first. Coverage is compared to the nearest 100 mm."""
    first = stack.first
    is_t2, is_fat_suppressed, _ = mr_contrast_of(stack)
    return (
        plane_of(stack) != "sagittal",
        len(stack.frames) < 3,
        not is_t2,
        is_fat_suppressed,
        first.echo_ms < _MIN_T2_ECHO_TIME_MS,
        "DERIVED" in first.image_type,
        -round(_coverage_mm(stack), -2),
        -len(stack.frames),
    )
