import shutil

import pytest
from PIL import Image

from spinemark.cli import run
from spinemark.cohort.decisions import Applied, apply_decisions
from spinemark.cohort.review.versions import revision_of
from spinemark.errors import LabelError

FOUND, SHIFTED = "L1 L2 L3 L4 L5 S1", "T12 L1 L2 L3 L4 L5"


@pytest.fixture
def done(cohort):
    cohort.add("a.nii", "=b.nii").run()
    return cohort


def decisions(cohort, *rows, header="result,decision,levels,version,bodies"):
    path = cohort.output.parent / "decisions.csv"
    path.write_text("\n".join([header, *rows]), encoding="utf-8")
    return path


def rename(cohort, result, levels=SHIFTED):
    return f"{result},rename,{levels},{revision_of(cohort.spine(result))}"


def test_decisions_reach_results_pictures_tables_and_page_without_the_scans(done):
    shutil.rmtree(done.source)
    path = decisions(done, rename(done, "a.json"), "'=b.json,accept")
    assert apply_decisions(done.output, path) == Applied(2, 0, ())
    assert done.column("levels") == {"a.nii": SHIFTED, "'=b.nii": FOUND}
    assert set(done.column("corrected").values()) == {"true"}
    assert [row["level"] for row in done.table("vertebrae.csv") if row["scan"] == "a.nii"] == SHIFTED.split()
    with Image.open(done.output / "a.png") as picture:
        assert SHIFTED in picture.info["Description"]
    assert revision_of(done.spine("a.json")) in (done.output / "index.html").read_text()


def test_applying_twice_shifts_once(done):
    path = decisions(done, rename(done, "a.json"))
    apply_decisions(done.output, path)
    once = done.spine("a.json")
    assert apply_decisions(done.output, path) == Applied(0, 1, ())
    assert done.spine("a.json") == once


def test_an_old_file_does_not_undo_a_later_correction(done):
    path = decisions(done, rename(done, "a.json"))
    apply_decisions(done.output, path)
    run(["renumber", str(done.output / "a.json"), "--set", "L4=L5"])
    (problem,) = apply_decisions(done.output, path).problems
    assert "line 2: a.json has changed" in problem
    assert done.column("levels")["a.nii"] == FOUND


def test_a_decision_on_a_scan_that_was_replaced_is_refused(done):
    path = decisions(done, rename(done, "a.json"))
    done.add("a.nii").run()
    assert "has changed" in apply_decisions(done.output, path).problems[0]
    assert not done.spine("a.json").corrections


def test_a_file_saved_by_a_spreadsheet_gives_the_same(done):
    rows = ["", ";;", f"Rename; =b.json ;{SHIFTED.lower()}"]
    path = decisions(done, *rows, header="\ufeffOur review\nDecision;Result;Levels")
    assert apply_decisions(done.output, path) == Applied(1, 0, ())
    assert done.column("levels")["'=b.nii"] == SHIFTED


def test_accents_match_however_they_are_stored(cohort):
    cohort.add("e\u0301.nii").run(formats="json")
    assert apply_decisions(cohort.output, decisions(cohort, "\u00e9.json,accept")) == Applied(1, 0, ())


def test_bad_rows_are_named_by_their_lines_and_stop_no_other(done, capsys):
    outside = shutil.copy(done.output / "a.json", done.output.parent / "outside.json")
    before = outside.read_bytes()
    causes = {
        "../outside.json,accept": "not one of the results",
        f"{outside},accept": "not one of the results",
        ",accept": "not one of the results",
        "a.json,shift": "must be accept or rename",
        "a.json,rename,L1 L2": "has 6 vertebrae",
        "a.json,rename,L1 L2 L3 L4 L5 X": "'X' is not a level",
        "a.json,rename,L1 L1 L3 L4 L5 S1": "No spine can be numbered",
        f"a.json,accept,{SHIFTED}": "say rename",
        "a.json,reject": "needs a reason",
        "a.json,rename,L1 L2,,1 1": "listed twice",
        "a.json,rename,L1 L2,,1 new": "is no body",
        "a.json,rename,L1 L2,,1 new@9/9/9999": "a.json: The point 9, 9, 9999 lies outside the scan",
    }
    for row, cause in causes.items():
        path = decisions(done, "=b.json,accept", row)
        assert run(["renumber", str(done.output), "--decisions", str(path)]) == 1
        errors = capsys.readouterr().err
        assert "decisions.csv, line 3: " in errors
        assert cause in errors
    assert done.column("corrected") == {"a.nii": "false", "'=b.nii": "true"}
    assert outside.read_bytes() == before


def test_rows_that_contradict_each_other_are_both_refused(done):
    applied = apply_decisions(done.output, decisions(done, "a.json,accept", rename(done, "a.json")))
    assert (applied.changed, len(applied.problems)) == (0, 2)


def test_a_folder_that_no_batch_wrote_is_refused(done):
    with pytest.raises(LabelError, match="not the output folder of a batch"):
        apply_decisions(done.source, decisions(done))
    assert not (done.source / ".spinemark").exists()


STAMPED = "result,decision,levels,version,bodies,reason,stamp"


def stamped(cohort, kind, version, levels="", reason="", stamp="d0001-abc"):
    row = f"a.json,{kind},{levels},{version},,{reason},{stamp}"
    return apply_decisions(cohort.output, decisions(cohort, row, header=STAMPED))


def test_a_stamped_row_that_is_changed_in_a_spreadsheet_is_applied(done):
    version = revision_of(done.spine("a.json"))
    assert [stamped(done, "rename", version, SHIFTED).changed for _ in range(2)] == [1, 0]
    assert [stamped(done, "reject", version, SHIFTED, "Motion").changed for _ in range(2)] == [1, 0]
    assert done.column("status")["a.nii"] == "rejected"
    assert [stamped(done, "undo", version, SHIFTED).changed for _ in range(2)] == [1, 0]
    assert (done.column("levels")["a.nii"], done.column("corrected")["a.nii"]) == (FOUND, "false")


def test_a_changed_row_is_refused_once_a_later_decision_has_replaced_it(done):
    version = revision_of(done.spine("a.json"))
    stamped(done, "accept", version)
    stamped(done, "rename", version, SHIFTED, stamp="d0002-abc")
    assert stamped(done, "accept", version) == Applied(0, 1, ())
    assert "has changed since" in stamped(done, "reject", version, reason="Motion").problems[0]
    assert done.column("levels")["a.nii"] == SHIFTED


def test_an_undo_without_a_stamp_takes_back_the_last_file_or_is_refused(done):
    apply_decisions(done.output, decisions(done, rename(done, "a.json")))
    undo = decisions(done, "a.json,undo")
    assert [apply_decisions(done.output, undo).changed for _ in range(2)] == [1, 0]
    assert not done.spine("a.json").corrected
    run(["renumber", str(done.output / "a.json"), "--accept"])
    assert "--reset" in apply_decisions(done.output, undo).problems[0]


def test_a_revert_goes_back_one_decision_whoever_made_it_and_only_once(done):
    found = revision_of(done.spine("a.json"))
    stamped(done, "rename", found, SHIFTED)
    shifted = revision_of(done.spine("a.json"))
    stamped(done, "reject", shifted, reason="Motion", stamp="d0002-abc")
    rejected = revision_of(done.spine("a.json"))

    assert [stamped(done, "revert", rejected, stamp="d0003-other").changed for _ in range(2)] == [1, 0]
    assert (done.column("status")["a.nii"], done.column("levels")["a.nii"]) == ("ok", SHIFTED)
    assert "has changed since" in stamped(done, "undo", rejected, stamp="d0004-other").problems[0]
    assert stamped(done, "revert", shifted, stamp="d0005-other").changed == 1
    assert not done.spine("a.json").corrected
    assert "--reset" in stamped(done, "revert", found, stamp="d0006-other").problems[0]
    assert "needs the column version" in stamped(done, "revert", "", stamp="").problems[0]
