"""What a user of a notebook sees and calls."""

import csv

import nibabel
import numpy as np
import pytest
from PIL import Image

import spinemark
from spinemark.writing.tables import cell
from tests.support.spines import column_scan, spine_on

SCAN = column_scan()


@pytest.fixture(scope="module")
def located(tmp_path_factory):
    """A phantom's path and result, with its outputs beside it."""
    folder = tmp_path_factory.mktemp("notebook")
    scan = spinemark.mr_phantom(seed=1).scan
    nibabel.save(
        nibabel.Nifti1Image(scan.voxels, np.diag([-1, -1, 1, 1]) @ scan.voxel_to_lps), folder / "scan.nii.gz"
    )
    spine = spinemark.locate(folder / "scan.nii.gz")
    spinemark.write_outputs(spine, folder / "scan.nii.gz", folder, "out", ["png", "csv"])
    return folder / "scan.nii.gz", spine


def test_a_spine_shows_as_one_line():
    assert repr(spine_on(SCAN)) == f"<Spine {spine_on(SCAN).status}: CT, 5 vertebrae, L1 to L5>"
    assert repr(spine_on(SCAN, ())) == "<Spine no_spine: CT, no vertebrae>"


def test_a_scan_shows_as_one_line():
    scan = spinemark.Scan(np.zeros((4, 5, 6)), np.diag([0.703125, 0.703125, 2.5, 1]), "ct")
    assert repr(scan) == "<Scan CT: 4×5×6 voxels of 0.7031×0.7031×2.5 mm>"


def test_the_html_has_a_row_for_each_vertebra_and_keeps_text_as_text():
    html = spine_on(SCAN, reasons=["<b>Look</b>"])._repr_html_()
    assert html.count("<tr>") == 6
    assert "&lt;b&gt;Look" in html and "<b>" not in html


def test_a_rejected_result_shows_no_level():
    rejected = spinemark.renumber(spine_on(SCAN), reject="Motion")
    assert rejected.to_records() == []
    assert "L3" not in rejected._repr_html_() and "L1" not in repr(rejected)


def test_records_are_the_rows_of_the_csv(located):
    path, spine = located
    with path.with_name("out.csv").open(newline="", encoding="utf-8") as table:
        rows = list(csv.DictReader(table))
    assert len(rows) > 3
    assert [{key: cell(value) for key, value in row.items()} for row in spine.to_records()] == rows


def test_the_picture_is_the_pngs(located):
    path, spine = located
    assert np.array_equal(spinemark.picture(spine, path), Image.open(path.with_name("out.png")))


@pytest.mark.parametrize("cut", [spinemark.extract, spinemark.aligned])
def test_a_path_stands_for_a_scan(located, cut):
    path, spine = located
    assert np.array_equal(cut(spine, path, "L3").voxels, cut(spine, spinemark.read_scan(path), "L3").voxels)


@pytest.mark.parametrize(
    "call",
    [
        lambda spine, scan, _: spinemark.extract(spine, scan, "L3"),
        lambda spine, scan, _: spinemark.aligned(spine, scan, "L3"),
        lambda spine, scan, _: spinemark.picture(spine, scan),
        lambda spine, scan, folder: spinemark.write_outputs(spine, scan, folder, "scan"),
    ],
)
def test_another_scan_is_refused(call, tmp_path):
    with pytest.raises(spinemark.CorrectionError, match="not the scan that this result was made from"):
        call(spine_on(SCAN), column_scan(marrow=300), tmp_path)
    assert not any(tmp_path.iterdir())
