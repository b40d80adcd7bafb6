"""Brings a factor's panels, a tile's rows or columns by some steps of the sum, to shared memory.

Elements past the end of the sum are zeros. Those past the matrix's edge repeat the last ones.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from gpubuild import ir

from ..arithmetic import all_of
from ..wide import are_aligned, is_multiple
from .indices import Index, constant, counting, perform, thread_index
from .recognition import Factor

_WIDEST, _NARROWEST = 16, 4
"""The bytes of one asynchronous copy."""
_SECTOR = 32
_MAX_LOADS = 16


@dataclass(frozen=True)
class Layout(ABC):
    """Where a panel of `span` rows or columns by `depth` steps keeps its elements."""

    span: int
    depth: int
    is_k_major: bool
    """Whether a row's steps are adjacent, and not a step's rows."""

    @property
    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def offset(self, row: Index, step: Index) -> Index: ...


class Padded(Layout):
    """Four unused elements after each line spread a column over the banks."""

    @property
    def count(self) -> int:
        return self.span * self.depth + 4 * (self.span if self.is_k_major else self.depth)

    def offset(self, row: Index, step: Index) -> Index:
        return row * (self.depth + 4) + step if self.is_k_major else step * (self.span + 4) + row


class Swizzled(Layout):
    """The layout that `wgmma_f16` defines, and that `load_matrices` reads with no conflicts."""

    @property
    def count(self) -> int:
        return self.span * self.depth

    def offset(self, row: Index, step: Index) -> Index:
        if self.is_k_major:
            return row * 64 + (step ^ row % 8 * 8)
        return row // 64 * 4096 + step * 64 + (row % 64 ^ step % 8 * 8)


@dataclass(frozen=True)
class Span:
    """The part of one of the loop's ranges that a tile covers."""

    start: ir.Value
    length: Index
    """At an edge it is less than the tile's."""

    @classmethod
    def of(cls, b: ir.Builder, number: ir.Value, size: int, extent: ir.Value) -> Span:
        start = b.apply("mul_nowrap", b.convert(number, ir.scalar_type(extent)), size)
        length = b.apply("min", b.apply("sub_nowrap", extent, start), size)
        return cls(start, Index(b, b.convert(length, ir.I32)))

    def clamp(self, offset: Index, run: int = 1) -> Index:
        """The start of a run of elements, or of the last run if that is past the edge."""
        return offset.apply("min", self.length - run)

    def at(self, offset: Index) -> ir.Value:
        b = offset.builder
        return b.apply(
            "add_nowrap", self.start, b.convert(offset.value, ir.scalar_type(self.start))
        )


@dataclass(frozen=True)
class Panels:
    """One factor's ring of panels, which starts at `shared[first]`."""

    factor: Factor
    layout: Layout
    shared: ir.Allocation
    first: int
    threads: int
    batch: Mapping[ir.Value, ir.Value]
    span: Span
    """Of the factor's rows."""
    extents: tuple[ir.Value, ir.Value]
    """Those of the whole factor: its rows, and its steps."""

    def offset(self, slot: Index, row: Index, step: Index) -> Index:
        return slot * self.layout.count + self.layout.offset(row, step) + self.first

    def allows_wide(self, b: ir.Builder) -> ir.Value:
        """Whether the factor is made of whole and aligned runs of the widest copy."""
        factor = self.factor
        if not factor.is_dense or factor.is_k_major != self.layout.is_k_major:
            return ir.FALSE
        zeros = [ir.const(ir.scalar_type(extent), 0) for extent in self.extents]
        origin = {**self.batch, factor.index: zeros[0], factor.counter: zeros[1]}
        slow, fast = (0, 1) if factor.is_k_major else (1, 0)
        second = b.apply("min", b.apply("sub_nowrap", self.extents[slow], 1), 1)
        lines = origin, {**origin, (factor.index, factor.counter)[slow]: second}
        aligned = are_aligned(b, [factor.pointer(b, line) for line in lines], _WIDEST)
        return all_of(b, [aligned, is_multiple(b, self.extents[fast], _WIDEST // factor.type.size)])

    def fetch(self, b: ir.Builder, slot: Index, steps: Span, is_wide: ir.Value) -> None:
        """Start to fill one panel of the ring. Both ways leave the same bytes there."""
        size, count = self.factor.type.size, self.layout.span * self.layout.depth // self.threads
        if is_wide == ir.FALSE and self.factor.load and size >= _NARROWEST:
            self._copy(b, slot, steps, 1, "full")
            return
        if is_wide != ir.FALSE:
            with b.when(is_wide):
                self._copy(b, slot, steps, _WIDEST // size, "full")
        with b.when(b.apply("not", is_wide)):  # Unrolled, it would keep each address in a register.
            self._copy(b, slot, steps, 1, min(count // 2, _MAX_LOADS))

    def _copy(self, b: ir.Builder, slot: Index, steps: Span, run: int, unroll: ir.Unroll) -> None:
        """Each thread takes runs of so many elements, and neighbours take adjacent runs."""
        factor, layout, size = self.factor, self.layout, self.factor.type.size * run
        line = (layout.depth if factor.is_k_major else layout.span) // run
        # A copy that transposes takes one sector of each row, and so fills all of the banks.
        lanes = min(
            line, self.threads if factor.is_k_major == layout.is_k_major else _SECTOR // size
        )
        count, thread = layout.span * layout.depth // (run * self.threads), thread_index(b)
        with counting(b, count, unroll) as number:
            along = (thread % lanes + number % (line // lanes) * lanes) * run
            across = thread // lanes + number // (line // lanes) * (self.threads // lanes)
            row, step = (across, along) if factor.is_k_major else (along, across)
            row_run, step_run = (1, run) if factor.is_k_major else (run, 1)
            at = {
                **self.batch,
                factor.index: self.span.at(self.span.clamp(row, row_run)),
                factor.counter: steps.at(steps.clamp(step, step_run)),
            }
            target, is_inside = self.offset(slot, row, step), step.is_below(steps.length)
            if factor.load and size >= _NARROWEST:
                pointers = target.pointer(self.shared), factor.pointer(b, at)
                perform(b, "copy_async", *pointers, constant(b, size).value, is_inside)
            else:
                value = b.apply("select", is_inside, factor.element(b, at), 0)
                b.store(target.address(self.shared), value)
