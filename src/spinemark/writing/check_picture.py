"""A small picture of an extract, to check its level and where its attenuation was measured."""

import io

import numpy as np
from PIL import Image
from scipy import ndimage

from spinemark.core.scan import Modality, Scan
from spinemark.core.spine import Spine
from spinemark.geometry.resampling import oriented, sample
from spinemark.measures.roi import measured_roi
from spinemark.measures.selections import parse_range
from spinemark.measures.slices import cut_extract
from spinemark.writing.pen import BLUE, WHITE, Pen

_LONGEST_PX = 384
_WINDOW_HU = (-190.0, 410.0)
"""From the lower limit of fat to past marrow, so that both muscle and the body's inside show."""


def encode_check_picture(spine: Spine, scan: Scan, levels: str) -> bytes:
    """The whole slice, as a radiologist hangs it. A range is shown at its middle level."""
    ends = [spine.levels.index(end) for end in parse_range(levels)]
    vertebra = spine[spine.levels[(ends[0] + ends[-1]) // 2]]
    image = oriented(cut_extract(spine, scan, str(vertebra.level)))
    points, sides = _pixels_of(image)
    values = sample(image, points)
    low, high = _WINDOW_HU if scan.modality is Modality.CT else (0.0, max(np.percentile(values, 99.5), 1e-6))
    greys = (np.clip((values - low) / (high - low), 0, 1) * 255).astype(np.uint8)
    colours = np.repeat(greys[..., None], 3, axis=2)

    title = levels if levels == vertebra.level else f"{levels} at {vertebra.level}"
    if roi := measured_roi(spine, vertebra):
        inside = roi.contains(points)
        colours[ndimage.binary_dilation(inside, np.ones((3, 3))) & ~inside] = BLUE
        title += f"  {vertebra.measures.trabecular_hu:.0f} HU"
    picture = Image.fromarray(colours)
    if spine.modality is Modality.MR:  # A sagittal slice shows many levels.
        nearest = np.linalg.norm(points - vertebra.center, axis=-1).argmin()
        Pen(picture).dot(np.array(np.unravel_index(nearest, greys.shape))[::-1], 4, BLUE)
    Pen(picture).tag((6, 16), title, 18, WHITE)
    Pen(picture).text((10, picture.height / 2), sides[0], 14, WHITE, "mm")
    Pen(picture).text((picture.width - 10, picture.height / 2), sides[1], 14, WHITE, "mm")
    content = io.BytesIO()
    picture.save(content, "PNG", compress_level=3)
    return content.getvalue()


def _pixels_of(image: Scan) -> tuple[np.ndarray, str]:
    """The patient points (rows, columns, 3) of square pixels in an oriented slice, and its two sides."""
    shape = np.array(image.grid.shape)
    across = 2 - int(shape[::-1].argmin())
    right, down = (axis for axis in range(3) if axis != across)
    extents_mm = (shape * image.grid.spacing_mm)[[down, right]]
    counts = np.maximum(np.rint(_LONGEST_PX * extents_mm / extents_mm.max()), 1).astype(int)
    rows, columns = ((np.arange(count) + 0.5) / count for count in counts)
    indices = np.zeros((*counts, 3))
    indices[..., right] = columns * shape[right] - 0.5
    indices[..., down] = (rows[::-1] if down == 2 else rows)[:, None] * shape[down] - 0.5
    return image.grid.to_lps(indices), "RL" if right == 0 else "AP"
