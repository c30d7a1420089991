"""What a command writes for a whole folder, such as its tables, and the list that makes them ours."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from spinemark.core.files import STATE, checksum, checksum_of
from spinemark.errors import OutputError
from spinemark.storage.store import Store


class Listing:
    """The files that one command has written for a whole folder, with their checksums.

    Args:
        store: The folder, whose lock the caller holds.
        command: The name under which the list is kept, such as `batch`.
    """

    def __init__(self, store: Store, command: str) -> None:
        self._store, self._path = store, store.folder / STATE / f"{command}.listing"
        self._path_in_0_2 = self._path.with_name(f"{command}-files.json")
        self._checksums: dict[str, str] = {}
        if stored_at := next(filter(Path.exists, (self._path, self._path_in_0_2)), None):
            with suppress(ValueError, TypeError):
                self._checksums = dict(json.loads(stored_at.read_bytes()))
        elif earlier := _listed_by_0_1(store.folder).get(command):
            self._checksums = earlier
            self.write({})

    @property
    def names(self) -> set[str]:
        return set(self._checksums)

    def is_ours(self, name: str) -> bool:
        """Whether the file is as `write` left it, or is not there."""
        path = self._store.folder / name
        return path in self._store.deferred or self._store.checksum_of(path) in (None, self.checksum(name))

    def checksum(self, name: str) -> str | None:
        """That of a file as it was last written, or None if it is not listed."""
        return self._checksums.get(name)

    def check(self, names: Iterable[str]) -> None:
        """Raise `OutputError` if writing one of the files would replace what is not ours."""
        for name in names:
            if not self.is_ours(name):
                cause = "has been edited" if name in self._checksums else "was not written by this command"
                raise OutputError(
                    f"{self._store.folder / name} {cause}, and would be replaced. Move or rename it first."
                )

    def write(self, contents: Mapping[str, bytes | None]) -> None:
        """Write files, or with None remove them, in one change together with the list."""
        self.check(contents)
        kept = {name: known for name, known in self._checksums.items() if name not in contents}
        self._checksums = kept | {name: checksum(data) for name, data in contents.items() if data is not None}
        files = {self._store.folder / name: content for name, content in contents.items()}
        files[self._path] = json.dumps(self._checksums, sort_keys=True).encode()
        self._store.commit(files | {self._path_in_0_2: None})

    def supersede(self, contents: Mapping[str, bytes], keep: Iterable[str] = ()) -> None:
        """Write files, and remove all others of ours that are not in `keep`. An edited file stays."""
        outdated = filter(self.is_ours, self.names - set(keep))
        self.write({**dict.fromkeys(outdated), **contents})


def _listed_by_0_1(folder: Path) -> dict[str, dict[str, str]]:
    """The checksums of the tables and pages that a batch or an evaluation wrote there, by the command."""
    lists: dict[str, dict[str, str]] = {}
    with suppress(OSError, ValueError, LookupError, TypeError):
        with (folder / STATE / "journal.jsonl").open("rb") as journal:
            known = json.loads(journal.readline())["checksums"]
        # It noted the old checksum beside the new, in case of a kill.
        now = {name: checksum_of(folder / name) or "" for name in known}
        lists["batch"] = {name: now[name] if now[name] in known[name] else known[name][-1] for name in known}
    with suppress(OSError, ValueError, LookupError, TypeError):
        names = json.loads((folder / "summary.json").read_bytes())["spinemark_evaluation_files"]
        lists["evaluate"] = {
            name: checksum_of(folder / name) or "" for name in names if Path(name).name == name
        }
    return lists
