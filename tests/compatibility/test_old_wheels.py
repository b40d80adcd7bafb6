"""A wheel of each released manifest format runs, whole, on today's runtime."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

FORMAT_1 = """
import numpy as np, pytest, gpubuild as gb
from formatone import kernels, shared

points = np.array([(k, 255) for k in range(4)], gb.dtype(shared.Point))
kernels.move.over(4)(points, (16, 0))
assert points.tolist() == [(k + 2, 0) for k in range(4)]
with pytest.raises(gb.KernelError, match="kernels.py:15.*out of bounds"):
    kernels.move[1, 4](points[:3], (16, 0))

for dtype in (np.float32, np.int32):
    kernels.look_up[1, 3](x := np.ones(3, dtype))
    assert x.tolist() == [1, 3, 9]

assert kernels.total(np.ones(5000, np.float32)) == 5000

loaded = gb.load("formatone")
loaded["Filters.Fill"][1, (3, 2)](grid := np.zeros((2, 3), np.int32), 7)
assert (grid == 7).all()
loaded["count"][1, 1](out := np.zeros(1, np.int32))
assert out[0] == loaded["count"].variable("calls").to_numpy() == 6
"""


def test_format_1(device):
    if device.kind == "cpu" and (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("the wheel's native code is for Linux on x86-64")
    [wheel] = Path(__file__).parent.glob("formatone-*.whl")
    path = os.pathsep.join([str(wheel), *sys.path])
    done = subprocess.run(
        [sys.executable, "-c", FORMAT_1],
        env={**os.environ, "PYTHONPATH": path, "GPUBUILD_JIT": "0"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "total 5000.0\n"), done.stderr
