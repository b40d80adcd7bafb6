"""f16 and bf16 products on the tensor cores of four warps, which read shared memory themselves.

The products are asynchronous too: a block queues one pair of panels while the last still runs.
"""

from __future__ import annotations

from gpubuild import ir

from .indices import constant, perform, thread_index
from .panels import Layout, Swizzled
from .pipeline import Pipelined, Ring, Tile
from .recognition import Factor

TILES = (Tile(128, 256, 64, 4, (8, 1), 1, percent=20), Tile(64, 64, 64, 6, (4, 1), 2))


class Wgmma(Pipelined):
    def layout(self, factor: Factor, span: int) -> Layout:
        return Swizzled(span, self.tile.depth, factor.is_k_major)

    def multiply(self, b: ir.Builder, ring: Ring, sums: ir.Allocation) -> None:
        zero, columns = constant(b, 0), ir.const(ir.I32, self.tile.columns)
        transposes = [ir.const(ir.BOOL, not each.layout.is_k_major) for each in ring.panels]
        tops = thread_index(b) // (4 * ir.WARP_SIZE) * 64, zero
        # Two slots are being read: this pair's, and the last pair's until its product is over.
        ring.start(ahead := self.tile.slots - 2)
        with ring.each_pair() as slot:
            ring.wait(ahead - 1)
            with b.when(b.apply("not", ring.is_all_wide)):  # Ordinary stores filled a panel.
                b.perform("fence_async")
            b.perform("barrier")
            factors = (
                panels.offset(slot, top, zero).pointer(panels.shared)
                for panels, top in zip(ring.panels, tops, strict=True)
            )
            name = f"wgmma_{self.contraction.factors[0].type}"
            perform(b, name, sums, columns, *factors, *transposes)
            ring.fetch()
            perform(b, "await_wgmma", sums, columns, ir.const(ir.I32, 1))
        perform(b, "await_wgmma", sums, columns, zero.value)
