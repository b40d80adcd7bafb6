"""Finds what depends on a thread or a stage that a failed check may have ended early."""

from __future__ import annotations

from collections.abc import Sequence

from gpubuild import ir

from . import dataflow
from .slices import backward_slice


def waiting_loops(kernel: ir.Kernel) -> set[ir.Label]:
    """The loops that talk to other threads, and whose end depends on what those threads say.

    A spin lock is one, and so is `while not done[0]: ...; barrier()`.
    """
    loops = [
        s
        for s in ir.walk(kernel.body)
        if isinstance(s, ir.Loop) and any(map(_communicates, ir.walk(s.body)))
    ]
    if not loops:
        return set()
    roots = ir.pointer_roots(kernel)
    statements = list(ir.walk(kernel.body))
    stores = (s for s in statements if isinstance(s, ir.Store | ir.Atomic))
    written = {root for store in stores for root in roots[store.address.base]}
    heard = {
        ir.result(s)
        for s in statements
        if _communicates(s)
        or (
            isinstance(s, ir.Load)
            and ir.pointer_type(s.address.base).space is not ir.Space.LOCAL
            and not written.isdisjoint(roots[s.address.base])
        )
    }

    def waits(loop: ir.Loop) -> bool:
        # A branch counts if it jumps, or if it sets a variable that a jump depends on.
        branches = [s for s in ir.walk(loop.body) if isinstance(s, ir.If)]
        tested = backward_slice(kernel.body, (s.condition for s in branches if ir.escapes((s,))))
        setting = (s for s in branches if not tested.isdisjoint(dataflow.writes((s,))))
        tested |= backward_slice(kernel.body, (s.condition for s in setting))
        return not heard.isdisjoint(tested)

    return {loop.label for loop in loops if waits(loop)}


def _communicates(statement: ir.Statement) -> bool:
    match statement:
        case ir.Load():
            return statement.volatile
        case ir.Atomic(_, operation, _, (operand, *_)):
            only_reads = isinstance(operand, ir.Const) and operand.value == 0
            return only_reads or operation in ("cas", "exchange", "or")
        case ir.Apply(_, operation):
            return ir.OPERATIONS[operation].effect is not ir.Effect.PURE
    return False


def dependent_stages(kernel: ir.Kernel, stages: Sequence[ir.Kernel]) -> set[int]:
    """The positions of the stages that could leave their arrays if another stage had failed.

    They follow sequential code, whose checks they count on, or read what another stage has left in
    the plan's own buffers.
    """
    checking = {k for k, stage in enumerate(stages) if dataflow.holds(stage.body, ir.Check)}
    sequential = [k for k in checking if stages[k].block == (1, 1, 1)]

    def reads_buffers(stage: ir.Kernel) -> bool:
        roots = ir.pointer_roots(stage)
        loads = (s for s in ir.walk(stage.body) if isinstance(s, ir.Load))
        read = {root for load in loads for root in roots[load.address.base]}
        return any(slot in read and slot not in kernel.slots for slot in stage.slots)

    return {
        k
        for k, stage in enumerate(stages)
        if any(earlier < k for earlier in sequential) or (checking - {k} and reads_buffers(stage))
    }
