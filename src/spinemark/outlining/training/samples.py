"""Training samples for the outline network. Most fractures and their mimics are simulated."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from spinemark.cases import Case, appearance, views
from spinemark.core.observations import Pose
from spinemark.core.scan import Modality, Scan
from spinemark.errors import LabelError
from spinemark.geometry.resampling import around, coarsened
from spinemark.networks.training.sampling import Example
from spinemark.outlining import layout
from spinemark.outlining.outliner import body_axes, slab_at
from spinemark.outlining.training import distractors
from spinemark.outlining.training.fractures import SimulatedFracture

_CONTEXT_PER_CROP = 1.5
"""How much more than its crop is kept around a body, to leave room for rotations and warps."""
_UNIT_SLAB_CORNERS = np.array(list(itertools.product((-1, 1), (-1, 1), (-0.3, 0.3))))
_SCHMORL_NODE_PROBABILITY, _CEMENT_PROBABILITY, _THICK_SLICES_PROBABILITY = 0.2, 0.15, 0.4
_THICKNESS_RANGE_MM = (3.0, 6.0)
_MAX_THICKNESS_PIXELS = 0.33 * layout.PIXELS_PER_GAP
"""A little more than the thickest slices in which a body is outlined."""


class _LabelledOutline(NamedTuple):
    """One vertebral body's outline in one plane."""

    scan: Scan
    """Cropped to the body's surroundings."""
    center_lps: np.ndarray
    pixel_steps: np.ndarray
    """(3, 3) in LPS mm: one pixel down the crop, across it and through it."""
    plane: layout.Plane
    points_lps: np.ndarray


class OutlineSampler:
    """A `Sampler` of crops around outlined vertebral bodies, with random pose, fracture and appearance.

    Raises:
        LabelError: No vertebra of the cases has an outline.
    """

    def __init__(self, cases: Sequence[Case]) -> None:
        self._outlines = [outline for case in cases for outline in _labelled_outlines(case)]
        if not self._outlines:
            raise LabelError('None of the vertebrae in these labels has an "outline" to learn from.')

    def __call__(self, rng: np.random.Generator) -> Example:
        scan, center_lps, steps, plane, points_lps = self._outlines[rng.integers(len(self._outlines))]
        if plane is layout.CORONAL and rng.random() < 0.5:  # Flip left and right.
            steps, points_lps = steps * [[1], [-1], [1]], points_lps[[1, 0, 3, 2]]
        # Tilt the plane, scale it, and shift it along its normal.
        steps = views.rotation(rng.normal(0, 2, 3) * (1, 1, 0)) @ steps
        steps = steps * np.exp(rng.normal(0, 0.09) + rng.normal(0, 0.05, (3, 1)))
        center_lps = center_lps + rng.normal(0, 0.9) * steps[2]
        points = ((points_lps - center_lps) @ np.linalg.inv(steps))[:, :2]

        # The crop's pixels map back to the scan through an in-plane rotation and shift, then the fracture.
        fracture = SimulatedFracture(points, rng)
        rotation_std_degrees = 12 if rng.random() < 0.25 else 5
        rotation = views.rotation((0, 0, rng.normal(0, rotation_std_degrees)))[:2, :2]
        shift = rng.normal(0, 1.6, 2)
        pixels = layout.crop_pixels().copy()
        in_body = pixels[0, ..., :2] @ rotation + shift
        sources = fracture.inverse_warp(in_body)
        if plane is layout.SAGITTAL and rng.random() < _SCHMORL_NODE_PROBABILITY:
            sources = distractors.with_schmorl_node(sources, points, rng)
        pixels[..., :2] = sources
        crop = slab_at(scan, center_lps + pixels @ steps)

        is_thick = scan.modality is Modality.CT and rng.random() < _THICK_SLICES_PROBABILITY
        if scan.modality is Modality.CT:
            if rng.random() < 0.6:
                crop = appearance.with_random_bone_density(crop, rng, np.percentile(crop, 97))
            if rng.random() < _CEMENT_PROBABILITY:
                crop = distractors.with_cement(crop, in_body, fracture.points, rng)
            if is_thick:
                crop = _with_thicker_slices(crop, scan, rotation @ steps[:2, 2], rng)
        crop = _augment_appearance(crop, scan.modality, rng, may_blur=not is_thick)

        target, weight = np.zeros((2, layout.POINTS, 2))
        target[plane.points] = (fracture.points - shift) @ rotation.T
        weight[plane.points] = 1
        channels = layout.network_input(crop, plane, scan.modality)
        return {"input": channels, "points": target, "points_weight": weight}


def _labelled_outlines(case: Case) -> Iterator[_LabelledOutline]:
    labels = case.labels if case.labels.vertebrae else case.labels.as_guessed()
    if all(vertebra.outline_lps is None for vertebra in labels.vertebrae):
        return
    corners_pixels = _CONTEXT_PER_CROP * layout.CROP_PIXELS / 2 * _UNIT_SLAB_CORNERS
    for vertebra, axes in zip(
        labels.vertebrae, body_axes(case.scan, labels.centers_lps, Pose()), strict=True
    ):
        for plane, points_lps in (
            (layout.SAGITTAL, vertebra.outline_lps),
            (layout.CORONAL, vertebra.coronal_lps),
        ):
            if points_lps is not None:
                steps = axes[list(plane.axes)]
                context = around(case.scan, vertebra.center_lps + corners_pixels @ steps)
                context = coarsened(context, np.linalg.norm(axes[0]))
                yield _LabelledOutline(context, vertebra.center_lps, steps, plane, points_lps)


def _with_thicker_slices(
    crop: np.ndarray, scan: Scan, rise_mm: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The crop as thicker axial slices would show it. `rise_mm` (2,) is for a step of a row and a column."""
    thickness_mm = rng.uniform(*_THICKNESS_RANGE_MM)
    thickness = thickness_mm / max(abs(rise_mm[0]), 1e-6)
    if thickness > _MAX_THICKNESS_PIXELS or thickness_mm < 1.3 * scan.grid.spacing_mm.max():
        return crop
    return distractors.in_thick_slices(crop, thickness, -rise_mm[1] / rise_mm[0], rng)


def _augment_appearance(
    crop: np.ndarray, modality: Modality, rng: np.random.Generator, may_blur: bool
) -> np.ndarray:
    """Change a crop's MR contrast, its sharpness and its noise."""
    if modality is Modality.CT:
        noise = rng.exponential(15)
    else:
        crop = crop / max(np.percentile(crop, 98), 1e-6)
        if rng.random() < 0.5:
            crop = appearance.with_random_mr_contrast(crop, rng)
        crop = appearance.with_bias_field(crop, rng, rng.uniform(0, 0.4))
        noise = rng.exponential(0.025)
    if rng.random() < 0.3 and may_blur:
        crop = ndimage.gaussian_filter(crop, (rng.uniform(0, 2), rng.uniform(0, 1)))
    elif rng.random() < 0.4:
        crop = appearance.sharpened(crop, rng.uniform(0, 2.5), (0, 1))
    return appearance.noisy(crop, rng, noise)
