"""The review page: one HTML file that holds its data, and shows the scans' reformats from beside it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np
from jinja2.filters import do_mark_safe
from jinja2.utils import htmlsafe_json_dumps

from spinemark.cohort.review.audits import severity_rank
from spinemark.cohort.review.rows import CohortResult, Row, least_probability
from spinemark.cohort.review.versions import revision_of
from spinemark.cohort.running.journal import Record
from spinemark.core.files import STATE, checksum, checksum_of
from spinemark.core.observations import Numbering
from spinemark.core.spine import Spine, Status, Vertebra
from spinemark.errors import LabelError
from spinemark.measures.fractures import possible_fractures
from spinemark.numbering.edit_requests import is_thin
from spinemark.numbering.graph import VARIANTS, numberings, whole_spines
from spinemark.storage.store import Store
from spinemark.writing.audits import StoredAudit
from spinemark.writing.extract_targets import extracts
from spinemark.writing.reformats import Reformats
from spinemark.writing.registry import AUDIT_PICTURE, CHECK_PICTURE, PICTURE, Output
from spinemark.writing.view_marks import SURE_PROBABILITY

PICTURES = f"{STATE}/backdrops"
SEPARATOR = b",\n"
"""Between two scans' entries."""
_SHOWN = (
    "scan",
    "status",
    "modality",
    "error",
    "notes",
    "result",
    "reviewed",
    "corrected",
    "least_probability",
)
_READ_AS = {"S1": "L6", "L1": "T13"}
"""What other readers call a transitional vertebra."""


class Page:
    """The page of one cohort: a frame around an entry for each scan."""

    def __init__(self, store: Store) -> None:
        self._store, self._folder = store, store.folder

    def entry(self, row: Row, result: CohortResult | None, audit: StoredAudit | None) -> tuple[bytes, str]:
        """A scan's entry, and the name of the picture that is written for it, if any.

        Args:
            row: Its row of `scans.csv`.
            result: Its result, if it has one.
            audit: Its audit, if it has one.
        """
        scan = {key: row[key] for key in _SHOWN if row.get(key) not in (None, "")}
        scan |= {"reasons": [row["reasons"]] if row.get("reasons") else [], "levels": [], "bodies": []}
        if result:
            scan |= _result_data(result.spine, result.record)
            scan |= {"picture": self._picture(result), "checks": list(_check_pictures(result))}
        if "verdict" in row:
            scan |= {
                "verdict": row["verdict"],
                "badness": severity_rank(row),
                "renumbered": row.get("renumbered"),
            }
        if audit:
            scan["findings"] = [audit.summary, *(finding.message for finding in audit.findings)]
            scan["theirs"] = [(point.level, point.center) for point in audit.labels.points]
        picture = scan["picture"]["file"] if scan.get("picture") else ""
        return htmlsafe_json_dumps(scan, separators=(",", ":")).encode(), picture

    def frame(self, identity: str) -> tuple[bytes, bytes]:
        """What comes before and after the entries. `identity` keeps a browser's cohorts apart."""
        cohort = {
            "identity": identity,
            "wholeSpines": whole_spines(),
            "variants": VARIANTS,
            "sure": SURE_PROBABILITY,
            "backdrops": PICTURES,
        }
        # Its angle brackets can come from nowhere else, since all other text is escaped.
        place = do_mark_safe("<entries>")
        page = _template().render(title=self._folder.resolve().name, cohort=cohort, scans=[place])
        head, _, tail = page.encode(errors="backslashreplace").partition(place.encode())
        return head, tail

    def stored_pictures(self) -> set[str]:
        """The names of the pictures that have been written for the page."""
        with suppress(FileNotFoundError):
            names = os.listdir(self._folder / PICTURES)  # noqa: PTH208 - there can be thousands.
            return {name for name in names if name.endswith(".jpg")}
        return set()

    def remove_pictures(self, names: set[str]) -> None:
        for name in names:
            (self._folder / PICTURES / name).unlink(missing_ok=True)

    def _picture(self, result: CohortResult) -> dict[str, Any] | None:
        """A page opened from disk cannot read the reformats inside a PNG, so it gets a copy."""
        for kind in (PICTURE, AUDIT_PICTURE):
            with suppress(LabelError):
                reformats = Reformats.read(result.files.path(kind.suffix))
                break
        else:
            return None
        # Named by its content, so that a browser never shows an old one from its cache.
        path = self._folder / PICTURES / f"{checksum(reformats.jpeg)[:20]}.jpg"
        if not path.exists():
            self._store.commit({path: reformats.jpeg})
        views = [
            [
                v.title,
                v.sides,
                v.left,
                v.width,
                round(v.px_per_mm, 4),
                *np.round([v.origin, v.right, v.down], 5).tolist(),
            ]
            for v in reformats.views
        ]
        grid = result.spine.scan.grid
        to_fractions = np.linalg.inv(grid.voxel_to_lps)[:3, :3] / np.reshape(grid.shape, (3, 1))
        to_fractions[is_thin(grid)] = 0
        return {
            "file": path.name,
            "size": reformats.size,
            "views": views,
            "middle": grid.corners_lps.mean(axis=0).round(2).tolist(),
            # From the middle, an offset times each of these axes runs from -0.5 to 0.5 within the scan.
            "axes": to_fractions.round(7).tolist(),
        }


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    return environment.get_template("review.html")


def _result_data(spine: Spine, record: Record) -> dict[str, Any]:
    found, revision = tuple(vertebra.level for vertebra in spine), revision_of(spine)
    choices = {found: None if spine.corrections else least_probability(spine)} if found else {}
    choices |= {other.levels: round(other.probability, 3) for other in spine.alternatives}
    choices |= {names: None for names in _transitional(spine, found) if names not in choices}
    last = record.last_decided(revision)
    low_levels = possible_fractures(spine)
    return {
        "reasons": spine.reasons,
        "version": revision,
        "applied": [each.stamp for each in record.decided],
        "follows": last and [last.version, last.stamp],
        "revertible": bool(record.revertible(revision, len(spine.edits))),
        "levels": found,
        "bodies": [_body_data(vertebra, vertebra.level in low_levels) for vertebra in spine],
        "probabilities": [round(vertebra.probability, 3) for vertebra in spine],
        "numberings": list(choices.items()),
    }


def _body_data(vertebra: Vertebra, is_possible_fracture: bool) -> dict[str, Any]:
    """`grade` is the one in force, and `reading` is there if a reader gave it."""
    measures = vertebra.measures
    reading = measures.deformity_grade if measures.grade_confirmed else None
    data = {
        "id": vertebra.id,
        "center": vertebra.center,
        "grade": measures.deformity_grade,
        "reading": reading,
        "possibleFracture": is_possible_fracture or None,
    }
    data["loss"] = measures.height_loss if measures.deformity_grade or measures.grade_confirmed else None
    return {key: value for key, value in data.items() if value is not None}


def _transitional(spine: Spine, found: Numbering) -> Iterator[Numbering]:
    """For a scan in doubt: the same names from the top, down to a sixth lumbar or a thirteenth thoracic."""
    stub = any(doubt.code == "stub_rib" for doubt in spine.doubts)
    for place, level in enumerate(found if spine.status is Status.REVIEW else ()):
        if level in _READ_AS and (stub or level == "S1"):
            start = (*found[:place], _READ_AS[level])
            yield from [names for names in numberings(len(found)) if names[: place + 1] == start][:1]


def _check_pictures(result: CohortResult) -> Iterator[tuple[str, str]]:
    """Each extract's levels, and the address of its check picture, which changes when the picture does."""
    for levels in extracts(result.spine, result.record.output_options):
        output = Output(CHECK_PICTURE, levels)
        if name := result.path_of(output):
            version = checksum_of(result.files.path(output.suffix)) or ""
            yield levels, f"{quote(name, errors='surrogateescape')}?{version[:8]}"
