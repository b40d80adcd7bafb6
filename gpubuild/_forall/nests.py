"""Changes the shape of a nest of loops: which are one parallel loop, and which run in order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.alias import changes
from gpubuild.analysis.slices import ForwardSlice, backward_slice
from gpubuild.transforms.cloning import clone, drop_no_wrap, substitute
from gpubuild.transforms.loops.sequential import in_order, iteration

from .arrays import KernelArrays

_MAX_INDICES = 3


def with_few_indices(loop: ir.Forall) -> ir.Forall:
    """A loop whose indices past those that a grid has belong to an inner loop."""
    if len(loop.indices) <= _MAX_INDICES:
        return loop
    first, rest = slice(_MAX_INDICES), slice(_MAX_INDICES, None)
    body = iteration(loop)
    inner = ir.Forall(ir.Label(), loop.indices[rest], loop.extents[rest], body, loop.location)
    return replace(loop, indices=loop.indices[first], extents=loop.extents[first], body=(inner,))


def merged(
    loop: ir.Forall, memory: KernelArrays, most: float = _MAX_INDICES
) -> tuple[ir.Body, ir.Forall] | None:
    """A loop that ends in another, as one loop and the code that must then come before it.

    Each of its iterations repeats what came before the inner loop.
    """
    if not loop.body or not isinstance(inner := loop.body[-1], ir.Forall):
        return None
    setup, written, changed = loop.body[:-1], dataflow.writes(loop.body), changes(loop.body)

    def can_repeat(statement: ir.Statement) -> bool:
        if isinstance(statement, ir.Load):
            return not (statement.volatile or any(memory.may_alias(statement, w) for w in changed))
        if isinstance(statement, ir.Read):
            return statement.variable not in written
        return ir.is_pure(statement)

    # A load stays inside, since its element need not exist if the loop never runs.
    loaded = [s.result for s in setup if isinstance(s, ir.Load)]
    varying = ForwardSlice(setup, [*loop.indices, *loaded]).values
    if (
        len(loop.indices + inner.indices) > most
        or not all(map(can_repeat, setup))
        or not varying.isdisjoint(inner.extents)
    ):
        return None
    before = tuple(s for s in setup if ir.result(s) not in varying)
    body = (*(s for s in setup if ir.result(s) in varying), *iteration(inner))
    if ir.escapes(body):
        return None
    indices, extents = loop.indices + inner.indices, loop.extents + inner.extents
    independent = loop.independent and inner.independent
    whole = replace(loop, indices=indices, extents=extents, body=body, independent=independent)
    further, whole = merged(whole, memory, most) or ((), whole)
    return before + further, whole


def folded(loop: ir.Forall, axis: int) -> ir.Forall:
    """A loop of the other indices, whose every iteration runs through this one in order."""
    one = slice(axis, axis + 1)
    inner = ir.Forall(ir.Label(), loop.indices[one], loop.extents[one], loop.body, loop.location)
    return replace(
        loop,
        indices=loop.indices[:axis] + loop.indices[axis + 1 :],
        extents=loop.extents[:axis] + loop.extents[axis + 1 :],
        body=in_order((inner,)),
    )


def capped_product(builder: ir.Builder, counts: Sequence[ir.Value]) -> ir.Value:
    """An I64 that is the product, or else is large; it is 0 if any count is not positive."""
    total: ir.Value = ir.const(ir.I64, 1)
    for count in counts:
        kept = builder.apply("min", builder.apply("max", count, 0), 1 << 20)
        total = builder.apply("mul", total, builder.convert(kept, ir.I64))
    return total


def with_signed_indices(loop: ir.Forall) -> tuple[ir.Body, ir.Forall]:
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
    for old in filter(unsigned.__contains__, dataflow.free_temps(body)):
        same[old] = start.convert(unsigned[old], ir.U32)
    body = start.finish() + substitute(body, same)
    return before.finish(), replace(loop, indices=tuple(indices), extents=tuple(extents), body=body)


def before_loop(builder: ir.Builder, loop: ir.Forall, value: ir.Value) -> ir.Value:
    """A value that is the same in all iterations, computed ahead of them."""
    wanted = backward_slice(loop.body, [value])
    steps = tuple(s for s in ir.walk(loop.body) if ir.result(s) in wanted)
    copies: dict[ir.Value, ir.Value] = {}
    builder.emit(*clone(ir.rewrite(steps, drop_no_wrap), copies))
    return copies.get(value, value)


def fresh(loop: ir.Forall) -> ir.Forall:
    """A copy with its own label and temps."""
    (copy,) = clone((loop,), {})
    assert isinstance(copy, ir.Forall)
    return copy
