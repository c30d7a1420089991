"""An update reads only the results that have changed, and writes what a full rebuild would."""

import os
import shutil
from dataclasses import replace

import pytest

from spinemark.cohort.batch import run_audit
from spinemark.cohort.correcting import renumber_file
from spinemark.cohort.review import overview
from spinemark.cohort.review.row_index import INDEX
from spinemark.cohort.running.journal import Journal, Record
from spinemark.storage.store import Store
from tests.support import dicom
from tests.support.beads import bead_manifest, bead_scan


@pytest.fixture
def rebuilt(monkeypatch):
    """The names of the scans whose rows are made."""
    names, scan_row = [], overview.scan_row
    monkeypatch.setattr(overview, "scan_row", lambda *given: names.append(given[0].name) or scan_row(*given))
    return names


def assert_as_after_a_full_rebuild(cohort):
    before = cohort.files()
    with Store.open(cohort.output) as store:
        overview.write_overview(Journal(store))
    assert cohort.files() == before


def test_each_change_costs_its_own_row_and_gives_what_a_full_rebuild_does(cohort, rebuilt):
    cohort.add("a.nii", "b é.nii", "c.nii").add("air.nii", levels=())
    (cohort.source / "bad.nii").write_text("no scan")
    cohort.run(extract="L3")
    folder, index = cohort.output, cohort.output / INDEX
    every, result = list(cohort.column("scan")), folder / "c.json"
    steps = [
        (lambda: renumber_file(folder / "b é.json", {"L1": "T12"}), ["b é.nii"]),
        (lambda: renumber_file(folder / "a.json", reject="Line one,\nline two"), ["a.nii"]),
        ((folder / "c_L3.nii.gz").unlink, ["c.nii"]),
        (lambda: result.write_text(result.read_text().replace('"L1"', '"T12"')), ["c.nii"]),
        ((folder / "c.png").unlink, ["c.nii"]),
        (result.unlink, ["c.nii"]),
        (lambda: None, []),
        (index.unlink, every),
        (lambda: index.write_bytes(index.read_bytes()[:-1] + b"\x07"), every),
        (lambda: index.write_bytes(b"\xff\n"), every),
        ((folder / "vertebrae.csv").unlink, every),
    ]
    for change, expected in steps:
        rebuilt.clear()
        change()
        overview.refresh_overview(folder)
        assert rebuilt == expected
        assert_as_after_a_full_rebuild(cohort)


def test_an_index_from_before_the_tables_and_lost_pictures_do_no_harm(cohort):
    cohort.add("a.nii", "b.nii").run()
    old_index = (cohort.output / INDEX).read_bytes()
    renumber_file(cohort.output / "a.json", reject="Motion")
    (cohort.output / INDEX).write_bytes(old_index)  # As after a kill between the tables and the index.
    overview.refresh_overview(cohort.output)
    assert_as_after_a_full_rebuild(cohort)
    next(cohort.output.glob(".spinemark/backdrops/*")).unlink()
    overview.refresh_overview(cohort.output)
    assert_as_after_a_full_rebuild(cohort)


def test_a_row_follows_a_change_in_what_it_duplicates(cohort):
    shutil.copy(cohort.add("a.nii").source / "a.nii", cohort.source / "b.nii")
    cohort.run()
    assert cohort.column("duplicate_of")["b.nii"] == "a.nii"
    with overview.open_cohort(cohort.output) as journal:
        journal.add(replace(journal.records["a"], state="gone"))
    assert cohort.column("duplicate_of") == {"b.nii": ""}
    assert_as_after_a_full_rebuild(cohort)


def test_an_audits_table_is_sorted_anew(cohort, rebuilt):
    run_audit(bead_manifest(cohort.source, ["valid"] * 3), cohort.output, method="beads")
    rebuilt.clear()
    renumber_file(cohort.output / "case1.json", {"L1": "T12"}, accept=True)
    assert (rebuilt, cohort.table("audit.csv")[0]["scan"]) == (["case1"], "case1")
    assert_as_after_a_full_rebuild(cohort)


def test_the_index_holds_no_id_even_while_they_are_kept(cohort):
    dicom.save(dicom.series_of(bead_scan(("L5", "S1"))[0]), cohort.source / "p1")
    cohort.add("a.nii").run(keep_ids=True)
    renumber_file(cohort.output / "a.json", reject="Motion")
    assert cohort.column("patient_id")["p1"] == "ID-7431"
    assert b"ID-7431" not in (cohort.output / INDEX).read_bytes()
    assert_as_after_a_full_rebuild(cohort)


def test_a_journal_that_is_read_on_from_an_earlier_one_has_the_same_records(tmp_path):
    with Store.open(tmp_path) as store:
        earlier = Journal(store)
        earlier.restart([Record("a", "a"), Record(os.fsdecode(b"\xff"), "b")])
        other = Journal(store)
        for change in (
            lambda: other.add(Record("a", "a", "done")),
            lambda: other.restart([Record("c", "c")]),
        ):
            change()
            earlier = Journal(store, earlier)
            assert (earlier.identity, earlier.records) == (other.identity, other.records)
            assert list(earlier.records.values()) == Journal.records_in(tmp_path)
