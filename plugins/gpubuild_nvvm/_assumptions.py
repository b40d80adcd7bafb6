"""Finds which facts about a launch's arguments would make a kernel faster."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from gpubuild import ir

from ._cloning import Access, accesses, is_global
from ._indices import WIDEST, Indices

_MOST_CANDIDATES = 16


def arrays_apart(kernel: ir.Kernel) -> list[ir.Parameter]:
    """The arrays that should not overlap, if a load from one may follow a store to another.

    A bare pointer has no length that a launch could check, and code that is volatile or has fences
    expects memory to change under it.
    """
    roots = ir.pointer_roots(kernel)
    used = {root for access in accesses(*kernel.body) for root in roots[access.address.base]}
    parameters = [p for p in kernel.parameters if p.kind != "value" and p.slots[0] in used]
    if any(p.kind == "pointer" for p in parameters) or orders_memory(kernel):
        return []
    arguments, stored = set(kernel.slots), set()
    for access in _in_any_order(kernel.body):
        own = arguments.intersection(roots[access.address.base])
        if not isinstance(access, ir.Load):
            stored |= own
        elif own and stored - own:
            return parameters
    return []


def orders_memory(kernel: ir.Kernel) -> bool:
    """Whether it has a volatile access or a fence."""
    return any(
        ir.OPERATIONS[s.operation].effect is ir.Effect.FENCE
        if isinstance(s, ir.Apply)
        else getattr(s, "volatile", False)
        for s in ir.walk(kernel.body)
    )


def _in_any_order(body: ir.Body) -> Iterator[Access]:
    """The accesses, so that each comes at least once after all that may run before it."""
    for statement in body:
        if isinstance(statement, ir.Loop):
            yield from 2 * list(accesses(statement))
        elif isinstance(statement, Access):
            yield statement
        else:
            for inner in ir.bodies(statement):
                yield from _in_any_order(inner)


def useful_multiples(kernel: ir.Kernel, with_sizes: bool) -> dict[ir.Value, int]:
    """The least alignments of addresses, and divisors of sizes, that give the widest accesses."""
    runs = _runs(kernel)
    if not runs:
        return {}
    bases = {address.base for address, _ in runs}
    multiples: dict[ir.Value, int] = {slot: WIDEST for slot in kernel.slots if slot in bases}
    if with_sizes:
        sizes = [slot for slot in kernel.slots if slot.type in (ir.I32, ir.I64, ir.U32, ir.U64)]
        multiples |= dict.fromkeys(sizes[:_MOST_CANDIDATES], 4)

    def width(assumed: Mapping[ir.Value, int]) -> int:
        indices = Indices(kernel, assumed)
        return sum(min(indices.alignment(address), length) for address, length in runs)

    best = width(multiples)
    for slot in list(multiples):
        for smaller in (1, 2) if isinstance(slot.type, ir.Scalar) else (1,):
            if width(multiples | {slot: smaller}) == best:
                multiples[slot] = smaller
                break
    return {slot: multiple for slot, multiple in multiples.items() if multiple > 1}


def _runs(kernel: ir.Kernel) -> list[tuple[ir.Address, int]]:
    """Each global access that others follow on from in memory, with the bytes that they cover."""
    indices = Indices(kernel, {})
    groups: defaultdict[Any, dict[int, tuple[ir.Address, int]]] = defaultdict(dict)
    bodies = [kernel.body, *(body for s in ir.walk(kernel.body) for body in ir.bodies(s))]
    for number, body in enumerate(bodies):
        for access in body:
            if isinstance(access, ir.Load | ir.Store) and is_global(access):
                address, (terms, constant) = access.address, indices.sum(access.address.index)
                value = access.result if isinstance(access, ir.Load) else access.value
                start = constant * ir.pointer_type(address.base).element.size + address.offset
                group = groups[number, type(access), address.base, terms]
                group[start] = address, ir.scalar_type(value).size
    runs = []
    for group in groups.values():
        for start, (address, size) in group.items():
            length = size
            while length < WIDEST and all(start + k in group for k in range(0, 2 * length, size)):
                length *= 2
            if length > size:
                runs.append((address, length))
    return runs
