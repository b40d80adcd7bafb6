"""f64 products on the tensor cores of one warp."""

from __future__ import annotations

from collections.abc import Sequence

from gpubuild import ir

from .fragments import Fragments, InRegisters
from .indices import Index, counting, perform, thread_index
from .panels import Layout, Padded, Panels
from .pipeline import Tile
from .recognition import Factor

TILES = (Tile(128, 128, 16, 3, (2, 4), 1, percent=50), Tile(64, 64, 16, 3, (2, 2), 3))


class Mma8x8(InRegisters):
    """With the instruction of 8 by 8 sums. Two of those make a fragment of 16 by 8."""

    step = 4
    height = 8

    def layout(self, factor: Factor, span: int) -> Layout:
        return Padded(span, self.tile.depth, factor.is_k_major)

    def registers(self, side: int) -> tuple[ir.Scalar, int]:
        return ir.F64, self.tile.warp_shape[side] // 8

    def load(self, panels: Panels, side: int, slot: Index, step: Index, into: Fragments) -> None:
        b = slot.builder
        lane = thread_index(b) % ir.WARP_SIZE
        top = self.tile.warp_corner(b)[side] + lane // 4
        with counting(b, self.registers(side)[1]) as number:
            source = panels.offset(slot, top + number * 8, lane % 4 + step)
            b.store(into.address(number), b.load(source.address(panels.shared)))

    def accumulate(self, b: ir.Builder, sums: ir.Allocation, held: Sequence[Fragments]) -> None:
        (rows, columns), name = self.tile.warp_shape, f"mma_f64_{self.height}x8"
        with counting(b, rows // 16) as row, counting(b, columns // 8) as column:
            for half in range(16 // self.height):
                own = ((row * (columns // 8) + column) * 4 + 2 * half).pointer(sums)
                perform(b, name, own, held[0].pointer(row * 2 + half), held[1].pointer(column))


class Mma16x8(Mma8x8):
    """With the instruction of 16 by 8 sums, which is twice as fast where both exist."""

    height = 16
