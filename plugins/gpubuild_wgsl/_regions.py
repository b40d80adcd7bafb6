"""Decides how each piece of a kernel's memory is declared.

WGSL has no pointers to speak of, and an array has one element type, of 32 or 64 bits. So each piece
is an array of such cells, whose type suits the ways in which the kernel uses it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from gpubuild import ir
from gpubuild.transforms.reports import REPORTS
from gpubuild_clike import Predicated, Storage

Kind: TypeAlias = Literal["argument", "tables", "grid", "fixed", "dynamic", "per thread"]


@dataclass(frozen=True, eq=False)
class Region:
    """One array of the shader."""

    cells: ir.Allocation
    kind: Kind
    is_atomic: bool
    is_written: bool
    may_overlap: bool = False
    """Whether it may be in one buffer with another: any argument may, but for the reports."""

    @property
    def cell(self) -> ir.Scalar:
        """The type of its cells."""
        element = self.cells.type.element
        assert isinstance(element, ir.Scalar)
        return element


@dataclass(frozen=True)
class Root:
    """Where an argument or an allocation is."""

    region: Region | None
    """None if the kernel never touches it."""
    start: ir.Value
    """Its first byte in the region."""
    identity: ir.Value
    """A number that two pointers have in common if they are into the same memory."""


def place_roots(
    converged: Predicated, tables: Storage, grid: Storage, overlapping: bool, float_atomics: bool
) -> dict[ir.Value, Root]:
    """Give each pointer argument and allocation its place.

    With `overlapping`, all the arguments' regions are declared alike, so that any two may be one.
    With `float_atomics`, the device can add to an f32 in a buffer.
    """
    kernel = converged.kernel
    arguments = [slot for slot in kernel.slots if isinstance(slot.type, ir.Pointer)]
    kinds: dict[ir.Temp | ir.Allocation, Kind] = dict.fromkeys(arguments, "argument")
    for allocation in ir.allocations(kernel.body):
        if allocation.type.space is ir.Space.GLOBAL:
            kinds[allocation] = "tables" if allocation in tables.offsets else "grid"
        elif allocation.count is None:
            kinds[allocation] = "per thread" if allocation in converged.per_thread else "dynamic"
        else:
            kinds[allocation] = "fixed"
    keys: dict[ir.Value, Hashable] = {
        root: kind if kind in ("tables", "grid", "dynamic") else root
        for root, kind in kinds.items()
    }

    accesses: dict[Hashable, list[ir.Access]] = defaultdict(list)
    reach = ir.pointer_roots(kernel)
    for statement in ir.walk(kernel.body):
        if isinstance(statement, ir.Access):
            for reached in reach[statement.address.base]:
                accesses[keys[reached]].append(statement)
    given = [slot for slot in arguments if slot.name != REPORTS]
    of_arguments = [access for slot in given for access in accesses[slot]]

    regions: dict[Hashable, Region] = {}
    roots: dict[ir.Value, Root] = {}
    identities: dict[Hashable, int] = {}
    for root, kind in kinds.items():
        key = keys[root]
        if accesses[key] and key not in regions:
            uses = of_arguments if overlapping and root in given else accesses[key]
            region = _region(root, kind, uses, float_atomics)
            regions[key] = replace(region, may_overlap=root in given)
        start: ir.Value
        identity: ir.Value
        if isinstance(root, ir.Temp):
            start, identity = (ir.Temp(ir.I32, f"{root.name} {s}") for s in ("start", "buffer"))
        else:
            start = ir.const(ir.I32, (tables.offsets | grid.offsets).get(root, 0))
            identity = ir.const(ir.I32, -identities.setdefault(key, len(identities) + 1))
        roots[root] = Root(regions.get(key), start, identity)
    return roots


def _region(
    root: ir.Temp | ir.Allocation, kind: Kind, accesses: Sequence[ir.Access], float_atomics: bool
) -> Region:
    space = ir.pointer_type(root).space
    types = set(map(ir.accessed_type, accesses))
    indivisible = [a for a in accesses if isinstance(a, ir.Atomic) or a.volatile]
    # A store to part of a cell must not undo another thread's store to the rest of it.
    indivisible += [
        a for a in accesses if isinstance(a, ir.Store) and ir.accessed_type(a).bits < 32
    ]
    if space is ir.Space.LOCAL or kind == "tables":
        indivisible = []
    only = next(iter(types)) if len(types) == 1 else None
    adds = float_atomics and only is ir.F32 and space is ir.Space.GLOBAL
    adds &= all(isinstance(a, ir.Atomic) and a.operation == "add" for a in indivisible)
    if only and only.bits >= 32 and (adds or not (indivisible and only.is_float)):
        cell = only
    else:
        cell = ir.U64 if any(ir.accessed_type(a).bits == 64 for a in indivisible) else ir.U32
    count = None
    if isinstance(root, ir.Allocation) and kind == "fixed":
        count = max(-(-root.size // cell.size), 1)
    name = kind if kind in ("tables", "grid") else root.name
    cells = ir.Allocation(name, ir.Pointer(cell, space), count)
    is_written = kind != "tables" and not all(isinstance(a, ir.Load) for a in accesses)
    return Region(cells, kind, bool(indivisible), is_written or bool(indivisible))
