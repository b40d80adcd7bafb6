"""WGSL's floats are IEEE 754's, whatever the device and its compiler would make of them."""

import runpy
from fractions import Fraction

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from gpubuild.testing.conformance._operations import _applying, _evaluate
from gpubuild.testing.conformance._support import assert_same, edge_values

COUNT = 20_000


def _operands(scalar, rng):
    """Any bits, tiny numbers, numbers of few digits (which make ties), and the edges."""
    unsigned, limits = np.dtype(f"u{scalar.size}"), np.finfo(scalar.dtype)
    bits = np.frombuffer(rng.bytes(COUNT * scalar.size), unsigned)
    sign = unsigned.type(1 << (scalar.bits - 1))
    tiny = (bits & sign) | (bits >> rng.integers(3, scalar.bits, COUNT).astype(unsigned))
    short = rng.integers(-(2**13), 2**13, COUNT) * 2.0 ** rng.integers(-limits.nmant, 3, COUNT)
    with np.errstate(invalid="ignore"):
        kinds = [bits.view(scalar.dtype), tiny.view(scalar.dtype), short.astype(scalar.dtype)]
        kinds += [rng.uniform(-2, 2, COUNT).astype(scalar.dtype)]
        return np.choose(
            rng.integers(0, 5, COUNT), [*kinds, rng.choice(edge_values(scalar), COUNT)]
        )


def _rounded(exact, dtype):
    """The float nearest to a fraction that is not zero."""
    limits, size = np.finfo(dtype), abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    unit = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
    nearest = round(size / unit) * unit
    magnitude = float(nearest) if nearest <= Fraction(float(limits.max)) else np.inf
    return -magnitude if exact < 0 else magnitude


def _fused(a, b, c):
    if not np.isfinite(a) or not np.isfinite(b) or not a or not b:
        return a * b + c
    if not np.isfinite(c):
        return c
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    return _rounded(exact, a.dtype) if exact else 0.0


@gb.kernel(exact=True)
def _choosing(x: gb.Array[gb.f32], other: gb.f32, out: gb.Array[gb.f32]) -> None:
    i = gb.global_idx.x
    out[i] = x[i] - (x[i] if i % 5 in (1, 4) else abs(other))


def test_a_subnormal_survives_being_chosen(vulkan):
    x = np.arange(32, dtype=np.uint32).view(np.float32)
    _choosing[1, 32](x, -2.0, out := np.ones_like(x))
    assert out.tolist() == [0 if i % 5 in (1, 4) else -2 for i in range(32)]


@pytest.mark.parametrize("scalar", [ir.F32, ir.F64], ids=str)
def test_random_operands_give_the_same_bits_as_numpy(vulkan, monkeypatch, scalar):
    # The code for devices that flush subnormals is right on any device.
    monkeypatch.setattr(vulkan._processor._queue, "flushes", lambda name: True)
    rng = np.random.default_rng(0)
    x, y, z = (_operands(scalar, rng) for _ in range(3))
    with np.errstate(all="ignore"):
        z[::2] = -(x * y)[::2]
        answers = {"add": x + y, "sub": x - y, "mul": x * y, "div": x / y, "lt": x < y}
        answers |= {name: getattr(np, name)(x) for name in ("sqrt", "floor", "ceil", "rint")}
        answers["fma"] = np.array([*map(_fused, x, y, z)], scalar.dtype)
        others = [other for other in (ir.F16, ir.F32, ir.F64) if other is not scalar]
        answers |= {other: x.astype(other.dtype) for other in others}
    formulas = [
        _applying(name) if name not in others else lambda b, v, *_, to=name: b.convert(v, to)
        for name in answers
    ]
    for (name, wanted), found in zip(answers.items(), _evaluate(formulas, x, y, z), strict=True):
        assert_same(found, wanted, str(name), x, y, z)


@gb.kernel
def _tempting(x: gb.Array[gb.f32], out: gb.Array2D[gb.f32]) -> None:
    i = gb.global_idx.x
    a = x[i]
    out[0, i] = (a + 1.0) - a
    out[1, i] = a - x[i]
    out[2, i] = a * 0.0
    out[3, i] = a + 0.0
    out[4, i] = a / x[i]
    out[5, i] = a * 1e30 * 1e-30
    out[6, i] = 1.0 if a != a else 2.0
    out[7, i] = 1.0 if not a < 1.0 else 2.0
    out[8, i] = a / 3.0


def test_the_compiler_cannot_simplify_what_is_true_only_of_real_numbers(vendor):
    a = edge_values(ir.F32)
    out = np.zeros((9, len(a)), np.float32)
    _tempting[1, len(a)](a, out)
    with np.errstate(all="ignore"):
        wanted = [(a + 1) - a, a - a, a * 0, a + 0, a / a, a * 1e30 * 1e-30]
        wanted += [np.where(a != a, 1, 2), np.where(a < 1, 2, 1), a / 3]
    for number, (found, answer) in enumerate(zip(out, wanted, strict=True)):
        assert_same(found, answer.astype(np.float32), f"row {number}", a)


_ROUGH = """
import math
import gpubuild as gb

@gb.kernel
def rough(x: gb.Array[gb.f32]) -> None:
    a = x[gb.global_idx.x]
    wave = math.exp(-a) * math.sin(a) / math.sqrt(a)
    x[gb.global_idx.x] = wave + math.tanh(a) - math.log(max(a, 1.0))

@gb.kernel(exact=True)
def exact(x: gb.Array[gb.f32]) -> None:
    x[0] = (x[0] + 1.0) - x[0]
"""


def test_fast_floats_are_close_and_leave_exact_kernels_alone(vulkan, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.gpubuild.wgsl]\nfast-floats = true\n")
    (tmp_path / "rough.py").write_text(_ROUGH)
    kernels = runpy.run_path(str(tmp_path / "rough.py"))
    x = np.linspace(0.1, 3, 64, dtype=np.float32)
    kernels["rough"][1, 64](found := x.copy())
    wanted = np.exp(-x) * np.sin(x) / np.sqrt(x) + np.tanh(x) - np.log(np.maximum(x, 1))
    np.testing.assert_allclose(found, wanted, atol=1e-3)
    kernels["exact"][1, 1](large := np.float32([2**24]))
    assert large[0] == 0
    bundle = kernels["rough"]._resolve("wgsl")
    [shader] = bundle.entry.overloads[0].stages[0].code["wgsl"]
    assert b" sin(" in bundle.read(shader)
