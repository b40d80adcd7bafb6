"""Moves the loads of an unrolled loop to its top, past the stores that cannot affect them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Sequence

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.affine import Polynomial, Subscripts
from gpubuild.analysis.alias import Aliases, changes, is_global
from gpubuild.analysis.slices import backward_slice
from gpubuild.transforms.cloning import drop_no_wrap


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
    staying: Collection[ir.Value] = (),
) -> ir.Body:
    """Move up the global loads after a body's last jump, with what their addresses need.

    A load stays behind the earlier checks of its `group`, which therefore move up too. The loads
    of `staying` are known not to move.
    """
    start = max((k + 1 for k, statement in enumerate(body) if ir.escapes((statement,))), default=0)
    wanted: set[ir.Value] = set()
    loading: set[object] = set()
    needed: set[int] = set()
    for statement in reversed(body[start:]):
        if ir.result(statement) in staying:
            continue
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
    # Their indices would hold registers for nothing, as no check lets LLVM sink them again.
    stuck = {s.result for s in late if isinstance(s, ir.Load) and id(s) in needed}
    if stuck and any(isinstance(statement, ir.Check) for _, statement in early):
        return loads_first(body, conflict, group, {*staying, *stuck})
    # A check is a branch, and LLVM would sink a load below one that follows it.
    branching = {depth for depth, statement in early if isinstance(statement, ir.Check)}
    early.sort(key=lambda pair: (pair[0], pair[0] in branching and isinstance(pair[1], ir.Load)))
    return (*body[:start], *(statement for _, statement in early), *late)


def checks_together(body: ir.Body) -> ir.Body:
    """Give each run of checks one branch, behind which they are made in turn.

    With a branch for each, LLVM sinks a loaded index to its own check, and the loads wait for each
    other.
    """
    done: list[ir.Statement] = []
    for _, statements in itertools.groupby(
        body, lambda s: ir.is_pure(s) or isinstance(s, ir.Read | ir.Check)
    ):
        run = tuple(statements)
        checks = tuple(s for s in run if isinstance(s, ir.Check))
        if len(checks) < 2:
            done += run
            continue
        needed = backward_slice(run, (value for check in checks for value in ir.operands(check)))
        b = ir.Builder(checks[0].location)
        b.emit(*ir.rewrite(tuple(s for s in run if ir.result(s) in needed), drop_no_wrap))
        passes = functools.reduce(functools.partial(b.apply, "and"), (c.condition for c in checks))
        b.emit(ir.If(passes, (), checks, b.location))
        done += b.finish()
        done += (s for s in run if not isinstance(s, ir.Check) and ir.result(s) not in needed)
    return tuple(done)
