"""Each format, through a reader that we did not write."""

import csv
import json
import sys

import nibabel
import numpy as np
import pytest
import SimpleITK
from hypothesis import given

from spinemark.pipeline.measuring import measure
from spinemark.writing import write_outputs
from spinemark.writing.tables import cell
from tests.support.spines import CENTERS, affines, column_scan, spine_on

pytestmark = pytest.mark.usefixtures("no_masks")
LEVELS, NUMBERS = (None, "T12", "T13", "L1", "L2"), [19, 28, 20, 21]
RAS = np.multiply(CENTERS[1:], (-1, -1, 1))


def written(folder, formats, scan=None, extract=()):
    scan = scan or column_scan()
    spine = measure(spine_on(scan, LEVELS, reasons=('=A "doubt", this.',)), scan)
    return write_outputs(spine, scan, folder, "scan", formats, extract).paths


def test_csv_has_a_row_a_vertebra_with_measures_and_status(tmp_path):
    rows = list(csv.DictReader(written(tmp_path, "csv")[0].read_text().splitlines()))
    assert [row["level"] for row in rows] == ["", *LEVELS[1:]]
    assert [float(rows[4][key]) for key in ("x", "y", "z", "trabecular_hu")] == [*CENTERS[4], 150]
    assert (rows[0]["status"], rows[0]["reasons"]) == ("review", '\'=A "doubt", this.')


def test_text_stays_text_and_numbers_stay_numbers():
    assert [cell(text) for text in ("=1+1", " @a", "-b", "+c", "\td")] == [
        "'=1+1",
        "' @a",
        "'-b",
        "'+c",
        "'\td",
    ]
    assert [cell(value) for value in (-1.5, None, True, "a=b")] == ["-1.5", "", "true", "a=b"]


def test_slicer_markups_are_lps_points(tmp_path):
    (markup,) = json.loads(written(tmp_path, "slicer")[0].read_text())["markups"]
    assert (markup["type"], markup["coordinateSystem"]) == ("Fiducial", "LPS")
    assert [point["label"] for point in markup["controlPoints"]] == ["#1", *LEVELS[1:]]
    assert np.allclose([point["position"] for point in markup["controlPoints"]], CENTERS)
    assert "review" in markup["controlPoints"][0]["description"]


@given(affines())
def test_verse_and_label_map_place_the_centres_on_any_grid(tmp_path_factory, geometry):
    scan = column_scan(*geometry)
    verse, labelmap = written(tmp_path_factory.mktemp("grid"), "verse,labelmap", scan)
    image, (head, *centroids) = nibabel.load(labelmap), json.loads(verse.read_text())
    voxels = np.asarray(image.dataobj)
    steps = scan.voxel_to_lps[:3, :3]
    if np.allclose(np.triu(steps.T @ steps, 1), 0):
        assert voxels.shape == scan.grid.shape
    assert set(np.unique(voxels)) == {0, *NUMBERS}
    balls = [np.argwhere(voxels == number).mean(axis=0) for number in NUMBERS]
    assert np.allclose(nibabel.affines.apply_affine(image.affine, balls), RAS, atol=1)
    assert (tuple(head["direction"]), head["status"]) == (nibabel.aff2axcodes(image.affine), "review")
    assert [centroid["label"] for centroid in centroids] == NUMBERS
    indices = [[centroid[key] for key in "XYZ"] for centroid in centroids]
    assert np.allclose(
        nibabel.affines.apply_affine(np.diag([-1, -1, 1, 1]) @ scan.voxel_to_lps, indices), RAS, atol=0.01
    )


def test_tptbox_reads_the_verse_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))  # It puts its own `tests` there, which would hide ours.
    tptbox = pytest.importorskip("TPTBox")
    scan = column_scan([[0, 0, 2, 0], [2, 0, 0, 0], [0, -2, 0, 0], [0, 0, 0, 1]], (40, 84, 30))
    verse, labelmap = written(tmp_path, "verse,labelmap", scan)
    points = tptbox.POI.load(verse, reference=tptbox.NII.load(labelmap, seg=True))
    assert points.orientation == ("P", "I", "L")
    assert np.allclose([points.local_to_global(points[number, 50]) for number in NUMBERS], RAS, atol=0.01)


def test_every_level_gets_a_voxel_between_thick_slices(tmp_path):
    scan = column_scan(np.diag([14.0, 2, 2, 1]), (2, 40, 84))
    assert set(np.unique(nibabel.load(written(tmp_path, "labelmap", scan)[0]).dataobj)) == {0, *NUMBERS}


def test_simpleitk_places_a_slice_of_a_tilted_scan(tmp_path):
    scan = column_scan([[2, 0, 0, 0], [0, 1.93, 0, 0], [0, 0.52, 2, 0], [0, 0, 0, 1]])
    image = SimpleITK.ReadImage(written(tmp_path, "json", scan, ["L1"])[1])
    assert image.GetSize() == (40, 44, 1)
    assert image[image.TransformPhysicalPointToIndex(CENTERS[3])] == 150
    assert "review" in image.GetMetaData("descrip")
