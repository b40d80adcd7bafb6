"""f16 and bf16 products on the tensor cores of one warp, with sums in f32."""

from __future__ import annotations

from collections.abc import Sequence

from gpubuild import ir

from .fragments import Fragments, InRegisters
from .indices import Index, counting, perform, thread_index
from .panels import Layout, Panels, Swizzled
from .pipeline import Tile
from .recognition import Factor

TILES = (Tile(128, 128, 64, 3, (2, 2), 2, percent=50), Tile(64, 64, 64, 3, (2, 2), 3))


class Mma(InRegisters):
    step = 16

    def layout(self, factor: Factor, span: int) -> Layout:
        return Swizzled(span, self.tile.depth, factor.is_k_major)

    def registers(self, side: int) -> tuple[ir.Scalar, int]:
        return ir.U32, self.tile.warp_shape[side] // 4

    def load(self, panels: Panels, side: int, slot: Index, step: Index, into: Fragments) -> None:
        """Each load takes 16 by 16 elements: one fragment of the rows, or two of the columns."""
        b, is_k_major = slot.builder, panels.layout.is_k_major
        lane = thread_index(b) % ir.WARP_SIZE
        line, low, high = lane % 8, lane // 8 % 2 * 8, lane // 16 * 8
        down, along = (high, low) if side else (low, high)
        down, along = (down + line, along) if is_k_major else (down, along + line)
        top, transposes = self.tile.warp_corner(b)[side] + down, ir.const(ir.BOOL, not is_k_major)
        with counting(b, self.tile.warp_shape[side] // 16) as number:
            source = panels.offset(slot, top + number * 16, along + step).pointer(panels.shared)
            perform(b, "load_matrices", into.pointer(number * 4), source, transposes)

    def accumulate(self, b: ir.Builder, sums: ir.Allocation, held: Sequence[Fragments]) -> None:
        rows, columns = self.tile.warp_shape
        with counting(b, rows // 16) as row, counting(b, columns // 8) as column:
            own = ((row * (columns // 8) + column) * 4).pointer(sums)
            factors = held[0].pointer(row * 4), held[1].pointer(column * 2)
            perform(b, f"mma_{self.contraction.factors[0].type}", own, *factors)
