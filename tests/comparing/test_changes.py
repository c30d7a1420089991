"""What counts as a new fracture, and when an attenuation can be compared."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinemark.comparing.attenuation_change import hu_change
from spinemark.comparing.height_change import BodyHeights, height_change
from spinemark.core.measures import Measures
from spinemark.core.scan import Modality


def body(outline=(25, 25, 25), mask=(25, 25, 25), error_mm=1.5, modality=Modality.CT):
    return BodyHeights(*(each and np.array(each, float) for each in (outline, mask)), error_mm, modality)


@pytest.mark.parametrize(
    ("later", "change_mm", "verdict"),
    [
        (body((19, 23, 25), (21, 24, 25)), -6, True),
        (body((20.2, 23, 25), (21, 24, 25)), -4.8, None),
        (body((21.5, 23, 25), (22, 24, 25)), -3.5, False),
        (body((31, 25, 25), (31, 25, 25)), 6, False),
        (body((19, 23, 25), (21, 24, 25), error_mm=6), -6, None),
        (body((19, 23, 25)), -6, None),
        (body((19, 23, 25), None), -6, None),
        (body((14, 20, 25), None), -11, True),
        (body((22, 24, 25), (19, 24, 25)), -3, None),
        (body(None, (15, 20, 25), error_mm=3), -10, True),
        (body(None, (19, 24, 25), error_mm=6), -6, None),
        (body(None), None, None),
    ],
    ids=[
        *("wedge", "just under 20%", "under 15%", "taller"),
        *("within the error", "not in the masks", "cut mask", "severe"),
        *("not in the outlines", "masks alone", "masks alone within the error", "masks rule nothing out"),
    ],
)
def test_the_verdict_on_a_loss_of_height(later, change_mm, verdict):
    change = height_change(body(), later)
    assert (change.height_change_mm, change.new_fracture) == (change_mm, verdict)
    assert change.height_note or verdict is not None


def test_the_error_is_wider_between_ct_and_mr():
    lower = (19.5, 22, 22)
    assert height_change(body(error_mm=3), body(lower, lower, 3)).new_fracture is True
    assert height_change(body(error_mm=3), body(lower, lower, 3, Modality.MR)).new_fracture is None


def test_precise_heights_rule_out_a_fracture_just_under_its_limit():
    assert height_change(body(error_mm=0.3), body((21, 24, 25), error_mm=0.3)).new_fracture is False


def test_a_small_body_must_lose_4_mm():
    earlier = body((14, 14, 14), (14, 14, 14))
    assert height_change(earlier, body((11.1, 14, 14), (11.1, 14, 14))).new_fracture is False
    assert height_change(earlier, body((10.5, 14, 14), (10.5, 14, 14))).new_fracture is None
    assert height_change(earlier, body((10, 14, 14), (10.5, 14, 14))).new_fracture is True


HEIGHTS = st.tuples(*[st.floats(5, 35)] * 3)
BODIES = st.builds(body, st.none() | HEIGHTS, st.none() | HEIGHTS, st.floats(0.5, 7))


@given(BODIES, BODIES)
def test_a_new_fracture_is_beyond_both_errors_and_an_old_one_is_not_new(earlier, later):
    change = height_change(earlier, later)
    if change.new_fracture:
        assert -change.height_change_mm >= max(4, earlier.error_mm, later.error_mm)
    assert not height_change(later, replace(later, error_mm=earlier.error_mm)).new_fracture


def ct(hu, contrast=False, voltage_kv=120):
    return Measures({"trabecular_hu": hu, "contrast_given": contrast, "tube_voltage_kv": voltage_kv})


@pytest.mark.parametrize(
    ("later", "change", "word"),
    [
        (ct(88), -12, None),
        (ct(88, voltage_kv=None), -12, "not known"),
        (ct(88, voltage_kv=100), None, "voltages differ"),
        (ct(88, contrast=True), None, "Only one"),
        (ct(88, contrast=None), None, "cannot be told"),
        (ct(None), None, "later scan"),
        (Measures({}), None, "Only CT"),
    ],
)
def test_attenuation_is_compared_only_under_the_same_contrast_and_voltage(later, change, word):
    found, note = hu_change(ct(100), later)
    assert found == change
    assert word in note if word else note is None
