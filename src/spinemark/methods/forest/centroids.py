"""Centres as modes of the centroid density: equation 3, and mean shift."""

from typing import NamedTuple

import numpy as np

from spinemark.methods.forest.dense import kernel_widths
from spinemark.methods.forest.parameters import Parameters
from spinemark.methods.forest.search import ProbabilityMap, most_probable
from spinemark.methods.kernels import in_threads, kernel

_REACH = 7.0
"""A point counts while its squared distance is below so many h. There its weight is under a thousandth."""
_SETTLED_MM = 0.05
_MOST_STEPS = 40


class Centroids(NamedTuple):
    """The paper's estimates: one for each level that any point has a probability of."""

    levels: np.ndarray
    centers_lps: np.ndarray
    densities: np.ndarray


@kernel
def centroid_density(
    at: np.ndarray, points: np.ndarray, weights: np.ndarray, width_mm2: float
) -> tuple[float, float, float, float]:
    """Equation 3 at one place, then the points' mean under the same kernel. `points` run foot to head."""
    density = x = y = z = 0.0
    reach_mm = np.sqrt(_REACH * width_mm2)
    for n in range(np.searchsorted(points[:, 2], at[2] - reach_mm), len(points)):
        dx, dy, dz = points[n, 0] - at[0], points[n, 1] - at[1], points[n, 2] - at[2]
        if dz > reach_mm:
            break
        scaled = (dx * dx + dy * dy + dz * dz) / width_mm2
        if scaled < _REACH:
            weight = weights[n] * np.exp(np.float32(-scaled))
            density += weight
            x, y, z = x + weight * points[n, 0], y + weight * points[n, 1], z + weight * points[n, 2]
    return density, x / density, y / density, z / density


@kernel
def mean_shift(
    seeds: np.ndarray, points: np.ndarray, weights: np.ndarray, widths_mm2: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mode that each seed climbs to, and the density there. Seeds are points, each with its h."""
    modes, densities = seeds.copy(), np.zeros(len(seeds))
    for n in range(len(seeds)):
        at = modes[n]
        for _ in range(_MOST_STEPS):
            densities[n], x, y, z = centroid_density(at, points, weights, widths_mm2[n])
            moved = (x - at[0]) ** 2 + (y - at[1]) ** 2 + (z - at[2]) ** 2
            at[0], at[1], at[2] = x, y, z
            if moved < _SETTLED_MM**2:
                break
    return modes, densities


def estimate_centroids(found: ProbabilityMap, parameters: Parameters, threads: int) -> Centroids:
    """Each level's highest mode, from random seeds among its most probable points."""
    widths_mm2 = kernel_widths(parameters)

    def highest_mode(level: int) -> tuple[float, ...]:
        weights = found.probabilities[:, level]
        kept = most_probable(weights, 0, parameters.density_points)
        points, weights = found.points_lps[kept], weights[kept]
        likely = points[weights >= parameters.seed_share * weights.max()]
        seeds = np.random.default_rng(level).permutation(likely)[: parameters.seeds]
        modes, densities = mean_shift(seeds, points, weights, np.full(len(seeds), widths_mm2[level]))
        return *modes[densities.argmax()], densities.max()

    levels = np.flatnonzero(found.probabilities.any(axis=0))
    estimates = np.reshape(in_threads(highest_mode, levels.tolist(), threads), (-1, 4))
    return Centroids(levels, estimates[:, :3], estimates[:, 3])
