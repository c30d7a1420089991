import json
from pathlib import Path

import pytest

from tests.support.beads import save_labels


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


@pytest.mark.parametrize(
    "options", ["", "--set L4", "--set L4=X", "--set L4=L5 --decisions d.csv", "--decisions d.csv"]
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
