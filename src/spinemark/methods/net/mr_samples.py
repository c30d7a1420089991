"""Training samples for the MR network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spinemark.anatomy import class_index
from spinemark.cases import Case, appearance, views
from spinemark.cases.boxes import with_sacrum
from spinemark.centerline import Centerline, local_gaps_mm
from spinemark.labels import Labels
from spinemark.methods.net import layout, sampling
from spinemark.methods.net.sampling import Sample
from spinemark.resampling import coarsened, oriented

PATCH = (128, 192)
_ROUGH = 0.2
"""The weight of a target that was derived and not measured."""


@dataclass(frozen=True)
class _Truth:
    """A case's labels as arrays, with the gaps in them filled by estimates of low weight."""

    centers: np.ndarray
    gaps: np.ndarray
    classes: np.ndarray
    center_weights: np.ndarray
    half_boxes: np.ndarray
    """(n, 2, 3): from the centre to the upper end plate, and to the back wall."""
    box_weights: np.ndarray
    discs: np.ndarray
    """The disc below each body."""
    disc_weights: np.ndarray

    @classmethod
    def of(cls, labels: Labels) -> "_Truth":
        labels = with_sacrum(labels)
        centers, gaps, line = (
            labels.centers_lps,
            local_gaps_mm(labels.centers_lps),
            Centerline(labels.centers_lps, 5),
        )
        half_boxes = line.axes(line.arcs_of(centers))[:, :2] * (gaps[:, None] * (-0.38, 0.48))[..., None]
        discs = np.r_[(centers[:-1] + centers[1:]) / 2, [centers[-1] + 1000]]
        box_weights, disc_weights = np.full((2, len(centers)), _ROUGH)
        marked = {disc.level.split("-")[0]: disc.point_lps for disc in labels.discs if not disc.posterior}
        for index, vertebra in enumerate(labels.vertebrae):
            if vertebra.corners_lps is not None:
                half_boxes[index] = [
                    vertebra.corners_lps[side].mean(0) - centers[index] for side in ([0, 1], [1, 2])
                ]
                box_weights[index] = 1
            if vertebra.level in marked:
                discs[index], disc_weights[index] = marked[vertebra.level], 1
        center_weights = np.array([_ROUGH if vertebra.approximate else 1 for vertebra in labels.vertebrae])
        return cls(
            centers, gaps, labels.classes, center_weights, half_boxes, box_weights, discs, disc_weights
        )


class SliceSampler:
    """Sagittal slices with their two neighbours, in any contrast, cut short in any place."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._scans = []
        for case in cases:
            scan = coarsened(oriented(case.scan), (2.5, 1.25, 1.25))
            self._scans.append(scan.with_voxels(scan.voxels / np.float32(layout.mr_scale(scan.voxels))))
        self._truths = [_Truth.of(case.labels) for case in cases]
        self._weights = np.array([1 if scan.grid.shape[0] == 1 else 2.5 for scan in self._scans])
        places = np.moveaxis(np.indices((3, *PATCH)), 0, -1) - np.subtract((3, *PATCH), 1) / 2
        self._places = (places * (layout.SLICE_STEP_MM, layout.SLICE_MM, layout.SLICE_MM)).astype(np.float32)
        step = layout.SLICE_STRIDE
        self._cells = (self._places[1, ::step, ::step] + self._places[1, 1::step, 1::step]) / 2

    def __call__(self, rng: np.random.Generator) -> Sample:
        index = sampling.pick(rng, self._weights)
        scan, truth, flips = self._scans[index], self._truths[index], sampling.random_flips(rng)
        stack = scan.grid.shape[0] > 1
        with_neighbours = stack and rng.random() < 0.8

        middle = truth.centers[rng.integers(len(truth.centers))] + rng.normal(0, (0, 25, 25))
        middle[0] += stack * rng.normal(0, 22 if rng.random() < 0.25 else 4)
        middle = scan.grid.to_lps(np.clip(scan.grid.to_voxel(middle), 0, np.subtract(scan.grid.shape, 1)))
        own = scan.voxel_to_lps[:3, :3].T / scan.grid.spacing_mm[:, None]
        axes = views.rotation(rng.normal(0, (9, 3 * stack, 3 * stack))) @ own
        axes[1:] *= (sampling.random_size(rng, 0.1) * np.exp(rng.normal(0, 0.05, 2)) * (1 - 2 * flips[::-1]))[
            :, None
        ]
        axes[0] *= rng.choice([-1, 1])
        to_patch = np.linalg.inv(axes)

        # Beyond the stack's side the outer slice repeats, as it does in use.
        places = self._places if with_neighbours else self._places[1:2]
        values, beyond = sampling.values_at(scan, sampling.mapped(places, axes, middle))
        seen = ~(beyond[len(places) // 2, ..., 1] | beyond[len(places) // 2, ..., 2])
        seen &= _field_of_view(places[0], (truth.centers - middle) @ to_patch, rng)
        image = _scanned(values * seen, places[0], truth, middle, to_patch, rng) * seen

        sample = self._targets(
            truth, middle, to_patch, seen[:: layout.SLICE_STRIDE, :: layout.SLICE_STRIDE], flips
        )
        sample["offset_weight"] = sample["offset_weight"] * np.array([with_neighbours, 1, 1])[:, None, None]
        if rng.random() < 0.01:
            image = np.abs(appearance.noisy(np.full_like(image, rng.random()), rng, rng.uniform(0.02, 0.5)))
            sample = {name: np.zeros_like(target) for name, target in sample.items()}
            sample["body_weight"] = sample["disc_weight"] = np.ones(self._cells.shape[:2])
        return sample | {"input": np.broadcast_to(image, (3, *PATCH))}

    def _targets(
        self, truth: _Truth, middle: np.ndarray, to_patch: np.ndarray, seen: np.ndarray, flips: np.ndarray
    ) -> Sample:
        gaps = truth.gaps * np.linalg.norm(to_patch[2])
        body, offset, distance = self._nearest((truth.centers - middle) @ to_patch)
        disc, disc_offset, disc_distance = self._nearest((truth.discs - middle) @ to_patch)
        aside, disc_aside = np.abs(offset[0]) / gaps[body], np.abs(disc_offset[0]) / gaps[disc]

        # Nothing is known above the labelled run, nor below one that ends short of the sacrum.
        heights = self._cells[..., 2] * (1 - 2 * flips[0])
        ends = ((truth.centers[[0, -1]] - middle) @ to_patch)[:, 2] * (1 - 2 * flips[0])
        known = seen & (heights < ends[0] + 0.35 * gaps[0])
        if truth.classes[-1] < class_index("S1"):
            known &= heights > ends[1] - 0.35 * gaps[-1]
        close = seen & (distance < 0.32 * gaps[body]) & (aside < 0.5)
        plain = close & ~flips.any()
        upper, back = np.moveaxis(truth.half_boxes @ to_patch, 1, 0)
        sizes = np.log(2 * np.linalg.norm([upper, back], axis=2) / layout.BOX_UNIT_MM)
        boxes = np.array([*sizes, np.arctan2(back[:, 2], back[:, 1])])
        return {
            "body": sampling.within(distance, 0.22 * gaps[body]) * np.clip(2.5 - 5 * aside, 0, 1),
            "body_weight": known + 0.2 * (~seen & (distance > 12)),
            "offset": offset / layout.OFFSET_UNIT_MM,
            "offset_weight": (close * truth.center_weights[body])[None],
            "flips": np.broadcast_to(flips[:, None, None], (2, *seen.shape)),
            "flips_weight": np.broadcast_to(close, (2, *seen.shape)),
            "level": truth.classes[body],
            "level_weight": plain,
            "box": boxes[:, body],
            "box_weight": (plain * truth.box_weights[body])[None],
            "disc": sampling.within(disc_distance, 0.18 * gaps[disc]) * np.clip(2.5 - 5 * disc_aside, 0, 1),
            "disc_weight": known,
            "disc_offset": disc_offset[1:] / layout.OFFSET_UNIT_MM,
            "disc_offset_weight": (seen * (disc_distance < 0.25 * gaps[disc]) * truth.disc_weights[disc])[
                None
            ],
        }

    def _nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each output cell: the nearest point in the plane, the offset (3, ...) and the distance."""
        back, up = self._cells[:, 0, 1], self._cells[0, :, 2]
        squares = (points[:, 1] - back[:, None])[:, None] ** 2 + (points[:, 2] - up[:, None]) ** 2
        nearest = squares.argmin(axis=2)
        offset = np.moveaxis(points[nearest] - self._cells, -1, 0)
        return nearest, offset, np.hypot(offset[1], offset[2])


def _field_of_view(places: np.ndarray, centers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which pixels are kept. A cut near the lowest body teaches that an edge is not a sacrum."""
    footward = np.sign(centers[-1, 2] - centers[0, 2])
    depth, back = places[..., 2] * footward, places[..., 1]
    keep = np.ones(depth.shape, bool)
    if rng.random() < 0.3:
        keep &= depth < centers[-1, 2] * footward + rng.uniform(-75, 35)
    if rng.random() < 0.15:
        keep &= depth > centers[-1, 2] * footward - rng.uniform(110, 220)
    if rng.random() < 0.25:
        keep &= (back > centers[:, 1].min() - rng.uniform(25, 70)) & (
            back < centers[:, 1].max() + rng.uniform(25, 80)
        )
    return keep


def _scanned(
    values: np.ndarray,
    places: np.ndarray,
    truth: _Truth,
    middle: np.ndarray,
    to_patch: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """The slices as another sequence, coil and patient would give them."""

    def blob(center: np.ndarray, radii: np.ndarray, angle: float) -> np.ndarray:
        back, up = places[..., 1] - np.float32(center[1]), places[..., 2] - np.float32(center[2])
        cos, sin, radii = np.float32(np.cos(angle)), np.float32(np.sin(angle)), radii.astype(np.float32)
        return np.exp(
            -((((back * cos + up * sin) / radii[0]) ** 2 + ((up * cos - back * sin) / radii[1]) ** 2) ** 2)
        )

    centers, discs = (truth.centers - middle) @ to_patch, (truth.discs - middle) @ to_patch
    backs = truth.half_boxes[:, 1] @ to_patch
    angles, widths = np.arctan2(backs[:, 2], backs[:, 1]), np.linalg.norm(backs, axis=1)
    if rng.random() < 0.3:
        # Discs darker or brighter than the marrow, which no curve over all intensities can give.
        gain = rng.uniform(-0.7, 1)
        for disc, width, angle in zip(discs[:-1], widths, (angles[:-1] + angles[1:]) / 2, strict=False):
            values *= 1 + np.float32(gain * rng.uniform(0.5, 1)) * blob(
                disc, width * np.array([1, 0.28]), angle
            )
    while rng.random() < 0.3:
        # A lesion, a change at an end plate, or the void round a screw.
        body = rng.integers(len(centers))
        spot = blob(centers[body] + rng.normal(0, 9, 3), rng.uniform((5, 3), (28, 12)), angles[body])
        values *= 1 + np.float32(rng.uniform(-1, 1.2)) * spot
    if rng.random() < 0.85:
        values = appearance.other_sequence(values, rng)
    values = appearance.biased(values, rng, rng.uniform(0, 0.8))
    if rng.random() < 0.5:
        values = appearance.sharpened(values, rng.uniform(-1, 0.8), (1, 2))
    values = np.abs(appearance.noisy(values, rng, rng.exponential(0.025)))
    return values * np.float32(np.exp(rng.normal(0, 0.25)) / max(layout.mr_scale(values), 1e-3))
