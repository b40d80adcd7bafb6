"""The maths library against mpmath, NumPy and CPython. The bounds are those of its page."""

import itertools
import math
import re
from pathlib import Path

import mpmath
import numpy as np
import pytest

import gpubuild_maths
from gpubuild import ir
from maths.accuracy import NAMES, arity, compute, worst_error

pytestmark = pytest.mark.usefixtures("cpu")
each_type = pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")], ids=str)
each_function = pytest.mark.parametrize("name", NAMES)

PAGE = (Path(__file__).parents[2] / "docs" / "maths.md").read_text(encoding="utf-8")
BOUNDS = {
    name: float(bound)
    for names, bound in re.findall(r"^\| (`.*`) \| ([\d.]+) \|", PAGE, re.MULTILINE)
    for name in re.findall(r"`(\w+)`", names)
}


def _gamma(x, logarithm):
    if x == 0:
        return math.inf if logarithm else math.copysign(math.inf, x)
    try:
        return (math.lgamma if logarithm else math.gamma)(x)
    except ValueError:
        return math.inf if logarithm else math.nan
    except OverflowError:
        return math.inf if logarithm else math.copysign(math.inf, x)


IN_C = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
    "tgamma": np.vectorize(lambda x: _gamma(x, logarithm=False)),
    "lgamma": np.vectorize(lambda x: _gamma(x, logarithm=True)),
    "pow": np.float_power,
}


@each_type
@each_function
@pytest.mark.long
def test_error_is_within_the_stated_bound(name, dtype):
    error, where = worst_error(name, dtype, 600)
    assert error <= BOUNDS[name], where


@each_type
@each_function
def test_special_values_are_those_of_c(name, dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, 2.5, 1 / info.eps + 1, info.max]
    values = [sign * size for size in (*sizes, np.inf, np.nan) for sign in (1.0, -1.0)]
    x, y = np.array(list(itertools.product(values, values)), dtype).T.copy()
    with np.errstate(all="ignore"):
        wide = (x.astype(float), y.astype(float))[: arity(name)]
        expected = (IN_C.get(name) or getattr(np, name))(*wide).astype(dtype)
    for exact in (False, True):
        found = compute(name, x, y, exact)
        np.testing.assert_allclose(found, expected, 64 * info.eps, info.smallest_subnormal)
        numbers = ~np.isnan(expected)
        np.testing.assert_array_equal(np.signbit(found[numbers]), np.signbit(expected[numbers]))


WHOLE = {
    "pow": [(b, e, b**e) for b in range(-12, 13) for e in range(7)],
    "log2": [(2.0**e, 0, e) for e in range(-149, 128)],
    "exp2": [(e, 0, 2.0**e) for e in range(-149, 128)],
    "log10": [(10**e, 0, e) for e in range(11)],
    "cbrt": [(n**3, 0, n) for n in range(-200, 200)],
    "tgamma": [(n + 1, 0, math.factorial(n)) for n in range(14)],
    "hypot": [(3, 4, 5), (5, 12, 13), (3 * 2.0**100, 4 * 2.0**100, 5 * 2.0**100)],
    "atan2": [(1, 1, math.pi / 4), (1, 0, math.pi / 2), (0, -1, math.pi)],
}


@each_type
@pytest.mark.parametrize("name", WHOLE)
def test_results_that_a_float_can_hold_are_exact(name, dtype):
    x, y, expected = np.array(WHOLE[name], dtype).T.copy()
    for exact in (False, True):
        np.testing.assert_array_equal(compute(name, x, y, exact), expected)


@pytest.mark.parametrize(
    "x", [np.float32(16367173 * 2.0**72), np.float64(6381956970095103 * 2.0**797)]
)
def test_the_float_that_is_nearest_a_multiple_of_half_pi(x):
    found = compute("cos", np.array([x]), np.array([x]), exact=False)[0]
    assert abs(found) < 1e-8
    assert found == pytest.approx(
        float(mpmath.cos(float(x))), rel=2 * float(np.finfo(x).eps), abs=0
    )


def _kernel(*calls):
    here, builder = ir.Location("k.py"), ir.Builder(ir.Location("k.py"))
    arrays = {scalar: ir.array_parameter(str(scalar), scalar) for scalar in (ir.F32, ir.F64)}
    for name, scalar in calls:
        address = ir.Address(arrays[scalar].slots[0], ir.const(ir.I32, 0))
        builder.store(address, builder.apply(name, *[builder.load(address)] * arity(name)))
    return ir.Kernel("k", tuple(arrays.values()), builder.finish(), here)


def _operations(kernel):
    return {(s.operation, s.result.type) for s in ir.walk(kernel.body) if isinstance(s, ir.Apply)}


def test_every_maths_operation_is_covered_and_f32_needs_nothing_wider():
    maths = {name for name, op in ir.OPERATIONS.items() if op.capability is ir.Capability.MATHS}
    assert maths == gpubuild_maths.FUNCTIONS == BOUNDS.keys()
    kernel = gpubuild_maths.expand(_kernel(*((name, ir.F32) for name in maths)))
    ir.verify(kernel)
    assert all(n not in {*maths, "fma"} and t.bits <= 32 for n, t in _operations(kernel))


def test_only_the_chosen_operations_and_types_are_replaced():
    calls = set(itertools.product(("exp", "sin"), (ir.F32, ir.F64)))
    kernel = gpubuild_maths.expand(_kernel(*calls), ["exp"], [ir.F64])
    assert _operations(kernel) & calls == calls - {("exp", ir.F64)}
