"""Atomic operations: one instruction where PTX has one, and else a compare-and-swap loop."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir as ll

from gpubuild import ir
from gpubuild_llvm import llvm_type

from .arithmetic import NvvmArithmetic, register_type

_RELAXED = "monotonic"
_I32, _I64 = ll.IntType(32), ll.IntType(64)
_NAMES = {"exchange": "exch", "increment": "inc", "decrement": "dec"}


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
        name = "add.noftz.f16" if scalar is ir.F16 else f"add.{scalar}"
        return _instruction(arithmetic, statement, name, pointer, *operands)
    if (operation, scalar.bits) == ("cas", 16):
        return _instruction(arithmetic, statement, "cas.b16", pointer, *operands)
    if scalar.bits < 32:
        return _in_word(arithmetic, statement, pointer, operands)
    bits = ll.IntType(scalar.bits)
    pointer = builder.bitcast(pointer, bits.as_pointer(pointer.type.addrspace))
    words = [builder.bitcast(operand, bits) for operand in operands]
    if scalar.is_float and operation in ("min", "max"):
        old = _float_extreme(arithmetic, statement, pointer, words[0])
    else:
        old = _on_word(arithmetic, statement, operation, pointer, *words, signed=scalar.is_signed)
    return builder.bitcast(old, register_type(scalar))


def _instruction(
    arithmetic: NvvmArithmetic, statement: ir.Atomic, name: str, pointer: Any, *operands: Any
) -> Any:
    """Inline PTX. libNVVM's own atomic instructions have few types, and the device's scope."""
    space = ir.pointer_type(statement.address.base).space
    scope = ".sys" * (statement.system and space is ir.Space.GLOBAL)
    values = ", ".join(f"${k + 2}" for k in range(len(operands)))
    text = f"atom{scope}.{space.value}.{name} $0, [$1], {values};"
    address = arithmetic.builder.ptrtoint(pointer, _I64)
    return arithmetic.ptx(text, operands[0].type, address, *operands, effects=True)


def _on_word(
    arithmetic: NvvmArithmetic,
    statement: ir.Atomic,
    operation: str,
    pointer: Any,
    *words: Any,
    signed: bool = False,
) -> Any:
    """The hardware's operation on an integer of 32 or 64 bits."""
    builder, is_extreme = arithmetic.builder, operation in ("min", "max")
    if statement.system or operation in ir.COUNTERS:
        is_sum = operation in ("add", *ir.COUNTERS)
        kind = "us"[signed] if is_extreme else "u" if is_sum else "b"
        name = f"{_NAMES.get(operation, operation)}.{kind}{words[0].type.width}"
        return _instruction(arithmetic, statement, name, pointer, *words)
    if operation == "cas":
        return builder.extract_value(builder.cmpxchg(pointer, *words, _RELAXED, _RELAXED), 0)
    name = "xchg" if operation == "exchange" else "u" * (is_extreme and not signed) + operation
    return builder.atomic_rmw(name, pointer, words[0], _RELAXED)


def _float_extreme(
    arithmetic: NvvmArithmetic, statement: ir.Atomic, pointer: Any, bits: Any
) -> Any:
    """Positive floats are ordered as signed integers are, and negative ones as unsigned, reversed.

    That misjudges only NaNs. One in the operand, or one that stays in memory, takes a loop.
    """
    builder, operation = arithmetic.builder, statement.operation
    scalar, opposite = ir.scalar_type(statement.result), "max" if operation == "min" else "min"

    def is_nan(word: Any) -> Any:
        return builder.fcmp_unordered("uno", *[builder.bitcast(word, llvm_type(scalar))] * 2)

    def changed(seen: Any) -> tuple[Any, Any]:
        old, value = (builder.bitcast(word, llvm_type(scalar)) for word in (seen, bits))
        new = _updated(arithmetic, operation, scalar, old, [value])
        return builder.bitcast(new, bits.type), seen

    positive, negative, test, retry, done = (builder.append_basic_block() for _ in range(5))
    start = builder.block
    builder.cbranch(is_nan(bits), retry, by_sign := builder.append_basic_block())
    builder.position_at_end(by_sign)
    builder.cbranch(builder.icmp_signed("<", bits, bits.type(0)), negative, positive)
    olds = []
    for block, name in ((positive, operation), (negative, opposite)):
        builder.position_at_end(block)
        olds.append(_on_word(arithmetic, statement, name, pointer, bits, signed=block is positive))
        builder.branch(test)
    builder.position_at_end(test)
    old = _phi(builder, (olds[0], positive), (olds[1], negative))
    has_won = builder.icmp_signed("<" if operation == "min" else ">", old, bits.type(0))
    builder.cbranch(builder.and_(is_nan(old), has_won), retry, done)
    builder.position_at_end(retry)
    guess = _phi(builder, (bits, start), (old, test))
    swap = functools.partial(_on_word, arithmetic, statement, "cas", pointer)
    retried = _retry(builder, guess, changed, swap), builder.block
    builder.branch(done)
    builder.position_at_end(done)
    return _phi(builder, (old, test), retried)


def _in_word(
    arithmetic: NvvmArithmetic, statement: ir.Atomic, pointer: Any, operands: Sequence[Any]
) -> Any:
    """A narrow scalar is updated inside the aligned 32-bit word that holds it."""
    builder, operation = arithmetic.builder, statement.operation
    bits, space = operands[0].type, pointer.type.addrspace
    byte = builder.and_(builder.ptrtoint(pointer, _I32), _I32(3))
    start = builder.bitcast(pointer, llvm_type(ir.U8).as_pointer(space))
    pointer = builder.bitcast(builder.gep(start, [builder.neg(byte)]), _I32.as_pointer(space))
    shift, values = builder.mul(byte, _I32(8)), [builder.zext(each, _I32) for each in operands]
    if operation in ("and", "or", "xor"):
        around = _replaced(builder, _I32(-(operation == "and")), shift, operands[0])
        old = _on_word(arithmetic, statement, operation, pointer, around)
    else:
        old = _together(arithmetic, statement, pointer, shift, values)
    return builder.trunc(builder.lshr(old, shift), bits)


def _together(
    arithmetic: NvvmArithmetic, statement: ir.Atomic, pointer: Any, shift: Any, values: list[Any]
) -> Any:
    """The lanes that have one word take turns on a copy of it, which one of them then swaps in.

    It gives the word as this lane's turn found it.
    """
    builder, scalar, ptx = arithmetic.builder, ir.scalar_type(statement.result), arithmetic.ptx
    bits, lane = register_type(scalar), arithmetic.call("llvm.nvvm.read.ptx.sreg.laneid", _I32)
    active = ptx("activemask.b32 $0;", _I32, effects=True)
    address = builder.ptrtoint(pointer, _I64)
    peers = ptx("match.any.sync.b64 $0, $1, $2;", _I32, address, active, effects=True)

    def lowest(lanes: Any) -> Any:
        return arithmetic.apply("ctz", [lanes], [ir.U32], ir.I32)

    def in_lane(source: Any, value: Any) -> Any:
        text = "shfl.sync.idx.b32 $0, $1, $2, 31, $3;"
        return ptx(text, _I32, value, source, peers, effects=True)

    def in_leader(action: Callable[[], Any]) -> Any:
        before = builder.block
        with builder.if_then(builder.icmp_unsigned("==", lane, leader)):
            found = action(), builder.block
        return in_lane(leader, _phi(builder, (_I32(0), before), found))

    def changed(seen: Any) -> tuple[Any, Any]:
        before, turn, end = builder.block, *(builder.append_basic_block() for _ in range(2))
        builder.branch(turn)
        builder.position_at_end(turn)
        left, word, own = (_phi(builder, (value, before)) for value in (peers, seen, seen))
        source = lowest(left)
        at, *given = (in_lane(source, value) for value in (shift, *values))
        old, *given = (builder.trunc(each, bits) for each in (builder.lshr(word, at), *given))
        new = _updated(arithmetic, statement.operation, scalar, old, given)
        following = (
            builder.and_(left, builder.sub(left, _I32(1))),
            _replaced(builder, word, at, new),
            builder.select(builder.icmp_unsigned("==", source, lane), word, own),
        )
        for phi, value in zip((left, word, own), following, strict=True):
            phi.add_incoming(value, builder.block)
        builder.cbranch(builder.icmp_unsigned("==", following[0], _I32(0)), end, turn)
        builder.position_at_end(end)
        return following[1], following[2]

    def swap(seen: Any, new: Any) -> Any:
        return in_leader(lambda: _on_word(arithmetic, statement, "cas", pointer, seen, new))

    leader = lowest(peers)
    return _retry(builder, in_lane(leader, builder.load(pointer)), changed, swap)


def _replaced(builder: Any, word: Any, shift: Any, narrow: Any) -> Any:
    """A word with a narrow value in place of some of its bits."""
    others = builder.not_(builder.shl(_I32((1 << narrow.type.width) - 1), shift))
    return builder.or_(builder.and_(word, others), builder.shl(builder.zext(narrow, _I32), shift))


def _phi(builder: Any, *incoming: tuple[Any, Any]) -> Any:
    phi = builder.phi(incoming[0][0].type)
    for value, block in incoming:
        phi.add_incoming(value, block)
    return phi


def _updated(
    arithmetic: NvvmArithmetic, operation: str, scalar: ir.Scalar, old: Any, operands: Sequence[Any]
) -> Any:
    builder = arithmetic.builder
    if operation == "exchange":
        return operands[0]
    if operation == "cas":
        bits = [builder.bitcast(value, ll.IntType(scalar.bits)) for value in (old, operands[0])]
        return builder.select(builder.icmp_unsigned("==", *bits), operands[1], old)
    if operation in ir.COUNTERS:
        limit, one, zero = operands[0], _I32(1), _I32(0)
        if operation == "increment":
            return builder.select(
                builder.icmp_unsigned("<", old, limit), builder.add(old, one), zero
            )
        lower = builder.sub(old, one)
        return builder.select(builder.icmp_unsigned("<", lower, limit), lower, limit)
    wide = ir.F32 if scalar is ir.F16 else scalar
    values = [arithmetic.convert(value, scalar, wide) for value in (old, operands[0])]
    return arithmetic.convert(arithmetic.apply(operation, values, (wide, wide), wide), wide, scalar)


def _retry(
    builder: Any,
    guess: Any,
    changed: Callable[[Any], tuple[Any, Any]],
    swap: Callable[[Any, Any], Any],
) -> Any:
    """A compare-and-swap loop. `changed` gives a word's new value, and the result if it holds."""
    before, again, done = builder.block, *(builder.append_basic_block() for _ in range(2))
    builder.branch(again)
    builder.position_at_end(again)
    seen = _phi(builder, (guess, before))
    new, result = changed(seen)
    seen.add_incoming(found := swap(seen, new), builder.block)
    builder.cbranch(builder.icmp_unsigned("==", found, seen), done, again)
    builder.position_at_end(done)
    return result
