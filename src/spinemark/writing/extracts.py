"""The files of `--extract` and `--aligned`: parts of the scan at a level."""

from spinemark.measures.aligned import aligned_grid, crop_on
from spinemark.measures.slices import cut_extract, original_image
from spinemark.writing.inputs import EncoderInputs, Unwritable
from spinemark.writing.volumes import encode_scan


def encode_extract(inputs: EncoderInputs) -> bytes:
    """The slice through a level, or the slices of a range, as NIfTI."""
    assert inputs.scan
    return encode_scan(cut_extract(inputs.spine, inputs.scan, inputs.target), inputs.spine)


def encode_aligned(inputs: EncoderInputs) -> bytes:
    """A crop in the axes of a vertebra or a disc, as NIfTI."""
    assert inputs.scan
    return encode_scan(crop_on(aligned_grid(inputs.spine, inputs.target), inputs.scan), inputs.spine)


def encode_check(inputs: EncoderInputs) -> bytes:
    """A small picture of an extract, as PNG."""
    from spinemark.writing.check_picture import encode_check_picture

    assert inputs.scan
    return encode_check_picture(inputs.spine, inputs.scan, inputs.target)


def encode_original(inputs: EncoderInputs) -> bytes:
    """The DICOM image at a level, byte for byte, or its one frame out of a multi-frame file."""
    assert inputs.scan
    image = original_image(inputs.spine, inputs.scan, inputs.target)
    if image is None:
        raise Unwritable(f"The DICOM image at {inputs.target} was not copied: it has no SOP Instance UID.")
    if image.frame is None:
        return image.content()
    from spinemark.writing.dicom.frames import one_frame

    return one_frame(image.content(), image.frame)
