"""`spinemark compare` and its files, with a stand-in for the detector."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

import spinemark
from spinemark.cli import run
from spinemark.comparing.registration import applied
from spinemark.core.observations import ScanRecord
from spinemark.errors import CorrectionError, UsageError
from spinemark.pipeline.locator import Locator
from tests.support import dicom
from tests.support.beads import save_scan
from tests.support.candidates import run_of
from tests.support.visits import ELSEWHERE, center_of, visit

EARLIER = visit("L3", "S1")
LATER = visit("L3", "L5", position=ELSEWHERE, looks=run_of("L2", "L4"))


@pytest.fixture
def scans(tmp_path, monkeypatch, segmenter):
    """`a.nii` and `b.nii` in the working folder."""

    def located(self, scan, image):
        known = EARLIER if scan.grid.shape == EARLIER.scan.grid.shape else LATER
        return spinemark.resolve(replace(known.spine.observations, scan=ScanRecord.of(scan)))

    monkeypatch.setattr(Locator, "_number", located)
    monkeypatch.chdir(tmp_path)
    return save_scan(EARLIER.scan, Path("a.nii")), save_scan(LATER.scan, Path("b.nii"))


def command(line):
    return run([*line.split()])


def document(path="out/a_vs_b.json"):
    return json.loads(Path(path).read_bytes())


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def test_the_files_agree_with_each_other_and_a_second_run_changes_none(scans, capsys):
    assert command("compare a.nii b.nii -o out") == 0
    printed = capsys.readouterr().out
    assert "ok (3 vertebrae in common, L3 to L5)" in printed
    assert "new fracture" in printed
    written = document()
    assert (written["status"], written["reasons"]) == ("ok", [])
    rows = list(csv.DictReader(Path("out/a_vs_b.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert (
        [row["level"] for row in rows] == [pair["level"] for pair in written["pairs"]] == ["L3", "L4", "L5"]
    )
    assert Image.open("out/a_vs_b.png").height > 300
    later = spinemark.load_result(Path("out", written["later"]["result"]))
    assert (later.status, later.levels, later.named_from.scan) == ("ok", ("L3", "L4", "L5"), "a.nii")

    before = contents("out")
    assert command("compare a.nii b.nii -o out") == 0
    assert contents("out") == before


def test_simpleitk_brings_the_later_scan_onto_the_earlier_with_a_transform_file(scans):
    spinemark.compare(*scans, output="out", formats="json")
    pair = document()["pairs"][1]
    transform = sitk.ReadTransform(f"out/{pair['transform_file']}")
    center = center_of(pair["level"])
    assert np.allclose(transform.TransformPoint(center.tolist()), applied(ELSEWHERE, center), atol=0.3)
    assert np.allclose(
        applied(np.array(pair["later_to_earlier"]), applied(ELSEWHERE, center)), center, atol=0.3
    )
    fixed, moving = map(sitk.ReadImage, scans)
    expected, resampled = (
        sitk.GetArrayFromImage(i)[25:38] for i in (fixed, sitk.Resample(moving, fixed, transform))
    )
    assert np.corrcoef(expected[:, 2:-2, 2:-2].ravel(), resampled[:, 2:-2, 2:-2].ravel())[0, 1] > 0.97


def test_a_correction_in_the_folder_is_kept_and_renames_every_file(scans):
    command("compare a.nii b.nii -o out --format json")
    assert command("renumber out/b.json --set L3=L2") == 0
    corrected = spinemark.load_result("out/b.json")
    assert command("compare out/a.json b.nii -o out --format json") == 0
    kept = spinemark.load_result("out/b.json")
    assert (kept.status, kept.vertebrae, kept.corrections) == (
        "ok",
        corrected.vertebrae,
        corrected.corrections,
    )
    assert spinemark.load_result("out/a.json").levels[:3] == ("L2", "L3", "L4")
    assert (document()["status"], document()["doubts"][0]["code"]) == ("review", "counts_conflict")
    assert sorted(path.stem for path in Path("out").glob("*.tfm")) == [f"a_vs_b_L{n}" for n in (2, 3, 4)]


def test_stored_results_elsewhere_stay_as_they_are_and_a_moved_scan_is_asked_for(scans, capsys):
    command("locate a.nii b.nii -o stored --format json")
    before = contents("stored")
    shutil.move("b.nii", "moved.nii")
    assert command("compare stored/a.json stored/b.json -o out") == 1
    assert "--later-scan" in capsys.readouterr().err
    assert command("compare stored/a.json stored/b.json --later-scan moved.nii -o out --format json") == 0
    assert document()["status"] == "ok"
    assert contents("stored") == before


def test_no_patient_id_or_name_is_copied_out(scans, capsys):
    for name, each in (("one", EARLIER), ("two", LATER)):
        Path(name).mkdir()
        for n, image in enumerate(dicom.series_of(each.scan, PatientID=f"ID-{name}-7431")):
            image.save_as(f"{name}/{n}.dcm", enforce_file_format=True)
    assert command("compare one two -o out") == 0
    assert [doubt["code"] for doubt in document("out/one_vs_two.json")["doubts"]] == ["patient_ids_differ"]
    files = [path.read_bytes() for path in Path("out").rglob("*") if path.is_file()]
    for content in (*files, "".join(capsys.readouterr()).encode()):
        assert not any(secret in content for secret in (b"ID-one", b"ID-two", b"Secret"))


def test_a_file_that_is_not_ours_is_not_replaced(scans, capsys):
    Path("out").mkdir()
    Path("out/a_vs_b.csv").write_text("mine")
    assert command("compare a.nii b.nii -o out --format json") == 1
    assert "a_vs_b.csv was not written by this command" in capsys.readouterr().err
    assert Path("out/a_vs_b.csv").read_text() == "mine"


def test_results_in_memory_need_their_own_scans_and_no_file_is_written(scans):
    earlier, later = map(spinemark.locate, scans)
    with pytest.raises(UsageError, match="earlier_scan"):
        spinemark.compare(earlier, later)
    with pytest.raises(CorrectionError, match="not the scan"):
        spinemark.compare(earlier, later, earlier_scan=scans[1], later_scan=scans[0])
    comparison = spinemark.compare(earlier, later, earlier_scan=scans[0], later_scan=scans[1])
    assert comparison["l4"].later_center == later["L3"].center
    assert [row["level"] for row in comparison.to_records()] == ["L3", "L4", "L5"]
    assert sorted(Path().iterdir()) == list(scans)


def test_the_summaries_tell_no_fracture_from_no_assessment_and_say_why_there_is_no_hu_change(scans):
    comparison = spinemark.compare(*scans)

    def with_pairs(*changes):
        pairs = (replace(pair, **each) for pair, each in zip(comparison, changes, strict=True))
        return replace(comparison, pairs=tuple(pairs))

    new, intact = {"new_fracture": True}, {"new_fracture": False}
    possible, unknown = ({"new_fracture": None, "height_change_mm": mm} for mm in (-6.0, None))
    expected = {
        "No new fracture was found.": (intact, intact, intact),
        "No new fracture was found. Not assessed: L3, L5.": (unknown, intact, unknown),
        "Possible new fracture: L4.": (intact, possible, intact),
        "New fracture: L5. Possible new fracture: L3. Not assessed: L4.": (possible, unknown, new),
        "No vertebra could be assessed for a new fracture.": (unknown, unknown, unknown),
    }
    assert [with_pairs(*changes).fracture_summary for changes in expected.values()] == list(expected)
    assert replace(comparison, pairs=()).fracture_summary == ""

    noted, plain = {"hu_note": "The tube voltages differ."}, {"hu_note": None}
    assert with_pairs(noted, plain, noted).hu_summary == "HU change: The tube voltages differ."
    assert with_pairs(noted, plain, plain).hu_summary == ""


def test_the_real_follow_up_matches_and_has_no_new_fracture(data):
    comparison = spinemark.compare(data / "pairs/hcc-005-plain.nii.gz", data / "pairs/hcc-005-day97.nii.gz")
    assert len(comparison.pairs) >= 6
    assert not {"unclear_match", "broken_match", "counts_conflict"} & {
        each.code for each in comparison.doubts
    }
    assert not any(pair.new_fracture for pair in comparison)
    moved = [applied(np.array(pair.later_to_earlier), np.array(pair.later_center)) for pair in comparison]
    assert np.median(np.linalg.norm(np.subtract(moved, [p.earlier_center for p in comparison]), axis=1)) < 2
