"""Curved planar reformats: views of a scan along a surface that passes through every body's centre."""

from __future__ import annotations

import io
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, JpegImagePlugin

from spinemark.core.masks import BodyMask
from spinemark.core.observations import Pose
from spinemark.core.scan import Modality, Scan
from spinemark.geometry.resampling import oriented, sample
from spinemark.geometry.splines import thin_plate_spline
from spinemark.writing.reformats import CORONAL, RIBS, SAGITTAL, Contour, Reformats, View

_GAP_PX = 6
_TALLEST_PX, _FINEST_PX_PER_MM = 900, 3.0
_BEYOND_ENDS_MM = 80.0
"""The views run on past the end vertebrae, to show what lies there: about two more levels."""
_BEYOND_SCAN_MM = 8.0
"""A black margin, which shows that the scan ends there."""
_LABEL_ROOM_MM = 15.0
"""An end vertebra at the edge of the scan still needs room for its label."""
_COARSEST_SAMPLING_MM = 1.4
_CONTOUR_STEP_MM = 1.2
_SPLINE_STEP_PX = 8
_SPLINE_SMOOTHING = 1e-3
"""Too little to see, but it keeps the spline solvable where two centres fall on one spot of the panel."""
_BLACK_HU, _RIB_BLACK_HU, _WHITE_RANGE_HU = -200.0, 0.0, (450.0, 1200.0)
_MR_WHITE_OVER_MARROW = 4.5
"""Marrow is then at least a fifth of white, and CSF, about thrice as bright in T2, still has detail."""
_RIB_DEPTHS_MM = tuple(np.arange(12.0, 43.0, 3.0).tolist())
"""Behind the body centres, where the ribs join the vertebrae."""


@dataclass(frozen=True, eq=False)
class _Panel:
    """What one view is to show."""

    title: str
    sides: str
    right: np.ndarray
    normal: np.ndarray
    margins_mm: tuple[float, float]
    """To the left and the right of the centres."""
    depths_mm: tuple[float, ...] = (0.0,)
    """From the surface, along its normal. Several make a maximum intensity projection."""


def render_reformats(
    scan: Scan, centers_lps: np.ndarray, masks: Collection[BodyMask] = (), pose: Pose | None = None
) -> Reformats:
    """Render the views of a scan: sagittal, and for a CT volume also coronal and the ribs.

    Args:
        scan: The scan.
        centers_lps: The points (n, 3) to pass through. Without any, the views are flat midline cuts.
        masks: Those whose contours the views are to carry.
        pose: The patient's. The views of a CT turn with a patient who is rolled.
    """
    is_stack = scan.modality is Modality.MR or min(scan.grid.shape) == 1
    left, back, down = _stack_axes(scan) if is_stack else _patient_axes(pose or Pose())
    corners, has_centers = scan.grid.corners_lps, len(centers_lps) > 0
    through = centers_lps if has_centers else corners.mean(axis=0, keepdims=True)

    panels = [_Panel(SAGITTAL, "APSI", back, left, (75, 90) if is_stack else (60, 70))]
    if not is_stack:
        panels.append(_Panel(CORONAL, "RLSI", left, back, (58, 55)))
    if not is_stack and has_centers:
        panels.append(_Panel(RIBS, "RLSI", left, back, (65, 65), _RIB_DEPTHS_MM))

    def span_mm(axis: np.ndarray, margins_mm: tuple[float, float]) -> tuple[float, float]:
        if not has_centers:
            return (corners @ axis).min(), (corners @ axis).max()
        return (through @ axis).min() - margins_mm[0], (through @ axis).max() + margins_mm[1]

    scan_ends = (corners @ down).min() - _BEYOND_SCAN_MM, (corners @ down).max() + _BEYOND_SCAN_MM
    top, bottom = np.clip(span_mm(down, (_BEYOND_ENDS_MM, _BEYOND_ENDS_MM)), *scan_ends)
    top = min(top, (through @ down).min() - _LABEL_ROOM_MM)
    bottom = max(bottom, (through @ down).max() + _LABEL_ROOM_MM)
    spans_mm = [span_mm(panel.right, panel.margins_mm) for panel in panels]
    width_mm = sum(end - start for start, end in spans_mm)
    px_per_mm = float(
        min(_FINEST_PX_PER_MM, _TALLEST_PX / (bottom - top), 1.5 * _TALLEST_PX / max(width_mm, 1))
    )
    height = max(round((bottom - top) * px_per_mm), 1)

    views: list[View] = []
    images = []
    contours: list[Contour] = []
    for panel, (start, end) in zip(panels, spans_mm, strict=True):
        origin = start * panel.right + top * down
        view = View(
            panel.title,
            panel.sides,
            views[-1].left + views[-1].width + _GAP_PX if views else 0,
            max(round((end - start) * px_per_mm), 1),
            px_per_mm,
            *(tuple(vector.tolist()) for vector in (origin, panel.right, down)),
        )
        values = _sample_panel(scan, panel, view, height, through, is_stack)
        is_projection = len(panel.depths_mm) > 1
        if not views or is_projection:  # The coronal view shares the sagittal one's window.
            black, white = grey_window(values, scan, through, is_projection)
        greys = np.clip(np.nan_to_num((values - black) / (white - black)), 0, 1) * 255
        images.append(
            Image.fromarray(greys.astype(np.uint8)).resize((view.width, height), Image.Resampling.BICUBIC)
        )
        views.append(view)
        if masks and not is_projection:
            from spinemark.writing.contours import contours_in

            points = _lattice(scan, panel, view, height, through, is_stack, _CONTOUR_STEP_MM)
            contours += contours_in(view, points, height, masks, scan.grid)
    return replace(_side_by_side(views, images), contours=tuple(contours))


def _sample_panel(
    scan: Scan, panel: _Panel, view: View, height: int, through: np.ndarray, is_stack: bool
) -> np.ndarray:
    """The scan's values (rows, columns), no finer than its voxels need: Pillow enlarges more smoothly."""
    step_mm = _COARSEST_SAMPLING_MM
    if len(panel.depths_mm) == 1:
        step_mm = min(0.8 * float(np.median(scan.grid.spacing_mm)), step_mm)
    points = _lattice(scan, panel, view, height, through, is_stack, step_mm)
    return np.max([sample(scan, points + depth * panel.normal) for depth in panel.depths_mm], axis=0)


def _lattice(
    scan: Scan, panel: _Panel, view: View, height: int, through: np.ndarray, is_stack: bool, step_mm: float
) -> np.ndarray:
    """Patient points (rows, columns, 3) that fill a panel, `step_mm` apart or as fine as its pixels."""
    step_px = max(1.0, view.px_per_mm * step_mm)
    size = (max(round(view.width / step_px), 1), max(round(height / step_px), 1))
    points = _surface(view, height, size, through, panel.normal)
    return into_stack(points, scan, panel.normal) if is_stack else points


def _side_by_side(views: list[View], images: list[Image.Image]) -> Reformats:
    sheet = Image.new("L", (views[-1].left + views[-1].width, images[0].height))
    for view, image in zip(views, images, strict=True):
        sheet.paste(image, (view.left, 0))
    jpeg = io.BytesIO()
    sheet.save(jpeg, JpegImagePlugin.JpegImageFile.format, quality=88)
    return Reformats(jpeg.getvalue(), sheet.size, tuple(views))


def _patient_axes(pose: Pose) -> np.ndarray:
    """Unit vectors (3, 3) to the patient's own left, back and feet."""
    return np.diag([1.0, 1.0, -1.0]) @ pose.lps_to_supine * pose.size


def _stack_axes(scan: Scan) -> np.ndarray:
    """Unit vectors (3, 3) across, backward along and down the sagittal slices, however oblique they are."""
    _, back, up = oriented(scan).voxel_to_lps[:3, :3].T
    left = np.cross(back, up)
    axes = np.array([left, back, np.cross(back, left)])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def _surface(
    view: View, height: int, size: tuple[int, int], centers: np.ndarray, normal: np.ndarray
) -> np.ndarray:
    """The patient points (rows, columns, 3) that a panel shows, sampled `size` times across and down."""

    def lattice(columns: int, rows: int) -> np.ndarray:
        across, along = (np.arange(columns) + 0.5) / columns, (np.arange(rows) + 0.5) / rows
        return np.stack(np.meshgrid(across * view.width, along * height), axis=-1) / view.px_per_mm

    # Centres lie nearly on a line, which leaves the surface free to spin about it. Knots to both sides,
    # and beyond the ends, hold it level.
    plane = np.array([view.right, view.down])
    knots, depths = (centers - view.origin) @ plane.T, centers @ normal
    ends = [knots[:, 1].argmin(), knots[:, 1].argmax()]
    beyond = knots[ends] + [(0, -_BEYOND_ENDS_MM), (0, _BEYOND_ENDS_MM)]
    knots, depths = np.vstack([knots, beyond]), np.append(depths, depths[ends])
    knots = np.vstack([knots + np.array([side_mm, 0]) for side_mm in (-70, 0, 70)])
    coarse = lattice(view.width // _SPLINE_STEP_PX + 1, height // _SPLINE_STEP_PX + 1)
    depth = thin_plate_spline(knots, np.tile(depths, 3), coarse, _SPLINE_SMOOTHING)
    depth = np.asarray(Image.fromarray(depth.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))
    return view.origin + lattice(*size) @ plane + depth[..., None] * normal


def into_stack(points: np.ndarray, scan: Scan, normal: np.ndarray) -> np.ndarray:
    """Where the surface leaves a thin stack, the outermost slice stands in for it."""
    depths, limits = points @ normal, scan.grid.corners_lps @ normal
    return points + (np.clip(depths, limits.min(), limits.max()) - depths)[..., None] * normal


def grey_window(values: np.ndarray, scan: Scan, centers_lps: np.ndarray, ribs: bool) -> tuple[float, float]:
    """The values that are shown as black and as white."""
    if scan.modality is Modality.CT and values.min() < 0:
        white = np.clip(1.1 * np.nanpercentile(values[::2, ::2], 99.5), *_WHITE_RANGE_HU)
        return _RIB_BLACK_HU if ribs else _BLACK_HU, float(white)
    inside = values[values != scan.background]
    low, high = np.nanpercentile(inside[::3], (0.5, 99)) if inside.size else (0.0, 1.0)
    if len(centers_lps) > 1:
        # Fat against a surface coil can be many times as bright as the spine, which would then be black.
        marrow = float(np.nanmedian(sample(scan, centers_lps)))
        high = min(high, low + _MR_WHITE_OVER_MARROW * (marrow - low)) if marrow > low else high
    return float(low), float(high if high > low else low + 1)
