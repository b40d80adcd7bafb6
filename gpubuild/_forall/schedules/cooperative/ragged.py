"""Balances rows of unequal lengths, as in the product of a CSR matrix and a vector.

A row gets as many lanes as the average length calls for. A far longer one would hold up its block,
so the whole block takes it, after the short ones.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.slices import ForwardSlice
from gpubuild.transforms.cloning import clone

from ...dependence.inner_loops import has_large_stride
from ...dependence.slicing import executable_slice
from ...stages import Stage
from ..arithmetic import clamp, divide_up, log2_up, product, saturated
from ..replication import copies_that_fit
from ..strategy import Launches, Site, Strategy
from .frame import Frame
from .groups import Lanes, WholeBlock
from .sweeps import Layout, share
from .worksharing import Worksharing

_BLOCK = 256
_COPIES = 4
_MAX_PASSES = 16
"""A row that would take its lanes more goes to the block, if it has work for that."""


@dataclass(frozen=True)
class Ragged(Strategy):
    work: Worksharing
    elements: ir.Value
    """The length of an array that the rows divide among them."""
    probe: ir.Body
    """The part of an iteration that finds its row's `length`."""
    length: ir.Variable

    @property
    def tested(self) -> list[ir.Value]:
        return [self.elements]

    def plan(self, site: Site) -> Launches:
        host, frame = site.host, Frame(site, [0])
        rows, fits = product(host, site.loop.nest.extents)
        layout = Layout(copies_that_fit(self.work.bodies, _COPIES, site.target))
        average = host.apply("quot", saturated(host, self.elements), rows)
        wanted = host.apply("max", divide_up(host, average, layout.copies), 1)
        shift = clamp(host, log2_up(host, wanted), 0, 5)
        longest = host.apply("max", host.apply("shl", layout.copies * _MAX_PASSES, shift), _BLOCK)
        b, each = frame.builder, host.apply("shr", _BLOCK, shift)
        lanes, tiles = Lanes(b, host.apply("shl", 1, shift), _BLOCK), divide_up(host, rows, each)
        with frame.each_tile(tiles) as tile:

            def row_of(thread: ir.Value) -> ir.Value:
                return b.apply("flat_index", tile, each, b.apply("shr", thread, shift))

            is_long, row = b.variable(ir.FALSE, "is_long"), row_of(b.apply("thread_idx.x"))
            with b.when(b.apply("lt", row, rows)), frame.iteration(row):
                b.emit(*clone(self.probe, {}))
                limit = b.convert(longest, ir.scalar_type(self.length))
                with b.when(b.apply("gt", b.read(self.length), limit)):
                    b.write(is_long, lanes.is_leader)
                with b.otherwise():
                    share(self.work, lanes, layout)
            with _each_voter(b, b.read(is_long)) as thread:
                row = row_of(thread)
                with b.when(b.apply("lt", row, rows)):  # A warp whose check failed cast no votes.
                    self._long_row(frame, row, layout)
            if site.loop.reductions:
                b.perform("barrier")
        body, block = frame.finish(lanes.is_leader, _BLOCK), ir.const(ir.I32, _BLOCK)
        return Launches(fits, [Stage(body, b.location, block, [frame.blocks(tiles, _BLOCK)])])

    def _long_row(self, frame: Frame, row: ir.Value, layout: Layout) -> None:
        b = frame.builder
        group = WholeBlock(b)
        with frame.iteration(row):
            before = {variable: b.read(variable) for variable in frame.reduced}
            share(self.work, group, layout)
            with b.when(b.apply("not", group.is_leader)):  # The row must count only once.
                for variable, value in before.items():
                    b.write(variable, value)


@contextmanager
def _each_voter(b: ir.Builder, vote: ir.Value) -> Iterator[ir.Value]:
    """Code that the whole block runs for each thread that votes true, given its number."""
    thread, warps = b.apply("thread_idx.x"), _BLOCK // ir.WARP_SIZE
    found = ir.Allocation("votes", ir.Pointer(ir.U32, ir.Space.SHARED), warps)
    lane, votes = b.apply("and", thread, ir.WARP_SIZE - 1), b.apply("ballot", vote)
    with b.when(b.apply("eq", lane, 0)):
        b.store(ir.Address(found, b.apply("shr", thread, 5)), votes)
    b.perform("barrier")
    seen: list[ir.Value] = [
        b.load(ir.Address(found, ir.const(ir.I32, warp))) for warp in range(warps)
    ]
    anyone = b.apply("ne", reduce(lambda p, q: b.apply("or", p, q), seen), 0)
    with b.when(anyone), b.count(ir.const(ir.I32, warps), "warp") as warp:
        left = b.variable(b.load(ir.Address(found, warp)), "left")
        with b.loop() as label:
            with b.when(b.apply("eq", bits := b.read(left), 0)):
                b.leave(label)
            b.write(left, b.apply("and", bits, b.apply("sub", bits, 1)))
            yield b.apply("flat_index", warp, ir.WARP_SIZE, b.apply("ctz", bits))


def _probe(work: Worksharing, length: ir.Variable) -> ir.Body | None:
    first, location = work.loops[0].counted, work.nest.location

    def note(statement: ir.Statement) -> ir.Body:
        is_first = isinstance(statement, ir.Loop) and statement.label is first.loop.label
        return (ir.Write(length, first.bound, location),) * is_first + (statement,)

    start = ir.Write(length, ir.const(ir.scalar_type(length), 0), location)
    noting = replace(work.nest, body=(start, *ir.rewrite(work.nest.body, note)))
    found = executable_slice(noting, work.memory, variables=[length])
    return None if found is None or dataflow.holds(found, ir.Loop) else found


def ragged(work: Worksharing) -> list[Strategy]:
    """The strategy, if each iteration finds a row's length and then walks part of an array."""
    first = work.loops[0]
    length = ir.Variable(first.counted.bound.type, "length")
    if (
        len(work.nest.indices) > 1
        or first.counted.bound not in work.by_iteration.values
        or any(has_large_stride(loop.walk, work.memory) for loop in work.loops)
        or not (probe := _probe(work, length))
    ):
        return []
    moving = ForwardSlice(first.nest.body, first.nest.indices).values
    for access in ir.accesses(first.nest.body):
        shape = work.memory.shapes.get(access.address.base, ())
        if len(shape) == 1 and access.address.index in moving:
            return [Ragged(work, shape[0], probe, length)]
    return []
