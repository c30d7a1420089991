"""Reading a result of format 1, which release 0.1.0 wrote, and finding the files that were sealed for it."""

from __future__ import annotations

import os
import re
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from spinemark.core.anatomy import UNMEASURED_LEVELS
from spinemark.core.doubts import Doubt, Scope
from spinemark.core.edits import Action, Edit
from spinemark.core.files import checksum
from spinemark.core.observations import (
    Alternative,
    Body,
    Corners,
    Evidence,
    GivenNumbering,
    Level,
    Measure,
    Number,
    Observations,
    Point,
    Sample,
    ScanRecord,
    point,
)
from spinemark.core.scan import Modality
from spinemark.core.spine import Correction, Disc, Spine, Status, Vertebra, tags_of
from spinemark.numbering.naming import number_from_evidence
from spinemark.writing.document import Stored, StoredScan
from spinemark.writing.registry import output_with_suffix

_SEAL = re.compile(rb"spinemark-(?P<origin>\w{8})-(?P<scan>\w{8})-\w{8}-[cu]-(?P<crc>\w{8})")
_NO_ORIGIN = "0" * 8
_MOVED_MM = 0.1
"""More than rounding puts between a stored centre and its stored voxel."""
# Format 1 has only the sentences of its doubts.
_DOUBTS = {
    "no orientation": ("no_orientation", Scope.SCAN),
    "Hounsfield": ("not_hounsfield", Scope.SCAN),
    "doubtful guess": ("modality_guessed", Scope.SCAN),
    "header says otherwise": ("modality_overruled", Scope.SCAN),
    "Slices are missing": ("missing_slices", Scope.SCAN),
    "do not line up": ("misaligned_slices", Scope.SCAN),
    "upside down": ("upside_down", Scope.SCAN),
    "mirrored": ("mirrored", Scope.SCAN),
    "an adult's size": ("odd_size", Scope.SCAN),
    "too small for an adult": ("too_small", Scope.BODY),
    "no calibration": ("uncalibrated", Scope.BODY),
    "one by one": ("unchained", Scope.BODY),
    "gap in the chain": ("inferred", Scope.BODY),
    "spine was found": ("no_spine", Scope.BODY),
    "No landmark": ("no_landmark", Scope.COUNT),
    "sacrum was not found": ("no_sacrum", Scope.COUNT),
    "disagree with a regular": ("variant", Scope.COUNT),
    "stub of a rib": ("stub_rib", Scope.COUNT),
    "disc below S1": ("sacral_disc", Scope.COUNT),
}
_RAISED_BY_RESOLVE = ("inferred", "no_spine", "no_sacrum")
_RECOUNTED = Doubt(
    "recounted",
    Scope.COUNT,
    "The confidence of the original numbering was not stored. Run locate again to get it.",
)


@dataclass(frozen=True)
class _Vertebra:
    level: Level | None
    center: Point
    voxel: Point
    probability: Number
    at_edge: bool
    corners: Corners | None = None


@dataclass(frozen=True)
class _Evidence:
    presence: Number
    levels: Evidence
    inferred: bool
    disc_below: Point | None = None


@dataclass(frozen=True)
class _Result:
    status: Status
    reasons: tuple[str, ...]
    modality: Modality
    method: str
    model: str
    scan: StoredScan
    vertebrae: tuple[_Vertebra, ...]
    discs: tuple[Disc, ...]
    alternatives: tuple[Alternative, ...]
    measures: dict[str, dict[str, Measure]]
    corrections: tuple[Correction, ...]
    evidence: tuple[_Evidence, ...]


def migrate_result(document: dict[str, Any], path: Path) -> Stored:
    """A result of format 1 with all that it said, and observations and edits from which to correct it."""
    old, content = msgspec.convert(document, _Result), path.read_bytes()
    seal, edited = _SEAL.search(content), not _is_as_sealed(content)
    tags = tags_of([vertebra.level for vertebra in old.vertebrae])
    vertebrae = tuple(
        Vertebra(
            n,
            **vars(vertebra),
            inferred=seen.inferred,
            series=old.scan.series,
            measures=old.measures.get(tag, {}),
        )
        for n, (vertebra, seen, tag) in enumerate(zip(old.vertebrae, old.evidence, tags, strict=True), 1)
    )
    doubts = tuple(_doubt(text, old) for text in old.reasons)
    edits = _edits(old, vertebrae)
    spine = Spine(
        _observations(old, vertebrae, doubts, edited),
        edits,
        old.status,
        doubts,
        vertebrae,
        old.discs,
        old.alternatives,
        old.corrections,
        reviewed=any(edit.action is Action.ACCEPT for edit in edits),
    )
    origin = seal["origin"].decode() if seal else _NO_ORIGIN
    files = _sealed_files(path, seal["scan"]) if seal else {}
    return Stored(spine, None if origin == _NO_ORIGIN else origin, files, edited)


def _doubt(text: str, old: _Result) -> Doubt:
    other = ("about_the_scan", Scope.SCAN) if text in old.scan.warnings else ("unsure", Scope.COUNT)
    return Doubt(*next((kind for words, kind in _DOUBTS.items() if words in text), other), text)


def _observations(
    old: _Result, vertebrae: tuple[Vertebra, ...], doubts: tuple[Doubt, ...], edited: bool
) -> Observations:
    record = ScanRecord(**{key: value for key, value in vars(old.scan).items() if key != "warnings"})
    bodies = []
    for vertebra, seen in zip(vertebrae, old.evidence, strict=True):
        # A centre that was moved by hand has left its voxel behind.
        first = point(record.grid.to_lps(vertebra.voxel))
        center = first if np.linalg.norm(np.subtract(first, vertebra.center)) > _MOVED_MM else vertebra.center
        bodies.append(
            Body(vertebra.id, center, seen.presence, seen.levels, None, vertebra.corners, seen.inferred)
        )
    names, probabilities = tuple(v.level for v in vertebrae), tuple(v.probability for v in vertebrae)
    observed = Observations(
        old.modality,
        old.method,
        old.model,
        record,
        tuple(bodies),
        tuple(seen.disc_below for seen in old.evidence if seen.disc_below),
        doubts=tuple(doubt for doubt in doubts if doubt.code not in _RAISED_BY_RESOLVE),
        needs_sacrum=bool(names) and not any(names),
        given=GivenNumbering(names, probabilities, old.alternatives),
        samples=tuple(map(_sample, vertebrae)),
    )
    if not bodies or not (old.corrections or edited):
        return observed
    first_count = number_from_evidence(observed, tuple(bodies), None, np.ones(len(bodies), bool))
    if not old.corrections and first_count.names == names:
        return observed
    return replace(
        observed,
        given=GivenNumbering(first_count.names, first_count.probabilities, first_count.alternatives),
        doubts=(*(doubt for doubt in observed.doubts if doubt.scope is not Scope.COUNT), _RECOUNTED),
    )


def _sample(vertebra: Vertebra) -> Sample:
    attenuation = {key: value for key, value in vertebra.measures.items() if key.startswith("trabecular")}
    place = {key: value for key, value in vertebra.measures.items() if key not in attenuation}
    never_sampled = vertebra.level in UNMEASURED_LEVELS and attenuation.get("trabecular_hu") is None
    return Sample(vertebra.id, place, None if never_sampled else attenuation or None, vertebra.at_edge)


def _edits(old: _Result, vertebrae: tuple[Vertebra, ...]) -> tuple[Edit, ...]:
    """The corrections that the names still bear out: each correction there undid the earlier ones."""
    made = {(correction.center, correction.level): correction for correction in old.corrections}
    held = [(v, made[v.center, v.level]) for v in vertebrae if v.level and (v.center, v.level) in made]
    if len(held) > 1 and len(held) == sum(bool(vertebra.level) for vertebra in vertebrae):
        return (Edit(Action.ACCEPT, levels=tuple(vertebra.level for vertebra in vertebrae)),)
    return tuple(
        Edit(Action.NAME, vertebra.id, vertebra.level, correction.was) for vertebra, correction in held
    )


def _sealed_files(path: Path, scan: bytes) -> dict[str, str]:
    """The files beside a result that were written for its scan. One that was edited matches no checksum."""
    files = {}
    for suffix in _suffixes_at(path.with_suffix("")):
        content = path.with_name(path.stem + suffix).read_bytes()
        seal = _SEAL.search(content)
        if seal and seal["scan"] == scan:
            files[suffix] = checksum(content) if _is_as_sealed(content) else "edited"
        elif content.endswith(b",reasons,seal\r\n"):  # A table of no vertebrae had no row to carry a seal.
            files[suffix] = checksum(content)
    return files


def _suffixes_at(base: Path) -> list[str]:
    """The suffixes of the files that are named like outputs of a stem, whoever wrote them."""
    names = os.listdir(base.parent)  # noqa: PTH208 (a cohort's folder is large, and Path objects are slow)
    suffixes = sorted(name.removeprefix(base.name) for name in names if name.startswith(base.name))
    return [
        each for each in suffixes if output_with_suffix(each) and base.with_name(base.name + each).is_file()
    ]


def _is_as_sealed(content: bytes) -> bool:
    """A seal ends in the CRC of its file, taken with zeros in that place."""
    if not (seal := _SEAL.search(content)):
        return False
    written, blank = seal[0], seal[0][:-8] + b"0" * 8
    if content.startswith(b"\x89PNG"):  # There the seal ends a text chunk, and the chunk's own CRC follows.
        written = content[seal.start() : seal.end() + 4]
        blank += zlib.crc32(b"tEXtSeal\0" + blank).to_bytes(4)
    return b"%08x" % zlib.crc32(content.replace(written, blank)) == seal["crc"]
