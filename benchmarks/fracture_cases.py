"""The real and simulated cases of `fractures.py`, each with the Genant grades that are known for it."""

import csv
import zlib
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from spinemark.cases import Case, deformities, load_case
from spinemark.core.anatomy import LUMBAR, THORACIC
from spinemark.core.scan import Scan
from spinemark.evaluation.shapes import labelled_endplates
from spinemark.geometry.centerline import local_gaps_mm
from spinemark.geometry.resampling import oriented
from spinemark.measures.fractures import genant_grade
from spinemark.reading.manifest import read_manifest

CT_READINGS = Path(__file__).with_name("ct_grades.csv")
"""Model-labelled. It lists each body with a finding. All others from T1 down count as grade 0."""
KINDS = (
    "CT",
    "CT at 5 mm",
    "CT with cement",
    "CT with fractures",
    "CT with fractures at 5 mm",
    "MR",
    "diseased MR",
)
CEMENT_HU = (900, 1300, 1800, 2400)


@dataclass(frozen=True)
class Reading:
    """The reference for one vertebral body."""

    level: str
    center_lps: np.ndarray
    grade: int | None
    """None where the reading was unclear."""
    finding: str = ""


@dataclass(frozen=True)
class GradedCase:
    kind: str
    split: str
    case: Case
    readings: list[Reading]


def averaged(case, thickness_mm=5.0):
    """The case in thicker axial slices, each the plain mean of the thin ones that it covers."""
    scan = oriented(case.scan)
    step, count = thickness_mm / scan.grid.spacing_mm[2], scan.grid.shape[2]
    starts, thin = step * np.arange(int(count / step + 1e-3)), np.arange(count)[:, None]
    overlaps = np.clip(np.minimum(starts + step, thin + 1) - np.maximum(starts, thin), 0, 1)
    thick_to_thin = np.diag([1, 1, step, 1.0])
    thick_to_thin[2, 3] = (step - 1) / 2
    voxels = scan.voxels.astype(np.float32) @ (overlaps / step).astype(np.float32)
    return replace(case, scan=Scan(voxels, scan.voxel_to_lps @ thick_to_thin, "CT"))


def cemented(case, indices, rng, densities_hu=CEMENT_HU):
    """The case with a lumpy cast that fills most of the bodies at these indices among its labels."""
    scan, centers = oriented(case.scan), case.labels.centers_lps
    voxels = scan.voxels.astype(np.float32)
    for center, size_mm in zip(centers[indices], local_gaps_mm(centers)[indices], strict=True):
        low, high = scan.grid.nearest_voxels(np.array([center - size_mm, center + size_mm]))
        box = voxels[tuple(map(slice, low, high))]
        offsets_mm = scan.grid.to_lps(np.moveaxis(np.indices(box.shape), 0, -1) + low) - center + (0, 2, 0)
        reach = np.linalg.norm(offsets_mm / (0.5, 0.4, 0.28), axis=-1) / size_mm
        lumps = ndimage.gaussian_filter(rng.standard_normal(box.shape), 2.4 / scan.grid.spacing_mm)
        share = np.clip((1 - reach + 0.2 * lumps / lumps.std()) * 4 + 0.5, 0, 1)
        box += share * (rng.choice(densities_hu) - box)
    return replace(case, scan=Scan(voxels, scan.voxel_to_lps, "CT"))


def _grade(text):
    return int(text) if text else None


def _rows(path):
    by_case = defaultdict(list)
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            by_case[row["case"]].append(row)
    return by_case


def _ct_readings(case, findings):
    """A reading for each labelled body from T1 down. `findings` has a grade and a finding by level."""
    return [
        Reading(vertebra.level, vertebra.center_lps, *findings.get(vertebra.level, (0, "")))
        for vertebra in case.labels.vertebrae
        if vertebra.level in THORACIC + LUMBAR
    ]


def _ct_variants(case, findings):
    """Yield the kind, the case and the readings of a CT, and of those that are simulated from a thin one."""
    yield "CT", case, _ct_readings(case, findings)
    levels, spacing_mm = case.labels.levels, oriented(case.scan).grid.spacing_mm
    normal = [
        n for n, level in enumerate(levels[:-1]) if n and level in THORACIC + LUMBAR and level not in findings
    ]
    if spacing_mm[0] > 2.1 or spacing_mm[2] > 2.6 or len(normal) < 4:
        return
    yield "CT at 5 mm", averaged(case), _ct_readings(case, findings)

    rng = np.random.default_rng(zlib.crc32(case.name.encode()))
    treated = {levels[n] for n in normal[::2]}
    readings = [reading for reading in _ct_readings(case, findings) if reading.level in treated]
    yield "CT with cement", cemented(case, normal[::2], rng), readings

    outlined = [n for n in normal if case.labels.vertebrae[n].outline_lps is not None]
    if len(outlined) < 3:
        return
    first, length = rng.integers(len(outlined) - 2), rng.choice([1, 3])
    chosen, before = outlined[first : first + length], labelled_endplates(case.labels)
    for index in chosen:
        case = deformities.with_compression_fracture(case, index, rng.uniform(0.4, 0.7))
    simulated, after = dict(findings), labelled_endplates(case.labels)
    for index in chosen:
        # The warp's own setting overstates the loss of a tall body, so the warped outline is the reference.
        loss = (1 - after[index].heights_mm / before[index].heights_mm).max()
        simulated[levels[index]] = (genant_grade(loss), "simulated")
    yield "CT with fractures", case, _ct_readings(case, simulated)
    yield "CT with fractures at 5 mm", averaged(case), _ct_readings(case, simulated)


def graded_cases(data, splits=("train", "valid"), modalities=("ct", "mr")):
    """Yield every `GradedCase` of the corpus in the folder `data`, one at a time."""
    if "ct" in modalities:
        rows = _rows(CT_READINGS)
        for entry in read_manifest(data / "ct.csv"):
            if entry.split in splits:
                findings = {row["level"]: (_grade(row["grade"]), row["finding"]) for row in rows[entry.case]}
                for kind, case, readings in _ct_variants(load_case(entry), findings):
                    yield GradedCase(kind, entry.split, case, readings)
    if "mr" in modalities:
        rows = _rows(data / "grades.csv")
        entries = {
            entry.case: entry for name in ("mr.csv", "diseased.csv") for entry in read_manifest(data / name)
        }
        for entry in entries.values():
            if entry.split not in splits:
                continue
            readings = [
                Reading(
                    row["level"],
                    np.array([float(row[axis]) for axis in "xyz"]),
                    _grade(row["grade"]),
                    row["finding"],
                )
                for row in rows[entry.case]
            ]
            if readings:
                yield GradedCase("diseased MR", entry.split, load_case(entry), readings)
            elif '"outline"' in entry.labels.read_text(encoding="utf-8"):
                # Nobody has read these for fractures, so they serve only for the error of the heights.
                yield GradedCase("MR", entry.split, load_case(entry), [])
