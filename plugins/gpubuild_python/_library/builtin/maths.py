"""The functions of `math`, NumPy's scalar ufuncs, and the built-in functions of numbers."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import gpubuild as gb
from gpubuild import ir

from ..._values import integers, prelude
from ..._values.conversions import convert, to_int
from ..._values.emitter import Emitter
from ..._values.joins import pick
from ..._values.kinds import Array, Number, Refusal, Value
from ..._values.numbers import (
    Numeric,
    arithmetic_kind,
    cast,
    float_kind,
    float_operation,
    integer,
    keep_width,
    kind_of,
    known,
    meeting,
    numeric,
    operands,
    outcome,
    own_value,
    stored_type,
    truth,
    typed,
    widen,
    wrap,
)
from ..comparisons import compare, extreme
from ..operators import binary, fold, on_integers, power, require_bits, unary
from ..series import all_items

Handler = Callable[..., Value]


def _is_float(out: Emitter, *values: Value) -> bool:
    return any([kind_of(out, numeric(value)).type.is_float for value in values])  # noqa: C419


def _on_floats(implementation: str | Handler, *arguments: Value, out: Emitter) -> Value:
    """An operation of the IR or a function of the library, in its arguments' float type."""
    numbers = [*map(numeric, arguments)]
    if isinstance(implementation, str):
        return float_operation(out, numbers, functools.partial(out.apply, implementation))
    kind = float_kind(out, numbers)

    def finish(result: Value) -> Value:
        if isinstance(result, tuple):
            return tuple(map(finish, result))
        if not _is_float(out, result):
            return result
        return outcome(out, own_value(out, result), kind, numbers)

    return finish(out.inline(implementation, *map(wrap, operands(out, numbers, kind))))


def _float_function(implementation: str | Handler, count: int = 1) -> Handler:
    return {
        1: lambda out, x, /: _on_floats(implementation, x, out=out),
        2: lambda out, x, y, /: _on_floats(implementation, x, y, out=out),
        3: lambda out, a, b, c: _on_floats(implementation, a, b, c, out=out),
    }[count]  # type: ignore[return-value]


def _on_integers(function: Handler, *arguments: Value, out: Emitter) -> Value:
    numbers = [integer(out, argument, "the argument") for argument in arguments]

    def compute(*ready: ir.Value) -> ir.Value:
        return cast(out, out.inline(function, *map(wrap, ready)), ir.scalar_type(ready[0]))

    return on_integers(out, "", numbers, arithmetic_kind(out, numbers), compute)


def _on_numbers(function: Handler, *arguments: Value, out: Emitter) -> Value:
    return (_on_floats if _is_float(out, *arguments) else _on_integers)(
        function, *arguments, out=out
    )


def _rounding(name: str, to_integer: bool) -> Handler:
    def handler(out: Emitter, x: Value, /) -> Value:
        if not _is_float(out, x):
            return unary(out, "+", x)
        whole = _on_floats(name, x, out=out)
        return to_int(out, whole) if to_integer else whole

    return handler


def _round(out: Emitter, number: Value, ndigits: Value = None) -> Value:
    if ndigits is None:
        return _rounding("rint", True)(out, number)
    digits = known(integer(out, ndigits, "the number of digits"))
    if digits is None:
        raise Refusal("the number of digits must be a constant", "Scale the number yourself.")
    if digits >= 0 and not _is_float(out, number):
        return number
    require_bits(abs(digits) * math.log2(10))
    if not _is_float(out, number):
        return _on_integers(prelude.round_integer, number, 10**-digits, out=out)
    function = prelude.round_to if digits >= 0 else prelude.round_to_multiple
    return _on_floats(function, number, 10 ** abs(digits), out=out)


def _abs(out: Emitter, x: Value, /) -> Value:
    if _is_float(out, x):
        return _on_floats("abs", x, out=out)
    kind = arithmetic_kind(out, numbers := [numeric(x)])
    return on_integers(out, "", numbers, kind, functools.partial(integers.absolute, out))


def _log(out: Emitter, x: Value, base: Value = None, /) -> Value:
    if base is None:
        return _on_floats("log", x, out=out)
    if known(base) in (2, 10) and not isinstance(base, Number):
        return _on_floats(f"log{int(base)}", x, out=out)
    numbers = numeric(x), numeric(base)
    kind = float_kind(out, numbers)
    logs = [out.apply("log", value) for value in operands(out, numbers, kind)]
    return outcome(out, out.apply("div", *logs), kind)


def _pow(out: Emitter, base: Value, exp: Value, mod: Value = None) -> Value:
    if mod is None:
        return binary(out, "**", base, exp)
    numbers = [integer(out, value, "an argument of `pow`") for value in (base, exp, mod)]
    modulus = own_value(out, numbers[2])
    if max(map(abs, out.bounds(modulus))) > 2**32:
        raise Refusal("the modulus of `pow` must have at most 32 bits in a kernel")
    return _on_integers(prelude.modular_power, *numbers, out=out)


def _hypot(out: Emitter, *coordinates: Value) -> Value:
    if len(coordinates) < 2:
        return _on_floats("abs", *coordinates or (0.0,), out=out)
    kind = float_kind(out, numbers := [*map(numeric, coordinates)])
    ready = operands(out, numbers, kind)
    return outcome(out, functools.reduce(lambda a, b: out.apply("hypot", a, b), ready), kind)


def _dist(out: Emitter, p: Value, q: Value, /) -> Value:
    first, second = all_items(out, p), all_items(out, q)
    if first is None or second is None:
        return out.inline(prelude.distance, p, q)
    if len(first) != len(second):
        raise Refusal("`dist` needs two tuples of one length")
    return _hypot(out, *(binary(out, "-", a, b) for a, b in zip(first, second, strict=True)))


def _classify(test: Callable[[Emitter, ir.Value], ir.Value], of_integer: bool) -> Handler:
    def handler(out: Emitter, x: Value, /) -> Value:
        if not _is_float(out, x):
            return of_integer
        return wrap(test(out, *operands(out, [numeric(x)], kind_of(out, numeric(x)))))

    return handler


def _signbit(out: Emitter, x: Value, /) -> Value:
    return compare(out, "<", _on_floats("copysign", 1.0, x, out=out) if _is_float(out, x) else x, 0)


def _same_float(function: Handler, *arguments: Value, out: Emitter) -> Value:
    """A function that depends on its arguments' own precision, even if that is f16."""
    kind = float_kind(out, numbers := [*map(numeric, arguments)])
    narrow = stored_type(number for number in numbers if isinstance(number, Number))
    scalar = narrow if narrow and narrow.is_float else kind.type
    result = out.inline(function, *(widen(out, cast(out, number, scalar)) for number in numbers))
    value = cast(out, result, scalar)
    return widen(out, value) if scalar.is_narrow else typed(value, kind)


def _ldexp(out: Emitter, x: Value, i: Value, /) -> Value:
    kind, exponent = float_kind(out, [numeric(x)]), integer(out, i, "the exponent")
    (ready,) = operands(out, [numeric(x)], kind)
    if kind_of(out, exponent).type in (ir.U32, ir.U64):
        exponent = convert(out, extreme(out, "min", exponent, 1 << 20), ir.I32)
    return outcome(out, out.inline(prelude.ldexp, wrap(ready), exponent).value, kind)


def _isclose(
    out: Emitter, a: Value, b: Value, *, rel_tol: Value = 1e-9, abs_tol: Value = 0.0
) -> Value:
    return _on_floats(prelude.isclose, a, b, rel_tol, abs_tol, out=out)


def _folded(function: Handler, identity: int) -> Handler:
    return lambda out, *values: functools.reduce(
        lambda a, b: _on_integers(function, a, b, out=out), values, identity
    )


def _propagating(name: str, function: Handler) -> Handler:
    return lambda out, a, b, /: (
        _on_floats(function, a, b, out=out) if _is_float(out, a, b) else extreme(out, name, a, b)
    )


def _ignoring_nan(name: str) -> Handler:
    return lambda out, a, b, /: (
        _on_floats(name, a, b, out=out) if _is_float(out, a, b) else extreme(out, name, a, b)
    )


def _fmod(out: Emitter, a: Value, b: Value, /) -> Value:
    if _is_float(out, a, b):
        return _on_floats("fmod", a, b, out=out)
    kind = arithmetic_kind(out, numbers := [numeric(a), numeric(b)])
    integers.check_divisor(out, "%", *(ready := operands(out, numbers, kind)))
    return outcome(out, out.apply("rem", *ready), kind, numbers)


def _where(out: Emitter, condition: Value, x: Value, y: Value, /) -> Value:
    if isinstance(condition, Array) or isinstance(x, Array | np.ndarray) != isinstance(
        y, Array | np.ndarray
    ):
        numeric(condition), numeric(x), numeric(y)
    chosen = truth(out, condition)
    if isinstance(chosen, ir.Const):
        pair = numeric(x), numeric(y)
        kind = meeting(out, pair)
        picked = pair[not chosen.value]
        return (
            picked
            if kind_of(out, picked) == kind
            else typed(cast(out, picked, kind.type), kind, [picked])
        )
    return pick(out, chosen, (y, x))


_minimum = _propagating("min", prelude.minimum)
_maximum = _propagating("max", prelude.maximum)


def _clip(
    out: Emitter,
    a: Value,
    a_min: Value = None,
    a_max: Value = None,
    *,
    min: Value = None,
    max: Value = None,
) -> Value:
    for bound, limit in ((a_min, _maximum), (min, _maximum), (a_max, _minimum), (max, _minimum)):
        a = a if bound is None else limit(out, a, bound)
    return a


def _binary(symbol: str) -> Handler:
    return lambda out, a, b, /: binary(out, symbol, a, b)


def _comparison(symbol: str) -> Handler:
    return lambda out, a, b, /: compare(out, symbol, a, b)


def _unary(symbol: str) -> Handler:
    return lambda out, a, /: unary(out, symbol, a)


def _logical(name: str) -> Handler:
    return lambda out, a, b, /: wrap(out.apply(name, truth(out, a), truth(out, b)))


def _scaling(factor: float) -> Handler:
    return lambda out, x, /: binary(out, "*", x, factor)


def _divmod(out: Emitter, a: Value, b: Value, /) -> Value:
    return binary(out, "//", a, b), binary(out, "%", a, b)


def _float_power(out: Emitter, x: Value, y: Value, /) -> Value:
    return power(out, numeric(x), numeric(y), as_float=True)


def _perm(out: Emitter, n: Value, k: Value = None, /) -> Value:
    return _on_integers(prelude.perm, n, n if k is None else k, out=out)


def _reciprocal(out: Emitter, x: Value, /) -> Value:
    return (
        binary(out, "/", 1, x)
        if _is_float(out, x)
        else binary(out, "*", x, compare(out, "==", _abs(out, x), 1))
    )


_SAME_NAME = "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh"
_BOTH: dict[str, Handler] = {
    **{name: _float_function(name) for name in _SAME_NAME.split()},
    **{name: _float_function(name) for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    "atan2": _float_function("atan2", 2),
    "copysign": _float_function("copysign", 2),
    "fabs": _float_function("abs"),
    "frexp": _float_function(prelude.frexp),
    "modf": _float_function(prelude.modf),
    "ldexp": _ldexp,
    "log": _log,
    "hypot": _hypot,
    "nextafter": lambda out, x, y, /: _same_float(prelude.nextafter, x, y, out=out),
    "degrees": _scaling(180 / math.pi),
    "radians": _scaling(math.pi / 180),
    "isnan": _classify(lambda out, x: out.apply("ne", x, x), False),
    "isinf": _classify(lambda out, x: out.apply("eq", out.apply("abs", x), math.inf), False),
    "isfinite": _classify(lambda out, x: out.apply("lt", out.apply("abs", x), math.inf), True),
    "gcd": _folded(prelude.gcd, 0),
    "lcm": _folded(prelude.lcm, 1),
}
_MATH: dict[str, Handler] = {
    **{name: _rounding(name, True) for name in ("floor", "ceil", "trunc")},
    "erf": _float_function("erf"),
    "erfc": _float_function("erfc"),
    "gamma": _float_function("tgamma"),
    "lgamma": _float_function("lgamma"),
    "fma": _float_function("fma", 3),
    "fmod": _float_function("fmod", 2),
    "remainder": _float_function(prelude.remainder, 2),
    "pow": _float_power,
    "dist": _dist,
    "isclose": _isclose,
    "ulp": lambda out, x, /: _same_float(prelude.ulp, x, out=out),
    "isqrt": lambda out, n, /: _on_integers(prelude.isqrt, n, out=out),
    "factorial": lambda out, n, /: _perm(out, n),
    "perm": _perm,
    "comb": lambda out, n, k, /: _on_integers(prelude.comb, n, k, out=out),
}
_SYMBOLS = {
    "+": (np.add, operator.add),
    "-": (np.subtract, operator.sub),
    "*": (np.multiply, operator.mul),
    "/": (np.divide, operator.truediv),
    "//": (np.floor_divide, operator.floordiv),
    "%": (np.remainder, operator.mod),
    "**": (np.power, operator.pow),
    "<<": (np.left_shift, operator.lshift),
    ">>": (np.right_shift, operator.rshift),
    "&": (np.bitwise_and, operator.and_),
    "|": (np.bitwise_or, operator.or_),
    "^": (np.bitwise_xor, operator.xor),
}
_COMPARISONS = {
    "<": (np.less, operator.lt),
    "<=": (np.less_equal, operator.le),
    ">": (np.greater, operator.gt),
    ">=": (np.greater_equal, operator.ge),
    "==": (np.equal, operator.eq),
    "!=": (np.not_equal, operator.ne),
}
_UNARY = {
    "-": (np.negative, operator.neg),
    "+": (np.positive, np.conjugate, operator.pos),
    "~": (np.invert, operator.invert),
    "not": (np.logical_not, operator.not_),
}
_NUMPY: dict[str, Handler] = {
    **{name: _rounding(name, False) for name in ("floor", "ceil", "trunc")},
    **{f"logical_{name}": _logical(name) for name in ("and", "or", "xor")},
    "rint": _float_function("rint"),
    "round": lambda out, a, decimals=0: _round(out, a, decimals),
    "around": lambda out, a, decimals=0: _round(out, a, decimals),
    "isclose": lambda out, a, b, rtol=1e-5, atol=1e-8: _on_floats(
        prelude.numpy_isclose, a, b, rtol, atol, out=out
    ),
    "sinc": _float_function(prelude.sinc),
    "absolute": _abs,
    "minimum": _minimum,
    "maximum": _maximum,
    "fmin": _ignoring_nan("min"),
    "fmax": _ignoring_nan("max"),
    "clip": _clip,
    "where": _where,
    "fmod": _fmod,
    "divmod": _divmod,
    "float_power": lambda out, x, y, /: _float_power(out, convert(out, numeric(x), ir.F64), y),
    "square": lambda out, x, /: binary(out, "*", x, x),
    "reciprocal": _reciprocal,
    "sign": lambda out, x, /: _on_numbers(prelude.sign, x, out=out),
    "signbit": _signbit,
    "spacing": lambda out, x, /: _same_float(prelude.spacing, x, out=out),
    "heaviside": _float_function(prelude.heaviside, 2),
    "logaddexp": _float_function(prelude.logaddexp, 2),
    "logaddexp2": _float_function(prelude.logaddexp2, 2),
    "deg2rad": _BOTH["radians"],
    "rad2deg": _BOTH["degrees"],
    "bitwise_count": lambda out, x, /: count_bits("popcount", out, _abs(out, x)),
}


def count_bits(name: str, out: Emitter, value: Value) -> Numeric:
    """`popcount` or `clz`."""
    keep_width(out, number := integer(out, value, "the argument"))
    kind = arithmetic_kind(out, [number])
    bits = cast(out, number, kind.type)
    low, high = out.bounds(bits)
    if kind.is_long and out.integer is ir.I32 and 0 <= low <= high <= ir.U32.maximum:
        bits = out.convert(bits, ir.U32)  # It is `int` of a u32.
    count = out.within(out.apply(name, bits), 0, ir.scalar_type(bits).bits)
    return wrap(out.convert(count, out.integer))


_LEAST_BITS: dict[Any, Callable[..., int]] = {
    math.factorial: lambda n: n,
    math.perm: lambda n, k=None: n if k is None else k * (k <= n),
    math.comb: lambda n, k: min(k, n - k),
    round: lambda n, digits=0: -digits,
}
"""The functions whose work can be huge, with about how many bits it takes at the least."""


def _folding(reference: Callable[..., Any], handler: Handler) -> Handler:
    """A handler that leaves weak constants to Python, so that the result is one too."""

    def bounded(*arguments: Value) -> Value:
        if reference in _LEAST_BITS and all(isinstance(a, int) for a in arguments):
            require_bits(_LEAST_BITS[reference](*arguments))
        return reference(*arguments)

    @functools.wraps(handler)
    def fold_first(out: Emitter, *arguments: Value, **keywords: Value) -> Value:
        result = None
        if not keywords and arguments and not any(isinstance(a, Number) for a in arguments):
            result = fold(bounded, arguments)
        return handler(out, *arguments, **keywords) if result is None else result

    return fold_first


def _numpy_reference(function: Callable[..., Any]) -> Callable[..., Any]:
    def reference(*arguments: Value) -> Any:
        kinds = set(map(type, arguments))
        if not kinds <= {int, float} or (kinds == {int} and function is np.square):
            raise TypeError  # The last would wrap at 64 bits.
        with np.errstate(all="ignore"):
            result = function(*arguments)
        return tuple(each.item() for each in result) if isinstance(result, tuple) else result.item()

    return reference


MATHS: dict[Any, Handler] = {
    **{
        getattr(math, name): _folding(getattr(math, name), handler)
        for name, handler in (_BOTH | _MATH).items()
        if hasattr(math, name)
    },
    **{
        getattr(np, name): _folding(_numpy_reference(getattr(np, name)), handler)
        for name, handler in (_BOTH | _NUMPY).items()
    },
    **{each: _binary(symbol) for symbol, pair in _SYMBOLS.items() for each in pair},
    **{each: _comparison(symbol) for symbol, pair in _COMPARISONS.items() for each in pair},
    **{each: _unary(symbol) for symbol, group in _UNARY.items() for each in group},
    abs: _folding(abs, _abs),
    operator.abs: _folding(abs, _abs),
    round: _folding(round, _round),
    pow: _pow,
    divmod: _divmod,
    gb.rsqrt: _folding(lambda x: 1 / math.sqrt(x), lambda out, x: _on_floats("rsqrt", x, out=out)),
    gb.fma: _float_function("fma", 3),
    gb.popcount: functools.partial(count_bits, "popcount"),
    gb.clz: functools.partial(count_bits, "clz"),
}
