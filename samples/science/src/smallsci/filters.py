"""A median filter for images."""

from typing import Literal

import numpy as np

import gpubuild as gb


@gb.kernel(shapes="(h,w)->(h,w)")
def median_filter(
    image: gb.Array2D[gb.f32], size: Literal[3, 5, 7], out: gb.Array2D[gb.f32]
) -> None:
    """The median of the square around each pixel. The nearest pixel stands for one outside."""
    height, width = image.shape
    for y, x in gb.forall(image.shape):
        window = np.empty((size, size), image.dtype)
        for dy, dx in np.ndindex(size, size):
            row = min(max(y + dy - size // 2, 0), height - 1)
            window[dy, dx] = image[row, min(max(x + dx - size // 2, 0), width - 1)]
        out[y, x] = np.median(window)
