"""Launches the kernels. The arrays between them stay on the device."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

import gpubuild as gb

from .kernels import escape, shade

MAX_RADIUS = 128
"""As in Filters.cs."""


@dataclass(frozen=True)
class View:
    """What to draw."""

    width: int = 1280
    height: int = 800
    centre: complex = -0.7436 + 0.1318j
    span: float = 0.012
    """The distance from the left edge to the right."""
    limit: int = 500
    """The steps after which a point counts as inside."""
    sigma: float = 6.0
    """The glow's spread, in pixels."""
    glow: float = 0.7

    def __post_init__(self) -> None:
        if min(self.width, self.height, self.limit) < 1 or not 0 < self.span < math.inf:
            raise ValueError("the width, height, span and limit must be positive")
        gaussian(self.sigma)

    @property
    def frame(self) -> tuple[np.float32, np.float32, np.float32]:
        """The left edge, the top edge and the size of a pixel."""
        pixel = self.span / self.width
        left, top = self.centre.real - self.span / 2, self.centre.imag + pixel * self.height / 2
        return np.float32(left), np.float32(top), np.float32(pixel)


def render(view: View, device: gb.Device | str | None = None) -> NDArray[np.uint8]:
    """A picture, indexed [row, column, channel]."""
    device = gb.device(device)
    times = device.empty((view.height, view.width), np.float32)
    image = device.empty((3, view.height, view.width), np.float32)
    pixels = device.empty((view.height, view.width, 3), np.uint8)

    escape.over(view.width, view.height)(*view.frame, view.limit, times)
    shade(times, image)
    glow = gb.load("mandelglow")["Filters.Glow"]
    glow.over(view.width, view.height)(image, _blur(image, view.sigma), view.glow, pixels)
    return pixels.to_numpy()


def blur(
    image: ArrayLike, sigma: float, device: gb.Device | str | None = None
) -> NDArray[np.float32]:
    """A Gaussian blur over the last two axes. Pixels beyond an edge repeat the edge."""
    array = np.asarray(image, np.float32)
    if array.ndim < 2:
        raise ValueError(f"an image has rows and columns, unlike an array of shape {array.shape}")
    planes = array.reshape(math.prod(array.shape[:-2]), *array.shape[-2:])
    return _blur(gb.device(device).to_device(planes), sigma).to_numpy().reshape(array.shape)


def gaussian(sigma: float) -> NDArray[np.float32]:
    """Weights that reach three sigmas each way, and add up to 1."""
    if not 0 < 3 * sigma <= MAX_RADIUS:
        raise ValueError(f"sigma must be above 0 and at most {MAX_RADIUS // 3}, not {sigma}")
    radius = math.ceil(3 * sigma)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return np.asarray(weights / weights.sum(), np.float32)


def _blur(planes: gb.DeviceArray, sigma: float) -> gb.DeviceArray:
    kernels, device = gb.load("mandelglow"), planes.device
    count, height, width = planes.shape
    weights = device.to_device(gaussian(sigma))
    across, result = (device.empty(planes.shape, np.float32) for _ in range(2))
    kernels["Filters.BlurRows"].over(width, height, count)(planes, weights, across)
    kernels["Filters.BlurColumns"].over(width, height, count)(across, weights, result)
    return result
