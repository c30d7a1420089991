"""The slice through a vertebra."""

import numpy as np

from spinemark.observations import Measure, Point
from spinemark.scan import Grid, Modality, Scan

_LEFT, SUPERIOR = 0, 2


def slice_through(center: Point, scan: Scan) -> dict[str, Measure]:
    """Which slice of the input file passes through a point and, for DICOM, which image."""
    source = scan.source.station_at(center)
    grid = source.grid
    axis = slice_axis(grid, scan.modality)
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


def slice_axis(grid: Grid, modality: Modality) -> int:
    """CT is read in axial slices, and our MR in sagittal ones, however the file stores them."""
    return grid.axis_across(SUPERIOR if modality is Modality.CT else _LEFT)
