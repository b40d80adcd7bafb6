"""Integers of the widths that the IR lacks: `__int128`, and those of bit fields and odd copies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from gpubuild import ir

from .._llvm.refusals import Unsupported
from .._llvm.syntax import Instruction
from .._llvm.types import Type, Wide
from . import arithmetic
from .memory.pointers import Pointer, PointerAccess

Pair: TypeAlias = tuple[ir.Value, ir.Value]
"""The low and the high 64 bits, each a U64. Those above the type's width are zeros."""

_ZERO = ir.const(ir.U64, 0)


def constant(value: int, datatype: Wide) -> Pair:
    high, low = divmod(value % 2**datatype.bits, 2**64)
    return ir.const(ir.U64, low), ir.const(ir.U64, high)


def concerns(instruction: Instruction) -> bool:
    """Whether it computes with such an integer, and does not merely move one."""
    types = (instruction.type, *(operand.type for operand in instruction.operands))
    moves = ("load", "store", "select", "freeze", "call", "alloca", "getelementptr")
    is_move = instruction.opcode in moves or instruction.opcode.endswith("value")
    return not is_move and any(isinstance(each, Wide) for each in types)


def _pieces(datatype: Wide) -> Iterator[tuple[int, ir.Scalar]]:
    """The offset and the type of each access. Only `__int128` is known to be aligned."""
    if datatype.bits == 128:
        return iter([(0, ir.U64), (8, ir.U64)])
    return ((offset, ir.U8) for offset in range(-(-datatype.bits // 8)))


class WideArithmetic:
    def __init__(self, builder: ir.Builder, memory: PointerAccess) -> None:
        self._builder, self._memory = builder, memory

    def load(self, pointer: Pointer, datatype: Wide, volatile: bool) -> Pair:
        b, halves = self._builder, list[ir.Value]((_ZERO, _ZERO))
        for offset, scalar in _pieces(datatype):
            piece = b.convert(self._memory.load(pointer.moved(offset), scalar, volatile), ir.U64)
            halves[offset // 8] = b.apply(
                "or", halves[offset // 8], b.apply("shl", piece, offset % 8 * 8)
            )
        return self._cut((halves[0], halves[1]), datatype)

    def store(self, pointer: Pointer, datatype: Wide, value: Pair, volatile: bool) -> None:
        b = self._builder
        for offset, scalar in _pieces(datatype):
            piece = b.convert(b.apply("shr", value[offset // 8], offset % 8 * 8), scalar)
            self._memory.store(pointer.moved(offset), piece, volatile)

    def operate(self, instruction: Instruction, values: Sequence[Any]) -> Pair | ir.Value:
        opcode, source = instruction.opcode, instruction.operands[0].type
        predicate = instruction.flags[-1] if opcode == "icmp" else ""
        is_signed = opcode in ("sext", "ashr", "sdiv", "srem") or predicate.startswith("s")
        x, *rest = (self._extended(value, source, is_signed) for value in values)
        if predicate:
            return self._compare(predicate, x, *rest)
        if opcode in ("trunc", "zext", "sext"):
            return self._as(x, instruction.type)
        return self._as(self._binary(opcode, x, *rest), source)

    def _extended(self, value: Any, datatype: Type, is_signed: bool) -> Pair:
        b = self._builder
        if isinstance(datatype, ir.Scalar) and not datatype.is_float:
            whole = arithmetic.cast(b, "sext" if is_signed else "zext", value, ir.I64)
            high = b.apply("shr", whole, 63) if is_signed else _ZERO
            return b.convert(whole, ir.U64), b.convert(high, ir.U64)
        if not isinstance(datatype, Wide):
            raise Unsupported("a conversion to a 128-bit integer", "Convert to 64 bits first.")
        if not is_signed:
            return value[0], value[1]
        sign = constant(1 << datatype.bits - 1, datatype)
        return self._binary("sub", self._binary("xor", value, sign), sign)

    def _cut(self, value: Pair, datatype: Wide) -> Pair:
        return value if datatype.bits == 128 else self._binary("and", value, constant(-1, datatype))

    def _as(self, value: Pair, datatype: Type) -> Pair | ir.Value:
        if isinstance(datatype, Wide):
            return self._cut(value, datatype)
        assert isinstance(datatype, ir.Scalar)
        return arithmetic.cast(self._builder, "trunc", value[0], datatype)

    def _compare(self, predicate: str, x: Pair, y: Pair) -> ir.Value:
        b, relation = self._builder, predicate[-2:]
        highs = (b.convert(v[1], ir.I64 if predicate[0] == "s" else ir.U64) for v in (x, y))
        by_low, by_high = b.apply(relation, x[0], y[0]), b.apply(relation, *highs)
        return b.apply("select", b.apply("eq", x[1], y[1]), by_low, by_high)

    def _select(self, condition: ir.Value, x: Pair, y: Pair) -> Pair:
        low, high = (self._builder.apply("select", condition, x[k], y[k]) for k in (0, 1))
        return low, high

    def _binary(self, opcode: str, x: Pair, y: Pair | None = None) -> Pair:
        b = self._builder
        if y is None:
            raise Unsupported("a conversion of a 128-bit integer", "Convert to 64 bits first.")
        if opcode in ("and", "or", "xor"):
            return b.apply(opcode, x[0], y[0]), b.apply(opcode, x[1], y[1])
        if opcode in ("add", "sub"):
            low = b.apply(opcode, x[0], y[0])
            carry = b.convert(b.apply("lt" if opcode == "add" else "gt", low, x[0]), ir.U64)
            return low, b.apply(opcode, b.apply(opcode, x[1], y[1]), carry)
        if opcode == "mul":
            cross = b.apply("add", b.apply("mul", x[0], y[1]), b.apply("mul", x[1], y[0]))
            return b.apply("mul", x[0], y[0]), b.apply(
                "add", b.apply("mul_high", x[0], y[0]), cross
            )
        if opcode in ("shl", "lshr", "ashr"):
            return self._shift(opcode, x, y[0])
        if opcode in ("udiv", "urem"):
            return self._divide(x, y)[opcode == "urem"]
        signs = [b.apply("lt", b.convert(value[1], ir.I64), 0) for value in (x, y)]
        results = self._divide(self._negated(x, signs[0]), self._negated(y, signs[1]))
        if opcode == "sdiv":
            return self._negated(results[0], b.apply("xor", *signs))
        return self._negated(results[1], signs[0])

    def _negated(self, value: Pair, condition: ir.Value) -> Pair:
        return self._select(condition, self._binary("sub", (_ZERO, _ZERO), value), value)

    def _shift(self, opcode: str, value: Pair, count: ir.Value) -> Pair:
        """The bits move from the `giver` half into the `taker`. The IR takes a count modulo 64."""
        b, order = self._builder, 1 if opcode == "shl" else -1
        (giver, taker), (ahead, back) = value[::order], ("shl", "shr")[::order]
        own = b.convert(giver, ir.I64 if opcode == "ashr" else ir.U64)
        given = b.convert(b.apply(ahead, own, b.convert(count, ir.scalar_type(own))), ir.U64)
        filler = b.convert(b.apply("shr", own, 63), ir.U64) if opcode == "ashr" else _ZERO
        crossing = b.apply(back, b.apply(back, giver, 1), b.apply("not", count))
        taken = b.apply("or", b.apply(ahead, taker, count), crossing)
        low, high = self._select(b.apply("lt", count, 64), (given, taken), (filler, given))[::order]
        return low, high

    def _divide(self, x: Pair, y: Pair) -> tuple[Pair, Pair]:
        """Long division, in which the quotient's bits take the place of the dividend's."""
        b, one = self._builder, ir.const(ir.U64, 1)
        state = [b.variable(value) for value in (*x, _ZERO, _ZERO)]
        with b.count(ir.const(ir.I32, 128)):
            first, second, third, fourth = map(b.read, state)
            low, high = self._shift("shl", (third, fourth), one)
            rest = b.apply("or", low, b.apply("shr", second, 63)), high
            fits = self._compare("uge", rest, y)
            low, high = self._shift("shl", (first, second), one)
            rest = self._select(fits, self._binary("sub", rest, y), rest)
            values = b.apply("or", low, b.convert(fits, ir.U64)), high, *rest
            for variable, value in zip(state, values, strict=True):
                b.write(variable, value)
        first, second, third, fourth = map(b.read, state)
        return (first, second), (third, fourth)
