"""CSV tables as spreadsheets save them: any separator, any letter case, empty rows, a title on top."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from spinemark.errors import LabelError
from spinemark.reading.documents import read_text

_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 50


@dataclass(frozen=True)
class Row:
    """`row["image"]` is a cell's text, without spaces round it, and empty where there is no such column."""

    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")


def read_table(path: Path | str, required: Sequence[str]) -> list[Row]:
    """The rows below the first line that names the `required` columns. Column names become `lower_case`."""
    path = Path(path)
    lines = io.StringIO(read_text(path)).readlines()
    start, separator = _find_header(lines, required, path)
    records = _records(lines, start, separator, path)
    columns = [_column(cell) for cell in next(records)[1]]
    if doubled := [column for column in columns if column and columns.count(column) > 1]:
        raise LabelError(f"{path}, line {start + 1}: there are two columns called {doubled[0]}.")
    rows = []
    for line, cells in records:
        if any(cells[len(columns) :]):
            raise LabelError(
                f"{path}, line {line}: the row has more cells than the header. "
                f"Put quotes round a cell that holds {separator!r}."
            )
        if any(cells) and [_column(cell) for cell in cells] != columns:
            rows.append(Row(line, dict(zip(columns, cells, strict=False))))
    return rows


def _column(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def _find_header(lines: list[str], required: Sequence[str], path: Path) -> tuple[int, str]:
    """The header's index among the lines, and the separator that cuts it into the most columns."""
    missing = list(required)
    for index, line in enumerate(lines[:_MAX_TITLE_LINES]):
        separator = max(_SEPARATORS, key=line.count)
        columns = {_column(cell.strip().strip('"')) for cell in line.split(separator)}
        missing = min(missing, [column for column in required if column not in columns], key=len)
        if not missing:
            return index, separator
    raise LabelError(f"{path} has no column called {' or '.join(missing)} in its header.")


def _records(lines: list[str], start: int, separator: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each record from `lines[start]` on, with the number of the line that it starts on."""
    # Strictness makes an unclosed quote an error, where it would swallow the rows below it.
    padded = re.compile(f'" +(?={re.escape(separator)}|$)')
    trimmed = (padded.sub('"', line) for line in lines[start:])
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise LabelError(f"{path}, line {line}: the row is not valid CSV ({error}).") from error
