"""The slice through a vertebra, and the part of a scan that holds a level or a range of them."""

import re

import numpy as np

from spinemark.anatomy import LEVELS, parse_level
from spinemark.errors import UsageError
from spinemark.measures.body import body_axis
from spinemark.observations import Measure, Point
from spinemark.scan import Grid, Modality, Scan
from spinemark.spine import Spine

_LEFT, _SUPERIOR = 0, 2


def slice_through(center: Point, scan: Scan) -> dict[str, Measure]:
    """Which slice of the input file passes through a point and, for DICOM, which image."""
    source = scan.source.station_at(center)
    grid = source.grid
    axis = _slice_axis(grid, scan.modality)
    measures: dict[str, Measure] = {"slice_axis": axis, "slice_index": int(grid.nearest_voxels(center)[axis])}
    if source.dicom:
        # By position, not by index: an unevenly spaced series has been put on an even grid.
        images = source.dicom.slices
        normal = np.cross(grid.voxel_to_lps[:3, 0], grid.voxel_to_lps[:3, 1])
        image = images[np.abs((np.array([each.position_lps for each in images]) - center) @ normal).argmin()]
        number, uid = image.header.get("InstanceNumber"), image.header.get("SOPInstanceUID")
        measures["instance_number"] = int(number) if isinstance(number, int) else None
        measures["instance_uid"] = str(uid) if uid else None
        if image.frame is not None:
            measures["frame"] = int(image.frame)
        if scan.modality is Modality.CT:
            measures |= {"tube_voltage_kv": image.tube_voltage_kv, "contrast_given": image.contrast_given}
    return measures


def parse_range(text: str) -> tuple[str, ...]:
    """`L3` as one level, or `T12-L2` as the upper and the lower end of a range."""
    ends = re.split("[-–]", text)
    if len(ends) > 2:
        raise UsageError(f"{text!r} is neither a level, such as L3, nor a range, such as T12-L2.")
    return tuple(sorted(map(parse_level, ends), key=LEVELS.index))


def extract(spine: Spine, scan: Scan, levels: str) -> Scan:
    """The slice through a level, or the whole slices that hold a range, from disc to disc.

    The voxels keep their values and their places in the patient. Raises KeyError for a level not in view.
    """
    ends = [spine.vertebrae.index(spine[level]) for level in parse_range(levels)]
    points = [np.array(vertebra.center) for vertebra in spine.vertebrae[min(ends) : max(ends) + 1]]
    if len(ends) == 1:
        axis = _slice_axis(scan.grid, scan.modality)
    else:
        axis = scan.grid.axis_across(_SUPERIOR)
        # Half a gap reaches the disc's middle. The rest takes in the rim of a tilted endplate.
        points += [
            points[0] + 0.65 * body_axis(spine, min(ends)),
            points[-1] - 0.65 * body_axis(spine, max(ends)),
        ]
    indices = scan.grid.nearest_voxels(points)[:, axis]
    first, last = indices.min(), indices.max()
    affine = scan.voxel_to_lps.copy()
    affine[:, 3] += first * affine[:, axis]
    if first == last:  # One slice needs no shear, which many readers refuse.
        normal = np.linalg.inv(affine[:3, :3])[axis]
        affine[:3, axis] = normal / (normal @ normal)
    return scan.with_voxels(scan.voxels[(slice(None),) * axis + (slice(first, last + 1),)], affine)


def _slice_axis(grid: Grid, modality: Modality) -> int:
    """CT is read in axial slices, and our MR in sagittal ones, however the file stores them."""
    return grid.axis_across(_SUPERIOR if modality is Modality.CT else _LEFT)
