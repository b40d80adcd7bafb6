"""What a kernel with parallel loops may assume of its arrays, since its launch checks them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence

from gpubuild import ir
from gpubuild.analysis.alias import Aliases, changes, fields_overlap
from gpubuild.analysis.ranges.idioms import Idioms
from gpubuild.analysis.shapes import known_shapes
from gpubuild.analysis.slices import backward_slice
from gpubuild.transforms.cloning import substitute

from .ownership import Ownership


class KernelArrays(Aliases):
    """What is known of a kernel's arrays, given that the launch checks how they overlap.

    `buffers` are the bytes of the arrays that the plan provides. With `overlapping`, the launch has
    found that arguments overlap, and nothing is known of how.
    """

    def __init__(
        self, kernel: ir.Kernel, buffers: Mapping[ir.Temp, int], overlapping: bool = False
    ) -> None:
        super().__init__(kernel)
        self._index = kernel.index
        self.has_atomics = any(isinstance(s, ir.Atomic) for s in ir.walk(kernel.body))
        """Whether the kernel has any as it was written."""
        self._buffers = dict[ir.Value, int](buffers.items())
        self._reserved = ir.reservations(kernel.body)
        moved = [
            s.result
            for s in ir.walk(kernel.body)
            if isinstance(s, ir.Apply) and s.operation in ("advance", "reinterpret")
        ]
        self._moved = {
            pointer
            for pointer in self._roots
            if moved and not backward_slice(kernel.body, [pointer]).isdisjoint(moved)
        }
        self._unchecked = {p.slots[0] for p in kernel.parameters if p.kind == "pointer"}
        written = ir.written_parameters(kernel)
        arrays = [(k, p) for k, p in enumerate(kernel.parameters) if p.kind == "array"]
        self.shapes = known_shapes(kernel.parameters)
        if overlapping:
            self._unchecked |= {p.slots[0] for _, p in arrays}
        # Dependence analysis guards against the conflicts that a negative index would add.
        body = without_wraps(kernel.body)
        pairs = [
            (j, k, a.slots[0], b.slots[0])
            for (j, a), (k, b) in itertools.combinations(arrays, 2)
            if {a.name, b.name} & written and not overlapping and self._may_be_same(body, a, b)
        ]
        self.same = [[j, k] for j, k, _, _ in pairs]
        """The pairs of parameters, one of them written, that may be given the same view."""
        self._pairs = [(kernel.parameters[j], kernel.parameters[k]) for j, k in self.same]
        self._twins = {frozenset(pair[2:]) for pair in pairs}

    def forbid_same(self) -> None:
        """Let no parameters be given one view, which then takes the plan for overlaps."""
        self.same, self._pairs, self._twins = [], [], set()

    def may_overlap(self, a: ir.Value, b: ir.Value) -> bool:
        if a is b or not self._overlapping.issuperset((a, b)) or {a, b} & self._buffers.keys():
            return False
        return {a, b} in self._twins or not self._unchecked.isdisjoint((a, b))

    def may_be_one_array(self, a: ir.Access, b: ir.Access) -> bool:
        """Whether two accesses may be to one array, or to parameters that are given one view."""
        pairs = itertools.product(self.roots(a.address.base), self.roots(b.address.base))
        return self.shares_array(a, b) or (
            fields_overlap(a, b) and any({p, q} in self._twins for p, q in pairs)
        )

    def is_whole(self, pointer: ir.Value) -> bool:
        """Whether a pointer is always to the start of an array."""
        return bool(self.roots(pointer)) and pointer not in self._moved

    def add_buffer(self, address: ir.Temp) -> None:
        """Note memory that overlaps no other."""
        self._roots[address] = (address,)

    def length(
        self, builder: ir.Builder, pointer: ir.Value, address: ir.Value | None = None
    ) -> ir.Value | None:
        """The elements of the array that a pointer starts, if it is known to start one.

        `address` is a copy of the pointer, if the builder's code cannot see that itself.
        """
        found: ir.Value | None = None
        for root in self.roots(pointer) if self.is_whole(pointer) else ():
            if shape := self.shapes.get(root):
                count = functools.reduce(lambda a, b: builder.apply("mul", a, b), shape)
            elif root in self._reserved:
                count = builder.convert(self._reserved[root], self._index)
            elif isinstance(root, ir.Allocation) or root in self._buffers:
                size = root.size if isinstance(root, ir.Allocation) else self._buffers[root]
                count = ir.const(self._index, size // ir.pointer_type(root).element.size)
            else:
                return None
            if self.roots(pointer)[1:]:
                bits = (builder.apply("address_bits", p) for p in (root, address or pointer))
                count = builder.apply("select", builder.apply("eq", *bits), count, 0)
            found = count if found is None else builder.apply("max", found, count)
        return found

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
                sizes = zip(self.shapes[b.slots[0]], self.shapes[a.slots[0]], strict=True)
                equal = dict((m, n) if isinstance(n, ir.Const) else (n, m) for n, m in sizes)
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


def unwrapped(value: ir.Value, definitions: Mapping[ir.Value, ir.Statement]) -> ir.Value | None:
    """For an index that counts from the end if it is negative, the index as it was written."""
    found = Idioms(definitions).subscript(value)
    return found[0] if found else None


def without_wraps(body: ir.Body, which: Callable[[ir.Value], bool] = lambda _: True) -> ir.Body:
    """A body in which some indices are taken not to be negative."""
    definitions = ir.definitions(body)
    plain = {value: unwrapped(value, definitions) for value in definitions}
    return substitute(body, {value: k for value, k in plain.items() if k and which(k)})


def is_within(builder: ir.Builder, index: ir.Value, length: ir.Value) -> ir.Value:
    """Whether an array has an element."""
    if index.type is not length.type:
        index, length = builder.convert(index, ir.I64), builder.convert(length, ir.I64)
    return builder.apply("and", builder.apply("ge", index, 0), builder.apply("lt", index, length))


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
