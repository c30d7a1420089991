"""Gzip data as a stream that ends where they do. The usual readers take a stray last byte for damage."""

import io
from typing import IO, Any

from isal import isal_zlib

_GZIP_START = b"\x1f\x8b"
_ZLIB_OR_GZIP = 47
_CHUNK_BYTES = 2**18


def is_gzipped(file: io.BufferedReader) -> bool:
    return file.peek(2)[:2] == _GZIP_START


class Inflated(io.RawIOBase):
    """Raises EOFError for data that are cut short, and `isal_zlib.error` for those that fail their check."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._inflater = file, isal_zlib.decompressobj(_ZLIB_OR_GZIP)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            if self._inflater.eof:
                packed = self._inflater.unused_data + self._file.read(_CHUNK_BYTES)
                if not packed.startswith(_GZIP_START):
                    return 0
                self._inflater = isal_zlib.decompressobj(_ZLIB_OR_GZIP)
            else:
                packed = self._inflater.unconsumed_tail or self._file.read(_CHUNK_BYTES)
            if plain := self._inflater.decompress(packed, len(buffer)):
                buffer[: len(plain)] = plain
                return len(plain)
            if not packed and not self._inflater.eof:
                raise EOFError


def read_to_the_end(stream: Any) -> None:
    """That is where the checksum lies."""
    while stream.read(_CHUNK_BYTES):
        pass
