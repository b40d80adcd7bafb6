"""`List<T>` and `ImmutableArray<T>`, which a kernel sees as arrays.

Only a static initialiser can make a list, since only there is every length known.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gpubuild import ir

from .._machine import layout
from .._machine.layout import IMMUTABLE_ARRAY, LIST
from .._machine.values import NULL, Array, Growing, Refusal, Struct, Value, known_integer, number
from .._metadata.types import INT32, ArrayType, Named, Type, arguments_of, name_of
from .linq import ENUMERABLE, items_of
from .registry import Call, provides, refusal, static_method
from .spans import ARRAY, item, part

_MAKER = "System.Collections.Immutable.ImmutableArray"
_BUILDER = f"{IMMUTABLE_ARRAY}+Builder"
_MARSHAL = "System.Runtime.InteropServices.CollectionsMarshal"
_GROWING = [LIST, _BUILDER]
_ALL = [*_GROWING, IMMUTABLE_ARRAY]
_ENUMERATORS = [f"{owner}+Enumerator" for owner in (LIST, IMMUTABLE_ARRAY)]


def _this(c: Call) -> Array:
    """An `ImmutableArray` is a struct, so its methods are given its address."""
    is_struct = name_of(c.method.owner) == IMMUTABLE_ARRAY
    return c.m.array(c.m.load(c.arguments[0], None) if is_struct else c.arguments[0])


def _holding(c: Call, element: Type, values: Sequence[Value]) -> Array:
    array = c.m.new_array(element, [ir.const(ir.I32, len(values))], ir.Space.LOCAL)
    for index, value in enumerate(values):
        c.m.store(item(c.m, array, ir.const(ir.I32, index)), value, element)
    return array


def _items(c: Call, sequence: Value) -> list[Value]:
    if not c.m.knows_every_value:
        raise refusal(c.method)
    return items_of(c.m, sequence)


def _new_list(c: Call, element: Type, values: Sequence[Value]) -> Value:
    if not c.m.knows_every_value:
        raise refusal(c.method)
    array = _holding(c, element, values)
    places = c.m.new_place(ArrayType(element), array), c.m.new_place(INT32, array.shape[0])
    return Growing(places)


def _resize(c: Call, count: int) -> Array:
    """Change the number of a list's items."""
    m, growing = c.m, c.arguments[0]
    if not isinstance(growing, Growing):
        raise Refusal(
            "this changes a static list, which kernels can only read",
            "pass an array to the kernel as a parameter",
        )
    old, (items, capacity) = m.array(growing), growing.parts
    start = old.start
    if count > known_integer(m.load(capacity, INT32), "a list's length"):
        m.store(capacity, room := ir.const(ir.I32, 2 * count), INT32)
        start = m.new_array(old.element, [room], ir.Space.LOCAL).start
        for k in range(_count(old)):
            value = m.load(item(m, old, index := ir.const(ir.I32, k)), old.element)
            m.store(item(m, Array.of(old.element, start), index), value, old.element)
    m.store(items, new := Array.of(old.element, start, ir.const(ir.I32, count)), None)
    return new


def _count(array: Array) -> int:
    return known_integer(array.shape[0], "a list's length")


@provides(LIST, ".ctor")
def _list(c: Call) -> Value:
    is_copy = bool(c.types) and c.types[0] != INT32
    values = _items(c, c.arguments[0]) if is_copy else []
    return _new_list(c, arguments_of(c.method.owner)[0], values)


@provides(ENUMERABLE, "ToList")
@provides(_MAKER, "CreateBuilder")
def _to_list(c: Call) -> Value:
    values = _items(c, c.arguments[0]) if c.name == "ToList" else []
    return _new_list(c, c.method.arguments[0], values)


@provides(_GROWING, "Add AddRange")
def _add(c: Call) -> Value | None:
    if len(c.arguments) != 2:
        return None
    values = [c.arguments[1]] if c.name == "Add" else _items(c, c.arguments[1])
    first = _count(c.m.array(c.arguments[0]))
    array = _resize(c, first + len(values))
    for k, value in enumerate(values, first):
        c.m.store(item(c.m, array, ir.const(ir.I32, k)), value, array.element)
    return NULL


@provides(_MARSHAL, "SetCount")
def _set_count(c: Call) -> Value:
    _resize(c, known_integer(c.arguments[1], "a list's length"))
    return NULL


@provides(_MARSHAL, "AsSpan")
@provides("System.Runtime.InteropServices.ImmutableCollectionsMarshal", "AsImmutableArray AsArray")
def _same_array(c: Call) -> Value:
    return c.m.array(c.arguments[0])


@provides(_MAKER, "Create")
def _create(c: Call) -> Value | None:
    element = c.method.arguments[0]
    if all(type_ == element for type_ in c.types):
        return _holding(c, element, c.arguments)
    return _holding(c, element, _items(c, part(c, c.m.array(c.arguments[0]), 1)))


@provides(_MAKER, "CreateRange ToImmutableArray")
@provides(_GROWING, "ToArray ToImmutable MoveToImmutable")
def _copy(c: Call) -> Value | None:
    if len(c.arguments) != 1:
        return None
    element = (*c.method.arguments, *arguments_of(c.method.owner))[0]
    return _holding(c, element, _items(c, c.arguments[0]))


@provides(_ALL, "get_Count get_Length get_IsEmpty")
def _length(c: Call) -> Value:
    length = _this(c).shape[0]
    return c.m.op("eq", length, 0) if c.name == "get_IsEmpty" else length


@provides(_ALL, "get_Item set_Item ItemRef")
def _item(c: Call) -> Value:
    place = c.m.element(array := _this(c), c.arguments[1:2])
    if c.name == "set_Item":
        return c.m.store(place, c.arguments[2], array.element)
    return place if c.name == "ItemRef" else c.m.load(place, array.element)


@provides(IMMUTABLE_ARRAY, "AsSpan")
def _span(c: Call) -> Value:
    return part(c, _this(c), 1)


@provides(_ALL, "Contains IndexOf LastIndexOf BinarySearch Sort Reverse")
def _as_on_arrays(c: Call) -> Value | None:
    is_change = c.name in ("Sort", "Reverse")
    if len(c.arguments) != 2 - is_change or (is_change and name_of(c.method.owner) not in _GROWING):
        return None
    array = _this(c)
    name, result = ("IndexOf", INT32) if c.name == "Contains" else (c.name, c.result)
    method = static_method(Named(ARRAY), name, result, ArrayType(array.element), *c.types[1:])
    found = c.m.call(replace(method, arguments=(array.element,)), [array, *c.arguments[1:]])
    return c.m.op("ge", number(found), 0) if c.name == "Contains" else found


@provides(
    "System.Linq.ImmutableArrayExtensions",
    "Select Where Any All First FirstOrDefault Last LastOrDefault ElementAt Aggregate ToArray",
)
def _query(c: Call) -> Value:
    return c.m.call(replace(c.method, owner=Named(ENUMERABLE)), c.arguments)


@provides([LIST, IMMUTABLE_ARRAY], "GetEnumerator")
def _enumerate(c: Call) -> Value | None:
    return Struct((_this(c), ir.const(ir.I32, -1)), c.result) if layout.members(c.result) else None


@provides(_ENUMERATORS, "MoveNext get_Current Dispose")
def _enumerator(c: Call) -> Value:
    m = c.m
    items, position = (m.member(c.arguments[0], c.type(0), name) for name in ("Span", "Index"))
    array, index = m.array(m.load(items, None)), number(m.load(position, INT32))
    if c.name != "MoveNext":
        return NULL if c.name == "Dispose" else m.load(m.element(array, [index]), array.element)
    m.store(position, index := m.op("add", index, 1), INT32)
    return m.op("lt", index, array.shape[0])
