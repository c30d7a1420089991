"""`spinemark audit`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from spinemark.cli import console, options, results

_COLOURS = {"agrees": "green", "unsure": "yellow", "disagrees": "red"}


def audit(
    source: Annotated[Path, Argument(metavar="SCAN", readable=False, help="The scan that was labelled.")],
    labels: Annotated[
        Path, Argument(metavar="LABELS", readable=False, help="Another tool's mask or points.")
    ],
    scheme: options.Scheme = None,
    modality: options.Modality = None,
    method: options.Method = None,
    model: options.ModelPath = None,
    series: options.Series = None,
    threads: options.Threads = None,
) -> None:
    """Check another tool's labels against ours.

    Reports shifted, missing, doubled and out-of-order levels, with exit status 3. Where we are unsure
    ourselves it says so, with exit status 0.
    """
    from spinemark.locator import Locator
    from spinemark.measures import audit as auditing
    from spinemark.reading import read_scan
    from spinemark.reading.labels import read_points

    locator = Locator(method, model, threads)
    scan = read_scan(source, modality=modality, series=series)
    results.show_notes(scan)
    points = read_points(labels, scan.source.grid, scheme)
    spine = locator.locate(scan)
    report = auditing.audit(spine, points, complete=not _disclaims_completeness(labels))

    console.say(f"{labels}: {report.verdict}. {report.summary}", _COLOURS[report.verdict])
    for finding in report.findings:
        console.say(f"  {finding.kind if finding.certain else 'differs'}: {finding.message}")
    for reason in spine.reasons:
        console.say(f"  Our doubt: {reason}")
    if report.verdict is auditing.Agreement.DISAGREES:
        raise typer.Exit(console.DISAGREES)


def _disclaims_completeness(labels: Path) -> bool:
    from spinemark.reading.documents import read_json

    document = read_json(labels) if labels.suffix.lower() == ".json" and labels.is_file() else None
    return isinstance(document, dict) and not document.get("complete", True)
