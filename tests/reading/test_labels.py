import contextlib
import itertools
import json

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spinemark import renumber, save_result
from spinemark.core.scan import Grid
from spinemark.errors import LabelError
from spinemark.reading.labels import read_labels, read_points
from tests.support.spines import column_scan, spine_on

AFFINE = np.array([[0, 0, -2.0, 40], [0.8, 0.1, 0, -30], [0.1, -0.9, 0, 200], [0, 0, 0, 1]])
GRID = Grid((50, 60, 20), AFFINE)

OWN = {
    "complete": False,
    "vertebrae": [
        {"level": "l5", "center": [1, 2, 3], "approximate": True},
        {"level": "L4", "center": [1.5, 2, 33], "corners": [[0, 0, 1], [0, 1, 1], [0, 1, 0], [0, 0, 0]]},
    ],
    "discs": [{"level": "L4-L5", "center": [1, 2, 18]}, {"level": "L5-S1", "posterior": [1, 9, -9]}],
}
VERSE = [
    {"direction": ["P", "I", "R"]},
    {"label": 28, "X": 1, "Y": 2.5, "Z": 3},
    {"label": 20, "X": 4, "Y": 35, "Z": 6},
]
POINTS = [{"label": "Th12", "position": [1, 2, 3]}, {"label": "vertebra_l1", "position": [4, 5, 6]}]
MARKUPS = {"markups": [{"type": "Fiducial", "coordinateSystem": "RAS", "controlPoints": POINTS}]}
LML = "# 0\r\n180\tT11_center\t8.0623\t9.0554\t10\r\n\r\n250\tS1_center\t0\t0\t0\r\n"


def written(folder, content, name="labels.json"):
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8-sig")
    return folder / name


def test_a_spinemark_label_file(tmp_path):
    labels = read_labels(written(tmp_path, OWN), GRID)
    assert (labels.levels, labels.complete) == (("L4", "L5"), False)
    assert labels.centers_lps.tolist() == [[1.5, 2, 33], [1, 2, 3]]
    assert [vertebra.approximate for vertebra in labels.vertebrae] == [False, True]
    assert labels.vertebrae[0].corners_lps.shape == (4, 3)
    assert [(disc.level, disc.posterior) for disc in labels.discs] == [("L4-L5", False), ("L5-S1", True)]


def test_a_result_is_complete_only_if_every_body_is_named(tmp_path):
    named = [{"level": "L4", "center": [1, 2, 3], "probability": 0.9}]
    assert read_labels(written(tmp_path, {"format": 1, "vertebrae": named}), GRID).complete
    labels = read_labels(
        written(tmp_path, {"vertebrae": [{"level": None, "center": [0, 0, 9]}, *named]}), GRID
    )
    assert (labels.levels, labels.complete) == (("L4",), False)


def test_a_duplicate_level_is_refused_as_labels_but_kept_as_points(tmp_path):
    path = written(tmp_path, {"vertebrae": [{"level": "L4", "center": [0, 0, z]} for z in (0, 30)]})
    assert [point.level for point in read_points(path, GRID)] == ["L4", "L4"]
    with pytest.raises(LabelError, match=r"labels\.json: L4 is labelled more than once"):
        read_labels(path, GRID)


def test_verse_centroids_in_every_direction_agree_with_nibabel(tmp_path):
    image = nib.Nifti1Image(np.zeros(GRID.shape, np.uint8), np.diag([-1, -1, 1, 1]) @ AFFINE)
    for axes in itertools.permutations(("LR", "AP", "IS")):
        for codes in itertools.product(*axes):
            turn = nib.orientations.ornt_transform(
                nib.io_orientation(image.affine), nib.orientations.axcodes2ornt(codes)
            )
            ras = nib.affines.apply_affine(image.as_reoriented(turn).affine, [1, 2.5, 3])
            labels = read_labels(written(tmp_path, [{"direction": codes}, *VERSE[1:]]), GRID)
            assert labels.levels == ("T13", "L1")
            assert labels.centers_lps[0] == pytest.approx(ras * [-1, -1, 1], abs=1e-4)


def test_verse_skips_nan_and_the_coccyx(tmp_path):
    skipped = [{"label": 21, "X": float("nan"), "Y": 1, "Z": 1}, {"label": 27, "X": 1, "Y": 1, "Z": 1}]
    assert read_labels(written(tmp_path, VERSE + skipped), GRID).levels == ("T13", "L1")


def test_lml_is_millimetres_along_the_array_axes(tmp_path):
    labels = read_labels(written(tmp_path, LML, "1.LML"), GRID)
    assert labels.levels == ("T11", "S1")
    assert GRID.to_voxel(labels.centers_lps) == pytest.approx(np.array([[10, 10, 5], [0, 0, 0]]), abs=1e-3)


def test_a_real_lml_file(data):
    labels = read_labels(data / "formats" / "2804506.lml", Grid((512, 512, 100), np.diag([0.3, 0.3, 2.5, 1])))
    assert labels.levels == ("T11", "T12", "L1", "L2", "L3", "L4", "L5")
    assert labels.centers_lps[0] == pytest.approx([72.95, 54.6734, 240])


def test_a_placed_point_is_kept_however_its_state_is_spelled(tmp_path):
    points = [point | {"positionStatus": " Defined"} for point in POINTS]
    markups = [MARKUPS["markups"][0] | {"controlPoints": points}]
    assert read_labels(written(tmp_path, {"markups": markups}, "a.mrk.json"), GRID).levels == ("T12", "L1")


def test_slicer_markups_in_ras_with_points_that_are_not_vertebrae(tmp_path):
    others = [{"label": name, "position": [0, 0, 0]} for name in ("#3", "F-1", "L4-L5", "L4/5", "disc L2")]
    unplaced = {"label": "L2", "position": "", "positionStatus": "undefined"}
    markups = [MARKUPS["markups"][0] | {"controlPoints": [*POINTS, *others, unplaced]}, {"type": "Line"}]
    labels = read_labels(written(tmp_path, {"markups": markups}, "a.mrk.json"), GRID)
    assert (labels.levels, labels.centers_lps.tolist()) == (("T12", "L1"), [[-1, -2, 3], [-4, -5, 6]])


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (VERSE[1:], "a.json", "VerSe 2019 and 2020 challenge files"),
        ([{"direction": "PPR"}], "a.json", "three axis codes"),
        ([VERSE[0], {"label": 40, "X": 1, "Y": 1, "Z": 1}], "a.json", "40 is not the VerSe number"),
        ({"Modality": "CT"}, "a.json", "not a label file"),
        ({"vertebrae": [{"level": "L9", "center": [0, 0, 0]}]}, "a.json", "'L9' is not a level"),
        ({"vertebrae": [{"level": "L1", "center": [0, 0]}]}, "a.json", "L1 is not three finite numbers"),
        ({"vertebrae": [], "complete": "no"}, "a.json", "neither true nor false"),
        (
            {"markups": [{"controlPoints": [{"label": "F-1", "position": [0, 0, 0]}]}]},
            "a.json",
            "named for a level",
        ),
        ('{"vertebrae": [', "a.json", "not valid JSON"),
        ("[" * 100_000, "deep.json", "not valid JSON"),
        ("", "a.json", "is empty"),
        (LML + "1\tL1_center\t1,5\t2\t3", "a.lml", "Line 5"),
        ("L1,1,2,3", "a.txt", "not a label format"),
        ("", "a.nii.gz", "not a NIfTI image"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, content, name, message):
    with pytest.raises(LabelError, match=f"{name}.*{message}"):
        read_labels(written(tmp_path, content, name), GRID)


def mutated(node, rng):
    """The document with one of its values replaced or removed."""
    junk = [None, True, -1, 1e308, 10**400, float("nan"), "", "L4", [], [[]], {}, [1, 2, "3"], {"level": []}]
    if not isinstance(node, dict | list) or rng.random() < 0.15:
        return junk[rng.integers(len(junk))]
    node, keys = node.copy(), list(node) if isinstance(node, dict) else range(len(node))
    key = keys[rng.integers(len(keys))]
    node[key] = mutated(node[key], rng)
    if rng.random() < 0.1:
        del node[key]
    return node


@settings(max_examples=400)
@given(st.sampled_from([OWN, VERSE, MARKUPS, LML]), st.integers(0, 2**32 - 1))
def test_a_mutated_file_gives_labels_or_a_label_error(tmp_path_factory, document, seed):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.getbasetemp()
    if document is LML:
        place = rng.integers(len(LML))
        path = written(
            folder, LML[:place] + rng.choice(["", "\t", "nan", "e999", "\n"]) + LML[place + 2 :], "m.lml"
        )
    else:
        path = written(folder, json.dumps(mutated(document, rng)))
    with contextlib.suppress(LabelError):
        assert np.isfinite(read_labels(path, GRID).centers_lps).all()


def test_a_rejected_result_is_no_label_file(tmp_path):
    spine = spine_on(column_scan())
    save_result(spine, path := tmp_path / "a.json")
    assert read_labels(path, GRID).levels == spine.levels
    save_result(renumber(spine, reject="The count is wrong"), path)
    for read in (read_labels, read_points):
        with pytest.raises(LabelError, match=r"a\.json: It is a rejected result"):
            read(path, GRID)
