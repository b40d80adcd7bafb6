"""The shapes and the slices of arrays and spans, with `Index` and `Range`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpubuild import ir

from .._machine import arithmetic, layout
from .._machine.layout import SPANS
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
    PointerType,
    Type,
    arguments_of,
    name_of,
)
from .registry import Call, provides

if TYPE_CHECKING:
    from .._machine.machine import Machine

_ENUMERATORS = [f"{span}+Enumerator" for span in SPANS]
_COLLECTIONS, _LISTS = (
    [f"System.Collections.Generic.I{access}{kind}`1" for access in ("", "ReadOnly")]
    for kind in ("Collection", "List")
)
ARRAY, EXTENSIONS = "System.Array", "System.MemoryExtensions"
HELPERS = "System.Runtime.CompilerServices.RuntimeHelpers"
MARSHAL = "System.Runtime.InteropServices.MemoryMarshal"
ZERO = ir.const(ir.I32, 0)


def item(m: Machine, array: Array, index: ir.Value) -> Value:
    """A reference to an element by its flat index, which is known to be in bounds."""
    return m.advance(array.start, index, layout.element_datatype(array.element))


def _array(c: Call, position: int = 0) -> Array:
    return c.m.array(c.value(position))


def flat(c: Call, position: int = 0) -> Array:
    """An array or a span as a span. A null array gives an empty one."""

    def flatten(value: Value) -> Value:
        if value == NULL:
            type_ = c.type(position)
            element = type_.element if isinstance(type_, ArrayType) else BYTE
            return Array.of(element, NULL, ZERO)
        array = c.m.array(value)
        return Array.of(array.element, array.start, c.m.length(array))

    return c.m.array(c.m.by_kind(c.value(position), flatten))


def sliced(m: Machine, span: Array, start: ir.Value, length: ir.Value | None = None) -> Array:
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


def require_natural(m: Machine, value: ir.Value, what: str) -> None:
    """Fail where .NET refuses a negative argument."""
    if m.checked:
        m.check(m.op("ge", value, 0), f"ArgumentOutOfRangeException: {what} is {{}}", value)


def _offset(m: Machine, index: Value, length: ir.Value) -> ir.Value:
    """Where an `Index` is. One that counts from the end is stored complemented."""
    if not isinstance(index, Struct):
        raise misuse(index, "an `Index`")
    bits = number(index.parts[0])
    return m.op("select", m.op("lt", bits, 0), m.op("sub", length, m.op("not", bits)), bits)


def _bounds(m: Machine, range_: Value, length: ir.Value) -> tuple[ir.Value, ir.Value]:
    """Where a `Range` starts, and its length."""
    if not isinstance(range_, Struct):
        raise misuse(range_, "a `Range`")
    start, end = (_offset(m, index, length) for index in range_.parts)
    return start, m.op("sub", end, start)


def part(c: Call, span: Array, first: int) -> Array:
    """The part of a span that the arguments from some position on choose."""
    chosen = c.arguments[first:]
    if not chosen:
        return span
    if name_of(c.types[first]) == "System.Range":
        return sliced(c.m, span, *_bounds(c.m, chosen[0], span.shape[0]))
    if name_of(c.types[first]) == "System.Index":
        return sliced(c.m, span, _offset(c.m, chosen[0], span.shape[0]))
    return sliced(c.m, span, *map(c.scalar, range(first, len(c.arguments))))


@provides(_COLLECTIONS, "get_Count")
@provides([ARRAY, *SPANS], "get_Length get_LongLength")
def _length(c: Call) -> Value:
    return c.give(c.m.length(_array(c)))


@provides(ARRAY, "get_Rank")
def _rank(c: Call) -> Value:
    return ir.const(ir.I32, _array(c).rank)


@provides(ARRAY, "GetLength GetLongLength GetUpperBound GetLowerBound")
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
        return ZERO
    return c.m.op("sub_nowrap", extent, 1) if c.name == "GetUpperBound" else c.give(extent)


@provides(ARRAY, "Empty")
@provides(SPANS, "get_Empty")
def _empty(c: Call) -> Value:
    return Array.of((*c.method.arguments, *arguments_of(c.method.owner))[0], NULL, ZERO)


def _initialiser(token: Value, size: int | None = None) -> bytes:
    field = token.member if isinstance(token, Token) else None
    if not isinstance(field, Field) or field.definition is None:
        raise misuse(token, "the data of an array initialiser")
    return field.definition.data(layout.datatype_of(field.type).size if size is None else size)


@provides(HELPERS, "InitializeArray")
def _initialise(c: Call) -> Value:
    array = _array(c)
    count = known_integer(c.m.length(array), "the length of this array")
    data = _initialiser(c.arguments[1], count * layout.datatype_of(array.element).size)
    if not isinstance(array.start, MemoryRef):
        raise misuse(array, "a new array")
    c.m.initialise(array.start, data)
    return NULL


@provides(HELPERS, "CreateSpan")
def _constant_span(c: Call) -> Value:
    (element,), data = c.method.arguments, _initialiser(c.arguments[0])
    datatype = layout.datatype_of(element)
    return Array.of(
        element, c.m.literal("data", datatype, data), ir.const(ir.I32, len(data) // datatype.size)
    )


@provides(SPANS, ".ctor")
def _new_span(c: Call) -> Value:
    element = arguments_of(c.method.owner)[0]
    if not isinstance(c.types[0], PointerType):
        return part(c, flat(c), 1)
    length = c.scalar(1) if len(c.arguments) > 1 else ir.const(ir.I32, 1)
    require_natural(c.m, length, "a span's length")
    return Array.of(element, c.m.coerce(c.arguments[0], c.types[0]), length)


@provides(SPANS, "op_Implicit Slice")
@provides(EXTENSIONS, "AsSpan")
def _view(c: Call) -> Value | None:
    return None if name_of(c.types[0]) == "System.String" else part(c, flat(c), 1)


@provides(SPANS, "get_Item")
def _span_item(c: Call) -> Value:
    return c.m.element(_array(c), c.arguments[1:])


@provides(_LISTS, "get_Item set_Item")
def _list_item(c: Call) -> Value:
    array = _array(c)
    place = c.m.element(array, c.arguments[1:2])
    if c.name == "set_Item":
        return c.m.store(place, c.arguments[2], array.element)
    return c.m.load(place, array.element)


@provides(SPANS, "get_IsEmpty")
def _is_empty(c: Call) -> Value:
    return c.m.op("eq", _array(c).shape[0], 0)


@provides(SPANS, "GetPinnableReference")
@provides(MARSHAL, "GetReference GetArrayDataReference")
def _first_reference(c: Call) -> Value:
    return _array(c).start


@provides(MARSHAL, "CreateSpan CreateReadOnlySpan")
def _span_from(c: Call) -> Value:
    return Array.of(c.method.arguments[0], c.arguments[0], c.scalar(1))


def recast(m: Machine, span: Array, target: Type) -> Array:
    """The same memory as elements of another type."""
    old, new = (layout.datatype_of(type_).size for type_ in (span.element, target))
    size = m.op("mul_nowrap", m.convert(span.shape[0], ir.I64), old)
    return Array.of(target, span.start, m.convert(m.op("quot", size, new), ir.I32))


@provides(MARSHAL, "Cast AsBytes")
def _cast_span(c: Call) -> Value:
    return recast(c.m, _array(c), arguments_of(c.result)[0])


@provides(SPANS, "op_Equality op_Inequality")
def _same_span(c: Call) -> Value:
    return arithmetic.compare(c.m, "eq" if c.name == "op_Equality" else "ne", False, *c.arguments)


@provides(SPANS, "GetEnumerator")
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


@provides("System.Index", ".ctor op_Implicit FromStart FromEnd get_Start get_End")
def _new_index(c: Call) -> Value:
    value = c.scalar(0) if c.arguments else ZERO
    require_natural(c.m, value, "an `Index`")
    from_end = c.scalar(1) if len(c.arguments) > 1 else ir.const(ir.BOOL, c.name.endswith("End"))
    return Struct((c.m.op("select", from_end, c.m.op("not", value), value),), layout.INDEX)


@provides("System.Index", "get_Value get_IsFromEnd")
def _index_part(c: Call) -> Value:
    bits = number(c.m.load(c.m.member(c.arguments[0], layout.INDEX, "Bits"), INT32))
    from_end = c.m.op("lt", bits, 0)
    value = c.m.op("select", from_end, c.m.op("not", bits), bits)
    return value if c.name == "get_Value" else from_end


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


@provides("System.Range", "GetOffsetAndLength")
def _range_bounds(c: Call) -> Value:
    start, length = _bounds(c.m, c.value(0), c.scalar(1))
    sliced(c.m, Array.of(BYTE, NULL, c.scalar(1)), start, length)  # For its check.
    return Struct((start, length), c.result)
