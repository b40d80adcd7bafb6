"""Strings with numbers in them, for `print` and `assert`."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable

from gpubuild import ir
from gpubuild.plugin.python import field_names

from .._limits import LONGEST_TEXT
from .._values.emitter import Emitter
from .._values.kinds import (
    Complex,
    List,
    Number,
    PickedConstant,
    Record,
    Refusal,
    Text,
    Value,
    Vector,
    describe,
    items_of,
)
from .._values.numbers import is_numeric, known, numeric, own_value
from .._values.reads import read


def _require_short(length: float) -> None:
    if length > LONGEST_TEXT:
        raise Refusal(f"this text would be longer than {LONGEST_TEXT:,} characters", "Show less.")


def literal(text: str) -> Text:
    return Text(text.replace("{", "{{").replace("}", "}}"), ())


def concatenate(parts: Iterable[Text], separator: str = "") -> Text:
    texts = list(parts)
    _require_short(sum(len(text.template) for text in texts))
    template = literal(separator).template.join(text.template for text in texts)
    return Text(template, tuple(value for text in texts for value in text.values))


def text_of(out: Emitter, value: Value, specification: Value = "", conversion: str = "") -> Text:
    """A value as `format` would show it."""
    if isinstance(specification, Text) and not specification.values:
        specification = specification.template.format()
    if not isinstance(specification, str):
        raise Refusal("a format must be known at build time")
    _require_short(max(map(float, re.findall(r"\d+", specification)), default=0))
    if isinstance(value, Text) and not specification:
        return value
    if isinstance(value, Complex):
        real, imag = value.items
        signed = "+" + specification.lstrip("+- ")
        both = [text_of(out, real, specification), text_of(out, imag, signed), literal("j")]
        return concatenate(both if specification else [literal("("), *both, literal(")")])
    if (items := items_of(value)) is not None and not specification:
        texts = [text_of(out, item, conversion="r") for item in items]
        opening, closing = "(", ",)" if len(texts) == 1 else ")"
        if isinstance(value, List | Vector):
            opening, closing = "[", "]"
        elif isinstance(value, Record):
            opening, closing = f"{value.kind.__name__}(", ")"
            named = zip(field_names(value.kind), texts, strict=True)
            texts = [concatenate([literal(f"{name}="), text]) for name, text in named]
        return concatenate([literal(opening), concatenate(texts, ", "), literal(closing)])
    field = f"{{{conversion and '!' + conversion}{specification and ':' + specification}}}"
    if isinstance(value, Number | PickedConstant):
        number = own_value(out, value)
        if isinstance(value, Number) and value.stored is ir.F16:
            number = out.convert(number, value.stored)
        sample = ir.scalar_type(number).dtype.type(known(value) or 0).item()
    elif is_numeric(value) or isinstance(value, str | enum.Enum | type | None):
        number, sample = None, value
    else:
        raise Refusal(f"a kernel cannot show {describe(value)}", "Show numbers, one at a time.")
    try:
        shown = read("format", sample, field)
    except (ValueError, TypeError, IndexError, KeyError):
        raise Refusal(f"`{specification}` is not a format for {describe(value)}") from None
    return literal(shown) if number is None else Text(field, (number,))


def print_(
    out: Emitter, *values: Value, sep: Value = " ", end: Value = "\n", flush: Value = False
) -> None:
    if not isinstance(sep, str) or not isinstance(end, str):
        raise Refusal("`sep` and `end` must be constant strings")
    text = concatenate([concatenate((text_of(out, value) for value in values), sep), literal(end)])
    out.emit(ir.Print(text.template, text.values, out.location))


def failure_message(out: Emitter, condition: str, comparison: Value, message: Value) -> Text:
    """What a failed `assert` says."""
    parts = [literal(f"assert {condition} failed" if condition else "an assert failed")]
    if comparison and is_numeric(comparison[0]) and is_numeric(comparison[2]):
        left, right = (text_of(out, numeric(side)) for side in comparison[::2])
        parts += [literal(" with "), left, literal(f" {comparison[1]} "), right]
    if message is not None:
        parts += [literal(": "), text_of(out, message)]
    return concatenate(parts)


def raise_message(out: Emitter, exception: str, message: Value) -> Text:
    """What a `raise` says."""
    parts = [literal(exception), *([] if message is None else [text_of(out, message)])]
    return concatenate(parts, ": ")
