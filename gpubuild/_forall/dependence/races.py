"""Dependence analysis: whether two iterations may reach one element, at least one to write it.

Each pair of accesses is proved independent, or leaves a test that shows it to be so at run time. If
the conflict is there whenever the loop is long, no test is worth making.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.alias import changes
from gpubuild.analysis.slices import backward_slice

from ..arrays import KernelArrays, is_private
from ..formulas.constraints import (
    NEVER,
    Constraint,
    Formula,
    Term,
    any_of,
    as_hints,
    at_least,
    equal,
    less,
    unequal,
)
from ..formulas.iteration import Iteration
from ..formulas.solver import MAX_CASES, Solution, Solver, TooHard
from ..formulas.symbols import Kind

_LONG = 1 << 20
_DATA = {Kind.UNIFORM, Kind.OPAQUE, Kind.LOADED}


class Conflict(Exception):
    """Two accesses make a loop's iterations depend on each other."""

    def __init__(self, write: ir.Access, other: ir.Access) -> None:
        super().__init__()
        self.write, self.other = write, other
        self.are_updates = False
        """Whether each would commute with itself, and only the two together do not."""


@dataclass
class Tests:
    """What must be found false at run time, for a loop's iterations to be independent."""

    conditions: list[tuple[Constraint, ...]] = field(default_factory=list)
    """Conjunctions over the values that are known before the loop."""
    pointers: list[tuple[ir.Value, ir.Value, tuple[Constraint, ...]]] = field(default_factory=list)
    """That two pointers are equal, and a conjunction holds."""
    offsets: list[tuple[ir.Value, Term]] = field(default_factory=list)
    """For an array and a constant, that `offsets[i + c]` is negative or is past the next one."""
    pairs: list[tuple[ir.Access, ir.Access]] = field(default_factory=list)
    """That two iterations meet by these accesses."""

    def __bool__(self) -> bool:
        return bool(self.conditions or self.pointers or self.offsets or self.pairs)


def _element(model: Iteration, access: ir.Access) -> ir.Address:
    """An access's address, or for one that indexes a record's sub-array, that of the record."""
    address = access.address
    match model.definitions.get(address.base), model.definitions.get(address.index):
        case (
            ir.Apply(_, "reinterpret", (start,)),
            ir.Apply(_, "flat_index", (ir.Const(value=0), ir.Const(value=count), _)),
        ) if not address.offset:
            size, whole = (ir.pointer_type(each).element.size for each in (address.base, start))
            step = model.definitions.get(start)
            if count * size <= whole and isinstance(step, ir.Apply) and step.operation == "advance":
                return ir.Address(step.operands[0], step.operands[1])
    return address


def _is_part_of_a_number(model: Iteration, store: ir.Store) -> bool:
    """Whether it stores half of a complex number, or a piece of a misaligned field.

    If two iterations' stores raced there, the number would be neither's.
    """
    kind = ir.pointer_type((address := _element(model, store)).base).element
    if address is not store.address:  # It is not known which field it is in.
        return True
    offset = address.offset
    while isinstance(kind, ir.Record) and not isinstance(kind, ir.Complex):
        holders = (f for f in kind.fields if 0 <= offset - f.offset < f.type.size * (f.count or 1))
        if (field := next(holders, None)) is None:
            return False
        kind, offset = field.type, (offset - field.offset) % field.type.size
    return kind.size > ir.accessed_type(store).size


class Dependences:
    """The questions about one loop, whose inner loops are ordinary ones."""

    def __init__(
        self,
        loop: ir.Forall,
        memory: KernelArrays,
        cursors: Mapping[ir.Variable, ir.Value] | None = None,
    ) -> None:
        self._loop, self._memory, self._budget = loop, memory, MAX_CASES
        self._cursors = cursors or {}
        self._apart: set[Hashable] = set()
        """The pairs of elements that never meet on any path. A record's fields share them."""

    @cached_property
    def iteration(self) -> Iteration:
        cursors = self._cursors
        while len((model := Iteration(self._loop, self._memory, cursors)).rising) < len(cursors):
            cursors = {variable: cursors[variable] for variable in model.rising}
        return model

    @cached_property
    def _unwrapped(self) -> Iteration:
        return Iteration(self._loop, self._memory, {}, wraps=False)

    def is_shared(self, store: ir.Store) -> bool:
        """Whether another iteration may write the same element, with no index negative."""
        if is_private(store):
            return False
        others = [o for o in changes(self._loop.body) if self._memory.shares_array(store, o)]
        if (row := self._row(store)) and all(
            other.address.base is store.address.base and self._row(other) == row for other in others
        ):
            return False  # A test of the offsets costs less than atomic updates.
        for other in others:
            formula = self._meeting(self._unwrapped, store, other)
            if formula is None or any(
                not (solution and solution.is_exotic)
                for solution in self._solutions(self._unwrapped, formula)
            ):
                return True
        return False

    def tests(self, kinds: Mapping[int, Hashable]) -> Tests:
        """Raises `Conflict`, or gives the tests. Updates of one kind, by their `id`, commute."""
        tests = Tests()
        for write, other in self._pairs():
            if not self._commute(write, other, kinds):
                try:
                    self._add(tests, write, other)
                except Conflict as conflict:
                    conflict.are_updates = id(write) in kinds and id(other) in kinds
                    raise
        return tests

    def _pairs(self) -> Iterator[tuple[ir.Access, ir.Access]]:
        """Those that may alias. A volatile load is the author's own way to share an element."""
        writes = [write for write in changes(self._loop.body) if not is_private(write)]
        loads = [
            load
            for load in ir.accesses(self._loop.body)
            if isinstance(load, ir.Load) and not load.volatile and not is_private(load)
        ]
        pairs = (
            *itertools.product(writes, loads),
            *itertools.combinations_with_replacement(writes, 2),
        )
        return (pair for pair in pairs if self._memory.may_be_one_array(*pair))

    def _commute(self, write: ir.Access, other: ir.Access, kinds: Mapping[int, Hashable]) -> bool:
        if isinstance(write, ir.Atomic) and isinstance(other, ir.Atomic):
            return True  # The author's own may have any order.
        first, second = (
            kinds.get(id(a), a.operation if isinstance(a, ir.Atomic) else None)
            for a in (write, other)
        )
        if first or second:
            return first == second and ir.accessed_type(write) is ir.accessed_type(other)
        if not (isinstance(write, ir.Store) and isinstance(other, ir.Store)):
            return False
        is_uniform = write.value == other.value and write.value not in self.iteration.varying
        return is_uniform or (self._is_scatter(write) and self._is_scatter(other))

    def _is_scatter(self, store: ir.Store) -> bool:
        """Whether data chooses a store's element, so that any of several such stores may win."""
        model, body = self.iteration, self._loop.body
        # What moves a cursor is not such data: in `out[n] = v; n += keeps`, the last store wins.
        carried = dataflow.upward_exposed(body)
        own = ir.rewrite(
            body, lambda s: () if isinstance(s, ir.Write) and s.variable in carried else (s,)
        )
        return not _is_part_of_a_number(model, store) and any(
            isinstance(source, ir.Temp)
            and source in model.varying
            and isinstance(model.definitions.get(source), ir.Load | ir.Atomic)
            for source in backward_slice(own, [store.address.index])
        )

    def _add(self, tests: Tests, write: ir.Access, other: ir.Access) -> None:
        model = self.iteration
        if id(write) not in model.paths or id(other) not in model.paths:
            return  # It is never reached.
        if (formula := self._meeting(model, write, other)) is None:
            raise Conflict(write, other)
        bases = self._place(model, write)[0], self._place(model, other)[0]
        may_differ = bases[0] is not bases[1] and model.inside.isdisjoint(bases)
        conditions = self._conditions(formula, write, other, may_differ)
        if may_differ:
            tests.pointers += (
                (*bases, each) for each in ([()] if conditions is None else conditions)
            )
        elif conditions is not None:
            tests.conditions += conditions
        elif bases[0] is bases[1] and (row := self._row(write)) and row == self._row(other):
            tests.offsets += [row] * (row not in tests.offsets)
        elif any(_element(model, access) is not access.address for access in (write, other)):
            raise Conflict(write, other)
        else:
            tests.pairs.append((write, other))

    def _conditions(
        self, formula: Formula, write: ir.Access, other: ir.Access, may_differ: bool
    ) -> list[tuple[Constraint, ...]] | None:
        """The arguments for which two accesses may meet, unless those say too little."""
        conditions = []
        for solution in self._solutions(self.iteration, formula):
            if solution is None or solution.kinds & _DATA:
                return None
            if not may_differ and self._needs_inspector(solution, write, other):
                return None
            conditions.append(solution.condition)
        return conditions

    def _solutions(self, model: Iteration, formula: Formula) -> Iterator[Solution | None]:
        """None stands for the cases that were not searched."""
        try:
            yield from (
                () if formula is NEVER else Solver(model.symbols, self._budget).solutions(formula)
            )
        except TooHard:
            self._budget = MAX_CASES // 10  # The loop's other pairs are likely to be as hard.
            yield None

    def _needs_inspector(self, solution: Solution, write: ir.Access, other: ir.Access) -> bool:
        """Whether the arguments say too little of a case. Raises `Conflict` if it is the rule."""
        if solution.is_exotic or not self._is_usual(solution.condition):
            return False
        is_fixed = self.iteration.varying.isdisjoint(ir.operands(write)[:2])
        if solution.is_linear and (is_fixed or Kind.MASK not in solution.kinds):
            raise Conflict(write, other)
        return True

    def _is_usual(self, condition: tuple[Constraint, ...]) -> bool:
        """Whether a condition holds whenever the loop and its arrays are long."""
        model = self.iteration
        lengths = {extent for shape in self._memory.shapes.values() for extent in shape}
        sizes = [Term.symbol(s) for s, value in model.symbols.values.items() if value in lengths]
        breaches = (unequal(c.term, 0) if c.is_equality else less(c.term, 0) for c in condition)
        solver, long = Solver(model.symbols), Formula()
        with suppress(TooHard):
            for size in (*model.extents, *sizes):
                if solver.is_possible(longer := long + at_least(size, _LONG)):
                    long = longer
            return not any(c.modulus for c in condition) and not any(
                solver.is_possible(long + breach) for breach in breaches
            )
        return False

    def _place(self, model: Iteration, access: ir.Access) -> tuple[ir.Value, Term]:
        """An access's pointer without its offsets, and their sum."""
        base, offset = _element(model, access).base, Term()
        while isinstance(step := model.definitions.get(base), ir.Apply) and (
            step.operation == "advance"
        ):
            base, offset = step.operands[0], offset + model.term(step.operands[1])
        return base, offset

    def _meeting(self, model: Iteration, a: ir.Access, b: ir.Access) -> Formula | None:
        """That two iterations reach one element by two accesses; None if it cannot be said."""
        (first, p), (second, q) = self._place(model, a), self._place(model, b)
        is_one = first is second and first not in model.varying
        if not is_one and not (
            first.type == second.type and all(map(self._memory.is_whole, (first, second)))
        ):
            return None
        other, other_term = model.symbols.other, model.symbols.other_term
        indices = _element(model, a).index, _element(model, b).index
        (mine, my_extents), (theirs, their_extents) = map(model.subscripts, indices)
        if (pair := (id(model), a is b, first, second, p, q, *indices)) in self._apart:
            return NEVER
        same = self._equal_shapes(model, first, second)
        if (
            p == q == Term()
            and len(mine) == len(theirs)
            and (not is_one or my_extents == their_extents)
        ):
            axes = sum((equal(x, other_term(y)) for x, y in zip(mine, theirs, strict=True)), ())
            are_twins = {first, second} <= self._memory.shapes.keys() and all(
                extents == [*map(model.term, self._memory.shapes[base][1:])]
                for base, extents in ((first, my_extents), (second, their_extents))
            )
            same += axes if are_twins else any_of(axes, *map(unequal, my_extents, their_extents))
        else:
            same += equal(p + model.term(indices[0]), other_term(q + model.term(indices[1])))
            same += model.promises(indices[0]) + other(model.promises(indices[1]))

        if NEVER[0] in same:
            return NEVER

        orders: list[Formula] = []
        before: Formula = ()
        spans = model.rising.values()
        forward = sum((at_least(other_term(start), end) for start, end in spans), ())
        backward = sum((at_least(start, other_term(end)) for start, end in spans), ())
        for index in model.indices:
            orders.append(before + less(index, other_term(index)) + forward)
            if a is not b:
                orders.append(before + less(other_term(index), index) + backward)
            before += equal(index, other_term(index))
        here, there = (model.domain + model.paths.get(id(access), ()) for access in (a, b))
        # Most pairs end here, before their paths make the systems large.
        if not Solver(model.symbols).may_hold(same + any_of(*orders)):
            self._apart.add(pair)
            return NEVER
        return same + any_of(*orders) + here + other(there) + self._involutions(model)

    def _equal_shapes(self, model: Iteration, a: ir.Value, b: ir.Value) -> Formula:
        """Two parameters that are one array have one shape."""
        shapes = (self._memory.shapes.get(base, ())[1:] for base in (a, b))
        pairs = zip(*shapes, strict=False)
        return as_hints(sum((equal(model.term(p), model.term(q)) for p, q in pairs), ()))

    def _involutions(self, model: Iteration) -> Formula:
        """That `a ^ mask` pairs values off, as a butterfly or a bitonic sort needs."""
        facts: Formula = ()
        for (a, mask, x), (b, its_mask, y) in itertools.product(model.flips, repeat=2):
            if mask == its_mask:
                b, y = map(model.symbols.other_term, (b, y))
                for given, then in (((x, y), (a, b)), ((x, b), (a, y)), ((a, y), (x, b))):
                    facts += as_hints(any_of(equal(*given) + equal(*then), unequal(*given)))
        return facts

    def _row(self, access: ir.Access) -> tuple[ir.Value, Term] | None:
        """For `a[k]` with `k` in `range(offsets[i + c], offsets[i + c + 1])`, the array and `c`."""
        model = self._unwrapped
        subscripts, extents = model.subscripts(access.address.index)
        bounds, shape = (
            model.counters.get(subscripts[0]),
            self._memory.shapes.get(access.address.base),
        )
        if not (bounds and shape) or model.indices[1:] or extents != [*map(model.term, shape[1:])]:
            return None
        start, end = (model.definitions.get(model.unconverted(bound)) for bound in bounds)
        if not (isinstance(start, ir.Load) and isinstance(end, ir.Load)):
            return None
        base, at = start.address.base, self.iteration.term(start.address.index)
        shift = at - self.iteration.indices[0]
        is_row = (
            base is end.address.base
            and base in self._memory.shapes
            and ir.pointer_type(base).element in (ir.I32, ir.I64, ir.U32, ir.U64)
            and start.result not in model.changing
            and shift.is_constant
            and self.iteration.term(end.address.index) == at + 1
        )
        return (base, shift) if is_row else None
