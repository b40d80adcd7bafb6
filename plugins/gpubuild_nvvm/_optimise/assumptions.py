"""Finds which facts about a launch's arguments would make a kernel faster."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any

from gpubuild import ir
from gpubuild.analysis.affine import Subscripts
from gpubuild.analysis.alias import changes, is_global
from gpubuild.analysis.alignment import WIDEST, Alignments

from .unroll import Unrolled

_MAX_CANDIDATES = 16


class Stride(IntEnum):
    """What a loop steps by: a constant, or the threads along x in the grid or in a block."""

    CONSTANT = 0
    GRID = 1
    BLOCK = 2


def arrays_apart(kernel: ir.Kernel) -> list[ir.Parameter]:
    """The arrays that should not overlap, if a load from one may follow a store to another.

    Code that is volatile or has fences expects memory to change under it.
    """
    roots = ir.pointer_roots(kernel)
    used = {root for access in ir.accesses(kernel.body) for root in roots[access.address.base]}
    parameters = [p for p in kernel.parameters if p.kind != "value" and p.slots[0] in used]
    if orders_memory(kernel):
        return []
    arguments, found = set(kernel.slots), False

    def visit(body: ir.Body, stored: frozenset[ir.Value]) -> frozenset[ir.Value]:
        nonlocal found
        for statement in body:
            if isinstance(statement, ir.Load):
                own = arguments.intersection(roots[statement.address.base])
                found |= bool(own and stored - own)
            elif isinstance(statement, ir.Store | ir.Atomic):
                stored |= arguments.intersection(roots[statement.address.base])
            elif isinstance(statement, ir.Loop):
                writes = changes((statement,))
                stored |= arguments & {root for a in writes for root in roots[a.address.base]}
            stored = stored.union(*(visit(inner, stored) for inner in ir.bodies(statement)))
        return stored

    visit(kernel.body, frozenset())
    return parameters if found else []


def orders_memory(kernel: ir.Kernel) -> bool:
    """Whether it has a volatile access or a fence."""
    return any(
        ir.OPERATIONS[s.operation].effect is ir.Effect.FENCE
        if isinstance(s, ir.Apply)
        else getattr(s, "volatile", False)
        for s in ir.walk(kernel.body)
    )


class Counts:
    """What the limits and steps of a kernel's loops come from."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._slots, self._made = kernel.slots, ir.definitions(kernel.body)

    def _origin(self, value: ir.Value) -> ir.Value:
        match self._made.get(value):
            case ir.Apply(_, "convert", (inner,)) | ir.Apply(_, "max", (inner, ir.Const())):
                return self._origin(inner)
        return value

    def _operation(self, value: ir.Value) -> str:
        return getattr(self._made.get(self._origin(value)), "operation", "")

    def slot(self, limit: ir.Value) -> int | None:
        """The argument that it is."""
        origin = self._origin(limit)
        return self._slots.index(origin) if origin in self._slots else None

    def stride(self, step: ir.Value) -> Stride | None:
        if isinstance(step, ir.Const):
            return Stride.CONSTANT
        match self._made.get(self._origin(step)):
            case ir.Apply(_, "block_dim.x"):
                return Stride.BLOCK
            case ir.Apply(_, "mul" | "mul_nowrap", factors):
                names = set(map(self._operation, factors))
                if "grid_dim.x" in names and (
                    "block_dim.x" in names or any(isinstance(f, ir.Const) for f in factors)
                ):
                    return Stride.GRID
        return None


def least_lengths(kernel: ir.Kernel, loops: Iterable[Unrolled]) -> list[list[int]]:
    """For each unrolled loop: an argument, the least value at which the loop runs, and a `Stride`.

    If any loop's length is not so plain, the list is empty.
    """
    counts = Counts(kernel)
    lengths: dict[tuple[int, int], int] = {}
    for loop in loops:
        for limit, step in loop.counters:
            slot, stride = counts.slot(limit), counts.stride(step)
            if slot is not None and stride is not None:
                least = loop.copies * (int(step.value) if isinstance(step, ir.Const) else 1)
                key = slot, int(stride)
                lengths[key] = min(least, lengths.get(key, least))
                break
        else:
            return []
    return [[slot, least, stride] for (slot, stride), least in lengths.items()]


def useful_multiples(kernel: ir.Kernel, with_sizes: bool) -> dict[ir.Value, int]:
    """The least alignments of addresses, and divisors of sizes, that give the widest accesses."""
    runs = _runs(kernel)
    if not runs:
        return {}
    bases = {address.base for address, _ in runs}
    multiples: dict[ir.Value, int] = {slot: WIDEST for slot in kernel.slots if slot in bases}
    if with_sizes:
        sizes = [slot for slot in kernel.slots if slot.type in (ir.I32, ir.I64, ir.U32, ir.U64)]
        multiples |= dict.fromkeys(sizes[:_MAX_CANDIDATES], 4)

    def width(assumed: Mapping[ir.Value, int]) -> int:
        alignments = Alignments(kernel, assumed)
        return sum(min(alignments.of_address(address), length) for address, length in runs)

    best = width(multiples)
    for slot in list(multiples):
        for smaller in (1, 2) if isinstance(slot.type, ir.Scalar) else (1,):
            if width(multiples | {slot: smaller}) == best:
                multiples[slot] = smaller
                break
    return {slot: multiple for slot, multiple in multiples.items() if multiple > 1}


def _runs(kernel: ir.Kernel) -> list[tuple[ir.Address, int]]:
    """Each global access that others follow on from in memory, with the bytes that they cover."""
    subscripts = Subscripts(ir.definitions(kernel.body))
    groups: defaultdict[Any, dict[int, tuple[ir.Address, int]]] = defaultdict(dict)
    bodies = [kernel.body, *(body for s in ir.walk(kernel.body) for body in ir.bodies(s))]
    for number, body in enumerate(bodies):
        for access in body:
            if isinstance(access, ir.Load | ir.Store) and is_global(access):
                address, index = access.address, subscripts.of(access.address.index)
                start = index.constant * ir.pointer_type(address.base).element.size + address.offset
                group = groups[number, type(access), address.base, index.variable_part]
                group[start] = address, ir.accessed_type(access).size
    runs = []
    for group in groups.values():
        for start, (address, size) in group.items():
            length = size
            while length < WIDEST and all(start + k in group for k in range(0, 2 * length, size)):
                length *= 2
            if length > size:
                runs.append((address, length))
    return runs
