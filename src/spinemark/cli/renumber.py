"""`spinemark renumber`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from spinemark.anatomy import parse_level
from spinemark.cli import console, options, results
from spinemark.errors import UsageError


def renumber(
    target: Annotated[
        Path, Argument(metavar="RESULT.json|DIR", help="A result, or the output folder of a batch.")
    ],
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="L4=L5", help="The body now called L4 is L5. Call an unnamed third body #3."),
    ] = None,
    decisions: Annotated[
        Path | None, Option("--decisions", metavar="FILE.csv", help="Decisions saved from the review page.")
    ] = None,
) -> None:
    """Correct a numbering, without the scan.

    One corrected name renumbers the other vertebrae and the discs. The result records the correction, and the
    pictures and tables beside it follow.
    """
    if bool(changes) == bool(decisions):
        raise UsageError("Give either RESULT.json --set L4=L5, or DIR --decisions FILE.csv.")
    if decisions:
        if target.is_file():
            raise UsageError(f"--decisions applies to the output folder of a batch, but {target} is a file.")
        _renumber_folder(target, decisions)
    else:
        if target.is_dir():
            raise UsageError(f"--set applies to one result's JSON file, but {target} is a folder.")
        names = options.assignments(options.listed(changes), "--set", "L4=L5")
        _renumber_result(
            target, {(old if old[0] == "#" else parse_level(old)): parse_level(names[old]) for old in names}
        )


def _renumber_result(path: Path, names: dict[str, str]) -> None:
    from spinemark import numbering
    from spinemark.writing import rewrite_outputs
    from spinemark.writing.result import load_result

    spine = numbering.renumber(load_result(path), names)
    written = rewrite_outputs(spine, path)
    results.show_spine(path, spine)
    results.show_written(written)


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
