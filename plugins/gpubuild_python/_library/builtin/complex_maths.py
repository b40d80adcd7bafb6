"""`complex`, the functions of `cmath`, and what NumPy's functions do with complex numbers."""

from __future__ import annotations

import cmath
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gpubuild import ir

from ..._values import complex_prelude, complexes
from ..._values.captures import capture
from ..._values.emitter import Emitter
from ..._values.joins import pick
from ..._values.kinds import Complex, Refusal, Value
from ..._values.numbers import truth
from ..annotations import datatype
from ..comparisons import compare
from ..operators import binary, unary
from .maths import MATHS, Handler


def _complex(out: Emitter, real: Value = 0.0, imag: Value = None) -> Value:
    if isinstance(real, str) and imag is None:
        try:
            return capture(out, complex(real), "")
        except ValueError:
            raise Refusal(f"{real!r} is not a complex number") from None
    return complexes.made(out, *(complexes.parts(real) if imag is None else (real, imag)))


def _conversion(kind: type) -> Handler:
    def handler(out: Emitter, real: Value = 0.0, imag: Value = None, /) -> Value:
        wanted = datatype(out, kind)
        assert isinstance(wanted, ir.Complex)
        given = _complex(out, real) if isinstance(real, str) else real
        return complexes.converted(out, given if imag is None else Complex((real, imag)), wanted)

    return handler


def _inlined(routine: Callable[..., Any], reference: Any = None) -> Handler:
    """With `reference`, weak constants are left to Python, so that the result is one too."""

    def handler(out: Emitter, z: Value, /) -> Value:
        result = complexes.folded(reference, [z]) if reference else None
        return complexes.inlined(out, routine, z) if result is None else result

    return handler


def _of_parts(function: Any, symbol: str) -> Handler:
    """A test of both parts, which `symbol` joins."""
    return lambda out, z, /: binary(
        out, symbol, *(MATHS[function](out, part) for part in complexes.parts(z))
    )


def _each_part(function: Any) -> Handler:
    return lambda out, z, *rest, **named: Complex(
        tuple(MATHS[function](out, part, *rest, **named) for part in complexes.parts(z))
    )


def _log(out: Emitter, z: Value, base: Value = None, /) -> Value:
    if base is None:
        return _inlined(complex_prelude.log, cmath.log)(out, z)
    return complexes.inlined(out, complex_prelude.log_to_base, z, base)


def _angle(out: Emitter, z: Value, deg: Value = False) -> Value:
    angle = _phase(out, z)
    return pick(out, truth(out, deg), (angle, binary(out, "*", angle, 180 / math.pi)))


def _where(out: Emitter, condition: Value, x: Value, y: Value, /) -> Value:
    pairs = zip(complexes.parts(x), complexes.parts(y), strict=True)
    if not complexes.has_complex((x, y)):
        return MATHS[np.where](out, condition, x, y)
    return Complex(tuple(MATHS[np.where](out, condition, *pair) for pair in pairs))


def _or_real(function: Any, of_complex: Handler) -> Handler:
    """One of NumPy's functions, which keeps real numbers real."""

    @functools.wraps(MATHS[function])
    def handler(out: Emitter, *arguments: Value, **keywords: Value) -> Value:
        is_complex = complexes.has_complex((*arguments, *keywords.values()))
        return (of_complex if is_complex else MATHS[function])(out, *arguments, **keywords)

    return handler


_abs = _inlined(complex_prelude.absolute, abs)
_phase = _inlined(complex_prelude.phase, cmath.phase)
_IN_BOTH = "sqrt exp log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
_BOTH: dict[str, Handler] = {
    **{
        name: _inlined(getattr(complex_prelude, name), getattr(cmath, name))
        for name in _IN_BOTH.split()
    },
    "log": _log,
    "isnan": _of_parts(np.isnan, "|"),
    "isinf": _of_parts(np.isinf, "|"),
    "isfinite": _of_parts(np.isfinite, "&"),
}
_CMATH: dict[str, Handler] = {
    "phase": _phase,
    "polar": lambda out, z, /: (_abs(out, z), _phase(out, z)),
    "rect": lambda out, r, phi, /: _inlined(
        complex_prelude.rect, lambda z: cmath.rect(z.real, z.imag)
    )(out, Complex((r, phi))),
    "isclose": lambda out, a, b, *, rel_tol=1e-9, abs_tol=0.0: complexes.inlined(
        out, complex_prelude.isclose, a, b, rel_tol, abs_tol
    ),
}
_NUMPY: dict[str, Handler] = {
    **{
        name: _inlined(getattr(complex_prelude, name))
        for name in ("exp2", "expm1", "log2", "log1p", "sign", "sinc")
    },
    **{name: _each_part(getattr(np, name)) for name in ("rint", "round", "around")},
    "absolute": _abs,
    "conjugate": complexes.conjugate,
    "reciprocal": lambda out, z, /: binary(out, "/", 1, z),
    "float_power": lambda out, z, w, /: binary(out, "**", complexes.converted(out, z, ir.C128), w),
    "isclose": lambda out, a, b, rtol=1e-5, atol=1e-8: complexes.inlined(
        out, complex_prelude.numpy_isclose, a, b, rtol, atol
    ),
    "where": _where,
}
OF_ELEMENTS: dict[Any, Handler] = {
    np.angle: _angle,
    np.isreal: lambda out, z, /: compare(out, "==", complexes.parts(z)[1], 0),
    np.iscomplex: lambda out, z, /: unary(out, "not", OF_ELEMENTS[np.isreal](out, z)),
}
"""Those of NumPy's functions that are no ufuncs, yet work on each element."""

COMPLEX_MATHS: dict[Any, Handler] = {
    **{getattr(cmath, name): handler for name, handler in (_BOTH | _CMATH).items()},
    **{
        getattr(np, name): _or_real(getattr(np, name), handler)
        for name, handler in (_BOTH | _NUMPY).items()
    },
    **{function: _or_real(function, _abs) for function in (abs, operator.abs)},
    **{kind: _conversion(kind) for kind in (np.complex64, np.complex128)},
    **OF_ELEMENTS,
    complex: _complex,
}
