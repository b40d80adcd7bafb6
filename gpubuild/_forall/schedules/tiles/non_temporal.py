"""Prepares a loop on a CPU to write outputs that are too large for the caches straight to memory.

An ordinary store first reads the line that it lands in. One that fills a whole line need not, so
each row's tiles are moved until they start on a line of the first output.
"""

from __future__ import annotations

from dataclasses import dataclass

from gpubuild import ir
from gpubuild.analysis.affine import Polynomial, Subscripts
from gpubuild.analysis.slices import backward_slice
from gpubuild.transforms.cloning import clone

LARGE_BYTES = 32 << 20
"""An output of this size has left the caches before anything reads it."""
LONG_ROW_BYTES = 4096
"""A shorter row loses more at its two ragged ends than it gains."""
_LINE_BYTES = 64


@dataclass(frozen=True)
class Outputs:
    """The stores by which each iteration fills its own element of an array that none reads."""

    stores: tuple[ir.Store, ...]
    index: ir.Temp
    """The index along which their elements are adjacent."""
    addressing: ir.Body
    """The operations that give the first one's index."""

    @property
    def bases(self) -> list[ir.Value]:
        return [store.address.base for store in self.stores]

    @property
    def size(self) -> int:
        """The bytes of an element of the first."""
        return ir.accessed_type(self.stores[0]).size

    def phase(self, host: ir.Builder) -> ir.Value:
        """The low bits of the first array's address, in elements."""
        address = host.apply("and", host.apply("address_bits", self.bases[0]), _LINE_BYTES - 1)
        return host.apply("quot", host.convert(address, ir.I32), self.size)

    def lead(self, builder: ir.Builder, phase: ir.Value, row: dict[ir.Value, ir.Value]) -> ir.Value:
        """How many elements a row starts past a line, as an I32. `row` has the other indices."""
        values = {**row, self.index: ir.const(ir.scalar_type(self.index), 0)}
        builder.emit(*clone(self.addressing, values))
        first = self.stores[0].address.index
        start = builder.apply("add", phase, builder.convert(values.get(first, first), ir.I32))
        return builder.apply("and", start, min(_LINE_BYTES // self.size, ir.WARP_SIZE) - 1)


def find_outputs(body: ir.Body, index: ir.Temp, subscripts: Subscripts) -> Outputs | None:
    """A loop's outputs, if it has any."""
    inner, pure = ir.definitions(body), tuple(filter(ir.is_pure, body))
    opaque = inner.keys() - ir.definitions(pure).keys()
    stores = tuple(
        store
        for store in body
        if isinstance(store, ir.Store)
        and isinstance(base := store.address.base, ir.Temp)
        and base not in inner
        and base.type == ir.Pointer(ir.accessed_type(store), ir.Space.GLOBAL)
        and subscripts.of(store.address.index).coefficient(index) == Polynomial.of(1)
        and opaque.isdisjoint(backward_slice(pure, [store.address.index]))
        and all(other is store for other in ir.accesses(body) if other.address.base is base)
    )
    if not stores:
        return None
    wanted = backward_slice(pure, [stores[0].address.index])
    return Outputs(stores, index, tuple(s for s in pure if ir.result(s) in wanted))
