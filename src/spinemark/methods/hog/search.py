"""The search for one part over slice, position, scale and angle: a sliding window, then hill climbing.

A plane is a row (left, height, tilt): one slice, searched at one scale and one angle.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spinemark.core.threads import thread_map
from spinemark.methods.hog.boxes import (
    ASPECT,
    CENTER,
    HEIGHT,
    IN_PLANE,
    LEFT,
    POSTERIOR,
    SUPERIOR,
    TILT,
    box_axes,
    distances_in_heights,
)
from spinemark.methods.hog.features import CELL, FEATURES, hog_features, score_windows
from spinemark.methods.hog.parameters import Parameters, Part
from spinemark.methods.hog.stack import SagittalStack
from spinemark.methods.kernels import kernel
from spinemark.networks.model_file import Model

_PEAKS_PER_PLANE = 24
_MIN_PEAK_SCORE = -1.25
"""A body that lies between two positions of the sliding window can score below the SVM's margin of −1."""
_MIN_INTERLEAVED_SLICES, _MAX_INTERLEAVED_SPACING_MM = 7, 5.5
"""In such a stack a body shows on several slices, so neighbouring slices can share the angles."""
_STEP_FRACTIONS = (1.0, 1.0, 0.4)
"""Hill climbing makes three passes, the last with a finer step."""
_OVERLAP_HEIGHTS, _OVERLAP_LATERAL_MM = 0.5, 22.0
"""Boxes this close, both in the plane and across slices, are detections of the same body."""


def window_features(stack: SagittalStack, part: Part, boxes: np.ndarray, columns: int) -> np.ndarray:
    """Return the features (n, rows × columns × 31) of boxes (n, 6), each warped to a template that wide."""
    features = hog_features(stack.images, *_windows(stack, part, boxes, columns), part.rows, columns)
    return features.reshape(len(boxes), part.rows * columns * FEATURES)


def _windows(
    stack: SagittalStack, part: Part, boxes: np.ndarray, columns: int | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slices and frames, as `hog_features` takes them, of the templates' windows on boxes."""
    axes = box_axes(boxes[:, TILT])
    posterior, inferior = axes[:, 0], axes[:, 1]
    pixel_times_rows_mm = part.reach * boxes[:, HEIGHT] / CELL
    frames = np.empty((len(boxes), 3, 2))
    frames[:, 0] = boxes[:, IN_PLANE] + part.drop * boxes[:, HEIGHT, None] * inferior
    frames[:, 1] = inferior * (pixel_times_rows_mm / part.rows)[:, None]
    frames[:, 2] = posterior * (pixel_times_rows_mm * boxes[:, ASPECT] / columns)[:, None]
    return stack.to_image_frames(boxes[:, LEFT], frames)


def correlate(features: np.ndarray, templates: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Cross-correlate a feature map (y, x, 31) with each of some templates (rows, columns, 31).

    One matrix product scores each cell of a template on each cell of the map. Shifted sums do the rest.

    Yields:
        For each template, its score (y − rows + 1, x − columns + 1) at every position where it fits.
    """
    # Half of a tilted map lies outside the image. A cell without gradient energy has no other feature.
    has_energy = features[..., -1] != 0
    cells = features.reshape(-1, FEATURES).take(np.flatnonzero(has_energy), axis=0)
    for template in templates:
        products = template[::-1, ::-1].reshape(-1, FEATURES) @ cells.T
        yield _shifted_sums(products.reshape(*template.shape[:2], len(cells)), has_energy)


@kernel
def _shifted_sums(products: np.ndarray, has_energy: np.ndarray) -> np.ndarray:
    """Add up the products (rows, columns, n) of the n cells that have energy, a run of cells at a time."""
    (height, width), (rows, columns) = has_energy.shape, products.shape[:2]
    sums = np.zeros((height + rows, width + columns), products.dtype)
    done = 0
    for y in range(height):
        start = 0
        for stop in range(width + 1):
            if stop < width and has_energy[y, stop]:
                continue
            for row in range(rows if stop > start else 0):
                for column in range(columns):
                    target, run = sums[y + row, start + column :], products[row, column, done:]
                    for x in range(stop - start):
                        target[x] += run[x]
            done, start = done + stop - start, stop + 1
    return sums[rows - 1 : height, columns - 1 : width]


def non_maximum_suppression(boxes: np.ndarray, scores: np.ndarray, max_count: int) -> np.ndarray:
    """Return the indices, best first, of boxes (n, 6) that overlap no better one, in or across slices."""
    remaining = np.argsort(-scores, kind="stable")
    kept: list[int] = []
    while len(remaining) and len(kept) < max_count:
        kept.append(remaining[0])
        best, others = boxes[remaining[:1]], boxes[remaining]
        apart_laterally = np.abs(others[:, LEFT] - best[0, LEFT]) > _OVERLAP_LATERAL_MM
        apart_in_plane = distances_in_heights(others, best)[:, 0] > _OVERLAP_HEIGHTS
        remaining = remaining[apart_laterally | apart_in_plane]
    return np.array(kept, int)


@dataclass(frozen=True, eq=False)
class PartDetector:
    """One part's linear SVMs, one for each template width, and the search with them."""

    parameters: Parameters
    part: Part
    templates: list[np.ndarray]
    """The SVMs' weights, each (rows, columns, 31)."""
    biases: np.ndarray

    @classmethod
    def from_model(cls, model: Model, part: Part) -> PartDetector:
        """Read a part's SVMs from a model.

        Raises:
            KeyError: An array or a setting is missing.
        """
        templates = [model.arrays[f"{part.name}_{columns}"] for columns in part.columns]
        biases = model.arrays[f"{part.name}_biases"]
        return cls(Parameters.from_settings(model.settings), part, templates, biases)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that `from_model` reads."""
        templates = {f"{self.part.name}_{template.shape[1]}": template for template in self.templates}
        return templates | {f"{self.part.name}_biases": self.biases}

    def planes(self, stack: SagittalStack) -> np.ndarray:
        """Return the planes (n, 3) of a full search: every slice, at every searched scale and angle."""
        log_low, log_high = np.log2(self.part.heights_mm)
        step_octaves = self.parameters.level_stride / self.parameters.levels_per_octave
        octaves = np.arange(int((log_high - log_low) / step_octaves) + 1) * step_octaves
        heights_mm = 2 ** (octaves - octaves.mean() + (log_low + log_high) / 2)  # Centred in the range.
        first, last = self.part.tilts_degrees
        tilts = np.radians(np.arange(first, last + 1, self.parameters.tilt_step_degrees))
        return np.array(list(itertools.product(stack.slice_positions_mm, heights_mm, tilts)))

    def interleaved_planes(self, stack: SagittalStack) -> np.ndarray:
        """Return `planes`, but in a dense stack only every other angle, alternating from slice to slice."""
        planes = self.planes(stack)
        if (
            len(stack.images) < _MIN_INTERLEAVED_SLICES
            or stack.slice_spacing_mm > _MAX_INTERLEAVED_SPACING_MM
        ):
            return planes
        lefts_mm, _, tilts = planes.T
        _, tilt_indices = np.unique(tilts, return_inverse=True)
        return planes[(stack.nearest_slices(lefts_mm) + tilt_indices) % 2 == 0]

    def detect(
        self, stack: SagittalStack, planes: np.ndarray, max_count: int, threads: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Detect the part: a sliding window, then hill climbing, each followed by non-maximum suppression.

        Args:
            stack: The scan.
            planes: (m, 3) where the sliding window runs.
            max_count: The most detections to return.
            threads: The most threads to use. The result does not depend on it.

        Returns:
            The boxes (n, 6) and their SVM scores (n,), best first.
        """
        boxes, scores = self.peaks(stack, planes, threads)
        chunks = np.array_split(boxes[non_maximum_suppression(boxes, scores, max_count)], threads)
        climbed = thread_map(lambda chunk: self.hill_climb(stack, chunk), chunks, threads)
        boxes, scores = map(np.concatenate, zip(*climbed, strict=True))
        kept = non_maximum_suppression(boxes, scores, max_count)
        return boxes[kept], scores[kept]

    def peaks(
        self, stack: SagittalStack, planes: np.ndarray, threads: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the sliding window's best boxes (n, 6) on each of the planes (m, 3), and their scores."""
        by_plane = thread_map(lambda plane: self._slide_window(stack, *plane), planes, threads)
        boxes, scores = map(np.concatenate, zip(*by_plane, strict=True))
        return boxes, scores

    def _slide_window(
        self, stack: SagittalStack, left: float, height: float, tilt: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Score every template on one plane, at steps of a cell. Return the best boxes and their scores."""
        part = self.part
        axes, cell_mm = box_axes(np.array(tilt)), part.reach * height / part.rows
        # The feature map covers the image's bounding box in the tilted axes.
        image_corners = stack.corners_mm[:, IN_PLANE] @ axes.T
        map_center = (image_corners.min(axis=0) + image_corners.max(axis=0)) / 2 @ axes
        map_columns, map_rows = np.ceil(np.ptp(image_corners, axis=0) / cell_mm).astype(int)
        # Half a template beyond each edge finds a body that is partly outside the field of view.
        map_columns, map_rows = map_columns + max(part.columns), map_rows + part.rows
        frame = np.vstack([map_center, axes[::-1] * cell_mm / CELL])
        window = stack.to_image_frames(np.array([left]), frame[None])
        features = hog_features(stack.images, *window, map_rows, map_columns)[0]

        by_template = []
        for score_map, bias in zip(correlate(features, self.templates), self.biases, strict=True):
            score_map = score_map + bias
            (height_cells, width_cells), peaks = score_map.shape, np.flatnonzero(score_map > _MIN_PEAK_SCORE)
            rows, columns = np.divmod(peaks, width_cells)
            from_middle = (columns - (width_cells - 1) / 2, rows - (height_cells - 1) / 2)
            by_template.append((*from_middle, score_map.take(peaks)))
        columns, rows, scores = (np.concatenate(each, dtype=float) for each in zip(*by_template, strict=True))
        boxes = np.full((len(scores), 6), [left, 0, 0, height, tilt, 0])
        boxes[:, ASPECT] = np.repeat(part.aspects, [len(each[0]) for each in by_template])
        offsets_mm = cell_mm * np.column_stack([columns, rows]) - [0, part.drop * height]
        boxes[:, IN_PLANE] = map_center + offsets_mm @ axes
        inside = np.flatnonzero(stack.grid.contains(boxes[:, CENTER]))
        best = inside[np.argsort(-scores[inside])[:_PEAKS_PER_PLANE]]
        return boxes[best], scores[best]

    def score(self, stack: SagittalStack, boxes: np.ndarray) -> np.ndarray:
        """Return the SVM score (n,) of each box (n, 6) under the template of the nearest aspect ratio."""
        nearest = np.abs(boxes[:, ASPECT, None] - self.part.aspects).argmin(axis=1)
        columns = np.take(self.part.columns, nearest)
        windows = _windows(stack, self.part, boxes, columns)
        templates = self._padded_templates[nearest]
        return score_windows(stack.images, *windows, columns, templates) + self.biases[nearest]

    @cached_property
    def _padded_templates(self) -> np.ndarray:
        """The templates in one array, each padded with zeros to the widest."""
        widest = max(self.part.columns)
        return np.array(
            [np.pad(each, ((0, 0), (0, widest - each.shape[1]), (0, 0))) for each in self.templates]
        )

    def hill_climb(
        self, stack: SagittalStack, boxes: np.ndarray, max_steps: float = 3.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Move boxes towards a local maximum of their score, by coordinate ascent.

        Args:
            stack: The scan.
            boxes: (n, 6) where to start.
            max_steps: How far each of the six values may change. A step is one slice, a third of a cell,
                one pyramid level, half an angle step, or one template.

        Returns:
            The moved boxes (n, 6) and their scores (n,).
        """
        boxes = boxes.copy()
        steps = self._step_sizes(stack, boxes)
        low, high = boxes - max_steps * steps, boxes + max_steps * steps
        # The slice and the template are discrete: snap to the nearest, and allow only whole steps.
        discrete = {LEFT: stack.slice_positions_mm, ASPECT: self.part.aspects}
        for value, choices in discrete.items():
            boxes[:, value] = choices[np.abs(boxes[:, value, None] - choices).argmin(axis=1)]
            max_change = (max_steps // 1) * steps[:, value]
            low[:, value] = np.maximum(boxes[:, value] - max_change, choices[0])
            high[:, value] = np.minimum(boxes[:, value] + max_change, choices[-1])
        low, high = low - 1e-6, high + 1e-6  # A step onto a bound is allowed, whatever the rounding.

        scores = self.score(stack, boxes)
        for fraction, value in itertools.product(
            _STEP_FRACTIONS, (SUPERIOR, POSTERIOR, HEIGHT, TILT, ASPECT, LEFT)
        ):
            if fraction < 1 and value in discrete:
                continue
            unmoved = np.arange(len(boxes))
            for sign in 1, -1:
                trials = boxes[unmoved]
                trials[:, value] += sign * fraction * steps[unmoved, value]
                in_bounds = (trials[:, value] > low[unmoved, value]) & (
                    trials[:, value] < high[unmoved, value]
                )
                trial_scores = np.full(len(trials), -np.inf)
                if in_bounds.any():
                    trial_scores[in_bounds] = self.score(stack, trials[in_bounds])
                improved = trial_scores > scores[unmoved]
                boxes[unmoved[improved]] = trials[improved]
                scores[unmoved[improved]] = trial_scores[improved]
                unmoved = unmoved[~improved]
        return boxes, scores

    def _step_sizes(self, stack: SagittalStack, boxes: np.ndarray) -> np.ndarray:
        """Return one step (n, 6) of `hill_climb` in each value of each box."""
        cell_mm = self.part.reach * boxes[:, HEIGHT] / self.part.rows
        steps = np.empty_like(boxes)
        steps[:, LEFT] = stack.slice_spacing_mm
        steps[:, POSTERIOR] = steps[:, SUPERIOR] = cell_mm / 3
        steps[:, HEIGHT] = boxes[:, HEIGHT] * (2 ** (1 / self.parameters.levels_per_octave) - 1)
        steps[:, TILT] = np.radians(self.parameters.tilt_step_degrees / 2)
        steps[:, ASPECT] = 1 / self.part.rows
        return steps
