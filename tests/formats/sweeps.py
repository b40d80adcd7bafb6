"""More cases than are worth writing down: every operation and number format, and long arrays."""

import itertools
import math

import numpy as np

from gpubuild_runtime._format import plan_arithmetic
from gpubuild_runtime._format.datatypes import Scalar

_INTEGERS = [f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64)]
_FLOATS = ["f16", "f32", "f64"]
_COMPARISONS = "eq ne lt le gt ge"
_REALS = [0.0, -0.0, 0.1, -2.5, 1e-5, 999.5, 65504.0, 1e16, 123456789.125, 2.0**63, 5e-324, 1e300]
_REALS += [math.inf, -math.inf, math.nan]
_ANY_FORMAT = [
    "",
    ">9",
    "*^11",
    "<4",
    "+",
    " ",
    "08",
    "=+9",
    ",",
    "_",
    "012,",
    ".0f",
    "#.0f",
    ".2f",
]
_ANY_FORMAT += ["z.1f", "10.3e", ".0E", "g", "#g", ".10g", ".1%", "+015,.1f", "F"]
_FORMATS = {
    int: ["d", "#x", "X", "#010b", "_b", "#o", "n"],
    float: [".3", ".0", ".17", "#", "12.1"],
}


def _edges(name):
    scalar = Scalar(name)
    if scalar.is_float:
        with np.errstate(over="ignore"):
            return [float(scalar.dtype.type(value)) for value in _REALS]
    if scalar is Scalar.BOOL:
        return [False, True]
    values = 0, 1, 7, 100, -1, -7, scalar.minimum, scalar.maximum, scalar.maximum // 3 + 2
    return sorted({value for value in values if scalar.minimum <= value})


def _steps(name):
    """Each is an operation, its type, its operands' registers and its result's type."""
    if name in _FLOATS:
        unary, binary = "neg abs floor ceil trunc", "add sub mul div"
    elif name == "bool":
        unary, binary = "not", "and or xor"
    else:
        unary = "neg abs not clz ctz popcount reverse_bits"
        binary = "add sub mul quot rem min max and or xor shl shr mul_high"
        yield "flat_index", name, (0, 1, 0), name
    yield from ((operation, name, (0,), name) for operation in unary.split())
    yield from ((operation, name, (0, 1), name) for operation in binary.split())
    yield from ((operation, "bool", (0, 1), "bool") for operation in _COMPARISONS.split())
    yield "select", name, (0, 1, 0), name
    for other in (*_INTEGERS, *_FLOATS, "bool"):
        if plan_arithmetic.supports("convert", Scalar(name), Scalar(other)):
            yield "convert", other, (0,), other


def operations():
    """The answers are `plan_arithmetic`'s, which is the statement of what the operations mean."""
    for name in (*_INTEGERS, *_FLOATS, "bool"):
        steps = [*_steps(name)]
        targets = range(6, 6 + len(steps))
        program = [["set", k, *step[:2], *step[2]] for k, step in zip(targets, steps, strict=True)]
        plan = {"returns": [step[3] for step in steps], "registers": [0] * len(steps)}
        plan["steps"] = [*program, ["return", *targets]]
        for pair in itertools.product(_edges(name), repeat=2):
            results = [
                [result, plan_arithmetic.find(operation, kind)(*(pair[k] for k in operands))]
                for operation, kind, operands, result in steps
            ]
            arguments = [[name, value] for value in pair]
            yield {"plan": plan, "arguments": arguments, "results": results}


def formats():
    """The answers are Python's, and NumPy's for a narrow float with no format."""
    for name, wide in (
        ("i64", "i64"),
        ("u64", "u64"),
        ("f64", "f64"),
        ("f32", "f32"),
        ("f16", "f32"),
    ):
        for value in _edges(name):
            specifications = _ANY_FORMAT + _FORMATS[type(value)]
            texts = [format(value, each) for each in specifications]
            texts[0] = str(Scalar(name).dtype.type(value))
            words = [[wide, value], ["u32", 0]][: 8 // Scalar(wide).size]
            message = {"types": [name, "u32"][: len(words)], "words": words}
            message["template"] = "|".join(f"{{0:{each}}}" for each in specifications)
            yield {"kernel": "say", "printed": "|".join(texts), **message}


def schedules():
    """Sizes at which real plans take their other steps. The answers are NumPy's."""
    x = np.arange(70_001) % 7 - 3
    arguments, results = [["i32", x], ["i32", 0 * x]], [["i32", x.sum()], ["c128", len(x) - 1j]]
    expected = {"results": results, "afterwards": {1: x.cumsum()}}
    yield {"kernel": "running", "arguments": arguments, **expected}
    for m, n, k in ((3, 2, 2000), (70, 65, 40)):
        a, b = x[: m * k].reshape(m, k), x[1 : 1 + k * n].reshape(k, n)
        yield {
            "kernel": "product",
            "arguments": [["f32", a], ["f32", b]],
            "results": [["f32", a @ b]],
        }


def cases():
    on_the_host = [case | {"device": "cpu", "once": True} for case in (*operations(), *formats())]
    return [*on_the_host, *schedules()]
