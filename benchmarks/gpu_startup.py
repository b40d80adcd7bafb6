"""The time from a new process's start to its first result."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from .gpu_kernels import architecture
from .gpu_peers import installed

ROUNDS = 5

_START = "import numpy as np\nx, y = np.ones(256, np.float32), np.ones(256, np.float32)\n"
_END = "\nassert (y == 3).all()\nimport time\nprint(time.time())"
_BARE = """
import ctypes
from cuda.bindings import driver as d
d.cuInit(0)
d.cuCtxSetCurrent(d.cuDevicePrimaryCtxRetain(0)[1])
function = d.cuModuleGetFunction(d.cuModuleLoadData(open({cubin!r}, "rb").read())[1], {symbol!r})[1]
dx, dy = (int(d.cuMemAlloc(1024)[1]) for _ in "xy")
d.cuMemcpyHtoD(dx, x.ctypes.data, 1024)
d.cuMemcpyHtoD(dy, y.ctypes.data, 1024)
P, I = ctypes.c_void_p, ctypes.c_int
arguments = (2.0, dx, 256, dy, 256, 256), (ctypes.c_float, P, I, P, I, I)
d.cuLaunchKernel(function, 1, 1, 1, 256, 1, 1, 0, 0, arguments, 0)
d.cuMemcpyDtoH(y.ctypes.data, dy, 1024)
"""
_OURS = """
import gpubuild as gb
gb.load({folder!r})["saxpy"][1, 256](2.0, x, y, 256)
"""
_NUMBA = """
vars(np).setdefault("row_stack", np.vstack)
from numba import cuda
@cuda.jit
def saxpy(a, x, y, n):
    i = cuda.grid(1)
    if i < n:
        y[i] = a * x[i] + y[i]
saxpy[1, 256](np.float32(2), x, y, 256)
"""


def _programs(gpu: Any, folder: Path) -> dict[str, str]:
    kernels = json.loads((folder / "manifest.json").read_text())["kernels"]
    [saxpy] = (kernel for kernel in kernels if kernel["name"].endswith("saxpy"))
    ptx, *cubins = saxpy["variants"][0]["stages"][0]["code"]["nvvm"]
    code = next((cubin for cubin in cubins if cubin["target"] == architecture(gpu)), ptx)
    programs = {
        "cuda-bindings alone": _BARE.format(
            cubin=str(folder / code["file"]), symbol=code["symbol"].encode()
        ),
        "gpubuild": _OURS.format(folder=str(folder)),
    }
    return programs | ({"numba-cuda": _NUMBA} if installed("numba", "numba_cuda") else {})


def measure(gpu: Any, folder: Path) -> dict[str, float]:
    """Print and give the median seconds. A first round, which fills caches, does not count."""
    programs = _programs(gpu, folder)
    times: dict[str, list[float]] = {name: [] for name in programs}
    with tempfile.TemporaryDirectory() as bytecode:
        # An install has its bytecode, even if this checkout may not write any.
        environment = os.environ | {"GPUBUILD_DEVICE": "cuda", "PYTHONPYCACHEPREFIX": bytecode}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        for turn in range(ROUNDS + 1):
            for name, program in programs.items():
                if name != "numba-cuda" or turn < 2:
                    command = [sys.executable, "-Wignore", "-c", _START + program + _END]
                    start = time.time()
                    ended = subprocess.check_output(command, env=environment)
                    times[name].append(float(ended) - start)
    medians = {name: statistics.median(values[1:]) for name, values in times.items()}
    print("\n| New process to first result | s |\n|---|---|")
    print(*(f"| {name} | {median:.2f} |" for name, median in medians.items()), sep="\n", flush=True)
    return medians
