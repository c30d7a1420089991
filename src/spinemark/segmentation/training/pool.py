"""The labelled vertebrae that training samples are drawn from."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from spinemark.cases import Case
from spinemark.core.anatomy import VERSE_NUMBERS
from spinemark.core.scan import Grid, Modality, Scan
from spinemark.errors import LabelError
from spinemark.geometry.frames import VertebralFrame
from spinemark.geometry.resampling import around, coarsened
from spinemark.segmentation import layout
from spinemark.segmentation.boxes import box_around, box_grid
from spinemark.segmentation.crops import working_scan
from spinemark.segmentation.interpolation import index_fields
from spinemark.segmentation.reference import (
    ANY_OWNER,
    Reference,
    Tissue,
    level_frames,
    masked_frames,
    read_reference,
)
from spinemark.segmentation.training.derived_labels import on_fine_grid, with_derived_labels
from spinemark.segmentation.training.loss import target_table, voxel_codes

_BODY_SURFACE_MM = 1.4
"""How far, inward and outward, the surface of a mask of bodies alone is left unknown."""


@dataclass(frozen=True, eq=False)
class LabelledSpine:
    """The part of a scan around its spine, as float32, with the `voxel_codes` of its reference."""

    scan: Scan
    codes: np.ndarray
    codes_grid: Grid


@dataclass(frozen=True, eq=False)
class PooledVertebra:
    """A vertebra with a centre and a mask. `weight` is how often it is drawn, relative to 1."""

    spine: LabelledSpine
    level: str
    frame: VertebralFrame
    targets: np.ndarray
    """Its `target_table`."""
    weight: float


class VertebraPool:
    """Every vertebra that has both a centre and a mask, among some cases of one modality."""

    def __init__(self, cases: Sequence[Case]) -> None:
        """Raises LabelError if there is none."""
        self.vertebrae = [vertebra for case in cases for vertebra in _vertebrae_of(case)]
        if not self.vertebrae:
            raise LabelError("The segmenter learns from the manifest's mask column, and no row has a mask.")
        weights = np.array([vertebra.weight for vertebra in self.vertebrae])
        self._probabilities = weights / weights.sum()

    def draw(self, rng: np.random.Generator) -> PooledVertebra:
        return self.vertebrae[rng.choice(len(self.vertebrae), p=self._probabilities)]


def _vertebrae_of(case: Case) -> Iterator[PooledVertebra]:
    if case.entry is None or case.entry.mask is None or not (case.labels.vertebrae or case.labels.unnamed):
        return
    reference = read_reference(case.entry, case.scan.modality)
    all_frames = level_frames(case)
    frames = masked_frames(reference, all_frames)
    if not frames:
        return
    if case.scan.modality is Modality.CT:
        if not _has_every_part(reference):
            reference = with_derived_labels(on_fine_grid(reference), frames)
        scan = coarsened(around(case.scan, reference.grid.corners_lps), layout.CT_WORKING_MM)
    else:
        scan = working_scan(case.scan)
        has_arches = (reference.tissues[reference.owners != ANY_OWNER] & Tissue.POSTERIOR).any()
        if not has_arches and not case.entry.parts:
            _mark_body_surfaces_unknown(reference)
    _mark_unlabelled_levels_unknown(reference, all_frames, frames, has_whole_canal=bool(case.entry.classes))

    voxels = np.ascontiguousarray(scan.voxels)
    spine = LabelledSpine(
        scan.with_voxels(voxels), np.ascontiguousarray(voxel_codes(reference)), reference.grid
    )
    for level, frame in frames.items():
        yield PooledVertebra(spine, level, frame, target_table(VERSE_NUMBERS[level]), case.entry.weight)


def _has_every_part(reference: Reference) -> bool:
    present = np.bincount(reference.tissues.ravel("K"), minlength=Tissue.ANYTHING + 1) > 0
    return bool(present[Tissue.DISC] and present[Tissue.CANAL] and not present[Tissue.VERTEBRA])


def _mark_body_surfaces_unknown(reference: Reference) -> None:
    """Masks of vertebral bodies alone differ in whether they include the cortex, so allow anything there."""
    bodies = np.where(reference.tissues == Tissue.BODY, reference.owners, np.uint8(0))
    window = 2 * np.rint(_BODY_SURFACE_MM / reference.grid.spacing_mm).astype(int) + 1
    nearby = ndimage.maximum_filter(bodies, window)
    is_surface = nearby != ndimage.minimum_filter(bodies, window)
    reference.owners[is_surface], reference.tissues[is_surface] = nearby[is_surface], Tissue.ANYTHING


def _mark_unlabelled_levels_unknown(
    reference: Reference,
    all_frames: dict[str, VertebralFrame],
    masked: dict[str, VertebralFrame],
    *,
    has_whole_canal: bool,
) -> None:
    """Where a vertebra without a mask lies, or may lie beyond the labelled run, nothing is background."""
    # Each span is in vertebral heights below a frame's centre.
    spans = [(frame, -0.75, 0.75) for level, frame in all_frames.items() if level not in masked]
    (first_level, first), *_ = masked.items()
    *_, (last_level, last) = masked.items()
    has_last_disc = (reference.tissues[reference.owners == VERSE_NUMBERS[last_level]] == Tissue.DISC).any()
    possible = Tissue.VERTEBRA if has_whole_canal else Tissue.VERTEBRA | Tissue.CANAL
    spans.append((last, 0.25, 3.0))
    if first_level != "C1":
        spans.append((first, -3.0, -0.25))
    for frame, top, bottom in spans:
        corners = np.array(list(itertools.product((top - 0.5, bottom + 1.2), (-35, 80), (-60, 60))))
        corners[:, 0] *= frame.size_mm
        box = box_around(reference.grid, frame.center_lps + corners @ frame.axes)
        grid, tissues = box_grid(reference.grid, box), reference.tissues[box]
        frame_to_lps = np.eye(4)
        frame_to_lps[:3] = np.c_[frame.size_mm * frame.axes.T, frame.center_lps]
        inferior, posterior, _ = index_fields(grid, Grid((1, 1, 1), frame_to_lps))
        is_free = tissues & Tissue.BACKGROUND > 0
        is_level = is_free & (inferior > top) & (inferior < bottom)
        tissues[is_level] |= np.uint8(possible)
        # The last vertebra's own disc is known if it has a mask.
        may_be_disc = is_level & (inferior > 1) if frame is last and has_last_disc else is_level
        tissues[may_be_disc] |= np.uint8(Tissue.DISC)
        # Articular processes reach a little higher than their body, and spinous processes much lower.
        is_behind = is_free & (posterior > 0.5) & (inferior > top - 0.5) & (inferior < bottom + 1.2)
        tissues[is_behind] |= np.uint8(Tissue.POSTERIOR)
