"""Diseases for the benchmarks, made otherwise than training's, so that no model has learnt their look.

Training moves the segmented bones rigidly. These warp the whole image smoothly, and need no masks. Only the
physics that turns metal into streaks is shared; the implants' shapes and places differ.
"""

import itertools
from dataclasses import replace

import numpy as np
from scipy import ndimage

from spinemark.cases.metal import Rod, with_metal
from spinemark.core.scan import Scan
from spinemark.geometry.centerline import Centerline, local_gaps_mm
from spinemark.geometry.resampling import oriented, sample

BODY_HALF_HEIGHT, BODY_RADIUS = 0.36, 0.58
"""As fractions of the distance between centres."""
CORONAL, SAGITTAL = 0, 1


def with_flat_body(case, index, remaining):
    """Squeeze the whole slab through one body, with its arch, to a fraction of its height."""
    centers = case.labels.centers_lps
    step = centers[max(index - 1, 0)] - centers[min(index + 1, len(centers) - 1)]
    return _squeezed(case, centers[index], step, BODY_HALF_HEIGHT * local_gaps_mm(centers)[index], remaining)


def with_fused_pair(case, rng, index, lost):
    """Paint grainy marrow over a disc, and bring its two bodies nearer by a fraction of their distance."""
    upper, lower = case.labels.centers_lps[index : index + 2]
    fused = with_long_fusion(case, rng, index, 2)
    half_height_mm = BODY_HALF_HEIGHT * np.linalg.norm(upper - lower)
    return _squeezed(
        fused, (upper + lower) / 2, upper - lower, half_height_mm, 1 - lost / (2 * BODY_HALF_HEIGHT)
    )


def with_long_fusion(case, rng, first, count):
    """Paint grainy marrow over every disc in a run of vertebrae."""
    grid, voxels = case.scan.grid, case.scan.voxels.astype(np.float32)
    run = case.labels.centers_lps[first : first + count]
    for upper, lower in itertools.pairwise(run):
        gap_mm, disc = np.linalg.norm(upper - lower), (upper + lower) / 2
        middle, reach = grid.nearest_voxels(disc), np.ceil(gap_mm / grid.spacing_mm).astype(int)
        block = tuple(map(slice, np.maximum(middle - reach, 0), np.minimum(middle + reach + 1, grid.shape)))
        offsets = grid.to_lps(np.moveaxis(np.mgrid[block], 0, -1)) - disc
        along_mm = np.abs(offsets @ (upper - lower)) / gap_mm
        across_mm = np.sqrt(np.maximum((offsets**2).sum(axis=-1) - along_mm**2, 0))
        marrow = case.scan.voxels[block][
            (np.abs(along_mm - gap_mm / 2) < 0.15 * gap_mm) & (across_mm < 0.25 * gap_mm)
        ]
        grain = ndimage.gaussian_filter(rng.standard_normal(along_mm.shape), 0.6)
        depths_mm = np.array([BODY_HALF_HEIGHT * gap_mm - along_mm, BODY_RADIUS * gap_mm - across_mm])
        share = np.clip(depths_mm / 2 + 0.5, 0, 1).prod(axis=0)
        voxels[block] += share * (marrow.mean() + grain * marrow.std() - voxels[block])
    return replace(case, scan=case.scan.with_voxels(voxels))


def with_curve(case, rng, degrees, plane=CORONAL, axial_rotation_degrees=0):
    """Bend the patient into a scoliosis, which may rotate at its apex, or into a kyphosis."""
    centers = case.labels.centers_lps
    span_mm, side = np.ptp(centers[:, 2]), rng.choice([-1, 1]) if plane == CORONAL else -1
    length_mm = min(rng.uniform(130, 220), max(0.9 * span_mm, 110))
    apex_mm = centers[:, 2].min() + span_mm / 2 + rng.uniform(-0.5, 0.5) * max(span_mm - length_mm, 0)
    apex = centers[np.abs(centers[:, 2] - apex_mm).argmin()]
    # The tilt at each millimetre from the apex, integrated to a sideways shift and to an arc length.
    heights = np.arange(-2500.0, 2501)
    phases = np.pi * np.clip(heights / length_mm, -2, 2)
    tilts = side * np.radians(degrees / 2) * np.sin(phases)
    shifts, arcs = np.tan(tilts).cumsum(), (1 / np.cos(tilts)).cumsum()
    shifts -= np.interp(centers[:, 2] - apex[2], heights, shifts).mean()
    arcs -= np.interp(0, heights, arcs)
    twists = side * np.radians(axial_rotation_degrees) * np.cos(np.clip(phases, -np.pi, np.pi) / 2) ** 2
    order = np.argsort(centers[:, 2])

    def to_source(points):
        tilt, shift, arc = (
            np.interp(points[..., 2] - apex[2], heights, curve) for curve in (tilts, shifts, arcs)
        )
        offset_mm, source = points[..., plane] - apex[plane] - shift, points.copy()
        source[..., plane] = apex[plane] + offset_mm * np.cos(tilt)
        # Cross-sections tilt with the spine, but less so far from it, where they would intersect.
        source[..., 2] = apex[2] + arc + 70 * np.tanh(offset_mm / 70) * np.sin(tilt)
        if axial_rotation_degrees:
            axis = np.interp(source[..., 2], centers[order, 2], centers[order, 0] + 1j * centers[order, 1])
            radial = source[..., 0] + 1j * source[..., 1] - axis
            twist = np.interp(source[..., 2] - apex[2], heights, twists) * np.exp(
                -((np.abs(radial) / 130) ** 2)
            )
            turned = axis + radial * np.exp(1j * twist)
            source[..., 0], source[..., 1] = turned.real, turned.imag
        return source

    return _warped(case, to_source)


def with_scanned_metal(case, rng, first, count):
    """Put parallel screws, two rods and a cross-link into a run of vertebrae, and scan them."""
    centers = case.labels.centers_lps
    line, run = Centerline(centers), slice(first, first + count)
    sizes, axes = local_gaps_mm(centers)[run], line.axes(line.arcs_of(centers[run]))
    heads, tips = (
        np.array(
            [
                center + size * np.array([(0, back, -0.45), (0, back, 0.45)]) @ frame
                for center, size, frame in zip(centers[run], sizes, axes, strict=True)
            ]
        )
        for back in (1.5, -0.3)
    )
    radius_mm = 0.11 * sizes.mean()
    rods = [Rod(*ends, radius_mm) for ends in zip(heads.reshape(-1, 3), tips.reshape(-1, 3), strict=True)]
    rods += [Rod(*ends, 3) for ends in zip(heads[:-1].reshape(-1, 3), heads[1:].reshape(-1, 3), strict=True)]
    return replace(case, scan=with_metal(case.scan, [*rods, Rod(*heads[len(heads) // 2], 2)], rng))


def _squeezed(case, center, direction, half_height_mm, remaining):
    normal = direction * (0, 1, 1) / np.linalg.norm(direction[1:])

    def to_source(points):
        height_mm = (points - center) @ normal
        shift_mm = np.clip(height_mm / remaining, -half_height_mm, half_height_mm) * (1 - remaining)
        return points + shift_mm[..., None] * normal

    return _warped(case, to_source)


def _warped(case, to_source):
    """Resample a case through a map from new points (..., 3) to old ones."""

    def to_target(points):
        guess = np.array(points, float)
        for _ in range(80):  # A damped fixed-point iteration inverts the map.
            guess += 0.25 * (points - to_source(guess))
        return guess

    scan = oriented(case.scan)
    plane = scan.grid.to_lps(np.moveaxis(np.indices((1, *scan.grid.shape[1:])), 0, -1))[0]
    voxels = [
        sample(scan, to_source(plane + n * scan.voxel_to_lps[:3, 0])) for n in range(scan.grid.shape[0])
    ]
    scan = Scan(np.array(voxels), scan.voxel_to_lps, scan.modality)
    return replace(case, scan=scan, labels=case.labels.moved(to_target).kept(scan.grid.contains))
