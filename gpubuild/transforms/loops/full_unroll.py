"""Full unrolling: writes out the iterations of a loop whose trip count is a constant.

for k in range(2): x[k] = k    =>    x[0] = 0; x[1] = 1
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.control_flow import Destination
from gpubuild.analysis.loops import bounds

from ..cleanup import simplify
from ..cloning import Cloner
from ..jumps import retarget

_DEEPEST = 3


def unroll_fully(kernel: ir.Kernel, is_wanted: Callable[[ir.Loop, int], bool]) -> ir.Kernel:
    """Unroll the loops that `is_wanted` picks, given their trip counts.

    Outer loops go first, since their counters may decide the trip counts of those inside.
    """
    peeled = 0

    def peel(body: ir.Body) -> ir.Body:
        nonlocal peeled
        done: list[ir.Statement] = []
        for loop in body:
            if (
                isinstance(loop, ir.Loop)
                and (count := _trips(loop, done))
                and is_wanted(loop, count)
            ):
                end, peeled = ir.Label(), peeled + 1
                # The last copy only finds that the loop is over, which makes the loop itself dead.
                leaving = retarget(loop.body, Destination(loop.label), Destination(end))
                copies = [copied for _ in range(count + 1) for copied in Cloner().body(leaving)]
                done.append(ir.Block(end, (*copies, loop), loop.location))
            else:
                done.append(ir.map_bodies(loop, peel))
        return tuple(done)

    for _ in range(_DEEPEST):
        peeled = 0
        body = peel(kernel.body)
        if not peeled:
            break
        kernel = simplify(replace(kernel, body=body))
    return kernel


def _trips(loop: ir.Loop, before: list[ir.Statement]) -> int:
    """How often a loop runs at most, if that is known. Otherwise 0."""
    for bound in () if dataflow.holds(loop.body, ir.Continue) else bounds(loop):
        start = next((s for s in reversed(before) if bound.variable in dataflow.writes((s,))), None)
        if isinstance(start, ir.Write) and (count := bound.trip_count(start.value)) is not None:
            return count
    return 0
