import csv
import json

import pytest

from spinemark.errors import OutputError, UsageError
from spinemark.evaluation import evaluate, folds
from spinemark.training import corpus
from spinemark.training.fitting import train
from tests.support.beads import bead_manifest, bead_scan, save_labels

pytestmark = pytest.mark.usefixtures("beads")


def cases_of(summary):
    return sorted(scan["case"] for scan in summary["scans"])


def test_the_default_is_valid_or_else_every_row(tmp_path):
    assert cases_of(evaluate(bead_manifest(tmp_path), method="beads")) == ["case2", "case3"]
    assert cases_of(evaluate(bead_manifest(tmp_path, ("", "")), method="beads")) == ["case0", "case1"]


def test_an_unknown_split_names_the_known_ones(tmp_path):
    with pytest.raises(UsageError, match="train, valid"):
        evaluate(bead_manifest(tmp_path), method="beads", split="tset")


def test_files_and_figures_per_source(tmp_path):
    manifest = bead_manifest(tmp_path, ("", ""), source=["A", "B"], case=["=good", "../bad"])
    centers = bead_scan()[1]
    save_labels({"T12": centers["L1"], "L1": centers["L2"]}, tmp_path / "case1.json")
    summary = evaluate(manifest, tmp_path / "out", method="beads")

    assert {name: row["identification_rate"] for name, row in summary["sources"].items()} == {"A": 1, "B": 0}
    assert json.loads((tmp_path / "out/summary.json").read_bytes())["overall"] == summary["overall"]
    assert len(list((tmp_path / "out").glob("*.png"))) == 2
    rows = list(csv.DictReader((tmp_path / "out/vertebrae.csv").read_text().splitlines()))
    assert rows[0]["case"] == "'=good"
    assert [(row["level"], row["identified"], row["called"]) for row in rows[6:9]] == [
        ("T12", "false", "L1"),
        ("L1", "false", "L2"),
        ("", "", "L2"),
    ]


def test_a_second_run_replaces_its_own_files_only(tmp_path):
    manifest, out = bead_manifest(tmp_path, ("train", "valid")), tmp_path / "out"
    evaluate(manifest, out, method="beads")
    (out / "case0.png").write_text("mine")
    with pytest.raises(OutputError, match=r"case0\.png"):
        evaluate(manifest, out, method="beads", split="train")
    (out / "case0.png").rename(out / "mine.png")
    evaluate(manifest, out, method="beads", split="train")
    assert sorted(path.name for path in out.glob("*.png")) == ["case0.png", "mine.png"]


def test_a_crash_counts_as_missed(tmp_path, beads, monkeypatch):
    monkeypatch.setattr(beads, "detect", lambda scan: 1 / 0)
    overall = evaluate(bead_manifest(tmp_path), method="beads")["overall"]
    assert (overall["vertebrae"], overall["identified"], overall["failed"]) == (12, 0, 2)


def test_the_message_of_a_crash_is_not_written(tmp_path, beads, monkeypatch):
    monkeypatch.setattr(beads, "detect", lambda scan: int("Secret^Name"))
    evaluate(bead_manifest(tmp_path), tmp_path / "out", method="beads")
    written = (tmp_path / "out/summary.json").read_text()
    assert "Unexpected ValueError" in written
    assert "Secret" not in written


def test_scoring_training_patients_logs_a_warning(tmp_path, caplog):
    manifest = bead_manifest(tmp_path)
    train("beads", manifest, tmp_path / "m.npz")
    evaluate(manifest, model=tmp_path / "m.npz")
    assert not caplog.text
    evaluate(manifest, model=tmp_path / "m.npz", split="train")
    assert "trained on 2 of these patients" in caplog.text


@pytest.mark.parametrize("seed", range(3))
def test_two_folds_share_no_patient_and_open_no_test_row(tmp_path, beads, seed):
    splits = ("train", "train", "train", "valid", "test")
    manifest = bead_manifest(tmp_path, splits, patient=["a", "a", "b", "c", "d"])
    (tmp_path / "case4.nii").unlink()
    summary = evaluate(manifest, method="beads", two_fold=True, seed=seed)
    first, second = beads.fitted
    assert sorted(first + second) == ["case0", "case1", "case2", "case3"]
    assert ("case0" in first) == ("case1" in first)
    assert [scan["case"] for scan in summary["scans"]] == second + first
    with pytest.raises(UsageError, match="test"):
        evaluate(manifest, method="beads", two_fold=True, split="test")


@pytest.mark.parametrize("learns_from_diseases", [True, False])
def test_two_folds_get_bone_masks_as_train_does(tmp_path, monkeypatch, learns_from_diseases):
    masked = []
    monkeypatch.setattr(folds, "LEARN_FROM_DISEASES", ("beads",) if learns_from_diseases else ())
    monkeypatch.setattr(corpus, "with_bone_masks", lambda case: masked.append(case.name) or case)
    evaluate(bead_manifest(tmp_path), method="beads", two_fold=True)
    assert sorted(masked) == [f"case{n}" for n in range(4) if learns_from_diseases]
