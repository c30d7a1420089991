"""A scan's rows in the cohort's two tables."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from spinemark.cohort.running.journal import Record
from spinemark.core.measures import MEASURE_NAMES
from spinemark.core.records import VERTEBRA_COLUMNS
from spinemark.core.scan import Modality
from spinemark.core.spine import Spine, Status
from spinemark.errors import LabelError
from spinemark.measures.bone_density import bone_density_vertebra
from spinemark.measures.fractures import possible_fractures
from spinemark.measures.selections import ALL, extracts_in, is_in_view
from spinemark.storage.outbox import refusal_notes
from spinemark.storage.result_files import ResultFiles
from spinemark.writing import registry
from spinemark.writing.registry import Output
from spinemark.writing.rejection import publishable
from spinemark.writing.result import load_result

_EXTRACT_COLUMNS = ("extract_level", "extract_file", "extract_dicom")
SCAN_COLUMNS = (
    *("scan", "status", "reasons", "levels", "least_probability", "error"),
    *("modality", "vertebrae", "corrected", "notes", "result", "reviewed"),
    *(*_EXTRACT_COLUMNS, *MEASURE_NAMES),
    *("cervical_lordosis", "thoracic_kyphosis", "lumbar_lordosis", "cobb_degrees", "cobb_levels"),
    *("worst_collapse_level", "worst_height_loss", "worst_deformity_grade"),
    *("graded_vertebrae", "unconfirmed_fractures", "duplicate_of"),
    *("bone_density_hu", "bone_density_level", "possible_fracture_levels"),
)
COHORT_VERTEBRA_COLUMNS = ("scan", "modality", *VERTEBRA_COLUMNS, "corrected", "reviewed", "extract_file")
Row = dict[str, Any]

_SLICE_MEASURES = ("slice_axis", "slice_index", "instance_number", "instance_uid", "frame")
_UID_COLUMNS = ("instance_uid", "series")
_TEXT_COLUMNS = ("notes", "error")
"""Those that can quote a UID. `reasons` quotes none, and can hold a reviewer's own words."""
_UID = re.compile(r"(?<![\w./\\])[012](?:\.\d+){2,}(?![\w/\\])")
"""A DICOM UID, unless it is part of a path. UIDs often spell the date of the scan."""
_CHANGED_BY_HAND = "The result was changed outside spinemark. Run the batch again to update its other files."


@dataclass(frozen=True)
class CohortResult:
    """A record that has a result, with that as it is on disk now."""

    record: Record
    files: ResultFiles
    spine: Spine

    @cached_property
    def current_suffixes(self) -> list[str]:
        """Of its files that are there, and were made from this very result."""
        return [] if self.files.has_changed_since_update else self.files.suffixes

    def path_of(self, output: Output) -> str | None:
        """From the output folder, if the result has that file."""
        return f"{self.files.stem}{output.suffix}" if output.suffix in self.current_suffixes else None


def scan_row(record: Record, folder: Path) -> tuple[Row, CohortResult | None]:
    """A scan's row of `scans.csv`, and its result. One without a result has only the cells that say why."""
    if record.state == "due":
        return {"scan": record.name, "status": "pending"}, None
    if record.error:
        return _screened({"scan": record.name, "status": "failed", "error": record.error}, record), None
    if record.skipped:
        return {"scan": record.name, "status": "skipped", "reasons": record.skipped}, None
    files = ResultFiles.at(folder, record.result_stem)
    try:
        is_read = files.stored and files.has_result_file
        spine = files.stored.spine if files.stored and is_read else load_result(folder / record.result)
    except LabelError as error:
        return {"scan": record.name, "status": "failed", "error": str(error)}, None

    result, shown = CohortResult(record, files, spine), publishable(spine)
    output_notes = files.ledger.notes if files.ledger else ()
    notes = [
        *shown.notes,
        *record.notes,
        *([_CHANGED_BY_HAND] if files.has_changed_since_update else output_notes),
        *refusal_notes(files),
    ]
    row = {
        "scan": record.name,
        "status": shown.status.value,
        "reasons": " ".join(shown.reasons),
        "levels": " ".join(shown.levels),
        "least_probability": least_probability(shown),
        "modality": shown.modality.value,
        "vertebrae": None if shown.status is Status.REJECTED else len(shown),
        "corrected": spine.corrected,
        "notes": " ".join(dict.fromkeys(notes)),
        "result": record.result,
        "reviewed": spine.reviewed,
    }
    row |= _bone_density_cells(shown) | _extract_cells(result, shown)
    row |= _angle_cells(shown) | _fracture_cells(shown)
    return _screened(row, record), result


def vertebra_rows_of(row: Row, result: CohortResult) -> Iterator[Row]:
    """A scan's rows of `vertebrae.csv`. `row` is its row of `scans.csv`."""
    for vertebra in result.spine.to_records():
        extract_file = result.path_of(Output(registry.EXTRACT, str(vertebra["level"])))
        yield _screened(row | vertebra | {"extract_file": extract_file}, result.record)


def least_probability(spine: Spine) -> float | None:
    """That of the least certain level."""
    probabilities = [vertebra.probability for vertebra in spine if vertebra.level]
    return round(min(probabilities), 4) if probabilities else None


def _screened(row: Row, record: Record) -> Row:
    """The row without DICOM UIDs, unless the user has asked to keep IDs."""
    if record.identifiers:
        return row
    texts = {column: _UID.sub("UID", row[column]) for column in _TEXT_COLUMNS if row.get(column)}
    return row | texts | {column: None for column in _UID_COLUMNS if column in row}


def further_extract_columns(records: Iterable[Record]) -> list[str]:
    """The columns of `scans.csv` for the second `--extract` and those after it, as in `extract_file_2`."""
    count = max((len(_selections(record)) for record in records), default=0)
    return [f"{column}_{number}" for number in range(2, count + 1) for column in _EXTRACT_COLUMNS]


def _selections(record: Record) -> list[str]:
    """Each `--extract` other than `all`, whose files `vertebrae.csv` lists."""
    return [selection for selection in record.output_options.extract if selection != ALL]


def _extract_cells(result: CohortResult, spine: Spine) -> Row:
    """What each `--extract` came to, and the measures of the first."""
    cells: Row = {}
    for number, selection in enumerate(_selections(result.record), 1):
        if is_in_view(spine, selection):
            (levels,) = extracts_in(spine, selection)
            paths = (
                result.path_of(Output(kind, levels)) for kind in (registry.EXTRACT, registry.ORIGINAL_IMAGE)
            )
            columns = (f"{column}_{number}" if number > 1 else column for column in _EXTRACT_COLUMNS)
            cells.update(zip(columns, (levels, *paths), strict=True))
    first = cells.get("extract_level")
    measures = dict(spine[first].measures) if first and first in spine else {}
    if spine.modality is Modality.MR:  # Those are of the sagittal slice, and the extract may be an axial one.
        measures = {name: value for name, value in measures.items() if name not in _SLICE_MEASURES}
    return measures | cells


def _bone_density_cells(spine: Spine) -> Row:
    """With the contrast and the tube voltage, without which the value cannot be compared with others."""
    vertebra = bone_density_vertebra(spine)
    if vertebra is None:
        return {}
    return {
        "bone_density_hu": vertebra.measures.trabecular_hu,
        "bone_density_level": vertebra.level,
        "contrast_given": vertebra.measures.contrast_given,
        "tube_voltage_kv": vertebra.measures.tube_voltage_kv,
    }


def _angle_cells(spine: Spine) -> Row:
    cells = {name: value for name, value in vars(spine.angles).items() if name != "cobb"}
    if largest := max(spine.angles.cobb, key=lambda cobb: cobb.degrees, default=None):
        cells |= {"cobb_degrees": largest.degrees, "cobb_levels": f"{largest.upper}-{largest.lower}"}
    return cells


def _fracture_cells(spine: Spine) -> Row:
    """The vertebra with the highest grade and, among those, the greatest loss of height.

    A grade of 0 alone would pass for "no fracture", so the low vertebrae that have no grade stand beside it.
    """
    possible: Row = {"possible_fracture_levels": " ".join(possible_fractures(spine)) or None}
    graded = [
        vertebra for vertebra in spine if vertebra.level and vertebra.measures.deformity_grade is not None
    ]
    if not graded:
        return possible
    worst = max(graded, key=lambda v: (v.measures.deformity_grade, v.measures.height_loss or 0))
    return possible | {
        "worst_collapse_level": worst.level,
        "worst_height_loss": worst.measures.height_loss,
        "worst_deformity_grade": worst.measures.deformity_grade,
        "graded_vertebrae": len(graded),
        "unconfirmed_fractures": sum(
            bool(v.measures.deformity_grade) and not v.measures.grade_confirmed for v in graded
        ),
    }
