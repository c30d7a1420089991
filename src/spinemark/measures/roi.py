"""Placing the ROI for trabecular attenuation in a vertebral body."""

import itertools
from dataclasses import dataclass

import numpy as np

from spinemark.core.masks import BodyMask
from spinemark.core.observations import Ellipsoid, Outline, point
from spinemark.core.spine import Spine, Vertebra
from spinemark.geometry.frames import VertebralFrame, chord_frames
from spinemark.geometry.log_odds import log_odds_at
from spinemark.measures.endplates import Endplates

CORE = (0.25, 0.16)
"""The ROI of a body whose shape is not known: its radii across and along the spine, in units of the frame."""
_INTERIOR = np.array([0.42, 0.36, 0.28])
"""Radii to the left and posteriorly as fractions of the body's depth, and superiorly of its height."""
_MAX_BLIND_THICKNESS_MM = 3.5
"""In thicker slices a detected centre can be too far off for an ROI about it to miss the endplates."""
_CORTEX_MM = 1.0
"""How far the ROI keeps from the mask's surface, which lies on the outside of the cortex."""
_SHRINKAGES = (1.0, 0.85, 0.7)
"""The sizes at which the ROI is tried, until one fits."""
_CUBE = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)])
_DIRECTIONS = _CUBE / np.linalg.norm(_CUBE, axis=1, keepdims=True)
_RAY = np.linspace(0, 1.3, 66)
"""Steps from a point in the body towards its surface, in units of the frame's size."""
_CORNER_INSET = 0.2
"""A mask's corners are rounded, so its heights are taken this fraction of its depth inside the walls."""


@dataclass(frozen=True)
class Placement:
    """Where a body's trabecular bone is read."""

    roi: Ellipsoid
    interior: Ellipsoid
    """Most of the body inside its cortex, against which the ROI is checked for sclerosis."""


def place_roi(
    frame: VertebralFrame, outline: Outline | None, mask: BodyMask | None, thickness_mm: float
) -> Placement | None:
    """Place the ROI by the body's outline or else by its mask, and shrink it until it lies inside the mask.

    Args:
        frame: The body's frame, from `chord_frames`.
        outline: Its outline, if it has one.
        mask: Its mask, if it has one.
        thickness_mm: Of the axial slices.

    Returns:
        None if neither outline nor mask can place it, and the slices are too thick to trust the centre.
    """
    outlined = _between(Endplates.of(outline)) if outline else None
    if mask:
        if outlined and (fitted := _inside_mask(outlined, mask, thickness_mm)):
            return fitted
        endplates = _endplates_of_mask(mask, frame)
        if endplates and (fitted := _inside_mask(_between(endplates), mask, thickness_mm)):
            return fitted
    if outlined or thickness_mm > _MAX_BLIND_THICKNESS_MM:
        return outlined
    core = about_center(frame, CORE)
    return Placement(core, core)


def about_center(frame: VertebralFrame, radii: tuple[float, float]) -> Ellipsoid:
    """An ellipsoid about a frame's centre, with radii across and along the spine in units of its size."""
    across, along = radii
    inferior, posterior, left = frame.size_mm * frame.axes
    return _ellipsoid(frame.center_lps, np.array([across * left, across * posterior, -along * inferior]))


def measured_roi(spine: Spine, vertebra: Vertebra) -> Ellipsoid | None:
    """The ROI in which a vertebra's `trabecular_hu` was measured, or None if it has no such value."""
    if vertebra.measures.trabecular_hu is None:
        return None
    sample = spine.samples.get(vertebra.id)
    if sample and sample.density:
        return sample.density.roi
    # Releases up to 0.2.0 did not store the ROI, and placed it without a mask.
    frame = chord_frames(spine.centers_lps)[spine.vertebrae.index(vertebra)]
    return _between(Endplates.of(vertebra.outline)).roi if vertebra.outline else about_center(frame, CORE)


def _between(endplates: Endplates) -> Placement:
    anterior, middle, posterior = (endplates.upper + endplates.lower) / 2
    depth_mm, height_mm = np.linalg.norm(posterior - anterior), endplates.heights_mm.min()
    interior_mm = _INTERIOR * (depth_mm, depth_mm, height_mm)
    return Placement(
        _ellipsoid(*endplates.trabecular_roi()), _ellipsoid(middle, endplates.axes * interior_mm[:, None])
    )


def _inside_mask(placement: Placement, mask: BodyMask, thickness_mm: float) -> Placement | None:
    """The placement with the largest ROI none of whose voxels reaches the cortex. None if none is left."""
    center, radii = np.array(placement.roi.center), np.array(placement.roi.radii)
    outward = _DIRECTIONS @ (radii / np.linalg.norm(radii, axis=1, keepdims=True))
    margins = outward * (_CORTEX_MM + np.array([0, 0, thickness_mm / 2]))
    for shrinkage in _SHRINKAGES:
        if _is_in_body(mask, center + shrinkage * _DIRECTIONS @ radii + margins).all():
            return Placement(_ellipsoid(center, shrinkage * radii), placement.interior)
    return None


def _endplates_of_mask(mask: BodyMask, frame: VertebralFrame) -> Endplates | None:
    """The endplates in the mask's mid-sagittal plane. None if the body's centre lies outside the mask."""
    inferior, posterior, left = frame.size_mm * frame.axes
    center = frame.center_lps
    if not _is_in_body(mask, center):
        return None
    for axis in (inferior, left):
        center = _chord(mask, center, axis).mean(axis=0)
    front, back = _chord(mask, center, posterior)
    fractions = np.array([_CORNER_INSET, 0.5, 1 - _CORNER_INSET])
    columns = np.array([_chord(mask, front + fraction * (back - front), inferior) for fraction in fractions])
    columns += np.outer([-_CORNER_INSET, 0, _CORNER_INSET], back - front)[:, None]
    endplates = Endplates(columns[:, 0], columns[:, 1], None)
    return endplates if endplates.heights_mm.all() and (back - front).any() else None


def _chord(mask: BodyMask, start_lps: np.ndarray, axis_mm: np.ndarray) -> np.ndarray:
    """The points (2, 3) at which a line leaves the body, against an axis and along it."""
    rays_lps = start_lps + np.outer((-1, 1), _RAY)[..., None] * axis_mm
    steps_inside = np.cumprod(_is_in_body(mask, rays_lps), axis=1).sum(axis=1)
    return rays_lps[[0, 1], np.minimum(steps_inside, len(_RAY) - 1)]


def _is_in_body(mask: BodyMask, points_lps: np.ndarray) -> np.ndarray:
    return (log_odds_at(mask.vertebra, points_lps) > 0) & (log_odds_at(mask.body_share, points_lps) > 0)


def _ellipsoid(center_lps: np.ndarray, radii_mm: np.ndarray) -> Ellipsoid:
    left, posterior, superior = map(point, radii_mm)
    return Ellipsoid(point(center_lps), (left, posterior, superior))
