"""NIfTI-1 and NIfTI-2 files, and nibabel's images."""

import logging
import math
import zlib
from pathlib import Path
from typing import IO, Any

import nibabel
import numpy as np
from isal import igzip, isal_zlib
from nibabel.spatialimages import HeaderDataError

from spinemark.errors import ScanError
from spinemark.reading.limits import check_shape
from spinemark.reading.volume import NO_ORIENTATION, Volume, rescaled, three_axes

_HEADERS = (nibabel.Nifti1Header, nibabel.Nifti2Header)
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
"""For NIfTI's codes of metres and microns, which nibabel does not apply."""
_BEST_DEFLATE_RATIO = 1032
_CHUNK_BYTES = 2**24
_UNHEARD = logging.Logger("nibabel's remarks on a header", logging.CRITICAL)


def read_nifti(path: Path) -> Volume:
    """Read a `.nii` file, gzipped or not."""
    with path.open("rb") as file:
        gzipped = file.peek(2)[:2] == b"\x1f\x8b"
        most_bytes = path.stat().st_size * (_BEST_DEFLATE_RATIO if gzipped else 1)
        try:
            with np.errstate(all="ignore"):
                return _decode(igzip.open(file) if gzipped else file, most_bytes, path)
        except EOFError as error:
            raise ScanError(f"{path} is truncated: it ends before its last voxel.") from error
        except (igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise ScanError(f"{path} is corrupt: its compressed data fail their check.") from error
        except (HeaderDataError, ValueError, OverflowError) as error:
            raise ScanError(f"{path} is corrupt: its header holds values that make no sense.") from error


def from_nibabel(image: Any) -> Volume:
    """A copy of a nibabel image's voxels, with its affine."""
    shape = three_axes(image.shape, "The image")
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
    return Volume(voxels, voxel_to_lps, () if oriented else (NO_ORIENTATION,))


def _decode(stream: Any, most_bytes: int, path: Path) -> Volume:
    header = _read_header(stream, path)
    shape, dtype = three_axes(header.get_data_shape(), path), header.get_data_dtype()
    check_shape(shape, path)
    if dtype.kind not in "iuf":
        raise ScanError(f"{path} holds colours or other values that are not one number a voxel.")
    offset = max(header.get_data_offset(), header.single_vox_offset)
    if offset + math.prod(shape) * dtype.itemsize > most_bytes:
        raise EOFError

    # nibabel's own array would hold the voxels twice, and would stop short of gzip's checksum.
    stored = np.empty(math.prod(shape), dtype.newbyteorder("="))
    stream.seek(offset)
    _fill(stream, stored)
    if not dtype.isnative:
        stored.byteswap(inplace=True)
    slope, intercept = header.get_slope_inter()
    stored = rescaled(stored, slope or 1.0, intercept or 0.0)

    voxel_to_ras, oriented = _voxel_to_ras(header)
    voxel_to_lps = _to_lps_mm(voxel_to_ras, int(header["xyzt_units"]))
    return Volume(stored.reshape(shape, order="F"), voxel_to_lps, () if oriented else (NO_ORIENTATION,))


def _read_header(stream: IO[bytes], path: Path) -> Any:
    start = stream.read(nibabel.Nifti2Header.sizeof_hdr)
    for kind in _HEADERS:
        if kind.sizeof_hdr in (int.from_bytes(start[:4], "little"), int.from_bytes(start[:4], "big")):
            if len(start) < kind.sizeof_hdr:
                raise EOFError
            header = kind(start[: kind.sizeof_hdr], check=False)
            if header["magic"] == kind.single_magic:
                header.check_fix(_UNHEARD)
                return header
    raise ScanError(f"{path} is not a NIfTI image, though it is named like one.")


def _fill(stream: Any, array: np.ndarray) -> None:
    """Inflate straight into the array, and read on to the end, where gzip checks its checksum."""
    unfilled = array.data.cast("B")
    while unfilled:
        count = stream.readinto(unfilled[:_CHUNK_BYTES])
        if not count:
            raise EOFError
        unfilled = unfilled[count:]
    while stream.read(_CHUNK_BYTES):
        pass


def _voxel_to_ras(header: Any) -> tuple[np.ndarray, bool]:
    """The affine, and whether the file states one. The sform comes first, unless it is empty."""
    if header["sform_code"] and abs(np.linalg.det(header.get_sform())) > 0:
        return header.get_sform(), True
    if header["qform_code"]:
        return header.get_qform(), True
    return np.diag([*header["pixdim"][1:4], 1.0]), False


def _to_lps_mm(voxel_to_ras: np.ndarray, xyzt_units: int) -> np.ndarray:
    """A NIfTI affine, in the header's unit of length, as an affine to LPS millimetres."""
    scale = _MM_PER_UNIT.get(xyzt_units & 7, 1.0)
    return np.diag([-scale, -scale, scale, 1.0]) @ voxel_to_ras
