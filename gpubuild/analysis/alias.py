"""Alias analysis: whether two accesses may reach the same bytes."""

from __future__ import annotations

import itertools

from gpubuild import ir


def changes(body: ir.Body) -> list[ir.Access]:
    """The accesses that write."""
    return [access for access in ir.accesses(body) if not isinstance(access, ir.Load)]


def value_at(access: ir.Access) -> ir.Value:
    """The value that is stored, or that was there."""
    return access.value if isinstance(access, ir.Store) else access.result


def is_global(access: ir.Access) -> bool:
    return ir.pointer_type(access.address.base).space is ir.Space.GLOBAL


def fields_overlap(a: ir.Access, b: ir.Access) -> bool:
    """Whether two accesses to one element would share a byte."""
    first, second = sorted((a, b), key=lambda access: access.address.offset)
    return (
        a.address.base.type != b.address.base.type
        or first.address.offset + ir.accessed_type(first).size > second.address.offset
    )


class Aliases:
    """Tells accesses apart by the arguments and allocations, the roots, that they point into.

    Any two arguments may overlap, unless `noalias` says that none do. A subclass that knows more
    overrides `may_overlap`.
    """

    def __init__(self, kernel: ir.Kernel, noalias: bool = False) -> None:
        self.definitions = ir.definitions(kernel.body)
        self._roots = dict(ir.pointer_roots(kernel))
        self._overlapping = set[ir.Value](() if noalias else kernel.slots)

    def roots(self, pointer: ir.Value) -> tuple[ir.Value, ...]:
        """The arguments and allocations that a pointer may point into."""
        return self._roots.get(pointer, ())

    def may_overlap(self, a: ir.Value, b: ir.Value) -> bool:
        """Whether two roots may be given the same memory."""
        return a is not b and a in self._overlapping and b in self._overlapping

    def _share_root(self, a: ir.Value, b: ir.Value) -> bool:
        if ir.pointer_type(a).space is not ir.pointer_type(b).space:
            return False
        first, second = self.roots(a), self.roots(b)
        return not (first and second and set(first).isdisjoint(second))

    def _roots_overlap(self, a: ir.Value, b: ir.Value) -> bool:
        pairs = itertools.product(self.roots(a), self.roots(b))
        return any(itertools.starmap(self.may_overlap, pairs))

    def same_memory(self, a: ir.Value, b: ir.Value) -> bool:
        """Whether two pointers may point into one piece of memory."""
        return self._share_root(a, b) or self._roots_overlap(a, b)

    def shares_array(self, a: ir.Access, b: ir.Access) -> bool:
        """Whether two accesses may alias, assuming that no two arguments overlap."""
        return self._share_root(a.address.base, b.address.base) and fields_overlap(a, b)

    def may_alias(self, a: ir.Access, b: ir.Access) -> bool:
        """Whether two accesses may reach the same bytes."""
        return self.shares_array(a, b) or self._roots_overlap(a.address.base, b.address.base)
