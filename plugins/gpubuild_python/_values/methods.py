"""The methods that the class of a record or of an enum's member has in place of Python's own."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from .enums import enum_of
from .kinds import Record, Refusal, Value, items_of
from .reads import read


def class_of(value: Value) -> Any:
    """The class of a record or of an enum's member, or None."""
    return value.kind if isinstance(value, Record) else enum_of(value)


def class_member(kind: type, name: str) -> Any:
    """What a class or one of the user's bases defines under a name, or None."""
    return read("member", kind, name)


def is_generated(method: FunctionType) -> bool:
    """Whether `dataclasses` wrote a method. Its code differs between versions of Python."""
    return "__create_fn__" in method.__code__.co_qualname


def special_method(value: Value, name: str) -> Any:
    """A method such as `__lt__` that the user has given a value's class, or None."""
    if (kind := class_of(value)) is None or (method := class_member(kind, name)) is None:
        return None
    if isinstance(method, FunctionType) and is_generated(method):
        return None
    if not isinstance(method, FunctionType):
        raise Refusal(
            f"a kernel cannot use the `{name}` of {kind.__name__}", "Define it with `def`."
        )
    return method


def overrides(value: Value, other: Value, name: str) -> bool:
    """Whether a record's class derives from another record's, and has its own form of a method."""
    return (
        isinstance(value, Record)
        and isinstance(other, Record)
        and issubclass(value.kind, other.kind)
        and class_member(value.kind, name) != class_member(other.kind, name)
    )


def iterated_items(value: Value) -> tuple[Value, ...] | None:
    """The items of a tuple or a record that is looped over or unpacked."""
    for name in ("__iter__", "__reversed__"):
        if special_method(value, name):
            raise Refusal(
                f"a kernel cannot use the `{name}` of {class_of(value).__name__}",
                "Name the fields.",
            )
    return items_of(value)
