"""What one small launch costs the Python thread that makes it."""

from __future__ import annotations

import ctypes
import os
import statistics
import struct
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import gpubuild as gb

from .gpu_kernels import address, architecture, checked, nvcc_module
from .gpu_peers import installed, numba_kernels

N = 256
BATCH = 200
"""Few enough that the driver's queue never fills, which would time the GPU."""
ROUNDS = 41


def _bare(gpu: Any, x: Any, y: Any) -> Callable[[], Any]:
    from cuda.bindings import driver

    module = nvcc_module("baseline.cu", architecture(gpu))
    function = checked(driver.cuModuleGetFunction(module, b"saxpy"))
    buffer, pack = ctypes.create_string_buffer(32), struct.Struct("fQQi").pack_into
    pointers = (ctypes.c_void_p * 4)(*(ctypes.addressof(buffer) + k for k in (0, 8, 16, 24)))
    start, addresses, stream = (
        ctypes.addressof(pointers),
        (address(x), address(y)),
        driver.CUstream(),
    )

    def launch(keep: object = pointers) -> None:
        pack(buffer, 0, 2.0, *addresses, N)
        driver.cuLaunchKernel(function, 1, 1, 1, N, 1, 1, 0, stream, start, 0)

    return launch


def _contenders(gpu: Any, folder: Path) -> dict[str, Callable[[], Any]]:
    warnings.filterwarnings("ignore", ".*Grid size 1 ")
    saxpy = gb.load(folder)["saxpy"]
    x, y = gpu.to_device(np.ones(N, np.float32)), gpu.zeros(N, np.float32)
    found = {
        "cuda-bindings, with no checks": _bare(gpu, x, y),
        "gpubuild": lambda: saxpy[1, N](2.0, x, y, N),
    }
    if installed("cupy"):
        import cupy

        raw = cupy.RawKernel((Path(__file__).parent / "suite/baseline.cu").read_text(), "saxpy")
        cx, cy, a, n = cupy.asarray(x), cupy.asarray(y), np.float32(2), np.int32(N)
        found["CuPy RawKernel"] = lambda: raw((1,), (N,), (a, cx, cy, n))
        # A shape keeps its quick path for one kind of array, so each is spelled differently.
        found["gpubuild on CuPy arrays"] = lambda: saxpy[1, (N,)](2.0, cx, cy, N)
    if installed("torch", "triton"):
        import torch

        from . import gpu_triton

        tx, ty = torch.from_dlpack(x), torch.from_dlpack(y)
        found["gpubuild on PyTorch tensors"] = lambda: saxpy[(1,), N](2.0, tx, ty, N)
        found["Triton"] = lambda: gpu_triton.saxpy[(1,)](2.0, tx, ty, N, BLOCK=N)
    if installed("jax"):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        import jax

        if (jx := jax.device_put(x.to_numpy())).device.platform == "gpu":
            found["gpubuild with a JAX array"] = lambda: saxpy[(1,), (N,)](2.0, jx, y, N)
    if installed("numba", "numba_cuda"):
        jitted, two = numba_kernels()["saxpy"], np.float32(2)
        from numba import cuda

        nx, ny = cuda.as_cuda_array(x, sync=False), cuda.as_cuda_array(y, sync=False)
        found["numba-cuda"] = lambda: jitted[1, N](two, nx, ny, N)
    for name, launch in found.items():
        y.fill(1)
        launch()
        gpu.synchronize()
        if not (y.to_numpy() == 3).all():
            raise AssertionError(f"{name} gave a wrong result")
    return found


def measure(gpu: Any, folder: Path) -> dict[str, float]:
    """Print and give the median microseconds."""
    contenders = _contenders(gpu, folder)
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, launch in contenders.items():
            gpu.synchronize()
            start = time.perf_counter()
            for _ in range(BATCH):
                launch()
            times[name].append((time.perf_counter() - start) / BATCH * 1e6)
    medians = {name: statistics.median(values) for name, values in times.items()}
    print("\n| One small launch | µs |\n|---|---|")
    print(*(f"| {name} | {median:.1f} |" for name, median in medians.items()), sep="\n", flush=True)
    return medians
