"""`spinemark locate`."""

import math
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from spinemark.anatomy import parse_level
from spinemark.cli import console, options, results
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
    model: options.ModelPath = None,
    formats: options.Formats = "json,png",
    series: options.Series = None,
    anchor: Annotated[
        list[str] | None,
        Option("--anchor", metavar="L5=X,Y,Z", help="Name the body at a point, in LPS mm. Repeatable."),
    ] = None,
    extract: options.Extract = None,
    threads: options.Threads = None,
) -> None:
    """Find and name the vertebrae in scans.

    Prints a table, and writes DIR/<stem>.json and DIR/<stem>.png. A bad scan does not stop the rest, and no
    file is replaced but our own uncorrected result for the same scan.
    """
    anchors = _parse_anchors(anchor or [])
    if len(scans) > 1 and (anchors or series):
        raise UsageError(
            f"{'--anchor' if anchors else '--series'} belongs to one scan, but there are several."
        )
    options.check_folder(output)

    from spinemark.locator import Locator
    from spinemark.measures.slices import parse_range
    from spinemark.reading import read_scan, stem_of
    from spinemark.reading.names import VOLUME_SUFFIXES, has_suffix
    from spinemark.scan import Modality
    from spinemark.writing import check_formats, write_outputs

    wanted = check_formats(formats)
    levels = ["-".join(parse_range(text)) for text in options.listed(extract)]
    modality = Modality(modality) if modality else None
    for path in scans:
        if "sr" in wanted and has_suffix(path, VOLUME_SUFFIXES) and not path.is_dir():
            raise UsageError(f"The format sr refers to a DICOM study, and {path} is not DICOM.")
    locator = Locator(method, model, threads)

    def process(path: Path) -> str:
        scan = read_scan(path, modality=modality, series=series)
        results.show_notes(scan)
        check_formats(wanted, scan)
        spine = locator.locate(scan, anchors=anchors)
        written = write_outputs(spine, scan, output, stem_of(path), wanted, levels, taken=stems)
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
    if len(stems) < len(scans):
        raise typer.Exit(console.FAILED)


def _parse_anchors(texts: list[str]) -> dict[str, tuple[float, float, float]]:
    anchors = {}
    for name, point in options.assignments(texts, "--anchor", "L5=12.5,-30,104").items():
        try:
            x, y, z = map(float, point.split(","))
        except ValueError:
            x = y = z = math.nan
        if not math.isfinite(x + y + z):
            raise UsageError(f"--anchor {name} needs three numbers X,Y,Z in LPS mm, but has {point!r}.")
        anchors[parse_level(name)] = (x, y, z)
    return anchors
