"""Which level is extracted, from which series, and what comes with it."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom import dcmread, uid

import spinemark
from spinemark.cli import run
from spinemark.core.scan import Scan
from spinemark.measures.roi import measured_roi
from spinemark.pipeline.measuring import measure
from spinemark.writing import write_outputs
from spinemark.writing.pen import BLUE
from tests.support import dicom
from tests.support.beads import bead_scan, beads  # noqa: F401
from tests.support.spines import CENTERS, column_scan, spine_on

pytestmark = pytest.mark.usefixtures("no_masks")
SCAN = column_scan()


def names(written):
    return [path.name for path in written.paths[1:]]


@pytest.mark.parametrize(
    ("wish", "levels"),
    [
        ("L3|L1", ["L3"]),
        ("t12 | L1|L3", ["L1"]),
        ("T1-T3|L2-L4", ["L2-L4"]),
        ("T4|T12", []),
        ("ALL", ["L1", "L2", "L3", "L4", "L5"]),
    ],
)
def test_a_wish_takes_its_first_level_in_view(tmp_path, wish, levels):
    written = write_outputs(spine_on(SCAN), SCAN, tmp_path, "a", "json", [wish])
    assert (names(written), bool(written.notes)) == ([f"a_{each}.nii.gz" for each in levels], not levels)


def test_the_check_picture_draws_the_region_on_the_marrow(tmp_path):
    spine = measure(spine_on(SCAN), SCAN)
    write_outputs(spine, SCAN, tmp_path, "a", "png", ["L3"])
    pixels = np.asarray(Image.open(tmp_path / "a_L3.png"))
    row, column = np.argwhere((pixels == BLUE).all(axis=2)).mean(axis=0) * 44 / len(pixels)
    roi_center = measured_roi(spine, spine["L3"]).center
    assert (column - 0.5, row - 0.5) == pytest.approx(SCAN.grid.to_voxel(roi_center)[:2], abs=0.5)
    assert np.linalg.norm(np.subtract(roi_center, CENTERS[2])) < 6


@pytest.mark.parametrize("kind", ["folder", "multi-frame", "compressed multi-frame"])
def test_the_original_image_is_copied_out(tmp_path, kind):
    images = dicom.series_of(SCAN)
    files = images if kind == "folder" else [dicom.enhanced(images)]
    if "compressed" in kind:
        files[0].compress(uid.RLELossless)
    scan = spinemark.read_scan(dicom.save(files, tmp_path / "in"))
    assert names(write_outputs(spine_on(scan), scan, tmp_path, "a", "json", ["L2"])) == [
        "a_L2.nii.gz",
        "a_L2.dcm",
    ]
    copy, index = nibabel.load(tmp_path / "a_L2.nii.gz"), scan.grid.nearest_voxels(CENTERS[1])[2]
    assert np.array_equal(dcmread(tmp_path / "a_L2.dcm").pixel_array.T, copy.dataobj[..., 0])
    if kind == "folder":
        assert (tmp_path / "a_L2.dcm").read_bytes() == (tmp_path / f"in/{index:03}.dcm").read_bytes()


def test_mr_takes_the_axial_image_at_the_level_and_otherwise_its_own_slice(tmp_path):
    sagittal = column_scan(modality="MR")
    sagittal = Scan(sagittal.voxels.transpose(1, 2, 0) + 50, sagittal.voxel_to_lps[:, [1, 2, 0, 3]], "MR")
    axial = dicom.series([-15, -4, 1, 6], modality="MR", FrameOfReferenceUID="2.25.9")
    scan = spinemark.read_scan(
        dicom.save([*dicom.series_of(sagittal, FrameOfReferenceUID="2.25.9"), *axial], tmp_path / "in")
    )
    write_outputs(spine_on(scan), scan, tmp_path, "a", "png", ["L2", "L4"])
    assert dcmread(tmp_path / "a_L2.dcm").SOPInstanceUID == axial[2].SOPInstanceUID
    assert np.array_equal(nibabel.load(tmp_path / "a_L2.nii.gz").dataobj[..., 0], axial[2].pixel_array.T)
    assert dcmread(tmp_path / "a_L4.dcm").SeriesInstanceUID == scan.source.dicom.uid
    assert all((tmp_path / f"a_{level}.png").exists() for level in ("L2", "L4"))


def test_the_series_that_shows_the_level_is_taken(tmp_path, beads):  # noqa: F811
    chest = bead_scan([f"T{n}" for n in range(1, 13)])[0]
    for number, scan in enumerate([chest, bead_scan()[0]], 1):
        dicom.save(
            dicom.series_of(scan, SeriesInstanceUID=f"2.25.{number}"), tmp_path / "in", f"{number}-{{}}"
        )
    for n, (wish, series) in enumerate(
        [("L3", "2.25.2"), ("L3|T12", "2.25.2"), ("C2|T12", "2.25.1"), ("C2", "2.25.1")]
    ):
        call = ["locate", tmp_path / "in", "-o", tmp_path / str(n), "--method", "beads", "--extract", wish]
        assert run(list(map(str, call))) == 0
        assert spinemark.load_result(tmp_path / f"{n}/in.json").scan.series == series


def test_files_of_a_tilted_gantry_open_in_itk_and_nibabel_in_the_right_place(tmp_path):
    scan = column_scan([[2, 0, 0, 0], [0, 1.9, 0, 0], [0, 0.6, 2, 0], [0, 0, 0, 1]])
    labelmap, part = write_outputs(spine_on(scan), scan, tmp_path, "a", "labelmap", ["L3-L3"]).paths
    for path, is_l3 in ((labelmap, lambda voxels: voxels == 22), (part, lambda voxels: voxels > 50)):
        for read in (sitk.ReadImage, nibabel.load):
            image = spinemark.read_scan(read(path), modality="ct")
            points = image.grid.to_lps(np.argwhere(is_l3(image.voxels)))
            near = points[np.linalg.norm(points - CENTERS[2], axis=1) < 16]
            assert near.mean(axis=0) == pytest.approx(CENTERS[2], abs=0.6)
