"""Listing the series of a DICOM export."""

from dataclasses import dataclass
from pathlib import Path

from spinemark.errors import ScanError
from spinemark.reading.dicom.descriptions import redact_description
from spinemark.reading.dicom.selection import plane_of, unusable_reason
from spinemark.reading.dicom.sources import open_export
from spinemark.reading.dicom.stacks import Stack, group_by
from spinemark.reading.modality_codes import describe_modality
from spinemark.reading.volume import reporting_failure


@dataclass(frozen=True)
class SeriesInfo:
    """A series, or one phase or echo of it."""

    key: str
    """The value for `--series`."""
    number: int | None
    description: str
    modality: str
    plane: str | None
    shape: tuple[int, int, int] | None
    """Columns, rows, slices. None for an object that is not an image."""
    spacing_mm: tuple[float, ...] | None
    patient: int
    """1, 2 and so on, in place of the patient's name."""
    unusable: str | None
    """What it is, such as "a localizer", if it cannot be analysed."""
    chosen: bool
    """`locate` selects this one by default."""


def list_series(path: Path | str) -> list[SeriesInfo]:
    """List the series of a DICOM folder or zip archive. No pixel data are read.

    Returns:
        One entry for each stack and each series of non-image objects, sorted by patient and Series Number.

    Raises:
        ScanError: The path cannot be read, or holds no DICOM series.
    """
    path = Path(path)
    with reporting_failure(path), open_export(path) as export:
        non_images = [
            group[0] for group in group_by(export.non_images, lambda header: header.series) if group[0].series
        ]
        try:
            chosen = export.select()
        except ScanError:
            if not export.stacks and not non_images:
                raise
            chosen = []
    headers = [stack.first.header for stack in export.stacks] + non_images
    patients = list(dict.fromkeys(header.patient for header in headers))
    listed = [
        _stack_info(stack, patients.index(stack.first.header.patient) + 1, stack in chosen)
        for stack in export.stacks
    ]
    listed += [
        SeriesInfo(
            key=header.series,
            number=header.series_number,
            description="",
            modality=header.modality,
            plane=None,
            shape=None,
            spacing_mm=None,
            patient=patients.index(header.patient) + 1,
            unusable=describe_modality(header.modality),
            chosen=False,
        )
        for header in non_images
    ]
    return sorted(listed, key=lambda info: (info.patient, info.number or 0))


def _stack_info(stack: Stack, patient: int, chosen: bool) -> SeriesInfo:
    first = stack.first
    return SeriesInfo(
        stack.key,
        first.header.series_number,
        redact_description(first.description, first.header.fields),
        first.header.modality,
        plane_of(stack),
        (*first.size, len(stack.frames)),
        None if stack.normal is None else (*first.pixel_mm, stack.step_mm),
        patient,
        unusable_reason(stack),
        chosen,
    )
