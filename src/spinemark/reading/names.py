"""Recognising a file's format from its name or its first bytes."""

import os
from pathlib import Path

PAIR_SUFFIXES = (".hdr", ".img", ".hdr.gz", ".img.gz")
NIFTI_SUFFIXES = (".nii.gz", ".nii", *PAIR_SUFFIXES)
NRRD_SUFFIXES = (".nrrd", ".nhdr")
ITK_SUFFIXES = (*NRRD_SUFFIXES, ".mha", ".mhd")
VOLUME_SUFFIXES = NIFTI_SUFFIXES + ITK_SUFFIXES
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
DICOM_START_BYTES = 512
_FIRST_TAGS = (b"\2\0\0\0", b"\2\0\1\0", b"\x08\0\0\0", b"\x08\0\5\0", b"\x08\0\x08\0", b"\x08\0\x16\0")
"""The tags, little-endian, with which a DICOM file without a preamble starts."""


def starts_like_dicom(start: bytes) -> bool:
    """Whether a file starts with DICOM's preamble or, as old files do, with a bare data set."""
    return start[128:132] == b"DICM" or (start[:4] in _FIRST_TAGS and b"1.2.840.10008" in start)


def has_suffix(path: Path, suffixes: str | tuple[str, ...]) -> bool:
    """Whether a file's name ends in one of the lower-case `suffixes`, in any letter case."""
    return path.name.lower().endswith(suffixes)


def is_volume(path: Path) -> bool:
    """Whether a path names a volume file.

    An `.img` needs its `.hdr`, since some DICOM files end in `.img`.
    """
    if has_suffix(path, ".img"):
        return other_of_pair(path).exists()
    return has_suffix(path, VOLUME_SUFFIXES) and not path.is_dir()


def other_of_pair(path: Path) -> Path:
    """The `.img` file of a `.hdr` file, or the reverse. Either may be gzipped."""
    name = path.name.removesuffix(".gz")
    stem, suffix = name[:-4], name[-4:]
    other_suffix = ".img" if suffix.lower() == ".hdr" else ".hdr"
    uncompressed = path.with_name(stem + (other_suffix.upper() if suffix.isupper() else other_suffix))
    gzipped = uncompressed.with_name(f"{uncompressed.name}.gz")
    return gzipped if gzipped.exists() and not uncompressed.exists() else uncompressed


def is_dicomdir(path: Path) -> bool:
    """Whether a path is a DICOMDIR: the index of a CD, which stands for the folder that holds it."""
    return path.name.upper() == "DICOMDIR" and path.is_file()


def first_bytes(path: Path) -> bytes:
    """As many of a file's first bytes as `starts_like_dicom` needs."""
    with path.open("rb") as file:
        return file.read(DICOM_START_BYTES)


def is_zip(path: Path) -> bool:
    """Whether a file is a zip archive, by its extension or its first bytes."""
    return has_suffix(path, ".zip") or first_bytes(path).startswith(b"PK\3\4")


def name_of(source: Path | tuple[Path, ...]) -> Path:
    """The path by which messages name a source: the path itself, or the common folder of several files."""
    return Path(os.path.commonpath({path.parent for path in source})) if isinstance(source, tuple) else source


def stem_of(path: Path | str) -> str:
    """The name that a scan's outputs start with: the file's without its extension, or the folder's."""
    path = Path(path).absolute().parent if is_dicomdir(Path(path)) else Path(path)
    name = path.resolve().name if path.name in ("", "..") else path.name
    for suffix in (*VOLUME_SUFFIXES, *DICOM_SUFFIXES, ".zip"):
        if has_suffix(path, suffix) and not path.is_dir():
            name = name[: -len(suffix)]
            break
    return name or "scan"
