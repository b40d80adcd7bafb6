"""Pure operations in libNVVM's dialect, where it differs from current LLVM's."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

from llvmlite import ir as ll

from gpubuild import ir
from gpubuild_llvm import Arithmetic, constant, llvm_type

from .._toolchain.conversions import placeholder

_LIBDEVICE = {
    **{n: n for n, entry in ir.OPERATIONS.items() if entry.capability is ir.Capability.MATHS},
    **{name: name for name in ("floor", "ceil", "trunc", "rint", "copysign")},
    **{name: f"f{name}" for name in ("abs", "min", "max")},
    **{name: name for name in ir.APPROXIMATIONS},
    "fast_div": "fast_fdivide",
}
_CONSTRAINTS = {"i16": "h", "i32": "r", "i64": "l", "float": "f", "double": "d"}


def register_type(scalar: ir.Scalar) -> Any:
    """The dialect has no `half`, so an `F16` is held as its bits."""
    return llvm_type(ir.U16 if scalar is ir.F16 else scalar)


def memory_type(scalar: ir.Scalar) -> Any:
    """The type of a scalar in memory, and as an argument."""
    return register_type(ir.U8 if scalar is ir.BOOL else scalar)


def register_constant(value: ir.Const) -> Any:
    """A constant of `register_type`."""
    if value.type is ir.F16:
        value = ir.const(ir.U16, struct.unpack("H", struct.pack("e", value.value))[0])
    return constant(value)


class NvvmArithmetic(Arithmetic):
    """Whether multiplies and adds fuse is an option of libNVVM, and no flag on instructions."""

    def __init__(self, builder: Any) -> None:
        super().__init__(builder, contract=False)

    def ptx(self, text: str, result: Any, *operands: Any, effects: bool = False) -> Any:
        """Inline PTX, in which `$0` is the result. With `effects` it may touch any memory."""
        types = [operand.type for operand in operands]
        kinds = [_CONSTRAINTS.get(str(datatype), "l") for datatype in (result, *types)]
        constraints = "=" + ",".join(kinds) + (",~{memory}" if effects else "")
        code = ll.InlineAsm(ll.FunctionType(result, types), text, constraints, effects)
        attributes = ("nounwind",) if effects else ("nounwind", "readnone")
        return self.builder.call(code, operands, attrs=attributes)

    def apply(
        self, operation: str, operands: Sequence[Any], types: Sequence[ir.Scalar], result: ir.Scalar
    ) -> Any:
        if operation == "bitcast":
            return self.builder.bitcast(operands[0], register_type(result))
        if operation in ir.CONVERSIONS:
            return self.ptx(placeholder(operation), llvm_type(result), *operands)
        if result.is_float and operation in _LIBDEVICE:
            name = f"__nv_{_LIBDEVICE[operation]}{'f' if result is ir.F32 else ''}"
            return self.call(name, llvm_type(result), *operands)
        return super().apply(operation, operands, types, result)

    def convert(self, value: Any, source: ir.Scalar, target: ir.Scalar) -> Any:
        if source is target:
            return value
        if source is ir.F16:
            return self.convert(
                self.ptx("cvt.f32.f16 $0, $1;", ll.FloatType(), value), ir.F32, target
            )
        if target is ir.F16:
            if not source.is_float:  # Every integer that is finite as an f16 is exact as an f32.
                value, source = self.convert(value, source, ir.F32), ir.F32
            return self.ptx(f"cvt.rn.f16.{source} $0, $1;", register_type(target), value)
        return super().convert(value, source, target)

    def float_to_integer(self, value: Any, source: ir.Scalar, target: ir.Scalar) -> Any:
        wide = target if target.bits >= 32 else ir.I32
        name = f"{'s' if wide.is_signed else 'u'}{wide.bits}"
        number = self.ptx(f"cvt.rzi.{name}.{source} $0, $1;", llvm_type(wide), value)
        if 64 in (source.bits, wide.bits):  # For these the hardware makes a NaN the top bit.
            is_nan = self.generic("ne", source, value, value)
            number = self.builder.select(is_nan, self.like(number, 0), number)
        if wide is not target:
            number = self.generic("max", wide, number, self.like(number, target.minimum))
            number = self.generic("min", wide, number, self.like(number, target.maximum))
        return self.convert(number, wide, target)

    def op_quot(self, scalar: ir.Scalar, a: Any, b: Any) -> Any:
        is_special, divisor = self._usable_divisor(scalar, b)
        if not scalar.is_signed:
            return self.builder.select(is_special, b, self.builder.udiv(a, divisor))
        product = self.builder.mul(a, b)  # As it happens, the quotient for both 0 and -1.
        return self.builder.select(is_special, product, self.builder.sdiv(a, divisor))

    def op_rem(self, scalar: ir.Scalar, a: Any, b: Any) -> Any:
        remainder = self.builder.srem if scalar.is_signed else self.builder.urem
        return remainder(a, self._usable_divisor(scalar, b)[1])

    def _usable_divisor(self, scalar: ir.Scalar, b: Any) -> tuple[Any, Any]:
        """Whether it is 0 or -1, and then 1 in its place.

        A GPU divides by way of a reciprocal, which is shared only if this ignores the dividend.
        """
        builder, one = self.builder, self.like(b, 1)
        if scalar.is_signed:
            is_special = builder.icmp_unsigned("<=", builder.add(b, one), one)
        else:
            is_special = builder.icmp_unsigned("<", b, one)
        return is_special, builder.select(is_special, one, b)

    def op_mul_high(self, scalar: ir.Scalar, a: Any, b: Any) -> Any:
        sign, width = "" if scalar.is_signed else "u", "i" if scalar.bits == 32 else "ll"
        return self.call(f"llvm.nvvm.mulhi.{sign}{width}", a.type, a, b)
