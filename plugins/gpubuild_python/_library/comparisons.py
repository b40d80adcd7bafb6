"""Comparisons, `is` and `in`, and the choice that `min` and `max` make, on any values."""

from __future__ import annotations

import dataclasses
import enum
import math
import operator
from collections.abc import Sequence

from gpubuild import ir

from .._values import complexes, integers, prelude
from .._values.captures import as_record
from .._values.emitter import Emitter
from .._values.enums import as_member, is_flag, shared_enum
from .._values.joins import pick
from .._values.kinds import (
    Composite,
    Dict,
    List,
    Maybe,
    Method,
    Number,
    PickedConstant,
    Range,
    Record,
    Refusal,
    Selection,
    Text,
    Value,
    describe,
    is_array,
    items_of,
    usable,
)
from .._values.methods import class_of, overrides, special_method
from .._values.numbers import (
    BOOL,
    Numeric,
    arithmetic_kind,
    cast,
    is_numeric,
    kind_of,
    meeting,
    numeric,
    one_of,
    operands,
    truth,
    wrap,
)
from .._values.reads import read
from .operators import by_methods, fold, keeping_signs, unary

_COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


def compare(out: Emitter, symbol: str, left: Value, right: Value) -> Value:
    if symbol in ("is not", "not in"):
        return unary(out, "not", compare(out, "is" if symbol == "is not" else "in", left, right))
    subject = right if left is None else left if right is None else None
    if isinstance(subject, Maybe) and symbol in ("is", "==", "!="):
        present = Number(truth(out, subject.is_present), ir.BOOL)
        out.none_tests[present] = subject, True
        return present if symbol == "!=" else unary(out, "not", present)
    usable(left), usable(right)
    if symbol == "in":
        return _contains(out, right, left)
    if symbol == "is":
        return _is(out, left, right)
    if isinstance(left, Selection) or isinstance(right, Selection):
        raise Selection.refusal()
    if (is_array(left) and right is not None) or (is_array(right) and left is not None):
        return out.elementwise(lambda a, b: compare(out, symbol, a, b), left, right)
    name = _COMPARISONS[symbol]
    own, mirrored = f"__{name}__", f"__{_MIRRORED.get(name, name)}__"
    # Where the left record has no method of its own, that of `tuple` answers.
    is_tuples = isinstance(left, Record) and not (special_method(left, own) or _is_dataclass(left))
    if not is_tuples or overrides(right, left, mirrored):
        result = by_methods(out, left, own, right, mirrored)
        if result is not NotImplemented:
            return result
    if _is_dataclass(left) or _is_dataclass(right):
        return _compare_dataclasses(out, symbol, as_record(out, left), as_record(out, right))
    if type(left) is type(right) and isinstance(left, Range | Method | Dict) and left is not right:
        raise Refusal(f"`{symbol}` cannot compare {describe(left)} with another")
    if _is_static(left) and _is_static(right):
        if is_numeric(left) and is_numeric(right):  # As they would be at run time.
            return bool(getattr(operator, name)(numeric(left), numeric(right)))
        try:
            return read(name, left, right)
        except TypeError:
            raise Refusal(
                f"`{symbol}` cannot compare {describe(left)} with {describe(right)}"
            ) from None
    first, second = items_of(left), items_of(right)
    if first is not None and second is not None:
        if isinstance(left, List) != isinstance(right, List) and symbol in ("==", "!="):
            return symbol == "!="
        return _compare_tuples(out, symbol, first, second)
    if symbol in ("==", "!=") and (left is None or right is None):
        return symbol == "!="
    if complexes.has_complex((left, right)):
        if symbol not in ("==", "!="):
            raise Refusal("complex numbers have no order", "Compare `abs(...)`, or `.real`.")
        are_equal = complexes.are_equal(out, left, right)
        return are_equal if symbol == "==" else unary(out, "not", are_equal)
    return wrap(_compare_numbers(out, name, numeric(left), numeric(right)))


def _is_dataclass(value: Value) -> bool:
    return isinstance(value, Record) and dataclasses.is_dataclass(value.kind)


def _compare_dataclasses(out: Emitter, symbol: str, left: Value, right: Value) -> Value:
    """As the methods that `dataclasses` writes."""
    kind, is_equality = class_of(left), symbol in ("==", "!=")
    if symbol == "!=":
        return unary(out, "not", compare(out, "==", left, right))
    if is_equality and kind is not class_of(right):
        return False
    option = "eq" if is_equality else "order"
    if kind is not class_of(right) or not getattr(kind.__dataclass_params__, option):
        raise Refusal(
            f"`{symbol}` cannot compare {describe(left)} with {describe(right)}",
            f"Compare their fields, or write `@dataclass({option}=True)`.",
        )
    counted = [k for k, field in enumerate(dataclasses.fields(kind)) if field.compare]
    return _compare_tuples(
        out, symbol, *([side.items[k] for k in counted] for side in (left, right))
    )


def _is_static(value: Value) -> bool:
    is_computed = isinstance(value, Number | PickedConstant | Record | Composite | Text | tuple)
    return not is_computed and not is_array(value)


def _compare_numbers(out: Emitter, name: str, a: Numeric, b: Numeric) -> ir.Value:
    if isinstance(a, PickedConstant) and not isinstance(b, Number | PickedConstant):
        return a.build([ir.const(ir.BOOL, getattr(operator, name)(c, b)) for c in a.constants])
    kinds = kind_of(out, a), kind_of(out, b)
    a, b = _bound_for(a, b, _MIRRORED.get(name, name)), _bound_for(b, a, name)
    if kinds == (BOOL, BOOL) and name in ("eq", "ne"):
        return out.apply(name, truth(out, a), truth(out, b))
    if (
        isinstance(a, Number)
        and isinstance(b, Number)
        and a.type.is_integer
        and b.type.is_integer
        and a.type.is_signed != b.type.is_signed
    ):
        return _compare_signs(out, name, a, b)
    return out.apply(name, *operands(out, (a, b), arithmetic_kind(out, (a, b))))


def _bound_for(bound: Numeric, other: Numeric, name: str) -> Numeric:
    """An integer in place of a weak float that an integer is compared with, which spares f64."""
    if not (isinstance(bound, float) and isinstance(other, Number) and other.type.is_integer):
        return bound
    if not other.type.minimum <= bound <= other.type.maximum or (
        name in ("eq", "ne") and bound % 1
    ):
        return bound
    return math.ceil(bound) if name in ("lt", "ge") else math.floor(bound)


def _compare_signs(out: Emitter, name: str, a: Number, b: Number) -> ir.Value:
    """Compare a signed with an unsigned integer by value, as NumPy does."""
    scalar = ir.U64 if 64 in (a.type.bits, b.type.bits) else ir.U32
    result = out.apply(name, cast(out, a, scalar), cast(out, b, scalar))
    signed = a if a.type.is_signed else b
    if out.bounds(signed.value)[0] >= 0:
        return result
    if getattr(operator, name)(*((-1, 0) if signed is a else (0, -1))):
        return out.apply("or", out.apply("lt", signed.value, 0), result)
    return out.apply("and", out.apply("ge", signed.value, 0), result)


def _compare_tuples(
    out: Emitter, symbol: str, left: Sequence[Value], right: Sequence[Value]
) -> Value:
    result = compare(out, symbol, len(left), len(right))
    for a, b in reversed(list(zip(left, right, strict=False))):
        equal = compare(out, "==", a, b)
        decided = symbol == "!=" if symbol in ("==", "!=") else compare(out, symbol, a, b)
        result = wrap(out.apply("select", *(truth(out, v) for v in (equal, result, decided))))
    return result


def _is(out: Emitter, left: Value, right: Value) -> Value:
    if left is None or right is None or (_is_static(left) and _is_static(right)):
        return left is right
    for one, other in ((left, right), (right, left)):
        if isinstance(one, enum.Enum):
            return compare(out, "==", numeric(one), as_member(other, None))
        if isinstance(one, bool):
            is_bool = isinstance(other, Number) and other.type is ir.BOOL
            return compare(out, "==", one, other) if is_bool else False
        if isinstance(one, type) or one is NotImplemented:
            return False
    raise Refusal("`is` cannot compare values that are computed in a kernel", "Use `==`.")


def _contains(out: Emitter, container: Value, item: Value) -> Value:
    if method := special_method(container, "__contains__"):
        return wrap(truth(out, out.inline(method, container, item)))
    if is_flag(shared_enum((container, item))):
        return out.inline(prelude.has_flags, container, item)
    if isinstance(container, Dict):
        container = container.keys
    if isinstance(container, frozenset):
        container = tuple(sorted(container, key=repr))
    if isinstance(container, Range):
        return out.inline(prelude.in_range, item, container.start, container.stop, container.step)
    if is_array(container) and not isinstance(container, tuple):
        return out.inline(prelude.in_array, item, container)
    if isinstance(container, str) and isinstance(item, str):
        return item in container
    if (items := items_of(container)) is None:
        raise Refusal(f"`in` cannot look in {describe(container)}", "Use a tuple.")
    found: ir.Value = ir.FALSE
    for candidate in items:
        found = out.apply("or", found, truth(out, compare(out, "==", item, candidate)))
    return wrap(found)


def extreme(out: Emitter, name: str, first: Value, second: Value) -> Value:
    """`min` or `max` of two values. As in CPython, the first stays unless the second beats it."""
    first, second = as_record(out, first), as_record(out, second)
    has_order = any(special_method(first, method) for method in ("__lt__", "__gt__"))
    if has_order or (items_of(first) is not None and items_of(second) is not None):
        wins = truth(out, compare(out, "<" if name == "min" else ">", second, first))
        return pick(out, wins, (first, second))
    pair = numeric(first), numeric(second)
    if (result := fold(min if name == "min" else max, pair)) is not None:
        return result
    kind = keeping_signs(out, meeting(out, pair), pair)
    a, b = operands(out, pair, kind)
    if kind == BOOL:
        return wrap(out.apply("and" if name == "min" else "or", a, b))
    if kind.type.is_integer:
        return one_of(integers.extreme(out, name, a, b), kind, pair)
    beaten = out.apply("lt" if name == "min" else "gt", b, a)
    return one_of(out.apply("select", beaten, b, a), kind, pair)
