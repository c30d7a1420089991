"""Running the segmenter for a result, and finding its masks again.

A result stores each body's frame, not its mask. With the scan and the model, that gives the same mask again.
"""

import threading
from collections import OrderedDict
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from spinemark.core.masks import BodyMask, MissingMask
from spinemark.core.observations import MaskFrame, MaskSample, Outline, point
from spinemark.core.scan import Modality, Scan
from spinemark.core.spine import Spine
from spinemark.core.threads import one_blas_thread
from spinemark.geometry.field_of_view import padded_with_air
from spinemark.geometry.frames import VertebralFrame
from spinemark.geometry.resampling import sample
from spinemark.measures.canal import canal_at_body, canal_at_disc
from spinemark.measures.mask_heights import mask_heights_mm
from spinemark.measures.volumes import body_volume_ml
from spinemark.networks.roles import Role
from spinemark.pipeline.models import ModelSet, models_recorded_by
from spinemark.reading.modality import rescale_to_approximate_hu
from spinemark.writing.mask_keys import mask_keys

Masks = dict[int, BodyMask | MissingMask]
"""By body ID."""

_AROUND_CENTER = 0.3 * (np.indices((3, 3, 3)).reshape(3, -1).T - 1)
"""Points that lie in a vertebral body, in units of its frame's size."""
_LEAST_TISSUE_HU = -500.0
"""Half way from air to water, and far below any marrow."""
_REMEMBERED_MASKS = 100
"""Four whole spines, in about 20 MB: a job may try several series of a study before it writes one."""
_recent: OrderedDict[str, BodyMask | MissingMask] = OrderedDict()
"""The latest masks by their keys, so that writing a result does not repeat the work of measuring it."""
_recent_lock = threading.Lock()


def stored_frame(frame: VertebralFrame) -> MaskFrame:
    """A frame, rounded as a result stores it."""
    inferior, posterior, left = (point(axis, places=6) for axis in frame.axes)
    return MaskFrame(point(frame.center_lps), (inferior, posterior, left), round(frame.size_mm, 2))


class MaskMaker:
    """Segments the bodies of a result one at a time, in its scan as that was read. Threads may share it."""

    def __init__(self, spine: Spine, scan: Scan, models: ModelSet) -> None:
        self._inferred = {vertebra.id for vertebra in spine if vertebra.inferred}
        self._scan = padded_with_air(rescale_to_approximate_hu(scan))
        self._segment_body = models.runner(Role.SEGMENTER, scan.modality).for_scan(self._scan)

    def mask(self, body: int, stored: MaskFrame) -> BodyMask | MissingMask:
        """The mask of the body with this ID and frame, or the reason that it has none."""
        frame = _vertebral_frame(stored)
        if body in self._inferred:  # It has no true centre to crop around.
            return MissingMask(body, frame.center_lps, "The vertebral body was not detected.")
        if _lies_in_air(frame, self._scan):
            return MissingMask(body, frame.center_lps, "There is no bone at the vertebra's centre.")
        return self._segment_body(body, frame)


def sample_of_mask(
    mask: BodyMask | MissingMask, stored: MaskFrame, scan: Scan, outline: Outline | None
) -> MaskSample:
    """What a result keeps of a mask: its frame, and its measures or the reason that there are none."""
    if isinstance(mask, MissingMask):
        return MaskSample(stored, note=mask.reason)
    frame = _vertebral_frame(stored)
    return MaskSample(
        stored,
        body_volume_ml=body_volume_ml(mask),
        canal=canal_at_body(mask, frame, scan),
        disc_canal=canal_at_disc(mask, frame, scan),
        heights_mm=mask_heights_mm(mask, outline),
    )


def remember_masks(spine: Spine, masks: Masks) -> None:
    """Keep some of a result's masks in memory, for `masks_of`."""
    with _recent_lock:
        for body, key in mask_keys(spine).items():
            if body in masks:
                _recent[key] = masks[body]
                _recent.move_to_end(key)
        while len(_recent) > _REMEMBERED_MASKS:
            _recent.popitem(last=False)


def masks_of(spine: Spine, scan: Scan, models: ModelSet | None = None, skip: Collection[str] = ()) -> Masks:
    """The masks that a result was measured with. Those that are no longer in memory are made again.

    Args:
        spine: The result.
        scan: The scan that it was made from.
        models: Models that are loaded already, or that the user has given.
        skip: The keys of masks that the caller has.

    Raises:
        ModelError: The result was segmented with a user's own model, which cannot be found.
    """
    wanted = {body: key for body, key in mask_keys(spine).items() if key not in skip}
    with _recent_lock:
        masks = {body: _recent[key] for body, key in wanted.items() if key in _recent}
    frames = {
        body: each.mask.frame
        for body, each in spine.samples.items()
        if each.mask and body in wanted and body not in masks
    }
    if frames:
        models = models_recorded_by(spine, Role.SEGMENTER, models)
        maker = MaskMaker(spine, scan, models)
        with one_blas_thread(), ThreadPoolExecutor(models.threads) as pool:
            masks.update(zip(frames, pool.map(maker.mask, frames, frames.values()), strict=True))
    return masks


def _vertebral_frame(stored: MaskFrame) -> VertebralFrame:
    return VertebralFrame(np.array(stored.center), np.array(stored.axes), stored.size_mm)


def _lies_in_air(frame: VertebralFrame, scan: Scan) -> bool:
    """Whether a CT shows only air around a centre, as at a stray point. That needs no network."""
    if scan.modality is not Modality.CT or not scan.grid.contains(frame.center_lps):
        return False
    return bool(np.percentile(sample(scan, frame.to_lps(_AROUND_CENTER)), 90) < _LEAST_TISSUE_HU)
