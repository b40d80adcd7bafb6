"""Turns the Python objects that a kernel names into values."""

from __future__ import annotations

import dataclasses
import functools
import typing
from typing import Any

import numpy as np

from gpubuild import ir
from gpubuild.plugin.python import INSTALL, Absent, datatype_of, field_names, is_record_class

from .._limits import LARGEST_TABLE, MAX_FIELDS
from .complexes import stored_as
from .emitter import Emitter
from .kinds import (
    Array,
    Complex,
    Dict,
    List,
    Range,
    Record,
    Refusal,
    Unusable,
    Value,
    require_small,
)
from .numbers import widen
from .reads import read


@functools.cache
def field_types(kind: Any) -> dict[str, Any]:
    """The annotations of a record class, if they can be evaluated."""
    try:
        return typing.get_type_hints(kind)
    except Exception:
        return {}


@functools.cache
def _field_count(kind: Any) -> int:
    hints = field_types(kind).values()
    return sum(1 + _field_count(hint) if is_record_class(hint) else 1 for hint in hints)


def require_few_fields(kind: Any) -> None:
    """Refuse a record class that is too large to be split into its numbers."""
    try:
        count = _field_count(kind)
    except RecursionError:
        raise Refusal(f"{kind.__name__} holds itself", "Keep an index into an array.") from None
    if count > MAX_FIELDS:
        raise Refusal(
            f"{kind.__name__} has more than {MAX_FIELDS:,} fields, with those of its records",
            "Keep the numbers in an array.",
        )


def scalar_of(kind: Any) -> ir.Scalar | None:
    """The scalar type that a Python type stands for, with `int` as i32."""
    if not isinstance(kind, type | np.dtype) or is_record_class(kind):
        return None
    try:
        datatype = datatype_of(kind)
    except TypeError:
        return None
    return datatype if isinstance(datatype, ir.Scalar) else None


def is_complex_type(kind: Any) -> bool:
    if isinstance(kind, np.dtype):
        return ir.Complex.of(kind) is not None
    return any(kind is each for each in (complex, np.complex64, np.complex128))


def capture(out: Emitter, value: Any, name: str) -> Value:
    """The value of an object that is found under a name."""
    if isinstance(value, np.generic) and (scalar := ir.Scalar.of(value.dtype)):
        return widen(out, ir.const(scalar, value.item()))
    if isinstance(value, np.void) and value.dtype.names:
        items = tuple(capture(out, value[field], name) for field in value.dtype.names)
        return Record(element_class(value.dtype), items)
    if isinstance(value, np.ndarray):
        return capture(out, value[()], name) if value.ndim == 0 else _named(out, value, name)
    if isinstance(value, tuple | list | bytes | bytearray):
        require_small(value)
        items = tuple(v if type(v) in (int, float) else capture(out, v, name) for v in value)
        if is_record_class(type(value)):
            return _record(out, type(value), items)
        return List(items) if isinstance(value, list) else items
    if type(value).__module__ == "numba.core.types.scalars":  # Such as `numba.float32`.
        return getattr(np, value.name, value)
    if isinstance(value, range):
        return Range(value.start, value.stop, value.step)
    if isinstance(value, Absent):
        return Unusable(missing_library(value, name))
    if isinstance(value, dict):
        return Dict(capture(out, tuple(value.items()), name))
    if isinstance(value, set):
        remedy = "Make it a tuple, or a NumPy array."
        return Unusable(Refusal(f"`{name}` is a set, which a kernel cannot use", remedy))
    if isinstance(value, np.complex64 | np.complex128):
        return Complex((capture(out, value.real, name), capture(out, value.imag, name)))
    if isinstance(value, complex):
        return Complex((value.real, value.imag))
    return value


def missing_library(stand_in: Absent, name: str) -> Refusal:
    message = f"`{name}` needs the module `{stand_in._module}`, which the build cannot import"
    return Refusal(message, INSTALL)


def _named(out: Emitter, array: np.ndarray[Any, Any], name: str) -> Value:
    out.findings.table_names.setdefault(id(array), name)
    return array


def _record(out: Emitter, kind: Any, items: tuple[Value, ...]) -> Record:
    """A captured record. Fields that are annotated `int` or `float` stay weak."""
    hints, typed = field_types(kind), []
    for field, item in zip(field_names(kind), items, strict=True):
        hint = hints.get(field)
        scalar = scalar_of(hint) if isinstance(hint, type) and issubclass(hint, np.number) else None
        if scalar and isinstance(item, int | float):
            item = widen(out, ir.const(scalar, item))
        elif hint is not complex and is_complex_type(hint):
            item = stored_as(out, item, typing.cast("ir.Complex", datatype_of(hint)))
        typed.append(item)
    return Record(kind, tuple(typed))


def as_record(out: Emitter, value: Value) -> Value:
    """A captured instance of a dataclass as a record, which reads all its fields."""
    kind = type(value)
    if kind.__module__.startswith("gpubuild") or not dataclasses.is_dataclass(kind):
        return value
    kind = read("type", value)
    items = (capture(out, read("attribute", value, name), name) for name in field_names(kind))
    return _record(out, kind, tuple(as_record(out, item) for item in items))


@functools.cache
def element_class(dtype: np.dtype[Any]) -> Any:
    """The scalar type of a dtype, or a record class with its fields. Raises `TypeError`."""
    if not dtype.names:
        return dtype.newbyteorder("=").type
    fields = [(name, element_class(dtype[name])) for name in dtype.names]
    return typing.NamedTuple("record", fields)


def _has_sub_arrays(dtype: np.dtype[Any]) -> bool:
    return bool(dtype.shape) or any(_has_sub_arrays(dtype[name]) for name in dtype.names or ())


def table(out: Emitter, array: np.ndarray[Any, Any]) -> Array:
    """A NumPy array as a constant table in the kernel."""
    if id(array) not in out.findings.tables:
        out.findings.tables[id(array)] = array, _packed(out, array)
    return out.findings.tables[id(array)][1]


def _packed(out: Emitter, array: np.ndarray[Any, Any]) -> Array:
    name = out.findings.table_names.get(id(array), "table")
    try:
        kind = array.dtype if _has_sub_arrays(array.dtype) else element_class(array.dtype)
        element = datatype_of(kind)
    except (TypeError, ValueError):
        raise Refusal(
            f"`{name}` has the dtype {array.dtype}, which a table cannot have",
            "Use numbers, bools, or records of them.",
        ) from None
    if array.nbytes > LARGEST_TABLE:
        raise Refusal(
            f"`{name}` has {array.nbytes / 2**20:,.0f} MiB, and a table in a kernel can have at "
            f"most {LARGEST_TABLE >> 20} MiB",
            "Pass it as an argument.",
        )
    packed = np.zeros(array.shape, element.dtype)  # So that any padding is zero.
    packed[...] = array
    contents = packed.tobytes() or bytes(element.size)
    pointer = ir.Pointer(element, ir.Space.GLOBAL)
    base = out.allocate(
        (element, contents),
        lambda: ir.Allocation(name, pointer, len(contents) // element.size, contents),
    )
    parts = (ir.const(out.integer, number) for number in (0, *array.shape))
    return dataclasses.replace(Array.of((base, *parts), name, kind), is_table=True)
