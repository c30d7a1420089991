"""Writing an evaluation's files."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from spinemark.cases import Case
from spinemark.core.anatomy import region
from spinemark.core.file_names import claim_name, file_stem
from spinemark.core.spine import Spine
from spinemark.evaluation.outcomes import Outcome
from spinemark.storage.listing import Listing
from spinemark.storage.store import Store
from spinemark.writing.picture import draw
from spinemark.writing.tables import encode_table

SUMMARY, TABLE = "summary.json", "vertebrae.csv"
_COLUMNS = (
    *("case", "patient", "source", "status"),
    *("level", "region", "labelled", "identified", "error_mm", "called"),
)


class Report:
    """The summary, the table of vertebrae and a picture of each case, in one output folder.

    Args:
        store: The open output folder.
        cases: The names of all cases that will be scored.

    Raises:
        OutputError: One of the file names is taken by a file that spinemark did not write.
    """

    def __init__(self, store: Store, cases: Sequence[str]) -> None:
        self._listing = Listing(store, "evaluate")
        taken: set[str] = set()
        self._pictures = {case: f"{claim_name(file_stem(case), taken)}.png" for case in cases}
        self._listing.check([SUMMARY, TABLE, *self._pictures.values()])
        self._drawn: list[str] = []

    def add_picture(self, case: Case, spine: Spine) -> None:
        """Write a picture of a case's result, with its labels marked."""
        name, content = self._pictures[case.name], io.BytesIO()
        draw(spine, case.scan, case.labels).save(content, "PNG", compress_level=1)
        self._listing.write({name: content.getvalue()})
        self._drawn.append(name)

    def finish(self, outcomes: Sequence[Outcome], summary: Mapping[str, Any]) -> None:
        """Write the table and the summary, and delete what is left of an earlier evaluation."""
        table = encode_table(_COLUMNS, (row for outcome in outcomes for row in _rows(outcome)))
        self._listing.supersede({TABLE: table, SUMMARY: encode_summary(summary)}, keep=self._drawn)


def encode_summary(summary: Mapping[str, Any]) -> bytes:
    """The content of `summary.json`."""
    return f"{json.dumps(summary, indent=2)}\n".encode()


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
    for name in score.extra:
        yield {**scan, "labelled": False, "called": name}
