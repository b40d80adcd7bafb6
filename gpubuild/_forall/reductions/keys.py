"""Gives a variable of its own to what a loop computes from a running value, to compare it.

In `if x[i] > x[where]: where = i` that is `x[where]`, and in `if where < 0 and hit: where = i` it
is `where < 0`. Kept up to date wherever `where` changes, each is an extreme like any other.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.alias import changes
from gpubuild.analysis.slices import backward_slice
from gpubuild.transforms.cloning import clone
from gpubuild.transforms.dead_code import eliminate_dead_code

from ..arrays import KernelArrays, without_wraps
from ..nests import capped_product
from ..ownership import Ownership
from .min_max import COMPARISONS
from .recognition import Carried, NeedsOrder, Recogniser


def recognise(
    loop: ir.Forall, read_outside: Collection[ir.Variable], memory: KernelArrays
) -> tuple[ir.Body, Recogniser]:
    """A loop's reductions, after the code that starts any keys that they need."""
    try:
        return (), Recogniser(loop, read_outside, memory, may_restart=True)
    except Carried as carried:
        starts: ir.Body = ()
        for variable in carried.unexplained:
            start, loop = _with_key(loop, variable, memory) or ((), loop)
            starts += start
        if starts:
            with suppress(Carried, NeedsOrder):
                return starts, Recogniser(loop, read_outside, memory, may_restart=True)
        raise


def _with_key(
    loop: ir.Forall, variable: ir.Variable, memory: KernelArrays
) -> tuple[ir.Body, ir.Forall] | None:
    """The code that sets the new variable, and the loop that keeps it; if there is just one key."""
    reads = [s for s in ir.walk(loop.body) if isinstance(s, ir.Read) and s.variable is variable]
    if len(reads) != 1 or not (found := _key_of(reads[0].result, loop, memory)):
        return None
    (read,), (key, steps) = reads, found
    definitions, kept = ir.definitions(loop.body), ir.Variable(key.type, variable.name)
    may_fail = dataflow.holds(steps, (ir.Load, ir.Check))
    if may_fail and not {*map(id, steps)} <= {*map(id, _always_run(loop.body))}:
        return None

    subscripts = {access.address.index for access in ir.accesses(loop.body)}
    for step in definitions.values():
        if isinstance(step, ir.Apply) and step.operation == "flat_index":
            subscripts.update(step.operands[::2])
    of_an_index = _for_an_index(steps, read.result)

    def key_for(builder: ir.Builder, value: ir.Value) -> ir.Value:
        copies: dict[ir.Value, ir.Value] = {read.result: value}
        # A candidate's key must come out as the source computes it, for the two to be found equal.
        is_plain = value in subscripts or _is_index(value, loop, definitions)
        builder.emit(*clone(without_wraps(steps, lambda k: is_plain and k is read.result), copies))
        return copies[key]

    def key_at(builder: ir.Builder, value: ir.Value) -> ir.Value:
        if of_an_index and _is_index(value, loop, definitions):
            return of_an_index
        return known.get(value) or key_for(builder, value)

    # In `where = i if hit else where`, the running value passes through a second variable.
    exposed, known = dataflow.upward_exposed(loop.body), dict[ir.Value, ir.Value]()
    shadows = {
        s.variable: replace(kept)
        for s in ir.walk(loop.body)
        if isinstance(s, ir.Write) and s.value is read.result and s.variable not in exposed
    } | {variable: kept}
    checks = {(s.condition, s.location) for s in steps if isinstance(s, ir.Check)}

    def change(statement: ir.Statement) -> Iterator[ir.Statement]:
        is_moved = (
            isinstance(statement, ir.Check) and (statement.condition, statement.location) in checks
        )
        if not is_moved and ir.result(statement) is not key:
            yield statement
        if isinstance(statement, ir.Read) and statement.variable in shadows:
            known[statement.result] = held = key if statement.variable is variable else replace(key)
            yield ir.Read(held, shadows[statement.variable], statement.location)
        elif isinstance(statement, ir.Write) and statement.variable in shadows:
            builder = ir.Builder(statement.location)
            builder.write(shadows[statement.variable], key_at(builder, statement.value))
            yield from builder.finish()

    before = ir.Builder(read.location)
    before.write(kept, 0)
    # What the key loads need not exist if the loop never runs.
    runs = before.apply("gt", capped_product(before, loop.extents), 0) if may_fail else ir.TRUE
    with before.when(runs):
        before.write(kept, key_for(before, before.read(variable)))
    return before.finish(), replace(
        loop,
        body=eliminate_dead_code(
            ir.rewrite(loop.body, change), [kept, *dataflow.writes(loop.body)]
        ),
    )


def _key_of(
    running: ir.Temp, loop: ir.Forall, memory: KernelArrays
) -> tuple[ir.Temp, ir.Body] | None:
    """The one function of a running value alone that a loop uses, and the steps that give it."""
    varying, written = Ownership(loop, memory.definitions).varying, changes(loop.body)
    derived: set[ir.Value] = {running}
    used: dict[ir.Value, None] = {}
    checks: list[ir.Statement] = []
    for statement in ir.walk(loop.body):
        operands = ir.operands(statement)
        is_function = not derived.isdisjoint(operands) and all(
            value in derived or value not in varying for value in operands
        )
        is_fixed_load = (
            isinstance(statement, ir.Load)
            and not statement.volatile
            and not any(memory.may_alias(statement, change) for change in written)
        )
        if is_function and (is_fixed_load or ir.is_pure(statement)):
            derived.update(ir.definitions((statement,)))
        elif is_function and isinstance(statement, ir.Check):
            checks.append(statement)
        else:
            used |= {value: None for value in operands if value in derived and value is not running}
    if len(used) != 1 or not isinstance(key := next(iter(used)), ir.Temp):
        return None
    wanted = backward_slice(loop.body, [key, *(v for check in checks for v in ir.operands(check))])
    steps = tuple(
        s
        for s in ir.walk(loop.body)
        if any(s is check for check in checks)
        or (
            (made := ir.result(s)) in wanted
            and made is not running
            and (made in derived or made not in varying)
        )
    )
    return (key, steps) if isinstance(key.type, ir.Scalar) else None


def _always_run(body: ir.Body) -> Iterator[ir.Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, ir.Block):
            yield from _always_run(statement.body)
        if ir.escapes((statement,)):
            return


def _is_index(
    value: ir.Value, loop: ir.Forall, definitions: Mapping[ir.Value, ir.Statement]
) -> bool:
    """Whether a value is an index, or a constant more than one, and so is never negative."""
    match definitions.get(value):
        case ir.Apply(_, "add_nowrap", (ir.Const() as start, index) | (index, ir.Const() as start)):
            return start.value >= 0 and index in loop.indices
    return value in loop.indices


def _for_an_index(steps: ir.Body, running: ir.Temp) -> ir.Const | None:
    """The result of a test such as `running < 0`, if it is the same for every index."""
    match steps:
        case (ir.Apply(_, name, operands),) if name in COMPARISONS and any(
            isinstance(bound, ir.Const) and bound.value <= 0 for bound in operands
        ):
            tried = (ir.const(ir.scalar_type(running), number) for number in (0, 1))
            first, second = (
                ir.fold(name, [v if isinstance(v, ir.Const) else n for v in operands], ir.BOOL)
                for n in tried
            )
            return first if first == second else None
    return None
