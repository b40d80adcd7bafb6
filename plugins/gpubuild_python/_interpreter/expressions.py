"""The operations that take values from the stack and give one, with no effect on control flow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._arrays.syntax import attribute, binary, set_attribute, set_subscript, subscript
from .._library.builtin.introspection import match_class
from .._library.comparisons import compare
from .._library.operators import unary
from .._library.series import all_items, generated_items, iterate, series_of
from .._library.text import concatenate, text_of
from .._values.emitter import Emitter
from .._values.kinds import (
    POISON,
    Dict,
    Generator,
    List,
    Maybe,
    Number,
    PickedConstant,
    Record,
    Refusal,
    Unusable,
    Value,
    describe,
    is_array,
    items_of,
    plural,
    usable,
)
from .._values.methods import iterated_items
from .._values.numbers import known, own_value


def _compare(out: Emitter, symbol: str, left: Value, right: Value) -> Value:
    result = compare(out, symbol, left, right)
    out.last_comparison = result, left, symbol, right
    return result


def _dict(out: Emitter, has_tuple_of_keys: bool, *items: Value) -> Dict:
    keys, values = (items[-1], items[:-1]) if has_tuple_of_keys else (items[::2], items[1::2])
    if any(isinstance(key, Number | PickedConstant) for key in keys):
        raise Refusal("the keys of a dict must be known at build time", "Use an array for a table.")
    return Dict(tuple(dict(zip(keys, values, strict=True)).items()))


def passed(value: Value) -> Value:
    """An argument."""
    return value if isinstance(value, Maybe) else usable(value)


def spread(out: Emitter, value: Value, wanted: int | None = None) -> tuple[Value, ...]:
    """The items of something that follows a star, or is unpacked into `wanted` targets."""
    if isinstance(value, Generator):
        return generated_items(out, value)
    if (items := iterated_items(value)) is not None:
        return items
    try:
        series = series_of(out, usable(value))
    except Refusal:
        if isinstance(value, Unusable):
            raise
        raise Refusal(f"{describe(value)} cannot be unpacked") from None
    if wanted is not None and known(series.count) is None:
        if out.checked:
            length = own_value(out, series.count)
            message = f"{{}} items cannot be unpacked into {wanted}"
            out.check(out.apply("eq", length, wanted), message, length)
        return tuple(map(series.item, range(wanted)))
    if (items := all_items(out, series)) is None:
        raise Refusal(
            f"{describe(value)} cannot be unpacked, because its length is not known at build time",
            "Give each item a name, as in `x, y = a[i]`.",
        )
    return items


def unpack(out: Emitter, counts: tuple[int, int | None], value: Value) -> list[Value]:
    """The targets of an assignment, the first last."""
    (before, after), items = counts, spread(out, value, counts[0] if counts[1] is None else None)
    if len(items) != before if after is None else len(items) < before + after:
        least = "" if after is None else "at least "
        raise Refusal(
            f"this needs {least}{plural(before + (after or 0), 'item')}, but is given {len(items)}"
        )
    if after is not None:
        end = len(items) - after
        items = (*items[:before], List(items[before:end]), *items[end:])
    return list(reversed(items))


def _is_sequence(value: Value) -> bool:
    if isinstance(value, Record):
        return issubclass(value.kind, tuple)
    return isinstance(value, tuple) and not is_array(value)


def _refuse(out: Emitter, reason: tuple[str, str] | None, *_: Value) -> Value:
    if reason:
        raise Refusal(*reason)
    return POISON


EXPRESSIONS: dict[str, Callable[..., Any]] = {
    "binary": binary,
    "unary": unary,
    "compare": _compare,
    "attribute": lambda out, name, owner: attribute(out, owner, name),
    "subscript": lambda out, _, owner, index: subscript(out, owner, index)[0],
    "set_attribute": set_attribute,
    "set_subscript": lambda out, _, *operands: set_subscript(out, *operands),
    "tuple": lambda out, _, *items: items,
    "list": lambda out, _, *items: List(items),
    "dict": _dict,
    "slice": lambda out, _, *bounds: slice(*bounds),
    "format": lambda out, conversion, value, form="": text_of(out, value, form, conversion),
    "join": lambda out, _, *parts: concatenate(text_of(out, part) for part in parts),
    "iterate": lambda out, _, iterable: iterate(out, iterable),
    "append": lambda out, _, started, item: List((*started, usable(item))),
    "extend": lambda out, _, started, more: List((*started, *spread(out, more))),
    "freeze": lambda out, _, started: tuple(started),
    "is_sequence": lambda out, _, subject: _is_sequence(subject),
    "length": lambda out, _, subject: len(items_of(subject) or ()),
    "match_class": match_class,
    "refuse": _refuse,
}

TAKE_POISON = frozenset({"store", "refuse", "function", "equip"})
"""The operations that have work to do even if an operand has been refused."""

TAKE_UNUSABLE = TAKE_POISON | {"append", "extend", "freeze", "unpack", "call", "spread_call"}
"""The operations that can be given a value that differs by path."""

TAKE_MAYBE = TAKE_UNUSABLE | {"compare", "unary", "tuple", "match_class"}
"""The operations that can be given a value that may be None."""
