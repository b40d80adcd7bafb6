"""Pure operations on a gang's values, done once for all lanes wherever that is enough."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from gpubuild import ir
from gpubuild.ir import Scalar

from .gang import I64, Gang, Lanes, Value, held_as

# Added to offsets, so that a pointer equals neither null nor one into another space.
_ORIGINS = {ir.Space.GLOBAL: 0, ir.Space.SHARED: 1 << 60, ir.Space.LOCAL: 1 << 61}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def apply(gang: Gang, statement: ir.Apply, operands: Sequence[Lanes], stride: int | None) -> Lanes:
    """Emit a pure operation with operands, whose result has this stride if that is not None."""
    assert statement.result is not None
    result, operation = statement.result.type, statement.operation
    if operation == "reinterpret":
        return operands[0]
    if operation == "address_bits":
        origin = _ORIGINS[ir.pointer_type(statement.operands[0]).space]
        return add_scaled(gang, operands[0], Lanes.of(ir.I64, origin), 1)
    if operation == "advance":
        size = ir.pointer_type(statement.result).element.size
        moved = add_scaled(gang, operands[0], convert(gang, operands[1], ir.I64), size)
        return moved if stride is None else Lanes(ir.I64, moved.first, stride)
    types = [v.type if isinstance(v.type, Scalar) else ir.I64 for v in statement.operands]
    scalar = result if isinstance(result, Scalar) else ir.I64
    if stride is None:
        return _compute(gang, operation, operands, types, scalar)
    first = gang.arithmetic.apply(operation, [lanes.first for lanes in operands], types, scalar)
    return Lanes(held_as(scalar), first, stride)


def compare_run(gang: Gang, operation: str, operands: Sequence[Lanes]) -> Lanes | None:
    """A bounds test such as `i < n` as a mask, made by counting lanes. None for anything else."""
    if operation not in _MIRRORED:
        return None
    run, bound = operands
    if run.is_uniform:
        run, bound, operation = bound, run, _MIRRORED[operation]
    if not (run.vector is None and run.stride == 1 and bound.is_uniform and run.scalar.bits == 32):
        return None
    builder, arithmetic, scalar = gang.builder, gang.arithmetic, run.scalar

    def counted() -> Value:
        first, limit = (arithmetic.convert(x.first, scalar, ir.I64) for x in (run, bound))
        below = builder.add(builder.sub(limit, first), I64(int(operation in ("le", "gt"))))
        mask = gang.first_lanes(arithmetic.generic("max", ir.I64, below, I64(0)))
        return mask if operation in ("lt", "le") else builder.not_(mask)

    def compared() -> Value:
        return gang.bits(arithmetic.generic(operation, scalar, *map(gang.vector, (run, bound))))

    mask = gang.choose(_stays_in_range(gang, run), counted, compared)
    return Lanes(ir.BOOL, vector=gang.flags(mask))


def convert(gang: Gang, lanes: Lanes, scalar: Scalar) -> Lanes:
    """An integer as another integer type."""
    if lanes.scalar is scalar:
        return lanes
    return _compute(gang, "convert", [lanes], [lanes.scalar], scalar)


def add_scaled(gang: Gang, base: Lanes, index: Lanes, factor: int) -> Lanes:
    """`base + index * factor`, for integers of one type."""
    scalar = base.scalar
    scaled = _compute(gang, "mul", [index, Lanes.of(scalar, factor)], [scalar] * 2, scalar)
    return _compute(gang, "add", [base, scaled], [scalar] * 2, scalar)


def _compute(
    gang: Gang, operation: str, operands: Sequence[Lanes], types: Sequence[Scalar], result: Scalar
) -> Lanes:
    """Emit an operation, and keep track of a stride that it has, or has unless something wraps."""
    arithmetic, lanes = gang.arithmetic, Lanes(held_as(result))
    stride = _stride(operation.removesuffix("_nowrap"), operands, types, result)
    if stride is not None:
        first = arithmetic.apply(operation, [x.first for x in operands], types, result)
        conditions = [x.provided for x in operands]
        if stride and operation == "convert" and result.bits > types[0].bits:
            conditions.append(_stays_in_range(gang, operands[0]))
        lanes = Lanes(lanes.scalar, first, stride, provided=gang.both(*conditions))
        if lanes.provided is None:
            return lanes
    vectors = [
        x.first if operation == "select" and k == 0 and x.is_uniform else gang.vector(x)
        for k, x in enumerate(operands)
    ]
    vector = arithmetic.apply(operation, vectors, types, result)
    return dataclasses.replace(lanes, vector=vector, is_data=any(x.is_data for x in operands))


def _stride(
    operation: str, operands: Sequence[Lanes], types: Sequence[Scalar], result: Scalar
) -> int | None:
    if any(x.first is None for x in operands):
        return None
    strides = [x.stride for x in operands]
    if not any(strides):
        return 0
    if not (result.is_integer and result.bits >= 32 and types[0].is_integer):
        return None
    a, b = operands[0], operands[-1]
    match operation:
        case "add":
            return a.stride + b.stride
        case "sub":
            return a.stride - b.stride
        case "flat_index" if strides[:2] == [0, 0]:
            return b.stride
        case "mul" if (factor := a.known or b.known) is not None:
            return (a.stride + b.stride) * int(factor.value)
        case "shl" if b.known is not None:
            return a.stride << int(b.known.value) % result.bits
        case "convert" | "bitcast" if types[0].bits >= 32 and abs(a.stride) < 1 << 24:
            return a.stride
    return None


def _stays_in_range(gang: Gang, lanes: Lanes) -> Value:
    """Whether an affine value gets from the first lane to the last without wrapping."""
    scalar, span = lanes.scalar, lanes.stride * (gang.width - 1)
    comparison, limit = ("le", scalar.maximum) if span > 0 else ("ge", scalar.minimum)
    if span == 0:
        return None
    bound = Lanes.of(scalar, limit - span).first
    return gang.arithmetic.generic(comparison, scalar, lanes.first, bound)
