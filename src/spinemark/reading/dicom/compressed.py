"""Compressed pixels, which SimpleITK decodes without a codec plug-in."""

import io
import tempfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames

from spinemark.errors import ScanError
from spinemark.reading.dicom.headers import DamagedFileError, Header
from spinemark.reading.itk import read_image

_JPEG_SYNTAXES = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)
_PIXEL_FORMAT = ("Rows", "Columns", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation")
_START_OF_FRAGMENTS = b"\xe0\x7f\x10\0OB\0\0\xff\xff\xff\xff"
_END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0\0\0\0\0"
_END_OF_JPEG = b"\xff\xd9"


def decompressed(header: Header, indices: list[int]) -> Iterator[np.ndarray]:
    """The stored values of the frames at `indices`, which ascend."""
    if header.syntax not in (*_JPEG_SYNTAXES, uid.RLELossless):
        raise ScanError(
            f"{header.file.path} is compressed in a way that is not read. Export it uncompressed."
        )
    with header.file.open() as stream:
        stream.seek((header.pixels or range(0)).start)
        fragments = stream.read()
    if _END_OF_FRAGMENTS not in fragments:
        raise DamagedFileError(header.file, "it is truncated")
    count = int(header.fields.number("NumberOfFrames") or 1)
    frames = list(generate_frames(fragments, number_of_frames=count))
    start = _bare_header(header.syntax, tuple(int(header.fields.number(name)) for name in _PIXEL_FORMAT))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "frame.dcm")
        for index in indices:
            if header.syntax in _JPEG_SYNTAXES and _END_OF_JPEG not in frames[index][-16:]:
                raise DamagedFileError(header.file, "its compressed pixels are cut short")
            path.write_bytes(start + encapsulate([frames[index]]) + _END_OF_FRAGMENTS)
            yield sitk.GetArrayFromImage(read_image(path, "GDCMImageIO", header.file.path))


@lru_cache
def _bare_header(syntax: uid.UID, pixel_format: tuple[int, ...]) -> bytes:
    """A file up to its pixels, with nothing of the patient and no rescale, which may differ by frame."""
    image = pydicom.Dataset()
    image.file_meta = pydicom.FileMetaDataset()
    image.file_meta.TransferSyntaxUID = syntax
    image.SOPClassUID, image.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "2.25.1"
    image.SamplesPerPixel, image.PhotometricInterpretation = 1, "MONOCHROME2"
    for keyword, value in zip(_PIXEL_FORMAT, pixel_format, strict=True):
        setattr(image, keyword, value)
    image.save_as(written := io.BytesIO(), enforce_file_format=True)
    return written.getvalue() + _START_OF_FRAGMENTS
