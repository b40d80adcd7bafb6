"""Calls of everything but helpers, and what to say about a function that a kernel cannot call."""

from __future__ import annotations

import enum
import functools
import inspect
import math
import sys
import typing
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

import gpubuild as gb
from gpubuild import ir
from gpubuild.plugin.python import Absent, is_library, is_record_class

from .._arrays.elementwise import assign
from .._arrays.functions import FUNCTIONS, SCIPY
from .._arrays.indexing import combined
from .._library.annotations import datatype
from .._library.attributes import suggestion
from .._library.builtin.complex_maths import OF_ELEMENTS
from .._library.builtin.intrinsics import INTRINSICS
from .._library.functions import OWN_MODULES, Function
from .._library.records import construct
from .._library.series import forall, make_range
from .._values.captures import capture, scalar_of
from .._values.complexes import real_or_complex
from .._values.conversions import convert, to_int
from .._values.emitter import Emitter
from .._values.enums import as_member
from .._values.kinds import (
    Intrinsic,
    Method,
    Refusal,
    Selection,
    Value,
    describe,
    is_array,
    plural,
    usable,
)
from .._values.methods import class_member, special_method
from .._values.numbers import integer, numeric, truth, wrap
from .._values.reads import read
from .advice import advice

_INPUTS: dict[Any, int] = {np.clip: 3, np.round: 2, np.around: 2}
"""How many arguments come before `out`, for the functions that have one and are no ufuncs."""
_ELEMENTWISE = {abs, np.where, np.clip, np.round, np.around, np.isclose, np.sinc, gb.rsqrt, gb.fma}
_ELEMENTWISE |= set(OF_ELEMENTS)
_METHODS: dict[Any, str] = {
    function: f"__{function.__name__}__"
    for function in (abs, round, divmod, int, float, math.floor, math.ceil, math.trunc)
}
"""The functions that a record can have a method for."""


def call(
    out: Emitter, callee: Value, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    if isinstance(usable(callee), Function):
        return out.inline(callee, *arguments, **keywords)
    if isinstance(callee, Method):
        return call(out, callee.function, (callee.owner, *arguments), keywords)
    if isinstance(callee, Intrinsic):
        return _run(out, callee.handler, callee.name, arguments, keywords)
    if handler := _handler(callee):
        if _is_elementwise(callee) and Selection in map(type, arguments):
            return combined(out, lambda *numbers: call(out, callee, numbers, keywords), *arguments)
        if _is_elementwise(callee) and any(map(is_array, (*arguments, *keywords.values()))):
            return _on_arrays(out, callee, arguments, keywords)
        return _run(out, handler, callee, arguments, keywords)
    if _is_foreign(callee):
        raise _not_callable(callee)
    if isinstance(callee, FunctionType) and (
        callee.__module__ in OWN_MODULES or not is_library(callee.__module__)
    ):
        return out.inline(callee, *arguments, **keywords)
    if wrapped := _unwrapped(callee):
        if type(callee).__name__ == "DUFunc" and any(map(is_array, arguments)):  # `vectorize`.
            return _on_arrays(out, wrapped, arguments, keywords)
        return call(out, wrapped, arguments, keywords)
    if isinstance(callee, gb.PythonKernel):
        return _call_kernel(out, callee, arguments, keywords)
    if is_record_class(callee):
        return construct(out, callee, arguments, keywords)
    if isinstance(callee, typing.NewType):
        return _run(out, lambda out, value, /: value, callee.__name__, arguments, keywords)
    if scalar_of(callee):
        if callee not in (int, float, bool) and len(arguments) == 1 and is_array(arguments[0]):
            return call(out, np.asarray, (*arguments, callee), keywords)
        return _run(out, functools.partial(_convert, callee), callee, arguments, keywords)
    if isinstance(callee, functools.partial):
        given = {name: capture(out, value, name) for name, value in callee.keywords.items()}
        first = capture(out, callee.args, "an argument")
        return call(out, callee.func, (*first, *arguments), given | dict(keywords))
    if isinstance(callee, MethodType) and not is_library(callee.__module__):
        owner = capture(out, callee.__self__, "self")
        return call(out, callee.__func__, (owner, *arguments), keywords)
    if method := special_method(callee, "__call__") or _own_call(callee):
        return out.inline(method, callee, *arguments, **keywords)
    raise _not_callable(callee)


def _handler(callee: Value) -> Callable[..., Value] | None:
    """What translates a call of a library's function."""
    if not callable(callee) or not isinstance(callee, Hashable):
        return None
    if handler := INTRINSICS.get(callee) or FUNCTIONS.get(callee):
        return handler
    if _is_scipys(callee):
        return SCIPY.get(getattr(callee, "__name__", ""))
    if callee is getattr(sys.modules.get("numba"), "literal_unroll", None):
        return lambda out, items, /: items
    if isinstance(callee, type) and (callee.__module__[:6], callee.__name__) == (
        "numba.",
        "prange",
    ):
        return lambda out, *bounds: forall(out, make_range(out, *bounds), independent=True)
    return None


def _is_scipys(callee: Value) -> bool:
    return getattr(sys.modules.get("scipy.special"), getattr(callee, "__name__", ""), 0) is callee


def _is_foreign(callee: Value) -> bool:
    """Whether it is one of SciPy's or numba's own functions, whose source is not for kernels."""
    module = getattr(callee, "__module__", None) if hasattr(callee, "__name__") else None
    return str(module).partition(".")[0] in ("scipy", "numba")


def _is_elementwise(callee: Value) -> bool:
    return callee in _ELEMENTWISE or (isinstance(callee, np.ufunc) and callee is not np.matmul)


def _on_arrays(
    out: Emitter, callee: Value, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    inputs = callee.nin if isinstance(callee, np.ufunc) else _INPUTS.get(callee)
    if inputs is not None and (len(arguments) == inputs + 1 or keywords.get("out") is not None):
        named = {name: value for name, value in keywords.items() if name != "out"}
        target = keywords.get("out", arguments[-1])
        assign(out, target, call(out, callee, arguments[:inputs], named))
        return target
    if callee is np.where and len(arguments) == 1:
        return call(out, np.nonzero, arguments, keywords)
    given = [*arguments, *keywords.values()]
    varying = [k for k, value in enumerate(given) if is_array(value) or isinstance(value, tuple)]

    def on_numbers(output: int | None, *numbers: Value) -> Value:
        each = [*(dict(enumerate(given)) | dict(zip(varying, numbers, strict=True))).values()]
        named = dict(zip(keywords, each[len(arguments) :], strict=True))
        result = call(out, callee, each[: len(arguments)], named)
        return real_or_complex(result if output is None else result[output])

    def whole(output: int | None) -> Value:
        return out.elementwise(functools.partial(on_numbers, output), *(given[k] for k in varying))

    return (whole(0), whole(1)) if getattr(callee, "nout", 1) == 2 else whole(None)


def _unwrapped(callee: Value) -> Value:
    """The plain function under `numba.njit` or `functools.cache`, which change no result."""
    package = type(callee).__module__.partition(".")[0]
    is_wrapper = package == "numba" or isinstance(callee, functools._lru_cache_wrapper)
    is_wrapper |= package == "gpubuild_runtime" and not isinstance(callee, gb.Kernel)
    return (
        is_wrapper and hasattr(callee, "__wrapped__") and read("attribute", callee, "__wrapped__")
    )


def _call_kernel(
    out: Emitter, kernel: gb.PythonKernel, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    """A kernel of `forall` loops is sequential code, so calling it is calling its function."""
    options, positions = read("attribute", kernel, "options"), len(out.positions)
    if options["index"] != out.integer.value or options["exact"] > out.is_exact:
        raise Refusal(
            "the kernel that is called has other options than this one",
            "Give both the same `index` and `exact`.",
        )
    result = out.inline(read("attribute", kernel, "definition"), *arguments, **keywords)
    if len(out.positions) > positions:
        raise _not_callable(kernel)
    return result


def _own_call(callee: Value) -> FunctionType | None:
    """The `__call__` of an object whose class the project defines."""
    if isinstance(callee, type | gb.Kernel | Absent):
        return None
    method = class_member(read("type", callee), "__call__")
    return (
        method if isinstance(method, FunctionType) and not is_library(method.__module__) else None
    )


def _name(callee: Any) -> str:
    if isinstance(callee, str):
        return callee
    name = getattr(callee, "__name__", type(callee).__name__)
    if own := next((own for own in dir(gb) if getattr(gb, own) is callee), None):
        return f"gb.{own}"
    owner = type(getattr(callee, "__self__", None)).__module__
    module = getattr(callee, "__module__", None) or owner
    if _is_scipys(callee):
        return f"scipy.special.{name}"
    if isinstance(callee, np.ufunc) and getattr(np, name, None) is not callee:
        return name
    if isinstance(ufunc := getattr(callee, "__self__", None), np.ufunc):
        return f"{_name(ufunc)}.{name}"
    if module.startswith("numba.cuda"):
        return f"cuda.{name}"
    if module.startswith("numpy.polynomial"):
        return f"np{module.removeprefix('numpy')}.{name}"
    if isinstance(callee, np.ufunc) or module.startswith("numpy"):
        return ".".join(
            ("np", *[p for p in module.split(".") if p in ("random", "linalg", "fft")], name)
        )
    is_plain = module == "builtins" or callee is open or not is_library(module)
    return name if is_plain else f"{module.partition('.')[0].lstrip('_')}.{name}"


def _run(
    out: Emitter,
    handler: Any,
    callee: Any,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
) -> Value:
    for argument in (*arguments, *keywords.values()):
        usable(argument)
    if arguments and (name := _METHODS.get(callee)) and (own := special_method(arguments[0], name)):
        return out.inline(own, *arguments, **keywords)
    try:
        return handler(out, *arguments, **keywords)
    except TypeError:
        signature = inspect.signature(handler)
        try:
            signature.bind(out, *arguments, **keywords)
        except TypeError:
            raise _wrong_arguments(_name(callee), signature, arguments, keywords) from None
        raise


def _wrong_arguments(
    name: str,
    signature: inspect.Signature,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
) -> Refusal:
    parameters = list(signature.parameters.values())[1:]
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    if unknown := [keyword for keyword in keywords if keyword not in named]:
        message = f"`{name}` takes no argument `{unknown[0]}` in a kernel"
        return Refusal(message, suggestion(unknown[0], named))
    shown = signature.replace(
        parameters=[p.replace(annotation=p.empty) for p in parameters],
        return_annotation=signature.empty,
    )
    given = plural(len(arguments) + len(keywords), "argument")
    return Refusal(
        f"`{name}` cannot take {given}", f"Write `{name}{str(shown).replace(', /', '')}`."
    )


def _convert(kind: Any, out: Emitter, value: Value = 0, /) -> Value:
    if isinstance(kind, enum.EnumType):
        return as_member(integer(out, value, f"a value of {kind.__name__}"), kind)
    if isinstance(value, str):
        try:
            number = float(value)
        except ValueError:
            raise Refusal(f"{value!r} is not a number") from None
        if kind is float:
            return number
        value = number
    if kind is int:
        return to_int(out, numeric(value))
    scalar = datatype(out, kind)
    assert isinstance(scalar, ir.Scalar)
    return wrap(truth(out, value)) if scalar is ir.BOOL else convert(out, numeric(value), scalar)


def _not_callable(callee: Value) -> Refusal:
    if isinstance(callee, gb.Kernel):
        return Refusal(
            "a kernel cannot call one that is launched with a grid, or is in another language",
            "Put the shared code in a plain function, without `@gb.kernel`, and call it from both.",
        )
    if not callable(callee):
        return Refusal(f"{describe(callee)} cannot be called")
    name = _name(callee)
    remedy = "A kernel can call your own plain functions, `math`, NumPy's ufuncs and `gb`."
    if special := advice(name):
        remedy = special
    elif isinstance(callee, type) and not is_library(callee.__module__):
        remedy = "Make the class a dataclass or a `typing.NamedTuple`."
    elif hasattr(callee, "__wrapped__"):
        remedy = "A decorator wraps it. Call the plain function."
    return Refusal(f"a kernel cannot call `{name}`", remedy)
