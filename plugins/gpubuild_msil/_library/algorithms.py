"""The loops over an array or a span: filling, copying, sorting and searching."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from gpubuild import ir

from .._machine import arithmetic, layout
from .._machine.control.flow import Edge
from .._machine.layout import SPANS
from .._machine.values import NULL, Array, MemoryRef, Refusal, Value, number
from .._metadata.types import BYTE, INT32, ArrayType, Type, name_of
from .comparing import equal, order
from .registry import Call, provides
from .spans import ARRAY, EXTENSIONS, HELPERS, ZERO, flat, item, part, recast, sliced

if TYPE_CHECKING:
    from .._machine.machine import Machine


def count_up(m: Machine, stop: ir.Value, body: Callable[[ir.Value, list[Edge]], object]) -> None:
    """Run a body for each index below `stop`. It may add edges that leave the loop to a list."""
    counter = m.cell(m.site(), "counter", "index")
    m.state[counter] = ZERO

    def iterate(exits: list[Edge]) -> None:
        index = number(m.read(counter))
        m.exit_unless(m.op("lt", index, stop), exits)
        body(index, exits)
        m.state[counter] = m.op("add_nowrap", index, 1)

    m.repeat(iterate, [counter])
    del m.state[counter]


def _at(m: Machine, span: Array, index: ir.Value) -> Value:
    return m.load(item(m, span, index), span.element)


def _from_end(m: Machine, span: Array, index: ir.Value) -> ir.Value:
    return m.op("sub_nowrap", m.op("sub_nowrap", span.shape[0], 1), index)


def _swap(m: Machine, span: Array, j: ir.Value, k: ir.Value) -> None:
    values = _at(m, span, k), _at(m, span, j)
    for index, value in zip((j, k), values, strict=True):
        m.store(item(m, span, index), value, span.element)


def _is_sequence(type_: Type) -> bool:
    return isinstance(type_, ArrayType) or name_of(type_) in (ARRAY, *SPANS)


@provides([ARRAY, *SPANS], "Fill Clear")
def _fill(c: Call) -> Value:
    span = part(c, flat(c), 2 if c.name == "Fill" else 1)
    value = c.arguments[1] if c.name == "Fill" else layout.default_of(span.element)
    count_up(c.m, span.shape[0], lambda k, _: c.m.store(item(c.m, span, k), value, span.element))
    return NULL


def _copy(m: Machine, source: Array, target: Array) -> Value:
    """Copy as if through a temporary, since the two may overlap."""
    count = source.shape[0]
    target = sliced(m, target, ZERO, count)
    if source.element != target.element:
        raise Refusal("a kernel can copy only between arrays of one type", "write a loop")

    def is_later(a: Value, b: Value) -> Value:
        if isinstance(a, MemoryRef) and isinstance(b, MemoryRef) and arithmetic.may_overlap(a, b):
            return arithmetic.compare(m, "gt", False, a, b)
        return ir.FALSE

    backwards = m.by_kind(target.start, lambda a: m.by_kind(source.start, lambda b: is_later(a, b)))

    def move(k: ir.Value, _: list[Edge]) -> None:
        k = m.op("select", number(backwards), _from_end(m, source, k), k)
        m.store(item(m, target, k), _at(m, source, k), source.element)

    count_up(m, count, move)
    return NULL


@provides([ARRAY, EXTENSIONS, *SPANS], "CopyTo")
def _copy_to(c: Call) -> Value:
    return _copy(c.m, flat(c), part(c, flat(c, 1), 2))


@provides(SPANS, "TryCopyTo")
def _try_copy_to(c: Call) -> Value:
    source, target = flat(c), flat(c, 1)
    fits = c.m.op("le", source.shape[0], target.shape[0])
    c.m.choose(fits, lambda: _copy(c.m, source, target), lambda: NULL)
    return fits


@provides(ARRAY, "Copy")
@provides("System.Buffer", "BlockCopy")
def _array_copy(c: Call) -> Value:
    m, count = c.m, c.m.convert(c.scalar(-1), ir.I32)
    if len(c.arguments) == 3:
        return _copy(m, sliced(m, flat(c), ZERO, count), flat(c, 1))

    def side(k: int) -> Array:
        span = flat(c, k) if c.name == "Copy" else recast(m, flat(c, k), BYTE)
        return sliced(m, span, m.convert(c.scalar(k + 1), ir.I32), count)

    return _copy(m, side(0), side(2))


@provides(HELPERS, "GetSubArray")
@provides([ARRAY, *SPANS], "Clone ToArray")
def _duplicate(c: Call) -> Value:
    m, source = c.m, part(c, flat(c), 1)
    shape = m.array(c.arguments[0]).shape if c.name == "Clone" else source.shape
    if c.name == "GetSubArray" and not isinstance(shape[0], ir.Const):
        raise Refusal(
            "a range of an array is a copy, and the length of this one is not known at build time",
            "take a view of it: `array.AsSpan()[from..to]`",
        )
    copy = m.new_array(source.element, shape, ir.Space.LOCAL)
    _copy(m, source, Array.of(copy.element, copy.start, *source.shape))
    return copy


@provides([ARRAY, EXTENSIONS], "Reverse")
def _reverse(c: Call) -> Value:
    m, span = c.m, part(c, flat(c), 1)
    count_up(
        m, m.op("shr", span.shape[0], 1), lambda k, _: _swap(m, span, k, _from_end(m, span, k))
    )
    return NULL


@provides([ARRAY, EXTENSIONS], "Sort")
def _sort(c: Call) -> Value | None:
    """An insertion sort, which suits a few elements, such as those of a median filter."""
    m, count = c.m, sum(map(_is_sequence, c.types))
    has_lambda = name_of(c.types[-1]) == "System.Comparison`1"
    if c.types[count : len(c.types) - has_lambda] not in ((), (INT32, INT32)):
        return None
    given = [k for k in range(count) if not k or c.arguments[k] != NULL]  # The items may be null.
    spans = [flat(c, k) if has_lambda else part(c, flat(c, k), count) for k in given]
    keys = spans[0]

    def compare(*pair: Value) -> Value:
        return m.invoke(c.arguments[-1], *pair) if has_lambda else order(m, keys.element, *pair)

    def insert(k: ir.Value, _: list[Edge]) -> None:
        key = _at(m, keys, k)

        def sink(steps: ir.Value, exits: list[Edge]) -> None:
            at = m.op("sub_nowrap", k, steps)
            before = m.op("sub_nowrap", at, 1)
            rank = m.convert(number(compare(key, _at(m, keys, before))), ir.I32)
            m.exit_unless(m.op("lt", rank, 0), exits)
            for span in spans:
                _swap(m, span, before, at)

        count_up(m, k, sink)

    count_up(m, keys.shape[0], insert)
    return NULL


@provides([ARRAY, EXTENSIONS], "BinarySearch")
def _binary_search(c: Call) -> Value | None:
    m, span = c.m, flat(c)
    if c.types[1:] not in ((span.element,), (INT32, INT32, span.element)):
        return None
    first = c.scalar(1) if len(c.arguments) > 2 else ZERO
    length = sliced(m, span, first, c.scalar(2) if len(c.arguments) > 2 else None).shape[0]
    last = m.op("sub", m.op("add", first, length), 1)
    low, high, found = (m.new_place(INT32, v) for v in (first, last, m.op("not", first)))

    def halve(exits: list[Edge]) -> None:
        start, end = (number(m.load(place, INT32)) for place in (low, high))
        m.store(found, m.op("not", start), INT32)
        m.exit_unless(m.op("le", start, end), exits)
        middle = m.op("add", start, m.op("shr", m.op("sub", end, start), 1))
        rank = order(m, span.element, _at(m, span, middle), c.arguments[-1])
        m.store(found, middle, INT32)
        m.exit_unless(m.op("ne", rank, 0), exits)
        is_early = m.op("lt", rank, 0)
        m.store(low, m.op("select", is_early, m.op("add", middle, 1), start), INT32)
        m.store(high, m.op("select", is_early, end, m.op("sub", middle, 1)), INT32)

    m.repeat(halve)
    return m.load(found, INT32)


def _first(
    m: Machine, span: Array, test: Callable[[ir.Value], ir.Value], backwards: bool = False
) -> ir.Value:
    """The first index of a span that passes a test, or -1."""
    found = m.new_place(INT32, ir.const(ir.I32, -1), "found")

    def attempt(k: ir.Value, exits: list[Edge]) -> None:
        k = _from_end(m, span, k) if backwards else k
        passes = test(k)
        m.store(found, m.op("select", passes, k, -1), INT32)
        m.exit_unless(m.negate(passes), exits)

    count_up(m, span.shape[0], attempt)
    return number(m.load(found, INT32))


def _has_two_arguments(c: Call) -> bool:
    """C# gives some of these methods a null comparer, which means the default one."""
    has_comparer = "IEqualityComparer" in name_of(c.types[-1]) and c.arguments[-1] == NULL
    return len(c.arguments) == 2 + has_comparer


@provides([ARRAY, EXTENSIONS], "IndexOf LastIndexOf Contains Count")
@provides(ARRAY, "FindIndex FindLastIndex Exists TrueForAll")
def _find(c: Call) -> Value | None:
    m, span = c.m, flat(c)
    has_lambda = name_of(c.types[1]) == "System.Predicate`1"
    if not _has_two_arguments(c) or not (has_lambda or c.types[1] == span.element):
        return None

    def test(k: ir.Value) -> ir.Value:
        if not has_lambda:
            return equal(m, span.element, _at(m, span, k), c.arguments[1])
        holds = m.is_set(m.invoke(c.arguments[1], _at(m, span, k)))
        return m.negate(holds) if c.name == "TrueForAll" else holds

    if c.name == "Count":
        total = m.new_place(INT32, ZERO, "count")

        def add(k: ir.Value, _: list[Edge]) -> None:
            step = m.convert(test(k), ir.I32)
            m.store(total, m.op("add_nowrap", number(m.load(total, INT32)), step), INT32)

        count_up(m, span.shape[0], add)
        return m.load(total, INT32)
    index = _first(m, span, test, backwards="Last" in c.name)
    return index if c.result == INT32 else m.op("lt" if c.name == "TrueForAll" else "ge", index, 0)


@provides(EXTENSIONS, "SequenceEqual StartsWith EndsWith")
def _same_elements(c: Call) -> Value | None:
    if not _has_two_arguments(c) or not _is_sequence(c.types[1]):
        return None
    m, whole, wanted = c.m, flat(c), flat(c, 1)
    spare = m.op("sub_nowrap", whole.shape[0], wanted.shape[0])

    def differs(k: ir.Value) -> ir.Value:
        own = _at(m, whole, m.op("add_nowrap", k, spare) if c.name == "EndsWith" else k)
        return m.negate(equal(m, whole.element, own, _at(m, wanted, k)))

    fits = m.op("eq" if c.name == "SequenceEqual" else "ge", spare, 0)
    return m.choose(fits, lambda: m.op("lt", _first(m, wanted, differs), 0), lambda: ir.FALSE)
