"""What Windows does to an output folder, simulated."""

import errno
import re
from pathlib import Path

import pytest

from spinemark import write_outputs
from spinemark.cohort.batch import run_batch
from spinemark.cohort.correcting import renumber_file
from spinemark.core.file_names import claim_name, file_stem
from spinemark.core.files import PARTIAL_PREFIX
from spinemark.errors import OutputError
from spinemark.storage import store
from tests.support.spines import column_scan, spine_on


@pytest.fixture
def held_open(monkeypatch):
    """The names of the files that are open in a spreadsheet. Nothing can take their place, or a device's."""
    names, rename = set(), Path.replace

    def replace(old, new):
        if new.name in names or re.match(r"(con|nul)\.", new.name, re.IGNORECASE):
            raise PermissionError(errno.EACCES, "Access is denied")
        return rename(old, new)

    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(store, "_IS_WINDOWS", True)
    return names


def leftovers(folder):
    return [*folder.rglob(f"{PARTIAL_PREFIX}*"), *folder.glob(".spinemark/pending/*")]


def test_work_goes_on_while_a_table_is_open_and_the_table_follows(cohort, held_open, caplog):
    cohort.add("a.nii", "b.nii").run()
    before = cohort.table()
    held_open.add("scans.csv")
    renumber_file(cohort.output / "a.json", reject="Motion")
    cohort.add("c.nii").run()
    renumber_file(cohort.output / "b.json", reject="Motion")
    assert "scans.csv cannot be replaced" in caplog.text
    assert cohort.table() == before
    assert {row["scan"] for row in cohort.table("vertebrae.csv") if row["level"]} == {"c.nii"}

    held_open.clear()
    with store.Store.open(cohort.output):
        assert cohort.column("status") == {"a.nii": "rejected", "b.nii": "rejected", "c.nii": "ok"}
    assert cohort.run().processed == 0
    assert not leftovers(cohort.output)


def test_a_change_that_is_undone_while_the_table_is_open_never_reaches_it(cohort, held_open):
    cohort.add("a.nii").run()
    held_open.add("scans.csv")
    renumber_file(cohort.output / "a.json", reject="Motion")
    renumber_file(cohort.output / "a.json", reset=True)
    held_open.clear()
    with store.Store.open(cohort.output):
        assert cohort.column("status") == {"a.nii": "ok"}


def test_a_results_own_table_follows_too_but_a_table_saved_by_the_user_is_kept(cohort, held_open):
    cohort.add("a.nii").run(formats="csv")
    held_open |= {"a.csv", "scans.csv"}
    renumber_file(cohort.output / "a.json", {"L1": "T12"})
    (cohort.output / "scans.csv").write_text("my notes")
    held_open.clear()
    with pytest.raises(OutputError, match="has been edited"):
        cohort.run(formats="csv")
    assert cohort.table("a.csv")[0]["level"] == "T12"
    assert (cohort.output / "scans.csv").read_text() == "my notes"


def test_a_case_called_con_or_nul_gets_another_stem(cohort, held_open):
    cohort.add("a.nii", "b.nii")
    (cohort.source / "cases.csv").write_text("case,image\nCON,a.nii\nnul.2,b.nii\n")
    run_batch(cohort.source / "cases.csv", cohort.output, method="beads")
    assert cohort.column("result") == {"CON": "CON_.json", "nul.2": "nul_.2.json"}
    assert (claim_name("aux/Com1", set()), file_stem("CONTROL")) == ("aux_/Com1_", "CONTROL")


def test_such_a_stem_from_python_is_refused_and_costs_no_later_call(tmp_path, held_open):
    scan = column_scan()
    with pytest.raises(OutputError, match="Windows reserves"):
        write_outputs(spine_on(scan), scan, tmp_path, "NUL", "json")
    assert write_outputs(spine_on(scan), scan, tmp_path, "a", "json").paths == (tmp_path / "a.json",)
    assert not leftovers(tmp_path)
