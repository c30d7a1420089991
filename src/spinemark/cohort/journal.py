"""What a batch remembers in its output folder, so that it can go on after a kill at any moment."""

from __future__ import annotations

import hashlib
import json
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import locket

from spinemark.errors import OutputError
from spinemark.files import whole_file

STATE = ".spinemark"
_JOURNAL = "journal.jsonl"


@dataclass(frozen=True)
class Record:
    """One scan. The paths of its outputs are relative to the output folder."""

    name: str
    stem: str
    """Where its outputs go, without their endings. A scan keeps its stem when others come and go."""
    state: Literal["due", "done", "gone"] = "due"
    """Gone: no longer among the inputs."""
    error: str = ""
    result: str = ""
    """Its JSON file. After a failure, that of the last success, which may hold a correction."""
    files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    source: str = ""
    """The absolute path of its first file."""
    signature: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    model: str = ""
    version: str = ""
    """The `version_of` the result that the files were made for."""


class Journal:
    """A line for each change, of which the last counts. A line that a kill cut short is passed over."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.identity = uuid.uuid4().hex
        self.records: dict[str, Record] = {}
        self._checksums: dict[str, list[str]] = {}
        self._path = folder / STATE / _JOURNAL
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValueError, TypeError, KeyError):
                entry = json.loads(line)
                if "identity" in entry:
                    self.identity, self._checksums = entry["identity"], entry["checksums"]
                else:
                    self.records[entry["name"]] = Record(**entry)

    @staticmethod
    def is_in(folder: Path) -> bool:
        return (folder / STATE / _JOURNAL).is_file()

    @classmethod
    @contextmanager
    def open(cls, folder: Path) -> Iterator[Journal]:
        """The folder's journal, for this process alone. The lock ends with the process."""
        with ExitStack() as stack:
            try:
                (folder / STATE).mkdir(parents=True, exist_ok=True)
                stack.enter_context(locket.lock_file(folder / STATE / "lock", timeout=0))
                journal = cls(folder)
            except locket.LockError:
                raise OutputError(f"Another spinemark command is at work in {folder}.") from None
            except OSError as error:
                raise OutputError(f"Cannot write into {folder}: {error.strerror}.") from error
            yield journal

    @property
    def cohort(self) -> list[Record]:
        """The scans of the latest run, in its order."""
        return [record for record in self.records.values() if record.state != "gone"]

    def restart(self, records: Iterable[Record]) -> None:
        """Write the journal afresh, with these records."""
        self.records = {record.name: record for record in records}
        head = {"identity": self.identity, "checksums": self._checksums}
        with whole_file(self._path) as partial, partial.open("w") as stream:
            stream.write(json.dumps(head))
            stream.writelines(f"\n{json.dumps(asdict(record))}" for record in self.records.values())

    def add(self, record: Record) -> None:
        self.records[record.name] = record
        try:
            with self._path.open("a") as stream:
                stream.write(f"\n{json.dumps(asdict(record))}")
        except OSError as error:
            raise OutputError(f"Cannot write {self._path}: {error.strerror}.") from error

    def check_ours(self, names: Iterable[str]) -> None:
        """Refuse if a file of one of these names is there, and is not as `write_ours` left it."""
        for name in names:
            path = self.folder / name
            if path.exists() and _checksum_of(path) not in self._checksums.get(name, ()):
                cause = "has been edited" if name in self._checksums else "was not written by spinemark"
                raise OutputError(f"{path} {cause}, and would be replaced. Move or rename it first.")

    def write_ours(self, contents: Mapping[str, bytes]) -> None:
        """Write the files that have changed. Their checksums are noted first, so a kill leaves them ours."""
        self.check_ours(contents)
        sums = {
            name: [_checksum_of(self.folder / name), hashlib.sha256(content).hexdigest()]
            for name, content in contents.items()
        }
        self._checksums |= sums
        self.restart(self.records.values())
        for name, (old, new) in sums.items():
            if old != new:
                with whole_file(self.folder / name) as partial:
                    partial.write_bytes(contents[name])


def _checksum_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes() if path.is_file() else b"").hexdigest()
