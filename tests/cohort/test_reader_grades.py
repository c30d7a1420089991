"""A reader confirms or overrules a fracture grade: by command, by a decisions file, and on the page."""

from dataclasses import replace

import numpy as np
import pytest

import spinemark
from spinemark.cli import run
from spinemark.cohort.review.overview import refresh_overview
from spinemark.pipeline.carrying import carry_decision
from spinemark.writing.reformats import Reformats
from tests.support.browsers import browser, reviewer  # noqa: F401
from tests.support.outputs import pixels_of

# ruff: noqa: F811


def renumber(cohort, *arguments):
    return run(["renumber", str(cohort.output / "a.json"), *arguments])


def grades(spine):
    return {v.level: v.measures["deformity_grade"] for v in spine if v.measures.get("grade_confirmed")}


def test_a_grade_reaches_the_tables_follows_its_body_and_leaves_an_acceptance(cohort, capsys):
    cohort.add("a.nii").run()
    assert renumber(cohort, "--accept") == renumber(cohort, "--grade", "l2=3,L4=0") == 0
    assert "graded by a reader" in capsys.readouterr().out
    expected = {"worst_collapse_level": "L2", "worst_deformity_grade": "3", "unconfirmed_fractures": "0"}
    assert (expected | {"reviewed": "true"}).items() <= cohort.table()[0].items()
    renumber(cohort, "--set", "L5=L4", "--grade", "L4=1")
    assert grades(cohort.spine("a.json")) == {"L1": 3, "L3": 1}
    confirmed = [row["level"] for row in cohort.table("vertebrae.csv") if row["grade_confirmed"] == "true"]
    assert confirmed == ["L1", "L3"]


def test_a_grade_stays_through_a_small_move_and_a_new_version_of_the_scan(cohort):
    cohort.add("a.nii").run()
    found = cohort.spine("a.json")
    graded = spinemark.renumber(found, grade={"L2": 2})
    assert spinemark.renumber(graded, grade={"L2": 2}) == graded
    for step_mm, kept in ((3, {"L2": 2}), (12, {})):
        assert (
            grades(spinemark.renumber(graded, move={"L2": np.add(found["L2"].center, (0, step_mm, 0))}))
            == kept
        )
    assert grades(carry_decision(graded, found)) == {"L2": 2}


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("--grade L2=4", 2),
        ("--grade L2=x", 2),
        ("--grade L2", 2),
        ("--grade C3=1", 1),
        ("--grade L1=1 --remove L1", 1),
    ],
)
def test_an_impossible_grade_changes_nothing(cohort, arguments, status):
    cohort.add("a.nii").run(formats="json")
    assert renumber(cohort, *arguments.split()) == status
    assert not cohort.spine("a.json").edits


def test_a_decisions_file_grades_without_accepting(cohort, tmp_path):
    cohort.add("a.nii", "b.nii").run(formats="json")
    (path := tmp_path / "d.csv").write_text(
        'Result,Decision,Grades\na.json,Grade,"l1 = 2, L3=0"\nb.json,grade,T1=2'
    )
    first, second = (spinemark.apply_decisions(cohort.output, path) for _ in range(2))
    assert (first.changed, second.changed, "grades T1" in first.problems[0]) == (1, 0, True)
    assert (grades(cohort.spine("a.json")), cohort.spine("a.json").reviewed) == ({"L1": 2, "L3": 0}, False)


@pytest.fixture
def fractured(cohort, reviewer):
    """Three scans that are `ok`: `a` has no fracture, `b` one of grade 1, and `c` two, of grades 2 and 3."""
    cohort.add("a.nii", "b.nii", "c.nii").run()
    for name, found in (("a", {}), ("b", {"L2": 1}), ("c", {"L1": 2, "L3": 3})):
        spine = cohort.spine(f"{name}.json")
        measures = [{"deformity_grade": found.get(v.level, 0), "height_loss": 0.3} for v in spine]
        vertebrae = tuple(replace(v, measures=each) for v, each in zip(spine, measures, strict=True))
        spinemark.save_result(replace(spine, vertebrae=vertebrae), cohort.output / f"{name}.json")
    refresh_overview(cohort.output)
    reviewer.visit(cohort.output)
    return cohort


def test_the_page_lists_sorts_and_filters_by_grade(fractured, reviewer):
    assert (reviewer.text("progress"), reviewer.listed[-1]) == ("2 left to review", "a.nii")
    assert fractured.column("unconfirmed_fractures") == {"a.nii": "0", "b.nii": "1", "c.nii": "2"}
    reviewer.tab.select_option("#sort", "grade")
    assert reviewer.listed == ["c.nii", "b.nii", "a.nii"]
    assert "grade 3?" in reviewer.tab.locator(".row .summary").first.text_content()
    reviewer.tab.click("#filters button:has-text('Grade 1')")
    assert reviewer.listed == ["b.nii"]


def test_the_page_confirms_and_overrules_and_accepting_alone_confirms_nothing(fractured, reviewer):
    reviewer.find("b.nii")
    reviewer.press("a")
    assert "2 left to review" in reviewer.text("progress")
    reviewer.find("c.nii")
    assert reviewer.tab.locator(".fracture b").all_text_contents() == ["L1", "L3"]
    reviewer.tab.locator(".fracture").first.locator("button", has_text="0").click()
    reviewer.press("c")
    reviewer.click_at(
        pixels_of(Reformats.read(fractured.output / "c.png"), [fractured.spine("c.json")["L5"].center])[0, 0]
    )
    reviewer.press("g", "g", "-", "a")
    assert "1 left to review" in reviewer.text("progress")
    assert reviewer.apply() == 2
    assert grades(fractured.spine("c.json")) == {"T12": 0, "L2": 3, "L4": 1}
    assert grades(fractured.spine("b.json")) == {}


def test_a_low_vertebra_without_a_grade_is_left_to_review_until_a_reader_grades_it(cohort, reviewer):
    cohort.add("a.nii").run()
    cohort.wedge_without_grade("a.json", "L2")
    reviewer.visit(cohort.output)
    reviewer.find("a.nii")
    reviewer.press("c", "a")
    assert "1 left to review" in reviewer.text("progress")
    assert reviewer.tab.locator(".fracture p").all_text_contents() == ["L2 possible fracture, not graded"]

    reviewer.tab.locator(".fracture button", has_text="2").click()
    reviewer.press("a")
    assert "1 left to review" not in reviewer.text("progress")
    assert reviewer.apply() == 1
    assert grades(cohort.spine("a.json")) == {"L2": 2}
    assert cohort.column("possible_fracture_levels") == {"a.nii": ""}
