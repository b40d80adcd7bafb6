"""`printf`, as a `Print` whose message is for `str.format`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gpubuild import ir

from ._pointers import Pointer
from ._syntax import Unsupported

_CONVERSION = re.compile(r"%([-+ #0]*)(\d*)(\.\d*)?(hh|h|ll|l|z|t|j)?(.?)")
_BITS = {"hh": 8, "h": 16, None: 32}


def text_at(pointer: object) -> str:
    """The constant string that a pointer points to."""
    if isinstance(pointer, Pointer) and not pointer.terms:
        table = pointer.base
        if isinstance(table, ir.Allocation) and table.contents is not None:
            return table.contents[pointer.offset :].partition(b"\0")[0].decode(errors="replace")
    raise Unsupported("printing a string that is not known at build time")


def literal(text: str) -> str:
    """A message that shows just this text."""
    return text.replace("{", "{{").replace("}", "}}")


def emit_printf(b: ir.Builder, arguments: Sequence[object]) -> None:
    """The first argument is the format."""
    template, given = literal(text_at(arguments[0])), list(arguments[1:])
    values = []

    def convert(found: re.Match[str]) -> str:
        flags, width, precision, length, kind = found.groups()
        if kind == "%":
            return "%"
        if not given:
            raise Unsupported("a printf with fewer arguments than its format has conversions")
        value, side = given.pop(0), "<" if "-" in flags else ">"
        if kind == "s":
            return literal(f"{text_at(value):{side}{width}{precision or ''}}")
        is_float = kind in ("f", "F", "e", "E", "g", "G")
        is_whole = kind in ("d", "i", "u", "x", "X", "o", "c") and not precision
        if not isinstance(value, ir.Temp | ir.Const) or not (is_float or is_whole):
            raise Unsupported(f"the printf conversion {found[0]} of this argument")
        if value.type.is_float != is_float:  # type: ignore[union-attr]
            raise Unsupported(f"the printf conversion {found[0]} of another kind of number")
        sign = (
            ""
            if kind not in "di" and not is_float
            else "+"
            if "+" in flags
            else " " * (" " in flags)
        )
        if not is_float:
            bits = 8 if kind == "c" else _BITS.get(length, 64)
            value = b.convert(value, ir.Scalar(f"{'i' if kind in 'di' else 'u'}{bits}"))
        values.append(value)
        padding = "0" if "0" in flags and side == ">" else ""
        digits = f".{precision[1:] or 0}" if precision else ""
        spec = f"{'' if padding else side}{sign}{'#' * ('#' in flags)}{padding}{width}{digits}"
        return f"{{:{spec}{'d' if kind in 'iu' else kind}}}"

    message = _CONVERSION.sub(convert, template)
    b.emit(ir.Print(message, tuple(values), b.location))
