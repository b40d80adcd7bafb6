"""What a helper's type variables stand for in one call, as its arguments show."""

from __future__ import annotations

import typing
import weakref
from collections.abc import Iterator, Mapping, Sequence
from types import FunctionType, MethodType, UnionType
from typing import Any, TypeVar

import numpy as np

from .._language.layouts import is_record_class
from .._language.names import RANKS
from .._language.signatures import field_hints, parameter_names, plain
from .._loading.reads import is_library
from .._loading.source import annotations_of
from . import numbers
from .arrays import is_array

_Types = Mapping[Any, Any]
_hints: weakref.WeakKeyDictionary[FunctionType, dict[str, Any]] = weakref.WeakKeyDictionary()


def bound_in_call(
    outer: _Types, function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> _Types:
    """The caller's types, but for the variables that the function's own parameters name."""
    if type(function) is MethodType:
        function, arguments = function.__func__, (function.__self__, *arguments)
    function = getattr(function, "__wrapped__", function)
    if type(function) is not FunctionType or is_library(function.__module__):
        return outer
    if (hints := _hints.get(function)) is None:
        hints = _hints[function] = annotations_of(function)
    given = dict(zip(parameter_names(function), arguments, strict=False)) | dict(keywords)
    found = [use for name in hints if name in given for use in _uses(hints[name], given[name], {})]
    types = dict(outer)
    for variable in {variable for variable, _ in found}:
        values = [value for own, value in found if own is variable]
        strong = [v for v in values if type(v) in numbers.KINDS.keys() - {int, float, complex}]
        types.pop(variable, None)
        if arrays := [*filter(is_array, values)]:
            kind = arrays[-1].dtype
            types[variable] = kind.type if isinstance(kind, np.dtype) else kind
        elif strong:
            types[variable] = type(numbers.numpy_value(numbers.common(strong)(0)))
    return types


def _uses(hint: Any, value: Any, renamed: _Types) -> Iterator[tuple[TypeVar, Any]]:
    """Each type variable in an annotation, with the number or the array that it describes."""
    origin, members = typing.get_origin(hint := plain(hint, renamed)), typing.get_args(hint)
    if isinstance(hint, TypeVar):
        yield hint, value
    elif origin in RANKS or origin in (typing.Union, UnionType):
        for member in members:
            yield from _uses(member, value, renamed)
    elif origin is tuple and isinstance(value, tuple):
        for member, item in zip(members, value, strict=False):
            yield from _uses(member, item, renamed)
    elif is_record_class(origin) and isinstance(value, origin):
        own = {k: plain(v, renamed) for k, v in zip(origin.__parameters__, members, strict=False)}
        for name, member in field_hints(origin).items():
            yield from _uses(member, getattr(value, name), own)
