"""Observations: what was found in a scan. No edit changes them. Points are patient LPS millimetres."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from spinemark.core.anatomy import LEVELS, REGULAR_LEVELS
from spinemark.core.doubts import Doubt
from spinemark.core.measures import Measure, Number
from spinemark.core.read_only import ReadOnlyDict
from spinemark.core.scan import Grid, Modality, Scan, Source

Point = tuple[Number, Number, Number]
Level = Annotated[str, Meta(pattern=f"^({'|'.join(LEVELS)})$")]
Numbering = tuple[Level | None, ...]
"""A name for each of a run of vertebral bodies, head to foot. None leaves a body unnamed."""
Corners = tuple[Point, Point, Point, Point]
"""In the body's mid-sagittal plane: anterosuperior, posterosuperior, posteroinferior, anteroinferior."""
Heights = tuple[Number, Number, Number]
"""One value in mm each for the anterior, middle and posterior height of a vertebral body."""
_Row = tuple[Number, Number, Number, Number]
Evidence = Annotated[tuple[Number, ...], Meta(min_length=len(REGULAR_LEVELS), max_length=len(REGULAR_LEVELS))]

NO_EVIDENCE = (0.0,) * len(REGULAR_LEVELS)


def point(vector: np.ndarray | tuple[float, ...], places: int = 2) -> Point:
    """A point rounded as it is stored, so that saving and loading a result changes nothing."""
    x, y, z = (np.round(np.asarray(vector, float), places) + 0.0).tolist()
    return x, y, z


@dataclass(frozen=True, kw_only=True)
class ArrayRecord:
    """The geometry of an array that `voxel` indices refer to."""

    shape: tuple[int, int, int]
    voxel_to_lps: tuple[_Row, _Row, _Row, _Row]
    series: str | None = None
    """Its DICOM series, as `--series` accepts it."""

    @property
    def grid(self) -> Grid:
        return Grid(self.shape, np.array(self.voxel_to_lps))


@dataclass(frozen=True, kw_only=True)
class ScanRecord(ArrayRecord):
    """Which scan a result belongs to, and its geometry. It holds no name, ID or date from a header."""

    name: str | None
    """The input file's or folder's name, without the path to it."""
    fingerprint: str
    """A digest of the geometry and a sample of the voxels."""
    stations: tuple[ArrayRecord, ...] = ()
    """The series that were joined into the scan, if there are several."""

    @classmethod
    def of(cls, scan: Scan) -> ScanRecord:
        """The record of a scan."""
        source = scan.source
        lattice = scan.voxels[tuple(slice(None, None, 1 + length // 64) for length in scan.grid.shape)]
        affine = scan.voxel_to_lps.round(3) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
        digest = hashlib.sha256(lattice.astype("<f4").tobytes() + affine.tobytes())
        return cls(
            name=source.path.absolute().name if source.path else None,
            fingerprint=digest.hexdigest()[:32],
            stations=tuple(ArrayRecord(**_array_of(station)) for station in source.stations),
            **_array_of(source),
        )

    def array_at(self, point_lps: Point) -> ArrayRecord:
        """The station that a point belongs to, or the scan's own array if it has no stations."""
        return max(
            self.stations, key=lambda station: float(station.grid.distance_to_end_mm(point_lps)), default=self
        )


def _array_of(source: Source) -> dict[str, Any]:
    return {
        "shape": source.grid.shape,
        "voxel_to_lps": tuple(map(tuple, source.grid.voxel_to_lps.tolist())),
        "series": source.dicom.uid if source.dicom else None,
    }


@dataclass(frozen=True)
class Pose:
    """How the patient differs from a supine adult of median size."""

    roll_degrees: Number = 0.0
    """About the long axis. At 90, the patient's back points to the header's left."""
    size: Annotated[float, Meta(ge=0.1, le=10)] = 1.0
    """Relative to the median adult."""

    @property
    def lps_to_supine(self) -> np.ndarray:
        """The 3×3 matrix that takes the roll and the size out."""
        cos, sin = np.cos(np.radians(self.roll_degrees)), np.sin(np.radians(self.roll_degrees))
        return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) / self.size

    def supine(self, scan: Scan) -> Scan:
        """The same voxels, rotated and scaled as if the patient were a supine adult of median size."""
        transform = np.eye(4)
        transform[:3, :3] = self.lps_to_supine
        return scan.with_voxels(scan.voxels, transform @ scan.voxel_to_lps)


@dataclass(frozen=True)
class Landmarks:
    """The log odds that a body shows each landmark, from its own appearance alone. 0 is no evidence."""

    dens: Number = 0.0
    first_rib: Number = 0.0
    sacrum: Number = 0.0
    right_rib: Number = 0.0
    left_rib: Number = 0.0
    square: Number = 0.0
    """That its endplates are of similar length, as a lumbar vertebra's are and S1's are not."""

    @property
    def rib(self) -> float:
        """The mean of both sides."""
        return (self.right_rib + self.left_rib) / 2


@dataclass(frozen=True)
class Body:
    """A candidate vertebral body."""

    id: int
    center: Point
    presence: Number
    """Log odds that it is a vertebra."""
    levels: Evidence = NO_EVIDENCE
    """The log-likelihood of each of the 26 regular levels, with the best at 0."""
    landmarks: Landmarks | None = None
    """None from a method that does not look for them."""
    corners: Corners | None = None
    inferred: bool = False
    """It was not detected: it is interpolated between its neighbours, or lies where there is no image."""
    doubts: tuple[Doubt, ...] = ()
    """The method's doubts, which apply only if this body becomes part of the spine."""
    pair_costs: tuple[tuple[int, Number], ...] | None = None
    """The IDs of the bodies that may come next below it, each with the method's own cost in log units."""


@dataclass(frozen=True)
class Outline:
    """Points on a vertebral body's endplates, without osteophytes."""

    sagittal: tuple[Point, Point, Point, Point, Point, Point]
    """The superior endplate's anterior, middle and posterior points, then the inferior one's in reverse."""
    coronal: tuple[Point, Point, Point, Point] | None = None
    """In CT: superior right, superior left, inferior left, inferior right."""

    @property
    def corners(self) -> Corners:
        """The sagittal points without the two in the middle of the endplates."""
        return self.sagittal[0], self.sagittal[2], self.sagittal[3], self.sagittal[5]

    @property
    def taper(self) -> float:
        """The inferior endplate's length over the superior one's."""
        anterosuperior, posterosuperior, posteroinferior, anteroinferior = self.corners
        return math.dist(anteroinferior, posteroinferior) / max(
            math.dist(anterosuperior, posterosuperior), 1e-9
        )


@dataclass(frozen=True)
class MaskFrame:
    """Where the segmenter cropped a vertebra."""

    center: Point
    axes: tuple[Point, Point, Point]
    """Unit vectors that point inferior, posterior and left."""
    size_mm: Annotated[float, Meta(gt=0, le=1e9)]


@dataclass(frozen=True)
class CanalSection:
    """The spinal canal at one level, across its own axis. None where the image does not span it."""

    diameter_mm: Number | None = None
    """Anteroposterior."""
    area_mm2: Number | None = None


@dataclass(frozen=True)
class MaskSample:
    """What was measured on a vertebra's mask. The mask itself is kept in the scan's cache."""

    frame: MaskFrame
    note: str | None = None
    """Why there is no mask."""
    body_volume_ml: Number | None = None
    canal: CanalSection = CanalSection()
    disc_canal: CanalSection = CanalSection()
    """At the disc below."""
    heights_mm: Heights | None = None
    """Between its endplates, in 3D."""


@dataclass(frozen=True)
class Ellipsoid:
    """An ROI: its centre, and its three radii as vectors that point left, posterior and superior."""

    center: Point
    radii: tuple[Point, Point, Point]

    def contains(self, points_lps: np.ndarray) -> np.ndarray:
        """Which of the points (..., 3) lie inside, (...)."""
        in_unit_ball = (points_lps - np.array(self.center)) @ np.linalg.pinv(self.radii)
        return np.linalg.norm(in_unit_ball, axis=-1) <= 1


@dataclass(frozen=True)
class ReferenceTissues:
    """What the tissues near a body read, as a check of a CT's calibration. None where one is not found."""

    fat_hu: Number | None = None
    muscle_hu: Number | None = None
    air_hu: Number | None = None
    densest_bone_hu: Number | None = None
    """Of the whole spine."""
    canal_hu: Number | None = None
    """The cord and the cerebrospinal fluid, which are in view however small the field is."""


@dataclass(frozen=True)
class DensitySample:
    """In CT, where a body's attenuation was measured, and the evidence on whether it is valid."""

    roi: Ellipsoid | None = None
    excess_hu: Number | None = None
    """How far the ROI's mean lies above the least dense part of the body's interior."""
    tissues: ReferenceTissues = ReferenceTissues()
    aorta_hu: Number | None = None
    """Of the round vessel anterior to the body, if there is one."""


@dataclass(frozen=True)
class Sample:
    """What was measured in the scan at one body. `resolve` withholds what is not valid for its level."""

    body: int
    """Its ID."""
    place: Mapping[str, Measure]
    """The slice through it, and that slice's tube voltage and contrast."""
    attenuation: Mapping[str, Measure] | None = None
    at_edge: bool = False
    """Part of it lies outside the field of view."""
    rib_reach_mm: tuple[Number, Number] | None = None
    """How far from the midline its ribs or transverse processes reach, right and left, at adult size."""
    outline: Outline | None = None
    outline_note: str | None = None
    """Why there is no outline."""
    outline_errors_mm: Heights | None = None
    """The error that the outline network expects of each height."""
    slice_thickness_mm: Number = 0.0
    """Of the axial DICOM images, where their headers give it."""
    mask: MaskSample | None = None
    """None if the segmenter has not been run on this body."""
    density: DensitySample | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "place", ReadOnlyDict(self.place))
        if self.attenuation is not None:
            object.__setattr__(self, "attenuation", ReadOnlyDict(self.attenuation))

    @property
    def is_outlined(self) -> bool:
        """Whether an outline was attempted. Release 0.1.0 did not trace any."""
        return bool(self.outline or self.outline_note)


@dataclass(frozen=True)
class Calibration:
    """A logistic model of whether a name is right, fitted on patients that the method was not trained on."""

    weights: Mapping[str, Number]
    """By the feature's name in `numbering.confidence`. A feature that is left out has the weight 0."""
    bias: Number
    threshold: Number
    """The probability that every name must reach for the status `ok`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", ReadOnlyDict(self.weights))


@dataclass(frozen=True)
class Alternative:
    """An alternative numbering: a name for each of the spine's vertebrae, in their order."""

    levels: Numbering
    probability: Number


@dataclass(frozen=True)
class GivenNumbering:
    """A name for every candidate, made without the chain: by a paper's own method, or by release 0.1.0."""

    levels: Numbering
    probabilities: tuple[Number, ...]
    alternatives: tuple[Alternative, ...] = ()


@dataclass(frozen=True)
class ModelRecord:
    """Which model played one role for a result."""

    digest: str
    """Of its file, `sha256:…`."""
    path: str | None = None
    """Where a user's own model was loaded from: empty if from memory, and None for a shipped model."""


@dataclass(frozen=True)
class Observations:
    """Everything that `resolve` needs from a scan, so that a result can be corrected without it."""

    modality: Modality
    method: str
    model: str
    """The detector's digest, `sha256:…`."""
    scan: ScanRecord
    candidates: tuple[Body, ...] = ()
    """Selected or not, head to foot, with the IDs 1, 2 and so on."""
    discs: tuple[Point, ...] = ()
    """The centres of the discs that the method detected directly."""
    pose: Pose = Pose()
    doubts: tuple[Doubt, ...] = ()
    calibration: Calibration | None = None
    needs_sacrum: bool = False
    """The method can only count up from the sacrum. Without an S1, the bodies stay unnamed."""
    given: GivenNumbering | None = None
    samples: tuple[Sample, ...] = ()
    models: Mapping[str, ModelRecord] = field(default_factory=dict)
    """By role. A body that is placed later is measured with the same ones."""
    arches: tuple[Point, ...] = ()
    """For each vertebral arch that the method detected, where the centre of its body should be."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "models", ReadOnlyDict(self.models))
        count = len(self.candidates)
        if [body.id for body in self.candidates] != list(range(1, count + 1)):
            raise ValueError("The candidates' IDs should run from 1 up")
        if self.given and not len(self.given.levels) == len(self.given.probabilities) == count:
            raise ValueError("The given numbering should have a name for each candidate")
