"""The lines in which the masks meet the surface of a curved planar reformat."""

from collections.abc import Iterable, Iterator

import numpy as np
from skimage.measure import find_contours

from spinemark.core.masks import BodyMask
from spinemark.core.observations import point
from spinemark.core.scan import Grid
from spinemark.geometry.log_odds import log_odds_at
from spinemark.writing.reformats import SAGITTAL, Contour, View

_CANAL_REACH = 0.52
"""In vertebral heights from a centre. Each body shows its own stretch of the canal, as far as its discs."""
_FEWEST_POINTS = 8
"""A shorter line is where the surface grazes a bone, and would only be clutter."""


def contours_in(
    view: View, points_lps: np.ndarray, height: int, masks: Iterable[BodyMask], image: Grid
) -> Iterator[Contour]:
    """The contours of the vertebrae, and in the sagittal view of the canal too.

    Args:
        view: The panel.
        points_lps: The patient points (rows, columns, 3) of an even lattice that fills it.
        height: Its height in pixels.
        masks: The masks to show.
        image: The scan's grid, beyond which nothing is drawn.
    """
    step_px = np.array([view.width, height]) / points_lps.shape[1::-1]
    for mask in masks:
        shown = [(mask.vertebra, False)]
        if mask.canal and view.title == SAGITTAL:
            shown.append((mask.canal, True))
        for structure, is_canal in shown:
            corners = view.project(structure.grid.corners_lps) - (view.left, 0)
            left, top = np.maximum(corners.min(axis=0) / step_px - 1, 0).astype(int)
            right, bottom = np.maximum(corners.max(axis=0) / step_px + 2, 0).astype(int)
            near_lps = points_lps[top:bottom, left:right]
            if min(near_lps.shape[:2]) < 2:
                continue
            is_drawn = image.contains(near_lps)
            if is_canal:
                heights = (near_lps - mask.center_lps) @ mask.step_lps / (mask.step_lps @ mask.step_lps)
                is_drawn &= np.abs(heights) < _CANAL_REACH
            for line in find_contours(log_odds_at(structure, near_lps), 0.0, mask=is_drawn):
                if len(line) >= _FEWEST_POINTS:
                    pixels = (line[:, ::-1] + (left + 0.5, top + 0.5)) * step_px
                    flat = tuple(pixels.round(1).ravel().tolist())
                    yield Contour(view.title, mask.body, point(mask.center_lps), is_canal, flat)
