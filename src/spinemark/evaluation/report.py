"""An evaluation's files. `summary.json` lists them, so that a later run replaces only its own."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from spinemark.anatomy import region
from spinemark.cases import Case
from spinemark.errors import LabelError, OutputError
from spinemark.evaluation.outcomes import Outcome
from spinemark.files import whole_file
from spinemark.reading.documents import read_json
from spinemark.spine import Spine
from spinemark.writing.picture import draw
from spinemark.writing.tables import write_table

SUMMARY, TABLE = "summary.json", "vertebrae.csv"
_FILES = "spinemark_evaluation_files"
_COLUMNS = (
    "case",
    "patient",
    "source",
    "status",
    "level",
    "region",
    "labelled",
    "identified",
    "error_mm",
    "called",
)


class Report:
    """Claims its files' names in `folder` at once, and refuses if any is somebody else's."""

    def __init__(self, folder: Path, cases: Sequence[str]) -> None:
        self._folder = folder
        self._pictures = dict(zip(cases, _picture_names(cases), strict=True))
        self._written = {SUMMARY, TABLE}
        earlier = self._earlier_summary()
        self._earlier = set(earlier.get(_FILES, ()))
        planned = [SUMMARY, TABLE, *self._pictures.values()]
        for name in planned:
            if name not in self._earlier and os.path.lexists(folder / name):
                raise OutputError(f"{folder / name} is not from an evaluation. Choose another folder.")
        self._write_summary(earlier, {*planned, *self._earlier})

    def add_picture(self, case: Case, spine: Spine) -> None:
        name = self._pictures[case.name]
        with whole_file(self._folder / name) as partial:
            draw(spine, case.scan, case.labels).save(partial, "PNG", compress_level=1)
        self._written.add(name)

    def finish(self, outcomes: Sequence[Outcome], summary: Mapping[str, Any]) -> None:
        write_table(self._folder / TABLE, _COLUMNS, (row for outcome in outcomes for row in _rows(outcome)))
        for picture in self._folder.glob("*.png"):
            if picture.name in self._earlier - self._written:
                picture.unlink()
        self._write_summary(summary, self._written)

    def _earlier_summary(self) -> dict[str, Any]:
        try:
            summary = read_json(self._folder / SUMMARY)
        except LabelError:
            return {}
        files = summary.get(_FILES) if isinstance(summary, dict) else None
        return summary if isinstance(files, list) and all(isinstance(name, str) for name in files) else {}

    def _write_summary(self, summary: Mapping[str, Any], files: set[str]) -> None:
        with whole_file(self._folder / SUMMARY) as partial:
            partial.write_text(
                json.dumps({**summary, _FILES: sorted(files)}, indent=2) + "\n", encoding="utf-8"
            )


def _picture_names(cases: Sequence[str]) -> Iterator[str]:
    """File names that stay in the folder, and differ even where letter case does not count."""
    taken = set()
    for case in cases:
        stem = re.sub(r"[^\w.-]|^\.", "_", case)[:60]
        while stem.casefold() in taken:
            stem += "_"
        taken.add(stem.casefold())
        yield f"{stem}.png"


def _rows(outcome: Outcome) -> Iterator[dict[str, object]]:
    """A row for each labelled vertebra, and one for each extra prediction."""
    score = outcome.score
    scan = {"case": outcome.case, "patient": outcome.patient, "source": outcome.source}
    scan["status"] = score.status or "failed"
    for vertebra in score.vertebrae:
        yield {
            **scan,
            "level": vertebra.level,
            "region": region(vertebra.level),
            "labelled": True,
            "identified": vertebra.identified,
            "error_mm": None if vertebra.error_mm is None else round(vertebra.error_mm, 2),
            "called": vertebra.called,
        }
    for tag in score.extra:
        yield {**scan, "labelled": False, "called": tag}
