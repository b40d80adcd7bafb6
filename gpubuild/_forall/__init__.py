"""Turns a kernel with `forall` loops into ordinary kernels, and a plan by which to run them.

| Step | Folder |
|---|---|
| Decide which loops are parallel, with which atomics and which run-time tests | `dependence` |
| Prove that two accesses never alias | `formulas` |
| Find the loops' reductions | `reductions` |
| Choose how each is dealt out to threads, and write those | `schedules` |
| Split the code around them between the host and the device | `plan` |
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.plugin import Diagnostic, Target
from gpubuild.transforms import simplify
from gpubuild.transforms.cloning import clone
from gpubuild.transforms.loops.sequential import in_order, ordinary
from gpubuild.transforms.marks import without_marks
from gpubuild.transforms.pipeline import Passes, on_body, run_passes, traced
from gpubuild.transforms.strides import is_strided
from gpubuild.transforms.variables import lift_writes, narrow_variables
from gpubuild_runtime._launch.plan import VERSION

from .arrays import KernelArrays
from .dependence.overlap_tests import without_overlap_tests
from .dependence.parallelise import Analysis
from .plan.buffers import with_buffers
from .plan.outlining import UnpassablePointer
from .plan.planning import Planner

_PREPARATION: Passes = {
    "simplify": simplify,
    "lift-writes": on_body(lambda body: lift_writes(clone(body, {}))),
    "split-variables": ir.split_variables,
    "narrow-variables": on_body(narrow_variables),
    "simplify-again": simplify,
}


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
    kernel = run_passes(kernel, _PREPARATION)
    if is_strided(kernel):  # They read runs of memory, and not elements that can be found anew.
        target = replace(target, optional_operations=frozenset())
    try:
        main = _lower(without_overlap_tests(kernel), target)
    except UnpassablePointer as problem:
        message = (
            "this kernel runs in one thread, because its data decides which array is used here"
        )
        remedy = "Choose the array inside the parallel loop that uses it."
        warning = Diagnostic("warning", message, problem.location, remedy)
        warnings = (warning,) * dataflow.holds(kernel.body, ir.Forall)
        try:
            main = replace(_in_one_thread(kernel, target), diagnostics=warnings)
        except UnpassablePointer:
            message = "this kernel's data decides which array is used here, and then it makes one"
            remedy = "Make the arrays first, or copy in place of swapping: `a[:] = b`."
            return Lowered((), None, (Diagnostic("error", message, problem.location, remedy),))
    results = [str(each) for each in kernel.returned]
    returned = results if kernel.returns_tuple or len(results) > 1 else next(iter(results), None)
    plan = {"version": VERSION, "returns": returned, **main.plan}
    arrays = [p.name for p in kernel.parameters if p.kind == "array"]
    if len(arrays) < 2 or ir.written_parameters(kernel).isdisjoint(arrays):
        return replace(main, plan=plan)
    if (other := _for_overlaps(kernel, target, main)) is None:
        return replace(main, plan=plan)
    return Lowered(main.stages + other.stages, plan | {"overlapping": other.plan}, main.diagnostics)


def _for_overlaps(kernel: ir.Kernel, target: Target, main: Lowered) -> Lowered | None:
    """The plan for overlapping arguments, if any. Only its promised loops are parallel."""

    def in_order_unless_promised(loop: ir.Statement) -> ir.Body:
        if not isinstance(loop, ir.Forall) or loop.independent:
            return (loop,)
        builder = ir.Builder(loop.location)
        with builder.forall(ir.const(ir.I32, 0)):  # It keeps the code around it on the host.
            pass
        return ordinary(loop) + builder.finish()

    loops = [s for s in ir.walk(kernel.body) if isinstance(s, ir.Forall)]
    first = len(main.stages)
    try:
        made = _in_one_thread(kernel, target, first)
    except UnpassablePointer:
        return None
    # One stage is the least to compile, unless it would ask more of the backend than the others do.
    needs = {need for stage in main.stages for need in ir.needs(stage)}
    if any(loop.independent for loop in loops) or not needs.issuperset(ir.needs(made.stages[0])):
        with suppress(UnpassablePointer):
            body = ir.rewrite(kernel.body, in_order_unless_promised)
            made = _lower(replace(kernel, body=body), target, first)
    plan = {key: made.plan[key] for key in ("buffers", "registers", "steps")}
    return replace(made, plan=plan | {"in_order": not all(loop.independent for loop in loops)})


def _lower(kernel: ir.Kernel, target: Target, first: int = 0) -> Lowered:
    """Stages that are numbered from past 0 are those for arguments that overlap."""
    private = {s.label for s in ir.walk(kernel.body) if isinstance(s, ir.Forall)}
    warnings: Sequence[Diagnostic] = ()
    while True:
        extended, buffers = with_buffers(kernel, private)
        memory = KernelArrays(extended, buffers, overlapping=first > 0)
        analysis = Analysis(extended, memory, target)
        if analysis.warnings and memory.same:  # Allowing one view twice may be the obstacle.
            apart = KernelArrays(extended, buffers)
            apart.forbid_same()
            if len((second := Analysis(extended, apart, target)).warnings) < len(analysis.warnings):
                memory, analysis = apart, second
        if len(analysis.warnings) != len(warnings):  # Or else they would blame the new buffers.
            warnings = analysis.warnings
        # An array of a loop that turned out to run in order may be used by several stages.
        private &= analysis.loops.keys()
        if len(with_buffers(kernel, private)[1]) == len(buffers):
            break
    loops = {k: replace(v, is_minor=v.is_minor or first > 0) for k, v in analysis.loops.items()}
    analysed = traced("parallelise", replace(extended, body=_unmarked(analysis.body)))
    planner = Planner(analysed, loops, analysis.tests, memory, target)
    stages, steps = planner.finish(kernel.slots, buffers, first)
    return Lowered(stages, {"same": memory.same, **steps}, tuple(warnings))


def _unmarked(body: ir.Body) -> ir.Body:
    """A body that has `combine_mark` only in its parallel loops, for their inner loops' sake."""
    return tuple(
        statement if isinstance(statement, ir.Forall) else ir.map_bodies(statement, _unmarked)
        for original in body
        for statement in ((original,) if ir.bodies(original) else without_marks((original,)))
    )


def _in_one_thread(kernel: ir.Kernel, target: Target, first: int = 0) -> Lowered:
    if ir.reservations(kernel.body):  # The host has to come between its stages.
        return _lower(replace(kernel, body=in_order(without_marks(kernel.body))), target, first)
    memory, builder = KernelArrays(kernel, {}), ir.Builder(kernel.location)
    with builder.loop() as label:  # The host enters no loop that lacks a parallel one.
        builder.emit(*in_order(without_marks(kernel.body)))
        builder.leave(label)
    planner = Planner(replace(kernel, body=builder.finish()), {}, {}, memory, target)
    stages, steps = planner.finish(kernel.slots, {}, first)
    return Lowered(stages, {"same": memory.same, **steps}, ())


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
