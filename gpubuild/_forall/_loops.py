"""Decides for each `Forall` whether it runs in parallel, and prepares those that do."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from gpubuild import ir
from gpubuild.plugin import Diagnostic

from . import _flow
from ._conflicts import Conflict, find_conflict
from ._memory import Memory
from ._recognition import Carried, NeedsOrder, Recogniser
from ._reductions import Reduction
from ._updates import gather_totals, make_atomic

_MOST_INDICES = 3
_IF_MEANT = "If the order is meant, write an ordinary loop."


@dataclass(frozen=True)
class ParallelLoop:
    """A loop whose body has no jump out, and shares no variable but those of its reductions."""

    nest: ir.Forall
    reductions: tuple[Reduction, ...]
    counts: tuple[ir.Value, ...] = ()
    """The true values of those extents that may have been cut down to fit an I32."""


class _InOrder(Exception):
    def __init__(self, warning: Diagnostic) -> None:
        super().__init__()
        self.warning = warning


def in_order(body: ir.Body) -> ir.Body:
    """A body with ordinary loops in place of every `Forall`."""
    return ir.rewrite(body, lambda s: _ordinary(s) if isinstance(s, ir.Forall) else (s,))


def _ordinary(loop: ir.Forall) -> ir.Body:
    body = _iteration(loop)
    for index, extent in zip(loop.indices[::-1], loop.extents[::-1], strict=True):
        builder = ir.Builder(loop.location)
        with builder.count(extent, index.name) as counter:
            builder.emit(*_flow.substitute(body, {index: counter}))
        body = builder.finish()
    if any(isinstance(j, ir.Break) and j.label is loop.label for j in _flow.escapes(body)):
        return (ir.Block(loop.label, body, loop.location),)
    return body


def _iteration(loop: ir.Forall) -> ir.Body:
    """A loop's body, with its end in place of `Continue`."""
    end = ir.Label("iteration")

    def finish(statement: ir.Statement) -> Iterator[ir.Statement]:
        ends = isinstance(statement, ir.Continue) and statement.label is loop.label
        yield ir.Break(end, statement.location) if ends else statement

    body = ir.rewrite(loop.body, finish)
    if any(isinstance(jump, ir.Break) and jump.label is end for jump in _flow.escapes(body)):
        return (ir.Block(end, body, loop.location),)
    return body


def _merged(loop: ir.Forall) -> tuple[ir.Body, ir.Forall] | None:
    """A loop that holds only another, as one loop and the code that must then come before it."""
    *start, inner = loop.body or (None,)
    if not isinstance(inner, ir.Forall) or len(loop.indices + inner.indices) > _MOST_INDICES:
        return None
    setup = tuple(s for s in start if s and _flow.is_pure(s))
    varying = _flow.Influence(setup, loop.indices)
    if len(setup) < len(start) or not varying.values.isdisjoint(inner.extents):
        return None
    before = tuple(s for s in setup if not varying.reaches(s))
    body = (*filter(varying.reaches, setup), *_iteration(inner))
    if _flow.escapes(body):
        return None
    indices, extents = loop.indices + inner.indices, loop.extents + inner.extents
    whole = replace(loop, indices=indices, extents=extents, body=body)
    further, whole = _merged(whole) or ((), whole)
    return before + further, whole


def _with_signed_indices(loop: ir.Forall) -> tuple[ir.Body, ir.Forall]:
    """The code that cuts unsigned extents down to fit an I32, and the loop with those."""
    before, start = ir.Builder(loop.location), ir.Builder(loop.location)
    indices, extents, unsigned = list(loop.indices), list(loop.extents), {}
    for k, (index, extent) in enumerate(zip(loop.indices, loop.extents, strict=True)):
        if extent.type is ir.U32:
            indices[k] = ir.Temp(ir.I32, index.name)
            extents[k] = before.convert(before.apply("min", extent, ir.I32.maximum), ir.I32)
            unsigned[index] = indices[k]
    same: dict[ir.Value, ir.Value] = {}
    for statement in ir.walk(loop.body):
        match statement:
            case ir.Apply(ir.Temp(ir.I32) as temp, "convert", (ir.Temp() as old,)) if (
                old in unsigned
            ):
                same[temp] = unsigned[old]
    body = ir.rewrite(loop.body, lambda s: () if ir.result(s) in same else (s,))
    for old in filter(unsigned.__contains__, _flow.free_temps(body)):
        same[old] = start.convert(unsigned[old], ir.U32)
    body = start.finish() + _flow.substitute(body, same)
    return before.finish(), replace(loop, indices=tuple(indices), extents=tuple(extents), body=body)


class Analysis:
    """A kernel's body in which every `Forall` that is left is one of `loops`."""

    def __init__(self, kernel: ir.Kernel, memory: Memory) -> None:
        self.loops: dict[ir.Label, ParallelLoop] = {}
        self.warnings: list[Diagnostic] = []
        self._kernel, self._memory = kernel, memory
        self._reads = [s for s in ir.walk(kernel.body) if isinstance(s, ir.Read)]
        self.body = self._body(kernel.body)

    def _body(self, body: ir.Body) -> ir.Body:
        made: list[ir.Statement] = []
        for statement in body:
            if isinstance(statement, ir.Forall):
                made += self._loop(statement)
            else:
                made.append(ir.map_bodies(statement, self._body))
        return tuple(made)

    def _loop(self, loop: ir.Forall) -> ir.Body:
        if len(loop.indices) > _MOST_INDICES:
            indices, extents = loop.indices, loop.extents
            inner = ir.Forall(ir.Label(), indices[3:], extents[3:], _iteration(loop), loop.location)
            loop = replace(loop, indices=indices[:3], extents=extents[:3], body=(inner,))
        inner_warning = None
        if merged := _merged(loop):
            try:
                return merged[0] + self._parallel(merged[1])
            except _InOrder as reason:
                inner_warning = reason.warning
        try:
            made, warning = self._parallel(loop), inner_warning
        except _InOrder as reason:
            made, warning = _ordinary(replace(loop, body=self._body(loop.body))), reason.warning
        if warning and warning not in self.warnings:
            self.warnings.append(warning)
        return made

    def _parallel(self, loop: ir.Forall) -> ir.Body:
        memory = self._memory
        inside = ir.definitions(loop.body)
        read_outside = {read.variable for read in self._reads if read.result not in inside}
        counts = tuple(extent for extent in loop.extents if extent.type is ir.U32)
        fitting, loop = _with_signed_indices(loop)
        memory.definitions |= ir.definitions((*fitting, loop))
        body = in_order(_iteration(loop))
        if jumps := _flow.escapes(body):
            raise _InOrder(_leaves_early(jumps[0], body))

        # What the loop only reads is read once, so that it counts as fixed.
        written = _flow.writes(body)
        fixed: dict[ir.Variable, ir.Read] = {}
        same: dict[ir.Value, ir.Value] = {}
        for read in ir.walk(body):
            if isinstance(read, ir.Read) and read.variable not in written:
                same[read.result] = fixed.setdefault(read.variable, read).result
        body = ir.rewrite(body, lambda s: () if ir.result(s) in same else (s,))
        body = memory.share_loads(_flow.substitute(body, same), unwritten_only=True)

        loop = replace(loop, body=body)
        loop = replace(loop, body=make_atomic(loop, memory))
        if conflict := find_conflict(loop, self._kernel, memory):
            raise _InOrder(_conflicts(conflict, memory))
        before, loop, after = gather_totals(loop, memory)
        loop = replace(loop, body=memory.share_loads(memory.keep_in_registers(loop.body)))
        try:
            found = Recogniser(loop, read_outside, memory)
        except Carried as carried:
            raise _InOrder(_carries(carried)) from None
        except NeedsOrder as checked:
            raise _InOrder(_is_checked(checked)) from None
        loop = replace(loop, body=found.body)
        self.loops[loop.label] = ParallelLoop(loop, tuple(found.reductions), counts)
        return (*fitting, *fixed.values(), *before, *found.before.finish(), loop, *after)


def _warning(
    reason: str, location: ir.Location, remedy: str, *notes: tuple[ir.Location, str]
) -> Diagnostic:
    message = f"this parallel loop runs in order, because {reason}"
    others = tuple(note for note in notes if note[0] != location)
    return Diagnostic("warning", message, location, f"{remedy} {_IF_MEANT}", others)


def _leaves_early(jump: _flow.Jump, body: ir.Body) -> Diagnostic:
    # Bytecode keeps the place of a condition, but often not that of a jump.
    guards = [
        s for s in ir.walk(body) if isinstance(s, ir.If) and any(j is jump for j in ir.walk((s,)))
    ]
    remedy = "Let every iteration run, and keep a flag or the least matching index in a variable."
    return _warning(
        "a `break` or `return` leaves it early", (guards[-1] if guards else jump).location, remedy
    )


def _carries(carried: Carried) -> Diagnostic:
    variable = carried.variable
    name = f"`{variable.name}`" if variable.name else "a variable"
    if not carried.is_read:
        reason = f"{name} keeps an array from one iteration for use after the loop"
        return _warning(reason, carried.location, "Keep the iteration's index instead.")
    remedy = (
        "Set it before each use, or make it a reduction (a sum, product, minimum, maximum, and, "
        "or, xor) whose running value is used for nothing else."
    )
    reason = f"{name} carries a value from one iteration to the next"
    return _warning(reason, carried.location, remedy)


def _is_checked(checked: NeedsOrder) -> Diagnostic:
    name = f"`{checked.variable.name}`" if checked.variable.name else "a variable"
    reason = f"each step of {name} is checked for overflow"
    remedy = "Only a sum or a product of signed integers can be checked as a whole."
    return _warning(reason, checked.location, remedy)


def _conflicts(conflict: Conflict, memory: Memory) -> Diagnostic:
    base = conflict.write.address.base
    names = [v.name for v in (base, *memory.roots(base)) if not isinstance(v, ir.Const) and v.name]
    array = f"`{names[0]}`" if names else "an array"
    if isinstance(conflict.other, ir.Load):
        reason = f"one iteration writes an element of {array} that another reads"
        remedy, note = "Write the results to a second array.", "it is read here"
    else:
        reason = f"several iterations write the same element of {array}"
        remedy, note = (
            "Give each iteration its own element, or use `+=`.",
            "it is also written here",
        )
    return _warning(reason, conflict.write.location, remedy, (conflict.other.location, note))
