"""A case's labels as the MR network needs them. What is not labelled is estimated, at a low loss weight."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from spinemark.cases.boxes import with_s2, with_sacrum
from spinemark.core.anatomy import SQUARE_S1_TAPER, region
from spinemark.core.labels import Labels
from spinemark.core.masks import Part
from spinemark.geometry.centerline import Centerline, local_gaps_mm

_ESTIMATE_WEIGHT = 0.2
"""The loss weight of a target that was derived and not measured."""
_S1_TAPER_WEIGHT = 5
"""The loss weight of an outlined S1's taper, which is what shows a transitional vertebra."""
_LUMBAR_TAPER = 0.98
"""The median of the outlined L5s. Unlike S1, a lumbar body hardly differs from it."""
_HALF_BOX_PER_GAP = (-0.38, 0.48)
"""An estimated box's extent along the centreline's inferior and posterior axes, in gaps between centres."""
_FLAT_HALF_HEIGHT = 0.2
_USUAL_ARCH = np.array([0.25, 1.45, 0])
"""Inferior, posterior and left of the body's centre. This and the next two are in gaps between centres."""
_BEHIND_CANAL, _NEAR_MIDLINE = 0.8, 0.3
_MIN_ARCH_VOXELS = 25
"""About 30 mm² of one slice."""
_FAR_AWAY_MM = 1000
"""An unknown disc below the last vertebra is put this far away, where no cell sees it."""


@dataclass(frozen=True, eq=False)
class MrLabels:
    """Targets and loss weights for n vertebrae, superior to inferior. Positions are in LPS mm."""

    levels: tuple[str, ...]
    levels_are_guessed: bool
    """The scan shows no landmark, so the levels may be off by up to two."""
    classes: np.ndarray
    centers: np.ndarray
    center_weights: np.ndarray
    gaps_mm: np.ndarray
    """(n,) the distance to the neighbouring centres."""
    half_boxes: np.ndarray
    """(n, 2, 3) from the centre to the superior endplate, and to the posterior wall."""
    box_weights: np.ndarray
    tapers: np.ndarray
    """(n,) the inferior endplate's length over the superior one's."""
    taper_weights: np.ndarray
    discs: np.ndarray
    """(n, 3) the centre of the disc below each vertebra."""
    disc_weights: np.ndarray
    disc_is_well_formed: np.ndarray
    """(n,) whether that disc is like one between mobile vertebrae, and not a sacral remnant."""
    is_transitional: np.ndarray
    arches: np.ndarray
    """(n, 3) the middle of each vertebra's lamina and spinous process."""
    arch_is_known: np.ndarray
    """(n,) whether that comes from a mask. The others are only where an arch usually lies."""
    is_hard: np.ndarray
    """(n,) whether the body is flat or fused, so that it is easily missed."""

    @classmethod
    def from_labels(cls, given: Labels) -> MrLabels:
        """Complete a scan's labels with the sacrum, or guess the levels if no vertebra is named."""
        labels = with_s2(with_sacrum(given)) if given.vertebrae else given.as_guessed()
        levels, centers = np.array(labels.levels), labels.centers_lps

        # Start from estimates.
        gaps_mm, line = local_gaps_mm(centers), Centerline(centers, 5)
        half_sizes_mm = gaps_mm[:, None] * _HALF_BOX_PER_GAP
        half_boxes = line.axes(line.arcs_of(centers))[:, :2] * half_sizes_mm[..., None]
        discs = np.vstack([(centers[:-1] + centers[1:]) / 2, centers[-1] + _FAR_AWAY_MM])
        box_weights, disc_weights = np.full((2, len(centers)), _ESTIMATE_WEIGHT)
        tapers = np.full(len(centers), _LUMBAR_TAPER)
        taper_weights = _ESTIMATE_WEIGHT * np.char.startswith(levels, "L")

        # Replace them with whatever is labelled.
        disc_below = {disc.level.split("-")[0]: disc.point_lps for disc in labels.discs if not disc.posterior}
        for n, vertebra in enumerate(labels.vertebrae):
            corners = vertebra.corners_lps
            if vertebra.outline_lps is not None:
                corners = vertebra.outline_lps[[0, 2, 3, 5]]  # Without the endplates' midpoints.
                superior_mm, inferior_mm = np.linalg.norm(corners[[0, 3]] - corners[[1, 2]], axis=1)
                tapers[n] = inferior_mm / superior_mm
                taper_weights[n] = _S1_TAPER_WEIGHT if vertebra.level == "S1" else 1
            if corners is not None:
                superior_endplate, posterior_wall = corners[[0, 1]].mean(axis=0), corners[[1, 2]].mean(axis=0)
                half_boxes[n] = np.array([superior_endplate, posterior_wall]) - corners.mean(axis=0)
                box_weights[n] = 1
            if vertebra.level in disc_below:
                discs[n], disc_weights[n] = disc_below[vertebra.level], 1
            elif vertebra.level == "S1" and vertebra.outline_lps is not None:
                discs[n], disc_weights[n] = vertebra.outline_lps[4], 1  # The inferior endplate's midpoint.

        is_fused = np.array([vertebra.fused_below for vertebra in labels.vertebrae])
        is_flat = np.linalg.norm(half_boxes[:, 0], axis=1) < _FLAT_HALF_HEIGHT * np.median(gaps_mm)
        arches, arch_is_known = _arches(labels, line, gaps_mm)
        is_square = (taper_weights > 0) & (tapers > SQUARE_S1_TAPER)
        return cls(
            levels=labels.levels,
            levels_are_guessed=not given.vertebrae,
            classes=labels.classes,
            centers=centers,
            center_weights=np.array([_ESTIMATE_WEIGHT if v.approximate else 1 for v in labels.vertebrae]),
            gaps_mm=gaps_mm,
            half_boxes=half_boxes,
            box_weights=box_weights,
            tapers=tapers,
            taper_weights=taper_weights,
            discs=discs,
            disc_weights=disc_weights,
            disc_is_well_formed=(~np.char.startswith(levels, "S") | is_square) & ~is_fused,
            is_transitional=np.array([v.transitional for v in labels.vertebrae])
            | (is_square & (levels == "S1")),
            arches=arches,
            arch_is_known=arch_is_known,
            is_hard=is_flat | is_fused | np.roll(is_fused, 1),
        )


def _arches(labels: Labels, line: Centerline, gaps_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each arch's middle (n, 3), and whether its mask shows it (n,)."""
    centers = labels.centers_lps
    axes = line.axes(line.arcs_of(centers))
    arches = centers + gaps_mm[:, None] * (_USUAL_ARCH @ axes)
    is_known = np.zeros(len(centers), bool)
    for n, vertebra in enumerate(labels.vertebrae):
        if vertebra.mask is None or region(vertebra.level) == "sacral":
            continue
        points = vertebra.mask.points_lps(Part.POSTERIOR)
        _, posterior, left = ((points - centers[n]) @ axes[n].T / gaps_mm[n]).T
        behind_canal = points[(posterior > _BEHIND_CANAL) & (np.abs(left) < _NEAR_MIDLINE)]
        if len(behind_canal) >= _MIN_ARCH_VOXELS:
            arches[n], is_known[n] = behind_canal.mean(axis=0), True
    return arches, is_known
