"""Widens the floats that no backend knows, such as bf16, so that each is only a row of `Scalar`.

Memory and values of such a type become unsigned integers, and conversions become bit operations:

    y = convert(bf16 x to f32)    becomes    y = bitcast(u32(x) << 16)
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any, TypeVar

from gpubuild import ir

from .cleanup import simplify

_Typed = TypeVar("_Typed", ir.Temp, ir.Variable, ir.Allocation)
_INFINITY = 0x7F800000
_FRACTION, _BIAS = ir.F32.fraction_bits, ir.F32.bias


def widen_narrow_floats(kernel: ir.Kernel, marks: bool = False) -> ir.Kernel:
    """The kernel without emulated types, which it may have only loaded, stored and converted.

    With `marks`, a conversion's result passes through its operation of `ir.CONVERSIONS`, if any.
    """
    values = (v for s in ir.walk(kernel.body) for v in (*ir.operands(s), ir.result(s)) if v)
    if all(_as_bits(value.type) == value.type for value in (*kernel.slots, *values)):
        return kernel
    rewriter = _Rewriter(marks)
    parameters = tuple(
        replace(p, type=_as_bits(p.type), slots=tuple(map(rewriter.twin, p.slots)))
        for p in kernel.parameters
    )
    body = ir.rewrite(kernel.body, rewriter.statement)
    return simplify(replace(kernel, parameters=parameters, body=body))


@functools.cache
def _as_bits(kind: Any) -> Any:
    """A type with an unsigned integer in place of each emulated float."""
    if isinstance(kind, ir.Pointer):
        return replace(kind, element=_as_bits(kind.element))
    if isinstance(kind, ir.Record):
        return replace(kind, fields=tuple(replace(f, type=_as_bits(f.type)) for f in kind.fields))
    return {8: ir.U8, 16: ir.U16}[kind.bits] if kind.is_emulated else kind


def _is_emulated(kind: ir.Type) -> bool:
    return isinstance(kind, ir.Scalar) and kind.is_emulated


class _Rewriter:
    def __init__(self, marks: bool) -> None:
        self._marks = ir.CONVERSIONS if marks else ()
        self._twins: dict[object, Any] = {}

    def twin(self, thing: _Typed) -> _Typed:
        if thing not in self._twins:
            kind = _as_bits(thing.type)
            self._twins[thing] = thing if kind == thing.type else replace(thing, type=kind)
        twin: _Typed = self._twins[thing]
        return twin

    def _value(self, value: ir.Value) -> ir.Value:
        if isinstance(value, ir.Temp):
            return self.twin(value)
        if isinstance(value, ir.Allocation):
            return self.twin(value)
        if not value.type.is_emulated:
            return value
        return _encode(ir.Builder(ir.Location("")), ir.const(ir.F32, value.value), value.type)

    def _decode(self, b: ir.Builder, stored: ir.Value, scalar: ir.Scalar) -> ir.Value:
        number, mark = _decode(b, stored, scalar), f"decode_{scalar}"
        if mark not in self._marks or isinstance(number, ir.Const):
            return number
        return b.apply(mark, b.convert(stored, ir.U32), number)

    def _encode(self, b: ir.Builder, number: ir.Value, scalar: ir.Scalar) -> ir.Value:
        bits, mark = _encode(b, number, scalar), f"encode_{scalar}"
        if mark not in self._marks or isinstance(bits, ir.Const):
            return bits
        return b.convert(b.apply(mark, number, b.convert(bits, ir.U32)), _as_bits(scalar))

    def statement(self, old: ir.Statement) -> ir.Body:
        new: Any = ir.map_operands(old, self._value)
        builder, result = ir.Builder(old.location), ir.result(old)
        match old:
            case ir.Apply(ir.Temp(ir.Scalar() as target) as temp, "convert", (operand,)) if (
                target.is_emulated or _is_emulated(operand.type)
            ):
                value, source = new.operands[0], ir.scalar_type(operand)
                value = self._decode(builder, value, source) if source.is_emulated else value
                if target.is_emulated:
                    self._twins[temp] = self._encode(builder, _odd_f32(builder, value), target)
                else:
                    self._twins[temp] = builder.convert(value, target)
                return builder.finish()
            case ir.Atomic(ir.Temp(ir.Scalar(is_emulated=True) as scalar), "add" | "min" | "max"):
                self._twins[old.result] = _compare_and_swap(builder, new, scalar)
                return builder.finish()
            case ir.Read(_, variable) | ir.Write(variable):
                new = replace(new, variable=self.twin(variable))
        return (replace(new, result=self.twin(result)) if result else new,)


def _decode(b: ir.Builder, stored: ir.Value, scalar: ir.Scalar) -> ir.Value:
    """The f32 that some bits stand for."""
    bits, dropped = b.convert(stored, ir.U32), _FRACTION - scalar.fraction_bits
    if scalar.bias == _BIAS:
        return b.apply("bitcast", b.apply("shl", bits, dropped), result=ir.F32)
    all_ones = (1 << scalar.bits - 1) - 1
    size = b.apply("and", bits, all_ones)
    shifted = b.apply("shl", size, dropped)
    normal = b.apply("add", shifted, _BIAS - scalar.bias << _FRACTION)
    unit = 2.0 ** (1 - scalar.bias - scalar.fraction_bits)
    tiny = b.apply("bitcast", b.apply("mul", b.convert(size, ir.F32), unit), result=ir.U32)
    wide = b.apply("select", b.apply("lt", size, 1 << scalar.fraction_bits), tiny, normal)
    is_special = b.apply("ge", size, _top(scalar) + scalar.saturates)
    wide = b.apply("select", is_special, b.apply("or", shifted, _INFINITY), wide)
    sign = b.apply("shl", b.apply("shr", bits, scalar.bits - 1), 31)
    return b.apply("bitcast", b.apply("or", wide, sign), result=ir.F32)


def _top(scalar: ir.Scalar) -> int:
    """The bits of what a number that is too large becomes: infinity, or the greatest number."""
    return (1 << scalar.bits - 1) - (2 if scalar.saturates else 1 << scalar.fraction_bits)


def _encode(b: ir.Builder, value: ir.Value, scalar: ir.Scalar) -> ir.Value:
    """The bits of the number that is nearest to an f32."""
    nan = (1 << scalar.bits - 1) - 1
    if isinstance(value, ir.Const) and value.value != value.value:
        return ir.const(_as_bits(scalar), nan)
    bits, dropped = b.apply("bitcast", value, result=ir.U32), _FRACTION - scalar.fraction_bits
    # Just under a half, and one more where that makes the result even.
    half = b.apply("add", b.apply("and", b.apply("shr", bits, dropped), 1), (1 << dropped - 1) - 1)
    if scalar.bias == _BIAS:  # It is the upper part of the f32, sign and all.
        is_nan = b.apply("ne", value, value)
        rounded = b.apply("select", is_nan, nan << dropped, b.apply("add", bits, half))
        return b.convert(b.apply("shr", rounded, dropped), _as_bits(scalar))
    size, rebias = b.apply("and", bits, 0x7FFFFFFF), _BIAS - scalar.bias << _FRACTION
    narrow = b.apply("shr", b.apply("add", b.apply("sub", size, rebias), half), dropped)
    # Added to this, a subnormal is rounded by the hardware and left in the lowest bits.
    anchor = ir.const(ir.F32, 2.0 ** (dropped + 1 - scalar.bias))
    total = b.apply("add", b.apply("bitcast", size, result=ir.F32), anchor)
    tiny = b.apply("sub", *(b.apply("bitcast", v, result=ir.U32) for v in (total, anchor)))
    is_tiny = b.apply("lt", size, rebias + (1 << _FRACTION))
    narrow = b.apply("select", is_tiny, tiny, b.apply("min", narrow, _top(scalar)))
    narrow = b.apply("select", b.apply("gt", size, _INFINITY), nan, narrow)
    sign = b.apply("shl", b.apply("shr", bits, 31), scalar.bits - 1)
    return b.convert(b.apply("or", narrow, sign), _as_bits(scalar))


def _odd_f32(b: ir.Builder, value: ir.Value) -> ir.Value:
    """A number as an f32 that is odd if it is inexact, so that rounding it again does no harm."""
    near, scalar = b.convert(value, ir.F32), ir.scalar_type(value)
    if scalar is ir.F32 or scalar.bits < 32:
        return near
    back, bits = b.convert(near, scalar), b.apply("bitcast", near, result=ir.U32)
    is_outside = b.apply("ne", b.apply("gt", back, value), b.apply("lt", value, 0))
    odd = b.apply("or", b.apply("sub", bits, b.convert(is_outside, ir.U32)), 1)
    is_inexact = b.apply("or", b.apply("lt", back, value), b.apply("gt", back, value))
    return b.apply("bitcast", b.apply("select", is_inexact, odd, bits), result=ir.F32)


def _compare_and_swap(b: ir.Builder, atomic: ir.Atomic, scalar: ir.Scalar) -> ir.Value:
    """An atomic operation as a loop, which gives the old bits."""
    operand, guess = _decode(b, atomic.operands[0], scalar), ir.Temp(_as_bits(scalar))
    b.emit(ir.Load(guess, atomic.address, b.location, volatile=True))
    seen = b.variable(guess, "seen")
    with b.loop() as label:
        old = b.read(seen)
        new = _encode(b, b.apply(atomic.operation, _decode(b, old, scalar), operand), scalar)
        b.write(seen, found := b.atomic("cas", atomic.address, old, new))
        with b.when(b.apply("eq", b.convert(found, ir.U32), b.convert(old, ir.U32))):
            b.leave(label)
    return b.read(seen)
