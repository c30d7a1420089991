"""Vertebral centroids as modes of the centroid density: equation 3 and mean shift."""

from typing import NamedTuple

import numpy as np

from spinemark.core.threads import thread_map
from spinemark.methods.forest.bandwidths import level_bandwidths_mm2
from spinemark.methods.forest.parameters import Parameters
from spinemark.methods.forest.search import ProbabilityMap, most_probable
from spinemark.methods.kernels import kernel

_KERNEL_CUTOFF = 7.0
"""The kernel is truncated where d² / h reaches this value, at which its weight is under 0.001."""
_CONVERGED_MM = 0.05
"""Mean shift stops at a step shorter than this."""
_MAX_ITERATIONS = 40


class Centroids(NamedTuple):
    """The paper's centroid estimates: one for each level that has a non-zero probability anywhere."""

    levels: np.ndarray
    """(n,) indices into `REGULAR_LEVELS`."""
    centers_lps: np.ndarray
    """(n, 3)."""
    densities: np.ndarray
    """(n,) the value of equation 3 at each centroid."""


@kernel
def centroid_density(
    position: np.ndarray, points: np.ndarray, weights: np.ndarray, bandwidth_mm2: float
) -> tuple[float, float, float, float]:
    """Equation 3: the weighted kernel density at one position.

    Args:
        position: (3,) in mm.
        points: (n, 3) in mm, sorted by their last coordinate.
        weights: (n,) the probability of each point.
        bandwidth_mm2: The kernel's h.

    Returns:
        The density, then x, y and z of the points' mean under the kernel, where mean shift goes next.
    """
    density = x = y = z = 0.0
    cutoff_mm = np.sqrt(_KERNEL_CUTOFF * bandwidth_mm2)
    for n in range(np.searchsorted(points[:, 2], position[2] - cutoff_mm), len(points)):
        dx, dy, dz = points[n, 0] - position[0], points[n, 1] - position[1], points[n, 2] - position[2]
        if dz > cutoff_mm:
            break
        exponent = (dx * dx + dy * dy + dz * dz) / bandwidth_mm2
        if exponent < _KERNEL_CUTOFF:
            weight = weights[n] * np.exp(np.float32(-exponent))
            density += weight
            x, y, z = x + weight * points[n, 0], y + weight * points[n, 1], z + weight * points[n, 2]
    return density, x / density, y / density, z / density


@kernel
def mean_shift(
    seeds: np.ndarray, points: np.ndarray, weights: np.ndarray, bandwidths_mm2: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Move each seed to a mode of the centroid density.

    Args:
        seeds: (m, 3) starting positions. They must be among the points, so that no density is 0.
        points: (n, 3) in mm, sorted by their last coordinate.
        weights: (n,) the probability of each point.
        bandwidths_mm2: (m,) the kernel's h for each seed.

    Returns:
        The modes (m, 3), and the density (m,) at each.
    """
    modes, densities = seeds.copy(), np.zeros(len(seeds))
    for n in range(len(seeds)):
        position = modes[n]
        for _ in range(_MAX_ITERATIONS):
            densities[n], x, y, z = centroid_density(position, points, weights, bandwidths_mm2[n])
            step_mm2 = (x - position[0]) ** 2 + (y - position[1]) ** 2 + (z - position[2]) ** 2
            position[0], position[1], position[2] = x, y, z
            if step_mm2 < _CONVERGED_MM**2:
                break
    return modes, densities


def estimate_centroids(sparse_map: ProbabilityMap, parameters: Parameters, threads: int) -> Centroids:
    """Find each level's highest mode, by mean shift from random seeds among its most probable points.

    Args:
        sparse_map: The level forest's probability map.
        parameters: That forest's parameters.
        threads: The most threads to use. The result does not depend on it.
    """
    bandwidths_mm2 = level_bandwidths_mm2(parameters)

    def highest_mode(level: int) -> tuple[float, ...]:
        """Return the mode's x, y, z and density."""
        weights = sparse_map.probabilities[:, level]
        kept = most_probable(weights, 0, parameters.density_points)
        points, weights = sparse_map.points_lps[kept], weights[kept]
        likely_points = points[weights >= parameters.seed_share * weights.max()]
        seeds = np.random.default_rng(level).permutation(likely_points)[: parameters.seeds]
        modes, densities = mean_shift(seeds, points, weights, np.full(len(seeds), bandwidths_mm2[level]))
        return *modes[densities.argmax()], densities.max()

    levels = np.flatnonzero(sparse_map.probabilities.any(axis=0))
    estimates = np.reshape(thread_map(highest_mode, levels.tolist(), threads), (-1, 4))
    return Centroids(levels, estimates[:, :3], estimates[:, 3])
