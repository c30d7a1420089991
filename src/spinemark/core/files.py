"""Writing a file whole or not at all, and telling whether it has changed."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spinemark.errors import OutputError

STATE = ".spinemark"
"""The hidden folder in which an output folder keeps what only spinemark reads."""
JOURNAL = f"{STATE}/journal.jsonl"
"""The record of a cohort's scans. An output folder that has one belongs to a batch or a service."""
PARTIAL_PREFIX = ".spinemark-partial-"
PRIVATE_MODE = 0o600


@contextmanager
def reporting_write_errors(path: Path) -> Iterator[None]:
    """Turn an `OSError` in the block into an `OutputError` that names the file."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Give a temporary path, with the same extensions, that replaces `path` if the block ends well."""
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}{''.join(path.suffixes[-2:])[-20:]}")
    try:
        with reporting_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def is_dicom_file(path: Path) -> bool:
    """Whether one of our files is a DICOM object. These alone hold the patient's name and IDs."""
    return path.name.endswith(".dcm")


def write_new_file(path: Path, content: bytes, *, private: bool, durable: bool = False) -> None:
    """Create a file.

    Args:
        path: Where to create it.
        content: What it is to hold.
        private: Close it to other accounts from its first moment, whatever the umask.
        durable: Return only once the content would outlast a power cut.
    """
    mode = PRIVATE_MODE if private else 0o666
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def stamp_of(path: bytes | Path) -> tuple[int, ...]:
    """A file's times, size and inode, which show a change without reading it. Empty if there is no file."""
    try:
        status = os.stat(path)  # noqa: PTH116 - making a Path would take longer than the call.
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def checksum_of(path: Path) -> str | None:
    """A file's checksum, or None if it is absent. A folder or a dangling link gets an empty string."""
    with reporting_write_errors(path):
        if path.is_file():
            return checksum(path.read_bytes())
    return "" if os.path.lexists(path) else None
