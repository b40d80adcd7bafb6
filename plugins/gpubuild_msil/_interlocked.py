"""Gives `Interlocked` the ordering that it has in .NET, where it is a full fence.

A fence is slow on a GPU, so a kernel gets them only if it could tell the difference. A histogram
never looks at what its updates return, and a compaction only takes a ticket from one counter.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from gpubuild import ir
from gpubuild.transforms import simplify


def with_fences(kernel: ir.Kernel, interlocked: Collection[ir.Value]) -> ir.Kernel:
    """`interlocked` are the results of the atomic operations that came from `Interlocked`."""

    def fenced(statement: ir.Statement) -> Sequence[ir.Statement]:
        if not (isinstance(statement, ir.Atomic) and statement.result in interlocked):
            return (statement,)
        fence = ir.Apply(None, "fence", (), statement.location)
        return fence, statement, fence

    if not interlocked or not _may_synchronise(simplify(kernel)):
        return kernel
    return replace(kernel, body=ir.rewrite(kernel.body, fenced))


def _may_synchronise(kernel: ir.Kernel) -> bool:
    """Whether a thread may learn of another's progress, and then share other memory with it."""
    statements, roots = list(ir.walk(kernel.body)), ir.pointer_roots(kernel)
    used = {operand for statement in statements for operand in ir.operands(statement)}
    atomics = [s for s in statements if isinstance(s, ir.Atomic)]
    loads = [s for s in statements if isinstance(s, ir.Load)]
    if any(load.volatile for load in loads):
        return True
    if not any(atomic.result in used for atomic in atomics):
        return False
    stored = {
        root
        for statement in statements
        if isinstance(statement, ir.Store)
        for root in roots[statement.address.base]
        if ir.pointer_type(root).space is not ir.Space.LOCAL
    }
    is_read_back = any(not stored.isdisjoint(roots[load.address.base]) for load in loads)
    return len(atomics) > 1 or is_read_back or (bool(stored) and atomics[0].operation != "add")
