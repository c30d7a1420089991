import hashlib
import importlib.util
from pathlib import Path

import pytest

from spinemark.core.scan import Modality
from spinemark.errors import ModelError, OutputError, ScanError, UsageError
from spinemark.networks.model_file import Model
from spinemark.networks.roles import ModelKind
from spinemark.reading.manifest import read_manifest
from spinemark.training import calibration, corpus
from spinemark.training.fitting import train
from spinemark.training.holdout import calibrate_file
from tests.support.beads import bead_manifest


@pytest.fixture(autouse=True)
def few_trials(monkeypatch):
    """These tests are about which scans calibration uses. That of the command runs the usual number."""
    monkeypatch.setattr(calibration, "MIN_TRIALS", 20)


@pytest.fixture
def manifest(tmp_path, beads):
    return bead_manifest(
        tmp_path,
        ("train", "train", "valid", "test"),
        source=["A|B", "C", "C", "D"],
        licence=["CC BY 4.0*", "terms not confirmed", "", ""],
        labelled_by=["model", "people", "", ""],
    )


def test_only_train_rows_are_opened(manifest, beads, tmp_path):
    for name in ("case2.nii", "case2.json", "case3.nii", "case3.json"):
        (tmp_path / name).unlink()
    train("beads", manifest, tmp_path / "m.npz")
    assert beads.fitted == [["case0", "case1"]]


def test_without_splits_all_rows_are_used(beads, tmp_path):
    train("beads", bead_manifest(tmp_path, ("", "", "")), tmp_path / "m.npz")
    assert beads.fitted == [["case0", "case1", "case2"]]


def test_rows_of_the_other_modality_are_left_out(beads, tmp_path):
    manifest = bead_manifest(tmp_path, ("train",) * 2, modality=["MR", "CT"])
    train("beads", manifest, tmp_path / "m.npz")
    assert beads.fitted == [["case1"]]
    with pytest.raises(UsageError, match="--modality"):
        corpus.Corpus(read_manifest(manifest), None)


def test_scans_beyond_the_memory_budget_are_read_again(manifest, monkeypatch):
    rows = read_manifest(manifest)
    monkeypatch.setattr(corpus, "MAX_CACHED_BYTES", corpus.Corpus(rows, None)[0].scan.voxels.nbytes)
    cases = corpus.Corpus(rows, None)
    assert cases[0] is cases[0]
    assert cases[1] is not cases[1]
    assert [case.name for case in cases[1:]] == ["case1", "case2", "case3"]


def test_the_card_credits_the_data_and_names_neither_folders_nor_patients(manifest, tmp_path):
    model = train("beads", manifest, tmp_path / "m.npz", seed=7, credit=["Smith et al."])
    card = (tmp_path / "m.md").read_text()
    for fact in (
        "A\\|B",
        "model-labelled",
        "terms not confirmed",
        "not checked",
        "--seed 7",
        "Smith",
        "beads: 2",
    ):
        assert fact in card
    assert model.digest in card
    assert str(tmp_path.parent) not in card + str(model.card)
    assert "patient0" not in card + str(model.card)
    assert hashlib.sha256(b"patient0").hexdigest()[:8] not in str(model.card)


def test_a_single_string_is_one_line_of_credit(manifest, tmp_path):
    card = train("beads", manifest, tmp_path / "m.npz", credit="Smith et al.").card
    assert card["credit"] == ["Smith et al."]
    assert card["commands"][0].endswith(" --credit 'Smith et al.'")


def test_a_card_does_not_depend_on_patient_ids(beads, tmp_path):
    first, second = (
        train("beads", bead_manifest(tmp_path / name, ("", ""), patient=[name, "c"]), tmp_path / "m.npz").card
        for name in "ab"
    )
    assert first | {"training": None} == second | {"training": None}


@pytest.mark.parametrize("name", ["m.npz", "m.md", "m.npz.checkpoint/mine.txt"])
def test_a_foreign_file_is_kept_and_nothing_is_trained(manifest, beads, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(OutputError):
        train("beads", manifest, tmp_path / "m.npz")
    assert ((tmp_path / name).read_text(), beads.fitted) == ("mine", [])


def test_a_bad_row_is_named_before_training(manifest, beads, tmp_path):
    (tmp_path / "case1.nii").write_text("damaged")
    with pytest.raises(ScanError, match="Case case1"):
        train("beads", manifest, tmp_path / "m.npz")
    assert not beads.fitted


def test_a_stopped_run_resumes_only_with_the_same_options(manifest, beads, tmp_path, monkeypatch):
    def stopped(cases, options):
        (options.checkpoints / "step").touch()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(beads, "fit", stopped)
        train("beads", manifest, tmp_path / "m.npz")
    with pytest.raises(OutputError, match="other data or options"):
        train("beads", manifest, tmp_path / "m.npz", seed=1)
    assert train("beads", manifest, tmp_path / "m.npz").card["training"]["resumed"]
    assert not (tmp_path / "m.npz.checkpoint").exists()


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("hog", {"modality": "ct"}),
        ("forest", {"fine_tune": True}),
        ("forest", {"effort": 0}),
        ("forest", {"leave_out": "4/3"}),
        ("magic", {}),
    ],
)
def test_invalid_options_are_refused(method, options, tmp_path):
    with pytest.raises(UsageError):
        train(method, tmp_path / "absent.csv", tmp_path / "m.npz", **options)


def test_without_torch_the_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ModelError, match=r"spinemark\[train\]"):
        train("net", tmp_path / "absent.csv", tmp_path / "m.npz")


def test_fine_tuning_inherits_patients_and_licences_but_not_calibration(manifest, tmp_path, monkeypatch):
    pytest.importorskip("torch", reason="needs the train extra")
    fresh = Model("net", Modality.CT, {}, calibration={"old": 1})
    monkeypatch.setattr(ModelKind, "fit", lambda self, cases, options: options.start_from or fresh)
    first = train("net", manifest, tmp_path / "first.npz")
    others = bead_manifest(tmp_path / "others", ("valid", "valid", "train"), source=["mine"] * 3)
    second = train("net", others, tmp_path / "second.npz", start_from=tmp_path / "first.npz")
    assert second.card["training"]["started_from"] == first.digest
    assert set(second.card["scans"]) > set(first.card["scans"])
    assert {row["source"] for row in second.card["data"]} == {"mine", "A|B", "C"}
    assert second.calibration is None


def test_calibration_refuses_training_patients(manifest, tmp_path):
    train("beads", manifest, tmp_path / "m.npz")
    with pytest.raises(UsageError, match="trained on 2 of these patients"):
        calibrate_file(tmp_path / "m.npz", manifest, split="train")


def test_calibration_refuses_another_scan_of_a_training_patient(beads, tmp_path):
    manifest = bead_manifest(tmp_path, ("train", "valid"), patient=["a", "a"])
    train("beads", manifest, tmp_path / "m.npz")
    with pytest.raises(UsageError, match="trained on 1 of these patients"):
        calibrate_file(tmp_path / "m.npz", manifest)


def test_calibration_leaves_out_a_copy_of_a_training_scan(beads, tmp_path, caplog):
    manifest = bead_manifest(tmp_path, ("train", *["valid"] * 11))
    for suffix in ("nii", "json"):
        (tmp_path / f"case1.{suffix}").write_bytes((tmp_path / f"case0.{suffix}").read_bytes())
    train("beads", manifest, tmp_path / "m.npz")
    assert calibrate_file(tmp_path / "m.npz", manifest, effort=0.001).card["figures"][0]["scans"] == 10
    assert "trained on their scans: patient1." in caplog.text


def test_cross_validation_models_add_their_held_out_patients(beads, tmp_path):
    manifest = bead_manifest(tmp_path, ("valid", "valid", *["train"] * 8))
    train("beads", manifest, tmp_path / "m.npz")
    twins = [tmp_path / "1.npz", tmp_path / "2.npz"]
    for fold, twin in enumerate(twins, 1):
        train("beads", manifest, twin, leave_out=f"{fold}/2")
    assert sorted(beads.fitted[1] + beads.fitted[2]) == beads.fitted[0]
    with pytest.raises(ModelError, match=r"too few patients.*not 6"):
        calibrate_file(tmp_path / "m.npz", manifest, twins=twins[:1], effort=0.001)
    with pytest.raises(UsageError, match="not a cross-validation model"):
        calibrate_file(tmp_path / "m.npz", manifest, twins=[tmp_path / "m.npz"])
    commands = calibrate_file(tmp_path / "m.npz", manifest, twins=twins, effort=0.001).card["commands"]
    assert ["--leave-out 2/2" in commands[2], "--twin 1.npz --twin 2.npz" in commands[3]] == [True, True]


def test_a_card_gives_only_the_calibration_that_is_in_force(beads, tmp_path):
    manifest = bead_manifest(tmp_path, (*["valid"] * 8, *["train"] * 4))
    (training,) = train("beads", manifest, tmp_path / "m.npz").card["commands"]
    for fold in (1, 2):
        twin = tmp_path / f"{fold}.npz"
        (twin_training,) = train("beads", manifest, twin, leave_out=f"{fold}/2").card["commands"]
        commands = calibrate_file(tmp_path / "m.npz", manifest, twins=twin, effort=0.001).card["commands"]
        assert commands[:-1] == [training, twin_training] and commands[-1].endswith(f"--twin {fold}.npz")


def test_a_given_threshold_is_in_force_and_on_the_card(beads, tmp_path):
    manifest = bead_manifest(tmp_path, (*["valid"] * 10, *["train"] * 2))
    train("beads", manifest, tmp_path / "m.npz")
    with pytest.raises(UsageError, match=r"from 0\.95 to 1"):
        calibrate_file(tmp_path / "m.npz", manifest, threshold=0.5)
    model = calibrate_file(tmp_path / "m.npz", manifest, effort=0.001, threshold=0.975)
    assert model.calibration["threshold"] == 0.975
    assert model.card["commands"][-1].endswith("--threshold 0.975")


def test_a_model_of_all_patients_is_calibrated_and_scored_by_cross_validation(beads, tmp_path):
    manifest = bead_manifest(tmp_path, ("test", *["valid"] * 3, *["train"] * 7))
    (tmp_path / "case0.nii").unlink()
    train("beads", manifest, tmp_path / "m.npz", with_valid=True)
    twins = [tmp_path / "1.npz", tmp_path / "2.npz"]
    for fold, twin in enumerate(twins, 1):
        train("beads", manifest, twin, with_valid=True, leave_out=f"{fold}/2")
    assert sorted(beads.fitted[1] + beads.fitted[2]) == sorted(beads.fitted[0])
    assert set(beads.fitted[0]) == {f"case{n}" for n in range(1, 11)}
    with pytest.raises(UsageError, match="--twin"):
        calibrate_file(tmp_path / "m.npz", manifest)
    model = calibrate_file(tmp_path / "m.npz", manifest, twins=twins, effort=0.001)
    assert model.calibration
    assert "--with-valid" in model.card["commands"][0]
    assert model.card["figures"][0]["scans"] == 10
    assert "scored by a cross-validation model" in (tmp_path / "m.md").read_text()


@pytest.mark.parametrize("as_type", [str, Path])
def test_a_single_path_is_one_cross_validation_model(beads, tmp_path, as_type):
    manifest = bead_manifest(tmp_path, (*["valid"] * 8, *["train"] * 4))
    train("beads", manifest, tmp_path / "m.npz")
    train("beads", manifest, tmp_path / "fold.npz", leave_out="1/2")
    model = calibrate_file(tmp_path / "m.npz", manifest, twins=as_type(tmp_path / "fold.npz"), effort=0.001)
    assert model.card["commands"][-1].endswith(" --twin fold.npz")


def test_calibration_adds_figures_and_can_write_to_another_file(beads, tmp_path):
    manifest = bead_manifest(tmp_path, ("train", *["valid"] * 10))
    before = train("beads", manifest, tmp_path / "m.npz")
    after = calibrate_file(tmp_path / "m.npz", manifest, tmp_path / "sure.npz", effort=0.001)
    assert Model.load(tmp_path / "m.npz").digest == before.digest
    assert after.calibration
    assert "60/60 (100.0%)" in (tmp_path / "sure.md").read_text()
