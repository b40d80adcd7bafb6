"""Atomic operations, lane after lane. Only global memory is seen by other cores."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from llvmlite import ir as ll

from gpubuild import ir
from gpubuild.ir import Scalar
from gpubuild_llvm import llvm_type

from .gang import Gang, Lanes, Value
from .memory import GangMemory, Spot

# Stronger than the IR asks, and free on x86-64: it forgives a lock that lacks its fences.
_ORDERING = "acq_rel"


def update_atomically(
    gang: Gang,
    memory: GangMemory,
    statement: ir.Atomic,
    spot: Spot,
    operands: Sequence[Lanes],
    used: bool,
) -> Lanes:
    """Emit an atomic operation. Its result is meaningful only if it is `used`."""
    builder, operation = gang.builder, statement.operation
    scalar, element = ir.scalar_type(statement.result), llvm_type(spot.scalar)
    is_contended = spot.space is ir.Space.GLOBAL and not statement.is_exclusive

    if spot.index.is_uniform and operation == "add" and scalar.is_integer and not used:
        total = gang.total(scalar, gang.addend(operands[0]))
        pointer = memory.pointer(spot, spot.index.first)
        if is_contended:
            builder.atomic_rmw("add", pointer, total, _ORDERING)
        else:
            _modify(gang, pointer, element, lambda old: builder.add(old, total))
        return Lanes(spot.scalar)

    pickers = [gang.picker(operand) for operand in operands]

    def changed(old: Value, lane: Value) -> Value:
        return _combine(gang, operation, scalar, old, [pick(lane) for pick in pickers])

    def each(update: Callable[[Value], Value]) -> Value:
        if used:
            return gang.collect(spot.scalar, update)
        with gang.each_lane() as lane:
            update(lane)
        return None

    if spot.index.is_uniform:
        # The lanes take their turns on a private copy, which one exchange then publishes.
        copy, turns = gang.cell(element), []

        def take_turns(old: Value) -> Value:
            gang.put(copy, old)
            turns.append(
                each(lambda k: _modify(gang, copy.place, element, lambda x: changed(x, k)))
            )
            return gang.get(copy)

        modify = _modify_contended if is_contended else _modify
        modify(gang, memory.pointer(spot, spot.index.first), element, take_turns)
        return Lanes(spot.scalar, vector=turns[0], is_data=True)

    pointer_of = memory.pointer_picker(spot)

    def update(lane: Value) -> Value:
        pointer = pointer_of(lane)
        if is_contended and scalar.is_integer and operation in ("add", "exchange"):
            name = "xchg" if operation == "exchange" else operation
            return builder.atomic_rmw(name, pointer, pickers[0](lane), _ORDERING)
        modify = _modify_contended if is_contended else _modify
        return modify(gang, pointer, element, lambda old: changed(old, lane))

    # Without a lock to wait for, finding the next active lane would be much of the cost.
    olds = each(update) if is_contended else gang.twice(lambda: each(update))
    return Lanes(spot.scalar, vector=olds, is_data=True)


def _combine(
    gang: Gang, operation: str, scalar: Scalar, old: Value, operands: list[Value]
) -> Value:
    builder, arithmetic = gang.builder, gang.arithmetic
    if operation == "exchange":
        return operands[0]
    if operation == "cas":
        bits = (builder.bitcast(value, ll.IntType(scalar.bits)) for value in (old, operands[0]))
        return builder.select(builder.icmp_unsigned("==", *bits), operands[1], old)
    wide = ir.F32 if scalar is ir.F16 else scalar
    a, b = (arithmetic.convert(value, scalar, wide) for value in (old, operands[0]))
    # A plain add, so that it cannot fuse with the multiply that made its operand.
    is_float_sum = operation == "add" and scalar.is_float
    new = builder.fadd(a, b) if is_float_sum else arithmetic.apply(operation, [a, b], [wide], wide)
    return arithmetic.convert(new, wide, scalar)


def _modify(gang: Gang, pointer: Value, element: Value, change: Callable[[Value], Value]) -> Value:
    """Change a number that no other core can see, and give its old value."""
    old = gang.builder.load(pointer, typ=element)
    gang.builder.store(change(old), pointer)
    return old


def _modify_contended(
    gang: Gang, pointer: Value, element: Value, change: Callable[[Value], Value]
) -> Value:
    """Change a number indivisibly, and give its old value. `change` may run several times."""
    builder = gang.builder
    width = {ll.FloatType(): 32, ll.DoubleType(): 64}.get(element) or element.width
    bits = ll.IntType(width)
    retry, write, done = (gang.new_block(name) for name in ("retry", "write", "written"))
    builder.branch(retry)
    gang.resume_at(retry)
    seen = builder.load_atomic(pointer, "acquire", width // 8, typ=bits)
    old = builder.bitcast(seen, element)
    new = builder.bitcast(change(old), bits)
    # Most minima and maxima change nothing, and then the cache line can stay shared.
    builder.cbranch(builder.icmp_unsigned("==", seen, new), done, write)
    gang.resume_at(write)
    outcome = builder.cmpxchg(pointer, seen, new, _ORDERING, "monotonic")
    builder.cbranch(builder.extract_value(outcome, 1), done, retry)
    gang.resume_at(done)
    return old
