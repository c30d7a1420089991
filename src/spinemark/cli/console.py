"""Plain text for the terminal. Results go to stdout; errors, warnings and notes go to stderr."""

import itertools
import logging
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer

from spinemark.errors import SpinemarkError

FAILED, WRONG_CALL, DISAGREES, INTERRUPTED = 1, 2, 3, 130
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]+")


def say(line: str = "", colour: str | None = None, *, bold: bool | None = None) -> None:
    try:
        typer.secho(_one_line(line), fg=colour, bold=bold)
    except BrokenPipeError:  # The reader has gone, as `head` does. The files are still wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def note(line: str, colour: str | None = None) -> None:
    typer.secho(_one_line(line), fg=colour, file=sys.stderr)


def remark(line: str) -> None:
    note(f"Note: {line}", "yellow")


def error(line: str) -> None:
    note(f"Error: {line}", "red")


def describe(problem: Exception) -> str:
    """One line for any error. With SPINEMARK_TRACEBACK set, the traceback is printed first."""
    if os.environ.get("SPINEMARK_TRACEBACK"):
        traceback.print_exception(problem)
    if isinstance(problem, SpinemarkError):
        return str(problem)
    if isinstance(problem, MemoryError):
        return "There is not enough memory."
    return f"Unexpected {type(problem).__name__}: {problem} (set SPINEMARK_TRACEBACK=1 to see where)."


def table(header: Sequence[str], rows: Iterable[Sequence[object]], align: str = "") -> None:
    """Print columns. `align` has a `<` or `>` for each; those that it leaves out are set right."""
    lines = [[_one_line(str(value)) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        sides = itertools.chain(align, itertools.repeat(">"))
        cells = (f"{value:{side}{width}}" for value, width, side in zip(line, widths, sides, strict=False))
        say(f"  {'  '.join(cells)}".rstrip(), bold=number == 0)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count} {noun if count == 1 else plural or noun + 's'}"


@contextmanager
def showing_warnings() -> Iterator[None]:
    """Let the library's logged warnings reach stderr."""
    logger, handler = logging.getLogger("spinemark"), _Notes(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        remark(record.getMessage())


def _one_line(text: str) -> str:
    """File names and headers can hold line breaks and escape sequences."""
    return _CONTROLS.sub(" ", text)
