"""An output folder: its lock, whether a file in it is ours, and changes that are made whole or not at all.

A file is ours if a list that we wrote has its checksum. A change is planned in `.spinemark/pending` and its
files are staged before any takes its name, so after a kill the next command finishes it or clears it away.
The same goes for a table that Windows will not replace while it is open in a spreadsheet: it stays staged,
the rest of the change is made, and a later command puts it in place.
"""

from __future__ import annotations

import json
import logging
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import locket

from spinemark.core.file_names import without_device_names
from spinemark.core.files import (
    PARTIAL_PREFIX,
    STATE,
    checksum,
    checksum_of,
    is_dicom_file,
    reporting_write_errors,
    stamp_of,
    write_new_file,
)
from spinemark.errors import OutputError

log = logging.getLogger(__name__)

LOCK_WAIT_S = 15.0
"""Commands for single scans hold the lock for a moment each, so that many can share a folder."""
_STAGING, _STAGED = ".staging", ".staged"
_IS_WINDOWS = os.name == "nt"
_LARGE_BYTES = 2**18
"""The checksum of a larger file, such as a cohort's table, is worth remembering while its stamp holds."""


class Store:
    """An output folder. Use `Store.open`, which takes its lock.

    It is made directly only to read, or by a worker, for which the command that started it holds the lock.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._pending = folder / STATE / "pending"
        self.deferred: dict[Path, Path] = {}
        """The files that another program holds open, each with the staged file that is to replace it."""
        self._checksums: dict[tuple[Path, tuple[int, ...]], str | None] = {}

    @classmethod
    @contextmanager
    def open(cls, folder: Path, wait_s: float | None = None) -> Iterator[Store]:
        """Lock a folder for this process, and finish or discard what a killed command left in it.

        Args:
            folder: It is made if it does not exist.
            wait_s: How long to wait for another command's lock. A lock ends with its process.

        Raises:
            OutputError: The folder cannot be written, or stays locked.
        """
        with ExitStack() as stack:
            try:
                with reporting_write_errors(folder):
                    (folder / STATE).mkdir(parents=True, exist_ok=True)
                    timeout = LOCK_WAIT_S if wait_s is None else wait_s
                    stack.enter_context(locket.lock_file(folder / STATE / "lock", timeout=timeout))
            except locket.LockError:
                raise OutputError(f"Another spinemark command is at work in {folder}.") from None
            store = cls(folder)
            store.recover()
            yield store

    def commit(self, files: Mapping[Path, bytes | None]) -> None:
        """Give the files these contents, in this order. None removes a file. Raises `OutputError`."""
        changes, superseded = {}, [path for path in files if path in self.deferred]
        for path, content in files.items():
            name = path.relative_to(self.folder).as_posix()
            if _IS_WINDOWS and without_device_names(name) != name:
                raise OutputError(f"Cannot write {path}: Windows reserves that name for a device.")
            before = self.checksum_of(path)
            if not _holds(path, before, content):
                changes[path] = (before, content)
        if not changes:
            self._discard_deferred(superseded)
            return
        plan = self._pending / f"{uuid.uuid4().hex}{_STAGING}"
        steps = [
            [path.relative_to(self.folder).as_posix(), before, content is None]
            for path, (before, content) in changes.items()
        ]
        try:
            with reporting_write_errors(self._pending):
                self._pending.mkdir(parents=True, exist_ok=True)
                plan.write_text(json.dumps(steps))
            for n, (path, (_, content)) in enumerate(changes.items()):
                with reporting_write_errors(path):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    write_new_file(_staged(plan, n, path), content or b"", private=is_dicom_file(path))
            with reporting_write_errors(plan):
                plan = plan.replace(plan.with_suffix(_STAGED))
            self._discard_deferred(superseded)
        finally:
            self._finish(plan)
        for path in filter(self.deferred.__contains__, changes):
            log.warning(
                f"{path} cannot be replaced, as when it is open in another program, so it is out of date. "
                "Once it is closed, the next command in its folder updates it."
            )

    def checksum_of(self, path: Path) -> str | None:
        """As `core.files.checksum_of`, but a large file is read only once while it stays the same."""
        key = (path, stamp_of(path))
        if key in self._checksums:
            return self._checksums[key]
        found = checksum_of(path)
        if found and path.stat().st_size > _LARGE_BYTES:
            self._checksums[key] = found
        return found

    def latest(self, path: Path) -> Path:
        """Where the content that was last committed for a file lies: in the file, unless it is deferred."""
        return self.deferred.get(path, path)

    @property
    def has_unfinished_changes(self) -> bool:
        """Whether `recover` would find work, or another command is in the middle of a change."""
        return any(self._pending.glob("*"))

    def recover(self) -> None:
        """Finish the changes that a kill cut short. No worker may be at work."""
        self.deferred.clear()
        for plan in sorted(self._pending.glob("*")):
            self._finish(plan)

    def _discard_deferred(self, paths: list[Path]) -> None:
        for path in paths:
            with reporting_write_errors(path):
                self.deferred.pop(path).unlink(missing_ok=True)

    def _finish(self, plan: Path) -> None:
        try:
            steps = json.loads(plan.read_bytes())
        except (OSError, ValueError):  # It was never written whole, so nothing was staged for it.
            steps = []
        is_finished = True
        for n, (name, before, remove) in enumerate(steps):
            path = self.folder / name
            staged = _staged(plan, n, path)
            if not os.path.lexists(staged):
                continue
            with reporting_write_errors(path):
                # A user may have changed the file between a kill and now.
                if plan.suffix == _STAGED and self.checksum_of(path) in (before, None):
                    try:
                        if remove:
                            path.unlink(missing_ok=True)
                        else:
                            staged.replace(path)
                    except PermissionError:
                        if not _can_follow_later(name):
                            raise
                        self.deferred[path], is_finished = staged, False
                        continue
                staged.unlink(missing_ok=True)
        if is_finished:
            with reporting_write_errors(plan):
                plan.unlink(missing_ok=True)


def _holds(path: Path, its_checksum: str | None, content: bytes | None) -> bool:
    """Whether a file has this content already or, for None, is absent."""
    if content is None or not its_checksum:
        return content is None and its_checksum is None
    return path.stat().st_size == len(content) and its_checksum == checksum(content)


def _can_follow_later(name: str) -> bool:
    """Not so a result or a hidden file: the next command would go on from the old one, and lose an edit."""
    return not name.startswith(f"{STATE}/") and not name.endswith(".json")


def _staged(plan: Path, n: int, path: Path) -> Path:
    """Beside the file, since a rename cannot cross file systems."""
    return path.with_name(f"{PARTIAL_PREFIX}{plan.stem}-{n}")
