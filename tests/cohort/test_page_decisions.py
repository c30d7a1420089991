"""The review page in headless Chromium: no decision that the user did not make, and none lost."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from spinemark import resolve, save_result
from spinemark.cli import run
from spinemark.cohort.decisions import apply_decisions
from spinemark.cohort.review.overview import refresh_overview
from spinemark.cohort.review.versions import revision_of
from spinemark.cohort.running.journal import Journal
from spinemark.core.doubts import Doubt, Scope
from spinemark.storage.store import Store
from spinemark.writing.reformats import Reformats
from tests.support.browsers import browser, reviewer  # noqa: F401
from tests.support.outputs import pixels_of

# ruff: noqa: F811
FOUND, SHIFTED = "L1 L2 L3 L4 L5 S1", "T12 L1 L2 L3 L4 L5"


@pytest.fixture
def three(cohort, reviewer):
    cohort.add("a.nii", "b.nii", "c.nii").run(extract=["L3"])
    reviewer.visit(cohort.output)
    return cohort


def pixel_of(cohort, point, view=0):
    return pixels_of(Reformats.read(cohort.output / "a.png"), [point])[view, 0]


def test_decisions_survive_a_reload_and_reach_the_tables_and_extracts(three, reviewer):
    reviewer.press("-", "-", "+", "a")
    reviewer.reject('=1+1, "moved" – 動き')
    reviewer.visit()
    assert "2 not downloaded" in reviewer.text("progress")
    assert reviewer.rows() == [("a.json", "rename", SHIFTED), ("b.json", "reject", "")]
    assert "2 downloaded, to apply" in reviewer.text("progress")

    assert reviewer.apply() == 2
    a, b, c = three.table()
    assert (a["levels"], a["reviewed"], a["extract_file"], a["notes"]) == (SHIFTED, "true", "a_L3.nii.gz", "")
    assert int(a["slice_index"]) < int(c["slice_index"])
    assert (b["status"], b["extract_file"], b["slice_index"]) == ("rejected", "", "")
    assert b["reasons"].endswith(': =1+1, "moved" – 動き')
    assert {row["scan"] for row in three.table("vertebrae.csv")} == {"a.nii", "c.nii"}
    assert reviewer.text("progress") == "0 left to review"
    assert three.run(extract=["L3"]).processed == 0


def test_bodies_are_removed_moved_and_added_by_clicking(three, reviewer):
    before = three.spine("a.json")
    moved, added = np.add(before["L3"].center, (0, 4, 3)), np.add(before["S1"].center, (0, 12, -15))
    reviewer.click_at(pixel_of(three, before["L1"].center))
    reviewer.press("Delete")
    assert reviewer.drawn == "L2 L3 L4 L5 S1"
    reviewer.click_at(pixel_of(three, before["L3"].center))
    reviewer.press("z", "m")
    reviewer.click_at(pixel_of(three, moved))
    reviewer.press("f", "b")
    reviewer.click_at(pixel_of(three, before["L4"].center))
    assert "there already" in reviewer.text("decision")
    reviewer.click_at(pixel_of(three, added))
    reviewer.press("a")

    assert reviewer.apply(path := reviewer.download()) == 1
    after = three.spine("a.json")
    assert (" ".join(after.levels), after.status, after["L3"].id) == (
        "L2 L3 L4 L5 S1 S2",
        "ok",
        before["L3"].id,
    )
    assert np.allclose([after["L3"].center, after["S2"].center], [moved, added], atol=1.5)
    assert after["S2"].measures["slice_index"] is not None
    assert [row["level"] for row in three.table("vertebrae.csv")][:6] == list(after.levels)
    assert reviewer.apply(path) == 0


def test_accepting_after_an_undo_and_a_reload_gives_what_the_page_shows(three, reviewer):
    before = three.spine("a.json")
    reviewer.click_at(pixel_of(three, before["L3"].center))
    reviewer.press("m")
    reviewer.click_at(pixel_of(three, np.add(before["L3"].center, (0, 4, 3))))
    reviewer.press("b")
    reviewer.click_at(pixel_of(three, np.add(before["S1"].center, (0, 12, -15))))
    reviewer.press("a")
    assert apply_decisions(three.output, reviewer.download()).changed == 1
    shown = [(vertebra.level, vertebra.center) for vertebra in three.spine("a.json")]
    assert three.spine("a.json")["L3"].center != before["L3"].center

    reviewer.press("u")
    reviewer.visit()
    reviewer.press("/")
    reviewer.tab.keyboard.type("a.nii")
    reviewer.press("Enter", "a")
    assert "1 not downloaded" in reviewer.text("progress")
    reviewer.apply()
    assert [(vertebra.level, vertebra.center) for vertebra in three.spine("a.json")] == shown
    assert three.column("reviewed")["a.nii"] == "true"


def test_a_name_typed_into_the_menu_is_taken_whole(three, reviewer):
    reviewer.tab.focus("#lowest")
    reviewer.tab.keyboard.type("T5")
    assert reviewer.drawn == "C7 T1 T2 T3 T4 T5"


def test_nothing_is_accepted_unseen_or_by_trying(three, reviewer):
    reviewer.press("1", "0", "+", "-")
    assert reviewer.text("progress") == "0 left to review"
    reviewer.tab.dblclick("#accept")
    assert "1 not downloaded" in reviewer.text("progress")
    reviewer.press("u")
    for key in ("Enter", "a"):
        reviewer.tab.focus("#accept")
        for _ in range(4):
            reviewer.tab.keyboard.down(key)
            reviewer.look()
        reviewer.tab.keyboard.up(key)
        assert "1 not downloaded" in reviewer.text("progress")
        reviewer.press("u")
        assert (reviewer.text("name"), reviewer.text("progress")) == ("a.nii", "0 left to review")


def test_a_change_that_is_not_confirmed_is_kept_and_shown_but_is_no_decision(three, reviewer):
    reviewer.press("-", "j", "a")
    reviewer.visit()
    assert "1 in draft" in reviewer.text("progress")
    assert reviewer.rows() == [("b.json", "accept", FOUND)]
    reviewer.press("n")
    assert reviewer.drawn == SHIFTED


@pytest.mark.parametrize("order", ["old, reload, new", "old, new", "new, old"])
def test_a_change_of_mind_after_a_download_stands_whichever_file_comes_first(three, reviewer, order):
    reviewer.click_at(pixel_of(three, three.spine("a.json")["L1"].center))
    reviewer.press("Delete", "a")
    old = reviewer.download()
    reviewer.press("u", "u", "-", "a")
    if order == "old, reload, new":
        reviewer.apply(old)
        assert "1 not downloaded" in reviewer.text("progress")
        reviewer.apply()
    else:
        files = [old, reviewer.download()]
        for path in files if order == "old, new" else files[::-1]:
            reviewer.apply(path)
    assert three.column("levels")["a.nii"] == SHIFTED
    assert reviewer.text("progress") == "0 left to review"


def test_a_decision_that_is_undone_after_a_download_is_taken_back(three, reviewer):
    reviewer.press("-", "a")
    old = reviewer.download()
    reviewer.press("u", "u")
    reviewer.apply(old)
    reviewer.apply()
    assert not three.spine("a.json").corrected


def test_applied_decisions_are_undone_one_by_one_and_the_scan_is_decided_anew(three, reviewer):
    def apply_and_return():
        assert reviewer.apply() == 1
        reviewer.find("a.nii")
        return three.column("levels")["a.nii"]

    reviewer.click_at(pixel_of(three, three.spine("a.json")["L1"].center))
    reviewer.press("Delete", "a")
    assert apply_and_return() == "L2 L3 L4 L5 S1"
    reviewer.press("-", "a")
    assert apply_and_return() == "L1 L2 L3 L4 L5"

    reviewer.press("u")
    assert "applied decision is to be taken back" in reviewer.text("decision")
    reviewer.press("u")
    assert reviewer.tab.is_disabled("#download")
    for levels in ("L2 L3 L4 L5 S1", FOUND):
        reviewer.press("u")
        assert apply_and_return() == levels == reviewer.drawn
    reviewer.press("u")
    assert "nothing to undo" in reviewer.text("decision")
    reviewer.press("-", "a")
    assert apply_and_return() == SHIFTED
    assert reviewer.text("progress") == "0 left to review"
    for word, listed in (("reviewed", ["a.nii"]), ("review", [])):
        reviewer.tab.fill("#search", word)
        assert reviewer.listed == listed


def test_a_dropped_correction_does_not_return(three, reviewer):
    reviewer.press("-", "a")
    apply_decisions(three.output, path := reviewer.download())
    run(["renumber", str(three.output / "a.json"), "--reset"])
    reviewer.visit()
    assert reviewer.text("progress") == "0 left to review"
    assert "has changed since" in apply_decisions(three.output, path).problems[0]


def test_a_decision_on_a_result_that_has_changed_is_set_aside_with_a_word(three, reviewer):
    reviewer.press("-", "a")
    run(["renumber", str(three.output / "a.json"), "--set", "L1=L2"])
    reviewer.visit()
    reviewer.press("n")
    assert "1 outdated" in reviewer.text("progress")
    assert "no longer applies" in reviewer.text("decision")
    assert reviewer.tab.is_disabled("#download")


def test_copies_keep_their_decisions_apart_until_asked(three, reviewer, tmp_path):
    reviewer.press("-", "a")
    reviewer.visit(shutil.copytree(three.output, tmp_path / "copy"))
    assert (reviewer.drawn, reviewer.text("copies-count")) == (FOUND, "1")
    reviewer.tab.click("#take-over")
    assert reviewer.drawn == SHIFTED


def test_what_a_page_of_0_1_left_in_the_browser_is_offered(three, reviewer):
    key = f"spinemark {Journal(Store(three.output)).identity} a.json"
    stored = json.dumps({"version": revision_of(three.spine("a.json")), "levels": SHIFTED.split()})
    reviewer.tab.evaluate("([key, stored]) => localStorage.setItem(key, stored)", [key, stored])
    reviewer.visit()
    reviewer.tab.click("#take-over")
    assert reviewer.rows() == [("a.json", "rename", SHIFTED)]


def test_l6_is_offered_on_a_doubtful_scan_and_is_ok_once_chosen(cohort, reviewer):
    cohort.add("a.nii", levels=("L4", "L5", "S1")).run()
    doubt = Doubt("sacral_disc", Scope.COUNT, "There is a full disc below S1.")
    seen = cohort.spine("a.json").observations
    save_result(resolve(replace(seen, doubts=(doubt,))), cohort.output / "a.json")
    refresh_overview(cohort.output)
    assert cohort.column("status") == {"a.nii": "review"}
    reviewer.visit(cohort.output)
    reviewer.tab.get_by_title("L4 L5 L6", exact=True).click()
    reviewer.press("a")
    reviewer.apply()
    assert (cohort.table()[0]["levels"], cohort.table()[0]["status"], cohort.table()[0]["reasons"]) == (
        "L4 L5 L6",
        "ok",
        "",
    )
