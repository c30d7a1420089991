import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import nibabel
import pytest

from spinemark.cli import run
from spinemark.cohort.running import tasks
from spinemark.cohort.workers import pool
from spinemark.cohort.workers.isolation import CallLost
from spinemark.core.files import PARTIAL_PREFIX
from spinemark.errors import OutputError, ScanError, UsageError
from spinemark.networks.model_file import Model
from spinemark.storage.store import Store
from tests.support import dicom

FOUND, SHIFTED = "L1 L2 L3 L4 L5 S1", "T12 L1 L2 L3 L4 L5"


def correct(cohort, result):
    assert run(["renumber", str(cohort.output / result), "--set", "L5=L4"]) == 0


def other_model(beads, tmp_path):
    replace(Model.load(beads.model_path), card={"other": True}).save(tmp_path / "other.npz")
    return tmp_path / "other.npz"


def test_a_tree_is_mirrored_and_tabled(cohort):
    cohort.add("a.nii.gz", "site/b.nii").add("air.nii", levels=()).run()
    rows = {row["scan"]: row for row in cohort.table()}
    assert cohort.column("status") == {"a.nii.gz": "ok", "air.nii": "no_spine", "site/b.nii": "ok"}
    assert (rows["site/b.nii"]["levels"], rows["site/b.nii"]["result"]) == (FOUND, "site/b.json")
    spine = cohort.spine("site/b.json")
    assert float(rows["site/b.nii"]["least_probability"]) == min(v.probability for v in spine)
    vertebrae = [row for row in cohort.table("vertebrae.csv") if row["scan"] == "site/b.nii"]
    assert [float(row["z"]) for row in vertebrae] == pytest.approx([v.center[2] for v in spine], abs=0.01)
    assert (cohort.output / "site/b.png").exists()
    record = json.loads((cohort.output / "run.json").read_text())
    assert (record["method"], record["digests"]) == ("beads", {"CT": spine.model})


def test_a_bad_file_costs_one_row_and_is_tried_again(cohort, capsys):
    (cohort.add("a.nii").source / "bad.nii.gz").write_text("no scan")
    call = ["batch", str(cohort.source), "-o", str(cohort.output), "--method", "beads"]
    assert run(call) == 1
    assert "bad.nii.gz" in capsys.readouterr().err
    assert cohort.column("status") == {"a.nii": "ok", "bad.nii.gz": "failed"}
    assert "not a NIfTI" in cohort.column("error")["bad.nii.gz"]
    assert cohort.run().processed == 1
    cohort.add("bad.nii.gz")
    assert run(call) == 0
    assert cohort.column("error") == {"a.nii": "", "bad.nii.gz": ""}


def test_a_lost_call_costs_one_row(cohort, monkeypatch):
    def run_calls(function, jobs, **options):
        return ((job, CallLost("It crashed.") if job.scan.name == "a.nii" else function(job)) for job in jobs)

    monkeypatch.setattr(pool, "run_calls", run_calls)
    cohort.add("a.nii", "b.nii").run()
    assert cohort.column("error") == {"a.nii": "It crashed.", "b.nii": ""}


def test_an_idle_run_starts_no_cluster_and_changes_nothing(cohort, monkeypatch):
    cohort.add("a.nii", "b.nii").run(formats="png,json", extract=["L3", "T12-L2"])
    before = cohort.files()
    monkeypatch.delattr(pool, "run_calls")
    assert cohort.run(formats="JSON,png", extract=["l3", "l2-t12"], workers=3).processed == 0
    assert {p for p, content in cohort.files().items() if content != before[p]} <= {
        cohort.output / ".spinemark/journal.jsonl"
    }
    assert cohort.run(extract=["T12-L2", "L3"]).processed == 0


def test_only_what_changed_is_redone(cohort, beads, tmp_path):
    cohort.add("a.nii", "b.nii", "c.nii", "d.nii").run()
    cohort.add("a.nii", levels=("L2", "L3", "L4", "L5", "S1"))
    (cohort.output / "b.png").unlink()
    (cohort.output / "c.json").unlink()
    assert cohort.run().processed == 3
    assert cohort.spine("a.json").levels[0] == "L2"
    for change in ({"formats": "json,csv"}, {"extract": ["L3"]}, {"model": other_model(beads, tmp_path)}):
        assert [cohort.run(**change).processed for _ in range(2)] == [4, 0]


def test_inputs_may_move_but_a_twin_elsewhere_is_another_scan(cohort, tmp_path):
    cohort.add("a.nii").run()
    cohort.source = cohort.source.rename(tmp_path / "moved")
    assert cohort.run().processed == 0
    first, old = cohort.spine("a.json"), (cohort.source / "a.nii").stat()
    cohort.source = tmp_path / "twin"
    os.utime(cohort.add("a.nii").source / "a.nii", ns=(old.st_atime_ns, old.st_mtime_ns))
    assert cohort.run().processed == 1
    assert cohort.spine("a.json") == first != cohort.spine(cohort.column("result")["a.nii"])


def test_a_run_goes_on_after_a_stop_at_any_write(cohort, monkeypatch):
    cohort.add("a.nii").run()
    expected, replace_file = cohort.table(), Path.replace
    for writes in range(100):
        shutil.rmtree(cohort.output)
        left = iter(range(writes))

        def failing(path, target, left=left):
            if next(left, None) is None:
                raise KeyboardInterrupt
            return replace_file(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", failing)
            try:
                cohort.run()
                break
            except KeyboardInterrupt:
                pass
        cohort.run()
        assert cohort.table() == expected
        assert not list(cohort.output.rglob(f"{PARTIAL_PREFIX}*"))
    assert writes > 8


def test_an_interrupted_run_lists_the_rest_as_pending_and_survives_a_torn_line(cohort):
    def interrupt(done, total):
        if done == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cohort.add("a.nii", "b.nii").run(progress=interrupt)
    assert cohort.column("status") == {"a.nii": "ok", "b.nii": "pending"}
    with (cohort.output / ".spinemark/journal.jsonl").open("a") as journal:
        journal.write('\n{"name": "a.nii", "ste')
    assert cohort.run().processed == 1


def test_a_correction_is_tabled_and_outlives_new_options_and_the_journal(cohort, beads, tmp_path):
    cohort.add("a.nii").run()
    correct(cohort, "a.json")
    assert cohort.run().processed == 0
    assert (cohort.column("levels")["a.nii"], cohort.column("corrected")["a.nii"]) == (SHIFTED, "true")
    corrected = cohort.spine("a.json")
    for forget in (False, True):
        if forget:
            shutil.rmtree(cohort.output / ".spinemark")
            for name in ("scans.csv", "vertebrae.csv", "index.html", "run.json"):
                (cohort.output / name).unlink()
        cohort.run(model=other_model(beads, tmp_path), formats="json,csv")
        assert cohort.spine("a.json") == corrected
        assert (cohort.column("levels")["a.nii"], cohort.column("result")["a.nii"]) == (SHIFTED, "a.json")
    assert cohort.table("a.csv")[0]["level"] == "T12"


def test_a_correction_is_neither_replaced_by_nor_shown_for_another_scan(cohort):
    cohort.add("a.nii").run()
    correct(cohort, "a.json")
    cohort.add("a.nii").run()
    assert cohort.spine("a.json").corrections
    assert cohort.column("levels")["a.nii"] == FOUND
    assert cohort.column("status")["a.nii"] == "review"
    assert "was set aside: a user had corrected it to T12 to L5" in cohort.column("reasons")["a.nii"]


def test_a_result_edited_by_hand_is_kept(cohort):
    cohort.add("a.nii").run()
    path = cohort.output / "a.json"
    path.write_text(edited := path.read_text().replace('"level": "S1"', '"level": "L6"'))
    assert [cohort.run(extract=["L3"]).processed for _ in range(2)] == [1, 0]
    assert path.read_text() == edited
    assert cohort.column("levels")["a.nii"].endswith("L5 L6")


def test_extracts_follow_a_correction_and_a_missing_level_is_reported(cohort, caplog):
    cohort.add("a.nii").run(extract=["L3", "T12"])
    assert "T12 is not in view" in cohort.column("notes")["a.nii"]
    assert "T12 is not in view in 1 of the scans" in caplog.text
    correct(cohort, "a.json")
    assert cohort.run(extract=["L3", "T12"]).processed == 0
    for level in ("L3", "T12"):
        height = nibabel.load(cohort.output / f"a_{level}.nii.gz").affine[2, 3]
        assert height == pytest.approx(cohort.spine("a.json")[level].center[2], abs=0.1)
    assert cohort.column("notes")["a.nii"] == ""


def test_an_input_that_has_gone_leaves_the_tables_and_keeps_its_files(cohort, tmp_path, caplog):
    cohort.add("a.nii", "b.nii").run()
    (cohort.source / "b.nii").rename(tmp_path / "b.nii")
    cohort.run()
    assert list(cohort.column("status")) == ["a.nii"]
    assert "no longer in" in caplog.text
    (tmp_path / "b.nii").rename(cohort.source / "b.nii")
    assert cohort.run().processed == 0
    assert list(cohort.column("status")) == ["a.nii", "b.nii"]


def test_names_never_collide(cohort):
    cohort.add("a.nii.gz").run(formats="csv")
    cohort.add("a.nii", "A.nii", "index.nii", "Scans.nii", "vertebrae.nii", "run.nii").run(formats="csv")
    results = cohort.column("result")
    assert results["a.nii.gz"] == "a.json"
    assert len({result.lower() for result in results.values()} - {"scans.json", "run.json"}) == 7
    assert all(cohort.spine(result).scan.name == name for name, result in results.items())


@pytest.mark.parametrize("name", ["scans.csv", "vertebrae.csv", "index.html", "run.json"])
@pytest.mark.parametrize("cause", ["was not written by", "has been edited"])
def test_a_users_own_file_is_never_replaced(cohort, name, cause):
    cohort.add("a.nii").output.mkdir()
    if "edited" in cause:
        cohort.run(formats="json")
    (cohort.output / name).write_text("mine")
    with pytest.raises(OutputError, match=f"{name} {cause}"):
        cohort.run()
    assert (cohort.output / name).read_text() == "mine"
    assert not (cohort.output / "a.png").exists()


@pytest.mark.parametrize("inside", ["results", "."])
def test_outputs_among_the_inputs_are_not_read(cohort, inside):
    cohort.output = cohort.source / inside
    (cohort.add("a.nii").source / "a.json").write_text("a sidecar")
    dicom.save(dicom.series(FrameOfReferenceUID="2.25.7"), cohort.source / "study")
    options = {"formats": "json,labelmap,sr", "extract": ["L3", "L1-L2"]}
    assert [cohort.run(**options).processed for _ in range(2)] == [2, 0]
    assert cohort.column("error") == {"a.nii": "", "study": ""}
    assert (cohort.output / "study_sr.dcm").exists()
    assert (cohort.source / "a.json").read_text() == "a sidecar"


def test_a_scan_is_processed_again_only_if_its_sidecar_states_another_modality(cohort):
    sidecar = cohort.add("a.nii").source / "a.json"
    processed = []
    for text in ('{"Modality": "CT"}', '{"Modality": "CT", "KVP": 120}', '{"Modality": "PT"}'):
        sidecar.write_text(text)
        processed.append((cohort.run(formats="json").processed, cohort.column("status")["a.nii"]))
    assert processed == [(1, "ok"), (0, "ok"), (1, "failed")]
    assert "PET" in cohort.column("error")["a.nii"]


def test_no_name_id_or_date_leaves_a_header(cohort, caplog):
    secrets = []
    for n in range(2):
        who = {"PatientName": f"Secret^Name{n}", "PatientID": f"HIDDEN{n}", "StudyDate": f"1987031{n}"}
        images = dicom.series(StudyInstanceUID=f"1.2.{n}", SeriesInstanceUID=f"1.2.{n}.1", **who)
        dicom.save(images, cohort.source / "export", f"{n}-{{}}.dcm")
        secrets += who.values()
    cohort.run(formats="json,png,csv")
    assert len(set(cohort.column("result").values()) - {""}) == 2
    everything = repr(cohort.files()) + caplog.text
    assert not [secret for secret in secrets if secret in everything]


def test_a_manifest_names_its_cases_and_cannot_leave_the_output_folder(cohort):
    manifest = cohort.add("a.nii", "b.nii").source / "list.csv"
    manifest.write_text("Case;Image\n=1+1;a.nii\n../../up;b.nii\nlost;c.nii\n")
    cohort.source = manifest
    assert [cohort.run().processed for _ in range(2)] == [3, 1]
    assert cohort.column("status") == {"'=1+1": "ok", "../../up": "ok", "lost": "failed"}
    assert {row["scan"] for row in cohort.table("vertebrae.csv")} == {"'=1+1", "../../up"}
    assert (cohort.output / cohort.column("result")["../../up"]).parent == cohort.output


def test_a_model_is_loaded_once(cohort, beads, monkeypatch):
    loads = []
    monkeypatch.setattr(beads, "load", lambda model, threads: loads.append(threads) or beads)
    tasks._locator.cache_clear()
    cohort.add("a.nii", "b.nii").run(formats="json")
    assert loads == [1]


def test_an_unexpected_error_is_a_row_without_its_message(cohort, beads, monkeypatch):
    monkeypatch.setattr(beads, "detect", lambda scan: int("Secret^Name"))
    tasks._locator.cache_clear()
    cohort.add("a.nii").run()
    assert cohort.column("error")["a.nii"].startswith("Unexpected ValueError")
    assert "Secret" not in repr(cohort.files())


def test_two_commands_do_not_share_a_folder(cohort):
    with Store.open(cohort.add("a.nii").output), pytest.raises(OutputError, match="Another spinemark"):
        cohort.run()


@pytest.mark.parametrize(
    "options",
    [{"formats": "doc"}, {"formats": "sr"}, {"extract": ["L9"]}, {"modality": "mr"}, {"timeout_s": 0}],
)
def test_a_wrong_call_is_refused_before_any_work(cohort, options):
    with pytest.raises(UsageError):
        cohort.add("a.nii").run(**options)
    assert not cohort.output.exists()


def test_a_folder_without_scans_is_refused(cohort):
    with pytest.raises(ScanError, match="no scans"):
        cohort.run()
    assert not cohort.output.exists()
