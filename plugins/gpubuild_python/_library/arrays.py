"""Indexing: elements, rows and slices of arrays, and items of tuples."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpubuild import ir
from gpubuild.plugin.python import field_names, is_structured

from .._limits import MAX_RANK
from .._values import complexes, integers, memory, prelude
from .._values.captures import as_record, capture, field_types, table
from .._values.conversions import storable
from .._values.emitter import Emitter
from .._values.enums import as_member
from .._values.joins import like, pick
from .._values.kinds import (
    LIST_REMEDY,
    Array,
    Dict,
    Lazy,
    Number,
    Range,
    Record,
    Refusal,
    Struct,
    Text,
    Value,
    describe,
    is_array,
    items_of,
    plural,
)
from .._values.methods import special_method
from .._values.numbers import (
    BOOL,
    UNSIGNED,
    Numeric,
    integer,
    is_numeric,
    kind_of,
    known,
    own_value,
    widen,
    wrap,
)


@dataclass(eq=False)
class Element:
    """An index whose address has been found, on its way to the store of `a[i] += v`."""

    address: ir.Address


def as_array(out: Emitter, value: Value) -> Array | None:
    if isinstance(value, np.ndarray):
        return table(out, value)
    return value if isinstance(value, Array) else None


def extent_value(extent: ir.Value) -> Numeric:
    """A length as a number. One that is known at build time is weak, like any constant."""
    return wrap(extent, isinstance(extent, ir.Const))


def size(out: Emitter, extents: Sequence[ir.Value]) -> ir.Value:
    """The product of some extents of one array."""
    total: ir.Value = ir.const(out.integer, 1)
    for extent in extents:
        total = out.within(out.apply("mul_nowrap", total, extent), 0, out.integer.maximum)
    return total


def _index(out: Emitter, value: Value, extent: ir.Value, what: str) -> ir.Value:
    """One index, in the kernel's index type."""
    if is_array(value):
        remedy = "Only `x[positions]` can be read that way. Write a loop over the positions."
        raise Refusal("a kernel cannot use an array as this index", remedy)
    number = integer(out, value, "an index")
    if isinstance(number, Number) and number.origin:
        out.demands.indices.append(number.origin)
    constant = known(number)
    if constant is not None:
        length = known(wrap(extent))
        if length is not None and not -length <= constant < length:
            raise Refusal(f"index {constant} is out of bounds for {what}, whose length is {length}")
    index = shown = own_value(out, number)
    if index.type is ir.BOOL:
        index = shown = out.convert(index, out.integer)
    if ir.scalar_type(index).bits < out.integer.bits:
        index = out.convert(index, out.integer)
    (low, high), least = out.bounds(index), out.bounds(extent)[0]
    index = _from_end(out, index, extent)
    if out.checked and (low < -least or high >= least):
        wide = UNSIGNED[ir.scalar_type(index)]
        inside = out.apply("lt", out.convert(index, wide), out.convert(extent, wide))
        message = f"index {{}} is out of bounds for {what}, whose length is {{}}"
        out.check(inside, message, shown, extent)
    return out.convert(index, out.integer)


def position_in(out: Emitter, index: Value, extent: ir.Value, what: str) -> ir.Value:
    """One index of an array. NumPy would take a bool for a mask."""
    if is_numeric(index) and kind_of(out, integer(out, index, "an index")) == BOOL:
        remedy = "Write `int(...)`. In place of a mask, use `np.where`."
        raise Refusal("an index must be an integer, and this is a bool", remedy)
    return _index(out, index, extent, what)


def _from_end(out: Emitter, index: ir.Value, extent: ir.Value) -> ir.Value:
    """An index that counts from the end if it is negative."""
    low, high = out.bounds(index)
    if low >= 0:
        return index
    counted = out.apply("add_nowrap", index, out.convert(extent, ir.scalar_type(index)))
    return counted if high < 0 else out.apply("select", out.apply("lt", index, 0), counted, index)


def parts_of(index: Value) -> tuple[Value, ...]:
    return index if type(index) is tuple else (index,)


def _indices(out: Emitter, array: Array, parts: Sequence[Value]) -> list[ir.Value]:
    if len(parts) > array.rank:
        raise _wrong_count(array, len(parts), "")
    name = f"`{array.name}`"
    return [
        position_in(out, part, extent, f"axis {axis} of {name}" if array.rank > 1 else name)
        for axis, (part, extent) in enumerate(zip(parts, array.parts[2:], strict=False))
    ]


def _wrong_count(array: Array, count: int, remedy: str) -> Refusal:
    given = plural(count, "index", "indices")
    if (
        not remedy
        and count <= MAX_RANK
        and array.pointer.space is ir.Space.GLOBAL
        and not array.is_table
    ):
        remedy = f"If it has {count} dimensions, annotate it `gb.Array{count}D[...]`."
    return Refusal(
        f"`{array.name}` has {plural(array.rank, 'dimension')}, but is given {given}", remedy
    )


def require_writable(out: Emitter, array: Array) -> None:
    if array.is_table:
        raise Refusal(
            f"`{array.name}` is captured when the kernel is built, so it cannot be written",
            "Pass it as an argument.",
        )
    if array.parts[0] in out.frozen:
        raise Refusal(
            f"`{array.name}` is written while `itertools.product` runs over it, which in Python "
            "works on a copy",
            "Loop over its indices, or write to another array.",
        )


def address_of(out: Emitter, owner: Value, index: Value) -> ir.Address:
    """The address of one element of an array or a view, which is to be written."""
    array = owner.reads[0].array if isinstance(owner, Lazy) else as_array(out, owner)
    assert array is not None
    require_writable(out, array)
    out.note_store(array)
    if isinstance(index, Element):
        return index.address
    parts = parts_of(index)
    if any(isinstance(part, slice) or part is ... for part in parts):
        raise Refusal("one element is needed here, and not a slice")
    if isinstance(owner, Lazy) and owner.address:
        if len(parts) != len(owner.shape):
            raise Refusal(f"this view needs {plural(len(owner.shape), 'index', 'indices')}")
        pairs = zip(parts, owner.shape, strict=True)
        return owner.address(tuple(position_in(out, *pair, f"`{array.name}`") for pair in pairs))
    if len(parts) < array.rank:
        raise _wrong_count(array, len(parts), "Give one for each.")
    return out.element(array.view, _indices(out, array, parts))


def element_at(out: Emitter, array: Array, address: ir.Address) -> Value:
    if is_structured(array.record):
        return Struct((dataclasses.replace(array, parts=(address.base, address.index)),), address)
    kind = array.record or array.enum
    return _load(out, address, kind, array.element, not array.is_table)


def store_at(out: Emitter, array: Array, address: ir.Address, value: Value) -> None:
    place = f"the field `{array.field.name}`" if array.field else f"an element of `{array.name}`"
    if not is_structured(array.record):
        _store(out, address, array.element, value, place)
        return
    target, names = element_at(out, array, address), array.record.names
    is_number = is_numeric(value) or complexes.has_complex([value])
    items = (value,) * len(names) if is_number else fields_of(out, value)
    if items is None or len(items) != len(names):
        raise Refusal(f"{describe(value)} cannot be put in {place}, whose fields are {names}")
    for name, item in zip(names, items, strict=True):
        out.inline(prelude.set_item, target, name, item)


def fields_of(out: Emitter, value: Value) -> tuple[Value, ...] | None:
    """The items of a tuple, or the fields of any sort of record."""
    if not isinstance(value, Struct):
        return items_of(as_record(out, value))
    return tuple(out.inline(prelude.get_item, value, name) for name in value.array.record.names)


def _load(out: Emitter, address: ir.Address, kind: Any, datatype: Any, is_writable: bool) -> Value:
    if isinstance(datatype, ir.Scalar):
        return as_member(widen(out, memory.load(out, address, datatype)), kind)
    if isinstance(datatype, ir.Complex):
        parts = (
            memory.load(out, memory.moved(address, f.offset), datatype.part)
            for f in datatype.fields
        )
        return complexes.from_parts(out, parts)
    hints = field_types(kind)
    items = tuple(
        _load(out, memory.moved(address, field.offset), hints[field.name], field.type, is_writable)
        for field in datatype.fields
    )
    return Record(kind, items, (address, datatype) if is_writable else None)


def _store(
    out: Emitter, address: ir.Address, datatype: ir.DataType, value: Value, place: str
) -> None:
    if isinstance(datatype, ir.Scalar):
        memory.store(out, address, storable(out, value, datatype, place))
        return
    items = complexes.parts(value) if isinstance(datatype, ir.Complex) else fields_of(out, value)
    names = tuple(field.name for field in datatype.fields)
    is_another = isinstance(value, Record) and field_names(value.kind) != names
    if items is None or len(items) != len(datatype.fields) or is_another:
        raise Refusal(f"{describe(value)} cannot be put in {place}, whose type is {datatype}")
    for field, item in zip(datatype.fields, items, strict=True):
        _store(
            out, memory.moved(address, field.offset), field.type, item, f"the field `{field.name}`"
        )


def _row_for(out: Emitter, array: Array, index: Value, value: Value) -> Array | None:
    """The row or the slice that a tuple is assigned to, as in `image[y, x] = r, g, b`."""
    if items_of(value) is None or isinstance(index, Element):
        return None
    parts = parts_of(index)
    if is_element(array, parts):
        return None
    row = _part_of(out, array, parts)
    # Given to a row of records, a tuple could be one of them or all of them.
    return None if array.record else row


def _store_row(out: Emitter, row: Array, value: Value) -> None:
    items = items_of(value) or ()
    length = row.parts[2]
    fits = out.apply("eq", length, len(items))
    if fits == ir.FALSE:
        raise Refusal(f"{describe(value)} cannot fill a row of {known(wrap(length))}")
    if out.checked:
        out.check(fits, f"{plural(len(items), 'item')} cannot fill a row of {{}}", length)
    for position, item in enumerate(items):
        set_subscript(out, item, row, position)


def is_element(array: Array, parts: Sequence[Value]) -> bool:
    return len(parts) == array.rank and not any(isinstance(p, slice) or p is ... for p in parts)


def set_subscript(out: Emitter, value: Value, owner: Value, index: Value) -> None:
    if isinstance(owner, Record) and isinstance(index, str):
        set_attribute(out, index, value, owner)
    elif array := as_array(out, owner):
        if (row := _row_for(out, array, index, value)) is not None:
            _store_row(out, row, value)
            return
        store_at(out, array, address_of(out, array, index), value)
    else:
        remedy = LIST_REMEDY if items_of(owner) or isinstance(owner, Dict) else ""
        raise Refusal(f"{describe(owner)} has no elements that can be assigned", remedy)


def set_attribute(out: Emitter, name: str, value: Value, owner: Value) -> None:
    if not isinstance(owner, Record):
        raise Refusal(f"a kernel cannot assign an attribute of {describe(owner)}")
    if name not in field_names(owner.kind):
        raise Refusal(f"{owner.kind.__name__} has no field `{name}`")
    if owner.place is None:
        copying = "p._replace(" if issubclass(owner.kind, tuple) else "dataclasses.replace(p, "
        raise Refusal(
            "a record from a variable or a table is a copy, whose fields cannot be assigned",
            f"Assign the element's field, as in `a[i].{name} = ...`, or make a changed copy with "
            f"`{copying}{name}=...)`.",
        )
    address, datatype = owner.place
    out.note_store(None)
    field = datatype.fields[field_names(owner.kind).index(name)]
    _store(out, memory.moved(address, field.offset), field.type, value, f"the field `{name}`")


def subscript(out: Emitter, owner: Value, index: Value) -> tuple[Value, Element | None]:
    """`owner[index]`, and the element that it is, if it is one."""
    parts = parts_of(index)
    if isinstance(owner, np.ndarray) and all(type(part) is int for part in parts):
        _indices(out, table(out, owner), parts)
        return capture(out, owner[parts], table(out, owner).name), None
    if (part := constant_part(owner, parts)) is not None:
        return capture(out, part, table(out, owner).name), None
    if array := as_array(out, owner):
        if not is_element(array, parts):
            return _part_of(out, array, parts), None
        address = out.element(array.view, _indices(out, array, parts))
        return element_at(out, array, address), Element(address)
    if method := special_method(owner, "__getitem__"):
        return out.inline(method, owner, index), None
    if isinstance(owner, Record) and isinstance(index, str) and index in field_names(owner.kind):
        return owner.items[field_names(owner.kind).index(index)], None
    if (items := items_of(owner)) is not None:
        return _item(out, items, index), None
    if isinstance(owner, str) and known(index) is not None:
        return _item(out, tuple(owner), index), None
    if isinstance(owner, type) and hasattr(owner, "__class_getitem__"):
        return owner, None  # As `gb.Array[gb.f32]` in an annotation.
    remedy = "Use a tuple or an array." if isinstance(owner, Text | Range) else ""
    if isinstance(owner, str):
        remedy = 'Use bytes, such as `b"ACGT"`, whose items are numbers.'
    if is_numeric(owner):
        remedy = (
            "If it is meant to be an array, annotate it `gb.Array[...]`, with enough dimensions."
        )
    raise Refusal(f"{describe(owner)} cannot be indexed", remedy)


def constant_part(array: Value, parts: Sequence[Value]) -> Any:
    """A column or a stepped slice of a table, which can be had if it is known at build time."""
    slices = [part for part in parts if isinstance(part, slice)]
    numbers = [part for part in parts if not isinstance(part, slice)]
    numbers += [bound for part in slices for bound in (part.start, part.stop, part.step)]
    if (
        not isinstance(array, np.ndarray)
        or not slices
        or not all(number is None or type(number) is int for number in numbers)
    ):
        return None
    try:
        part = array[tuple(parts)]
    except (IndexError, ValueError) as error:
        raise Refusal(f"NumPy cannot take this part of the table: {error}") from None
    return None if part.flags.c_contiguous else part


def _item(out: Emitter, items: tuple[Value, ...], index: Value) -> Value:
    if isinstance(index, slice):
        given = index.start, index.stop, index.step
        bounds: list[Any] = [
            None if b is None else known(integer(out, b, "a slice's bound")) for b in given
        ]
        if bounds.count(None) > sum(bound is None for bound in given) or bounds[2] == 0:
            raise Refusal("a slice of a tuple must have constant bounds")
        return like(items, items[slice(*bounds)])
    position = _index(out, index, ir.const(out.integer, len(items)), "the tuple")
    if isinstance(position, ir.Const):
        return items[int(position.value)]
    if not items:
        raise Refusal("an empty tuple has no items")
    return pick(out, position, items)


def _is_whole(part: Value) -> bool:
    return part is ... or (isinstance(part, slice) and part == slice(None))


def _part_of(out: Emitter, array: Array, parts: Sequence[Value]) -> Array:
    """A row, or a slice with no step."""
    if len(parts) > array.rank:
        raise _wrong_count(array, len(parts), "")
    while parts and _is_whole(parts[-1]):
        parts = parts[:-1]
    cut = parts[-1] if parts and isinstance(parts[-1], slice) else None
    leading = parts[:-1] if cut else parts
    indices, shape = _indices(out, array, leading), array.parts[2:]
    extents = shape[len(indices) :]
    offset, path = array.parts[1], (*array.path, *indices)
    if indices:
        row = out.element(
            ir.View(array.parts[0], ir.const(out.integer, 0), shape[: len(indices)]), indices
        )
        skipped = out.apply("mul_nowrap", row.index, size(out, extents))
        out.rows[skipped] = row.index, extents
        offset = out.apply("add_nowrap", offset, skipped)
    if cut:
        start = clamp(out, 0 if cut.start is None else cut.start, extents[0])
        stop = extents[0] if cut.stop is None else clamp(out, cut.stop, extents[0])
        length = integers.ring(out, "-", stop, start)
        length = integers.extreme(out, "max", length, ir.const(out.integer, 0))
        offset = out.apply(
            "add_nowrap", offset, out.apply("mul_nowrap", start, size(out, extents[1:]))
        )
        out.cut_from[length] = extents[0]
        extents = (length, *extents[1:])
        path += (tuple(getattr(bound, "value", bound) for bound in (cut.start, cut.stop)),)
    name = array.name if array.name.endswith("]") or not parts else f"{array.name}[...]"
    return dataclasses.replace(
        array, parts=(array.parts[0], offset, *extents), name=name, path=path
    )


def clamp(out: Emitter, bound: Value, extent: ir.Value) -> ir.Value:
    """A slice's bound as Python takes it: from the end if it is negative, and inside the array."""
    value = own_value(out, integer(out, bound, "a slice's bound"))
    scalar = ir.scalar_type(value)
    if scalar is not ir.U64:
        scalar = out.integer if scalar in (ir.BOOL, ir.I32) else ir.I64
    value, length, zero = (
        out.convert(value, scalar),
        out.convert(extent, scalar),
        ir.const(scalar, 0),
    )
    if out.bounds(value)[0] < 0:
        from_end = out.apply("max", out.apply("add", value, length), zero)
        value = out.apply("select", out.apply("lt", value, zero), from_end, value)
        out.within(value, 0, scalar.maximum)
    return out.convert(integers.extreme(out, "min", value, length), out.integer)
