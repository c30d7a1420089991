import csv
import pickle
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pytest

from spinemark import save_result
from spinemark.cohort.batch import run_batch
from spinemark.cohort.review.overview import refresh_overview
from spinemark.cohort.workers import pool
from spinemark.core.scan import Modality
from spinemark.networks.model_file import Model
from spinemark.writing.result import load_result
from tests.support.beads import LUMBAR, bead_scan, beads, save_scan  # noqa: F401
from tests.support.candidates import CHAIN_ONLY


@dataclass
class Cohort:
    """A folder of scans for the stand-in method, and the batch's output folder."""

    source: Path
    output: Path
    added: int = 0

    def add(self, *names, levels=LUMBAR):
        for name in names:
            self.added += 1
            save_scan(bead_scan(levels, seed=self.added)[0], self.source / name)
        return self

    def run(self, **options):
        return run_batch(self.source, self.output, **{"method": "beads"} | options)

    def table(self, name="scans.csv"):
        with (self.output / name).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    def column(self, column):
        return {row["scan"]: row[column] for row in self.table()}

    def spine(self, result):
        return load_result(self.output / result)

    def wedge_without_grade(self, result, level):
        """Make one vertebra of a stored result low but not graded, and the others intact."""
        spine = self.spine(result)
        intact = {"height_front_mm": 27, "height_middle_mm": 26, "height_back_mm": 27, "deformity_grade": 0}
        wedged = intact | {"height_front_mm": 19, "deformity_grade": None}
        vertebrae = tuple(replace(v, measures=wedged if v.level == level else intact) for v in spine)
        save_result(replace(spine, vertebrae=vertebrae), self.output / result)
        refresh_overview(self.output)

    def files(self):
        return {path: path.read_bytes() for path in self.output.rglob("*") if path.is_file()}


@pytest.fixture
def cohort(tmp_path, monkeypatch, beads):  # noqa: F811
    """Its scans run in this process, which alone knows the stand-in method."""

    def run_here(function, items, **options):
        return ((item, function(pickle.loads(pickle.dumps(item)))) for item in items)

    Model("beads", Modality.CT, {}, calibration=asdict(CHAIN_ONLY)).save(beads.model_path)
    monkeypatch.setattr(pool, "run_calls", run_here)
    (tmp_path / "in").mkdir()
    return Cohort(tmp_path / "in", tmp_path / "out")
