"""Each doubt is raised by its own cause, on simulated input.

Some are tested where they arise: the readers' in `tests/reading`, `hog`'s with its detector, `upside_down`
and `mirrored` in `test_locator`, and those that edits cause in `test_corrections`.
"""

import json
import shutil
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

import spinemark
from spinemark.core.candidates import Candidates
from spinemark.core.observations import Landmarks, Sample
from spinemark.core.scan import Grid
from spinemark.numbering import resolve
from tests.support import dicom
from tests.support.candidates import candidates_like, numbered, picked, run_of

LEVELS = run_of("T11", "S1")
CLEAR = candidates_like(LEVELS)


def codes(spine_or_scan):
    return [doubt.code for doubt in spine_or_scan.doubts]


def with_landmarks(**changes):
    """`CLEAR` with the landmarks of a regular spine, but for some that are changed by level."""
    rows = []
    for level in LEVELS:
        rib = 6 if level.startswith("T") else -6
        usual = Landmarks(-6, -6, 6 if level == "S1" else -6, rib, rib, square=-6 if level == "S1" else 6)
        changed = replace(usual, **changes.get(level, {}))
        rows.append([getattr(changed, field.name) for field in fields(Landmarks)])
    return replace(CLEAR, landmarks=np.array(rows, float))


@pytest.mark.parametrize("modality", ["CT", "MR"])
def test_regular_landmarks_raise_none(modality):
    assert codes(numbered(with_landmarks(), modality)) == []


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"L2": {"right_rib": 2, "left_rib": 2}}, "L2 seems to bear a rib"),
        ({"T11": {"right_rib": -2, "left_rib": -2}}, "T11 seems to bear no rib"),
        ({"T12": {"right_rib": -0.2, "left_rib": -0.2}}, "T12 seems to bear no rib"),
        ({"L3": {"dens": 2}}, "L3 looks like the axis"),
        ({"L5": {"sacrum": 2}}, "L5 looks like part of the sacrum"),
        ({"S1": {"sacrum": -2}}, "S1 does not look like part of the sacrum"),
    ],
)
def test_landmarks_disagree(changes, words):
    spine = numbered(with_landmarks(**changes))
    assert codes(spine) == ["landmarks_disagree"]
    assert words in spine.reasons[0]
    assert spinemark.renumber(spine, {"L3": "L3"}).status == "ok"


def test_square_sacrum():
    assert codes(numbered(with_landmarks(S1={"square": 1}), "MR")) == ["square_sacrum"]


def test_sacral_disc():
    corners = CLEAR.centers_lps[:, None] + [(0, -15, 12), (0, 15, 12), (0, 15, -12), (0, -15, -12)]
    with_disc = replace(CLEAR, corners_lps=corners, discs_lps=CLEAR.centers_lps[[-1]] + (0, 2, -15))
    assert codes(numbered(with_disc, "MR")) == ["sacral_disc"]


@pytest.mark.parametrize(
    ("level", "reach_mm", "expected"),
    [("T12", 44, ["stub_rib"]), ("T12", 66, []), ("L1", 52, ["stub_rib"]), ("L1", 40, [])],
)
def test_stub_rib(level, reach_mm, expected):
    spine = numbered(with_landmarks())
    sample = Sample(spine[level].id, {}, rib_reach_mm=(reach_mm, reach_mm))
    assert codes(resolve(replace(spine.observations, samples=(sample,)))) == expected


def test_a_vertebra_that_shows_no_rib_is_not_said_to_have_a_stub():
    spine = numbered(with_landmarks(T12={"right_rib": -1, "left_rib": -1}))
    sample = Sample(spine["T12"].id, {}, rib_reach_mm=(38, 38))
    assert codes(resolve(replace(spine.observations, samples=(sample,)))) == ["landmarks_disagree"]


def test_no_sacrum():
    assert codes(numbered(candidates_like(run_of("L1", "L4"), needs_sacrum=True), "MR")) == ["no_sacrum"]


def test_unsure():
    assert "unsure" in codes(numbered(candidates_like(run_of("T9", "L1"), sharpness=0.2)))


def test_no_spine():
    assert codes(numbered(replace(CLEAR, presence=np.full(len(CLEAR), 0.1)))) == ["no_spine"]


def test_second_spine():
    doubled = picked(CLEAR, [0, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7])
    doubled.centers_lps[[3, 5, 7]] += (150, 0, -1)
    assert codes(numbered(doubled)) == ["second_spine"]


@pytest.mark.parametrize(("spacing_mm", "expected"), [(5, []), (6, ["thick_slices"])])
def test_thick_slices(spacing_mm, expected):
    view = Grid.spanning(np.vstack([CLEAR.centers_lps - 60, CLEAR.centers_lps + 60]), (3, 3, spacing_mm))
    assert codes(numbered(CLEAR, view=view)) == expected


def test_uncalibrated():
    assert codes(numbered(CLEAR, calibration=None)) == ["uncalibrated"]


def test_unchained():
    classes = CLEAR.level_evidence.argmax(axis=1)
    assert codes(numbered(Candidates.named(classes, CLEAR.centers_lps, CLEAR.presence))) == ["unchained"]


def test_rejected():
    assert codes(spinemark.renumber(numbered(CLEAR), reject="Not a spine")) == ["rejected"]


def test_missing_slices():
    assert codes(spinemark.read_scan(dicom.series(np.delete(dicom.HEIGHTS, range(8, 14))))) == [
        "missing_slices"
    ]


def test_misaligned_slices():
    series = dicom.series()
    x, y, z = series[10].ImagePositionPatient
    series[10].ImagePositionPatient = [x + 50, y, z]
    assert codes(spinemark.read_scan(series)) == ["misaligned_slices"]


def test_modality_overruled():
    assert "modality_overruled" in codes(spinemark.read_scan(dicom.series(), modality="mr"))


def test_edited_by_hand(tmp_path):
    spinemark.save_result(numbered(CLEAR), tmp_path / "a.json")
    document = json.loads((tmp_path / "a.json").read_bytes())
    document["vertebrae"][2]["level"] = "C3"
    (tmp_path / "a.json").write_text(json.dumps(document))
    assert codes(spinemark.load_result(tmp_path / "a.json")) == ["edited_by_hand"]


def test_recounted(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "released/0.1.0.zip", tmp_path)
    corrected = spinemark.load_result(tmp_path / "results/b.json")
    assert codes(spinemark.renumber(corrected, reset=True)) == ["recounted"]


def test_faint_outlasts_a_name_and_ends_with_the_body():
    unclear = candidates_like(run_of("T9", "L1"), sharpness=0.2)
    unclear.presence[0] = 2.5
    spine = numbered(unclear)
    named = spinemark.renumber(spine, {"T12": "T12"})
    assert [doubt.body for doubt in named.doubts if doubt.code == "faint"] == [spine["T9"].id]
    assert "faint" not in codes(spinemark.renumber(named, remove=["T9"]))
