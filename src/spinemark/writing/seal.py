"""The seal in every output, by which a later run tells its own files from anybody else's.

A seal is one short word that names the scan and the result, and ends in a checksum of the file around it.
Each file thus answers for itself, whichever others are written, copied or deleted, and an edit shows.
"""

from __future__ import annotations

import json
import re
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

from spinemark.spine import Spine

_PATTERN = re.compile(rb"spinemark-([0-9a-f]{8})-([0-9a-f]{8})-([0-9a-f]{8})-([cu])-([0-9a-f]{8})")
_NONE = "0" * 8
PNG_KEYWORD = "Seal"


@dataclass(frozen=True)
class Seal:
    place: str
    """A digest of where the scan was read from."""
    scan: str
    result: str
    corrected: bool
    edited: bool = False
    """The file is no longer as it was written."""

    @classmethod
    def of(cls, spine: Spine, scan_path: Path | None = None) -> Seal:
        place = _digest((str(scan_path.resolve()), spine.scan.series)) if scan_path else _NONE
        scan = _digest((spine.scan.name, spine.scan.fingerprint))
        return cls(place, scan, _digest(asdict(spine)), bool(spine.corrections))

    @classmethod
    def read(cls, path: Path) -> Seal | None:
        """The seal of a file, or None if it is not one of ours."""
        try:
            content = path.read_bytes() if path.is_file() else b""
        except OSError:
            return None
        if not (found := _PATTERN.search(content)):
            return None
        place, scan, result, state, _ = (part.decode() for part in found.groups())
        return cls(place, scan, result, state == "c", edited=sealed(content) != content)

    def __str__(self) -> str:
        """The word to put into a file, before `sealed` fills in its checksum."""
        return f"spinemark-{self.place}-{self.scan}-{self.result}-{'c' if self.corrected else 'u'}-{_NONE}"

    def put_on(self, content: bytes) -> bytes:
        """A file's content with this seal in place of the one that it has."""
        return _PATTERN.sub(str(self).encode(), content)

    def may_replace(self, old: Seal) -> bool:
        """Whether `old` is on an untouched, uncorrected result for this scan, or for the file it replaced."""
        same_scan = old.scan == self.scan or old.place == self.place != _NONE
        return same_scan and not old.edited and (not old.corrected or old.result == self.result)


def sealed(content: bytes) -> bytes:
    """A file's content with the checksum in its seal made right."""
    return _with_checksum(content, f"{zlib.crc32(_with_checksum(content, _NONE)):08x}")


def _with_checksum(content: bytes, checksum: str) -> bytes:
    if not (found := _PATTERN.search(content)):
        return content
    old, new = found[0], found[0][:-8] + checksum.encode()
    if content.startswith(b"\x89PNG"):  # There the seal ends a text chunk, and the chunk's own CRC follows.
        old = content[found.start() : found.end() + 4]
        new += zlib.crc32(b"tEXt%s\0%s" % (PNG_KEYWORD.encode(), new)).to_bytes(4)
    return content.replace(old, new)


def _digest(value: object) -> str:
    return f"{zlib.crc32(json.dumps(value, default=lambda array: array.tolist()).encode()):08x}"
