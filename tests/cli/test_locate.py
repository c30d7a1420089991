import json
import logging
import shutil
from pathlib import Path

import pytest

from tests.support.beads import LUMBAR, bead_scan, save_scan

LOCATE = "locate --method beads -o out"


def levels_in(path):
    return tuple(vertebra["level"] for vertebra in json.loads(Path(path).read_bytes())["vertebrae"])


def names_in(folder):
    return sorted(path.name for path in Path(folder).glob("[!.]*"))


def test_prints_a_table_and_writes_json_and_picture(spinemark, centers):
    status, out, err = spinemark(LOCATE, "scan.nii.gz")
    assert (status, err) == (0, "")
    assert names_in("out") == ["scan.json", "scan.png"]
    assert levels_in("out/scan.json") == LUMBAR
    row = next(line.split() for line in out.splitlines() if line.startswith("  L3"))
    assert list(map(float, row[1:4])) == pytest.approx(centers["L3"], abs=0.06)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--format json,pdf", "pdf"),
        ("--format sr", "not DICOM"),
        ("--method magic", "magic"),
        ("--modality pet", "pet"),
        ("--extract L9", "L9"),
        ("--anchor L5", "L5=12.5"),
        ("--anchor L5=1,2", "three numbers"),
        ("--anchor L5=1,2,nan", "three numbers"),
        ("--anchor X5=1,2,3", "X5"),
        ("--anchor L5=1,2,3 --anchor l5=1,2,4", "more than once"),
        ("--anchor L5=1,2,3 other.nii", "one scan"),
        ("--threads 0", "--threads"),
        ("-o scan.nii.gz/below", "is a file"),
    ],
)
def test_a_wrong_call_is_refused_before_any_scan_is_read(spinemark, centers, options, cause):
    status, out, err = spinemark(LOCATE, "missing.nii.gz", options)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert not Path("out").exists()


def test_bad_scans_cost_a_line_each_and_do_not_stop_the_rest(spinemark, centers):
    Path("empty.nii").touch()
    Path("text.nii.gz").write_text("not a scan")
    Path("cut.nii.gz").write_bytes(Path("scan.nii.gz").read_bytes()[:900])
    bad = ["missing.nii", "empty.nii", "text.nii.gz", "cut.nii.gz"]
    status, _, err = spinemark(LOCATE, *bad, "scan.nii.gz --format json")
    assert status == 1
    assert all(name in line for name, line in zip(bad, err.splitlines(), strict=True))
    assert names_in("out") == ["scan.json"]


def test_two_inputs_with_one_stem_both_get_a_result(spinemark, centers):
    Path("copy").mkdir()
    shutil.copy("scan.nii.gz", "copy")
    assert spinemark(LOCATE, "scan.nii.gz copy/scan.nii.gz --format json").status == 0
    assert [levels_in(path) for path in Path("out").glob("*.json")] == [LUMBAR, LUMBAR]


def test_a_sidecar_is_kept_and_the_user_is_told(spinemark, centers):
    Path("scan.json").write_text("{}")
    status, _, err = spinemark(LOCATE, "scan.nii.gz -o . --format json")
    assert (status, Path("scan.json").read_text()) == (0, "{}")
    assert "scan.json is there already" in err


def test_an_anchor_renumbers(spinemark, centers):
    point = ",".join(map(str, centers["L2"]))
    assert spinemark(LOCATE, f"scan.nii.gz --format json --anchor l1={point}").status == 0
    assert levels_in("out/scan.json")[:3] == ("T12", "L1", "L2")


def test_extracts_are_written_or_reported(spinemark, centers):
    status, _, err = spinemark(LOCATE, "scan.nii.gz --format JSON --extract l3,L1-L2 --extract C3")
    assert status == 0
    assert names_in("out") == ["scan.json", "scan_L1-L2.nii.gz", "scan_L3.nii.gz"]
    assert "C3 is not in view" in err


def test_no_spine_is_a_result(spinemark, beads, tmp_path):
    path = save_scan(bead_scan(())[0], tmp_path / "[red] air é.nii")
    status, out, _ = spinemark(LOCATE, path)
    assert status == 0
    assert f"{path}: no_spine" in out


def test_the_library_s_warnings_reach_stderr(spinemark, centers, beads, monkeypatch):
    def load(model, threads):
        logging.getLogger("spinemark.methods").warning("Compiling %s.", "kernels")
        return beads

    monkeypatch.setattr(beads, "load", load)
    assert spinemark(LOCATE, "scan.nii.gz --format json").err == "Note: Compiling kernels.\n"


def test_a_damaged_model_is_said_once(spinemark, centers):
    Path("model.npz").write_text("no")
    status, _, err = spinemark("locate scan.nii.gz scan.nii.gz -o out --model model.npz")
    assert (status, err.count("\n")) == (1, 1)
    assert "model.npz" in err
