"""The picture of a comparison: both spines level with each other, with the changes marked."""

from __future__ import annotations

import io
from dataclasses import replace

import numpy as np
from PIL import Image

from spinemark.comparing.comparison import Comparison, MatchStatus, Pair
from spinemark.comparing.straightening import (
    ANTERIOR_MM,
    BEYOND_ENDS_MM,
    POSTERIOR_MM,
    StraightenedSpine,
    straightened,
)
from spinemark.core.scan import Scan
from spinemark.core.spine import Spine, Status
from spinemark.writing.pen import AMBER, GREEN, GREY, INK, RED, WHITE, Colour, Pen, wrapped
from spinemark.writing.rejection import publishable

_STATUS_COLOURS = {MatchStatus.OK: GREEN, MatchStatus.REVIEW: AMBER, MatchStatus.NO_MATCH: RED}
_MARGIN_PX, _GAP_PX, _LINE_PX, _TABLE_PX = 14, 6, 20, 270
_TALLEST_PX, _FINEST_PX_PER_MM = 1100, 3.0
_HEADING_SIZE, _TEXT_SIZE, _SMALL_SIZE = 17, 15, 12
_COLUMNS_PX = {"Height, mm": 85, "HU": 135}
"""The right edge of each column of the table."""
_LONGEST_NAME = 22
_LEGEND = (
    "Straightened sagittal views, anterior to the left. "
    "Each matched vertebra is shown in the same plane in both. "
    "Changes are later minus earlier, and a dash is not measured. Red: a new fracture. Amber: possibly one. "
    "A grey level is in one scan only, and one with ? is not certain."
)


def encode_png(comparison: Comparison, earlier: Scan, later: Scan) -> bytes:
    """Draw a comparison of these two scans."""
    comparison = replace(
        comparison, earlier=publishable(comparison.earlier), later=publishable(comparison.later)
    )
    views = straightened(comparison, earlier, later)
    height_mm = BEYOND_ENDS_MM + max(max(view.rows_mm.values(), default=BEYOND_ENDS_MM) for view in views)
    px_per_mm = min(_FINEST_PX_PER_MM, _TALLEST_PX / height_mm)
    view_px = round((ANTERIOR_MM + POSTERIOR_MM) * px_per_mm) + _GAP_PX
    text_px = 2 * view_px + _TABLE_PX
    lines = [
        (line, colour) for text, colour in _remarks(comparison) for line in wrapped(text, _TEXT_SIZE, text_px)
    ]
    legend = wrapped(_LEGEND, _SMALL_SIZE, text_px) if comparison.pairs else []
    top = 2 * _MARGIN_PX + (len(lines) + 2) * _LINE_PX + 4
    bottom = top + round(height_mm * px_per_mm) + _MARGIN_PX

    picture = Image.new("RGB", (text_px + 2 * _MARGIN_PX, bottom + len(legend) * _LINE_PX), INK)
    pen = Pen(picture)
    _draw_heading(pen, comparison)
    for n, (line, colour) in enumerate(lines):
        pen.text((_MARGIN_PX, _MARGIN_PX + 38 + n * _LINE_PX), line, _TEXT_SIZE, colour, rim=False)
    for n, line in enumerate(legend):
        pen.text((_MARGIN_PX, bottom + n * _LINE_PX), line, _SMALL_SIZE, GREY, rim=False)

    sides = (
        ("Earlier", comparison.earlier, earlier, {pair.earlier_id: pair for pair in comparison}),
        ("Later", comparison.later, later, {pair.later_id: pair for pair in comparison}),
    )
    for n, (view, (when, spine, scan, pairs)) in enumerate(zip(views, sides, strict=True)):
        panel = view.render(scan, height_mm, px_per_mm)
        _mark_vertebrae(Pen(panel), view, spine, pairs, px_per_mm)
        picture.paste(panel, (_MARGIN_PX + n * view_px, top))
        pen.text((_MARGIN_PX + n * view_px, top - 11), _title(when, spine), _SMALL_SIZE, GREY, rim=False)
    if comparison.pairs:
        rows_px = {
            comparison.earlier.vertebrae[n].id: top + mm * px_per_mm for n, mm in views[0].rows_mm.items()
        }
        _draw_table(pen, comparison, (_MARGIN_PX + 2 * view_px, top), rows_px)
    content = io.BytesIO()
    picture.save(content, "PNG", compress_level=1)
    return content.getvalue()


def _draw_heading(pen: Pen, comparison: Comparison) -> None:
    status, y = comparison.status.replace("_", " ").upper(), _MARGIN_PX + 10
    pen.tag((_MARGIN_PX, y), status, _HEADING_SIZE, _STATUS_COLOURS[comparison.status], solid=True)
    start = _MARGIN_PX + pen.tag_size(status, _HEADING_SIZE)[0] + 10
    pen.text((start, y), comparison.extent, _HEADING_SIZE, WHITE, rim=False)


def _remarks(comparison: Comparison) -> list[tuple[str, Colour]]:
    colours = set(map(_colour, comparison))
    fracture_colour = next((colour for colour in (RED, AMBER) if colour in colours), WHITE)
    summaries = [(comparison.fracture_summary, fracture_colour), (comparison.hu_summary, GREY)]
    found = [(text, colour) for text, colour in summaries if text]
    note_colour = GREY if comparison.level_status is MatchStatus.OK else AMBER
    notes = [(note, note_colour) for note in comparison.notes]
    return [*((reason, AMBER) for reason in comparison.reasons), *found, *notes]


def _title(when: str, spine: Spine) -> str:
    name = " ".join((spine.scan.name or "").split())
    name = name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}"
    return f"{when}, {spine.modality}{': ' if name else ''}{name}"


def _colour(pair: Pair | None) -> Colour:
    if pair is None:
        return GREY
    if pair.is_possible_fracture:
        return AMBER
    return RED if pair.new_fracture else WHITE


def _mark_vertebrae(
    pen: Pen, view: StraightenedSpine, spine: Spine, pairs: dict[int, Pair], px_per_mm: float
) -> None:
    for index, row_mm in view.rows_mm.items():
        vertebra = spine.vertebrae[index]
        colour = _colour(pairs.get(vertebra.id))
        is_doubtful = vertebra.level and spine.status is not Status.OK
        pen.tag((4, row_mm * px_per_mm), spine.tags[index] + ("?" if is_doubtful else ""), _TEXT_SIZE, colour)
        if colour in (RED, AMBER) and vertebra.outline:
            points_lps = np.array([*vertebra.outline.sagittal, vertebra.outline.sagittal[0]])
            pen.line(view.project(index, points_lps) * px_per_mm, colour, 1.5)


def _draw_table(pen: Pen, comparison: Comparison, corner: tuple[int, int], rows_px: dict[int, float]) -> None:
    """Each pair's changes, level with its vertebra. `rows_px` goes by the earlier scan's IDs."""
    left, top = corner
    for title, right in _COLUMNS_PX.items():
        pen.text((left + right, top - 11), title, _SMALL_SIZE, GREY, "rm", rim=False)
    for pair in comparison:
        y, colour = rows_px[pair.earlier_id], _colour(pair)
        changes = (pair.height_change_mm, 1), (pair.hu_change, 0)
        for (change, places), right in zip(changes, _COLUMNS_PX.values(), strict=True):
            text = "-" if change is None else f"{change:+z.{places}f}"
            pen.text((left + right, y), text, _TEXT_SIZE, colour, "rm", rim=False)
        if colour is not WHITE:
            remark = "new fracture" if pair.new_fracture else "fracture?"
            pen.text((left + _COLUMNS_PX["HU"] + 20, y), remark, _TEXT_SIZE, colour, rim=False)
