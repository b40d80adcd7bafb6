"""Branches past the operations that nearly always give back their operand.

An index is seldom negative, so `i + n if i < 0 else i` is a branch that is predicted, and not three
instructions on the way to every address. In scalar code that branch also makes the bounds check.
And `i % n`, for a periodic edge, is mostly `i`, or else `i - n`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from llvmlite import ir as ll

from gpubuild import ir
from gpubuild.analysis.ranges.idioms import Idioms

from .gang import Gang, Lanes, Value
from .operations import apply

_ODDS = 2000


class Speculation:
    """Emits the operations of one kernel that have a usual case."""

    def __init__(
        self, gang: Gang, idioms: Idioms, at_hand: Callable[[ir.Value], Lanes] | None
    ) -> None:
        """`at_hand` gives any earlier value, in scalar code with checks that never suspends."""
        self._gang, self._idioms, self._at_hand = gang, idioms, at_hand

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

        def wrapped() -> Value:
            return gang.builder.select(first.first, moved(), last.first)

        if stride == 0 and (is_inside := self._passes_as_given(statement)):
            return Lanes(ir.BOOL, gang.builder.or_(is_inside, general().first))
        if stride == 0 and statement.result and (is_inside := self._is_inside(statement.result)):
            return Lanes(last.scalar, gang.choose(is_inside, lambda: last.first, wrapped, _ODDS))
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

    def _is_inside(self, value: ir.Value) -> Value | None:
        """For an index that may count from the end, whether it is in range as it is."""
        if not (self._at_hand and (found := self._idioms.subscript(value))):
            return None
        index, length = map(self._at_hand, found)
        return self._gang.builder.icmp_unsigned("<", index.first, self._positive(length))

    def _passes_as_given(self, statement: ir.Apply) -> Value | None:
        """The same for the bounds check of such an index, so that LLVM joins the two branches."""
        parts = (self._idioms.parts(each, "convert") for each in statement.operands)
        match statement.operation, [*parts]:
            case "lt", [(place,), (limit,)] if found := self._idioms.subscript(place):
                is_alike = ir.scalar_type(statement.operands[0]).bits == ir.scalar_type(place).bits
                return self._is_inside(place) if is_alike and found[1] is limit else None
        return None

    def _counts_from_end(self, statement: ir.Apply) -> bool:
        """Whether it is an index, or a slice's bound, that is moved if it is negative."""
        match statement.operation, statement.operands:
            case "select", (test, moved, index) if self._idioms.sign_taken(test) is index:
                clamped = self._idioms.parts(moved, "max")
                sum_ = self._idioms.parts(clamped[0], "add") if clamped else ()
                return index in (sum_ or self._idioms.parts(moved, "add_nowrap"))
        return False
