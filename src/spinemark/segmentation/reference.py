"""Reference masks: what a label image says of each voxel, which is often only part of the truth."""

from dataclasses import dataclass
from enum import IntFlag
from pathlib import Path

import numpy as np
from scipy import ndimage

from spinemark.cases import Case
from spinemark.cases.boxes import with_sacrum
from spinemark.core.anatomy import LEVELS, VERSE_NUMBERS
from spinemark.core.labels import LabelledVertebra, Labels
from spinemark.core.observations import Pose
from spinemark.core.scan import Grid, Modality
from spinemark.errors import LabelError
from spinemark.geometry.centerline import Centerline, local_gaps_mm
from spinemark.geometry.frames import VertebralFrame, vertebral_frames
from spinemark.reading.manifest import Entry
from spinemark.reading.masks import read_label_image, read_mask
from spinemark.reading.schemes import SCHEMES

UNLISTED = 0
"""The owner of a voxel that belongs to none of the vertebrae that have a mask."""
ANY_OWNER = 31
"""The owner of a voxel that may belong to any vertebra's posterior elements or disc."""
DISC_OFFSET = 100
"""In VerSe's scheme, what is added to a vertebra's value for the disc below it."""
_SMALLEST_MASK_MM3 = 150.0
"""A smaller mask is a speck, even in a single slice of a neck."""
_SPIDER_CANAL, _SPIDER_DISC_OFFSET = 100, 200
_SPINEPS_BODY, _SPINEPS_POSTERIOR, _SPINEPS_CANAL = (49, 50), range(41, 49), (60, 61)
_VERTEBRA_CLASS, _DISC_CLASS, _CANAL_CLASS = 1, 2, 3
_LEAST_ARCH_SHARE = 0.04
"""Of a whole vertebra, at least this much lies over a vertebral height behind its middle. Of a body, none."""
_LAMINA_TOP = -0.15
"""Near the midline a vertebra's arch begins about level with its body's centre, in vertebral heights."""
_SPINOUS_DROP_PER_MM = 0.008
"""In vertebral heights: a spinous process slopes inferiorly, from about 28 mm behind the centre."""


class Tissue(IntFlag):
    """What a voxel may be. A partial label sets several flags."""

    BACKGROUND = 1
    BODY = 2
    POSTERIOR = 4
    DISC = 8
    CANAL = 16
    VERTEBRA = BODY | POSTERIOR
    ANYTHING = BACKGROUND | VERTEBRA | DISC | CANAL


@dataclass(frozen=True, eq=False)
class Reference:
    """The labels of one scan's voxels."""

    grid: Grid
    owners: np.ndarray
    """The VerSe number of each voxel's vertebra, as uint8. A disc belongs to the vertebra above it."""
    tissues: np.ndarray
    """Each voxel's `Tissue` flags, as uint8."""

    def where(self, tissue: Tissue) -> np.ndarray:
        """Which voxels are certainly of `tissue`, or of one of its flags."""
        return (self.tissues & np.uint8(Tissue.ANYTHING & ~tissue)) == 0


def read_reference(entry: Entry, modality: Modality) -> Reference:
    """Read a manifest row's masks, on their own grid.

    Args:
        entry: A row with a `mask`, and perhaps `parts` or `classes`.
        modality: An MR mask may hold bodies only, and says nothing of discs or a canal that it lacks.

    Raises:
        LabelError: The row has no mask, or a file cannot be read or lies on another grid than the mask.
    """
    if entry.mask is None:
        raise LabelError(f"The case {entry.case} has no mask.")
    mask = read_mask(entry.mask, entry.scheme, default="verse")
    owner_of, tissue_of = np.full(256, UNLISTED, np.uint8), np.full(256, Tissue.BACKGROUND, np.uint8)
    for value, level in mask.levels.items():
        owner_of[value], tissue_of[value] = VERSE_NUMBERS[level], Tissue.VERTEBRA
        if mask.scheme is SCHEMES["verse"]:
            disc = value + DISC_OFFSET
            owner_of[disc], tissue_of[disc] = VERSE_NUMBERS[level], Tissue.DISC
        elif mask.scheme is SCHEMES["spider"]:
            disc = value + _SPIDER_DISC_OFFSET
            owner_of[disc], tissue_of[disc] = VERSE_NUMBERS[level], Tissue.DISC
            tissue_of[_SPIDER_CANAL] = Tissue.CANAL
    reference = Reference(mask.grid, owner_of[mask.voxels], tissue_of[mask.voxels])

    if entry.parts:
        parts = _read_beside(entry.parts, mask.grid)
        is_bone = reference.tissues == Tissue.VERTEBRA
        reference.tissues[is_bone & np.isin(parts, _SPINEPS_BODY)] = Tissue.BODY
        reference.tissues[is_bone & np.isin(parts, _SPINEPS_POSTERIOR)] = Tissue.POSTERIOR
        reference.tissues[(reference.owners == UNLISTED) & np.isin(parts, _SPINEPS_CANAL)] = Tissue.CANAL
    if modality is Modality.MR and mask.levels:
        if not entry.parts and _holds_bodies_only(reference):
            reference.tissues[reference.tissues == Tissue.VERTEBRA] = Tissue.BODY
        if entry.classes:
            _add_classes(reference, _read_beside(entry.classes, mask.grid))
        elif not entry.parts:
            _mark_unlabelled_tissues(reference)
    return reference


def level_frames(case: Case) -> dict[str, VertebralFrame]:
    """The frame of each labelled level, head to foot. Bodies without a name go by their guesses."""
    labels = case.labels if case.labels.vertebrae else case.labels.as_guessed()
    return dict(zip(labels.levels, vertebral_frames(case.scan, labels.centers_lps, Pose()), strict=True))


def masked_frames(reference: Reference, frames: dict[str, VertebralFrame]) -> dict[str, VertebralFrame]:
    """Those of the frames whose level has a mask."""
    counts = np.bincount(reference.owners[reference.where(Tissue.VERTEBRA)], minlength=256)
    volumes_mm3 = counts * np.prod(reference.grid.spacing_mm)
    return {
        level: frame
        for level, frame in frames.items()
        if volumes_mm3[VERSE_NUMBERS[level]] > _SMALLEST_MASK_MM3
    }


def _read_beside(path: Path, grid: Grid) -> np.ndarray:
    own_grid, voxels = read_label_image(path)
    if own_grid.shape != grid.shape or not np.allclose(own_grid.corners_lps, grid.corners_lps, atol=0.1):
        raise LabelError(f"{path} lies on another grid than its row's mask.")
    return voxels


def _vertebra_centers(reference: Reference) -> tuple[np.ndarray, np.ndarray]:
    """The VerSe numbers (n,) of the vertebrae, head to foot, and the median point (n, 3) of each."""
    bone = np.nonzero(reference.where(Tissue.VERTEBRA))
    owners, points = reference.owners[bone], reference.grid.to_lps(np.transpose(bone))
    numbers = [VERSE_NUMBERS[level] for level in LEVELS if VERSE_NUMBERS[level] in owners]
    return np.array(numbers), np.array([np.median(points[owners == number], axis=0) for number in numbers])


def _holds_bodies_only(reference: Reference) -> bool:
    numbers, centers = _vertebra_centers(reference)
    shares = []
    for number, center, size_mm in zip(numbers, centers, local_gaps_mm(centers), strict=True):
        bone = np.argwhere((reference.owners == number) & reference.where(Tissue.VERTEBRA))
        shares.append(np.mean(reference.grid.to_lps(bone)[:, 1] - center[1] > size_mm))
    return bool(np.median(shares) < _LEAST_ARCH_SHARE)


def _mark_unlabelled_tissues(reference: Reference) -> None:
    """A tissue that the mask shows nowhere may be anywhere in its background."""
    is_background = reference.tissues == Tissue.BACKGROUND
    for tissue in (Tissue.POSTERIOR, Tissue.DISC, Tissue.CANAL):
        if not (reference.tissues & tissue).any():
            reference.tissues[is_background] |= np.uint8(tissue)
            if tissue is Tissue.POSTERIOR:
                reference.owners[is_background] = ANY_OWNER


def _add_classes(reference: Reference, classes: np.ndarray) -> None:
    """Add the canal, and give each disc and each piece of an arch to the body beside or above it."""
    numbers, centers = _vertebra_centers(reference)
    bodies = reference.owners.copy()
    # The line must turn into the sacrum, or L5's spinous process would seem to lie beside L4.
    level_of = {number: level for level, number in VERSE_NUMBERS.items()}
    labels = Labels(tuple(map(LabelledVertebra, map(level_of.__getitem__, numbers), centers)))
    centers = with_sacrum(labels).centers_lps
    line, gaps_mm = Centerline(centers), local_gaps_mm(centers)
    center_arcs = line.arcs_of(centers)
    # A height counts vertebrae from the first centre, and runs on beyond both ends.
    knots = np.r_[center_arcs[0] - 9 * gaps_mm[0], center_arcs, center_arcs[-1] + 9 * gaps_mm[-1]]
    knot_heights = np.r_[-9, np.arange(len(centers)), len(centers) + 8]

    def heights_at(points_lps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The heights of points (n, 3), and their distances in mm from the line through the centres."""
        arcs = np.concatenate(
            [line.arcs_of(part) for part in np.array_split(points_lps, len(points_lps) // 2000 + 1)]
        )
        return np.interp(arcs, knots, knot_heights), np.linalg.norm(points_lps - line.at(arcs), axis=1)

    def owner_at(heights: np.ndarray) -> np.ndarray:
        return np.r_[UNLISTED, numbers, UNLISTED][
            np.clip(np.floor(heights).astype(int) + 1, 0, len(numbers) + 1)
        ]

    reference.tissues[(classes == _CANAL_CLASS) & (bodies == UNLISTED)] = Tissue.CANAL
    discs = np.nonzero((classes == _DISC_CLASS) & (bodies == UNLISTED))
    reference.tissues[discs] = Tissue.DISC
    reference.owners[discs] = owner_at(heights_at(reference.grid.to_lps(np.transpose(discs)))[0])

    beside_body = ndimage.maximum_filter(bodies, footprint=ndimage.generate_binary_structure(3, 1))
    pieces = ndimage.label((classes == _VERTEBRA_CLASS) & (bodies == UNLISTED))[0]
    for piece in ndimage.value_indices(pieces, ignore_value=0).values():
        heights, distances_mm = heights_at(reference.grid.to_lps(np.transpose(piece)))
        heights -= _LAMINA_TOP + _SPINOUS_DROP_PER_MM * np.maximum(distances_mm - 28, 0)
        touched = beside_body[piece][beside_body[piece] != UNLISTED]
        if np.ptp(np.percentile(heights, (3, 97))) > 1.4:  # The arches of neighbours touch.
            owners = owner_at(heights)
        else:
            owner = np.bincount(touched).argmax() if touched.size else owner_at(np.median(heights))
            owners = np.full(len(heights), owner)
        reference.owners[piece] = owners
        # What the mask of the bodies leaves beside one may be its own corner, or the root of a pedicle.
        is_unsure = (owners == UNLISTED) | (distances_mm < 0.7 * np.median(gaps_mm))
        reference.tissues[piece] = np.where(is_unsure, Tissue.VERTEBRA, Tissue.POSTERIOR)
