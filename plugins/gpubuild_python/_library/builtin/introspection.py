"""What a kernel can ask about a value's type, all of which is answered at build time."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from gpubuild import ir

from ..._values import complexes
from ..._values.emitter import Emitter
from ..._values.enums import enum_of
from ..._values.kinds import (
    Array,
    Complex,
    Dict,
    Lazy,
    List,
    Maybe,
    Number,
    PickedConstant,
    Range,
    Record,
    Refusal,
    Selection,
    Struct,
    Text,
    Value,
    Vector,
    describe,
    plural,
    usable,
)
from ..._values.numbers import BOOL, kind_of
from ..._values.reads import read
from ..annotations import datatype
from ..attributes import attribute
from ..functions import Function

_PYTHON_TYPES: dict[type, type] = {
    **dict.fromkeys((Array, Lazy, Selection, Vector), np.ndarray),
    Struct: np.void,
    Range: range,
    List: list,
    Dict: dict,
    Text: str,
    Function: FunctionType,
}


def _type(out: Emitter, value: Value, /) -> Any:
    if found := enum_of(value):
        return found
    if isinstance(value, Number | PickedConstant):
        kind = kind_of(out, value)
        if kind.weak or kind == BOOL:
            return float if kind.type.is_float else bool if kind == BOOL else int
        if kind.is_long and out.integer is ir.I32:
            return int
        return (getattr(value, "stored", None) or kind.type).dtype.type
    if isinstance(value, Complex):
        is_weak = complexes.is_weak(out, value)
        return complex if is_weak else complexes.type_of(out, value).dtype.type
    if isinstance(value, Record):
        return value.kind
    return _PYTHON_TYPES.get(type(usable(value))) or read("type", value)


def _isinstance(out: Emitter, value: Value, kinds: Value, /) -> bool:
    own = _type(out, value)
    try:
        is_int = isinstance(value, Number) and value.type is out.integer and not value.enum
        return bool(read("issubclass", own, kinds) or (is_int and read("issubclass", int, kinds)))
    except TypeError:
        raise Refusal(f"`isinstance` needs a type, and this is {describe(kinds)}") from None


def _getattr(out: Emitter, owner: Value, name: Value, /) -> Value:
    if not isinstance(name, str):
        raise Refusal("`getattr` takes only a constant string in a kernel")
    return attribute(out, owner, name)


def match_class(out: Emitter, count: int, subject: Value, kind: Value, names: Value) -> Value:
    """What a pattern such as `Point(x, y=0)` goes on to test, or None if the class differs."""
    if isinstance(subject, Maybe):
        found = match_class(out, count, subject.value, kind, names)
        return None if found is None else Maybe(subject.refusal, subject.is_present, found)
    if not _isinstance(out, subject, kind):
        return None
    whole = (subject,) * count if kind in (bool, int, float, tuple) and count == 1 else ()
    has_order = hasattr(kind, "__match_args__")
    positional = read("attribute", kind, "__match_args__") if has_order else ()
    if count > len(whole or positional):
        raise Refusal(f"{kind.__name__} has {plural(len(positional), 'field')}, not {count}")
    return (*whole, *(attribute(out, subject, name) for name in (*positional[:count], *names)))


def _type_information(function: Any) -> Callable[..., Value]:
    def handler(out: Emitter, kind: Value, /) -> Value:
        found = datatype(out, kind)
        if function is np.finfo and isinstance(found, ir.Scalar) and found.is_emulated:
            import ml_dtypes

            return ml_dtypes.finfo(found.dtype)  # type: ignore[no-untyped-call]
        try:
            return function(found.dtype)
        except ValueError:
            raise Refusal(f"`np.{function.__name__}` does not describe {found}") from None

    return handler


INTROSPECTION: dict[Any, Callable[..., Value]] = {
    type: _type,
    isinstance: _isinstance,
    getattr: _getattr,
    np.finfo: _type_information(np.finfo),
    np.iinfo: _type_information(np.iinfo),
}
