"""Arrays, spans, `Index` and `Range`, and the references that `Unsafe` makes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from gpubuild import ir

from .._machine import arithmetic, layout
from .._machine.flow import Edge
from .._machine.memory import table
from .._machine.values import (
    NULL,
    Array,
    MemoryRef,
    Refusal,
    Struct,
    Token,
    Value,
    known_integer,
    misuse,
    number,
)
from .._metadata.types import (
    BYTE,
    INT32,
    ArrayType,
    Field,
    Method,
    PointerType,
    Signature,
    Type,
    arguments_of,
    name_of,
)
from .numbers import BITS, equals, promote
from .registry import Call, provides, scalar_type

if TYPE_CHECKING:
    from .._machine.machine import Machine

_SPANS = layout.SPANS
_ENUMERATORS = [f"{span}+Enumerator" for span in _SPANS]
_ARRAY, _EXTENSIONS = "System.Array", "System.MemoryExtensions"
_HELPERS = "System.Runtime.CompilerServices.RuntimeHelpers"
_UNSAFE = "System.Runtime.CompilerServices.Unsafe"
_MARSHAL = "System.Runtime.InteropServices.MemoryMarshal"
_ZERO = ir.const(ir.I32, 0)


def count_up(m: Machine, stop: ir.Value, body: Callable[[ir.Value, list[Edge]], object]) -> None:
    """Run a body for each index below `stop`. It may add edges that leave the loop to a list."""
    counter = m.cell(m.site(), "counter", "index")
    m.state[counter] = _ZERO

    def iterate(exits: list[Edge]) -> None:
        index = number(m.read(counter))
        m.exit_unless(m.op("lt", index, stop), exits)
        body(index, exits)
        m.state[counter] = m.op("add_nowrap", index, 1)

    m.repeat(iterate, [counter])
    del m.state[counter]


def item(m: Machine, array: Array, index: ir.Value) -> Value:
    """A reference to an element by its flat index, which is known to be in bounds."""
    return m.advance(array.start, index, layout.datatype_of(array.element))


def _array(c: Call, position: int = 0) -> Array:
    return c.m.array(c.value(position))


def _flat(c: Call, position: int = 0) -> Array:
    """An array or a span as a span. A null array gives an empty one."""

    def flatten(value: Value) -> Value:
        if value == NULL:
            type_ = c.type(position)
            element = type_.element if isinstance(type_, ArrayType) else BYTE
            return Array.of(element, NULL, _ZERO)
        array = c.m.array(value)
        return Array.of(array.element, array.start, c.m.length(array))

    return c.m.array(c.m.by_kind(c.value(position), flatten))


def _slice(m: Machine, span: Array, start: ir.Value, length: ir.Value | None = None) -> Array:
    rest = m.op("sub_nowrap" if not m.checked else "sub", span.shape[0], start)
    length = length or rest
    if m.checked:
        first, whole, wanted, left = (
            m.convert(v, ir.U32) for v in (start, span.shape[0], length, rest)
        )
        fits = m.op("and", m.op("le", first, whole), m.op("le", wanted, left))
        message = "a slice of {} elements from {} is out of bounds for a length of {}"
        m.check(fits, message, length, start, span.shape[0])
    first_item = m.by_kind(
        span.start,
        lambda start_: start_ if start_ == NULL else item(m, Array.of(span.element, start_), start),
    )
    return Array.of(span.element, first_item, length)


def _offset(m: Machine, index: Value, length: ir.Value) -> ir.Value:
    """Where an `Index` is. One that counts from the end is stored complemented."""
    if not isinstance(index, Struct):
        raise misuse(index, "an `Index`")
    bits = number(index.parts[0])
    return m.op("select", m.op("lt", bits, 0), m.op("sub", length, m.op("not", bits)), bits)


def _part(c: Call, span: Array, first: int) -> Array:
    """The part of a span that the arguments from some position on choose."""
    chosen = c.arguments[first:]
    if not chosen:
        return span
    if name_of(c.types[first]) == "System.Range" and isinstance(chosen[0], Struct):
        start, end = (_offset(c.m, index, span.shape[0]) for index in chosen[0].parts)
        return _slice(c.m, span, start, c.m.op("sub", end, start))
    if name_of(c.types[first]) == "System.Index":
        return _slice(c.m, span, _offset(c.m, chosen[0], span.shape[0]))
    return _slice(c.m, span, *map(c.scalar, range(first, len(c.arguments))))


@provides([_ARRAY, *_SPANS], "get_Length get_LongLength")
def _length(c: Call) -> Value:
    return c.give(c.m.length(_array(c)))


@provides(_ARRAY, "get_Rank")
def _rank(c: Call) -> Value:
    return ir.const(ir.I32, _array(c).rank)


@provides(_ARRAY, "GetLength GetLongLength GetUpperBound GetLowerBound")
def _extent(c: Call) -> Value:
    array, axis = _array(c), c.scalar(1)
    if isinstance(axis, ir.Const) and not 0 <= axis.value < array.rank:
        raise Refusal(f"an array of rank {array.rank} has no dimension {axis.value}")
    if c.m.checked:
        fits = c.m.op("lt", c.m.convert(axis, ir.U32), array.rank)
        c.m.check(fits, "the array has no dimension {}", axis)
    extent = array.shape[0]
    for k in range(1, array.rank):
        extent = c.m.op("select", c.m.op("eq", axis, k), array.shape[k], extent)
    if c.name == "GetLowerBound":
        return _ZERO
    return c.m.op("sub_nowrap", extent, 1) if c.name == "GetUpperBound" else c.give(extent)


@provides(_ARRAY, "Empty")
@provides(_SPANS, "get_Empty")
def _empty(c: Call) -> Value:
    return Array.of((*c.method.arguments, *arguments_of(c.method.owner))[0], NULL, _ZERO)


def _initialiser(token: Value, size: int | None = None) -> bytes:
    field = token.member if isinstance(token, Token) else None
    if not isinstance(field, Field) or field.definition is None:
        raise misuse(token, "the data of an array initialiser")
    return field.definition.data(layout.datatype_of(field.type).size if size is None else size)


@provides(_HELPERS, "InitializeArray")
def _initialise(c: Call) -> Value:
    array = _array(c)
    count = known_integer(c.m.length(array), "the length of this array")
    data = _initialiser(c.arguments[1], count * layout.datatype_of(array.element).size)
    if not isinstance(array.start, MemoryRef):
        raise misuse(array, "a new array")
    c.m.initialise(array.start, data)
    return NULL


@provides(_HELPERS, "CreateSpan")
def _constant_span(c: Call) -> Value:
    (element,), data = c.method.arguments, _initialiser(c.arguments[0])
    datatype = layout.datatype_of(element)
    return Array.of(
        element, table("data", datatype, data), ir.const(ir.I32, len(data) // datatype.size)
    )


@provides(_HELPERS, "GetSubArray")
def _sub_array(c: Call) -> Value:
    raise Refusal(
        "a range of an array is a copy on the heap, which a kernel does not have",
        "take a view of it: `array.AsSpan()[from..to]`",
    )


@provides(_SPANS, ".ctor")
def _new_span(c: Call) -> Value:
    element = arguments_of(c.method.owner)[0]
    if not isinstance(c.types[0], PointerType):
        return _part(c, _flat(c), 1)
    length = c.scalar(1) if len(c.arguments) > 1 else ir.const(ir.I32, 1)
    return Array.of(element, c.m.coerce(c.arguments[0], c.types[0]), length)


@provides(_SPANS, "op_Implicit Slice")
@provides(_EXTENSIONS, "AsSpan")
def _view(c: Call) -> Value:
    return _part(c, _flat(c), 1)


@provides(_SPANS, "get_Item")
def _span_item(c: Call) -> Value:
    return c.m.element(_array(c), c.arguments[1:])


@provides(_SPANS, "get_IsEmpty")
def _is_empty(c: Call) -> Value:
    return c.m.op("eq", _array(c).shape[0], 0)


@provides(_SPANS, "GetPinnableReference")
@provides(_MARSHAL, "GetReference GetArrayDataReference")
def _first_reference(c: Call) -> Value:
    return _array(c).start


@provides(_MARSHAL, "CreateSpan CreateReadOnlySpan")
def _span_from(c: Call) -> Value:
    return Array.of(c.method.arguments[0], c.arguments[0], c.scalar(1))


@provides(_MARSHAL, "Cast AsBytes")
def _cast_span(c: Call) -> Value:
    span, target = _array(c), arguments_of(c.result)[0]
    old, new = (layout.datatype_of(type_).size for type_ in (span.element, target))
    size = c.m.op("mul_nowrap", c.m.convert(span.shape[0], ir.I64), old)
    return Array.of(target, span.start, c.m.convert(c.m.op("quot", size, new), ir.I32))


@provides(_SPANS, "GetEnumerator")
def _enumerate(c: Call) -> Value:
    return Struct((_array(c), ir.const(ir.I32, -1)), c.result)


@provides(_ENUMERATORS, "MoveNext get_Current")
def _enumerator(c: Call) -> Value:
    m = c.m
    span_place, index_place = (m.member(c.arguments[0], c.type(0), n) for n in ("Span", "Index"))
    span, index = m.array(m.load(span_place, None)), number(m.load(index_place, INT32))
    if c.name == "get_Current":
        return m.element(span, [index])
    m.store(index_place, index := m.op("add", index, 1), INT32)
    return m.op("lt", index, span.shape[0])


@provides([_ARRAY, *_SPANS], "Fill Clear")
def _fill(c: Call) -> Value:
    span = _part(c, _flat(c), 2 if c.name == "Fill" else 1)
    value = c.arguments[1] if c.name == "Fill" else layout.default_of(span.element)
    count_up(c.m, span.shape[0], lambda k, _: c.m.store(item(c.m, span, k), value, span.element))
    return NULL


def _copy(m: Machine, source: Array, target: Array) -> Value:
    """Copy as if through a temporary, since the two may overlap."""
    count = source.shape[0]
    target = _slice(m, target, _ZERO, count)
    if source.element != target.element:
        raise Refusal("a kernel can copy only between arrays of one type", "write a loop")

    def is_later(a: Value, b: Value) -> Value:
        if isinstance(a, MemoryRef) and isinstance(b, MemoryRef) and arithmetic.may_overlap(a, b):
            return arithmetic.compare(m, "gt", False, a, b)
        return ir.FALSE

    backwards = m.by_kind(target.start, lambda a: m.by_kind(source.start, lambda b: is_later(a, b)))

    def move(k: ir.Value, _: list[Edge]) -> None:
        k = m.op(
            "select", number(backwards), m.op("sub_nowrap", m.op("sub_nowrap", count, 1), k), k
        )
        m.store(item(m, target, k), m.load(item(m, source, k), source.element), source.element)

    count_up(m, count, move)
    return NULL


@provides([_ARRAY, _EXTENSIONS, *_SPANS], "CopyTo")
def _copy_to(c: Call) -> Value:
    return _copy(c.m, _flat(c), _part(c, _flat(c, 1), 2))


@provides(_ARRAY, "Copy")
def _array_copy(c: Call) -> Value:
    m, count = c.m, c.m.convert(c.scalar(-1), ir.I32)
    if len(c.arguments) == 3:
        return _copy(m, _slice(m, _flat(c), _ZERO, count), _flat(c, 1))
    source, target = (
        _slice(m, _flat(c, k), m.convert(c.scalar(k + 1), ir.I32), count) for k in (0, 2)
    )
    return _copy(m, source, target)


@provides([_ARRAY, _EXTENSIONS], "Reverse")
def _reverse(c: Call) -> Value:
    m, span = c.m, _part(c, _flat(c), 1)

    def swap(k: ir.Value, _: list[Edge]) -> None:
        places = [item(m, span, j) for j in (k, m.op("sub", m.op("sub", span.shape[0], 1), k))]
        values = [m.load(place, span.element) for place in places]
        for place, value in zip(places, values[::-1], strict=True):
            m.store(place, value, span.element)

    count_up(m, m.op("shr", span.shape[0], 1), swap)
    return NULL


@provides([_ARRAY, _EXTENSIONS], "Sort")
def _sort(c: Call) -> Value | None:
    """An insertion sort, which suits a few elements, such as those of a median filter."""
    if c.types[1:] not in ((), (INT32, INT32)):
        return None
    m, span = c.m, _part(c, _flat(c), 1)
    scalar_type(element := span.element)
    compare = Method(element, "CompareTo", Signature(True, 0, INT32, (element,)))

    def insert(k: ir.Value, _: list[Edge]) -> None:
        value = m.load(item(m, span, k), element)

        def sink(steps: ir.Value, exits: list[Edge]) -> None:
            at = m.op("sub_nowrap", k, steps)
            before = item(m, span, m.op("sub_nowrap", at, 1))
            m.exit_unless(m.op("gt", number(m.call(compare, [before, value])), 0), exits)
            m.store(item(m, span, at), m.load(before, element), element)
            m.store(before, value, element)

        count_up(m, k, sink)

    count_up(m, span.shape[0], insert)
    return NULL


@provides([_ARRAY, _EXTENSIONS], "IndexOf Contains")
def _find(c: Call) -> Value | None:
    if len(c.arguments) != 2 or not layout.scalar_of(c.types[1]):
        return None
    m, span, wanted = c.m, _flat(c), promote(c.m, c.scalar(1))
    found = m.new_place(INT32, ir.const(ir.I32, -1), "found")

    def test(k: ir.Value, exits: list[Edge]) -> None:
        value = m.convert(number(m.load(item(m, span, k), span.element)), ir.scalar_type(wanted))
        same = equals(m, value, wanted)
        m.store(found, m.op("select", same, k, -1), INT32)
        m.exit_unless(m.negate(same), exits)

    count_up(m, span.shape[0], test)
    index = number(m.load(found, INT32))
    return index if c.name == "IndexOf" else m.op("ge", index, 0)


@provides(
    "System.BitConverter",
    "ToInt16 ToUInt16 ToInt32 ToUInt32 ToInt64 ToUInt64 ToHalf ToSingle ToDouble",
)
def _from_bytes(c: Call) -> Value:
    m, scalar = c.m, scalar_type(c.result)
    data, wide = _part(c, _flat(c), 1), BITS[max(scalar.size, 4)]
    bits: ir.Value = ir.const(wide, 0)
    for k in range(scalar.size):  # One at a time, since they need not be aligned.
        byte = m.convert(number(m.load(m.element(data, [ir.const(ir.I32, k)]), BYTE)), wide)
        bits = m.op("or", bits, m.op("shl", byte, 8 * k))
    return c.give(m.op("bitcast", m.convert(bits, BITS[scalar.size]), result=scalar))


@provides("System.Index", ".ctor op_Implicit FromStart FromEnd get_Start get_End")
def _new_index(c: Call) -> Value:
    value = c.scalar(0) if c.arguments else _ZERO
    from_end = c.scalar(1) if len(c.arguments) > 1 else ir.const(ir.BOOL, c.name.endswith("End"))
    return Struct((c.m.op("select", from_end, c.m.op("not", value), value),), layout.INDEX)


@provides("System.Index", "GetOffset")
def _index_offset(c: Call) -> Value:
    return _offset(c.m, c.value(0), c.scalar(1))


@provides("System.Range", ".ctor StartAt EndAt get_All")
def _new_range(c: Call) -> Value:
    first, last = (Struct((ir.const(ir.I32, bits),), layout.INDEX) for bits in (0, -1))
    start = c.arguments[0] if c.name in (".ctor", "StartAt") else first
    return Struct(
        (start, c.arguments[-1] if c.name in (".ctor", "EndAt") else last), c.method.owner
    )


@provides("System.Range", "get_Start get_End")
def _range_end(c: Call) -> Value:
    return c.m.load(c.m.member(c.arguments[0], c.type(0), c.name[4:]), layout.INDEX)


@provides(_UNSAFE, "As AsRef AsPointer")
def _same_reference(c: Call) -> Value | None:
    return c.arguments[0] if isinstance(c.types[0], PointerType) else None


@provides(_UNSAFE, "SkipInit")
def _skip_init(c: Call) -> Value:
    return NULL


@provides(_UNSAFE, "SizeOf")
def _size_of(c: Call) -> Value:
    return ir.const(ir.I32, layout.datatype_of(c.method.arguments[0]).size)


@provides(_UNSAFE, "Add Subtract")
def _add(c: Call) -> Value:
    element: Type = c.method.arguments[0]
    count = c.m.widen(c.scalar(1))
    count = count if c.name == "Add" else c.m.op("neg", count)
    return c.m.advance(c.arguments[0], count, layout.datatype_of(element))


@provides(_UNSAFE, "AreSame")
def _are_same(c: Call) -> Value:
    return arithmetic.compare(c.m, "eq", False, *c.arguments)
