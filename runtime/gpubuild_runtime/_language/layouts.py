"""Which Python types are numbers and records to a kernel, and how they lie in memory."""

from __future__ import annotations

import dataclasses
import enum
import typing
from typing import Any

import numpy as np

from .._format.datatypes import C64, C128, Complex, DataType, Record, Scalar

_NUMBERS: dict[type, DataType] = {s.dtype.type: s for s in Scalar if not s.is_emulated}
_NUMBERS |= {bool: Scalar.BOOL, int: Scalar.I32, float: Scalar.F64}
_NUMBERS |= {complex: C128, np.complex64: C64, np.complex128: C128}


def is_named_tuple(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")


def is_record_class(kind: object) -> bool:
    """Whether something is a `NamedTuple` class or a dataclass."""
    return is_named_tuple(kind) or (isinstance(kind, type) and dataclasses.is_dataclass(kind))


def is_structured(kind: object) -> bool:
    """Whether something is one of NumPy's structured dtypes."""
    return isinstance(kind, np.dtype) and bool(kind.names)


def field_names(kind: Any) -> tuple[str, ...]:
    """The fields of a record class; of anything else, none."""
    if is_named_tuple(kind):
        return tuple(kind._fields)
    return tuple(field.name for field in dataclasses.fields(kind)) if is_record_class(kind) else ()


def datatype_of(kind: Any) -> DataType:
    """The layout in memory of a type of number or of record. Raises `TypeError` for others."""
    if isinstance(kind, type) and kind in _NUMBERS:
        return _NUMBERS[kind]
    if is_record_class(kind):
        hints = typing.get_type_hints(kind)
        if missing := [name for name in field_names(kind) if name not in hints]:
            raise TypeError(f"the field `{missing[0]}` of {kind.__name__} has no annotation")
        members = ((name, datatype_of(hints[name])) for name in field_names(kind))
        return Record.with_c_layout(kind.__name__, members)
    if is_structured(kind):
        return Record.from_dtype(kind)
    scalar: DataType | None = None
    if isinstance(kind, np.dtype):
        scalar = Scalar.of(kind) or Complex.of(kind)
    elif isinstance(kind, type):
        if issubclass(kind, np.number) or np.generic in kind.__bases__:
            scalar = Scalar.of(np.dtype(kind))
        elif issubclass(kind, int) or (
            issubclass(kind, enum.Enum) and all(isinstance(m.value, int) for m in kind)
        ):
            scalar = Scalar.I32
    if scalar is None:
        name = kind.__name__ if isinstance(kind, type) else kind
        raise TypeError(f"{name} is neither a scalar type, such as gb.f32, nor a type of record")
    return scalar
