"""The result: an immutable spine of named vertebrae. Points are patient LPS millimetres."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

import msgspec
import numpy as np

from spinemark.core.anatomy import Landmark
from spinemark.core.doubts import Doubt
from spinemark.core.edits import Action, Edit, NameSource
from spinemark.core.measures import Measure, Measures, MeasuresField, Number
from spinemark.core.observations import (
    Alternative,
    Corners,
    Level,
    Observations,
    Outline,
    Point,
    Sample,
    ScanRecord,
)
from spinemark.core.read_only import ReadOnlyDict
from spinemark.core.records import html_summary, vertebra_rows
from spinemark.core.scan import Modality


class Status(StrEnum):
    """Whether a result can be used as it is. `ok` means that no doubt stands."""

    OK = "ok"
    REVIEW = "review"
    NO_SPINE = "no_spine"
    REJECTED = "rejected"


@dataclass(frozen=True)
class Vertebra:
    """One vertebra of a result. Its points lie in the vertebral body."""

    id: int
    """The body keeps it when it is renamed or moved."""
    level: Level | None
    """None if the body could not be named."""
    center: Point
    voxel: Point
    """The centre as fractional indices into the input file's own array."""
    probability: Number
    """That the name is right."""
    at_edge: bool
    """The edge of the field of view cuts the vertebral body."""
    inferred: bool = False
    """The body was not detected: its position is inferred from its neighbours."""
    corners: Corners | None = None
    series: str | None = None
    """The DICOM series that `voxel` indexes."""
    outline: Outline | None = None
    measures: MeasuresField = field(default_factory=dict)  # type: ignore[assignment]

    def __post_init__(self) -> None:
        object.__setattr__(self, "measures", Measures(self.measures))


@dataclass(frozen=True)
class Disc:
    """An intervertebral disc. It is measured only if both of its vertebrae have outlines."""

    level: str
    """Such as `L4-L5`."""
    center: Point
    height_mm: Number | None = None
    angle_degrees: Number | None = None
    """Positive where the disc opens anteriorly."""
    slip_mm: Number | None = None
    """Spondylolisthesis: positive for anterolisthesis of the upper vertebra, negative for retrolisthesis."""
    canal_diameter_mm: Number | None = None
    """Anteroposterior. This and the area need the upper vertebra's mask, and no outline."""
    canal_area_mm2: Number | None = None


class Cobb(msgspec.Struct, frozen=True, rename={"upper": "from", "lower": "to"}):
    """One scoliotic curve: its end vertebrae, its Cobb angle and its convex side."""

    upper: Level
    lower: Level
    degrees: Number
    convex: str


@dataclass(frozen=True)
class Angles:
    """In degrees, positive in the usual direction of each curve. None where its levels have no outlines."""

    cervical_lordosis: Number | None = None
    thoracic_kyphosis: Number | None = None
    lumbar_lordosis: Number | None = None
    cobb: tuple[Cobb, ...] = ()

    def __str__(self) -> str:
        sagittal = {name: degrees for name, degrees in vars(self).items() if isinstance(degrees, float)}
        parts = [f"{name.replace('_', ' ')} {degrees:.0f}°" for name, degrees in sagittal.items()]
        parts += [f"Cobb {c.upper}-{c.lower} {c.degrees:.0f}° ({c.convex})" for c in self.cobb]
        return ", ".join(parts)


@dataclass(frozen=True)
class Correction:
    """A user's name that is still in force: the body at `center`, formerly `was`, is `level`."""

    level: Level
    was: Level | None
    center: Point


def with_measures(vertebra: Vertebra, measures: Mapping[str, Measure]) -> Vertebra:
    """The vertebra with these measures added to its own, or in their place."""
    return replace(vertebra, measures={**vertebra.measures, **measures})


def tags_of(levels: Sequence[str | None]) -> tuple[str, ...]:
    """A tag for each of a run of vertebrae: its level, or `#3` if the third from the top has no name."""
    return tuple(level or f"#{n}" for n, level in enumerate(levels, 1))


def level_range(levels: Sequence[str | None]) -> str:
    """The first and last names of a run of vertebrae, such as `T12 to L5`."""
    named = [level for level in levels if level]
    return " to ".join(dict.fromkeys(named[:1] + named[-1:])) or "unnamed"


@dataclass(frozen=True, repr=False)
class Spine:
    """The vertebrae of one scan, head to foot. `spine["L3"]` looks one up by name.

    Every other field follows from `observations` and `edits`, through `numbering.resolve`.
    """

    observations: Observations
    edits: tuple[Edit, ...]
    status: Status
    doubts: tuple[Doubt, ...] = ()
    vertebrae: tuple[Vertebra, ...] = ()
    discs: tuple[Disc, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    corrections: tuple[Correction, ...] = ()
    reviewed: bool = False
    """A user has accepted the bodies and names as they are, or has rejected the scan."""
    notes: tuple[str, ...] = ()
    """Remarks for the user that do not affect the status."""
    angles: Angles = Angles()
    counted_from: tuple[Landmark, ...] = ()
    """The landmarks that are in view and agree with the names, head to foot."""
    named_from: NameSource | None = None
    """The other scan of this patient that the names come from, if a comparison has given them."""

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

    def __repr__(self) -> str:
        return f"<Spine {self.status}: {self.modality}, {self.extent}>"

    def _repr_html_(self) -> str:
        return html_summary(self)

    def to_records(self) -> list[dict[str, object]]:
        """The rows of the `csv` format, as `pandas.DataFrame` takes them. A rejected result has none."""
        return [] if self.status is Status.REJECTED else vertebra_rows(self)

    @property
    def extent(self) -> str:
        """What was found, such as `6 vertebrae, T12 to L5`."""
        if self.status is Status.REJECTED:
            return "no levels are given"
        if not self.vertebrae:
            return "no vertebrae"
        return f"{len(self)} {'vertebra' if len(self) == 1 else 'vertebrae'}, {level_range(self.levels)}"

    @property
    def modality(self) -> Modality:
        return self.observations.modality

    @property
    def method(self) -> str:
        return self.observations.method

    @property
    def model(self) -> str:
        return self.observations.model

    @property
    def scan(self) -> ScanRecord:
        return self.observations.scan

    @property
    def reasons(self) -> tuple[str, ...]:
        """The doubts' sentences."""
        return tuple(doubt.text for doubt in self.doubts)

    @property
    def assumption(self) -> str | None:
        """What names that are counted from one landmark take for granted, as a sentence."""
        source = self.named_from
        landmarks = {*self.counted_from, *(source.counted_from if source else ())}
        is_users = bool(self.corrections or (source and source.corrected))
        if len(landmarks) != 1 or is_users or self.status is Status.REJECTED:
            return None
        landmark = landmarks.pop().replace("_", " ")
        return f"Counted from the {landmark} alone, which assumes a regular spine beyond the field of view."

    @property
    def corrected(self) -> bool:
        """Whether a user has edited, accepted or rejected this result."""
        return bool(self.corrections) or any(edit.action is not Action.MATCH for edit in self.edits)

    @property
    def samples(self) -> dict[int, Sample]:
        """What was measured at each vertebra's present position, by its ID. One may have no sample yet."""
        samples: dict[int | None, Sample | None] = {each.body: each for each in self.observations.samples}
        samples |= {edit.body: edit.sample for edit in self.edits if edit.center is not None}
        return {v.id: sample for v in self.vertebrae if (sample := samples.get(v.id))}

    @property
    def has_unmeasured_edits(self) -> bool:
        """Whether a body was added or moved without the scan at hand."""
        placed = {edit.body: edit for edit in self.edits if edit.center is not None}
        return any(placed[v.id].sample is None for v in self.vertebrae if v.id in placed)

    @property
    def levels(self) -> tuple[str, ...]:
        """The names, without the bodies that have none."""
        return tuple(vertebra.level for vertebra in self.vertebrae if vertebra.level)

    @property
    def centers_lps(self) -> np.ndarray:
        """The vertebrae's centres, (n, 3)."""
        return np.array([vertebra.center for vertebra in self.vertebrae], float).reshape(-1, 3)

    @property
    def tags(self) -> tuple[str, ...]:
        """Each vertebra's level, or its position such as `#3` if it has none."""
        return tags_of([vertebra.level for vertebra in self.vertebrae])

    @property
    def measures(self) -> dict[str, dict[str, Measure]]:
        """Each vertebra's measures by its tag. They are read-only."""
        tagged = zip(self.tags, self.vertebrae, strict=True)
        return ReadOnlyDict({tag: vertebra.measures for tag, vertebra in tagged if vertebra.measures})
