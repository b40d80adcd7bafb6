"""Symbolic execution of one iteration: each access's subscripts, and when it runs, as formulas.

Whatever is not understood becomes a symbol with no definition, or a condition that may go either
way. So the formulas allow at least all that the loop can do.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.alias import changes
from gpubuild.analysis.loops import counted_loop
from gpubuild.analysis.slices import ForwardSlice

from ..arrays import KernelArrays, unwrapped
from .constraints import (
    NEVER,
    Formula,
    Term,
    any_of,
    as_hints,
    at_least,
    equal,
    less,
    unequal,
)
from .solver import Solver, TooHard
from .symbols import Kind, Symbols

_MAX_PARTS = 24
_MAX_DEPTH = 60
_SMALL_FACTOR = 64
"""A product with a constant up to this is taken not to wrap, as a sum of signed integers is."""
_HASH_FACTOR = 4096
"""A product with a greater constant is likely to be meant to wrap."""
_RING = ("add", "sub", "mul", "neg", "shl", "flat_index")


@dataclass(frozen=True)
class Outcomes:
    """What follows from a condition's being true, and from its being false."""

    true: Formula = ()
    false: Formula = ()

    def __invert__(self) -> Outcomes:
        return Outcomes(self.false, self.true)

    def __and__(self, other: Outcomes) -> Outcomes:
        return Outcomes(self.true + other.true, any_of(self.false, other.false))

    def __or__(self, other: Outcomes) -> Outcomes:
        return ~(~self & ~other)

    def __xor__(self, other: Outcomes) -> Outcomes:
        return Outcomes(
            any_of(self.true + other.false, self.false + other.true),
            any_of(self.true + other.true, self.false + other.false),
        )


def _below(a: Term, b: Term | int) -> Outcomes:
    return Outcomes(less(a, b), at_least(a, b))


@dataclass
class _State:
    path: Formula = ()
    variables: dict[ir.Variable, ir.Value] = field(default_factory=dict)


class Iteration:
    """The formulas of a loop's body. With `wraps` off, no index is taken to be negative.

    `cursors` are the carried variables that may only grow, as a compaction's count does, each with
    its value before the loop. The formulas hold only if all are found in `rising`.
    """

    def __init__(
        self,
        loop: ir.Forall,
        memory: KernelArrays,
        cursors: Mapping[ir.Variable, ir.Value],
        wraps: bool = True,
    ) -> None:
        self.symbols, self._wraps = Symbols(), wraps
        inner, written = ir.definitions(loop.body), changes(loop.body)
        self.definitions = {**memory.definitions, **inner}
        self._lengths = {extent for shape in memory.shapes.values() for extent in shape}
        self.changing = changing = {
            load.result
            for load in inner.values()
            if isinstance(load, ir.Load) and any(memory.may_alias(load, w) for w in written)
        }
        """The results of the loads whose arrays the loop may write."""
        impure = [temp for temp, statement in inner.items() if not ir.is_pure(statement)]
        steady = {t for t in impure if isinstance(inner[t], ir.Load) and t not in changing}
        self.inside = ForwardSlice(loop.body, [*loop.indices, *impure]).values
        """What cannot be computed before the loop."""
        seeds = [*loop.indices, *(temp for temp in impure if temp not in steady)]
        self.varying = ForwardSlice(loop.body, seeds).values
        self._changing = ForwardSlice(loop.body, changing).values
        self._checked = {
            s.values
            for s in ir.walk(loop.body)
            if isinstance(s, ir.Check) and "overflow" in s.message
        }
        self._terms: dict[ir.Value, Term] = {}
        self._modular: set[ir.Value] = set()
        """The values whose terms are right only modulo 2**32."""
        self._reinterpreted: set[ir.Value] = set()
        """Those of them that were unsigned or wider at some step."""
        self._exact: dict[ir.Value, Term] = {}
        self._atoms: dict[ir.Value, Term] = {}
        self._outcomes: dict[ir.Value, Outcomes] = {}
        self._quotients: dict[tuple[Term, Term, bool], tuple[Term, Term]] = {}
        self._merges: dict[ir.Value, list[tuple[Formula, ir.Value]]] = {}
        self._copies: dict[ir.Value, ir.Value] = {}
        self.counters: dict[Term, tuple[ir.Value, ir.Value]] = {}
        """The start and the end of each inner loop that counts up."""
        self.flips: list[tuple[Term, Term, Term]] = []
        """Each `a ^ mask` whose mask is the same in all iterations, as (a, mask, result)."""
        self._wrap_paths: dict[ir.Value, Formula] = {}
        self._assumed: dict[ir.Value, Formula] = {}
        self._limits: dict[int, Term] = {}
        """An upper bound of each index."""
        self._depth, self._is_count = 0, False
        self._has_signed_bounds = True
        self._mask = at_least(self.symbols.new(Kind.MASK), 0)
        self.indices = [
            self._terms.setdefault(i, self.symbols.new(Kind.DEFINED)) for i in loop.indices
        ]
        self.extents: list[Term] = []
        """The upper bounds of the indices."""
        self._is_count = True  # Frontends count a range's values exactly, in unsigned arithmetic.
        self.domain: Formula = ()
        for index, extent in zip(self.indices, loop.extents, strict=True):
            self._has_signed_bounds = True
            self.domain += at_least(index, 0) + self._within(index, extent)
        self._is_count = False
        self.paths: dict[int, Formula] = {}
        """By its `id`, what holds whenever an access runs."""
        self._breaks: dict[ir.Label, list[_State]] = defaultdict(list)
        self._names_branches = bool(cursors)
        firsts: dict[ir.Variable, ir.Value] = {v: ir.Temp(v.type) for v in cursors}
        for variable, first in firsts.items():
            self.varying.add(first)
            self._terms[first] = self.symbols.new(Kind.DEFINED)
            self.domain += at_least(self._terms[first], self.exact(cursors[variable]))
        self.rising: dict[ir.Variable, tuple[Term, Term]] = {}
        """The value of each such cursor at an iteration's start, and at its end."""
        for end in self._run(loop.body, _State((), dict(firsts))):
            for variable in filter(end.variables.__contains__, firsts):
                span = self._terms[firsts[variable]], self.exact(end.variables[variable])
                if not self._is_possible(less(span[1], span[0]) + self.domain):
                    self.rising[variable] = span

    def _is_possible(self, formula: Formula) -> bool:
        try:
            return Solver(self.symbols).is_possible(formula)
        except TooHard:
            return True

    def _within(self, index: Term, extent: ir.Value) -> Formula:
        """That an index is below an extent, without the cases in which the loop never runs."""
        match self.definitions.get(extent):
            case ir.Apply(_, "max", (a, ir.Const(value=0)) | (ir.Const(value=0), a)):
                return self._within(index, a)
            case ir.Apply(_, "min", (a, ir.Const(value=ir.I32.maximum))):
                return self._within(index, a)
            case ir.Apply(_, "min", (a, b)):
                return self._within(index, a) + self._within(index, b)
            case ir.Apply(_, "convert", (a,)) if _is_word(a):
                return self._within(index, a)
            case ir.Apply(_, "select", (condition, a, ir.Const(value=0))):
                if isinstance(test := self.definitions.get(condition), ir.Apply):
                    self._has_signed_bounds = test.operands[0].type not in (ir.U32, ir.U64)
                return as_hints(self.outcomes(condition).true) + self._within(index, a)
        self.extents.append(self.term(extent))
        self._limits[min(index.symbols)] = self.extents[-1]
        return less(index, self.extents[-1])

    def _run(self, body: ir.Body, state: _State) -> list[_State]:
        """The state at the end of a body, if that is reached."""
        for statement in body:
            ends = [state]
            match statement:
                case ir.Read(temp, variable):
                    self._copies[temp] = state.variables.setdefault(variable, temp)
                case ir.Write(variable, value):
                    state.variables[variable] = value
                case ir.Load() | ir.Store() | ir.Atomic():
                    self.paths[id(statement)] = state.path
                case ir.Apply(ir.Temp() as temp, "select"):
                    self._wrap_paths[temp] = state.path
                case ir.Check(condition):
                    state.path += as_hints(self._in_bounds(condition))
                case ir.If(condition, then, otherwise):
                    outcomes, ends = self.outcomes(condition), []
                    for arm, fact in ((then, outcomes.true), (otherwise, outcomes.false)):
                        ends += self._run(arm, _State(state.path + fact, dict(state.variables)))
                    if len(ends) == 2 and not ir.escapes((statement,)):
                        ends = [replace(self._merged(ends, statement), path=state.path)]
                case ir.Block(label, inner):
                    ends = self._run(inner, state) + self._breaks.pop(label, [])
                case ir.Loop():
                    self._loop(statement, state)
                case ir.Break(label):
                    self._breaks[label].append(state)
                    return []
                case ir.Continue() | ir.Return():
                    return []
            if not ends:
                return []
            state = self._merged(ends, statement)
        return [state]

    def _merged(self, states: Sequence[_State], statement: ir.Statement) -> _State:
        if len(states) == 1:
            return states[0]
        columns = zip(*(state.path for state in states), strict=False)
        shared = len([*itertools.takewhile(lambda parts: len(set(parts)) == 1, columns)])
        ways = [
            tuple(p for p in state.path[shared:] if not getattr(p, "is_hint", False))
            for state in states
        ]
        merged = _State(states[0].path[:shared] + any_of(*ways))
        for variable, first in states[0].variables.items():
            values = [s.variables[variable] for s in states if variable in s.variables]
            if len(values) == len(states):
                if any(value != first for value in values):
                    # A definition must hold whether or not the statement is left by its end.
                    if ir.escapes((statement,)):
                        continue
                    first = ir.Temp(variable.type)
                    self._merges[first] = list(zip(ways, values, strict=True))
                    self.varying.add(first)
                merged.variables[variable] = first
        return merged

    def _loop(self, loop: ir.Loop, state: _State) -> None:
        starts = {v: state.variables.pop(v, None) for v in dataflow.writes(loop.body)}
        inside = _State(state.path, dict(state.variables))
        for variable, start in starts.items():
            if start is not None and (found := self._induction(loop, variable)):
                inside.variables[variable] = counter = ir.Temp(variable.type)
                self.varying.add(counter)
                rounds = self.symbols.new(Kind.DEFINED)
                self.symbols.define(rounds, at_least(rounds, 0))
                self._terms[counter] = self.term(start) + self.term(found[1]) * rounds
                if {start, found[1]} & self._modular:
                    self._modular.add(counter)
                if {start, found[1]} & self._reinterpreted:
                    self._reinterpreted.add(counter)
                counted, step = counted_loop(loop), self.term(found[1])
                if counted and counted.counter is found[0] and less(0, step) == ():
                    self.counters[self._terms[counter]] = start, counted.bound
        self._run(loop.body, inside)

    def _induction(self, loop: ir.Loop, variable: ir.Variable) -> tuple[ir.Temp, ir.Value] | None:
        """The first read of a variable to which a loop only adds one fixed step, and that step."""
        uses = [
            s
            for s in ir.walk(loop.body)
            if isinstance(s, ir.Read | ir.Write) and s.variable is variable
        ]
        first, steps = uses[0], set[ir.Value | None]()
        if not isinstance(first, ir.Read) or variable.type not in (ir.I32, ir.I64):
            return None
        for write in uses:
            match self.definitions.get(write.value) if isinstance(write, ir.Write) else write:
                case ir.Apply(_, "add" | "add_nowrap", (first.result, step) | (step, first.result)):
                    steps.add(None if step in self.varying else step)
                case ir.Apply(_, "sub" | "sub_nowrap", (first.result, ir.Const() as back)):
                    steps.add(ir.const(back.type, -back.value))
                case ir.Read():
                    pass
                case _:
                    return None
        return (first.result, only) if len(steps) == 1 and (only := steps.pop()) else None

    def _in_bounds(self, condition: ir.Value) -> Formula:
        """What a check of an index against a length says, if it is one."""
        match self.definitions.get(condition):
            case ir.Apply(_, "lt", (index, length)) if index.type in (ir.U32, ir.U64):
                match self.definitions.get(index), self.definitions.get(length):
                    case ir.Apply(_, "convert", (a,)), ir.Apply(_, "convert", (b,)) if (
                        a.type is b.type is ir.I32 or a.type is b.type is ir.I64
                    ) and b in self._lengths:
                        return at_least(self.term(a), 0) + less(self.term(a), self.term(b))
        return ()

    def promises(self, index: ir.Value) -> Formula:
        """That the subscripts of a flat index lie within their axes."""
        match self.definitions.get(index):
            case ir.Apply(_, "flat_index", (row, extent, column)):
                within = at_least(self.term(column), 0) + less(self.term(column), self.term(extent))
                return self.promises(row) + as_hints(within)
            case ir.Apply(_, "add_nowrap", (a, b)):
                return self.promises(a) + self.promises(b)
        return ()

    def subscripts(self, index: ir.Value) -> tuple[list[Term], list[Term]]:
        """A flat index as a subscript for each axis, and the extents that join them."""
        if (
            isinstance(made := self.definitions.get(index), ir.Apply)
            and made.operation == "flat_index"
        ):
            row, extent, column = made.operands
            if not any(map(self.symbols.varies, self.term(extent).symbols)):
                subscripts, extents = self.subscripts(row)
                return [*subscripts, self.term(column)], [*extents, self.term(extent)]
        return [self.term(index)], []

    def _resolved(self, value: ir.Value) -> ir.Value:
        while (source := self._copies.get(value, value)) is not value:
            value = source
        return value

    def unconverted(self, value: ir.Value) -> ir.Value:
        """The integer that a value is a copy or a conversion of."""
        match self.definitions.get(value := self._resolved(value)):
            case ir.Apply(_, "convert", (source,)) if _is_word(source):
                return self.unconverted(source)
        return value

    def atom(self, value: ir.Value) -> Term:
        """A symbol that is the value itself."""
        if value not in self._atoms:
            if value not in self.varying:
                kind = Kind.UNIFORM if value in self.inside else Kind.KNOWN
            elif isinstance(self.definitions.get(value), ir.Load | ir.Atomic):
                kind = Kind.LOADED
            else:
                kind = Kind.OPAQUE
            self._atoms[value] = self.symbols.new(kind, value)
        return self._atoms[value]

    def _defined(self, value: ir.Value) -> Term:
        return self.symbols.new(Kind.DEFINED) if value in self.varying else self.atom(value)

    def exact(self, value: ir.Value) -> Term:
        """A term that holds even if arithmetic has wrapped, as a hash's does."""
        term, value = self.term(value), self._resolved(value)
        if value not in self._modular:
            return term
        if value not in self._exact:
            fits = None if value in self._reinterpreted else self._products_fit(term)
            is_plain = fits is not None and value in self.varying
            self._exact[value] = self._assuming(term, fits or ()) if is_plain else self.atom(value)
        return self._exact[value]

    def _is_known(self, term: Term) -> bool:
        return all(self.symbols.kind(symbol) is Kind.KNOWN for symbol in term.symbols)

    def _assuming(self, term: Term, assumptions: Formula) -> Term:
        if not assumptions:
            return term
        symbol = self.symbols.new(Kind.DEFINED)
        self.symbols.define(symbol, equal(symbol, term), assumptions)
        return symbol

    def _products_fit(self, term: Term) -> Formula | None:
        """What the arguments must be for a term's products of indices not to wrap."""
        assumptions: Formula = ()
        total = Term()
        for monomial, times in term.parts:
            if monomial[1:] or (monomial and abs(times) > _SMALL_FACTOR):
                product = Term.of(abs(times))
                for symbol in monomial:
                    product *= (factor := self._limits.get(symbol, Term.symbol(symbol)))
                    assumptions += at_least(factor, 0) * (symbol not in self._limits)
                total += product
        assumptions += less(total, ir.I32.maximum)
        is_hash = any(times > _HASH_FACTOR for _, times in total.parts)
        return (
            assumptions
            if self._is_known(total) and not is_hash and NEVER[0] not in assumptions
            else None
        )

    def term(self, value: ir.Value) -> Term:
        """A term that holds for an index, which cannot have wrapped and yet be in bounds."""
        given, value = value, self._resolved(value)
        if isinstance(value, ir.Const):
            return Term.of(int(value.value))
        if value not in self._terms:
            self._depth += 1
            found = self._evaluate(value) if self._depth < _MAX_DEPTH and _is_word(value) else None
            self._depth -= 1
            if found is None or len(found.parts) > _MAX_PARTS:
                self._modular.discard(value)
                found = self.atom(value)
            self._terms[value] = found
        if value in self._modular:
            self._modular.add(given)
        if value in self._reinterpreted:
            self._reinterpreted.add(given)
        return self._terms[value]

    def _evaluate(self, value: ir.Value) -> Term | None:
        if value in self._merges:
            return self._choice(value, [(way, self.exact(v)) for way, v in self._merges[value]])
        step = self.definitions.get(value)
        if not isinstance(step, ir.Apply):
            return None
        name, operands, bits = step.operation.removesuffix("_nowrap"), step.operands, _bits(value)
        if name in _RING or (name in ("convert", "bitcast") and _is_word(operands[0])):
            return self._polynomial(step, value)
        match name, operands:
            case "convert", (flag,) if flag.type is ir.BOOL:
                outcomes = self.outcomes(flag)
                ways = [(outcomes.true, Term.of(1)), (outcomes.false, Term())]
                return self._choice(value, ways)
            case "select", (condition, a, b):
                return self._select(value, condition, a, b)
            case "min" | "max", (a, b):
                p, q = self.exact(a), self.exact(b)
                below = _below(p, q) if name == "min" else _below(q, p)
                return self._choice(value, [(below.true, p), (below.false, q)])
            case "abs", (a,):
                below = _below(p := self.exact(a), 0)
                return self._choice(value, [(below.true, -p), (below.false, p)])
            case "quot" | "rem", (a, b) if b not in self.varying:
                divisor = self.exact(b)
                if less(0, divisor) != NEVER and self._is_known(divisor):
                    return self._divided(value, self.exact(a), divisor, False, name == "rem")
            case "shr", (a, ir.Const(value=count)) if 0 <= count < bits:
                return self._divided(value, self.exact(a), Term.of(1 << int(count)), True, False)
            case "and", (a, ir.Const(value=mask)) | (ir.Const(value=mask), a) if (
                0 < mask < 1 << 31 and (int(mask) + 1).bit_count() == 1
            ):
                return self._divided(value, self.term(a), Term.of(int(mask) + 1), True, True)
            case "xor", (a, b) if (a in self.varying) != (b in self.varying):
                a, b = (a, b) if a in self.varying else (b, a)
                self.flips.append((self.exact(a), self.exact(b), self.atom(value)))
        return None

    def _operand(self, value: ir.Value) -> Term:
        """In a count, a negative bound such as that of `range(n, -1, -1)` has become unsigned."""
        if self._is_count and self._has_signed_bounds and isinstance(value, ir.Const):
            half = 1 << _bits(value) - 1
            return Term.of((int(value.value) + half) % (2 * half) - half)
        return self.term(value)

    def _polynomial(self, step: ir.Apply, value: ir.Value) -> Term | None:
        name, terms = step.operation, [self._operand(operand) for operand in step.operands]
        fits = ir.scalar_type(value).is_signed
        match name.removesuffix("_nowrap"), terms:
            case "add", (a, b):
                found = a + b
            case "sub", (a, b):
                found = a - b
            case "neg", (a,):
                found = -a
            case "flat_index", (row, extent, column):
                found = row * extent + column
            case "mul", (a, b):
                found = a * b
                fits &= any(t.is_constant and abs(t.constant) <= _SMALL_FACTOR for t in terms)
            case "shl", (a, b) if b.is_constant and 0 <= b.constant < 31:
                found, fits = a * (1 << b.constant), fits and 1 << b.constant <= _SMALL_FACTOR
            case "convert" | "bitcast", (found,):
                source, target = ir.scalar_type(step.operands[0]), ir.scalar_type(value)
                fits = target.minimum <= source.minimum and source.maximum <= target.maximum
            case _:
                return None
        fits |= name.endswith("_nowrap") or step.operands in self._checked or self._is_count
        if not fits or not self._modular.isdisjoint(step.operands):
            self._modular.add(value)
            types = {value.type, *(operand.type for operand in step.operands)}
            if types != {ir.I32} or not self._reinterpreted.isdisjoint(step.operands):
                self._reinterpreted.add(value)
        return found

    def _select(self, value: ir.Value, condition: ir.Value, a: ir.Value, b: ir.Value) -> Term:
        if unwrapped(value, self.definitions):
            if not (self._wraps and self._may_be_negative(value, self.term(b))):
                return self._assuming(self.term(b), self._assumed.get(value, ()))
            below = _below(self.term(b), 0)
            return self._choice(value, [(below.false, self.term(b)), (below.true, self.term(a))])
        outcomes = self.outcomes(condition)
        return self._choice(
            value, [(outcomes.true, self.exact(a)), (outcomes.false, self.exact(b))]
        )

    def _may_be_negative(self, wrapped: ir.Value, index: Term) -> bool:
        formula = less(index, 0) + self.domain + self._wrap_paths.get(wrapped, ())
        if self._is_possible(formula):
            return True
        self._assumed[wrapped] = tuple(self.symbols.assumptions(formula))
        return False

    def _choice(self, value: ir.Value, ways: Sequence[tuple[Formula, Term]]) -> Term:
        chosen = self._defined(value)
        self.symbols.define(chosen, any_of(*(way + equal(chosen, term) for way, term in ways)))
        return chosen

    def _divided(self, value: ir.Value, a: Term, b: Term, floors: bool, wants_rest: bool) -> Term:
        """A quotient or a remainder. The divisor is assumed to be positive."""
        varies = value in self.varying
        if not (varies and (a, b, floors) in self._quotients):
            other = self.symbols.new(Kind.DEFINED if varies else Kind.UNIFORM)
            quotient, rest = (other, self._defined(value))[:: 1 if wants_rest else -1]
            whole = equal(a, b * quotient + rest)
            plain = at_least(rest, 0) + less(rest, b)
            negative = (
                less(quotient, 0) + plain
                if floors
                else less(quotient, 1) + less(rest, 1) + less(-b, rest)
            )
            cases = at_least(a, 0) + at_least(quotient, 0) + plain, less(a, 0) + negative
            for symbol in (quotient, rest):
                self.symbols.define(symbol, whole + any_of(*cases), less(0, b))
            self._quotients[a, b, floors] = quotient, rest
        return self._quotients[a, b, floors][wants_rest]

    def outcomes(self, condition: ir.Value) -> Outcomes:
        condition = self._resolved(condition)
        if isinstance(condition, ir.Const):
            return Outcomes((), NEVER) if condition.value else Outcomes(NEVER, ())
        if condition not in self._outcomes:
            self._depth += 1
            found = self._test(condition) if self._depth < _MAX_DEPTH else None
            self._depth -= 1
            if found is None and condition not in self.varying:
                found = ~_below(self.atom(condition), 1)
            elif found is None:
                step = self.definitions.get(condition)
                on_floats = step and any(_is_float(v) for v in ir.operands(step))
                mask = () if on_floats or condition in self._changing else self._mask
                found = Outcomes(mask, mask)
                if self._names_branches:  # That ties a store to the step of a cursor beside it.
                    taken = _below(self.symbols.new(Kind.DEFINED), 0)
                    found = Outcomes(mask + taken.true, mask + taken.false)
            self._outcomes[condition] = found
        return self._outcomes[condition]

    def _test(self, condition: ir.Value) -> Outcomes | None:
        if ways := self._merges.get(condition):
            return Outcomes(
                any_of(*(way + self.outcomes(value).true for way, value in ways)),
                any_of(*(way + self.outcomes(value).false for way, value in ways)),
            )
        step = self.definitions.get(condition)
        if not isinstance(step, ir.Apply):
            return None
        if all(operand.type is ir.BOOL for operand in step.operands):
            match step.operation, [self.outcomes(operand) for operand in step.operands]:
                case "not", (p,):
                    return ~p
                case "and", (p, q):
                    return p & q
                case "or", (p, q):
                    return p | q
                case "xor" | "ne" | "eq" as name, (p, q):
                    return ~(p ^ q) if name == "eq" else p ^ q
                case "select", (test, p, q):
                    return (test & p) | (~test & q)
        return self._comparison(step) if all(map(_is_word, step.operands)) else None

    def _comparison(self, step: ir.Apply) -> Outcomes | None:
        match step.operation, step.operands, self.definitions.get(step.operands[0]):
            case "lt", (_, ir.Const(value=0)), ir.Apply(_, "xor", (p, q)) if p.type is not ir.U32:
                terms = [self.exact(p), self.exact(q)]  # Floor division asks if signs differ.
                found = _below(terms[0], 0) ^ _below(terms[1], 0)
            case name, _, _:
                terms = [*map(self.exact, step.operands), Term()]
                a, b = terms[:2]
                same = Outcomes(equal(a, b), unequal(a, b))
                relations = {"eq": same, "ne": ~same, "convert": ~same, "lt": _below(a, b)}
                relations |= {"ge": ~_below(a, b), "gt": _below(b, a), "le": ~_below(b, a)}
                found = relations[name]
        kinds = {self.symbols.kind(symbol) for term in terms for symbol in term.symbols}
        return None if Kind.LOADED in kinds else found


def _bits(value: ir.Value) -> int:
    return ir.scalar_type(value).bits


def _is_word(value: ir.Value) -> bool:
    """Whether a value is an integer of a type that arithmetic has."""
    return isinstance(value.type, ir.Scalar) and value.type.is_integer and value.type.bits >= 32


def _is_float(value: ir.Value) -> bool:
    return isinstance(value.type, ir.Scalar) and value.type.is_float
