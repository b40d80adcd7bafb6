"""Proves that an array element belongs to one iteration of a parallel loop."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping

from gpubuild import ir
from gpubuild.analysis.affine import Polynomial, Subscripts
from gpubuild.analysis.loops import counted_loop
from gpubuild.analysis.slices import ForwardSlice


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
        self.varying = ForwardSlice(loop.body, [*loop.indices, *changing]).values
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
        for loop in filter(None, map(counted_loop, ir.walk(body))):
            steps = Polynomial(), Polynomial.of(loop.counter) + Polynomial.of(1)
            values = (write.value for write in written if write.variable is loop.variable)
            if all(self.subscripts.of(value) in steps for value in values):
                counters[loop.counter] = self._bound(loop.bound)
        for inner in (s for s in ir.walk(body) if isinstance(s, ir.Forall)):
            counters.update(zip(inner.indices, map(self._bound, inner.extents), strict=True))
        return counters

    def region(self, index: ir.Value) -> Hashable | None:
        """Names the part of an array in which each iteration finds this index, if no two overlap.

        Accesses with equal regions never alias in different iterations.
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
