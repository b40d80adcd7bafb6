"""The Python kernels: how soon each point escapes, and the colour that this gives it."""

import math

import gpubuild as gb

BAILOUT = 256.0
INSIDE = -1.0

PHASES = (3.0, 3.55, 4.1)
"""Of red, green and blue. Try others while `mandelglow --live` runs."""
FREQUENCY = 0.9
DAWN = 0.035


# `exact` gives every device the same orbits, although they are chaotic near the set's edge.
@gb.kernel(exact=True)
def escape(left: gb.f32, top: gb.f32, pixel: gb.f32, limit: int, times: gb.Array2D[gb.f32]) -> None:
    """The steps that each pixel's orbit takes to escape, smoothed, or INSIDE if it never does."""
    row, column = gb.global_idx.y, gb.global_idx.x
    if row >= times.shape[0] or column >= times.shape[1]:
        return
    real, imaginary = left + pixel * column, top - pixel * row
    x, y = real, imaginary
    for step in range(limit):
        square = x * x + y * y
        if square > BAILOUT:
            times[row, column] = max(gb.f32(step + 4) - math.log2(math.log2(square)), 0.0)
            return
        x, y = x * x - y * y + real, 2.0 * x * y + imaginary
    times[row, column] = INSIDE


def brightness(time: gb.f32, phase: gb.f32) -> gb.f32:
    """A plain function, which is compiled into the kernel that calls it."""
    if time == INSIDE:
        return 0.0
    wave = 0.5 + 0.5 * math.cos(phase + FREQUENCY * math.sqrt(time))
    return wave * math.tanh(DAWN * time)


@gb.kernel
def shade(times: gb.Array2D[gb.f32], image: gb.Array3D[gb.f32]) -> None:
    """Fill the red, green and blue planes. With `forall`, gpubuild picks the grid."""
    for row, column in gb.forall(times.shape[0], times.shape[1]):
        for channel in range(3):
            image[channel, row, column] = brightness(times[row, column], PHASES[channel])
