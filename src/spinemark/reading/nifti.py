"""Reading NIfTI-1, NIfTI-2 and Analyze files, and nibabel images in memory."""

import io
import itertools
import logging
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import nibabel
import numpy as np
from isal import isal_zlib
from nibabel.spatialimages import HeaderDataError

from spinemark.core.doubts import Doubt, Scope
from spinemark.errors import ScanError
from spinemark.reading.gzip_stream import GzipStream, is_gzipped, read_to_the_end
from spinemark.reading.limits import check_inflation, check_shape
from spinemark.reading.names import PAIR_SUFFIXES, has_suffix, other_of_pair
from spinemark.reading.volume import NO_ORIENTATION, Volume, apply_rescale, checked_grid, shape_3d

_HEADERS = (nibabel.Nifti1Header, nibabel.Nifti2Header)
_PAIR_HEADERS = (nibabel.nifti1.Nifti1PairHeader, nibabel.nifti2.Nifti2PairHeader)
_MAX_SFORM_QFORM_DISTANCE_MM = 2.0
"""About the localisation error of a body centre. Rounding in a qform causes far less."""
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
"""For NIfTI's codes of metres and microns, which nibabel does not apply."""
_MAX_DEFLATE_RATIO = 1032
"""The highest compression ratio that the deflate format can reach."""
_MAX_QUATERNION_LENGTH = 1.01
"""A rotation's is at most 1. Three decimals in a text header can round it up, but not as far as this."""
_QUATERNION_FIELDS = ("quatern_b", "quatern_c", "quatern_d")
_CHUNK_BYTES = 2**22
_MAX_HEADER_BYTES = 2**28
_SILENT_LOGGER = logging.Logger("nibabel header checks", logging.CRITICAL)


def read_nifti(path: Path, stored_bytes: int | None = None) -> Volume:
    """Read a `.nii` file, or either file of a `.hdr` and `.img` pair, gzipped or not.

    Args:
        path: The file.
        stored_bytes: The size of the archive that it was unpacked from, if any.

    Raises:
        ScanError: The file is not NIfTI or Analyze, is damaged, or is not one scalar volume within the
            limits.
    """
    header_path = data_path = path
    if has_suffix(path, PAIR_SUFFIXES):
        header_path, data_path = sorted([path, other_of_pair(path)], key=lambda each: each.name.lower())
    with _open_stream(header_path) as (stream, _):
        header = _read_header(stream, header_path, is_pair=header_path != data_path)
    with _open_stream(data_path) as (stream, max_bytes):
        return _decode(header, stream, max_bytes, stored_bytes or data_path.stat().st_size, data_path)


@contextmanager
def _open_stream(path: Path) -> Iterator[tuple[Any, int]]:
    """Yield the file's decompressed content as a stream, and an upper bound on its length."""
    with path.open("rb") as file:
        gzipped = is_gzipped(file)
        max_bytes = path.stat().st_size * (_MAX_DEFLATE_RATIO if gzipped else 1)
        try:
            with np.errstate(all="ignore"):
                yield io.BufferedReader(GzipStream(file)) if gzipped else file, max_bytes
        except EOFError as error:
            raise ScanError(f"{path} is truncated: it ends before its last voxel.") from error
        except isal_zlib.error as error:  # type: ignore[misc]
            raise ScanError(f"{path} is corrupt: its compressed data fail their check.") from error
        except (HeaderDataError, ValueError, OverflowError) as error:
            raise ScanError(f"{path} is corrupt: its header holds values that make no sense.") from error


def from_nibabel(image: Any) -> Volume:
    """Copy a nibabel image into a volume.

    Raises:
        ScanError: The image is not a single slice or volume, is too large, or its file cannot be read.
    """
    shape = shape_3d(image.shape, "The image")
    check_shape(shape, "The image")
    try:
        voxels = np.asarray(image.dataobj).copy("K").reshape(shape)
    except (OSError, EOFError, zlib.error) as error:
        raise ScanError("The image's file is missing, truncated or corrupt.") from error
    header = image.header
    is_nifti = hasattr(header, "get_sform")
    oriented = image.affine is not None and (not is_nifti or header["sform_code"] or header["qform_code"])
    affine = header.get_best_affine() if image.affine is None else image.affine
    voxel_to_lps = _to_lps_mm(affine, int(header["xyzt_units"]) if is_nifti else 0)
    if not oriented:
        return Volume(voxels, voxel_to_lps, (NO_ORIENTATION,))
    return Volume(voxels, voxel_to_lps, _sform_qform_doubts(header) if is_nifti else ())


def _decode(header: Any, stream: Any, max_bytes: int, stored_bytes: int, path: Path) -> Volume:
    shape, dtype = shape_3d(header.get_data_shape(), path), header.get_data_dtype()
    check_shape(shape, path)
    if dtype.kind not in "iuf":
        raise ScanError(f"{path} holds colours or other values that are not one number a voxel.")
    offset = max(header.get_data_offset(), header.single_vox_offset if header.is_single else 0)
    if offset > _MAX_HEADER_BYTES or offset + math.prod(shape) * dtype.itemsize > max_bytes:
        raise EOFError
    voxel_to_ras, oriented = _voxel_to_ras(header, path)
    grid = checked_grid(shape, _to_lps_mm(voxel_to_ras, int(header["xyzt_units"])), path)
    check_inflation(math.prod(shape) * dtype.itemsize, stored_bytes, path)

    # Reading through nibabel would hold the voxels in memory twice, and would not verify gzip's checksum.
    stored = np.empty(math.prod(shape), dtype.newbyteorder("="))
    stream.read(offset)
    _read_into(stream, stored)
    read_to_the_end(stream, 0, path)
    if not dtype.isnative:
        stored.byteswap(inplace=True)
    slope, intercept = header.get_slope_inter()
    voxels = apply_rescale(stored, slope or 1.0, intercept or 0.0).reshape(shape, order="F")
    return Volume(voxels, grid.voxel_to_lps, _sform_qform_doubts(header) if oriented else (NO_ORIENTATION,))


def _read_header(stream: IO[bytes], path: Path, is_pair: bool) -> Any:
    start = stream.read(nibabel.Nifti2Header.sizeof_hdr)
    for header_class in _PAIR_HEADERS if is_pair else _HEADERS:
        if header_class.sizeof_hdr in (int.from_bytes(start[:4], "little"), int.from_bytes(start[:4], "big")):
            if len(start) < header_class.sizeof_hdr:
                raise EOFError
            header = header_class(start[: header_class.sizeof_hdr], check=False)
            is_analyze = is_pair and header["magic"] != header_class.pair_magic
            if is_analyze:  # It states no orientation, and has other fields in these places.
                header["magic"] = header_class.pair_magic
                header["sform_code"] = header["qform_code"] = header["xyzt_units"] = 0
            if is_pair or header["magic"] == header_class.single_magic:
                header.check_fix(_SILENT_LOGGER)
                return header
    raise ScanError(f"{path} is not a NIfTI image, though it is named like one.")


def _read_into(stream: Any, array: np.ndarray) -> None:
    """Decompress directly into the array. Raises `EOFError` if the stream ends first."""
    unfilled = array.data.cast("B")
    while unfilled:
        count = stream.readinto(unfilled[:_CHUNK_BYTES])
        if not count:
            raise EOFError
        unfilled = unfilled[count:]


def _voxel_to_ras(header: Any, name: object) -> tuple[np.ndarray, bool]:
    """The affine, and whether the file states an orientation.

    The sform is preferred, unless it is singular.
    """
    if _has_sform(header):
        return header.get_sform(), True
    if header["qform_code"]:
        if not _quaternion_length(header) <= _MAX_QUATERNION_LENGTH:
            raise ScanError(f"{name} has no sform, and the quaternion of its qform is no rotation.")
        return _qform(header), True
    return np.diag([*header["pixdim"][1:4], 1.0]), False


def _has_sform(header: Any) -> bool:
    return bool(header["sform_code"] and abs(np.linalg.det(header.get_sform())) > 0)


def _quaternion_length(header: Any) -> float:
    return math.hypot(*(float(header[field]) for field in _QUATERNION_FIELDS))


def _qform(header: Any) -> np.ndarray:
    """The qform. A quaternion longer than 1 is normalised, as ITK does: nibabel would refuse it."""
    if (length := _quaternion_length(header)) > 1:
        header = header.copy()
        for field in _QUATERNION_FIELDS:
            header[field] = float(header[field]) / length
    return header.get_qform()


def _sform_qform_doubts(header: Any) -> tuple[Doubt, ...]:
    """A doubt if the sform and qform disagree, so that ITK may place the image elsewhere.

    spinemark uses the sform. ITK does so only if its code is "scanner" (1), and otherwise uses the qform.
    """
    if header["sform_code"] <= 1 or not header["qform_code"] or not _has_sform(header):
        return ()
    shape, units = (*header.get_data_shape(), 1)[:3], int(header["xyzt_units"])
    corners = np.array(list(itertools.product(*[(0, length - 1) for length in shape], [1])))
    difference = _to_lps_mm(header.get_sform() - _qform(header), units)
    distance_mm = np.linalg.norm(corners @ difference[:3].T, axis=1).max()
    if not distance_mm > _MAX_SFORM_QFORM_DISTANCE_MM:
        return ()
    text = (
        f"The file's sform and qform place it up to {distance_mm:.0f} mm apart. "
        "These points follow the sform, but ITK and 3D Slicer may show the image where the qform has it."
    )
    return (Doubt("two_places", Scope.SCAN, text),)


def _to_lps_mm(voxel_to_ras: np.ndarray, xyzt_units: int) -> np.ndarray:
    """A NIfTI affine, in the header's unit of length, as an affine to LPS millimetres."""
    scale = _MM_PER_UNIT.get(xyzt_units & 7, 1.0)
    return np.diag([-scale, -scale, scale, 1.0]) @ voxel_to_ras
