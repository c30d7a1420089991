"""Single images, whether each has a file of its own or many share an enhanced multi-frame file."""

from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

from spinemark.reading.dicom.headers import DamagedFileError, Fields, Header, reporting_damage
from spinemark.reading.limits import check_shape

_MACROS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "CTImageFrameTypeSequence",
    "MRImageFrameTypeSequence",
    "CTXRayDetailsSequence",
    "MREchoSequence",
    "MRDiffusionSequence",
    "FrameVOILUTSequence",
)


@dataclass(frozen=True, eq=False)
class Frame:
    header: Header
    fields: Fields
    index: int | None
    """Its place in a multi-frame file, from 0."""
    size: tuple[int, int]
    """Columns, rows."""
    position_lps: np.ndarray | None
    """Of the first pixel's centre. None if the header does not place the image in the patient."""
    orientation: tuple[float, ...]
    """The direction along a row, then the direction down a column."""
    pixel_mm: tuple[float, ...]
    """The step along a row, then the step down a column."""
    image_type: tuple[str, ...]
    echo_ms: float
    contrast: tuple[object, ...]
    """What differs between the echoes, or the time points, of one series."""
    acquisition: tuple[object, ...]
    instance: float
    thickness_mm: float
    colour: bool
    description: str
    inverted: bool
    """Its lowest value is shown white."""
    is_magnitude: bool
    """It is not the phase, or the real or imaginary part, of an enhanced MR."""
    is_bundle: bool
    """It stands for many frames that have no positions of their own."""


def frames_of(header: Header) -> list[Frame]:
    with reporting_damage(header.file, "its header holds values that make no sense", header.series):
        dataset = header.dataset
        if "PerFrameFunctionalGroupsSequence" not in dataset:
            return [_frame(header, header.fields, None)]
        shared = [
            item for group in dataset.get("SharedFunctionalGroupsSequence", ()) for item in _items(group)
        ]
        return [
            _frame(header, Fields(*_items(group), *shared, dataset), index)
            for index, group in enumerate(dataset.PerFrameFunctionalGroupsSequence)
        ]


def _items(group: Dataset) -> list[Dataset]:
    return [item for macro in _MACROS if macro in group for item in group[macro].value]


def _frame(header: Header, fields: Fields, index: int | None) -> Frame:
    size = int(fields.number("Columns")), int(fields.number("Rows"))
    if min(size) < 1:
        raise DamagedFileError(header.file, "its header gives it no pixels", header.series)
    check_shape(size, header.file.path)
    position = fields.numbers("ImagePositionPatient")
    orientation = fields.numbers("ImageOrientationPatient")
    pixel_mm = fields.numbers("PixelSpacing")[::-1]
    is_bundle = index is None and fields.number("NumberOfFrames") > 1
    placed = (
        (len(position), len(orientation), len(pixel_mm)) == (3, 6, 2)
        and all(abs(value) < 1e6 for value in (*position, *orientation, *pixel_mm))
        and min(pixel_mm) > 0
        and not is_bundle
    )
    image_type = tuple((fields.text("FrameType") or fields.text("ImageType")).upper().split("\\"))
    echo_ms = fields.number("EffectiveEchoTime") or fields.number("EchoTime")
    time_point = fields.text("TemporalPositionIndex") or fields.text("TemporalPositionIdentifier")
    component = fields.text("ComplexImageComponent").upper()
    return Frame(
        header,
        fields,
        index,
        size,
        np.array(position) if placed else None,
        orientation if placed else (),
        pixel_mm if placed else (),
        image_type,
        echo_ms,
        (image_type, echo_ms, fields.text("EchoNumbers"), time_point, fields.text("DiffusionBValue")),
        (fields.text("StackID"), fields.text("FrameAcquisitionNumber") or fields.text("AcquisitionNumber")),
        fields.number("InstanceNumber"),
        fields.number("SliceThickness"),
        fields.number("SamplesPerPixel") > 1,
        fields.text("SeriesDescription"),
        fields.text("PhotometricInterpretation").upper() == "MONOCHROME1",
        component in ("", "MAGNITUDE", "MIXED"),
        is_bundle,
    )
