"""The review page in headless Chromium, opened from disk: finding one's way."""

import shutil
from dataclasses import replace

import pytest

from spinemark.cohort.review.rows import scan_row
from spinemark.cohort.running.journal import Journal
from spinemark.numbering import edit_requests
from spinemark.numbering.graph import numberings, whole_spines
from tests.support.browsers import browser, reviewer  # noqa: F401
from tests.support.pages import write_page

# ruff: noqa: F811
HOSTILE = "=<img src=x onerror=alert(1)>,\"é#%'<!--<script>"
SHORT = ("T10", "T11")


def show_spines(reviewer, cohort, spines):
    """A page of these results, each with the picture of the cohort's one scan."""
    (record,) = Journal.records_in(cohort.output)
    row, result = scan_row(record, cohort.output)
    rows = [row | {"scan": name, "result": name} for name in spines]
    results = [replace(result, spine=spine) for spine in spines.values()]
    write_page(cohort.output, zip(rows, results, strict=True))
    reviewer.visit(cohort.output)


@pytest.fixture
def mixed(cohort, reviewer):
    cohort.add("a.nii", f"{HOSTILE}.nii").add("sct-short.nii", levels=SHORT).add("air.nii", levels=())
    (cohort.source / "bad.nii").write_text("no scan")
    cohort.run(extract=["L3"])
    reviewer.visit(cohort.output)
    return cohort


def test_doubtful_scans_come_first_and_users_text_stays_text(mixed, reviewer):
    assert reviewer.listed == ["sct-short.nii", "air.nii", "bad.nii", f"{HOSTILE}.nii", "a.nii"]
    assert reviewer.tab.locator("#reasons li").all_text_contents() == list(
        mixed.spine("sct-short.json").reasons
    )
    reviewer.press("j", "ArrowDown")
    assert "not a NIfTI" in reviewer.text("reasons")
    reviewer.press("j")
    assert reviewer.text("name") == f"{HOSTILE}.nii"
    reviewer.tab.wait_for_function("() => document.querySelector('#checks img')?.naturalWidth > 100")
    reviewer.tab.select_option("#sort", "name")
    reviewer.tab.click("#filters >> text=OK")
    assert reviewer.listed == [f"{HOSTILE}.nii", "a.nii"]


def test_the_filter_knows_levels_modalities_and_what_has_changed(mixed, reviewer):
    for text, count in {
        "T1": 0,
        "t10": 1,
        "MR": 0,
        "CT": 4,
        "sct": 1,
        "ok": 2,
        "no spine": 1,
        "T12": 0,
    }.items():
        reviewer.find(text)
        assert len(reviewer.listed) == count, text
    reviewer.press("a", "j", "n", "Escape", "End", "-", "a")
    for text in ("T12", "changed"):
        reviewer.find(text)
        assert reviewer.listed == ["a.nii"]
    reviewer.press("/", "Escape")
    assert (reviewer.tab.input_value("#search"), len(reviewer.listed)) == ("", 5)


def test_n_stays_among_the_doubtful_and_a_says_why_it_cannot_accept(mixed, reviewer):
    visited = [reviewer.press("n") or reviewer.text("name") for _ in range(3)]
    assert visited == ["air.nii", "sct-short.nii", "air.nii"]
    reviewer.press("a")
    assert (reviewer.text("name"), "no body to accept" in reviewer.text("decision")) == ("air.nii", True)
    reviewer.reject("Air")
    reviewer.press("a", "n")
    assert reviewer.text("name") == "sct-short.nii"
    assert reviewer.text("decision") == "No doubtful scan is left. Download your decisions."


def test_the_first_screen_and_a_download_say_what_to_do(mixed, reviewer):
    assert reviewer.tab.is_visible("#guide")
    reviewer.press("j", "j")
    assert "run the command again" in reviewer.text("decision")
    reviewer.press("j", "a", "+", "d")
    assert reviewer.text("command").startswith("spinemark renumber . --decisions ")
    assert "not accepted are not in it: 1" in reviewer.text("left-out")


def test_the_name_and_the_buttons_stay_in_view_however_much_there_is_to_say(cohort, reviewer):
    cohort.add("a.nii", levels=SHORT).run()
    wordy = replace(spine := cohort.spine("a.json"), doubts=spine.doubts * 12)
    show_spines(reviewer, cohort, {"a": wordy, "b": wordy})
    reviewer.tab.evaluate("document.getElementById('about').scrollTop = 999")
    assert reviewer.tab.evaluate("document.getElementById('about').scrollTop") > 0
    reviewer.press("j")
    assert reviewer.tab.evaluate("document.getElementById('about').scrollTop") == 0
    for each in ("name", "accept", "reject", "download"):
        box = reviewer.tab.locator(f"#{each}").bounding_box()
        assert 0 <= box["y"] < box["y"] + box["height"] <= 720
        assert box["x"] + box["width"] <= 1280


def test_zoom_and_pan(mixed, reviewer):
    def box():
        return list(map(float, reviewer.tab.get_attribute("#picture", "viewBox").split()))

    whole, mouse = box(), reviewer.tab.mouse
    mouse.move(500, 400)
    mouse.wheel(0, -100)
    reviewer.tab.wait_for_function(
        f"() => document.getElementById('picture').viewBox.baseVal.width < {whole[2] - 1}"
    )
    reviewer.press("z")
    zoomed = box()
    mouse.down(), mouse.move(560, 400), mouse.up()
    assert box()[0] < zoomed[0]
    assert box()[1:] == pytest.approx(zoomed[1:], abs=0.1)
    reviewer.press("f")
    assert box() == whole


def test_a_scan_whose_picture_is_missing_says_so_and_cannot_be_accepted(mixed, reviewer):
    shutil.rmtree(mixed.output / ".spinemark/backdrops")
    reviewer.visit()
    reviewer.press("a")
    assert "missing" in reviewer.text("no-picture")
    assert not reviewer.tab.is_visible("#picture")
    assert reviewer.tab.is_disabled("#accept")
    assert reviewer.tab.is_disabled("#download")


def shifted(names, steps):
    """The page's shift again: the names, or the same ones if they would leave the spine."""
    for whole in whole_spines():
        top = whole.index(names[0]) if names[0] in whole else len(whole)
        if whole[top : top + len(names)] == names:
            fits = 0 <= top + steps <= len(whole) - len(names)
            return whole[top + steps : top + steps + len(names)] if fits else names
    return names


def spelled(names):
    return " ".join(name or "?" for name in names)


def test_the_page_shifts_along_the_spine_and_names_the_unnamed(cohort, reviewer):
    cohort.add("a.nii").run()
    base, runs = cohort.spine("a.json"), [run for run in numberings(6) if run[0] in ("C1", "T11", "L2", "L5")]
    unnamed = replace(base, vertebrae=tuple(replace(vertebra, level=None) for vertebra in base))
    show_spines(
        reviewer,
        cohort,
        {str(n): edit_requests.accept(base, run) for n, run in enumerate(runs)} | {"a": unnamed},
    )
    for run in runs:
        for key, steps in (("+", 1), ("-", -1)):
            reviewer.press(key)
            assert reviewer.drawn == spelled(shifted(run, steps))
            reviewer.press("0")
        reviewer.press("j")
    reviewer.press("a")
    assert (reviewer.drawn, "no names" in reviewer.text("decision")) == ("? ? ? ? ? ?", True)
    reviewer.tab.select_option("#lowest", "L5")
    assert reviewer.drawn == "T12 L1 L2 L3 L4 L5"


def test_the_two_menus_reach_every_numbering(cohort, reviewer):
    cohort.add("a.nii").run()
    reviewer.visit(cohort.output)
    offered = set()
    for level in reviewer.tab.locator("#lowest option").all_text_contents()[1:]:
        reviewer.tab.select_option("#lowest", level)
        offered |= set(
            reviewer.tab.eval_on_selector_all("#variant option", "all => all.map(each => each.value)")
        )
    assert offered == {",".join(name or "" for name in run) for run in numberings(6)}


def test_five_thousand_rows_need_no_more_elements_than_fit(cohort, reviewer):
    cohort.add("a.nii").run()
    show_spines(reviewer, cohort, dict.fromkeys(map(str, range(5000)), cohort.spine("a.json")))
    reviewer.press("End")
    assert reviewer.text("name") == reviewer.listed[-1] == "4999"
    assert len(reviewer.listed) < 40
    reviewer.tab.evaluate("document.getElementById('list').scrollTop /= 2")
    reviewer.tab.get_by_title("2499", exact=True).click()
    assert reviewer.text("name") == "2499"
    reviewer.find("4321")
    assert reviewer.listed == ["4321"]


def test_a_level_in_the_filter_finds_file_names_too_and_escape_clears_a_chip(cohort, reviewer):
    cohort.add("p1-t2.nii", "p1-t21.nii").add("air.nii", levels=()).run()
    reviewer.visit(cohort.output)
    assert "undefined" not in reviewer.text("decide")
    reviewer.find("t2")
    assert reviewer.listed == ["p1-t2.nii"]
    reviewer.press("Escape")
    reviewer.tab.click("#filters >> text=No spine")
    assert reviewer.listed == ["air.nii"]
    reviewer.press("Escape")
    assert len(reviewer.listed) == 3


def test_the_keyboard_selects_a_body_pans_and_enlarges(cohort, reviewer):
    cohort.add("a.nii").run(extract=["L3"])
    reviewer.visit(cohort.output)
    reviewer.press("ArrowLeft", "ArrowLeft", "Delete")
    assert reviewer.drawn == "L2 L3 L4 L5 S1"  # L5 is gone, and the sacrum is still S1.
    assert "5 bodies in place of 6" in reviewer.text("decision")

    before = reviewer.tab.get_attribute("#picture", "viewBox").split()
    reviewer.press("Shift+ArrowDown")
    after = reviewer.tab.get_attribute("#picture", "viewBox").split()
    assert (after[0], float(after[1]) > float(before[1])) == (before[0], True)
    reviewer.press("e")
    assert reviewer.tab.is_visible("#enlarged")


def test_a_body_cannot_be_placed_outside_the_scan(cohort, reviewer):
    cohort.add("a.nii").run()
    reviewer.visit(cohort.output)
    reviewer.press("b")
    reviewer.click_at((3, 3))
    assert reviewer.text("decision") == "That point lies outside the scan."
    assert reviewer.drawn == "L1 L2 L3 L4 L5 S1"
