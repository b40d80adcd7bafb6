"""Warp operations, for a gang that is a warp."""

from __future__ import annotations

from collections.abc import Sequence

from gpubuild import ir

from .gang import I32, Gang, Lanes, Value

_LAST = ir.WARP_SIZE - 1
_COMBINATIONS = {"shuffle_up": "sub", "shuffle_down": "add", "shuffle_xor": "xor"}


def apply_to_warp(gang: Gang, operation: str, operands: Sequence[Lanes]) -> Lanes:
    """Emit a warp operation that has a result."""
    value = operands[0]
    if operation == "ballot":
        return Lanes(ir.U32, gang.builder.and_(gang.bits(gang.vector(value)), gang.mask))
    if operation == "warp_sum":
        return Lanes(value.scalar, gang.total(value.scalar, gang.addend(value)))
    if value.is_uniform:
        return value
    return Lanes(value.scalar, vector=_shuffle(gang, operation, value, operands[1]))


def _shuffle(gang: Gang, operation: str, value: Lanes, amount: Lanes) -> Value:
    builder, own = gang.builder, gang.vector(value)
    last, one = (gang.vector(Lanes.of(ir.I32, number)) for number in (_LAST, 1))
    if operation == "shuffle":
        source = builder.and_(gang.vector(amount), last)
    else:
        lanes = gang.numbers(ir.I32, range(ir.WARP_SIZE))
        source = gang.arithmetic.generic(
            _COMBINATIONS[operation], ir.I32, lanes, gang.vector(amount)
        )
    wrapped = builder.and_(source, last)
    presence = builder.and_(builder.lshr(gang.vector(Lanes(ir.U32, gang.mask)), wrapped), one)
    is_present = builder.and_(
        builder.icmp_unsigned("==", source, wrapped), builder.icmp_unsigned("==", presence, one)
    )
    if not amount.is_uniform:
        source_of, value_of = gang.picker(Lanes(ir.I32, vector=wrapped)), gang.picker(value)
        moved = gang.collect(value.scalar, lambda lane: value_of(source_of(lane)))
    elif operation == "shuffle":
        chosen = gang.picker(value)(builder.and_(amount.first, I32(_LAST)))
        moved = gang.vector(Lanes(value.scalar, chosen))
    else:
        moved = _barrel_shift(gang, operation, own, amount)
    return builder.select(is_present, moved, own)


def _barrel_shift(gang: Gang, operation: str, vector: Value, amount: Lanes) -> Value:
    """Move lanes by fixed permutations, one for each bit of the amount."""
    builder = gang.builder

    def moved(by: int) -> Value:
        offset = -by if operation == "shuffle_up" else by
        sources = (k ^ by if operation == "shuffle_xor" else k + offset for k in range(_LAST + 1))
        return gang.permute(vector, (k & _LAST for k in sources))

    if amount.known is not None:
        return moved(int(amount.known.value))
    for bit in (1, 2, 4, 8, 16):
        is_set = builder.icmp_unsigned("!=", builder.and_(amount.first, I32(bit)), I32(0))
        vector = builder.select(is_set, moved(bit), vector)
    return vector
