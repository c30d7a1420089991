"""Simulated views of a labelled scan, for `sweep.py`. They share no code with the training augmentation."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

from spinemark.core.labels import Labels
from spinemark.core.scan import AIR_HU, Scan
from spinemark.geometry.resampling import block, oriented

MIN_VERTEBRAE_IN_VIEW = 4
INSTRUMENTED_LEVELS = 5
CLEAN_CUT, SLIVER = 0.5, 0.85
"""Where a crop ends, in intervertebral distances from the last whole body's centre: in the disc, or the next
body.
"""
HALF_HEIGHT = 0.4
"""Half a vertebral body's height, in intervertebral distances."""
BEHIND_BODY_MM, BEHIND_RIB_MM = 18, 32
"""How far posterior to a centre the image must extend to show the whole body, and the necks of its ribs."""


@dataclass(frozen=True, eq=False)
class View:
    kind: str
    name: str
    scan: Scan
    labels: Labels
    """The labels whose centres are in view."""
    landmark: bool
    """A landmark is wholly in view."""


def views_of(case, every=1, seed=0):
    """Yield the whole scan, and a random one in `every` of its simulated views. `seed` seeds the choice."""
    scan, labels = oriented(case.scan), case.labels
    scan = Scan(scan.voxels, scan.voxel_to_lps, scan.modality)
    modality_specific = _ct_only if scan.modality == "CT" else _mr_only
    factories = [*_crops(scan, labels, seed), *modality_specific(scan, labels, seed)]
    yield _view("whole", "", scan, labels)
    for n in np.sort(np.random.default_rng(seed).permutation(len(factories))[::every]):
        yield factories[n]()


def _ct_only(scan, labels, seed):
    for size in (0.6, 0.8, 1.25, 1.3):
        yield partial(_transformed, "size", size, scan, labels, size * np.eye(3))
    for degrees in (30, -60, 90, 180):
        yield partial(_transformed, "roll", degrees, scan, labels, _rotation("z", degrees))
    middle = np.median(labels.centers_lps, axis=0)
    for behind_mm in (0, 25):
        yield partial(_cropped, "cut back", behind_mm, scan, labels, axis=1, high=middle[1] + behind_mm)
    for ahead_mm in (80, 105):
        yield partial(_circular_field_of_view, ahead_mm, scan, labels, middle[:2] + np.array([20, -ahead_mm]))
    spare = max(len(labels.vertebrae) - INSTRUMENTED_LEVELS, 0)
    for first in dict.fromkeys([spare, spare // 2]):
        yield partial(with_painted_screws, scan, labels, first, seed)


def _mr_only(scan, labels, seed):
    for size in (0.6, 0.8, 1.25):
        yield partial(_transformed, "size", size, scan, labels, size * np.eye(3))
    for degrees in (-30, 30):
        yield partial(_transformed, "tilt", degrees, scan, labels, _rotation("x", degrees))
    for fraction in (0.05, 0.12):
        yield partial(_noisy, fraction, scan, labels, seed)


def _rotation(axis, degrees):
    return Rotation.from_euler(axis, degrees, degrees=True).as_matrix()


def _noisy(fraction, scan, labels, seed):
    deviation = fraction * np.percentile(scan.voxels, 99)
    real, imaginary = np.random.default_rng(seed).normal(0, deviation, (2, *scan.grid.shape))
    return _view("noise", fraction, scan.with_voxels(np.hypot(scan.voxels + real, imaginary)), labels)


def _gaps(labels):
    steps = np.linalg.norm(np.diff(labels.centers_lps, axis=0), axis=1)
    return np.r_[steps[:1], steps] if len(steps) else np.full(1, 30.0)


def _view(kind, name, scan, labels, room_behind_mm=None):
    """Build a view. `room_behind_mm` is the image's extent posterior to each centre, if less than the
    array's.
    """
    centers, up = labels.centers_lps, scan.voxel_to_lps[:3, 2] / scan.grid.spacing_mm[2]
    halves = HALF_HEIGHT * _gaps(labels)[:, None] * up
    fits = scan.grid.contains(centers + halves) & scan.grid.contains(centers - halves)
    if room_behind_mm is None:
        room_behind_mm = (
            scan.grid.shape[1] - 0.5 - scan.grid.to_voxel(centers)[:, 1]
        ) * scan.grid.spacing_mm[1]
    whole, ribbed = (
        {level for level, fit in zip(labels.levels, fits & (room_behind_mm > mm), strict=True) if fit}
        for mm in (BEHIND_BODY_MM, BEHIND_RIB_MM)
    )
    last_rib = "L1" in labels.levels[1:] and {"L1", labels.levels[labels.levels.index("L1") - 1]} <= ribbed
    landmark = bool(whole & {"C2", "S1"}) or (scan.modality == "CT" and ("T1" in ribbed or last_rib))
    shown = scan.grid.contains(centers) & (room_behind_mm > 0)
    kept = tuple(vertebra for vertebra, there in zip(labels.vertebrae, shown, strict=True) if there)
    return View(kind, f"{kind} {name}".strip(), scan, replace(labels, vertebrae=kept, discs=()), landmark)


def _crops(scan, labels, seed):
    """Crop from each level downwards and upwards, to 5 vertebrae, 8, or the end of the scan in rotation."""
    heights, gaps, count = labels.centers_lps[:, 2], _gaps(labels), len(labels.vertebrae)
    plans = [
        (level, downward, cut)
        for level in range(count)
        for downward in (1, -1)
        for cut in (CLEAN_CUT, SLIVER)
        if (count - level if downward > 0 else level + 1) >= MIN_VERTEBRAE_IN_VIEW
    ]
    for level, downward, cut in plans:
        other = level + downward * ((5, 8, 99)[(level + seed) % 3] - 1)
        near = heights[level] + downward * cut * gaps[level]
        far = heights[other] - downward * CLEAN_CUT * gaps[other] if 0 <= other < count else -downward * 1e4
        kind = "crop with a sliver" if cut == SLIVER else "crop"
        name = f"{'from' if downward > 0 else 'to'} {labels.levels[level]}"
        yield partial(_cropped, kind, name, scan, labels, axis=2, low=min(near, far), high=max(near, far))


def _cropped(kind, name, scan, labels, axis, low=-1e4, high=1e4):
    ends = np.repeat([labels.centers_lps.mean(axis=0)], 2, axis=0)
    ends[:, axis] = low, high
    start, stop = np.zeros(3, int), np.array(scan.grid.shape)
    first, last = scan.grid.nearest_voxels(ends)[:, axis]
    start[axis], stop[axis] = first, last + 1
    part = block(scan, start, stop)
    return _view(kind, name, Scan(part.voxels, part.voxel_to_lps, part.modality), labels)


def _transformed(kind, name, scan, labels, matrix):
    """Only the header changes, so what is in view stays the same."""
    view, move = _view(kind, name, scan, labels), np.eye(4)
    move[:3, :3] = matrix
    moved = Scan(scan.voxels, move @ scan.voxel_to_lps, scan.modality)
    return replace(view, scan=moved, labels=view.labels.moved(lambda points: points @ matrix.T))


def _voxel_positions(scan):
    """The x and y coordinates of each voxel of a slice, and the z coordinate of each slice."""
    plane = scan.grid.to_lps(np.moveaxis(np.indices((*scan.grid.shape[:2], 1)), 0, -1))
    heights = scan.grid.to_lps(
        [(scan.grid.shape[0] / 2, scan.grid.shape[1] / 2, k) for k in range(scan.grid.shape[2])]
    )
    return plane[..., 0], plane[..., 1], heights[:, 2]


def _circular_field_of_view(name, scan, labels, middle, radius_mm=110):
    left, back, _ = _voxel_positions(scan)
    outside = np.hypot(left - middle[0], back - middle[1]) > radius_mm
    room_mm = radius_mm - np.linalg.norm(labels.centers_lps[:, :2] - middle, axis=1)
    return _view(
        "round field", name, scan.with_voxels(np.where(outside, -1024, scan.voxels)), labels, room_mm
    )


def with_painted_screws(scan, labels, first, seed):
    """Simulate two straight screws in each body, with radial streak artefacts in their slices."""
    left, back, heights = _voxel_positions(scan)
    voxels, rng = scan.voxels.astype(np.float32), np.random.default_rng(seed)
    for x, y, z in labels.centers_lps[first:][:INSTRUMENTED_LEVELS]:
        near = np.abs(heights - z) < 6
        for aside in (left - x - 14, left - x + 14):
            angle, distance = np.arctan2(back - y - 20, aside), np.hypot(back - y - 20, aside)
            voxels[..., near] += 700 * np.sin(17 * angle + rng.uniform(0, 6)) * np.exp(-distance / 60)
            voxels[(aside**2 + (heights - z) ** 2 < 14) & (back > y - 8) & (back < y + 48)] = 3000
    return _view("screws", labels.levels[first], scan.with_voxels(np.maximum(voxels, AIR_HU)), labels)
