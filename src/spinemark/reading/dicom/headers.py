"""DICOM files and their headers, read without the pixels."""

import re
import struct
import warnings
from collections.abc import Iterator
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
from spinemark.reading.folders import File
from spinemark.reading.names import DICOM_START_BYTES, starts_like_dicom

_MAX_DEFLATED_BYTES = 2**23
_MAX_ELEMENT_BYTES = 2**28
_UNDEFINED_LENGTH = 0xFFFFFFFF
_FIRST_PIXEL_TAG = 0x7FE00008


class DamagedFileError(ScanError):
    """A DICOM file that cannot be read. `series` is its SeriesInstanceUID, if that much is left."""

    def __init__(self, file: File, cause: str, series: str = "") -> None:
        super().__init__(f"{file.path} is a damaged DICOM file: {cause}.")
        self.file, self.series = file, series

    def __reduce__(self) -> tuple[Any, ...]:
        return ScanError, self.args


class Fields:
    """Attributes by keyword, from the first of some data sets that has them."""

    def __init__(self, *datasets: pydicom.Dataset) -> None:
        self.datasets = datasets

    def values(self, keyword: str) -> tuple[Any, ...]:
        tag = _tag(keyword)
        for dataset in self.datasets:
            element = dataset.get_item(tag)
            if isinstance(element, RawDataElement):
                # Most attributes are the same in every slice, and decoding them is most of a header's cost.
                character_set = dataset.original_character_set
                encodings = (character_set,) if isinstance(character_set, str) else tuple(character_set)
                return _decoded(element._replace(value_tell=0), encodings)
            if element is not None:
                return _as_tuple(element.value)
        return ()

    def text(self, keyword: str) -> str:
        return "\\".join(map(str, self.values(keyword))).strip()

    def numbers(self, keyword: str) -> tuple[float, ...]:
        return tuple(map(float, self.values(keyword)))

    def number(self, keyword: str, default: float = 0.0) -> float:
        return (*self.numbers(keyword), default)[0]


@lru_cache
def _tag(keyword: str) -> BaseTag:
    return BaseTag(tag_for_keyword(keyword) or 0)


@lru_cache(maxsize=1024)
def _decoded(raw: RawDataElement, encodings: tuple[str, ...]) -> tuple[Any, ...]:
    return _as_tuple(convert_raw_data_element(raw, encoding=list(encodings)).value)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if isinstance(value, MultiValue | list):
        return tuple(value)
    return () if value is None or str(value) == "" else (value,)


@dataclass(frozen=True, eq=False)
class Header:
    file: File
    dataset: pydicom.Dataset
    syntax: UID
    patient: tuple[str, str]
    """The ID and the name, only ever compared."""
    study: str
    instance: str
    series: str
    number: str
    """The series' number."""
    modality: str
    pixels: range | None
    """Where the pixel data lie in the file, as the file claims. None for an object that is not an image."""

    @property
    def fields(self) -> Fields:
        return Fields(self.dataset)


@contextmanager
def reporting_damage(file: File, cause: str, series: str = "") -> Iterator[None]:
    """Report any failure of pydicom as damage. Its own errors and warnings may quote the header."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (ScanError, PermissionError):
        raise
    except Exception:
        raise DamagedFileError(file, cause, series) from None


def read_header(file: File) -> Header | None:
    """The file's header, or None if it is not DICOM."""
    with reporting_damage(file, "its header cannot be read"), file.open() as stream:
        start = stream.read(DICOM_START_BYTES)
        if not starts_like_dicom(start):
            return None
        if DeflatedExplicitVRLittleEndian.encode() in start and file.size > _MAX_DEFLATED_BYTES:
            raise ScanError(f"{file.path} is too large for deflated DICOM. Export it uncompressed.")
        stream.seek(0)
        if start[128:132] == b"DICM" and not any(start[132:]):
            raise DamagedFileError(file, "its header is empty")
        dataset = read_partial(stream, stop_when=_ends_header, force=True)  # type: ignore[arg-type]
        implicit, little = dataset.original_encoding
        syntax = Fields(dataset.file_meta).text("TransferSyntaxUID")
        if (dotted := UID(re.sub(r"\D", ".", syntax))) in AllTransferSyntaxes and dotted != syntax:
            # Some anonymisers write underscores for its dots.
            syntax = dataset.file_meta.TransferSyntaxUID = dotted
        rest: Any = dataset.buffer if syntax == DeflatedExplicitVRLittleEndian else stream
        pixels = _pixel_range(rest.tell(), rest.read(12), bool(implicit), bool(little))
        dataset.buffer = None

        fields = Fields(dataset)
        name = "".join(filter(str.isalnum, fields.text("PatientName").casefold()))
        if fields.text("Modality").upper() not in ("CT", "MR") and not fields.number("Rows"):
            pixels = None  # Some RT plans carry an empty image.
        header = Header(
            file,
            dataset,
            UID(syntax) or (ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian),
            (fields.text("PatientID"), name),
            fields.text("StudyInstanceUID"),
            fields.text("SOPInstanceUID"),
            fields.text("SeriesInstanceUID"),
            fields.text("SeriesNumber"),
            fields.text("Modality").upper(),
            pixels,
        )
        if pixels is None:
            kind = UID(
                Fields(dataset.file_meta).text("MediaStorageSOPClassUID") or fields.text("SOPClassUID")
            )
            if "T Image Storage" in kind.name or "MR Image Storage" in kind.name or not kind.is_valid:
                # A UID that the end of the file has cut short names no series.
                series = header.series if "Rows" in dataset else ""
                raise DamagedFileError(file, "it ends before its pixels", series)
        return header


def _ends_header(tag: int, _vr: str | None, length: int) -> bool:
    """At the pixels, or where damage shows: zeros, which would be parsed for as long as they last."""
    return not 0 < int(tag) < _FIRST_PIXEL_TAG or _MAX_ELEMENT_BYTES < length < _UNDEFINED_LENGTH


def _pixel_range(offset: int, element: bytes, implicit: bool, little: bool) -> range | None:
    """From the first bytes of the element that follows the header."""
    layout = struct.Struct(("<" if little else ">") + ("HHI" if implicit else "HH4xI"))
    if len(element) < layout.size:
        return None
    *tag, length = layout.unpack_from(element)
    return range(offset + layout.size, offset + layout.size + length) if tag == [0x7FE0, 0x10] else None
