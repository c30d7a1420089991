"""Training samples for the two CT networks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spinemark.cases import Case, appearance, views
from spinemark.cases.augment import CT_WORKING_MM, diseased
from spinemark.centerline import Centerline, local_gaps_mm
from spinemark.methods.net import layout, sampling
from spinemark.methods.net.sampling import Sample
from spinemark.resampling import coarsened
from spinemark.scan import AIR_HU

TUBE_SECTIONS = 88
COLUMN_PATCH = (64, 56, 48)
_POOL_SIZE = 64
_SAMPLES_A_RENEWAL = 40


class _Pool:
    """Diseased copies of the cases. They are slow to make, so each serves many samples."""

    def __init__(self, cases: Sequence[Case], spacing_mm: float) -> None:
        self._cases = [replace(case, scan=coarsened(case.scan, CT_WORKING_MM)) for case in cases]
        self._rarity, self._spacing_mm = sampling.rarity_of_classes(cases), spacing_mm
        self._made: list[tuple[Case, np.ndarray]] = []
        self._drawn = self._renewed = 0

    def draw(self, rng: np.random.Generator) -> tuple[Case, int]:
        """A case, and the index of one of its vertebrae."""
        size = min(len(self._cases), _POOL_SIZE)
        if len(self._made) < size or self._drawn % _SAMPLES_A_RENEWAL == 0:
            case = diseased(self._cases[self._renewed % len(self._cases)], rng)
            case = replace(case, scan=coarsened(case.scan, self._spacing_mm))
            self._made = [*self._made, (case, self._rarity[case.labels.classes])][-size:]
            self._renewed += 1
        self._drawn += 1
        case, weights = self._made[sampling.pick(rng, np.array([w.sum() for _, w in self._made]))]
        return case, sampling.pick(rng, weights)


class TubeSampler:
    """Stretches of straightened spine, along a line as imperfect as the column network's."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._pool = _Pool([views.narrowed(case, 280, 90, 110) for case in cases], CT_WORKING_MM)

    def __call__(self, rng: np.random.Generator) -> Sample:
        case, focus = self._pool.draw(rng)
        centers, flips = case.labels.centers_lps, sampling.random_flips(rng)
        astray = rng.random() < 0.03
        path = centers + rng.normal(0, rng.uniform(0.5, 3.5), centers.shape) + rng.normal(0, 1.5, 3)
        if astray:
            path += (rng.choice([-1, 1]) * rng.uniform(50, 80), rng.uniform(-50, 20), 0)
        origins, axes = _sections(Centerline(path, rng.uniform(6, 16)), centers, focus, flips, rng)
        points = layout.tube_points(origins, axes)
        low, high = _field_of_view(centers[focus], rng)
        image = _scanned(case, points, low, high, rng)

        origins, axes = (a.reshape(-1, layout.TUBE_STRIDE, *a.shape[1:]).mean(1) for a in (origins, axes))
        offsets = (centers - origins[:, None]) @ np.linalg.inv(axes)
        nearest = np.linalg.norm(offsets * (1, 0.3, 0.3), axis=2).argmin(axis=1)
        offset = offsets[np.arange(len(nearest)), nearest]
        gaps = local_gaps_mm(centers)[nearest] / np.linalg.norm(axes[:, 0], axis=1)
        along = np.abs(offset[:, 0])

        seen = case.scan.grid.contains(origins) & (origins[:, 2] > low[2] - 4) & (origins[:, 2] < high[2] + 4)
        ends = np.isin(np.array(case.labels.levels)[nearest], ("C1", "S2"))
        known = (along < 0.6 * gaps) | ends
        close = seen & (along < 0.4 * gaps) & (not astray)
        return {
            "input": image[None],
            "body": sampling.within(along, 0.22 * gaps) * (not astray),
            "body_weight": seen & (known | astray),
            "offset": offset.T / layout.OFFSET_UNIT_MM,
            "offset_weight": close[None],
            "flips": np.tile(flips[:, None], len(close)),
            "flips_weight": np.tile(close, (2, 1)),
            "level": case.labels.classes[nearest],
            "level_weight": close & ~flips.any(),
        }


class ColumnSampler:
    """Blocks of CT, most of them with some spine in them."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._pool = _Pool(cases, layout.COLUMN_MM)
        self._places = np.moveaxis(np.indices(COLUMN_PATCH), 0, -1) - np.subtract(COLUMN_PATCH, 1) / 2
        self._places = (self._places * layout.COLUMN_MM).astype(np.float32)

    def __call__(self, rng: np.random.Generator) -> Sample:
        case, focus = self._pool.draw(rng)
        centers, flips = case.labels.centers_lps, sampling.random_flips(rng)
        middle = centers[focus] + rng.normal(0, (25, 25, 20))
        if rng.random() < 0.2:
            middle = case.scan.grid.to_lps(rng.uniform(0.1, 0.9, 3) * case.scan.grid.shape)
        turn = views.rotation(rng.normal(0, (7, 6, 20 if rng.random() < 0.2 else 7)))
        signs = np.array([rng.choice([-1, 1]), 1 - 2 * flips[1], 1 - 2 * flips[0]])
        axes = turn * signs[:, None] * sampling.random_size(rng, 0.06)
        points = sampling.mapped(self._places, axes, middle)
        low, high = _field_of_view(centers[focus], rng)
        blank = rng.random() < 0.015
        image = _scanned(case, points, low, high, rng)
        if blank:
            noise = rng.normal(rng.uniform(-1000, 300), rng.uniform(5, 500), image.shape)
            image = layout.ct_input(np.maximum(noise, AIR_HU))

        line = Centerline(centers, 5)
        arcs = np.arange(-14, line.length_mm + 14, 2)
        track = (line.at(arcs) - middle) @ np.linalg.inv(axes)
        order = np.argsort(track[:, 2])
        classes = case.labels.classes[np.abs(arcs[:, None] - line.arcs_of(centers)).argmin(axis=1)]

        def towards_line(stride: int) -> tuple[np.ndarray, ...]:
            """Each cell's offset to the line, whether it is beside the line and in view, and its height."""
            x, y, z = (
                layout.COLUMN_MM * (layout.cell_positions(n // stride, stride) - (n - 1) / 2)
                for n in COLUMN_PATCH
            )
            line_x, line_y = (np.interp(z, track[order, 2], track[order, axis]) for axis in (0, 1))
            offset = np.stack(np.broadcast_arrays(line_x - x[:, None, None], line_y - y[:, None]))
            cells = points[stride // 2 :: stride, stride // 2 :: stride, stride // 2 :: stride]
            seen = ((cells > low - 4) & (cells < high + 4)).all(axis=-1) & case.scan.grid.contains(cells)
            return offset, (z >= track[:, 2].min()) & (z <= track[:, 2].max()) & (not blank), seen, z

        offset, alongside, seen, z = towards_line(layout.COLUMN_LINE_STRIDE)
        distance = np.hypot(*offset)
        above = (z - track[0, 2]) * signs[2] > 0
        ended = np.where(above, case.labels.levels[0] == "C1", case.labels.levels[-1] == "S2")
        sample = {
            "input": image[None],
            "line": np.exp(-0.5 * (distance / 7) ** 4) * alongside,
            "line_weight": np.where(seen, 1, 0.2 * (distance > 20)) * (alongside | ended | blank),
            "offset": offset / layout.OFFSET_UNIT_MM,
            "offset_weight": (seen & alongside & (distance < 12))[None],
        }
        offset, alongside, seen, z = towards_line(layout.COLUMN_LEVEL_STRIDE)
        level = classes[np.abs(z[:, None] - track[:, 2]).argmin(axis=1)]
        weight = seen & alongside & (np.hypot(*offset) < 18) & ~flips.any()
        return sample | {"level": np.broadcast_to(level, weight.shape), "level_weight": weight}


def _sections(
    line: Centerline, centers: np.ndarray, focus: int, flips: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The origins and axes of a tube's sections round one vertebra, scaled, twisted and tilted at random."""
    size = sampling.random_size(rng, 0.06)
    stretch = size * np.exp(rng.normal(0, 0.05)) * (1 - 2 * flips[0])
    center_arcs = line.arcs_of(centers)
    arcs = stretch * layout.TUBE_MM * (np.arange(TUBE_SECTIONS) - TUBE_SECTIONS / 2)
    arcs += center_arcs[focus] + rng.uniform(-40, 40)
    if len(centers) > 3 and rng.random() < 0.15:
        # With a level repeated or dropped, counting from a neighbour does not pay.
        level = int(np.clip(focus, 1, len(centers) - 2))
        height = (center_arcs[level + 1] - center_arcs[level - 1]) / 2
        change = rng.choice([-1, 1])
        below = (arcs > center_arcs[level] + change * height / 2).reshape(-1, layout.TUBE_STRIDE)[:, 0]
        arcs -= change * height * np.repeat(below, layout.TUBE_STRIDE)

    axes = line.axes(arcs)
    wave = np.sin(arcs / rng.uniform(35, 90) + rng.uniform(0, 7))[:, None]
    spread = np.array([14, 16, 8]) if rng.random() < 0.25 else np.array([5, 4, 4])
    turns = views.rotation(rng.normal(0, spread) * wave + rng.normal(0, spread / 2))
    signs = np.array([1 - 2 * flips[1], rng.choice([-1, 1])])
    axes[:, 1:] = (turns @ axes)[:, 1:] * (size * signs * np.exp(rng.normal(0, 0.04, 2)))[:, None]
    axes[:, 0] *= stretch
    return line.at(arcs), axes


def _field_of_view(center: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The corners of a view round a vertebra, often cut short above or below and sometimes tight."""
    reach = np.where(rng.random((2, 3)) < (0, 0, 0.3), rng.uniform(8, 80, (2, 3)), np.inf)
    if rng.random() < 0.25:
        reach[:, 0] = rng.uniform(24, 70) + rng.normal(0, 4, 2)
    if rng.random() < 0.15:
        reach[:, 1] = rng.uniform(35, 80), rng.uniform(50, 100)
    if reach[:, 2].sum() < 70:
        reach[rng.integers(2), 2] += 50
    return center - reach[0], center + reach[1]


def _scanned(
    case: Case, points: np.ndarray, low: np.ndarray, high: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The network's input at points, with another kernel, dose and calibration, and air outside a view."""
    hu, beyond = sampling.values_at(case.scan, points)
    if rng.random() < 0.5:
        hu = appearance.sharpened(hu, rng.uniform(-1, 1.2), tuple(np.flatnonzero(rng.random(3) < 0.7)))
    hu += np.float32(rng.normal(0, 0.15)) * np.maximum(hu - 60, 0) + np.float32(rng.normal(0, 12))
    if rng.random() < 0.5:
        hu = appearance.noisy(hu, rng, rng.exponential(22))
    hu[beyond[..., 0] | beyond[..., 1] | beyond[..., 2]] = AIR_HU
    for axis in np.flatnonzero(np.isfinite(low) | np.isfinite(high)):
        hu[(points[..., axis] < np.float32(low[axis])) | (points[..., axis] > np.float32(high[axis]))] = (
            AIR_HU
        )
    return layout.ct_input(np.maximum(hu, AIR_HU, out=hu))
