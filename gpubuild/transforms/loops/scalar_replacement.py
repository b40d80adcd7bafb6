"""Scalar replacement: keeps in a variable an element that a loop updates in every iteration.

    loop: if k >= n: break        block: if k >= n: break
          y[i] += a[k]       =>          t = y[i]
                                         loop: if k >= n: break
                                               t += a[k]
                                         y[i] = t

The loop's tests run once ahead, since the element need not exist if the loop never reaches it.
"""

from __future__ import annotations

from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis.alias import Aliases
from gpubuild.analysis.control_flow import exit_test
from gpubuild.analysis.slices import backward_slice, data_dependents

from ..cloning import Cloner


def keep_in_registers(body: ir.Body, aliases: Aliases) -> ir.Body:
    """Replace such elements in each loop of a body."""
    return ir.rewrite(body, lambda s: _replaced(s, aliases) if isinstance(s, ir.Loop) else (s,))


def _replaced(loop: ir.Loop, aliases: Aliases) -> ir.Body:
    places = [k for k, statement in enumerate(loop.body) if isinstance(statement, ir.Store)]
    if not places or ir.is_ordered((loop,)) or ir.escapes((loop,)):
        return (loop,)
    tests = [k for k, statement in enumerate(loop.body[: places[-1]]) if _may_leave(statement)]
    split = tests[-1] + 1 if tests else 0
    head, rest = loop.body[:split], loop.body[split:]
    if not all(_only_decides(statement, loop.label) for statement in head):
        return (loop,)
    varying = data_dependents(loop.body, lambda statement: not ir.is_pure(statement))
    cells = {
        store.address: ir.Variable(store.value.type, "element")
        for store in rest
        if isinstance(store, ir.Store)
        and varying.isdisjoint((store.address.base, store.address.index))
        and _is_only_way(store, loop, aliases)
    }
    if not cells:
        return (loop,)

    def use_cell(statement: ir.Statement) -> ir.Body:
        match statement:
            case ir.Load(temp, address, location) if address in cells:
                statement = ir.Read(temp, cells[address], location)
            case ir.Store(address, value, location) if address in cells:
                statement = ir.Write(cells[address], value, location)
        return (statement,)

    b = ir.Builder(loop.location)
    wanted = backward_slice(rest, (v for address in cells for v in (address.base, address.index)))
    with b.block() as skipped:
        ahead = Cloner({loop.label: skipped})
        b.emit(*ahead.body((*head, *(s for s in rest if ir.result(s) in wanted))))
        homes = {
            ir.Address(ahead.of(address.base), ahead.of(address.index), address.offset): cell
            for address, cell in cells.items()
        }
        for address, cell in homes.items():
            b.write(cell, b.load(address, ir.scalar_type(cell)))
        b.emit(replace(loop, body=ir.rewrite(loop.body, use_cell)))
        for address, cell in homes.items():
            b.store(address, b.read(cell))
    return b.finish()


def _is_only_way(store: ir.Store, loop: ir.Loop, aliases: Aliases) -> bool:
    """Whether all that may reach a store's element are plain accesses of its address and type."""
    return all(
        not isinstance(access, ir.Atomic)
        and access.address == store.address
        and ir.accessed_type(access) is store.value.type
        for access in ir.accesses(loop.body)
        if aliases.may_alias(access, store)
    )


def _may_leave(statement: ir.Statement) -> bool:
    checks = any(isinstance(inner, ir.Check) for inner in ir.walk((statement,)))
    return checks or bool(ir.escapes((statement,)))


def _only_decides(statement: ir.Statement, label: ir.Label) -> bool:
    """Whether a statement does nothing, other than perhaps fail or leave the loop."""
    if exit_test(statement):
        [jump, *_] = (inner for body in ir.bodies(statement) for inner in body)
        return isinstance(jump, ir.Break) and jump.label is label
    return ir.is_pure(statement) or isinstance(statement, ir.Read | ir.Load | ir.Check)
