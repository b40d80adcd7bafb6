"""The code around a group's iteration: finding its indices, and publishing reductions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gpubuild import ir
from gpubuild.transforms.cloning import Cloner
from gpubuild.transforms.loops.sequential import ordinary

from ...reductions.partials import MAX_BLOCKS
from ...reductions.totals import gather_totals
from ..arithmetic import clamp, divide_up, unravel
from ..strategy import Site

_GATHERING_THREADS_PER_UNIT = 1024


class Frame:
    """One stage's code. Iterations are numbered with the first of `axes` fastest.

    If it `gathers`, a block takes many tiles, and adds to the elements that they all update once.
    """

    def __init__(self, site: Site, axes: Sequence[int], gathers: bool = False) -> None:
        self._gathers = gathers
        self._site, nest = site, site.loop.nest
        self._indices = [nest.indices[axis] for axis in axes]
        self._extents = [nest.extents[axis] for axis in axes]
        self.builder = ir.Builder(nest.location)
        self._state = site.partials.fresh(self.builder)
        self.reduced = [*self._state]
        """The variables of the loop's reductions."""

    def blocks(self, tiles: ir.Value, block: ir.Operand) -> ir.Value:
        """On the host, the grid for so many tiles of iterations, in blocks of some size."""
        site, host = self._site, self._site.host
        most = MAX_BLOCKS if site.target.is_gpu else MAX_BLOCKS // 8
        if self._gathers:
            threads = host.apply("mul", site.device.units, _GATHERING_THREADS_PER_UNIT)
            return host.apply(
                "min", tiles, clamp(host, host.apply("quot", threads, block), 1, most)
            )
        return host.apply("min", tiles, most) if site.loop.reductions else tiles

    @contextmanager
    def each_tile(self, tiles: ir.Value) -> Iterator[ir.Value]:
        """Code for each of a block's tiles, given its number."""
        b, site, block = self.builder, self._site, self.builder.apply("block_idx.x")
        if not (site.loop.reductions or self._gathers):
            yield b.apply("add_nowrap", site.device.origin[0], block)
            return
        blocks, step = b.apply("grid_dim.x"), ir.Temp(ir.I32, "tile")
        count = divide_up(b, b.apply("sub", tiles, block), blocks)
        with b.collect() as body:
            yield b.apply("flat_index", step, blocks, block)
        loop = ir.Forall(ir.Label(), (step,), (count,), tuple(body), b.location)
        before, after = ir.Body(), ir.Body()
        if self._gathers:
            before, loop, after = gather_totals(loop, site.memory, site.loop.checked)
        b.emit(*before, *ordinary(loop), *after)

    @contextmanager
    def iteration(self, number: ir.Value) -> Iterator[None]:
        """Code in terms of the loop's own indices and reductions, for one iteration."""
        b = self.builder
        values = dict(
            zip(self._indices, unravel(b, number, self._extents, self._site.host), strict=True)
        )
        with b.collect() as body:
            yield
        b.emit(*Cloner({**values, **self._state}).body(tuple(body)))

    def finish(self, counts: ir.Value, threads: int) -> ir.Body:
        """End the stage. Only the threads for which `counts` is true hold a share of the totals.

        They lie among the block's first `threads`: 1, a warp, or all.
        """
        b, partials = self.builder, self._site.partials
        if self._site.loop.reductions:
            with b.when(b.apply("ge", b.apply("thread_idx.x"), threads)):
                b.return_()
            with b.when(b.apply("not", counts)):
                partials.reset(b, self._state)
            partials.publish(b, partials.read(b, self._state), ir.const(ir.I32, threads))
        return b.finish()
