"""Members of an enum that are picked at run time. Each is its integer, marked with its class."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Sequence
from typing import Any

from .kinds import Number, PickedConstant, Slot, Value


def enum_of(value: Value) -> Any:
    """The enum that a value is a member of, or None."""
    if isinstance(value, Number | PickedConstant | Slot):
        return value.enum
    return type(value) if isinstance(value, enum.Enum) else None


def shared_enum(values: Sequence[Value]) -> Any:
    """The enum that all of some values are members of, or None."""
    first = enum_of(values[0])
    return first if first and all(enum_of(value) is first for value in values) else None


def as_member(value: Value, kind: Any) -> Value:
    """An integer as a member of `kind`, if that is an enum, and else as a plain integer."""
    kind = kind if isinstance(kind, enum.EnumType) else None
    if isinstance(value, Number | PickedConstant | Slot):
        return value if value.enum is kind else dataclasses.replace(value, enum=kind)
    try:
        return kind(value) if kind else value
    except ValueError:
        return value


def is_flag(kind: Any) -> bool:
    return kind is not None and issubclass(kind, enum.Flag)
