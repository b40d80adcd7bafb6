"""Finds out, by data flow, how a loop uses the variables that outlive an iteration."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.slices import ForwardSlice
from gpubuild.transforms.cse import equal_values

from ..arrays import KernelArrays
from . import checked as _checked
from .accumulations import accumulation_kind
from .kinds import Accumulation, Reduction, Selection
from .min_max import find_policy


class Carried(Exception):
    """A variable takes a value from one iteration to the next, and is no reduction."""

    def __init__(
        self,
        variable: ir.Variable,
        location: ir.Location,
        is_read: bool,
        unexplained: Sequence[ir.Variable],
    ) -> None:
        super().__init__(variable.name)
        self.variable, self.location, self.is_read = variable, location, is_read
        self.unexplained = unexplained
        """All the variables that are no reduction."""


class NeedsOrder(Exception):
    """A reduction has overflow checks that only running it in order can make."""

    def __init__(self, variable: ir.Variable, location: ir.Location) -> None:
        super().__init__(variable.name)
        self.variable, self.location = variable, location


def lasting_variables(body: ir.Body, read_outside: Collection[ir.Variable]) -> list[ir.Variable]:
    """The variables in which an iteration leaves a value for a later one, or for later code."""
    exposed = dataflow.upward_exposed(body)
    return [v for v in dataflow.writes(body) if v in exposed or v in read_outside]


def _with_own_copies(body: ir.Body, read_outside: Collection[ir.Variable]) -> ir.Body:
    """A body that only writes the variables which it sets anew and leaves for later code."""
    exposed = dataflow.upward_exposed(body)
    read = (s.variable for s in ir.walk(body) if isinstance(s, ir.Read))
    copies = {v: replace(v) for v in read if v in read_outside and v not in exposed}

    def change(statement: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(statement, ir.Read | ir.Write) and statement.variable in copies:
            yield replace(statement, variable=copies[statement.variable])
            if isinstance(statement, ir.Read):
                return
        yield statement

    return ir.rewrite(body, change)


class Recogniser:
    """Raises `Carried` or `NeedsOrder`, or else has the reductions and a body that keeps them.

    Only with `may_restart` does it take an extreme that starts again after a NaN.
    """

    def __init__(
        self,
        loop: ir.Forall,
        read_outside: Collection[ir.Variable],
        memory: KernelArrays,
        may_restart: bool = False,
    ) -> None:
        loop = replace(loop, body=_with_own_copies(loop.body, read_outside))
        self.body = loop.body
        self.reductions: list[Reduction] = []
        self.restarting: list[ir.Variable] = []
        """The extremes whose reductions are right only if no NaN comes."""
        self._may_restart = may_restart
        self.before = ir.Builder(loop.location)
        """What must run ahead of the loop."""
        self._loop, self._memory = loop, memory
        self._definitions = {**memory.definitions, **ir.definitions(loop.body)}
        written, exposed = dataflow.writes(loop.body), dataflow.upward_exposed(loop.body)
        self._lasting = lasting_variables(loop.body, read_outside)
        left = list(self._lasting)
        for recognise in (self._accumulation, self._extreme, self._last):
            for variable in self._lasting:
                if variable in left and isinstance(variable.type, ir.Scalar):
                    for member in recognise(variable, left):
                        left.remove(member)
        if left:
            variable = next((v for v in left if v in exposed), left[0])
            # A frontend may put a write far from its source, but not the step that makes its value.
            write = written[variable]
            step = self._definitions.get(write.value, write)
            is_near = isinstance(step, ir.Apply) and write.value in ir.definitions(loop.body)
            location = (step if is_near else write).location
            if location.line == loop.location.line and variable in exposed:
                location = exposed[variable].location
            raise Carried(variable, location, variable in exposed, left)

    def _flow_of(self, variable: ir.Variable) -> tuple[ForwardSlice, list[ir.Statement]]:
        """Where a variable's value goes, and the statements that work with it."""
        influence = ForwardSlice(self._loop.body, [variable])
        return influence, [s for s in ir.walk(self._loop.body) if influence.reaches(s)]

    def _members(self, influence: ForwardSlice) -> list[ir.Variable]:
        return [variable for variable in self._lasting if variable in influence.values]

    def _accumulation(self, variable: ir.Variable, left: list[ir.Variable]) -> list[ir.Variable]:
        influence, statements = self._flow_of(variable)
        checks = [s for s in statements if isinstance(s, ir.Check)]
        if self._members(influence) != [variable] or any(
            "overflow" not in c.message for c in checks
        ):
            return []
        kind, scalar = accumulation_kind(self._loop.body, variable), ir.scalar_type(variable)
        if kind is None:
            return []

        def wrap(statement: ir.Statement) -> Iterator[ir.Statement]:
            # In another order, a partial result may overflow where none did before.
            if isinstance(statement, ir.Apply) and statement.result in influence.values:
                statement = replace(
                    statement, operation=statement.operation.removesuffix("_nowrap")
                )
            yield statement

        self.body = ir.rewrite(self.body, wrap)
        if not checks:
            self.reductions.append(Accumulation(variable, kind))
        elif make := _checked.KINDS.get((kind, scalar)):
            self.reductions.append(checked := make(variable, checks[0]))
            self.body = checked.around(self.body)
        else:
            raise NeedsOrder(variable, checks[0].location)
        return [variable]

    def _is_only_passed_on(self, variable: ir.Variable) -> bool:
        """Whether a variable's value is at most copied, and ends up nowhere but in itself."""
        influence, statements = self._flow_of(variable)
        return (
            isinstance(variable.type, ir.Scalar)
            and self._members(influence) == [variable]
            and all(
                isinstance(s, ir.Read | ir.Write)
                or (
                    isinstance(s, ir.Apply)
                    and s.operation == "select"
                    and s.operands[0] not in influence.values
                )
                for s in statements
            )
        )

    def _extreme(self, leader: ir.Variable, left: list[ir.Variable]) -> list[ir.Variable]:
        influence, statements = self._flow_of(leader)
        members = self._members(influence)
        companions = [variable for variable in members if variable is not leader]
        effects = ir.Store, ir.Atomic, ir.Print
        if (
            not all(member in left for member in members)
            or not all(map(self._is_only_passed_on, companions))
            or any(isinstance(s, (*effects, ir.Load, ir.Check)) for s in statements)
            or any(
                isinstance(s, effects) and influence.controls(s) for s in ir.walk(self._loop.body)
            )
            or any(isinstance(holder.type, ir.Pointer) for holder in influence.values)
        ):
            return []
        same = equal_values(self._loop.body, self._memory)
        policy = find_policy(self._loop.body, leader, companions, self._definitions, same)
        if policy is None or (policy.nan == "replaces" and not self._may_restart):
            return []
        self.restarting += [leader] * (policy.nan == "replaces")
        keys = self._track(companions[0]) if companions else ()
        start = self.before.read(leader)
        self.reductions.append(Selection(tuple(companions), keys, (leader, policy, start)))
        return members

    def _last(self, variable: ir.Variable, left: list[ir.Variable]) -> list[ir.Variable]:
        if not self._is_only_passed_on(variable):
            return []
        self.reductions.append(Selection((variable,), self._track(variable)))
        return [variable]

    def _track(self, variable: ir.Variable) -> tuple[ir.Variable, ...]:
        """Add variables that hold the indices of the iteration whose value a variable has."""
        indices, (influence, _) = self._loop.indices, self._flow_of(variable)
        shadows = {
            holder: tuple(ir.Variable(index.type, "iteration") for index in indices)
            for holder in ir.variables(self.body)
            if holder in influence.values
        }
        keys: dict[ir.Value, Sequence[ir.Value]] = {}

        def shadow(statement: ir.Statement) -> ir.Body:
            builder = ir.Builder(statement.location)
            match statement:
                case ir.Read(temp, source) if source in shadows:
                    keys[temp] = [builder.read(key) for key in shadows[source]]
                case ir.Write(target, value) if target in shadows:
                    for key, index in zip(shadows[target], keys.get(value, indices), strict=True):
                        builder.write(key, index)
                case ir.Apply(ir.Temp() as temp, "select", (condition, a, b)) if keys.keys() & {
                    a,
                    b,
                }:
                    arms = zip(keys.get(a, indices), keys.get(b, indices), strict=True)
                    keys[temp] = [builder.apply("select", condition, *pair) for pair in arms]
            return (statement, *builder.finish())

        self.body = ir.rewrite(self.body, shadow)
        return shadows[variable]
