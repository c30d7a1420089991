"""Putting the bodies' own masks together on one grid."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from spinemark.core.masks import LEAST_LOG_ODDS, BodyMask, LogOdds, MissingMask, Part, Segmentation
from spinemark.core.scan import Grid
from spinemark.core.threads import thread_map
from spinemark.segmentation.boxes import Box, bounding_box, box_around, box_grid, grown
from spinemark.segmentation.interpolation import index_fields, is_inside, trilinear
from spinemark.segmentation.pieces import joined

_SLAB_VOXELS = 250_000
"""A structure's box is worked through in slabs of this size, so that a very fine grid takes little memory."""
_CANAL_FADE = (0.55, 1.2)
"""In vertebral heights from a centre: where its stretch of the canal starts to fade, and where it is gone.

Neighbours then overlap at each disc, and meet without a step.
"""
_FURTHEST_NEIGHBOUR = 1.5
"""In vertebral heights. A centre further off has a body without a mask between."""
_FIRST_CELL = -2
"""The index of the voxel at which the first of `_cells_with_a_positive_corner` starts, along each axis."""


@dataclass(frozen=True, eq=False)
class _Claim:
    """The voxels of the grid that lie inside one structure of one body."""

    body: int
    voxels: tuple[np.ndarray, ...]
    strengths: np.ndarray
    parts: np.ndarray


def compose(masks: Iterable[BodyMask | MissingMask], grid: Grid, threads: int = 1) -> Segmentation:
    """Put masks on any grid. It needs no voxels of the scan.

    A voxel that several structures claim goes to the one with the highest log odds. Each bone from CT is
    then one face-connected piece, unless the edge of the image parts it. In MR, pieces stay as they lie.

    Args:
        masks: The masks of a scan's bodies. Those that are missing are skipped.
        grid: Where the result's voxels lie. It may be of any spacing, oblique or sheared.
        threads: How many threads to use.
    """
    present = sorted((mask for mask in masks if isinstance(mask, BodyMask)), key=lambda mask: mask.body)
    claims_by_mask = thread_map(lambda mask: _claims(mask, present, grid), present, threads)
    claims = [claim for each in claims_by_mask for claim in each]
    if not claims:
        return Segmentation(
            grid, (slice(0, 0),) * 3, np.zeros((0, 0, 0), np.int16), np.zeros((0, 0, 0), np.uint8)
        )

    # With a margin, a bone reaches the edge of the box only where it reaches the edge of the grid.
    box = grown(_extent(claims), 1, grid.shape)
    inner = box_grid(grid, box)
    bodies, parts, strengths = (np.zeros(inner.shape, dtype) for dtype in (np.int16, np.uint8, np.uint8))
    for claim in claims:
        flat = np.ravel_multi_index(
            [index - side.start for index, side in zip(claim.voxels, box, strict=True)], inner.shape
        )
        wins = claim.strengths > strengths.take(flat)
        for array, values in (
            (bodies, claim.body),
            (parts, claim.parts[wins]),
            (strengths, claim.strengths[wins]),
        ):
            array.put(flat[wins], values)
    for mask in present:
        if not mask.is_sliced:
            _join_bone(mask, inner, bodies, parts)
    _share_out_canal(present, inner, bodies, parts)
    return Segmentation(grid, box, bodies, parts)


def _extent(claims: list[_Claim]) -> Box:
    lows, highs = (
        np.array([[end(index) for index in claim.voxels] for claim in claims]) for end in (np.min, np.max)
    )
    return tuple(map(slice, lows.min(axis=0).tolist(), (highs.max(axis=0) + 1).tolist()))


def _claims(mask: BodyMask, masks: list[BodyMask], grid: Grid) -> list[_Claim]:
    claims = []
    for structure, part in (
        (mask.vertebra, Part.BODY),
        (mask.disc, Part.DISC),
        (_own_canal(mask, masks), Part.CANAL),
    ):
        if structure is None or not (structure.values > 0).any():
            continue
        voxels, indices, log_odds = _inside(structure, grid)
        parts = np.full(len(log_odds), part, np.uint8)
        if part is Part.BODY:
            parts[trilinear(mask.body_share.values, indices) <= 0] = Part.POSTERIOR
        if len(log_odds):
            strengths = np.ceil(2 * log_odds).astype(np.uint8)  # Positive int8 values, over all of uint8.
            claims.append(_Claim(mask.body, voxels, strengths, parts))
    return claims


def _own_canal(mask: BodyMask, masks: list[BodyMask]) -> LogOdds | None:
    """The body's canal, faded towards each neighbour, which sees its own stretch better.

    At the ends of an MR's column it goes on as far as the crop. The CT network is not trained so far.
    """
    if mask.canal is None:
        return None
    to_height = mask.step_lps / (mask.step_lps @ mask.step_lps)
    offsets = np.array([other.center_lps for other in masks]) - mask.center_lps
    is_near = np.linalg.norm(offsets, axis=1) < _FURTHEST_NEIGHBOUR * np.linalg.norm(mask.step_lps)
    sides = np.sign(offsets[is_near] @ to_height) if mask.is_sliced else (-1, 1)
    grid = mask.canal.grid
    heights = (grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1)) - mask.center_lps) @ to_height
    beyond = np.max([side * heights for side in sides], axis=0)
    fading = np.interp(beyond, _CANAL_FADE, (0, LEAST_LOG_ODDS))
    return LogOdds(grid, np.maximum(mask.canal.values + fading, LEAST_LOG_ODDS).astype(np.int8))


def _inside(structure: LogOdds, grid: Grid) -> tuple[tuple[np.ndarray, ...], list[np.ndarray], np.ndarray]:
    """The grid's voxels inside a structure, their fractional indices in its own grid, and their log odds."""
    voxels, indices = _candidates(structure, grid)
    log_odds = trilinear(structure.values, list(indices))
    is_kept = (log_odds > 0) & is_inside(list(indices), structure.grid.shape)
    return tuple(voxels[:, is_kept]), list(indices[:, is_kept]), log_odds[is_kept]


def _candidates(structure: LogOdds, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The grid's voxels (3, n) that may lie inside a structure, and their indices (3, n) in its own grid.

    Only a cell with a positive corner can hold a positive value. Looking that up costs far less than
    interpolating, and rules out most of the structure's box.
    """
    is_candidate = _cells_with_a_positive_corner(structure.values)
    cells = box_grid(structure.grid, tuple(slice(_FIRST_CELL, _FIRST_CELL + n) for n in is_candidate.shape))
    cell_diagonal_mm = float(np.linalg.norm(cells.spacing_mm))
    box = box_around(grid, cells.to_lps(np.argwhere(is_candidate) + 0.5), reach_mm=cell_diagonal_mm / 2)

    voxels, indices = [], []
    for slab in _slabs(box):
        fields = index_fields(box_grid(grid, slab), cells)
        flat_cell = np.zeros(fields[0].shape, np.int32)
        for field, length in zip(fields, cells.shape, strict=True):
            flat_cell *= length
            flat_cell += np.clip(field, 0, length - 1).astype(np.int32)
        found = np.flatnonzero(is_candidate.take(flat_cell))
        in_slab = np.array(np.unravel_index(found, flat_cell.shape), np.int32)
        voxels.append(in_slab + np.array([[side.start] for side in slab], np.int32))
        indices.append(np.array([field.take(found) for field in fields]) + _FIRST_CELL)
    return np.concatenate(voxels, axis=1), np.concatenate(indices, axis=1)


def _cells_with_a_positive_corner(values: np.ndarray) -> np.ndarray:
    """A cell lies between eight voxels. They start at `_FIRST_CELL`, and the outermost are all false."""
    cells = np.pad(values > 0, 2)
    cells = cells[1:] | cells[:-1]
    cells = cells[:, 1:] | cells[:, :-1]
    return cells[:, :, 1:] | cells[:, :, :-1]


def _slabs(box: Box) -> Iterator[Box]:
    planes, rows, columns = box
    thickness = max(_SLAB_VOXELS // ((rows.stop - rows.start) * (columns.stop - columns.start)), 1)
    for start in range(planes.start, planes.stop, thickness):
        yield slice(start, min(start + thickness, planes.stop)), rows, columns


def _join_bone(mask: BodyMask, grid: Grid, bodies: np.ndarray, parts: np.ndarray) -> None:
    box = box_around(grid, mask.vertebra.grid.corners_lps, reach_mm=mask.vertebra.grid.spacing_mm.max())
    bodies, parts = bodies[box], parts[box]
    is_bone = (parts == Part.BODY.value) | (parts == Part.POSTERIOR.value)
    own = is_bone & (bodies == mask.body)
    if not (tight := bounding_box(own)):
        return
    tight = grown(tight, 1, own.shape)
    bodies, parts, own = bodies[tight], parts[tight], own[tight]
    whole = joined(own, grid.spacing_mm, is_taken=is_bone[tight] & ~own)
    added, dropped = whole & ~own, own & ~whole
    bodies[added], parts[added] = mask.body, Part.POSTERIOR
    bodies[dropped], parts[dropped] = 0, Part.BACKGROUND


def _share_out_canal(masks: list[BodyMask], grid: Grid, bodies: np.ndarray, parts: np.ndarray) -> None:
    """Give each voxel of the canal to the body whose centre is nearest."""
    canal = np.flatnonzero(parts == Part.CANAL.value)
    points = grid.to_lps(np.transpose(np.unravel_index(canal, parts.shape)))
    centers = np.array([mask.center_lps for mask in masks])
    nearest = ((centers**2).sum(axis=1) - 2 * points @ centers.T).argmin(axis=1)
    bodies.put(canal, np.array([mask.body for mask in masks])[nearest])
