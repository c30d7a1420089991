"""The axial images of a study, which are to be given their levels."""

from collections.abc import Iterator, Sequence

import numpy as np

from spinemark.reading.dicom.frames import Frame
from spinemark.reading.dicom.stacks import Stack, normal_of
from spinemark.scan import AxialImage

_LEAST_UPWARD = 0.5
"""Of an axial image's normal. A block that is tilted to the L5-S1 disc can lean by more than 45°."""


def axial_images(frames: Sequence[Frame], named: Stack) -> Iterator[AxialImage]:
    """Those among the frames that are in the study of the `named` stack, by series and instance."""
    own = named.first.header
    frame_of_reference = named.first.fields.text("FrameOfReferenceUID")
    seen = set()
    for frame in sorted(
        frames, key=lambda f: (f.header.number.zfill(12), f.header.series, f.instance, f.index or 0)
    ):
        header, normal = frame.header, normal_of(frame)
        if (header.patient, header.study) != (own.patient, own.study) or frame.colour:
            continue
        if (
            normal is None
            or abs(normal[2]) < _LEAST_UPWARD
            or (header.instance or header, frame.index) in seen
        ):
            continue
        seen.add((header.instance or header, frame.index))
        half_extents = (np.array(frame.size) - 1) / 2 * frame.pixel_mm
        same_frame = frame_of_reference and frame.fields.text("FrameOfReferenceUID") == frame_of_reference
        yield AxialImage(
            header.series,
            int(header.number) if header.number.isdecimal() else None,
            header.instance,
            int(frame.instance) if frame.fields.text("InstanceNumber") else None,
            None if frame.index is None else frame.index + 1,
            frame.position_lps + half_extents @ np.reshape(frame.orientation, (2, 3)),
            normal,
            bool(same_frame) or header.series == own.series,
        )
