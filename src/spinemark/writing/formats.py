"""The output formats: what each file is called, and who makes its content."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from spinemark.errors import UsageError
from spinemark.scan import Scan
from spinemark.spine import Spine
from spinemark.writing.seal import Seal


@dataclass(frozen=True)
class Format:
    """A registry line. The encoder is named as `module:function`, so that it loads only when it is used."""

    suffix: str
    encoder: str
    needs_scan: bool = False
    """The encoder takes the scan too or, in its place, the file that it wrote before."""

    def encode(self, spine: Spine, seal: Seal, source: Scan | Path) -> bytes:
        encoder = pkgutil.resolve_name(f"{__package__}.{self.encoder}")
        return encoder(spine, seal, source) if self.needs_scan else encoder(spine, seal)


FORMATS = {
    "json": Format(".json", "result:encode_result"),
    "png": Format(".png", "picture:encode_png", needs_scan=True),
    "csv": Format(".csv", "tables:encode_csv"),
    "slicer": Format(".mrk.json", "points:encode_slicer"),
    "verse": Format("_ctd.json", "points:encode_verse"),
    "sr": Format("_sr.dcm", "report:encode_report", needs_scan=True),
    "labelmap": Format("_labelmap.nii.gz", "volumes:encode_labelmap"),
}
BY_SUFFIX = {form.suffix: form for form in FORMATS.values()}


def check_formats(formats: str | Iterable[str], scan: Scan | None = None) -> tuple[str, ...]:
    """The formats named in a list or between commas, each once. Refuses any that `scan` cannot have."""
    text = formats if isinstance(formats, str) else ",".join(formats)
    names = tuple(dict.fromkeys(text.lower().replace(",", " ").split()))
    for name in names or ("",):
        if name not in FORMATS:
            raise UsageError(f"{name!r} is not a format. The formats are {', '.join(FORMATS)}.")
    if scan is not None and "sr" in names:
        if scan.source.dicom is None:
            name = scan.source.path.name if scan.source.path else "this scan"
            raise UsageError(f"The format sr refers to a DICOM study, and {name} is not DICOM.")
        from spinemark.writing.report import check_references

        check_references([image.header for image in scan.source.dicom.slices])
    return names
