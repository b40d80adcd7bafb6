"""Recognises a contraction: an inner loop that does nothing but `total += x * y`.

One factor depends on an index of the parallel loop that the other does not, and the other way
round. Those are the rows and the columns of a matrix product; any further indices count batches.
The rest of the body is the epilogue. A body may have several such sums.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.affine import Polynomial, Subscripts
from gpubuild.analysis.alias import changes
from gpubuild.analysis.loops import CountedLoop, bounds, counted_loop
from gpubuild.analysis.slices import backward_slice
from gpubuild.transforms.cloning import clone

from ...arrays import KernelArrays
from ...dependence.inner_loops import as_forall, is_independent
from ...nests import with_signed_indices
from ..arithmetic import Invariants

_MAX_SUMS = 4
_Update: TypeAlias = tuple[ir.Variable, str, Sequence[ir.Value]]
"""A variable, `add` or `sub`, and two factors."""


@dataclass(frozen=True)
class Factor:
    """A matrix whose elements some code computes from `index`, `counter` and the batch."""

    code: ir.Body
    value: ir.Value
    index: ir.Temp
    counter: ir.Temp
    is_k_major: bool
    """Whether its memory is best walked along the counter, and not along the index."""
    is_dense: bool
    """Whether it is one load, of adjacent elements that way, and with one stride the other way."""

    @property
    def type(self) -> ir.Scalar:
        return ir.scalar_type(self.value)

    @property
    def load(self) -> ir.Load | None:
        """The load that gives its elements as they are, if there is one."""
        last = self.code[-1]
        return last if isinstance(last, ir.Load) and _is_whole_element(last) else None

    def element(self, b: ir.Builder, at: Mapping[ir.Value, ir.Value]) -> ir.Value:
        values = dict(at)
        b.emit(*clone(self.code, values))
        return values[self.value]

    def pointer(self, b: ir.Builder, at: Mapping[ir.Value, ir.Value]) -> ir.Value:
        """The address from which `load` takes an element."""
        assert self.load
        values, address = dict(at), self.load.address
        b.emit(*clone(self.code[:-1], values))
        return b.apply("advance", *(values.get(v, v) for v in (address.base, address.index)))


@dataclass(frozen=True)
class Contraction:
    """The parallel loop as `sum = a[row, :] @ b[:, column]`, and what is then done with the sum."""

    nest: ir.Forall
    factors: tuple[Factor, Factor]
    """That of the rows, and that of the columns, along which the epilogue stores."""
    length: ir.Value
    """The extent of the inner loop."""
    sum: ir.Temp
    epilogue: ir.Body
    """The loop's body with `sum` in place of the inner loop."""
    is_ordered: bool
    """Whether the terms must be added one by one, in order."""
    invariants: Invariants
    limits: tuple[tuple[ir.Value, ir.Value], ...] = ()
    """If not every iteration runs the sum, extents and the lengths that they must not exceed."""
    part: tuple[ir.Temp, ir.Value] | None = None
    """If the sum is split, the index of the batches that are its parts, and the length of one."""

    @property
    def inputs(self) -> list[ir.Value]:
        """What the host needs in order to compute the extents."""
        extents = self.length, *self.nest.extents, *itertools.chain(*self.limits)
        return [value for extent in extents for value in self.invariants.inputs(extent) or ()]

    def on_host(self, host: ir.Builder) -> Contraction:
        """This, with extents that the host computes. Some may have been the body's own values."""
        known = partial(self.invariants.on_host, host)
        nest = replace(self.nest, extents=tuple(map(known, self.nest.extents)))
        limits = tuple((known(extent), known(most)) for extent, most in self.limits)
        return replace(self, length=known(self.length), nest=nest, limits=limits)

    def split(self, part: ir.Temp, parts: ir.Value, length: ir.Value) -> Contraction:
        """With one more index of batches, each of which takes so many steps of the sum."""

        def moved(factor: Factor) -> Factor:
            b, counter = ir.Builder(self.nest.location), replace(factor.counter)
            first = b.convert(b.apply("mul_nowrap", part, length), ir.scalar_type(counter))
            step = ir.Apply(factor.counter, "add_nowrap", (first, counter), b.location)
            return replace(factor, code=(*b.finish(), step, *factor.code), counter=counter)

        indices, extents = (*self.nest.indices, part), (*self.nest.extents, parts)
        nest, (rows, columns) = replace(self.nest, indices=indices, extents=extents), self.factors
        return replace(self, nest=nest, factors=(moved(rows), moved(columns)), part=(part, length))

    def length_in(self, b: ir.Builder, batch: Mapping[ir.Value, ir.Value]) -> ir.Value:
        """The steps of the sum in one batch."""
        if self.part is None:
            return self.length
        scalar = ir.scalar_type(self.length)
        part, most = (b.convert(v, scalar) for v in (batch[self.part[0]], self.part[1]))
        return b.apply("min", b.apply("sub", self.length, b.apply("mul", part, most)), most)

    def extent(self, index: ir.Temp) -> ir.Value:
        return self.nest.extents[self.nest.indices.index(index)]

    @property
    def batches(self) -> list[ir.Temp]:
        """The other indices, the fastest first."""
        own = [factor.index for factor in self.factors]
        return [index for index in reversed(self.nest.indices) if index not in own]


def find_contractions(nest: ir.Forall, memory: KernelArrays) -> list[Contraction]:
    """The sums of a body whose long loops are nothing else. They have one epilogue."""
    nest = _with_last_index(nest, memory)
    found, stand_ins = list[Contraction](), dict[ir.Label, ir.Body]()
    for loop in (s for s in ir.walk(nest.body) if isinstance(s, ir.Loop) and _walks_memory(s)):
        if not ((counted := counted_loop(loop)) and (made := _sums_of(counted, nest, memory))):
            return []
        found, stand_ins[loop.label] = found + made[0], made[1]

    def with_sums(statement: ir.Statement) -> ir.Body:
        known = stand_ins.get(statement.label) if isinstance(statement, ir.Loop) else None
        return known or (statement,)

    kinds = {(each.factors[0].type, each.sum.type, each.is_ordered) for each in found}
    epilogue = ir.rewrite(nest.body, with_sums)
    is_alike = len(kinds) == 1 and len(found) <= _MAX_SUMS
    return [replace(each, epilogue=epilogue) for each in found] if is_alike else []


def _sums_of(
    counted: CountedLoop, nest: ir.Forall, memory: KernelArrays
) -> tuple[list[Contraction], ir.Body] | None:
    """An inner loop's sums, and the code that takes its place once they are known."""
    path, found = _leading_to(counted, nest.body), as_forall(counted.loop, nest, memory)
    if path is None or not found:
        return None
    (before, is_sure), (narrowing, inner) = path, with_signed_indices(found[1])
    setup, (length,), (counter,) = found[0] + narrowing, inner.extents, inner.indices
    code = (*before, *setup, *inner.body)
    invariants = Invariants(nest, made := ir.definitions(code))
    for extent in (length, *nest.extents):
        if invariants.inputs(extent) is None or not ir.scalar_type(extent).is_signed:
            return None
    extents: dict[ir.Value, ir.Value] = dict(zip(nest.indices, nest.extents, strict=True))
    b, sums, is_ordered = ir.Builder(counted.loop.location), [], not counted.loop.unordered
    b.emit(*setup)
    for total, operation, values in _updates(inner.body):
        # Tensor cores take narrow floats as they are, and their products are exact in an f32.
        narrow = [_before_widening(value, made) for value in values]
        is_narrow = total.type is ir.F32 and narrow[0].type is narrow[1].type
        factors = _factors(nest, counter, code, narrow if is_narrow else values, memory)
        if not factors or (is_ordered and not _starts_at_zero(total, before)):
            return None
        limits = () if is_sure else _limits(factors, extents | {counter: length}, made, memory)
        if limits is None:
            return None
        result = ir.Temp(total.type, "sum")
        b.write(total, b.apply(operation, b.read(total), result))
        sums.append(Contraction(nest, factors, length, result, (), is_ordered, invariants, limits))
    b.write(counted.variable, counted.bound)
    return (sums, b.finish()) if sums else None


def _limits(
    factors: Sequence[Factor],
    extents: Mapping[ir.Value, ir.Value],
    made: Mapping[ir.Value, ir.Statement],
    memory: KernelArrays,
) -> tuple[tuple[ir.Value, ir.Value], ...] | None:
    """What makes it safe to load the factors for every iteration, if their indices are plain."""
    found = []
    for load in (access for factor in factors for access in ir.accesses(factor.code)):
        position, shape = load.address.index, memory.shapes.get(load.address.base, ())
        subscripts = []
        for length in reversed(shape[1:]):
            match made.get(position):
                case ir.Apply(_, "flat_index", (position, width, column)) if width == length:
                    subscripts.append(column)
                case _:
                    return None
        for subscript, length in zip([*subscripts, position], reversed(shape), strict=False):
            if subscript not in extents or subscript.type is not length.type:
                return None
            found.append((extents[subscript], length))
        if not shape:
            return None
    return tuple(found)


def _walks_memory(loop: ir.Loop) -> bool:
    """In an epilogue such a loop would share no loads, and so be slower than in ordinary tiles."""
    limits = (bound.limit for bound in bounds(loop))
    is_short = any(isinstance(limit, ir.Const) and limit.value < ir.WARP_SIZE for limit in limits)
    return bool(ir.accesses(loop.body)) and not is_short


def _with_last_index(nest: ir.Forall, memory: KernelArrays) -> ir.Forall:
    """A loop of four indices comes with its last one as an inner loop. This gives it back."""
    *before, last = nest.body or (nest,)
    if not (isinstance(last, ir.Loop) and dataflow.holds(last.body, ir.Loop)):
        return nest
    if not (found := as_forall(last, nest, memory)):
        return nest
    start, inner = (*before, *found[0]), found[1]
    if (
        not all(ir.is_pure(s) or isinstance(s, ir.Write) for s in start)
        or dataflow.upward_exposed(inner.body)
        or not is_independent(inner, memory)
    ):
        return nest
    indices, extents = nest.indices + inner.indices, nest.extents + inner.extents
    return replace(nest, indices=indices, extents=extents, body=start + inner.body)


def _leading_to(counted: CountedLoop, body: ir.Body) -> tuple[ir.Body, bool] | None:
    """The statements before a loop, and whether every iteration is sure to pass them and run it.

    A block loads for all of its iterations at once, so no test or check then protects those loads.
    """
    before, is_sure = list[ir.Statement](), True
    others = tuple(statement for statement in body if statement is not counted.loop)
    sets_counter = counted.variable in dataflow.writes(others)
    for statement in body:
        if statement is counted.loop:
            return tuple(before), is_sure
        for inner in ir.bodies(statement):
            if any(each is counted.loop for each in ir.walk(inner)):
                rest = None if isinstance(statement, ir.Loop) else _leading_to(counted, inner)
                is_sure &= isinstance(statement, ir.Block)
                return rest and ((*before, *rest[0]), is_sure and rest[1])
        if sets_counter or not _skips_if_empty(statement, counted, ir.definitions(tuple(before))):
            is_sure &= not (ir.escapes((statement,)) or dataflow.holds((statement,), ir.Check))
            before.append(statement)
    return None


def _skips_if_empty(
    statement: ir.Statement, counted: CountedLoop, made: Mapping[ir.Value, ir.Statement]
) -> bool:
    """Whether it is a copy of the loop's test, such as stands before `c[i, j] += ...`."""
    match statement:
        case ir.If(condition, (ir.Break(),), ()):
            match made.get(condition):
                case ir.Apply(_, "ge", (counter, bound)) if bound is counted.bound:
                    read = made.get(counter)
                    return isinstance(read, ir.Read) and read.variable is counted.variable
    return False


def _updates(body: ir.Body) -> list[_Update]:
    """Those of a body that has no other effect."""
    made, effects = ir.definitions(body), [s for s in body if not isinstance(s, ir.Load)]
    effects = [statement for statement in effects if not ir.is_pure(statement)]
    olds = {s.variable: s.result for s in effects if isinstance(s, ir.Read)}
    news = {s.variable: s.value for s in effects if isinstance(s, ir.Write)}
    if olds.keys() != news.keys() or len(effects) != 2 * len(olds):
        return []
    found = [_update(total, old, made.get(news[total]), made) for total, old in olds.items()]
    return [*filter(None, found)] if all(found) else []


def _update(
    total: ir.Variable,
    old: ir.Temp,
    update: ir.Statement | None,
    made: Mapping[ir.Value, ir.Statement],
) -> _Update | None:
    if total.type not in (ir.F32, ir.F64):
        return None
    match update:
        case ir.Apply(_, "fma", (*values, first)) if first is old:
            return total, "add", values
        case ir.Apply(_, "add" | "sub" as name, (first, term)) if first is old:
            product = made.get(term)
        case ir.Apply(_, "add" as name, (term, last)) if last is old:
            product = made.get(term)
        case _:
            return None
    is_product = isinstance(product, ir.Apply) and product.operation == "mul"
    return (total, name, ir.operands(product)) if product and is_product else None


def _before_widening(value: ir.Value, made: Mapping[ir.Value, ir.Statement]) -> ir.Value:
    match made.get(value):
        case ir.Apply(_, "convert", (source,)) if source.type in (ir.F16, ir.Scalar.BF16):
            return source
    return value


def _starts_at_zero(total: ir.Variable, before: ir.Body) -> bool:
    last = [s for s in before if total in dataflow.writes((s,))][-1:]
    zero = ir.const(ir.scalar_type(total), 0)
    return any(isinstance(write, ir.Write) and write.value == zero for write in last)


def _is_whole_element(load: ir.Load) -> bool:
    pointer = ir.pointer_type(load.address.base)
    return pointer.element is load.result.type and pointer.space is ir.Space.GLOBAL


def _factors(
    nest: ir.Forall,
    counter: ir.Temp,
    code: ir.Body,
    values: Sequence[ir.Value],
    memory: KernelArrays,
) -> tuple[Factor, Factor] | None:
    inputs = [backward_slice(code, [value]) for value in values]
    slices = [tuple(s for s in ir.walk(code) if ir.result(s) in each) for each in inputs]
    written = changes(nest.body)

    def can_run_early(statement: ir.Statement) -> bool:
        if isinstance(statement, ir.Load):
            return not any(memory.may_alias(statement, change) for change in written)
        return ir.is_pure(statement)

    if not all(map(can_run_early, (*slices[0], *slices[1]))):
        return None
    subscripts = Subscripts(ir.definitions((*nest.body, *code)), widening=True)

    def adjacent(body: ir.Body, index: ir.Value) -> int:
        strides = (subscripts.of(a.address.index).coefficient(index) for a in ir.accesses(body))
        return sum(stride == Polynomial.of(1) for stride in strides)

    def stores_along(index: ir.Temp) -> tuple[int, int]:
        return adjacent(tuple(written), index), nest.indices.index(index)

    def each_factor() -> Iterator[Factor]:
        for value, own, mine, theirs in zip(values, slices, inputs, inputs[::-1], strict=True):
            indices = [index for index in nest.indices if index in mine and index not in theirs]
            if indices and counter in mine and ir.accesses(own):
                index = max(indices, key=stores_along)
                is_k_major = adjacent(own, counter) >= adjacent(own, index)
                axes = (counter, index) if is_k_major else (index, counter)
                yield Factor(
                    own, value, index, counter, is_k_major, _is_dense(own, axes, subscripts)
                )

    match sorted(each_factor(), key=lambda factor: stores_along(factor.index)):
        case rows, columns:
            return rows, columns
    return None


def _is_dense(code: ir.Body, axes: tuple[ir.Temp, ir.Temp], subscripts: Subscripts) -> bool:
    load, (fast, slow) = code[-1], map(Polynomial.of, axes)
    if not (isinstance(load, ir.Load) and _is_whole_element(load)):
        return False
    subscript = subscripts.of(load.address.index)
    stride = subscript.coefficient(axes[1])
    fixed = [load.address.base, *stride.atoms, *(subscript - fast - stride * slow).atoms]
    return backward_slice(code, fixed).isdisjoint(axes)
