"""Branches past the operations that nearly always give back their operand.

An index is seldom negative, so `i + n if i < 0 else i` is a branch that is predicted, and not three
instructions on the way to every address. And `i % n`, for a periodic edge, is mostly `i`,
or else `i - n`.
"""

from __future__ import annotations

from collections.abc import Sequence

from llvmlite import ir as ll

from gpubuild import ir
from gpubuild.analysis.ranges.idioms import Idioms

from .gang import Gang, Lanes, Value
from .operations import apply

_ODDS = 2000


class Speculation:
    """Emits the operations of one kernel that have a usual case."""

    def __init__(self, gang: Gang, idioms: Idioms) -> None:
        self._gang, self._idioms = gang, idioms

    def shortcut(
        self, statement: ir.Apply, operands: Sequence[Lanes], stride: int | None
    ) -> Lanes | None:
        """The result of a pure operation, or None if it has no usual case."""
        gang, first, last = self._gang, operands[0], operands[-1]

        def general() -> Lanes:
            return apply(gang, statement, operands, stride)

        def moved() -> Value:
            gang.arithmetic.call("llvm.sideeffect", ll.VoidType())  # Or LLVM makes a select again.
            return operands[1].first

        if stride == 0 and self._counts_from_end(statement):
            is_plain = gang.builder.not_(first.first)
            return Lanes(last.scalar, gang.choose(is_plain, lambda: last.first, moved, _ODDS))
        if statement.operation not in ("rem", "quot") or not last.is_uniform or last.known:
            return None
        usual = first if statement.operation == "rem" else Lanes.of(first.scalar, 0)
        if stride == 0 and first.is_uniform and gang.arithmetic.is_scalar:
            is_below = gang.builder.icmp_unsigned("<", first.first, self._positive(last))
            value = gang.choose(is_below, lambda: usual.first, lambda: general().first)
            return Lanes(first.scalar, value)
        if stride is None and not first.is_uniform and statement.operation == "rem":
            builder, vector = gang.builder, gang.vector(first)
            limit = gang.vector(Lanes(last.scalar, self._positive(last)))
            is_past = gang.arithmetic.generic("ge", first.scalar, vector, limit)
            rest = builder.select(is_past, builder.sub(vector, limit), vector)
            size = gang.arithmetic.op_abs(first.scalar, rest) if first.scalar.is_signed else rest
            outside = gang.bits(builder.icmp_unsigned(">=", size, limit))
            are_near = builder.not_(gang.any(builder.and_(outside, gang.mask)))
            value = gang.choose(are_near, lambda: rest, lambda: gang.vector(general()))
            return Lanes(first.scalar, vector=value, is_data=first.is_data)
        return None

    def _positive(self, limit: Lanes) -> Value:
        zero = Lanes.of(limit.scalar, 0).first
        return self._gang.arithmetic.op_max(limit.scalar, limit.first, zero)

    def _counts_from_end(self, statement: ir.Apply) -> bool:
        """Whether it is an index, or a slice's bound, that is moved if it is negative."""
        match statement.operation, statement.operands:
            case "select", (test, moved, index) if self._idioms.sign_taken(test) is index:
                clamped = self._idioms.parts(moved, "max")
                sum_ = self._idioms.parts(clamped[0], "add") if clamped else ()
                return index in (sum_ or self._idioms.parts(moved, "add_nowrap"))
        return False
