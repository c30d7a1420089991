"""Every kind of output: its file name, its encoder, what it needs, and when it is stale.

To add a format, write an encoder and give it an entry in `KINDS`.
"""

from __future__ import annotations

import pkgutil
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, Flag, auto
from functools import cached_property
from typing import TYPE_CHECKING

from spinemark.core.anatomy import LEVELS
from spinemark.core.spine import Spine
from spinemark.writing import extract_targets, mask_keys
from spinemark.writing.inputs import EncoderInputs, ScanCache, station_targets

if TYPE_CHECKING:
    from spinemark.writing.options import OutputOptions

RESULT = ".json"
"""The suffix of the result itself, from which all the other outputs are made."""
_LEVEL = f"(?:{'|'.join(LEVELS)})"
_LEVEL_OR_RANGE = f"{_LEVEL}(?:-{_LEVEL})?"


class Needs(Flag):
    """What an output is made from, beside the result. All but the last two are kept in the scan's cache."""

    NOTHING = 0
    REFORMATS = auto()
    AXIAL_IMAGES = auto()
    SERIES_PLANES = auto()
    SOURCE_IMAGES = auto()
    SOURCE_STACKS = auto()
    MASKS = auto()
    LABELLING = auto()
    LABEL_FILE = auto()
    SCAN = auto()


class IfRejected(Enum):
    """No output of a rejected result gives a name or a number. There are two ways to keep to that."""

    BLANK = auto()
    """It is written without any vertebra, and shows the status."""
    REMOVE = auto()


Targets = Callable[[Spine, "OutputOptions", ScanCache], Iterable[str]]


@dataclass(frozen=True)
class OutputKind:
    """One entry of the registry."""

    name: str
    suffix: str
    """What follows the stem in the file's name. `{}` stands for the target."""
    encoder: str
    """A function from `EncoderInputs` to bytes, as `module:function`, so that it loads only when used."""
    needs: Needs = Needs.NOTHING
    is_format: bool = True
    """`--format` asks for it by its name. The others come with `--extract`, `--aligned` or an audit."""
    targets: Targets = lambda spine, options, cache: [""]
    """The target of each file of this kind that the options ask for."""
    target_pattern: str = ""
    """Matches any target, by which our files are told from scans."""
    key: Callable[[EncoderInputs], object] | None = None
    """All that the file's content depends on, as plain values. By default it depends on the whole result."""
    restamp: str | None = None
    """A function that gives the file a new status, for a file whose key leaves the status out."""
    if_rejected: IfRejected = IfRejected.BLANK
    sop_class: str | None = None
    """For a DICOM object that joins the source study, and that `serve` can send."""

    def load_encoder(self) -> Callable[[EncoderInputs], bytes]:
        return pkgutil.resolve_name(f"{__package__}.{self.encoder}")

    def with_status(self, content: bytes, spine: Spine) -> bytes:
        """For a kind with `restamp`: a file that is still current, with the result's present status."""
        return pkgutil.resolve_name(f"{__package__}.{self.restamp}")(content, spine)

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        before, _, after = self.suffix.partition("{}")
        return re.compile(f"{re.escape(before)}({self.target_pattern}){re.escape(after)}")


@dataclass(frozen=True)
class Output:
    """One file of a result."""

    kind: OutputKind
    target: str = ""

    @property
    def suffix(self) -> str:
        return self.kind.suffix.format(self.target)


def _if_audited(spine: Spine, options: OutputOptions, cache: ScanCache) -> list[str]:
    return [""] if options.labels else []


def _each_series(spine: Spine, options: OutputOptions, cache: ScanCache) -> list[str]:
    return list(cache.series_planes or [""])


def _each_station(spine: Spine, options: OutputOptions, cache: ScanCache) -> list[str]:
    return station_targets(len(spine.scan.stations))


def _mesh_key(inputs: EncoderInputs) -> object:
    spine = inputs.spine
    return mask_keys.mask_keys(spine).get(mask_keys.mesh_targets(spine).get(inputs.target, 0)), spine.status


def _cut_from_scan(
    name: str,
    suffix: str,
    encoder: str,
    targets: Targets,
    key: Callable[[EncoderInputs], object],
) -> OutputKind:
    """The entry for a part of the scan at a level. It stays current while that level stays in its place."""
    restamp = "volumes:with_status" if suffix.endswith(".nii.gz") else None
    return OutputKind(
        name,
        suffix,
        f"extracts:{encoder}",
        Needs.SCAN,
        is_format=False,
        targets=targets,
        target_pattern=_LEVEL_OR_RANGE,
        key=key,
        restamp=restamp,
        if_rejected=IfRejected.REMOVE,
    )


def _label_image(name: str, encoder: str) -> OutputKind:
    """The entry for masks as NIfTI. It stays current while the bodies keep their places and names."""
    return OutputKind(
        name,
        f"_{name}.nii.gz",
        f"mask_images:{encoder}",
        Needs.MASKS,
        key=lambda inputs: mask_keys.keys_and_tags(inputs.spine),
        restamp="volumes:with_status",
    )


PICTURE = OutputKind("png", ".png", "picture:encode_png", Needs.REFORMATS)
SLICES = OutputKind("slices", "_slices.csv", "slices:encode_slices", Needs.AXIAL_IMAGES)
CAPTURE = OutputKind(
    "sc", "_sc.dcm", "dicom.capture:encode_capture", Needs.REFORMATS, sop_class="1.2.840.10008.5.1.4.1.1.7"
)
PRESENTATION = OutputKind(
    "pr",
    "_pr{}.dcm",
    "dicom.presentation:encode_presentation",
    Needs.SERIES_PLANES,
    targets=_each_series,
    target_pattern="(?:_[0-9a-f]{8})?",
    sop_class="1.2.840.10008.5.1.4.1.1.11.1",
)
REPORT = OutputKind(
    "sr",
    "_sr.dcm",
    "dicom.report:encode_report",
    Needs.SOURCE_IMAGES,
    sop_class="1.2.840.10008.5.1.4.1.1.88.34",
)
MASK = _label_image("mask", "encode_mask_image")
PARTS = _label_image("parts", "encode_parts_image")
SLICER_SEGMENTATION = OutputKind(
    "segnrrd",
    ".seg.nrrd",
    "slicer_segmentation:encode_segnrrd",
    Needs.MASKS,
    key=lambda inputs: (mask_keys.keys_and_tags(inputs.spine), inputs.spine.status),
)
SEGMENTATION = OutputKind(
    "seg",
    "_seg{}.dcm",
    "dicom.segmentation:encode_segmentation",
    Needs.MASKS | Needs.SOURCE_STACKS,
    targets=_each_station,
    target_pattern=r"(?:_[0-9]{1,2})?",
    sop_class="1.2.840.10008.5.1.4.1.1.66.4",
)
MESH = OutputKind(
    "mesh",
    "_{}.stl",
    "meshes:encode_mesh",
    Needs.MASKS,
    targets=lambda spine, options, cache: mask_keys.mesh_targets(spine),
    target_pattern=f"(?:{_LEVEL}|unnamed[0-9]+)",
    key=_mesh_key,
    if_rejected=IfRejected.REMOVE,
)
EXTRACT = _cut_from_scan(
    "extract", "_{}.nii.gz", "encode_extract", extract_targets.extracts, extract_targets.extract_key
)
ORIGINAL_IMAGE = _cut_from_scan(
    "original image",
    "_{}.dcm",
    "encode_original",
    extract_targets.original_images,
    extract_targets.extract_key,
)
CHECK_PICTURE = _cut_from_scan(
    "check picture", "_{}.png", "encode_check", extract_targets.check_pictures, extract_targets.check_key
)
ALIGNED = _cut_from_scan(
    "aligned",
    "_{}_aligned.nii.gz",
    "encode_aligned",
    extract_targets.aligned_crops,
    extract_targets.aligned_key,
)
AUDIT = OutputKind(
    "audit", "_audit.json", "audits:encode_audit", Needs.LABELLING, is_format=False, targets=_if_audited
)
AUDIT_PICTURE = OutputKind(
    "audit picture",
    "_audit.png",
    "audits:encode_audit_picture",
    Needs.LABELLING | Needs.REFORMATS,
    is_format=False,
    targets=_if_audited,
)
RENUMBERED = OutputKind(
    "renumbered mask",
    "_renumbered.nii.gz",
    "audits:encode_renumbered",
    Needs.LABELLING | Needs.LABEL_FILE,
    is_format=False,
    targets=_if_audited,
    if_rejected=IfRejected.REMOVE,
)

KINDS = (
    PICTURE,
    OutputKind("csv", ".csv", "tables:encode_csv"),
    SLICES,
    OutputKind("slicer", ".mrk.json", "points:encode_slicer"),
    OutputKind("verse", "_ctd.json", "points:encode_verse"),
    OutputKind("labelmap", "_labelmap.nii.gz", "volumes:encode_labelmap"),
    MASK,
    PARTS,
    SLICER_SEGMENTATION,
    MESH,
    CAPTURE,
    PRESENTATION,
    REPORT,
    SEGMENTATION,
    EXTRACT,
    ORIGINAL_IMAGE,
    CHECK_PICTURE,
    ALIGNED,
    AUDIT,
    AUDIT_PICTURE,
    RENUMBERED,
)
FORMATS = ("json", *(kind.name for kind in KINDS if kind.is_format))
DICOM_FORMATS = tuple(kind.name for kind in KINDS if kind.sop_class)
SENT_BY_DEFAULT = (CAPTURE.name, PRESENTATION.name, REPORT.name)
"""The formats that `serve --send` turns on. A segmentation is large, and not every PACS takes one."""


def outputs_for(spine: Spine, options: OutputOptions, cache: ScanCache) -> Iterator[Output]:
    """The files, beside the result itself, that some options ask for under the spine's present names."""
    for kind in KINDS:
        is_possible = not kind.sop_class or spine.scan.series is not None
        if is_possible and (kind.name in options.formats or not kind.is_format):
            yield from (Output(kind, target) for target in dict.fromkeys(kind.targets(spine, options, cache)))


def output_with_suffix(suffix: str) -> Output | None:
    """The output whose file name ends so, for recognising a file that is found on disk."""
    for kind in KINDS:
        if match := kind.pattern.fullmatch(suffix):
            return Output(kind, match[1])
    return None


def readings_of(file_name: str) -> Iterator[tuple[str, Output]]:
    """Each way to read a file name as a stem and an output that could pass for a scan."""
    for start in re.finditer(rf"_|{re.escape(SLICER_SEGMENTATION.suffix)}", file_name):
        if output := output_with_suffix(file_name[start.start() :]):
            yield file_name[: start.start()], output
