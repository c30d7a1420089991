"""Sampling the scan at each vertebral body of a result."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from spinemark.core.edits import Action
from spinemark.core.masks import BodyMask, MissingMask
from spinemark.core.observations import ModelRecord, Sample
from spinemark.core.scan import Modality, Scan
from spinemark.core.spine import Spine
from spinemark.core.threads import one_blas_thread
from spinemark.geometry.field_of_view import is_blank, padded_with_air
from spinemark.geometry.frames import VertebralFrame, centerline_frames, surface_points_lps, vertebral_frames
from spinemark.measures.density_sampling import DensitySampler
from spinemark.measures.outlines import outline_of
from spinemark.measures.ribs import NEAR_LAST_RIB, rib_reach_mm
from spinemark.measures.slices import axial_thickness_mm, slice_through
from spinemark.networks.roles import Role
from spinemark.networks.runtime import available_cores
from spinemark.numbering import resolve
from spinemark.outlining.outliner import Outliner
from spinemark.pipeline.masking import MaskMaker, Masks, remember_masks, sample_of_mask, stored_frame
from spinemark.pipeline.models import ModelSet, models_recorded_by


def measure(spine: Spine, scan: Scan, models: ModelSet | None = None, *, segment: bool = True) -> Spine:
    """Segment and sample each body that has no sample yet, with the models that the result records.

    Args:
        spine: The result.
        scan: The scan that it was made from.
        models: Models that are loaded already, or that the user has given.
        segment: False leaves out the masks, and the measures that need them.

    Returns:
        The result, resolved again with the new samples.

    Raises:
        ModelError: The result was measured with a user's own model, which cannot be found.
    """
    samples = spine.samples
    unsampled = {v.id for v in spine if not (v.id in samples and samples[v.id].is_outlined)}
    # A result of an earlier release keeps its samples, and gains only what the masks give.
    unsegmented = {v.id for v in spine if segment and not (v.id in samples and samples[v.id].mask)}
    if not (unsampled or unsegmented):
        return spine

    used = dict(spine.observations.models)
    crop_frames = vertebral_frames(scan, spine.centers_lps, spine.observations.pose)
    padded = padded_with_air(scan)
    if unsegmented:
        segmenting = models_recorded_by(spine, Role.SEGMENTER, models)
        used[Role.SEGMENTER.value] = segmenting.record(Role.SEGMENTER, scan.modality)
        mask_maker = MaskMaker(spine, scan, segmenting)
    if unsampled:
        outlining = models_recorded_by(spine, Role.OUTLINE, models)
        used[Role.OUTLINE.value] = outlining.record(Role.OUTLINE, scan.modality)
    masks: Masks = {}

    def make_sampler() -> _Sampler:
        return _Sampler(spine, padded, crop_frames, outlining.runner(Role.OUTLINE, scan.modality))

    def measure_body(index: int) -> Sample:
        body, frame = spine.vertebrae[index].id, stored_frame(crop_frames[index])
        mask = mask_maker.mask(body, frame) if body in unsegmented else None
        sample = sampler.result().sample(index, mask) if body in unsampled else samples[body]
        if mask is None:
            return sample
        masks[body] = mask
        return replace(sample, mask=sample_of_mask(mask, frame, padded, sample.outline))

    # Each thread takes whole vertebrae, so that one's Python runs while another is in a network.
    with one_blas_thread(), ThreadPoolExecutor(models.threads if models else available_cores()) as pool:
        if unsampled:
            sampler = pool.submit(make_sampler)
        samples |= {sample.body: sample for sample in pool.map(measure_body, range(len(spine)))}

    measured = _with_samples(spine, samples.values(), used)
    remember_masks(measured, masks)
    return measured


def _with_samples(spine: Spine, new: Iterable[Sample], models: Mapping[str, ModelRecord]) -> Spine:
    """The sample of a body that a user placed is stored in that edit, so that it is undone with it."""
    observations, edits = spine.observations, list(spine.edits)
    placing_edit = {edit.body: n for n, edit in enumerate(edits) if edit.action in (Action.ADD, Action.MOVE)}
    samples = {sample.body: sample for sample in observations.samples}
    for sample in new:
        if (n := placing_edit.get(sample.body)) is not None:
            edits[n] = replace(edits[n], sample=sample)
        else:
            samples[sample.body] = sample
    return resolve(replace(observations, samples=tuple(samples.values()), models=models), edits)


class _Sampler:
    """Takes the outline, the attenuation and the ribs' reach of each of a spine's vertebrae."""

    def __init__(
        self, spine: Spine, scan: Scan, crop_frames: list[VertebralFrame], outliner: Outliner
    ) -> None:
        self._spine, self._scan, self._crop_frames, self._outliner = spine, scan, crop_frames, outliner
        centers, self._pose = spine.centers_lps, spine.observations.pose
        self._rib_frames = centerline_frames(centers, self._pose)
        # `resolve` has found the bodies that leave the array. Only the voxels show other edges of the view.
        self._blank_surface = is_blank(scan, surface_points_lps(centers))
        self._density = DensitySampler(scan, centers, self._pose) if scan.modality is Modality.CT else None

    def sample(self, index: int, mask: BodyMask | MissingMask | None) -> Sample:
        """The sample of the vertebra at an index, without the measures of its mask."""
        vertebra, scan = self._spine.vertebrae[index], self._scan
        at_edge = vertebra.at_edge or bool(self._blank_surface[index].any())
        outline = attenuation = density = reach_mm = None
        outline_note: str | None = "The vertebral body is not wholly in the field of view."
        errors_mm = None
        if not at_edge and not vertebra.inferred:
            outline, errors_mm, outline_note = outline_of(scan, self._crop_frames[index], self._outliner)
        if self._density:
            attenuation, density = self._density.sample(index, outline, mask)
        if scan.modality is Modality.CT and vertebra.level in NEAR_LAST_RIB:
            reach_mm = rib_reach_mm(scan, self._rib_frames[index], self._pose)
        return Sample(
            vertebra.id,
            slice_through(vertebra.center, scan),
            attenuation=attenuation,
            at_edge=at_edge,
            rib_reach_mm=reach_mm,
            outline=outline,
            outline_note=outline_note,
            outline_errors_mm=errors_mm,
            slice_thickness_mm=axial_thickness_mm(scan),
            density=density,
        )
