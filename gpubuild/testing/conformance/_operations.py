"""Every pure operation and conversion, at the edges of every type."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import pytest

from gpubuild import ir
from gpubuild.testing import from_ir

from ._support import HERE, NATIVE, NDArray, assert_all, assert_same, case, edge_values, tests_in

_Formula = Callable[..., ir.Value]


def _evaluate(formulas: Sequence[_Formula], *inputs: NDArray) -> list[NDArray]:
    """Each formula's value at each element of the inputs, from one exact kernel."""
    b = ir.Builder(HERE)
    scalars = [ir.Scalar.of(values.dtype) or ir.BOOL for values in inputs]
    parameters = [ir.array_parameter(f"in{k}", scalar) for k, scalar in enumerate(scalars)]
    i = b.global_idx("x")
    outputs = []
    with b.when(b.apply("lt", i, parameters[0].slots[1])):
        operands = [b.load(ir.Address(parameter.slots[0], i)) for parameter in parameters]
        results = [formula(b, *operands) for formula in formulas]
        # One array for each type of result, since some devices bind few buffers.
        for scalar in dict.fromkeys(map(ir.scalar_type, results)):
            rows = [k for k, result in enumerate(results) if result.type is scalar]
            parameters.append(table := ir.array_parameter(f"out_{scalar}", scalar, 2))
            for row, k in enumerate(rows):
                b.store(b.element(ir.View.of(table), [ir.const(ir.I32, row), i]), results[k])
            outputs.append((rows, np.ones((len(rows), len(inputs[0])), scalar.dtype)))
    kernel = from_ir(ir.Kernel("formulas", tuple(parameters), b.finish(), HERE, exact=True))
    kernel.over(len(inputs[0]))(*inputs, *(values for _, values in outputs))
    found = {k: row for rows, values in outputs for k, row in zip(rows, values, strict=True)}
    return [found[k] for k in range(len(formulas))]


def _applying(name: str, right: float | None = None) -> _Formula:
    arity = len(ir.OPERATIONS[name].operands)
    if right is not None:
        return lambda b, x, *_: b.apply(name, x, right)
    return lambda b, *operands: b.apply(name, *operands[:arity])


def _pairs(scalar: ir.Scalar) -> tuple[NDArray, NDArray]:
    values = edge_values(scalar)
    return np.repeat(values, len(values)), np.tile(values, len(values))


def _truncated(x: int, y: int) -> int:
    return math.trunc(Fraction(x, y)) if y else 0


_COMPARISONS: dict[str, Callable[..., Any]] = {
    "eq": lambda x, y: x == y,
    "ne": lambda x, y: x != y,
    "lt": lambda x, y: x < y,
    "le": lambda x, y: x <= y,
    "gt": lambda x, y: x > y,
    "ge": lambda x, y: x >= y,
}


def _integer_answers(bits: int) -> dict[str, Callable[[int, int], int]]:
    def digits(x: int) -> str:
        return format(x % 2**bits, f"0{bits}b")

    return _COMPARISONS | {
        "add": lambda x, y: x + y,
        "sub": lambda x, y: x - y,
        "mul": lambda x, y: x * y,
        "neg": lambda x, _: -x,
        "abs": lambda x, _: abs(x),
        "quot": _truncated,
        "rem": lambda x, y: x - y * _truncated(x, y) if y else 0,
        "mul_high": lambda x, y: x * y // 2**bits,
        "min": min,
        "max": max,
        "and": lambda x, y: x & y,
        "or": lambda x, y: x | y,
        "xor": lambda x, y: x ^ y,
        "not": lambda x, _: ~x,
        "shl": lambda x, y: x * 2 ** (y % bits),
        "shr": lambda x, y: x // 2 ** (y % bits),
        "popcount": lambda x, _: digits(x).count("1"),
        "clz": lambda x, _: bits - len(digits(x).lstrip("0")),
        "ctz": lambda x, _: bits - len(digits(x).rstrip("0")),
        "reverse_bits": lambda x, _: int(digits(x)[::-1], 2),
    }


def _wrapped(values: Sequence[int], dtype: np.dtype[Any]) -> NDArray:
    return np.array([value % 2**64 for value in values], np.uint64).astype(dtype)


def _assert_folds(name: str, found: NDArray, *inputs: NDArray) -> None:
    """A constant must be what the same operation gives at run time."""
    scalar, result = (ir.Scalar.of(array.dtype) or ir.BOOL for array in (inputs[0], found))
    inputs = inputs[: len(ir.OPERATIONS[name].operands)]
    rows = zip(*(values.tolist() for values in inputs), strict=True)
    folded = [ir.fold(name, [ir.const(scalar, x) for x in row], result) for row in rows]
    values = [found[k] if constant is None else constant.value for k, constant in enumerate(folded)]
    assert_same(np.array(values, found.dtype), found, f"the constant {name}", *inputs)


@pytest.mark.parametrize("scalar", [ir.I32, ir.U32, ir.I64, ir.U64], ids=str)
@case
def test_integer_operations(scalar: ir.Scalar) -> None:
    x, y = _pairs(scalar)
    answers = _integer_answers(scalar.bits)
    names: list[tuple[str, int | None]] = [
        (name, None) for name in answers if scalar in ir.OPERATIONS[name].types
    ]
    names += itertools.product(["quot", "rem", "shl", "shr", "mul"], [0, 1, 7, 32, -1])
    results = _evaluate([_applying(*each) for each in names], x, y)
    for (name, right), found in zip(names, results, strict=True):
        other = y if right is None else _wrapped([right] * len(x), x.dtype)
        wanted = _wrapped(list(map(answers[name], x.tolist(), other.tolist())), found.dtype)
        assert_same(found, wanted, name, x, other)
        if right is None:
            _assert_folds(name, found, x, y)


@pytest.mark.parametrize("scalar", [ir.I32, ir.I64], ids=str)
@case
def test_a_wrapped_result_keeps_its_sign(scalar: ir.Scalar) -> None:
    """Compilers of C assume that nothing wraps, and then fold the operation that follows."""
    x, y = _pairs(scalar)
    answers = _integer_answers(scalar.bits)
    firsts = {"abs": 0, "neg": 0, "mul": 0, "add": 1}  # Which input is the second operand.
    seconds = [("quot", None), ("rem", None), ("rem", 7), ("lt", 0), ("max", 0), ("shr", 3)]
    chains = list(itertools.product(firsts, seconds))

    def chained(first: str, second: _Formula, b: ir.Builder, *inputs: ir.Value) -> ir.Value:
        return second(b, _applying(first)(b, inputs[0], inputs[firsts[first]]), inputs[1])

    formulas = [functools.partial(chained, first, _applying(*second)) for first, second in chains]
    for (first, (second, right)), found in zip(chains, _evaluate(formulas, x, y), strict=True):
        partner = (x, y)[firsts[first]]
        middle = _wrapped(list(map(answers[first], x.tolist(), partner.tolist())), x.dtype)
        other = y.tolist() if right is None else [right] * len(x)
        wanted = _wrapped(list(map(answers[second], middle.tolist(), other)), found.dtype)
        assert_same(found, wanted, f"{second} {'' if right is None else right} of {first}", x, y)


@case
def test_truth_operations() -> None:
    x, y = _pairs(ir.BOOL)
    answers = {"and": x & y, "or": x | y, "xor": x ^ y, "not": ~x, "eq": x == y, "ne": x != y}
    # Any byte but zero is true.
    loose = (x.astype(np.uint8) * 6).view(np.bool_)
    results = _evaluate([*map(_applying, answers)], loose, y)
    for (name, wanted), found in zip(answers.items(), results, strict=True):
        assert_same(found.view(np.uint8), wanted.view(np.uint8), name, x, y)
        _assert_folds(name, found, x, y)


@pytest.mark.parametrize("scalar", [ir.F32, ir.F64], ids=str)
@case
def test_float_operations(scalar: ir.Scalar) -> None:
    x, y = _pairs(scalar)
    noise = np.random.default_rng(0).uniform(-9, 9, (2, 500)).astype(scalar.dtype)
    x, y = np.concatenate([x, noise[0]]), np.concatenate([y, noise[1]])
    with np.errstate(all="ignore"):
        answers = {name: answer(x, y) for name, answer in _COMPARISONS.items()}
        answers |= {"add": x + y, "sub": x - y, "mul": x * y, "div": x / y, "neg": -x}
        answers |= {n: getattr(np, n)(x) for n in ("abs", "sqrt", "floor", "ceil", "trunc", "rint")}
        answers |= {"copysign": np.copysign(x, y), "min": np.fmin(x, y), "max": np.fmax(x, y)}
        unfused = x * y - x

    def multiply_add(b: ir.Builder, p: ir.Value, q: ir.Value) -> ir.Value:
        return b.apply("sub", b.apply("mul", p, q), p)

    def rounding_error(b: ir.Builder, p: ir.Value, q: ir.Value) -> ir.Value:
        return b.apply("fma", p, q, b.apply("neg", b.apply("mul", p, q)))

    *results, plain, error = _evaluate(
        [*map(_applying, answers), multiply_add, rounding_error], x, y
    )
    for (name, wanted), found in zip(answers.items(), results, strict=True):
        if name in ("min", "max"):
            found, wanted = found + 0, wanted + 0  # The sign of a zero is not specified.
        else:
            _assert_folds(name, found, x, y)
        assert_same(found, wanted, name, x, y)
    assert_same(plain, unfused, "x * y - x", x, y)
    exact = [Fraction(float(p)) * Fraction(float(q)) - Fraction(float(p * q)) for p, q in noise.T]
    assert_same(error[-500:], np.array(exact, scalar.dtype), "the error of a product", *noise)


def _converted(values: NDArray, target: ir.Scalar) -> NDArray:
    if values.dtype.kind == "f" and target.is_integer:
        clamped = [min(max(x, target.minimum), target.maximum) for x in values.tolist()]
        return np.array([0 if math.isnan(x) else int(x) for x in clamped], target.dtype)
    with np.errstate(over="ignore"):
        return values.astype(target.dtype)


@pytest.mark.parametrize(
    "scalars",
    [
        pytest.param([ir.BOOL, ir.I32, ir.U32, ir.F32], id="32-bit"),
        pytest.param([ir.I8, ir.U8, ir.I16, ir.U16, ir.I32, ir.F32], id="narrow"),
        pytest.param([s for s in NATIVE if s is not ir.F16], id="wide"),
        pytest.param(NATIVE, id="f16"),
    ],
)
@case
def test_conversions(scalars: list[ir.Scalar]) -> None:
    def converting(name: str, target: ir.Scalar, b: ir.Builder, x: ir.Value) -> ir.Value:
        return b.apply(name, x, result=target)

    inputs = [np.resize(edge_values(scalar), 64) for scalar in scalars]
    for source, x in zip(scalars, inputs, strict=True):
        alike = [s for s in scalars if s.bits == source.bits and ir.BOOL not in (s, source)]
        wanted = [("convert", t, _converted(x, t)) for t in scalars]
        wanted += [("bitcast", t, x.view(t.dtype)) for t in alike]
        if ir.F16 in scalars and source is not ir.F16:
            wanted = [each for each in wanted if each[1] is ir.F16]
        formulas = [functools.partial(converting, name, target) for name, target, _ in wanted]
        for (name, target, answer), found in zip(wanted, _evaluate(formulas, x), strict=True):
            assert_same(found, answer, f"{name} from {source} to {target}", x)
            _assert_folds(name, found, x)


def _from_math(function: Callable[[float], float], special: dict[float, float]) -> Any:
    def answer(x: float) -> float:
        try:
            return special[x] if x in special else function(x)
        except OverflowError:
            return math.copysign(math.inf, x if function is math.gamma else 1)
        except ValueError:
            if function is math.lgamma:
                return math.inf
            return math.copysign(math.inf, x) if x == 0 else math.nan

    return np.vectorize(answer, [float])


_MATHS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(np, name)
        for name, operation in ir.OPERATIONS.items()
        if operation.capability is ir.Capability.MATHS and hasattr(np, name)
    },
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": _from_math(math.erf, {}),
    "erfc": _from_math(math.erfc, {}),
    "tgamma": _from_math(math.gamma, {}),
    "lgamma": _from_math(math.lgamma, {}),
}


@pytest.mark.parametrize("scalar", [ir.F32, ir.F64], ids=str)
@case
def test_maths_functions(scalar: ir.Scalar) -> None:
    """Within the 16 ulps that OpenCL allows its worst functions, with C's special values."""
    special = np.array([0, 0.5, 1, 2, 3, 1e-30, 1e30, math.inf], scalar.dtype)
    special = np.concatenate([special, -special, np.array([math.nan], scalar.dtype)])
    noise = np.random.default_rng(0).uniform(-1, 1, (2, 600)) * np.repeat([1, 5, 25], 200)
    x = np.concatenate([np.repeat(special, len(special)), noise[0].astype(scalar.dtype)])
    y = np.concatenate([np.tile(special, len(special)), noise[1].astype(scalar.dtype)])
    limits = np.finfo(scalar.dtype)
    for name, found in zip(_MATHS, _evaluate([*map(_applying, _MATHS)], x, y), strict=True):
        inputs = (x, y)[: len(ir.OPERATIONS[name].operands)]
        with np.errstate(all="ignore"):
            wanted = _MATHS[name](*(v.astype(np.float64) for v in inputs)).astype(scalar.dtype)
            # lgamma has zeros among the negative numbers, where only an absolute bound holds.
            scale = np.maximum(abs(wanted), 16 if name == "lgamma" else limits.tiny)
            close = abs(found - wanted) <= (0 if name == "fmod" else 16) * limits.eps * scale
        good = np.where(np.isfinite(wanted), close, found == wanted)
        assert_all(good | np.isnan(found) & np.isnan(wanted), found, wanted, name, *inputs)


__all__ = tests_in(globals())
