"""What follows from a kernel's `shapes`: which extents are equal, and which outputs it fills.

The elements that are surely written by some point are kept as regions. In

    forall i in n:
        y[i*3] = 0; y[i*3 + 1] = 0; y[i*3 + 2] = 0

the stores join into a run of 3 from `i*3`, which the loop makes a run of `n*3` from 0.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from gpubuild import ir
from gpubuild_runtime._format.passing import decoded, is_integer

from . import dataflow
from .affine import Polynomial, Subscripts
from .control_flow import EXIT, Destination
from .loops import counted_loop

_ZERO, _ONE = Polynomial(), Polynomial.of(1)
_MAX_REGIONS = 512


def equal_slots(parameters: Sequence[ir.Parameter]) -> dict[ir.Value, ir.Value]:
    """For slots that every launch gives the value of a constant or an earlier slot, that one."""
    shaped = [(p, p.passing.shape) for p in parameters if p.passing.shape]
    if not shaped:
        return {}
    index = ir.scalar_type(shaped[0][0].extents[0])
    outputs = tuple(p.name for p in parameters if p.passing.output)
    free = ir.Shapes({p.name: group for p, group in shaped}, outputs).free
    sizes = [p for p in parameters if p.name in free and p.kind == "value"]
    sizes = [p for p in sizes if is_integer(p.type, p.passing)]
    named: dict[str | int, ir.Value] = {
        p.name: ir.const(index, max(decoded(text), 0))
        for p in sizes
        if (text := p.passing.constant)
    }
    equal: dict[ir.Value, ir.Value] = {}
    for parameter, group in shaped:
        for slot, extent in zip(parameter.extents, group.seen, strict=True):
            own = ir.const(index, extent) if isinstance(extent, int) else slot
            equal[slot] = named.setdefault(extent, own)
    equal |= {p.slots[0]: named[p.name] for p in sizes if p.type is index}
    return {slot: value for slot, value in equal.items() if slot is not value}


def known_shapes(parameters: Sequence[ir.Parameter]) -> dict[ir.Value, tuple[ir.Value, ...]]:
    """Each array's extents by its pointer, with one value for all those that are equal."""
    equal, arrays = equal_slots(parameters), (p for p in parameters if p.kind == "array")
    return {p.slots[0]: tuple(equal.get(slot, slot) for slot in p.extents) for p in arrays}


def filled_outputs(kernel: ir.Kernel) -> frozenset[str]:
    """The outputs of which every element is written, and before it is read.

    What a kernel with a grid writes depends on the grid, so it has none.
    """
    outputs = [parameter for parameter in kernel.parameters if parameter.passing.output]
    if not outputs or not dataflow.holds(kernel.body, ir.Forall):
        return frozenset()
    return frozenset(p.name for p in outputs if _Coverage(kernel, p).is_filled)


class _Region(NamedTuple):
    """One field of `run` adjacent elements from `start`, repeated along some axes."""

    field: int
    start: Polynomial
    run: Polynomial
    axes: frozenset[tuple[Polynomial, Polynomial]] = frozenset()
    """The stride and the count of each."""

    def over(self, counter: ir.Temp, count: Polynomial) -> _Region | None:
        """Its union over the values of a loop's counter, if it moves in even steps."""
        stride = self.start.coefficient(counter)
        start = self.start - stride * Polynomial.of(counter)
        if stride == _ZERO or counter in start.atoms or any(stride == s for s, _ in self.axes):
            return None
        run, axes = self.run, dict([*self.axes, (stride, count)])
        while run in axes:
            run *= axes.pop(run)
        return _Region(self.field, start, run, frozenset(axes.items()))

    def holds(self, other: _Region) -> bool:
        lead, spare = other.start - self.start, self.run - other.run
        is_inside = lead == spare == _ZERO or (
            not (lead.atoms or spare.atoms) and 0 <= lead.constant <= spare.constant
        )
        return is_inside and (self.field, self.axes) == (other.field, other.axes)


_Written: TypeAlias = frozenset[_Region]
_Counters: TypeAlias = tuple[tuple[ir.Temp, Polynomial], ...]
"""Those of the loops around a statement, innermost first, each with its limit."""


class _Coverage:
    """A forward walk that finds what is surely written of one array."""

    def __init__(self, kernel: ir.Kernel, array: ir.Parameter) -> None:
        self._base, self._roots = array.slots[0], ir.pointer_roots(kernel)
        self._definitions = ir.definitions(kernel.body)
        self._subscripts = Subscripts(self._definitions)
        shapes = known_shapes(kernel.parameters)
        self._extents = {extent for shape in shapes.values() for extent in shape}
        size = math.prod(map(Polynomial.of, shapes[self._base]), start=_ONE)
        fields = list(ir.leaves(array.type))
        self._whole = frozenset(_Region(leaf.offset, _ZERO, size) for leaf in fields)
        self._jumps: defaultdict[Destination, list[_Written]] = defaultdict(list)
        self.is_filled = sum(leaf.type.size for leaf in fields) == array.type.size
        at_end = self._meet(self._body(kernel.body, frozenset(), ()), EXIT)
        self.is_filled &= at_end is not None and self._whole <= at_end

    def _meet(self, written: _Written | None, destination: Destination) -> _Written | None:
        return _common([written, *self._jumps.pop(destination, ())])

    def _body(self, body: ir.Body, written: _Written, counters: _Counters) -> _Written | None:
        """What is written at a body's end, or None if that is never reached."""
        after: _Written | None = written
        for position, statement in enumerate(body):
            if after is None:
                break
            match statement:
                case ir.Load() | ir.Store() | ir.Atomic():
                    after = self._access(statement, after, counters)
                case ir.If(_, then, otherwise):
                    after = _common([self._body(arm, after, counters) for arm in (then, otherwise)])
                case ir.Block(label, inner):
                    after = self._meet(self._body(inner, after, counters), Destination(label))
                case ir.Loop() | ir.Forall():
                    after = self._loop(statement, body[:position], after, counters)
                case ir.Break() | ir.Continue() | ir.Return():
                    self._jumps[Destination.of(statement)].append(after)
                    after = None
                case ir.Apply(_, _, operands) if not ir.is_pure(statement):
                    self.is_filled &= all(self._base not in self._roots[each] for each in operands)
        return after

    def _access(self, access: ir.Access, written: _Written, counters: _Counters) -> _Written:
        address = access.address
        if self._base not in self._roots[address.base] or self._whole <= written:
            return written
        region: _Region | None = None
        if address.base is self._base:
            region = _Region(address.offset, self._subscripts.of(address.index), _ONE)
        if isinstance(access, ir.Store):
            return _joined(written, region) if region else written
        reached = [region] if region else []
        for counter, count in counters if region else ():
            if wider := reached[-1].over(counter, count):
                reached.append(wider)
        self.is_filled &= any(each.holds(read) for read in reached for each in written)
        return written

    def _loop(
        self, loop: ir.Loop | ir.Forall, before: ir.Body, written: _Written, outer: _Counters
    ) -> _Written:
        body, limits = loop.body, []
        if isinstance(loop, ir.Forall):
            limits = [*zip(loop.indices, loop.extents, strict=True)]
        elif (counted := counted_loop(loop)) and counted.step:
            starts = [s for s in before if counted.variable in dataflow.writes((s,))]
            match starts[-1:]:
                case [ir.Write(_, ir.Const(value=0))]:
                    body, limits = counted.rest, [(counted.counter, counted.bound)]
        counts = ((counter, self._count(limit)) for counter, limit in reversed(limits))
        own = tuple((counter, count) for counter, count in counts if count is not None)
        ends = self._meet(self._body(body, written, own + outer), Destination(loop.label, True))
        is_left_early = self._jumps.pop(Destination(loop.label), None)
        if is_left_early or not own or len(own) < len(limits):
            return written
        inside = ir.definitions((loop,))
        region: _Region | None
        for region in (ends or written) - written:
            for counter, count in own:
                region = region and region.over(counter, count)
            parts = (region.start, *(stride for stride, _ in region.axes)) if region else ()
            if region and not any(atom in inside for part in parts for atom in part.atoms):
                written = _joined(written, region)
        return written

    def _count(self, limit: ir.Value) -> Polynomial | None:
        """A loop's limit, if it is a product of extents, and so is never negative."""
        match self._definitions.get(limit):
            case ir.Apply(_, "max", (inner, ir.Const(value=0))):
                limit = inner
        count = self._subscripts.of(limit)
        is_product = [times > 0 for _, times in count.terms] == [True]
        return count if is_product and count.atoms <= self._extents else None


def _common(ways: Iterable[_Written | None]) -> _Written | None:
    reached = [written for written in ways if written is not None]
    return reached[0].intersection(*reached[1:]) if reached else None


def _joined(written: _Written, region: _Region) -> _Written:
    """With one more region, and the longest run that it makes with its neighbours."""
    if len(written) > _MAX_REGIONS:
        return written
    alike = [each for each in written if (each.field, each.axes) == (region.field, region.axes)]
    found = {region}
    found |= {a._replace(run=a.run + region.run) for a in alike if a.start + a.run == region.start}
    end = region.start + region.run
    found |= {a._replace(run=a.run + b.run) for a in found for b in alike if b.start == end}
    return written | found
