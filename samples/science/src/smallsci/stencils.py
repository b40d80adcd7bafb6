"""Diffusion on a periodic grid in three dimensions."""

from typing import Any

import numpy as np

import gpubuild as gb


@gb.kernel(shapes="(x,y,z),(x,y,z)")
def _diffuse(u: gb.Array3D[float], v: gb.Array3D[float], rate: float, steps: int) -> None:
    nx, ny, nz = u.shape
    for _ in range(steps):
        for i, j, k in gb.forall(u.shape):
            before = u[i - 1, j, k] + u[i, j - 1, k] + u[i, j, k - 1]
            after = u[(i + 1) % nx, j, k] + u[i, (j + 1) % ny, k] + u[i, j, (k + 1) % nz]
            v[i, j, k] = u[i, j, k] + rate * (before + after - 6 * u[i, j, k])
        u, v = v, u


def diffuse(field: Any, rate: float, steps: int) -> Any:
    """The field after some explicit steps of the heat equation. `rate` must be at most 1/6."""
    grids = np.array(field, float), np.empty(field.shape)
    _diffuse(*grids, rate, steps)
    return grids[steps % 2]
