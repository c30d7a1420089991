"""What a file's name, or its first bytes, say about it."""

import os
from pathlib import Path

PAIR_SUFFIXES = (".hdr", ".img", ".hdr.gz", ".img.gz")
NIFTI_SUFFIXES = (".nii.gz", ".nii", *PAIR_SUFFIXES)
ITK_SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")
VOLUME_SUFFIXES = NIFTI_SUFFIXES + ITK_SUFFIXES
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
DICOM_START_BYTES = 512
_FIRST_TAGS = (b"\2\0\0\0", b"\2\0\1\0", b"\x08\0\0\0", b"\x08\0\5\0", b"\x08\0\x08\0", b"\x08\0\x16\0")


def starts_like_dicom(start: bytes) -> bool:
    """Whether a file's first bytes are DICOM's preamble or, as in old files, a bare data set's first tag."""
    return start[128:132] == b"DICM" or (start[:4] in _FIRST_TAGS and b"1.2.840.10008" in start)


def has_suffix(path: Path, suffixes: str | tuple[str, ...]) -> bool:
    return path.name.lower().endswith(suffixes)


def is_volume(path: Path) -> bool:
    """Whether a path names a volume file. Some scanners call DICOM files `.img` too."""
    if has_suffix(path, ".img"):
        return other_of_pair(path).exists()
    return has_suffix(path, VOLUME_SUFFIXES) and not path.is_dir()


def other_of_pair(path: Path) -> Path:
    """The `.img` of a `.hdr`, or the other way round. Either may be gzipped."""
    stem, ending = path.name.removesuffix(".gz")[:-4], path.name.removesuffix(".gz")[-4:]
    other = ".img" if ending.lower() == ".hdr" else ".hdr"
    plain = path.with_name(stem + (other.upper() if ending.isupper() else other))
    packed = plain.with_name(f"{plain.name}.gz")
    return packed if packed.exists() and not plain.exists() else plain


def is_dicomdir(path: Path) -> bool:
    """The index of a CD, which stands for the folder that holds it."""
    return path.name.upper() == "DICOMDIR" and path.is_file()


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(DICOM_START_BYTES)


def is_zip(path: Path) -> bool:
    return has_suffix(path, ".zip") or first_bytes(path).startswith(b"PK\3\4")


def name_of(source: Path | tuple[Path, ...]) -> Path:
    """A path itself, or the folder that holds a list of files."""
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
