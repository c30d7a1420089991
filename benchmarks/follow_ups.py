"""The real and simulated follow-ups of `compare.py`. Labels of one name are the same bone in both scans."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from fracture_cases import averaged
from painted_mr import painted_mr
from scipy import ndimage

from spinemark import locate, read_scan
from spinemark.cases import Case, appearance, deformities, implants, load_case, views
from spinemark.cases.bones import Bones
from spinemark.cases.moving import Collapse, turn, with_joints_moved
from spinemark.core.labels import LabelledVertebra, Labels
from spinemark.core.scan import Grid, Modality, Scan
from spinemark.geometry.resampling import coarsened, oriented
from spinemark.reading.labels import read_labels
from spinemark.reading.manifest import read_manifest
from spinemark.training.bone_masks import with_bone_masks

REAL_CT, T1_T2, STACK_SLICE = "Real: CT after 97 days", "Real: T1 with T2", "Real: 3D T2 with one T1 slice"
CT, MR, CT_MR = "Simulated: CT", "Simulated: MR", "Simulated: CT with painted MR"
BODIES = 5
MR_LANDMARKS = ({"C2"}, {"S1"})
CT_LANDMARKS = (*MR_LANDMARKS, {"T1"}, {"T12", "L1"}, {"T11", "L1"})
JOINT_DEGREES = 2.5
"""The standard deviation of the bend at each disc, about each axis."""
WARP_MM, WARP_LENGTH_MM = 0.5, 12.0
"""Each follow-up is also warped, even within its bones, by so much along each axis and over such a length."""


@dataclass(frozen=True)
class View:
    """One scan, which is made only when it is needed."""

    name: str
    patient: str
    make: Callable[[], Case]
    fractured: str | None = None
    """The level that has collapsed."""


@dataclass(frozen=True)
class FollowUp:
    kind: str
    earlier: View
    later: View
    has_exact_labels: bool = True
    """The labelled centres are the same points of the bone in both scans."""


def follow_ups(data, seed, for_tuning):
    """Yield each `FollowUp` of the corpus in the folder `data`. No scan of the `test` split is used.

    A third of the `train` patients are for tuning the rules, and all the others for the figures. The one real
    CT follow-up is in both.
    """
    entries = [e for name in ("ct.csv", "mr.csv") for e in read_manifest(data / name) if e.split != "test"]
    yield from _real_ct(data, next(e for e in entries if e.case == "hcc-005"), seed)
    chosen = {e.case: e for e in entries if _is_for_tuning(e) == for_tuning}
    yield from _real_mr(chosen, seed)
    yield from _simulated(chosen.values(), seed)


def part_of(view, first, count):
    """A view of `count` of another's bodies, from the index `first` among its labels."""
    return View(
        f"{view.name} {count} from {first}", view.patient, lambda: views.shortened(view.make(), first, count)
    )


def _is_for_tuning(entry):
    return entry.split == "train" and zlib.crc32(entry.patient.encode()) % 3 == 0


def _rng(seed, name):
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def _whole(entry):
    return View(entry.case, entry.patient, partial(_load, entry))


def _load(entry):
    """SPIDER's slices are labelled from L2 down. They get a point in L1, a little under one step above."""
    case = load_case(entry)
    if case.scan.modality is Modality.CT or case.labels.levels[0] != "L2":
        return case
    second, third = case.labels.centers_lps[:2]
    first = LabelledVertebra("L1", second + 0.93 * (second - third))
    return replace(case, labels=replace(case.labels, vertebrae=(first, *case.labels.vertebrae)))


def _real_ct(data, entry, seed):
    @cache
    def labelled(name):
        # These two have no label files. Their own names agree with the wedged T7 and the last rib.
        scan = read_scan(data / "pairs" / f"{name}.nii.gz")
        vertebrae = [LabelledVertebra(v.level, np.array(v.center)) for v in locate(scan)]
        return Case(name, entry.patient, scan, Labels(tuple(vertebrae)))

    plain, day97 = (
        View(name, entry.patient, partial(labelled, name)) for name in ("hcc-005-plain", "hcc-005-day97")
    )
    for earlier, later in ((plain, day97), (_whole(entry), day97), (day97, plain)):
        for first in ("T7", "T8"):
            make = partial(_cut, later, first, _rng(seed, later.name + first))
            yield FollowUp(REAL_CT, earlier, View(f"{later.name} from {first}", entry.patient, make), False)


def _cut(view, first, rng):
    return _moved(_five_bodies(view.make(), first), rng)


def _five_bodies(case, first):
    """A bend can take the first of them out of view."""
    levels = case.labels.levels
    return views.shortened(case, levels.index(first) if first in levels else 0, BODIES)


def _real_mr(entries, seed):
    for name, t1 in entries.items():
        t2, stack = (entries.get(f"{name.removesuffix('-t1')}-{ending}") for ending in ("t2", "space"))
        if not (name.endswith("-t1") and t2):
            continue
        rng = _rng(seed, name)
        earlier, later = map(_whole, (t1, t2) if rng.random() < 0.5 else (t2, t1))
        yield FollowUp(T1_T2, earlier, View(f"{later.name} cut", t1.patient, partial(_cut, later, "L1", rng)))
        if stack:
            scaled = View(name, t1.patient, partial(_scaled_to, t1, stack))
            make = partial(_cut, scaled, "L1", _rng(seed, stack.case))
            yield FollowUp(STACK_SLICE, _whole(stack), View(f"{name} scaled", t1.patient, make), False)


def _levels(entry):
    """Without reading the scan, whose grid a label file in mm does not need."""
    return read_labels(entry.labels, Grid((1, 1, 1), np.eye(4))).levels


def _scaled_to(entry, reference):
    """The pixel size of SPIDER's slices is only estimated, so it is taken from the length of L2 to L5."""

    def length_mm(case):
        first = case.labels.levels.index("L2")
        return np.linalg.norm(np.diff(case.labels.centers_lps[first : first + 4, 1:], axis=0), axis=1).sum()

    case = _load(entry)
    return views.transformed(case, np.eye(3) * length_mm(load_case(reference)) / length_mm(case))


def _moved(case, rng):
    """The case in other coordinates, as at another visit."""
    case = views.transformed(case, views.rotation(rng.normal(0, 4, 3)))
    affine, shift_mm = case.scan.voxel_to_lps.copy(), rng.uniform(-80, 80, 3)
    affine[:3, 3] += shift_mm
    scan = Scan(case.scan.voxels, affine, case.scan.modality)
    return replace(case, scan=scan, labels=case.labels.moved(lambda points: points + shift_mm))


def _simulated(entries, seed):
    cts = [e for e in entries if Modality(e.modality) is Modality.CT]
    # Of the necks, which are many and all from one source, every third.
    necks = [e for e in cts if e.case.startswith("openkbp")]
    for entry in [e for e in cts if e not in necks] + necks[::3]:
        yield from _simulated_from(entry, [CT, CT, CT_MR], seed)
    for entry in entries:
        if entry.case.startswith(("chu", "zukic")) or entry.case.endswith("space"):
            yield from _simulated_from(entry, [MR], seed)


def _simulated_from(entry, kinds, seed):
    levels, earlier = _levels(entry), _whole(entry)
    landmarks = MR_LANDMARKS if MR in kinds else CT_LANDMARKS
    starts = [
        first
        for first in range(len(levels) - BODIES + 1)
        if not any(landmark <= set(levels[first : first + BODIES]) for landmark in landmarks)
    ]
    for n, kind in enumerate(kinds if starts else ()):
        name = f"{entry.case} {n} {kind.split(': ')[1]}"
        rng = _rng(seed, name)
        first = int(rng.choice(starts))
        index = first + int(rng.integers(1, BODIES - 1))
        fractured = levels[index] if levels[index][0] in "TL" and rng.random() < 0.6 else None
        make = partial(_follow_up, earlier, kind, levels[first], fractured, rng)
        yield FollowUp(kind, earlier, View(name, entry.patient, make, fractured))


def _follow_up(earlier, kind, first, fractured, rng):
    """Five bodies in another posture, perhaps with a new fracture or new screws, from another scanner."""
    case = earlier.make()
    start = max(case.labels.levels.index(first) - 2, 0)
    case = with_bone_masks(views.narrowed(views.shortened(case, start, BODIES + 4), 200, 80, 110))
    if fractured:
        case = deformities.with_collapses(case, {case.labels.levels.index(fractured): _collapse(rng)})
    case = _warped(_bent(case, rng), rng)
    index = case.labels.levels.index(first) if first in case.labels.levels else 0
    if kind == CT and rng.random() < 0.25:
        case = implants.with_screws(case, rng, index + int(rng.integers(3)), int(rng.integers(2, 4)))
    case = {CT: _as_other_ct, MR: _as_other_mr, CT_MR: _as_mr}[kind](case, rng)
    return _moved(_five_bodies(case, first), rng)


def _collapse(rng):
    """A wedge, a biconcave or a crush fracture that takes 30 to 55% of a height."""
    kept = rng.uniform(0.45, 0.7)
    shapes = (
        (kept, (1 + 2 * kept) / 3, (2 + kept) / 3),
        ((2 + kept) / 3, kept, 0.95),
        (kept, kept, (1 + kept) / 2),
    )
    return Collapse(*shapes[rng.integers(3)])


def _bent(case, rng):
    bones = Bones(case)
    # A sagittal stack stays in its plane.
    spread = JOINT_DEGREES * np.array([1, 1, 1] if case.scan.modality is Modality.CT else [1, 0.2, 0.2])
    joints = {n: turn(rng.normal(0, spread), bones.disc_below(n)[0]) for n in range(len(bones) - 1)}
    return with_joints_moved(case, bones, joints)


def _warped(case, rng):
    """With `_with_noise`, this keeps a follow-up from matching its source better than a real one does."""
    grid = case.scan.grid
    nodes = np.ceil(grid.shape * grid.spacing_mm / WARP_LENGTH_MM).astype(int) + 1
    sources = np.indices(grid.shape, np.float32)
    for axis, spacing_mm in enumerate(grid.spacing_mm):
        field = ndimage.zoom(rng.standard_normal(nodes, np.float32), grid.shape / nodes, order=1)
        sources[axis] += WARP_MM / spacing_mm * field / field.std()
    voxels = ndimage.map_coordinates(case.scan.voxels, sources, np.float32, order=1, mode="nearest")
    return replace(case, scan=Scan(voxels, case.scan.voxel_to_lps, case.scan.modality))


def _as_other_ct(case, rng):
    scan = oriented(case.scan)
    hu = scan.voxels.astype(np.float32)
    # Contrast enhances soft tissue and marrow, and another tube voltage scales bone.
    hu += rng.uniform(-0.4, 0.8) * np.clip(hu, 0, 90) + rng.uniform(-0.2, 0.3) * np.maximum(hu - 90, 0)
    hu = appearance.sharpened(hu, rng.uniform(-0.5, 1), (0, 1))
    case = replace(case, scan=scan.with_voxels(hu))
    thickness_mm = rng.choice([2.5, 3.0, 3.75, 5.0])
    if thickness_mm > 1.1 * scan.grid.spacing_mm[2]:
        case = averaged(case, thickness_mm)
    return _with_noise(case, rng, rng.uniform(15, 30))


def _as_other_mr(case, rng):
    scan = oriented(case.scan)
    values = appearance.with_random_mr_contrast(scan.voxels / np.percentile(scan.voxels, 99), rng)
    return _as_mr_stack(case, scan.with_voxels(values), rng)


def _as_mr(case, rng):
    return _as_mr_stack(case, painted_mr(case, rng), rng)


def _as_mr_stack(case, scan, rng):
    scan = coarsened(scan, (rng.uniform(3, 5), 0.9, 0.9))
    case = replace(case, scan=scan.with_voxels(appearance.with_bias_field(scan.voxels, rng, 0.4)))
    return _with_noise(case, rng, rng.uniform(0.015, 0.04))


def _with_noise(case, rng, deviation):
    white = rng.standard_normal(case.scan.grid.shape, np.float32)
    noise = ndimage.gaussian_filter(white, 0.7 / case.scan.grid.spacing_mm)
    scan = Scan(
        case.scan.voxels + deviation * noise / noise.std(), case.scan.voxel_to_lps, case.scan.modality
    )
    return replace(case, scan=scan)
