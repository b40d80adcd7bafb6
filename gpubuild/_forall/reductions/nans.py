"""Extremes that start again after each NaN, as Python's `max(v, best)` does.

Without a NaN the order makes no difference. So the loop runs in parallel and notes whether it met
one, and only then is the extreme computed again, in order.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gpubuild import ir
from gpubuild.transforms.loops.sequential import in_order

from ..nests import fresh
from .kinds import Accumulation, Reduction, widened


def with_second_try(
    loop: ir.Forall, leaders: Sequence[ir.Variable], alone: ir.Forall
) -> tuple[ir.Body, ir.Forall, Reduction, ir.Body]:
    """The code before, the loop, its new reduction, and the code after.

    `alone` is a loop that computes the leaders and nothing else.
    """
    before, after = ir.Builder(loop.location), ir.Builder(loop.location)
    met = before.variable(ir.FALSE, "met a NaN")

    def note(builder: ir.Builder, value: ir.Value) -> None:
        value = builder.convert(value, widened(ir.scalar_type(value)))
        builder.write(
            met, builder.apply("or", builder.read(met), builder.apply("ne", value, value))
        )

    def change(statement: ir.Statement) -> ir.Body:
        builder = ir.Builder(statement.location)
        if isinstance(statement, ir.Write) and statement.variable in leaders:
            note(builder, statement.value)
        return (statement, *builder.finish())

    starts = [before.read(leader) for leader in leaders]
    for start in starts:
        note(before, start)
    with after.when(after.read(met)):
        for leader, start in zip(leaders, starts, strict=True):
            after.write(leader, start)
        after.emit(*in_order((fresh(alone),)))
    noting = replace(loop, body=ir.rewrite(loop.body, change))
    return before.finish(), noting, Accumulation(met, "or"), after.finish()
