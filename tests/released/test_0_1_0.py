"""What release 0.1.0 stored still opens. It made the archive from phantoms, with these commands:

spinemark locate scans/a.nii.gz scans/b.nii.gz -o results --format json,csv,slicer,verse,labelmap --extract L3
spinemark renumber results/b.json --set T12=T11
spinemark renumber results/b.json --set L3=L2
spinemark batch scans -o cohort
spinemark renumber cohort/a.json --set L4=L3
spinemark train hog manifest.csv -o hog.npz --effort 0.05

`decisions.csv` accepts both of the cohort's results, as its page wrote that.
"""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import spinemark
from spinemark.cli import run
from spinemark.networks.model_file import Model
from spinemark.training.card import write_model
from spinemark.writing.result import to_json

RESULTS = ["results/a.json", "results/b.json", "cohort/a.json", "cohort/b.json"]


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("0.1.0.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)


def table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.mark.parametrize("path", RESULTS)
def test_a_result_says_all_that_it_said_and_can_be_saved(path):
    old, spine = json.loads(Path(path).read_bytes()), spinemark.load_result(path)
    new = to_json(spine)
    for key in old.keys() - {"format", "seal", "evidence", "vertebrae", "scan"}:
        assert new[key] == old[key], key
    assert old["scan"].items() <= new["scan"].items()
    assert all(
        before.items() <= now.items() for before, now in zip(old["vertebrae"], new["vertebrae"], strict=True)
    )
    spinemark.save_result(spine, "new.json")
    assert spinemark.load_result("new.json") == spine
    again = spinemark.resolve(spine.observations, spine.edits)
    assert (again.levels, again.status, again.discs) == (spine.levels, spine.status, spine.discs)


def test_a_correction_goes_on_from_the_old_ones_and_reaches_the_sealed_files():
    before = spinemark.load_result("results/b.json")
    assert run(["renumber", "results/b.json", "--remove", before.tags[0]]) == 0
    assert spinemark.load_result("results/b.json").levels == before.levels[1:]
    assert [row["level"] for row in table("results/b.csv")] == list(before.levels[1:])
    assert run(["renumber", "results/b.json", "--reset"]) == 0
    assert spinemark.load_result("results/b.json").levels == spinemark.load_result("results/a.json").levels


REWORDED = {
    "The body is too slight to hold the region.": "The vertebral body is too small to measure.",
    "The edge of the image cuts the body.": "The edge of the field of view cuts the vertebral body.",
}


def test_a_reset_gives_back_an_uncorrected_result():
    first = spinemark.load_result("results/a.json")
    again = spinemark.renumber(spinemark.renumber(first, {"L4": "L3"}), reset=True)
    assert replace(again, vertebrae=(), counted_from=()) == replace(first, vertebrae=())
    for now, before in zip(again, first, strict=True):
        measures = {name: REWORDED.get(value, value) for name, value in before.measures.items()}
        assert replace(now, voxel=before.voxel) == replace(before, measures=measures)
        assert now.voxel == pytest.approx(before.voxel, abs=0.01)


def test_a_sealed_file_that_was_edited_is_kept():
    edited = Path("results/a.csv").read_text() + "mine"
    Path("results/a.csv").write_text(edited)
    assert run(["renumber", "results/a.json", "--set", "L4=L3"]) == 0
    assert Path("results/a.csv").read_text() == edited
    assert not Path("results/a_L3.nii.gz").exists()


def test_a_centre_moved_by_hand_is_measured_again():
    document = json.loads(Path("results/a.json").read_bytes())
    document["vertebrae"][4]["center"][2] += 7
    Path("results/a.json").write_text(json.dumps(document))
    spine = spinemark.load_result("results/a.json")
    assert spine["L3"].measures["trabecular_hu"] is None
    measured = spinemark.renumber(spine, scan="scans/a.nii.gz")
    assert measured["L3"].measures["slice_index"] == document["measures"]["L3"]["slice_index"] + 2


def test_locate_replaces_the_uncorrected_result_and_keeps_the_corrected_one():
    corrected = Path("results/b.json").read_bytes()
    assert run(["locate", "scans/a.nii.gz", "scans/b.nii.gz", "-o", "results", "--format", "json"]) == 0
    assert sorted(path.name for path in Path("results").glob("*spinemark*.json")) == ["b_spinemark.json"]
    assert "seal" not in table("results/a.csv")[0]
    assert Path("results/b.json").read_bytes() == corrected


def test_a_cohort_takes_its_decisions_and_keeps_its_corrections_through_a_rerun():
    levels = [row["levels"] for row in table("cohort/scans.csv")]
    applied = spinemark.apply_decisions("cohort", "decisions.csv")
    assert (applied.changed, applied.problems) == (2, ())
    assert levels[0].encode() in Path("cohort/a.png").read_bytes()
    rows = spinemark.run_batch("scans", "cohort", workers=1).scans
    assert [(row["levels"], row["result"], row["reviewed"]) for row in rows] == [
        (levels[0], "a.json", True),
        (levels[1], "b.json", True),
    ]


def test_a_model_runs_and_loses_its_digests_of_patients_when_it_is_saved():
    assert spinemark.locate(spinemark.mr_phantom(0, slices=3).scan, model="hog.npz").levels[-2:] == (
        "L5",
        "S1",
    )
    model = Model.load(Path("hog.npz"))
    assert model.card["patients"]
    assert "patients" not in write_model(model, Path("again.npz")).card
