"""A pydicom plug-in that decodes the JPEG family with imagecodecs.

pydicom's own plug-ins for lossless JPEG are GDCM, which aborts the process on a damaged frame, and one
under the GPL.
"""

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
_MOST_PADDING_BYTES = 16


@cache
def decoder(syntax: uid.UID) -> Decoder:
    """A decoder of our own, which leaves pydicom's as the program round us has set them."""
    made = Decoder(syntax)
    made.add_plugin("imagecodecs", (__name__, "decode_frame"))
    return made


def is_available(syntax: uid.UID) -> bool:
    return syntax in _CODECS


def decode_frame(coded: bytes, runner: DecodeRunner) -> bytes:
    if _END_OF_IMAGE not in coded[-_MOST_PADDING_BYTES:]:
        raise ValueError("The frame is cut short, and a codec would make up its end.")
    image = getattr(imagecodecs, _CODECS[runner.transfer_syntax])(coded)
    if image.shape != (runner.rows, runner.columns):
        raise ValueError("The frame has another size than its header gives.")
    return image.astype(runner.pixel_dtype).tobytes()
