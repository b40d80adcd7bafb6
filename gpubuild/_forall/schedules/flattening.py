"""Gives a loop fewer indices, where neighbouring ones walk through its arrays as one would.

In `t += x[b, i, j]` the address moves by 1 along `j` and by a row along `i`. If the loop covers
whole rows, `j` can simply count on through all of them, with `i` at 0.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from gpubuild import ir
from gpubuild.analysis.affine import Polynomial, Subscripts
from gpubuild.transforms.cloning import drop_no_wrap, substitute

from ..arrays import KernelArrays
from .arithmetic import unravel

_ADDRESSING = {"add", "sub", "mul", "flat_index", "convert"}


@dataclass(frozen=True)
class Flattened:
    """A loop that stands for one of under 2**31 iterations, if the pairs are equal."""

    nest: ir.Forall
    setup: ir.Body = ()
    """It computes the new extents."""
    equal: tuple[tuple[ir.Value, ir.Value], ...] = ()


def fused(
    loop: ir.Forall, outer: Mapping[ir.Value, ir.Statement], memory: KernelArrays
) -> Flattened:
    """The loop with one index for each run of those that walk as one."""
    found, lengths = Flattened(loop), {n for shape in memory.shapes.values() for n in shape}
    for axis in reversed(range(len(loop.indices) - 1)):
        known = {**outer, **ir.definitions(found.setup)}
        found = _with_pair_fused(found, axis, known, lengths) or found
    return found


def _with_pair_fused(
    given: Flattened, axis: int, outer: Mapping[ir.Value, ir.Statement], lengths: set[ir.Value]
) -> Flattened | None:
    loop, inner = given.nest, ir.definitions(given.nest.body)
    (slow, fast), (rows, width) = loop.indices[axis : axis + 2], loop.extents[axis : axis + 2]
    if slow.type is not fast.type or (moving := _only_addresses(loop.body, {slow, fast})) is None:
        return None
    equal = dict(given.equal)
    for access in ir.accesses(loop.body):
        subscripts = Subscripts({**outer, **inner}, widening=True, equal=equal)
        index = subscripts.of(access.address.index)
        row, step = index.coefficient(slow), index.coefficient(fast)
        if not moving.isdisjoint((index - row * Polynomial.of(slow)).atoms - {fast}) or (
            moving & step.atoms
        ):
            return None
        if row != step * subscripts.of(width):
            # If the loop covers one array's rows, another's are likely to be as long.
            length = next((v for v in row.atoms if row == step * Polynomial.of(v)), None)
            if length is None or not {length, width} <= lengths:
                return None
            equal[length] = width

    def change(statement: ir.Statement) -> ir.Body:
        """A column may now be past its row's end."""
        if not (ir.result(statement) in moving and _is(statement, "flat_index")):
            return (statement,)
        parts = drop_no_wrap(statement)
        return tuple(
            replace(s, operation=f"{s.operation}_nowrap") for s in parts if isinstance(s, ir.Apply)
        )

    b = ir.Builder(loop.location)
    nest = replace(
        loop,
        indices=(*loop.indices[:axis], *loop.indices[axis + 1 :]),
        extents=(*loop.extents[:axis], b.apply("mul", rows, width), *loop.extents[axis + 2 :]),
        body=substitute(ir.rewrite(loop.body, change), {slow: ir.const(ir.scalar_type(slow), 0)}),
    )
    return Flattened(nest, given.setup + b.finish(), tuple(equal.items()))


def _is(statement: ir.Statement, *operations: str) -> bool:
    return (
        isinstance(statement, ir.Apply)
        and statement.operation.removesuffix("_nowrap") in operations
    )


def _only_addresses(body: ir.Body, indices: set[ir.Value]) -> set[ir.Value] | None:
    """Some indices and what is computed from them, if all that serves only to find elements."""
    moving = set(indices)
    for statement in ir.walk(body):
        operands = [*ir.operands(statement)]
        if isinstance(statement, ir.Access):
            del operands[1]
        if moving.isdisjoint(operands):
            continue
        temp = ir.result(statement)
        if not (temp and temp.type in (ir.I32, ir.I64) and _is(statement, *_ADDRESSING)):
            return None
        moving.add(temp)
    return moving


def with_three_indices(loop: ir.Forall, kept: Collection[int]) -> Flattened:
    """A loop that has two of the indices, and before them one that gives the rest by division."""
    pairs = list(zip(loop.indices, loop.extents, strict=True))
    indices, extents = zip(*(each for k, each in enumerate(pairs) if k not in kept), strict=True)
    setup, start = ir.Builder(loop.location), ir.Builder(loop.location)
    counts = [setup.apply("max", setup.convert(extent, ir.I32), 1) for extent in extents]
    total = functools.reduce(lambda p, q: setup.apply("mul", p, q), counts)
    number = ir.Temp(ir.I32, "plane")
    places = zip(indices[::-1], unravel(start, number, counts[::-1], setup), strict=True)
    found = {index: start.convert(place, ir.scalar_type(index)) for index, place in places}
    indices, extents = zip((number, total), *(pairs[k] for k in sorted(kept)), strict=True)
    body = start.finish() + substitute(loop.body, found)
    return Flattened(replace(loop, indices=indices, extents=extents, body=body), setup.finish())


def linearised(given: Flattened) -> Flattened:
    """A loop with one index, from which each iteration finds the others by division."""
    loop = given.nest
    if len(loop.indices) == 1:
        return given
    setup, start = ir.Builder(loop.location), ir.Builder(loop.location)
    total: ir.Value = ir.const(ir.I32, 1)
    for extent in loop.extents:
        total = setup.apply("mul", total, setup.convert(extent, ir.I32))
    number = ir.Temp(ir.I32, "element")
    indices = zip(loop.indices[::-1], unravel(start, number, loop.extents[::-1]), strict=True)
    body = start.finish() + substitute(loop.body, dict(indices))
    nest = replace(loop, indices=(number,), extents=(total,), body=body)
    return Flattened(nest, given.setup + setup.finish(), given.equal)
