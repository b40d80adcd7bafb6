"""The fields of arrays of records, and of the elements of structured arrays, which are views."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from gpubuild import ir

from .._library import arrays
from .._library.attributes import suggestion
from .._library.builtin.intrinsics import allocate
from .._values import memory, prelude
from .._values.captures import field_types
from .._values.emitter import Emitter
from .._values.kinds import (
    Access,
    Array,
    Indices,
    Intrinsic,
    Lazy,
    Method,
    Refusal,
    Struct,
    Value,
    describe,
    is_array,
)
from .._values.numbers import integer, known
from .elementwise import assign, elementwise
from .views import lazy, made


def _source(out: Emitter, owner: Value) -> Lazy:
    """An array as a `Lazy`, or an element as one of no dimensions."""
    if not isinstance(owner, Struct):
        return lazy(out, owner)
    reads = (Access(owner.array, ()),)
    return dataclasses.replace(
        made(out, (), lambda _: owner), reads=reads, address=lambda _: owner.address
    )


def is_attribute(out: Emitter, owner: Value, name: str) -> bool:
    """Whether an array's attribute is a field, as in a `np.recarray`. NumPy's own come first."""
    if hasattr(np.ndarray, name):
        return False
    is_view = isinstance(owner, Lazy) and owner.address
    array = owner.reads[0].array if is_view else arrays.as_array(out, owner)
    return array is not None and any(each.name == name for each in _fields(array))


def _fields(array: Array) -> tuple[ir.Field, ...]:
    return array.element.fields if isinstance(array.element, ir.Record) else ()


def view(out: Emitter, source: Lazy, field: ir.Field) -> Lazy:
    """One field of each element of a view. A sub-array's axes come after the view's own."""
    (access,), address, rank = source.reads, source.address, len(source.shape)
    assert address is not None
    whole = access.array
    if isinstance(whole.record, np.dtype):
        kind = whole.record[field.name].base
    else:
        kind = whole.record and field_types(whole.record)[field.name]
    start = whole.field.offset if whole.field else 0
    array = dataclasses.replace(
        Array.of(whole.parts, whole.name, kind),
        is_table=whole.is_table,
        makers=whole.makers,
        field=dataclasses.replace(field, offset=start + field.offset),
    )

    def field_address(indices: Indices) -> ir.Address:
        place = memory.moved(address(indices[:rank]), field.offset)
        for axis, position in enumerate(indices[rank:]):
            stride = field.type.size * math.prod(field.extents[axis + 1 :])
            place = memory.stepped(place, memory.Step(position, stride))
        return place

    return dataclasses.replace(
        source,
        shape=(*source.shape, *(ir.const(out.integer, extent) for extent in field.extents)),
        at=lambda indices: arrays.element_at(out, array, field_address(indices)),
        reads=(Access(array, access.pattern),),
        address=field_address,
    )


def _named(out: Emitter, owner: Value, key: Value) -> Lazy:
    """The field that a name picks, or for one element also a position."""
    source = _source(out, owner)
    array = source.reads[0].array if source.address else None
    if array is None or array.record is None:
        raise Refusal(f"{describe(owner)} has no fields", "Index it with integers.")
    fields = _fields(array)
    if not isinstance(key, str):
        position = known(integer(out, key, "a field's position"))
        if position is None or not -len(fields) <= position < len(fields):
            raise Refusal(f"a field is picked by its name, or by a constant below {len(fields)}")
        return view(out, source, fields[int(position)])
    if (field := next((each for each in fields if each.name == key), None)) is None:
        remedy = suggestion(key, (each.name for each in fields))
        raise Refusal(f"the elements of `{array.name}` have no field `{key}`", remedy)
    return view(out, source, field)


def get(out: Emitter, owner: Value, key: Value) -> Value:
    """`owner["name"]`."""
    if is_array(owner) and not _source(out, owner).address:
        return elementwise(out, lambda item: out.inline(prelude.get_item, item, key), owner)
    found = _named(out, owner, key)
    return found if found.shape else found.at(())


def put(out: Emitter, owner: Value, key: Value, value: Value) -> None:
    """`owner["name"] = value`."""
    found = _named(out, owner, key)
    if found.shape:
        assign(out, found, value)
    else:
        arrays.store_at(out, found.reads[0].array, arrays.address_of(out, found, ()), value)


def _copy(out: Emitter, element: Struct) -> Value:
    array = allocate(out, ir.Space.LOCAL, element.array.record, 1)
    arrays.set_subscript(out, element, array, 0)
    return arrays.subscript(out, array, 0)[0]


def attribute(out: Emitter, element: Struct, name: str) -> Value:
    """As in a `np.recarray`, a field is an attribute too."""
    if name == "dtype":
        return element.array.record
    if name == "copy" and name not in element.array.record.names:
        return Method(Intrinsic(_copy, name), element)
    return get(out, element, name)
