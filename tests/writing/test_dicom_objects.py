"""What the three DICOM formats share, and the secondary capture and presentation states."""

import os
import shutil
import subprocess
from pathlib import Path

import highdicom as hd
import numpy as np
import pytest
from pydicom import Dataset, dcmread, uid
from pydicom.pixels import apply_modality_lut

import spinemark
from spinemark.writing import write_outputs
from tests.support import dicom
from tests.support.checkers import errors_of, needs_checkers
from tests.support.outputs import rewrite
from tests.support.spines import CENTERS, column_scan, renamed, spine_on

pytestmark = pytest.mark.usefixtures("no_masks")
SHIFTED = ("T12", "L1", "L2", "L3", "L4")
STUDY = {"FrameOfReferenceUID": "2.25.9", "StudyDate": "20010203", "StudyTime": "1200", "StudyID": "1"}
PRIVATE_CT = "1.3.46.670589.5.0.9"


def study(folder, multi_frame=False, **attributes):
    """Axial CT of a column, a sagittal reformat, and a series in another frame of reference."""
    scan = column_scan()
    scan.voxels[:, :6], scan.voxels[:, -6:] = -1000, -1000
    axial = dicom.series_of(scan, **STUDY | attributes)
    sagittal = dicom.series([-40, -4, 0], dicom.SAGITTAL, SeriesNumber=3, **STUDY | attributes)
    other = dicom.series([0, 3, 6], SeriesNumber=4, **STUDY | attributes | {"FrameOfReferenceUID": "2.25.10"})
    return spinemark.read_scan(
        dicom.save([*([dicom.enhanced(axial)] if multi_frame else axial), *sagittal, *other], folder)
    )


def write(spine, scan, folder):
    return write_outputs(spine, scan, folder, "a", "json,sc,pr,sr").paths[1:]


def texts(path):
    """Each image's texts, after the banner."""
    return [item.TextObjectSequence[1:] for item in dcmread(path).GraphicAnnotationSequence]


def words(path):
    return [text.UnformattedTextValue for image in texts(path) for text in image]


@pytest.fixture
def scan(tmp_path):
    return study(tmp_path / "in")


def test_levels_are_written_on_the_axial_and_sagittal_images_that_show_them(scan, tmp_path):
    _, axial, _, sagittal = write(spine_on(scan), scan, tmp_path)
    assert list(dict.fromkeys(words(axial)))[::-1][:4] == ["L1", "L1-L2", "L2", "L2-L3"]
    assert texts(axial)[round(scan.grid.to_voxel(CENTERS[2])[2])][0].UnformattedTextValue == "L3"
    far, _, middle = texts(sagittal)
    assert (len(far), [text.UnformattedTextValue for text in middle]) == (0, ["L1", "L2", "L3"])
    cited = dcmread(sagittal).GraphicAnnotationSequence[2].ReferencedImageSequence[0].ReferencedSOPInstanceUID
    image = next(each for each in map(dcmread, (tmp_path / "in").iterdir()) if each.SOPInstanceUID == cited)
    to_patient = hd.spatial.ImageToReferenceTransformer.for_image(image)
    assert to_patient(np.array([middle[1].AnchorPoint]))[0, 1:] == pytest.approx(CENTERS[1][1:], abs=0.01)


def test_each_says_research_and_shows_a_status_that_is_not_ok(scan, tmp_path):
    doubted = spine_on(scan, reasons=["Unsure."])
    capture, state, *_ = paths = write(doubted, scan, tmp_path)
    for each in map(dcmread, paths):
        assert ("research" in each.SeriesDescription, "REVIEW" in each.SeriesDescription) == (True, True)
    assert "L3?" in words(state)
    assert "Unsure." in dcmread(capture).ImageComments
    rewrite(spinemark.renumber(doubted, reject="Bewegung – 動き"), tmp_path, "a")
    assert not words(state)
    assert "Bewegung – 動き" in dcmread(capture).ImageComments
    assert not hd.sr.srread(paths[2]).content.get_planar_roi_measurement_groups()
    rewrite(doubted, tmp_path, "a")
    assert len(hd.sr.srread(paths[2]).content.get_planar_roi_measurement_groups()) == 5


def test_the_same_result_keeps_its_objects_and_a_correction_follows_them_without_the_study(scan, tmp_path):
    paths = write(spine_on(scan), scan, tmp_path)
    first = list(map(Path.read_bytes, paths))
    old = list(map(dcmread, paths))
    assert list(map(Path.read_bytes, write(spine_on(scan), scan, tmp_path))) == first

    corrected = renamed(spine_on(scan), SHIFTED)
    rewrite(corrected, tmp_path, "a")
    new, fresh = list(map(dcmread, paths)), write(corrected, scan, tmp_path / "fresh")
    for before, after in zip(old, new, strict=True):
        assert (after.InstanceNumber, after.PatientName) == (2, "Secret^Sam")
        assert before.SOPInstanceUID != after.SOPInstanceUID
        assert "v2" in after.SeriesDescription
    assert new[0].ReferencedImageSequence[0].ReferencedSOPInstanceUID == old[0].SOPInstanceUID
    assert [texts(paths[n]) for n in (1, 3)] == [texts(fresh[n]) for n in (1, 3)]
    assert np.array_equal(new[0].pixel_array[-300:], dcmread(fresh[0]).pixel_array[-300:])


@pytest.mark.parametrize(
    ("character_set", "name", "meaning"),
    [
        ("ISO_IR 100", "Müller^Jörg", "Wirbelsäule"),
        ("ISO_IR 144", "Иванов^Иван", "Позвоночник"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎", "脊椎"),
        ("GB18030", "王^小东", "脊柱"),
    ],
)
def test_text_in_any_character_set_survives(tmp_path, character_set, name, meaning):
    code = Dataset()
    code.CodeValue, code.CodingSchemeDesignator, code.CodeMeaning = "1", "99X", meaning
    scan = study(
        tmp_path / "in", SpecificCharacterSet=character_set, PatientName=name, ProcedureCodeSequence=[code]
    )
    paths = write(spine_on(scan), scan, tmp_path)
    rewrite(renamed(spine_on(scan), SHIFTED), tmp_path, "a")
    for path in paths:
        assert (dcmread(path).PatientName, dcmread(path).ProcedureCodeSequence[0].CodeMeaning) == (
            name,
            meaning,
        )
        assert meaning.encode() in path.read_bytes()


@needs_checkers
@pytest.mark.parametrize("multi_frame", [False, True])
def test_dciodvfy_finds_no_error_in_any_edition(tmp_path, multi_frame):
    scan = study(tmp_path / "in", multi_frame)
    for spine in (spine_on(scan, ()), spine_on(scan, (None, "L4", "L5", "L6", "S1"), reasons=["A sixth."])):
        assert not [error for path in write(spine, scan, tmp_path) for error in errors_of(path)]


@needs_checkers
def test_dcmtk_renders_a_real_studys_levels_and_dciodvfy_blames_only_its_anonymiser(data, tmp_path):
    scan = spinemark.read_scan(data / "formats/weasis-lumbar.zip")
    paths = write(spinemark.locate(scan), scan, tmp_path)
    assert all("Patient's Sex" in error for path in paths for error in errors_of(path))
    images, shown = {image.instance_uid: image for image in scan.source.dicom.study_images}, []
    for state in tmp_path.glob("a_pr*.dcm"):
        cited = dcmread(state).ReferencedSeriesSequence[0].ReferencedImageSequence
        (tmp_path / "image").write_bytes(images[cited[len(cited) // 2].ReferencedSOPInstanceUID].content())
        call = ["dcmp2pgm", "-v", "-p", state, tmp_path / "image", tmp_path / "image.pgm"]
        listing = subprocess.run(call, capture_output=True, text=True, check=True).stderr
        shown.append(sum(f'"{level}"' in listing for level in ("L3", "L4", "L3-L4")))
        assert 20 < np.frombuffer((tmp_path / "image.pgm").read_bytes(), np.uint8).mean() < 200
    assert sorted(shown) == [1, 1, 2, 2]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_dicom_files_alone_are_closed_to_other_accounts(scan, tmp_path):
    umask = os.umask(0o022)
    try:
        paths = write_outputs(spine_on(scan), scan, tmp_path, "a", "json,sc,pr,sr", ["L3"]).paths
    finally:
        os.umask(umask)
    modes = {(path.suffix, path.stat().st_mode & 0o777) for path in paths}
    assert modes == {(".dcm", 0o600), (".json", 0o644), (".gz", 0o644)}


def test_objects_of_a_pseudonymised_study_name_its_new_patient_under_new_uids(scan, tmp_path):
    before = [dcmread(path) for path in write(spine_on(scan), scan, tmp_path / "same")]
    for path in (tmp_path / "in").iterdir():
        image = dcmread(path)
        image.PatientName, image.PatientID = "Case^One", "0001"
        image.save_as(path)
    scan = spinemark.read_scan(tmp_path / "in")
    old_uids = {uid for each in before for uid in (each.SOPInstanceUID, each.SeriesInstanceUID)}
    for folder in ("same", "new"):
        for path in write(spine_on(scan), scan, tmp_path / folder):
            made = dcmread(path)
            assert (made.PatientName, made.PatientID) == ("Case^One", "0001")
            assert not {made.SOPInstanceUID, made.SeriesInstanceUID} & old_uids
            assert b"Secret" not in path.read_bytes()


def objects_of(images, tmp_path, formats="pr"):
    scan = spinemark.read_scan(dicom.save(images, tmp_path / "in"))
    paths = write_outputs(spine_on(scan), scan, tmp_path, "a", f"json,{formats}").paths[1:]
    assert [path.name for path in paths] == [f"a_{name}.dcm" for name in formats.split(",")]
    return paths


def column_images(**attributes):
    scan = column_scan()
    scan.voxels[:, :6], scan.voxels[:, -6:] = -1000, -1000
    return dicom.series_of(scan, **STUDY | attributes)[::2]


@pytest.mark.parametrize(
    ("class_uid", "frames"), [(uid.EnhancedCTImageStorage, 21), (PRIVATE_CT, 21), (PRIVATE_CT, None)]
)
def test_pr_cites_each_frame_of_several_enhanced_files_and_of_a_private_class(tmp_path, class_uid, frames):
    images = column_images()
    if frames:
        images = [dicom.enhanced(images[:frames]), dicom.enhanced(images[frames:])]
    for image in images:
        image.SOPClassUID = class_uid
    path, _ = objects_of(images, tmp_path, "pr,sr")

    def cited(item):
        return item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID, item.get("ReferencedFrameNumber")

    state, numbers = dcmread(path), range(1, frames + 1) if frames else [None]
    (series,) = state.ReferencedSeriesSequence
    assert list(map(cited, series.ReferencedImageSequence)) == [
        (class_uid, image.SOPInstanceUID, None) for image in images
    ]
    assert [cited(each.ReferencedImageSequence[0]) for each in state.GraphicAnnotationSequence] == [
        (class_uid, image.SOPInstanceUID, number) for image in images for number in numbers
    ]
    assert list(dict.fromkeys(words(path)))[::-1][:3] == ["L1", "L1-L2", "L2"]


@pytest.mark.parametrize(
    ("table_shape", "function"), [(None, "SIGMOID"), ("line", "LINEAR"), ("bent", "SIGMOID")]
)
def test_pr_shows_the_greys_of_a_modality_lut_and_of_a_sigmoid_window(tmp_path, table_shape, function):
    images = column_images(WindowCenter=40, WindowWidth=400, VOILUTFunction=function)
    hu = images[21].pixel_array.astype(float)
    for image in images if table_shape else ():
        # Stored values of 2 HU a step, from -1,024 HU at the value -100.
        table, entries = Dataset(), 2 * np.arange(2048) - 1024
        entries[2000:] = 32767 if table_shape == "bent" else entries[2000:]
        table.add_new("LUTDescriptor", "SS", [2048, -100, 16])
        table.add_new("LUTData", "OW", entries.astype("<i2").tobytes())
        table.ModalityLUTType = "HU"
        image.PixelData = ((image.pixel_array + 1024) // 2 - 100).astype("<i2").tobytes()
        image.ModalityLUTSequence = [table]
        del image.RescaleSlope, image.RescaleIntercept
    path = objects_of(images, tmp_path)[0]
    rewrite(renamed(spinemark.load_result(tmp_path / "a.json"), SHIFTED), tmp_path, "a")

    state = dcmread(path)
    (window,) = state.SoftcopyVOILUTSequence
    shown = apply_modality_lut(dcmread(tmp_path / "in/021.dcm").pixel_array, state).astype(float)
    assert len(np.unique(hu)) == 3
    assert np.array_equal(shown - window.WindowCenter, hu - 40)
    assert (window.WindowWidth, window.get("VOILUTFunction", "LINEAR")) == (400, function)
    assert ("RescaleSlope" in state, state.InstanceNumber) == (table_shape != "bent", 2)
    assert not shutil.which("dciodvfy") or not errors_of(path)


def test_sc_has_nothing_burned_in_that_identifies_the_patient_and_says_so(tmp_path):
    images, captures = column_images(), []
    for name in ("Smith John", "Jones Mary"):
        scan = spinemark.read_scan(dicom.save(images, tmp_path / name))
        (path,) = write_outputs(spine_on(scan), scan, tmp_path, name, "sc").paths
        captures.append(dcmread(path))
    assert captures[0].BurnedInAnnotation == "NO"
    assert captures[0].PixelData == captures[1].PixelData


def test_a_cyrillic_description_is_cut_to_64_bytes_and_the_name_is_not(tmp_path):
    description, name = "КТ пояснично-крестцового отдела позвоночника", "Иванов^Иван"  # noqa: RUF001
    images = column_images(SpecificCharacterSet="ISO_IR 144", StudyDescription=description, PatientName=name)
    for path in objects_of(images, tmp_path, "sc,pr,sr"):
        made = dcmread(path)
        assert description.startswith(made.StudyDescription)
        assert (len(made.StudyDescription.encode()) in (63, 64), made.PatientName) == (True, name)
        assert not shutil.which("dciodvfy") or not errors_of(path)
