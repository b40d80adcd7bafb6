"""f32 products, in which each thread adds outer products to a tile of sums in its registers.

Every sum takes its terms in order, in full precision. A warp's lanes lie 4 by 8, and each takes
runs of four rows and of four columns, which are one access of shared memory.
"""

from __future__ import annotations

from collections.abc import Sequence

from gpubuild import ir

from .fragments import Fragments, InRegisters
from .indices import Index, counting, thread_index
from .panels import Layout, Padded, Panels
from .pipeline import Tile
from .recognition import Factor

TILES = (Tile(128, 128, 16, 3, (2, 2), 2, percent=75), Tile(64, 64, 16, 3, (2, 2), 4))
_LANES = (4, 8)


class RegisterTiles(InRegisters):
    run = 4
    swap = 1
    """A wide store fixes the sums' register banks. This puts each in another than its column's."""
    step = 1

    def layout(self, factor: Factor, span: int) -> Layout:
        return Padded(span, self.tile.depth, is_k_major=False)

    def registers(self, side: int) -> tuple[ir.Scalar, int]:
        return ir.F32, self.tile.warp_shape[side] // _LANES[side]

    def _start(self, side: int, number: Index) -> Index:
        """The first row or column of one of a thread's runs.

        Shared memory serves twice as fast if lanes that differ in bit 0 or 1 have one address.
        """
        lane = thread_index(number.builder) % ir.WARP_SIZE
        place = lane // 2 % 8 if side else lane % 2 + lane // 16 * 2
        return (place + number * _LANES[side]) * self.run

    def position(self, number: Index) -> tuple[Index, Index]:
        across = self.registers(1)[1] // self.run
        row = number // across
        return self._start(0, row // self.run) + row % self.run, self._start(1, number % across)

    def load(self, panels: Panels, side: int, slot: Index, step: Index, into: Fragments) -> None:
        b = slot.builder
        corner = self.tile.warp_corner(b)[side]
        with counting(b, self.registers(side)[1] // self.run) as number:
            start = panels.offset(slot, corner + self._start(side, number), step)
            for k in range(self.run):
                value = b.load((start + k).address(panels.shared))
                b.store(into.address(number * self.run + k), value)

    def accumulate(self, b: ir.Builder, sums: ir.Allocation, held: Sequence[Fragments]) -> None:
        (_, rows), (_, columns) = map(self.registers, (0, 1))
        with counting(b, rows) as row, counting(b, columns) as turn:
            column = turn ^ row % 2 * (columns - 1)  # Back and forth, one operand always repeats.
            address = (row * columns + column).address(sums)
            factors = b.load(held[0].address(row)), b.load(held[1].address(column))
            b.store(address, b.apply("fma", *factors, b.load(address)))
