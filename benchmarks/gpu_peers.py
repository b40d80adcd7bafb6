"""Some of the suite's kernels in numba-cuda, Triton and CuPy, each written in its natural way.

A library that is not installed is left out.
"""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from .suite.problem import Problem


def installed(*modules: str) -> bool:
    return all(map(importlib.util.find_spec, modules))


@cache
def numba_kernels() -> dict[str, Any]:
    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda needs it, and NumPy 2.5 dropped it.
    from numba import cuda

    @cuda.jit
    def saxpy(a, x, y, n):
        i = cuda.grid(1)
        if i < n:
            y[i] = a * x[i] + y[i]

    @cuda.jit
    def matmul(a, b, c, n):
        col, row = cuda.grid(2)
        if row >= n or col >= n:
            return
        dot = 0.0
        for k in range(n):
            dot += a[row * n + k] * b[k * n + col]
        c[row * n + col] = dot

    @cuda.jit
    def jacobi(u, out, n):
        col, row = cuda.grid(2)
        if row < 1 or col < 1 or row >= n - 1 or col >= n - 1:
            return
        at = row * n + col
        out[at] = 0.25 * (u[at - 1] + u[at + 1] + u[at - n] + u[at + n])

    @cuda.jit
    def fir(x, taps, y, n, width):
        i = cuda.grid(1)
        if i >= n - width:
            return
        y[i] = 0
        for k in range(width):
            y[i] += taps[k] * x[i + k]

    return {"saxpy": saxpy, "matmul": matmul, "jacobi": jacobi, "fir": fir}


def _numba(name: str, problem: Problem, arguments: Sequence[Any]) -> Callable[[], Any]:
    kernel = numba_kernels()[name]
    from numba import cuda

    values = [a if np.isscalar(a) else cuda.as_cuda_array(a, sync=False) for a in arguments]
    return partial(kernel[problem.grid, problem.block], *values)


def _triton(name: str, problem: Problem, arguments: Sequence[Any]) -> Callable[[], Any]:
    import torch

    from . import gpu_triton

    values = [np.asarray(a).item() if np.isscalar(a) else torch.from_dlpack(a) for a in arguments]
    if name == "saxpy":
        return partial(gpu_triton.saxpy[(-(-values[-1] // 1024),)], *values, BLOCK=1024)
    return partial(gpu_triton.softmax[problem.grid], *values, BLOCK=values[-1])


def _cupy(name: str, problem: Problem, arguments: Sequence[Any]) -> Callable[[], Any]:
    import cupy

    *arrays, n = (a if np.isscalar(a) else cupy.asarray(a) for a in arguments)
    if name == "warp_sum":
        return partial(arrays[0].sum, out=arrays[1], keepdims=True)
    a, b, c = (array.reshape(n, n) for array in arrays)
    return partial(cupy.matmul, a, b, out=c)


_PEERS = (
    ("numba-cuda", ("numba", "numba_cuda"), ("saxpy", "matmul", "jacobi", "fir"), _numba),
    ("Triton", ("torch", "triton"), ("saxpy", "softmax"), _triton),
    ("CuPy", ("cupy",), ("matmul", "warp_sum"), _cupy),
)


def launches(name: str, problem: Problem, arguments: Sequence[Any]) -> dict[str, Callable[[], Any]]:
    """A function that runs the kernel, for each peer that has it."""
    return {
        peer: bind(name, problem, arguments)
        for peer, modules, kernels, bind in _PEERS
        if name in kernels and installed(*modules)
    }
