"""Manifests: tables of the scans and labels that make up a data set."""

import math
import os
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from spinemark.core.file_names import free_name
from spinemark.core.scan import Modality
from spinemark.errors import LabelError, UsageError
from spinemark.reading.entry import Entry
from spinemark.reading.names import stem_of
from spinemark.reading.public_datasets import read_public_dataset
from spinemark.reading.schemes import parse_scheme
from spinemark.reading.tables import Row, read_table

__all__ = ["Entry", "read_manifest"]

_SPLIT_SYNONYMS = {"training": "train", "val": "valid", "validation": "valid", "testing": "test"}
_WHOLE_NUMBER_WITH_POINT = re.compile(r"^(\d+)\.0$")
"""pandas writes the Series Number 3 as 3.0 if another row has none."""


def read_manifest(path: Path | str, *, need_labels: bool = True, scheme: str | None = None) -> list[Entry]:
    """Read the rows of a manifest.

    Args:
        path: A CSV file, a folder that holds `manifest.csv`, or the folder of a public data set.
        need_labels: Require that every row has labels or a mask, and that its files exist.
        scheme: The masks' numbering scheme, for the rows that name none.

    Returns:
        The rows in order, each with a unique case name and a patient.

    Raises:
        LabelError: The manifest cannot be read, or a row is invalid. The message gives the line.
        UsageError: `scheme` is unknown.
    """
    path = Path(path)
    scheme = scheme and parse_scheme(scheme)
    if path.is_dir():
        manifest_file = path / "manifest.csv"
        if not manifest_file.is_file():
            return _with_unique_names(read_public_dataset(path))
        path = manifest_file
    entries = []
    line_of_case: dict[str, int] = {}
    for row in read_table(path, ["image"]):
        try:
            entries.append(_parse_row(row, path.parent, scheme))
            if need_labels:
                _check_files(entries[-1])
            if row["case"] and line_of_case.setdefault(row["case"], row.line) != row.line:
                raise LabelError(f"The case {row['case']!r} is already on line {line_of_case[row['case']]}.")
        except (LabelError, UsageError, OSError) as error:
            raise LabelError(f"{path}, line {row.line}: {error}") from error
    if not entries:
        raise LabelError(f"{path} has no rows below its header.")
    return _with_unique_names(entries)


def _parse_row(row: Row, folder: Path, scheme: str | None) -> Entry:
    def resolve_path(cell: str) -> Path | None:
        return folder / cell.replace("\\", "/") if cell else None

    image = resolve_path(row["image"])
    if image is None:
        raise LabelError("The row has no image.")
    if "\0" in "".join(row.cells.values()):
        raise LabelError("The row is not text.")
    case, split = row["case"] or stem_of(image), row["split"].lower()
    modality = "MR" if row["modality"].upper() == "MRI" else row["modality"]
    return Entry(
        case,
        patient=row["patient"],
        image=image,
        modality=Modality(modality) if modality else None,
        split=_SPLIT_SYNONYMS.get(split, split) or None,
        labels=resolve_path(row["labels"] or row["label"]),
        mask=resolve_path(row["mask"]),
        source=row["source"] or None,
        licence=row["licence"] or row["license"] or None,
        labelled_by=row["labelled_by"] or None,
        series=_WHOLE_NUMBER_WITH_POINT.sub(r"\1", row["series"]) or None,
        scheme=parse_scheme(row["scheme"]) if row["scheme"] else scheme,
        line=row.line,
        is_named=bool(row["case"]),
        parts=resolve_path(row["parts"]),
        classes=resolve_path(row["classes"]),
        weight=_parse_weight(row["weight"]),
    )


def _parse_weight(cell: str) -> float:
    try:
        weight = float(cell or 1)
    except ValueError:
        weight = math.nan
    if not 0 < weight < math.inf:
        raise LabelError(f"The weight must be a number above 0, but is {cell!r}.")
    return weight


def _check_files(entry: Entry) -> None:
    if entry.labels is None and entry.mask is None:
        raise LabelError("The row has nothing in a column called labels or mask.")
    for path in (entry.image, entry.labels, entry.mask):
        if path and not path.exists():
            raise LabelError(f"{path} does not exist.")


def _with_unique_names(entries: list[Entry]) -> list[Entry]:
    """Prefix the folder to case names that several files share. Other rows do not affect the result.

    A case without a patient becomes a patient of its own.
    """
    counts = Counter(entry.case for entry in entries)
    taken = {entry.case for entry in entries if entry.is_named or counts[entry.case] == 1}
    ambiguous_folders = [entry.image.absolute().parent for entry in entries if counts[entry.case] > 1]
    root = Path(os.path.commonpath(ambiguous_folders)) if ambiguous_folders else Path()
    renamed = []
    for entry in entries:
        case = entry.case
        if counts[case] > 1 and not entry.is_named:
            folder = Path(os.path.relpath(entry.image.absolute().parent, root))
            case = free_name((folder / case).as_posix(), taken.__contains__)
            taken.add(case)
        renamed.append(replace(entry, case=case, patient=entry.patient or case))
    return renamed
