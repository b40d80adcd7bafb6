"""Balances rows of unequal lengths, as in the product of a CSR matrix and a vector.

A row gets as many lanes as the average length calls for. A far longer one would hold up its block,
so it is left to a second stage, where a whole block takes it.
"""

from __future__ import annotations

from dataclasses import dataclass

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.alias import changes
from gpubuild.analysis.slices import ForwardSlice

from ...dependence.inner_loops import has_large_stride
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

    @property
    def tested(self) -> list[ir.Value]:
        return [self.elements]

    def plan(self, site: Site) -> Launches:
        host, location = site.host, self.work.nest.location
        rows, fits = product(host, site.loop.nest.extents)
        layout = Layout(copies_that_fit(self.work.bodies, _COPIES, site.target))
        average = host.apply("quot", saturated(host, self.elements), rows)
        wanted = host.apply("max", divide_up(host, average, layout.copies), 1)
        shift = clamp(host, log2_up(host, wanted), 0, 5)
        longest = host.apply("max", host.apply("shl", layout.copies * _MAX_PASSES, shift), _BLOCK)
        halves = [
            (
                self._short_rows(site, layout, rows, longest, shift),
                host.apply("shr", _BLOCK, shift),
            ),
            (self._long_rows(site, layout, rows, longest), ir.const(ir.I32, _BLOCK)),
        ]
        block = ir.const(ir.I32, _BLOCK)
        stages = [Stage(body, location, block, [divide_up(host, rows, n)]) for body, n in halves]
        return Launches(fits, stages)

    def _is_long(self, b: ir.Builder, longest: ir.Value) -> ir.Value:
        """Emit the start of an iteration, which finds its row's length."""
        b.emit(*_around_first_loop(self.work)[0])
        length = self.work.loops[0].counted.bound
        return b.apply("gt", length, b.convert(longest, ir.scalar_type(length)))

    def _short_rows(
        self, site: Site, layout: Layout, rows: ir.Value, longest: ir.Value, shift: ir.Value
    ) -> ir.Body:
        frame = Frame(site, [0])
        b = frame.builder
        group = Lanes(b, site.host.apply("shl", 1, shift), _BLOCK)
        with frame.each_tile(rows) as tile:
            own = b.apply("shr", b.apply("thread_idx.x"), shift)
            row = b.apply("flat_index", tile, b.apply("shr", _BLOCK, shift), own)
            with (
                b.when(b.apply("lt", row, rows)),
                frame.iteration(row),
                b.when(b.apply("not", self._is_long(b, longest))),
            ):
                share(self.work, group, layout, _around_first_loop(self.work)[1])
        return b.finish()

    def _long_rows(self, site: Site, layout: Layout, rows: ir.Value, longest: ir.Value) -> ir.Body:
        """Each thread looks at one row, and the block then takes the long ones in turn."""
        frame, warps = Frame(site, [0]), _BLOCK // ir.WARP_SIZE
        b = frame.builder
        group, is_long = WholeBlock(b), b.variable(ir.FALSE, "is_long")
        found = ir.Allocation("long_rows", ir.Pointer(ir.U32, ir.Space.SHARED), warps)
        with frame.each_tile(rows) as tile:
            row = b.apply("flat_index", tile, _BLOCK, group.rank)
            with b.when(b.apply("lt", row, rows)), frame.iteration(row):
                b.write(is_long, self._is_long(b, longest))
            votes = b.apply("ballot", b.read(is_long))
            with b.when(b.apply("eq", b.apply("and", group.rank, ir.WARP_SIZE - 1), 0)):
                b.store(ir.Address(found, b.apply("shr", group.rank, 5)), votes)
            group.wait()
            with b.count(ir.const(ir.I32, warps), "warp") as warp:
                left = b.variable(b.load(ir.Address(found, warp)), "left")
                with b.loop() as label:
                    with b.when(b.apply("eq", bits := b.read(left), 0)):
                        b.leave(label)
                    b.write(left, b.apply("and", bits, b.apply("sub", bits, 1)))
                    thread = b.apply("flat_index", warp, ir.WARP_SIZE, b.apply("ctz", bits))
                    with frame.iteration(b.apply("flat_index", tile, _BLOCK, thread)):
                        share(self.work, group, layout)
        return b.finish()


def _around_first_loop(work: Worksharing) -> tuple[ir.Body, ir.Body]:
    body, first = work.nest.body, work.loops[0].counted.loop
    position = next((k for k, statement in enumerate(body) if statement is first), 0)
    return body[:position], body[position:]


def ragged(work: Worksharing) -> list[Strategy]:
    """The strategy, if each iteration finds a row's length and then walks part of an array."""
    head, first = _around_first_loop(work)[0], work.loops[0]
    written = changes(work.nest.body)
    if (
        work.kept
        or len(work.nest.indices) > 1
        or first.counted.bound not in ir.definitions(head)
        # The second stage finds each length again.
        or any(work.memory.may_alias(a, w) for a in ir.accesses(head) for w in written)
        or dataflow.holds(head, (ir.Store, ir.Atomic, ir.Loop))
        or any(has_large_stride(loop.walk, work.memory) for loop in work.loops)
    ):
        return []
    moving = ForwardSlice(first.nest.body, first.nest.indices).values
    for access in ir.accesses(first.nest.body):
        shape = work.memory.shapes.get(access.address.base, ())
        if len(shape) == 1 and access.address.index in moving:
            return [Ragged(work, shape[0])]
    return []
