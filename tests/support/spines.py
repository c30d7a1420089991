"""Spines built from given names and centres, and small scans to go with them."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st
from pydicom import Dataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage

from spinemark.core.dicom_images import DicomSeries, DicomSlice, StudyImage
from spinemark.core.doubts import Doubt, Scope
from spinemark.core.observations import Body, GivenNumbering, Observations, ScanRecord, point
from spinemark.core.scan import Scan, Source
from spinemark.numbering import edit_requests, resolve

LUMBAR_RUN = ("L1", "L2", "L3", "L4", "L5")
CENTERS = tuple((2.0 + n, -3.0 + 2 * n, 60.0 - 30 * n) for n in range(5))


def column_scan(affine=None, shape=(40, 44, 84), modality="CT", path=None, marrow=150):
    """Soft tissue with a ball of marrow at each of `CENTERS`, on a grid centred on the origin."""
    affine = np.diag([2.0, 2.0, 2.0, 1.0]) if affine is None else np.array(affine, float)
    affine[:3, 3] = -affine[:3, :3] @ (np.array(shape) - 1) / 2
    scan = Scan(np.full(shape, -50, np.int16), affine, modality)
    for center in CENTERS:
        paint(scan, center, 12, marrow)
    scan.voxels[0, 0, 0] = 1200  # Without any dense bone it would look clipped.
    return Scan(scan.voxels, affine, modality, Source(scan.grid, path))


def paint(scan, center, radius_mm, value):
    i, j, k = np.indices(scan.grid.shape, sparse=True)
    offsets = (
        (row[0] * i + row[1] * j + row[3] - mm) + row[2] * k
        for row, mm in zip(scan.voxel_to_lps[:3], center, strict=True)
    )
    scan.voxels[sum(offset**2 for offset in offsets) <= radius_mm**2] = value


def spine_on(
    scan, levels=LUMBAR_RUN, centers=CENTERS, *, corners=None, probability=0.99, reasons=(), **fields
):
    """A result for `scan`, with these names given. Other keywords are its observations' fields."""
    centers = np.array(centers, float).reshape(-1, 3)[: len(levels)]
    boxes = [
        None if box is None else tuple(map(point, box))
        for box in ([None] * len(levels) if corners is None else corners)
    ]
    bodies = tuple(Body(n + 1, point(centers[n]), 6.0, corners=boxes[n]) for n in range(len(levels)))
    given = GivenNumbering(tuple(levels), (probability,) * len(levels), fields.pop("alternatives", ()))
    doubts = (*scan.doubts, *(Doubt("unsure", Scope.COUNT, text) for text in reasons))
    record = ScanRecord.of(scan)
    return resolve(
        Observations(scan.modality, "net", "sha256:0", record, bodies, doubts=doubts, given=given, **fields)
    )


def renamed(spine, levels):
    """The spine as a user's decision leaves it."""
    return edit_requests.accept(spine, tuple(levels))


def as_dicom(scan, *, frames=False, **elements):
    """The scan as if read from a series, with instance numbers that count down."""
    images = []
    for k in range(scan.grid.shape[2]):
        header = Dataset()
        header.update(
            {
                "PatientName": "Müller^Jo",
                "PatientID": "P-77",
                "StudyInstanceUID": "1.2.3",
                "SeriesInstanceUID": "1.2.3.4",
                "FrameOfReferenceUID": "1.2.3.5",
                "SOPClassUID": EnhancedCTImageStorage if frames else CTImageStorage,
                "SOPInstanceUID": f"1.2.3.4.{0 if frames else k}",
                "InstanceNumber": 1 if frames else 500 - k,
            }
            | elements
        )
        images.append(DicomSlice(header, scan.grid.to_lps((0, 0, k)), k + 1 if frames else None))
    spacing = scan.grid.spacing_mm
    planes = tuple(
        StudyImage(
            series="1.2.3.4",
            series_uid="1.2.3.4",
            series_number=1,
            class_uid=str(image.header.SOPClassUID),
            instance_uid=str(image.header.SOPInstanceUID),
            instance_number=image.header.InstanceNumber and int(image.header.InstanceNumber),
            frame=image.frame,
            size=scan.grid.shape[:2],
            origin_lps=tuple(image.position_lps.tolist()),
            orientation=tuple((scan.voxel_to_lps[:3, :2] / spacing[:2]).T.ravel().tolist()),
            pixel_mm=tuple(spacing[:2].tolist()),
            step_mm=float(spacing[2]),
            content=image.header.SOPInstanceUID.encode,
        )
        for image in images
    )
    source = replace(scan.source, dicom=DicomSeries("1.2.3.4", tuple(images), planes))
    return Scan(scan.voxels, scan.voxel_to_lps, scan.modality, source)


@st.composite
def affines(draw):
    """Any axis order and direction, with oblong voxels, a little rotation and gantry tilt."""
    matrix = np.diag([draw(st.sampled_from([-3.0, -2.0, 2.0, 2.5])) for _ in range(3)])
    matrix[2, 1] = draw(st.sampled_from([0.0, 0.5]))
    angle = draw(st.sampled_from([0.0, 0.2]))
    turn = np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
    order = draw(st.permutations(range(3)))
    affine = np.eye(4)
    affine[:3, :3] = (turn @ matrix)[:, order]
    return affine, tuple(np.array([30, 32, 84])[order])
