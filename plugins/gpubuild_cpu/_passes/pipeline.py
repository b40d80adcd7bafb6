"""The list of passes that bring a kernel into the form that code is emitted from."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import gpubuild_maths
from gpubuild import ir
from gpubuild.analysis.control_flow import has_effect
from gpubuild.transforms import simplify
from gpubuild.transforms.pipeline import Passes, on_body, run_passes

from .axes import swap_axes
from .phis import to_phis
from .yield_points import insert_yield_points


def prepare(kernel: ir.Kernel, axis: int) -> ir.Kernel:
    """The kernel as code is emitted from it, with a gang's lanes along an axis."""
    passes: Passes = {
        "swap-axes": partial(swap_axes, axis=axis),
        "expand-maths": _expand_maths,
        "barriers-last": on_body(partial(ir.rewrite, change=_barriers_last)),
        "yield-points": insert_yield_points,
        "phis": to_phis,
    }
    return run_passes(kernel, passes)


def _expand_maths(kernel: ir.Kernel) -> ir.Kernel:
    expanded = gpubuild_maths.expand(kernel)
    return kernel if expanded is kernel else simplify(expanded)


def _has_barrier(body: ir.Body) -> bool:
    return any(has_effect(statement, ir.Effect.BARRIER) for statement in ir.walk(body))


def _barriers_last(statement: ir.Statement) -> Iterator[ir.Statement]:
    """Let the lanes that skip a barrier go first, since those that reach it wait for them."""
    if (
        isinstance(statement, ir.If)
        and statement.otherwise
        and _has_barrier(statement.then)
        and not _has_barrier(statement.otherwise)
    ):
        negated, location = ir.Temp(ir.BOOL), statement.location
        yield ir.Apply(negated, "not", (statement.condition,), location)
        yield ir.If(negated, statement.otherwise, statement.then, location)
    else:
        yield statement
