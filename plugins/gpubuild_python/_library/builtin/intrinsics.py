"""The one table of the functions that the compiler knows. Each handler takes the emitter first."""

from __future__ import annotations

import functools
import math
import typing
from typing import Any

import numpy as np

import gpubuild as gb
from gpubuild import ir

from ..._limits import LARGEST_LOCAL, MAX_RANK
from ..._values import complexes, memory, prelude
from ..._values.captures import as_record
from ..._values.conversions import storable
from ..._values.emitter import Emitter
from ..._values.enums import as_member, enum_of
from ..._values.joins import like
from ..._values.kinds import (
    Array,
    Lazy,
    List,
    Number,
    Record,
    Refusal,
    Selection,
    Struct,
    Value,
    components,
    describe,
)
from ..._values.methods import special_method
from ..._values.numbers import (
    BOOL,
    Kind,
    arithmetic_kind,
    cast,
    integer,
    is_numeric,
    keep_width,
    kind_of,
    known,
    numeric,
    one_of,
    operands,
    truth,
    typed,
    widen,
    wrap,
)
from .. import series
from ..annotations import datatype, make_record
from ..arrays import address_of, as_array, extent_value
from ..operators import on_integers
from ..records import RECORDS
from ..text import print_, text_of
from .combining import collective, combine
from .complex_maths import COMPLEX_MATHS
from .folds import FOLDS
from .introspection import INTROSPECTION
from .iterators import ITERATORS
from .maths import MATHS, Handler


def _len(out: Emitter, value: Value, /) -> Value:
    if array := as_array(out, value):
        return extent_value(array.parts[2])
    if isinstance(value, Selection):
        return out.inline(prelude.called, np.count_nonzero, value.mask)
    if method := special_method(value, "__len__"):
        return out.inline(method, value)
    if is_numeric(value) or value is None:
        remedy = "If it is meant to be an array, annotate it `gb.Array[...]`."
        raise Refusal(f"{describe(value)} has no length", remedy)
    return len(value) if isinstance(value, str) else series.series_of(out, value).count


def _tuple(out: Emitter, items: Value = (), /) -> Value:
    if (found := series.all_items(out, items)) is None:
        raise Refusal("the length of a tuple or a list must be known at build time")
    return tuple(found)


def _ord(out: Emitter, character: Value, /) -> Value:
    if isinstance(character, tuple) and len(character) == 1:  # As `b"a"` is.
        return integer(out, character[0], "a byte")
    if not isinstance(character, str) or len(character) != 1:
        raise Refusal(f"`ord` needs one character, and this is {describe(character)}")
    return ord(character)


def allocate(
    out: Emitter, space: ir.Space, kind: Value, shape: Value, what: str = "", is_zeroed: bool = True
) -> Array:
    what = what or f"`gb.{space.value}`"
    if is_numeric(kind) or isinstance(kind, tuple):
        raise Refusal(f"{what} takes the type first", f"Write `gb.{space.value}(gb.f32, shape)`.")
    element, name = datatype(out, kind), out.target or space.value
    pointer = ir.Pointer(element, space)
    if shape is None and space is ir.Space.SHARED:
        base = out.allocate(pointer, lambda: ir.Allocation(name, pointer, None))
        count = out.apply(
            "quot", out.convert(out.apply("dynamic_shared_bytes"), ir.U32), element.size
        )
        length = out.within(out.convert(count, out.integer), 0, ir.I32.maximum)
        return Array.of((base, ir.const(out.integer, 0), length), name, kind)
    given = shape if isinstance(shape, tuple) else (shape,)
    extents = [known(integer(out, extent, f"the shape of {what}")) for extent in given]
    if None in extents:
        remedy = "Use a literal, a module's constant or a factory's argument."
        if space is ir.Space.SHARED:
            remedy += " Or leave the shape out, and give the bytes at the launch."
        raise Refusal(f"the shape of {what} must be known at build time", remedy)
    numbers = [int(extent or 0) for extent in extents]
    if not 1 <= len(numbers) <= MAX_RANK or min(numbers) < 1:
        raise Refusal(
            f"the shape of {what} must be one to six positive integers, not {tuple(numbers)}"
        )
    total = math.prod(numbers)
    if total * element.size > (LARGEST_LOCAL if space is ir.Space.LOCAL else ir.I32.maximum):
        limit = f"; a thread has at most {LARGEST_LOCAL}" if space is ir.Space.LOCAL else ""
        raise Refusal(
            f"this array needs {total * element.size} bytes of {space.value} memory{limit}",
            "Make it smaller, or pass an array as an argument.",
        )
    base = out.allocate((out.site, pointer, total), lambda: ir.Allocation(name, pointer, total))
    array = Array.of((base, *(ir.const(out.integer, n) for n in (0, *numbers))), name, kind)
    if space is ir.Space.LOCAL:
        if is_zeroed:
            out.zero(base)
        array.makers = frozenset({out.next_order()})
    return array


def _bitcast(out: Emitter, value: Value, kind: Value) -> Value:
    number, wanted = numeric(value), datatype(out, kind)
    if not isinstance(wanted, ir.Scalar) or wanted is ir.BOOL:
        raise Refusal(f"`gb.bitcast` cannot give {wanted}")
    keep_width(out, number)
    own = kind_of(out, number)
    source = getattr(number, "stored", None) or own.type
    if source.bits != wanted.bits and own.type.bits == wanted.bits:
        source = own.type
    elif (own.weak or own.is_long) and (name := _weak_source(number, own, wanted.bits)) != "f8":
        source = ir.Scalar(name)
    if source.bits != wanted.bits or source is ir.BOOL:
        raise Refusal(
            f"`gb.bitcast` needs two types of one width, unlike {source} and {wanted}",
            f"Convert the value to a {wanted.bits}-bit type first.",
        )
    return widen(out, out.apply("bitcast", cast(out, number, source), result=wanted))


def _weak_source(number: Value, kind: Kind, bits: int) -> str:
    return f"{'f' if kind.type.is_float else 'u' if (known(number) or 0) > 0 else 'i'}{bits}"


def _atomic(name: str, out: Emitter, array: Value, index: Value, *values: Value) -> Value:
    is_view = isinstance(array, Lazy) and array.address
    target = array.reads[0].array if is_view else as_array(out, array)
    if target is None:
        raise Refusal(
            f"`gb.atomic_{name}` needs an array first, and this is {describe(array)}",
            f"Pass the array and the index apart: `gb.atomic_{name}(a, i, ...)`.",
        )
    element = target.element
    if isinstance(element, ir.Complex):
        if name != "add":
            raise Refusal(
                f"there is no `gb.atomic_{name}` for complex numbers",
                f"Apply it to one part, as in `gb.atomic_{name}(a.real, i, ...)`.",
            )
        address = address_of(out, array, index)
        parts = zip(element.fields, complexes.parts(*values), strict=True)
        return complexes.from_parts(
            out,
            [
                memory.atomic(
                    out, name, memory.moved(address, field.offset), cast(out, part, element.part)
                )
                for field, part in parts
            ],
        )
    if not isinstance(element, ir.Scalar) or element not in ir.ATOMICS[name]:
        needed = "numbers" if ir.F32 in ir.ATOMICS[name] else "integers"
        raise Refusal(
            f"`gb.atomic_{name}` needs an array of {needed}, and this is {describe(array)}"
        )
    address, place = address_of(out, array, index), f"an element of `{target.name}`"
    stored = (storable(out, value, element, place) for value in values)
    return widen(out, memory.atomic(out, name, address, *stored))


def _atomic_handler(name: str) -> Handler:
    return lambda out, array, index, value: _atomic(name, out, array, index, value)


def _each_number(out: Emitter, value: Value, operation: str, *others: ir.Value) -> Value:
    """A warp or block operation on a number, or on each number of a tuple or a record."""
    if isinstance(value, Struct):
        raise Refusal(f"{describe(value)} is a view of memory, and no value", "Pass its fields.")
    if (items := components(value := as_record(out, value))) is not None:
        results = tuple(_each_number(out, item, operation, *others) for item in items)
        return (
            make_record(out, value.kind, results)
            if isinstance(value, Record)
            else like(value, results)
        )
    number = numeric(value)
    kind = arithmetic_kind(out, [number])

    def compute(ready: ir.Value) -> ir.Value:
        out.unproved += 1
        return out.apply(operation, ready, *others)

    if not operation.startswith("shuffle"):
        if operation == "block_sum":
            out.note_store(None)
        if kind.type.is_integer:
            return on_integers(out, "", [number], kind, compute)
        return typed(compute(*operands(out, [number], kind)), kind, [number])
    result = out.apply(operation, *operands(out, [number], kind), *others)
    kind = BOOL if kind_of(out, number) == BOOL else kind
    return as_member(one_of(out.convert(result, kind.type), kind, [number]), enum_of(value))


def _shuffle(operation: str, out: Emitter, value: Value, n: Value) -> Value:
    return _each_number(out, value, operation, cast(out, integer(out, n, "a lane"), ir.I32))


def _ballot(out: Emitter, condition: Value) -> Number:
    return Number(out.apply("ballot", truth(out, condition)), ir.U32)


def _warp_all(out: Emitter, condition: Value) -> Value:
    dissent = out.apply("ballot", out.apply("not", truth(out, condition)))
    return wrap(out.apply("eq", dissent, 0))


def _performer(operation: str) -> Handler:
    def handler(out: Emitter) -> None:
        out.note_store(None)
        out.perform(operation)

    return handler


INTRINSICS: dict[Any, Handler] = {
    **MATHS,
    **COMPLEX_MATHS,
    **FOLDS,
    **RECORDS,
    **ITERATORS,
    **INTROSPECTION,
    len: _len,
    range: series.make_range,
    slice: lambda out, first, /, *others: slice(first, *others),
    tuple: _tuple,
    list: lambda out, items=(), /: List(_tuple(out, items)),
    ord: _ord,
    print: print_,
    str: lambda out, value, /: text_of(out, value),
    typing.cast: lambda out, typ, val: val,
    gb.forall: series.forall,
    gb.combine: combine,
    gb.shared: lambda out, kind, shape=None: allocate(out, ir.Space.SHARED, kind, shape),
    gb.local: lambda out, kind, shape: allocate(out, ir.Space.LOCAL, kind, shape),
    gb.lane: lambda out: wrap(out.convert(out.within(out.apply("lane"), 0, 31), out.integer)),
    gb.barrier: _performer("barrier"),
    gb.fence: _performer("fence"),
    gb.fence_system: _performer("fence_system"),
    gb.block_sum: lambda out, value: _each_number(out, value, "block_sum"),
    gb.warp_sum: lambda out, value: _each_number(out, value, "warp_sum"),
    **{
        function: functools.partial(collective, function.__name__)
        for function in (gb.block_reduce, gb.block_scan, gb.warp_reduce, gb.warp_scan)
    },
    gb.shuffle: lambda out, value, lane: _shuffle("shuffle", out, value, lane),
    gb.shuffle_up: functools.partial(_shuffle, "shuffle_up"),
    gb.shuffle_down: functools.partial(_shuffle, "shuffle_down"),
    gb.shuffle_xor: functools.partial(_shuffle, "shuffle_xor"),
    gb.ballot: _ballot,
    gb.warp_any: lambda out, condition: wrap(truth(out, _ballot(out, condition))),
    gb.warp_all: _warp_all,
    gb.bitcast: _bitcast,
    gb.atomic_cas: lambda out, array, index, expected, value: _atomic(
        "cas", out, array, index, expected, value
    ),
    **{getattr(gb, f"atomic_{n}"): _atomic_handler(n) for n in ir.ATOMICS if n != "cas"},
}
