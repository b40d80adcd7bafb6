"""Turns a kernel with `forall` loops into ordinary kernels, and a plan by which to run them.

| Step | Starts in | With the help of |
|---|---|---|
| Decide which loops are parallel | `_loops` | `_nests`, `_inner_loops`, `_updates`, `_conflicts` |
| Find their reductions | `_recognition` | `_accumulations`, `_extremes`, `_keys`, `_totals` |
| Choose how each is dealt out | `_schedules` | `_traits`, `_teams`, `_staging`, `_tallies` |
| Write its grid and its threads | `_grids`, `_tiling` | `_jam`, `_reductions`, `_partials` |
| Split the code around them | `_planning` | `_placement`, `_linking`, `_script` |
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.plugin import Diagnostic, Target
from gpubuild.transforms import simplify
from gpubuild.transforms.cloning import clone
from gpubuild.transforms.variables import lift_writes, narrow_variables
from gpubuild_runtime._launch.plan import VERSION

from .arrays import KernelArrays
from .dependence.parallelise import Analysis
from .nests import in_order
from .plan.buffers import with_buffers
from .plan.outlining import UnpassablePointer
from .plan.planning import Planner


@dataclass(frozen=True)
class Lowered:
    """If a diagnostic is an error, there are no stages."""

    stages: tuple[ir.Kernel, ...]
    plan: Any
    diagnostics: tuple[Diagnostic, ...]


def lower(kernel: ir.Kernel, target: Target) -> Lowered:
    """Lower a verified kernel that holds a `Forall` or has results."""
    if errors := tuple(dict.fromkeys(_errors(kernel))):
        return Lowered((), None, errors)
    kernel = simplify(kernel)
    kernel = ir.split_variables(replace(kernel, body=lift_writes(clone(kernel.body, {}))))
    kernel = simplify(replace(kernel, body=narrow_variables(kernel.body)))
    loops = {s.label for s in ir.walk(kernel.body) if isinstance(s, ir.Forall)}
    try:
        return _lower(kernel, loops, target)
    except UnpassablePointer as problem:
        message = (
            "this kernel runs in one thread, because its data decides which array is used here"
        )
        remedy = "Choose the array inside the parallel loop that uses it."
        warnings = [Diagnostic("warning", message, problem.location, remedy)] if loops else []
        return replace(_in_one_thread(kernel, target), diagnostics=tuple(warnings))


def _lower(kernel: ir.Kernel, private: Collection[ir.Label], target: Target) -> Lowered:
    extended, buffers = with_buffers(kernel, private)
    memory = KernelArrays(extended)
    analysis = Analysis(extended, memory, target)
    analysed = replace(extended, body=analysis.body)
    # An array of a loop that turned out to run in order may be used by several stages.
    if with_buffers(analysed, analysis.loops)[1]:
        return _lower(kernel, {label for label in private if label in analysis.loops}, target)
    stages, steps = Planner(analysed, analysis.loops, memory, target).finish(kernel.slots, buffers)
    return Lowered(stages, _plan(kernel, memory, steps), tuple(analysis.warnings))


def _in_one_thread(kernel: ir.Kernel, target: Target) -> Lowered:
    memory, builder = KernelArrays(kernel), ir.Builder(kernel.location)
    with builder.loop() as label:  # The host enters no loop that lacks a parallel one.
        builder.emit(*in_order(kernel.body))
        builder.leave(label)
    whole = replace(kernel, body=builder.finish())
    stages, steps = Planner(whole, {}, memory, target).finish(kernel.slots, {})
    return Lowered(stages, _plan(kernel, memory, steps), ())


def _plan(kernel: ir.Kernel, memory: KernelArrays, steps: dict[str, Any]) -> dict[str, Any]:
    results = [str(scalar) for scalar in kernel.results]
    returned = results if kernel.returns_tuple or len(results) > 1 else next(iter(results), None)
    return {"version": VERSION, "returns": returned, "same": memory.same, **steps}


def _errors(kernel: ir.Kernel) -> Iterator[Diagnostic]:
    has_loops = dataflow.holds(kernel.body, ir.Forall)
    kind = "has parallel loops" if has_loops else "returns a value"
    remedy = (
        "Use the loop's indices and reductions, or write a kernel that is launched with a grid."
        if has_loops
        else "Store the result in an array, or write the work as a forall loop."
    )
    found: dict[str, ir.Location] = {}
    for statement in ir.walk(kernel.body):
        if any(
            a.type.space is ir.Space.SHARED
            for a in ir.operands(statement)
            if isinstance(a, ir.Allocation)
        ):
            found.setdefault("shared memory", statement.location)
        elif isinstance(statement, ir.Apply):
            effect = ir.OPERATIONS[statement.operation].effect
            if effect in (ir.Effect.WARP, ir.Effect.BARRIER):
                found.setdefault("barriers or warp operations", statement.location)
            elif effect is ir.Effect.PURE and not statement.operands:
                found.setdefault("thread positions", statement.location)
    for subject, location in found.items():
        message = f"a kernel that {kind} is called without a grid, so it has no {subject}"
        yield Diagnostic("error", message, location, remedy)
