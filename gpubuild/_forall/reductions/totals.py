"""Makes a reduction of an atomic update whose element is always the same."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis.slices import backward_slice
from gpubuild.transforms.cloning import clone

from ..arrays import KernelArrays, is_blind, is_private
from ..ownership import Ownership
from .kinds import combine, identity, widened


def gather_totals(
    loop: ir.Forall, memory: KernelArrays, checked: Collection[ir.Location]
) -> tuple[ir.Body, ir.Forall, ir.Body]:
    """The loop with a variable for each such element, and the code before and after it.

    The additions at the `checked` places stay, since a variable's overflow would go unnoticed.
    """
    owners = Ownership(loop, memory.definitions)
    before, after = ir.Builder(loop.location), ir.Builder(loop.location)

    def gather(statement: ir.Statement) -> ir.Body:
        if (
            not isinstance(statement, ir.Atomic)
            or not owners.varying.isdisjoint(ir.operands(statement)[:2])
            or is_private(statement)
            or statement.location in checked
            or not is_blind(statement, loop.body, memory)
        ):
            return (statement,)
        name, element = statement.operation, ir.accessed_type(statement)
        nothing = identity(name, widened(element))
        total = before.variable(nothing, "total")
        inside = ir.Builder(statement.location)
        operand = inside.convert(statement.operands[0], widened(element))
        inside.write(total, combine(inside, name, inside.read(total), operand))

        after.location, value = statement.location, after.read(total)
        # The element need not exist if no iteration came to it.
        with after.when(after.apply("ne", value, nothing)):
            wanted = backward_slice(loop.body, ir.operands(statement)[:2])
            addressing = tuple(s for s in ir.walk(loop.body) if ir.result(s) in wanted)
            last = replace(statement, operands=(after.convert(value, element),))
            after.emit(*clone((*addressing, last), {}))
        return inside.finish()

    body = ir.rewrite(loop.body, gather)
    return before.finish(), replace(loop, body=body), after.finish()
