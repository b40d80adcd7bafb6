"""Picks the axis that a gang's lanes lie along.

Code that writes `a[global_idx.x, global_idx.y]` has its neighbours in memory along y. Such a kernel
is compiled with two axes swapped, and the driver swaps them in the grid and the block as well.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from gpubuild import ir

from .survey import may_spin, needs_warp


def choose_axis(kernel: ir.Kernel) -> int:
    """The number of the axis to swap with x, which is 0 if there is no reason to."""
    statements = list(ir.walk(kernel.body))
    operations = {s.operation for s in statements if isinstance(s, ir.Apply)}
    if operations.isdisjoint({"thread_idx.y", "thread_idx.z"}):
        return 0
    # These would notice: lanes are numbered, and blocks are started, with x fastest.
    spins = any(isinstance(s, ir.Loop) and may_spin(s) for s in statements)
    if spins or "lane" in operations or any(map(needs_warp, statements)):
        return 0
    uniformity = ir.analyse_uniformity(kernel)
    variations = [
        uniformity.of(s.address.index) for s in statements if isinstance(s, ir.Load | ir.Store)
    ]

    def scattered(axis: int) -> int:
        return sum(variation[axis] not in (0, 1) for variation in variations)

    candidates = [axis for axis in (1, 2) if any(v[axis] == 1 for v in variations)]
    return min([0, *candidates], key=scattered)


def swap_axes(kernel: ir.Kernel, axis: int) -> ir.Kernel:
    """The kernel with x and another axis changing places."""
    if axis == 0:
        return kernel
    other = "xyz"[axis]
    suffixes = {"x": other, other: "x"}

    def swap(statement: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(statement, ir.Apply):
            name, _, suffix = statement.operation.partition(".")
            if suffix in suffixes:
                statement = dataclasses.replace(statement, operation=f"{name}.{suffixes[suffix]}")
        yield statement

    block = kernel.block
    if block is not None:
        x, y, z = block
        block = (y, x, z) if axis == 1 else (z, y, x)
    return dataclasses.replace(kernel, body=ir.rewrite(kernel.body, swap), block=block)
