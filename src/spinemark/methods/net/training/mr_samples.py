"""Training samples for the slice network."""

from collections.abc import Sequence

import numpy as np

from spinemark.cases import Case, appearance, views
from spinemark.core.anatomy import class_index
from spinemark.core.scan import Scan
from spinemark.methods.net import layout
from spinemark.methods.net.training import mr_acquisition, sampling
from spinemark.methods.net.training.mr_labels import MrLabels
from spinemark.methods.net.training.mr_pool import MrPool
from spinemark.networks.training.sampling import Example, mapped, pick, values_at

_PATCH_SHAPE = (128, 192)
_NEIGHBOURS_PROBABILITY = 0.8
"""Of a stack's sample having its true neighbouring slices. Otherwise it is trained as a single slice."""
_NOISE_ONLY_PROBABILITY = 0.01
_HARD_BODY_WEIGHT = 2.0
"""Of a flat or fused body. To miss one shifts every name beyond it."""
_ANOMALY_ATTRACTION = 4
"""How much more often a patch is centred near a flat, fused or transitional body."""
_OTHER_LEVELS_WEIGHT = 0.15
"""Of bodies above L5 in the loss for transitional vertebrae, which they never are."""
_GUESSED_LEVEL_SHIFTS = (-2, -1, -1, 0, 0, 0, 1, 1, 2)
"""Guessed levels are shifted by one of these, so that they teach only the region."""

# Radii, as fractions of the distance between neighbouring centres.
_BODY_REGRESSION_RADIUS = 0.32
"""Within it, a cell is trained on its vertebra's offset, level and box."""
_DISC_RADIUS, _DISC_REGRESSION_RADIUS = 0.18, 0.25
"""The positives of the disc logit, and where the offset to the disc is trained."""
_ARCH_RADIUS, _ARCH_SEARCH_RADIUS = 0.24, 0.8
"""The positives of the arch logit, and how far from its usual place an unlabelled arch may lie."""
_S2_RIM_RADII = (0.15, 0.42)
"""A derived S2 may lie some mm off, so only its middle is surely a body. This rim is ignored."""
_LABELLED_MARGIN = 0.3
"""How far beyond the first and the last centre the labels hold."""


class SliceSampler:
    """A `Sampler` of sagittal slices with their two neighbours, in any contrast and field of view.

    Args:
        cases: Labelled MR scans. Any CT scans among them are repainted as MR.
    """

    def __init__(self, cases: Sequence[Case]) -> None:
        self._pool = MrPool(cases)

        # Positions in mm from the patch's centre: across the slices, posterior and superior.
        shape = (3, *_PATCH_SHAPE)
        indices = np.moveaxis(np.indices(shape), 0, -1) - np.subtract(shape, 1) / 2
        spacing_mm = (layout.SLICE_STEP_MM, layout.SLICE_PIXEL_MM, layout.SLICE_PIXEL_MM)
        self._pixels = (indices * spacing_mm).astype(np.float32)
        stride = layout.SLICE_STRIDE
        self._cells = (self._pixels[1, ::stride, ::stride] + self._pixels[1, 1::stride, 1::stride]) / 2

    def __call__(self, rng: np.random.Generator) -> Example:
        scan, labels = self._pool.draw(rng)
        flips = sampling.random_flips(rng)
        with_neighbours = scan.grid.shape[0] > 1 and rng.random() < _NEIGHBOURS_PROBABILITY
        origin_lps, patch_to_lps = _random_patch(scan, labels, flips, rng)
        lps_to_patch = np.linalg.inv(patch_to_lps)
        centers, discs = (
            (labels.centers - origin_lps) @ lps_to_patch,
            (labels.discs - origin_lps) @ lps_to_patch,
        )

        # Beyond the stack's side the outer slice repeats, as it does at inference.
        pixels = self._pixels if with_neighbours else self._pixels[1:2]
        image, is_outside = values_at(scan, mapped(pixels, patch_to_lps, origin_lps))
        middle_is_outside = is_outside[len(pixels) // 2]
        in_view = ~(middle_is_outside[..., 1] | middle_is_outside[..., 2])
        in_view &= mr_acquisition.random_field_of_view(pixels[0], centers, rng)
        image = image * in_view
        to_posterior_walls = labels.half_boxes[:, 1] @ lps_to_patch
        mr_acquisition.add_signal_changes(image, pixels[0], centers, discs, to_posterior_walls, rng)
        image = mr_acquisition.simulate_acquisition(image, rng) * in_view

        cell_in_view = in_view[:: layout.SLICE_STRIDE, :: layout.SLICE_STRIDE]
        is_labelled = cell_in_view & self._in_labelled_range(labels, origin_lps, lps_to_patch)
        targets = self._body_targets(labels, centers, lps_to_patch, cell_in_view, is_labelled, flips)
        targets |= self._disc_targets(labels, discs, lps_to_patch, cell_in_view, is_labelled)
        arches = (labels.arches - origin_lps) @ lps_to_patch
        targets |= self._arch_targets(labels, arches, centers, lps_to_patch, is_labelled)
        if labels.levels_are_guessed:
            shifted = targets["level"] + rng.choice(_GUESSED_LEVEL_SHIFTS)
            targets["level"] = np.clip(shifted, class_index("C3"), class_index("L4"))
        # A single slice cannot show on which side of it the centre lies.
        targets["offset_weight"] = targets["offset_weight"] * np.array([with_neighbours, 1, 1])[:, None, None]
        if rng.random() < _NOISE_ONLY_PROBABILITY:
            image = np.abs(appearance.noisy(np.full_like(image, rng.random()), rng, rng.uniform(0.02, 0.5)))
            targets = {name: np.zeros_like(target) for name, target in targets.items()}
            targets["body_weight"] = targets["disc_weight"] = np.ones(self._cells.shape[:2])
        return targets | {"input": np.broadcast_to(image, (3, *_PATCH_SHAPE))}

    def _in_labelled_range(
        self, labels: MrLabels, origin_lps: np.ndarray, lps_to_patch: np.ndarray
    ) -> np.ndarray:
        """Mask out the cells above labels that start below C2, and below labels that end above S2."""
        cell_heights_mm = self._cells @ np.linalg.inv(lps_to_patch)[:, 2]
        top_mm, bottom_mm = labels.centers[[0, -1], 2] - origin_lps[2]
        in_range = np.ones(cell_heights_mm.shape, bool)
        if labels.levels[0] != "C2":
            in_range &= cell_heights_mm < top_mm + _LABELLED_MARGIN * labels.gaps_mm[0]
        if labels.levels[-1] != "S2":
            in_range &= cell_heights_mm > bottom_mm - _LABELLED_MARGIN * labels.gaps_mm[-1]
        return in_range

    def _body_targets(
        self,
        labels: MrLabels,
        centers: np.ndarray,
        lps_to_patch: np.ndarray,
        in_view: np.ndarray,
        is_labelled: np.ndarray,
        flips: np.ndarray,
    ) -> Example:
        nearest, offsets, distances = self._nearest(centers)
        gaps = (labels.gaps_mm * np.linalg.norm(lps_to_patch[2]))[nearest]
        lateral_gaps = np.abs(offsets[0]) / gaps
        is_derived_s2 = (labels.classes[nearest] == class_index("S2")) & (labels.center_weights[nearest] < 1)
        inner, outer = _S2_RIM_RADII
        on_s2_rim = is_derived_s2 & (distances > inner * gaps) & (distances < outer * gaps)
        # Padding is weak background, except close to a centre that the field of view just misses.
        in_padding = ~in_view & (distances > 12)
        in_body = in_view & (distances < _BODY_REGRESSION_RADIUS * gaps) & (lateral_gaps < 0.5)
        in_unflipped_body = in_body & ~flips.any()

        superior, posterior = np.moveaxis(labels.half_boxes @ lps_to_patch, 1, 0)
        log_sizes = np.log(2 * np.linalg.norm([superior, posterior], axis=2) / layout.BOX_UNIT_MM)
        boxes = np.array([*log_sizes, np.arctan2(posterior[:, 2], posterior[:, 1])])
        in_plane_mask = sampling.soft_mask(distances, sampling.BODY_RADIUS_PER_GAP * gaps)
        emphasis = np.where(in_body & labels.is_hard[nearest], _HARD_BODY_WEIGHT, 1)
        is_lumbosacral = labels.classes[nearest] >= class_index("L5")
        return {
            "body": in_plane_mask * _lateral_falloff(lateral_gaps),
            "body_weight": (is_labelled & ~on_s2_rim) * emphasis + 0.2 * in_padding,
            "offset": offsets / layout.OFFSET_UNIT_MM,
            "offset_weight": (in_body * labels.center_weights[nearest])[None],
            "flips": np.broadcast_to(flips[:, None, None], (2, *in_view.shape)),
            "flips_weight": np.broadcast_to(in_body, (2, *in_view.shape)),
            "level": labels.classes[nearest],
            "level_weight": in_unflipped_body,
            "box": boxes[:, nearest],
            "box_weight": (in_unflipped_body * labels.box_weights[nearest])[None],
            "taper": labels.tapers[nearest][None],
            "taper_weight": (in_unflipped_body * labels.taper_weights[nearest])[None],
            "transitional": labels.is_transitional[nearest],
            "transitional_weight": in_unflipped_body * np.where(is_lumbosacral, 1, _OTHER_LEVELS_WEIGHT),
        }

    def _disc_targets(
        self,
        labels: MrLabels,
        discs: np.ndarray,
        lps_to_patch: np.ndarray,
        in_view: np.ndarray,
        is_labelled: np.ndarray,
    ) -> Example:
        nearest, offsets, distances = self._nearest(discs)
        gaps = (labels.gaps_mm * np.linalg.norm(lps_to_patch[2]))[nearest]
        in_plane_mask = labels.disc_is_well_formed[nearest] * sampling.soft_mask(
            distances, _DISC_RADIUS * gaps
        )
        in_disc = in_view & (distances < _DISC_REGRESSION_RADIUS * gaps)
        return {
            "disc": in_plane_mask * _lateral_falloff(np.abs(offsets[0]) / gaps),
            "disc_weight": is_labelled,
            "disc_offset": offsets[1:] / layout.OFFSET_UNIT_MM,
            "disc_offset_weight": (in_disc * labels.disc_weights[nearest])[None],
        }

    def _arch_targets(
        self,
        labels: MrLabels,
        arches: np.ndarray,
        centers: np.ndarray,
        lps_to_patch: np.ndarray,
        is_labelled: np.ndarray,
    ) -> Example:
        nearest, offsets, distances = self._nearest(arches)
        gaps = (labels.gaps_mm * np.linalg.norm(lps_to_patch[2]))[nearest]
        is_known, is_near = labels.arch_is_known[nearest], distances < _ARCH_SEARCH_RADIUS * gaps
        in_arch = is_known * sampling.soft_mask(distances, _ARCH_RADIUS * gaps)
        in_arch *= _lateral_falloff(np.abs(offsets[0]) / gaps)
        to_centers = np.moveaxis(centers[nearest] - self._cells, -1, 0)
        return {
            "arch": in_arch,
            "arch_weight": is_labelled & (is_known | ~is_near),
            "arch_offset": to_centers[1:] / layout.OFFSET_UNIT_MM,
            "arch_offset_weight": (is_labelled * in_arch)[None],
        }

    def _nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each cell's nearest point in the plane (y, z), its offset (3, y, z) and distance (y, z)."""
        cell_y, cell_z = self._cells[:, 0, 1], self._cells[0, :, 2]
        squared_y, squared_z = (points[:, 1] - cell_y[:, None]) ** 2, (points[:, 2] - cell_z[:, None]) ** 2
        nearest = (squared_y[:, None] + squared_z).argmin(axis=2)
        offsets = np.moveaxis(points[nearest] - self._cells, -1, 0)
        return nearest, offsets, np.hypot(offsets[1], offsets[2])


def _random_patch(
    scan: Scan, labels: MrLabels, flips: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw a patch's centre (3,) near a vertebra, and its axes (3, 3) as rows, both in LPS."""
    is_stack = scan.grid.shape[0] > 1  # A single slice cannot be shifted or rotated out of its plane.
    interest = 1 + _ANOMALY_ATTRACTION * (labels.is_hard | labels.is_transitional)
    origin_lps = labels.centers[pick(rng, interest)] + rng.normal(0, (0, 25, 25))
    lateral_std_mm = 22 if rng.random() < 0.25 else 4
    origin_lps[0] += is_stack * rng.normal(0, lateral_std_mm)
    origin_lps = scan.grid.to_lps(np.clip(scan.grid.to_voxel(origin_lps), 0, np.subtract(scan.grid.shape, 1)))

    scan_axes = scan.voxel_to_lps[:3, :3].T / scan.grid.spacing_mm[:, None]
    in_plane_std_degrees = 24 if rng.random() < 0.25 else 9
    axes = views.rotation(rng.normal(0, (in_plane_std_degrees, 3 * is_stack, 3 * is_stack))) @ scan_axes
    # The zoom is the mm of the patient in 1 mm of the patch. Sometimes it makes a child or a giant.
    zoom = float(np.exp(rng.uniform(-0.3, 0.55) if rng.random() < 0.2 else rng.normal(0, 0.1)))
    signs = np.where(flips[::-1], -1, 1)
    axes[1:] *= (zoom * np.exp(rng.normal(0, 0.05, 2)) * signs)[:, None]
    axes[0] *= rng.choice([-1, 1])
    return origin_lps, axes


def _lateral_falloff(lateral_gaps: np.ndarray) -> np.ndarray:
    """Return 1 for a slice within 0.3 gaps of a centre, falling to 0 at 0.5."""
    return np.clip(2.5 - 5 * lateral_gaps, 0, 1)
