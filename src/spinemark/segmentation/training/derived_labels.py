"""The labels that CT masks of whole vertebrae lack, derived from their geometry.

Those are the border between body and posterior elements, the discs, and the bony canal.
"""

import itertools
from collections.abc import Mapping

import numpy as np
from scipy import ndimage, spatial

from spinemark.core.anatomy import CERVICAL, VERSE_NUMBERS, are_neighbours
from spinemark.core.scan import Grid
from spinemark.geometry.centerline import Centerline
from spinemark.geometry.frames import VertebralFrame
from spinemark.segmentation.boxes import Box, box_around, box_grid, grown
from spinemark.segmentation.reference import UNLISTED, Reference, Tissue

FINE_MM = 1.0
"""The spacing of the grid on which labels are derived. The functions below count voxels as millimetres."""
_MARGIN_MM = 40.0
"""Around the labelled vertebrae: as far as a training crop reaches beyond them."""
_BALL_FRACTION = 0.7
"""Of the largest ball that fits in the body. A ball of this size is too large for the pedicles."""
_RIM_MM = 2.5
"""How far the rims of the endplates reach beyond the body's waist."""
_ANTERIOR_ARCH_HALF_WIDTH_MM = 9.0
_FACING_COSINE = -0.7
"""Inside a disc, the nearest points of its two bodies lie in directions at least 135 degrees apart."""
_THICKEST_DISC_MM = 20.0
_CANAL_RAYS = 48
_WIDEST_CANAL_RADIUS_MM = 16.0
_SMALLEST_FORAMEN_MM2 = 60
"""A severely stenotic vertebral foramen has more than this, and a transverse foramen has less."""


def on_fine_grid(reference: Reference) -> Reference:
    """The reference on an upright grid of `FINE_MM` around its vertebrae, without the steps of its voxels."""
    codes = reference.owners.astype(np.uint16) << 8 | reference.tissues
    codes[reference.tissues == Tissue.BACKGROUND] = 0
    boxes = {code: box for code, box in enumerate(ndimage.find_objects(codes), 1) if box}
    corners = {code: box_grid(reference.grid, box, margin=1).corners_lps for code, box in boxes.items()}
    points = np.concatenate(list(corners.values()))
    grid = Grid.spanning(
        np.array([points.min(axis=0) - _MARGIN_MM, points.max(axis=0) + _MARGIN_MM]), FINE_MM
    )

    # Each label's indicator is smoothed and interpolated, and the largest fraction wins.
    fine = np.zeros(grid.shape, np.uint16)
    best, total = np.zeros((2, *grid.shape), np.float32)
    smoothing = np.maximum(0.4 * FINE_MM / reference.grid.spacing_mm, 0.35)
    for code, box in boxes.items():
        source = grown(box, 2, codes.shape)
        target = box_around(grid, corners[code])
        fraction = ndimage.gaussian_filter((codes[source] == code).astype(np.float32), smoothing)
        to_source = np.linalg.inv(box_grid(reference.grid, source).voxel_to_lps)
        to_source = to_source @ box_grid(grid, target).voxel_to_lps
        fraction = ndimage.affine_transform(
            fraction, to_source, output_shape=fine[target].shape, order=1, mode="nearest"
        )
        fine[target][fraction > best[target]] = code
        best[target] = np.maximum(best[target], fraction)
        total[target] += fraction
    fine[total < 0.5] = Tissue.BACKGROUND
    return Reference(grid, (fine >> 8).astype(np.uint8), fine.astype(np.uint8))


def with_derived_labels(reference: Reference, frames: Mapping[str, VertebralFrame]) -> Reference:
    """Fill in whichever of bodies, discs and the canal a CT's reference lacks.

    Args:
        reference: Whole vertebrae, on a grid from `on_fine_grid`.
        frames: The frame of each level that has a mask, head to foot.
    """
    derived = Reference(reference.grid, reference.owners.copy(), reference.tissues.copy())
    all_boxes = ndimage.find_objects(derived.owners, max(VERSE_NUMBERS.values()))
    boxes = {level: all_boxes[VERSE_NUMBERS[level] - 1] for level in frames}
    for level, frame in frames.items():
        _split_vertebra(derived, level, frame, boxes[level])
    if not (derived.tissues == Tissue.DISC).any():
        for upper, lower in itertools.pairwise(frames):
            if upper != "C1" and are_neighbours(upper, lower):
                _add_disc(derived, upper, lower, frames)
    if not (derived.tissues == Tissue.CANAL).any():
        _add_canal(derived, frames, boxes)
    return derived


def _split_vertebra(reference: Reference, level: str, frame: VertebralFrame, box: Box) -> None:
    """The body is the bone that lies above or below the vertebra's thickest part, or in front of it."""
    box = grown(box, 1, reference.grid.shape)
    bone = (reference.owners[box] == VERSE_NUMBERS[level]) & (reference.tissues[box] == Tissue.VERTEBRA)
    if not bone.any():
        return
    positions = frame.size_mm * frame.from_lps(box_grid(reference.grid, box).to_lps(np.argwhere(bone)))
    _, posterior, left = positions.T
    if level == "C1":  # The atlas has no body. Its anterior arch stands in for one.
        is_body = (posterior < 0) & (np.abs(left) < _ANTERIOR_ARCH_HALF_WIDTH_MM)
    else:
        depth = ndimage.distance_transform_edt(ndimage.binary_closing(bone) | bone)
        distances = np.linalg.norm(positions, axis=1)
        is_central = distances <= distances.min() + 0.3 * frame.size_mm
        radius = _BALL_FRACTION * depth[bone][is_central].max()
        cores = ndimage.label(depth >= radius)[0][bone]
        core = cores == np.bincount(cores[is_central & (cores > 0)]).argmax()
        if level in CERVICAL:  # The core may run on into the lateral masses, which are as thick as the body.
            core &= np.hypot(posterior, left) <= distances.min() + 0.55 * frame.size_mm
        footprint = spatial.KDTree(np.unique(np.rint(positions[core, 1:]), axis=0))
        beyond = footprint.query(positions[:, 1:])[0] - radius
        is_osteophyte = (posterior < 0) & (beyond < 0.5 * frame.size_mm) & (level not in CERVICAL)
        is_body = (beyond < _RIM_MM) | is_osteophyte
    reference.tissues[box][bone] = np.where(is_body, Tissue.BODY, Tissue.POSTERIOR)


def _add_disc(reference: Reference, upper: str, lower: str, frames: Mapping[str, VertebralFrame]) -> None:
    """A disc is the space in which two bodies face each other."""
    middle = (frames[upper].center_lps + frames[lower].center_lps) / 2
    reach = frames[upper].size_mm * np.array([1.1, 0.95, 0.8])
    box = box_around(reference.grid, np.array([middle - reach, middle + reach]))
    owners, tissues = reference.owners[box], reference.tissues[box]
    bodies = [(owners == VERSE_NUMBERS[level]) & (tissues == Tissue.BODY) for level in (upper, lower)]
    if not all(body.any() for body in bodies):
        return
    (to_upper, upper_at), (to_lower, lower_at) = (
        ndimage.distance_transform_edt(~body, return_indices=True) for body in bodies
    )
    indices = np.indices(owners.shape)
    cosine = ((upper_at - indices) * (lower_at - indices)).sum(axis=0) / np.maximum(to_upper * to_lower, 1)
    is_between = (cosine < 0) & (to_upper + to_lower < _THICKEST_DISC_MM)
    column = (is_between & (cosine < _FACING_COSINE)) | bodies[0] | bodies[1]
    smooth_column = ndimage.gaussian_filter(column.astype(np.float32), 1.2) > 0.5
    disc = smooth_column & is_between & (tissues == Tissue.BACKGROUND)
    owners[disc], tissues[disc] = VERSE_NUMBERS[upper], Tissue.DISC


def _add_canal(reference: Reference, frames: Mapping[str, VertebralFrame], boxes: Mapping[str, Box]) -> None:
    """Cast rays from the canal's axis to the bone. Where they miss it, the nearby wall is continued."""
    foramina = [_foramen_center(reference, level, frame, boxes[level]) for level, frame in frames.items()]
    centers = np.array([center for center in foramina if center is not None])
    if len(centers) < 2:
        reference.tissues[reference.tissues == Tissue.BACKGROUND] |= np.uint8(Tissue.CANAL)
        return
    axis, sizes = Centerline(centers, smoothing_mm=5), [frame.size_mm for frame in frames.values()]
    body_arcs = axis.arcs_of(np.array([frame.center_lps for frame in frames.values()]))
    arcs = np.arange(body_arcs[0] - 0.5 * sizes[0], body_arcs[-1] + 0.5 * sizes[-1], FINE_MM)
    points, axes = axis.at(arcs), axis.axes(arcs)

    angles = np.arange(_CANAL_RAYS) * 2 * np.pi / _CANAL_RAYS
    steps = np.arange(2, _WIDEST_CANAL_RADIUS_MM + 0.1, 0.5)
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=1) @ axes[:, 1:]
    rays = reference.grid.nearest_voxels(points[:, None, None] + directions[:, :, None] * steps[:, None])
    is_wall = reference.tissues[tuple(np.moveaxis(rays, -1, 0))] != Tissue.BACKGROUND
    is_wall[..., -1] = True
    hits = steps[is_wall.argmax(axis=-1)]
    # Within one vertebra's height, each ray meets a pedicle, a lamina or the body.
    halves = np.rint(0.55 * np.interp(arcs, body_arcs, sizes)).astype(int)
    starts = np.clip(np.arange(len(arcs)) - halves, 0, np.maximum(len(arcs) - 2 * halves, 0))
    nearest = np.array(
        [
            np.percentile(hits[start : start + 2 * half], 15, axis=0)
            for start, half in zip(starts, halves, strict=True)
        ]
    )
    radii = np.minimum(hits, ndimage.gaussian_filter(nearest, (6, 1), mode=("nearest", "wrap")) + 1.5)
    radii = ndimage.gaussian_filter(radii, (1.5, 0.8), mode=("nearest", "wrap"))

    reach = _WIDEST_CANAL_RADIUS_MM
    box = box_around(reference.grid, np.concatenate([points - reach, points + reach]))
    free = np.argwhere(reference.tissues[box] == Tissue.BACKGROUND)
    free_lps = box_grid(reference.grid, box).to_lps(free)
    distances, sections = spatial.KDTree(points).query(free_lps, distance_upper_bound=reach)
    near = (sections > 0) & (sections < len(arcs) - 1)
    posterior, left = np.einsum(
        "nij,nj->in", axes[sections[near], 1:], free_lps[near] - points[sections[near]]
    )
    ray = np.rint(np.arctan2(left, posterior) / (2 * np.pi) * _CANAL_RAYS).astype(int) % _CANAL_RAYS
    canal = tuple(free[near][distances[near] < radii[sections[near], ray]].T)
    reference.owners[box][canal], reference.tissues[box][canal] = UNLISTED, Tissue.CANAL


def _foramen_center(reference: Reference, level: str, frame: VertebralFrame, box: Box) -> np.ndarray | None:
    """The middle of the hole that is seen through the vertebra from above, or None if its ring is open."""
    bone = (reference.owners[box] == VERSE_NUMBERS[level]) & (reference.tissues[box] != Tissue.DISC)
    positions = frame.size_mm * frame.from_lps(box_grid(reference.grid, box).to_lps(np.argwhere(bone)))
    reach = 100
    edges = np.arange(-reach, reach + 1)
    projection = np.histogram2d(positions[:, 1], positions[:, 2], (edges, edges))[0] > 0
    projection[reach - 8 : reach + 6, reach - 12 : reach + 12] = True  # In the atlas, the dens.
    projection = ndimage.binary_closing(projection, iterations=2)
    holes, count = ndimage.label(ndimage.binary_fill_holes(projection) & ~projection)
    areas = np.bincount(holes.ravel(), minlength=2)[1:]
    if not count or areas.max() < _SMALLEST_FORAMEN_MM2:
        return None
    offset = np.argwhere(holes == areas.argmax() + 1).mean(axis=0) + 0.5 - reach
    return frame.center_lps + offset @ frame.axes[1:]
