"""`spinemark locate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from spinemark.cli import console, options, results, startup
from spinemark.core.anatomy import parse_level
from spinemark.core.files import JOURNAL
from spinemark.errors import ModelError, UsageError


def locate(
    scans: Annotated[
        list[Path],
        Argument(
            metavar="SCAN...", readable=False, help="NIfTI, NRRD or MHA, or a DICOM folder, zip or file."
        ),
    ],
    output: options.OutputFolder,
    modality: options.Modality = None,
    method: options.Method = None,
    model: options.ModelPaths = None,
    formats: options.Formats = "json,png",
    series: options.Series = None,
    anchor: Annotated[
        list[str] | None,
        Option("--anchor", metavar="L5=X,Y,Z", help="Name the body at a point, in LPS mm. Repeatable."),
    ] = None,
    extract: options.Extract = None,
    aligned: options.Aligned = None,
    threads: options.Threads = None,
) -> None:
    """Find and name the vertebrae in scans.

    Prints a table, and writes DIR/<stem>.json and DIR/<stem>.png. A bad scan does not stop the rest, and no
    file is replaced but our own uncorrected result for the same scan.
    """
    points = options.assignments(anchor or [], "--anchor", "L5=12.5,-30,104")
    anchors = {parse_level(name): options.point(text, f"--anchor {name}") for name, text in points.items()}
    if len(scans) > 1 and (anchors or series):
        raise UsageError(
            f"{'--anchor' if anchors else '--series'} belongs to one scan, but there are several."
        )
    options.check_folder(output)

    from spinemark.core.scan import Modality
    from spinemark.reading.names import NIFTI_SUFFIXES, has_suffix, is_volume, stem_of

    given_modality = Modality(modality) if modality else None
    being_read = {}
    if has_suffix(scans[0], NIFTI_SUFFIXES):
        startup.import_nibabel_alone()
        if threads != 1:
            being_read[scans[0]] = startup.read_meanwhile(scans[0], given_modality, series)

    from spinemark.pipeline.job import Job, run_job
    from spinemark.pipeline.locator import Locator
    from spinemark.pipeline.update import Destination
    from spinemark.writing.options import OutputOptions

    outputs = OutputOptions.checked(formats, options.listed(extract), options.listed(aligned))
    for path in filter(is_volume, scans):
        outputs.refuse_dicom_formats(f"{path} is not")
    locator = Locator(method, model, threads)
    startup.import_libraries(locator.method, locator.models.threads)

    def process(path: Path) -> str:
        destination = Destination(output, stem_of(path), taken=tuple(stems))
        scan = being_read.pop(path).result() if path in being_read else None
        done = run_job(Job(path, destination, outputs, given_modality, series, anchors), locator, scan)
        spine, written = done.spine, done.written
        results.show_spine(path, spine)
        results.show_written(written)
        return written.stem

    stems: list[str] = []
    for path in scans:
        try:
            stems.append(process(path))
        except Exception as error:
            if isinstance(error, ModelError) or (isinstance(error, UsageError) and len(scans) == 1):
                raise
            message = console.describe(error)
            console.error(message if str(path) in message else f"{path}: {message}")
    if (output / JOURNAL).is_file():  # The cohort's code is loaded only for a cohort's folder.
        from spinemark.cohort.review.overview import refresh_overview

        refresh_overview(output)
    if len(stems) < len(scans):
        raise typer.Exit(console.FAILED)
