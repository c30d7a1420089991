"""A stack's pixels, rescaled, with padding turned into empty space."""

import io
from collections.abc import Iterator, Sequence

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.utils import get_expected_length

from spinemark.errors import ScanError
from spinemark.reading.dicom import jpeg
from spinemark.reading.dicom.frames import Frame
from spinemark.reading.dicom.headers import DamagedFileError, Header, reporting_damage
from spinemark.reading.dicom.stacks import grouped
from spinemark.reading.volume import rescaled
from spinemark.scan import AIR_HU

_INT16 = np.iinfo(np.int16)
_DENSE_BONE_HU = 1500
_SPARE_SHARE = 1 / 16
"""Some writers pad the pixels to a block. More than this, and the header's size is not theirs."""


def read_pixels(frames: Sequence[Frame]) -> np.ndarray:
    """The images, (n, rows, columns): CT in whole units as int16, MR as float32."""
    is_ct = frames[0].header.modality == "CT"
    slices = np.empty((len(frames), *frames[0].size[::-1]), np.int16 if is_ct else np.float32)
    index_of = {frame: index for index, frame in enumerate(frames)}
    for in_file in grouped(frames, lambda frame: frame.header):
        header = in_file[0].header
        in_file.sort(key=lambda frame: frame.index or 0)
        with reporting_damage(header.file, "its pixels cannot be read"):
            for frame, stored in zip(in_file, _stored_images(header, in_file), strict=True):
                slices[index_of[frame]] = _hounsfield(stored, frame) if is_ct else _signal(stored, frame)
    return slices


def _stored_images(header: Header, frames: list[Frame]) -> Iterator[np.ndarray]:
    """The stored values of some frames of one file, in the file's order."""
    syntax = header.syntax
    if syntax.is_compressed and syntax != uid.RLELossless and not jpeg.is_available(syntax):
        raise ScanError(
            f"{header.file.path} is compressed in a way that is not read. Export it uncompressed."
        )
    with header.file.open() as stream:
        content = stream.read()  # To its end, where an archive checks a member's checksum.
    dataset = pydicom.dcmread(io.BytesIO(content), force=True)
    dataset.file_meta.TransferSyntaxUID = syntax
    if not syntax.is_compressed:
        _check_length(header, dataset)
    decoder = jpeg.decoder(syntax) if jpeg.is_available(syntax) else get_decoder(syntax)
    spare_bits = dataset.BitsAllocated - dataset.BitsStored
    for image, _ in decoder.iter_array(dataset, indices=[frame.index or 0 for frame in frames], raw=True):
        stored = image.astype(image.dtype.newbyteorder("="))
        if spare_bits > 0:  # They may hold an overlay, or lack the sign.
            stored <<= spare_bits
            stored >>= spare_bits
        yield stored


def _check_length(header: Header, dataset: pydicom.Dataset) -> None:
    """pydicom only warns of uncompressed pixels that are too many."""
    expected, found = get_expected_length(dataset), len(dataset.PixelData)
    if found < len(header.pixels or ()):
        raise DamagedFileError(header.file, "it is truncated")
    if not expected <= found <= expected + 1 + expected * _SPARE_SHARE:
        raise DamagedFileError(header.file, "its pixels do not fit the size that its header gives")


def _rescale(frame: Frame) -> tuple[float, float]:
    return frame.fields.number("RescaleSlope") or 1.0, frame.fields.number("RescaleIntercept")


def _hounsfield(stored: np.ndarray, frame: Frame) -> np.ndarray:
    slope, intercept = _rescale(frame)
    ends = _padding_range(stored.dtype, frame)
    padding = None
    # Padding below air is raised with all other scans'. A value that tissue can have is a mistake.
    if ends and min(end * slope + intercept for end in ends) > _DENSE_BONE_HU:
        padding = (stored >= min(ends)) & (stored <= max(ends))
    values = rescaled(stored, slope, intercept)
    if values.dtype != np.int16:
        values = np.clip(np.rint(values.astype(np.float32)), _INT16.min, _INT16.max).astype(np.int16)
    if padding is not None:
        values[padding] = AIR_HU
    return values


def _signal(stored: np.ndarray, frame: Frame) -> np.ndarray:
    values = rescaled(stored.astype(np.float32), *_rescale(frame))
    if ends := _padding_range(stored.dtype, frame):
        values[(stored >= min(ends)) & (stored <= max(ends))] = 0
    return values


def _padding_range(dtype: np.dtype, frame: Frame) -> list[int]:
    """In stored values. Headers often give them with the wrong sign, as 63536 for −2000."""
    ends = (*frame.fields.values("PixelPaddingValue"), *frame.fields.values("PixelPaddingRangeLimit"))
    numbers = [int.from_bytes(end, "little") if isinstance(end, bytes) else end for end in ends]
    return np.array(numbers, np.int64).astype(dtype).tolist()
