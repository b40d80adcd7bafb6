"""The operations that some instruction set lacks, or that the backend spells out itself."""

import math
from fractions import Fraction

import numpy as np
import pytest

from cpu.harness import HERE
from gpubuild import ir
from gpubuild.testing.conformance._support import assert_same, edge_values


def evaluate(load, inputs, *computations):
    """Each computation is an operation and its result's type, and takes the first inputs."""
    b = ir.Builder(HERE)
    scalar = ir.Scalar.of(inputs[0].dtype)
    types = [scalar] * len(inputs) + [result for _, result in computations]
    parameters = tuple(ir.pointer_parameter(f"p{k}", t) for k, t in enumerate(types))
    i = b.global_idx("x")
    places = [ir.Address(parameter.slots[0], i) for parameter in parameters]
    values = [b.load(place) for place in places[: len(inputs)]]
    for place, (operation, result) in zip(places[len(inputs) :], computations, strict=True):
        operands = values[: len(ir.OPERATIONS[operation].operands)]
        b.store(place, b.apply(operation, *operands, result=result))
    count = inputs[0].size
    padded = [np.resize(x, -(-count // 64) * 64) for x in inputs]
    outputs = [np.zeros(padded[0].size, result.dtype) for _, result in computations]
    launch = load(ir.Kernel("evaluate", parameters, b.finish(), HERE, block=(64, 1, 1)))
    launch((padded[0].size // 64, 1, 1), (64, 1, 1), *padded, *outputs)
    return [output[:count] for output in outputs]


def rounded(exact, dtype):
    """A fraction that is not zero, rounded once."""
    limits = np.finfo(dtype)
    size = abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    ulp = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
    size = round(size / ulp) * ulp
    return (math.inf if size > float(limits.max) else float(size)) * (1 if exact > 0 else -1)


def exact_fma(a, b, c, dtype):
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    return rounded(exact, dtype) if exact else a * b + c


@pytest.mark.parametrize("scalar", [ir.F32, ir.F64], ids=str)
@np.errstate(all="ignore")
def test_fma_and_rounding(load, scalar):
    rng, dtype, limits = np.random.default_rng(0), scalar.dtype, np.finfo(scalar.dtype)
    edges = rng.choice(edge_values(scalar), (3, 2000))
    scales = rng.integers(limits.minexp - limits.nmant, limits.maxexp, 3000)
    a = np.ldexp(rng.uniform(-2, 2, 3000), scales // 2).astype(dtype)
    b = np.ldexp(rng.uniform(-2, 2, 3000), scales - scales // 2).astype(dtype)
    c = (
        -a
        * b
        * rng.choice([1, 1, 0.5, -3, 2.0**-30, 2.0**-60, 2.0**54, 2.0**120], 3000).astype(dtype)
    )
    # Products halfway between two floats, so that a tiny addend decides.
    halves = 1 + np.ldexp(2.0 * rng.integers(0, 50, (2, 500)) + 1, [[-12], [11 - limits.nmant]])
    ties = np.vstack([halves, rng.choice([0, 2.0**-120, -(2.0**-120)], 500)]).astype(dtype)
    inputs = np.hstack([edges, [a, b, c], ties])
    names = ["floor", "ceil", "trunc", "rint"]
    fused, *whole = evaluate(load, list(inputs), *((name, scalar) for name in ["fma", *names]))
    wanted = np.array([exact_fma(*three, dtype) for three in inputs.T.tolist()], dtype)
    assert_same(fused, wanted, "fma", *inputs)
    for name, found in zip(names, whole, strict=True):
        assert_same(found, getattr(np, name)(inputs[0]), name, inputs[0])


@np.errstate(all="ignore")
def test_every_f16_widens_exactly(load):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    single, double = evaluate(load, [halves], ("convert", ir.F32), ("convert", ir.F64))
    assert_same(single, halves.astype(np.float32), "f32", halves)
    assert_same(double, halves.astype(np.float64), "f64", halves)


@pytest.mark.parametrize("scalar", [ir.F32, ir.F64], ids=str)
@np.errstate(all="ignore")
def test_floats_convert_with_one_rounding_or_saturate(load, scalar):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(scalar.dtype)
    ties = (halves[:-1] + halves[1:]) / 2
    edges = edge_values(scalar)
    x = np.concatenate([edges, ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    integers = [ir.I8, ir.U16, ir.I32, ir.U32, ir.I64, ir.U64]
    half, *whole = evaluate(load, [x], *(("convert", t) for t in [ir.F16, *integers]))
    assert_same(half, x.astype(np.float16), "f16", x)
    for target, found in zip(integers, whole, strict=True):
        wanted = [
            0 if math.isnan(v) else int(min(max(v, target.minimum), target.maximum))
            for v in edges.tolist()
        ]
        assert found[: edges.size].tolist() == wanted


@pytest.mark.parametrize("scalar", [ir.I32, ir.U32, ir.U64], ids=str)
@np.errstate(all="ignore")
def test_division_and_wide_integers(load, scalar):
    a, b = (x.ravel() for x in np.meshgrid(edge_values(scalar), edge_values(scalar)))
    operations = [(name, scalar) for name in ("quot", "rem", "mul_high")]
    quotient, rest, high, single, half = evaluate(
        load, [a, b], *operations, ("convert", ir.F32), ("convert", ir.F16)
    )
    pairs = list(zip(a.tolist(), b.tolist(), strict=True))
    exact = [math.trunc(Fraction(p, q)) if q else 0 for p, q in pairs]
    assert quotient.tolist() == [ir.const(scalar, k).value for k in exact]
    assert rest.tolist() == [q and p - q * k for (p, q), k in zip(pairs, exact, strict=True)]
    assert high.tolist() == [p * q >> scalar.bits for p, q in pairs]
    for found in (single, half):
        assert found.tolist() == [p and rounded(Fraction(p), found.dtype) for p, _ in pairs]
