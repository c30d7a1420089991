"""Compression fractures: a vertebral body's Genant grade, or the reason that the image cannot support one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spinemark.core.measures import Measure
from spinemark.core.observations import Numbering, Sample
from spinemark.core.spine import Spine, Vertebra
from spinemark.measures.endplates import Endplates
from spinemark.measures.height_error import height_errors_mm, outline_errors_mm
from spinemark.measures.height_loss import expected_heights_mm, height_losses, partial_losses
from spinemark.measures.mimics import BodyShape, mimic_of

GRADE_LOSSES = (0.2, 0.25, 0.4)
"""The height losses at which Genant's grades 1, 2 and 3 begin."""
_NORMAL_LOSS = 0.15
"""Few normal bodies fall further short of what is expected. A fracture must exceed it by its error."""
_SEVERE_LOSS = 0.35
"""A loss this far beyond the outline's own error needs no mask, and masks often overrun such bodies."""
_MAX_THICKNESS_WITHOUT_MASK_MM = 3.0
"""In thicker slices, the outline alone can mistake partial volume at an endplate for a depression."""


@dataclass(frozen=True)
class Assessment:
    """What the heights of one vertebral body say."""

    measures: dict[str, Measure]
    """Its heights with their error, and the `height_loss` and `deformity_grade` that they suggest."""
    objection: str | None
    """Why the loss and the grade must be withheld, as a sentence."""


def assess(
    endplates: Sequence[Endplates | None],
    samples: Sequence[Sample | None],
    names: Numbering,
    spacing_mm: float,
) -> list[Assessment]:
    """Measure the heights of a run of vertebral bodies, and grade the thoracic and lumbar ones.

    Args:
        endplates: Each body's, head to foot, or None for a body without an outline.
        samples: What was measured at each.
        names: The level of each.
        spacing_mm: Of the scan's voxels along the patient's long axis.
    """
    heights = [own.heights_mm if own else None for own in endplates]
    shapes = [
        BodyShape(own, expected) if own and expected is not None else None
        for own, expected in zip(endplates, expected_heights_mm(heights, names), strict=True)
    ]
    losses = height_losses(heights, names)
    mask_losses = partial_losses([_mask_heights_mm(sample) for sample in samples], names)

    assessments = []
    for n, (own, sample, shape, loss) in enumerate(zip(heights, samples, shapes, losses, strict=True)):
        if own is None or sample is None:
            assessments.append(Assessment(_measures(), "The vertebral body has no outline."))
            continue
        thickness_mm = max(spacing_mm, sample.slice_thickness_mm)
        errors_mm = height_errors_mm(sample, own, thickness_mm)
        objection: str | None = "Only vertebrae that are named as thoracic or lumbar are graded."
        if shape:
            margins = errors_mm[:2] / shape.expected_mm
            if mask_losses[n] is None and round(thickness_mm, 1) > _MAX_THICKNESS_WITHOUT_MASK_MM:
                objection = f"The slices are {thickness_mm:.3g} mm thick, and no mask confirms the heights."
            elif _is_severe(shape, outline_errors_mm(sample, thickness_mm)):
                objection = mimic_of(shapes, n)
            elif loss and loss >= GRADE_LOSSES[0]:
                least_losses = shape.losses - margins
                objection = mimic_of(shapes, n) or _why_not_fractured(least_losses, mask_losses[n], sample)
            else:
                objection = _why_not_intact(shape.losses + margins, mask_losses[n])
        assessments.append(Assessment(_measures(own, errors_mm, loss), objection))
    return assessments


def genant_grade(loss: float) -> int:
    """The grade, from 0 to 3, of a body that has lost this fraction of its height."""
    return sum(loss >= threshold for threshold in GRADE_LOSSES)


def possible_fractures(spine: Spine) -> list[str]:
    """The levels whose grade is withheld although their outline or their mask has lost height."""
    names, samples = tuple(vertebra.level for vertebra in spine), spine.samples
    losses = height_losses([_outline_heights_mm(vertebra) for vertebra in spine], names)
    mask_losses = partial_losses([_mask_heights_mm(samples.get(vertebra.id)) for vertebra in spine], names)
    return [
        vertebra.level
        for vertebra, loss, in_mask in zip(spine, losses, mask_losses, strict=True)
        if vertebra.level and vertebra.measures.deformity_grade is None and loss is not None
        if loss >= GRADE_LOSSES[0] or _is_low_in_mask(in_mask)
    ]


def _outline_heights_mm(vertebra: Vertebra) -> np.ndarray | None:
    measures = vertebra.measures
    heights_mm = measures.height_front_mm, measures.height_middle_mm, measures.height_back_mm
    return None if None in heights_mm else np.array(heights_mm)


def _is_low_in_mask(mask_losses: np.ndarray | None) -> bool:
    return mask_losses is not None and bool(mask_losses.max() >= GRADE_LOSSES[1])


def _mask_heights_mm(sample: Sample | None) -> np.ndarray | None:
    return np.array(sample.mask.heights_mm) if sample and sample.mask and sample.mask.heights_mm else None


def _measures(
    heights_mm: np.ndarray | None = None, errors_mm: np.ndarray | None = None, loss: float | None = None
) -> dict[str, Measure]:
    anterior, middle, posterior = (None,) * 3 if heights_mm is None else heights_mm.round(1).tolist()
    return {
        "height_front_mm": anterior,
        "height_middle_mm": middle,
        "height_back_mm": posterior,
        "height_error_mm": None if errors_mm is None else round(float(errors_mm.max()), 1),
        "height_loss": loss,
        "deformity_grade": None if loss is None else genant_grade(loss),
    }


def _is_severe(shape: BodyShape, errors_mm: np.ndarray) -> bool:
    return bool((shape.losses - errors_mm[:2] / shape.expected_mm).max() >= _SEVERE_LOSS)


def _why_not_intact(greatest_losses: np.ndarray, mask_losses: np.ndarray | None) -> str | None:
    """Why a body that seems normal may still have a moderate fracture."""
    if _is_low_in_mask(mask_losses):
        return "The mask shows a loss of height that the outline does not."
    if greatest_losses.max() >= GRADE_LOSSES[1]:
        return "The heights are too uncertain to rule out a fracture."
    return None


def _why_not_fractured(
    least_losses: np.ndarray, mask_losses: np.ndarray | None, sample: Sample
) -> str | None:
    """Why the measurements do not prove that a low body has lost height."""
    is_clear = least_losses >= _NORMAL_LOSS
    if not is_clear.any():
        return "The body seems low, but the loss of height is not clear of the measurement's error."
    if mask_losses is None:
        # A result that was never segmented is judged by its outlines alone.
        return "The body seems low, but its mask could not be measured." if sample.mask else None
    if mask_losses[is_clear].max() < _NORMAL_LOSS:
        return "The loss of height does not show over the whole endplate: it may be a Schmorl node."
    return None
