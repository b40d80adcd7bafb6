"""Fully unrolls short loops of constant length, so that later passes see each of their accesses.

libNVVM would do the same, but too late for it to be known which accesses are neighbours.
"""

from __future__ import annotations

from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.alias import is_global
from gpubuild.analysis.control_flow import Destination
from gpubuild.analysis.loops import bounds
from gpubuild.transforms import simplify
from gpubuild.transforms.cloning import Cloner
from gpubuild.transforms.jumps import retarget

from .unroll import short_length

_MAX_ACCESSES = 64
"""Of global memory, in a whole nest of loops once it is written out."""
_MAX_STATEMENTS = 600
_DEEPEST = 3


def unroll_short_loops(kernel: ir.Kernel) -> ir.Kernel:
    """Outer loops go first, since their counters may decide the lengths of those inside."""
    for _ in range(_DEEPEST):
        if (body := _peeled(kernel.body)) is None:
            break
        kernel = simplify(replace(kernel, body=body))
    return kernel


def _peeled(body: ir.Body) -> ir.Body | None:
    """The body with each iteration of such loops in front of them, or None if it has none."""
    done: list[ir.Statement] = []
    changed = False

    def inner(nested: ir.Body) -> ir.Body:
        nonlocal changed
        changed |= (found := _peeled(nested)) is not None
        return nested if found is None else found

    for statement in body:
        if isinstance(statement, ir.Loop) and (length := _length(statement, done)):
            end, changed = ir.Label(), True
            # The last copy only finds that the loop is over, which makes the loop itself dead.
            leaving = retarget(statement.body, Destination(statement.label), Destination(end))
            copies = [copied for _ in range(length + 1) for copied in Cloner().body(leaving)]
            done.append(ir.Block(end, (*copies, statement), statement.location))
        else:
            done.append(ir.map_bodies(statement, inner))
    return tuple(done) if changed else None


def _length(loop: ir.Loop, before: list[ir.Statement]) -> int:
    """How often a loop runs, if that is known and it is worth writing out. Otherwise 0."""
    inside = list(ir.walk(loop.body))
    if ir.is_ordered((loop,)) or any(isinstance(s, ir.Continue) for s in inside):
        return 0
    for bound in bounds(loop):
        start = next((s for s in reversed(before) if bound.variable in dataflow.writes((s,))), None)
        if isinstance(start, ir.Write) and (length := bound.trip_count(start.value)) is not None:
            touched, size = _weight(loop.body)
            fits = length * size <= _MAX_STATEMENTS
            return length if fits and 0 < length * touched <= _MAX_ACCESSES else 0
    return 0


def _weight(body: ir.Body) -> tuple[int, int]:
    """The global accesses and the statements in a body, with its loops written out."""
    touched = size = 0
    for statement in body:
        size += 1
        if not ir.bodies(statement):
            touched += sum(map(is_global, ir.accesses((statement,))))
        times = 1
        if isinstance(statement, ir.Loop):
            times = short_length(statement) or _MAX_STATEMENTS
        for inner_touched, inner_size in map(_weight, ir.bodies(statement)):
            touched, size = touched + times * inner_touched, size + times * inner_size
    return touched, size
