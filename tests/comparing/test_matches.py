"""Which vertebrae are paired, by what transform, and how sure that is."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spinemark
from spinemark.cases.moving import turn
from spinemark.comparing.comparer import compare_examinations
from spinemark.comparing.registration import applied
from tests.support.candidates import run_of
from tests.support.spines import as_dicom
from tests.support.visits import ELSEWHERE, center_of, visit

EARLIER = visit("T12", "S1")


def codes(comparison):
    return [doubt.code for doubt in comparison.doubts]


def assert_pairs_are(comparison, levels, position):
    """By where they lie, whatever they are called, and with the transform right 30 mm from each centre."""
    centers = np.array([center_of(level) for level in levels])
    assert np.allclose([pair.earlier_center for pair in comparison], centers, atol=0.1)
    assert np.allclose([pair.later_center for pair in comparison], applied(position, centers), atol=0.1)
    for pair, center in zip(comparison, centers, strict=True):
        points = center + 30 * np.eye(3)
        assert np.abs(applied(np.array(pair.later_to_earlier) @ position, points) - points).max() < 0.8


@settings(max_examples=3)
@given(st.tuples(*[st.floats(-8, 8)] * 3), st.tuples(*[st.floats(-300, 300)] * 3), st.integers(0, 2))
def test_three_bodies_are_matched_in_any_position(degrees, shift_mm, first):
    position, levels = (
        turn(np.array(degrees), np.zeros(3), np.array(shift_mm)),
        run_of("L1", "L5")[first:][:3],
    )
    comparison = compare_examinations(EARLIER, visit(levels[0], levels[-1], position=position))
    assert [pair.level for pair in comparison] == levels
    assert comparison.status == comparison.level_status == "ok"
    assert_pairs_are(comparison, levels, position)


@pytest.mark.parametrize("modality", ["CT", "MR"])
def test_the_match_goes_by_anatomy_and_not_by_name(modality):
    later = visit("L2", "L5", position=ELSEWHERE, modality=modality, looks=run_of("L1", "L4"))
    assert later.spine.levels[0] == "L1"
    comparison = compare_examinations(EARLIER, later)
    assert (comparison.status, comparison.later.levels) == ("ok", ("L2", "L3", "L4", "L5"))
    assert_pairs_are(comparison, run_of("L2", "L5"), ELSEWHERE)


def test_the_transform_is_found_where_the_frames_and_masks_are_off():
    later = visit("L1", "L4", position=ELSEWHERE)
    misplaced = visit("L1", "L4", position=ELSEWHERE @ turn(np.array([0, 0, 3.0]), np.zeros(3), 1.2))
    comparison = compare_examinations(EARLIER, replace(later, masks=misplaced.masks))
    assert_pairs_are(comparison, run_of("L1", "L4"), ELSEWHERE)


@pytest.mark.parametrize(
    "later", [visit("L1", "L5", patient=1), visit("T9", "T12")], ids=["another patient", "one in common"]
)
def test_other_bones_under_the_same_names_do_not_match(later):
    comparison = compare_examinations(EARLIER, later)
    assert (comparison.status, codes(comparison), comparison.pairs) == ("no_match", ["no_match"], ())
    assert (comparison.earlier, comparison.later) == (EARLIER.spine, later.spine)


def test_two_clear_vertebrae_match_a_run_whose_others_are_spoiled():
    later = visit("L1", "L5", position=ELSEWHERE)
    voxels = later.scan.voxels.copy()
    l2_to_l4 = slice(voxels.shape[2] // 5, -voxels.shape[2] // 5)
    streaks = np.random.default_rng(0).normal(0, 600, voxels.shape).astype(np.int16)
    voxels[..., l2_to_l4] += streaks[..., l2_to_l4]
    comparison = compare_examinations(EARLIER, replace(later, scan=later.scan.with_voxels(voxels)))
    assert (comparison.status, [pair.level for pair in comparison]) == ("ok", run_of("L1", "L5"))


def test_a_vertebra_that_one_result_lacks_is_a_doubt_and_shifts_no_pair():
    later = visit("T12", "S1", position=ELSEWHERE)
    later = replace(later, spine=spinemark.renumber(later.spine, remove="L3"))
    comparison = compare_examinations(EARLIER, later)
    assert (comparison.status, codes(comparison)) == ("review", ["broken_match"])
    assert_pairs_are(comparison, ["T12", "L1", "L2", "L4", "L5", "S1"], ELSEWHERE)
    assert comparison.later == later.spine


def test_a_gap_before_the_last_vertebra_pairs_no_two_bones():
    later = visit("T12", "L5", position=ELSEWHERE)
    later = replace(later, spine=spinemark.renumber(later.spine, remove="L4"))
    comparison = compare_examinations(EARLIER, later)
    assert codes(comparison) == ["broken_match"]
    assert len(comparison.pairs) >= 4
    assert_pairs_are(comparison, [*run_of("T12", "L3"), "L5"][: len(comparison.pairs)], ELSEWHERE)


def test_a_transform_from_a_neighbour_does_not_hide_a_missed_vertebra():
    """L1 lies on the missed L1 under L2's transform, but its partner by the shift is T12."""
    later = visit("T12", "L5", position=ELSEWHERE)
    later = replace(later, spine=spinemark.renumber(later.spine, remove="L1"))
    comparison = compare_examinations(visit("L1", "L5"), later)
    assert codes(comparison) == ["broken_match"]
    assert_pairs_are(comparison, run_of("L2", "L5"), ELSEWHERE)


def test_two_views_without_a_landmark_are_matched_but_their_levels_stay_in_doubt():
    comparison = compare_examinations(visit("L1", "L4"), visit("L2", "L4", looks=run_of("L3", "L5")))
    assert (comparison.status, comparison.level_status) == ("ok", "review")
    assert comparison.earlier.levels[1:] == comparison.later.levels
    assert "No landmark" in comparison.notes[0]
    assert comparison.to_records()[0]["level_status"] == "review"


def test_different_patient_ids_are_a_doubt_and_no_name_passes():
    later = visit("L2", "L4", looks=run_of("L1", "L3"))
    one, other = (
        replace(each, scan=as_dicom(each.scan, PatientID=n)) for each, n in ((EARLIER, "7"), (later, "8"))
    )
    comparison = compare_examinations(one, other)
    assert (comparison.status, codes(comparison)) == ("review", ["patient_ids_differ"])
    first = comparison.pairs[0]
    assert (first.level, first.earlier_level, first.later_level) == (None, "L2", "L1")


def test_a_rejected_or_too_short_result_is_not_matched():
    rejected = replace(EARLIER, spine=spinemark.renumber(EARLIER.spine, reject="Motion"))
    comparison = compare_examinations(rejected, visit("L1", "L2"))
    assert (comparison.status, codes(comparison)) == ("no_match", ["rejected", "too_few_vertebrae"])
