"""What .NET's types are made of, and how they lie in memory."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from gpubuild import ir

from .._limits import (
    DEEPEST_TYPE,
    LARGEST_TYPE,
    LONGEST_INLINE_ARRAY,
    MAX_FIELDS,
    MAX_STORED_FIELDS,
)
from .._metadata.blob import Damaged
from .._metadata.types import (
    BOOLEAN,
    BYTE,
    DOUBLE,
    INT32,
    SINGLE,
    UINT32,
    ArrayType,
    Generics,
    Named,
    Type,
    TypeParameter,
    arguments_of,
    definition_of,
    is_larger,
    name_of,
    plain_name,
)
from .values import NULL, Array, Refusal, Struct, Value

# fmt: off
PRIMITIVES = {f"System.{name}": scalar for name, scalar in {
    "Boolean": ir.BOOL, "SByte": ir.I8, "Byte": ir.U8, "Int16": ir.I16, "UInt16": ir.U16,
    "Char": ir.U16, "Int32": ir.I32, "UInt32": ir.U32, "Int64": ir.I64, "UInt64": ir.U64,
    "IntPtr": ir.I64, "UIntPtr": ir.U64, "Half": ir.F16, "Single": ir.F32, "Double": ir.F64,
}.items()}
# fmt: on
SPANS = ("System.Span`1", "System.ReadOnlySpan`1")
LIST = "System.Collections.Generic.List`1"
IMMUTABLE_ARRAY = "System.Collections.Immutable.ImmutableArray`1"
PARALLEL_OPTIONS = "System.Threading.Tasks.ParallelOptions"
ROW = ir.Record.with_c_layout("row", [("start", ir.I32), ("length", ir.I32)])
"""An element of a jagged table: where its items are in a second table, which has all of them."""
INDEX = Named("System.Index")
_T = TypeParameter(0, of_method=False)
_BUILT_IN_STRUCTS: dict[str, dict[str, Type]] = {
    "GpuBuild.Dim3": dict.fromkeys("XYZ", INT32),
    "System.Numerics.Vector2": dict.fromkeys("XY", SINGLE),
    "System.Numerics.Vector3": dict.fromkeys("XYZ", SINGLE),
    "System.Numerics.Vector4": dict.fromkeys("XYZW", SINGLE),
    "System.Numerics.Quaternion": dict.fromkeys("XYZW", SINGLE),
    "System.Numerics.Matrix3x2": {f"M{j}{k}": SINGLE for j in "123" for k in "12"},
    "System.Numerics.Matrix4x4": {f"M{j}{k}": SINGLE for j in "1234" for k in "1234"},
    "System.Numerics.Complex": dict.fromkeys(("Real", "Imaginary"), DOUBLE),
    "System.Nullable`1": {"HasValue": BOOLEAN, "Value": _T},
    "System.Index": {"Bits": INT32},
    "System.Range": {"Start": INDEX, "End": INDEX},
    **{
        f"{span}+Enumerator": {"Span": ArrayType(_T), "Index": INT32}
        for span in (*SPANS, LIST, IMMUTABLE_ARRAY)
    },
    **{
        f"System.ValueTuple`{count}": {
            "Rest" if k == 7 else f"Item{k + 1}": TypeParameter(k, of_method=False)
            for k in range(count)
        }
        for count in range(1, 9)
    },
}
UNSIGNED_TRIPLE = Named("System.ValueTuple`3", (UINT32,) * 3)

# Types compare by the identity of their definitions, so no entry serves another build.
_remember = lru_cache(maxsize=4096)


class Member(NamedTuple):
    """A field of a struct, or one element of an inline array."""

    name: str
    type: Type


@_remember
def scalar_of(type_: Type) -> ir.Scalar | None:
    """The scalar type of a primitive or an enum."""
    definition = definition_of(type_)
    if definition and definition.base == "System.Enum":
        type_ = next((field.type for field in definition.fields if not field.is_static), INT32)
    elif name_of(type_) == "System.MidpointRounding":
        type_ = INT32
    return PRIMITIVES.get(name_of(type_))


@_remember
def stack_type(scalar: ir.Scalar) -> ir.Scalar:
    """The type that a scalar has on the evaluation stack, where integers have no sign."""
    if not scalar.is_integer:
        return scalar
    return ir.I64 if scalar.bits == 64 else ir.I32


@_remember
def inline_array(type_: Type) -> tuple[Type, int] | None:
    """The element type and the length of an `InlineArray` or of a fixed-size buffer."""
    pattern = r"System\.Runtime\.CompilerServices\.InlineArray(\d+)`1"
    if (built_in := re.fullmatch(pattern, name_of(type_))) and arguments_of(type_):
        return arguments_of(type_)[0], int(built_in[1])
    fields, definition = _fields(type_), definition_of(type_)
    if definition is None or fields is None or len(fields) != 1:
        return None
    element = fields[0].type
    attribute = definition.attribute("System.Runtime.CompilerServices.InlineArrayAttribute")
    if attribute and attribute.positional:
        count = attribute.positional[0]
    elif fields[0].name == "FixedElementField" and (scalar := scalar_of(element)):
        count = definition.packing_and_size[1] // scalar.size
    else:
        return None
    if not isinstance(count, int) or count < 1:
        raise Damaged(f"the inline array {type_} has no valid length")
    return element, count


def _fields(type_: Type) -> tuple[Member, ...] | None:
    generics, definition = Generics(arguments_of(type_)), definition_of(type_)
    if definition is None:
        fields = _BUILT_IN_STRUCTS.get(name_of(type_))
        return tuple(Member(n, generics.close(t)) for n, t in fields.items()) if fields else None
    if definition.base != "System.ValueType":
        return None
    return tuple(
        Member(f.name, generics.close(f.type)) for f in definition.fields if not f.is_static
    )


@_remember
def members(type_: Type) -> tuple[Member, ...] | None:
    """The members of a struct, or None for any other type."""
    if repeated := inline_array(type_):
        element, count = repeated
        if count > LONGEST_INLINE_ARRAY:
            raise _too_large(type_, LONGEST_INLINE_ARRAY)
    if _field_count(type_) > MAX_STORED_FIELDS:
        raise _too_large(type_, MAX_STORED_FIELDS)
    return (Member("", element),) * count if repeated else _fields(type_)


def _too_large(type_: Type, most: int) -> Refusal:
    return Refusal(f"`{type_}` holds more than {most:,} numbers, which is too many", "use an array")


@_remember
def _field_count(type_: Type, depth: int = 0) -> int:
    """How many scalars and references a type is made of."""
    if depth > DEEPEST_TYPE or is_larger([type_], LARGEST_TYPE):
        raise Refusal(
            f"a struct here nests more than {DEEPEST_TYPE} deep, or its type names more than "
            f"{LARGEST_TYPE:,} others",
            "keep its parts in an array",
        )
    if repeated := inline_array(type_):
        return repeated[1] * _field_count(repeated[0], depth + 1)
    total = 0
    for member in _fields(type_) or ():
        if (total := total + _field_count(member.type, depth + 1)) > MAX_STORED_FIELDS:
            break
    return max(total, 1)


def require_few_fields(type_: Type) -> None:
    """Refuse a struct that is too large to be split into a value for each of its numbers."""
    if _field_count(type_) > MAX_FIELDS:
        raise _too_large(type_, MAX_FIELDS)


def is_value_type(type_: Type) -> bool:
    return bool(scalar_of(type_)) or members(type_) is not None or name_of(type_) in SPANS


def member_index(type_: Type, name: str) -> int:
    """Which member of a struct a field is."""
    if inline_array(type_):
        return 0
    for index, member in enumerate(members(type_) or ()):
        if member.name == name:
            return index
    if members(type_) is None:
        raise unusable(type_)
    raise Damaged(f"{type_} has no field {name}")


def shares_bytes(type_: Type) -> bool:
    """Whether a struct's members are one piece of memory: it is an inline array or a union."""
    definition = definition_of(type_)
    return bool(inline_array(type_) or (definition and definition.has_explicit_layout))


@_remember
def needs_memory(type_: Type) -> bool:
    """Whether a local of this type is indexed at run time or is a union, and so has an address."""
    fields = members(type_)
    if fields is None:
        return False
    return shares_bytes(type_) or any(needs_memory(member.type) for member in fields)


@_remember
def is_plain(type_: Type) -> bool:
    """Whether a type is made of numbers alone, and so can be kept in memory."""
    fields = members(type_)
    return bool(scalar_of(type_)) if fields is None else all(is_plain(t) for _, t in set(fields))


@_remember
def padding(type_: Type) -> tuple[tuple[int, Type], ...]:
    """The words that a stated layout leaves outside its fields, and that .NET copies with them."""
    definition = definition_of(type_)
    is_stated = definition and (definition.has_explicit_layout or definition.packing_and_size[1])
    if not is_stated or inline_array(type_) or not is_plain(type_):
        return ()
    record = datatype_of(type_)
    assert isinstance(record, ir.Record)
    if record.size == 1:  # C# states this size for every struct without fields.
        return ()
    spans = sorted((f.offset, f.offset + f.type.size * (f.count or 1)) for f in record.fields)
    words: list[tuple[int, Type]] = []
    position = 0
    for start, end in (*spans, (record.size, record.size)):
        while position < start:
            is_whole = record.alignment >= 4 and position % 4 == 0 and position + 4 <= start
            words.append((position, UINT32 if is_whole else BYTE))
            position += 4 if is_whole else 1
            if len(words) > MAX_FIELDS:
                raise _too_large(type_, MAX_FIELDS)
        position = max(position, end)
    return tuple(words)


def part_types(type_: Type) -> list[Type]:
    """The type of each part of a struct's value."""
    return [*(member.type for member in members(type_) or ()), *(t for _, t in padding(type_))]


@_remember
def datatype_of(type_: Type) -> ir.DataType:
    """The layout of a type in memory. Tuples, which .NET may reorder, are laid out as C would."""
    if scalar := scalar_of(type_):
        return scalar
    if _field_count(type_) > MAX_STORED_FIELDS:
        raise _too_large(type_, MAX_STORED_FIELDS)
    if repeated := inline_array(type_):
        item, count = datatype_of(repeated[0]), repeated[1]
        only = ir.Field("items", item, 0, count)
        return ir.Record(str(type_), (only,), item.size * count, item.alignment)
    listed, definition = members(type_), definition_of(type_)
    if listed is None:
        raise unusable(type_)
    packing, size = definition.packing_and_size if definition else (0, 0)
    stated = []
    if definition and definition.has_explicit_layout:
        stated = [field.offset for field in definition.fields if not field.is_static]
    fields, end, alignment = [], 0, 1
    for index, (name, member_type) in enumerate(listed):
        member = datatype_of(member_type)
        step = min(member.alignment, packing or 8)
        offset = stated[index] if stated else ir.align(end, step)
        if isinstance(member, ir.Record) and inline_array(member_type):
            only = member.fields[0]
            fields.append(ir.Field(plain_name(name), only.type, offset, only.count))
        else:
            fields.append(ir.Field(plain_name(name), member, offset))
        end, alignment = max(end, offset + member.size), max(alignment, step)
    size = max(size, end) if size else ir.align(max(end, 1), alignment)
    natural = max((field.type.alignment for field in fields), default=1)
    if size % natural or any(field.offset % field.type.alignment for field in fields):
        raise Refusal(
            f"`{type_}` has a field that is not aligned, which a GPU cannot read",
            "remove `Pack`, or give each field an offset that is a multiple of its size",
        )
    return ir.Record(str(type_), tuple(fields), size, natural)


def is_row(type_: Type) -> bool:
    """Whether an array of a type is jagged."""
    is_array = isinstance(type_, ArrayType) and type_.rank == 1
    return is_array or name_of(type_) in (LIST, IMMUTABLE_ARRAY)


def element_datatype(type_: Type) -> ir.DataType:
    """The layout of the elements of an array that exists, which may be a jagged table."""
    return ROW if is_row(type_) else datatype_of(type_)


def offset_of(type_: Type, index: int) -> int:
    """The byte offset of a struct's member."""
    record = datatype_of(type_)
    assert isinstance(record, ir.Record)
    if inline_array(type_):
        return index * record.fields[0].type.size
    return record.fields[index].offset


@_remember
def default_of(type_: Type) -> Value:
    """The value of `default`."""
    if scalar := scalar_of(type_):
        return ir.const(stack_type(scalar), 0)
    if name_of(type_) in SPANS and arguments_of(type_):
        return Array.of(arguments_of(type_)[0], NULL, ir.const(ir.I32, 0))
    if members(type_) is None:
        return NULL
    require_few_fields(type_)
    return Struct(tuple(map(default_of, part_types(type_))), type_)


def unusable(type_: Type) -> Refusal:
    """The error for a type that is needed as data, and is not made of numbers."""
    definition = definition_of(type_)
    if isinstance(type_, Named) and type_.missing:
        return Refusal(
            f"`{type_}` is in the assembly {type_.missing}, which was not found or lacks it",
            f"put {type_.missing}.dll beside the assembly that uses it",
        )
    if isinstance(type_, ArrayType) or name_of(type_) in SPANS:
        return Refusal(
            f"a `{type_}` cannot be kept in an array, or in a struct that is passed to a kernel",
            "pass each array as a parameter of its own, and use `T[,]` for rows of one length",
        )
    if name_of(type_) == "System.String":
        return Refusal("a kernel cannot hold a string", "use numbers, an enum or a byte array")
    if definition and definition.is_interface:
        return Refusal(
            f"`{type_}` is an interface, and a kernel cannot make virtual calls",
            f"use a struct, through a type parameter: `where T : struct, {type_}`",
        )
    if name_of(type_).startswith(("System.Func`", "System.Action")) or (
        definition and definition.base == "System.MulticastDelegate"
    ):
        return Refusal(
            f"a `{type_}` cannot be kept in an array, or be passed to a kernel",
            "choose the lambda with a `switch`, or pass a struct through a type parameter",
        )
    if definition:
        return Refusal(f"`{type_}` is a class, and a kernel has no heap", "make it a struct")
    return Refusal(
        f"a kernel cannot use the type `{type_}`",
        "use numbers, enums, tuples, `Vector2` to `Vector4`, or structs and arrays of those",
    )
