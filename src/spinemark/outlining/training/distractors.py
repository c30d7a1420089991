"""Simulated findings and artefacts that must not move an outline: Schmorl nodes, cement and thick slices.

Positions are (row, column) in pixels from the crop's centre. Rows run inferiorly.
"""

import numpy as np
from scipy import ndimage

_NODE_HALF_WIDTH = (0.09, 0.2)
"""As a fraction of the endplate's length. A wider depression is a fracture of the endplate."""
_NODE_DEPTH = (0.1, 0.35)
"""As a fraction of the body's height."""
_CEMENT_HU = (600, 2600)
_RIM_PIXELS = 1.0
"""The endplate's own thickness, which a node carries along with it."""


def with_schmorl_node(pixels: np.ndarray, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Warp positions (..., 2) so that the disc herniates through a small part of one endplate.

    Args:
        pixels: Where the scan would be sampled without the node.
        points: The body's sagittal outline (6, 2).
        rng: The random generator.
    """
    superior, inferior = points[:3], points[3:][::-1]
    endplate, inward = (superior, 1) if rng.random() < 0.5 else (inferior, -1)
    length, height = np.ptp(endplate[:, 1]), inferior[1, 0] - superior[1, 0]
    column = endplate[1, 1] + length * rng.normal(0, 0.1)
    across = (pixels[..., 1] - column) / (length * rng.uniform(*_NODE_HALF_WIDTH))
    depth = height * rng.uniform(*_NODE_DEPTH) * np.sqrt(np.maximum(1 - across**2, 0))

    into_body = inward * (pixels[..., 0] - np.interp(pixels[..., 1], endplate[:, 1], endplate[:, 0]))
    # The disc is stretched to the node's floor, and the bone beyond that is compressed.
    stretched = np.clip((into_body + 3 * _RIM_PIXELS) / (depth + 2 * _RIM_PIXELS), 0, 1)
    compressed = np.clip((0.8 * height - into_body) / (0.8 * height - depth - _RIM_PIXELS), 0, 1)
    warped = pixels.copy()
    warped[..., 0] -= inward * depth * np.minimum(stretched, compressed)
    return warped


def with_cement(
    crop: np.ndarray, pixels: np.ndarray, points: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Paint a lumpy cast of cement into a CT crop. It may reach an endplate, or leak through it.

    Args:
        crop: In HU, (rows, columns).
        pixels: The position of each of its pixels, (rows, columns, 2).
        points: The body's outline, in the same coordinates as `pixels`.
        rng: The random generator.
    """
    per_endplate = len(points) // 2
    height = points[per_endplate:, 0].mean() - points[:per_endplate, 0].mean()
    extent = np.array([max(height, 4), np.ptp(points[:, 1])])
    center = points.mean(axis=0) + extent * rng.normal(0, 0.08, 2)
    # The neighbours are often treated too.
    shifts = [0, *(side * 1.3 * extent[0] for side in (-1, 1) if rng.random() < 0.2)]
    radii = extent * rng.uniform(0.18, 0.48, 2)
    distance = np.min(
        [np.linalg.norm((pixels - center - (row, 0)) / radii, axis=-1) for row in shifts], axis=0
    )
    lumps = ndimage.gaussian_filter(rng.standard_normal(crop.shape), rng.uniform(1, 2.5))
    lumps *= rng.uniform(0.05, 0.24) / lumps.std()
    cement_fraction = np.clip((1 - distance + lumps) * rng.uniform(2, 6) + 0.5, 0, 1)
    return crop + cement_fraction * np.maximum(rng.uniform(*_CEMENT_HU) - crop, 0)


def in_thick_slices(crop: np.ndarray, thickness: float, slope: float, rng: np.random.Generator) -> np.ndarray:
    """Average a crop into slices, and interpolate between them again, as sampling such a scan does.

    Args:
        crop: (rows, columns).
        thickness: Of a slice, in rows.
        slope: How many rows a slice descends from one column to the next.
        rng: Chooses where the slices begin.
    """
    rows, columns = np.indices(crop.shape)
    position = (rows - slope * columns) / thickness + rng.random()
    # A box profile has a deviation of 0.29 of its width. The source's own slices add to that.
    averaged = ndimage.gaussian_filter1d(crop, thickness * rng.uniform(0.2, 0.36), axis=0, mode="nearest")
    above, fraction = np.divmod(position, 1)
    first, second = (
        ndimage.map_coordinates(
            averaged, [rows + (number - position) * thickness, columns], order=1, mode="nearest"
        )
        for number in (above, above + 1)
    )
    return first + fraction * (second - first)
