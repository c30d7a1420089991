"""Showing a result."""

from __future__ import annotations

from typing import TYPE_CHECKING

from spinemark.cli import console

if TYPE_CHECKING:
    from collections import Counter
    from pathlib import Path

    from spinemark.cohort.batch import Summary
    from spinemark.core.scan import Scan
    from spinemark.core.spine import Spine, Vertebra
    from spinemark.writing import Written

_RUNNERS_UP_SHOWN, _ERRORS_SHOWN = 2, 20
_COLOURS = {"ok": "green", "review": "yellow", "no_spine": "red", "rejected": "red"}


def show_spine(title: object, spine: Spine) -> None:
    """Print a result: its status, a row for each vertebra, its angles, and any doubts."""
    count = console.counted(len(spine), "vertebra", "vertebrae")
    console.say(
        f"{title}: {spine.status} ({spine.modality}, {spine.method}, {count})", _COLOURS[spine.status]
    )
    if spine.vertebrae:
        _show_vertebrae(spine)
    if spine.modality == "MR" and spine.discs:
        _show_discs(spine)
    if angles := str(spine.angles):
        console.say(f"  Recumbent: {angles}")
    for reason in spine.reasons:
        console.say(f"  {reason}", _COLOURS[spine.status])
    for note in filter(None, (spine.assumption, *spine.notes)):
        console.say(f"  {note}")
    if spine.status == "review":
        for other in spine.alternatives[:_RUNNERS_UP_SHOWN]:
            names = " ".join(level or "?" for level in other.levels)
            probability = f"{other.probability:.3f}" if other.probability >= 0.001 else "under 0.001"
            console.say(f"  Runner-up, probability {probability}: {names}")


def _show_vertebrae(spine: Spine) -> None:
    is_ct = spine.modality == "CT"
    header = ["Level", "Left mm", "Posterior mm", "Superior mm", "Probability", *["HU"] * is_ct, "Grade", ""]
    rows = []
    for tag, vertebra in zip(spine.tags, spine, strict=True):
        measures = vertebra.measures
        attenuation = _number(measures.trabecular_hu, 0) + ("?" if measures.has_flagged_attenuation else "")
        position = [f"{mm:z.1f}" for mm in vertebra.center]
        cells = [*[attenuation] * is_ct, _number(measures.deformity_grade, 0), _remark(vertebra)]
        rows.append([tag, *position, f"{vertebra.probability:.3f}", *cells])
    console.table(header, rows, "<" + ">" * (len(header) - 2) + "<")
    if any(vertebra.measures.has_flagged_attenuation for vertebra in spine):
        console.say("  An HU with ? does not stand for the patient's bone density: trabecular_note says why.")


def _show_discs(spine: Spine) -> None:
    rows = [
        (disc.level, *map(_number, (disc.height_mm, disc.slip_mm, disc.canal_diameter_mm)))
        for disc in spine.discs
    ]
    console.table(("Disc", "Height mm", "Slip mm", "Canal AP mm"), rows, "<")


def _number(value: float | None, places: int = 1) -> str:
    return "-" if value is None else f"{value:z.{places}f}"


def _remark(vertebra: Vertebra) -> str:
    measures = vertebra.measures
    if measures.grade_confirmed:
        return "graded by a reader"
    if vertebra.at_edge or vertebra.inferred:
        return f"{'at the edge' if vertebra.at_edge else 'interpolated'}, not graded"
    if measures.deformity_grade is None:
        return "not graded"
    return f"{measures.height_loss or 0:.0%} height loss, unconfirmed" if measures.deformity_grade else ""


def show_notes(scan: Scan) -> None:
    for line in scan.source.notes:
        console.remark(line)


def show_written(written: Written) -> None:
    for line in written.notes:
        console.remark(line)
    console.say(f"  Wrote {', '.join(map(str, written.paths))}")


def show_cohort(summary: Summary, outcomes: Counter[str], folder: Path) -> int:
    """Print a cohort's errors and its count of each outcome, and return the number of scans that failed."""
    failed = [row for row in summary.scans if row["status"] == "failed"]
    for row in failed[:_ERRORS_SHOWN]:
        console.error(row["error"] if row["scan"] in row["error"] else f"{row['scan']}: {row['error']}")
    if len(failed) > _ERRORS_SHOWN:
        console.error(f"{len(failed) - _ERRORS_SHOWN} more failed: see the tables in {folder}.")
    total, counts = len(summary.scans), (f"{count} {outcome}" for outcome, count in outcomes.most_common())
    console.say(f"{console.counted(total, 'scan')}: {', '.join(counts)}.")
    console.say(f"  {summary.processed} processed now, {total - summary.processed} up to date.")
    return len(failed)
