"""What SimpleITK reads: NRRD and MetaImage files, and its own images."""

import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from isal import isal_zlib

from spinemark.errors import ScanError
from spinemark.reading.limits import check_shape
from spinemark.reading.names import has_suffix
from spinemark.reading.volume import NO_ORIENTATION, Volume, three_axes

_HEADER_BYTES = 2**22
_CHUNK_BYTES = 2**16
_STATES_ORIENTATION = re.compile(rb"^(space *:|(TransformMatrix|Orientation|Rotation) *=)", re.MULTILINE)
_STATES_DEFLATE = re.compile(rb"^(encoding: *gz|CompressedData *= *T)", re.MULTILINE | re.IGNORECASE)
_DATA_FILE = re.compile(
    rb"^(data ?file:|ElementDataFile *=)(?! *LOCAL\s)(?P<name>.*)", re.MULTILINE | re.IGNORECASE
)
_END_OF_NRRD_HEADER = re.compile(rb"\n\r?\n")
_END_OF_META_HEADER = re.compile(rb"ElementDataFile.*\n")
_ZLIB_OR_GZIP = 47
_REPORTS_DAMAGE = re.compile(rb"Uncompress failed|not read completely")
_STDERR_LOCK = threading.Lock()


def read_itk(path: Path) -> Volume:
    """Read a NRRD or MetaImage file."""
    is_nrrd = has_suffix(path, (".nrrd", ".nhdr"))
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if not (header.startswith(b"NRRD") if is_nrrd else b"NDims" in header):
        kind = "NRRD" if is_nrrd else "MetaImage"
        raise ScanError(f"{path} is not a {kind} image, though it is named like one.")
    if end := (_END_OF_NRRD_HEADER if is_nrrd else _END_OF_META_HEADER).search(header):
        header = header[: end.end()]
    image = _read_image(path, "NrrdImageIO" if is_nrrd else "MetaImageIO")
    _check_checksum(path, header)
    return from_image(image, path, oriented=bool(_STATES_ORIENTATION.search(header)))


def _check_checksum(path: Path, header: bytes) -> None:
    """ITK stops inflating at the last voxel, before the checksum, and so returns damaged voxels."""
    if not _STATES_DEFLATE.search(header):
        return
    detached = _DATA_FILE.search(header)
    data = path.parent / os.fsdecode(detached["name"].strip()) if detached else path
    if not data.is_file():
        return  # A list or a pattern of files.
    inflater = isal_zlib.decompressobj(_ZLIB_OR_GZIP)
    with data.open("rb") as file, suppress(isal_zlib.error):  # type: ignore[arg-type]
        file.seek(0 if detached else len(header))
        while not inflater.eof and (chunk := file.read(_CHUNK_BYTES)):
            inflater.decompress(chunk)
    if not inflater.eof:
        raise ScanError(f"{path} is truncated or corrupt: its compressed data fail their check.")


def _read_image(path: Path, image_io: str) -> sitk.Image:
    """Read the header, check the size that it states, and then read the voxels."""
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(str(path))
    try:
        with _complaints_raised():
            reader.ReadImageInformation()
            check_shape((*three_axes(reader.GetSize(), path), reader.GetNumberOfComponents()), path)
            return reader.Execute()
    except RuntimeError as error:
        raise ScanError(f"{path} is truncated or corrupt: its voxels cannot be read.") from error


def from_image(image: sitk.Image, name: object, *, oriented: bool = True) -> Volume:
    shape = three_axes(image.GetSize(), name)
    if image.GetNumberOfComponentsPerPixel() != 1:
        raise ScanError(f"{name} holds colours or several volumes, not one number a voxel.")
    axes = image.GetDimension()
    steps = np.reshape(image.GetDirection(), (axes, axes)) * image.GetSpacing()
    kept = min(axes, 3)
    affine = np.eye(4)
    affine[:kept, :kept] = steps[:kept, :kept]
    affine[:kept, 3] = image.GetOrigin()[:kept]
    voxels = sitk.GetArrayFromImage(image).reshape(shape[::-1]).T
    doubts = () if oriented and axes > 2 else (NO_ORIENTATION,)
    return Volume(voxels, affine, doubts, modality=_stated_modality(image))


def _stated_modality(image: sitk.Image) -> str | None:
    for key in ("0008|0060", "Modality"):
        if image.HasMetaDataKey(key):
            code = image.GetMetaData(key).strip().upper().removeprefix("MET_MOD_")
            if len(code) == 2:
                return code
    return None


@contextmanager
def _complaints_raised() -> Iterator[None]:
    """Turn what ITK's MetaImage reader prints into an error: it reports some damage only there."""
    with _STDERR_LOCK, tempfile.TemporaryFile() as printed:
        stderr = os.dup(2)
        os.dup2(printed.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        printed.seek(0)
        if complaint := _REPORTS_DAMAGE.search(printed.read()):
            raise RuntimeError(complaint.group().decode())
