"""Scalars of any type in a buffer of 32-bit words, the low word first."""

from __future__ import annotations

from collections.abc import Iterator

from gpubuild import ir

POINTER = ir.Pointer(ir.U32, ir.Space.GLOBAL)


def count(scalar: ir.Scalar) -> int:
    return -(-scalar.size // 4)


def _unsigned(scalar: ir.Scalar) -> ir.Scalar:
    return ir.Scalar(f"u{scalar.bits}")


def split(builder: ir.Builder, value: ir.Value) -> list[ir.Value]:
    """A scalar's words."""
    scalar = ir.scalar_type(value)
    if scalar is not ir.BOOL:
        value = builder.apply("bitcast", value, result=_unsigned(scalar))
    parts = [value, builder.apply("shr", value, 32)] if count(scalar) == 2 else [value]
    return [builder.convert(part, ir.U32) for part in parts]


def join(builder: ir.Builder, parts: Iterator[ir.Value], scalar: ir.Scalar) -> ir.Value:
    """The scalar that the next words make."""
    if scalar is ir.BOOL:
        return builder.convert(next(parts), ir.BOOL)
    bits = builder.convert(next(parts), _unsigned(scalar))
    if count(scalar) == 2:
        high = builder.convert(next(parts), ir.U64)
        bits = builder.apply("or", bits, builder.apply("shl", high, 32))
    return builder.apply("bitcast", bits, result=scalar)


def _address(builder: ir.Builder, buffer: ir.Value, at: ir.Value, word: int) -> ir.Address:
    return ir.Address(buffer, builder.apply("add_nowrap", at, word) if word else at)


def store(builder: ir.Builder, buffer: ir.Value, at: ir.Value, value: ir.Value) -> None:
    for k, word in enumerate(split(builder, value)):
        builder.store(_address(builder, buffer, at, k), word)


def load(builder: ir.Builder, buffer: ir.Value, at: ir.Value, scalar: ir.Scalar) -> ir.Value:
    parts = (builder.load(_address(builder, buffer, at, k)) for k in range(count(scalar)))
    return join(builder, parts, scalar)
