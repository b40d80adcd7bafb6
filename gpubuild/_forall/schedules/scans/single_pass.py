"""A scan that reads its arrays once.

A block takes one tile of iterations, and each thread a few runs of adjacent ones, a warp apart. It
reduces each run, learns from its block and from the earlier tiles what comes before, and runs the
loop's own body from there, on the values that it has loaded.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.affine import Subscripts
from gpubuild.analysis.slices import ForwardSlice
from gpubuild.plugin import Target

from ...dependence.carried import Scan
from ...reductions.kinds import State
from ...reductions.partials import GPU_BLOCK, States
from ...stages import Stage
from ..arithmetic import divide_up
from ..cooperative.groups import Exchange, Lanes
from ..replication import Place, copies_that_fit, loading_once, replicate_apart
from ..strategy import Launches, Site, Strategy
from ..wide import Wide, are_aligned, find_wide
from .look_back import LookBack, slot_count
from .sequence import Sequence

_COPIES, _RUN = 16, 4
_WARPS = GPU_BLOCK // ir.WARP_SIZE


def can_look_back(nest: ir.Forall, scan: Scan, target: Target) -> bool:
    """A failed check ends its thread, so none may come before a tile's total is published."""
    b, states = ir.Builder(nest.location), States(scan.reductions)
    states.absorb(b, states.fresh(b), states.read(b, states.fresh(b)))
    return target.blocks_may_wait and not dataflow.holds(scan.share + b.finish(), ir.Check)


@dataclass(frozen=True)
class SinglePass(Strategy):
    scan: Scan

    @property
    def tested(self) -> list[ir.Value]:
        return []

    def plan(self, site: Site) -> Launches:
        host, nest, sequence = site.host, site.loop.nest, Sequence(site, self.scan)
        copies, wide = copies_that_fit([nest.body], _COPIES, site.target), _wide(site)
        wide = wide if wide and wide.run <= copies else None
        run = wide.run if wide else min(_RUN, copies)
        runs = host.apply("shr", sequence.count, run.bit_length() - 1)
        least = host.apply("min", sequence.count, 1)
        tiles = host.apply("max", divide_up(host, runs, GPU_BLOCK * copies // run), least)
        slots = site.reserve(ir.U64, count := slot_count(host, sequence.states, tiles))
        look_back = LookBack(slots, sequence.states, tiles)

        body = _Tile(site, sequence, runs, run, copies // run).threads(look_back)
        stage = Stage(body, nest.location, ir.const(ir.I32, GPU_BLOCK), [tiles])
        stages = [stage]
        if wide:  # It is the same code, and so no sum changes with an address.
            is_aligned = are_aligned(host, wide.pointers, site.target.vector_bytes)
            is_wide = host.apply("and", is_aligned, wide.divides(host, ()))
            grids = ([host.apply("select", is_wide, *pair)] for pair in ((tiles, 0), (0, tiles)))
            stages = [replace(stage, grid=grid) for grid in grids]
            stages[0].body, stages[0].aligned = wide.assume(body), wide.pointers
        stages = [replace(s, body=loading_once(s.body, site.memory), step=[]) for s in stages]
        return Launches(ir.TRUE, [_clearing(site, slots, count), *stages], sequence.load_results())


def _wide(site: Site) -> Wide | None:
    (index, *others), body = site.loop.nest.indices, site.loop.nest.body
    if others:
        return None
    fixed = [v for v in dataflow.free_temps(body) if v is not index and site.is_on_host([v])]
    varying = ForwardSlice(body, [index, *dataflow.writes(body)]).values
    subscripts = Subscripts(ir.definitions(body), widening=True)
    return find_wide([(index, body)], subscripts, varying, fixed, site.target.vector_bytes)


def _clearing(site: Site, slots: ir.Value, count: ir.Value) -> Stage:
    b = ir.Builder(site.loop.nest.location)
    block = b.apply("add_nowrap", site.device.origin[0], b.apply("block_idx.x"))
    thread = b.convert(b.apply("thread_idx.x"), ir.I64)
    slot = b.apply("flat_index", b.convert(block, ir.I64), GPU_BLOCK, thread)
    with b.when(b.apply("lt", slot, count)):
        b.store(ir.Address(slots, slot), 0)
    grid = [divide_up(site.host, count, GPU_BLOCK)]
    return Stage(b.finish(), b.location, ir.const(ir.I32, GPU_BLOCK), grid)


class _Tile:
    """The loop has `runs` whole runs. Whoever takes the last one also takes what is left over."""

    def __init__(self, site: Site, sequence: Sequence, runs: ir.Value, run: int, chunks: int):
        self._sequence, self._states, self._memory = sequence, sequence.states, site.memory
        self._runs, self._run, self._chunks = runs, run, chunks
        self._b = b = ir.Builder(sequence.nest.location)
        self._thread = b.apply("thread_idx.x")
        self._warp = b.apply("shr", self._thread, 5)
        self._lanes = Lanes(b, ir.const(ir.I32, ir.WARP_SIZE), GPU_BLOCK)

    def threads(self, look_back: LookBack) -> ir.Body:
        b, sequence, zero = self._b, self._sequence, ir.const(ir.I32, 0)
        is_first, taken = b.apply("eq", self._thread, 0), Exchange(b, [self._runs], 1)
        with b.when(is_first):
            taken.put(zero, [look_back.take_tile(b)])
        b.perform("barrier")
        is_last = b.variable(is_first, "is_last")
        with b.when(b.apply("gt", self._runs, 0)):
            b.write(is_last, ir.FALSE)
            self._whole_runs(look_back, taken.get(zero)[0], is_last)
        with b.when(b.read(is_last)):
            first = b.apply("mul_nowrap", self._runs, self._run)
            with b.count(b.apply("sub_nowrap", sequence.count, first), "step") as step:
                sequence.run(b, b.apply("add_nowrap", first, step))
            sequence.store_results(b)
        return b.finish()

    def _whole_runs(self, look_back: LookBack, tile: ir.Value, is_last: ir.Variable) -> None:
        b, sequence, states, scan = self._b, self._sequence, self._states, self._sequence.scan
        starts = sequence.values(b)
        corner = b.apply("mul_nowrap", tile, GPU_BLOCK * self._chunks)
        last = b.apply("sub_nowrap", b.apply("sub_nowrap", self._runs, 1), corner)
        first = b.apply("flat_index", self._warp, ir.WARP_SIZE * self._chunks, self._lanes.rank)
        offsets = [
            b.convert(b.apply("add_nowrap", first, k * ir.WARP_SIZE), sequence.scalar)
            for k in range(self._chunks)
        ]
        indices = []
        for (
            offset
        ) in offsets:  # A run past the end repeats the last, and comes after all real ones.
            number = b.apply("add_nowrap", corner, b.apply("min", offset, last))
            start = b.apply("mul_nowrap", number, self._run)
            positions = (b.apply("add_nowrap", start, k) for k in range(self._run))
            indices.append([sequence.indices(b, position) for position in positions])

        shares = [states.fresh(b) for _ in offsets]
        places = [
            (at, ir.TRUE, own) for run, own in zip(indices, shares, strict=True) for at in run
        ]
        b.emit(*replicate_apart(scan.share, places, self._memory))
        within, total = self._lanes.scan_runs(states, shares)
        before = self._before_warp(look_back, tile, total)

        real, running = list[Place](), []
        for offset, run, earlier in zip(offsets, indices, within, strict=True):
            with b.when(is_real := b.apply("le", offset, last)):
                sequence.resume(b, starts, states.join(b, before, earlier))
            running.append(own := {v: b.variable(b.read(v), v.name) for v in scan.variables})
            real += ((at, is_real, own) for at in run)
        b.emit(*replicate_apart(sequence.nest.body, real, self._memory))
        for offset, own in zip(offsets, running, strict=True):
            with b.when(b.apply("eq", offset, last)):
                b.write(is_last, ir.TRUE)
                for variable, copy in own.items():
                    b.write(variable, b.read(copy))

    def _before_warp(self, look_back: LookBack, tile: ir.Value, total: State) -> State:
        """The join of the earlier tiles, and of this one's earlier warps."""
        b, states, lanes = self._b, self._states, self._lanes
        warps = Exchange(b, total, _WARPS)
        with b.when(lanes.is_leader):
            warps.put(self._warp, total)
        b.perform("barrier")
        with b.when(b.apply("eq", self._warp, 0)):
            own, has_warp = states.fresh(b), b.apply("lt", lanes.rank, _WARPS)
            with b.when(has_warp):
                states.write(b, own, warps.get(lanes.rank))
            earlier, whole = lanes.scan(states, own)
            prefix = look_back.earlier(lanes, tile, whole)
            with b.when(has_warp):
                warps.put(lanes.rank, states.join(b, prefix, earlier))
        b.perform("barrier")
        return warps.get(self._warp)
