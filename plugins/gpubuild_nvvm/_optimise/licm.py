"""Takes out of loops what does not change in them: index arithmetic, and a running total's cell."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gpubuild import ir

from .cloning import Cloner, escapes, exit_test, is_global, written_variables


def hoist_invariants(kernel: ir.Kernel) -> ir.Kernel:
    """Compute before a loop the integers that are the same in all its iterations.

    That includes what its first test loads, as in `k < starts[row + 1]`, if it writes no memory.
    """

    def change(loop: ir.Statement) -> ir.Body:
        if not isinstance(loop, ir.Loop):
            return (loop,)
        written = written_variables(loop)
        changing: set[ir.Value | None] = set()
        before, kept = [], []
        only_loads = all(isinstance(access, ir.Load) for access in ir.accesses((loop,)))
        may_load = only_loads and not ir.is_ordered((loop,))
        for statement in loop.body:
            temp = ir.result(statement)
            if isinstance(statement, ir.Read):
                moves = statement.variable not in written
            else:
                may_load = may_load and not ir.bodies(statement)
                moves = ir.is_pure(statement) or (may_load and isinstance(statement, ir.Load))
                moves = moves and changing.isdisjoint(ir.operands(statement))
            if moves and temp is not None and temp.type not in (ir.F16, ir.F32, ir.F64):
                before.append(statement)
            else:
                kept.append(statement)
                changing.add(temp)
        return (*before, replace(loop, body=tuple(kept)))

    return replace(kernel, body=ir.rewrite(kernel.body, change))


def promote_cells(kernel: ir.Kernel) -> ir.Kernel:
    """Keep in a variable an element that a loop updates in every iteration, as in `y[i] += v`.

    The arguments must not overlap.
    """
    roots = ir.pointer_roots(kernel)

    def change(statement: ir.Statement) -> ir.Body:
        if isinstance(statement, ir.Loop) and escapes(statement) == set():
            return _promoted(statement, roots)
        return (statement,)

    return replace(kernel, body=ir.rewrite(kernel.body, change))


def _promoted(loop: ir.Loop, roots: Mapping[Any, Sequence[ir.Value]]) -> ir.Body:
    stores = [k for k, s in enumerate(loop.body) if isinstance(s, ir.Store) and is_global(s)]
    if not stores or ir.is_ordered((loop,)):
        return (loop,)
    tests = [k for k, s in enumerate(loop.body[: stores[-1]]) if escapes(s)]
    head = loop.body[: tests[-1] + 1] if tests else ()
    if not all(_only_decides(statement, loop.label) for statement in head):
        return (loop,)
    changing = {ir.result(statement) for statement in ir.walk(loop.body)}
    cells: dict[ir.Address, ir.Variable] = {}
    for store in (loop.body[k] for k in stores):
        assert isinstance(store, ir.Store)
        address, own = store.address, set(roots[store.address.base])
        rivals = (a for a in ir.accesses((loop,)) if not own.isdisjoint(roots[a.address.base]))
        if changing.isdisjoint((address.base, address.index)) and all(
            not isinstance(rival, ir.Atomic)
            and rival.address == address
            and ir.accessed_type(rival) is store.value.type
            for rival in rivals
        ):
            cells.setdefault(address, ir.Variable(store.value.type))
    if not cells:
        return (loop,)

    def use_cell(statement: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(statement, ir.Load) and statement.address in cells:
            statement = ir.Read(statement.result, cells[statement.address], statement.location)
        elif isinstance(statement, ir.Store) and statement.address in cells:
            statement = ir.Write(cells[statement.address], statement.value, statement.location)
        yield statement

    b = ir.Builder(loop.location)
    with b.block() as skipped:
        # If the loop would not reach its stores, their addresses may not even be valid.
        b.emit(*Cloner(lambda thing: skipped if thing is loop.label else thing).body(head))
        for address, cell in cells.items():
            b.write(cell, b.load(address, ir.scalar_type(cell)))
        b.emit(replace(loop, body=ir.rewrite(loop.body, use_cell)))
        for address, cell in cells.items():
            b.store(address, b.read(cell))
    return b.finish()


def _only_decides(statement: ir.Statement, label: ir.Label) -> bool:
    """Whether a statement does nothing, other than perhaps leave the loop."""
    if exit_test(statement):
        [jump, *_] = (inner for body in ir.bodies(statement) for inner in body)
        return isinstance(jump, ir.Break) and jump.label is label
    return ir.is_pure(statement) or isinstance(statement, ir.Read | ir.Load)
