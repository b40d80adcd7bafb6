"""Contractions whose sums pass through global memory: a split sum, and several sums in one body."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpubuild import ir

from ...reductions.partials import GPU_BLOCK, Partials
from ...stages import Stage
from ..arithmetic import all_of, clamp, divide_up, product, saturated
from ..cooperative.frame import Frame
from ..strategy import Launches, Site, Strategy
from .pipeline import Pipelined
from .recognition import Contraction

_MAX_SUMS = 1 << 28
_BLOCKS_PER_UNIT, _MAX_PARTS, _SHORTEST_PART = 2, 128, 512


class _Sums:
    """Scratch memory with `count` sums for each iteration."""

    def __init__(self, site: Site, contraction: Contraction, count: ir.Value) -> None:
        host, self._contraction = site.host, contraction
        self.indices = [*(each.index for each in contraction.factors[::-1]), *contraction.batches]
        """The fastest first."""
        self.each, _ = product(host, contraction.nest.extents)
        self._total, fits = product(host, [*contraction.nest.extents, count])
        self.fits = host.apply("and", fits, host.apply("le", self._total, _MAX_SUMS))
        self._scalar = ir.scalar_type(contraction.sum)
        self._buffer = site.reserve(self._scalar, ir.const(ir.I64, 0))

    def reserve(self, site: Site, is_needed: ir.Value) -> None:
        count = site.host.apply("select", is_needed, self._total, 0)
        site.reserve(self._scalar, site.host.convert(count, ir.I64))

    def address(self, b: ir.Builder, number: ir.Value) -> ir.Address:
        for index in reversed(self.indices):
            extent = b.convert(self._contraction.extent(index), ir.I32)
            number = b.apply("flat_index", number, extent, b.convert(index, ir.I32))
        return ir.Address(self._buffer, number)

    def fill(self, site: Site, strategy: Pipelined, sum: Contraction, number: ir.Value) -> Launches:
        """The stage that computes a contraction, and only stores it."""
        b = ir.Builder(sum.nest.location)
        b.store(self.address(b, number), sum.sum)
        plain = replace(site, loop=replace(site.loop, reductions=()))
        plain.partials = Partials((), site.scratch)
        return replace(strategy, contraction=replace(sum, epilogue=b.finish())).on_host(plain)


@dataclass(frozen=True)
class SplitSum(Strategy):
    """For tiles that are too few, several blocks each take part of a tile's sum (split-K)."""

    strategy: Pipelined

    @property
    def tested(self) -> Sequence[ir.Value]:
        return self.strategy.tested

    def plan(self, site: Site) -> Launches:
        host, tile = site.host, self.strategy.tile
        whole = self.strategy.contraction.on_host(host)
        tiles, _ = product(host, replace(self.strategy, contraction=whole).counts(host))
        length, units = saturated(host, whole.length), site.device.units
        wanted = host.apply("quot", host.apply("mul", units, _BLOCKS_PER_UNIT), tiles)
        most = host.apply("min", host.apply("quot", length, _SHORTEST_PART), _MAX_PARTS)
        panels = divide_up(host, divide_up(host, length, tile.depth), clamp(host, wanted, 1, most))
        chunk = host.apply("mul", host.apply("max", panels, 1), tile.depth)
        parts, part = divide_up(host, length, chunk), ir.Temp(ir.I32, "part")
        sums = _Sums(site, whole, parts)
        suits, stages, _ = sums.fill(site, self.strategy, whole.split(part, parts, chunk), part)
        is_split = host.apply("gt", parts, 1), host.apply("lt", length, 1 << 30)
        sums.reserve(site, suits := all_of(host, [suits, sums.fits, *is_split]))
        return Launches(suits, [*stages, _finish(site, whole, sums, parts)])


def _finish(site: Site, whole: Contraction, sums: _Sums, parts: ir.Value) -> Stage:
    """A thread adds an iteration's parts, in their order, and runs the epilogue."""
    site = replace(site, loop=replace(site.loop, nest=whole.nest))
    frame = Frame(site, [*map(whole.nest.indices.index, sums.indices)])
    b, tiles = frame.builder, divide_up(site.host, sums.each, GPU_BLOCK)
    with frame.each_tile(tiles) as tile:
        number = b.apply("flat_index", tile, GPU_BLOCK, b.apply("thread_idx.x"))
        with b.when(b.apply("lt", number, sums.each)), frame.iteration(number):
            total = b.variable(ir.const(ir.scalar_type(whole.sum), 0), "total")
            with b.count(parts, "part") as part:
                b.write(total, b.apply("add", b.read(total), b.load(sums.address(b, part))))
            b.emit(ir.Read(whole.sum, total, b.location), *whole.epilogue)
    body, grid = frame.finish(ir.TRUE, GPU_BLOCK), [frame.blocks(tiles, GPU_BLOCK)]
    return Stage(body, b.location, ir.const(ir.I32, GPU_BLOCK), grid)


@dataclass(frozen=True)
class SeveralSums(Strategy):
    """Each earlier sum of a body gets a stage, and the last one's epilogue loads them."""

    strategy: Pipelined
    earlier: tuple[Contraction, ...]

    @property
    def tested(self) -> list[ir.Value]:
        return [*self.strategy.tested, *(value for each in self.earlier for value in each.inputs)]

    def plan(self, site: Site) -> Launches:
        host, last = site.host, self.strategy.contraction.on_host(site.host)
        sums = _Sums(site, last, ir.const(ir.I32, len(self.earlier)))
        b, launches = ir.Builder(last.nest.location), []
        for k, each in enumerate(self.earlier):
            number = ir.const(ir.I32, k)
            launches.append(sums.fill(site, self.strategy, each.on_host(host), number))
            b.emit(ir.Load(each.sum, sums.address(b, number), b.location))
        last = replace(last, epilogue=b.finish() + last.epilogue)
        launches.append(replace(self.strategy, contraction=last).on_host(site))
        sums.reserve(site, suits := all_of(host, [sums.fits, *(each.suits for each in launches)]))
        return Launches(suits, [stage for each in launches for stage in each.stages])
