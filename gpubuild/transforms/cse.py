"""Common subexpression elimination, of loads as well as operations.

    a = x[i]; y[i] = a; b = x[i]; c = y[i]    =>    a = x[i]; y[i] = a; b = c = a

That needs `x` and `y` not to alias.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from gpubuild import ir
from gpubuild.analysis.affine import Subscripts
from gpubuild.analysis.alias import Aliases, changes, value_at

from .cloning import with_bodies


def share_loads(
    body: ir.Body,
    memory: Aliases,
    earlier: ir.Body = (),
    unwritten_only: bool = False,
    across_barriers: bool = False,
) -> ir.Body:
    """Use the value that is already at hand in place of a load or an operation.

    `earlier` defines values that the body uses, and that the kernel itself does not have.
    `across_barriers` is for a body that all the threads run, and whose memory no other code writes.
    """
    if ir.is_ordered(body) and not across_barriers:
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
                if isinstance(statement, ir.Apply) and ir.is_pure(statement):
                    operation = statement.operation, statement.operands, temp.type
                    if (first := pure.setdefault(operation, temp)) is not temp:
                        same[temp] = first
                        continue
            if isinstance(statement, ir.Load):
                is_steady = not any(memory.shares_array(statement, change) for change in written)
                if is_steady and not statement.volatile:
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
            yield with_bodies(statement, parts)
            held = kept
            if isinstance(statement, ir.Store) and not unwritten_only:
                held[key(statement)] = statement

    return tuple(visit(body, {}, {}))


def equal_values(body: ir.Body, memory: Aliases) -> dict[ir.Value, ir.Value]:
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
