import json
from pathlib import Path

import numpy as np
import pytest

from spinemark import load_result
from tests.support.beads import bead_scan, save_labels, save_scan


@pytest.fixture
def result(spinemark, centers):
    spinemark("locate scan.nii.gz --method beads -o out --format json,csv")
    Path("scan.nii.gz").unlink()
    return Path("out/scan.json")


def test_renumber_needs_no_scan_and_updates_the_table(spinemark, result):
    status, out, _ = spinemark("renumber", result, "--set l2=l1")
    assert status == 0
    assert json.loads(result.read_bytes())["vertebrae"][0]["level"] == "T12"
    assert "T12" in out
    assert "T12" in Path("out/scan.csv").read_text()


def test_a_corrected_result_gets_more_formats_and_keeps_them_up_to_date(spinemark, centers):
    def labels():
        (markup,) = json.loads(Path("out/scan.mrk.json").read_bytes())["markups"]
        return [point["label"] for point in markup["controlPoints"]]

    spinemark("locate scan.nii.gz --method beads -o out --format json")
    spinemark("renumber out/scan.json --set L2=L1")
    assert spinemark("renumber out/scan.json --format slicer").status == 0
    assert labels()[:2] == ["T12", "L1"]
    spinemark("renumber out/scan.json --reset")
    assert labels()[:2] == ["L1", "L2"]

    status, _, err = spinemark("renumber out/scan.json --format sr")
    assert (status, "scan.nii.gz is not DICOM" in err) == (2, True)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--set L4",
        "--set L4=X",
        "--set L4=L5 --decisions d.csv",
        "--decisions d.csv",
        "--add 1,2",
        "--accept --reject no",
        "--extract L3",
        "--format slicer",
        "--format nonsense",
    ],
)
def test_a_wrong_renumbering_call_changes_nothing(spinemark, result, options):
    before = result.read_bytes()
    assert spinemark("renumber", result, options).status == 2
    assert result.read_bytes() == before


@pytest.mark.parametrize("options", ["--set C3=C4", "--set L5=C1", "--set L1=L3 --set L3=L1"])
def test_an_impossible_correction_is_refused(spinemark, result, options):
    before = result.read_bytes()
    status, _, err = spinemark("renumber", result, options)
    assert (status, err.count("\n")) == (1, 1)
    assert result.read_bytes() == before


def test_bodies_are_removed_added_and_moved_in_one_call(spinemark, result, centers):
    x, y, z = centers["L3"]
    assert spinemark("renumber", result, "--remove L1 --remove s1").status == 0
    add = "--add={},{},{}".format(*centers["S1"])
    status, out, _ = spinemark("renumber", result, add, f"--move L3={x},{y},{z + 2} --accept")
    spine = load_result(result)
    assert (status, spine.levels, spine.reviewed) == (0, ("L2", "L3", "L4", "L5", "S1"), True)
    assert spine["L3"].center[2] == pytest.approx(z + 2, abs=0.01)
    assert "L3, S1 are empty" in out


def test_the_scan_measures_a_moved_body_and_another_scan_is_refused(spinemark, centers):
    spinemark("locate scan.nii.gz --method beads -o out --format json")
    x, y, z = centers["L3"]
    before, move = load_result("out/scan.json"), f"renumber out/scan.json --move L3={x},{y},{z + 3}"
    save_scan(bead_scan(seed=5)[0], Path("other.nii"))
    assert "not the scan" in spinemark(move, "--scan other.nii").err
    assert spinemark(move, "--scan scan.nii.gz --extract L3").status == 0
    assert (
        load_result("out/scan.json")["L3"].measures["slice_index"] == before["L3"].measures["slice_index"] + 1
    )
    assert Path("out/scan_L3.nii.gz").exists()
    assert spinemark("renumber out/scan.json --reset").status == 0
    assert load_result("out/scan.json") == before


@pytest.mark.parametrize("system", ["LPS", "RAS"])
def test_points_changed_in_slicer_become_edits(spinemark, centers, system):
    spinemark("locate scan.nii.gz --method beads -o out --format json,slicer")
    markups = json.loads(Path("out/scan.mrk.json").read_bytes())
    markup, signs = markups["markups"][0], (-1, -1, 1) if system == "RAS" else (1, 1, 1)
    points = markup["controlPoints"][:-1]
    points[1]["position"][2] += 4
    points[3]["label"] = "l5"
    points.append({"id": "7", "label": "scan_L3-7", "position": np.add(centers["L1"], (0, 0, 22)).tolist()})
    placed = [point | {"position": np.multiply(point["position"], signs).tolist()} for point in points]
    markup.update(coordinateSystem=system, controlPoints=placed)
    Path("out/scan.mrk.json").write_text(text := json.dumps(markups))

    assert spinemark("renumber out/scan.json --points out/scan.mrk.json").status == 0
    spine = load_result("out/scan.json")
    assert [edit.action for edit in spine.edits] == ["remove", "move", "add", "name"]
    assert spine.levels == ("L1", "L2", "L3", "L4", "L5", "S1")
    assert spine["L5"].center == pytest.approx(centers["L4"], abs=0.01)
    assert Path("out/scan.mrk.json").read_text() == text


def test_the_points_of_another_scan_are_refused(spinemark, result, centers):
    points = [{"label": level, "position": [x + 20, y, z]} for level, (x, y, z) in centers.items()]
    Path("other.mrk.json").write_text(json.dumps({"markups": [{"controlPoints": points}]}))
    assert "another scan's" in spinemark("renumber", result, "--points other.mrk.json").err


def test_audit_objects_to_labels_out_of_order(spinemark, centers):
    save_labels(centers | {"L2": centers["L3"], "L3": centers["L2"]}, Path("labels.json"))
    status, out, _ = spinemark("audit scan.nii.gz labels.json --method beads")
    assert status == 3
    assert "L3 is labelled above L2" in out


def test_audit_does_not_object_while_we_are_unsure(spinemark, centers):
    save_labels({"L1": centers["L2"], "L2": centers["L3"]}, Path("labels.json"))
    status, out, _ = spinemark("audit scan.nii.gz labels.json --method beads")
    assert status == 0
    assert "unsure" in out
    assert "Our doubt" in out


def test_audit_respects_labels_that_say_they_are_incomplete(spinemark, centers):
    path = save_labels({level: centers[level] for level in ("L3", "L4", "L5")}, Path("labels.json"))
    assert "No label lies on our L1, L2" in spinemark("audit scan.nii.gz labels.json --method beads").out
    path.write_text(path.read_text().replace("true", "false"))
    assert "No label lies" not in spinemark("audit scan.nii.gz labels.json --method beads").out


@pytest.mark.parametrize(("problems", "status"), [((), 0), (("Line 2: no such result.",), 1)])
def test_refused_decisions_are_named_and_fail_the_call(spinemark, monkeypatch, problems, status):
    from spinemark.cohort import decisions

    monkeypatch.setattr(decisions, "apply_decisions", lambda folder, csv: decisions.Applied(2, 1, problems))
    ended = spinemark("renumber cohort --decisions decisions.csv")
    assert (ended.status, ended.err.splitlines()) == (status, [f"Error: {line}" for line in problems])
    assert "2 decisions applied" in ended.out
