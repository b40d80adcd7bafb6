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


def loads_first(
    body: ir.Body,
    conflict: Callable[[ir.Address, ir.Address], bool],
    group: Callable[[ir.Statement], object],
) -> ir.Body:
    """Move up the global loads after a body's last jump, with what their addresses need.

    A load stays behind the earlier checks of its `group`, which therefore move up too.
    """
    start = max((k + 1 for k, statement in enumerate(body) if ir.escapes((statement,))), default=0)
    wanted: set[ir.Value] = set()
    loading: set[object] = set()
    needed: set[int] = set()
    for statement in reversed(body[start:]):
        if isinstance(statement, ir.Load) and (is_global(statement) or statement.result in wanted):
            wanted.add(statement.result)
            loading.add(group(statement))
        is_guarding = isinstance(statement, ir.Check) and group(statement) in loading
        if is_guarding or ir.result(statement) in wanted:
            wanted.update(ir.operands(statement))
            needed.add(id(statement))
    early: list[tuple[int, ir.Statement]] = []
    late: list[ir.Statement] = []
    loads_before: dict[object, int] = {}
    """For each value, and for the checks of each group."""
    held_back: set[object] = set()
    writes: list[ir.Address] = []
    for statement in body[start:]:
        temp, inputs = ir.result(statement), list[object](ir.operands(statement))
        inputs += [group(statement)] if isinstance(statement, ir.Load | ir.Check) else []
        moves = id(statement) in needed and held_back.isdisjoint(inputs)
        if isinstance(statement, ir.Load):
            moves = moves and not any(conflict(statement.address, write) for write in writes)
        elif isinstance(statement, ir.Read):
            moves = moves and statement.variable not in held_back
        if moves and not isinstance(statement, ir.Atomic):
            depth = max((loads_before.get(value, 0) for value in inputs), default=0)
            loads_before[temp or group(statement)] = depth + isinstance(statement, ir.Load)
            early.append((depth, statement))
        else:
            late.append(statement)
            checks = (s for s in ir.walk((statement,)) if isinstance(s, ir.Check))
            held_back |= {temp, *dataflow.writes((statement,)), *map(group, checks)}
            writes += (access.address for access in changes((statement,)))
    # A check is a branch, and LLVM would sink a load below one that follows it.
    branching = {depth for depth, statement in early if isinstance(statement, ir.Check)}
    early.sort(key=lambda pair: (pair[0], pair[0] in branching and isinstance(pair[1], ir.Load)))
    return (*body[:start], *(statement for _, statement in early), *late)
