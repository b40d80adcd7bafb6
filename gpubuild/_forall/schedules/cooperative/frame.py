"""The code around a group's iteration: finding its indices, and publishing reductions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gpubuild import ir
from gpubuild.transforms.cloning import Cloner

from ...reductions.partials import MAX_BLOCKS
from ..arithmetic import divide_up, unravel
from ..strategy import Site


class Frame:
    """One stage's code. Iterations are numbered with the first of `axes` fastest."""

    def __init__(self, site: Site, axes: Sequence[int]) -> None:
        self._site, nest = site, site.loop.nest
        self._indices = [nest.indices[axis] for axis in axes]
        self._extents = [nest.extents[axis] for axis in axes]
        self.builder = ir.Builder(nest.location)
        self._state = site.partials.fresh(self.builder)

    def blocks(self, tiles: ir.Value) -> ir.Value:
        """On the host, the grid for so many tiles of iterations. With reductions it is bounded."""
        site = self._site
        most = MAX_BLOCKS if site.target.is_gpu else MAX_BLOCKS // 8
        return site.host.apply("min", tiles, most) if site.loop.reductions else tiles

    @contextmanager
    def each_tile(self, tiles: ir.Value) -> Iterator[ir.Value]:
        """Code for each of a block's tiles, given its number."""
        b, block = self.builder, self.builder.apply("block_idx.x")
        if not self._site.loop.reductions:
            yield b.apply("add_nowrap", self._site.device.origin[0], block)
            return
        blocks = b.apply("grid_dim.x")
        with b.count(divide_up(b, b.apply("sub", tiles, block), blocks), "tile") as step:
            yield b.apply("flat_index", step, blocks, block)

    @contextmanager
    def iteration(self, number: ir.Value) -> Iterator[None]:
        """Code in terms of the loop's own indices and reductions, for one iteration."""
        b = self.builder
        values = dict(zip(self._indices, unravel(b, number, self._extents), strict=True))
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
