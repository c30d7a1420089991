import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinemark.errors import CorrectionError
from spinemark.numbering import accept, adopt, anchor, renumber, shift
from tests.support.candidates import candidates_like, numbered, run_of


@pytest.fixture(scope="module")
def spine():
    return numbered(candidates_like(run_of("T11", "S2")))


def test_one_correction_shifts_the_rest_and_is_recorded(spine):
    corrected = renumber(spine, {"l4": "l5"})
    assert [vertebra.level for vertebra in corrected] == [*run_of("T12", "S2"), None]
    assert corrected["L5"].center == spine["L4"].center
    assert {disc.level: disc.center for disc in corrected.discs}["L5-S1"] == spine.discs[-2].center
    assert [(made.was, made.level) for made in corrected.corrections] == [("L4", "L5")]
    assert (corrected.status, corrected["L5"].probability) == ("ok", 1)


@given(st.integers(-10, 2))
def test_a_shift_can_be_undone(spine, steps):
    assert shift(shift(spine, steps), -steps).levels == spine.levels


def test_naming_a_variant_keeps_the_sacrum_and_is_not_ok(spine):
    corrected = renumber(spine, {"L5": "L6"})
    assert corrected.levels[-4:] == ("L5", "L6", "S1", "S2")
    assert corrected.status == "review"


def test_two_corrections_can_demand_a_variant(spine):
    assert renumber(spine, {"T12": "T11", "L1": "L1"}).levels[:3] == ("T10", "T11", "L1")


def test_a_variant_with_evidence_survives_a_correction_that_agrees():
    variant = numbered(candidates_like(run_of("T10", "L3") + run_of("L3", "S2")))
    assert renumber(variant, {"T11": "T11"}).levels == variant.levels


@pytest.mark.parametrize("changes", [{"L4": "C2"}, {"T11": "L5"}, {"C3": "C4"}, {"L1": "L2", "L2": "L1"}, {}])
def test_an_impossible_correction_is_refused(spine, changes):
    with pytest.raises(CorrectionError):
        renumber(spine, changes)


def test_an_anchor_names_the_nearest_body_or_is_refused(spine):
    x, y, z = spine["L3"].center
    assert anchor(spine, {"L2": (x + 5, y, z - 6)})["L2"].center == (x, y, z)
    with pytest.raises(CorrectionError, match="within 25 mm"):
        anchor(spine, {"L2": (x + 80, y, z)})
    with pytest.raises(CorrectionError, match="same vertebra"):
        anchor(spine, {"L2": (x, y, z), "L3": (x, y, z + 1)})


def test_unnamed_bodies_are_named_by_their_place():
    unnamed = numbered(candidates_like(run_of("L1", "L4"), sharpness=0, needs_sacrum=True), "MR")
    assert renumber(unnamed, {"#4": "L5"}).levels == ("L2", "L3", "L4", "L5")


def test_accepting_settles_the_count_but_not_a_doubt_about_the_scan():
    unsure = candidates_like(run_of("T4", "T9"), sharpness=0.1)
    assert accept(numbered(unsure)).status == "ok"
    assert accept(numbered(unsure, warnings=("No orientation.",))).reasons == ("No orientation.",)


def test_one_correction_settles_neither_a_flipped_scan_nor_an_uncalibrated_model():
    flipped = numbered(candidates_like(run_of("T11", "S1"), warnings=("Upside down.",)))
    uncalibrated = numbered(candidates_like(run_of("T11", "S1")), calibration=None)
    assert renumber(flipped, {"L4": "L4"}).reasons == accept(flipped).reasons == ("Upside down.",)
    assert (renumber(uncalibrated, {"L4": "L4"}).status, accept(uncalibrated).status) == ("review", "ok")


def test_a_runner_up_can_be_adopted(spine):
    assert adopt(spine, spine.alternatives[0].levels).levels == spine.alternatives[0].levels
