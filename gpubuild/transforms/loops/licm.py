"""Loop-invariant code motion.

loop: m = n * 4; a = x[k + m]; ...    =>    m = n * 4; loop: a = x[k + m]; ...
"""

from __future__ import annotations

from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis.alias import changes
from gpubuild.analysis.dataflow import writes

from ..cloning import substitute


def hoist_invariants(kernel: ir.Kernel) -> ir.Kernel:
    """Compute before a loop the integers that are the same in all its iterations.

    That includes what its first test loads, as in `k < starts[row + 1]`, if it writes no memory.
    """

    def change(loop: ir.Statement) -> ir.Body:
        if not isinstance(loop, ir.Loop):
            return (loop,)
        written = writes((loop,))
        changing: set[ir.Value | None] = set()
        before, kept = [], []
        may_load = not (changes((loop,)) or ir.is_ordered((loop,)))
        for statement in loop.body:
            temp = ir.result(statement)
            if isinstance(statement, ir.Read):
                moves = statement.variable not in written
            else:
                may_load = may_load and not (
                    ir.bodies(statement) or isinstance(statement, ir.Check)
                )
                moves = ir.is_pure(statement) or (may_load and isinstance(statement, ir.Load))
                moves = moves and changing.isdisjoint(ir.operands(statement))
            if moves and temp is not None and temp.type not in (ir.F16, ir.F32, ir.F64):
                before.append(statement)
            else:
                kept.append(statement)
                changing.add(temp)
        return (*before, replace(loop, body=tuple(kept)))

    return replace(kernel, body=ir.rewrite(kernel.body, change))


def with_reads_first(body: ir.Body) -> tuple[ir.Body, ir.Body]:
    """One read of each variable that a body does not write, and the body that uses those."""
    written = writes(body)
    fixed: dict[ir.Variable, ir.Read] = {}
    same: dict[ir.Value, ir.Value] = {}
    for read in ir.walk(body):
        if isinstance(read, ir.Read) and read.variable not in written:
            same[read.result] = fixed.setdefault(read.variable, read).result
    body = ir.rewrite(body, lambda s: () if ir.result(s) in same else (s,))
    return tuple(fixed.values()), substitute(body, same)
