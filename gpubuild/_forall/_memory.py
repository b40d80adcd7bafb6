"""Which accesses may meet, and the removal of those that repeat others."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import TypeAlias

from gpubuild import ir

from . import _flow
from ._subscripts import Ownership, Subscripts

Access: TypeAlias = ir.Load | ir.Store | ir.Atomic


def accesses(body: ir.Body) -> list[Access]:
    return [statement for statement in ir.walk(body) if isinstance(statement, Access)]


def changes(body: ir.Body) -> list[Access]:
    """The accesses that write."""
    return [access for access in accesses(body) if not isinstance(access, ir.Load)]


def accessed_type(access: Access) -> ir.Scalar:
    return ir.scalar_type(_value_at(access))


def _value_at(access: Access) -> ir.Value:
    return access.value if isinstance(access, ir.Store) else access.result


def fields_overlap(a: Access, b: Access) -> bool:
    """Whether two accesses to one element would share a byte."""
    first, second = sorted((a, b), key=lambda access: access.address.offset)
    return (
        a.address.base.type != b.address.base.type
        or first.address.offset + accessed_type(first).size > second.address.offset
    )


def is_ordered(body: ir.Body) -> bool:
    """Whether a body has fences or volatile accesses, around which nothing may move."""
    return any(
        (isinstance(s, ir.Load | ir.Store) and s.volatile)
        or (isinstance(s, ir.Apply) and not _flow.is_pure(s))
        for s in ir.walk(body)
    )


class Memory:
    """What is known of a kernel's arrays, given that the launch checks how they overlap."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.definitions = ir.definitions(kernel.body)
        self._roots = dict(ir.pointer_roots(kernel))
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

    def _may_be_same(self, body: ir.Body, a: ir.Parameter, b: ir.Parameter) -> bool:
        if a.type != b.type or len(a.slots) != len(b.slots):
            return False
        bases = {a.slots[0], b.slots[0]}
        for loop in ir.walk(body):
            if not isinstance(loop, ir.Forall):
                continue
            touching = [s for s in accesses(loop.body) if bases & set(self.roots(s.address.base))]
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
        """Whether a loop's iterations keep apart under every overlap that a launch accepts."""
        roots = {root for access in accesses(loop.body) for root in self.roots(access.address.base)}
        return not (changes(loop.body) and roots & self._unchecked) and all(
            self._may_be_same((loop,), a, b) for a, b in self._pairs
        )

    def roots(self, pointer: ir.Value) -> tuple[ir.Value, ...]:
        """The arguments and allocations that a pointer may point into."""
        return self._roots.get(pointer, ())

    def shares_array(self, a: Access, b: Access) -> bool:
        """Whether two accesses may meet even if all arguments are apart."""
        roots = self.roots(a.address.base), self.roots(b.address.base)
        return not (all(roots) and set(roots[0]).isdisjoint(roots[1])) and fields_overlap(a, b)

    def may_meet(self, a: Access, b: Access) -> bool:
        """Whether two accesses may reach the same bytes."""
        pairs = itertools.product(self.roots(a.address.base), self.roots(b.address.base))
        return self.shares_array(a, b) or any(
            {p, q} in self._twins or {p, q} & self._unchecked for p, q in pairs
        )

    def share_loads(
        self, body: ir.Body, earlier: ir.Body = (), unwritten_only: bool = False
    ) -> ir.Body:
        """Use the value that is already at hand in place of a load or an operation.

        `earlier` defines values that the body uses, and that the kernel itself does not have.
        """
        if is_ordered(body):
            return body
        written = changes(body) if unwritten_only else []
        definitions = self.definitions | ir.definitions(earlier)
        subscripts = Subscripts(definitions)
        same: dict[ir.Value, ir.Value] = {}

        def key(access: Access) -> Hashable:
            address = access.address
            place = address.base, address.index.type, subscripts.of(address.index), address.offset
            return place, accessed_type(access)

        def visit(
            body: ir.Body, pure: dict[Hashable, ir.Value], held: dict[Hashable, ir.Load | ir.Store]
        ) -> Iterator[ir.Statement]:
            for statement in body:
                statement = ir.map_operands(statement, lambda value: same.get(value, value))
                if (temp := ir.result(statement)) is not None:
                    definitions[temp] = statement
                    if isinstance(statement, ir.Apply):
                        operation = statement.operation, statement.operands, temp.type
                        if (first := pure.setdefault(operation, temp)) is not temp:
                            same[temp] = first
                            continue
                if isinstance(statement, ir.Load):
                    if not any(self.shares_array(statement, change) for change in written):
                        source = held.setdefault(key(statement), statement)
                        if source is not statement:
                            same[statement.result] = _value_at(source)
                            continue
                    yield statement
                    continue
                inner = changes((statement,))
                kept = {
                    place: access
                    for place, access in held.items()
                    if not any(self.may_meet(access, change) for change in inner)
                }
                entry = kept if isinstance(statement, ir.Loop | ir.Forall) else held
                parts = [visit(part, dict(pure), dict(entry)) for part in ir.bodies(statement)]
                yield _flow.with_bodies(statement, parts)
                held = kept
                if isinstance(statement, ir.Store) and not unwritten_only:
                    held[key(statement)] = statement

        return tuple(visit(body, {}, {}))

    def equal_values(self, body: ir.Body) -> dict[ir.Value, ir.Value]:
        """For each temp that repeats an earlier one's work, even in another branch, that one."""
        written, same = changes(body), dict[ir.Value, ir.Value]()
        first: dict[Hashable, ir.Value] = {}
        for statement in () if is_ordered(body) else ir.walk(body):
            if isinstance(statement, ir.Apply):
                work: Hashable = statement.operation
            elif isinstance(statement, ir.Load) and not any(
                self.may_meet(statement, w) for w in written
            ):
                work = statement.address.offset
            else:
                continue
            if temp := statement.result:
                operands = (same.get(value, value) for value in ir.operands(statement))
                same[temp] = first.setdefault((work, temp.type, *operands), temp)
        return same

    def keep_in_registers(self, body: ir.Body) -> ir.Body:
        """Hold in a variable each element that an inner loop updates again and again."""
        if is_ordered(body):
            return body
        return ir.rewrite(body, lambda s: self._promote(s) if isinstance(s, ir.Loop) else (s,))

    def _promote(self, loop: ir.Loop) -> ir.Body:
        tests = [k for k, statement in enumerate(loop.body) if _flow.escapes((statement,))]
        if len(tests) != 1 or _flow.escapes((loop,)) or _flow.holds(loop.body, ir.Check):
            return (loop,)
        header, rest = loop.body[: tests[0] + 1], loop.body[tests[0] + 1 :]
        inner = ir.definitions(loop.body)
        changing = [temp for temp, statement in inner.items() if not _flow.is_pure(statement)]
        varying = _flow.Influence(loop.body, changing).values
        if not all(
            _flow.is_pure(s) or isinstance(s, ir.Read | ir.If | ir.Break) for s in ir.walk(header)
        ):
            return (loop,)
        cells: dict[ir.Address, ir.Variable] = {}
        for store in rest:
            if isinstance(store, ir.Store) and varying.isdisjoint(ir.operands(store)[:2]):
                rivals = [s for s in accesses(loop.body) if self.may_meet(s, store)]
                if all(
                    s.address == store.address
                    and not isinstance(s, ir.Atomic)
                    and accessed_type(s) is store.value.type
                    for s in rivals
                ):
                    cells[store.address] = ir.Variable(store.value.type, "element")
        if not cells:
            return (loop,)

        def use_cell(statement: ir.Statement) -> Iterator[ir.Statement]:
            match statement:
                case ir.Load(temp, address, location) if address in cells:
                    yield ir.Read(temp, cells[address], location)
                case ir.Store(address, value, location) if address in cells:
                    yield ir.Write(cells[address], value, location)
                case _:
                    yield statement

        # The loop's own test goes first, since the element need not exist if the loop never runs.
        builder, copies = ir.Builder(loop.location), dict[ir.Value, ir.Value]()
        wanted = _flow.needed(rest, (v for a in cells for v in (a.base, a.index)))
        addressing = tuple(s for s in rest if ir.result(s) in wanted)
        (guard,) = _flow.clone((ir.Block(loop.label, header + addressing, loop.location),), copies)
        places = {
            ir.Address(copies.get(a.base, a.base), copies.get(a.index, a.index), a.offset): cell
            for a, cell in cells.items()
        }
        for address, cell in places.items():
            builder.write(cell, builder.load(address, ir.scalar_type(cell)))
        builder.emit(replace(loop, body=ir.rewrite(loop.body, use_cell)))
        for address, cell in places.items():
            builder.store(address, builder.read(cell))
        return (ir.map_bodies(guard, lambda entry: entry + builder.finish()),)
