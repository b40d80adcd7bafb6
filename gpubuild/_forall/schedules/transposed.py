"""Transposes through shared memory, for loops that load along one index and store along another.

In `y[j, i] = x[i, j]` a block reads a tile of `x` with neighbouring threads along `j`, waits, and
then runs the iterations with neighbouring threads along `i`. So both arrays are met in order.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from gpubuild import ir
from gpubuild.analysis.affine import Polynomial, Subscripts
from gpubuild.analysis.alias import changes
from gpubuild.plugin import Target
from gpubuild.transforms.dead_code import eliminate_dead_code

from ..arrays import KernelArrays
from ..stages import Stage
from .arithmetic import all_of, divide_up, product, unravel
from .replication import can_repeat, replicate
from .strategy import Launches, Site, Strategy
from .tiles.schedule import Schedule
from .tiles.strategy import Tiles

_BLOCK = 256
_TILES = ((64, 64), (64, 32), (32, 32))
"""Iterations along the loads and along the stores."""
_NARROWEST = 12
"""Along an index with fewer iterations, most of a tile's threads would idle."""
_MAX_STATEMENTS = 800
_ROWS_ON_CPU = 16


@dataclass(frozen=True)
class Transposed(Strategy):
    axes: tuple[int, ...]
    """The loop's indices: that along which it loads, that along which it stores, and the rest."""
    loads: tuple[ir.Load, ...]
    tile: tuple[int, int]

    @property
    def tested(self) -> list[ir.Value]:
        return []

    def plan(self, site: Site) -> Launches:
        host, nest = site.host, site.loop.nest
        extents = [nest.extents[axis] for axis in self.axes]
        counts = [*map(divide_up, (host, host), extents, self.tile), *extents[2:]]
        blocks, fits = product(host, counts)
        suits = all_of(host, [fits, *(host.apply("ge", n, _NARROWEST) for n in extents[:2])])

        b = ir.Builder(nest.location)
        number = b.apply("add_nowrap", site.device.origin[0], b.apply("block_idx.x"))
        corner = unravel(b, number, counts, host)
        slot = ir.Temp(ir.I32, "slot")
        fetch, work = self._halves(nest.body, slot)
        b.emit(*replicate(fetch, self._places(b, nest, corner, slot, 0), {}, site.memory))
        b.perform("barrier")
        b.emit(*replicate(work, self._places(b, nest, corner, slot, 1), {}, site.memory))
        stage = Stage(b.finish(), nest.location, ir.const(ir.I32, _BLOCK), [blocks])
        return Launches(suits, [stage])

    def _halves(self, body: ir.Body, slot: ir.Temp) -> tuple[ir.Body, ir.Body]:
        """The code that brings an iteration's loads to its slot of the tile, and the remainder."""
        count = _pitch(self.tile) * self.tile[1]
        homes = {
            load.result: ir.Address(
                ir.Allocation("tile", ir.Pointer(ir.accessed_type(load), ir.Space.SHARED), count),
                slot,
            )
            for load in self.loads
        }
        stores = (ir.Store(homes[load.result], load.result, load.location) for load in self.loads)
        fetch = (*body[: body.index(self.loads[-1]) + 1], *stores)
        work = (
            replace(s, address=homes[s.result]) if isinstance(s, ir.Load) and s in self.loads else s
            for s in body
        )
        return eliminate_dead_code(fetch), eliminate_dead_code(tuple(work))

    def _places(
        self, b: ir.Builder, nest: ir.Forall, corner: list[ir.Value], slot: ir.Temp, fast: int
    ) -> list[tuple[dict[ir.Value, ir.Value], ir.Value]]:
        """A thread's iterations, where neighbouring threads lie along one side of the tile."""
        indices = [nest.indices[axis] for axis in self.axes]
        thread, width = b.apply("thread_idx.x"), self.tile[fast]
        lane, row = (
            b.apply("and", thread, width - 1),
            b.apply("shr", thread, width.bit_length() - 1),
        )
        places = []
        for step in range(0, self.tile[1 - fast], _BLOCK // width):
            offsets = [lane, b.apply("add_nowrap", row, step)][:: -1 if fast else 1]
            values = dict[ir.Value, ir.Value](zip(indices, corner, strict=True))
            inside = []
            for side, offset in enumerate(offsets):
                extent = nest.extents[self.axes[side]]
                start = b.apply("mul_nowrap", corner[side], self.tile[side])
                last = b.apply("sub_nowrap", b.apply("sub_nowrap", extent, start), 1)
                offset = b.convert(offset, ir.scalar_type(extent))
                inside.append(b.apply("le", offset, last))
                values[indices[side]] = b.apply("add_nowrap", start, b.apply("min", offset, last))
            values[slot] = b.apply("flat_index", offsets[1], _pitch(self.tile), offsets[0])
            # Past an edge, the tile holds copies of the edge's elements.
            places.append((values, all_of(b, inside) if fast else ir.TRUE))
        return places


def _pitch(tile: tuple[int, int]) -> int:
    """An odd one spreads a column over the banks."""
    return tile[0] + 1


def transposed(nest: ir.Forall, memory: KernelArrays, target: Target) -> list[Strategy]:
    """The strategy, if it applies to a short loop without reductions."""
    subscripts, written = Subscripts(ir.definitions(nest.body), widening=True), changes(nest.body)

    def adjacent_along(access: ir.Access) -> int | None:
        strides = [subscripts.of(access.address.index).coefficient(i) for i in nest.indices]
        near = [axis for axis, stride in enumerate(strides) if stride.is_small]
        is_unit = len(near) == 1 and strides[near[0]] in (Polynomial.of(1), Polynomial.of(-1))
        return near[0] if is_unit else None

    stored = {adjacent_along(access) for access in written}
    if len(stored) != 1 or (store_axis := stored.pop()) is None:
        return []
    crossing: dict[int, list[ir.Load]] = {}
    for statement in nest.body:
        if not (ir.is_pure(statement) or isinstance(statement, ir.Load | ir.Check)):
            break
        if isinstance(statement, ir.Load):
            if any(memory.may_alias(statement, change) for change in written):
                continue
            axis = adjacent_along(statement)
            if axis is not None and axis != store_axis and statement.result.type is not ir.BOOL:
                crossing.setdefault(axis, []).append(statement)
    if not crossing or not can_repeat(nest.body, memory):
        return []
    load_axis, loads = max(crossing.items(), key=lambda item: len(item[1]))
    size = sum(ir.accessed_type(load).size for load in loads)
    statements = sum(1 for _ in ir.walk(nest.body))
    axes = tuple(dict.fromkeys((load_axis, store_axis, *range(len(nest.indices)))))
    if not target.is_gpu:  # One lane reads a few rows side by side, and fills a line from them.
        least = tuple((nest.extents[axis], _NARROWEST) for axis in axes[:2])
        return [Tiles(Schedule(axes, 1, 1, rows=_ROWS_ON_CPU, at_least=least, strides=True))]
    found: list[Strategy] = [
        Transposed(axes, tuple(loads), tile)
        for tile in _TILES
        if _pitch(tile) * tile[1] * size <= target.shared_bytes
        and tile[0] * tile[1] // _BLOCK * statements <= _MAX_STATEMENTS
    ]
    return found[:1]
