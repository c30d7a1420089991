import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from PIL import Image
from scipy.ndimage import map_coordinates

from spinemark.core.doubts import Doubt
from spinemark.core.labels import LabelledVertebra, Labels
from spinemark.core.observations import Pose
from spinemark.core.scan import Scan
from spinemark.core.spine import Status
from spinemark.errors import LabelError
from spinemark.geometry.resampling import sample
from spinemark.writing import write_outputs
from spinemark.writing.check_picture import encode_check_picture
from spinemark.writing.curved_reformat import render_reformats
from spinemark.writing.picture import draw
from spinemark.writing.reformats import Reformats
from tests.support.outputs import pixels_of
from tests.support.spines import CENTERS, affines, column_scan, paint, spine_on

SCAN = column_scan()
GREEN, AMBER, PINK, BLUE = (94, 224, 160), (255, 190, 60), (255, 120, 200), (120, 190, 255)


def reformats_of(spine, scan):
    return render_reformats(scan, np.array([vertebra.center for vertebra in spine]))


def count(picture, colour):
    return int((np.asarray(picture) == colour).all(axis=-1).sum())


def grey_at(reformats, view, points):
    x, y = pixels_of(reformats, points)[view].astype(int).T
    return np.asarray(Image.open(io.BytesIO(reformats.jpeg)))[y, x]


def test_the_lookup_is_scipys():
    rng = np.random.default_rng(0)
    scan = Scan(rng.integers(0, 1000, (5, 1, 7), np.uint16), np.diag([2.0, -3, 1, 1]), "CT")
    points = rng.uniform((-2, -2, -1), (10, 2, 8), (20, 30, 3))
    indices = np.moveaxis(scan.grid.to_voxel(points), -1, 0)
    values = map_coordinates(scan.voxels, indices, output=float, order=1, mode="nearest")
    expected = np.where(scan.grid.contains(points), values, scan.background)
    assert np.allclose(sample(scan, points), expected, atol=0.01)


@settings(max_examples=8)
@given(affines())
def test_every_centre_of_a_crooked_spine_lies_in_both_views(geometry):
    scan = column_scan(*geometry, marrow=-50)
    centers = [(15, -12, 60), (-10, 10, 30), (-18, 14, 0), (0, -5, -30), (16, 8, -60)]
    for center in centers:
        paint(scan, center, 5, 1000)
    reformats = reformats_of(spine_on(scan, centers=centers), scan)
    assert min(grey_at(reformats, 0, centers).min(), grey_at(reformats, 1, centers).min()) > 200
    assert grey_at(reformats, 0, np.add(centers, (0, 0, 12))).max() < 100


def test_views_have_true_aspect_and_match_their_orientation_marks():
    reformats = reformats_of(spine_on(SCAN), SCAN)
    steps = (pixels_of(reformats, np.eye(3)) - pixels_of(reformats, [0, 0, 0])) / reformats.views[0].px_per_mm
    assert [view.sides for view in reformats.views[:2]] == ["APSI", "RLSI"]
    assert np.allclose(steps[:2], [[(0, 0), (1, 0), (0, -1)], [(1, 0), (0, 0), (0, -1)]])


def test_an_oblique_single_mr_slice_is_shown_whole():
    affine = np.array([[4, 0.3, 0.2, 0], [-1.2, 1, 0, 0], [-0.8, 0, 1, 0], [0, 0, 0, 1]])
    scan = Scan(np.tile(np.arange(1.0, 121), (1, 100, 1)), affine, "MR")
    reformats = reformats_of(spine_on(scan, ("L4", "L5"), scan.grid.to_lps([(0, 50, 80), (0, 50, 45)])), scan)
    greys = grey_at(reformats, 0, scan.grid.to_lps([(0, 5, 30), (0, 95, 60), (0, 5, 110)]))
    assert np.allclose(greys, np.array([30, 60, 110]) * 255 / 119, atol=10)


@pytest.mark.parametrize("modality", ["CT", "MR"])
@pytest.mark.parametrize("levels", [(), ("L1",), (None, None)])
def test_few_or_unnamed_vertebrae_are_drawn(modality, levels):
    scan = column_scan(modality=modality)
    picture = draw(spine_on(scan, levels), scan)
    assert (count(picture, GREEN) > 0, count(picture, AMBER) > 0) == (
        any(levels),
        not any(levels) or None in levels,
    )


@pytest.mark.parametrize("shape", [(1, 1, 1), (30, 30, 1), (4, 4, 4)])
@pytest.mark.parametrize("modality", ["CT", "MR"])
def test_an_empty_scan_is_drawn(shape, modality):
    scan = Scan(np.zeros(shape), np.eye(4), modality)
    assert draw(spine_on(scan, ()), scan).width >= 520


def test_doubt_shows():
    sure, doubtful = spine_on(SCAN), spine_on(SCAN, probability=0.6)
    review = replace(
        sure, status=Status.REVIEW, doubts=(Doubt("long", "count", "No landmark is in view. " * 20),)
    )
    assert count(draw(sure, SCAN), AMBER) == 0 < count(draw(doubtful, SCAN), AMBER)
    assert count(draw(review, SCAN), GREEN) == 0
    assert draw(review, SCAN).height > draw(sure, SCAN).height + 40


def test_discs_and_labels_are_drawn_but_no_box_without_an_outline():
    scan = column_scan(modality="MR")
    boxes = np.array(CENTERS)[:, None] + [(0, -15, 10), (0, 15, 10), (0, 15, -10), (0, -15, -10)]
    labels = Labels((LabelledVertebra("L1", np.add(CENTERS[0], 5)),))
    plain, marked = draw(spine_on(scan), scan), draw(spine_on(scan), scan, labels)
    assert count(plain, BLUE) > 0
    assert count(plain, PINK) == 0 < count(marked, PINK)
    assert np.array_equal(draw(spine_on(scan, corners=boxes), scan), plain)


def test_the_views_turn_with_a_rolled_patient():
    sagittal, coronal, _ = render_reformats(
        SCAN, np.array(CENTERS), pose=Pose(roll_degrees=90, size=0.8)
    ).views
    assert np.allclose(sagittal.right, (1, 0, 0))  # The patient's back points to the header's left.
    assert np.allclose(coronal.right, (0, -1, 0))


def test_bright_fat_does_not_turn_the_spine_black_in_mr():
    scan = column_scan(modality="MR")
    scan.voxels[:] += 60
    scan.voxels[:, -5:] = 8000
    assert grey_at(reformats_of(spine_on(scan), scan), 0, CENTERS).min() > 45


def test_the_check_picture_of_a_sagittal_slice_marks_its_level():
    scan = column_scan(modality="MR")
    rows = [
        np.argwhere((np.asarray(Image.open(io.BytesIO(content))) == BLUE).all(axis=-1))[:, 0].mean()
        for content in (encode_check_picture(spine_on(scan), scan, level) for level in ("L2", "L3"))
    ]
    assert rows == pytest.approx([192 - 30 * 384 / 168, 192], abs=2)


def test_the_png_is_valid_and_keeps_its_reformats(tmp_path):
    (path,) = write_outputs(spine_on(SCAN), SCAN, tmp_path, "scan", "png").paths
    with Image.open(path) as picture:
        picture.verify()
    assert Reformats.read(path) == reformats_of(spine_on(SCAN), SCAN)


def test_a_foreign_png_has_no_reformats(tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / "a.png")
    with pytest.raises(LabelError, match="not a picture made by spinemark"):
        Reformats.read(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("name", "shows"), [("data", False), ("DICOM", False), ("SE000001", False), ("p017", True)]
)
def test_a_folder_name_heads_the_picture_only_if_it_tells_scans_apart(name, shows):
    named = column_scan(path=Path("exports", name))
    assert np.array_equal(draw(spine_on(named), named), draw(spine_on(SCAN), SCAN)) is not shows
