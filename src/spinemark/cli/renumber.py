"""`spinemark renumber`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from spinemark.cli import console, options, results
from spinemark.core.anatomy import parse_level
from spinemark.errors import UsageError


def renumber(
    target: Annotated[
        Path, Argument(metavar="RESULT.json|DIR", help="A result, or the output folder of a batch.")
    ],
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="L4=L5", help="The body now called L4 is L5. Call an unnamed third body #3."),
    ] = None,
    remove: Annotated[list[str] | None, Option("--remove", metavar="L4", help="This is no vertebra.")] = None,
    add: Annotated[
        list[str] | None,
        Option("--add", metavar="X,Y,Z", help="There is a vertebra at this point, in LPS mm."),
    ] = None,
    move: Annotated[
        list[str] | None, Option("--move", metavar="L4=X,Y,Z", help="This body's centre is at this point.")
    ] = None,
    points: Annotated[
        Path | None,
        Option("--points", metavar="FILE.mrk.json", help="The point list, as changed in 3D Slicer."),
    ] = None,
    grade: Annotated[
        list[str] | None,
        Option("--grade", metavar="L1=0", help="Confirm or overrule a Genant grade, 0 to 3."),
    ] = None,
    accept: Annotated[bool, Option("--accept", help="The bodies and their names are right.")] = False,
    reject: Annotated[
        str | None, Option("--reject", metavar="REASON", help="This result is not to be used.")
    ] = None,
    reset: Annotated[bool, Option("--reset", help="Drop every earlier edit.")] = False,
    scan: Annotated[
        Path | None, Option("--scan", metavar="SCAN", help="The scan, if it is no longer where it was read.")
    ] = None,
    model: Annotated[
        list[Path] | None,
        Option("--model", metavar="PATH", help="Your own model that measured the result, if it has moved."),
    ] = None,
    formats: Annotated[
        str | None, Option("--format", metavar="LIST", help="More outputs to write, as for locate.")
    ] = None,
    extract: options.Extract = None,
    aligned: options.Aligned = None,
    decisions: Annotated[
        Path | None, Option("--decisions", metavar="FILE.csv", help="Decisions saved from the review page.")
    ] = None,
) -> None:
    """Correct a result: name, remove, add, move or grade vertebrae, and accept or reject it.

    One corrected name renumbers the other vertebrae and the discs. The result records each edit, and its
    pictures and tables follow. Options can be repeated and combined, and go by the names before the call.
    """
    edits = (changes, remove, add, move, points, grade, accept, reject is not None, reset)
    is_for_one_result = any((*edits, scan, model, formats is not None, extract, aligned))
    if is_for_one_result == bool(decisions):
        raise UsageError(
            "Give either RESULT.json with an edit such as --set L4=L5, or DIR --decisions FILE.csv."
        )
    if decisions:
        if target.is_file():
            raise UsageError(f"--decisions applies to the output folder of a batch, but {target} is a file.")
        _renumber_folder(target, decisions)
        return
    if target.is_dir():
        raise UsageError(f"An edit applies to one result's JSON file, but {target} is a folder.")
    names = options.assignments(options.listed(changes), "--set", "L4=L5")
    grades = options.assignments(options.listed(grade), "--grade", "L1=0")
    moves = options.assignments(move or [], "--move", "L4=12.5,-30,104")

    from spinemark.cohort.correcting import renumber_file

    spine, written = renumber_file(
        target,
        {_tag(old): parse_level(new) for old, new in names.items()},
        remove=[_tag(text) for text in options.listed(remove)],
        add=[options.point(text, "--add") for text in add or ()],
        move={_tag(name): options.point(text, f"--move {name}") for name, text in moves.items()},
        points=points,
        grade={_tag(name): value for name, value in grades.items()},
        accept=accept,
        reject=reject,
        reset=reset,
        scan=scan,
        model=model,
        formats=formats,
        extract=options.listed(extract),
        aligned=options.listed(aligned),
    )
    results.show_spine(target, spine)
    results.show_written(written)


def _tag(text: str) -> str:
    return text if text.startswith("#") else parse_level(text)


def _renumber_folder(folder: Path, decisions: Path) -> None:
    from spinemark.cohort.decisions import apply_decisions

    applied = apply_decisions(folder, decisions)
    for problem in applied.problems:
        console.error(problem)
    console.say(
        f"{console.counted(applied.changed, 'decision')} applied, {applied.unchanged} applied before, "
        f"{len(applied.problems)} refused."
    )
    if applied.problems:
        raise typer.Exit(console.FAILED)
