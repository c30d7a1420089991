"""Moving a case's vertebrae as rigid bones, with the soft tissue following them.

The scan is resampled once, through a field that says where each voxel came from. Far from the spine that
field is a smooth blend of the bones' motions. Inside a bone it is exactly that bone's own, and the difference
between the two is spread into the tissue nearby.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from spinemark.cases.bones import INFERIOR, POSTERIOR, Bone, Bones, block_around, block_near
from spinemark.cases.case import Case
from spinemark.core.labels import LabelledVertebra, Labels, VertebraMask
from spinemark.core.masks import Part
from spinemark.core.scan import Grid, Scan
from spinemark.geometry.centerline import local_gaps_mm

_LATTICE_MM = 10.0
"""The smooth field is computed at this spacing, and interpolated."""
_BLEND_PER_GAP, _BLEND_PER_DISTANCE = 0.35, 0.3
"""How far along the spine tissue follows a vertebra: further at a distance, where slabs would intersect."""
_TWIST_REACH_MM = 90.0
"""At this distance, tissue follows half of a vertebra's axial rotation. That gives a rib hump."""
_ENDPLATE_MARGIN_VOXELS = 2
"""So much of each disc stays with a collapsing body, which keeps its endplates sharp."""
_SPREAD_MM, _SPREAD_REACH_MM = 3.0, 12.0
_BONES_IN_REACH = 2


@dataclass(frozen=True)
class Collapse:
    """The fraction of its height that a vertebra keeps."""

    anterior: float
    middle: float
    posterior: float
    arch: float = 1.0

    def of_body(self, bone: Bone, points_mm: np.ndarray) -> np.ndarray:
        """The fraction (...) at points (..., 3) in the bone's own coordinates."""
        depth = points_mm[..., POSTERIOR] / bone.half_size_mm[POSTERIOR]
        return np.interp(depth, (-1, 0, 1), (self.anterior, self.middle, self.posterior))


@dataclass(frozen=True, eq=False)
class Motion:
    """What happens to one vertebra: it collapses, turns about its own axis, and then moves rigidly."""

    bone: Bone
    rigid: np.ndarray
    """4×4, in LPS mm."""
    twist_degrees: float = 0.0
    collapse: Collapse | None = None
    matrix: np.ndarray = field(init=False)
    """The twist and the rigid motion together."""

    def __post_init__(self) -> None:
        twist = turn(-self.bone.axes[INFERIOR] * self.twist_degrees, self.bone.center_lps)
        object.__setattr__(self, "matrix", self.rigid @ twist)

    def forward(self, points_lps: np.ndarray) -> np.ndarray:
        """Where points (..., 3) of the body and its discs go."""
        if self.collapse:
            points_mm, half_height_mm = self.bone.from_lps(points_lps), self.bone.half_size_mm[INFERIOR]
            lost = 1 - self.collapse.of_body(self.bone, points_mm)
            points_mm[..., INFERIOR] -= lost * np.clip(
                points_mm[..., INFERIOR], -half_height_mm, half_height_mm
            )
            points_lps = self.bone.to_lps(points_mm)
        return _applied(self.matrix, points_lps)

    def uncollapsed(self, points_lps: np.ndarray, part: Part) -> np.ndarray:
        """Where points (..., 3) of a part lay before the collapse."""
        if self.collapse is None:
            return points_lps
        points_mm, half_height_mm = self.bone.from_lps(points_lps), self.bone.half_size_mm[INFERIOR]
        kept = self.collapse.of_body(self.bone, points_mm) if part is Part.BODY else self.collapse.arch
        within_body_mm = np.clip(points_mm[..., INFERIOR] / kept, -half_height_mm, half_height_mm)
        points_mm[..., INFERIOR] += (1 - kept) * within_body_mm
        return self.bone.to_lps(points_mm)


def turn(rotation_degrees: np.ndarray, pivot_lps: np.ndarray, shift_mm: np.ndarray | float = 0) -> np.ndarray:
    """The 4×4 matrix of a rotation vector about a pivot, followed by a shift."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(rotation_degrees, degrees=True).as_matrix()
    matrix[:3, 3] = pivot_lps - matrix[:3, :3] @ pivot_lps + shift_mm
    return matrix


def with_joints_moved(
    case: Case,
    bones: Bones,
    joints: Mapping[int, np.ndarray],
    *,
    twists_degrees: Sequence[float] | np.ndarray | None = None,
    collapses: Mapping[int, Collapse] | None = None,
) -> Case:
    """Move the spine at some of its discs. It keeps its mean position and direction, as on a table.

    Args:
        case: A case with labelled vertebrae.
        bones: Its bones.
        joints: By a vertebra's index, the 4×4 motion of it and all above, relative to what lies below it.
        twists_degrees: Each vertebra's axial rotation, counterclockwise as seen from the head.
        collapses: By index, the vertebrae that lose height.

    Returns:
        The new case, or the old one if a vertebra in the middle of the spine would leave the image.
    """
    count, centers = len(bones), case.labels.centers_lps
    chained = [np.eye(4)]
    for index in reversed(range(count)):
        chained.insert(0, chained[0] @ joints.get(index, np.eye(4)))
    rigid = np.array(chained[:-1])
    middle = np.mean([_applied(*each) for each in zip(rigid, centers, strict=True)], axis=0)
    mean_rotation = Rotation.from_matrix(rigid[:, :3, :3]).mean().as_rotvec(degrees=True)
    rigid = turn(-mean_rotation, middle, centers.mean(axis=0) - middle) @ rigid
    twists = np.zeros(count) if twists_degrees is None else twists_degrees
    motions = [Motion(bones[n], rigid[n], twists[n], (collapses or {}).get(n)) for n in range(count)]

    labels = _moved_labels(case.labels, motions)
    in_view = np.flatnonzero(case.scan.grid.contains(labels.centers_lps))
    if not len(in_view) or np.ptp(in_view) >= len(in_view):
        return case
    scan = _moved_scan(case.scan, motions, local_gaps_mm(centers))
    return replace(case, scan=scan, labels=labels.kept(scan.grid.contains))


def _applied(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def _moved_labels(labels: Labels, motions: Sequence[Motion]) -> Labels:
    centers = labels.centers_lps

    def between_bones(points_lps: np.ndarray) -> np.ndarray:
        nearest = np.linalg.norm(centers - points_lps.reshape(-1, 3).mean(axis=0), axis=1).argsort()[:2]
        return np.mean([motions[n].forward(points_lps) for n in nearest], axis=0)

    others = replace(labels, vertebrae=()).moved(between_bones)
    return replace(others, vertebrae=tuple(map(_moved_vertebra, labels.vertebrae, motions)))


def _moved_vertebra(vertebra: LabelledVertebra, motion: Motion) -> LabelledVertebra:
    bone, parts = motion.bone, motion.bone.mask.parts
    if motion.collapse:
        voxels_lps = bone.mask.grid.to_lps(np.moveaxis(np.indices(parts.shape), 0, -1))
        kinds = [Part.BODY, Part.POSTERIOR]
        found = [bone.mask.parts_at(motion.uncollapsed(voxels_lps, part)) == part for part in kinds]
        parts = np.select(found, kinds).astype(np.uint8)
        # Only a box says that the body is low, and an approximate centre could miss a flat one.
        corners_mm = bone.half_size_mm * np.array([(-1, -1, 0), (-1, 1, 0), (1, 1, 0), (1, -1, 0)])
        if vertebra.corners_lps is None:
            vertebra = replace(vertebra, corners_lps=bone.to_lps(corners_mm))
    mask = VertebraMask(Grid(parts.shape, motion.matrix @ bone.mask.grid.voxel_to_lps), parts)
    # A schematic mask is no label, so it is not kept.
    return replace(replace(vertebra, mask=None).moved(motion.forward), mask=vertebra.mask and mask)


def _moved_scan(scan: Scan, motions: Sequence[Motion], gaps_mm: np.ndarray) -> Scan:
    sources = _smooth_field(scan.grid, motions, gaps_mm)
    _make_bones_rigid(sources, scan.grid, motions)
    voxels = ndimage.map_coordinates(scan.voxels, sources, np.float32, order=1, mode="nearest")
    for indices, length in zip(sources, scan.grid.shape, strict=True):
        voxels[(indices < -0.5) | (indices > length - 0.5)] = scan.background
    return Scan(voxels, scan.voxel_to_lps, scan.modality)


def _smooth_field(grid: Grid, motions: Sequence[Motion], gaps_mm: np.ndarray) -> np.ndarray:
    """The index (3, *shape) that each voxel comes from, by a blend of the motions of the nearest bones."""
    counts = np.ceil(np.subtract(grid.shape, 1) * grid.spacing_mm / _LATTICE_MM).astype(int) + 1
    nodes = [np.linspace(0, length - 1, count) for length, count in zip(grid.shape, counts, strict=True)]
    points = grid.to_lps(np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1).reshape(-1, 3))
    centers = np.array([_applied(motion.matrix, motion.bone.center_lps) for motion in motions])
    squared_mm2 = (points**2).sum(axis=1)[:, None] - 2 * points @ centers.T + (centers**2).sum(axis=1)
    least_mm2 = np.maximum(squared_mm2.min(axis=1, keepdims=True), 0)
    blend_mm = _BLEND_PER_GAP * gaps_mm.mean() + _BLEND_PER_DISTANCE * np.sqrt(least_mm2)
    weights = np.exp(((least_mm2 - squared_mm2) / (2 * blend_mm**2)).astype(np.float32))
    weights /= weights.sum(axis=1, keepdims=True)

    twisted, untwisted = (
        weights @ np.linalg.inv(matrices)[:, :3].reshape(-1, 12)
        for matrices in ([motion.matrix for motion in motions], [motion.rigid for motion in motions])
    )
    inverses = (untwisted + (twisted - untwisted) / (1 + least_mm2 / _TWIST_REACH_MM**2)).reshape(-1, 3, 4)
    sources_lps = np.einsum("nij,nj->ni", inverses[..., :3], points) + inverses[..., 3]
    sources = grid.to_voxel(sources_lps).T.reshape(3, *counts).astype(np.float32)
    # Each product interpolates the first spatial axis that is left, and puts it last.
    for axis_nodes, length in zip(nodes, grid.shape, strict=True):
        hats = [np.interp(np.arange(length), axis_nodes, row) for row in np.eye(len(axis_nodes))]
        sources = np.tensordot(sources, np.array(hats, np.float32), (1, 0))
    return sources


def _make_bones_rigid(sources: np.ndarray, grid: Grid, motions: Sequence[Motion]) -> None:
    """Correct the smooth field in place, so that each bone moves exactly as its motion says."""
    moving = [motion for n, motion in enumerate(motions) if _differs_from_neighbours(motions, n)]
    if not moving:
        return
    corners = [_applied(motion.matrix, motion.bone.mask.grid.corners_lps) for motion in moving]
    region = block_near(grid, np.concatenate(corners), _SPREAD_REACH_MM)
    smooth = sources[(slice(None), *region)]
    if not smooth.size:
        return
    affine = grid.voxel_to_lps.copy()
    affine[:3, 3] = grid.to_lps([axis.start for axis in region])
    region_grid = Grid(smooth.shape[1:], affine)

    # Where bones come to overlap, a body wins over an arch, and both over the margin of a disc.
    correction, rank = np.zeros_like(smooth), np.zeros(smooth.shape[1:], np.uint8)
    for motion, bone_corners in zip(moving, corners, strict=True):
        block, points_lps = block_around(region_grid, bone_corners, 0)
        for piece_rank, is_piece, origins_lps in _pieces(motion, points_lps):
            wins = is_piece & (rank[block] < piece_rank)
            rank[block][wins] = piece_rank
            in_block = (slice(None), *block)
            correction[in_block][:, wins] = grid.to_voxel(origins_lps[wins]).T - smooth[in_block][:, wins]
    smooth += _spread(correction, rank > 0, grid.spacing_mm)


def _differs_from_neighbours(motions: Sequence[Motion], index: int) -> bool:
    """Whether the smooth field is other than this bone's own motion."""
    near = motions[max(index - _BONES_IN_REACH, 0) : index + _BONES_IN_REACH + 1]
    return any(each.collapse or not np.allclose(each.matrix, motions[index].matrix) for each in near)


def _pieces(motion: Motion, points_lps: np.ndarray) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """Each piece of a moved bone: its rank, which of the points lie in it, and where they came from."""
    mask, unmoved_lps = motion.bone.mask, _applied(np.linalg.inv(motion.matrix), points_lps)
    if motion.collapse is None:
        parts = mask.parts_at(unmoved_lps)
        return [(2, parts == Part.POSTERIOR, unmoved_lps), (3, parts == Part.BODY, unmoved_lps)]
    body_lps, arch_lps = (motion.uncollapsed(unmoved_lps, part) for part in (Part.BODY, Part.POSTERIOR))
    grown = ndimage.binary_dilation(mask.parts == Part.BODY, iterations=_ENDPLATE_MARGIN_VOXELS)
    return [
        (1, replace(mask, parts=grown).parts_at(body_lps) > 0, body_lps),
        (2, mask.parts_at(arch_lps) == Part.POSTERIOR, arch_lps),
        (3, mask.parts_at(body_lps) == Part.BODY, body_lps),
    ]


def _spread(correction: np.ndarray, is_known: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """Continue a field (3, *shape) from the voxels where it is known, fading to 0 away from them."""
    width = np.rint(_SPREAD_MM / spacing_mm).astype(int) * 2 + 1
    known_share = ndimage.uniform_filter(is_known.astype(np.float32), width)
    spread = ndimage.uniform_filter(correction, (1, *width)) / np.maximum(known_share, 0.02)
    # Repeated averaging tends to the linear blend between two bones, so that a disc stretches evenly.
    largest_mm = float((np.abs(correction).max(axis=(1, 2, 3)) * spacing_mm).max())
    for _ in range(min(math.ceil(largest_mm / _SPREAD_MM), 4)):
        spread = ndimage.uniform_filter(np.where(is_known, correction, spread), (1, *width))
    return np.where(is_known, correction, spread)
