"""The operations for which LLVM alone would call a library, or would go lane by lane."""

from __future__ import annotations

from typing import Any

from llvmlite import ir as ll

from gpubuild import ir
from gpubuild.ir import Scalar
from gpubuild_llvm import Arithmetic, llvm_type, width_of

from .._targets import InstructionSet


class CpuArithmetic(Arithmetic):
    """Arithmetic that never gives poison, since inactive lanes compute on whatever they hold.

    An `F16` is held as its bits.
    """

    def __init__(self, builder: Any, contract: bool, level: InstructionSet) -> None:
        super().__init__(builder, contract)
        self._level = level
        self.is_scalar = False
        """Whether no lane is ever inactive, so that LLVM may be told what does not wrap."""

    def _op(self, operation: str, scalar: Scalar, *operands: Any) -> Any:
        """Apply an operation to values and Python numbers. The last ones have type `scalar`."""
        model = next(x for x in operands if not isinstance(x, int | float))
        datatype = ll.Constant(llvm_type(scalar, width_of(model)), None)
        values = [self.like(datatype, x) if isinstance(x, int | float) else x for x in operands]
        return self.apply(operation, values, [scalar], scalar)

    def _as(self, value: Any, scalar: Scalar) -> Any:
        return self.builder.bitcast(value, llvm_type(scalar, width_of(value)))

    def apply(self, operation: str, operands: Any, types: Any, result: Scalar) -> Any:
        if operation == "bitcast" and result is ir.F16:
            return operands[0]
        operation = operation if self.is_scalar else operation.removesuffix("_nowrap")
        return super().apply(operation, operands, types, result)

    def op_flat_index(self, scalar: Scalar, row: Any, extent: Any, column: Any) -> Any:
        if self.is_scalar:
            return super().op_flat_index(scalar, row, extent, column)
        return self.builder.add(self.builder.mul(row, extent), column)

    def op_quot(self, scalar: Scalar, a: Any, b: Any) -> Any:
        if scalar.bits > 32 or width_of(a) is None or isinstance(b, ll.Constant):
            return super().op_quot(scalar, a, b)
        # No vector unit divides integers, and a double holds the whole quotient.
        divisor, is_zero = self._safe_divisor(scalar, a, b)
        ratio = self.builder.fdiv(*(self.convert(x, scalar, ir.F64) for x in (a, divisor)))
        truncate = self.builder.fptosi if scalar.is_signed else self.builder.fptoui
        return self._op("select", scalar, is_zero, 0, truncate(ratio, a.type))

    def op_rem(self, scalar: Scalar, a: Any, b: Any) -> Any:
        if scalar.bits > 32 or width_of(a) is None or isinstance(b, ll.Constant):
            return super().op_rem(scalar, a, b)
        rest = self.builder.sub(a, self.builder.mul(self.op_quot(scalar, a, b), b))
        return self._op("select", scalar, self._op("eq", scalar, b, 0), 0, rest)

    def float_to_integer(self, value: Any, source: Scalar, target: Scalar) -> Any:
        op = self._op
        truncate = self.builder.fptosi if target.is_signed else self.builder.fptoui
        inside = truncate(value, llvm_type(target, width_of(value)))
        below = op("select", target, op("lt", source, value, 0), target.minimum, 0)
        unless_above = op("select", target, op("gt", source, value, target.minimum), inside, below)
        above = op("ge", source, value, target.maximum + 1)
        return op("select", target, above, target.maximum, unless_above)

    def op_min(self, scalar: Scalar, a: Any, b: Any) -> Any:
        return self._extreme("lt", scalar, a, b)

    def op_max(self, scalar: Scalar, a: Any, b: Any) -> Any:
        return self._extreme("gt", scalar, a, b)

    def _extreme(self, comparison: str, scalar: Scalar, a: Any, b: Any) -> Any:
        # LLVM's `minnum` lets a signalling NaN win on some processors.
        select = self.builder.select
        chosen = select(self.generic(comparison, scalar, a, b), a, b)
        return select(self.generic("ne", scalar, b, b), a, chosen) if scalar.is_float else chosen

    def op_rint(self, scalar: Scalar, a: Any) -> Any:
        if self._level.rounds:
            return None
        op, whole = self._op, 2.0 ** (23 if scalar is ir.F32 else 52)
        size = op("abs", scalar, a)
        rounded = op(
            "copysign", scalar, op("sub", scalar, op("add", scalar, size, whole), whole), a
        )
        return op("select", scalar, op("lt", scalar, size, whole), rounded, a)

    def op_floor(self, scalar: Scalar, a: Any) -> Any:
        if self._level.rounds:
            return None
        op, near = self._op, self.op_rint(scalar, a)
        return op("select", scalar, op("gt", scalar, near, a), op("sub", scalar, near, 1), near)

    def op_ceil(self, scalar: Scalar, a: Any) -> Any:
        if self._level.rounds:
            return None
        return self.op_neg(scalar, self.op_floor(scalar, self.op_neg(scalar, a)))

    def op_trunc(self, scalar: Scalar, a: Any) -> Any:
        if self._level.rounds:
            return None
        return self._op("copysign", scalar, self.op_floor(scalar, self._op("abs", scalar, a)), a)

    def convert(self, value: Any, source: Scalar, target: Scalar) -> Any:
        if source is target or ir.F16 not in (source, target):
            return super().convert(value, source, target)
        if source is ir.F16:
            return super().convert(self._from_half(value), ir.F32, target)
        if source is ir.F64:
            return self._to_half(self._round_to_odd(value))
        # An integer that an f32 cannot hold is far past the largest f16.
        return self._to_half(super().convert(value, source, ir.F32))

    def _round_to_odd(self, double: Any) -> Any:
        """An f32 that rounds to the same f16 as this f64 does."""
        op = self._op
        single = super().convert(double, ir.F64, ir.F32)
        kept, size = (op("abs", ir.F64, x) for x in (self.convert(single, ir.F32, ir.F64), double))
        grew, shrank = (
            self.convert(op(c, ir.F64, kept, size), ir.BOOL, ir.U32) for c in ("gt", "lt")
        )
        towards_zero = op("sub", ir.U32, self._as(single, ir.U32), grew)
        return self._as(op("or", ir.U32, towards_zero, op("or", ir.U32, grew, shrank)), ir.F32)

    def _fenced(self, single: Any) -> Any:
        """Keep LLVM from narrowing arithmetic to f16, some of which it lowers to library calls."""
        return self.intrinsic("arithmetic.fence", single)

    def _from_half(self, half: Any) -> Any:
        if self._level.rounds:
            return self._fenced(super().convert(self._as(half, ir.F16), ir.F16, ir.F32))
        op, u32 = self._op, ir.U32
        bits = self.convert(half, ir.U16, u32)
        size = op("shl", u32, op("and", u32, bits, 0x7FFF), 13)
        finite = self._as(op("mul", ir.F32, self._as(size, ir.F32), 2.0**112), u32)
        special = op("or", u32, size, 0x7F800000)
        size = op("select", u32, op("lt", u32, size, 0x7C00 << 13), finite, special)
        sign = op("shl", u32, op("and", u32, bits, 0x8000), 16)
        return self._as(op("or", u32, size, sign), ir.F32)

    def _to_half(self, single: Any) -> Any:
        if self._level.rounds:
            return self._as(super().convert(self._fenced(single), ir.F32, ir.F16), ir.U16)
        op, u32 = self._op, ir.U32
        magnitude = op("abs", ir.F32, single)
        size = self._as(magnitude, u32)
        # Adding a half leaves the subnormal's bits, rounded, at the bottom of the sum.
        tiny = op("and", u32, self._as(op("add", ir.F32, magnitude, 0.5), u32), 0xFFFF)
        odd = op("and", u32, op("shr", u32, size, 13), 1)
        normal = op("shr", u32, op("add", u32, op("sub", u32, size, (112 << 23) - 0xFFF), odd), 13)
        huge = op("select", u32, op("gt", u32, size, 0x7F800000), 0x7E00, 0x7C00)
        bits = op("select", u32, op("lt", u32, size, 143 << 23), normal, huge)
        bits = op("select", u32, op("lt", u32, size, 113 << 23), tiny, bits)
        sign = op("and", u32, op("shr", u32, self._as(single, u32), 16), 0x8000)
        return self.convert(op("or", u32, bits, sign), u32, ir.U16)
