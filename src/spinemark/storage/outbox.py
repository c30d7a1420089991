"""How other code and the service's sender tell each other of a result's DICOM objects."""

import json
from contextlib import suppress
from pathlib import Path

import msgspec

from spinemark.core.files import STATE, atomic_write
from spinemark.storage.result_files import ResultFiles

OUTBOX = f"{STATE}/outbox"
"""It has an empty file for each stem that was written since the sender last looked. The sender makes it."""
REFUSALS = ".refusals"
"""The suffix of the hidden file that lists a result's objects on which the sender has given up."""


def has_sender(folder: Path) -> bool:
    """Whether the service sends this folder's DICOM objects, so that the user need not."""
    return (folder / OUTBOX).is_dir()


def announce(folder: Path, stem: str) -> None:
    """Tell the folder's sender, if it has one, to look at a result's files now and not at its next sweep."""
    with suppress(OSError):
        (folder / OUTBOX / stem).touch()


def take_announced(folder: Path) -> list[str]:
    """The stems that were announced since the last call."""
    marks = list((folder / OUTBOX).glob("*"))
    for mark in marks:
        mark.unlink()
    return [mark.name for mark in marks]


def note_refusal(files: ResultFiles, suffix: str, its_checksum: str, note: str | None) -> bool:
    """Record why an object was not sent or, with None, that it now has been.

    Returns:
        Whether that changes what is recorded.

    Raises:
        OutputError: The record cannot be written.
    """
    before = _refusals(files)
    after = {each: entry for each, entry in before.items() if each != suffix}
    if note is not None:
        after[suffix] = (its_checksum, note)
    if after != before:
        with atomic_write(files.hidden_path(REFUSALS)) as partial:
            partial.write_text(json.dumps(after, sort_keys=True))
    return after != before


def refusal_notes(files: ResultFiles) -> list[str]:
    """Why the present versions of a result's objects were not sent."""
    checksums = files.stored.files if files.stored else {}
    return [note for suffix, (refused, note) in _refusals(files).items() if checksums.get(suffix) == refused]


def _refusals(files: ResultFiles) -> dict[str, tuple[str, str]]:
    try:
        return msgspec.json.decode(files.hidden_path(REFUSALS).read_bytes(), type=dict[str, tuple[str, str]])
    except (OSError, ValueError):
        return {}
