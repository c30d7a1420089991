"""What a file's name says about it."""

from pathlib import Path

NIFTI_SUFFIXES = (".nii.gz", ".nii")
ITK_SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")
VOLUME_SUFFIXES = NIFTI_SUFFIXES + ITK_SUFFIXES


def has_suffix(path: Path, suffixes: str | tuple[str, ...]) -> bool:
    return path.name.lower().endswith(suffixes)


def stem_of(path: Path | str) -> str:
    """The name that a scan's outputs start with: the file's without its extension, or the folder's."""
    path = Path(path)
    name = path.resolve().name if path.name in ("", "..") else path.name
    for suffix in (*VOLUME_SUFFIXES, ".zip", ".dcm", ".ima"):
        if has_suffix(path, suffix) and not path.is_dir():
            name = name[: -len(suffix)]
            break
    return name or "scan"
