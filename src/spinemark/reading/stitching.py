"""Stitching MR stations into one volume, so that the spine is detected across the seams and numbered once."""

from collections.abc import Sequence

import numpy as np

from spinemark.core.dicom_images import DicomSeries
from spinemark.core.scan import Modality, Scan, Source
from spinemark.geometry.resampling import around, sample
from spinemark.reading.limits import check_grid
from spinemark.reading.volume import Volume

STATION_SEPARATOR = "+"
_MIN_OVERLAP_SAMPLES = 500
"""With fewer samples in their overlap, two stations are matched by their overall mean intensities."""


def stitch_stations(stations: Sequence[Volume], name: object) -> Volume:
    """Resample stations onto one grid, which has the axes of the most inferior.

    Each voxel comes from a single station, scaled to the first one's brightness. The stations are not
    registered: every point keeps the position that its own series gives it.

    Args:
        stations: The stations, from superior to inferior.
        name: What error messages call the scan.

    Raises:
        ScanError: The combined grid is too large.
    """
    scans = [Scan(station.voxels, station.voxel_to_lps, Modality.MR) for station in stations]
    grid = scans[-1].grid.reaching(np.concatenate([scan.grid.corners_lps for scan in scans]))
    check_grid(grid, name)

    gains = np.cumprod([1.0, *map(_intensity_gain, scans, scans[1:])])
    voxels = np.zeros(grid.shape, np.float32, order="F")
    plane = grid.to_lps(np.moveaxis(np.indices((*grid.shape[:2], 1)), 0, -1))[:, :, 0]
    for slice_index in range(grid.shape[2]):
        points = plane + slice_index * grid.voxel_to_lps[:3, 2]
        to_ends_mm = np.array([scan.grid.distance_to_end_mm(points) for scan in scans])
        for index, (scan, gain) in enumerate(zip(scans, gains, strict=True)):
            from_station = (to_ends_mm.argmax(axis=0) == index) & (to_ends_mm[index] >= 0)
            voxels[from_station, slice_index] = gain * sample(scan, points[from_station])

    series = [station.dicom for station in stations if station.dicom]
    return Volume(
        voxels,
        grid.voxel_to_lps,
        tuple(dict.fromkeys(doubt for station in stations for doubt in station.doubts)),
        tuple(dict.fromkeys(note for station in stations for note in station.notes)),
        Modality.MR,
        DicomSeries(
            STATION_SEPARATOR.join(each.uid for each in series),
            tuple(image for each in series for image in each.slices),
            series[0].study_images,
            others=series[0].others,
        ),
        stations=tuple(Source(scan.grid, dicom=each) for scan, each in zip(scans, series, strict=True)),
    )


def _intensity_gain(upper: Scan, lower: Scan) -> float:
    """The factor that makes the lower station as bright as the upper, in their overlap or else overall."""
    lower_crop = around(lower, upper.grid.corners_lps)
    indices = np.argwhere(np.ones(np.array(lower_crop.grid.shape) // (4, 4, 1), bool)) * (4, 4, 1)
    points = lower_crop.grid.to_lps(indices)
    points = points[upper.grid.contains(points)]
    if len(points) >= _MIN_OVERLAP_SAMPLES:
        upper_mean, lower_mean = sample(upper, points).mean(), sample(lower, points).mean()
    else:
        upper_mean, lower_mean = upper.voxels.mean(), lower.voxels.mean()
    return float(upper_mean / lower_mean) if upper_mean > 0 and lower_mean > 0 else 1.0
