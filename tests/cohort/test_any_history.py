"""After any mix of edits, decisions, renames and reruns, a cohort's files are those of a fresh run."""

import csv
import json
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import spinemark
from tests.support.beads import bead_scan, save_scan

NAMES = ("a.nii", "b.nii", "c.nii")
SCANS = (1, 2)
OPTIONS = {"method": "beads", "formats": "json,csv,slices,slicer,verse,labelmap", "extract": "T12|L3"}
EDITS = ("shift up", "shift down", "move", "remove", "accept", "reject", "reset")


def keywords_for(edit, spine):
    """`renumber`'s keywords for an edit of this result."""
    level = spine.levels[2]
    region, number = level[0], int(level[1:])
    x, y, z = spine[level].center
    return {
        "shift up": {"changes": {level: f"{region}{max(number - 1, 1)}"}},
        "shift down": {"changes": {level: f"{region}{min(number + 1, 4)}"}},
        "move": {"move": {level: (x, y + 1, z + 3)}},
        "remove": {"remove": spine.levels[0]} if len(spine) > 4 else {"accept": True},
        "accept": {"accept": True},
        "reject": {"reject": "Motion"},
        "reset": {"reset": True},
    }[edit]


def rows_of(folder, name):
    with (folder / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def outputs_of(folder):
    """Each scan's files and table rows by its name, without what names their stem or their input's path."""
    outputs = {}
    for row in rows_of(folder, "scans.csv"):
        stem = row["result"].removesuffix(".json")
        result = json.loads((folder / row["result"]).read_bytes())
        on_disk = {path.name.removeprefix(stem) for path in folder.glob(f"{stem}[._]*")}
        suffixes = {suffix for suffix in on_disk if "_spinemark" not in suffix} - {".json"}
        assert suffixes == result["files"].keys()
        tables = [row, *(each for each in rows_of(folder, "vertebrae.csv") if each["scan"] == row["scan"])]
        cells = [
            {key: bool(value) if key.endswith("_file") else value for key, value in each.items()}
            | {"result": "", "notes": ""}
            for each in tables
        ]
        files = {suffix: (folder / f"{stem}{suffix}").read_bytes() for suffix in suffixes}
        outputs[row["scan"]] = (result | {"origin": "", "checksum": ""}, files, cells)
    return outputs


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.source, self.output = self.root / "in", self.root / "out"
        self.names = dict(zip(SCANS, NAMES, strict=False))
        self.fresh_outputs = {}
        self.edits = {scan: [] for scan in SCANS}
        for scan, name in self.names.items():
            save_scan(bead_scan(seed=scan)[0], self.source / name)
        self.rerun()

    def teardown(self):
        shutil.rmtree(self.root)

    def result_of(self, scan):
        results = {row["scan"]: row["result"] for row in rows_of(self.output, "scans.csv")}
        return self.output / results[self.names_when_run[scan]]

    @rule()
    def rerun(self):
        spinemark.run_batch(self.source, self.output, **OPTIONS)
        self.names_when_run, self.needs_rerun = dict(self.names), False

    @rule(scan=st.sampled_from(SCANS), edit=st.sampled_from(EDITS))
    def renumber(self, scan, edit):
        keywords = keywords_for(edit, spinemark.load_result(self.result_of(scan)))
        spinemark.renumber_file(self.result_of(scan), **keywords)
        self.edits[scan].append(keywords)

    @rule(scan=st.sampled_from(SCANS), kind=st.sampled_from(["accept", "reject"]), times=st.integers(1, 2))
    def apply_decisions_file(self, scan, kind, times):
        (path := self.root / "decisions.csv").write_text(
            f"result,decision,reason\n{self.result_of(scan).name},{kind},Blurred"
        )
        applied = [spinemark.apply_decisions(self.output, path) for _ in range(times)]
        assert [(each.changed, each.problems) for each in applied[1:]] == [(0, ())] * (times - 1)
        if applied[0].changed:
            self.edits[scan].append({"accept": True} if kind == "accept" else {"reject": "Blurred"})

    @rule(order=st.permutations(NAMES), then_rerun=st.booleans())
    def rename_or_swap_inputs(self, order, then_rerun):
        for scan, name in self.names.items():
            (self.source / name).rename(self.root / str(scan))
        self.names = dict(zip(SCANS, order, strict=False))
        for scan, name in self.names.items():
            (self.root / str(scan)).rename(self.source / name)
        if then_rerun:
            self.rerun()

    @precondition(lambda self: self.names == self.names_when_run)
    @rule(scan=st.sampled_from(SCANS))
    def delete_a_file_and_rerun(self, scan):
        self.result_of(scan).with_suffix(".csv").unlink()
        self.rerun()

    @invariant()
    def the_outputs_are_those_of_a_fresh_run(self):
        if self.names != self.names_when_run:
            self.needs_rerun = True  # An edit that is made now cannot find its scan.
            return
        if self.needs_rerun:
            self.rerun()
        history = repr((self.names, self.edits))
        if history not in self.fresh_outputs:
            self.fresh_outputs[history] = self.run_afresh()
        assert outputs_of(self.output) == self.fresh_outputs[history]

    def run_afresh(self):
        fresh = Path(tempfile.mkdtemp(dir=self.root))
        spinemark.run_batch(self.source, fresh, **OPTIONS)
        for scan, name in self.names.items():
            for keywords in self.edits[scan]:
                spinemark.renumber_file(fresh / name.replace(".nii", ".json"), **keywords)
        return outputs_of(fresh)


def test_every_output_equals_that_of_a_fresh_run_with_the_same_decisions(cohort):
    run_state_machine_as_test(History, settings=settings(max_examples=6, stateful_step_count=8))
