"""The source that the backends write: names, depth, and the same bytes every time."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from gpubuild.testing import from_ir

HERE = ir.Location("sources")
SUITE = Path(__file__).parents[2] / "benchmarks/suite/kernels.py"

AWKWARD = """
    local half größe 核 _ __x 2 kernel global float4 M_PI NULL barrier min dot step length select
    loop fn let var main thread block self target f32 u32 t1 t1_ gb_zero gb_kernel x x_offset x_
    as_int get_local_id atomic_add vload_half size_t image2d_t sampler_t half8 true uniform
"""


def test_any_name_may_be_a_parameter_or_a_variable(vendor):
    names = AWKWARD.split()
    b = ir.Builder(HERE)
    out = ir.array_parameter("out", ir.I32)
    given = [ir.value_parameter(name, ir.I32) for name in names]
    variables = [b.variable(p.slots[0], p.name) for p in given]
    with b.count(out.slots[1]) as k:
        for variable in variables:
            b.write(variable, b.apply("min", b.apply("add", b.read(variable), k), 1000))
    for position, variable in enumerate(variables):
        b.store(ir.Address(out.slots[0], ir.const(ir.I32, position)), b.read(variable))
    found = np.zeros(len(names), np.int32)
    kernel = from_ir(ir.Kernel("größe.核.kernel<float>", (out, *given), b.finish(), HERE))
    kernel[1, 1](found, *range(len(names)))
    np.testing.assert_array_equal(
        found, np.minimum(np.arange(len(names)) + sum(range(len(names))), 1000)
    )


def test_a_long_chain_of_alternatives(each_backend):
    b = ir.Builder(HERE)
    out = ir.array_parameter("out", ir.I32)
    i = b.global_idx("x")
    chain = ()
    for k in range(150):
        is_k, store = (
            ir.Temp(ir.BOOL),
            ir.Store(ir.Address(out.slots[0], i), ir.const(ir.I32, k * k), HERE),
        )
        test = ir.Apply(is_k, "eq", (i, ir.const(ir.I32, k)), HERE)
        chain = (test, ir.If(is_k, (store,), chain, HERE))
    found = np.zeros(150, np.int32)
    from_ir(ir.Kernel("chain", (out,), (*b.finish(), *chain), HERE))[1, 150](found)
    np.testing.assert_array_equal(found, np.arange(150) ** 2)


@gb.kernel
def _swapping(x: gb.Array[int], turns: int) -> None:
    a, b, first = x[0], x[1], x[0]
    for _ in range(turns):
        a, b = b, a + b
        x[0] = a
    x[1], x[2] = x[2], x[1]
    x[3] = first


def test_a_value_is_not_moved_past_a_change_of_what_it_was_made_from(each_backend):
    found, wanted = np.array([[1, 2, 3, 4]] * 2, np.int32)
    _swapping[1, 1](found, 7)
    _swapping.function(wanted, 7)
    np.testing.assert_array_equal(found, wanted)


def _compiled(folder, seed):
    backends = ["--backend", "opencl", "--backend", "wgsl"]
    command = [sys.executable, "-m", "gpubuild", "compile", SUITE, "-o", folder / "out", *backends]
    environment = {"PYTHONHASHSEED": seed, "GPUBUILD_CACHE": str(folder / "cache")}
    subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)
    return {file.name: file.read_text() for file in (folder / "out").glob("*.*l")}


@pytest.mark.long
def test_the_source_is_reproducible_and_reads_like_the_kernel(tmp_path):
    files = _compiled(tmp_path / "first", "1")
    assert files == _compiled(tmp_path / "second", "2")

    def usual(kernel):
        """Its fallback, which makes every check, is the longer."""
        pattern = rf"{kernel}-\w+\.cl$"
        return min((text for name, text in files.items() if re.search(pattern, name)), key=len)

    matmul, jacobi = usual("matmul"), usual("jacobi")
    for line in ("int row = ", "int col = ", " < n) {", "dot = dot + a["):
        assert line in matmul
    assert "goto" not in matmul
    assert " && " in jacobi
    assert "+ -1" not in jacobi


@gb.kernel
def _widening(x: gb.Array[int], out: gb.Array2D[gb.i64]) -> None:
    i = gb.global_idx.x
    wide, unsigned = gb.i64(x[i]), gb.i64(gb.u32(x[i]))
    out[0, i] = wide // unsigned + wide % 7
    out[1, i] = (wide < 0) + 2 * (wide >= -3) + 4 * (wide > 5) + 8 * (wide == -1)
    out[2, i] = (unsigned < 7) + 2 * (unsigned >= 2**31) + 4 * (gb.u64(unsigned) > 2**32 - 2)


def test_comparisons_of_widened_integers(each_backend):
    x = np.array([-(2**31), -5, -3, -1, 1, 6, 7, 2**31 - 1], np.int32)
    out = np.zeros((3, len(x)), np.int64)
    _widening[1, len(x)](x, out)
    wide, unsigned = x.astype(np.int64), x.astype(np.uint32).astype(np.int64)
    assert out.tolist() == [
        (wide // unsigned + wide % 7).tolist(),
        ((wide < 0) + 2 * (wide >= -3) + 4 * (wide > 5) + 8 * (wide == -1)).tolist(),
        ((unsigned < 7) + 2 * (unsigned >= 2**31) + 4 * (unsigned > 2**32 - 2)).tolist(),
    ]
