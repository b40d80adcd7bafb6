"""Prepares a kernel for devices on which every thread of a block must reach every barrier."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from gpubuild import ir
from gpubuild.analysis.control_flow import collective_effects, has_effect
from gpubuild.transforms import simplify
from gpubuild.transforms.pipeline import traced
from gpubuild.transforms.predication import predicate

from ._collectives import MemoryCollectives, SubgroupCollectives, thread_number


@dataclass(frozen=True)
class Predicated:
    """A kernel with no `block_sum` or `lane`, whose collective operations all threads reach."""

    kernel: ir.Kernel
    per_thread: frozenset[ir.Allocation]
    """New shared arrays, which have no `count` but need an element for each thread of the block."""


def gains_from_subgroups(kernel: ir.Kernel) -> bool:
    """Whether it has a warp operation that passes values."""
    return any(ir.result(s) and has_effect(s, ir.Effect.WARP) for s in ir.walk(kernel.body))


def predicated(kernel: ir.Kernel, subgroups: bool = False) -> Predicated:
    """The same kernel, in which the only collective operations are barriers of the whole block.

    With `subgroups` there are also `ballot`, and `shuffle` of a u32 from a lane that exists.
    """
    lowered = replace(kernel, body=ir.rewrite(kernel.body, _without_lane))
    collectives = [
        s for s in ir.walk(lowered.body) if isinstance(s, ir.Apply) and collective_effects(s)
    ]
    if not collectives:
        return Predicated(simplify(lowered), frozenset())
    widest = max(ir.scalar_type(t).bits if (t := ir.result(s)) else 32 for s in collectives)
    kind = SubgroupCollectives if subgroups else MemoryCollectives
    target = kind(ir.Builder(kernel.location), widest)
    racing = dict.fromkeys(_racing_loads(lowered), ir.VARYING)
    lowered = traced("predication", predicate(lowered, target, racing))
    return Predicated(lowered, target.per_thread & set(ir.allocations(lowered.body)))


def _without_lane(statement: ir.Statement) -> ir.Body:
    if not isinstance(statement, ir.Apply) or statement.operation != "lane":
        return (statement,)
    b = ir.Builder(statement.location)
    operands = thread_number(b), ir.const(ir.I32, ir.WARP_SIZE - 1)
    return (*b.finish(), replace(statement, operation="and", operands=operands))


def _racing_loads(kernel: ir.Kernel) -> Iterator[ir.Temp]:
    """Loads that may give each warp another value, even from one address."""
    roots, statements = ir.pointer_roots(kernel), list(ir.walk(kernel.body))
    updated = {r for s in statements if isinstance(s, ir.Atomic) for r in roots[s.address.base]}
    for statement in statements:
        if isinstance(statement, ir.Load) and (
            statement.volatile or not updated.isdisjoint(roots[statement.address.base])
        ):
            yield statement.result
