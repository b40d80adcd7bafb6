"""Which memory a kernel's pointers reach, and how its shared memory is laid out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from gpubuild_runtime._format.datatypes import align

from . import _nodes as n
from ._traversal import allocations, walk


def reservations(body: n.Body) -> dict[n.Value, n.Value]:
    """The result of each `reserve`, with its count."""
    applied = (statement for statement in walk(body) if isinstance(statement, n.Apply))
    return {s.result: s.operands[0] for s in applied if s.operation == "reserve" and s.result}


def pointer_roots(kernel: n.Kernel) -> Mapping[n.Value | n.Variable, tuple[n.Value, ...]]:
    """For each pointer, the parameters' slots, allocations and reservations it may point into.

    A pointer that is never set has none.
    """
    flows: dict[n.Value | n.Variable, list[n.Value | n.Variable]] = defaultdict(list)
    for statement in walk(kernel.body):
        match statement:
            case n.Apply(n.Temp(n.Pointer()) as temp, _, values):
                for value in values:
                    flows[value].append(temp)
            case n.Read(n.Temp(n.Pointer()) as temp, variable):
                flows[variable].append(temp)
            case n.Write(n.Variable(n.Pointer()) as variable, value):
                flows[value].append(variable)
    roots: dict[n.Value | n.Variable, tuple[n.Value, ...]] = defaultdict(tuple)
    slots: list[n.Value] = [slot for slot in kernel.slots if isinstance(slot.type, n.Pointer)]
    slots += (*allocations(kernel.body), *reservations(kernel.body))
    for root in slots:
        pending: list[n.Value | n.Variable] = [root]
        while pending:
            if root not in roots[pointer := pending.pop()]:
                roots[pointer] += (root,)
                pending += flows[pointer]
    return roots


def written_parameters(kernel: n.Kernel) -> frozenset[str]:
    """The names of the parameters whose memory the kernel may write."""
    roots = pointer_roots(kernel)
    written = {
        root
        for statement in walk(kernel.body)
        if isinstance(statement, n.Store | n.Atomic)
        for root in roots[statement.address.base]
    }
    return frozenset(p.name for p in kernel.parameters if not written.isdisjoint(p.slots))


@dataclass(frozen=True)
class SharedLayout:
    """A block's shared memory as one range of bytes."""

    offsets: Mapping[n.Allocation, int]
    static_bytes: int
    """The size of the fixed part. The part that the launch sizes comes after it."""
    dynamic: bool


def shared_layout(kernel: n.Kernel) -> SharedLayout:
    """Place each shared allocation. The dynamic part is aligned to 16 bytes."""
    shared = [a for a in allocations(kernel.body) if a.type.space is n.Space.SHARED]
    offsets, end = {}, 0
    for allocation in shared:
        if allocation.count is not None:
            alignment = max(allocation.alignment, allocation.type.element.alignment)
            offsets[allocation] = align(end, alignment)
            end = offsets[allocation] + allocation.size
    dynamic = [allocation for allocation in shared if allocation.count is None]
    if dynamic:
        end = align(end, 16)
    return SharedLayout(offsets | dict.fromkeys(dynamic, end), end, bool(dynamic))
