"""Induction variables, and the loops whose iterations they count.

In `loop: i = $k; if i >= n: break; ...; $k = i + 2`, `$k` is an induction variable with step 2,
and the test is a bound on it. With a step of 1 and the test first, it is a counted loop.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from gpubuild import ir

from .control_flow import exit_test
from .slices import backward_slice

NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
"""The integer comparison that holds whenever another does not."""
_MIRRORED = {"gt": "lt", "ge": "le"}


@dataclass(frozen=True)
class Induction:
    """A write that adds a step to what was read from the same integer variable."""

    counter: ir.Temp
    """The value that was read."""
    step: ir.Value
    write: ir.Write


def inductions(loop: ir.Loop) -> Iterator[Induction]:
    """Every such write in a loop, whether or not each iteration makes it."""
    made = ir.definitions(loop.body)
    for write in ir.walk(loop.body):
        match made.get(write.value) if isinstance(write, ir.Write) else None:
            case ir.Apply(ir.Temp(ir.Scalar(is_integer=True)), "add" | "add_nowrap", operands):
                assert isinstance(write, ir.Write)
                for old, step in itertools.permutations(operands):
                    if isinstance(read := made.get(old), ir.Read) and (
                        read.variable is write.variable
                    ):
                        yield Induction(read.result, step, write)


@dataclass(frozen=True)
class Bound:
    """A test that leaves a loop unless `counter relation limit`. Limit and step are invariant."""

    induction: Induction
    relation: str
    """The operation `lt` or `le`."""
    limit: ir.Value
    condition: ir.Value
    """What the test branches on."""

    @property
    def variable(self) -> ir.Variable:
        return self.induction.write.variable

    @property
    def step(self) -> ir.Value:
        return self.induction.step

    def trip_count(self, start: ir.Value | None) -> int | None:
        """The iterations that pass this test from a starting value, if all is constant."""
        match start, self.limit, self.step:
            case ir.Const(_, first), ir.Const(_, last), ir.Const(_, step) if step > 0:
                return max(-int((first - last - (self.relation == "le")) // step), 0)
        return None


def bounds(loop: ir.Loop) -> list[Bound]:
    """A loop's tests of the variables that every iteration steps exactly once."""
    made = ir.definitions(loop.body)
    work = tuple(statement for statement in loop.body if not exit_test(statement))
    writes = Counter(s.variable for s in ir.walk(work) if isinstance(s, ir.Write))
    regular: dict[ir.Value, Induction] = {
        each.counter: each
        for each in inductions(loop)
        if writes[each.write.variable] == 1
        and each.step not in made
        and any(statement is each.write for statement in work)
    }
    found = []
    for condition, stays in filter(None, map(exit_test, loop.body)):
        if isinstance(test := made.get(condition), ir.Apply) and test.operation in NEGATED:
            relation = test.operation if stays else NEGATED[test.operation]
            counter, limit = test.operands
            if relation in _MIRRORED:
                relation, counter, limit = _MIRRORED[relation], limit, counter
            if counter in regular and limit not in made:
                found.append(Bound(regular[counter], relation, limit, condition))
    return found


@dataclass(frozen=True)
class CountedLoop:
    """A loop that starts by leaving unless a variable is below a bound."""

    loop: ir.Loop
    variable: ir.Variable
    counter: ir.Temp
    """The variable's value at the start of an iteration."""
    bound: ir.Value
    header: ir.Body
    """The read of the counter, and the operations before the test."""
    rest: ir.Body
    """What follows the test."""

    @property
    def step(self) -> ir.Write | None:
        """The write that adds one to the variable, if every iteration makes that and no other."""
        uses = [
            s
            for s in ir.walk(self.rest)
            if isinstance(s, ir.Read | ir.Write) and s.variable is self.variable
        ]
        if len(uses) != 1 or ir.escapes(self.rest) or not any(s is uses[0] for s in self.rest):
            return None
        by_one = self.counter, ir.const(ir.scalar_type(self.counter), 1), uses[0]
        found = (i.write for i in inductions(self.loop) if (i.counter, i.step, i.write) == by_one)
        return next(found, None)


def counted_loop(loop: ir.Statement) -> CountedLoop | None:
    """A statement as a counted loop, if it is one."""
    match loop:
        case ir.Loop(label, (ir.Read(counter, variable), *others)):
            header = (loop.body[0], *itertools.takewhile(ir.is_pure, others))
        case _:
            return None
    match loop.body[len(header) - 1 :]:
        case (
            ir.Apply(test, "lt" | "ge" as relation, (tested, bound)),
            ir.If(condition, then, otherwise),
            *rest,
        ) if tested is counter and condition is test:
            match (then, otherwise) if relation == "ge" else (otherwise, then):
                case (ir.Break(target),), () if target is label:
                    if counter not in backward_slice(header, [bound]):
                        return CountedLoop(loop, variable, counter, bound, header, tuple(rest))
    return None
