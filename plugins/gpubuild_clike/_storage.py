"""The global memory that a kernel brings along, which the driver passes as hidden arguments."""

from __future__ import annotations

from dataclasses import dataclass

from gpubuild import ir
from gpubuild.plugin import Artifact

_ALIGNMENT = 16


@dataclass(frozen=True)
class Storage:
    """One buffer for all of a kernel's tables, or one for all its arrays for the whole grid."""

    offsets: dict[ir.Allocation, int]
    size: int

    def artifacts(self) -> list[Artifact]:
        """The file with the tables' contents, if there are any tables."""
        contents = bytearray(self.size)
        for table, offset in self.offsets.items():
            contents[offset : offset + table.size] = table.contents or b""
        return [Artifact("bin", "tables", bytes(contents), "")] if self.offsets else []


def own_storage(kernel: ir.Kernel) -> tuple[Storage, Storage]:
    """The layout of a kernel's tables, and that of its arrays for the whole grid."""
    own = [a for a in ir.allocations(kernel.body) if a.type.space is ir.Space.GLOBAL]
    tables = [allocation for allocation in own if allocation.contents is not None]
    return _laid_out(tables), _laid_out([a for a in own if a.contents is None])


def _laid_out(allocations: list[ir.Allocation]) -> Storage:
    offsets, end = {}, 0
    for allocation in allocations:
        offsets[allocation] = ir.align(end, allocation.alignment)
        end = ir.align(offsets[allocation] + max(allocation.size, 1), _ALIGNMENT)
    return Storage(offsets, end)
