"""The review page in headless Chromium, opened from disk."""

import csv
import shutil
from dataclasses import replace

import pytest

from spinemark.cohort.decisions import Applied, apply_decisions
from spinemark.cohort.page import Page
from spinemark.numbering import wishes
from spinemark.numbering.graph import numberings, whole_spines
from spinemark.store import Store
from spinemark.writing.backdrop import Backdrop

FOUND, SHIFTED = "L1 L2 L3 L4 L5 S1", "T12 L1 L2 L3 L4 L5"
HOSTILE = "=<img src=x onerror=alert(1)>,\"é#%'<!--<script>"
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def tab(browser):
    """A tab that fails the test on any script error, dialog or request beyond the disk."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith("file:") or faults.append(request.url))
        yield page
    assert not faults


@pytest.fixture
def reviewed(cohort):
    cohort.add("a.nii", f"{HOSTILE}.nii").add("z-short.nii", levels=("T7", "T8")).add("air.nii", levels=())
    (cohort.source / "bad.nii").write_text("no scan")
    cohort.run()
    return cohort


def visit(tab, folder):
    tab.goto((folder / "index.html").as_uri())


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def find(tab, text):
    press(tab, "/")
    tab.fill("#search", text)
    press(tab, "Enter")


def listed(tab):
    return tab.locator(".row .name").all_text_contents()


def drawn(tab, count=6):
    return " ".join(tab.locator("#picture .level").all_text_contents()[:count])


def show_spines(tab, folder, spines):
    page = Page(Store(folder))
    for name, spine in spines.items():
        row = {"scan": name, "status": spine.status, "result": f"{name}.json", "least_probability": 0.9}
        page.add(row, spine)
    (folder / "index.html").write_bytes(page.render("test"))
    visit(tab, folder)


def test_doubtful_scans_come_first_and_keys_filter_and_move(reviewed, tab):
    visit(tab, reviewed.output)
    assert listed(tab) == ["z-short.nii", "air.nii", "bad.nii", f"{HOSTILE}.nii", "a.nii"]
    short = reviewed.spine("z-short.json")
    assert tab.locator("#reasons li").all_text_contents() == list(short.reasons)
    press(tab, "1")
    assert drawn(tab, 2) == " ".join(short.alternatives[0].levels)
    press(tab, "j", "ArrowDown", "a", "+", "u", "k")
    assert "not a NIfTI" in tab.text_content("#reasons")
    tab.select_option("#sort", "name")
    assert listed(tab)[-1] == "z-short.nii"
    tab.click("#filters >> text=OK")
    assert listed(tab) == [f"{HOSTILE}.nii", "a.nii"]
    find(tab, "nothing like it")
    press(tab, "a", "j", "n")
    assert tab.text_content("#no-picture") == "No scan matches."


def test_decisions_show_at_once_survive_a_reload_and_apply(reviewed, tab, tmp_path):
    visit(tab, reviewed.output)
    find(tab, "onerror")
    assert (tab.text_content("#name"), drawn(tab)) == (f"{HOSTILE}.nii", FOUND)
    spine = reviewed.spine(f"{HOSTILE}.json")
    x, y = Backdrop.read(reviewed.output / f"{HOSTILE}.png").project([spine["L1"].center])[0, 0]
    dot = tab.locator("#picture circle").first
    assert [float(dot.get_attribute(axis)) for axis in ("cx", "cy")] == pytest.approx([x, y], abs=0.5)
    press(tab, "-", "-", "+")
    assert drawn(tab) == SHIFTED
    tab.reload()
    assert drawn(tab) == SHIFTED
    press(tab, "End", "+", "u", "a")
    with tab.expect_download() as download:
        press(tab, "d")
    download.value.save_as(path := tmp_path / "decisions.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["result"], row["decision"], row["levels"]) for row in csv.DictReader(file)]
    assert rows == [(f"'{HOSTILE}.json", "rename", SHIFTED), ("a.json", "accept", FOUND)]

    assert apply_decisions(reviewed.output, path) == Applied(2, 0, ())
    tab.reload()
    find(tab, "onerror")
    assert drawn(tab) == SHIFTED
    assert "0 to apply" in tab.text_content("#progress")


def test_cohorts_keep_their_decisions_apart(cohort, tab, tmp_path):
    cohort.add("a.nii").run()
    visit(tab, cohort.output)
    press(tab, "-")
    cohort.output = tmp_path / "other"
    cohort.run()
    visit(tab, cohort.output)
    assert drawn(tab) == FOUND


def shifted(names, steps):
    """The page's shift again: the names without those below S2, or none if they leave the spine."""
    for whole in whole_spines():
        top = whole.index(names[0]) if names[0] in whole else len(whole)
        if whole[top : top + len(names)] == names:
            fits = 0 <= top + steps <= len(whole) - len(names)
            return [name for name in whole[top + steps : top + steps + len(names)] if name and fits]
    return []


def test_the_page_shifts_along_the_spine_and_names_the_unnamed(cohort, tab):
    cohort.add("a.nii").run()
    base = cohort.spine("a.json")
    runs = [run for run in numberings(6) if run[0] in ("C1", "T11", "L2", "L5")]
    spines = {
        str(n): replace(wishes.accepted(base, run), edits=(), corrections=(), reviewed=False)
        for n, run in enumerate(runs)
    }
    unnamed = replace(base, vertebrae=tuple(replace(vertebra, level=None) for vertebra in base))
    show_spines(tab, cohort.output, spines | {"a": unnamed})
    tab.select_option("#sort", "name")
    for spine in spines.values():
        for key, steps in (("+", 1), ("-", -1)):
            press(tab, key)
            levels = shifted(tuple(vertebra.level for vertebra in spine), steps)
            expected = f"to {levels[0]}–{levels[-1]}" if levels else ""
            decision = tab.text_content("#decision")
            assert decision.endswith(expected) if expected else not decision
            press(tab, "u")
        press(tab, "j")
    press(tab, "a")
    assert drawn(tab) == "? ? ? ? ? ?"
    tab.select_option("#lowest", "L5")
    assert drawn(tab) == SHIFTED


def test_five_thousand_rows_need_no_more_elements_than_fit(cohort, tab):
    cohort.add("a.nii").run()
    show_spines(tab, cohort.output, dict.fromkeys(map(str, range(5000)), cohort.spine("a.json")))
    press(tab, "End")
    assert tab.text_content("#name") == listed(tab)[-1] == "4999"
    assert len(listed(tab)) < 40
    tab.evaluate("document.getElementById('list').scrollTop /= 2")
    tab.get_by_title("2499", exact=True).click()
    assert tab.text_content("#name") == "2499"
    find(tab, "4321")
    assert listed(tab) == ["4321"]
