"""Proves that some code keeps the greatest or least of its candidates, whatever its shape.

Code that only compares values and chooses among them sees nothing but their order. So it is run on
every ordering of its inputs, NaN included, and on every outcome of its other conditions, and the
results are compared with those of each kind of extreme.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.slices import ForwardSlice, backward_slice

Cases: TypeAlias = np.ndarray[Any, Any]
"""A value in every case at once. A number is its rank among the inputs, or NaN."""

COMPARISONS: dict[str, Any] = {
    name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_MAX_CASES = 1 << 19
_OLD, _OPAQUE, _FIRST_TAG = -1000.0, 999.0, 1000.0
_LOGIC: dict[str, Any] = {
    "and": np.logical_and,
    "or": np.logical_or,
    "xor": np.logical_xor,
    "not": np.logical_not,
}
_CHOOSING: dict[str, Any] = {"min": np.fmin, "max": np.fmax, "select": np.where}
_UNDERSTOOD: Mapping[str, Any] = COMPARISONS | _LOGIC | _CHOOSING


@dataclass(frozen=True)
class Policy:
    """Which of two candidates wins."""

    greatest: bool
    last_on_tie: bool
    nan: Literal["ignored", "loses", "wins", "replaces"]
    """An ignored NaN is never taken, but stays if it is there at the start, as in `if x > best`.

    One that `replaces` is always taken and never stays, so only the order decides what comes out.
    """

    def takes(self, new: Cases, old: Cases) -> Cases:
        ahead = new > old if self.greatest else new < old
        ahead = ahead | ((new == old) & self.last_on_tie)
        if self.nan == "loses":
            ahead |= np.isnan(old) & ~np.isnan(new)
        elif self.nan == "wins":
            ahead |= np.isnan(new) & (~np.isnan(old) | self.last_on_tie)
        elif self.nan == "replaces":
            ahead |= np.isnan(new) | np.isnan(old)
        return np.asarray(ahead)


_POLICIES = [
    Policy(greatest, last, nan)
    for nan in ("ignored", "loses", "wins", "replaces")
    for last in (False, True)
    for greatest in (True, False)
]


def find_policy(
    body: ir.Body,
    leader: ir.Variable,
    companions: Sequence[ir.Variable],
    definitions: Mapping[ir.Value, ir.Statement],
    same: Mapping[ir.Value, ir.Value],
) -> Policy | None:
    """The extreme that `leader` keeps, if the companions change exactly when it takes a value."""
    influence = ForwardSlice(body, [leader, *companions])
    policies = [policy for policy in _POLICIES if not (companions and policy.nan == "replaces")]
    for region in _regions(body, influence):
        if region is None or not {leader, *companions}.issuperset(dataflow.upward_exposed(region)):
            return None
        policies = _Trial(region, leader, companions, influence, definitions, same).passed(policies)
        if not policies:
            return None
    return policies[0]


def _regions(body: ir.Body, influence: ForwardSlice) -> Iterator[ir.Body | None]:
    """The pieces between inner loops, less what has no bearing. Each must be a whole update."""

    def bears(statement: ir.Statement) -> bool:
        inner = ir.walk((statement,))
        return any(map(influence.reaches, inner)) or bool(ir.escapes((statement,)))

    def trimmed(body: ir.Body) -> ir.Body:
        return tuple(ir.map_bodies(s, trimmed) for s in body if bears(s))

    for loops, group in itertools.groupby(trimmed(body), lambda s: dataflow.holds((s,), ir.Loop)):
        if not loops:
            region = tuple(group)
            if any(map(influence.reaches, ir.walk(region))):
                yield region
            continue
        for statement in group:
            if influence.reaches(statement):
                yield None
            for inner in ir.bodies(statement):
                yield from _regions(inner, influence)


def _keeps_order(source: ir.Scalar, target: ir.Scalar) -> bool:
    """Whether every value of one type is a value of the other."""
    if source is ir.BOOL or target is ir.BOOL:
        return source is ir.BOOL
    if target.is_float:
        return source.bits <= target.bits if source.is_float else source.bits < target.bits
    if source.is_float:
        return False
    return target.minimum <= source.minimum and source.maximum <= target.maximum


class _Unknown(Exception):
    """A branch depends on more than the order of the inputs."""


class _Trial:
    """One region, with a case for every ordering of its inputs. None is a value that is unknown."""

    def __init__(
        self,
        region: ir.Body,
        leader: ir.Variable,
        companions: Sequence[ir.Variable],
        influence: ForwardSlice,
        definitions: Mapping[ir.Value, ir.Statement],
        same: Mapping[ir.Value, ir.Value],
    ) -> None:
        self._values: dict[dataflow.Holder, Cases | None] = {}
        self._region, self._leader, self._companions = region, leader, companions
        self._influence, self._definitions, self._same = influence, definitions, same
        self._count = 1
        self._is_flag = leader.type is ir.BOOL
        self._inputs: dict[ir.Value, Cases] = {}
        self._opaque = self._find_opaque()
        statements = [s for s in ir.walk(region) if ir.result(s) not in self._opaque]
        comparisons = [
            s for s in statements if isinstance(s, ir.Apply) and s.operation in COMPARISONS
        ]
        self._sign_tests = [
            s.result for s in comparisons if s.result and self._opaque.intersection(s.operands)
        ]
        """Conditions on the state that are not about order, which must make no difference."""
        statements = [s for s in statements if ir.result(s) not in self._sign_tests]
        compared = [v for s in comparisons if s.result not in self._sign_tests for v in s.operands]
        ordered = backward_slice(tuple(statements), [leader, *compared])
        given = [v for s in statements for v in ir.operands(s) if v not in influence.values]
        self._candidates = list(
            {self._source(v): None for v in given if v in ordered and not self._is_fixed(v)}
        )
        self._candidates = [v for v in self._candidates if v.type is not ir.BOOL]
        self._conditions: dict[ir.Value, None] = {}
        self._tags: dict[ir.Value, float] = {}
        for value in given:
            self._explain(value)

    def _find_opaque(self) -> set[ir.Value]:
        """What is computed from the state by more than comparing and choosing."""
        opaque: set[ir.Value] = set()
        for statement in ir.walk(self._region):
            if isinstance(statement, ir.Apply) and statement.result:
                name, scalar = statement.operation, statement.result.type
                is_logic = name in _LOGIC and (
                    scalar is ir.BOOL or (self._is_flag and name != "not")
                )
                understood = is_logic or name in _CHOOSING or name == "convert"
                inherits = name != "select" and opaque.intersection(statement.operands)
                if name not in COMPARISONS and (inherits or not understood):
                    opaque.add(statement.result)
        return opaque

    def _is_fixed(self, value: ir.Value) -> bool:
        """Whether a constant stands for itself, and not for any candidate."""
        return isinstance(value, ir.Const) and (
            value.type is ir.BOOL
            or math.isnan(value.value)
            or (self._is_flag and value.value in (0, 1))
        )

    def _source(self, value: ir.Value) -> ir.Value:
        while isinstance(step := self._definitions.get(value), ir.Apply):
            if step.operation != "convert" or not _keeps_order(
                ir.scalar_type(step.operands[0]), ir.scalar_type(value)
            ):
                break
            value = step.operands[0]
        return self._same.get(value, value)

    def _derivation(self, value: ir.Value) -> ir.Apply | None:
        """The operation of a condition that says something about the candidates."""
        step = self._definitions.get(value)
        if isinstance(step, ir.Apply) and value.type is ir.BOOL:
            is_test = step.operation in COMPARISONS
            if is_test and all(self._source(v) in self._candidates for v in step.operands):
                return step
            if step.operation in _LOGIC and any(map(self._derivation, step.operands)):
                return step
        return None

    def _explain(self, value: ir.Value) -> None:
        value = self._source(value)
        if self._is_fixed(value) or value in self._candidates:
            return
        if step := self._derivation(value):
            for operand in step.operands:
                self._explain(operand)
        elif value.type is ir.BOOL:
            self._conditions[value] = None
        else:
            self._tags.setdefault(value, _FIRST_TAG + len(self._tags))

    def _value(self, value: ir.Value) -> Cases | None:
        if value in self._influence.values:
            return self._values.get(value)
        value = self._source(value)
        if value in self._inputs:
            return self._inputs[value]
        if step := self._derivation(value):
            return self._compute(step)
        if isinstance(value, ir.Const) and self._is_fixed(value):
            return np.array([float(value.value)])
        return np.array([self._tags.get(value, _OPAQUE)])

    def _run(self, body: ir.Body, active: Cases, left: dict[ir.Label, Cases]) -> Cases:
        """Run a body in some cases, and tell which reach its end. `left` gets those that jump."""
        for statement in body:
            match statement:
                case ir.Read(temp, variable):
                    self._values[temp] = self._values.get(variable)
                case ir.Write(variable, value):
                    new = self._value(value)
                    old = self._values.get(variable, new)
                    if new is not None and not active.all():
                        new = None if old is None else np.where(active, new, old)
                    self._values[variable] = new
                case ir.If(condition, then, otherwise):
                    if (taken := self._value(condition)) is None:
                        raise _Unknown
                    arms = (then, active & (taken != 0)), (otherwise, active & (taken == 0))
                    active = np.logical_or(*(self._run(*arm, left) for arm in arms))
                case ir.Block(label, inner):
                    active = self._run(inner, active, left) | left.pop(label, False)
                case ir.Break(label) | ir.Continue(label):
                    left[label] = active | left.get(label, False)
                    return np.zeros_like(active)
                case ir.Apply(ir.Temp() as temp):
                    is_given = temp in self._sign_tests
                    self._values[temp] = (
                        self._inputs[temp] if is_given else self._compute(statement)
                    )
        return active

    def _compute(self, statement: ir.Apply) -> Cases | None:
        name = statement.operation
        known = [v for v in map(self._value, statement.operands) if v is not None]
        if len(known) < len(statement.operands):
            return None
        if statement.result in self._opaque:
            # Adding is a common way to pass a NaN on.
            return np.where(name == "add" and np.isnan(sum(known)), np.nan, _OPAQUE)
        if name == "convert":
            return known[0] if self._is_lossless(statement) else None
        if name in COMPARISONS and any((np.abs(v) >= _OPAQUE).any() for v in known):
            return None
        return np.asarray(_UNDERSTOOD[name](*known), float)

    def _is_lossless(self, conversion: ir.Apply) -> bool:
        source, target = conversion.operands[0].type, conversion.result and conversion.result.type
        assert isinstance(source, ir.Scalar) and isinstance(target, ir.Scalar)
        return _keeps_order(source, target) or all(
            _keeps_order(ir.scalar_type(v), target) for v in (self._leader, *self._candidates)
        )

    def _outcome(self, start: Cases) -> list[Cases] | None:
        """The leader and its companions after the region."""
        self._values = {self._leader: start, **dict.fromkeys(self._companions, np.array([_OLD]))}
        try:
            self._run(self._region, np.ones(self._count, bool), {})
        except _Unknown:
            return None
        found = [self._values[variable] for variable in (self._leader, *self._companions)]
        known = [np.broadcast_to(cases, self._count) for cases in found if cases is not None]
        return known if len(known) == len(found) else None

    def passed(self, policies: Sequence[Policy]) -> list[Policy]:
        """The policies that the region follows."""
        if self._is_flag and self._candidates:
            return []

        def domain(holder: dataflow.Holder) -> list[float]:
            ranks = range(2 if holder.type is ir.BOOL else len(self._candidates) + 1)
            can_be_nan = ir.scalar_type(holder).is_float and not isinstance(holder, ir.Const)
            return [*ranks, *[math.nan] * can_be_nan]

        inputs = [*self._candidates, *self._conditions, *self._sign_tests]
        domains = [domain(holder) for holder in (self._leader, *inputs)]
        self._count = math.prod(map(len, domains))
        if self._count > _MAX_CASES:
            return []
        start, *columns = (grid.ravel().astype(float) for grid in np.meshgrid(*domains))
        self._inputs = dict(zip(inputs, columns, strict=True))
        actual = self._outcome(start)
        self._inputs |= dict.fromkeys(self._sign_tests, np.zeros(1))
        kept = []
        for greatest in (True, False):
            # From the worst possible start, the region shows which candidate it offers.
            if self._is_flag:
                worst = float(not greatest)
            else:
                worst = -1.0 if greatest else len(self._candidates) + 1.0
            offer = self._outcome(np.array([worst]))
            if actual is None or offer is None:
                return []
            offered = offer[0] != worst
            if any((offered != (companion != _OLD)).any() for companion in offer[1:]):
                continue
            if (np.abs(offer[0]) >= _OPAQUE).any():
                continue
            olds = [start, *[np.array([_OLD])] * len(self._companions)]
            for policy in policies:
                taken = offered & policy.takes(offer[0], start)
                if policy.greatest == greatest and all(
                    np.array_equal(np.where(taken, new, old), got, equal_nan=True)
                    for new, old, got in zip(offer, olds, actual, strict=True)
                ):
                    kept.append(policy)
        return [policy for policy in policies if policy in kept]
