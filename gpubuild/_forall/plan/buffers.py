"""Moves the arrays that a kernel makes outside its parallel loops to buffers of the plan."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.transforms.cloning import substitute


def with_buffers(
    kernel: ir.Kernel, private: Collection[ir.Label]
) -> tuple[ir.Kernel, dict[ir.Temp, int]]:
    """A kernel whose arrays that outlast an iteration are global, with each one's address and size.

    They must outlast the stages too. The addresses are added as parameters. An array that is
    named only inside one of the `private` loops is each iteration's own.
    """
    roots = ir.pointer_roots(kernel)
    lasting = {
        allocation: None
        for allocation in ir.allocations(kernel.body)
        if allocation.contents is None
        and (
            allocation.type.space is ir.Space.GLOBAL
            or not _is_one_iterations(allocation, kernel.body, private)
        )
    }
    for _ in roots:  # A pointer has one space, whichever array it points to.
        mixed = [found for found in roots.values() if 0 < len(lasting.keys() & found) < len(found)]
        more = [
            r
            for found in mixed
            for r in found
            if isinstance(r, ir.Allocation) and r.type.space is ir.Space.LOCAL and r not in lasting
        ]
        if not more:
            break
        lasting |= dict.fromkeys(more)
    if not lasting:
        return kernel, {}

    def moved(holder: dataflow.Holder) -> ir.Pointer:
        return ir.Pointer(ir.pointer_type(holder).element, ir.Space.GLOBAL)

    pointers = [holder for holder, found in roots.items() if not lasting.keys().isdisjoint(found)]
    temps = {
        p: ir.Temp(moved(p), p.name) for p in pointers if isinstance(p, ir.Temp | ir.Allocation)
    }
    variables = {p: ir.Variable(moved(p), p.name) for p in pointers if isinstance(p, ir.Variable)}

    def retype(statement: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(statement, ir.Read | ir.Write) and statement.variable in variables:
            statement = replace(statement, variable=variables[statement.variable])
        if isinstance(statement, ir.Read | ir.Apply) and statement.result in temps:
            statement = replace(statement, result=temps[statement.result])
        yield statement

    body = substitute(ir.rewrite(kernel.body, retype), dict(temps.items()))
    sizes = {temps[allocation]: max(allocation.size, 1) for allocation in lasting}
    # As values, and not arrays, they are known to overlap nothing.
    added = (
        ir.Parameter(f"<array {k}>", moved(temp).element, "value", (temp,))
        for k, temp in enumerate(sizes)
    )
    return replace(kernel, parameters=(*kernel.parameters, *added), body=body), sizes


def _is_one_iterations(
    allocation: ir.Allocation, body: ir.Body, labels: Collection[ir.Label]
) -> bool:
    def uses(body: ir.Body) -> int:
        return sum(allocation in ir.operands(statement) for statement in ir.walk(body))

    loops = (s for s in ir.walk(body) if isinstance(s, ir.Forall) and s.label in labels)
    return any(uses(loop.body) == uses(body) for loop in loops)
