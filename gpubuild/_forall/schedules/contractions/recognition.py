"""Recognises a contraction: an inner loop that does nothing but `total += x * y`.

One factor depends on an index of the parallel loop that the other does not, and the other way
round. Those are the rows and the columns of a matrix product; any further indices count batches.
The rest of the body is the epilogue.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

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

    @property
    def inputs(self) -> list[ir.Value]:
        """What the host needs in order to compute the extents."""
        extents = self.length, *self.nest.extents
        return [value for extent in extents for value in self.invariants.inputs(extent) or ()]

    def on_host(self, host: ir.Builder) -> Contraction:
        """This, with extents that the host computes. Some may have been the body's own values."""
        length, *extents = (
            self.invariants.on_host(host, extent) for extent in (self.length, *self.nest.extents)
        )
        return replace(self, length=length, nest=replace(self.nest, extents=tuple(extents)))

    def extent(self, index: ir.Temp) -> ir.Value:
        return self.nest.extents[self.nest.indices.index(index)]

    @property
    def batches(self) -> list[ir.Temp]:
        """The other indices, the fastest first."""
        own = [factor.index for factor in self.factors]
        return [index for index in reversed(self.nest.indices) if index not in own]


def find_contraction(nest: ir.Forall, memory: KernelArrays) -> Contraction | None:
    nest = _with_last_index(nest, memory)
    loops = [s for s in ir.walk(nest.body) if isinstance(s, ir.Loop) and _walks_memory(s)]
    if len(loops) != 1 or not (counted := counted_loop(loops[0])):
        return None
    before, found = _leading_to(counted, nest.body), as_forall(counted.loop, nest, memory)
    if before is None or not found:
        return None
    narrowing, inner = with_signed_indices(found[1])
    if not (update := _update(inner.body)):
        return None
    setup, (total, operation, values) = found[0] + narrowing, update
    (length,), (counter,) = inner.extents, inner.indices
    code = (*before, *setup, *inner.body)
    invariants = Invariants(nest, made := ir.definitions(code))
    for extent in (length, *nest.extents):
        if invariants.inputs(extent) is None or not ir.scalar_type(extent).is_signed:
            return None
    # Tensor cores take narrow floats as they are, and their products are exact in an f32.
    narrow = [_before_widening(value, made) for value in values]
    if total.type is ir.F32 and narrow[0].type is narrow[1].type:
        values = narrow
    factors = _factors(nest, counter, code, values, memory)
    is_ordered = not counted.loop.unordered
    if not factors or (is_ordered and not _starts_at_zero(total, before)):
        return None

    b, result = ir.Builder(counted.loop.location), ir.Temp(total.type, "sum")
    b.emit(*setup)
    b.write(total, b.apply(operation, b.read(total), result))
    b.write(counted.variable, counted.bound)

    def with_sum(statement: ir.Statement) -> ir.Body:
        is_sum = isinstance(statement, ir.Loop) and statement.label is counted.loop.label
        return b.finish() if is_sum else (statement,)

    epilogue = ir.rewrite(nest.body, with_sum)
    return Contraction(nest, factors, length, result, epilogue, is_ordered, invariants)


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


def _leading_to(counted: CountedLoop, body: ir.Body) -> ir.Body | None:
    """The statements before a loop, if every iteration is sure to pass them all and run it.

    A block loads for all of its iterations at once, so no test or check may protect those loads.
    """
    before: list[ir.Statement] = []
    others = tuple(statement for statement in body if statement is not counted.loop)
    sets_counter = counted.variable in dataflow.writes(others)
    for statement in body:
        if statement is counted.loop:
            return tuple(before)
        if any(inner is counted.loop for inner in ir.walk((statement,))):
            rest = _leading_to(counted, statement.body) if isinstance(statement, ir.Block) else None
            return None if rest is None else (*before, *rest)
        if sets_counter or not _skips_if_empty(statement, counted, ir.definitions(tuple(before))):
            if ir.escapes((statement,)) or dataflow.holds((statement,), ir.Check):
                return None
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


def _update(body: ir.Body) -> tuple[ir.Variable, str, Sequence[ir.Value]] | None:
    """The variable, `add` or `sub`, and the two factors, of a body that has no other effect."""
    made = ir.definitions(body)
    match [s for s in body if not (ir.is_pure(s) or isinstance(s, ir.Load))]:
        case ir.Read(old, total), ir.Write(written, new) if written is total:
            update = made.get(new)
        case _:
            return None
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
