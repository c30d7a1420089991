"""The result: an immutable spine of named vertebrae. Points are patient LPS millimetres."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from spinemark.anatomy import are_neighbours
from spinemark.scan import Grid, Modality, Scan

Point = tuple[float, float, float]
Measure = float | int | str | None


class Status(StrEnum):
    OK = "ok"
    REVIEW = "review"
    NO_SPINE = "no_spine"


@dataclass(frozen=True)
class Evidence:
    """What the method saw of one body: enough to number it again without the scan."""

    presence: float
    """Log odds that it is a vertebra."""
    levels: tuple[float, ...]
    """The log-likelihood of each of the 26 regular levels."""
    inferred: bool = False
    """The method did not see this body: the chain put it into a gap."""
    disc_below: Point | None = None
    """The centre of the disc between this body and the next."""


@dataclass(frozen=True)
class Vertebra:
    level: str | None
    """None for a body that nothing names."""
    center: Point
    voxel: Point
    """The centre as fractional indices into the input file's own array."""
    probability: float
    """That the name is right."""
    at_edge: bool
    """The image cuts the body."""
    evidence: Evidence = field(repr=False)
    corners: tuple[Point, ...] | None = None
    """The body's box in its own mid-sagittal plane: upper front, upper back, lower back, lower front."""
    measures: Mapping[str, Measure] = field(default_factory=dict)


@dataclass(frozen=True)
class Disc:
    level: str
    center: Point


@dataclass(frozen=True)
class Alternative:
    """A runner-up numbering: a name for each of the spine's vertebrae, in their order."""

    levels: tuple[str | None, ...]
    probability: float


@dataclass(frozen=True)
class Correction:
    """A user's word that the body at `center`, until then called `was`, is `level`."""

    level: str
    was: str | None
    center: Point


@dataclass(frozen=True)
class ScanRecord:
    """Which scan a result belongs to. It holds no name, ID or date from a header."""

    name: str | None
    """The input file's or folder's name, without the path to it."""
    fingerprint: str
    """A digest of the geometry and a sample of the voxels."""
    shape: tuple[int, ...]
    voxel_to_lps: tuple[tuple[float, ...], ...]
    series: str | None = None
    """Which DICOM series was taken, as `--series` accepts it."""
    warnings: tuple[str, ...] = ()
    """Doubts about the scan itself, which no correction of the names can settle."""

    @classmethod
    def of(cls, scan: Scan) -> ScanRecord:
        source = scan.source
        some = scan.voxels[tuple(slice(None, None, 1 + length // 64) for length in scan.grid.shape)]
        digest = hashlib.sha256(some.astype("<f4").tobytes() + (scan.voxel_to_lps.round(3) + 0.0).tobytes())
        return cls(
            source.path.absolute().name if source.path else None,
            digest.hexdigest()[:32],
            source.grid.shape,
            tuple(map(tuple, source.grid.voxel_to_lps.tolist())),
            source.dicom.uid if source.dicom else None,
            scan.warnings,
        )

    @property
    def grid(self) -> Grid:
        """The input file's own grid."""
        return Grid(self.shape, self.voxel_to_lps)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Spine:
    """The vertebrae of one scan, head to foot. `spine["L3"]` looks one up by name."""

    status: Status
    reasons: tuple[str, ...]
    modality: Modality
    method: str
    model: str
    """The model file's digest, `sha256:…`."""
    scan: ScanRecord
    vertebrae: tuple[Vertebra, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    corrections: tuple[Correction, ...] = ()

    @classmethod
    def blank(cls, scan: Scan, method: str, model: str) -> Spine:
        """A result for a scan, with nothing found in it yet."""
        return cls(Status.NO_SPINE, (), scan.modality, method, model, ScanRecord.of(scan))

    def __getitem__(self, level: str) -> Vertebra:
        for vertebra in self.vertebrae:
            if vertebra.level == str(level).upper():
                return vertebra
        raise KeyError(f"{level} is not in this spine, which has {', '.join(self.levels) or 'no names'}.")

    def __contains__(self, level: object) -> bool:
        return str(level).upper() in self.levels

    def __iter__(self) -> Iterator[Vertebra]:
        return iter(self.vertebrae)

    def __len__(self) -> int:
        return len(self.vertebrae)

    @property
    def levels(self) -> tuple[str, ...]:
        """The names, without the bodies that have none."""
        return tuple(vertebra.level for vertebra in self.vertebrae if vertebra.level)

    @property
    def tags(self) -> tuple[str, ...]:
        """What to call each vertebra: its name, or `#3` for an unnamed third from the top."""
        return tuple(vertebra.level or f"#{n}" for n, vertebra in enumerate(self.vertebrae, 1))

    @property
    def measures(self) -> dict[str, Mapping[str, Measure]]:
        """Each body's measures under its present tag."""
        return {key: v.measures for key, v in zip(self.tags, self.vertebrae, strict=True) if v.measures}

    @property
    def discs(self) -> tuple[Disc, ...]:
        """The discs between named neighbours. C1-C2 and S1-S2 have none."""
        return tuple(
            Disc(f"{upper.level}-{lower.level}", upper.evidence.disc_below)
            for upper, lower in itertools.pairwise(self.vertebrae)
            if upper.level and lower.level and upper.evidence.disc_below
            if upper.level not in ("C1", "S1") and are_neighbours(upper.level, lower.level)
        )
