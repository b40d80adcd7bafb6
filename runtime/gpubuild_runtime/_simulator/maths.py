"""The functions of numbers. They keep their arguments' type, and raise no Python exception."""

from __future__ import annotations

import cmath
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._language import names, random
from . import numbers
from .numbers import COMPLEX, PARTS, as_kind, binary, common, is_float, number, numpy_value, to_int

_Function = Callable[..., Any]


def by_numpy(function: _Function, *arguments: Any, **options: Any) -> Any:
    """A NumPy function, in the type in which its arguments meet."""
    arguments = tuple(map(number, arguments))
    kind = common(each for each in arguments if each is not None)
    held: Any = np.int64 if issubclass(kind, int) else np.dtype(kind).type
    ready = (each if each is None else held(each) for each in arguments)
    return _typed(function(*ready, **options), kind, arguments)


def _by_python(function: _Function, *arguments: Any, **options: Any) -> Any:
    kind = common(arguments := tuple(map(number, arguments)))
    ready = [float(kind(each)) if is_float(kind(0)) else int(each) for each in arguments]
    try:
        return _typed(function(*ready, **options), kind, arguments)
    except (OverflowError, ValueError) as error:
        if function in _OF_INTEGERS:
            raise
        is_pole = function is math.lgamma or (function is math.gamma and ready == [0])
        is_infinite = is_pole or isinstance(error, OverflowError)
        sign = 1 if function is math.lgamma else ready[0]
        return _typed(math.copysign(math.inf, sign) if is_infinite else math.nan, kind, ())


def _typed(result: Any, kind: Any, sources: tuple[Any, ...]) -> Any:
    if isinstance(result, tuple):
        return tuple(_typed(each, kind, sources) for each in result)
    if isinstance(result, bool | np.bool_):
        return bool(result)
    if type(result) in PARTS:
        return COMPLEX.get(PARTS.get(kind, kind), complex)(result)
    kind = PARTS.get(kind, kind)
    if is_float(result):
        return (kind if is_float(kind(0)) else float)(result)
    return numbers.integer(result) if is_float(kind(0)) else as_kind(int(result), kind, sources)


def _on_floats(function: _Function) -> _Function:
    def compute(*arguments: Any) -> Any:
        kind = common((0.0, *map(number, arguments)))
        numbers.require_real(kind(0))
        return by_numpy(function, *(kind(number(each)) for each in arguments))

    return compute


def _on_complex(function: _Function) -> _Function:
    def compute(*arguments: Any, **options: Any) -> Any:
        kind = common((0j, *map(number, arguments)))
        return by_numpy(function, *(kind(number(each)) for each in arguments), **options)

    return compute


def _complex(real: Any = 0.0, imag: Any = None) -> Any:
    """It keeps the type of its arguments, as the functions of floats do."""
    if type(real) is str:
        return complex(real)
    given = [number(real)] if imag is None else [number(real), number(imag)]
    return common((0j, *given))(complex(*given))


def _complex_log(z: Any, base: Any = None, /) -> Any:
    if base is None:
        return _on_complex(np.log)(z)
    return _on_complex(lambda z, base: np.log(z) / np.log(base))(z, base)


def _rect(r: Any, phi: Any, /) -> Any:
    return _complex(*(binary("*", r, _on_floats(wave)(phi)) for wave in (np.cos, np.sin)))


def _conversion(kind: type) -> _Function:
    return lambda *given: numbers.convert(complex(*map(number, given)), kind)


def _in_own_type(function: _Function) -> _Function:
    """For functions that depend on their arguments' precision, even if that is f16."""

    def compute(x: Any, *others: Any) -> Any:
        kind = np.float16 if type(x) is np.float16 else common((0.0, x, *others))
        return kind(function(*map(kind, (x, *others))))

    return compute


def _rounding(function: _Function) -> _Function:
    return lambda x, /: to_int(by_numpy(function, x)) if is_float(x) else binary("+", 0, number(x))


def _round(value: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return _rounding(np.rint)(value)
    if is_float(value) or type(value) in PARTS:
        return by_numpy(np.round, value, decimals=int(ndigits))
    return _by_python(round, value, ndigits=int(ndigits))


def _log(x: Any, base: Any = None, /) -> Any:
    if base is None or base in (2, 10):
        return _on_floats({None: np.log, 2: np.log2, 10: np.log10}[base])(x)
    return _on_floats(lambda x, base: np.log(x) / np.log(base))(x, base)


def _hypot(*coordinates: Any) -> Any:
    return functools.reduce(_on_floats(np.hypot), coordinates, 0.0)


def _ldexp(x: Any, exponent: Any, /) -> Any:
    return _on_floats(lambda x: np.ldexp(x, min(max(int(exponent), -(2**20)), 2**20)))(x)


def _count_bits(function: _Function) -> _Function:
    return lambda value: numbers.integer(function(numpy_value(number(value))))


def _bitcast(value: Any, kind: Any) -> Any:
    wanted = names.dtype(kind)
    if type(value) is not numbers.Long and isinstance(value, numbers.Int):
        value = numpy_value(value)
    if isinstance(value, np.generic) and value.itemsize < wanted.itemsize:
        value = np.float32(value) if is_float(value) else np.int32(value)  # It has been widened.
    return names.bitcast(value, wanted.type)


def _random(function: _Function) -> _Function:
    def draw(seed: Any, index: Any, draw: Any = 0, *kind: Any, **named: Any) -> Any:
        return function(*(int(each) % 2**64 for each in (seed, index, draw)), *kind, **named)

    return draw


_OF_INTEGERS = (math.isqrt, math.factorial, math.perm, math.comb, math.gcd, math.lcm, round)
_LIKE_NUMPY = (
    "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan asinh "
    "acosh atanh atan2 copysign fabs fmod frexp modf pow degrees radians isnan isinf isfinite"
)
_IN_CMATH = (
    "sqrt exp log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh "
    "isnan isinf isfinite"
)

FUNCTIONS: dict[Any, _Function] = {
    **{getattr(math, name): _on_floats(getattr(np, name)) for name in _LIKE_NUMPY.split()},
    **{getattr(math, name): _rounding(getattr(np, name)) for name in ("floor", "ceil", "trunc")},
    **{
        each: functools.partial(_by_python, each)
        for each in (
            *_OF_INTEGERS,
            math.erf,
            math.erfc,
            math.gamma,
            math.lgamma,
            math.remainder,
            math.isclose,
        )
    },
    **{each: functools.partial(by_numpy, each) for each in (np.clip, np.isclose, np.sinc)},
    **dict.fromkeys((abs, operator.abs), functools.partial(by_numpy, np.absolute)),
    **dict.fromkeys((math.ldexp, np.ldexp), _ldexp),
    **dict.fromkeys((math.nextafter, np.nextafter), _in_own_type(np.nextafter)),
    **dict.fromkeys((names.fma, getattr(math, "fma", names.fma)), _on_floats(names.fma)),
    **dict.fromkeys((np.round, np.around), lambda a, decimals=0: _round(a, decimals)),
    **dict.fromkeys((divmod, np.divmod), lambda a, b, /: (binary("//", a, b), binary("%", a, b))),
    **{
        each: _random(each)
        for each in (random.random_bits, random.random_normal, random.random_uniform)
    },
    **{getattr(cmath, name): _on_complex(getattr(np, name)) for name in _IN_CMATH.split()},
    **{each: functools.partial(by_numpy, each) for each in (np.isreal, np.iscomplex)},
    **{kind: _conversion(kind) for kind in (np.complex64, np.complex128)},
    complex: _complex,
    cmath.log: _complex_log,
    cmath.phase: _on_complex(np.angle),
    cmath.polar: lambda z, /: (_on_complex(np.absolute)(z), _on_complex(np.angle)(z)),
    cmath.rect: _rect,
    cmath.isclose: _on_complex(cmath.isclose),
    np.angle: lambda z, deg=False: _on_complex(np.angle)(z, deg=deg),
    math.log: _log,
    math.hypot: _hypot,
    math.dist: lambda p, q, /: _hypot(*(binary("-", a, b) for a, b in zip(p, q, strict=True))),
    math.ulp: _in_own_type(lambda x: np.spacing(abs(x))),
    np.spacing: _in_own_type(np.spacing),
    np.square: lambda x, /: binary("*", x, x),
    np.float_power: lambda x, y, /: binary("**", common((x, np.float64(0)))(x), y),
    np.where: lambda test, x, y, /: as_kind(x if test else y, common((x, y))),
    round: _round,
    pow: lambda base, exp, mod=None: (
        binary("**", base, exp) if mod is None else _by_python(pow, base, exp, mod)
    ),
    int: lambda x=0, /: to_int(number(x)),
    float: lambda x=0.0, /: (
        float(x) if type(x) in (int, float, str) else numbers.convert(number(x), np.float64)
    ),
    names.rsqrt: _on_floats(lambda x: 1 / np.sqrt(x)),
    names.popcount: _count_bits(names.popcount),
    names.clz: _count_bits(names.clz),
    names.bitcast: _bitcast,
}

METHODS: dict[str, _Function] = {
    "astype": lambda value, kind: numbers.convert(value, names.dtype(kind).type),
    **dict.fromkeys(("conj", "conjugate"), functools.partial(by_numpy, np.conjugate)),
    "view": _bitcast,
    "bit_length": lambda value: numbers.integer(int(value).bit_length()),
    "bit_count": lambda value: numbers.integer(int(value).bit_count()),
    "is_integer": lambda value: float(value).is_integer(),
}
"""Those that every number has."""
