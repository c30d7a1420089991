"""Frames: single images, from single-frame files or from an enhanced multi-frame file."""

from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

from spinemark.reading.dicom.headers import INVALID_VALUES, DamagedFileError, Fields, Header, reporting_damage
from spinemark.reading.limits import check_shape

_FUNCTIONAL_GROUP_MACROS = (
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
    """One image, with the attributes by which it is sorted into a stack."""

    header: Header
    fields: Fields
    index: int | None
    """Its index in a multi-frame file, from 0. None in a single-frame file."""
    size: tuple[int, int]
    """Columns, rows."""
    position_lps: np.ndarray | None
    """Image Position (Patient): the first pixel's centre. None if the geometry is missing or invalid."""
    orientation: tuple[float, ...]
    """Image Orientation (Patient): the direction cosines along a row, then down a column."""
    pixel_mm: tuple[float, ...]
    """The pixel spacing along a row, then down a column: the reverse of DICOM's order."""
    image_type: tuple[str, ...]
    echo_ms: float
    contrast: tuple[object, ...]
    """The attributes that differ between the echoes, or the time points, of one series."""
    acquisition: tuple[object, ...]
    """The Stack ID and the Acquisition Number."""
    instance: float
    """The Instance Number, or 0."""
    thickness_mm: float
    colour: bool
    description: str
    inverted: bool
    """It is MONOCHROME1: its lowest value is displayed as white."""
    is_magnitude: bool
    """It is not the phase, real or imaginary component of an enhanced MR image."""
    is_unpositioned_multiframe: bool
    """It stands for a whole multi-frame file whose frames have no positions of their own."""


def frames_of(header: Header) -> list[Frame]:
    """The frames of an image file, in the file's order.

    Raises:
        DamagedFileError: The header's values are invalid.
        ScanError: The image is too large.
    """
    with reporting_damage(header.file, INVALID_VALUES, header.series):
        dataset = header.dataset
        if "PerFrameFunctionalGroupsSequence" not in dataset:
            return [_parse_frame(header, header.fields, None)]
        shared = [
            item
            for group in dataset.get("SharedFunctionalGroupsSequence", ())
            for item in _macro_items(group)
        ]
        return [
            _parse_frame(header, Fields(*_macro_items(group), *shared, dataset), index)
            for index, group in enumerate(dataset.PerFrameFunctionalGroupsSequence)
        ]


def _macro_items(group: Dataset) -> list[Dataset]:
    return [item for macro in _FUNCTIONAL_GROUP_MACROS if macro in group for item in group[macro].value]


def _parse_frame(header: Header, fields: Fields, index: int | None) -> Frame:
    size = int(fields.number("Columns")), int(fields.number("Rows"))
    if min(size) < 1:
        raise DamagedFileError(header.file, "its header gives it no pixels", header.series)
    check_shape(size, header.file.path)
    position = fields.numbers("ImagePositionPatient")
    orientation = fields.numbers("ImageOrientationPatient")
    pixel_mm = fields.numbers("PixelSpacing")[::-1]
    is_unpositioned_multiframe = index is None and fields.number("NumberOfFrames") > 1
    has_geometry = (
        (len(position), len(orientation), len(pixel_mm)) == (3, 6, 2)
        and all(abs(value) < 1e6 for value in (*position, *orientation, *pixel_mm))
        and min(pixel_mm) > 0
        and not is_unpositioned_multiframe
    )
    image_type = tuple((fields.text("FrameType") or fields.text("ImageType")).upper().split("\\"))
    echo_ms = fields.number("EffectiveEchoTime") or fields.number("EchoTime")
    time_point = fields.text("TemporalPositionIndex") or fields.text("TemporalPositionIdentifier")
    component = fields.text("ComplexImageComponent").upper()
    return Frame(
        header=header,
        fields=fields,
        index=index,
        size=size,
        position_lps=np.array(position) if has_geometry else None,
        orientation=orientation if has_geometry else (),
        pixel_mm=pixel_mm if has_geometry else (),
        image_type=image_type,
        echo_ms=echo_ms,
        contrast=(
            image_type,
            echo_ms,
            fields.text("EchoNumbers"),
            time_point,
            fields.text("DiffusionBValue"),
        ),
        acquisition=(
            fields.text("StackID"),
            fields.text("FrameAcquisitionNumber") or fields.text("AcquisitionNumber"),
        ),
        instance=fields.number("InstanceNumber"),
        thickness_mm=fields.number("SliceThickness"),
        colour=fields.number("SamplesPerPixel") > 1,
        description=fields.text("SeriesDescription"),
        inverted=fields.text("PhotometricInterpretation").upper() == "MONOCHROME1",
        is_magnitude=component in ("", "MAGNITUDE", "MIXED"),
        is_unpositioned_multiframe=is_unpositioned_multiframe,
    )
