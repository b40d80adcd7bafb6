"""LINQ over arrays. Operators are only noted, until one that gives a value runs them in a loop."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from gpubuild import ir

from .._machine import arithmetic, layout
from .._machine.control.flow import Edge
from .._machine.values import (
    NULL,
    Array,
    CellRef,
    Opaque,
    Query,
    Refusal,
    Struct,
    Token,
    Value,
    misuse,
    number,
)
from .._metadata.types import BOOLEAN, DOUBLE, INT32, INT64, Named, Type, arguments_of, name_of
from .comparing import equal, order
from .numerics.numbers import promote
from .registry import Call, provides, refusal, scalar_type
from .spans import item, require_natural
from .system import NULLABLE

if TYPE_CHECKING:
    from .._machine.machine import Machine

ENUMERABLE = "System.Linq.Enumerable"
_SOURCES = ("Array", "Reverse", "Range", "Repeat")
_ONE = ir.const(ir.I32, 1)
_Sink = Callable[[Value, list[Edge]], object]
"""Takes an element. It may add edges that end the whole query to the list."""
_EMPTY = "InvalidOperationException: the sequence has no such element"
_REVERSED_AND_WRITTEN = Opaque(
    "an array is written while its `Reverse()` is read, and a kernel has no heap for the copy "
    "that .NET makes",
    "use `Array.Reverse`, or write to another array",
)


@provides(ENUMERABLE, "Where Select TakeWhile SkipWhile Take Skip Range Repeat Zip")
def _note(c: Call) -> Value | None:
    if c.name in ("Take", "Skip") and c.types[1] != INT32:
        return None
    if c.name == "Zip":
        has_lambda = name_of(c.types[-1]) == "System.Func`3"
        if len(c.arguments) > 2 and not has_lambda:
            return None
        last = c.arguments[2] if has_lambda else Token((), arguments_of(c.result)[0])
        return Query((*c.arguments[:2], last), c.name, c.method.arguments[1])
    if c.name in ("Range", "Repeat"):
        require_natural(c.m, c.scalar(1), f"the count of a `{c.name}`")
    if c.name == "Range" and c.m.checked:
        room = c.m.op("sub", ir.I32.maximum, c.m.op("max", c.scalar(0), 0))
        fits = c.m.op("le", c.m.op("sub", c.scalar(1), 1), room)
        c.m.check(fits, "ArgumentOutOfRangeException: a `Range` goes past the greatest `int`")
    indexed = name_of(c.types[1]) == "System.Func`3" and c.name != "Repeat"
    return Query(tuple(c.arguments), c.name + "Indexed" * indexed)


@provides(ENUMERABLE, "Index")
def _number_each(c: Call) -> Value:
    return Query((c.arguments[0], Token((), arguments_of(c.result)[0])), "Index")


@provides(ENUMERABLE, "Reverse")
def _backwards(c: Call) -> Value | None:
    return Query(tuple(c.arguments), "Reverse") if isinstance(c.arguments[0], Array) else None


@provides(ENUMERABLE, "AsEnumerable Cast")
def _same_sequence(c: Call) -> Value | None:
    source = c.arguments[0]
    is_same = c.name != "Cast" or (
        isinstance(source, Array) and (source.element,) == c.method.arguments
    )
    return source if is_same else None


@provides(["<>z__ReadOnlyArray`1", "<>z__ReadOnlySingleElementList`1"], ".ctor")
def _collection_expression(c: Call) -> Value:
    """What C# wraps `[a, b]` in, to pass it as an interface."""
    if "Array" in name_of(c.method.owner):
        return c.arguments[0]
    return Array.of(c.types[0], c.m.new_place(c.types[0], c.arguments[0], escapes=True), _ONE)


def _open(m: Machine, source: Value) -> Value:
    """A sequence that is about to run. Each stage gains a last part, which counts its elements."""

    def open_one(option: Value) -> Value:
        query = option if isinstance(option, Query) else Query((m.array(option),), "Array")
        parts = list(query.parts)
        if query.operator not in _SOURCES:
            parts[0] = _open(m, parts[0])
        if query.operator == "Zip":
            parts[1] = _open(m, parts[1])
        position = m.new_place(INT32, ir.const(ir.I32, 0), "position", escapes=True)
        if query.operator == "Reverse" and isinstance(position, CellRef):
            m.spoil_on_write(position.cell, m.array(parts[0]), _REVERSED_AND_WRITTEN)
        return replace(query, parts=(*parts, position))

    return m.with_each(source, open_one)


def _run(m: Machine, source: Value, sink: _Sink) -> Value:
    """Give each element of a sequence to a sink."""
    return _resume(m, _open(m, source), sink)


def _resume(m: Machine, opened: Value, sink: _Sink) -> Value:
    """Give a sink those elements of an open sequence that no sink has had."""

    def resume(query: Value) -> Value:
        if not isinstance(query, Query):
            raise misuse(query, "a sequence")
        (_generate if query.operator in _SOURCES else _filter)(m, query, sink)
        return NULL

    return m.with_each(opened, resume)


def _generate(m: Machine, query: Query, sink: _Sink) -> None:
    first, place = query.parts[0], query.parts[-1]
    array = m.array(first) if query.operator in ("Array", "Reverse") else None
    stop = m.length(array) if array else m.convert(number(query.parts[1]), ir.I32)

    def iterate(exits: list[Edge]) -> None:
        index = number(m.load(place, INT32))
        if query.operator == "Reverse" and m.checked:
            m.check(m.op("ge", index, 0), _REVERSED_AND_WRITTEN.message)
        m.exit_unless(m.op("lt", index, stop), exits)
        m.store(place, m.op("add_nowrap", index, 1), INT32)
        if array:
            if query.operator == "Reverse":
                index = m.op("sub_nowrap", m.op("sub_nowrap", stop, 1), index)
            sink(m.load(item(m, array, index), array.element), exits)
        elif query.operator == "Range":
            sink(m.op("add", m.convert(number(first), ir.I32), index), exits)
        else:
            sink(first, exits)

    m.repeat(iterate, [place.cell] if isinstance(place, CellRef) else [])


def _filter(m: Machine, query: Query, sink: _Sink) -> None:
    operator, (source, argument, *_, place) = query.operator.removesuffix("Indexed"), query.parts

    def is_below_count() -> ir.Value:
        return m.op("lt", number(m.load(place, INT32)), m.convert(number(argument), ir.I32))

    def stage(value: Value, exits: list[Edge]) -> None:
        def pass_on() -> Value:
            sink(value, exits)
            return NULL

        passes = m.negate(is_below_count()) if operator == "Skip" else ir.TRUE
        position = number(m.load(place, INT32))
        m.store(place, m.op("add", position, 1), INT32)
        indices = [position] * (operator != query.operator)
        if operator == "Zip":
            value = _pair(m, query, value, exits)
        elif isinstance(argument, Token) and isinstance(argument.member, Named):
            value = Struct((position, value), argument.member)
        elif operator == "SkipWhile":  # Its count stays at -1 once it has stopped skipping.
            passes = m.is_set(
                m.choose(
                    m.op("lt", position, 0),
                    lambda: ir.TRUE,
                    lambda: m.negate(m.is_set(m.invoke(argument, value, *indices))),
                )
            )
            m.store(place, m.op("select", passes, -1, m.op("add", position, 1)), INT32)
        elif operator not in ("Take", "Skip"):
            result = m.invoke(argument, value, *indices)
            if operator == "Select":
                value = result
            elif operator == "Where":
                passes = m.is_set(result)
            else:
                m.exit_unless(m.is_set(result), exits)
        m.choose(passes, pass_on, lambda: NULL)
        if operator == "Take":
            m.exit_unless(is_below_count(), exits)

    wanted = is_below_count() if operator == "Take" else ir.TRUE
    m.choose(wanted, lambda: _resume(m, source, stage), lambda: NULL)


def _pair(m: Machine, query: Query, value: Value, exits: list[Edge]) -> Value:
    """Join an element with the next of `Zip`'s second sequence, or end the query."""
    _, others, combine, _ = query.parts
    place = m.new_place(query.element, layout.default_of(query.element))
    m.exit_unless(_advance(m, others, place, query.element), exits)
    other = m.load(place, query.element)
    if isinstance(combine, Token) and isinstance(combine.member, Named):
        return Struct((value, other), combine.member)
    return m.invoke(combine, value, other)


def _advance(m: Machine, opened: Value, place: Value, type_: Type) -> ir.Value:
    """Store the next element of an open sequence, and give whether there was one."""
    found = m.new_place(BOOLEAN, ir.FALSE, "found")

    def take(value: Value, exits: list[Edge]) -> None:
        m.store(place, value, type_)
        m.store(found, ir.TRUE, BOOLEAN)
        m.exit_unless(ir.FALSE, exits)

    _resume(m, opened, take)
    return m.is_set(m.load(found, BOOLEAN))


@provides("System.Collections.Generic.IEnumerable`1", "GetEnumerator")
def _enumerate(c: Call) -> Value:
    (element,) = arguments_of(c.method.owner)
    current = c.m.new_place(element, layout.default_of(element), "current", escapes=True)
    return Query((_open(c.m, c.arguments[0]), current), "Enumerator", element)


@provides("System.Collections.IEnumerator", "MoveNext")
@provides("System.Collections.Generic.IEnumerator`1", "get_Current")
def _enumerator(c: Call) -> Value:
    def act(enumerator: Value) -> Value:
        if not isinstance(enumerator, Query) or enumerator.operator != "Enumerator":
            raise misuse(enumerator, "an enumerator")
        opened, current = enumerator.parts
        if c.name == "MoveNext":
            return _advance(c.m, opened, current, enumerator.element)
        return c.m.load(current, enumerator.element)

    return c.m.with_each(c.arguments[0], act)


def _unknown_form(c: Call) -> Refusal:
    return Refusal(f"a kernel does not have this form of `{c.name}`", "write the loop")


def _source(c: Call, operator: str) -> Value:
    """The call's sequence, with its lambda, if it has one, applied as an operator."""
    if len(c.arguments) == 1:
        return c.arguments[0]
    if len(c.arguments) > 2 or name_of(c.types[1]) != "System.Func`2":
        raise _unknown_form(c)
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


@provides(ENUMERABLE, "Sum Average")
def _sum(c: Call) -> Value:
    m, element = c.m, (arguments_of(c.types[-1]) or (c.result,))[-1]
    # .NET adds floats as doubles, and the integers of an average as longs.
    kind = DOUBLE if scalar_type(element).is_float else INT64 if c.name == "Average" else element
    scalar = scalar_type(kind)

    def add(total: Value, value: Value) -> Value:
        return arithmetic.checked(m, "add", number(total), m.convert(number(value), scalar))

    source = _source(c, "Select")
    # .NET starts the average of a query from its first element, which keeps a -0.0.
    start = ir.const(scalar, -0.0 if c.name == "Average" and isinstance(source, Query) else 0)
    total, count = _fold(m, source, kind, start, add)
    if c.name == "Sum":
        return c.give(number(total))
    _require_some(m, count)
    return c.give(m.op("div", m.convert(number(total), ir.F64), m.convert(count, ir.F64)))


@provides(ENUMERABLE, "Min Max")
def _extreme(c: Call) -> Value | None:
    m, scalar, is_max = c.m, layout.scalar_of(c.result), c.name == "Max"
    if scalar is None:
        return _extreme_by(c)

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


@provides(ENUMERABLE, "MinBy MaxBy")
def _extreme_by(c: Call) -> Value:
    """The first element whose key, or else which itself, is the least or the greatest."""
    m, has_keys = c.m, c.name.endswith("By")
    kind = c.method.arguments[1] if has_keys else c.result
    if name_of(kind) == NULLABLE or (has_keys and len(c.arguments) > 2):
        raise _unknown_form(c)
    best, started = m.new_place(kind, layout.default_of(kind)), m.new_place(BOOLEAN, ir.FALSE)

    def step(chosen: Value, value: Value) -> Value:
        key = m.invoke(c.arguments[1], value) if has_keys else value

        def beats() -> Value:
            rank = order(m, kind, key, m.load(best, kind))
            return m.op("gt" if c.name.startswith("Max") else "lt", rank, 0)

        def take() -> Value:
            m.store(best, key, kind)
            return value

        is_better = m.choose(m.is_set(m.load(started, BOOLEAN)), beats, lambda: ir.TRUE)
        m.store(started, ir.TRUE, BOOLEAN)
        return m.choose(m.is_set(is_better), take, lambda: chosen)

    source = c.arguments[0] if has_keys else _source(c, "Select")
    chosen, count = _fold(m, source, c.result, layout.default_of(c.result), step)
    _require_some(m, count)
    return chosen


@provides(ENUMERABLE, "Count LongCount")
def _count(c: Call) -> Value:
    return c.give(_fold(c.m, _source(c, "Where"), BOOLEAN, ir.FALSE, lambda flag, _: flag)[1])


@provides(ENUMERABLE, "Any All Contains")
def _search(c: Call) -> Value | None:
    m = c.m
    if c.name == "Contains" and len(c.arguments) != 2:
        return None
    source = c.arguments[0] if c.name == "Contains" else _source(c, "Select")
    found = m.new_place(BOOLEAN, ir.FALSE, "found")

    def test(value: Value, exits: list[Edge]) -> None:
        if c.name == "Contains":
            stops = equal(m, c.types[1], value, c.arguments[1])
        elif c.name == "All":
            stops = m.negate(m.is_set(value))
        else:
            stops = m.is_set(value) if len(c.arguments) > 1 else ir.TRUE
        m.store(found, stops, BOOLEAN)
        m.exit_unless(m.negate(stops), exits)

    _run(m, source, test)
    result = m.is_set(m.load(found, BOOLEAN))
    return m.negate(result) if c.name == "All" else result


@provides(ENUMERABLE, "First FirstOrDefault Last LastOrDefault ElementAt")
def _pick(c: Call) -> Value:
    default, first = layout.default_of(c.result), not c.name.startswith("Last")
    if c.name == "ElementAt":
        if c.types[1] != INT32:
            raise _unknown_form(c)
        if c.m.checked:
            c.m.check(c.m.op("ge", c.scalar(1), 0), _EMPTY)
        source: Value = Query(tuple(c.arguments), "Skip")
    else:
        if c.types[-1] == c.result:
            default, c = c.arguments[-1], replace(c, arguments=c.arguments[:-1])
        source = _source(c, "Where")
    value, count = _fold(c.m, source, c.result, default, lambda _, new: new, first)
    if not c.name.endswith("OrDefault"):
        _require_some(c.m, count)
    return value


def items_of(m: Machine, source: Value) -> list[Value]:
    """The items of a sequence in a static initialiser."""
    values: list[Value] = []
    _run(m, source, lambda value, _: values.append(value))
    return values


@provides(ENUMERABLE, "ToArray")
def _to_array(c: Call) -> Value:
    """Only a static initialiser knows how long the array is."""
    if not c.m.knows_every_value:
        raise refusal(c.method)
    values = items_of(c.m, c.arguments[0])
    array = c.m.new_array(c.method.arguments[0], [ir.const(ir.I32, len(values))], ir.Space.LOCAL)
    for index, value in enumerate(values):
        c.m.store(item(c.m, array, ir.const(ir.I32, index)), value, array.element)
    return array


@provides(ENUMERABLE, "Aggregate")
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
