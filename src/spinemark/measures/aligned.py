"""Aligned crops: a volume of fixed size in the axes of one vertebral body or disc.

Such a crop is the usual input of a grading network, and its slices lie in the disc's plane.
"""

from dataclasses import replace

import numpy as np

from spinemark.core.anatomy import LEVELS, are_neighbours, parse_level
from spinemark.core.scan import Grid, Scan
from spinemark.core.spine import Spine
from spinemark.errors import UsageError
from spinemark.geometry.centerline import unit
from spinemark.geometry.frames import VertebralFrame, centerline_frames, spine_axes
from spinemark.geometry.resampling import around, resampled
from spinemark.measures.endplates import Endplates
from spinemark.measures.selections import ALL, is_in_view, levels_in_view, require_in_view
from spinemark.reading.own_scan import read_own_scan

SHAPE = (112, 112, 64)
"""In voxels of 1 mm: left, posterior and superior. It holds a lumbar body, its canal and both discs."""


def parse_target(text: str) -> str:
    """The standard spelling of a level (`L4`), a disc (`L4-L5`) or `all`.

    Raises:
        UsageError: The text is none of these.
    """
    if text.strip().lower() == ALL:
        return ALL
    ends = sorted(map(parse_level, text.replace("–", "-").split("-")), key=LEVELS.index)
    if len(ends) > 2 or (len(ends) == 2 and not are_neighbours(*ends)):
        raise UsageError(f"{text!r} is neither a level, such as L4, nor a disc, such as L4-L5.")
    return "-".join(ends)


def targets_in(spine: Spine) -> list[str]:
    """The levels that are in view, and then the discs between them."""
    return [*levels_in_view(spine), *(disc.level for disc in spine.discs if is_in_view(spine, disc.level))]


def aligned_grid(spine: Spine, target: str) -> Grid:
    """Where the crop that `aligned` gives lies in the patient. It raises the same errors."""
    target = parse_target(target)
    require_in_view(spine, target)
    if target not in targets_in(spine):
        raise KeyError(f"{target} is not a vertebra or a disc of this spine.")
    frame = _frame_of(spine, target)
    inferior, posterior, left = frame.axes
    affine = np.eye(4)
    affine[:3, :3] = np.transpose([left, posterior, -inferior])
    affine[:3, 3] = frame.center_lps - affine[:3, :3] @ (np.array(SHAPE) - 1) / 2
    return Grid(SHAPE, affine)


def aligned(spine: Spine, scan: object, target: str) -> Scan:
    """Resample the scan around one vertebral body or disc, in its own axes.

    Args:
        spine: The result.
        scan: The scan that it was made from: a `Scan`, a path, or whatever else `read_scan` reads.
        target: A level, such as `L4`, or a disc, such as `L4-L5`.

    Returns:
        A crop of 112×112×64 voxels of 1 mm, whose affine is its true place in the patient.

    Raises:
        UsageError: The target is neither a level nor a disc.
        KeyError: It is not in view, or is only inferred.
        ScanError: The scan cannot be read.
        CorrectionError: It is another scan, or has changed.
    """
    grid = aligned_grid(spine, target)
    return crop_on(grid, read_own_scan(spine, scan))


def crop_on(grid: Grid, scan: Scan) -> Scan:
    """The crop on an `aligned_grid`, from a scan that is known to be the result's own."""
    return resampled(around(scan, grid.corners_lps), grid)


def _frame_of(spine: Spine, target: str) -> VertebralFrame:
    """The frame of a body or a disc. Its axes follow the endplates, or without outlines the centreline."""
    vertebrae = [spine[level] for level in target.split("-")]
    disc_centers = {disc.level: disc.center for disc in spine.discs}
    center_lps = np.array(disc_centers.get(target, vertebrae[0].center))
    pose = spine.observations.pose

    endplates = [Endplates.of(vertebra.outline) for vertebra in vertebrae if vertebra.outline]
    if len(endplates) < len(vertebrae):
        _, posterior, left = spine_axes(spine.centers_lps, center_lps[None], pose)[0]
    elif len(endplates) == 1:
        left, posterior, _ = endplates[0].axes
    else:
        above, below = endplates
        left = above.axes[0] + below.axes[0]
        posterior = unit(above.lower_line) + unit(below.upper_line)
    posterior, inferior = unit(posterior), unit(np.cross(posterior, left))
    axes = np.array([inferior, posterior, np.cross(inferior, posterior)])
    upper_frame = centerline_frames(spine.centers_lps, pose)[spine.vertebrae.index(vertebrae[0])]
    return replace(upper_frame, center_lps=center_lps, axes=axes)
