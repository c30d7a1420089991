"""The files in a folder or a zip archive. An archive is read in place, never unpacked."""

import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from spinemark.errors import ScanError
from spinemark.reading.limits import MAX_ARCHIVE_BYTES, MAX_FILES
from spinemark.reading.names import VOLUME_SUFFIXES, first_bytes, has_suffix, is_zip, starts_like_dicom


@dataclass(frozen=True, eq=False)
class File:
    path: Path
    """What to call it. For a member of an archive, nothing is at this path."""
    size: int
    open: Callable[[], IO[bytes]]

    @classmethod
    def on_disk(cls, path: Path) -> "File":
        return cls(path, path.stat().st_size, partial(path.open, "rb"))


@contextmanager
def reporting_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ScanError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise ScanError(f"{path} is too large for this computer's memory.") from error


def check_dicom_source(path: Path) -> None:
    """Refuse a path that is not a folder, an archive or a DICOM file."""
    if not path.exists():
        raise ScanError(f"{path} does not exist.")
    if path.is_dir():
        return
    if path.stat().st_size == 0:
        raise ScanError(f"{path} is empty.")
    if has_suffix(path, VOLUME_SUFFIXES):
        raise ScanError(f"{path} is a single volume, not DICOM.")
    if not is_zip(path) and not starts_like_dicom(first_bytes(path)):
        raise ScanError(f"{path} is not an image format that spinemark reads: DICOM, NIfTI, NRRD or MHA.")


def is_hidden(name: str) -> bool:
    return name == "__MACOSX" or (name.startswith(".") and name != "..")


def walk(root: Path, exclude: Path | None = None) -> Iterator[tuple[Path, list[str]]]:
    """Each folder of a tree with its files' names, in order. Links are followed, but not round a loop."""
    excluded = exclude and exclude.resolve()
    for parent, folders, names in os.walk(root, followlinks=True):
        folder = Path(parent)
        folders[:] = sorted(
            name for name in folders if not is_hidden(name) and _leads_on(folder / name, excluded)
        )
        yield folder, sorted(name for name in names if not is_hidden(name))


def _leads_on(folder: Path, excluded: Path | None) -> bool:
    target = folder.resolve()
    loops = folder.is_symlink() and any(target == parent.resolve() for parent in folder.absolute().parents)
    return target != excluded and not loops


@contextmanager
def files_in(source: Path | tuple[Path, ...]) -> Iterator[list[File]]:
    """The files of a folder's whole tree, of an archive, or of a list of paths."""
    if isinstance(source, tuple):
        yield [File.on_disk(path) for path in source if path.is_file()]
    elif source.is_dir():
        files: list[File] = []
        for folder, names in walk(source):
            _check_count(len(files) + len(names), source)
            files += [File.on_disk(folder / name) for name in names if (folder / name).is_file()]
        yield files
    else:
        try:
            archive = zipfile.ZipFile(source)
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise ScanError(f"{source} is not a zip archive, or is truncated or corrupt.") from error
        with archive:
            yield _members(archive, source)


def _members(archive: zipfile.ZipFile, path: Path) -> list[File]:
    members = sorted(archive.infolist(), key=lambda member: member.filename)
    _check_count(len(members), path)
    if sum(member.file_size for member in members) > MAX_ARCHIVE_BYTES:
        raise ScanError(f"{path} is too large: it unpacks to over the limit of {MAX_ARCHIVE_BYTES >> 30} GB.")
    if any(member.flag_bits & 1 for member in members):
        raise ScanError(f"{path} is protected by a password. Unpack it first.")
    return [
        File(Path(f"{path}/{member.filename}"), member.file_size, partial(archive.open, member))
        for member in members
        if not member.filename.endswith("/") and not any(map(is_hidden, PurePosixPath(member.filename).parts))
    ]


def _check_count(count: int, path: Path) -> None:
    if count > MAX_FILES:
        raise ScanError(f"{path} holds too many files for one scan: the limit is {MAX_FILES:,}.")
