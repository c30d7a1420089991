"""Formatting an evaluation's summary as tables: rows of text, the header first."""

from collections.abc import Mapping
from typing import Any

from spinemark.training.markdown import millimetres, rate

Table = list[tuple[str, ...]]
Figures = Mapping[str, Any]


def regions(summary: Figures) -> Table:
    """Errors and identification rates by region, as in Glocker et al.'s Table 1, with any sacral ones."""
    rows: Table = [("Region", "Median mm", "Mean mm", "Std mm", "Identified")]
    for name, row in {"all": summary["overall"], **summary["regions"]}.items():
        if row["vertebrae"] or name != "sacral":
            errors = (millimetres(row[key]) for key in ("median_mm", "mean_mm", "std_mm"))
            rows.append((name.capitalize(), *errors, rate(row["identified"], row["vertebrae"])))
    return rows


def overall(summary: Figures) -> Table:
    """The overall figures of a summary, with their confidence intervals."""
    row = summary["overall"]
    return [
        ("Figure", "Value", "95% by patient"),
        (
            "Vertebrae identified",
            rate(row["identified"], row["vertebrae"]),
            interval(summary, "identification_rate"),
        ),
        ("Median error, mm", millimetres(row["median_mm"]), interval(summary, "median_mm")),
        ("Bodies labelled without a name, found", rate(row["unnamed_found"], row["unnamed"]), ""),
        ("Extra predictions", str(row["extra"]), ""),
        (
            "Scans wholly right",
            rate(row["wholly_right"], row["scans"]),
            interval(summary, "wholly_right_rate"),
        ),
        ("Scans with a misnamed vertebra", rate(row["misnamed"], row["scans"]), ""),
        ("Scans that failed", rate(row["failed"], row["scans"]), ""),
        ("Coverage: scans marked ok", rate(row["ok"], row["scans"]), interval(summary, "coverage")),
        ("Among ok: misnamed", rate(row["ok_misnamed"], row["ok"]), interval(summary, "ok_misnamed_rate")),
        ("Among ok: not wholly right", rate(row["ok_not_wholly_right"], row["ok"]), ""),
    ]


def outlines(row: Figures) -> Table:
    """The figures of a summary's `outlines` entry."""
    angle = row["angle_median_degrees"]
    return [
        ("Outlines", "Value"),
        ("Fully visible bodies that were outlined", rate(row["whole_outlined"], row["whole"])),
        (
            "Bodies with a labelled outline that were outlined",
            rate(row["labelled_outlined"], row["labelled"]),
        ),
        ("Median error of heights, mm", "-" if angle is None else f"{row['height_median_mm']:.2f}"),
        ("Median error of endplate angles, degrees", "-" if angle is None else f"{angle:.2f}"),
        ("Grade 2 or more, of bodies that lost 30% or more", rate(row["collapsed_graded"], row["collapsed"])),
        ("Grade 2 or more, of normal bodies", rate(row["normal_graded"], row["normal"])),
    ]


def compared(title: str, groups: Mapping[str, Figures]) -> Table:
    """A row for each named group of scans. `title` heads the column of names."""
    header: Table = [(title, "Identified", "Median mm", "Wholly right", "Extra", "Marked ok", "Misnamed ok")]
    return header + [
        (
            name,
            rate(row["identified"], row["vertebrae"]),
            millimetres(row["median_mm"]),
            f"{row['wholly_right']}/{row['scans']}",
            str(row["extra"]),
            f"{row['ok']}/{row['scans']}",
            f"{row['ok_misnamed']}/{row['ok']}",
        )
        for name, row in groups.items()
    ]


def interval(summary: Figures, key: str) -> str:
    """A figure's confidence interval as `low-high`, or `-`.

    If all patients have the same result, the bootstrap says nothing about the uncertainty, so none is shown.
    """
    ends = summary["intervals"][key]
    if ends is None or ends[0] == ends[1]:
        return "-"
    return f"{ends[0]:.1f}-{ends[1]:.1f}" if key.endswith("_mm") else f"{100 * ends[0]:.1f}-{ends[1]:.1%}"
