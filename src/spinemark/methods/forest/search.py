"""The probability map of a scan, from coarse to fine: only what may be a vertebra is looked at closely."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spinemark.methods.forest.trees import Classifier, Forest

_NEIGHBOURS = np.array(list(itertools.product((-1, 0, 1), repeat=3)))


class _Pass(NamedTuple):
    step: int
    """In voxels."""
    trees: int | None
    least: float
    """The probability of a vertebra that a point needs to go on."""
    most: int
    """How many points may go on, which bounds the time and memory that an odd scan takes."""


_COARSE = (_Pass(4, 3, 0.08, 30_000), _Pass(4, None, 0.1, 8000))
EVERY_4_MM = (*_COARSE, _Pass(2, None, 0.05, 100_000))
EVERY_2_MM = (*_COARSE, _Pass(2, None, 0.2, 4000), _Pass(1, None, 0.05, 100_000))


class ProbabilityMap(NamedTuple):
    """The points where a vertebra is at all probable."""

    points_lps: np.ndarray
    """(n, 3), foot to head."""
    probabilities: np.ndarray
    """(n, levels) p(v | f(x))."""
    voxel_mm3: float

    def strengths(self, densities: np.ndarray, widths_mm2: np.ndarray) -> np.ndarray:
        """Densities as the mean probability under their kernels."""
        return densities * self.voxel_mm3 / (np.pi * widths_mm2) ** 1.5


def probability_map(
    classifier: Classifier, forest: Forest, passes: Sequence[_Pass] = EVERY_4_MM
) -> ProbabilityMap:
    grid, step = classifier.grid, passes[0].step
    shape = grid.shape
    points = lattice(shape, step)
    for stage in passes:
        if stage.step < step:
            points, step = _surroundings(points, stage.step, shape), stage.step
        posterior = classifier.posterior(forest, points, stage.trees)
        kept = most_probable(posterior.sum(axis=1), stage.least, stage.most)
        points, posterior = points[kept], posterior[kept]
    return ProbabilityMap(grid.to_lps(points), posterior, float(np.prod(step * grid.spacing_mm)))


def lattice(shape: tuple[int, ...], step: int) -> np.ndarray:
    """Every so many voxels (n, 3), about the middle of the image, with the last axis slowest."""
    axes = [np.arange((length - 1) % step // 2, length, step) for length in shape]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3, order="F")


def most_probable(probabilities: np.ndarray, least: float, most: int) -> np.ndarray:
    """The indices, in order, of the `most` highest probabilities above `least`."""
    above = np.flatnonzero(probabilities > least)
    return np.sort(above[np.argsort(-probabilities[above], kind="stable")[:most]])


def _surroundings(points: np.ndarray, step: int, shape: tuple[int, ...]) -> np.ndarray:
    """The voxels within a step of the points, each once, with the last axis slowest."""
    around = (points[:, None] + step * _NEIGHBOURS).reshape(-1, 3)
    around = around[((around >= 0) & (around < shape)).all(axis=1)]
    wanted = np.zeros(np.prod(shape), bool)
    wanted[np.ravel_multi_index(tuple(around.T), shape, order="F")] = True
    return np.column_stack(np.unravel_index(np.flatnonzero(wanted), shape, order="F"))
