"""Dead-code elimination."""

from __future__ import annotations

from collections.abc import Iterable

from gpubuild import ir
from gpubuild.analysis.control_flow import has_effect
from gpubuild.analysis.dataflow import Holder
from gpubuild.analysis.slices import backward_slice, defines

from .marks import is_mark


def _is_removable(statement: ir.Statement) -> bool:
    if is_mark(statement):  # Partial states need all their numbers, even those that nobody reads.
        return False
    if isinstance(statement, ir.Apply):
        return statement.result is not None and not has_effect(statement, ir.Effect.BARRIER)
    if isinstance(statement, ir.Load):
        return not statement.volatile
    return isinstance(statement, ir.Read | ir.Write)


def eliminate_dead_code(body: ir.Body, live_out: Iterable[Holder] = ()) -> ir.Body:
    """Remove what neither an effect nor `live_out`, which later code uses, depends on."""
    removable, roots = [], list(live_out)
    for statement in ir.walk(body):
        if _is_removable(statement):
            removable.append(statement)
        else:
            roots += ir.operands(statement)
    live = backward_slice(body, roots)
    dead = {id(statement) for statement in removable if defines(statement) not in live}
    return ir.rewrite(body, lambda s: () if id(s) in dead else (s,)) if dead else body
