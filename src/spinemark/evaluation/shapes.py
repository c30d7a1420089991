"""Scoring vertebral body outlines against labelled ones: heights, endplate angles and fracture grades."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spinemark.core.anatomy import UNMEASURED_LEVELS
from spinemark.core.labels import Labels
from spinemark.core.spine import Spine
from spinemark.measures.endplates import Endplates, turn_degrees
from spinemark.measures.fractures import GRADE_LOSSES
from spinemark.measures.height_loss import height_losses
from spinemark.metrics import labelled_level_at

CLEAR_FRACTURE_LOSS = 0.3
"""A reference height loss from which grade 2 or more is expected, with a margin for the labels' own error."""


@dataclass(frozen=True)
class ShapeScore:
    """The score of one vertebral body with a labelled outline. The errors are empty if it got no outline."""

    true_loss: float | None
    """The fractional height loss, measured on the labelled outline."""
    grade: int | None = None
    """The predicted fracture grade."""
    height_errors_mm: tuple[float, ...] = ()
    angle_errors_degrees: tuple[float, ...] = ()


def labelled_endplates(labels: Labels) -> list[Endplates | None]:
    """The endplates of each labelled vertebra, or None where the labels have no outline."""
    return [
        None
        if vertebra.outline_lps is None
        else Endplates(vertebra.outline_lps[:3], vertebra.outline_lps[:2:-1], vertebra.coronal_lps)
        for vertebra in labels.vertebrae
    ]


def score_shapes(spine: Spine | None, labels: Labels) -> Iterator[ShapeScore]:
    """Score each labelled outline against the prediction at its position, whatever that one's level.

    Args:
        spine: The result, or None if the scan failed.
        labels: The reference labels.
    """
    labels = labels if labels.vertebrae else labels.as_guessed()
    references = labelled_endplates(labels)
    predicted = {labelled_level_at(vertebra, labels): vertebra for vertebra in spine or ()}
    losses = height_losses([each.heights_mm if each else None for each in references], labels.levels)
    for level, reference, loss in zip(labels.levels, references, losses, strict=True):
        if reference is None:
            continue
        vertebra = predicted.get(level)
        if vertebra is None or vertebra.outline is None:
            yield ShapeScore(loss)
            continue
        endplates = Endplates.of(vertebra.outline)
        lines = ((endplates.upper_line, reference.upper_line), (endplates.lower_line, reference.lower_line))
        yield ShapeScore(
            loss,
            vertebra.measures.deformity_grade,
            tuple(np.abs(endplates.heights_mm - reference.heights_mm).tolist()),
            tuple(abs(turn_degrees(*pair, reference.axes[0])) for pair in lines),
        )


def shape_figures(scores: Sequence[ShapeScore], spines: Sequence[Spine]) -> dict[str, float | None]:
    """Summarise outline scores. A compression fracture without an outline or a grade counts as missed.

    Args:
        scores: The scores of all labelled outlines.
        spines: All results, for the fraction of fully visible vertebral bodies that got an outline.

    Returns:
        The `outlines` entry of the summary. Its keys that end in `_graded` count grades of 2 or more.
    """
    whole = [
        vertebra
        for spine in spines
        for vertebra in spine
        if not (vertebra.at_edge or vertebra.inferred or vertebra.level in UNMEASURED_LEVELS)
    ]
    heights = [error for score in scores for error in score.height_errors_mm]
    angles = [error for score in scores for error in score.angle_errors_degrees]
    graded = [(score.true_loss, (score.grade or 0) >= 2) for score in scores if score.true_loss is not None]
    fractured = [is_graded for loss, is_graded in graded if loss >= CLEAR_FRACTURE_LOSS]
    normal = [is_graded for loss, is_graded in graded if loss < GRADE_LOSSES[0]]
    return {
        "whole": len(whole),
        "whole_outlined": sum(vertebra.outline is not None for vertebra in whole),
        "labelled": len(scores),
        "labelled_outlined": sum(bool(score.height_errors_mm) for score in scores),
        "height_median_mm": float(np.median(heights)) if heights else None,
        "angle_median_degrees": float(np.median(angles)) if angles else None,
        "collapsed": len(fractured),
        "collapsed_graded": sum(fractured),
        "normal": len(normal),
        "normal_graded": sum(normal),
    }
