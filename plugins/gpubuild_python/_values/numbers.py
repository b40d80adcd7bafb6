"""The types of numbers: weak and strong ones, how they combine, and how they convert."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from gpubuild import ir
from gpubuild.plugin import Diagnostic
from gpubuild.plugin.python import Position

from . import prelude
from .emitter import Emitter
from .kinds import (
    Array,
    Choice,
    Maybe,
    Number,
    Range,
    Refusal,
    Slot,
    Text,
    Value,
    describe,
    items_of,
    usable,
)
from .methods import special_method

Numeric: TypeAlias = Number | Choice | int | float


class Kind(NamedTuple):
    """A number's type. For a weak number, the type that holds it until it meets another."""

    type: ir.Scalar
    weak: bool = False


BOOL = Kind(ir.BOOL)
WEAK_FLOAT = Kind(ir.F64, True)
UNSIGNED = {ir.I32: ir.U32, ir.U32: ir.U32, ir.I64: ir.U64, ir.U64: ir.U64}
_WEAK_INTEGERS = (ir.I32, ir.I64, ir.U64)

WHOLE_ARRAY_REMEDY = (
    "Work on one element at a time, as in `y[i] = 2 * x[i]`, with `i` from `gb.global_idx.x` or "
    "from a `gb.forall` loop."
)


def is_numeric(value: Value) -> bool:
    """Whether a value is a number, or an enum member that stands for one."""
    if isinstance(value, enum.Enum):
        return isinstance(value.value, int) or isinstance(value, float)
    return isinstance(value, Number | Choice | Slot | int | float)


def numeric(value: Value) -> Numeric:
    """A value that must be a number."""
    if type(value) in (Number, int, float, bool, Choice):
        return value  # type: ignore[no-any-return]
    if isinstance(value, enum.Enum) and isinstance(value.value, int):
        return int(value.value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, Array | np.ndarray):
        raise Refusal("a kernel cannot compute with a whole array", WHOLE_ARRAY_REMEDY)
    remedy = ""
    if isinstance(usable(value), str) and len(value) == 1:
        remedy = f"For the character's code, write `ord({value!r})`."
    elif isinstance(value, str | Text):
        remedy = "A kernel uses strings only in `print` and `assert`. Use an integer or an enum."
    elif items_of(value) is not None:
        remedy = "Use its items one at a time."
    elif value is None:
        remedy = "If it comes from a function, make that function return a value."
    elif isinstance(value, Position):
        raise Refusal(f"`{value!r}` is three numbers", f"Pick an axis: `{value!r}.x`.")
    elif callable(value):
        remedy = "To call it, add parentheses."
    raise Refusal(f"a number is needed here, and this is {describe(value)}", remedy)


def kind_of(out: Emitter, value: Numeric | Slot) -> Kind:
    if isinstance(value, Number | Slot):
        return Kind(value.type, value.weak)
    if isinstance(value, Choice):
        return common([kind_of(out, constant) for constant in value.constants])
    if isinstance(value, bool):
        return BOOL
    if isinstance(value, float):
        return WEAK_FLOAT
    if out.integer.minimum <= value <= out.integer.maximum:
        return Kind(out.integer, True)
    return Kind(ir.I64 if value <= ir.I64.maximum else ir.U64, True)


def _combine(a: Kind, b: Kind) -> Kind:
    if a == b or b == BOOL:
        return a
    if a == BOOL:
        return b
    if a.type.is_float != b.type.is_float:
        return a if a.type.is_float else b
    if a.weak != b.weak:
        return b if a.weak else a
    if a.weak:
        return max(a, b, key=lambda kind: _WEAK_INTEGERS.index(kind.type))
    if a.type.is_signed == b.type.is_signed:
        return a if a.type.bits > b.type.bits else b
    if ir.U64 in (a.type, b.type):
        signed = a.type if a.type.is_signed else b.type
        raise Refusal(
            f"no integer type holds every u64 and every {signed}",
            "Convert one of them, with `gb.u64(...)` or `gb.i64(...)`.",
        )
    return Kind(ir.I64)


def common(kinds: Sequence[Kind]) -> Kind:
    """The type in which some numbers meet."""
    # Floats first, so that integers which have no common type may still meet in a float.
    return functools.reduce(_combine, sorted(kinds, key=lambda kind: not kind.type.is_float))


def meeting(out: Emitter, values: Sequence[Numeric | Slot]) -> Kind:
    """The type in which some values meet.

    A weak constant that is too wide for an i32 is an error. One that is computed at run time cannot
    be tested here, so it keeps its width.
    """
    kind = common([kind_of(out, value) for value in values])
    for value in values if kind == Kind(ir.I32) else ():
        if isinstance(value, Number | Slot) and value.type.bits == 64:
            low, high = out.bounds(value.value) if isinstance(value, Number) else (0, math.inf)
            if low < ir.I32.minimum or high > ir.I32.maximum:
                kind = _combine(kind, Kind(value.type))
    return kind


def arithmetic_kind(out: Emitter, values: Iterable[Numeric]) -> Kind:
    """The type in which arithmetic on some numbers is done. A bool counts as 0 or 1."""
    kind = meeting(out, [*values])
    return Kind(out.integer, True) if kind == BOOL else kind


def float_kind(out: Emitter, values: Iterable[Numeric]) -> Kind:
    """The type in which a function of floats is computed."""
    return common([WEAK_FLOAT, *(kind_of(out, value) for value in values)])


def wrap(value: ir.Value, weak: bool = False, sources: Iterable[Numeric] = ()) -> Numeric:
    """An IR value as a number. A weak result goes on depending on its sources' loop counters."""
    scalar = ir.scalar_type(value)
    if isinstance(value, ir.Const) and (weak or scalar is ir.BOOL):
        return value.value
    number = Number(value, scalar, weak and scalar is not ir.BOOL)
    if weak and scalar.is_integer:
        number.counters = number.counters.union(
            *(source.counters for source in sources if isinstance(source, Number))
        )
    return number


def widen(out: Emitter, value: ir.Value) -> Numeric:
    """A value that has been read. Integers narrower than 32 bits become `int`."""
    scalar = ir.scalar_type(value)
    if scalar.is_integer and scalar.bits < 32:
        return Number(out.convert(value, out.integer), out.integer, stored=scalar)
    return wrap(value)


def _constant(value: float, scalar: ir.Scalar) -> ir.Const:
    if scalar.is_integer:
        if scalar.minimum <= value <= scalar.maximum:
            return ir.Const(scalar, int(value))
        fits = next((s for s in _WEAK_INTEGERS if s.minimum <= value <= s.maximum), None)
        remedy = f"To wrap it, write `gb.{scalar}({_short(value)})`."
        if fits and scalar.bits >= 32:
            remedy = f"Write `gb.{fits}({value})` to compute in that type. {remedy}"
        raise Refusal(f"{_short(value)} does not fit in {scalar}", remedy)
    if abs(value) < 2**1023 or isinstance(value, float):
        constant = ir.const(scalar, value)
        if math.isfinite(constant.value) or not math.isfinite(value):
            return constant
    raise Refusal(f"{_short(value)} does not fit in {scalar}", "Use a wider type, or `math.inf`.")


def _short(value: float) -> str:
    return str(value) if isinstance(value, float) or abs(value) < 2**128 else "this integer"


class Outgrown(NamedTuple):
    """Names an operation on weak integers whose result is seen to need more than 32 bits."""

    site: Hashable


def _widen_sources(out: Emitter, value: Number, scalar: ir.Scalar) -> None:
    """An i32 meets a type with more room. What is weak in it gets 64 bits at the next attempt."""
    for source in value.counters - out.findings.widened:
        if scalar.is_integer or isinstance(source, Outgrown):
            out.findings.widened.add(source)
            out.findings.add(source, Number(ir.Temp(ir.I64), ir.I64, True))
    if place := out.overflows.get(value.value):
        out.warn(
            f"this can overflow 32 bits before it is converted to {scalar}",
            f"Convert an operand first, with `gb.{ir.I64 if scalar.is_float else scalar}(...)`.",
            place,
        )


def cast(out: Emitter, value: Numeric, scalar: ir.Scalar) -> ir.Value:
    """A number in the type that it meets. A weak constant must fit."""
    if isinstance(value, Number):
        if value.type is ir.I32 and (scalar.is_float or scalar.bits == 64):
            _widen_sources(out, value, scalar)
        return out.convert(value.value, scalar)
    if not isinstance(value, Choice):
        return _constant(value, scalar)
    built = value.build([_constant(constant, scalar) for constant in value.constants])
    if scalar.is_integer:
        out.within(built, int(min(value.constants)), int(max(value.constants)))
    return built


def own_value(out: Emitter, value: Numeric) -> ir.Value:
    """A number that meets no type."""
    return cast(out, value, kind_of(out, value).type)


def operands(out: Emitter, values: Sequence[Numeric], kind: Kind) -> list[ir.Value]:
    """Numbers made ready for an operation in a type. An f16 is computed on as an f32."""
    if kind.type is ir.F64 and out.unasked_f64 is None:
        _notice_f64(out, values, kind)
    ready = [cast(out, value, kind.type) for value in values]
    return [out.convert(value, ir.F32) for value in ready] if kind.type is ir.F16 else ready


def outcome(out: Emitter, value: ir.Value, kind: Kind, sources: Iterable[Numeric] = ()) -> Numeric:
    """The result of an operation on `operands`."""
    return wrap(out.convert(value, kind.type), kind.weak, sources)


def _notice_f64(out: Emitter, values: Sequence[Numeric], kind: Kind) -> None:
    varying = [v for v in values if isinstance(v, Number) and not isinstance(v.value, ir.Const)]
    if not varying and not any(isinstance(value, Choice) for value in values):
        return
    message = "this is computed in f64, which is slow on most GPUs, because "
    if kind.weak:
        names = (getattr(value.value, "name", "") for value in varying)
        name = next((name for name in names if name.isidentifier()), "...")
        message += "it is made only from integers and Python numbers"
        remedy = f"Write `gb.f32({name})` to compute in f32, or `gb.f64({name})` if f64 is meant."
    elif any(value.type in (ir.F32, ir.F16) for value in varying):
        message += "it uses a captured NumPy float64"
        remedy = (
            "Capture a Python float, or a table with `dtype=np.float32`. If f64 is meant, write "
            "`gb.f64(...)`."
        )
    else:
        return
    out.unasked_f64 = Diagnostic("warning", message, out.location, remedy)


def convert(out: Emitter, value: Numeric, scalar: ir.Scalar) -> Numeric:
    """A conversion that the kernel spells out, by calling a type."""

    def constant(number: float) -> ir.Const:
        if isinstance(number, float) and scalar.is_integer:
            return ir.fold("convert", [ir.Const(ir.F64, number)], scalar) or ir.const(scalar, 0)
        is_huge = isinstance(number, int) and abs(number) >= 2**1023
        return _constant(number, scalar) if is_huge else ir.const(scalar, number)

    if isinstance(value, Number):
        return widen(out, cast(out, value, scalar))
    if isinstance(value, Choice):
        return widen(out, value.build([constant(number) for number in value.constants]))
    return widen(out, constant(value))


def storable(out: Emitter, value: Value, scalar: ir.Scalar, place: str) -> ir.Value:
    """A number as the type of the place that it is put in."""
    number = numeric(value)
    if kind_of(out, number).type.is_float and not scalar.is_float:
        spelled = "int" if scalar is out.integer else f"gb.{scalar}"
        raise Refusal(
            f"{describe(number)} cannot be put in {place}, whose type is {scalar}",
            "Compare it with something."
            if scalar is ir.BOOL
            else f"Write `{spelled}(...)` to truncate it, or `round(...)`. To divide integers, "
            "use `//`.",
        )
    return cast(out, number, scalar)


def integer(out: Emitter, value: Value, role: str) -> Numeric:
    """A value that must be an integer."""
    if is_numeric(value) and not kind_of(out, number := numeric(value)).type.is_float:
        return number
    remedy = "To divide integers, use `//`. To truncate a float, write `int(...)`."
    if isinstance(value, Position):
        numeric(value)
    raise Refusal(
        f"{role} must be an integer, and this is {describe(value)}",
        remedy if is_numeric(value) else "",
    )


def known(value: Value) -> int | float | None:
    """A number's value, if it is a constant."""
    if isinstance(value, Number):
        return value.value.value if isinstance(value.value, ir.Const) else None
    return value if isinstance(value, int | float) else None


def truth(out: Emitter, value: Value) -> ir.Value:
    """Whether a value counts as true."""
    if method := special_method(value, "__bool__") or special_method(value, "__len__"):
        return truth(out, out.inline(method, value))
    is_member = isinstance(value, Number | Choice) and value.enum
    if is_member and not issubclass(value.enum, int | float | enum.Flag):
        return ir.TRUE
    if isinstance(value, Number):
        return out.convert(value.value, ir.BOOL)
    if isinstance(value, Choice):
        return value.build([ir.const(ir.BOOL, constant) for constant in value.constants])
    if isinstance(value, Array | np.ndarray):
        raise Refusal("an array is neither true nor false", "Test an element, or `len(...) > 0`.")
    if isinstance(value, Maybe):
        return out.apply("and", truth(out, value.is_present), truth(out, value.value))
    if isinstance(value, Range):
        return truth(out, out.inline(prelude.has_items, value.start, value.stop, value.step))
    if isinstance(usable(value), Text):
        value = value.template
    items = items_of(value)
    return ir.TRUE if (value if items is None else items) else ir.FALSE
