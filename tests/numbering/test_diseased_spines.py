"""The rules for counting through a diseased spine, on made-up candidates."""

from dataclasses import replace

import numpy as np
import pytest

import spinemark
from spinemark.core.anatomy import class_index
from spinemark.core.doubts import Doubt, Scope
from spinemark.core.observations import Outline, Sample, point
from spinemark.core.scan import Grid
from spinemark.methods.net.evidence import level_evidence
from spinemark.numbering import resolve
from tests.support.candidates import candidates_like, numbered, run_of

LEVELS = run_of("T11", "S1")
BOX = np.array([(0, -16, 13), (0, 16, 13), (0, 16, -13), (0, -16, -13)])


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
    assert any(reason.startswith("L2: ") and "vertebra plana" in reason for reason in spine.reasons)
    assert spinemark.renumber(spine, accept=True).status == "ok"

    overruled = spinemark.renumber(spine, remove=["L2"])
    assert overruled.levels == tuple(LEVELS)
    assert "hidden_body" not in codes(overruled) and "tall_gap" in codes(overruled)


@pytest.mark.parametrize(("longer_mm", "expected"), [(6, set()), (12, {"tall_gap"})])
def test_a_tall_gap_in_ct_is_a_doubt_and_leaves_the_count(longer_mm, expected):
    regular = candidates_like(LEVELS)
    centers = regular.centers_lps.copy()
    centers[: LEVELS.index("L2") + 1, 2] += longer_mm
    spine = numbered(replace(regular, centers_lps=centers), "CT")
    assert (spine.levels, codes(spine)) == (tuple(LEVELS), expected)
    for lowest in ("T1", "L2", "S1"):
        assert codes(spinemark.renumber(spine, {"L5": lowest})) & {"tall_gap"} == expected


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


def midway(candidates, level):
    """The point (1, 3) between a level's centre and the next."""
    return candidates.centers_lps[LEVELS.index(level) :][:2].mean(axis=0, keepdims=True)


@pytest.mark.parametrize(("longer_mm", "count"), [(5, len(LEVELS) + 1), (0, len(LEVELS))])
def test_a_spare_arch_is_counted_where_the_gap_has_room_for_its_body(longer_mm, count):
    candidates = lumbar_mr({"L2": longer_mm})
    arches = np.vstack([candidates.centers_lps, midway(candidates, "L2")])
    assert len(numbered(replace(candidates, arches_lps=arches), "MR")) == count


def test_arches_that_belong_to_their_bodies_change_nothing():
    candidates = lumbar_mr({"L2": 5})
    spine = numbered(replace(candidates, arches_lps=np.add(candidates.centers_lps, (0, 2, -3))), "MR")
    assert spine.levels == tuple(LEVELS)


def test_two_discs_in_one_tall_gap_have_a_vertebra_between_them():
    candidates = lumbar_mr({"L2": 5})
    discs = midway(candidates, "L2") + np.array([(0, 0, 6), (0, 0, -6)])
    assert numbered(replace(candidates, discs_lps=discs), "MR").levels == ("T10", *LEVELS)


def test_a_collapsed_body_that_was_detected_keeps_its_own_place():
    regular, index = lumbar_mr({"L2": 13}), LEVELS.index("L3")
    center = midway(regular, "L2")[0] + (0, -3, 1)
    candidates = replace(
        regular,
        centers_lps=np.insert(regular.centers_lps, index, center, axis=0),
        presence=np.insert(regular.presence, index, 2),
        level_evidence=np.insert(regular.level_evidence, index, 0, axis=0),
        landmarks=np.insert(regular.landmarks, index, regular.landmarks[0], axis=0),
        corners_lps=np.insert(regular.corners_lps, index, center + BOX * (1, 1, 0.2), axis=0),
    )
    spine = numbered(candidates, "MR")
    assert (spine.levels, "hidden_body" in codes(spine)) == (("T10", *LEVELS), True)
    assert spine["L2"].center == pytest.approx(center, abs=0.01) and not spine["L2"].inferred


@pytest.mark.parametrize(("inferior_mm", "expected"), [(20, set()), (26, {"square_sacrum"})])
def test_an_s1_whose_outline_is_square_is_doubted(inferior_mm, expected):
    spine = numbered(lumbar_mr(), "MR")
    superior = [(0, posterior_mm, 13) for posterior_mm in (-16, 0, 16)]
    inferior = [(0, side * inferior_mm / 2, -13) for side in (1, 0, -1)]
    outline = Outline(tuple(map(point, np.add(spine["S1"].center, superior + inferior))))
    samples = (Sample(spine["S1"].id, {}, outline=outline),)
    assert codes(resolve(replace(spine.observations, samples=samples))) == expected


@pytest.mark.parametrize(("first", "last", "is_given"), [("T11", "S1", False), ("T4", "T9", True)])
def test_metal_is_a_reason_only_beside_another_doubt(first, last, is_given):
    metal = Doubt("metal", Scope.COUNT, "There is metal.")
    spine = numbered(candidates_like(run_of(first, last), doubts_if_chosen={2: (metal,)}))
    assert ("metal" in codes(spine), spine.status == "review") == (is_given, is_given)


@pytest.mark.parametrize("count", [6, 11])
def test_one_first_rib_outranks_any_number_of_looks_that_are_one_off(count):
    """The second body shows the first rib, and each looks three times more like the level below its own."""
    levels = run_of("C7", "T11")[:count]
    looks = -1.1 * np.abs(np.arange(26) - np.array([[class_index(level) + 1] for level in levels]))
    landmarks = np.tile([-6.0, -6, -6, 6, 6, 0], (count, 1))
    landmarks[0, 3:5], landmarks[1, 1] = -3, 3
    candidates = candidates_like(levels)
    evidence = level_evidence(looks, looks, candidates.presence, landmarks)
    spine = numbered(replace(candidates, level_evidence=evidence, landmarks=landmarks))
    assert (spine.levels, spine.counted_from) == (tuple(levels), ("first_rib",))


@pytest.mark.parametrize("lumbar", [4, 5, 6])
def test_plain_ribs_and_a_sacrum_name_a_variant_where_the_looks_say_nothing(lumbar):
    levels = (*run_of("T9", "T12"), *(f"L{n + 1}" for n in range(lumbar)), "S1")
    featureless = candidates_like(levels, sharpness=0)
    landmarks = np.full((len(levels), 6), -8.0)
    landmarks[:4, 3:5] = landmarks[-1, 2] = 8
    looks = np.zeros_like(featureless.level_evidence)
    evidence = level_evidence(looks, looks, featureless.presence, landmarks)
    assert numbered(replace(featureless, level_evidence=evidence, landmarks=landmarks)).levels == levels
