"""Removes the loads, stores and operations that repeat others."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.affine import Subscripts
from gpubuild.analysis.alias import Memory, changes, value_at


def share_loads(
    body: ir.Body, memory: Memory, earlier: ir.Body = (), unwritten_only: bool = False
) -> ir.Body:
    """Use the value that is already at hand in place of a load or an operation.

    `earlier` defines values that the body uses, and that the kernel itself does not have.
    """
    if ir.is_ordered(body):
        return body
    written = changes(body) if unwritten_only else []
    definitions = memory.definitions | ir.definitions(earlier)
    subscripts = Subscripts(definitions)
    same: dict[ir.Value, ir.Value] = {}

    def key(access: ir.Access) -> Hashable:
        address = access.address
        place = address.base, address.index.type, subscripts.of(address.index), address.offset
        return place, ir.accessed_type(access)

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
                if not any(memory.shares_array(statement, change) for change in written):
                    source = held.setdefault(key(statement), statement)
                    if source is not statement:
                        same[statement.result] = value_at(source)
                        continue
                yield statement
                continue
            inner = changes((statement,))
            kept = {
                place: access
                for place, access in held.items()
                if not any(memory.may_alias(access, change) for change in inner)
            }
            entry = kept if isinstance(statement, ir.Loop | ir.Forall) else held
            parts = [visit(part, dict(pure), dict(entry)) for part in ir.bodies(statement)]
            yield dataflow.with_bodies(statement, parts)
            held = kept
            if isinstance(statement, ir.Store) and not unwritten_only:
                held[key(statement)] = statement

    return tuple(visit(body, {}, {}))


def equal_values(body: ir.Body, memory: Memory) -> dict[ir.Value, ir.Value]:
    """For each temp that repeats an earlier one's work, even in another branch, that one."""
    written, same = changes(body), dict[ir.Value, ir.Value]()
    first: dict[Hashable, ir.Value] = {}
    for statement in () if ir.is_ordered(body) else ir.walk(body):
        if isinstance(statement, ir.Apply):
            work: Hashable = statement.operation
        elif isinstance(statement, ir.Load) and not any(
            memory.may_alias(statement, w) for w in written
        ):
            work = statement.address.offset
        else:
            continue
        if temp := statement.result:
            operands = (same.get(value, value) for value in ir.operands(statement))
            same[temp] = first.setdefault((work, temp.type, *operands), temp)
    return same


def keep_in_registers(body: ir.Body, memory: Memory) -> ir.Body:
    """Hold in a variable each element that an inner loop updates again and again."""
    if ir.is_ordered(body):
        return body
    return ir.rewrite(body, lambda s: _promote(s, memory) if isinstance(s, ir.Loop) else (s,))


def _promote(loop: ir.Loop, memory: Memory) -> ir.Body:
    tests = [k for k, statement in enumerate(loop.body) if ir.escapes((statement,))]
    if len(tests) != 1 or ir.escapes((loop,)) or dataflow.holds(loop.body, ir.Check):
        return (loop,)
    header, rest = loop.body[: tests[0] + 1], loop.body[tests[0] + 1 :]
    inner = ir.definitions(loop.body)
    changing = [temp for temp, statement in inner.items() if not ir.is_pure(statement)]
    varying = dataflow.ForwardSlice(loop.body, changing).values
    if not all(ir.is_pure(s) or isinstance(s, ir.Read | ir.If | ir.Break) for s in ir.walk(header)):
        return (loop,)
    cells: dict[ir.Address, ir.Variable] = {}
    for store in rest:
        if isinstance(store, ir.Store) and varying.isdisjoint(ir.operands(store)[:2]):
            rivals = [s for s in ir.accesses(loop.body) if memory.may_alias(s, store)]
            if all(
                s.address == store.address
                and not isinstance(s, ir.Atomic)
                and ir.accessed_type(s) is store.value.type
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
    wanted = dataflow.needed(rest, (v for a in cells for v in (a.base, a.index)))
    addressing = tuple(s for s in rest if ir.result(s) in wanted)
    (guard,) = dataflow.clone((ir.Block(loop.label, header + addressing, loop.location),), copies)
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
