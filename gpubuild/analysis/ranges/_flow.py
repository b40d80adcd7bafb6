"""One walk through a kernel, which carries values and facts through its branches and loops."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from gpubuild import ir

from .. import guards
from . import _conditions as conditions
from . import intervals
from ._conditions import Formula, Truth
from ._facts import ALWAYS, UNBOUNDED, Fact, Proviso, Slack, Symbol
from ._loops import Guesses, Head, guess
from ._prover import Demand, Prover, Scope
from ._provisos import both, either
from ._values import Arithmetic, Integer, is_manageable, merged, term_of, unwrapped
from .idioms import Idioms

_Known: TypeAlias = Integer | Truth
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_MAX_CASES = 4
_MAX_REPEATED = 20_000
"""The statements that may be walked again for a loop's guesses. Later loops get none."""


@dataclass
class _State:
    """What is known on one path."""

    variables: dict[ir.Variable, _Known]
    scope: Scope

    def fork(self) -> _State:
        return _State(dict(self.variables), self.scope)


def _is_tracked(datatype: ir.Type) -> bool:
    return isinstance(datatype, ir.Scalar) and not datatype.is_float


def _unknown(holder: ir.Value | ir.Variable) -> _Known:
    return Truth.unknown() if holder.type is ir.BOOL else Integer.unknown(ir.scalar_type(holder))


class Ranges:
    """What is known of a kernel's integers. A statement object that appears twice has no answers.

    With `may_guard`, answers may hold only under a `Proviso`, and each one assumes those of the
    checks before it. `wanted` are the values worth the time, if not all are. `limits` has the
    greatest value of `block_dim.x` and its like, where the device is known.
    """

    def __init__(
        self,
        kernel: ir.Kernel,
        may_guard: bool = False,
        wanted: Collection[object] | None = None,
        limits: Mapping[str, int] | None = None,
    ) -> None:
        self._prover, self._may_guard, self._wanted = Prover(may_guard), may_guard, wanted
        self._definitions = ir.definitions(kernel.body)
        self.idioms = Idioms(self._definitions)
        self._values: dict[ir.Value, _Known] = {}
        self._fitting: dict[ir.Value, Proviso | None] = {}
        self._checks: dict[int, Proviso | None] = {}
        self._unwrapped: dict[ir.Value, Proviso | None] = {}
        self._scopes: dict[int, Scope] = {}
        self._jumps: defaultdict[object, list[_State]] = defaultdict(list)
        """The paths that have jumped and not yet arrived, by kind of jump and label."""
        self._guesses: dict[tuple[ir.Label, ir.Variable], Guesses] = {}
        self._positions: dict[str, Integer] = {}
        self._repeated = 0
        self._is_between_loops = any(isinstance(s, ir.Forall) for s in ir.walk(kernel.body))
        """In the code around parallel loops, a failed check ends only one stage of a plan."""
        self._body(kernel.body, _State({}, self._start(kernel, limits or {})), None)
        for key, count in Counter(map(id, ir.walk(kernel.body))).items():
            if count > 1:
                self._checks.pop(key, None)
                self._scopes.pop(key, None)

    def passes(self, check: ir.Check) -> Proviso | None:
        """The proviso under which a check cannot fail, or None if none was found."""
        return self._checks.get(id(check))

    def is_unwrapped(self, index: ir.Value) -> Proviso | None:
        """The proviso under which an index that would count from the end is never negative."""
        return self._unwrapped.get(index)

    def fits(self, result: ir.Value) -> bool:
        """Whether a sum, a difference or a product never wraps."""
        return self._fitting.get(result) == ALWAYS

    def is_at_most(self, a: ir.Value | int, b: ir.Value | int, at: ir.Statement) -> bool:
        """Whether `a <= b` whenever a statement is reached."""
        if (scope := self._scopes.get(id(at))) is None:
            return False
        low, high = (
            Integer.number(v) if isinstance(v, int) else self._integer(v, scope) for v in (a, b)
        )
        if low.interval[1] <= high.interval[0]:
            return True
        proof = self._prover.prove(high.poly - low.poly, scope, Demand.NOTHING)
        return both(proof, low.proviso, high.proviso) == ALWAYS

    def _start(self, kernel: ir.Kernel, limits: Mapping[str, int]) -> Scope:
        extents = {slot for p in kernel.parameters for slot in p.extents}
        for number, slot in enumerate(kernel.slots):
            if slot.type is ir.BOOL:
                self._values[slot] = Truth.unknown(guards.slot(number))
            elif _is_tracked(slot.type):
                low, high = intervals.limits(ir.scalar_type(slot))
                interval = (0 if slot in extents else low), high
                self._values[slot] = Integer.of(Symbol(interval, guards.slot(number)))

        def extent(name: str, term: guards.Input, least: int = 1) -> Integer:
            return Integer.of(Symbol((least, limits.get(name, ir.I32.maximum)), term))

        def position(below: Integer) -> Integer:
            symbol = Symbol((0, below.interval[1] - 1))
            symbol.at_least(0)
            symbol.at_most(below.poly - 1)
            return Integer.of(symbol)

        facts, known = [], self._positions
        for k, axis in enumerate("xyz"):
            blocks = extent(f"grid_dim.{axis}", guards.Input("grid", k))
            threads = extent(f"block_dim.{axis}", guards.Input("block", k))
            threads = Integer.number(kernel.block[k]) if kernel.block else threads
            known |= {f"grid_dim.{axis}": blocks, f"block_dim.{axis}": threads}
            known |= {
                f"block_idx.{axis}": position(blocks),
                f"thread_idx.{axis}": position(threads),
            }
            # The stages of a plan have no array parameters, and may have more threads.
            if kernel.index is ir.I32 and extents:
                facts.append(Fact(-blocks.poly * threads.poly + ir.I32.maximum, slack=Slack.WIDE))
        known["lane"] = position(Integer.number(ir.WARP_SIZE))
        known["dynamic_shared_bytes"] = extent("", guards.Input("shared_bytes"), 0)
        return Scope().assuming(facts)

    def _known(self, value: ir.Value, scope: Scope) -> _Known:
        if isinstance(value, ir.Const):
            if value.type is ir.BOOL:
                return conditions.TRUE if value.value else conditions.FALSE
            return Integer.number(int(value.value))
        if value not in self._values:
            self._values[value] = _unknown(value)
        found: _Known = scope.index.get(value) or self._values[value]
        return found

    def _integer(self, value: ir.Value, scope: Scope) -> Integer:
        if isinstance(known := self._known(value, scope), Integer):
            return known
        options = [
            (Integer.number(int(bit)), self._facts(known.given(bit), scope))
            for bit in (False, True)
        ]
        return merged(options, known.term)

    def _truth(self, value: ir.Value, scope: Scope) -> Truth:
        known = self._known(value, scope)
        assert isinstance(known, Truth)
        return known

    def _facts(self, formula: Formula, scope: Scope) -> list[Fact]:
        return conditions.consequences(formula, self._prover, scope)[0]

    def _body(
        self, body: ir.Body, state: _State, branch: tuple[Truth, bool, Scope] | None
    ) -> list[_State]:
        """The state at a body's end, if that is reached. `branch` is what leads into the body."""
        for statement in body:
            scope = self._scopes[id(statement)] = state.scope
            match statement:
                case ir.Apply(ir.Temp() as temp) if _is_tracked(temp.type):
                    is_wanted = self._wanted is None or temp in self._wanted
                    known = self._apply(statement, temp, scope) if is_wanted else None
                    self._values[temp] = known or _unknown(temp)
                case ir.Read(temp, variable) if _is_tracked(temp.type):
                    self._values[temp] = state.variables.get(variable) or _unknown(temp)
                case ir.Load(temp) | ir.Atomic(temp) if _is_tracked(temp.type):
                    self._values[temp] = _unknown(temp)
                case ir.Write(variable, value) if _is_tracked(variable.type):
                    state.variables[variable] = self._known(value, scope)
                case ir.Check(ir.Const(value=False)):
                    if branch:  # It is a `raise`, so its arm must not be taken.
                        truth, outcome, outer = branch
                        proof = self._prove(truth, not outcome, outer)
                        self._checks[id(statement)] = self._where_reached(proof, outer)
                    if not self._is_between_loops:
                        self._jumps[ir.Return].append(state)
                        return []
                case ir.Check():
                    state.scope = self._check(statement, scope)
                case ir.Break(label) | ir.Continue(label):
                    self._jumps[type(statement), label].append(state)
                    return []
                case ir.Return():
                    self._jumps[ir.Return].append(state)
                    return []
                case ir.If() | ir.Block() | ir.Loop() | ir.Forall():
                    waiting = sum(map(len, self._jumps.values()))
                    if not (ends := self._compound(statement, state)):
                        return []
                    state = self._meet(ends, scope, sum(map(len, self._jumps.values())) > waiting)
        return [state]

    def _compound(
        self, statement: ir.If | ir.Block | ir.Loop | ir.Forall, state: _State
    ) -> list[_State]:
        if isinstance(statement, ir.If):
            truth, scope, ends = self._truth(statement.condition, state.scope), state.scope, []
            for arm, outcome in ((statement.then, True), (statement.otherwise, False)):
                inner = conditions.assume(truth, outcome, self._prover, scope)
                ends += self._body(
                    arm, _State(dict(state.variables), inner), (truth, outcome, scope)
                )
            return ends
        if isinstance(statement, ir.Block):
            ends = self._body(statement.body, state, None)
        elif isinstance(statement, ir.Loop):
            ends = self._loop(statement, state)
        else:
            ends = self._forall(statement, state)
        return ends + self._jumps.pop((ir.Break, statement.label), [])

    def _meet(self, ends: Sequence[_State], before: Scope, has_jumped: bool) -> _State:
        """Where paths join after a statement. With `has_jumped`, others have gone elsewhere."""
        first, *others = ends
        if not others:
            is_obscure = first.scope.is_obscure if has_jumped else before.is_obscure
            return _State(first.variables, replace(first.scope, is_obscure=is_obscure))
        learnt = [end.scope.facts[len(before.facts) :] for end in ends]
        shared = set(learnt[0]).intersection(*learnt[1:])
        scope = before.assuming(fact for fact in learnt[0] if fact in shared)
        variables: dict[ir.Variable, _Known] = {}
        for variable, known in first.variables.items():
            options = [
                (end.variables.get(variable), own) for end, own in zip(ends, learnt, strict=True)
            ]
            if all(value is known for value, _ in options):
                variables[variable] = known
            elif all(value for value, _ in options) and len(options) <= _MAX_CASES:
                numbers = [(v, own) for v, own in options if isinstance(v, Integer)]
                truths = [
                    (v, conditions.all_of(*own)) for v, own in options if isinstance(v, Truth)
                ]
                variables[variable] = (
                    merged(numbers, None) if numbers else conditions.one_of(truths)
                )
        return _State(variables, replace(scope, is_obscure=before.is_obscure or has_jumped))

    def _forall(self, loop: ir.Forall, state: _State) -> list[_State]:
        # Its iterations run in any order, and each thread has only a part of a reduction.
        for statement in ir.walk(loop.body):
            if isinstance(statement, ir.Write):
                state.variables.pop(statement.variable, None)
        inner, facts = state.fork(), []
        for index, value in zip(loop.indices, loop.extents, strict=True):
            extent = self._integer(value, state.scope)
            symbol = Symbol((0, max(extent.interval[1] - 1, 0)))
            symbol.at_least(0)
            if not extent.poly.atoms:  # A scope leaves out what the interval already says.
                symbol.at_most(extent.poly - 1, extent.proviso)
            facts.append(Fact(extent.poly - 1 - symbol.poly, extent.proviso))
            self._values[index] = Integer.of(symbol)
        inner.scope = inner.scope.assuming(facts)
        outer, self._is_between_loops = self._is_between_loops, False
        self._body(loop.body, inner, None)
        self._is_between_loops = outer
        self._jumps.pop((ir.Continue, loop.label), None)
        for left in self._jumps[ir.Break, loop.label]:
            left.variables, left.scope = dict(state.variables), state.scope
        return [state]

    def _loop(self, loop: ir.Loop, state: _State) -> list[_State]:
        writes: defaultdict[ir.Variable, list[ir.Write]] = defaultdict(list)
        statements = list(ir.walk(loop.body))
        for statement in statements:
            if isinstance(statement, ir.Write):
                writes[statement.variable].append(statement)
        starts = {v: state.variables.pop(v, None) for v in writes}
        waiting = {key: list(states) for key, states in self._jumps.items()}
        while True:
            count = Symbol((0, UNBOUNDED))
            count.at_least(0)
            heads = {
                v: Head(self._guess(v, loop, writes[v]), start, ir.scalar_type(v), count)
                for v, start in starts.items()
                if isinstance(start, Integer)
                and (self._wanted is None or v in self._wanted)
                and self._repeated < _MAX_REPEATED
            }
            inner = state.fork()
            inner.variables |= {variable: head.value for variable, head in heads.items()}
            ends = self._body(loop.body, inner, None)
            ends += self._jumps.pop((ir.Continue, loop.label), [])
            confirmed = [
                head.confirm([(self._number(end, v), end.scope) for end in ends], self._prover)
                for v, head in heads.items()
            ]
            if all(confirmed):
                return []
            self._repeated += len(statements)
            self._jumps = defaultdict(list, {key: list(states) for key, states in waiting.items()})

    @staticmethod
    def _number(state: _State, variable: ir.Variable) -> Integer:
        known = state.variables.get(variable)
        return known if isinstance(known, Integer) else Integer.unknown(ir.scalar_type(variable))

    def _guess(self, variable: ir.Variable, loop: ir.Loop, writes: Sequence[ir.Write]) -> Guesses:
        def reads(value: ir.Value) -> object:
            return getattr(self._definitions.get(value), "variable", None)

        def content(value: ir.Value) -> int:
            if parts := self.idioms.parts(value, "mul", "mul_nowrap", "convert"):
                return math.prod(content(part) for part in parts if _is_tracked(part.type))
            return abs(int(value.value)) if isinstance(value, ir.Const) else 1

        if (key := (loop.label, variable)) not in self._guesses:
            self._guesses[key] = guess(variable, loop, writes, self.idioms, reads, content)
        return self._guesses[key]

    def _apply(self, statement: ir.Apply, temp: ir.Temp, scope: Scope) -> _Known | None:
        name, values, scalar = statement.operation, statement.operands, ir.scalar_type(temp)
        if not values:
            return self._positions.get(name)
        if not ir.is_pure(statement) or not all(_is_tracked(value.type) for value in values):
            return None
        known = [self._known(value, scope) for value in values]
        term = term_of(statement, [each.term for each in known])
        if scalar is ir.BOOL:
            return replace(self._test(statement, known, scope), term=term)
        if name == "select":
            return self._select(statement, temp, term, scope)
        operands = [self._integer(value, scope) for value in values]
        blank = Symbol(intervals.interval(name, [o.interval for o in operands], scalar), term, True)
        arithmetic = Arithmetic(self._prover, scope, scalar, blank)
        if pair := self.idioms.floor_div(temp):
            self._fitting[temp] = None
            return arithmetic.floor_div(*(self._integer(value, scope) for value in pair))
        result, self._fitting[temp] = arithmetic.evaluate(name, operands)
        source = ir.scalar_type(values[0])
        if name == "convert" and source.is_signed and not scalar.is_signed:
            return replace(result, signed=operands[0] if source.bits <= scalar.bits else None)
        return result

    def _test(self, statement: ir.Apply, known: Sequence[_Known], scope: Scope) -> Truth:
        name, scalar = statement.operation, ir.scalar_type(statement.operands[-1])
        if scalar is ir.BOOL:
            return conditions.connective(name, [each for each in known if isinstance(each, Truth)])
        a, b, *_ = *(self._integer(value, scope) for value in statement.operands), Integer.number(0)
        if name in (*_COMPARISONS, "convert"):
            return conditions.comparison("ne" if name == "convert" else name, a, b, scalar)
        return Truth.unknown()

    def _select(
        self, statement: ir.Apply, temp: ir.Temp, term: guards.Term | None, scope: Scope
    ) -> Integer:
        test = self._truth(statement.operands[0], scope)
        first, second = (self._integer(value, scope) for value in statement.operands[1:])
        if pair := self.idioms.floor_mod(temp):
            blank = Symbol(intervals.hull([first.interval, second.interval]), term, True)
            arithmetic = Arithmetic(self._prover, scope, ir.scalar_type(temp), blank)
            return arithmetic.floor_mod(self._integer(pair[1], scope))
        if self.idioms.wrapped_index(temp):
            # Once for each launch, counting from the end costs nothing.
            demand = Demand.CONVENIENCE if term is None else Demand.NOTHING
            proof = conditions.refute(test.if_true, self._prover, scope, demand)
            proof = ALWAYS if second.interval[0] >= 0 else proof
            self._unwrapped[temp] = self._where_reached(proof, scope)
            if proof is not None:
                return replace(
                    second, interval=(max(second.interval[0], 0), max(second.interval[1], 0))
                )
        outcomes = (first, test.if_true), (second, test.if_false)
        return merged([(value, self._facts(given, scope)) for value, given in outcomes], term)

    @staticmethod
    def _where_reached(proof: Proviso | None, scope: Scope) -> Proviso | None:
        """A proviso that launches which do not come to the place need not meet."""
        ways_round = (frozenset({guards.operation("not", ir.BOOL, p)}) for p in scope.premises)
        return proof and either([proof, *ways_round])

    def _check(self, check: ir.Check, scope: Scope) -> Scope:
        """Try to prove a check, and give what holds after it."""
        truth = self._truth(check.condition, scope)
        result = self.idioms.overflow_test(check.condition)
        proof = self._fitting.get(result) if result else None
        if proof is None:
            proof = self._prove(truth, True, scope) if result is None or truth.term else None
        if scope.index.get(truth) is True:
            proof = ALWAYS
        self._checks[id(check)] = self._where_reached(proof, scope)
        if proof is None and self._is_between_loops:
            return scope
        scope = scope.noting(truth, True)
        if result is not None:
            return self._without_overflow(result, scope)
        return scope.assuming(self._facts(truth.if_true, scope)) if proof is None else scope

    def _prove(self, truth: Truth, outcome: bool, scope: Scope) -> Proviso | None:
        term = truth.term_for(outcome) if self._may_guard else None
        demand = Demand.SAFETY if term is None else Demand.NOTHING
        proof = conditions.refute(truth.given(not outcome), self._prover, scope, demand)
        return frozenset({term}) if proof != ALWAYS and term not in (None, 0) else proof

    def _without_overflow(self, result: ir.Value, scope: Scope) -> Scope:
        """What holds once a sum, a difference or a product is known not to have wrapped."""
        made, scalar = self._definitions[result], ir.scalar_type(result)
        assert isinstance(made, ir.Apply)
        operands = [self._integer(value, scope) for value in made.operands]
        whole = unwrapped(made.operation, operands, scalar)
        assert whole is not None
        old, proviso = self._integer(result, scope), operands[0].proviso | operands[1].proviso
        if not is_manageable(whole[0]):
            return scope
        return scope.noting(
            result, Integer(whole[0], intervals.clamped(whole[1], scalar), proviso, old.term)
        )
