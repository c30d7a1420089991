"""A pydicom plug-in that decodes the JPEG family with imagecodecs.

pydicom's own plug-ins for lossless JPEG are GDCM, which aborts the process on a damaged frame, and one
under the GPL.
"""

import struct
from functools import cache

import imagecodecs
from pydicom import uid
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

_CODECS = (
    dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg8_decode")
    | dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode")
    | dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode")
)
_END_OF_IMAGE = b"\xff\xd9"
_MAX_PADDING_BYTES = 16
"""The end-of-image marker must lie within this many bytes of a frame's end."""
_JPEG_2000_START = b"\xff\x4f\xff\x51"
_JPEG_2000_SIZE = struct.Struct(">8x4I16xH")
"""From the start of a code stream: its right, bottom, left and top edges, and its number of components."""
_MAX_SAMPLE_BYTES = 2
"""JPEG and JPEG-LS have at most 16 bits."""


@cache
def decoder(syntax: uid.UID) -> Decoder:
    """A private decoder for a transfer syntax, which leaves the caller's pydicom settings unchanged."""
    private_decoder = Decoder(syntax)
    private_decoder.add_plugin("imagecodecs", (__name__, "decode_frame"))
    return private_decoder


def is_available(syntax: uid.UID) -> bool:
    """Whether the transfer syntax is JPEG, JPEG-LS or JPEG 2000. Part of pydicom's plug-in interface."""
    return syntax in _CODECS


def decode_frame(encoded: bytes, runner: DecodeRunner) -> bytes:
    """Decode one frame to raw pixel bytes. Part of pydicom's plug-in interface.

    Raises:
        ValueError: The frame is truncated, or its size differs from the header's.
    """
    if _END_OF_IMAGE not in encoded[-_MAX_PADDING_BYTES:]:
        raise ValueError("The frame is truncated, and a codec would invent its end.")
    # A frame states its own size, and the codecs would allocate that, whatever the header says.
    decode = getattr(imagecodecs, _CODECS[runner.transfer_syntax])
    if runner.transfer_syntax not in uid.JPEG2000TransferSyntaxes:
        image = decode(encoded, out=bytearray(runner.rows * runner.columns * _MAX_SAMPLE_BYTES))
    elif _jpeg_2000_shape(encoded) == (runner.rows, runner.columns, 1):
        image = decode(encoded)
    else:
        raise ValueError("The frame has another size than its header gives.")
    if image.shape != (runner.rows, runner.columns):
        raise ValueError("The frame has another size than its header gives.")
    return image.astype(runner.pixel_dtype).tobytes()


def _jpeg_2000_shape(encoded: bytes) -> tuple[int, int, int]:
    """The rows, columns and components that a JPEG 2000 frame states."""
    right, bottom, left, top, components = _JPEG_2000_SIZE.unpack_from(
        encoded, encoded.index(_JPEG_2000_START)
    )
    return bottom - top, right - left, components
