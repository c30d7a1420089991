"""Reading CSV tables as spreadsheets save them: any separator or letter case, empty rows, a title on top."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from spinemark.errors import LabelError
from spinemark.reading.documents import read_text
from spinemark.reading.limits import MAX_COLUMNS

_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 50
"""More than any title takes, so that a row of data far down is never taken for the header."""


@dataclass(frozen=True)
class Row:
    """One row of a table. `row["image"]` is a cell's stripped text, or "" if there is no such column."""

    line: int
    """The line of the file on which the row starts, from 1."""
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")


def read_table(path: Path | str, required: Sequence[str]) -> list[Row]:
    """Read a CSV table. Empty rows and repeats of the header are skipped.

    Args:
        path: The file.
        required: The columns that it must have. The header is the first line that names them all.

    Returns:
        The rows below the header, with column names in `lower_case`.

    Raises:
        LabelError: The file cannot be read, a column is missing or duplicated, there are too many, or a row
            is invalid.
    """
    path = Path(path)
    lines = io.StringIO(read_text(path)).readlines()
    start, separator = _find_header(lines, required, path)
    records = _records(lines, start, separator, path)
    columns = [_column_name(cell) for cell in next(records)[1]]
    if len(columns) > MAX_COLUMNS:
        raise LabelError(f"{path} has {len(columns):,} columns: the limit is {MAX_COLUMNS:,}.")
    if duplicates := [column for column, count in Counter(columns).items() if column and count > 1]:
        raise LabelError(f"{path}, line {start + 1}: there are two columns called {duplicates[0]}.")
    rows = []
    for line, cells in records:
        if any(cells[len(columns) :]):
            raise LabelError(
                f"{path}, line {line}: the row has more cells than the header. "
                f"Put quotes around a cell that holds {separator!r}."
            )
        if any(cells) and [_column_name(cell) for cell in cells] != columns:
            rows.append(Row(line, dict(zip(columns, cells, strict=False))))
    return rows


def _column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def _find_header(lines: list[str], required: Sequence[str], path: Path) -> tuple[int, str]:
    """The header's index among the lines, and the separator that cuts it into the most columns."""
    missing = list(required)
    for index, line in enumerate(lines[:_MAX_TITLE_LINES]):
        separator = max(_SEPARATORS, key=line.count)
        columns = {_column_name(cell.strip().strip('"')) for cell in line.split(separator)}
        missing = min(missing, [column for column in required if column not in columns], key=len)
        if not missing:
            return index, separator
    raise LabelError(f"{path} has no column called {' or '.join(missing)} in its header.")


def _records(lines: list[str], start: int, separator: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each record from `lines[start]` on, with the number of the line that it starts on."""
    # With `strict`, an unclosed quote is an error. Otherwise it would swallow the rows below it.
    space_after_quote = re.compile(f'" +(?={re.escape(separator)}|$)')
    trimmed = (space_after_quote.sub('"', line) for line in lines[start:])
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise LabelError(f"{path}, line {line}: the row is not valid CSV ({error}).") from error
