"""Compressed pixels, which SimpleITK decodes without a codec plug-in."""

import tempfile
from collections.abc import Iterator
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
_END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0"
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
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "frame.dcm")
        for index in indices:
            if header.syntax in _JPEG_SYNTAXES and _END_OF_JPEG not in frames[index][-16:]:
                raise DamagedFileError(header.file, "its compressed pixels are cut short")
            _bare_image(header, frames[index]).save_as(path, enforce_file_format=True)
            yield sitk.GetArrayFromImage(read_image(path, "GDCMImageIO", header.file.path))


def _bare_image(header: Header, frame: bytes) -> pydicom.Dataset:
    """One frame, with nothing of the patient and no rescale, which SimpleITK applies to all frames alike."""
    image = pydicom.Dataset()
    image.file_meta = pydicom.FileMetaDataset()
    image.file_meta.TransferSyntaxUID = header.syntax
    image.SOPClassUID, image.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "2.25.1"
    image.SamplesPerPixel, image.PhotometricInterpretation = 1, "MONOCHROME2"
    for keyword in _PIXEL_FORMAT:
        setattr(image, keyword, int(header.fields.number(keyword)))
    image.add_new("PixelData", "OB", encapsulate([frame]))
    return image
