"""Leaves a loop of scattered updates to one core of a CPU, which needs no locked instruction.

A locked update of a line that another core holds costs ten times a plain one. So a loop that does
little else is faster on one core than on a few.
"""

from __future__ import annotations

from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis import dataflow

from ...arrays import KernelArrays
from ...dependence.parallelise import ParallelLoop

# Costs, as multiples of a statement in a vector's lane.
_MATHS, _PLAIN_UPDATE, _LOCKED_UPDATE = 30, 20, 200
_USUAL_TRIPS = 8


def break_even_cores(loop: ParallelLoop, memory: KernelArrays) -> int:
    """The most cores that one alone is likely to beat, or 0 if the loop must not be left to one."""
    # The author's own atomics may be meant for other launches too. And a sum's order must not
    # change with the number of cores.
    if loop.reductions or memory.has_atomics or ir.is_ordered(loop.nest.body):
        return 0
    work, updates = _costs(loop.nest.body)
    return updates and (work + _LOCKED_UPDATE * updates) // (work + _PLAIN_UPDATE * updates)


def _costs(body: ir.Body) -> tuple[int, int]:
    """About how much an iteration computes, and how many updates it makes."""
    work = updates = 0
    for statement in body:
        is_loop = isinstance(statement, ir.Loop | ir.Forall)
        updates += isinstance(statement, ir.Atomic)
        work += _MATHS if dataflow.is_slow(statement) and not is_loop else 1
        for more, others in map(_costs, ir.bodies(statement)):
            work += more * (_USUAL_TRIPS if is_loop else 1)
            updates += others * (_USUAL_TRIPS if is_loop else 1)
    return work, updates


def without_locks(body: ir.Body) -> ir.Body:
    return ir.rewrite(
        body, lambda s: (replace(s, is_exclusive=True) if isinstance(s, ir.Atomic) else s,)
    )
