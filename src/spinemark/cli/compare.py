"""`spinemark compare`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from spinemark.cli import console, options, results

if TYPE_CHECKING:
    from spinemark.comparing.comparison import Comparison, Pair

_COLOURS = {"ok": "green", "review": "yellow", "no_match": "red"}


def compare(
    earlier: Annotated[
        Path, Argument(metavar="EARLIER", readable=False, help="The first scan in time, or its RESULT.json.")
    ],
    later: Annotated[Path, Argument(metavar="LATER", readable=False, help="The second, likewise.")],
    output: options.OutputFolder,
    earlier_scan: Annotated[
        Path | None,
        Option("--earlier-scan", metavar="SCAN", help="The earlier result's scan, if it has moved."),
    ] = None,
    later_scan: Annotated[
        Path | None, Option("--later-scan", metavar="SCAN", help="The later result's scan, if it has moved.")
    ] = None,
    model: options.ModelPaths = None,
    formats: options.Formats = "json,png",
    threads: options.Threads = None,
) -> None:
    """Compare two scans of one patient, vertebra by vertebra.

    Matches the vertebrae by their anatomy, gives both scans one numbering, and reports new fractures and
    other changes. Writes DIR/<earlier>_vs_<later>.json, .csv and .png, a transform for each vertebra, and
    each scan's own result.
    """
    options.check_folder(output)

    from spinemark.comparing import comparer
    from spinemark.pipeline.locator import Locator

    comparison = comparer.compare(
        earlier,
        later,
        earlier_scan=earlier_scan,
        later_scan=later_scan,
        output=output,
        formats=formats,
        locator=Locator(model=model, threads=threads),
    )
    _show(f"{earlier} and {later}", comparison)
    assert comparison.written
    results.show_written(comparison.written)


def _show(title: str, comparison: Comparison) -> None:
    colour = _COLOURS[comparison.status]
    console.say(f"{title}: {comparison.status} ({comparison.extent})", colour)
    if comparison.pairs:
        rows = [
            (tag, _change(pair.height_change_mm, 1), _change(pair.hu_change, 0), _remark(pair))
            for tag, pair in zip(comparison.tags, comparison, strict=True)
        ]
        console.table(("Level", "Height change mm", "HU change", ""), rows, "<>><")
    for summary in filter(None, (comparison.fracture_summary, comparison.hu_summary)):
        console.say(f"  {summary}")
    for reason in comparison.reasons:
        console.say(f"  {reason}", colour)
    if comparison.level_status != comparison.status:
        console.say(f"  {' '.join(comparison.notes)}", _COLOURS[comparison.level_status])
    for when, spine in (("Earlier", comparison.earlier), ("Later", comparison.later)):
        remarks = [*spine.notes, *filter(None, [spine.assumption])]
        console.say(" ".join([f"  {when}: {spine.status} ({spine.modality}, {spine.extent}).", *remarks]))


def _change(value: float | None, places: int) -> str:
    return "-" if value is None else f"{value:+z.{places}f}"


def _remark(pair: Pair) -> str:
    return " ".join(filter(None, ["New fracture." if pair.new_fracture else None, pair.height_note]))
