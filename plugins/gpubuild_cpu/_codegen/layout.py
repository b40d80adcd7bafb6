"""Where a kernel's local arrays and its arrays for the whole grid lie."""

from __future__ import annotations

from collections.abc import Iterable

from gpubuild import ir
from gpubuild.plugin import SourceError

# Offsets into a gang's local memory have 32 bits.
_LOCAL_LIMIT = 32 << 20
# Shared memory has a vector's length to spare on each side, so that inactive lanes need no mask.
_MARGIN = ir.WARP_SIZE * 8


class Layout:
    """The offset of each allocation but the tables, from the start of the memory of its kind."""

    def __init__(self, kernel: ir.Kernel, shared: ir.SharedLayout) -> None:
        allocations = [a for a in ir.allocations(kernel.body) if a.contents is None]
        self.offsets = {array: _MARGIN + offset for array, offset in shared.offsets.items()}
        self.block_bytes = shared.static_bytes + 2 * _MARGIN if shared.offsets else 0
        """The room that shared memory takes, besides the part that the launch sizes."""
        self.local_bytes = self._place(a for a in allocations if a.type.space is ir.Space.LOCAL)
        self.grid_bytes = self._place(a for a in allocations if a.type.space is ir.Space.GLOBAL)
        self.interleaves_locals = all(map(_keeps_to_fields, ir.walk(kernel.body)))
        """Whether each local scalar lies beside that of the next lane, so that they form a vector.

        That works only if no byte is ever reached as part of scalars of two different sizes.
        """
        if self.local_bytes > _LOCAL_LIMIT:
            raise SourceError(
                f"the local arrays take {self.local_bytes:,} bytes in each thread, and the cpu "
                f"backend allows {_LOCAL_LIMIT:,}",
                kernel.location,
                "pass the working space in as an array argument",
            )

    def _place(self, allocations: Iterable[ir.Allocation]) -> int:
        end = 0
        for allocation in allocations:
            self.offsets[allocation] = ir.align(end, max(allocation.alignment, 16))
            end = self.offsets[allocation] + allocation.size
        return ir.align(end, 16)


def _keeps_to_fields(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.Apply) and statement.operation == "reinterpret":
        return ir.pointer_type(statement.operands[0]).space is not ir.Space.LOCAL
    if not isinstance(statement, ir.Load | ir.Store | ir.Atomic):
        return True
    pointer = ir.pointer_type(statement.address.base)
    if pointer.space is not ir.Space.LOCAL:
        return True
    start, size = statement.address.offset, ir.accessed_type(statement).size
    touched = {
        (leaf.offset, leaf.type.size)
        for leaf in ir.leaves(pointer.element)
        if leaf.offset < start + size and start < leaf.offset + leaf.type.size
    }
    return touched == {(start, size)}
