"""Reading DICOM headers, without the pixel data."""

import math
import re
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pydicom
from pydicom.datadict import tag_for_keyword
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.filereader import read_partial
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag
from pydicom.uid import (
    UID,
    AllTransferSyntaxes,
    DeflatedExplicitVRLittleEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
)

from spinemark.errors import ScanError
from spinemark.reading.dicom.deflated import check_deflated_size
from spinemark.reading.folders import File
from spinemark.reading.limits import MAX_DICOM_HEADER_BYTES, MAX_SURPLUS_BYTES
from spinemark.reading.names import DICOM_START_BYTES, starts_like_dicom

INVALID_VALUES = "its header holds values that make no sense"
"""A cause for `reporting_damage`."""

_UNDEFINED_LENGTH = 0xFFFFFFFF
_FIRST_PIXEL_TAG = 0x7FE00008
"""Float Pixel Data, the lowest of the tags that hold pixel data."""


class DamagedFileError(ScanError):
    """A DICOM file that cannot be read.

    Attributes:
        file: The file.
        series: Its Series Instance UID, or "" if that could not be read.
    """

    def __init__(self, file: File, cause: str, series: str = "") -> None:
        super().__init__(f"{file.path} is a damaged DICOM file: {cause}.")
        self.file, self.series = file, series

    def __reduce__(self) -> tuple[Any, ...]:
        # The file cannot be pickled, so the error leaves a worker process as a plain ScanError.
        return ScanError, self.args


class Fields:
    """DICOM attributes by keyword, each from the first of several data sets that has it."""

    def __init__(self, *datasets: pydicom.Dataset) -> None:
        self.datasets = datasets

    def values(self, keyword: str) -> tuple[Any, ...]:
        """The attribute's values. Empty if it is absent or has none."""
        tag = _tag(keyword)
        for dataset in self.datasets:
            element = dataset.get_item(tag)
            if isinstance(element, RawDataElement):
                # Most attributes are the same in every slice, and decoding them is most of a header's cost.
                character_set = dataset.original_character_set
                encodings = (character_set,) if isinstance(character_set, str) else tuple(character_set)
                return _decode_element(element._replace(value_tell=0), encodings)
            if element is not None:
                return _as_tuple(element.value)
        return ()

    def text(self, keyword: str) -> str:
        """The attribute as text, with a backslash between values. "" if it is absent."""
        return "\\".join(map(str, self.values(keyword))).strip()

    def numbers(self, keyword: str) -> tuple[float, ...]:
        """The attribute's values as floats."""
        return tuple(map(float, self.values(keyword)))

    def number(self, keyword: str, default: float = 0.0) -> float:
        """The attribute's first value, or `default`."""
        return (*self.numbers(keyword), default)[0]


@lru_cache
def _tag(keyword: str) -> BaseTag:
    return BaseTag(tag_for_keyword(keyword) or 0)


@lru_cache(maxsize=1024)
def _decode_element(raw: RawDataElement, encodings: tuple[str, ...]) -> tuple[Any, ...]:
    return _as_tuple(convert_raw_data_element(raw, encoding=list(encodings)).value)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if isinstance(value, MultiValue | list):
        return tuple(value)
    return () if value is None or str(value) == "" else (value,)


@dataclass(frozen=True, eq=False)
class Header:
    """A DICOM file's data set without its pixel data, and the attributes that identify it."""

    file: File
    dataset: pydicom.Dataset
    syntax: UID
    """The Transfer Syntax UID."""
    patient: tuple[str, str]
    """The Patient ID and the normalised name. They are only compared, and never written out."""
    study: str
    """The Study Instance UID."""
    instance: str
    """The SOP Instance UID."""
    series: str
    """The Series Instance UID."""
    number: str
    """The Series Number."""
    modality: str
    pixels: range | None
    """The byte range of the pixel data, as the file states it. None for an object that is not an image."""
    length: int
    """How many bytes the header takes, once it is inflated."""

    @property
    def fields(self) -> Fields:
        return Fields(self.dataset)

    @property
    def series_number(self) -> int | None:
        """The Series Number, if it is a whole number."""
        return int(self.number) if self.number.isdecimal() else None


@contextmanager
def reporting_damage(file: File, cause: str, series: str = "") -> Iterator[None]:
    """Turn any failure of pydicom into a `DamagedFileError(file, cause, series)`.

    pydicom's own errors and warnings are suppressed, because they may quote a patient's details from the
    header.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (ScanError, PermissionError):
        raise
    except Exception:
        raise DamagedFileError(file, cause, series) from None


def read_header(file: File) -> Header | None:
    """Read a file's DICOM header.

    Returns:
        The header, or None if the file is not DICOM.

    Raises:
        DamagedFileError: The header cannot be parsed, or an image ends before its pixel data.
        TooLargeError: The file is deflated, and inflates to more than the limit.
    """
    with reporting_damage(file, "its header cannot be read"), file.open() as stream:
        start = stream.read(DICOM_START_BYTES)
        if not starts_like_dicom(start):
            return None
        if start[128:132] == b"DICM" and not any(start[132:]):
            raise DamagedFileError(file, "its header is empty")
        stream.seek(0)
        check_deflated_size(stream, file.path)
        stream.seek(0)
        dataset = read_partial(stream, stop_when=_end_of_header(), force=True)  # type: ignore[arg-type]
        implicit_vr, little_endian = dataset.original_encoding
        syntax = Fields(dataset.file_meta).text("TransferSyntaxUID")
        if (dotted := UID(re.sub(r"\D", ".", syntax))) in AllTransferSyntaxes and dotted != syntax:
            # Some anonymisers write underscores for its dots.
            syntax = dataset.file_meta.TransferSyntaxUID = dotted
        remainder: Any = dataset.buffer if syntax == DeflatedExplicitVRLittleEndian else stream
        length = remainder.tell()
        pixels = _pixel_range(length, remainder.read(12), bool(implicit_vr), bool(little_endian))
        dataset.buffer = None

        fields = Fields(dataset)
        name = "".join(filter(str.isalnum, fields.text("PatientName").casefold()))
        if fields.text("Modality").upper() not in ("CT", "MR") and not fields.number("Rows"):
            pixels = None  # Some RT plans carry an empty image.
        header = Header(
            file,
            dataset,
            UID(syntax) or (ImplicitVRLittleEndian if implicit_vr else ExplicitVRLittleEndian),
            (fields.text("PatientID"), name),
            fields.text("StudyInstanceUID"),
            fields.text("SOPInstanceUID"),
            fields.text("SeriesInstanceUID"),
            fields.text("SeriesNumber"),
            fields.text("Modality").upper(),
            pixels,
            length,
        )
        if pixels is not None and _has_surplus(header):
            raise DamagedFileError(file, "it is far longer than its pixels", header.series)
        if pixels is None:
            sop_class = UID(
                Fields(dataset.file_meta).text("MediaStorageSOPClassUID") or fields.text("SOPClassUID")
            )
            is_image_class = "T Image Storage" in sop_class.name or "MR Image Storage" in sop_class.name
            if is_image_class or not sop_class.is_valid:
                # If the file ends before Rows, its series UID may be truncated too.
                series = header.series if "Rows" in dataset else ""
                raise DamagedFileError(file, "it ends before its pixels", series)
        return header


def _end_of_header() -> Callable[[int, str | None, int], bool]:
    """Stop at the pixel data, or at damage: absurd lengths, or zeros, which would all be parsed as tags."""
    total_bytes = 0

    def is_end(tag: int, _vr: str | None, length: int) -> bool:
        nonlocal total_bytes
        total_bytes += 0 if length == _UNDEFINED_LENGTH else length
        return not 0 < int(tag) < _FIRST_PIXEL_TAG or total_bytes > MAX_DICOM_HEADER_BYTES

    return is_end


def _has_surplus(header: Header) -> bool:
    """Whether an image's file, which is read whole, goes on far beyond its pixels."""
    surplus_bytes = header.file.size - header.length - MAX_SURPLUS_BYTES
    if surplus_bytes <= 0:
        return False
    factors = ("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "BitsAllocated")
    pixel_bytes = math.prod(header.fields.number(keyword, 1) for keyword in factors) / 8
    return surplus_bytes > 2 * pixel_bytes  # Compressed noise can be longer than the raw pixels.


def _pixel_range(offset: int, element: bytes, implicit_vr: bool, little_endian: bool) -> range | None:
    """The byte range of the Pixel Data, if that is the element at `offset`, given its first bytes."""
    layout = struct.Struct(("<" if little_endian else ">") + ("HHI" if implicit_vr else "HH4xI"))
    if len(element) < layout.size:
        return None
    *tag, length = layout.unpack_from(element)
    return range(offset + layout.size, offset + layout.size + length) if tag == [0x7FE0, 0x10] else None
