"""Glowing pictures of the Mandelbrot set, and a Gaussian blur, on a GPU or the CPU."""

from .pictures import View, blur, render
from .png import write_png

__all__ = ["View", "blur", "render", "write_png"]
