import pickle
import shutil

import pytest

from spinemark.errors import ScanError
from spinemark.reading import read_scan, studies
from spinemark.reading.inputs import find_scans, signature_of
from tests.support.dicom import HEIGHTS, report, save, series

FEW = HEIGHTS[::5]


def with_files(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x")
    return folder


def names(folder, *arguments, **options):
    return [scan.name for scan in find_scans(folder, *arguments, **options)]


def test_volumes_and_archives_without_masks_outputs_or_hidden_files(tmp_path, caplog):
    scans = ["a/ct.NII.GZ", "b/ct.mhd", "b/study.zip", "tace-seg-001.nrrd"]
    masks = [
        "a/ct_mask.nii.gz",
        "a/s_seg-vert_msk.nii.gz",
        "labelsTr/1.nii",
        "segmentation-3.nii",
        "x.seg.nrrd",
    ]
    with_files(
        tmp_path, *scans, *masks, "b/ct.raw", "a/ct.json", "notes", "out/ct.nii", ".hidden/ct.nii", "ours.nii"
    )
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert names(tmp_path, tmp_path / "out", skip=lambda path: path.name == "ours.nii") == scans
    assert "named like masks (5)" in caplog.text


def test_each_study_is_one_scan_that_can_be_read_elsewhere(tmp_path):
    save(series(FEW), tmp_path / "p1" / "thick")
    save(series(HEIGHTS), tmp_path / "p1" / "thin")
    save(series(FEW, PatientID="2"), tmp_path / "mixed", "a{}")
    save(series(FEW[:4], PatientID="3"), tmp_path / "mixed", "b{}")
    save(series(FEW[:3], PatientID="3", StudyInstanceUID="2.25.9"), tmp_path / "mixed", "c{}")
    save([report(PatientID="4")], tmp_path / "reports")
    found = pickle.loads(pickle.dumps(find_scans(tmp_path)))
    assert [scan.stem.split("-")[0] for scan in found] == ["mixed", "mixed", "mixed", "p1"]
    assert len({scan.stem for scan in found}) == 4
    assert sorted(read_scan(scan.source).grid.shape[2] for scan in found) == [3, 4, 5, 21]


def test_two_copies_of_a_study_are_two_scans(tmp_path):
    shutil.copytree(save(series(FEW), tmp_path / "a" / "ct"), tmp_path / "b" / "ct")
    assert names(tmp_path) == ["a/ct", "b/ct"]


def test_a_broken_file_is_still_a_scan(tmp_path):
    with_files(tmp_path, "alone/1.dcm")
    (save(series(FEW), tmp_path / "study") / "002.dcm").write_bytes(bytes(128) + b"DICM")
    assert names(tmp_path) == ["alone", "study"]
    for scan in find_scans(tmp_path):
        with pytest.raises(ScanError, match=r"\.dcm is a damaged"):
            read_scan(scan.source)


def test_a_rerun_reads_no_header_and_notices_a_change(tmp_path, monkeypatch):
    root, cache = with_files(tmp_path / "in", "voxels.raw", "b.nii"), tmp_path / "out" / "cache.json"
    (root / "a.mhd").write_text("NDims = 3\nElementDataFile = voxels.raw\n")
    save(series(FEW), root / "study")
    before = find_scans(root, cache=cache)
    assert not any(word in cache.read_text().lower() for word in ("secret", "id-7431", "2.25.100"))
    with monkeypatch.context() as patch:
        patch.delattr(studies, "_identify")
        assert find_scans(root, cache=cache) == before
    (root / "voxels.raw").write_text("longer")
    (root / "study" / "000.dcm").unlink()
    after = find_scans(root, cache=cache)
    assert [old.signature == new.signature for old, new in zip(before, after, strict=True)] == [
        False,
        True,
        False,
    ]


def test_one_dicom_files_signature_covers_its_series(tmp_path):
    first = save(series(FEW), tmp_path) / "000.dcm"
    before = signature_of(first)
    with_files(tmp_path, "000.json")
    assert signature_of(first) == before
    (tmp_path / "003.dcm").unlink()
    assert before != signature_of(first) != signature_of(tmp_path / "gone")
