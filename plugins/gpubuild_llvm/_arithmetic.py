"""The IR's arithmetic as `llvmlite.ir` instructions, on scalars and on vectors of any width."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

from llvmlite import ir as ll

from gpubuild import ir
from gpubuild.ir import Scalar

Value: TypeAlias = Any
"""An `llvmlite.ir` value."""

_FLOAT_TYPES = {ir.F16: ll.HalfType(), ir.F32: ll.FloatType(), ir.F64: ll.DoubleType()}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_INTEGER_INSTRUCTIONS = {
    **{name: (name, ()) for name in ("add", "sub", "mul", "and", "or", "xor")},
    **{f"{name}_nowrap": (name, ("nsw",)) for name in ("add", "sub", "mul")},
}
_FLOAT_INTRINSICS = {
    **{name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint", "fma", "copysign")},
    "abs": "fabs",
    "min": "minnum",
    "max": "maxnum",
}


@cache
def llvm_type(scalar: Scalar, width: int | None = None) -> Any:
    """The type of a value in registers, where a `BOOL` is an `i1`. With `width`, a vector."""
    element = _FLOAT_TYPES.get(scalar) or ll.IntType(1 if scalar is ir.BOOL else scalar.bits)
    return element if width is None else ll.VectorType(element, width)


def width_of(value: Value) -> int | None:
    """The number of elements of a vector, or None for a scalar."""
    return value.type.count if isinstance(value.type, ll.VectorType) else None


def constant(value: ir.Const, width: int | None = None) -> Value:
    """A constant, or a vector that repeats it."""
    return _repeated(llvm_type(value.type, width), value.value)


def _repeated(datatype: Any, number: float) -> Value:
    is_vector = isinstance(datatype, ll.VectorType)
    element = datatype.element if is_vector else datatype
    if isinstance(element, ll.IntType):
        text = str(int(number))
    elif isinstance(element, ll.HalfType):
        text = "0xH" + struct.pack(">e", number).hex()
    else:
        text = "0x" + struct.pack(">d", number).hex()
    if is_vector:
        text = f"<{', '.join([f'{element} {text}'] * datatype.count)}>"
    # Made as a scalar, because llvmlite would wrap each element of a vector in an object.
    value = ll.FormattedConstant(element, text)
    value.type = datatype
    return value


class Arithmetic:
    """Emits pure operations at a builder's position.

    All operands of one operation are scalars, or all are vectors of one width, except that
    `select` may choose between vectors by a scalar. Positions, pointers and the `MATHS` functions
    are the backend's.

    To add or replace an operation, define `op_<name>(self, scalar, *operands)` in a subclass, where
    `scalar` is the type of the last operand. Returning None leaves it to `generic`. Conversions go
    through `convert` and `float_to_integer`, and every call through `intrinsic`.
    """

    def __init__(self, builder: Any, contract: bool) -> None:
        """With `contract`, float multiplies and adds are marked as free to fuse."""
        self.builder = builder
        self._float_flags: tuple[str, ...] = ("contract",) if contract else ()

    def apply(
        self, operation: str, operands: Sequence[Value], types: Sequence[Scalar], result: Scalar
    ) -> Value:
        """Emit an operation, given its operands, their types and the type of its result."""
        if operation == "convert":
            return self.convert(operands[0], types[0], result)
        if operation == "bitcast":
            return self.builder.bitcast(operands[0], llvm_type(result, width_of(operands[0])))
        method = getattr(self, f"op_{operation}", None)
        value = None if method is None else method(types[-1], *operands)
        return self.generic(operation, types[-1], *operands) if value is None else value

    def generic(self, operation: str, scalar: Scalar, *operands: Value) -> Value:
        """Emit an operation that is one instruction or one intrinsic."""
        builder = self.builder
        if operation in _COMPARISONS:
            if scalar.is_float:
                compare = builder.fcmp_unordered if operation == "ne" else builder.fcmp_ordered
            else:
                compare = builder.icmp_signed if scalar.is_signed else builder.icmp_unsigned
            return compare(_COMPARISONS[operation], *operands)
        if scalar.is_float and operation in _FLOAT_INTRINSICS:
            return self.intrinsic(_FLOAT_INTRINSICS[operation], *operands)
        if scalar.is_float and operation in ("add", "sub", "mul", "div"):
            flags = () if operation == "div" else self._float_flags
            return getattr(builder, f"f{operation}")(*operands, flags=flags)
        if operation in _INTEGER_INSTRUCTIONS:
            name, flags = _INTEGER_INSTRUCTIONS[operation]
            emit = getattr(builder, f"{name}_" if name in ("and", "or") else name)
            return emit(*operands, flags=flags)
        if operation in ("min", "max"):
            first = self.generic("lt" if operation == "min" else "gt", scalar, *operands)
            return builder.select(first, *operands)
        raise NotImplementedError(f"{type(self).__name__} does not lower {operation} of {scalar}")

    def like(self, value: Value, number: float) -> Value:
        """A constant of the same type as a value. A float must be exact in that type."""
        return _repeated(value.type, number)

    def call(self, name: str, result: Any, *operands: Value) -> Value:
        """Call a function, which is declared at its first use."""
        module = self.builder.module
        function = module.globals.get(name)
        if function is None:
            signature = ll.FunctionType(result, [operand.type for operand in operands])
            function = ll.Function(module, signature, name)
        return self.builder.call(function, operands)

    def intrinsic(self, name: str, *operands: Value, result: Any = None) -> Value:
        """Call `llvm.<name>`, overloaded on `result`, if given, and on its first operand's type."""
        types = [operands[0].type] if result is None else [result, operands[0].type]
        suffixes = (
            f"v{t.count}{t.element.intrinsic_name}"
            if isinstance(t, ll.VectorType)
            else t.intrinsic_name
            for t in types
        )
        return self.call(f"llvm.{name}.{'.'.join(suffixes)}", types[0], *operands)

    def convert(self, value: Value, source: Scalar, target: Scalar) -> Value:
        """The `convert` operation."""
        builder, wanted = self.builder, llvm_type(target, width_of(value))
        if source is target:
            return value
        if target is ir.BOOL:
            return self.generic("ne", source, value, self.like(value, 0))
        if source.is_float and target.is_float:
            return (builder.fpext if target.bits > source.bits else builder.fptrunc)(value, wanted)
        if source.is_float:
            if source is ir.F16:
                value, source = self.convert(value, source, ir.F32), ir.F32
            return self.float_to_integer(value, source, target)
        if target.is_float:
            return (builder.sitofp if source.is_signed else builder.uitofp)(value, wanted)
        if source is not ir.BOOL and target.bits <= source.bits:
            return value if target.bits == source.bits else builder.trunc(value, wanted)
        return (builder.sext if source.is_signed else builder.zext)(value, wanted)

    def float_to_integer(self, value: Value, source: Scalar, target: Scalar) -> Value:
        """Truncate and saturate an `F32` or an `F64`. Old dialects must replace this."""
        name = "fptosi.sat" if target.is_signed else "fptoui.sat"
        return self.intrinsic(name, value, result=llvm_type(target, width_of(value)))

    def op_select(self, scalar: Scalar, condition: Value, a: Value, b: Value) -> Value:
        return self.builder.select(condition, a, b)

    def op_flat_index(self, scalar: Scalar, row: Value, extent: Value, column: Value) -> Value:
        flags = ("nuw", "nsw")
        return self.builder.add(self.builder.mul(row, extent, flags=flags), column, flags=flags)

    def op_neg(self, scalar: Scalar, a: Value) -> Value:
        # Old dialects have no `fneg`, and new ones read this as one.
        if scalar.is_float:
            return self.builder.fsub(self.like(a, -0.0), a)
        return self.builder.sub(self.like(a, 0), a)

    def op_abs(self, scalar: Scalar, a: Value) -> Value:
        if scalar.is_float:
            return None
        negative = self.builder.icmp_signed("<", a, self.like(a, 0))
        return self.builder.select(negative, self.op_neg(scalar, a), a)

    def op_not(self, scalar: Scalar, a: Value) -> Value:
        return self.builder.xor(a, self.like(a, 1 if scalar is ir.BOOL else -1))

    def op_shl(self, scalar: Scalar, a: Value, count: Value) -> Value:
        return self.builder.shl(a, self.builder.and_(count, self.like(a, scalar.bits - 1)))

    def op_shr(self, scalar: Scalar, a: Value, count: Value) -> Value:
        shift = self.builder.ashr if scalar.is_signed else self.builder.lshr
        return shift(a, self.builder.and_(count, self.like(a, scalar.bits - 1)))

    def _safe_divisor(self, scalar: Scalar, a: Value, b: Value) -> tuple[Value, Value]:
        """The divisor, with 1 wherever LLVM's division is undefined, and whether it was zero."""
        builder = self.builder
        undefined = is_zero = builder.icmp_signed("==", b, self.like(b, 0))
        if scalar.is_signed:
            least = builder.icmp_signed("==", a, self.like(a, scalar.minimum))
            overflows = builder.and_(least, builder.icmp_signed("==", b, self.like(b, -1)))
            undefined = builder.or_(is_zero, overflows)
        return builder.select(undefined, self.like(b, 1), b), is_zero

    def op_quot(self, scalar: Scalar, a: Value, b: Value) -> Value:
        divisor, is_zero = self._safe_divisor(scalar, a, b)
        divide = self.builder.sdiv if scalar.is_signed else self.builder.udiv
        return self.builder.select(is_zero, self.like(a, 0), divide(a, divisor))

    def op_rem(self, scalar: Scalar, a: Value, b: Value) -> Value:
        remainder = self.builder.srem if scalar.is_signed else self.builder.urem
        return remainder(a, self._safe_divisor(scalar, a, b)[0])

    def op_mul_high(self, scalar: Scalar, a: Value, b: Value) -> Value:
        builder, width = self.builder, width_of(a)
        wide = ll.IntType(2 * scalar.bits)
        wide = wide if width is None else ll.VectorType(wide, width)
        extend = builder.sext if scalar.is_signed else builder.zext
        product = builder.mul(extend(a, wide), extend(b, wide))
        return builder.trunc(builder.lshr(product, self.like(product, scalar.bits)), a.type)

    def _count(self, scalar: Scalar, name: str, *operands: Value) -> Value:
        return self.convert(self.intrinsic(name, *operands), scalar, ir.I32)

    def op_popcount(self, scalar: Scalar, a: Value) -> Value:
        return self._count(scalar, "ctpop", a)

    def op_clz(self, scalar: Scalar, a: Value) -> Value:
        return self._count(scalar, "ctlz", a, constant(ir.FALSE))

    def op_ctz(self, scalar: Scalar, a: Value) -> Value:
        return self._count(scalar, "cttz", a, constant(ir.FALSE))

    def op_reverse_bits(self, scalar: Scalar, a: Value) -> Value:
        return self.intrinsic("bitreverse", a)
