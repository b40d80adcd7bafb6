"""`GpuBuild.Gpu`, CuSharp's `KernelTools`, and .NET's own atomics."""

from __future__ import annotations

import itertools
from collections.abc import Callable

from gpubuild import ir

from .._machine import layout
from .._machine.values import (
    NULL,
    Array,
    CellRef,
    Delegate,
    MemoryRef,
    Refusal,
    Struct,
    Value,
    number,
)
from .._metadata.types import VOID, Named, name_of
from .numerics.numbers import BITS, promote
from .registry import Call, provides, scalar_type, static_method

GPU = "GpuBuild.Gpu"
_TOOLS = "CuSharp.Kernel.KernelTools"
_INTERLOCKED = "System.Threading.Interlocked"
# fmt: off
_POSITIONS = {
    "get_ThreadIdx": "thread_idx", "get_BlockIdx": "block_idx", "get_BlockDim": "block_dim",
    "get_GridDim": "grid_dim", "get_ThreadIndex": "thread_idx", "get_BlockIndex": "block_idx",
    "get_BlockDimension": "block_dim", "get_BlockDimensions": "block_dim",
    "get_GridDimension": "grid_dim",
}
_EFFECTS = {"Barrier": "barrier", "Fence": "fence", "FenceSystem": "fence_system"}
_ACTIONS = {
    "get_SyncThreads": "Barrier", "get_GlobalThreadFence": "Fence",
    "get_SystemThreadFence": "FenceSystem",
}
_SHUFFLES = {
    "Shuffle": "shuffle", "ShuffleUp": "shuffle_up", "ShuffleDown": "shuffle_down",
    "ShuffleXor": "shuffle_xor",
}
# fmt: on


def _axes(c: Call, along: Callable[[str], ir.Value]) -> Value:
    """A position. If the next instruction takes one axis, the others are not worth computing."""
    frame, wanted = c.m.frames[-1], range(3)
    for _, name, _, token in frame.following()[:1]:
        if name == "ldfld" and (field := frame.field(token)).owner == c.result:
            index = layout.member_index(c.result, field.name)
            wanted = range(index, index + 1)
    return Struct(tuple(along("xyz"[k]) if k in wanted else NULL for k in range(3)), c.result)


@provides([GPU, _TOOLS], " ".join(_POSITIONS))
def _position(c: Call) -> Value:
    return _axes(c, lambda axis: c.m.op(f"{_POSITIONS[c.name]}.{axis}"))


@provides(GPU, "get_GlobalIdx get_GlobalDim")
def _global_position(c: Call) -> Value:
    def along(axis: str) -> ir.Value:
        width = c.m.op(f"block_dim.{axis}")
        if c.name == "get_GlobalDim":
            return c.m.op("mul_nowrap", c.m.op(f"grid_dim.{axis}"), width)
        first = c.m.op("mul_nowrap", c.m.op(f"block_idx.{axis}"), width)
        return c.m.op("add_nowrap", first, c.m.op(f"thread_idx.{axis}"))

    return _axes(c, along)


@provides("GpuBuild.Dim3", "Deconstruct")
def _deconstruct(c: Call) -> Value:
    for axis, target in zip("XYZ", c.arguments[1:], strict=False):
        c.m.store(target, c.m.load(c.m.member(c.arguments[0], c.type(0), axis), None), c.type(1))
    return NULL


@provides(GPU, "get_Lane")
def _lane(c: Call) -> Value:
    return c.m.op("lane")


@provides(_TOOLS, "get_WarpSize")
def _warp_size(c: Call) -> Value:
    return ir.const(ir.I32, ir.WARP_SIZE)


@provides(GPU, " ".join(_EFFECTS))
def _effect(c: Call) -> Value:
    c.m.builder.perform(_EFFECTS[c.name])
    return NULL


@provides([_INTERLOCKED, "System.Threading.Thread"], "MemoryBarrier")
def _memory_barrier(c: Call) -> Value:
    c.m.builder.perform("fence")
    return NULL


@provides(_TOOLS, " ".join(_ACTIONS))
def _action(c: Call) -> Value:
    c.m.uses_cusharp = True
    return Delegate((), static_method(Named(GPU), _ACTIONS[c.name], VOID))


@provides(GPU, "Shared Local")
def _new_array(c: Call) -> Value:
    (element,) = c.method.arguments
    if not c.arguments:
        size = layout.datatype_of(element).size
        start = c.m.allocate("shared", element, None, ir.Space.SHARED)
        return Array.of(element, start, c.m.op("quot", c.m.op("dynamic_shared_bytes"), size))
    array = c.m.new_array(element, c.arguments, ir.Space[c.name.upper()])
    if c.name == "Local" and isinstance(array.start, MemoryRef):
        c.m.clear(array.start)
    return array


@provides(GPU, " ".join(_SHUFFLES))
def _shuffle(c: Call) -> Value:
    def shuffle(value: Value) -> Value:
        if isinstance(value, Struct):
            return Struct(tuple(map(shuffle, value.parts)), value.type)
        if not isinstance(value, ir.Temp | ir.Const):
            raise Refusal("only numbers and structs of them can be shuffled")
        moved = c.m.op(_SHUFFLES[c.name], promote(c.m, value), c.scalar(1))
        return c.m.convert(moved, ir.scalar_type(value))

    return shuffle(c.arguments[0])


@provides(GPU, "WarpSum BlockSum")
def _sum(c: Call) -> Value:
    return c.give(c.m.op(c.name.replace("Sum", "_sum").lower(), promote(c.m, c.scalar(0))))


@provides(GPU, "Ballot WarpAny WarpAll")
def _vote(c: Call) -> Value:
    vote = c.m.negate(c.scalar(0)) if c.name == "WarpAll" else c.scalar(0)
    votes = c.m.op("ballot", vote)
    return c.give(
        votes if c.name == "Ballot" else c.m.op("eq" if c.name == "WarpAll" else "ne", votes, 0)
    )


def _atomic(c: Call, operation: str, *operands: ir.Value) -> ir.Value:
    """Update the first argument, and give its old value."""
    m, type_ = c.m, c.type(0)
    scalar = scalar_type(type_)
    if scalar not in ir.ATOMICS[operation]:
        raise Refusal(f"`{c.method}` does not take a `{type_}`", "use an `int`")

    def update(reference: Value) -> Value:
        if isinstance(reference, MemoryRef):
            result = m.atomic(operation, reference, *operands)
            if name_of(c.method.owner) == _INTERLOCKED:
                m.interlocked.add(result)
            return result
        if not isinstance(reference, CellRef):
            return m.through(reference, update)
        # A captured local of a parallel loop: the update is left for it to find as a reduction.
        old = m.convert(number(m.load(reference, type_)), scalar)
        if operation == "cas":
            same = [m.op("bitcast", v, result=BITS[scalar.size]) for v in (old, operands[0])]
            new = m.op("select", m.op("eq", *(promote(m, v) for v in same)), operands[1], old)
        elif operation == "exchange":
            new = operands[0]
        else:
            new = m.op(operation, promote(m, old), promote(m, operands[0]))
        m.store(reference, m.fit(new, scalar), type_)
        return old

    return number(update(c.arguments[0]))


@provides(
    GPU, "AtomicAdd AtomicMin AtomicMax AtomicAnd AtomicOr AtomicXor AtomicExchange AtomicCas"
)
def _gpu_atomic(c: Call) -> Value:
    operands = map(c.scalar, range(1, len(c.arguments)))
    return c.give(_atomic(c, c.name.removeprefix("Atomic").lower(), *operands))


@provides(_INTERLOCKED, "And Or Exchange")
def _interlocked(c: Call) -> Value:
    return c.give(_atomic(c, c.name.lower(), c.scalar(1)))


@provides(_INTERLOCKED, "CompareExchange")
def _compare_exchange(c: Call) -> Value:
    return c.give(_atomic(c, "cas", c.scalar(2), c.scalar(1)))


@provides(_INTERLOCKED, "Add Increment Decrement")
def _interlocked_add(c: Call) -> Value:
    step = 1 if c.name == "Increment" else -1
    amount = c.scalar(1) if c.name == "Add" else ir.const(scalar_type(c.type(0)), step)
    return c.give(c.m.op("add", _atomic(c, "add", amount), amount))


@provides([_INTERLOCKED, "System.Threading.Volatile"], "Read")
def _volatile_read(c: Call) -> Value:
    value = c.m.load(c.arguments[0], c.type(0), volatile=True)
    c.m.builder.perform("fence")  # An acquire, as in .NET.
    return value


@provides("System.Threading.Volatile", "Write")
def _volatile_write(c: Call) -> Value:
    c.m.builder.perform("fence")  # A release.
    return c.m.store(c.arguments[0], c.arguments[1], c.type(0), volatile=True)


@provides(GPU, "ForAll")
def _for_all(c: Call) -> Value:
    rank = sum(1 for _ in itertools.takewhile(lambda type_: type_ == c.types[0], c.types))
    if rank not in range(1, len(c.types)):
        raise Refusal("this `ForAll` takes no body", "build with gpubuild's own `GpuBuild.cs`")
    promise = c.scalar(rank + 1) if c.arguments[rank + 1 :] else ir.FALSE
    if not isinstance(promise, ir.Const):
        raise Refusal("`independent` must be known at build time", "write `true` or `false`")
    extents = [c.scalar(k) for k in range(rank)]
    c.m.forall(
        extents, lambda indices: c.m.invoke(c.arguments[rank], *indices), bool(promise.value)
    )
    return NULL
