"""Finds the inner loops whose iterations are proved independent, so that threads can share them.

That matters where each iteration walks a row of its own. Neighbouring threads would be a row apart,
whereas along the inner loop they are adjacent.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.affine import Polynomial
from gpubuild.analysis.alias import changes
from gpubuild.analysis.loops import counted_loop
from gpubuild.analysis.slices import ForwardSlice, backward_slice
from gpubuild.transforms.cloning import Cloner, substitute
from gpubuild.transforms.dead_code import eliminate_dead_code
from gpubuild.transforms.loops.licm import with_reads_first

from .. import nests
from ..arrays import KernelArrays, is_blind, is_owned, is_private
from ..ownership import Ownership
from .guards import conflicts_at_launch
from .races import Conflict, Dependences

_MAX_REPEATED = 24
"""The most statements before an inner loop that each of its iterations may repeat."""


def value_before(
    loop: ir.Loop, variable: ir.Variable, body: ir.Body, value: ir.Value | None = None
) -> ir.Value | None:
    """What a variable holds as a loop of some body starts, if that is plain. It has `value` now."""
    for statement in body:
        if statement is loop:
            return value
        if isinstance(statement, ir.Write) and statement.variable is variable:
            value = statement.value
        for inner in ir.bodies(statement):
            if any(s is loop for s in ir.walk(inner)):
                known = None if isinstance(statement, ir.Loop) else value
                return value_before(loop, variable, inner, known)
        if any(variable in dataflow.writes(inner) for inner in ir.bodies(statement)):
            value = None
    return None


def _count(b: ir.Builder, start: ir.Value, end: ir.Value) -> ir.Value:
    """How many values a range has. A U32 can tell for any I32s, and no loop outlasts an I64."""
    unsigned = ir.U32 if start.type is ir.I32 else ir.U64
    ends = (b.convert(value, unsigned) for value in (end, start))
    count = b.apply("select", b.apply("lt", start, end), b.apply("sub", *ends), 0)
    return count if unsigned is ir.U32 else b.convert(b.apply("min", count, ir.I64.maximum), ir.I64)


def as_forall(
    loop: ir.Statement, outer: ir.Forall, memory: KernelArrays
) -> tuple[ir.Body, ir.Forall] | None:
    """A long loop that counts up, as the code for its extent and a `Forall`."""
    counting = counted_loop(loop)
    if not (counting and (step := counting.step)):
        return None
    start, bound = value_before(counting.loop, counting.variable, outer.body), counting.bound
    if start is None or (isinstance(bound, ir.Const) and bound.value < ir.WARP_SIZE):
        return None
    is_plain = isinstance(start, ir.Const) and start.value >= 0
    if start.type not in (ir.I32, ir.I64) and start != ir.const(ir.scalar_type(start), 0):
        return None
    varying = ForwardSlice(counting.header, [counting.counter]).values
    setup, inside = ir.Builder(loop.location), ir.Builder(loop.location)
    setup.emit(*(s for s in counting.header if ir.result(s) not in varying))
    if not is_plain:
        bound = _count(setup, start, bound)
    elif start != ir.const(ir.scalar_type(start), 0):
        bound = setup.apply("sub_nowrap", setup.apply("max", bound, start), start)
    index = ir.Temp(bound.type, counting.counter.name)
    if is_plain:
        counter = inside.apply("add_nowrap", index, start)
    else:
        counter = inside.apply("add", start, inside.convert(index, ir.scalar_type(start)))
    work: ir.Body = (
        *(s for s in counting.header[1:] if ir.result(s) in varying),
        *(s for s in counting.rest if s is not step),
    )
    reads, work = with_reads_first(work)
    setup.emit(*reads)
    body = inside.finish() + substitute(work, {counting.counter: counter})
    made = setup.finish(), ir.Forall(ir.Label(), (index,), (bound,), body, loop.location)
    memory.definitions |= ir.definitions(made[0])
    return made


def _may_be_shared(loop: ir.Forall, memory: KernelArrays) -> bool:
    return (
        not (ir.is_ordered(loop.body) or dataflow.holds(loop.body, ir.Print))
        and not any(map(is_private, ir.accesses(loop.body)))
        and memory.allows_overlaps(loop)
    )


def is_independent(loop: ir.Forall, memory: KernelArrays) -> bool:
    """Whether each iteration plainly keeps to its own elements, or makes updates that commute."""
    owners, touching = Ownership(loop, memory.definitions), ir.accesses(loop.body)
    return _may_be_shared(loop, memory) and all(
        is_owned(change, touching, owners, memory)
        or (isinstance(change, ir.Atomic) and is_blind(change, loop.body, memory))
        for change in changes(loop.body)
    )


def race_test(
    builder: ir.Builder,
    loop: ir.Forall,
    memory: KernelArrays,
    cursors: Mapping[ir.Variable, ir.Value],
    is_unordered: bool,
) -> ir.Value | None:
    """Emit whether the iterations may conflict, if arithmetic ahead of the loop can tell."""
    written = changes(loop.body)
    if not _may_be_shared(loop, memory) or any(isinstance(s, ir.Atomic) for s in written):
        return None
    # Where data chooses the element, a `forall` lets any store win; an ordinary loop does not.
    sources = backward_slice(loop.body, [store.address.index for store in written])
    if not is_unordered and any(ir.result(load) in sources for load in ir.accesses(loop.body)):
        return None
    with suppress(Conflict):
        tests = (dependences := Dependences(loop, memory, cursors)).tests({})
        if not tests:
            return ir.FALSE
        if not (tests.pointers or tests.offsets or tests.pairs):
            return conflicts_at_launch(builder, loop, tests, dependences.iteration.symbols)
    return None


def _strides(
    inner: ir.Forall, outer: ir.Forall, memory: KernelArrays
) -> list[tuple[Polynomial, list[Polynomial]]]:
    """For each access, its stride along an inner loop, and those that it has along the outer."""
    subscripts = Ownership(inner, memory.definitions | ir.definitions(outer.body)).subscripts
    found = []
    for access in ir.accesses(inner.body):
        subscript = subscripts.of(access.address.index)
        across = [stride for i in outer.indices if (stride := subscript.coefficient(i)).terms]
        found.append((subscript.coefficient(inner.indices[0]), across))
    return found


def walks_rows(inner: ir.Forall, outer: ir.Forall, memory: KernelArrays) -> bool:
    """Whether an access is adjacent along an inner loop, and far apart along the outer."""
    return any(
        along.terms and along.is_small and across and not any(each.is_small for each in across)
        for along, across in _strides(inner, outer, memory)
    )


def walks_own_rows(inner: ir.Forall, outer: ir.Forall, memory: KernelArrays) -> bool:
    """Whether, besides, no two iterations of the outer loop have that row in common."""
    return any(
        along.terms
        and along.is_small
        and sum(not each.is_small for each in across) == len(outer.indices)
        for along, across in _strides(inner, outer, memory)
    )


def slides(inner: ir.Forall, outer: ir.Forall, memory: KernelArrays) -> bool:
    """Whether an access is adjacent along both loops, as in a window around each element."""
    return any(
        along.terms and any(each.is_small for each in across)
        for along, across in _strides(inner, outer, memory)
    )


def only_walks_rows(inner: ir.Forall, outer: ir.Forall, memory: KernelArrays) -> bool:
    """As `walks_rows`, and no access is adjacent along the outer or far apart along the inner."""
    return walks_rows(inner, outer, memory) and all(
        along.is_small and not (along.terms and any(each.is_small for each in across))
        for along, across in _strides(inner, outer, memory)
    )


def has_large_stride(inner: ir.Forall, memory: KernelArrays) -> bool:
    """Whether an access moves far from one iteration of a loop to the next, as down a column."""
    subscripts = Ownership(inner, memory.definitions).subscripts
    moving = ForwardSlice(inner.body, inner.indices).values  # Data that picks a row moves far too.
    indices = (subscripts.of(access.address.index) for access in ir.accesses(inner.body))
    strides = (index.coefficient(atom) for index in indices for atom in index.atoms & moving)
    return not all(stride.is_small for stride in strides)


def _with_last_loop(
    loop: ir.Forall, read_outside: Collection[ir.Variable], memory: KernelArrays
) -> tuple[ir.Body, ir.Forall, ir.Forall] | None:
    """The code before, a loop with the index of the one that ends it, and that inner loop."""
    if not loop.body or not (found := as_forall(last := loop.body[-1], loop, memory)):
        return None
    setup, inner = found
    if not ir.scalar_type(inner.indices[0]).is_signed:
        return None
    counter = next(s.variable for s in ir.bodies(last)[0] if isinstance(s, ir.Read))
    start = [s for s in loop.body[:-1] if not (isinstance(s, ir.Write) and s.variable is counter)]
    if counter in read_outside or counter in ir.variables(tuple(start)):
        return None
    if len(start) > _MAX_REPEATED or any(map(dataflow.is_slow, start)):
        return None
    if not (whole := nests.merged(replace(loop, body=(*start, *setup, inner)), memory)):
        return None
    memory.definitions |= ir.definitions((*whole[0], whole[1]))
    return *whole, inner


def with_row_index(
    loop: ir.Forall, read_outside: Collection[ir.Variable], memory: KernelArrays
) -> tuple[ir.Body, ir.Forall] | None:
    """A loop that ends in a walk along a row, with one more index; and the code before it."""
    if not (found := _with_last_loop(loop, read_outside, memory)):
        return None
    before, wide, inner = found
    if further := with_row_index(wide, read_outside, memory):
        return before + further[0], further[1]
    is_better = walks_rows(inner, loop, memory) and is_independent(wide, memory)
    return (before, wide) if is_better else None


def whole_nest(
    loop: ir.Forall, read_outside: Collection[ir.Variable], memory: KernelArrays
) -> tuple[ir.Body, ir.Forall]:
    """The code before a loop, and the loop with the indices of all those that end it."""
    before = ir.Body()
    while True:
        loop = replace(loop, body=eliminate_dead_code(loop.body, dataflow.writes(loop.body)))
        plain = replace(loop, body=_without_copies(loop.body, read_outside))
        if not (found := _with_last_loop(plain, read_outside, memory)):
            return before, loop
        before, loop = before + found[0], found[1]


def _without_copies(body: ir.Body, read_outside: Collection[ir.Variable]) -> ir.Body:
    """A body whose loop updates a variable itself: `b = a; loop(b); a = b` becomes `loop(a)`."""
    match body:
        case (*head, ir.Loop() as loop, ir.Read(last, copy), ir.Write(variable, given)) if (
            given is last and copy not in read_outside and variable not in ir.variables((loop,))
        ):
            uses = [s for s in head if {copy, variable} & set(ir.variables((s,)))]
            match uses:
                case [ir.Read(first, source), ir.Write(target, value)] if (
                    source is variable and target is copy and value is first
                ):
                    rest = (*(s for s in head if s is not uses[0] and s is not uses[1]), loop)
                    if first not in dataflow.free_temps(rest):
                        return Cloner({copy: variable}).body(rest)
    return body
