"""The types of numbers: weak and strong ones, how they combine, and how they convert."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from gpubuild import ir
from gpubuild.plugin import Diagnostic
from gpubuild.plugin.python import Position

from . import prelude
from .emitter import Emitter
from .kinds import (
    Complex,
    Dict,
    Maybe,
    Number,
    PickedConstant,
    Range,
    Refusal,
    Selection,
    Slot,
    Text,
    Value,
    describe,
    is_array,
    items_of,
    usable,
)
from .methods import special_method
from .reads import read
from .widening import MIXED, Origin

Numeric: TypeAlias = Number | PickedConstant | int | float


class Kind(NamedTuple):
    """A number's type. For a weak number, the type that holds it until it meets another."""

    type: ir.Scalar
    weak: bool = False
    is_long: bool = False


BOOL = Kind(ir.BOOL)
LONG = Kind(ir.I64, is_long=True)
WEAK_FLOAT = Kind(ir.F64, True)
UNSIGNED = {ir.I32: ir.U32, ir.U32: ir.U32, ir.I64: ir.U64, ir.U64: ir.U64}
_WEAK_INTEGERS = (ir.I32, ir.I64, ir.U64)

WHOLE_ARRAY_REMEDY = "Pick an element, as in `x[i]`, or reduce the array, as in `x.sum()`."


def is_numeric(value: Value) -> bool:
    """Whether a value is a number, or an enum member that stands for one."""
    if isinstance(value, enum.Enum):
        return isinstance(value.value, int) or isinstance(value, float)
    return isinstance(value, Number | PickedConstant | Slot | int | float)


def numeric(value: Value) -> Numeric:
    """A value that must be a number."""
    if type(value) in (Number, int, float, bool, PickedConstant):
        return value  # type: ignore[no-any-return]
    if isinstance(value, enum.Enum) and isinstance(value.value, int):
        return int(value.value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if is_array(value):
        raise Refusal(
            f"one number is needed here, and this is {describe(value)}", WHOLE_ARRAY_REMEDY
        )
    if isinstance(value, Complex):
        raise Refusal(
            f"a real number is needed here, and this is {describe(value)}",
            "Take its `.real`, its `.imag` or its `abs(...)`. For a function of it, use `cmath`.",
        )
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
        is_long = value.is_long or (value.type is ir.I64 is out.integer and not value.weak)
        return Kind(value.type, value.weak, is_long)
    if isinstance(value, PickedConstant):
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
        real, whole = (a, b) if a.type.is_float else (b, a)
        is_numpy_wide = whole.type.bits == 64 and not (whole.weak or whole.is_long)
        return Kind(ir.F64) if real.type is ir.F32 and is_numpy_wide else real
    if a.weak != b.weak:
        return b if a.weak else a
    if a.weak:
        return max(a, b, key=lambda kind: _WEAK_INTEGERS.index(kind.type))
    if a.type.is_signed == b.type.is_signed:
        return max(a, b, key=lambda kind: (kind.type.bits, not kind.is_long))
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
                kind = _combine(kind, LONG if value.type is ir.I64 else Kind(value.type))
    return kind


def arithmetic_kind(out: Emitter, values: Iterable[Numeric]) -> Kind:
    """The type in which arithmetic on some numbers is done. A bool counts as 0 or 1."""
    kind = meeting(out, [*values])
    return Kind(out.integer, True) if kind == BOOL else kind


def float_kind(out: Emitter, values: Iterable[Numeric]) -> Kind:
    """The type in which a function of floats is computed."""
    return common([WEAK_FLOAT, *(kind_of(out, value) for value in values)])


def wrap(value: ir.Value, weak: bool = False) -> Numeric:
    """An IR value as a number."""
    scalar = ir.scalar_type(value)
    if isinstance(value, ir.Const) and (weak or scalar is ir.BOOL):
        return value.value
    return Number(value, scalar, weak and scalar is not ir.BOOL)


def typed(value: ir.Value, kind: Kind, sources: Iterable[Numeric] = ()) -> Numeric:
    """An IR value as a number of some kind, which was computed from others."""
    number = wrap(value, kind.weak)
    if isinstance(number, Number):
        number.is_long = kind.is_long
        origins = [each.origin for each in sources if isinstance(each, Number) and each.origin]
        number.origin = Origin.after(origins) if origins else None
    return number


def stored_type(values: Iterable[Numeric | Slot]) -> ir.Scalar | None:
    """The narrow type that NumPy would hold all of some numbers in, if there is one."""
    types, constants = set[ir.Scalar | None](), list[float]()
    for value in values:
        if isinstance(value, Number | Slot):
            types.add(value.stored)
        else:
            constants += value.constants if isinstance(value, PickedConstant) else (value,)
    if types == {ir.U8, ir.U16}:
        types = {ir.U16}
    if len(types) != 1 or (scalar := types.pop()) is None:
        return None
    if scalar.is_float:
        return scalar if all(ir.const(scalar, c).value == c for c in constants) else None
    holds = all(isinstance(c, int) and scalar.minimum <= c <= scalar.maximum for c in constants)
    return scalar if holds else None


def one_of(value: ir.Value, kind: Kind, sources: Sequence[Numeric]) -> Numeric:
    """A result that is within the range of any narrow type that holds all its sources."""
    number = typed(value, kind, sources)
    if isinstance(number, Number):
        number.stored = stored_type(sources)
    return number


def widen(out: Emitter, value: ir.Value) -> Numeric:
    """A value that has been read. A narrow integer becomes an `int`, and a narrow float an f32."""
    scalar = ir.scalar_type(value)
    if scalar.is_narrow:
        wide = out.integer if scalar.is_integer else scalar.compute
        return Number(out.convert(value, wide), wide, stored=scalar)
    if scalar is ir.I32 or scalar is out.integer:
        return Number(value, scalar, origin=Origin(is_numpy=True))
    return wrap(value)


def constant(value: float, scalar: ir.Scalar) -> ir.Const:
    """A weak constant in a type, which must hold it."""
    if scalar.is_integer:
        if scalar.minimum <= value <= scalar.maximum:
            return ir.Const(scalar, int(value))
        remedy = ""
        if isinstance(value, int):
            remedy = f"For its low bits, write `{ir.const(scalar, value).value}`."
        fits = next((s for s in _WEAK_INTEGERS if s.minimum <= value <= s.maximum), None)
        if fits and scalar.bits >= 32:
            remedy = f"Write `gb.{fits}({value})` to compute in that type. {remedy}"
        raise Refusal(f"{_short(value)} does not fit in {scalar}", remedy)
    if abs(value) < 2**1023 or isinstance(value, float):
        rounded = ir.const(scalar, value)
        if math.isfinite(rounded.value) or not math.isfinite(value):
            return rounded
    raise Refusal(f"{_short(value)} does not fit in {scalar}", "Use a wider type, or `math.inf`.")


def _short(value: float) -> str:
    return str(value) if isinstance(value, float) or abs(value) < 2**128 else "this integer"


def extreme_factor(values: Iterable[Numeric]) -> float | None:
    """A weak constant among some numbers, or a factor of one, that an f32 would lose."""
    for value in values:
        if isinstance(value, Number):
            if value.weak and value.origin and value.origin.extreme:
                return value.origin.extreme
            continue
        for number in value.constants if isinstance(value, PickedConstant) else (value,):
            is_plain = not isinstance(number, float) or not 0 < abs(number) < math.inf
            if not is_plain and not math.isclose(
                ir.const(ir.F32, number).value, number, rel_tol=1e-6
            ):
                return number
    return None


def cast(out: Emitter, value: Numeric, scalar: ir.Scalar) -> ir.Value:
    """A number in the type that it meets. A weak constant must fit."""
    if isinstance(value, Number):
        if value.origin and value.type is not scalar:
            out.demands.met[scalar].append(value.origin)
        return out.convert(value.value, scalar)
    if not isinstance(value, PickedConstant):
        return constant(value, scalar)
    built = value.build([constant(each, scalar) for each in value.constants])
    if scalar.is_integer:
        out.within(built, int(min(value.constants)), int(max(value.constants)))
    return built


def own_value(out: Emitter, value: Numeric) -> ir.Value:
    """A number that meets no type."""
    return cast(out, value, kind_of(out, value).type)


def keep_width(out: Emitter, value: Numeric) -> None:
    """Say that a number's bits are about to be looked at, so that it must not be widened."""
    if isinstance(value, Number) and value.origin:
        out.demands.bit_patterns.append(value.origin)


def operands(out: Emitter, values: Sequence[Numeric], kind: Kind) -> list[ir.Value]:
    """Numbers made ready for an operation in a type."""
    if kind.type is ir.F64 and out.unasked_f64 is None:
        _notice_f64(out, values, kind)
    return [cast(out, value, kind.type) for value in values]


def outcome(out: Emitter, value: ir.Value, kind: Kind, sources: Iterable[Numeric] = ()) -> Numeric:
    """The result of an operation on `operands`."""
    return typed(out.convert(value, kind.type), kind, sources)


def float_operation(
    out: Emitter, values: Sequence[Numeric], compute: Callable[..., ir.Value]
) -> Numeric:
    """An operation on floats. NumPy's f64 is kept for an f32 with an i32 if it heads for an f64."""
    kind, site = float_kind(out, values), out.site
    is_mixed = kind.type is ir.F32 and any(_is_beyond_f32(out, value) for value in values)
    if is_mixed and site in out.findings.widened:
        kind = Kind(ir.F64)
    result = outcome(out, compute(*operands(out, values, kind)), kind, values)
    if is_mixed and kind.type is ir.F32 and isinstance(result, Number):
        result.origin = Origin([result.origin] if result.origin else [], site, MIXED)
    return result


def _is_beyond_f32(out: Emitter, value: Numeric) -> bool:
    """Whether a number is a NumPy integer that an f32 may not hold."""
    if not isinstance(value, Number) or not value.type.is_integer or value.stored:
        return False
    is_numpy = value.type is ir.U32 or bool(value.origin and value.origin.is_numpy)
    return is_numpy and max(map(abs, out.bounds(value.value))) > 2**24


def _notice_f64(out: Emitter, values: Sequence[Numeric], kind: Kind) -> None:
    varying = [v for v in values if isinstance(v, Number) and not isinstance(v.value, ir.Const)]
    if not varying and not any(isinstance(value, PickedConstant) for value in values):
        return
    message = "this is computed in f64, which is slow on most GPUs, because "
    if kind.weak:
        names = (getattr(value.value, "name", "") for value in varying)
        name = next((name for name in names if name.isidentifier()), "...")
        message += "it is made only from integers and Python numbers"
        remedy = f"Write `gb.f32({name})` to compute in f32, or `gb.f64({name})` if f64 is meant."
    elif not any(value.type is ir.F32 for value in varying):
        return
    elif not any(isinstance(value, Number) and value.type is ir.F64 for value in values):
        message += "NumPy gives that for an f32 with a 64-bit integer"
        remedy = "Convert the integer with `gb.f32(...)`, or with `gb.f64(...)` if f64 is meant."
    else:
        message += "it uses a captured NumPy float64"
        remedy = (
            "Capture a Python float, or a table with `dtype=np.float32`. If f64 is meant, write "
            "`gb.f64(...)`."
        )
    out.unasked_f64 = Diagnostic("warning", message, out.location, remedy)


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
    is_member = isinstance(value, Number | PickedConstant) and value.enum
    if is_member and not issubclass(value.enum, int | float | enum.Flag):
        return ir.TRUE
    if isinstance(value, Number):
        return out.convert(value.value, ir.BOOL)
    if isinstance(value, PickedConstant):
        return value.build([ir.const(ir.BOOL, constant) for constant in value.constants])
    if is_array(value) or isinstance(value, Selection):
        remedy = "Test an element, or use `.any()`, `.all()` or `len(...) > 0`."
        raise Refusal("an array is neither true nor false", remedy)
    if isinstance(value, Complex):
        return out.apply("or", *(truth(out, part) for part in value.items))
    if isinstance(value, Maybe):
        return out.apply("and", truth(out, value.is_present), truth(out, value.value))
    if isinstance(value, Range):
        return truth(out, out.inline(prelude.has_items, value.start, value.stop, value.step))
    if isinstance(usable(value), Text):
        value = value.template
    items = value.pairs if isinstance(value, Dict) else items_of(value)
    return ir.TRUE if (read("truth", value) if items is None else items) else ir.FALSE
