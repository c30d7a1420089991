"""`spinemark audit`."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from spinemark.cli import console, options, results
from spinemark.cli.progress import showing_progress
from spinemark.errors import UsageError

_COLOURS = {"agrees": "green", "unsure": "yellow", "disagrees": "red"}


def audit(
    source: Annotated[
        Path,
        Argument(metavar="SCAN|MANIFEST", readable=False, help="A scan, or a CSV of scans and their masks."),
    ],
    labels: Annotated[
        Path | None, Argument(metavar="[LABELS]", readable=False, help="Another tool's mask or points.")
    ] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="DIR", help="The folder to write into.")
    ] = None,
    scheme: options.Scheme = None,
    modality: options.Modality = None,
    method: options.Method = None,
    model: options.ModelPaths = None,
    series: options.Series = None,
    threads: options.Threads = None,
    workers: options.Workers = None,
    timeout: options.Timeout = 600,
) -> None:
    """Check another tool's labels against ours.

    Reports shifted, mixed, missing, doubled and out-of-order levels, with exit status 3. Where we are unsure
    ourselves it says so, with exit status 0. With -o, a mask that is only shifted gets a renumbered copy, and
    a manifest gets audit.csv and a review page.
    """
    if output:
        options.check_folder(output)
    if labels is None:
        if output is None or series:
            raise UsageError("Give either SCAN LABELS, or MANIFEST -o DIR with any series in the manifest.")
        _audit_cohort(
            source,
            output,
            scheme=scheme,
            modality=modality,
            method=method,
            model=model,
            workers=workers,
            timeout_s=timeout,
        )
        return

    from spinemark.auditing.findings import Agreement, audit_labelling
    from spinemark.cohort.single_audit import audit_into_folder
    from spinemark.core.scan import Modality
    from spinemark.pipeline.job import Job
    from spinemark.pipeline.locator import Locator
    from spinemark.pipeline.sources import read_labels_to_audit
    from spinemark.pipeline.update import Destination
    from spinemark.reading import read_scan, stem_of
    from spinemark.writing.options import OutputOptions

    locator, given_modality = Locator(method, model, threads), Modality(modality) if modality else None
    if output:
        outputs = OutputOptions(("json",), labels=str(labels.absolute()), scheme=scheme)
        job = Job(source, Destination(output, stem_of(source)), outputs, given_modality, series)
        done = audit_into_folder(job, locator)
        spine, theirs = done.spine, done.labels
    else:
        scan = read_scan(source, modality=given_modality, series=series)
        results.show_notes(scan)
        spine = locator.locate(scan)
        theirs = read_labels_to_audit(spine, labels, scheme)
    assert theirs
    report = audit_labelling(spine, theirs.labelling)

    console.say(f"{labels}: {report.verdict}. {report.summary}", _COLOURS[report.verdict])
    for finding in report.findings:
        console.say(f"  {finding.kind if finding.certain else 'differs'}: {finding.message}")
    for reason in spine.reasons:
        console.say(f"  Our doubt: {reason}")
    if output:
        results.show_written(done.written)
    if report.verdict is Agreement.DISAGREES:
        raise typer.Exit(console.DISAGREES)


def _audit_cohort(manifest: Path, output: Path, **settings: Any) -> None:
    from spinemark.cohort.batch import run_audit
    from spinemark.cohort.review.overview import AUDITS, PAGE

    with showing_progress() as show:
        summary = run_audit(
            manifest, output, progress=lambda done, total: show("Scans", done, total), **settings
        )
    failed = results.show_cohort(summary, Counter(row["verdict"] for row in summary.scans), output)
    if copies := sum(bool(row.get("renumbered")) for row in summary.scans):
        console.say(f"  Wrote a renumbered copy of {console.counted(copies, 'shifted mask')}.")
    console.say(f"  Table: {output / AUDITS}")
    console.say(f"  Review: {output / PAGE}")
    if failed or any(row["verdict"] == "disagrees" for row in summary.scans):
        raise typer.Exit(console.FAILED if failed else console.DISAGREES)
