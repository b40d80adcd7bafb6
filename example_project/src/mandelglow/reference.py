"""The same pictures from NumPy alone, to check the kernels against."""

import numpy as np
from numpy.typing import NDArray

from .kernels import BAILOUT, DAWN, FREQUENCY, INSIDE, PHASES
from .pictures import View, gaussian

Floats = NDArray[np.float32]


def render(view: View) -> NDArray[np.uint8]:
    image = shade(escape(view))
    light = 1 - (1 - image) * (1 - np.float32(view.glow) * blur(image, view.sigma))
    return np.asarray(light.clip(0, 1) * 255 + 0.5, np.uint8).transpose(1, 2, 0)


def escape(view: View) -> Floats:
    left, top, pixel = view.frame
    rows, columns = np.indices((view.height, view.width), np.float32).reshape(2, -1)
    times = np.full(len(rows), INSIDE, np.float32)
    x, y = real, imaginary = left + pixel * columns, top - pixel * rows
    places = np.arange(len(times))
    for step in range(view.limit):
        square = x * x + y * y
        if (gone := square > BAILOUT).any():
            times[places[gone]] = np.maximum(step + 4 - np.log2(np.log2(square[gone])), 0)
            x, y, real, imaginary, places = (a[~gone] for a in (x, y, real, imaginary, places))
        x, y = x * x - y * y + real, 2 * x * y + imaginary
    return times.reshape(view.height, view.width)


def shade(times: Floats) -> Floats:
    outside = np.maximum(times, 0)
    waves = [0.5 + 0.5 * np.cos(phase + FREQUENCY * np.sqrt(outside)) for phase in PHASES]
    return np.asarray(waves * np.tanh(DAWN * outside), np.float32)


def blur(image: Floats, sigma: float) -> Floats:
    weights = gaussian(sigma)
    for axis in (-1, -2):
        places = np.arange(image.shape[axis]) - len(weights) // 2
        total = np.zeros_like(image)
        for offset, weight in enumerate(weights):
            total += weight * image.take(places + offset, axis, mode="clip")
        image = total
    return image
