"""Atomic operations: one instruction where PTX has one, and else a compare-and-swap loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir as ll

from gpubuild import ir
from gpubuild_llvm import llvm_type

from .arithmetic import NvvmArithmetic, register_type

_RELAXED = "monotonic"


def emit_atomic(
    arithmetic: NvvmArithmetic, statement: ir.Atomic, pointer: Any, operands: Sequence[Any]
) -> Any:
    """Update the scalar behind a pointer, and give its old value."""
    builder, operation = arithmetic.builder, statement.operation
    scalar, space = ir.scalar_type(statement.result), ir.pointer_type(statement.address.base).space
    if space is ir.Space.LOCAL:
        old = builder.load(pointer)
        builder.store(_updated(arithmetic, operation, scalar, old, operands), pointer)
        return old
    if operation == "add" and scalar.is_float:
        name = "noftz.f16" if scalar is ir.F16 else scalar
        text = f"atom{'.sys' * _is_system(statement)}.{space.value}.add.{name} $0, [$1], $2;"
        address = builder.ptrtoint(pointer, ll.IntType(64))
        return arithmetic.ptx(text, register_type(scalar), address, *operands, effects=True)
    if scalar.bits < 32 or (scalar.is_float and operation in ("min", "max")):
        return _retry(arithmetic, statement, pointer, operands)
    bits = ll.IntType(scalar.bits)
    pointer = builder.bitcast(pointer, bits.as_pointer(pointer.type.addrspace))
    words = [builder.bitcast(operand, bits) for operand in operands]
    if operation == "cas":
        old = _compare_and_swap(arithmetic, statement, pointer, *words)
    elif _is_system(statement):
        kind = {"add": "u", "min": "us"[scalar.is_signed], "max": "us"[scalar.is_signed]}
        name = f"{operation[:4]}.{kind.get(operation, 'b')}{scalar.bits}"
        address = builder.ptrtoint(pointer, ll.IntType(64))
        old = arithmetic.ptx(
            f"atom.sys.global.{name} $0, [$1], $2;", bits, address, *words, effects=True
        )
    else:
        name = "xchg" if operation == "exchange" else operation
        if operation in ("min", "max") and not scalar.is_signed:
            name = f"u{operation}"
        old = builder.atomic_rmw(name, pointer, words[0], _RELAXED)
    return builder.bitcast(old, register_type(scalar))


def _is_system(statement: ir.Atomic) -> bool:
    """libNVVM's own atomic instructions have the device's scope, so these need inline PTX."""
    return statement.system and ir.pointer_type(statement.address.base).space is ir.Space.GLOBAL


def _compare_and_swap(
    arithmetic: NvvmArithmetic, statement: ir.Atomic, pointer: Any, *words: Any
) -> Any:
    builder, bits = arithmetic.builder, words[0].type
    if not _is_system(statement):
        return builder.extract_value(builder.cmpxchg(pointer, *words, _RELAXED, _RELAXED), 0)
    text = f"atom.sys.global.cas.b{bits.width} $0, [$1], $2, $3;"
    return arithmetic.ptx(
        text, bits, builder.ptrtoint(pointer, ll.IntType(64)), *words, effects=True
    )


def _updated(
    arithmetic: NvvmArithmetic, operation: str, scalar: ir.Scalar, old: Any, operands: Sequence[Any]
) -> Any:
    builder = arithmetic.builder
    if operation == "exchange":
        return operands[0]
    if operation == "cas":
        bits = [builder.bitcast(value, ll.IntType(scalar.bits)) for value in (old, operands[0])]
        return builder.select(builder.icmp_unsigned("==", *bits), operands[1], old)
    wide = ir.F32 if scalar is ir.F16 else scalar
    values = [arithmetic.convert(value, scalar, wide) for value in (old, operands[0])]
    return arithmetic.convert(arithmetic.apply(operation, values, (wide, wide), wide), wide, scalar)


def _retry(
    arithmetic: NvvmArithmetic, statement: ir.Atomic, pointer: Any, operands: Sequence[Any]
) -> Any:
    """A narrow scalar is updated inside the aligned 32-bit word that holds it."""
    builder, scalar = arithmetic.builder, ir.scalar_type(statement.result)
    bits, word = ll.IntType(scalar.bits), ll.IntType(max(scalar.bits, 32))
    space, shift = pointer.type.addrspace, word(0)
    if scalar.bits < 32:
        byte = builder.and_(builder.ptrtoint(pointer, word), word(3))
        start = builder.bitcast(pointer, llvm_type(ir.U8).as_pointer(space))
        pointer, shift = builder.gep(start, [builder.neg(byte)]), builder.mul(byte, word(8))
    pointer = builder.bitcast(pointer, word.as_pointer(space))
    others = builder.not_(builder.shl(word((1 << scalar.bits) - 1), shift))
    first, before = builder.load(pointer), builder.block
    again, done = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(again)
    builder.position_at_end(again)
    seen = builder.phi(word)
    old = builder.bitcast(builder.trunc(builder.lshr(seen, shift), bits), register_type(scalar))
    new = builder.bitcast(_updated(arithmetic, statement.operation, scalar, old, operands), bits)
    wanted = builder.or_(builder.and_(seen, others), builder.shl(builder.zext(new, word), shift))
    found = _compare_and_swap(arithmetic, statement, pointer, seen, wanted)
    seen.add_incoming(first, before)
    seen.add_incoming(found, again)
    builder.cbranch(builder.icmp_unsigned("==", found, seen), done, again)
    builder.position_at_end(done)
    return old
