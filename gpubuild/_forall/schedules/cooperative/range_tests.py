"""Tests a row's ends once, in place of each index between them.

    for k in range(n):                  leaves = n > 0 and (lo < 0 or lo + n > len(x))
        j = wrap(lo + k)         =>     for k in range(n):
        check j < len(x)                    ... x[lo + k]
        ... x[j]

A row that `leaves` its array must run the loop as it was.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.loops import counted_loop
from gpubuild.transforms.cloning import clone, substitute
from gpubuild.transforms.dead_code import eliminate_dead_code
from gpubuild.transforms.loops.sequential import ordinary

from ...arrays import KernelArrays, unwrapped
from ...dependence.inner_loops import as_forall
from ...nests import with_signed_indices


def _leaves(
    b: ir.Builder, start: ir.Value, count: ir.Value, lengths: Sequence[ir.Value]
) -> ir.Value:
    is_narrow = all(ir.scalar_type(value).bits == 32 for value in (start, count, *lengths))
    scalar, unsigned = (ir.I32, ir.U32) if is_narrow else (ir.I64, ir.U64)
    # No index may wrap on the way, and a count of 32 bits must also fit a signed counter.
    end: ir.Value = ir.const(scalar, ir.scalar_type(start).maximum)
    end = b.apply("min", end, ir.I32.maximum) if count.type is ir.U32 else end
    for length in lengths:
        end = b.apply("min", end, b.convert(length, scalar))
    # As an unsigned number, a negative start is past every end.
    first, end = (
        b.convert(n, unsigned) for n in (b.convert(start, scalar), b.apply("max", end, 0))
    )
    is_longer = b.apply("gt", b.convert(count, unsigned), b.apply("sub", end, first))
    return b.apply("or", b.apply("gt", first, end), is_longer)


def with_range_test(
    b: ir.Builder, loop: ir.Forall, outer: Mapping[ir.Value, ir.Statement], marks_sums: bool = False
) -> tuple[ir.Forall, ir.Value]:
    """The loop without such checks, and whether any of them would fail or count from the end.

    With `marks_sums` its indices get the no-wrap flag, so none past its end may be computed.
    """
    inner, (index,), (extent,) = ir.definitions(loop.body), loop.indices, loop.extents
    made = {**outer, **inner}

    def source(value: ir.Value) -> ir.Value:
        """What a value is a conversion of, unless that cuts it short."""
        match made.get(value):
            case ir.Apply(_, "convert", (ir.Temp(ir.Scalar(is_integer=True) as given) as temp,)):
                return source(temp) if given.bits <= ir.scalar_type(value).bits else value
        return value

    def start_of(position: ir.Value) -> ir.Value | None:
        match made.get(source(position)):
            case ir.Apply(ir.Temp(ir.I32 | ir.I64), "add" | "add_nowrap", (start, step)):
                return start if source(step) is index and start not in inner else None
        return None

    lengths: dict[ir.Value, list[ir.Value]] = {}
    proved, plain = set[int](), dict[ir.Value, ir.Value]()
    for check in loop.body:
        match made.get(check.condition) if isinstance(check, ir.Check) else None:
            case ir.Apply(_, "lt", (ir.Temp(ir.U32 | ir.U64) as place, limit)):
                wrapped, length = source(place), source(limit)
                position = unwrapped(wrapped, made) or wrapped
                if length in inner or length.type not in (ir.I32, ir.I64):
                    continue
                if not (start := start_of(position)):
                    continue
                lengths.setdefault(start, []).append(length)
                proved.add(id(check))
                plain[wrapped] = position
    if not proved or extent.type not in (ir.I32, ir.U32, ir.I64):
        return loop, ir.FALSE
    leaves: ir.Value = ir.FALSE
    for start, ends in lengths.items():
        leaves = b.apply("or", leaves, _leaves(b, start, extent, ends))
    sums = {source(position) for position in plain.values()} if marks_sums else set()
    kept = (
        replace(s, operation="add_nowrap") if isinstance(s, ir.Apply) and s.result in sums else s
        for s in loop.body
        if id(s) not in proved
    )
    body = substitute(tuple(kept), plain)
    body = eliminate_dead_code(body, dataflow.writes(body))
    return replace(loop, body=body), b.apply("and", leaves, b.apply("gt", extent, 0))


def with_range_tests(nest: ir.Forall, memory: KernelArrays) -> ir.Forall:
    """A parallel loop in which each row chooses between its inner loop and such a copy."""
    outer = memory.definitions | ir.definitions(nest.body)

    def versions(loop: ir.Statement) -> ir.Body:
        if not ((counted := counted_loop(loop)) and (found := as_forall(loop, nest, memory))):
            return (loop,)
        b = ir.Builder(loop.location)
        b.emit(*clone(found[0], copies := dict[ir.Value, ir.Value]()))
        (inner,) = clone(found[1:], copies)
        assert isinstance(inner, ir.Forall)
        known = outer | ir.definitions(b.finish())
        plain, leaves = with_range_test(b, inner, known, marks_sums=True)
        if leaves == ir.FALSE:
            return (loop,)
        with b.when(leaves):
            b.emit(loop)
        with b.otherwise():
            fitting, signed = with_signed_indices(plain)
            b.emit(*fitting, *ordinary(signed))
            b.write(counted.variable, b.apply("max", counted.bound, b.read(counted.variable)))
        return b.finish()

    return replace(nest, body=tuple(made for each in nest.body for made in versions(each)))
