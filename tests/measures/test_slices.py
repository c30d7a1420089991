import numpy as np
import pytest
from hypothesis import given

from spinemark.errors import UsageError
from spinemark.measures.selections import parse_range
from spinemark.measures.slices import extract
from spinemark.pipeline.measuring import measure
from tests.support.spines import CENTERS, affines, as_dicom, column_scan, spine_on

pytestmark = pytest.mark.usefixtures("no_masks")
SCAN = column_scan(shape=(40, 44, 85))


def measures_of_l2(scan):
    return measure(spine_on(scan), scan, segment=False)["L2"].measures


def test_dicom_gives_the_image_and_its_frame():
    single, multi = measures_of_l2(as_dicom(SCAN)), measures_of_l2(as_dicom(SCAN, frames=True))
    assert [single[key] for key in ("slice_index", "instance_number", "instance_uid")] == [
        57,
        443,
        "1.2.3.4.57",
    ]
    assert (multi["instance_number"], multi["frame"]) == (1, 58)


def test_an_image_need_not_have_a_number():
    assert measures_of_l2(as_dicom(SCAN, InstanceNumber=None))["instance_number"] is None


def test_mr_gives_the_sagittal_slice_and_no_attenuation():
    measures = measures_of_l2(column_scan(modality="MR"))
    assert (measures["slice_axis"], measures["slice_index"]) == (0, 21)
    assert "trabecular_hu" not in measures


@given(affines())
def test_the_slice_is_axial_and_the_one_that_is_extracted(geometry):
    scan = column_scan(*geometry)
    measures, part = measures_of_l2(scan), extract(spine_on(scan), scan, "L2")
    assert scan.grid.shape[measures["slice_axis"]] == 84
    assert np.array_equal(
        part.voxels, np.take(scan.voxels, [measures["slice_index"]], measures["slice_axis"])
    )
    assert abs(part.grid.to_voxel(CENTERS[1])[measures["slice_axis"]]) <= 0.501


@given(affines())
def test_a_range_holds_its_bodies_whole_where_they_were(geometry):
    scan = column_scan(*geometry)
    part = extract(spine_on(scan), scan, "L2-L4")
    marrow = part.grid.to_lps(np.argwhere(part.voxels == 150))
    assert np.linalg.norm(marrow[:, None] - CENTERS, axis=-1).min(axis=1).max() <= 12.001
    assert part.grid.contains(CENTERS).tolist() == [False, True, True, True, False]
    assert part.grid.contains([np.add(CENTERS[1], (0, 0, 15)), np.add(CENTERS[3], (0, 0, -15))]).all()


def test_a_level_out_of_view_is_an_error():
    with pytest.raises(KeyError, match="T12 is not in this spine"):
        extract(spine_on(SCAN), SCAN, "T12-L2")


@pytest.mark.parametrize("text", ["", "L9", "L1-", "L1-L2-L3"])
def test_a_wrong_range_is_refused(text):
    with pytest.raises(UsageError):
        parse_range(text)
