"""A result's masks under its present names: the label values, names and colours that all formats share."""

import colorsys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from spinemark.core.anatomy import LEVELS, VERSE_NUMBERS
from spinemark.core.masks import PART_VALUES, BodyMask, MissingMask, Part, Segmentation, decode_mask
from spinemark.core.scan import Grid
from spinemark.core.spine import Spine, Status
from spinemark.core.threads import one_blas_thread
from spinemark.measures.discs import NO_DISC_BELOW
from spinemark.segmentation.composing import compose
from spinemark.writing import terminology
from spinemark.writing.inputs import ScanCache
from spinemark.writing.mask_keys import mask_keys

DISC_OFFSET = 100
"""A disc's value is this plus that of the vertebra above it."""
_DISC_COLOUR, _CANAL_COLOUR = (110, 170, 230), (245, 225, 110)
_HUE_STEP = 0.382
"""The golden angle, which keeps the colours of any few neighbours far apart."""


class Structure(Enum):
    """What a `Segment` is."""

    VERTEBRA = auto()
    DISC = auto()
    CANAL = auto()


@dataclass(frozen=True)
class Segment:
    """One structure, for the formats that name theirs."""

    structure: Structure
    name: str
    """Such as `L4`, `#3` for an unnamed vertebra, `L4-L5 disc` or `Spinal canal`."""
    colour: tuple[int, int, int]
    body: int | None = None
    """The ID of the vertebra, or of the one above the disc."""
    level: str | None = None
    """That vertebra's."""

    @property
    def value(self) -> int | None:
        """Its value in the `mask` format, which has none for the canal or for an unnamed body."""
        if self.level is None:
            return None
        return VERSE_NUMBERS[self.level] + (DISC_OFFSET if self.structure is Structure.DISC else 0)

    @property
    def code(self) -> terminology.Code:
        if self.structure is Structure.VERTEBRA:
            return terminology.code_of_level(self.level)
        return terminology.DISC if self.structure is Structure.DISC else terminology.CANAL

    def shown_name(self, status: Status) -> str:
        """A level in doubt carries its own question mark, since a viewer may show nothing else."""
        return f"{self.name}?" if self.level and status is not Status.OK else self.name


def cached_masks(spine: Spine, cache: ScanCache, bodies: Iterable[int] | None = None) -> dict[int, BodyMask]:
    """The masks that the cache has of a result's vertebrae, or of some of them, by body ID."""
    keys = mask_keys(spine)
    wanted = keys if bodies is None else [body for body in bodies if body in keys]
    return present_masks(
        {body: decode_mask(cache.masks[keys[body]]) for body in wanted if keys[body] in cache.masks}
    )


def present_masks(masks: Mapping[int, BodyMask | MissingMask]) -> dict[int, BodyMask]:
    """Without the bodies that could not be segmented."""
    return {body: mask for body, mask in masks.items() if isinstance(mask, BodyMask)}


def composed(spine: Spine, masks: Mapping[int, BodyMask], grid: Grid, threads: int) -> Segmentation:
    """The masks on one grid, without those that their levels rule out: S2's, and a disc below C1 or S1."""
    shown = [
        replace(masks[vertebra.id], disc=None) if vertebra.level in NO_DISC_BELOW else masks[vertebra.id]
        for vertebra in spine
        if vertebra.id in masks and not vertebra.measures.mask_note
    ]
    with one_blas_thread():
        return compose(shown, grid, threads)


def level_image(spine: Spine, segmentation: Segmentation) -> np.ndarray:
    """The `mask` format's values. A body without a name has no VerSe number, and is left out."""
    return segment_image(
        segmentation, {each: each.value for each in segments_of(spine, segmentation) if each.value}
    )


def parts_image(segmentation: Segmentation) -> np.ndarray:
    """The `parts` format's values."""
    return segmentation.label_image(lambda body, part: PART_VALUES[part])


def segments_of(spine: Spine, segmentation: Segmentation) -> list[Segment]:
    """Those that have voxels: the vertebrae from head to foot, then the discs, then the canal."""
    bodies, parts = segmentation.bodies, segmentation.parts
    with_bone = set(np.unique(bodies[(parts == Part.BODY) | (parts == Part.POSTERIOR)]).tolist())
    with_disc = set(np.unique(bodies[parts == Part.DISC]).tolist())
    disc_levels = {disc.level.partition("-")[0]: disc.level for disc in spine.discs}
    vertebrae, discs = [], []
    for n, (tag, vertebra) in enumerate(zip(spine.tags, spine, strict=True)):
        body, level = vertebra.id, vertebra.level
        if body in with_bone:
            colour = _colour(LEVELS.index(level) if level else n)
            vertebrae.append(Segment(Structure.VERTEBRA, tag, colour, body, level))
        if body in with_disc:
            name = f"{disc_levels[tag]} disc" if tag in disc_levels else f"Disc below {tag}"
            discs.append(Segment(Structure.DISC, name, _DISC_COLOUR, body, level))
    canal = [Segment(Structure.CANAL, "Spinal canal", _CANAL_COLOUR)] if (parts == Part.CANAL).any() else []
    return [*vertebrae, *discs, *canal]


def segment_image(segmentation: Segmentation, values: Mapping[Segment, int]) -> np.ndarray:
    """A uint8 image of the whole grid in which each segment has a given value."""
    lookup = {(segment.structure, segment.body): value for segment, value in values.items()}

    def value_of(body: int, part: Part) -> int:
        if part is Part.CANAL:
            return lookup.get((Structure.CANAL, None), 0)
        return lookup.get((Structure.DISC if part is Part.DISC else Structure.VERTEBRA, body), 0)

    return segmentation.label_image(value_of)


def _colour(index: int) -> tuple[int, int, int]:
    red, green, blue = (round(255 * each) for each in colorsys.hsv_to_rgb(index * _HUE_STEP % 1, 0.6, 0.95))
    return red, green, blue
