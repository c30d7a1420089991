"""Showing a result."""

from __future__ import annotations

from typing import TYPE_CHECKING

from spinemark.cli import console

if TYPE_CHECKING:
    from spinemark.scan import Scan
    from spinemark.spine import Spine
    from spinemark.writing import Written

_RUNNERS_UP_SHOWN = 2
_COLOURS = {"ok": "green", "review": "yellow", "no_spine": "red", "rejected": "red"}


def show_spine(title: object, spine: Spine) -> None:
    count = console.counted(len(spine), "vertebra", "vertebrae")
    console.say(
        f"{title}: {spine.status} ({spine.modality}, {spine.method}, {count})", _COLOURS[spine.status]
    )
    if spine.vertebrae:
        rows = [
            (
                tag,
                *(f"{mm:.1f}" for mm in v.center),
                f"{v.probability:.3f}",
                "at the edge" if v.at_edge else "inferred" * v.inferred,
            )
            for tag, v in zip(spine.tags, spine, strict=True)
        ]
        console.table(("Level", "Left mm", "Posterior mm", "Superior mm", "Probability", ""), rows, "<>>>><")
    for reason in spine.reasons:
        console.say(f"  {reason}", _COLOURS[spine.status])
    for note in spine.notes:
        console.say(f"  {note}")
    if spine.status == "review":
        for other in spine.alternatives[:_RUNNERS_UP_SHOWN]:
            names = " ".join(level or "?" for level in other.levels)
            console.say(f"  Runner-up, probability {other.probability:.3f}: {names}")


def show_notes(scan: Scan) -> None:
    for line in scan.source.notes:
        console.remark(line)


def show_written(written: Written) -> None:
    for line in written.notes:
        console.remark(line)
    console.say(f"  Wrote {', '.join(map(str, written.paths))}")
