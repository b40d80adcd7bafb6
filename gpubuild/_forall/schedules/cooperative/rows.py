"""Gives each row to part of a warp, a warp, a block or several blocks, by the launch's shape.

A row is an iteration whose inner loops walk adjacent elements, as in a softmax or a norm. If the
group can take it in one pass, it is loaded once and stays in registers for all of those loops.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.affine import Polynomial, Subscripts
from gpubuild.analysis.slices import ForwardSlice
from gpubuild.plugin import Target
from gpubuild.transforms.cloning import substitute

from ...dependence.inner_loops import has_large_stride, walks_rows
from ...stages import Stage
from ..arithmetic import all_of, clamp, divide_up, log2_up, product, saturated, unravel
from ..replication import copies_that_fit, loading_once
from ..strategy import Launches, Site, Strategy
from ..wide import Wide, are_aligned, find_wide
from .frame import Frame
from .groups import Lanes, WholeBlock
from .shared_loops import SharedLoop
from .splitting import Phase, Splitting, can_split
from .sweeps import Layout, share
from .worksharing import Worksharing

_COPIES = 16
"""The elements of a row that a thread takes at once."""
_SHORTEST = 12
_SHORTEST_ON_CPU = {"stores": 32, "sums": 64, "positions": 128, "scans": 256}
"""A shorter row is left to one thread."""
_LANES_BLOCK = 128
_USUAL_BLOCK = 256
_SPLIT_BLOCKS_PER_UNIT = 8
_SPLIT_CAPACITY = 4096
_SPLIT_WARPS = 32768
_FEWEST_SPLIT_PASSES = 16
"""Of a usual block, in a row that is worth the further launches of a split."""


@dataclass(frozen=True)
class Rows(Strategy):
    work: Worksharing
    group: Literal["lanes", "block", "blocks", "warps"]
    layout: Layout
    wide: Wide | None = None
    is_aligned: bool = False
    """Whether it is for launches that allow `wide`. The other launches get the same sums."""
    widths: tuple[ir.Value, ...] = ()
    """For the loops whose lengths differ from row to row, those of the rows that they walk."""
    unless: Wide | None = None
    """It is only for launches whose shapes do not allow this, and rows of several passes."""

    @property
    def splits(self) -> bool:
        return self.group in ("blocks", "warps")

    @property
    def tested(self) -> list[ir.Value]:
        extents = (self.work.invariants.inputs(loop.extent) for loop in self.work.loops)
        wide = (*self.wide.pointers, *self.wide.strides) if self.wide else ()
        wide += self.unless.strides if self.unless else ()
        return [*(value for inputs in extents for value in inputs or ()), *wide, *self.widths]

    def plan(self, site: Site) -> Launches:
        host, work = site.host, self.work
        rows, fits = product(host, site.loop.nest.extents)
        fixed = (n.extent for n in work.loops if work.invariants.inputs(n.extent) is not None)
        extents = [work.invariants.on_host(host, extent) for extent in fixed]
        lengths = [saturated(host, extent) for extent in (*extents, *self.widths)]
        length = reduce(lambda a, b: host.apply("max", a, b), lengths)
        least = _SHORTEST if site.target.is_gpu else _SHORTEST_ON_CPU[_kind(work)]
        conditions = [fits, host.apply("ge", length, least)]
        conditions += (host.apply("gt", each, 0) for each in lengths)
        layout, same = self.layout, _alike_lengths(work)
        if self.wide and self.is_aligned:
            conditions += (host.apply("eq", *pair) for pair in same.items())
            conditions.append(self.wide.divides(host, extents))
            conditions.append(are_aligned(host, self.wide.pointers, site.target.vector_bytes))
        elif self.wide and self.splits:
            conditions.append(self.wide.divides(host, extents))
        elif self.wide:
            layout = replace(layout, is_adjacent=self.wide.divides(host, extents))
        threads = divide_up(host, length, layout.copies)
        if self.unless:
            conditions.append(host.apply("not", self.unless.divides(host, extents)))
            conditions.append(host.apply("gt", threads, 2 * site.target.max_block))
        plans = {"lanes": self._on_lanes, "block": self._on_block}
        plans |= {"blocks": self._on_blocks, "warps": self._on_warps}
        suits, stages, _ = plans[self.group](site, layout, rows, threads)
        if self.wide and self.is_aligned:
            pointers, assume = self.wide.pointers, self.wide.assume
            stages = [
                replace(s, body=substitute(assume(s.body), same), aligned=pointers) for s in stages
            ]
        if layout.peels or any(loop.scan for loop in work.loops):
            stages = [replace(s, body=loading_once(s.body, work.memory)) for s in stages]
        return Launches(all_of(host, [*conditions, suits]), stages)

    def _frame(self, site: Site) -> Frame:
        gathers = self.work.column_updates and self.layout.peels
        return Frame(site, range(len(site.loop.nest.indices))[::-1], gathers)

    def _on_lanes(self, site: Site, layout: Layout, rows: ir.Value, threads: ir.Value) -> Launches:
        """On a GPU it takes the rows that need one pass, and on a CPU all."""
        host, frame = site.host, self._frame(site)
        shift: ir.Value = ir.const(ir.I32, 5)
        block = ir.WARP_SIZE
        if site.target.is_gpu:
            shift, block = clamp(host, log2_up(host, threads), 1, 5), _LANES_BLOCK
        each = host.apply("shr", block, shift)
        tiles, b = divide_up(host, rows, each), frame.builder
        group = Lanes(b, host.apply("shl", 1, shift), block)
        with frame.each_tile(tiles) as tile:
            row = tile
            if site.target.is_gpu:
                row = b.apply(
                    "flat_index", tile, each, b.apply("shr", b.apply("thread_idx.x"), shift)
                )
            with b.when(b.apply("lt", row, rows)), frame.iteration(row):
                share(self.work, group, layout)
        body, grid = frame.finish(group.is_leader, block), [frame.blocks(tiles, block)]
        suits = host.apply("le", threads, ir.WARP_SIZE) if layout.peels else ir.TRUE
        return Launches(suits, [Stage(body, b.location, ir.const(ir.I32, block), grid)])

    def _on_block(self, site: Site, layout: Layout, rows: ir.Value, threads: ir.Value) -> Launches:
        host, frame, most = site.host, self._frame(site), site.target.max_block
        largest: ir.Value = ir.const(ir.I32, most)
        suits = host.apply("gt", threads, ir.WARP_SIZE)
        if not layout.peels:
            # Nothing is kept, so fewer threads make more passes, unless rows are too few for that.
            resident = host.apply("mul", site.device.units, 2048 // _USUAL_BLOCK)
            are_many = host.apply("ge", rows, resident)
            largest = host.apply("select", are_many, min(most, _USUAL_BLOCK), largest)
            threads = host.apply("select", are_many, divide_up(host, threads, 2), threads)
        # Equal passes leave the fewest threads idle in the last.
        threads = divide_up(host, threads, divide_up(host, threads, largest))
        block = host.apply("mul", divide_up(host, threads, ir.WARP_SIZE), ir.WARP_SIZE)
        group = WholeBlock(frame.builder)
        with frame.each_tile(rows) as row, frame.iteration(row):
            share(self.work, group, layout)
        body, grid = frame.finish(ir.TRUE, 1), [frame.blocks(rows, block)]
        return Launches(suits, [Stage(body, self.work.nest.location, block, grid, max_block=most)])

    def _on_blocks(self, site: Site, layout: Layout, rows: ir.Value, threads: ir.Value) -> Launches:
        host, units = site.host, site.device.units
        passes = divide_up(host, threads, _USUAL_BLOCK)
        blocks = host.apply(
            "min", host.apply("mul", units, _SPLIT_BLOCKS_PER_UNIT), _SPLIT_CAPACITY
        )
        parts = clamp(host, host.apply("quot", blocks, rows), 1, host.apply("shr", passes, 1))
        conditions = [
            host.apply("lt", rows, units),
            host.apply("ge", passes, _FEWEST_SPLIT_PASSES),
            host.apply("gt", parts, 1),
        ]
        phases = Splitting(self.work, site, rows, parts, _SPLIT_CAPACITY).phases()
        stages = [self._phase(site, phase, layout, rows) for phase in phases]
        return Launches(all_of(host, conditions), stages)

    def _on_warps(self, site: Site, layout: Layout, rows: ir.Value, threads: ir.Value) -> Launches:
        """For one loop. A block's warps take the same part of several rows, and share its loads."""
        host, location = site.host, self.work.nest.location
        passes, block = divide_up(host, threads, ir.WARP_SIZE), ir.const(ir.I32, _USUAL_BLOCK)
        most = host.apply("min", host.apply("shr", passes, 1), _SPLIT_CAPACITY)
        parts = clamp(host, host.apply("quot", _SPLIT_WARPS, rows), 1, most)
        few = _SPLIT_CAPACITY if _shares_loads(self.work) else site.device.units
        conditions = [
            host.apply("lt", rows, few),
            host.apply("ge", threads, _FEWEST_SPLIT_PASSES * _USUAL_BLOCK),
        ]
        first, last = Splitting(self.work, site, rows, parts, _SPLIT_WARPS).phases()
        frame, warps = self._frame(site), _USUAL_BLOCK // ir.WARP_SIZE
        b = frame.builder
        warp = b.apply("shr", b.apply("thread_idx.x"), 5)
        number = b.apply("flat_index", b.apply("block_idx.x"), warps, warp)
        row, part = unravel(b, number, [rows, parts], host)
        with b.when(b.apply("lt", part, parts)), frame.iteration(row):
            first.emit(Lanes(b, ir.const(ir.I32, ir.WARP_SIZE), _USUAL_BLOCK), layout, row, part)
        grid = [divide_up(host, host.apply("mul", rows, parts), warps)]
        stages = [Stage(b.finish(), location, block, grid), self._phase(site, last, layout, rows)]
        return Launches(all_of(host, conditions), stages)

    def _phase(self, site: Site, phase: Phase, layout: Layout, rows: ir.Value) -> Stage:
        frame = self._frame(site)
        row = frame.builder.apply("block_idx.x")
        group = WholeBlock(frame.builder)
        with frame.iteration(row):
            phase.emit(group, layout, row)
        body = frame.finish(ir.TRUE, 1) if phase.is_last else frame.builder.finish()
        block = ir.const(ir.I32, _USUAL_BLOCK)
        return Stage(body, self.work.nest.location, block, [rows, phase.parts])


def _kind(work: Worksharing) -> str:
    """SIMD saves most on stores and slow functions, and pays most for positions and plain scans."""
    statements = [statement for body in work.bodies for statement in ir.walk(body)]
    is_plain = not any(isinstance(s, ir.If) or dataflow.is_slow(s) for s in statements)
    if is_plain and any(loop.scan for loop in work.loops):
        return "scans"
    if any(isinstance(s, ir.Store) or dataflow.is_slow(s) for s in statements):
        return "stores"
    return "positions" if any(loop.needs_order for loop in work.loops) else "sums"


def _shares_loads(work: Worksharing) -> bool:
    """Whether all rows load the same elements as they go, as from the vector in `a @ x`."""
    (loop,) = work.loops
    moving = ForwardSlice(loop.nest.body, loop.nest.indices).values
    own = ForwardSlice((*work.nest.body, *loop.setup, *loop.nest.body), work.nest.indices).values
    indices = (access.address.index for access in ir.accesses(loop.nest.body))
    return any(index in moving and index not in own for index in indices)


def _split(work: Worksharing, copies: int, wide: Wide | None) -> list[Strategy]:
    (loop, *others), plain = work.loops, Layout(copies)
    if others or loop.scan or not loop.reductions:
        return [Rows(work, "blocks", plain)]
    found: list[Strategy] = []
    if wide:
        aligned = Rows(work, "warps", Layout(copies // wide.run, wide.run), wide, is_aligned=True)
        found = [aligned] if loop.is_exact else [aligned, replace(aligned, is_aligned=False)]
    return [*found, Rows(work, "warps" if _shares_loads(work) else "blocks", plain)]


def _alike_lengths(work: Worksharing) -> dict[ir.Value, ir.Value]:
    """Rows' lengths that are likely to be one, as loops of those lengths load from one array.

    In `y[i] = x[i] / x[i].sum()` the second loop can keep the first one's loads only if they are.
    """
    lengths = {shape[-1] for shape in work.memory.shapes.values()}
    first: dict[ir.Value, ir.Value] = {}
    same: dict[ir.Value, ir.Value] = {}
    for loop in (loop for loop in work.loops if loop.extent in lengths):
        bases = [a.address.base for a in ir.accesses(loop.nest.body) if isinstance(a, ir.Load)]
        model = next((first[base] for base in bases if base in first), loop.extent)
        if model is not loop.extent and loop.extent not in first.values():
            same.setdefault(loop.extent, model)
        first = dict.fromkeys(bases, same.get(loop.extent, loop.extent)) | first
    return same


def _width(work: Worksharing, loop: SharedLoop) -> ir.Value | None:
    """The length of the rows of an array along which a loop walks."""
    subscripts = Subscripts(ir.definitions(loop.walk.body), widening=True)
    for access in ir.accesses(loop.walk.body):
        shape = work.memory.shapes.get(access.address.base, ())
        step = subscripts.of(access.address.index).coefficient(loop.walk.indices[0])
        if len(shape) > 1 and step == Polynomial.of(1):
            return shape[-1]
    return None


def rows(work: Worksharing, target: Target) -> list[Strategy]:
    """The strategies, if the shared loops walk along rows."""
    nests, walks = [loop.nest for loop in work.loops], [loop.walk for loop in work.loops]
    uneven = [loop for loop in work.loops if work.invariants.inputs(loop.extent) is None]
    widths = tuple(width for loop in uneven if (width := _width(work, loop)))
    if (
        len(widths) < len(uneven)
        or any(has_large_stride(walk, work.memory) for walk in walks)
        or not any(walks_rows(walk, work.nest, work.memory) for walk in walks)
    ):
        return []
    if not target.is_gpu:
        return [Rows(work, "lanes", Layout(1, is_masked=False, overlaps=True), widths=widths)]
    varying = {v for nest in nests for v in ForwardSlice(nest.body, nest.indices).values}
    fixed = [v for v in dataflow.free_temps(work.nest.body) if v not in work.nest.indices]
    bodies = [(nest.indices[0], nest.body) for nest in nests]
    wide = find_wide(bodies, work.subscripts, varying, fixed, target.vector_bytes)
    copies = copies_that_fit(work.bodies, _COPIES, target)
    if widths:
        return [Rows(work, group, Layout(copies), widths=widths) for group in ("block", "lanes")]
    wide = wide if wide and wide.run <= copies else None
    run = wide.run if wide else 1
    later = {loop: _later_copies(loop, copies, target) // run for loop in work.loops}
    peels = len(nests) > 1 or work.column_updates
    layouts: dict[Literal["block", "lanes"], Layout] = {
        "block": Layout(copies // run, run, peels=peels, later_chunks=later),
        "lanes": Layout(copies // run, run, peels=True, later_chunks=dict.fromkeys(later, 0)),
    }
    found = _split(work, copies, wide) if can_split(work) else []
    if wide and len(nests) > 1 and not work.column_updates:
        # Keeping a small part of a row would leave too few registers for narrow loads' addresses.
        found.append(Rows(work, "block", Layout(copies), unless=wide))
    for group, layout in layouts.items():
        found += [Rows(work, group, layout, wide, is_aligned=True)] if wide else []
        found.append(Rows(work, group, layout, wide))
    return found


def _later_copies(loop: SharedLoop, copies: int, target: Target) -> int:
    """Past the first pass nothing is kept, so a light loop can have more loads under way."""
    accesses, body = ir.accesses(loop.nest.body), loop.nest.body
    is_light = sum(ir.accessed_type(access).size for access in accesses) <= 2 and not any(
        map(dataflow.is_slow, ir.walk(body))
    )
    own = copies_that_fit([body], _COPIES, target)
    return max(own * 2 if is_light and own == _COPIES else own, copies)
