"""`Unsafe`'s references, and numbers that are read from bytes or written to them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpubuild import ir

from .._machine import arithmetic, layout
from .._machine.values import NULL, Array, Value, number
from .._metadata.types import BYTE, PointerType, Type
from .numerics.numbers import BITS
from .registry import Call, provides, scalar_type
from .spans import MARSHAL, ZERO, flat, item, part, sliced

if TYPE_CHECKING:
    from .._machine.machine import Machine

_UNSAFE = "System.Runtime.CompilerServices.Unsafe"
_PRIMITIVES = "System.Buffers.Binary.BinaryPrimitives"
_NAMES = ["Half", "Single", "Double", *(f"{u}Int{n}" for u in ("", "U") for n in (16, 32, 64))]
_COMPARISONS = {"AreSame": "eq", "IsAddressLessThan": "lt", "IsAddressGreaterThan": "gt"}


@provides(_UNSAFE, "As AsRef AsPointer")
def _same_reference(c: Call) -> Value | None:
    return c.m.coerce(c.arguments[0], c.types[0]) if isinstance(c.types[0], PointerType) else None


@provides(_UNSAFE, "SkipInit NullRef")
def _nothing(c: Call) -> Value:
    return NULL


@provides(_UNSAFE, "IsNullRef")
def _is_null(c: Call) -> Value:
    return c.m.negate(c.m.is_set(c.arguments[0]))


@provides(_UNSAFE, "SizeOf")
def _size_of(c: Call) -> Value:
    return ir.const(ir.I32, layout.datatype_of(c.method.arguments[0]).size)


@provides(_UNSAFE, "Add Subtract AddByteOffset SubtractByteOffset")
def _add(c: Call) -> Value:
    element = BYTE if c.name.endswith("Offset") else c.method.arguments[0]
    count = c.m.widen(c.scalar(1))
    count = count if c.name.startswith("Add") else c.m.op("neg", count)
    return c.m.advance(c.arguments[0], count, layout.datatype_of(element))


@provides(_UNSAFE, "ByteOffset")
def _byte_offset(c: Call) -> Value:
    return arithmetic.binary(c.m, "sub", "", c.arguments[1], c.arguments[0])


@provides(_UNSAFE, " ".join(_COMPARISONS))
def _compare(c: Call) -> Value:
    return arithmetic.compare(c.m, _COMPARISONS[c.name], False, *c.arguments)


def _bytes(c: Call, data: Array, type_: Type) -> list[Value]:
    """References to the bytes of a value, the lowest first. They need not be aligned."""
    size = scalar_type(type_).size
    data = sliced(c.m, data, ZERO, ir.const(ir.I32, size))
    places = [item(c.m, data, ir.const(ir.I32, k)) for k in range(size)]
    return places[::-1] if c.name.endswith("BigEndian") else places


def _data(c: Call) -> Array:
    """The bytes that the first argument starts."""
    if isinstance(c.types[0], PointerType):
        return Array.of(BYTE, c.arguments[0], ir.const(ir.I32, ir.I32.maximum))
    return flat(c)


def _gather(m: Machine, places: list[Value], type_: Type) -> Value:
    scalar = scalar_type(type_)
    wide = BITS[max(scalar.size, 4)]
    bits: ir.Value = ir.const(wide, 0)
    for k, place in enumerate(places):
        bits = m.op("or", bits, m.op("shl", m.convert(number(m.load(place, BYTE)), wide), 8 * k))
    if scalar.is_float:
        bits = m.op("bitcast", m.convert(bits, BITS[scalar.size]), result=scalar)
    return m.fit(bits, scalar)


def _scatter(m: Machine, places: list[Value], value: Value, type_: Type) -> None:
    scalar = scalar_type(type_)
    bits = m.convert(number(value), scalar)
    if scalar.is_float:
        bits = m.op("bitcast", bits, result=BITS[scalar.size])
    bits = m.convert(bits, BITS[max(scalar.size, 4)])
    for k, place in enumerate(places):
        m.store(place, m.fit(m.op("shr", bits, 8 * k), ir.U8), BYTE)


def _endian(verb: str) -> str:
    return " ".join(f"{verb}{name}{end}Endian" for name in _NAMES for end in ("Little", "Big"))


@provides("System.BitConverter", " ".join(f"To{name}" for name in (*_NAMES, "Char", "Boolean")))
@provides(_PRIMITIVES, _endian("Read"))
@provides([MARSHAL, _UNSAFE], "Read ReadUnaligned")
def _read(c: Call) -> Value:
    return _gather(c.m, _bytes(c, part(c, _data(c), 1), c.result), c.result)


@provides(_PRIMITIVES, _endian("Write"))
@provides([MARSHAL, _UNSAFE], "Write WriteUnaligned")
def _write(c: Call) -> Value:
    _scatter(c.m, _bytes(c, _data(c), c.type(1)), c.value(1), c.type(1))
    return NULL


@provides("System.BitConverter", "GetBytes")
def _get_bytes(c: Call) -> Value:
    size = ir.const(ir.I32, scalar_type(c.types[0]).size)
    data = c.m.new_array(BYTE, [size], ir.Space.LOCAL)
    _scatter(c.m, _bytes(c, data, c.types[0]), c.arguments[0], c.types[0])
    return data
