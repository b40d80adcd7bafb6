"""The first step of a non-uniform FFT: spreading scattered values onto a periodic grid."""

import math
from typing import Any

import numpy as np

import gpubuild as gb

WIDTH = 6
BETA = 2.3 * WIDTH
TAPS = np.arange(float(WIDTH))


def _weights(position: float) -> tuple[int, Any]:
    """The first grid line that a point reaches, and the "exponential of semicircle" from there."""
    first = math.ceil(position - WIDTH / 2)
    z = (first + TAPS - position) * (2 / WIDTH)
    return first, np.exp(BETA * (np.sqrt(np.maximum(1 - z * z, 0)) - 1))


@gb.kernel(shapes="(n,2),(n),(h,w)")
def spread(points: gb.Array2D[float], values: gb.Array[complex], grid: gb.Array2D[complex]) -> None:
    """Add each value to the grid around its point, whose coordinates are in grid cells."""
    rows, columns = grid.shape
    for n in gb.forall(len(points)):
        (top, down), (left, across) = _weights(points[n, 0]), _weights(points[n, 1])
        for i in range(WIDTH):
            for j in range(WIDTH):
                grid[(top + i) % rows, (left + j) % columns] += values[n] * (down[i] * across[j])
