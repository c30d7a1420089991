"""`spinemark.segment`: a result's masks as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import DTypeLike

from spinemark.core.masks import Segmentation
from spinemark.core.scan import LPS_TO_RAS
from spinemark.core.spine import Spine, Status
from spinemark.networks.runtime import available_cores
from spinemark.pipeline.masking import masks_of
from spinemark.pipeline.measuring import measure
from spinemark.pipeline.models import ModelSet, ModelSources
from spinemark.reading.own_scan import read_own_scan
from spinemark.writing.named_masks import (
    Segment,
    Structure,
    composed,
    level_image,
    parts_image,
    present_masks,
    segment_image,
    segments_of,
)
from spinemark.writing.rejection import publishable


@dataclass(frozen=True, eq=False)
class SpineMasks:
    """The masks of one scan, on its own grid. `masks["L3"]` is one vertebra's, as a Boolean array.

    It also takes an unnamed vertebra's tag such as `#3`, a disc such as `L4-L5`, or `canal`.
    """

    voxels: np.ndarray = field(repr=False)
    """As the `mask` format: uint8, in the shape of the scan's `voxels`. `np.asarray(masks)` gives it too."""
    voxel_to_lps: np.ndarray = field(repr=False)
    """The scan's own 4×4 affine, with the shear of a tilted gantry if it has one."""
    status: Status
    """The result's. Unless it is `ok`, the names are in doubt."""
    names: Mapping[int, str]
    """The name of each value in `voxels`."""
    missing: Mapping[str, str]
    """For each vertebra that has no mask, by its tag, the reason."""
    _segmentation: Segmentation = field(repr=False)
    _segments: Mapping[str, Segment] = field(repr=False)

    @property
    def parts(self) -> np.ndarray:
        """As the `parts` format: body 50, posterior elements 41, canal 61 and disc 100."""
        return parts_image(self._segmentation)

    @property
    def affine(self) -> np.ndarray:
        """From indices to RAS mm, as `nibabel.Nifti1Image(masks.voxels, masks.affine)` takes it."""
        return LPS_TO_RAS @ self.voxel_to_lps

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            reason = self.missing.get(str(name).upper(), f"There are {', '.join(self._segments) or 'none'}.")
            raise KeyError(f"There is no mask of {name}. {reason}")
        return segment_image(self._segmentation, {self._segments[name.upper()]: 1}).view(bool)

    def __contains__(self, name: object) -> bool:
        return str(name).upper() in self._segments

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.voxels, dtype, copy=copy)


def segment(spine: Spine, scan: object, *, model: ModelSources = None) -> SpineMasks:
    """The masks of a result's vertebrae, discs and spinal canal, under the names that it has now.

    Args:
        spine: The result. A rejected one has no masks.
        scan: The scan that it was made from: a `Scan`, a path, or whatever else `read_scan` reads.
        model: Your own segmenter, if the result records none, or if it is no longer where that says.

    Returns:
        The masks, on the scan's own grid.

    Raises:
        ScanError: The scan cannot be read.
        CorrectionError: It is another scan, or has changed.
        ModelError: A model of your own cannot be found.
    """
    image, models = read_own_scan(spine, scan), ModelSet(own=model) if model else None
    spine = publishable(spine) if spine.status is Status.REJECTED else measure(spine, image, models)
    grid = spine.scan.grid
    segmentation = composed(spine, present_masks(masks_of(spine, image, models)), grid, available_cores())
    segments = segments_of(spine, segmentation)
    return SpineMasks(
        level_image(spine, segmentation),
        grid.voxel_to_lps,
        spine.status,
        names={each.value: each.name for each in segments if each.value},
        missing={
            tag: note for tag, v in zip(spine.tags, spine, strict=True) if (note := v.measures.mask_note)
        },
        _segmentation=segmentation,
        _segments={_lookup_name(each): each for each in segments},
    )


def _lookup_name(segment: Segment) -> str:
    return "CANAL" if segment.structure is Structure.CANAL else segment.name.removesuffix(" disc").upper()
