"""Finds the inner loops whose iterations are proved independent, so that threads can share them.

That matters where each iteration walks a row of its own. Neighbouring threads would be a row apart,
whereas along the inner loop they are adjacent.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.affine import Polynomial
from gpubuild.analysis.alias import changes
from gpubuild.analysis.loops import CountedLoop, counted_loop
from gpubuild.analysis.slices import ForwardSlice
from gpubuild.transforms.cloning import substitute
from gpubuild.transforms.licm import with_reads_first

from .. import nests
from ..arrays import KernelArrays, is_blind, is_owned, is_private
from ..ownership import Ownership

_MAX_REPEATED = 24
"""The most statements before an inner loop that each of its iterations may repeat."""


def _start(counting: CountedLoop, body: ir.Body, value: ir.Value | None) -> ir.Value | None:
    """What a loop's variable holds as the loop starts, if that is plain. It holds `value` now."""
    for statement in body:
        if statement is counting.loop:
            return value
        if isinstance(statement, ir.Write) and statement.variable is counting.variable:
            value = statement.value
        for inner in ir.bodies(statement):
            if any(s is counting.loop for s in ir.walk(inner)):
                return _start(counting, inner, None if isinstance(statement, ir.Loop) else value)
        if any(counting.variable in dataflow.writes(inner) for inner in ir.bodies(statement)):
            value = None
    return None


def as_forall(
    loop: ir.Statement, outer: ir.Forall, memory: KernelArrays
) -> tuple[ir.Body, ir.Forall] | None:
    """A long loop that counts up from a constant, as the code for its extent and a `Forall`."""
    counting = counted_loop(loop)
    if not (counting and (step := counting.step)):
        return None
    start, bound = _start(counting, outer.body, None), counting.bound
    if (
        not isinstance(start, ir.Const)
        or start.value < 0
        or (start.value and not start.type.is_signed)
        or (isinstance(bound, ir.Const) and bound.value < ir.WARP_SIZE)
    ):
        return None
    varying = ForwardSlice(counting.header, [counting.counter]).values
    setup, inside = ir.Builder(loop.location), ir.Builder(loop.location)
    setup.emit(*(s for s in counting.header if ir.result(s) not in varying))
    if start.value:
        bound = setup.apply("sub_nowrap", setup.apply("max", bound, start), start)
    index = ir.Temp(counting.counter.type, counting.counter.name)
    counter = inside.apply("add_nowrap", index, start)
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


def is_independent(loop: ir.Forall, memory: KernelArrays) -> bool:
    """Whether it is proved that no iteration's accesses depend on another's."""
    owners, touching = Ownership(loop, memory.definitions), ir.accesses(loop.body)
    return (
        not (ir.is_ordered(loop.body) or dataflow.holds(loop.body, ir.Print))
        and not any(map(is_private, touching))
        and memory.allows_overlaps(loop)
        and all(
            is_owned(change, touching, owners, memory)
            or (isinstance(change, ir.Atomic) and is_blind(change, loop.body, memory))
            for change in changes(loop.body)
        )
    )


def walks_rows(inner: ir.Forall, outer: ir.Forall, memory: KernelArrays) -> bool:
    """Whether an access is adjacent along an inner loop, and far apart along the outer."""
    subscripts = Ownership(inner, memory.definitions | ir.definitions(outer.body)).subscripts
    for access in ir.accesses(inner.body):
        subscript = subscripts.of(access.address.index)
        strides = [subscript.coefficient(index) for index in outer.indices]
        if (
            subscript.coefficient(inner.indices[0]) == Polynomial.of(1)
            and any(stride.terms for stride in strides)
            and not any(stride.terms and stride.is_small for stride in strides)
        ):
            return True
    return False


def has_large_stride(inner: ir.Forall, memory: KernelArrays) -> bool:
    """Whether an access moves far from one iteration of a loop to the next, as down a column."""
    subscripts, (index,) = Ownership(inner, memory.definitions).subscripts, inner.indices
    strides = (subscripts.of(a.address.index).coefficient(index) for a in ir.accesses(inner.body))
    return not all(stride.is_small for stride in strides)


def with_row_index(
    loop: ir.Forall, read_outside: Collection[ir.Variable], memory: KernelArrays
) -> tuple[ir.Body, ir.Forall] | None:
    """A loop that ends in a walk along a row, with one more index; and the code before it."""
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
    before, wide = whole
    memory.definitions |= ir.definitions((*before, wide))
    if further := with_row_index(wide, read_outside, memory):
        return before + further[0], further[1]
    return whole if walks_rows(inner, loop, memory) and is_independent(wide, memory) else None
