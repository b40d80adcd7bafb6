"""Gives a loop of operations on whole arrays a second form, for arrays too small for launches.

    for _ in range(steps):                  if len(y) <= 256:
        y += dt * np.sin(y)         into        the loop, in one thread
                                            else:
                                                the loop, with a launch in each step

The sizes are those of the first iteration. Both forms are right for any.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Container

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.slices import ForwardSlice
from gpubuild.transforms.cloning import Cloner
from gpubuild.transforms.loops.sequential import in_order

_SMALL = 256


class _Unknown(Exception):
    """A size is not known before the loop."""


def with_small_forms(kernel: ir.Body, operations: Container[ir.Temp]) -> ir.Body:
    """`operations` has the first index of each `Forall` that the author did not write."""

    def visit(body: ir.Body) -> ir.Body:
        made: list[ir.Statement] = []
        for statement in body:
            loops = [s for s in ir.walk((statement,)) if isinstance(s, ir.Forall)]
            if not loops or isinstance(statement, ir.Forall):
                made.append(statement)
            elif (
                isinstance(statement, ir.Loop)
                and all(loop.indices[0] in operations for loop in loops)
                and not any(a.contents is None for loop in loops for a in ir.allocations(loop.body))
                and not ir.reservations(statement.body)
            ):
                made += _both_forms(statement, kernel) or (ir.map_bodies(statement, visit),)
            else:
                made.append(ir.map_bodies(statement, visit))
        return tuple(made)

    return visit(kernel)


def _both_forms(loop: ir.Loop, kernel: ir.Body) -> ir.Body | None:
    builder, inside = ir.Builder(loop.location), ir.definitions((loop,))
    incoming = dataflow.upward_exposed((loop,))
    reads = (s for s in ir.walk(kernel) if isinstance(s, ir.Read) and s.result not in inside)
    written = dataflow.writes((loop,))
    lasting = {read.variable for read in reads}.intersection(written)
    loaded = (access.result for access in ir.accesses((loop,)) if isinstance(access, ir.Load))
    from_data = ForwardSlice((loop,), loaded).values
    # What one thread writes is the device's from then on, and the host would have to wait for it.
    if any(v not in from_data or isinstance(v.type, ir.Pointer) for v in lasting):
        return None

    @functools.cache
    def at_start(value: ir.Value) -> ir.Value:
        match inside.get(value):
            case None:
                return value
            case ir.Read(_, variable) if variable in incoming and variable not in from_data:
                return builder.read(variable)
            case ir.Apply(_, name, operands) as statement if ir.is_pure(statement):
                given = map(at_start, operands)
                return builder.apply(name.removesuffix("_nowrap"), *given, result=value.type)
        raise _Unknown

    try:
        is_small = builder.apply("le", _work(builder, loop.body, at_start), _SMALL)
    except _Unknown:
        return None
    own = {v: ir.Variable(v.type, v.name) for v in written if v not in lasting}
    with builder.collect() as alone:
        for variable in (variable for variable in own if variable in incoming):
            builder.write(own[variable], builder.read(variable))
        builder.emit(*in_order(Cloner(own).body((loop,))))
    builder.emit(ir.If(is_small, tuple(alone), (loop,), loop.location))
    return builder.finish()


def _work(builder: ir.Builder, body: ir.Body, at_start: Callable[[ir.Value], ir.Value]) -> ir.Value:
    """The iterations of a body's largest nest of parallel loops, or else more than `_SMALL`."""
    most: ir.Value = ir.const(ir.I64, 1)
    for statement in body:
        for inner in ir.bodies(statement):
            count = _work(builder, inner, at_start)
            for extent in statement.extents if isinstance(statement, ir.Forall) else ():
                length = builder.apply("min", builder.convert(at_start(extent), ir.I64), _SMALL + 1)
                count = builder.apply("min", builder.apply("mul", count, length), _SMALL + 1)
            most = builder.apply("max", most, count)
    return most
