"""Listing the series of a DICOM export."""

from dataclasses import dataclass
from pathlib import Path

from spinemark.errors import ScanError
from spinemark.reading.dicom.choice import plane_of, why_unusable
from spinemark.reading.dicom.descriptions import impersonal
from spinemark.reading.dicom.export import open_export
from spinemark.reading.dicom.stacks import Stack, grouped
from spinemark.reading.modality import unhandled
from spinemark.reading.volume import reporting_failure


@dataclass(frozen=True)
class SeriesInfo:
    """A series, or one phase or echo of it."""

    key: str
    """What `--series` takes."""
    number: int | None
    description: str
    modality: str
    plane: str | None
    shape: tuple[int, int, int] | None
    """Columns, rows, slices. None for an object that is not an image."""
    spacing_mm: tuple[float, ...] | None
    patient: int
    """1, 2 and so on, in place of a name."""
    unusable: str | None
    """What it is, if it cannot be used."""
    chosen: bool
    """`locate` takes this one unless told otherwise."""


def list_series(path: Path | str) -> list[SeriesInfo]:
    """What a folder or archive holds, by patient and series number. No pixels are read."""
    path = Path(path)
    with reporting_failure(path), open_export(path) as export:
        documents = [same[0] for same in grouped(export.documents, lambda h: h.series) if same[0].series]
        try:
            chosen = export.choose()
        except ScanError:
            if not export.stacks and not documents:
                raise
            chosen = []
    headers = [stack.first.header for stack in export.stacks] + documents
    patients = list(dict.fromkeys(header.patient for header in headers))
    listed = [
        _described(stack, patients.index(stack.first.header.patient) + 1, stack in chosen)
        for stack in export.stacks
    ]
    listed += [
        SeriesInfo(
            h.series,
            _number(h.number),
            "",
            h.modality,
            None,
            None,
            None,
            patients.index(h.patient) + 1,
            unhandled(h.modality),
            False,
        )
        for h in documents
    ]
    return sorted(listed, key=lambda info: (info.patient, info.number or 0))


def _described(stack: Stack, patient: int, chosen: bool) -> SeriesInfo:
    first = stack.first
    return SeriesInfo(
        stack.key,
        _number(first.header.number),
        impersonal(first.description, first.header.fields),
        first.header.modality,
        plane_of(stack),
        (*first.size, len(stack.frames)),
        None if stack.normal is None else (*first.pixel_mm, stack.step_mm),
        patient,
        why_unusable(stack),
        chosen,
    )


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() else None
