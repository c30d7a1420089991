"""The output formats: what each file is called, and who makes its content."""

from __future__ import annotations

import os
import pkgutil
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from spinemark.anatomy import LEVELS
from spinemark.errors import OutputError, UsageError
from spinemark.measures.aligned import ALL, parse_target, targets_in
from spinemark.measures.slices import parse_range
from spinemark.scan import Scan
from spinemark.spine import Spine

RESULT = ".json"
_LEVEL = f"(?:{'|'.join(LEVELS)})"
EXTRACT_SUFFIX = re.compile(rf"_(?P<levels>{_LEVEL}(?:-{_LEVEL})?)(?P<aligned>_aligned)?\.nii\.gz$")


class Unwritable(OutputError):
    """One file cannot be made for this result. That costs a note, and no other file."""


@dataclass(frozen=True)
class Format:
    """A registry line. The encoder is named as `module:function`, so that it loads only when it is used."""

    suffix: str
    encoder: str
    needs_scan: bool = False
    """The encoder also takes the scan and the file's earlier version, of which one may be None."""

    def encode(self, spine: Spine, scan: Scan | None, earlier: Path | None) -> bytes:
        encoder = pkgutil.resolve_name(f"{__package__}.{self.encoder}")
        return encoder(spine, scan, earlier) if self.needs_scan else encoder(spine)


FORMATS = {
    "json": Format(RESULT, "result:encode_result"),
    "png": Format(".png", "picture:encode_png", needs_scan=True),
    "csv": Format(".csv", "tables:encode_csv"),
    "slices": Format("_slices.csv", "slices:encode_slices", needs_scan=True),
    "slicer": Format(".mrk.json", "points:encode_slicer"),
    "verse": Format("_ctd.json", "points:encode_verse"),
    "sr": Format("_sr.dcm", "report:encode_report", needs_scan=True),
    "labelmap": Format("_labelmap.nii.gz", "volumes:encode_labelmap"),
}
BY_SUFFIX = {form.suffix: form for form in FORMATS.values() if form.suffix != RESULT}
"""The formats that are made from a result."""


def check_formats(formats: str | Iterable[str], scan: Scan | None = None) -> tuple[str, ...]:
    """The formats named in a list or between commas, each once. Refuses any that `scan` cannot have."""
    text = formats if isinstance(formats, str) else ",".join(formats)
    names = tuple(dict.fromkeys(text.lower().replace(",", " ").split()))
    for name in names or ("",):
        if name not in FORMATS:
            raise UsageError(f"{name!r} is not a format. The formats are {', '.join(FORMATS)}.")
    if scan is not None and "sr" in names and scan.source.dicom is None:
        name = scan.source.path.name if scan.source.path else "this scan"
        raise UsageError(f"The format sr refers to a DICOM study, and {name} is not DICOM.")
    return names


def suffixes_for(
    spine: Spine, formats: Iterable[str], extract: Iterable[str], aligned: Iterable[str]
) -> list[str]:
    suffixes = [FORMATS[name].suffix for name in formats]
    suffixes += [f"_{'-'.join(parse_range(levels))}.nii.gz" for levels in extract]
    for target in map(parse_target, aligned):
        suffixes += [f"_{each}_aligned.nii.gz" for each in (targets_in(spine) if target == ALL else [target])]
    return list(dict.fromkeys(suffixes))


def is_suffix(text: str) -> bool:
    """Whether a file that is made from a result can end so."""
    return text in BY_SUFFIX or bool(EXTRACT_SUFFIX.fullmatch(text))


def suffixes_at(base: Path) -> list[str]:
    """Those with which there is a file, whoever wrote it. `base` is a path without a suffix."""
    names = os.listdir(base.parent)  # noqa: PTH208 (a cohort's folder is large, and Path objects are slow)
    rests = sorted(name.removeprefix(base.name) for name in names if name.startswith(base.name))
    return [rest for rest in rests if is_suffix(rest) and base.with_name(base.name + rest).is_file()]
