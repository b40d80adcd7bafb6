"""The `mandelglow` command."""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from typing import NoReturn, TypeVar

import numpy as np

import gpubuild as gb

from . import reference
from .pictures import View, render
from .png import write_png

T = TypeVar("T")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="mandelglow",
        description="Draw the Mandelbrot set with a glow, and check the picture against NumPy's.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("-o", "--output", default="mandelglow.png", help="the PNG file to write")
    add("--size", type=int, nargs=2, default=(View.width, View.height), help="width and height")
    add("--centre", type=complex, default=View.centre, help="write it as --centre=-0.5+0j")
    add("--span", type=float, default=View.span, help="from the left edge to the right")
    add("--limit", type=int, default=View.limit, help="the most steps for one point")
    add("--sigma", type=float, default=View.sigma, help="the glow's spread, in pixels")
    add("--device", help="cuda, cuda:1, cpu...; without it, the best that there is")
    add("--live", action="store_true", help="draw again whenever the kernels are rebuilt")
    options = parser.parse_args(arguments)
    try:
        width, height = options.size
        view = View(width, height, options.centre, options.span, options.limit, options.sigma)
        device = gb.device(options.device)
        print(f"device   {device.name} ({device.description})", flush=True)
        return (_live if options.live else _once)(view, device, options.output)
    except (ValueError, OSError, gb.Error) as error:
        print(f"mandelglow: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _once(view: View, device: gb.Device, output: str) -> int:
    pixels, first = _timed(lambda: render(view, device))
    best = min(_timed(lambda: render(view, device))[1] for _ in range(3))
    print(f"kernels  {best:.1f} ms for {view.width} x {view.height} ({first:.1f} ms with loading)")
    write_png(output, pixels)
    expected, slow = _timed(lambda: reference.render(view))
    print(f"NumPy    {slow:.1f} ms, {slow / best:.0f} times as long")
    # The maths functions may differ in their last bits, and so round to the next byte.
    worst = np.abs(pixels.astype(int) - expected).max()
    print(f"check    {'ok' if worst <= 1 else 'FAILED'}: within {worst} of NumPy's, in 255")
    print(f"picture  {output}")
    return 0 if worst <= 1 else 1


def _live(view: View, device: gb.Device, output: str) -> NoReturn:
    gb.auto_reload()
    print("Run `gpubuild watch` on the project, and edit a kernel. Ctrl-C ends this.", flush=True)
    shown = None
    while True:
        pixels, taken = _timed(lambda: render(view, device))
        if shown is None or not np.array_equal(pixels, shown):
            write_png(output, shown := pixels)
            print(f"{time.strftime('%X')} drew {output} in {taken:.1f} ms", flush=True)
        time.sleep(0.3)


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return work(), (time.perf_counter() - start) * 1000
