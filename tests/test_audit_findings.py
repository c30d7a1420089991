from dataclasses import replace

import numpy as np
import pytest

from spinemark.auditing.findings import audit
from spinemark.core.labels import LabelledVertebra
from spinemark.core.spine import Status
from tests.support.spines import CENTERS, column_scan, spine_on

SCAN = column_scan()
SPINE = spine_on(SCAN)
DOUBTFUL = replace(SPINE, status=Status.REVIEW)


def points(names, offset=(0, 0, 0)):
    """Labels on the five bodies in turn. A dash leaves one out."""
    pairs = zip(names.split(), CENTERS, strict=True)
    return [LabelledVertebra(name, np.add(center, offset)) for name, center in pairs if name != "-"]


def found(result):
    return {(finding.kind, finding.levels) for finding in result.findings}


@pytest.mark.parametrize("offset", [(0, 0, 0), (2, 15, -6)], ids=["bodies", "whole vertebrae"])
def test_right_labels_agree(offset):
    result = audit(SPINE, points("L1 L2 L3 L4 L5", offset)[::-1])
    assert (result.verdict, result.findings) == ("agrees", ())


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("T12 L1 L2 L3 L4", "Our L1-L5 is labelled T12-L4, a shift of 1 level."),
        ("L2 L3 L4 L5 S1", "Our L1-L5 is labelled L2-S1, a shift of 1 level."),
        ("L1 L2 L3 L5 L6", "Our L4-L5 is labelled L5-L6, a shift of 1 level."),
        ("T11 T12 L1 L2 L3", "Our L1-L5 is labelled T11-L3, a shift of 2 levels."),
    ],
)
def test_a_shift_is_one_finding(names, message):
    result = audit(SPINE, points(names))
    assert (result.verdict, [finding.message for finding in result.findings]) == ("disagrees", [message])


@pytest.mark.parametrize(
    ("names", "finding"),
    [
        ("L1 L2 - L4 L5", ("missing", ("L3",))),
        ("- L2 L3 L4 L5", ("missing", ("L1",))),
        ("- - - - -", ("missing", ("L1", "L2", "L3", "L4", "L5"))),
        ("L1 L2 L2 L4 L5", ("doubled", ("L2",))),
        ("L1 L3 L2 L4 L5", ("out of order", ("L3", "L2"))),
    ],
)
def test_each_kind_of_fault_is_named(names, finding):
    result = audit(SPINE, points(names))
    assert result.verdict == "disagrees"
    assert finding in found(result)


def test_two_names_on_one_body_are_doubled():
    labels = [*points("L1 L2 L3 L4 L5"), *points("- - - - L6", (0, 0, -4))]
    assert ("doubled", ("L5", "L6")) in found(audit(SPINE, labels))


def test_a_label_beside_the_spine_is_misplaced():
    labels = [*points("L1 L2 - L4 L5"), *points("- - L3 - -", (40, 0, 0))]
    assert found(audit(SPINE, labels)) == {("missing", ("L3",)), ("misplaced", ("L3",))}


def test_labels_may_stop_short_of_the_sacrum_and_of_a_cut_body():
    spine = spine_on(SCAN, ("L3", "L4", "L5", "S1", "S2"))
    spine = replace(spine, vertebrae=(replace(spine["L3"], at_edge=True), *spine.vertebrae[1:]))
    assert audit(spine, points("- L4 L5 - -")).verdict == "agrees"
    assert audit(spine, points("L3 L4 L5 - S1")).verdict == "agrees"


def test_a_label_on_a_sliver_beyond_our_run_is_not_held_against_them():
    labels = [*points("T12 - - - -", (0, 0, 17)), *points("L1 L2 L3 L4 L5")]
    assert audit(SPINE, labels).summary == "The labels agree with ours: 5 of 6 could be checked."


def test_a_partial_run_is_fine_in_mr_or_if_declared():
    assert audit(SPINE, points("- - L3 L4 L5"), complete=False).verdict == "agrees"
    assert audit(spine_on(column_scan(modality="MR")), points("- - L3 L4 L5")).verdict == "agrees"
    assert audit(SPINE, points("L1 - L3 L4 L5"), complete=False).verdict == "disagrees"


@pytest.mark.parametrize("names", ["L1 L2 L3 L4 L5", "T12 L1 L2 L3 L4", "L5 L4 L3 L2 L1"])
@pytest.mark.parametrize("spine", [DOUBTFUL, spine_on(SCAN, ())], ids=["review", "no spine"])
def test_where_we_are_unsure_we_say_so(spine, names):
    result = audit(spine, points(names))
    assert result.verdict == "unsure"
    assert not any(finding.certain for finding in result.findings)


def test_labels_that_contradict_themselves_need_no_numbering_of_ours():
    assert audit(DOUBTFUL, points("L1 L2 L2 L4 L5")).verdict == "disagrees"


@pytest.mark.parametrize(("is_cut", "verdict"), [(True, "agrees"), (False, "disagrees")])
def test_a_second_label_on_an_end_body_is_a_sliver_only_where_the_image_cuts_it(is_cut, verdict):
    top, *others = SPINE.vertebrae
    spine = replace(SPINE, vertebrae=(replace(top, at_edge=is_cut), *others))
    sliver = LabelledVertebra("T12", np.add(CENTERS[0], (0, -10, 3)))
    assert audit(spine, [sliver, *points("L1 L2 L3 L4 L5")]).verdict == verdict
