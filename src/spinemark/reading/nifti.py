"""NIfTI-1 and NIfTI-2 files.

The few header fields that matter are read here, since importing nibabel takes longer than reading most
scans. The tests hold this reader to nibabel's answers.
"""

import itertools
import math
import struct
import zlib
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip, isal_zlib

from spinemark.errors import ScanError
from spinemark.reading.limits import check_shape
from spinemark.reading.volume import NO_ORIENTATION, Volume, rescaled, three_axes

# Each field's type and byte offset, by the size of the header.
_HEADERS = {
    348: {
        "dim": ("8i2", 40),
        "datatype": ("i2", 70),
        "pixdim": ("8f4", 76),
        "vox_offset": ("f4", 108),
        "scl": ("2f4", 112),
        "xyzt_units": ("u1", 123),
        "qform_code": ("i2", 252),
        "sform_code": ("i2", 254),
        "quatern": ("3f4", 256),
        "qoffset": ("3f4", 268),
        "srow": ("(3,4)f4", 280),
        "magic": ("S3", 344),
    },
    540: {
        "magic": ("S3", 4),
        "datatype": ("i2", 12),
        "dim": ("8i8", 16),
        "pixdim": ("8f8", 104),
        "vox_offset": ("i8", 168),
        "scl": ("2f8", 176),
        "qform_code": ("i4", 344),
        "sform_code": ("i4", 348),
        "quatern": ("3f8", 352),
        "qoffset": ("3f8", 376),
        "srow": ("(3,4)f8", 400),
        "xyzt_units": ("i4", 500),
    },
}
_DATATYPES = {
    2: "u1",
    4: "i2",
    8: "i4",
    16: "f4",
    64: "f8",
    256: "i1",
    512: "u2",
    768: "u4",
    1024: "i8",
    1280: "u8",
}
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_MAX_EXTENSION_BYTES = 2**28
_BEST_DEFLATE_RATIO = 1032
_CHUNK_BYTES = 2**24


def read_nifti(path: Path) -> Volume:
    """Read a `.nii` file, gzipped or not."""
    with path.open("rb") as file:
        gzipped = file.peek(2)[:2] == b"\x1f\x8b"
        most_bytes = path.stat().st_size * (_BEST_DEFLATE_RATIO if gzipped else 1)
        try:
            return _decode(igzip.open(file) if gzipped else file, most_bytes, path)
        except EOFError as error:
            raise ScanError(f"{path} is truncated: it ends before its last voxel.") from error
        except (igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise ScanError(f"{path} is corrupt: its compressed data fail their check.") from error


def _decode(stream: BufferedIOBase, most_bytes: int, path: Path) -> Volume:
    header = _read_header(stream, path)
    axes, *sizes = map(int, header["dim"])
    shape = three_axes(tuple(sizes[: max(axes, 0)]), path)
    check_shape(shape, path)
    if header["datatype"] not in _DATATYPES:
        raise ScanError(f"{path} holds colours or other values that are not one number a voxel.")
    extension_bytes = max(float(header["vox_offset"]) - header.nbytes, 4)
    if not extension_bytes < _MAX_EXTENSION_BYTES:
        raise ScanError(f"{path} is corrupt: its header does not say where the voxels start.")
    stream.read(int(extension_bytes))

    dtype = np.dtype(_DATATYPES[int(header["datatype"])])
    if math.prod(shape) * dtype.itemsize > most_bytes:
        raise EOFError
    stored = np.empty(math.prod(shape), dtype)
    _fill(stream, stored)
    if not header.dtype["datatype"].isnative:
        stored.byteswap(inplace=True)

    slope, intercept = map(float, header["scl"])
    if slope != 0 and math.isfinite(slope):
        stored = rescaled(stored, slope, intercept if math.isfinite(intercept) else 0.0)
    with np.errstate(all="ignore"):
        voxel_to_ras, oriented = _voxel_to_ras(header)
        voxel_to_lps = _to_lps_mm(voxel_to_ras, int(header["xyzt_units"]))
    return Volume(stored.reshape(shape, order="F"), voxel_to_lps, () if oriented else (NO_ORIENTATION,))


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


def _to_lps_mm(voxel_to_ras: np.ndarray, xyzt_units: int) -> np.ndarray:
    """A NIfTI affine, in the header's unit of length, as an affine to LPS millimetres."""
    scale = _MM_PER_UNIT.get(xyzt_units & 7, 1.0)
    return np.diag([-scale, -scale, scale, 1.0]) @ voxel_to_ras


def _read_header(stream: BufferedIOBase, path: Path) -> np.void:
    start = stream.read(4)
    for (size, fields), order in itertools.product(_HEADERS.items(), "<>"):
        if start == struct.pack(f"{order}i", size):
            data = start + stream.read(size - 4)
            if len(data) < size:
                raise EOFError
            formats, offsets = zip(*fields.values(), strict=True)
            layout = np.dtype(
                {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": size}
            )
            header = np.frombuffer(data, layout if order == "<" else layout.newbyteorder())[0]
            if header["magic"] in (b"n+1", b"n+2"):
                return header
    raise ScanError(f"{path} is not a NIfTI image, though it is named like one.")


def _fill(stream: BufferedIOBase, array: np.ndarray) -> None:
    """Inflate straight into the array, and read on to the end, where gzip checks its checksum."""
    unfilled = array.data.cast("B")
    while unfilled:
        count = stream.readinto(unfilled[:_CHUNK_BYTES])
        if not count:
            raise EOFError
        unfilled = unfilled[count:]
    while stream.read(_CHUNK_BYTES):
        pass


def _voxel_to_ras(header: np.void) -> tuple[np.ndarray, bool]:
    """The affine, and whether the file states one. The sform comes first, as in nibabel."""
    affine = np.eye(4)
    if header["sform_code"] > 0 and abs(np.linalg.det(header["srow"][:, :3].astype(float))) > 0:
        affine[:3] = header["srow"]
        return affine, True
    steps = np.abs(header["pixdim"][1:4].astype(float))
    steps[steps == 0] = 1
    if header["qform_code"] <= 0:
        return np.diag([*steps, 1.0]), False
    if header["pixdim"][0] < 0:
        steps[2] *= -1
    affine[:3, :3] = _rotation(header["quatern"].astype(float)) * steps
    affine[:3, 3] = header["qoffset"]
    return affine, True


def _rotation(vector: np.ndarray) -> np.ndarray:
    """The rotation of the unit quaternion (a, v), from v: (a² − v·v) I + 2 v vᵀ + 2 a [v]×."""
    square = vector @ vector
    real = math.sqrt(1 - square) if square < 1 - 3e-7 else 0.0
    cross = np.cross(np.eye(3), vector)
    return (real**2 - square) * np.eye(3) + 2 * np.outer(vector, vector) + 2 * real * cross
