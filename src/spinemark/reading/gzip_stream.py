"""A gzip reader that ignores bytes after the compressed data, which the usual readers report as damage."""

import io
from typing import IO, Any

from isal import isal_zlib

from spinemark.errors import TooLargeError
from spinemark.reading.limits import MAX_SURPLUS_BYTES

_GZIP_MAGIC = b"\x1f\x8b"
_ZLIB_OR_GZIP = 47
"""zlib's `wbits` for detecting either header: 32 + 15."""
_CHUNK_BYTES = 2**21
"""Inflating releases the GIL. With large chunks it seldom has to wait to have it back."""


def is_gzipped(file: io.BufferedReader) -> bool:
    """Whether the next bytes are gzip's magic number. The file's position does not change."""
    return file.peek(2)[:2] == _GZIP_MAGIC


class GzipStream(io.RawIOBase):
    """The decompressed content of a gzip or zlib stream, which may have several gzip members.

    Reading raises `EOFError` if the data are truncated, and `isal_zlib.error` if they fail their checksum.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._decompressor = file, isal_zlib.decompressobj(_ZLIB_OR_GZIP)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            if self._decompressor.eof:
                compressed = self._decompressor.unused_data + self._file.read(_CHUNK_BYTES)
                if not compressed.startswith(_GZIP_MAGIC):
                    return 0
                self._decompressor = isal_zlib.decompressobj(_ZLIB_OR_GZIP)
            else:
                compressed = self._decompressor.unconsumed_tail or self._file.read(_CHUNK_BYTES)
            if data := self._decompressor.decompress(compressed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not compressed and not self._decompressor.eof:
                raise EOFError


def read_to_the_end(stream: Any, voxel_bytes: int, name: object, copy: IO[bytes] | None = None) -> None:
    """Read the rest of a stream, so that the checksum at its end is verified.

    Args:
        stream: The inflated content of an image file.
        voxel_bytes: How many bytes of voxels are still to come.
        name: What the error calls the image.
        copy: Where to write what is read. By default it is discarded.

    Raises:
        TooLargeError: The stream goes on far beyond the voxels.
    """
    allowed_bytes = voxel_bytes + MAX_SURPLUS_BYTES
    while chunk := stream.read(_CHUNK_BYTES):
        allowed_bytes -= len(chunk)
        if allowed_bytes < 0:
            raise TooLargeError(
                f"{name} is too large: it inflates to over {MAX_SURPLUS_BYTES >> 20} MB more than its voxels."
            )
        if copy:
            copy.write(chunk)
