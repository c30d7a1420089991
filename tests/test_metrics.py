import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinemark.core.anatomy import LUMBAR
from spinemark.core.labels import LabelledVertebra, Labels
from spinemark.core.spine import Spine, Status, Vertebra
from spinemark.metrics import Verdict, VertebraScore, figures, score, whole_spine_rate

RIGHT, MISNAMED, UNKNOWN = Verdict.RIGHT, Verdict.MISNAMED, Verdict.UNKNOWN


def predicted(*bodies):
    """Each body is a name and a depth below the top, in mm."""
    vertebrae = [Vertebra(n, name, (0, 0, -z), (0, 0, 0), 1, False) for n, (name, z) in enumerate(bodies)]
    return Spine(None, (), Status.OK, vertebrae=tuple(vertebrae))


def labelled(complete=True, approximate=False, **depths):
    vertebrae = [LabelledVertebra(name, np.array([0, 0, -z]), approximate) for name, z in depths.items()]
    return Labels(tuple(vertebrae), complete=complete)


@pytest.mark.parametrize(("off_mm", "identified"), [(0, True), (20, True), (20.1, False)])
def test_identified_within_20_mm(off_mm, identified):
    (vertebra,) = score(predicted(("L1", off_mm)), labelled(L1=0)).vertebrae
    assert (vertebra.identified, vertebra.error_mm) == (identified, off_mm)


def test_a_nearer_label_counts_even_if_its_name_was_not_predicted():
    assert score(predicted(("C4", 10)), labelled(C4=0, C5=16)).verdicts == (MISNAMED,)


def test_a_missed_vertebra_is_wrong_but_not_misnamed():
    result = score(predicted(("L1", 0)), labelled(L1=0, L2=35))
    assert (result.wholly_right, result.misnamed) == (False, False)
    assert result.vertebrae[1].error_mm is None
    assert figures([result])["identification_rate"] == 0.5


def test_a_shift_misnames_every_body():
    result = score(predicted(("T12", 0), ("L1", 35)), labelled(L1=0, L2=35))
    assert result.verdicts == (MISNAMED, MISNAMED)
    assert [(v.called, v.error_mm) for v in result.vertebrae] == [("T12", 35), ("L1", None)]
    assert result.extra == ("T12",)


def test_an_approximate_centre_counts_for_identification_only():
    (vertebra,) = score(predicted(("L1", 5)), labelled(approximate=True, L1=0)).vertebrae
    assert (vertebra.identified, vertebra.error_mm) == (True, None)


@pytest.mark.parametrize(("complete", "extra"), [(True, ("C4", "C7")), (False, ())])
def test_beyond_an_incomplete_run_nothing_is_false(complete, extra):
    spine = predicted(("C4", -16), ("C5", 0), ("C6", 16), ("C7", 32))
    result = score(spine, labelled(complete, C5=0, C6=16))
    assert (result.extra, result.verdicts) == (extra, (UNKNOWN, RIGHT, RIGHT, UNKNOWN))
    assert result.wholly_right


def test_inside_an_incomplete_run_a_body_is_extra_unless_the_labels_skip_a_level():
    assert score(predicted(("T12", 0), ("T13", 22), ("L1", 44)), labelled(False, T12=0, L1=44)).extra == (
        "T13",
    )
    assert score(predicted(("L1", 0), ("L2", 35), ("L3", 70)), labelled(False, L1=0, L3=70)).extra == ()


def test_an_unnamed_body_is_missed_but_neither_misnamed_nor_extra():
    result = score(predicted((None, 0)), labelled(L1=0))
    assert (result.verdicts, result.extra, result.wholly_right) == ((UNKNOWN,), (), False)


def test_a_failed_scan_misses_everything():
    pooled = figures([score(None, labelled(L1=0)), score(None, labelled())])
    assert (pooled["vertebrae"], pooled["identified"], pooled["wholly_right"], pooled["failed"]) == (
        1,
        0,
        0,
        2,
    )


depths = st.dictionaries(st.sampled_from(LUMBAR), st.integers(0, 150))


@given(depths, depths)
def test_agrees_with_the_paper_s_sentence(truth, guess):
    def identified(name):
        if name not in guess:
            return False
        nearest = min(sorted(truth), key=lambda other: abs(truth[other] - guess[name]))
        return abs(guess[name] - truth[name]) <= 20 and nearest == name

    result = score(predicted(*guess.items()), labelled(**truth))
    assert {v.level: v.identified for v in result.vertebrae} == {name: identified(name) for name in truth}


@pytest.mark.parametrize("necks", [1, 50])
def test_the_whole_spine_rate_does_not_depend_on_how_many_scans_show_a_region(necks):
    identified = [("C3", True)] * necks + [("T4", True), ("T13", False), ("L6", False), ("S1", True)]
    scores = [VertebraScore(level, is_identified, None, None) for level, is_identified in identified]
    assert whole_spine_rate(scores) == pytest.approx((7 + 12 / 2 + 2) / 26)
    assert whole_spine_rate(scores[:-1]) is None
