"""The result file's layout, format 4. `scripts/write_schema.py` publishes it as a JSON Schema."""

from dataclasses import dataclass
from typing import Any, Final, Literal

import msgspec

from spinemark.core.doubts import Doubt
from spinemark.core.edits import Edit, NameSource
from spinemark.core.observations import Alternative, Measure, Observations, ScanRecord
from spinemark.core.scan import Modality
from spinemark.core.spine import Angles, Correction, Disc, Landmark, Spine, Status, Vertebra

FORMAT: Final = 4


@dataclass(frozen=True, kw_only=True)
class StoredScan(ScanRecord):
    """Which scan a result belongs to, with the sentences of the doubts about the scan itself."""

    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Result:
    """A spinemark result. Points are patient LPS millimetres."""

    format: Literal[2, 3, 4]
    """Each only adds to the one before: keys that have defaults and, in format 4, the action `match`."""
    status: Status
    reviewed: bool
    reasons: tuple[str, ...]
    doubts: tuple[Doubt, ...]
    notes: tuple[str, ...]
    modality: Modality
    method: str
    model: str
    scan: StoredScan
    vertebrae: tuple[Vertebra, ...]
    discs: tuple[Disc, ...]
    alternatives: tuple[Alternative, ...]
    measures: dict[str, dict[str, Measure]]
    angles: Angles
    corrections: tuple[Correction, ...]
    edits: tuple[Edit, ...]
    observations: Observations
    origin: str | None
    files: dict[str, str]
    counted_from: tuple[Landmark, ...] = ()
    named_from: NameSource | None = None
    assumption: str | None = None
    checksum: str = ""


@dataclass(frozen=True)
class Stored:
    """A result as it lies on disk."""

    spine: Spine
    origin: str | None
    """A digest of where the scan was read from."""
    files: dict[str, str]
    """The checksum of each other file that was written for it, by its suffix."""
    edited: bool = False
    """The result file is no longer as it was written."""


def schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Result)}
