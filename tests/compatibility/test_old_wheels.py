"""Wheels that earlier releases built run, whole, on today's runtime.

`formatone` has the first manifests, with no digest, and plan format 1. `plantwo` has plan format 2,
guarded specialisations, tuned code and a checked kernel. `formattwo` has manifest format 2,
with launch guards, fallbacks and traces, and plan format 3. Each holds its own sources.
"""

import os
import platform
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent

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

PLAN_2 = """
import numpy as np, pytest, gpubuild as gb
from plantwo import kernels
from plantwo._gpubuild.csharp import Filters

loaded = gb.load("plantwo")
for n in (96, 96, 96, 1 << 22):  # Repeats take the fast path, and large grids the specialisations.
    x, y, z = np.arange(n, dtype=np.float32) % 64, np.ones(n, np.float32), np.ones(n, np.float32)
    kernels.saxpy.over(n)(2, x, y)
    Filters.Scale.over(n)(3, y)
    assert (y == 6 * x + 3).all()
    loaded["twice"][n // 32, 32](x, y, z)
    assert (y == x + 1).all() and (z == 2 * x).all()
    kernels.count_up[n // 32, 32](x.astype(np.int64), total := np.zeros(1, np.int64))
    assert total[0] == Filters.Total(x.astype(np.int32)) == x.sum(dtype=np.int64)
    assert kernels.normalise(y) == 63 and (y == (x + 1) / 64).all()

for shape in ((50, 64), (50, 7)):
    a = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    kernels.row_sums.over(50)(a.astype(np.float32), sums := np.zeros(50, np.float32))
    assert (sums == a.sum(1)).all()
    kernels.halve_rows(b := a.copy(), 3)
    assert (b[0] == a[0]).all() and (b[1:] == a[1:] // 8).all()

x, y = np.arange(12.0), np.zeros(12)
kernels.smooth(x, y)
taps = x + 2 * np.roll(x, -1) + 4 * np.roll(x, -2)
np.testing.assert_allclose(y, (np.tile(np.exp(-np.arange(4.0)), 3) + 3 + taps) / 2, 1e-12)

x, out = np.float32([1, 2, 3]), np.zeros(4, np.float32)
loaded["shift"][1, 4]((3, x), None, out)
assert out.tolist() == [3, 4, 5, 0]
loaded["shift"].variable("step").fill(10)
loaded["shift"][1, 4]((3, x), x, out)
assert out.tolist() == [12, 14, 16, 0]

gather = gb.load(kernels.__file__.replace("kernels.py", "strict"))["gather"]
x, out = np.int32([7, 8, 9]), np.zeros(2, np.int32)
with pytest.raises(gb.KernelError, match="lookups.py:7.*index 3 is out of bounds"):
    gather[1, 2](x, np.int32([0, 3]), out)
gather[1, 2](x, np.int32([2, 0]), out)
assert out.tolist() == [9, 7]
"""

FORMAT_2 = """
import numpy as np, pytest, gpubuild as gb
from formattwo import kernels

x, y = np.arange(8, dtype=np.float32), np.zeros(6, np.float32)
for by in (0, 2, 2, 2, -1):  # The last fails the guard, and runs the fallback.
    kernels.shifted.over(6)(x, y, *[by] * bool(by))
    assert (y == 4 * x[np.arange(6) + by] + [1, 3, 9, 1, 3, 9]).all()
with pytest.raises(gb.KernelError, match="kernels.py:20.*index 8 is out of bounds"):
    kernels.shifted.over(6)(x, y, 3)

for to in ([3, 0, 2, 1], [1, 1, 0, 1]):
    found, wanted = np.ones((2, 4), np.int32)
    kernels.scatter(found, np.int32(to))
    kernels.scatter.function(wanted, np.int32(to))
    assert (found == wanted).all()

x = np.arange(40_000, dtype=np.int32) % 7
assert kernels.running(x, y := np.zeros_like(x)) == x.sum() and (y == x.cumsum()).all()
with pytest.warns(RuntimeWarning, match="overlap"):
    kernels.running((x := np.ones(5, np.int32))[:-1], x[1:])
assert x.tolist() == [1, 1, 2, 4, 8]

kernels.GAIN = 5.0
with pytest.raises(gb.ArtifactError, match="GAIN"):
    kernels.shifted.over(1)(np.ones(1, np.float32), np.ones(1, np.float32))
"""

GUARDS = """
import numpy as np, gpubuild as gb
from plantwo import kernels

gpu, twice = gb.device("cuda"), gb.load("plantwo")["twice"]
x, y, z = (gpu.zeros(4096, np.float32) for _ in range(3))
kernels.saxpy[65536, 256](2, x, y)
kernels.saxpy[16, 256](2, x, y)
kernels.row_sums[1, 64](x.reshape(64, 64), y[:64])
kernels.row_sums[1, 64](x[: 64 * 63].reshape(64, 63), y[:64])
kernels.row_sums[1, 64](x.reshape(64, 64), x[:64])
twice[16, 256](x, y, z)
twice[16, 256](x, y, y)
for block in (64, 48):
    kernels.count_up[1, block](gpu.zeros(64, np.int64), gpu.zeros(1, np.int64))
"""


def wheel(name):
    [found] = HERE.glob(f"{name}-*.whl")
    return found


def run(program, package, **variables):
    path = os.pathsep.join([str(package), *sys.path])
    environment = {**os.environ, "PYTHONPATH": path, "GPUBUILD_JIT": "0", **variables}
    command = [sys.executable, "-u", "-c", program]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def native():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("the wheels' native code is for Linux on x86-64")


def test_format_1(device, native):
    assert run(FORMAT_1, wheel("formatone")) == "total 5000.0\n"


def test_plan_2(device, native, tmp_path):
    zipfile.ZipFile(wheel("plantwo")).extractall(tmp_path)
    run(PLAN_2, tmp_path)


def test_format_2(device, native):
    run(FORMAT_2, wheel("formattwo"))


def test_stored_guards_pick_the_same_specialisations(native, tmp_path):
    compiler = ["cc"] if shutil.which("cc") else [sys.executable, "-m", "ziglang", "cc"]
    [fake] = HERE.parent.rglob("fake_driver.c")
    flags = ["-shared", "-fPIC", "-w", "-Wl,-soname,libcuda.so.1", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run([*compiler, *flags, fake, "-ldl"], check=True)
    output = run(GUARDS, wheel("plantwo"), LD_LIBRARY_PATH=str(tmp_path), GPUBUILD_DEVICE="cuda")
    launches = [line.split() for line in output.splitlines() if "launch gb_" in line]
    assert [
        words[2].removeprefix("gb_").removeprefix("plantwo_kernels_") for words in launches
    ] == [
        *("saxpy_v1", "saxpy"),
        *("row_sums_v1", "row_sums_v2", "row_sums"),
        *("twice_v2", "twice"),
        *("count_up_v2", "count_up"),
    ]
    assert launches[0][4] == "grid=8192,1"  # Eight blocks became one.


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("kernels.py", "OFFSET = 3", "OFFSET = 4", "`OFFSET` was 3 and is now 4"),
        ("values.py", "value * TAPS", "value + TAPS", "the source of `weigh` changed"),
        ("values.py", "[1, 2, 4]", "[1, 2, 5]", "`TAPS`, which `weigh` uses, was"),
        ("values.py", "np.exp(-", "np.exp(", "the table `BELL` changed"),
    ],
    ids=["a constant", "a helper", "a list", "a table"],
)
def test_stored_fingerprints_are_still_checked(cpu, native, tmp_path, file, old, new, message):
    zipfile.ZipFile(wheel("plantwo")).extractall(tmp_path)
    source = tmp_path / "plantwo" / file
    source.write_text(source.read_text().replace(old, new))
    program = """
import numpy as np, pytest, gpubuild as gb
from plantwo.kernels import smooth
with pytest.raises(gb.ArtifactError) as caught:
    smooth(np.ones(4), np.ones(4))
print(caught.value)
"""
    assert message in run(program, tmp_path)
