"""LINQ over arrays. Operators are only noted, until one that gives a value runs them in a loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from gpubuild import ir

from .._machine import arithmetic, layout
from .._machine.flow import Edge
from .._machine.values import NULL, Query, Refusal, Value, number
from .._metadata.types import BOOLEAN, DOUBLE, INT32, INT64, Type, arguments_of, name_of
from .numbers import equals, promote
from .registry import Call, provides, refusal, scalar_type
from .spans import count_up, item

if TYPE_CHECKING:
    from .._machine.machine import Machine

_ENUMERABLE = "System.Linq.Enumerable"
_Sink = Callable[[Value, list[Edge]], object]
"""Takes an element. It may add edges that end the whole query to the list."""
_EMPTY = "InvalidOperationException: the sequence has no such element"


@provides(_ENUMERABLE, "Where Select TakeWhile Take Skip Range Repeat")
def _note(c: Call) -> Value | None:
    if c.name in ("Take", "Skip") and c.types[1] != INT32:
        return None
    indexed = name_of(c.types[1]) == "System.Func`3" and c.name != "Repeat"
    return Query(tuple(c.arguments), c.name + "Indexed" * indexed)


def _run(m: Machine, source: Value, sink: _Sink) -> Value:
    """Give each element of a sequence to a sink."""
    return m.with_each(source, lambda option: _run_one(m, option, sink))


def _run_one(m: Machine, source: Value, sink: _Sink) -> Value:
    if not isinstance(source, Query):
        array = m.array(source)
        count_up(
            m,
            m.length(array),
            lambda k, exits: sink(m.load(item(m, array, k), array.element), exits),
        )
        return NULL
    operator, (first, second) = source.operator.removesuffix("Indexed"), source.parts
    if operator in ("Range", "Repeat"):

        def generate(k: ir.Value, exits: list[Edge]) -> None:
            sink(
                m.op("add", m.convert(number(first), ir.I32), k) if operator == "Range" else first,
                exits,
            )

        count_up(m, m.convert(number(second), ir.I32), generate)
        return NULL
    seen = m.new_place(INT32, ir.const(ir.I32, 0), "position")

    def stage(value: Value, exits: list[Edge]) -> None:
        def pass_on() -> Value:
            sink(value, exits)
            return NULL

        position = number(m.load(seen, INT32))
        m.store(seen, following := m.op("add", position, 1), INT32)
        if operator in ("Take", "Skip"):
            count = m.convert(number(second), ir.I32)
            if operator == "Skip":
                m.choose(m.op("ge", position, count), pass_on, lambda: NULL)
            else:
                pass_on()
                m.exit_unless(m.op("lt", following, count), exits)
            return
        result = m.invoke(second, value, *[position] * (operator != source.operator))
        if operator == "Select":
            sink(result, exits)
        elif operator == "Where":
            m.choose(m.is_set(result), pass_on, lambda: NULL)
        else:
            m.exit_unless(m.is_set(result), exits)
            pass_on()

    wanted = m.op("gt", m.convert(number(second), ir.I32), 0) if operator == "Take" else ir.TRUE
    m.choose(wanted, lambda: _run(m, first, stage), lambda: NULL)
    m.forget(seen)
    return NULL


def _source(c: Call, operator: str) -> Value:
    """The call's sequence, with its lambda, if it has one, applied as an operator."""
    if len(c.arguments) == 1:
        return c.arguments[0]
    if len(c.arguments) > 2 or name_of(c.types[1]) != "System.Func`2":
        raise Refusal(f"a kernel does not have this form of `{c.name}`", "write the loop")
    return Query(tuple(c.arguments), operator)


def _fold(
    m: Machine,
    source: Value,
    type_: Type,
    initial: Value,
    step: Callable[[Value, Value], Value],
    first_only: bool = False,
) -> tuple[Value, ir.Value]:
    """Accumulate a sequence. It also gives the number of elements."""
    total, count = m.new_place(type_, initial, "total"), m.new_place(INT32, ir.const(ir.I32, 0))

    def take(value: Value, exits: list[Edge]) -> None:
        m.store(total, step(m.load(total, type_), value), type_)
        m.store(count, m.op("add", number(m.load(count, INT32)), 1), INT32)
        if first_only:
            m.exit_unless(ir.FALSE, exits)

    _run(m, source, take)
    result = m.load(total, type_), number(m.load(count, INT32))
    m.forget(total)
    m.forget(count)
    return result


def _require_some(m: Machine, count: ir.Value) -> None:
    if m.checked:
        m.check(m.op("gt", count, 0), _EMPTY)


@provides(_ENUMERABLE, "Sum Average")
def _sum(c: Call) -> Value:
    m, element = c.m, (arguments_of(c.types[-1]) or (c.result,))[-1]
    # .NET adds floats as doubles, and the integers of an average as longs.
    kind = DOUBLE if scalar_type(element).is_float else INT64 if c.name == "Average" else element
    scalar = scalar_type(kind)

    def add(total: Value, value: Value) -> Value:
        return arithmetic.checked(m, "add", number(total), m.convert(number(value), scalar))

    total, count = _fold(m, _source(c, "Select"), kind, layout.default_of(kind), add)
    if c.name == "Sum":
        return c.give(number(total))
    _require_some(m, count)
    return c.give(m.op("div", m.convert(number(total), ir.F64), m.convert(count, ir.F64)))


@provides(_ENUMERABLE, "Min Max")
def _extreme(c: Call) -> Value:
    m, scalar, is_max = c.m, scalar_type(c.result), c.name == "Max"

    def better(best: Value, value: Value) -> Value:
        old, new = (promote(m, m.convert(number(v), scalar)) for v in (best, value))
        if not scalar.is_float:
            return m.fit(m.op(c.name.lower(), old, new), scalar)
        # A NaN is less than every number.
        is_nan = m.op("ne", old, old) if is_max else m.op("ne", new, new)
        takes = m.op("or", m.op("gt" if is_max else "lt", new, old), is_nan)
        return m.fit(m.op("select", takes, new, old), scalar)

    limits = (float("inf"), float("nan")) if scalar.is_float else (scalar.maximum, scalar.minimum)
    initial = m.widen(ir.const(scalar, limits[is_max]))
    best, count = _fold(m, _source(c, "Select"), c.result, initial, better)
    _require_some(m, count)
    return best


@provides(_ENUMERABLE, "Count LongCount")
def _count(c: Call) -> Value:
    return c.give(_fold(c.m, _source(c, "Where"), BOOLEAN, ir.FALSE, lambda flag, _: flag)[1])


@provides(_ENUMERABLE, "Any All Contains")
def _search(c: Call) -> Value | None:
    m = c.m
    if c.name == "Contains" and len(c.arguments) != 2:
        return None
    source = c.arguments[0] if c.name == "Contains" else _source(c, "Select")
    found = m.new_place(BOOLEAN, ir.FALSE, "found")

    def test(value: Value, exits: list[Edge]) -> None:
        if c.name == "Contains":
            wanted = promote(m, c.scalar(1))
            stops = equals(m, m.convert(number(value), ir.scalar_type(wanted)), wanted)
        elif c.name == "All":
            stops = m.negate(m.is_set(value))
        else:
            stops = m.is_set(value) if len(c.arguments) > 1 else ir.TRUE
        m.store(found, stops, BOOLEAN)
        m.exit_unless(m.negate(stops), exits)

    _run(m, source, test)
    result = m.is_set(m.load(found, BOOLEAN))
    return m.negate(result) if c.name == "All" else result


@provides(_ENUMERABLE, "First FirstOrDefault Last LastOrDefault")
def _pick(c: Call) -> Value:
    default, first = layout.default_of(c.result), c.name.startswith("First")
    value, count = _fold(c.m, _source(c, "Where"), c.result, default, lambda _, new: new, first)
    if not c.name.endswith("OrDefault"):
        _require_some(c.m, count)
    return value


@provides(_ENUMERABLE, "ToArray")
def _to_array(c: Call) -> Value:
    """Only a static initialiser knows how long the array is."""
    if not c.m.knows_every_value:
        raise refusal(c.method)
    values: list[Value] = []
    _run(c.m, c.arguments[0], lambda value, _: values.append(value))
    array = c.m.new_array(c.method.arguments[0], [ir.const(ir.I32, len(values))], ir.Space.LOCAL)
    for index, value in enumerate(values):
        c.m.store(item(c.m, array, ir.const(ir.I32, index)), value, array.element)
    return array


@provides(_ENUMERABLE, "Aggregate")
def _aggregate(c: Call) -> Value:
    m, source = c.m, c.arguments[0]
    if len(c.arguments) > 2:
        function = c.arguments[2]
        total, _ = _fold(
            m, source, c.types[1], c.arguments[1], lambda a, b: m.invoke(function, a, b)
        )
        return m.invoke(c.arguments[3], total) if len(c.arguments) > 3 else total
    started = m.new_place(BOOLEAN, ir.FALSE)

    def step(total: Value, value: Value) -> Value:
        is_later = m.is_set(m.load(started, BOOLEAN))
        m.store(started, ir.TRUE, BOOLEAN)
        return m.choose(is_later, lambda: m.invoke(c.arguments[1], total, value), lambda: value)

    total, count = _fold(m, source, c.result, layout.default_of(c.result), step)
    _require_some(m, count)
    return total
