"""Masks for labelled vertebrae, from the shipped segmenter, so that simulations can move the real bones."""

from dataclasses import replace
from functools import cache

import numpy as np

from spinemark.cases import Case
from spinemark.core.labels import VertebraMask
from spinemark.core.masks import BodyMask, MissingMask, Part
from spinemark.core.observations import Pose
from spinemark.core.scan import Modality
from spinemark.geometry.frames import vertebral_frames
from spinemark.methods import trainable_named
from spinemark.networks.model_file import SHIPPED, Model
from spinemark.networks.roles import SEGMENT
from spinemark.segmentation.segmenter import Segmenter


def with_bone_masks(case: Case) -> Case:
    """The case with a model-labelled mask for each named vertebra that the segmenter finds plausible."""
    if not case.labels.vertebrae:
        return case
    frames = vertebral_frames(case.scan, case.labels.centers_lps, Pose())
    masks = _segmenter(case.scan.modality).segment(case.scan, dict(enumerate(frames)))
    vertebrae = tuple(replace(v, mask=_as_label(masks[n])) for n, v in enumerate(case.labels.vertebrae))
    return replace(case, labels=replace(case.labels, vertebrae=vertebrae))


@cache
def _segmenter(modality: Modality) -> Segmenter:
    return Segmenter(Model.load(SHIPPED / trainable_named(SEGMENT).shipped[modality]), threads=1)


def _as_label(mask: BodyMask | MissingMask) -> VertebraMask | None:
    if isinstance(mask, MissingMask):
        return None
    parts = np.where(mask.body_share.values > 0, Part.BODY, Part.POSTERIOR) * (mask.vertebra.values > 0)
    return VertebraMask(mask.vertebra.grid, parts.astype(np.uint8))
