"""Makes gangs take turns in loops that leap through memory, or that may wait for another thread.

A gang that ran a grid-stride loop to its end would use a cache line or two from each of many pages.
If it gives way every few iterations, its neighbours use the lines beside those while the pages are
open. And a gang that spins on a flag must let the one that will set it run.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from gpubuild import ir

from .survey import END_OF_TURN, has_effect, may_spin

# Lines that lie a power of two apart compete for the few ways of one cache set.
_LEAPS_IN_A_TURN = 12
_SPINS_IN_A_TURN = 16
# A distance in elements, which also stands for one that is known only at run time.
_FAR = 4096
_USUAL_BLOCK = 256
_INDEX_TYPES = (ir.I32, ir.U32, ir.I64, ir.U64)


def add_turns(kernel: ir.Kernel) -> ir.Kernel:
    """The kernel with turns in the loops that need them or gain by them."""
    statements = list(ir.walk(kernel.body))
    if not any(isinstance(statement, ir.Loop) for statement in statements):
        return kernel
    uniformity = ir.analyse_uniformity(kernel)
    # Turns keep all of a block's threads under way at once, each with its local arrays.
    has_locals = any(a.type.space is ir.Space.LOCAL for a in ir.allocations(kernel.body))
    block_widths: set[ir.Value | None] = set()
    for s in statements:
        if isinstance(s, ir.Apply) and (
            s.operation == "block_dim.x"
            or (s.operation == "convert" and s.operands[0] in block_widths)
        ):
            block_widths.add(s.result)

    def change(statement: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(statement, ir.Loop):
            if may_spin(statement):
                statement = _in_turns(statement, _SPINS_IN_A_TURN)
            elif not has_locals and (leaps := _leaps(statement, uniformity, block_widths)):
                statement = _in_turns(statement, max(_LEAPS_IN_A_TURN // leaps, 4))
        yield statement

    return dataclasses.replace(kernel, body=ir.rewrite(kernel.body, change))


def _leaps(loop: ir.Loop, uniformity: ir.Uniformity, block_widths: set[ir.Value | None]) -> int:
    """How many of a loop's accesses are adjacent across lanes, and far apart across iterations."""
    statements = list(ir.walk(loop.body))
    if any(isinstance(s, ir.Loop) or has_effect(s, ir.Effect.BARRIER) for s in statements):
        return 0
    moves = _movements(statements, block_widths)
    return sum(
        ir.pointer_type(address.base).space is ir.Space.GLOBAL
        and uniformity.of(address.index).x in (1, -1)
        and moves.get(address.index, 0) >= _FAR
        for address in {s.address for s in statements if isinstance(s, ir.Load | ir.Store)}
    )


def _movements(
    statements: list[ir.Statement], block_widths: set[ir.Value | None]
) -> dict[ir.Value | None, int]:
    """Roughly how far a loop's counters, and their sums and multiples, move in one iteration."""

    def size(value: ir.Value) -> int:
        if isinstance(value, ir.Const):
            return abs(int(value.value))
        return _USUAL_BLOCK if value in block_widths else _FAR

    reads = {ir.result(s): s.variable for s in statements if isinstance(s, ir.Read)}
    writes = {(s.variable, s.value) for s in statements if isinstance(s, ir.Write)}
    arithmetic = [
        (s.result, s.operation.removesuffix("_nowrap"), s.operands)
        for s in statements
        if isinstance(s, ir.Apply) and s.result and s.result.type in _INDEX_TYPES
    ]
    moves: dict[ir.Value | None, int] = {}
    for result, operation, operands in arithmetic:
        old = operands[0] if operation == "add" else None
        if isinstance(old, ir.Temp) and (reads.get(old), result) in writes:
            moves[old] = size(operands[1])
    for result, operation, operands in arithmetic:
        moved = [moves.get(operand, 0) for operand in operands]
        if operation in ("mul", "flat_index"):
            moved[:2] = moved[0] * size(operands[1]), moved[1] * size(operands[0])
        if operation in ("add", "sub", "convert", "mul", "flat_index"):
            moves[result] = max(moved)
    return moves


def _in_turns(loop: ir.Loop, iterations: int) -> ir.Loop:
    builder = ir.Builder(loop.location)
    left = builder.variable(ir.const(ir.I32, iterations))
    with builder.loop() as turn:

        def retarget(statement: ir.Statement) -> Iterator[ir.Statement]:
            repeats = isinstance(statement, ir.Continue) and statement.label is loop.label
            yield ir.Continue(turn, statement.location) if repeats else statement

        count = builder.read(left)
        with builder.when(builder.apply("eq", count, 0)):
            builder.leave(turn)
        builder.write(left, builder.apply("sub", count, 1))
        builder.emit(*ir.rewrite(loop.body, retarget))
    builder.emit(ir.Apply(None, "barrier", (), END_OF_TURN))
    return dataclasses.replace(loop, body=builder.finish())
