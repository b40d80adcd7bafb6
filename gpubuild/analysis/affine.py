"""Subscripts as polynomials, and the proof that an element belongs to one iteration."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from gpubuild import ir

from . import dataflow

_Monomial = frozenset[tuple[ir.Value, int]]
_MAX_TERMS = 24


@dataclass(frozen=True)
class Polynomial:
    """A sum of multiples of products of integer values."""

    terms: frozenset[tuple[_Monomial, int]] = frozenset()

    @classmethod
    def collect(cls, terms: Iterable[tuple[_Monomial, int]]) -> Polynomial:
        total: dict[_Monomial, int] = {}
        for monomial, times in terms:
            total[monomial] = total.get(monomial, 0) + times
        return cls(frozenset(term for term in total.items() if term[1]))

    @classmethod
    def of(cls, value: ir.Value | int) -> Polynomial:
        if isinstance(value, ir.Const):
            value = int(value.value)
        if isinstance(value, int):
            return cls.collect([(frozenset(), value)])
        return cls.collect([(frozenset({(value, 1)}), 1)])

    def __add__(self, other: Polynomial) -> Polynomial:
        return self.collect([*self.terms, *other.terms])

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + other * self.of(-1)

    def __mul__(self, other: Polynomial) -> Polynomial:
        return self.collect(
            (frozenset((Counter(dict(a)) + Counter(dict(b))).items()), p * q)
            for a, p in self.terms
            for b, q in other.terms
        )

    @property
    def atoms(self) -> set[ir.Value]:
        return {value for monomial, _ in self.terms for value, _ in monomial}

    @property
    def constant(self) -> int:
        """The constant term."""
        return dict(self.terms).get(frozenset(), 0)

    @property
    def is_small(self) -> bool:
        """Whether it is a constant, and as a stride would stay within a line or two of memory."""
        return not self.atoms and abs(self.constant) <= 8

    def coefficient(self, value: ir.Value) -> Polynomial:
        """What the first power of a value is multiplied by."""
        return self.collect((m - {(value, 1)}, k) for m, k in self.terms if (value, 1) in m)


class Subscripts:
    """The polynomials of integer values, which hold modulo the range of each value's type.

    With `widening`, they also look through conversions to a wider type, and so hold only where
    nothing has wrapped. `equal` names values that are known to equal others.
    """

    def __init__(
        self,
        definitions: Mapping[ir.Value, ir.Statement],
        widening: bool = False,
        equal: Mapping[ir.Value, ir.Value] | None = None,
    ) -> None:
        self._definitions, self._widening = definitions, widening
        self._known = {a: Polynomial.of(b) for a, b in (equal or {}).items()}

    def of(self, value: ir.Value) -> Polynomial:
        pending = [value]
        while pending:  # A chain of additions may be longer than Python's stack.
            if (top := pending[-1]) in self._known:
                pending.pop()
                continue
            name, operands = self._operation(top)
            if missing := [operand for operand in operands if operand not in self._known]:
                pending += missing
                continue
            found = _evaluate(name, [self._known[operand] for operand in operands])
            small = found is not None and len(found.terms) <= _MAX_TERMS
            self._known[top] = found if found is not None and small else Polynomial.of(top)
        return self._known[value]

    def _operation(self, value: ir.Value) -> tuple[str, Sequence[ir.Value]]:
        statement = self._definitions.get(value)
        if not isinstance(statement, ir.Apply):
            return "", ()
        types = {value.type, *(operand.type for operand in statement.operands)}
        words = [t for t in types if isinstance(t, ir.Scalar) and t.is_integer and t.bits >= 32]
        if len(words) < len(types) or (len({t.bits for t in words}) > 1 and not self._widening):
            return "", ()
        return statement.operation.removesuffix("_nowrap"), statement.operands

    def axes(self, index: ir.Value) -> tuple[list[Polynomial], list[Polynomial]]:
        """A flat index as a subscript for each axis, and the offset and extents that join them."""
        name, operands = self._operation(index)
        joints = []
        if name == "add" and self._operation(operands[1])[0] == "flat_index":
            joints, index = [self.of(operands[0])], operands[1]
        subscripts = []
        while (step := self._operation(index))[0] == "flat_index":
            index, extent, column = step[1]
            joints.append(self.of(extent))
            subscripts.append(self.of(column))
        return [self.of(index), *reversed(subscripts)], joints


def _evaluate(name: str, operands: Sequence[Polynomial]) -> Polynomial | None:
    match name, operands:
        case "add", (a, b):
            return a + b
        case "sub", (a, b):
            return a - b
        case "mul", (a, b):
            return a * b
        case "neg", (a,):
            return Polynomial() - a
        case "flat_index", (row, extent, column):
            return row * extent + column
        case "shl", (a, count) if not count.atoms and 0 <= count.constant < 31:
            return a * Polynomial.of(1 << count.constant)
        case "convert" | "bitcast", (a,):
            return a
    return None


class Ownership:
    """Tells which accesses of a loop keep to elements that no other iteration's can reach."""

    def __init__(
        self,
        loop: ir.Forall,
        outer: Mapping[ir.Value, ir.Statement],
        equal: Mapping[ir.Value, ir.Value] | None = None,
    ) -> None:
        inner = ir.definitions(loop.body)
        self._definitions = {**outer, **inner}
        self.subscripts = Subscripts(self._definitions, widening=True, equal=equal)
        self._indices: list[ir.Value] = list(loop.indices)
        self._bounds = dict(zip(self._indices, map(self._bound, loop.extents), strict=True))
        changing = [temp for temp, statement in inner.items() if not ir.is_pure(statement)]
        self.varying = dataflow.ForwardSlice(loop.body, [*loop.indices, *changing]).values
        self._counters = self._find_counters(loop.body)

    def _bound(self, extent: ir.Value) -> Polynomial:
        """An extent, without the clamp at zero that makes no difference once the loop runs."""
        match self._definitions.get(extent):
            case ir.Apply(_, "max", (a, ir.Const(value=0)) | (ir.Const(value=0), a)):
                return self.subscripts.of(a)
        return self.subscripts.of(extent)

    def _find_counters(self, body: ir.Body) -> dict[ir.Value, Polynomial]:
        """The counters of inner loops that go from zero, one at a time, and their bounds."""
        counters: dict[ir.Value, Polynomial] = {}
        written = [s for s in ir.walk(body) if isinstance(s, ir.Write)]
        for loop in filter(None, map(dataflow.counting, ir.walk(body))):
            steps = Polynomial(), Polynomial.of(loop.counter) + Polynomial.of(1)
            values = (write.value for write in written if write.variable is loop.variable)
            if all(self.subscripts.of(value) in steps for value in values):
                counters[loop.counter] = self._bound(loop.bound)
        return counters

    def region(self, index: ir.Value) -> Hashable | None:
        """Names the part of an array in which each iteration finds this index, if no two overlap.

        Accesses with equal regions never meet in different iterations.
        """
        subscripts, joints = self.subscripts.axes(index)
        for axes, between in ((subscripts, joints), ([self.subscripts.of(index)], [])):
            if all(self.varying.isdisjoint(joint.atoms) for joint in between):
                parts = [self._part(subscript) for subscript in axes]
                fixed = {i for part in parts if part is not None for i in part.atoms}
                if fixed.issuperset(self._indices):
                    return *between, *parts
        return None

    def _part(self, subscript: Polynomial) -> Polynomial | None:
        """Where an iteration's share of one axis starts, if a place tells the indices in it."""
        strides = {i: subscript.coefficient(i) for i in self._indices if i in subscript.atoms}
        if any(self.varying & stride.atoms for stride in strides.values()):
            return None
        rest = subscript
        for index, stride in strides.items():
            rest -= stride * Polynomial.of(index)
        for order in itertools.permutations(strides):
            if order and all(
                strides[slow] == strides[fast] * self._bounds[fast]
                for fast, slow in itertools.pairwise(order)
            ):
                within = self._within(rest, strides[order[0]])
                return None if within is None else subscript - within
        return None

    def _within(self, rest: Polynomial, stride: Polynomial) -> Polynomial | None:
        """The part of `rest` that stays below the stride, if the remainder is fixed."""
        moving = [atom for atom in rest.atoms if atom in self.varying]
        if not moving:
            fixed = not stride.atoms and stride.constant
            return Polynomial.of(rest.constant % abs(stride.constant)) if fixed else None
        counter = Polynomial.of(moving[0])
        if moving[0] not in self._counters or self.varying & (rest - counter).atoms:
            return None
        spare = stride - self._counters[moving[0]]
        return counter if not spare.atoms and spare.constant >= 0 else None
