import gzip
import json
from dataclasses import replace
from pathlib import Path

import nibabel
import pytest
from PIL import Image

from spinemark.core.files import STATE
from spinemark.core.scan import Scan
from spinemark.errors import OutputError, UsageError
from spinemark.pipeline.measuring import measure
from spinemark.pipeline.sources import Sources
from spinemark.pipeline.update import Destination, update
from spinemark.storage.result_files import is_output
from spinemark.writing import write_outputs
from spinemark.writing.options import OutputOptions, check_formats
from spinemark.writing.registry import DICOM_FORMATS, FORMATS, KINDS, RESULT, Output
from spinemark.writing.result import load_result, save_result
from tests.support import outputs
from tests.support.spines import as_dicom, column_scan, renamed, spine_on

pytestmark = pytest.mark.usefixtures("no_masks")
SCAN = as_dicom(column_scan(path=Path("a/scan.zip")))
SPINE = spine_on(SCAN)
OTHER = as_dicom(column_scan(path=Path("b/scan.zip"), marrow=200))
SUFFIXES = {"json": RESULT} | {kind.name: Output(kind).suffix for kind in KINDS}
SHIFTED = ("T12", "L1", "L2", "L3", "L4")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != STATE}


def write(folder, formats="json", scan=SCAN, spine=None, **options):
    return write_outputs(spine or spine_on(scan), scan, folder, "scan", formats, **options)


def rewrite(spine, result):
    return outputs.rewrite(spine, result.parent, result.stem)


def test_the_default_is_a_json_file_and_a_picture(tmp_path):
    written = write_outputs(SPINE, SCAN, tmp_path / "new", "scan")
    assert [path.name for path in written.paths] == sorted(contents(tmp_path / "new"))
    assert sorted(contents(tmp_path / "new")) == ["scan.json", "scan.png"]
    assert written.notes == ()


@pytest.mark.usefixtures("segmenter")
@pytest.mark.parametrize("name", [name for name in FORMATS if name != "mesh"])  # It has a file a vertebra.
class TestEachFormatAlone:
    def test_a_rerun_replaces_its_own_file(self, name, tmp_path):
        write(tmp_path, name)
        before = contents(tmp_path)
        notes = write(tmp_path, name, spine=spine_on(SCAN, SHIFTED[:-1])).notes
        assert ["new DICOM object" in note for note in notes] == [True] * (name in DICOM_FORMATS)
        assert contents(tmp_path).keys() == before.keys()
        assert contents(tmp_path) != before

    def test_a_users_file_is_kept_and_the_other_stem_is_stable(self, name, tmp_path):
        theirs = tmp_path / f"scan{SUFFIXES[name]}"
        theirs.write_text('{"vertebrae": []}')
        first, second = write(tmp_path, name), write(tmp_path, name)
        assert theirs.read_text() == '{"vertebrae": []}'
        assert first.paths == second.paths == (tmp_path / f"scan_spinemark{SUFFIXES[name]}",)
        assert theirs.name in first.notes[0]

    def test_two_scans_with_one_stem_both_get_a_result(self, name, tmp_path):
        assert [write(tmp_path, name, scan).stem for scan in (SCAN, OTHER, OTHER, SCAN)] == [
            *("scan", "scan_spinemark", "scan_spinemark", "scan")
        ]

    def test_a_file_that_was_edited_is_kept(self, name, tmp_path):
        (path,) = write(tmp_path, name).paths
        path.write_bytes(edited := path.read_bytes() + b" ")
        assert "edited" in write(tmp_path, name).notes[0]
        assert path.read_bytes() == edited

    def test_a_correction_is_kept(self, name, tmp_path):
        write(tmp_path, name, spine=renamed(SPINE, SHIFTED))
        before = contents(tmp_path)
        assert "corrected" in write(tmp_path, name).notes[0]
        assert before.items() < contents(tmp_path).items()

    def test_a_scan_without_a_spine_can_be_written_twice(self, name, tmp_path):
        for _ in range(2):
            write_outputs(spine_on(SCAN, ()), SCAN, tmp_path, "scan", name)
        assert list(contents(tmp_path)) == [f"scan{SUFFIXES[name]}"]


def test_a_scan_changed_in_place_replaces_its_result_and_the_files_beside_it(tmp_path):
    write(tmp_path, "json,csv", extract=["L5"])
    changed = as_dicom(column_scan(path=SCAN.source.path, marrow=300))
    written = write(tmp_path, "json", changed, spine_on(changed, SHIFTED))
    assert sorted(contents(tmp_path)) == ["scan.csv", "scan.json"]
    assert "T12" in (tmp_path / "scan.csv").read_text()
    assert "has changed" in written.notes[0]


def test_another_series_of_one_folder_is_another_scan(tmp_path):
    write(tmp_path)
    source = replace(OTHER.source, path=SCAN.source.path, dicom=replace(OTHER.source.dicom, uid="1.9"))
    assert write(tmp_path, scan=Scan(OTHER.voxels, OTHER.voxel_to_lps, "CT", source)).stem == "scan_spinemark"


def test_scans_from_memory_are_told_apart_by_their_voxels(tmp_path):
    scans = [column_scan(marrow=marrow) for marrow in (100, 200, 100)]
    assert [write(tmp_path, scan=scan).stem for scan in scans] == ["scan", "scan_spinemark", "scan"]


def test_a_moved_scan_keeps_its_stem_unless_another_input_took_it(tmp_path):
    write(tmp_path)
    copy = column_scan(path=Path("elsewhere/scan.zip"))
    assert write(tmp_path, scan=copy).stem == "scan"
    destination = Destination(tmp_path, "scan", taken={"scan", "scan_spinemark"})
    assert (
        update(spine_on(copy), destination, OutputOptions(("json",)), Sources(copy))[1].stem
        == "scan_spinemark2"
    )


def test_one_stem_never_holds_two_results(tmp_path):
    save_result(renamed(SPINE, SHIFTED), tmp_path / "scan.json")
    assert write(tmp_path, "csv").stem == "scan_spinemark"


def test_a_foreign_file_that_would_not_be_replaced_is_no_obstacle(tmp_path):
    (tmp_path / "scan_ctd.json").write_text("[]")
    assert write(tmp_path).stem == "scan"


def test_a_folder_or_a_dangling_link_is_kept(tmp_path):
    (tmp_path / "scan.json").mkdir()
    (tmp_path / "scan_spinemark.json").symlink_to("nowhere")
    assert write(tmp_path).stem == "scan_spinemark2"


def test_a_failure_leaves_no_files(tmp_path):
    with pytest.raises(OutputError, match="too long"):
        write_outputs(SPINE, SCAN, tmp_path, "x" * 248, "json,slicer,csv")
    assert contents(tmp_path) == {}


def test_the_json_file_comes_last(tmp_path, monkeypatch):
    order, rename = [], Path.replace
    monkeypatch.setattr(Path, "replace", lambda old, new: order.append(new.name) or rename(old, new))
    write(tmp_path, "csv,json,slicer")
    assert {"scan.csv", "scan.mrk.json"} < set(order)
    assert order[-1] == "scan.json"


def test_a_level_out_of_view_is_reported(tmp_path):
    written = write(tmp_path, extract=["l3", "T12-L2", "L4-L2"])
    assert [path.name for path in written.paths] == [
        "scan.json",
        "scan_L3.nii.gz",
        "scan_L2-L4.nii.gz",
        "scan_L3.dcm",
    ]
    assert written.notes[0].startswith("T12-L2 was not extracted: T12 is not in view")


def test_our_images_are_told_from_scans(tmp_path):
    paths = write(tmp_path, "labelmap,sr", extract=["L3"]).paths
    (tmp_path / "other_L3.nii.gz").write_bytes(gzip.compress(b"a scan"))
    assert {path for path in tmp_path.iterdir() if is_output(path)} == set(paths)


def test_formats_are_checked(tmp_path):
    assert check_formats("JSON, png,json") == ("json", "png")
    with pytest.raises(UsageError, match="'pdf' is not a format"):
        check_formats(["json", "pdf"])
    with pytest.raises(UsageError, match=r"a\.nii is not DICOM"):
        write(tmp_path, "sr", column_scan(path=Path("a.nii")))


def test_a_report_that_cannot_be_made_costs_a_note_and_no_other_file(tmp_path):
    written = write(tmp_path, "json,png,sr", as_dicom(SCAN, FrameOfReferenceUID=None))
    assert sorted(contents(tmp_path)) == ["scan.json", "scan.png"]
    assert "FrameOfReferenceUID" in written.notes[0]


class TestAfterACorrection:
    def test_the_files_are_those_that_the_scan_would_have_given(self, tmp_path, segmenter):
        formats, measured = [name for name in FORMATS if name not in DICOM_FORMATS], measure(SPINE, SCAN)
        corrected = renamed(measured, SHIFTED)
        write(tmp_path / "old", formats, spine=measured)
        rewrite(corrected, tmp_path / "old/scan.json")
        write(tmp_path / "new", formats, spine=corrected)
        assert contents(tmp_path / "old") == contents(tmp_path / "new")
        with Image.open(tmp_path / "old/scan.png") as picture:
            assert "T12 L1" in picture.text["Description"]

    def test_an_extract_goes_only_if_its_name_has_become_wrong(self, tmp_path):
        write(tmp_path, extract=["L1", "L5"])
        written = rewrite(renamed(SPINE, ("L1", "L2", "L3", "L4", "S1")), tmp_path / "scan.json")
        assert sorted(contents(tmp_path)) == ["scan.json", "scan_L1.dcm", "scan_L1.nii.gz"]
        assert nibabel.load(tmp_path / "scan_L1.nii.gz").get_fdata().max() == 150
        assert "scan_L5.nii.gz" in written.notes[0]

    def test_more_files_can_join_a_corrected_result(self, tmp_path):
        write(tmp_path, extract=["L1"])
        once = renamed(SPINE, SPINE.levels)
        for spine in (once, renamed(once, SPINE.levels)):
            rewrite(spine, tmp_path / "scan.json")
        assert write(tmp_path, "csv", spine=load_result(tmp_path / "scan.json")).stem == "scan"

    def test_foreign_and_edited_files_stay(self, tmp_path):
        write(tmp_path, "json,slicer")
        (tmp_path / "scan_ctd.json").write_text("[]")
        markups = tmp_path / "scan.mrk.json"
        markups.write_text(edited := json.dumps(json.loads(markups.read_text())))
        written = rewrite(renamed(SPINE, SHIFTED), tmp_path / "scan.json")
        assert ((tmp_path / "scan_ctd.json").read_text(), markups.read_text()) == ("[]", edited)
        assert "old names" in written.notes[0]
