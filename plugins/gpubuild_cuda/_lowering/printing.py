"""`printf`, as a `Print` whose message is for `str.format`.

Where the text depends on a value in a way that such a message cannot say, as with a choice between
strings, there is a branch with a `Print` for each case.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpubuild import ir

from .._llvm.refusals import Unsupported

_CONVERSION = re.compile(r"%([-+ #0]*)(\d*|\*)(?:\.(\d*|\*))??(hh|h|ll|l|z|t|j)?([^-+ #.*\d]|$)")
_BITS = {"hh": 8, "h": 16, None: 32}
_BASES = {"d": 10, "i": 10, "u": 10, "x": 16, "X": 16, "o": 8}
MAX_CASES = 256
_MAX_WIDTH = 4096


class Case(NamedTuple):
    """Some text, with a field for each value, for when the condition holds."""

    text: str
    values: tuple[ir.Value, ...] = ()
    condition: ir.Value = ir.TRUE


@dataclass(frozen=True)
class Address:
    """A pointer that is printed, and the constant strings that it may point to."""

    bits: ir.Value
    strings: Sequence[Case]

    def texts(self) -> Sequence[Case]:
        if not self.strings:
            raise Unsupported("printing a string that is not known at build time")
        return self.strings


def literal(text: str) -> str:
    """A message that shows just this text."""
    return text.replace("{", "{{").replace("}", "}}")


def emit_printf(b: ir.Builder, template: Address, arguments: Sequence[Address | ir.Value]) -> None:
    for text, _, chosen in template.texts():
        given, end, pieces = iter(arguments), 0, list[Sequence[Case]]()
        for found in _CONVERSION.finditer(text):
            pieces += (
                [Case(literal(text[end : found.start()]))],
                _Conversion(b, found, given).cases(),
            )
            end = found.end()
        pieces.append([Case(literal(text[end:]))])
        if math.prod(map(len, pieces)) > MAX_CASES:
            remedy = "Divide it into several."
            raise Unsupported(f"a printf that has more than {MAX_CASES} different texts", remedy)
        for cases in itertools.product(*pieces):
            condition = chosen
            for case in cases:
                condition = b.apply("and", condition, case.condition)
            with b.when(condition):
                values = tuple(value for case in cases for value in case.values)
                b.emit(ir.Print("".join(case.text for case in cases), values, b.location))


class _Conversion:
    """One `%`, which takes what it needs from the arguments."""

    def __init__(
        self, b: ir.Builder, found: re.Match[str], given: Iterator[Address | ir.Value]
    ) -> None:
        self._builder, self._text, self._given = b, found[0], given
        self._flags, width, precision, self._length, self._kind = found.groups()
        width = self._number(width)
        self._width, self._is_left = abs(width), width < 0 or "-" in self._flags
        self._precision = -1 if precision is None else self._number(precision)
        self._pads_with_zeros = "0" in self._flags and not self._is_left
        self._sign = "+" if "+" in self._flags else " " * (" " in self._flags)

    def _refusal(self, why: str) -> Unsupported:
        return Unsupported(f"the printf conversion {self._text} {why}")

    def _take(self) -> Address | ir.Value:
        if (value := next(self._given, None)) is None:
            raise Unsupported("a printf with fewer arguments than its format has conversions")
        return value

    def _number(self, text: str) -> int:
        if text != "*":
            number = int(text[:9] or 0)
        elif isinstance(value := self._take(), ir.Const) and not value.type.is_float:
            number = int(value.value)
        else:
            raise self._refusal("with a `*` that is not known at build time")
        if abs(number) > _MAX_WIDTH:
            raise self._refusal(f"with more than {_MAX_WIDTH:,} columns or digits")
        return number

    def _padded(self, text: str) -> str:
        return text.ljust(self._width) if self._is_left else text.rjust(self._width)

    def _field(self, rest: str, sign: str = "") -> str:
        side = "" if self._pads_with_zeros else "<" if self._is_left else ">"
        zeros = "0" * self._pads_with_zeros
        return f"{{:{side}{sign}{'#' * ('#' in self._flags)}{zeros}{self._width or ''}{rest}}}"

    def cases(self) -> Sequence[Case]:
        b, kind = self._builder, self._kind
        if kind == "%":
            return [Case("%")]
        value = self._take()
        if isinstance(value, Address):
            if kind == "p":
                return self._whole(b.convert(value.bits, ir.U64), "x", "0x")
            if kind != "s":
                raise self._refusal("of a pointer")
            end = None if self._precision < 0 else self._precision
            return [c._replace(text=literal(self._padded(c.text[:end]))) for c in value.texts()]
        is_float = kind in ("f", "F", "e", "E", "g", "G")
        if not is_float and kind not in (*_BASES, "c"):
            raise self._refusal("of a number")
        if ir.scalar_type(value).is_float != is_float:
            raise self._refusal("of another kind of number")
        if is_float:
            digits = f".{self._precision}" * (self._precision >= 0)
            return [Case(self._field(digits + kind, self._sign), (value,))]
        if kind == "c":
            self._flags, self._pads_with_zeros = "", False
            return [Case(self._field("c"), (b.convert(value, ir.U8),))]
        scalar = ir.Scalar(f"{'i' if kind in 'di' else 'u'}{_BITS.get(self._length, 64)}")
        value = b.convert(b.convert(value, scalar), ir.I64 if scalar.is_signed else ir.U64)
        prefix = {"x": "0x", "X": "0X", "o": "0"}.get(kind, "") * ("#" in self._flags)
        return self._whole(value, "d" if kind in "iu" else kind, prefix)

    def _whole(self, value: ir.Value, kind: str, prefix: str) -> Sequence[Case]:
        b, least = self._builder, self._precision
        sign = self._sign * ir.scalar_type(value).is_signed
        if least < 0 and not prefix:
            self._flags = ""
            return [Case(self._field(kind, sign), (value,))]
        fills = self._width if least < 0 and self._pads_with_zeros else 0
        zero = sign + "0" * max(abs(least), fills, prefix == "0")
        least = max(least - (prefix == "0"), fills - len(prefix), 1)
        room, has_sign = self._width - len(prefix) - least, ir.scalar_type(value).is_signed
        if room > 0 and prefix == "0":
            raise self._refusal("with both `#` and a width")

        def with_zeros(sign: str, condition: ir.Value) -> Case:
            text = f"{prefix}{{:{sign}0{least + len(sign)}{kind}}}"
            spaces = " " * (room - len(sign))
            return Case(text + spaces if self._is_left else spaces + text, (value,), condition)

        cases = [with_zeros(sign, ir.TRUE)]
        if has_sign and not sign:
            cases.insert(0, with_zeros("-", b.apply("lt", value, 0)))
        if room > 0 and (power := _BASES[kind] ** least) < 2**64:
            size = b.convert(b.apply("abs", value), ir.U64) if has_sign else value
            self._flags = "#" * bool(prefix)
            cases.insert(0, Case(self._field(kind, sign), (value,), b.apply("ge", size, power)))
        if self._precision == 0 or prefix:
            cases.insert(0, Case(self._padded(zero), (), b.apply("eq", value, 0)))
        return list(self._first_that_holds(cases))

    def _first_that_holds(self, cases: Sequence[Case]) -> Iterator[Case]:
        b = self._builder
        none_yet: ir.Value = ir.TRUE
        for case in cases:
            yield case._replace(condition=b.apply("and", none_yet, case.condition))
            none_yet = b.apply("and", none_yet, b.apply("not", case.condition))
