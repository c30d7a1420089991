"""The spinal canal's AP diameter and area, in a plane perpendicular to the canal's own axis."""

from dataclasses import dataclass

import numpy as np
import scipy

from spinemark.core.masks import LOG_ODDS_STEP, BodyMask, LogOdds
from spinemark.core.observations import CanalSection
from spinemark.core.scan import Grid, Modality, Scan
from spinemark.geometry.centerline import unit
from spinemark.geometry.field_of_view import is_blank
from spinemark.geometry.frames import VertebralFrame
from spinemark.geometry.log_odds import log_odds_at

_PIXEL_MM = 0.5
_AXIS_PIXEL_MM = 1.0
"""A centroid needs less detail than an area."""
_AXIS_OFFSETS = (-0.3, -0.15, 0.0, 0.15, 0.3)
"""Where the sections that give the axis lie, in vertebral heights from the level."""
_LEAST_AXIS_AREA = 0.6
"""A section with less of the level's area is where the mask ends, and its centroid is off the axis."""
_STEEPEST_AXIS = 1.0
"""The tangent of 45°. No canal leaves the line of the bodies so steeply: the mask is at fault."""
_SMALLEST_SECTION_MM2 = 10.0
"""The most severe stenosis leaves about 20 mm². Less is the frayed end of a mask."""
_LEAST_CERTAINTY_AT_BODY, _LEAST_CERTAINTY_AT_DISC = 0.85, 0.75
"""The mean probability within a section. A clear canal has over 0.9. One that a tumour hides, or that a slice
only grazes, has 0.7 to 0.84 and looks like a stenosis. A true one lies at a disc, and is mostly edge."""
_CHORD_STEP_MM, _CHORD_REACH_MM = 0.1, 25.0


@dataclass(frozen=True, eq=False)
class _Section:
    """The points of a plane that lie in the canal and in the image."""

    points_lps: np.ndarray
    area_mm2: float

    @property
    def centroid_lps(self) -> np.ndarray:
        return self.points_lps.mean(axis=0)


def canal_at_body(mask: BodyMask, frame: VertebralFrame, scan: Scan) -> CanalSection:
    """The canal behind the centre of a vertebral body."""
    return _measure(mask, frame, frame.center_lps, scan, _LEAST_CERTAINTY_AT_BODY)


def canal_at_disc(mask: BodyMask, frame: VertebralFrame, scan: Scan) -> CanalSection:
    """The canal behind the centre of the disc below a body, or half a vertebra down if that has no mask."""
    if mask.disc is None:
        center_lps = frame.center_lps + mask.step_lps / 2
    else:
        center_lps = mask.disc.grid.to_lps(np.argwhere(mask.disc.values > 0).mean(axis=0))
    return _measure(mask, frame, center_lps, scan, _LEAST_CERTAINTY_AT_DISC)


def _measure(
    mask: BodyMask, frame: VertebralFrame, level_lps: np.ndarray, scan: Scan, least_certainty: float
) -> CanalSection:
    canal = mask.canal
    if canal is None or (found := _axis_at(canal, frame, level_lps, scan.grid)) is None:
        return CanalSection()
    on_axis_lps, inferior = found
    # In CT, posterior is away from the body, which allows for a rotated vertebra. MR stays in its slices.
    backward = frame.axes[1] if mask.is_sliced else on_axis_lps - level_lps
    posterior = unit(backward - (backward @ inferior) * inferior)
    plane = np.array([posterior, np.cross(inferior, posterior)])
    section = _section(canal, on_axis_lps, plane, _PIXEL_MM, scan.grid)
    if section is None:
        return CanalSection()
    certainty = scipy.special.expit(LOG_ODDS_STEP * log_odds_at(canal, section.points_lps)).mean()
    if certainty < least_certainty:
        return CanalSection()

    chord_lps = _chord(canal, section.centroid_lps, posterior)
    diameter_mm = area_mm2 = None
    if chord_lps is not None and _is_chord_imaged(chord_lps, scan):
        diameter_mm = round(float(np.linalg.norm(chord_lps[1] - chord_lps[0])), 1)
    if _is_spanned(section.points_lps, scan):
        area_mm2 = float(round(section.area_mm2))
    return CanalSection(diameter_mm, area_mm2)


def _axis_at(
    canal: LogOdds, frame: VertebralFrame, level_lps: np.ndarray, image: Grid
) -> tuple[np.ndarray, np.ndarray] | None:
    """The canal's centre in the vertebra's axial plane through a point, and its unit vector inferiorly.

    The centroids of parallel sections through a tube lie on its axis, however obliquely they cut it.
    """
    inferior = frame.axes[0]
    sections = {
        offset_mm: _section(canal, level_lps + offset_mm * inferior, frame.axes[1:], _AXIS_PIXEL_MM, image)
        for offset_mm in frame.size_mm * np.array(_AXIS_OFFSETS)
    }
    if (middle := sections[0]) is None:
        return None
    centroids = {
        offset_mm: section.centroid_lps
        for offset_mm, section in sections.items()
        if section and section.area_mm2 >= _LEAST_AXIS_AREA * middle.area_mm2
    }
    if len(centroids) < 3:
        return None
    slope = np.polyfit(list(centroids), list(centroids.values()), 1)[0]
    if np.linalg.norm(slope - inferior) > _STEEPEST_AXIS:
        return None
    return middle.centroid_lps, unit(slope)


def _section(
    canal: LogOdds, through_lps: np.ndarray, plane: np.ndarray, pixel_mm: float, image: Grid
) -> _Section | None:
    """The canal in the plane through a point that two unit vectors (2, 3) span, or None if it has none."""
    corners_mm = (canal.grid.corners_lps - through_lps) @ plane.T
    half_voxel_mm = canal.grid.spacing_mm.max() / 2
    low = np.floor((corners_mm.min(axis=0) - half_voxel_mm) / pixel_mm)
    high = np.ceil((corners_mm.max(axis=0) + half_voxel_mm) / pixel_mm)
    pixels = np.mgrid[low[0] : high[0] + 1, low[1] : high[1] + 1].reshape(2, -1).T
    points_lps = through_lps + pixel_mm * pixels @ plane
    points_lps = points_lps.compress(log_odds_at(canal, points_lps) > 0, axis=0)
    points_lps = points_lps[image.contains(points_lps)]
    area_mm2 = len(points_lps) * pixel_mm**2
    return _Section(points_lps, area_mm2) if area_mm2 >= _SMALLEST_SECTION_MM2 else None


def _chord(canal: LogOdds, through_lps: np.ndarray, direction: np.ndarray) -> np.ndarray | None:
    """The ends (2, 3) of the canal's chord through a point. None if the point lies outside it."""
    steps_mm = np.arange(_CHORD_STEP_MM / 2, _CHORD_REACH_MM, _CHORD_STEP_MM)
    ends = []
    for way in (-direction, direction):
        is_outside = log_odds_at(canal, through_lps + steps_mm[:, None] * way) <= 0
        if is_outside[0] or not is_outside.any():
            return None
        ends.append(through_lps + is_outside.argmax() * _CHORD_STEP_MM * way)
    return np.array(ends)


def _is_chord_imaged(ends_lps: np.ndarray, scan: Scan) -> bool:
    """A chord in an outer MR slice may only graze the canal. One or two slices are taken as midline."""
    grid = scan.grid
    margin_mm = grid.spacing_mm * (1 if scan.modality is Modality.MR else 0.5)
    is_clear = (grid.depth_mm(ends_lps) > margin_mm) | np.less_equal(grid.shape, 2)
    return bool(is_clear.all() and not is_blank(scan, ends_lps).any())


def _is_spanned(points_lps: np.ndarray, scan: Scan) -> bool:
    """A section that reaches the centre of an outer voxel may go on beyond it."""
    grid, stride = scan.grid, len(points_lps) // 100 + 1
    is_clear = grid.depth_mm(points_lps) > grid.spacing_mm / 2
    return bool(is_clear.all() and not is_blank(scan, points_lps[::stride]).any())
