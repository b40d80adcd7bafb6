"""What a rewritten function calls for its operators, calls, attributes, annotations and loops."""

from __future__ import annotations

import dataclasses
import enum
import functools
import itertools
import math
import operator
import sys
import typing
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType, MethodType
from typing import Any, TypeVar

import numpy as np

from .._language.layouts import field_names, is_record_class
from .._language.names import Position
from .._language.signatures import plain
from .._loading.reads import is_library
from .._loading.source import enclosed, evaluate
from . import generics, intrinsics, maths, numbers, whole_arrays
from .arrays import Array, Element, Picked, Struct, field_types, is_array, record_of
from .numbers import is_float, is_number, number
from .rewriting import is_rewritten, rewritten
from .threads import Fault, current, fail, on_new_stack

KEY = np.s_
"""Gives back the subscript that it is given, slices and all."""

_CALLS_ON_A_STACK = 64

_Function = Callable[..., Any]
_rewritten: weakref.WeakKeyDictionary[FunctionType, tuple[CodeType, FunctionType]]
_rewritten = weakref.WeakKeyDictionary()
_scopes: dict[tuple[str, str], dict[str, Any]] = {}
"""By file and qualified name, the names that a function's annotations see outside it."""


def call(site: int, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    thread, resolved = current(), resolve(function)
    thread.path += site, 0
    types = thread.types
    try:
        thread.types = generics.bound_in_call(types, function, arguments, keywords)
        return resolved(*arguments, **keywords)
    finally:
        thread.types = types
        del thread.path[-2:]


def _counted(function: FunctionType, /, *arguments: Any, **keywords: Any) -> Any:
    """Run a function of the author's, unless the thread is in too many calls of it already."""
    thread, code = current(), function.__code__
    thread.depths[code] += 1
    try:
        if thread.depths[code] > (depth := thread.block.grid.recursion_depth):
            message = f"recursion of `{code.co_name}` goes past a depth of {depth}"
            raise Fault(f"{message}: raise the kernel's `recursion_depth`")
        if thread.depths.total() % _CALLS_ON_A_STACK == 0:
            return on_new_stack(functools.partial(function, *arguments, **keywords))
        return function(*arguments, **keywords)
    finally:
        thread.depths[code] -= 1


def resolve(function: Any) -> _Function:
    """What stands for a callable in a kernel."""
    if type(function) is functools.partial:
        return functools.partial(resolve(function.func), *function.args, **function.keywords)
    if type(function) is MethodType:
        if function.__name__ in ("_replace", "_make"):
            return lambda *given, **named: _as_record(function(*given, **named))
        return functools.partial(resolve(function.__func__), function.__self__)
    if method := _own_method(function, "__call__"):
        return functools.partial(method, function)
    if isinstance(function, TypeVar):
        function = current().types[function]
    known = _FUNCTIONS.get(function := whole_arrays.as_numpys(function))
    if isinstance(function, np.ufunc) and function is not np.matmul:
        of_numbers = known or functools.partial(maths.by_numpy, function)
        return functools.partial(whole_arrays.with_output, of_numbers, function.nin)
    if known:
        return known
    if isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        if function.__name__ != "at":
            return functools.partial(whole_arrays.by_numpy, function)
        return functools.partial(whole_arrays.update_at, resolve(ufunc))
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    if function is np.real or function is np.imag:
        return lambda value, /: attribute(value, function.__name__)
    if package in ("numpy", "scipy") and not isinstance(function, type):
        return functools.partial(whole_arrays.by_numpy, function)
    if type(function) is FunctionType:
        own = _in_the_language(function)
        return functools.partial(_counted, own) if is_rewritten(own.__code__) else own
    if hasattr(function, "__wrapped__"):  # A kernel, or a helper under a cache or numba.
        plain = resolve(function.__wrapped__)
        return _on_each(plain) if type(function).__name__ == "DUFunc" else plain
    if package == "numba" and function.__name__ == "prange":
        return _Range
    if isinstance(function, type) and issubclass(function, np.generic):
        return functools.partial(_converted, function)
    if is_record_class(function):
        return lambda *given, **named: _as_record(function(*given, **named))
    return typing.cast("_Function", function)


def _converted(kind: Any, value: Any = 0) -> Any:
    if is_array(value):
        return whole_arrays.by_numpy(np.asarray, value, kind)
    return numbers.convert(float(value) if type(value) is str else number(value), kind)


def _on_each(function: _Function) -> _Function:
    return functools.partial(whole_arrays.elementwise, function)


def _in_the_language(function: FunctionType) -> FunctionType:
    code = function.__code__
    if is_rewritten(code) or is_library(function.__module__):
        return function
    if (known := _rewritten.get(function)) is None or known[0] is not code:
        known = _rewritten[function] = code, rewritten(function, sys.modules[__name__])
    if scope := enclosed(function):
        _scopes[code.co_filename, code.co_qualname] = scope
    return known[1]


def _own_method(value: object, name: str) -> _Function | None:
    """A special method that the user's own class defines."""
    method = getattr(type(value), name, None)
    is_own_code = type(method) is FunctionType and not is_library(method.__module__)
    return resolve(method) if is_own_code and method.__code__.co_filename != "<string>" else None  # type: ignore[union-attr]


def binary(symbol: str, a: Any, b: Any) -> Any:
    if type(a) in numbers.KINDS and type(b) in numbers.KINDS:
        return numbers.binary(symbol, a, b)
    if is_array(a) or is_array(b):
        if symbol == "@":
            return whole_arrays.by_numpy(np.matmul, a, b)
        return whole_arrays.elementwise(functools.partial(binary, symbol), a, b)
    name = numbers.OPERATORS[symbol].__name__.rstrip("_")
    for owner, special, other in ((a, f"__{name}__", b), (b, f"__r{name}__", a)):
        if (method := _own_method(owner, special)) and (
            result := method(owner, other)
        ) is not NotImplemented:
            return result
    if is_number(a) and is_number(b) and not (isinstance(a, enum.Flag) and type(a) is type(b)):
        return numbers.binary(symbol, number(a), number(b))
    return numbers.OPERATORS[symbol](a, b)


def in_place(symbol: str, a: Any, b: Any) -> Any:
    if is_array(a):
        a[...] = binary(symbol, a, b)
        return a
    if type(a) not in numbers.KINDS:
        name = numbers.OPERATORS[symbol].__name__.rstrip("_")
        if method := _own_method(a, f"__i{name}__"):
            return method(a, b)
    return binary(symbol, a, b)


def unary(symbol: str, value: Any) -> Any:
    if is_array(value):
        return whole_arrays.elementwise(functools.partial(unary, symbol), value)
    if method := _own_method(value, {"-": "__neg__", "+": "__pos__", "~": "__invert__"}[symbol]):
        return method(value)
    return ~value if isinstance(value, enum.Flag) else numbers.unary(symbol, number(value))


def _compare(name: str, a: Any, b: Any) -> Any:
    if is_array(a) or is_array(b):
        return whole_arrays.elementwise(functools.partial(_compare, name), a, b)
    if type(a) not in numbers.KINDS and (method := _own_method(a, f"__{name}__")):
        return method(a, b)
    if is_number(a) and is_number(b):
        a, b = numbers.comparable(number(a), number(b))
        if name not in ("eq", "ne"):
            numbers.require_real(a)
    return bool(getattr(operator, name)(a, b))


class Compared:
    """An operand of a comparison. Python itself does the chaining."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def _by(self, name: str, other: Compared) -> Any:
        return _compare(name, self.value, other.value)

    __lt__, __le__ = functools.partialmethod(_by, "lt"), functools.partialmethod(_by, "le")
    __gt__, __ge__ = functools.partialmethod(_by, "gt"), functools.partialmethod(_by, "ge")
    __eq__, __ne__ = functools.partialmethod(_by, "eq"), functools.partialmethod(_by, "ne")


def _has_field(owner: Any, name: str) -> bool:
    """Whether an attribute is a field, as in a `np.recarray`. An array's own come first."""
    if type(owner) is Array or isinstance(owner, np.ndarray):
        names = (owner.data if type(owner) is Array else owner).dtype.names
        return name in (names or ()) and not hasattr(np.ndarray, name)
    return issubclass(type(owner), np.void | Struct) and name in owner.dtype.names


def attribute(owner: Any, name: str) -> Any:
    if type(owner) is Position and name in ("x", "y", "z"):
        return intrinsics.position(owner, name)
    if type(owner) is Array and not (hasattr(owner, name) or _has_field(owner, name)):
        return whole_arrays.attribute(owner, name)
    if _has_field(owner, name):
        return owner[name]
    if type(owner) in numbers.KINDS:
        if name in maths.METHODS:
            return functools.partial(maths.METHODS[name], owner)
        if name not in ("real", "imag") or type(owner) not in (int, float, complex):
            owner = numbers.numpy_value(owner)
    elif type(found := getattr(type(owner), name, None)) is property and found.fget:
        return resolve(found.fget)(owner)
    return getattr(owner, name)


@dataclass
class Known:
    """A reference to a value that has been computed already."""

    value: Any

    def __setattr__(self, name: str, value: Any) -> None:
        if "value" in vars(self):
            raise Fault("only an element of an array, or a field of one, can be assigned")
        super().__setattr__(name, value)


class _InMemory:
    """A reference to an element of an array, or to a field of one."""

    def __init__(self, place: Array | Element | Picked) -> None:
        self.place = place

    @property
    def value(self) -> Any:
        return self.place if isinstance(self.place, Array) else self.place.load()

    @value.setter
    def value(self, value: Any) -> None:
        self.place.store(value)


def item(owner: Any, key: Any) -> Known | _InMemory:
    if isinstance(owner, np.ndarray) and not owner.dtype.names:
        owner = Array(owner, owner.dtype.type, "array", None)
    return _InMemory(owner.select(key)) if isinstance(owner, Array | Struct) else Known(owner[key])


def member(owner: Known | _InMemory, name: str) -> Known | _InMemory:
    if (
        isinstance(owner, _InMemory)
        and isinstance(owner.place, Element)
        and owner.place.has_field(name)
    ):
        return _InMemory(owner.place.field(name))
    if type(value := owner.value) in (Array, Struct) and _has_field(value, name):
        return _InMemory(value.select(name))
    if name in ("real", "imag") and type(value) is Array:
        return _InMemory(attribute(value, name))
    return Known(attribute(value, name))


def updating(target: Known | _InMemory, symbol: str) -> Callable[[Any], None]:
    """The two halves of `target += value`: it is read before the value is computed."""
    old = target.value
    return lambda value: setattr(target, "value", in_place(symbol, old, value))


def named(value: Any, name: str) -> Any:
    """Messages call a new array after the variable that it is first put in."""
    if type(value) is Array and value.name in ("shared", "local"):
        value.name = name
    return value


_parsed = functools.cache(lambda hint: compile(hint, "<annotation>", "eval"))


def annotated(value: Any, hint: str, is_local: bool) -> Any:
    """A value as the type that its parameter, result or local is annotated with."""
    if type(value) is Array:
        return value
    frame = sys._getframe(1)
    file, name = frame.f_code.co_filename, frame.f_code.co_qualname
    scope: dict[str, Any] = {}
    for outer in itertools.accumulate(name.split(".<locals>."), "{}.<locals>.{}".format):
        scope |= _scopes.get((file, outer), {})
    scope |= (
        {k: v for k, v in frame.f_locals.items() if k in _parsed(hint).co_names} if is_local else {}
    )
    return conform(value, evaluate(hint, frame.f_globals, scope), is_local)


def conform(value: Any, hint: Any, is_fixed: bool) -> Any:
    hint = plain(hint, {})
    if isinstance(hint, TypeVar):  # A helper's takes the type of its arguments, if they have one.
        hint = current().types.get(hint) if is_fixed or type(value) in (int, float) else None
    if issubclass(type(value), tuple | np.void | Struct):
        if is_record_class(hint):
            return value if isinstance(value, hint) else _as_record(record_of(hint, value))
        if typing.get_origin(hint) is tuple:
            hints = typing.get_args(hint)
            hints = hints[:1] * len(value) if hints[-1:] == (...,) else hints
            return tuple(conform(*pair, is_fixed) for pair in zip(value, hints, strict=True))
    if not (is_number(value) and isinstance(hint, type)) or isinstance(hint, enum.EnumType):
        return value
    if hint in (int, float) and type(value) in (int, hint) and not is_fixed:
        return hint(value)
    if hint is complex:
        is_weak = type(value) in (int, float, complex) and not is_fixed
        return complex(value) if is_weak else numbers.stored(value, np.complex128)
    if hint is int:
        return numbers.to_int(numbers.stored(value, np.int32) if is_float(value) else number(value))
    kind = np.float64 if hint is float else np.bool_ if hint is bool else hint
    return numbers.stored(value, kind) if issubclass(kind, np.generic) else value


def _as_record(record: Any) -> Any:
    types = field_types(record.__class__)
    names = field_names(type(record))
    return record_of(type(record), [conform(getattr(record, n), types.get(n), True) for n in names])


class Loop:
    """While it is entered, the thread's path holds the loop's site and its iteration."""

    def __init__(self, site: int) -> None:
        self._site, self._path = site, current().path

    def __enter__(self) -> None:
        self._path += self._site, 0

    def __exit__(self, *_: object) -> None:
        del self._path[-2:]


def iteration() -> bool:
    thread = current()
    thread.block.abandon_if_failed()
    thread.path[-1] += 1
    return True


def iterations(items: Iterable[Any]) -> Iterator[Any]:
    return (each for each in items if iteration())


def leave() -> None:
    """A loop's `else` comes after all its iterations."""
    current().path[-1] = sys.maxsize


def is_checked() -> bool:
    return current().block.grid.checked


def assertion_failed(text: str, message: object) -> None:
    fail(text if message is None else f"{text}: {message}")


class _Range:
    """A `range` whose numbers have the type of its bounds."""

    def __init__(self, *bounds: Any) -> None:
        bounds = tuple(number(each) for each in bounds)
        if bounds[2:] == (0,):
            raise Fault("a `range` has a step of zero")
        self._kind, self._range = numbers.common(bounds), range(*map(operator.index, bounds))
        self.start, self.stop, self.step = self._range.start, self._range.stop, self._range.step

    def __repr__(self) -> str:
        return repr(self._range)

    def __len__(self) -> int:
        return len(self._range)

    def __contains__(self, value: Any) -> bool:
        return value in self._range

    def __iter__(self) -> Iterator[Any]:
        return map(self._kind, self._range)

    def __getitem__(self, index: int) -> Any:
        return self._kind(self._range[index])


def _extreme(name: str, *given: Any, key: Any = None, **default: Any) -> Any:
    """`min` or `max`. As in CPython, the first stays unless a later one beats it."""
    if not (items := list(given[0] if len(given) == 1 else given)):
        if not default:
            raise Fault(f"`{'min' if name == 'lt' else 'max'}` of nothing")
        return default["default"]
    keys = [*map(resolve(key), items)] if key else items
    best = functools.reduce(
        lambda a, b: b if _compare(name, keys[b], keys[a]) else a, range(len(items))
    )
    if all(type(each) in numbers.KINDS for each in items) and len({*map(type, items)}) > 1:
        return numbers.as_kind(items[best], numbers.common(items), [items[best]])
    return items[best]


def _print(*values: Any, **options: Any) -> None:
    with np.printoptions(legacy="1.25"):  # `(1.5, 2)`, and not `(np.float32(1.5), 2)`.
        print(*values, **options)


def _type(value: Any) -> type:
    return type(numbers.numpy_value(value) if isinstance(value, numbers.Int) else value)


def _isinstance(value: Any, kinds: Any) -> bool:
    equals = [value, numbers.numpy_value(value)] if isinstance(value, numbers.Int) else [value]
    equals += [value.data] if type(value) is Array else []
    return any(isinstance(each, kinds) for each in equals)


_UFUNCS = (
    "add subtract multiply divide floor_divide remainder power "
    "left_shift right_shift bitwise_and bitwise_or bitwise_xor matmul"
)
_COMPARISONS = "lt", "le", "gt", "ge", "eq", "ne"
_FUNCTIONS: dict[Any, _Function] = {
    **{each: _on_each(function) for each, function in maths.FUNCTIONS.items()},
    math.dist: maths.FUNCTIONS[math.dist],
    np.where: lambda condition, *sides: (
        whole_arrays.elementwise(maths.FUNCTIONS[np.where], condition, *sides)
        if sides
        else whole_arrays.by_numpy(np.nonzero, condition)
    ),
    **intrinsics.FUNCTIONS,
    **intrinsics.collectives(resolve),
    **{
        each: functools.partial(binary, symbol)
        for (symbol, function), ufunc in zip(
            numbers.OPERATORS.items(), _UFUNCS.split(), strict=True
        )
        for each in (function, getattr(np, ufunc))
    },
    **{getattr(operator, n): functools.partial(_compare, n) for n in _COMPARISONS},
    **dict.fromkeys((operator.neg, np.negative), functools.partial(unary, "-")),
    **dict.fromkeys((operator.invert, np.invert), functools.partial(unary, "~")),
    min: functools.partial(_extreme, "lt"),
    max: functools.partial(_extreme, "gt"),
    sum: lambda items, /, start=0: functools.reduce(functools.partial(binary, "+"), items, start),
    math.fsum: lambda items, /: functools.reduce(functools.partial(binary, "+"), items, 0.0),
    math.prod: lambda items, /, start=1: functools.reduce(
        functools.partial(binary, "*"), items, start
    ),
    functools.reduce: lambda function, *rest: functools.reduce(resolve(function), *rest),
    map: lambda function, *items: map(resolve(function), *items),
    sorted: lambda items, /, key=None, reverse=False: tuple(
        sorted(items, key=key and resolve(key), reverse=reverse)
    ),
    len: lambda value, /: numbers.integer(len(value)) if type(value) is Array else len(value),
    range: _Range,
    dataclasses.replace: lambda old, /, **changes: _as_record(dataclasses.replace(old, **changes)),
    print: _print,
    type: _type,
    isinstance: _isinstance,
    getattr: lambda owner, name, *default: (
        attribute(owner, name) if hasattr(owner, name) or not default else default[0]
    ),
}
