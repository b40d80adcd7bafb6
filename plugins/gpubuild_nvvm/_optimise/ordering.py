"""Moves the loads of an unrolled loop to its top, past the stores that cannot affect them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.affine import Polynomial, Subscripts
from gpubuild.analysis.alias import Aliases, changes, is_global


def may_be_same_element(
    aliases: Aliases,
    subscripts: Subscripts,
    steps: Sequence[ir.Value],
    count: int,
    a: ir.Address,
    b: ir.Address,
) -> bool:
    """Whether two addresses may be equal, given that 1 to `count - 1` steps never add up to 0."""
    if a.base is not b.base or a.index.type is not b.index.type:
        return aliases.same_memory(a.base, b.base)
    gap = subscripts.of(a.index) - subscripts.of(b.index)
    if not gap.atoms:
        return gap.constant % (1 << ir.scalar_type(a.index).bits) == 0
    multiples = (Polynomial.of(k) for k in range(1 - count, count) if k)
    return not any(gap == k * subscripts.of(step) for k in multiples for step in steps)


def loads_first(body: ir.Body, conflict: Callable[[ir.Address, ir.Address], bool]) -> ir.Body:
    """Move up the global loads after a body's last jump, with what their addresses need."""
    start = max((k + 1 for k, statement in enumerate(body) if ir.escapes((statement,))), default=0)
    wanted: set[ir.Value] = set()
    for statement in reversed(body[start:]):
        if isinstance(statement, ir.Load) and is_global(statement):
            wanted.add(statement.result)
        if ir.result(statement) in wanted:
            wanted.update(ir.operands(statement))
    early: list[tuple[int, ir.Statement]] = []
    late: list[ir.Statement] = []
    loads_before: dict[ir.Value | None, int] = {}
    held_back: set[object] = set()
    writes: list[ir.Address] = []
    for statement in body[start:]:
        temp = ir.result(statement)
        moves = temp in wanted and held_back.isdisjoint(ir.operands(statement))
        if isinstance(statement, ir.Load):
            moves = moves and not any(conflict(statement.address, write) for write in writes)
        elif isinstance(statement, ir.Read):
            moves = moves and statement.variable not in held_back
        if moves and not isinstance(statement, ir.Atomic):
            depth = max((loads_before.get(value, 0) for value in ir.operands(statement)), default=0)
            loads_before[temp] = depth + isinstance(statement, ir.Load)
            early.append((depth, statement))
        else:
            late.append(statement)
            held_back |= {temp, *dataflow.writes((statement,))}
            writes += (access.address for access in changes((statement,)))
    early.sort(key=lambda pair: pair[0])
    return (*body[:start], *(statement for _, statement in early), *late)
