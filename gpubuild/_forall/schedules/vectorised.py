"""Gives each thread a run of adjacent iterations of a short loop with several indices.

It suits loops such as `y[i, j] = x[i, j] + b[j]`, all of whose accesses are then wide.
"""

from __future__ import annotations

from dataclasses import dataclass

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.affine import Subscripts
from gpubuild.analysis.slices import ForwardSlice
from gpubuild.plugin import Target

from ..stages import Stage
from .arithmetic import all_of, divide_up, product, unravel
from .replication import replicate
from .strategy import Launches, Site, Strategy
from .wide import Wide, are_aligned, find_wide

_BLOCK = 256


@dataclass(frozen=True)
class Vectorised(Strategy):
    axes: tuple[int, ...]
    """The loop's indices, that of the runs first."""
    wide: Wide

    @property
    def tested(self) -> list[ir.Value]:
        return [*self.wide.pointers, *self.wide.strides]

    def plan(self, site: Site) -> Launches:
        host, nest, run = site.host, site.loop.nest, self.wide.run
        first, *others = (nest.extents[axis] for axis in self.axes)
        counts = [host.apply("quot", first, run), *others]
        total, fits = product(host, counts)
        aligned = are_aligned(host, self.wide.pointers, site.target.vector_bytes)
        suits = all_of(host, [fits, aligned, self.wide.divides(host, [first])])

        b = ir.Builder(nest.location)
        start = b.apply("mul_nowrap", site.device.origin[0], _BLOCK)
        number = b.apply("add_nowrap", start, b.global_idx("x"))
        with b.when(b.apply("lt", number, total)):
            index, *indices = (nest.indices[axis] for axis in self.axes)
            column, *rest = unravel(b, number, counts, host)
            column = b.apply("mul_nowrap", column, run)
            row = dict[ir.Value, ir.Value](zip(indices, rest, strict=True))
            places = [
                ({index: b.apply("add_nowrap", column, k), **row}, ir.TRUE) for k in range(run)
            ]
            b.emit(*replicate(nest.body, places, {}, site.memory))
        body, grid = self.wide.assume(b.finish()), [divide_up(host, total, _BLOCK)]
        stage = Stage(body, nest.location, ir.const(ir.I32, _BLOCK), grid, self.wide.pointers)
        return Launches(suits, [stage])


@dataclass(frozen=True)
class Numbered(Strategy):
    """Numbers the iterations, and gives each thread a few that lie a block apart."""

    axes: tuple[int, ...]
    repeats: int

    @property
    def tested(self) -> list[ir.Value]:
        return []

    def plan(self, site: Site) -> Launches:
        host, nest, span = site.host, site.loop.nest, _BLOCK * self.repeats
        counts, indices = ([each[k] for k in self.axes] for each in (nest.extents, nest.indices))
        total, fits = product(host, counts)
        b, places = ir.Builder(nest.location), []
        tile = b.apply("add_nowrap", site.device.origin[0], b.apply("block_idx.x"))
        first = b.apply("flat_index", tile, span, b.apply("thread_idx.x"))
        for offset in range(0, span, _BLOCK):
            number = b.apply("add_nowrap", first, offset)
            at = unravel(b, b.apply("min", number, b.apply("sub", total, 1)), counts, host)
            places.append((dict(zip(indices, at, strict=True)), b.apply("lt", number, total)))
        b.emit(*replicate(nest.body, places, {}, site.memory))
        grid = [divide_up(host, total, span)]
        return Launches(fits, [Stage(b.finish(), nest.location, ir.const(ir.I32, _BLOCK), grid)])


def vectorised(nest: ir.Forall, axes: tuple[int, ...], target: Target) -> list[Strategy]:
    """The strategy, if it applies to a short loop without reductions."""
    index, subscripts = nest.indices[axes[0]], Subscripts(ir.definitions(nest.body), widening=True)
    varying = ForwardSlice(nest.body, [index]).values
    fixed = [temp for temp in dataflow.free_temps(nest.body) if temp not in nest.indices]
    wide = find_wide([(index, nest.body)], subscripts, varying, fixed, target.vector_bytes)
    return [Vectorised(axes, wide)] if wide and wide.is_complete else []
