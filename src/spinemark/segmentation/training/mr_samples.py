"""Training samples for the MR segmenter: random anatomy, sequences, slice thicknesses and stack widths."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from spinemark.cases import Case, appearance
from spinemark.networks.training.sampling import Example
from spinemark.segmentation import layout
from spinemark.segmentation.crops import slice_offsets_mm
from spinemark.segmentation.reference import Tissue
from spinemark.segmentation.training.loss import UNKNOWN, tissues_of
from spinemark.segmentation.training.pool import VertebraPool
from spinemark.segmentation.training.warps import sample_spine, smooth_noise, warped_points

_SLICES_PER_SAMPLE = 20
"""Crops are concatenated until they fill this many slices, so that all samples have one shape."""
_SINGLE_SLICE_PROBABILITY = 0.25
_PART_OF_STACK_PROBABILITY = 0.3
_THICK_SLICES_PROBABILITY = 0.3
_TRUNCATION_PROBABILITY = 0.1


class MrSampler:
    """A `Sampler` of augmented crops around the vertebrae that have masks."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._pool = VertebraPool(cases)

    def __call__(self, rng: np.random.Generator) -> Example:
        inputs, targets, slices_left = [], [], _SLICES_PER_SAMPLE
        while slices_left:
            channels, target = self._crop(slices_left, rng)
            inputs.append(channels)
            targets.append(target)
            slices_left -= len(target)
        return {
            "input": np.concatenate(inputs),
            "target": layout.packed(np.concatenate(targets), layout.MR_CELL),
        }

    def _crop(self, max_slices: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        vertebra = self._pool.draw(rng)
        stack = vertebra.spine.scan.grid
        frame = vertebra.frame
        offsets_mm = slice_offsets_mm(frame, stack)
        thicken = len(offsets_mm) > 2 and stack.spacing_mm[0] < 3 and rng.random() < _THICK_SLICES_PROBABILITY
        stride = 2 if thicken else 1
        offsets_mm = _random_slices(offsets_mm, max_slices, stride, rng)[:: rng.choice([-1, 1])]

        step_mm = layout.mr_spacing_mm(frame.size_mm)
        plane_mm = (
            np.arange(n) * step_mm - center * step_mm
            for n, center in zip(layout.MR_PLANE_SHAPE, layout.MR_CENTER, strict=True)
        )
        points = warped_points([*plane_mm, offsets_mm], frame, rng, in_plane=True)
        values, codes, in_view = sample_spine(vertebra.spine, points.permute(0, 3, 1, 2))
        values = _with_random_contrast(values, tissues_of(codes), rng)
        if thicken:
            values = ndimage.convolve1d(values, (0.25, 0.5, 0.25), axis=0, mode="nearest")
        kept = slice(min(stride // 2, len(values) - 1), None, stride)
        values, codes, in_view = _with_random_acquisition(values[kept], rng), codes[kept], in_view[kept]
        if rng.random() < _TRUNCATION_PROBABILITY:
            in_view = in_view & _random_field_of_view(rng)

        # The detector places a centre within the slices that it has, and to a millimetre or two across them.
        offsets_mm = offsets_mm[kept] * (-1 if offsets_mm[0] > offsets_mm[-1] else 1)
        center_mm = np.clip(rng.normal(0, 1.5), offsets_mm[0], offsets_mm[-1])
        offsets_mm = (offsets_mm - center_mm) * rng.uniform(0.85, 1.1)
        target = np.where(in_view, vertebra.targets[codes], np.uint8(UNKNOWN))
        return layout.mr_input(values, in_view, offsets_mm), target


def _random_field_of_view(rng: np.random.Generator) -> np.ndarray:
    """What remains in view of a slice when the image ends above or below the body's centre."""
    rows, columns = np.indices(layout.MR_PLANE_SHAPE) - layout.MR_CENTER[:, None, None]
    return rng.choice([-1, 1]) * rows + rng.normal(0, 0.25) * columns < rng.uniform(0, 20)


def _random_slices(
    offsets_mm: np.ndarray, max_count: int, stride: int, rng: np.random.Generator
) -> np.ndarray:
    """All the slices, a run of them or one, about the midline. Every `stride`th of them will be kept."""
    draw, count = rng.random(), len(offsets_mm)
    if draw < _SINGLE_SLICE_PROBABILITY:
        count = min(count, stride)
    elif draw < _SINGLE_SLICE_PROBABILITY + _PART_OF_STACK_PROBABILITY:
        count = int(rng.integers(count // 2, count)) + 1
    count = min(count, max_count * stride)
    middle = np.abs(offsets_mm - rng.normal(0, 4)).argmin()
    first = np.clip(middle - count // 2, 0, len(offsets_mm) - count)
    return offsets_mm[first : first + count]


def _with_random_contrast(values: np.ndarray, tissues: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Simulate another sequence, changing marrow, discs and fluid independently, and add marrow lesions."""
    values = values / np.float32(max(np.percentile(values[:, ::3, ::3], 98), 1e-6))
    is_bone = (tissues == Tissue.BODY) | (tissues == Tissue.POSTERIOR)
    log_gain = np.zeros(values.shape, np.float32)
    if rng.random() < 0.35:
        log_gain += is_bone * np.float32(rng.normal(0, 0.35))
        log_gain += (tissues == Tissue.DISC) * np.float32(rng.normal(0.15, 0.4))
        log_gain += (tissues == Tissue.CANAL) * np.float32(rng.uniform(-1.6, 0.1))
    if rng.random() < 0.25:
        lesions = np.clip(smooth_noise(values.shape, np.array([3, 10, 10]), rng) - rng.uniform(0, 1), 0, 1)
        log_gain += is_bone * lesions * np.float32(rng.uniform(-1.3, 0.8))
    if log_gain.any():
        values = values * np.exp(ndimage.gaussian_filter(log_gain, (0, 0.8, 0.8)))
    if rng.random() < 0.3:
        return appearance.with_random_mr_contrast(values, rng)
    return np.maximum(values, 0) ** np.float32(np.exp(rng.normal(0, 0.2)))


def _with_random_acquisition(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add a bias field, noise and sometimes a metal artefact, and change the sharpness."""
    values = appearance.with_bias_field(values, rng, rng.uniform(0, 0.4))
    if rng.random() < 0.04:  # The signal void around metal.
        values = values * np.clip(3 - 2 * smooth_noise(values.shape, np.array([3, 16, 16]), rng), 0, 1)
    if rng.random() < 0.6:
        values = appearance.sharpened(values, rng.uniform(-1, 1), (1, 2))
    return np.abs(appearance.noisy(values, rng, rng.exponential(0.015)))
