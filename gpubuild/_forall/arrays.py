"""What a kernel with parallel loops may assume of its arrays, since its launch checks them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from gpubuild import ir
from gpubuild.analysis.alias import Aliases, changes

from .ownership import Ownership


class KernelArrays(Aliases):
    """What is known of a kernel's arrays, given that the launch checks how they overlap."""

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel)
        self._unchecked = {p.slots[0] for p in kernel.parameters if p.kind == "pointer"}
        written = ir.written_parameters(kernel)
        arrays = [(k, p) for k, p in enumerate(kernel.parameters) if p.kind == "array"]
        self.shapes: dict[ir.Value, tuple[ir.Value, ...]] = {
            p.slots[0]: p.slots[1:] for _, p in arrays
        }
        pairs = [
            (j, k, a.slots[0], b.slots[0])
            for (j, a), (k, b) in itertools.combinations(arrays, 2)
            if {a.name, b.name} & written and self._may_be_same(kernel.body, a, b)
        ]
        self.same = [[j, k] for j, k, _, _ in pairs]
        """The pairs of parameters, one of them written, that may be given the same view."""
        self._pairs = [(kernel.parameters[j], kernel.parameters[k]) for j, k in self.same]
        self._twins = {frozenset(pair[2:]) for pair in pairs}

    def may_overlap(self, a: ir.Value, b: ir.Value) -> bool:
        return {a, b} in self._twins or not self._unchecked.isdisjoint((a, b))

    def _may_be_same(self, body: ir.Body, a: ir.Parameter, b: ir.Parameter) -> bool:
        if a.type != b.type or len(a.slots) != len(b.slots):
            return False
        bases = {a.slots[0], b.slots[0]}
        for loop in ir.walk(body):
            if not isinstance(loop, ir.Forall):
                continue
            touching = [
                s for s in ir.accesses(loop.body) if bases & set(self.roots(s.address.base))
            ]
            if bases <= {root for s in touching for root in self.roots(s.address.base)} and not all(
                isinstance(s, ir.Load) for s in touching
            ):
                equal = dict[ir.Value, ir.Value](zip(b.slots[1:], a.slots[1:], strict=True))
                owners = Ownership(loop, self.definitions, equal)
                regions = {
                    owners.region(s.address.index) if s.address.base in bases else None
                    for s in touching
                }
                if None in regions or len(regions) > 1:
                    return False
        return True

    def allows_overlaps(self, loop: ir.Forall) -> bool:
        """Whether a loop's iterations stay independent under any overlap that a launch takes."""
        roots = {
            root for access in ir.accesses(loop.body) for root in self.roots(access.address.base)
        }
        return not (changes(loop.body) and roots & self._unchecked) and all(
            self._may_be_same((loop,), a, b) for a, b in self._pairs
        )


def is_private(access: ir.Access) -> bool:
    """Whether an access is to an array that each iteration makes for itself."""
    return ir.pointer_type(access.address.base).space is ir.Space.LOCAL


def is_owned(
    access: ir.Access, others: Sequence[ir.Access], owners: Ownership, memory: KernelArrays
) -> bool:
    """Whether it is proved that no other iteration reaches this element by one of `others`."""
    base, region = access.address.base, owners.region(access.address.index)
    return is_private(access) or (
        region is not None
        and base not in owners.varying
        and all(
            other.address.base is base and owners.region(other.address.index) == region
            for other in others
            if memory.shares_array(access, other)
        )
    )


def is_blind(update: ir.Atomic, body: ir.Body, memory: KernelArrays) -> bool:
    """Whether a body does nothing with an array but this kind of update, and never looks at it."""
    used = {value for statement in ir.walk(body) for value in ir.operands(statement)}
    return update.operation in ("add", "and", "or", "xor") and all(
        isinstance(access, ir.Atomic)
        and access.operation == update.operation
        and access.address.base is update.address.base
        and access.result not in used
        for access in ir.accesses(body)
        if memory.may_alias(access, update)
    )
