"""Counting through a vertebra plana and a block vertebra, and giving only reasons that are true."""

from dataclasses import replace

import numpy as np
import pytest

import spinemark
from spinemark.cases.case import load_case
from spinemark.cases.deformities import with_collapses
from spinemark.cases.fusions import with_block_vertebra
from spinemark.cases.moving import Collapse
from spinemark.core.scan import Grid, Scan
from spinemark.geometry.resampling import oriented, rescaled
from spinemark.reading.manifest import read_manifest
from spinemark.training.bone_masks import with_bone_masks
from tests.support.candidates import candidates_like, numbered, run_of

LEVELS = run_of("T11", "S1")
BOX = np.array([(0, -16, 13), (0, 16, 13), (0, 16, -13), (0, -16, -13)])
LOCATOR = spinemark.Locator(segment=False)


def codes(spine):
    return {doubt.code for doubt in spine.doubts}


def lumbar_mr(longer_mm=(), sacrum=6.0):
    """A lumbar spine that is counted from its sacrum. `longer_mm` lengthens the gaps below some levels."""
    regular = candidates_like(LEVELS, sharpness=0.3)
    centers, evidence = regular.centers_lps.copy(), regular.level_evidence.copy()
    for level, millimetres in dict(longer_mm).items():
        centers[: LEVELS.index(level) + 1, 2] += millimetres
    evidence[-2:] *= 20
    landmarks = np.tile([-6.0, 0, -6, 0, 0, -6], (len(LEVELS), 1))
    landmarks[-1, 2] = sacrum
    boxes = centers[:, None] + BOX
    return replace(
        regular, centers_lps=centers, level_evidence=evidence, landmarks=landmarks, corners_lps=boxes
    )


def test_a_regular_spine_is_left_alone_and_says_what_it_is_counted_from():
    spine = numbered(lumbar_mr(), "MR")
    assert (spine.status, spine.levels, spine.counted_from) == ("ok", tuple(LEVELS), ("sacrum",))
    assert "assumes a regular spine beyond the field of view" in spine.assumption
    assert spinemark.renumber(spine, {"L3": "L3"}).assumption is None


def test_two_landmarks_assume_nothing():
    spine = numbered(candidates_like(LEVELS), "CT")
    assert (spine.counted_from, spine.assumption) == (("last_rib", "sacrum"), None)


def test_a_disc_that_is_far_too_tall_is_counted_as_a_collapsed_vertebra():
    spine = numbered(lumbar_mr({"L2": 13}), "MR")
    assert spine.levels == ("T10", *LEVELS)
    assert [vertebra.level for vertebra in spine if vertebra.inferred] == ["L2"]
    assert any("vertebra plana" in reason for reason in spine.reasons)
    assert spinemark.renumber(spine, accept=True).status == "ok"

    overruled = spinemark.renumber(spine, remove=["L2"])
    assert overruled.levels == tuple(LEVELS)
    assert "hidden_body" not in codes(overruled) and "tall_gap" in codes(overruled)


def test_a_body_with_a_tall_gap_on_both_sides_is_counted_as_two():
    candidates = lumbar_mr({"L1": 12, "L2": 12})
    spine = numbered(candidates, "MR")
    assert spine.levels == ("T10", *LEVELS)
    halves = [vertebra.center for vertebra in spine if vertebra.inferred]
    assert np.mean(halves, axis=0) == pytest.approx(candidates.centers_lps[LEVELS.index("L2")], abs=2)
    assert sum("block vertebra" in reason for reason in spine.reasons) == 1


def test_a_gap_that_is_only_suspect_keeps_the_count_under_a_doubt():
    spine = numbered(lumbar_mr({"L2": 5}), "MR")
    assert (spine.levels, codes(spine)) == (tuple(LEVELS), {"tall_gap"})
    assert spine.reasons[0].startswith("L2 and L3 lie too far apart")


@pytest.mark.parametrize(
    ("sacrum", "below_mm", "is_doubted"), [(3, 18, True), (5, 18, False), (3, 60, False)]
)
def test_a_sacrum_that_the_image_cuts_must_be_unmistakable(sacrum, below_mm, is_doubted):
    candidates = lumbar_mr(sacrum=sacrum)
    low, high = (
        candidates.centers_lps.min(axis=0) - (60, 60, below_mm),
        candidates.centers_lps.max(axis=0) + 60,
    )
    spine = numbered(candidates, "MR", view=Grid.spanning(np.array([low, high]), 3))
    assert ("cut_sacrum" in codes(spine)) == is_doubted


@pytest.fixture(scope="module")
def case_of(data):
    entries = {entry.case: entry for name in ("mr", "ct") for entry in read_manifest(data / f"{name}.csv")}
    return lambda name: load_case(entries[name])


@pytest.mark.parametrize(("name", "level"), [("zukic-dzz-t2", "L2"), ("zukic-dzz-t1", "L1")])
def test_a_real_lumbar_spine_with_a_flattened_body(case_of, name, level):
    case = case_of(name)
    case = with_collapses(
        with_bone_masks(case), {case.labels.levels.index(level): Collapse(0.2, 0.2, 0.2, arch=0.2)}
    )
    spine = LOCATOR.locate(case.scan)
    assert spine.status == "review"
    assert spinemark.score(spine, case.labels).wholly_right


def test_a_real_neck_with_a_fused_pair(case_of):
    case = case_of("sct-errsm23")
    case = with_block_vertebra(with_bone_masks(case), case.labels.levels.index("C3"), remaining_mm=0)
    spine = LOCATOR.locate(case.scan)
    assert spine.status == "review"
    assert spinemark.score(spine, case.labels).wholly_right


def test_a_short_view_of_an_adults_neck_is_not_a_childs_lumbar_spine(data):
    scan = rescaled(oriented(spinemark.read_scan(data / "mr-neck/sct-errsm11.nii.gz")), (1, 1, 1))
    center = LOCATOR.locate(scan)["C4"].center
    _, row, column = scan.grid.nearest_voxels(center)
    spine = LOCATOR.locate(cropped(scan, (0, row - 18, column - 27), (None, row + 42, column + 28)))
    assert spine.status == "review" and "odd_size" not in codes(spine)
    assert {level[0] for level in spine.levels} == {"C"}


def test_a_scan_without_a_spine_is_not_called_upside_down(case_of):
    case = case_of("zukic-dzz-t1")
    scan = oriented(case.scan)
    front = int(scan.grid.to_voxel(case.labels.centers_lps)[:, 1].min()) - 29
    assert codes(LOCATOR.locate(cropped(scan, (0, 0, 0), (None, front, None)))) == {"no_spine"}


@pytest.mark.parametrize("white", [1, 255])
def test_a_ct_in_a_soft_tissue_window_is_numbered_at_any_scale(case_of, white):
    case = case_of("hcc-007")
    windowed = white * (np.clip(case.scan.voxels, -160, 240).astype(np.float32) + 160) / 400
    spine = LOCATOR.locate(Scan(windowed, case.scan.voxel_to_lps, "CT"))
    assert "not_hounsfield" in codes(spine)
    assert spinemark.score(spine, case.labels).wholly_right


def cropped(scan, start, stop):
    affine = scan.voxel_to_lps.copy()
    affine[:3, 3] = scan.grid.to_lps(start)
    return Scan(scan.voxels[tuple(map(slice, start, stop))], affine, scan.modality)
