"""Text. A kernel can read the characters of a constant, and can report any."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gpubuild import ir

from .._machine import layout
from .._machine.memory import table
from .._machine.values import NULL, Array, Boxed, Struct, Text, Value, misuse, number
from .._metadata.types import BOOLEAN, OBJECT, STRING, ArrayType, Named, Type
from .numerics.numbers import PRIMITIVES
from .registry import Call, provides, static_method
from .spans import EXTENSIONS, part

if TYPE_CHECKING:
    from .._machine.machine import Machine

_DEBUG = "System.Diagnostics.Debug"
_HANDLERS = [
    "System.Runtime.CompilerServices.DefaultInterpolatedStringHandler",
    f"{_DEBUG}+AssertInterpolatedStringHandler",
]
_EMPTY = Text((), "")
_CHAR = Named("System.Char")
# fmt: off
_GUARDS = {
    "Zero": "Equality", "Negative": "LessThan", "NegativeOrZero": "LessThanOrEqual",
    "Equal": "Equality", "NotEqual": "Inequality",
    **{n: n for n in ("LessThan", "LessThanOrEqual", "GreaterThan", "GreaterThanOrEqual")},
}
# fmt: on


def _join(texts: Sequence[Text]) -> Text:
    return Text(tuple(p for text in texts for p in text.parts), "".join(t.template for t in texts))


def _styled(m: Machine, value: ir.Value, style: str) -> Text:
    """A number in a .NET format such as "F2". Other formats change only how it is laid out."""
    scalar, found = ir.scalar_type(value), re.fullmatch(r"([A-Za-z])(\d{0,2})", style)
    letter, digits = found.groups() if found and scalar is not ir.BOOL else ("", "")
    if letter in ("X", "x", "B", "b") and scalar.is_integer:
        bits = m.convert(value, ir.Scalar(f"u{scalar.bits}"))
        return Text((bits,), f"{{:0{digits}{letter.replace('B', 'b')}}}")
    forms = {"F": f".{digits or 2}f", "E": f".{digits or 6}e", "P": f".{digits or 2}%"}
    form = forms.get(letter.upper())
    return Text((value,), f"{{:{form}}}" if form else "{}")


def _show(m: Machine, value: Value, type_: Type, style: str = "") -> Text:
    """A value that is not a choice, as text. `style` is a .NET format such as "F2"."""
    if isinstance(value, Text):
        return value
    if isinstance(value, Boxed):
        return _show(m, value.parts[0], value.type, style)
    if isinstance(value, ir.Temp | ir.Const) and (scalar := layout.scalar_of(type_)):
        return _styled(m, m.convert(value, scalar), style)
    if isinstance(value, Struct):
        members = layout.members(value.type) or ()
        shown = [_show(m, v, member.type) for v, member in zip(value.parts, members, strict=False)]
        return Text(_join(shown).parts, f"({', '.join(text.template for text in shown)})")
    return _EMPTY if value == NULL else Text.of(type_)


def _with_texts(c: Call, action: Callable[[list[Text]], Value], first: int = 0) -> Value:
    """Run an action on the arguments from some position on, as text."""

    def gather(texts: list[Text]) -> Value:
        position = first + len(texts)
        if position == len(c.arguments):
            return action(texts)
        return c.m.by_kind(
            c.value(position), lambda value: gather([*texts, _show(c.m, value, c.type(position))])
        )

    return gather([])


def _format(m: Machine, texts: list[Text]) -> Text:
    """Fill in the `{0}` and `{0:F2}` fields of the first text."""

    def field(position: str, style: str) -> Text:
        text = dict(enumerate(texts[1:])).get(int(position), _EMPTY)
        return _styled(m, number(text.parts[0]), style) if text.template == "{}" else text

    if len(texts) == 1:
        return texts[0]
    first, *pieces = re.split(r"\{\{(\d+)[^{}:]*:?([^{}]*)\}\}", texts[0].template)
    filled = [Text((), first)]
    for position, style, rest in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        filled += field(position, style), Text((), rest)
    return _join(filled)


@provides("System.String", "Concat Format")
def _concatenate(c: Call) -> Value | None:
    if any(type_ not in (STRING, OBJECT) for type_ in c.types):
        return None
    return _with_texts(c, _join if c.name == "Concat" else functools.partial(_format, c.m))


def _characters(c: Call) -> Array:
    """A constant string, or one of several, as a table."""

    def as_table(text: Value) -> Value:
        if not isinstance(text, Text) or text.parts:
            raise misuse(text, "a constant string")
        data = text.template.format().encode("utf-16-le", "surrogatepass")
        return Array.of(_CHAR, _table(data), ir.const(ir.I32, len(data) // 2))

    return c.m.array(c.m.with_each(c.arguments[0], as_table))


@functools.lru_cache(maxsize=256)
def _table(data: bytes) -> Value:
    return table("text", ir.U16, data)


@provides("System.String", "get_Length get_Chars op_Implicit IndexOf LastIndexOf Contains")
@provides(EXTENSIONS, "AsSpan")
def _read_string(c: Call) -> Value | None:
    is_search = c.name.endswith(("IndexOf", "Contains"))
    if c.types[0] != STRING or (is_search and c.types[1:] != (_CHAR,)):
        return None
    characters = _characters(c)
    if c.name == "get_Chars":
        return c.m.load(c.m.element(characters, c.arguments[1:]), _CHAR)
    if is_search:
        method = static_method(Named(EXTENSIONS), c.name, c.result, ArrayType(_CHAR), _CHAR)
        return c.m.call(replace(method, arguments=(_CHAR,)), [characters, c.arguments[1]])
    return characters.shape[0] if c.name == "get_Length" else part(c, characters, 1)


@provides(PRIMITIVES, "ToString")
def _to_string(c: Call) -> Value:
    style = c.arguments[-1]
    return _show(c.m, c.value(0), c.type(0), style.template if isinstance(style, Text) else "")


@provides(_HANDLERS, ".ctor")
def _start_interpolation(c: Call) -> Value:
    if len(c.arguments) == 4:  # That of an assertion says whether the text will be needed.
        c.m.store(c.arguments[3], ir.TRUE, c.type(3))
    return _EMPTY


@provides(_HANDLERS, "AppendLiteral AppendFormatted")
def _interpolate(c: Call) -> Value:
    m, last = c.m, c.arguments[-1]
    style = last.template if len(c.arguments) > 2 and isinstance(last, Text) else ""

    def append(text: Value, value: Value) -> Value:
        return _join([_show(m, text, STRING), _show(m, value, c.types[1], style)])

    so_far = m.load(c.arguments[0], None)
    whole = m.by_kind(so_far, lambda text: m.by_kind(c.arguments[1], lambda v: append(text, v)))
    return m.store(c.arguments[0], whole, None)


@provides(_HANDLERS, "ToStringAndClear")
def _finish_interpolation(c: Call) -> Value:
    return c.m.load(c.arguments[0], None)


@provides("System.Console", "Write WriteLine")
def _write(c: Call) -> Value:
    def write(texts: list[Text]) -> Value:
        text = _format(c.m, texts or [_EMPTY])
        return c.m.report(text.template + "\n" * c.name.endswith("Line"), *map(number, text.parts))

    return _with_texts(c, write)


@provides([_DEBUG, "System.Diagnostics.Trace"], "Assert Fail")
def _assert(c: Call) -> Value:
    is_assert = c.name == "Assert"
    holds = c.scalar(0) if is_assert else ir.FALSE

    def check(texts: list[Text]) -> Value:
        given = [text for text in texts if text.template]
        template = ": ".join(["an assertion failed", *(text.template for text in given)])
        c.m.check(holds, template, *map(number, _join(given).parts))
        return NULL

    return _with_texts(c, check, first=int(is_assert)) if c.m.checked else NULL


@provides("System.ArgumentNullException", "ThrowIfNull")
def _null_guard(c: Call) -> Value:
    return c.m.with_each(c.arguments[0], lambda _: NULL)


@provides("System.ArgumentOutOfRangeException", " ".join(f"ThrowIf{name}" for name in _GUARDS))
def _guard(c: Call) -> Value:
    m, type_, test = c.m, c.types[0], c.name.removeprefix("ThrowIf")
    limit = c.arguments[1] if len(c.arguments) > 2 else layout.default_of(type_)
    operator = static_method(type_, f"op_{_GUARDS[test]}", BOOLEAN, type_, type_)
    name, value = _show(m, c.arguments[-1], STRING), _show(m, c.arguments[0], type_)
    message = f"ArgumentOutOfRangeException: {name.template} is {value.template}"
    return m.choose(
        m.is_set(m.call(operator, [c.arguments[0], limit])),
        lambda: m.fail(message, *map(number, (*name.parts, *value.parts))),
        lambda: NULL,
    )
