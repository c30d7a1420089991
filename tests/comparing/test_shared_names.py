"""One numbering for two results whose vertebrae have been paired."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import spinemark
from spinemark.comparing.naming import share_names
from spinemark.core.doubts import Doubt, Scope
from spinemark.core.scan import Grid
from spinemark.writing.result import to_json
from tests.support.candidates import candidates_like, numbered, run_of


def result(first, last, sharpness=3.0, visit=0):
    """Scans of different visits have different grids, and so different fingerprints."""
    candidates = candidates_like(run_of(first, last), sharpness)
    centers = candidates.centers_lps
    return numbered(
        candidates, view=Grid.spanning(np.array([centers.min(0) - 60 - visit, centers.max(0) + 60]), 3)
    )


def pairs(first, count, in_later=0):
    return [(first + n, in_later + n) for n in range(count)]


def codes(spine):
    return [doubt.code for doubt in spine.doubts]


WITH_SACRUM = result("L1", "S1")
GUESSED = result("L1", "L3", 0.5, visit=1)
L2_TO_L4 = pairs(1, 3)


def test_a_landmark_in_either_scan_names_both():
    assert "no_landmark" in codes(GUESSED)
    forward = share_names(WITH_SACRUM, GUESSED, L2_TO_L4)
    backward = share_names(GUESSED, WITH_SACRUM, [pair[::-1] for pair in L2_TO_L4])
    assert forward.earlier == backward.later == WITH_SACRUM
    named = forward.later
    assert named == backward.earlier
    assert (named.status, named.levels, named.corrected) == ("ok", ("L2", "L3", "L4"), False)
    source = named.named_from
    assert (source.fingerprint, source.counted_from) == (WITH_SACRUM.scan.fingerprint, ("sacrum",))
    assert "counted from the sacrum" in named.notes[0]
    assert "sacrum alone" in named.assumption


def test_metal_is_no_doubt_once_the_other_scan_gives_the_count():
    metal = Doubt("metal", Scope.COUNT, "There is metal.")
    instrumented = spinemark.resolve(replace(GUESSED.observations, doubts=(metal,)))
    assert "metal" in codes(instrumented)
    assert share_names(WITH_SACRUM, instrumented, L2_TO_L4).later.status == "ok"


def test_two_guesses_become_one_and_stay_a_guess():
    shared = share_names(result("L2", "L4", 0.5), GUESSED, pairs(0, 3))
    assert shared.earlier.levels == shared.later.levels
    assert shared.earlier.status == shared.later.status == "review"


def test_a_correction_names_both_and_a_landmark_against_it_is_a_doubt():
    corrected = spinemark.renumber(GUESSED, {"L1": "L1"})
    shared = share_names(WITH_SACRUM, corrected, L2_TO_L4)
    assert shared.later == corrected
    assert shared.conflict == ("L2", "L1")
    assert shared.earlier.levels[1:4] == corrected.levels
    assert shared.earlier.named_from.corrected
    assert "counts_conflict" in codes(shared.earlier)


def test_two_corrections_that_disagree_both_stand():
    one, other = spinemark.renumber(WITH_SACRUM, accept=True), spinemark.renumber(GUESSED, {"L1": "L1"})
    shared = share_names(one, other, L2_TO_L4)
    assert (shared.earlier, shared.later, shared.conflict) == (one, other, ("L2", "L1"))


def test_counts_from_two_landmarks_that_conflict_give_the_variant_and_a_doubt():
    from_ribs, from_sacrum = result("T11", "L4", visit=2), WITH_SACRUM
    assert from_ribs.status == from_sacrum.status == "ok"
    shared = share_names(from_ribs, from_sacrum, pairs(3, 3))
    assert shared.conflict == ("L2", "L1")
    assert shared.later.levels == ("L2", "L3", "L4", "L5", "L6", "S1")
    assert "counts_conflict" in codes(shared.earlier)
    assert "counts_conflict" in codes(shared.later)


def test_a_later_correction_outranks_borrowed_names_and_a_reset_drops_them():
    named = share_names(WITH_SACRUM, GUESSED, L2_TO_L4).later
    corrected = spinemark.renumber(named, {"L2": "L3"})
    assert (corrected.levels, corrected.named_from) == (("L3", "L4", "L5"), None)
    assert spinemark.renumber(named, reset=True) == GUESSED


def test_names_do_not_come_back_to_vouch_for_their_source():
    corrected = spinemark.renumber(result("L2", "L4", 0.5), {"L2": "L2"})
    named = share_names(corrected, GUESSED, pairs(0, 3)).later
    assert named.status == "ok"
    again = share_names(spinemark.renumber(corrected, reset=True), named, pairs(0, 3))
    assert again.earlier.status == again.later.status == "review"


def test_names_pass_on_to_a_third_scan_with_their_first_source():
    second = share_names(WITH_SACRUM, GUESSED, L2_TO_L4).later
    third = share_names(second, result("L3", "L5", 0.5, visit=3), pairs(0, 3)).later
    assert (third.status, third.levels, third.named_from) == ("ok", second.levels, second.named_from)


@given(st.integers(0, 3), st.sampled_from([None, "L4", "L5"]), st.sampled_from([None, "T12", "L1", "L3"]))
def test_no_correction_is_overruled_and_a_second_comparison_changes_nothing(first, for_l5, for_l1):
    earlier = spinemark.renumber(WITH_SACRUM, {"L5": for_l5}) if for_l5 else WITH_SACRUM
    later = spinemark.renumber(GUESSED, {"L1": for_l1}) if for_l1 else GUESSED
    shared = share_names(earlier, later, pairs(first, 3))
    for before, after in ((earlier, shared.earlier), (later, shared.later)):
        assert after.corrections == before.corrections
        assert after.levels == before.levels or not before.corrections
    assert shared.conflict or shared.earlier.levels[first : first + 3] == shared.later.levels
    assert share_names(shared.earlier, shared.later, pairs(first, 3)) == shared


def test_borrowed_names_are_stored_and_resolved_again(tmp_path):
    named = share_names(WITH_SACRUM, GUESSED, L2_TO_L4).later
    spinemark.save_result(named, tmp_path / "a.json")
    loaded = spinemark.load_result(tmp_path / "a.json")
    assert loaded == named == spinemark.resolve(loaded.observations, loaded.edits)


def test_a_corrected_result_of_format_3_opens_whole_and_lends_its_names(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "released/format-3.zip") as archive:
        path = Path(archive.extract("a.json", tmp_path))
    old, spine = json.loads(path.read_bytes()), spinemark.load_result(path)
    assert old["format"] == 3
    for key in ("status", "vertebrae", "corrections", "edits", "counted_from"):
        assert to_json(spine)[key] == old[key]
    assert share_names(spine, GUESSED, pairs(2, 3)).later.levels == ("L3", "L4", "L5")
