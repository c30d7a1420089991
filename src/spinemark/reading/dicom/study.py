"""The images of a scan's whole study, to which vertebral levels are assigned."""

import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from pydicom.pixels import apply_modality_lut

from spinemark.core.dicom_images import Display, ModalityLut, StudyImage
from spinemark.core.scan import Scan
from spinemark.errors import ScanError
from spinemark.reading.dicom.frames import Frame, frames_of
from spinemark.reading.dicom.headers import INVALID_VALUES, read_header, reporting_damage
from spinemark.reading.dicom.pixels import read_pixels, rescale_of
from spinemark.reading.dicom.selection import shows_anatomy, unusable_reason
from spinemark.reading.dicom.stacks import Stack, normal_of
from spinemark.reading.folders import File


def study_images(stacks: Sequence[Stack], selected: Stack) -> Iterator[StudyImage]:
    """List the greyscale images of a study that have a position in the patient.

    Args:
        stacks: All stacks of the export.
        selected: The stack that is analysed. It identifies the study and the frame of reference.

    Yields:
        The images, by Series Number and then Instance Number.
    """
    header = selected.first.header
    frame_of_reference = selected.first.fields.text("FrameOfReferenceUID")
    positioned = [
        (frame, stack)
        for stack in stacks
        if (stack.first.header.patient, stack.first.header.study) == (header.patient, header.study)
        for frame in stack.frames
        if not frame.colour and normal_of(frame) is not None
    ]
    anatomical = {stack for stack in stacks if not unusable_reason(stack) and shows_anatomy(stack)}
    for frame, stack in sorted(positioned, key=lambda pair: _sort_key(*pair)):
        shares_reference = (
            frame_of_reference and frame.fields.text("FrameOfReferenceUID") == frame_of_reference
        )
        yield _study_image(
            frame, stack, bool(shares_reference) or stack.series == selected.series, stack in anatomical
        )


def read_image(image: StudyImage) -> Scan:
    """Read one image of the study as a scan of a single slice.

    Raises:
        ScanError: Its file is damaged, or has changed since the study was read.
    """
    header = read_header(File.in_memory(Path("An image of the study"), image.content()))
    if header is None:
        raise ScanError("An image of the study has changed since it was read.")
    frame = frames_of(header)[(image.frame or 1) - 1]
    return Scan(read_pixels([frame]).T, image.pixel_to_lps, header.modality)


def _sort_key(frame: Frame, stack: Stack) -> tuple[object, ...]:
    return frame.header.number.zfill(12), stack.series, frame.instance, frame.index or 0


def _study_image(frame: Frame, stack: Stack, same_frame: bool, is_anatomy: bool) -> StudyImage:
    header, fields = frame.header, frame.fields
    with reporting_damage(header.file, INVALID_VALUES):
        return StudyImage(
            series=stack.series,
            series_uid=header.series,
            series_number=header.series_number,
            class_uid=fields.text("SOPClassUID"),
            instance_uid=header.instance,
            instance_number=int(frame.instance) if fields.text("InstanceNumber") else None,
            frame=None if frame.index is None else frame.index + 1,
            size=frame.size,
            origin_lps=tuple(np.array(frame.position_lps).tolist()),
            orientation=frame.orientation,
            pixel_mm=frame.pixel_mm,
            step_mm=stack.step_mm,
            same_frame=same_frame,
            is_anatomy=is_anatomy,
            display=_display(frame),
            content=header.file.content,
        )


def _display(frame: Frame) -> Display:
    fields = frame.fields
    window: tuple[float, float] | None
    try:
        window = fields.number("WindowCenter"), fields.number("WindowWidth")
    except ValueError:  # A window is only a display hint, so an invalid one is ignored.
        window = 0.0, 0.0
    if not (window[1] > 1 and np.isfinite(window).all()):
        window = None
    is_sigmoid = window is not None and fields.text("VOILUTFunction").upper() == "SIGMOID"
    slope, intercept, lut = _modality_lut(frame) or (*rescale_of(frame), None)
    return Display(slope, intercept, window, frame.inverted, is_sigmoid, lut)


def _modality_lut(frame: Frame) -> tuple[float, float, ModalityLut | None] | None:
    """An image's Modality LUT Sequence, as a slope, an intercept and, unless it is a straight line, a table.

    None if it has none, or a broken one: that must not cost the study's other series.
    """
    if not frame.fields.values("ModalityLUTSequence"):
        return None
    dataset = frame.header.dataset
    try:
        count, first, _ = dataset.ModalityLUTSequence[0].LUTDescriptor
        values = apply_modality_lut(np.arange(first, first + (count or 2**16)), dataset)
    except (AttributeError, IndexError, TypeError, ValueError, struct.error):
        return None
    # As in reading the pixels, a CT's entries are taken as two's complement.
    values = values.astype(np.int16 if frame.header.modality == "CT" else np.uint16).astype(int)
    steps = np.unique(np.diff(values))
    if len(steps) == 1 and steps[0]:
        return float(steps[0]), float(values[0] - first * steps[0]), None
    offset = min(int(values.min()), 0)
    return 1.0, float(offset), _shared_lut(first, (values - offset).astype("<u2").tobytes())


_shared_lut = lru_cache(maxsize=4)(ModalityLut)
"""Every image of a series carries the same table, of up to 128 kB, and one copy is enough."""
