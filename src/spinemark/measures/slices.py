"""The slice through a vertebra, and the slices that hold a range of vertebrae."""

import numpy as np

from spinemark.core.dicom_images import StudyImage
from spinemark.core.measures import Measure
from spinemark.core.observations import Point
from spinemark.core.scan import Grid, Modality, Scan
from spinemark.core.spine import Spine
from spinemark.errors import UsageError
from spinemark.geometry.frames import chord_frames
from spinemark.measures.levels import SliceLevels
from spinemark.measures.selections import ALL, extracts_in, parse_range, parse_selection, require_in_view
from spinemark.reading.own_scan import read_own_scan

_LEFT, _SUPERIOR = 0, 2
_ACROSS_DICOM_IMAGES = 2
"""A series is stacked along the last array axis."""
_MAX_PLAUSIBLE_THICKNESS_MM = 20.0
"""No diagnostic series is thicker, so a larger value is a fault in the header."""
_RANGE_MARGIN = 0.65
"""How far a range extends beyond its end centres, as a fraction of the distance between centres.

A half reaches the middle of the disc. The rest takes in the rim of a tilted endplate.
"""


def slice_through(center_lps: Point, scan: Scan) -> dict[str, Measure]:
    """The measures that say which slice of the input passes through a point and, for DICOM, which image."""
    source = scan.source.station_at(center_lps)
    grid = source.grid
    axis = slice_axis(grid, scan.modality)
    index = int(grid.nearest_voxels(center_lps)[axis])
    measures: dict[str, Measure] = {"slice_axis": axis, "slice_index": index}
    if source.dicom is None:
        return measures | ({"contrast_given": None} if scan.modality is Modality.CT else {})

    # The image is found by position, not by index: an unevenly spaced series has been put on an even grid.
    positions_lps = np.array([image.position_lps for image in source.dicom.slices])
    normal = np.cross(grid.voxel_to_lps[:3, 0], grid.voxel_to_lps[:3, 1])
    image = source.dicom.slices[np.abs((positions_lps - center_lps) @ normal).argmin()]
    number, uid = image.header.get("InstanceNumber"), image.header.get("SOPInstanceUID")
    measures["instance_number"] = int(number) if isinstance(number, int) else None
    measures["instance_uid"] = str(uid) if uid else None
    if image.frame is not None:
        measures["frame"] = int(image.frame)
    if scan.modality is Modality.CT:
        measures |= {"tube_voltage_kv": image.tube_voltage_kv, "contrast_given": image.contrast_given}
    return measures


def slice_axis(grid: Grid, modality: Modality) -> int:
    """The array axis across the slices that are read: axial in CT and sagittal in MR, however stored."""
    return grid.axis_across(_SUPERIOR if modality is Modality.CT else _LEFT)


def axial_thickness_mm(scan: Scan) -> float:
    """The slice thickness in the headers of an axial DICOM series, or 0 for any other scan."""
    dicom = scan.source.dicom
    if dicom is None or scan.source.grid.axis_across(_SUPERIOR) != _ACROSS_DICOM_IMAGES:
        return 0.0
    thickness_mm = float(np.median([image.thickness_mm for image in dicom.slices]))
    return round(thickness_mm, 2) if 0 < thickness_mm < _MAX_PLAUSIBLE_THICKNESS_MM else 0.0


def extract(spine: Spine, scan: object, levels: str) -> Scan:
    """Cut out the slice through a level, or the whole slices that hold a range, from disc to disc.

    Args:
        spine: The result.
        scan: The scan that it was made from: a `Scan`, a path, or whatever else `read_scan` reads.
        levels: A level (`L3`), a range (`T12-L2`), or the first of several that is in view (`L3|T12`).

    Returns:
        Voxels that keep their values and their places in the patient. For one level in MR, the study's
        axial image at that level, if it has one.

    Raises:
        UsageError: `levels` is not a selection, or is `all`.
        KeyError: A level is not in view, or is only inferred.
        ScanError: The scan cannot be read.
        CorrectionError: It is another scan, or has changed.
    """
    if parse_selection(levels) == ALL:
        raise UsageError("One call gives one extract. For all, call it for each of the spine's levels.")
    require_in_view(spine, levels)
    return cut_extract(spine, read_own_scan(spine, scan), levels)


def cut_extract(spine: Spine, scan: Scan, levels: str) -> Scan:
    """`extract`, for a scan that is known to be the result's own, and levels that are known to be in view."""
    (chosen,) = extracts_in(spine, levels)
    ends = [spine.vertebrae.index(spine[level]) for level in parse_range(chosen)]
    if len(ends) > 1:
        frames = chord_frames(spine.centers_lps)[min(ends) : max(ends) + 1]
        top = frames[0].center_lps + _RANGE_MARGIN * frames[0].superior_mm
        bottom = frames[-1].center_lps - _RANGE_MARGIN * frames[-1].superior_mm
        points_lps = np.array([top, *(frame.center_lps for frame in frames), bottom])
        return _slices_holding(scan, points_lps, scan.grid.axis_across(_SUPERIOR))
    if image := _axial_mr_at(spine, scan, chosen):
        from spinemark.reading.dicom.study import read_image

        return read_image(image)
    return _slices_holding(scan, spine.centers_lps[ends], slice_axis(scan.grid, scan.modality))


def original_image(spine: Spine, scan: Scan, level: str) -> StudyImage | None:
    """The DICOM image that a level's extract shows, or None if the scan did not come from DICOM."""
    if axial := _axial_mr_at(spine, scan, level):
        return axial
    measures = slice_through(spine[level].center, scan)
    wanted = measures.get("instance_uid"), measures.get("frame")
    images = scan.source.dicom.study_images if scan.source.dicom else ()
    return next((image for image in images if (image.instance_uid, image.frame) == wanted), None)


def _slices_holding(scan: Scan, points_lps: np.ndarray, axis: int) -> Scan:
    """The run of whole slices across an array axis that holds all the points (n, 3)."""
    indices = scan.grid.nearest_voxels(points_lps)[:, axis]
    first, last = indices.min(), indices.max()
    affine = scan.voxel_to_lps.copy()
    affine[:, 3] += first * affine[:, axis]
    if first == last:  # One slice needs no shear, which many readers refuse.
        normal = np.linalg.inv(affine[:3, :3])[axis]
        affine[:3, axis] = normal / (normal @ normal)
    wanted = [slice(None)] * 3
    wanted[axis] = slice(first, last + 1)
    return scan.with_voxels(scan.voxels[tuple(wanted)], affine)


def _axial_mr_at(spine: Spine, scan: Scan, level: str) -> StudyImage | None:
    """Of an MR study's axial images that cross a vertebral body, the one nearest to its centre."""
    if scan.modality is not Modality.MR or scan.source.dicom is None:
        return None
    levels, center = SliceLevels(spine), spine[level].center
    crossing = [
        image
        for image in scan.source.dicom.study_images
        if image.is_axial and image.is_anatomy and image.same_frame
        if levels.at(image.middle_lps, image.normal) == level
    ]
    return min(crossing, key=lambda image: abs((center - image.middle_lps) @ image.normal), default=None)
