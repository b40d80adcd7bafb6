"""Removes `combine_mark`, which says something only to the lowering of parallel loops."""

from __future__ import annotations

from gpubuild import ir


def is_mark(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Apply) and statement.operation == "combine_mark"


def without_marks(body: ir.Body) -> ir.Body:
    """A body with a plain copy, which `simplify` removes, in place of each mark."""

    def change(statement: ir.Statement) -> ir.Body:
        if isinstance(statement, ir.Apply) and is_mark(statement):
            return (
                ir.Apply(statement.result, "convert", statement.operands[:1], statement.location),
            )
        return (statement,)

    return ir.rewrite(body, change)
