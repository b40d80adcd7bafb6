"""Decides which of the code around the loops the host runs, and which the device does.

The host runs whatever follows from the scalar arguments and the shapes, so that it can queue the
stages without waiting for any. It also runs every branch and loop that holds a parallel loop.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild_runtime._format import plan_arithmetic

from ..dependence.parallelise import ParallelLoop


def _needs_the_host(statement: ir.Statement) -> bool:
    return dataflow.holds((statement,), ir.Forall) or bool(ir.reservations((statement,)))


class Placement:
    """The values, variables and compound statements that are the device's."""

    def __init__(self, body: ir.Body, loops: Mapping[ir.Label, ParallelLoop]) -> None:
        self._loops = loops
        self.on_device: set[dataflow.Holder] = set()
        size = -1
        while size != (size := len(self.on_device)):
            self._visit(body)

    def _visit(self, body: ir.Body) -> None:
        for statement in body:
            if isinstance(statement, ir.Forall):
                self.on_device.update(dataflow.writes(statement.body))
            elif not self.runs_on_host(statement):
                self.on_device.update(dataflow.writes((statement,)), ir.definitions((statement,)))
            else:
                for inner in ir.bodies(statement):
                    self._visit(inner)

    def _knows(self, value: ir.Value) -> bool:
        return value not in self.on_device and not isinstance(value, ir.Allocation)

    def runs_on_host(self, statement: ir.Statement) -> bool:
        """For a compound statement, whether the host steers it."""
        operands = ir.operands(statement)
        match statement:
            case ir.Apply(ir.Temp(ir.Pointer())):
                return all(self._knows(v) for v in operands if isinstance(v.type, ir.Pointer))
            case ir.Apply(ir.Temp(ir.Scalar() as result), name) if operands:
                return all(map(self._knows, operands)) and (
                    name == "address_bits"
                    or plan_arithmetic.supports(
                        name.removesuffix("_nowrap"), ir.scalar_type(operands[-1]), result
                    )
                )
            case ir.Read(_, variable) | ir.Write(variable):
                return variable not in self.on_device and all(map(self._knows, operands))
            case ir.If() | ir.Block() | ir.Loop():
                return _needs_the_host(statement) or self._steers(statement)
        return isinstance(statement, dataflow.Jump)

    def _steers(self, statement: ir.If | ir.Block | ir.Loop) -> bool:
        """Whether the host has a reason to enter a statement that holds no parallel loop."""
        if isinstance(statement, ir.Loop):
            return False
        kept = [
            variable for variable in dataflow.writes((statement,)) if variable not in self.on_device
        ]
        if any(isinstance(variable.type, ir.Pointer) for variable in kept):
            return True  # Only the host can pass a pointer from one stage to another.
        deciding = (s for s in ir.walk((statement,)) if s is statement or ir.escapes((s,)))
        return bool(kept or ir.escapes((statement,))) and not any(
            isinstance(s, ir.Loop) or (isinstance(s, ir.If) and not self._knows(s.condition))
            for s in deciding
        )


def with_one_return(body: ir.Body, kernel: ir.Kernel) -> ir.Body:
    """A body whose code after the last loop can all run on the device, with no word to the host."""
    start = max((k + 1 for k, s in enumerate(body) if _needs_the_host(s)), default=0)
    tail = body[start:]
    if not any(isinstance(s, ir.Return) and s is not tail[-1] for s in ir.walk(tail)):
        return body
    builder, results = (
        ir.Builder(kernel.location),
        [ir.Variable(r, "result") for r in kernel.results],
    )
    with builder.block("rest") as label:

        def leave(statement: ir.Statement) -> Iterator[ir.Statement]:
            if isinstance(statement, ir.Return):
                for variable, value in zip(results, statement.values, strict=True):
                    yield ir.Write(variable, value, statement.location)
                statement = ir.Break(label, statement.location)
            yield statement

        builder.emit(*ir.rewrite(tail, leave))
    builder.return_(*map(builder.read, results))
    return body[:start] + builder.finish()


def without_escapes(statement: ir.Statement) -> tuple[ir.Body, ir.Value, list[dataflow.Jump]]:
    """Code that runs a statement, a number that tells which of its jumps it took, and the jumps.

    The number is 0 if it took none, and the jumps are numbered from 1.
    """
    builder, jumps = ir.Builder(statement.location), ir.escapes((statement,))
    numbers = {id(jump): number for number, jump in enumerate(jumps, 1)}
    way = builder.variable(ir.const(ir.I32, 0), "way out")
    results = {
        id(jump): [ir.Variable(value.type, "result") for value in ir.operands(jump)]
        for jump in jumps
    }
    with builder.block() as label:

        def note(inner: ir.Statement) -> Iterator[ir.Statement]:
            if id(inner) in numbers:
                for variable, value in zip(results[id(inner)], ir.operands(inner), strict=True):
                    yield ir.Write(variable, value, inner.location)
                yield ir.Write(way, ir.const(ir.I32, numbers[id(inner)]), inner.location)
                inner = ir.Break(label, inner.location)
            yield inner

        builder.emit(*ir.rewrite((statement,), note))
    jumps = [
        replace(jump, values=tuple(map(builder.read, results[id(jump)])))
        if isinstance(jump, ir.Return)
        else jump
        for jump in jumps
    ]
    number = builder.read(way)
    return builder.finish(), number, jumps
