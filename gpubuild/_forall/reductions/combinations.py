"""The author's own associative operations: `state = gb.combine(merge, state, item)`.

The frontend inlines `merge`, and marks what goes in and what comes out with `combine_mark`. The
code between the marks is copied wherever two partial states are joined, always in the loop's order.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.slices import ForwardSlice
from gpubuild.transforms.cloning import Cloner
from gpubuild.transforms.dead_code import eliminate_dead_code
from gpubuild.transforms.marks import is_mark, without_marks

from ..nests import before_loop
from .kinds import Reduction, State

_STATE, _ITEM, _RESULT = range(3)
_Marks: TypeAlias = Mapping[int, Mapping[int, ir.Apply]]
"""One call's marks, by their role and then by the position of their number."""


@dataclass(frozen=True)
class Combination(Reduction):
    """An operation that need not commute, and has no identity. So a state may be empty."""

    targets: tuple[ir.Variable, ...]
    own: tuple[ir.Variable, ...]
    """Whether the state has an item, and then its numbers."""
    merge: ir.Body
    operands: tuple[Sequence[ir.Value | None], Sequence[ir.Value | None]]
    """What `merge` calls the numbers of its two states, where it uses them."""
    results: tuple[ir.Value, ...]

    @property
    def variables(self) -> tuple[ir.Variable, ...]:
        return self.own

    def initial(self) -> State:
        return [ir.const(ir.scalar_type(variable), 0) for variable in self.own]

    def join(self, builder: ir.Builder, a: State, b: State) -> State:
        joined = [
            builder.variable(builder.apply("select", a[0], *pair))
            for pair in zip(a, b, strict=True)
        ]
        with builder.when(builder.apply("and", a[0], b[0])):
            given = zip((*self.operands[0], *self.operands[1]), (*a[1:], *b[1:]), strict=True)
            cloner = Cloner({name: value for name, value in given if name is not None})
            builder.emit(*cloner.body(self.merge))
            for variable, result in zip(joined[1:], self.results, strict=True):
                builder.write(variable, cloner.of(result))
        return [builder.read(variable) for variable in joined]

    def deliver(self, builder: ir.Builder, total: State) -> None:
        start: State = [ir.TRUE, *map(builder.read, self.targets)]
        for target, value in zip(self.targets, self.join(builder, start, total)[1:], strict=True):
            builder.write(target, value)


def _calls(body: ir.Body) -> dict[ir.Value, list[ir.Apply]]:
    calls = defaultdict(list)
    for statement in ir.walk(body):
        if isinstance(statement, ir.Apply) and is_mark(statement):
            calls[statement.operands[2]].append(statement)
    return calls


def _number(mark: ir.Apply) -> tuple[int, int]:
    """A mark's position and role."""
    number = mark.operands[1]
    assert isinstance(number, ir.Const)
    return divmod(int(number.value), 3)


def combined_variables(body: ir.Body) -> list[tuple[ir.Variable, ...]]:
    """For each call, the variables that are given its results."""
    writes = [s for s in ir.walk(body) if isinstance(s, ir.Write)]
    results = (
        {m.result for m in call if _number(m)[1] == _RESULT} for call in _calls(body).values()
    )
    return [tuple({w.variable: None for w in writes if w.value in made}) for made in results]


def recognise_combination(
    before: ir.Builder, loop: ir.Forall, part: ir.Body, variables: Sequence[ir.Variable]
) -> tuple[Combination, ir.Body] | None:
    """A reduction and the code that updates it, from the loop's slice for its variables."""
    calls = list(_calls(part).values())
    marks: dict[int, dict[int, ir.Apply]] = {_STATE: {}, _ITEM: {}, _RESULT: {}}
    for mark in calls[0] if len(calls) == 1 else ():
        position, role = _number(mark)
        if marks[role].setdefault(position, mark) is not mark:
            return None
    if not (marks[_RESULT] and (found := _region(part, calls[0]))):
        return None
    # Its checks stay: numbers that overflow in another grouping must not give a wrong result.
    whole, _ = _region(loop.body, calls[0]) or found
    region, targets = found[0], _targets(part, marks, found[1], variables)
    results = tuple(mark.operands[0] for mark in marks[_RESULT].values())
    merge = ir.rewrite(whole, lambda s: () if is_mark(s) else (s,))
    merge = eliminate_dead_code(merge, results)
    operands = [
        [marks[role][k].result if k in marks[role] else None for k in marks[_RESULT]]
        for role in (_STATE, _ITEM)
    ]
    inner = ir.definitions(loop.body)
    impure = [temp for temp, statement in inner.items() if not ir.is_pure(statement)]
    varying = ForwardSlice(loop.body, [*loop.indices, *impure]).values
    used = [*dataflow.free_temps(merge), *(r for r in results if r not in ir.definitions(merge))]
    others = [value for value in used if value not in (*operands[0], *operands[1])]
    items = [marks[_ITEM][k].operands[0] if k in marks[_ITEM] else None for k in marks[_RESULT]]
    if (
        targets is None
        or ir.accesses(merge)
        or ir.escapes(merge)
        or dataflow.holds(merge, ir.Print)
        or dataflow.upward_exposed(merge)
        or not varying.isdisjoint(others)
    ):
        return None
    fixed = Cloner({value: before_loop(before, loop, value) for value in others})
    merge = fixed.body(merge)
    own = ir.Variable(ir.BOOL, "has an item"), *map(replace, targets)
    combination = Combination(
        targets, own, merge, (operands[0], operands[1]), tuple(map(fixed.of, results))
    )

    builder = ir.Builder(region[0].location)
    item = [value or zero for value, zero in zip(items, combination.initial()[1:], strict=True)]
    state = combination.join(builder, [*map(builder.read, own)], [ir.TRUE, *item])
    for variable, value in zip(own, state, strict=True):
        builder.write(variable, value)

    def visit(body: ir.Body) -> Iterator[ir.Statement]:
        for statement in body:
            if statement is region[-1]:
                yield from builder.finish()
            elif any(statement is each for each in region):
                yield from filter(ir.is_pure, [statement])  # The items may be converted there.
            elif not (isinstance(statement, ir.Write) and statement.variable in targets):
                yield ir.map_bodies(statement, lambda inner: tuple(visit(inner)))

    share = eliminate_dead_code(without_marks(tuple(visit(part))), own)
    # The items, and whether they come, must not depend on the state.
    is_apart = set(targets).isdisjoint(ir.variables(share))
    is_whole = inner.keys().isdisjoint(dataflow.free_temps(share))
    return (combination, share) if is_apart and is_whole else None


def _region(body: ir.Body, marks: Sequence[ir.Apply]) -> tuple[ir.Body, ir.Body] | None:
    """The statements from a call's first mark to its last, and those sure to run after them."""
    places = [k for k, statement in enumerate(body) if any(statement is mark for mark in marks)]
    if len(places) == len(marks):
        rest = body[places[-1] + 1 :]
        end = next((k for k, statement in enumerate(rest) if ir.escapes((statement,))), None)
        return body[places[0] : places[-1] + 1], rest[:end]
    found = (_region(inner, marks) for s in body for inner in ir.bodies(s))
    return next(filter(None, found), None)


def _targets(
    body: ir.Body, marks: _Marks, after: ir.Body, variables: Sequence[ir.Variable]
) -> tuple[ir.Variable, ...] | None:
    """The variable of each result, if it gets nothing else, and is the state that goes in."""
    definitions = ir.definitions(body)
    writes: dict[object, ir.Variable] = {
        w.value: w.variable for w in after if isinstance(w, ir.Write)
    }
    targets = {
        k: writes[mark.result] for k, mark in marks[_RESULT].items() if mark.result in writes
    }
    every = [
        s.variable for s in ir.walk(body) if isinstance(s, ir.Write) and s.variable in variables
    ]
    reads = {k: definitions.get(mark.operands[0]) for k, mark in marks[_STATE].items()}
    is_plain = (
        len(every) == len({*targets.values()}) == len(marks[_RESULT])
        and {*every} == {*targets.values()}
        and all(isinstance(s, ir.Read) and s.variable is targets.get(k) for k, s in reads.items())
        and all(
            k in targets and m.operands[0].type is targets[k].type for k, m in marks[_ITEM].items()
        )
    )
    return tuple(targets.values()) if is_plain else None
