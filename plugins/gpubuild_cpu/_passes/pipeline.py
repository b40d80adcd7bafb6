"""The passes that bring a kernel into the form that code is emitted from."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import gpubuild_maths
from gpubuild import ir
from gpubuild.analysis.control_flow import has_effect
from gpubuild.transforms import simplify

from .phis import to_phis
from .yield_points import insert_yield_points


def prepare(kernel: ir.Kernel) -> ir.Kernel:
    """The kernel without maths functions, with turns in its loops, and with phis for variables."""
    expanded = gpubuild_maths.expand(kernel)
    if expanded is not kernel:
        kernel = simplify(expanded)
    if _has_barrier(kernel.body):
        kernel = dataclasses.replace(kernel, body=ir.rewrite(kernel.body, _barriers_last))
    return to_phis(insert_yield_points(kernel))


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
