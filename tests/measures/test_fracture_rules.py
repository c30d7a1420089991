"""Grades, mimics and withheld grades, on outlines and mask heights with known answers."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spinemark
from spinemark.measures.fractures import possible_fractures
from tests.support.outlines import LEVELS, built, with_samples

WEDGE, BICONCAVE, CRUSH = np.array([(1, 0.9, 0), (0, 1, 0), (0.9, 1, 0.7)])


def grades(spine):
    return [vertebra.measures["deformity_grade"] for vertebra in spine]


def assert_withheld(vertebra, words):
    assert (vertebra.measures["deformity_grade"], vertebra.measures["height_loss"]) == (None, None)
    assert words in vertebra.measures["deformity_note"]


@given(st.floats(0.7, 1.2))
def test_a_normal_spine_of_any_size_has_lost_nothing(size):
    spine = built(size=size)
    assert grades(spine) == [0] * 8 + [None]
    assert max(vertebra.measures["height_loss"] for vertebra in spine.vertebrae[:-1]) < 0.01
    assert spine["L1"].measures["height_back_mm"] == pytest.approx(26.7 * size, abs=0.07)
    assert_withheld(spine["S1"], "thoracic or lumbar")


@pytest.mark.parametrize("shape", [WEDGE, BICONCAVE, CRUSH], ids=["wedge", "biconcave", "crush"])
@pytest.mark.parametrize(("loss", "grade"), [(0.18, 0), (0.22, 1), (0.3, 2), (0.45, 3)])
def test_a_fracture_gets_genants_grade_and_its_neighbours_none(shape, loss, grade):
    spine = built({"L1": 1 - loss * shape})
    assert spine["L1"].measures["height_loss"] == pytest.approx(loss, abs=0.015)
    assert grades(spine) == [0, 0, 0, grade, 0, 0, 0, 0, None]


def test_a_grade_follows_the_name():
    spine = built({"L5": (0.7, 0.75, 1)})
    shifted = spinemark.renumber(spine, {"L5": "S1"})
    assert (spine["L5"].measures["deformity_grade"], shifted["S1"].measures["deformity_grade"]) == (2, None)


@pytest.mark.parametrize("length", [2, 3, 5])
def test_the_crush_fractures_of_a_run_do_not_hide_one_another(length):
    spine = built(dict.fromkeys(LEVELS[1 : 1 + length], 0.65))
    assert grades(spine) == [0, *[2] * length, *[0] * (7 - length), None]


@pytest.mark.parametrize("level", ["T1", "T2", "T3"])
def test_the_upper_thoracic_spine_is_graded(level):
    spine = built({level: 1 - 0.5 * WEDGE}, shapes=("C7", "T1", "T2", "T3", "T4", "T5"))
    assert {v.level: v.measures["deformity_grade"] for v in spine if v.measures["deformity_grade"]} == {
        level: 3
    }
    assert spine["C7"].measures["deformity_grade"] is None


@pytest.mark.parametrize(
    ("shapes", "names"),
    [
        (("L1", "L2", "L2", "L3", "L4", "L5", "S1"), ("L1", "L2", "L3", "L4", "L5", "L6", "S1")),
        (("T12", "L1", "L2", "L4", "L5", "S1"), ("T12", "L1", "L2", "L3", "L4", "S1")),
    ],
    ids=["six lumbar", "four lumbar"],
)
def test_only_the_last_lumbar_vertebra_of_a_variant_spine_is_held_to_its_wedge(shapes, names):
    spine = built(shapes=shapes, names=names)
    assert max(vertebra.measures["height_loss"] for vertebra in spine.vertebrae[:-1]) < 0.01


def test_an_l5_of_even_height_is_normal():
    measures = built({"L5": (1.1 / 1.18, 1, 1.1)})["L5"].measures
    assert measures["height_front_mm"] == measures["height_back_mm"]
    assert measures["height_loss"] < 0.03


def test_a_low_posterior_wall_alone_is_no_fracture():
    assert built({"L5": (1, 0.9, 0.6)})["L5"].measures["deformity_grade"] == 0


def test_a_schmorl_node_is_not_graded():
    assert_withheld(built({"L1": (1, 0.65, 1)}, in_mask={"L1": (1, 0.95, 1)})["L1"], "Schmorl")


def test_a_wedge_with_straight_endplates_is_not_graded_until_it_is_too_deep_for_its_build():
    assert_withheld(built({"T12": (0.73, 0.87, 1)})["T12"], "not depressed")
    assert built({"T12": (0.65, 0.83, 1)})["T12"].measures["deformity_grade"] == 2


def test_a_deeper_wedge_is_put_down_to_wear_beside_a_worn_disc():
    assert_withheld(built({"T12": (0.65, 0.83, 1)}, lifts={"T12": 9.7})["T12"], "degenerative")


def test_a_wedge_with_bulging_endplates_is_not_graded():
    assert_withheld(built({"T11": (0.55, 1, 1)})["T11"], "Scheuermann")


def test_part_of_a_block_vertebra_is_not_graded():
    assert_withheld(built({"T11": (0.7, 0.7, 1)}, lifts={"T11": 13.5})["T11"], "fused")


def test_a_loss_that_only_the_mask_shows_is_not_called_normal():
    assert_withheld(built(in_mask={"L1": 1 - 0.3 * CRUSH})["L1"], "mask shows")


def test_a_severe_fracture_is_graded_though_its_mask_overruns_it():
    assert built({"L1": 1 - 0.7 * CRUSH}, in_mask={"L1": 0.95})["L1"].measures["deformity_grade"] == 3


def test_a_loss_must_be_clear_of_its_error():
    sharp = built({"L1": 1 - 0.27 * WEDGE, "L3": 1 - 0.13 * WEDGE})
    blurred = with_samples(sharp, outline_errors_mm=(2, 2, 2))
    assert blurred["L1"].measures["height_error_mm"] > 2 * sharp["L1"].measures["height_error_mm"]
    assert grades(sharp)[3:6] == [2, 0, 0]
    assert_withheld(blurred["L1"], "not clear of")
    assert_withheld(blurred["L3"], "too uncertain")


def test_a_low_vertebra_without_a_grade_is_a_possible_fracture_until_a_reader_grades_it():
    spine = built({"T11": 1 - 0.6 * CRUSH, "L1": 1 - 0.27 * WEDGE}, in_mask={"L4": 1 - 0.3 * CRUSH})
    blurred = with_samples(spine, outline_errors_mm=(2, 2, 2))
    assert possible_fractures(spine) == ["L4"]
    assert possible_fractures(blurred) == ["L1", "L4"]
    assert possible_fractures(spinemark.renumber(blurred, grade={"L1": 0})) == ["L4"]


def test_a_moderate_loss_is_withheld_if_the_mask_failed():
    spine = built({"L1": 1 - 0.3 * WEDGE})
    failed = replace(spine.observations.samples[0].mask, heights_mm=None)
    assert_withheld(with_samples(spine, mask=failed)["L1"], "mask could not")


def test_a_result_without_masks_is_graded_only_in_thin_slices():
    earlier = with_samples(built({"L1": 1 - 0.35 * WEDGE}), mask=None, outline_errors_mm=None)
    assert grades(earlier) == [0, 0, 0, 2, 0, 0, 0, 0, None]
    thick = with_samples(earlier, slice_thickness_mm=5)
    assert set(grades(thick)) == {None}
    assert_withheld(thick["L1"], "5 mm thick")
