"""The thin-plate spline. SciPy has one, but importing it takes longer than drawing a whole picture."""

import numpy as np


def thin_plate_spline(
    knots: np.ndarray, values: np.ndarray, points: np.ndarray, smoothing: float
) -> np.ndarray:
    """The least bent surface through values (n,) at knots (n, 2), evaluated at points (..., 2).

    With `smoothing` above 0 it only passes near the values, and two knots may coincide.
    """
    middle = knots.mean(axis=0)
    knots, points = knots - middle, points - middle

    def terms(at: np.ndarray) -> np.ndarray:
        """r² log r for each knot, and then 1, x and y: (..., n + 3)."""
        squares = (at[..., :1] - knots[:, 0]) ** 2 + (at[..., 1:] - knots[:, 1]) ** 2
        radial = squares * np.log(np.maximum(squares, np.finfo(float).tiny)) / 2
        return np.concatenate([radial, np.ones_like(at[..., :1]), at], axis=-1)

    count, at_knots = len(knots), terms(knots)
    system = np.block([[at_knots], [at_knots[:, count:].T, np.zeros((3, 3))]])
    system[:count, :count] += smoothing * np.eye(count)
    return terms(points) @ np.linalg.solve(system, np.append(values, np.zeros(3)))
