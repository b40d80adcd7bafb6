"""Loads and stores of the scalars inside records, which the IR cannot always address as they are.

In a packed record a scalar may be misaligned, and is then moved in smaller pieces. An item of a
sub-array that is picked at run time is reached through a pointer of its own type.
"""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import NamedTuple

from gpubuild import ir

from .emitter import Emitter
from .kinds import Refusal


class Step(NamedTuple):
    """An index along one axis of a sub-array, which is in bounds."""

    position: ir.Value
    stride: int


@dataclass(frozen=True, slots=True)
class Inside(ir.Address):
    """An address that is further into its element by some steps, known only at run time."""

    steps: tuple[Step, ...] = ()


def moved(address: ir.Address, distance: int) -> ir.Address:
    return dataclasses.replace(address, offset=address.offset + distance)


def stepped(address: ir.Address, step: Step) -> ir.Address:
    if isinstance(step.position, ir.Const):
        return moved(address, int(step.position.value) * step.stride)
    return Inside(address.base, address.index, address.offset, (*_steps(address), step))


def _steps(address: ir.Address) -> tuple[Step, ...]:
    return address.steps if isinstance(address, Inside) else ()


def _piece(address: ir.Address, scalar: ir.Scalar) -> ir.Scalar:
    """The widest type that is sure to be aligned there: the scalar's own, or an unsigned one."""
    alignment = ir.pointer_type(address.base).element.alignment
    size = math.gcd(scalar.size, alignment, address.offset, *(s.stride for s in _steps(address)))
    return scalar if size == scalar.size else ir.Scalar(f"u{8 * size}")


def _exact(out: Emitter, address: ir.Address, piece: ir.Scalar) -> ir.Address:
    """The same byte, as an address of the IR."""
    if not (steps := _steps(address)):
        return address
    pointer = ir.Pointer(piece, ir.pointer_type(address.base).space)
    start = out.apply(
        "reinterpret", out.apply("advance", address.base, address.index), result=pointer
    )
    index: ir.Value = ir.const(out.integer, address.offset // piece.size)
    for step in steps:
        distance = out.apply("mul_nowrap", step.position, step.stride // piece.size)
        index = out.apply("add_nowrap", index, distance)
    count = ir.pointer_type(address.base).element.size // piece.size
    return ir.Address(start, out.apply("flat_index", 0, count, index))  # It stays in the element.


def _word(scalar: ir.Scalar) -> ir.Scalar:
    return ir.U64 if scalar.bits == 64 else ir.U32


def load(out: Emitter, address: ir.Address, scalar: ir.Scalar) -> ir.Value:
    if (piece := _piece(address, scalar)) is scalar:
        return out.load(_exact(out, address, scalar), scalar)
    bits: ir.Value = ir.const(_word(scalar), 0)
    for start in range(0, scalar.size, piece.size):
        part = out.convert(
            out.load(_exact(out, moved(address, start), piece), piece), _word(scalar)
        )
        bits = out.apply("or", bits, out.apply("shl", part, 8 * start))
    return out.apply("bitcast", out.convert(bits, ir.Scalar(f"u{scalar.bits}")), result=scalar)


def store(out: Emitter, address: ir.Address, value: ir.Value) -> None:
    scalar = ir.scalar_type(value)
    if (piece := _piece(address, scalar)) is scalar:
        out.store(_exact(out, address, scalar), value)
        return
    bits = out.apply("bitcast", value, result=ir.Scalar(f"u{scalar.bits}"))
    for start in range(0, scalar.size, piece.size):
        part = out.apply("shr", out.convert(bits, _word(scalar)), 8 * start)
        out.store(_exact(out, moved(address, start), piece), out.convert(part, piece))


def atomic(out: Emitter, operation: str, address: ir.Address, *operands: ir.Value) -> ir.Value:
    scalar = ir.scalar_type(operands[0])
    if _piece(address, scalar) is not scalar:
        raise Refusal(
            "this field is not aligned, so it cannot be updated atomically",
            "Make the dtype with `align=True`.",
        )
    return out.atomic(operation, _exact(out, address, scalar), *operands)
