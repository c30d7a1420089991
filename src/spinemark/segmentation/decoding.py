"""From the network's logits for one crop to that body's mask."""

import numpy as np
import scipy

from spinemark.core.masks import LEAST_LOG_ODDS, LOG_ODDS_STEP, BodyMask, LogOdds, MissingMask
from spinemark.core.scan import Modality
from spinemark.segmentation import layout
from spinemark.segmentation.boxes import bounding_box, box_grid, grown
from spinemark.segmentation.checks import why_implausible
from spinemark.segmentation.crops import Crop
from spinemark.segmentation.layout import Label
from spinemark.segmentation.pieces import largest_piece, without_strays

_SMALLEST_DISC_MM2 = 12.0
"""In its largest sagittal section. A worn cervical disc has 25, and less is a trace in the wrong place."""
_SMALLEST_MR_PIECE_MM2 = 12.0
"""Summed over its slices. A lamina has more in a single one."""
_LEAST_CANAL_CONFIDENCE = 0.8
"""Of the Dice that the network expects of itself. A clear canal has 0.95, and one beside the slice 0.7."""


def decoded(body: int, crop: Crop, logits: np.ndarray) -> BodyMask | MissingMask:
    """Clean and check what the network gave for a crop.

    Args:
        body: The body's ID.
        crop: What the network saw.
        logits: Its output, (labels, voxels of a cell, *cells).
    """
    # One voxel of each cell at a time is little enough to stay in the processor's cache.
    cells = zip(*(_log_odds(each) for each in logits.swapaxes(0, 1)), strict=True)
    vertebra, body_share, disc, canal = (layout.unpacked(np.array(each), crop.cell) for each in cells)
    at_edge = _edge_of_view(crop)
    bone = (vertebra > 0) & crop.in_view
    confidence = _expected_dice(vertebra[crop.in_view])
    if box := bounding_box(bone):
        if crop.modality is Modality.CT:
            bone[box] = without_strays(bone[box], crop.grid.spacing_mm, at_edge[box])
        else:
            bone[box] = _without_specks(bone[box], crop.grid.spacing_mm)
    is_body = bone & (body_share > 0)
    is_cut = bool((bone & at_edge).any())
    if reason := why_implausible(crop, bone, is_body, confidence, is_cut):
        return MissingMask(body, crop.frame.center_lps, reason)

    box = grown(bounding_box(bone) or (), 2, bone.shape)
    grid = box_grid(crop.grid, box)
    return BodyMask(
        body,
        crop.frame.center_lps,
        step_lps=-crop.frame.superior_mm,
        vertebra=LogOdds(grid, _only(vertebra[box], bone[box], crop.in_view[box])),
        body_share=LogOdds(grid, body_share[box].copy()),
        disc=_disc(disc, crop),
        canal=_canal(canal, crop),
        confidence=round(confidence, 3),
        is_cut=is_cut,
        is_body_cut=bool((is_body & at_edge).any()),
        is_sliced=crop.modality is Modality.MR,
    )


def _log_odds(logits: np.ndarray) -> list[np.ndarray]:
    """As int8: of the vertebra, of its body against its posterior elements, of its disc and of the canal."""
    odds = np.exp(np.maximum(logits - logits.max(axis=0), -30))
    total = odds.sum(axis=0)
    shares = (odds[Label.BODY] + odds[Label.POSTERIOR], odds[Label.DISC_BELOW], odds[Label.CANAL])
    vertebra, disc, canal = (np.log(share / np.maximum(total - share, 1e-5)) for share in shares)
    fields = (vertebra, logits[Label.BODY] - logits[Label.POSTERIOR], disc, canal)
    return [
        np.clip(np.rint(each / LOG_ODDS_STEP), LEAST_LOG_ODDS, -LEAST_LOG_ODDS).astype(np.int8)
        for each in fields
    ]


def _expected_dice(log_odds: np.ndarray) -> float:
    """The Dice between the mask and the probabilities behind it."""
    levels = np.arange(LEAST_LOG_ODDS + 1, 1 - LEAST_LOG_ODDS)
    counts = np.bincount(log_odds[log_odds > LEAST_LOG_ODDS].astype(int) - levels[0], minlength=len(levels))
    expected = counts / (1 + np.exp(-levels * LOG_ODDS_STEP))
    return float(2 * expected[levels > 0].sum() / max(expected.sum() + counts[levels > 0].sum(), 1))


def _edge_of_view(crop: Crop) -> np.ndarray:
    """The voxels in view that lie next to one out of view, or in the outer slice of a stack."""
    at_edge = np.zeros(crop.grid.shape, bool)
    if not crop.in_view.all():
        at_edge = crop.in_view & ~scipy.ndimage.minimum_filter(crop.in_view, 3)
    at_edge[0] |= crop.open_sides[0]
    at_edge[-1] |= crop.open_sides[1]
    return at_edge


def _without_specks(bone: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """In thick slices the pieces of one bone often do not touch, so only the tiny ones are dropped."""
    labels = scipy.ndimage.label(bone)[0]
    areas_mm2 = np.bincount(labels.ravel()) * np.prod(spacing_mm[1:])
    return bone & (areas_mm2 >= _SMALLEST_MR_PIECE_MM2)[labels]


def _only(values: np.ndarray, kept: np.ndarray, in_view: np.ndarray) -> np.ndarray:
    """Log odds that are positive only at the `kept` voxels, and just beyond them where the view ends."""
    values = np.where((values > 0) & ~kept, -values, values)
    if in_view.all():
        return values
    # The network is not trained out of view. The values beside the edge go on, so the mask reaches it.
    share = scipy.ndimage.uniform_filter(in_view.astype(np.float32), 3)
    nearby = scipy.ndimage.uniform_filter(values * in_view.astype(np.float32), 3) / np.maximum(share, 0.01)
    return np.where(in_view, values, np.where(share > 0.01, nearby.round(), LEAST_LOG_ODDS)).astype(np.int8)


def _in_one_piece(values: np.ndarray, crop: Crop) -> LogOdds | None:
    inside = (values > 0) & crop.in_view
    if not (box := bounding_box(inside)):
        return None
    inside[box] = largest_piece(inside[box])
    box = grown(bounding_box(inside) or (), 2, inside.shape)
    return LogOdds(box_grid(crop.grid, box), _only(values[box], inside[box], crop.in_view[box]))


def _disc(values: np.ndarray, crop: Crop) -> LogOdds | None:
    disc = _in_one_piece(values, crop)
    if disc is None:
        return None
    in_section = (0, 1) if crop.modality is Modality.CT else (1, 2)
    area_mm2 = (disc.values > 0).sum(axis=in_section).max() * np.prod(disc.grid.spacing_mm[list(in_section)])
    return disc if area_mm2 >= _SMALLEST_DISC_MM2 else None


def _canal(values: np.ndarray, crop: Crop) -> LogOdds | None:
    if _expected_dice(values[crop.in_view]) < _LEAST_CANAL_CONFIDENCE:
        return None
    return _in_one_piece(values, crop)
