"""Scalars of any type in a buffer of 32-bit words, the low word first."""

from __future__ import annotations

from gpubuild import ir

POINTER = ir.Pointer(ir.U32, ir.Space.GLOBAL)


def count(scalar: ir.Scalar) -> int:
    return -(-scalar.size // 4)


def _unsigned(scalar: ir.Scalar) -> ir.Scalar:
    return ir.Scalar(f"u{scalar.bits}")


def store(builder: ir.Builder, buffer: ir.Value, at: ir.Value, value: ir.Value) -> None:
    scalar = ir.scalar_type(value)
    if scalar is not ir.BOOL:
        value = builder.apply("bitcast", value, result=_unsigned(scalar))
    builder.store(ir.Address(buffer, at), builder.convert(value, ir.U32))
    if count(scalar) == 2:
        high = builder.convert(builder.apply("shr", value, 32), ir.U32)
        builder.store(ir.Address(buffer, builder.apply("add_nowrap", at, 1)), high)


def load(builder: ir.Builder, buffer: ir.Value, at: ir.Value, scalar: ir.Scalar) -> ir.Value:
    low = builder.load(ir.Address(buffer, at))
    if scalar is ir.BOOL:
        return builder.convert(low, ir.BOOL)
    bits = builder.convert(low, _unsigned(scalar))
    if count(scalar) == 2:
        high = builder.load(ir.Address(buffer, builder.apply("add_nowrap", at, 1)))
        bits = builder.apply("or", bits, builder.apply("shl", builder.convert(high, ir.U64), 32))
    return builder.apply("bitcast", bits, result=scalar)
