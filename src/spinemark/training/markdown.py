"""Figures as text, and tables of them as Markdown."""

import re
from collections.abc import Iterable, Sequence


def of(part: float | None, whole: float | None) -> str:
    """A count with its share: `19/20 (95.0%)`."""
    return f"{part}/{whole} ({(part or 0) / whole:.1%})" if whole else "-"


def millimetres(length: float | None) -> str:
    return "-" if length is None else f"{length:.1f}"


def cell(value: object) -> str:
    """Any value as literal text on one line."""
    return re.sub(r"([\\|*`<\[])", r"\\\1", " ".join(str(value).split()))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cell(value) for value in line)} |" for line in lines)
