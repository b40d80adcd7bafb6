"""The main loop of strategies in which each warp multiplies fragments that it holds in registers.

A warp loads the next step's fragments before it multiplies this step's, even across the barrier
between two panels, so that it never waits for shared memory.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from gpubuild import ir

from .indices import Index, constant, counting
from .panels import Panels
from .pipeline import Pipelined, Ring


class Fragments(NamedTuple):
    """A thread's share of one factor for one step: the elements of a local array from `start`."""

    array: ir.Allocation
    start: Index

    def address(self, number: Index) -> ir.Address:
        return (self.start + number).address(self.array)

    def pointer(self, number: Index) -> ir.Value:
        return (self.start + number).pointer(self.array)


class InRegisters(Pipelined):
    @property
    @abstractmethod
    def step(self) -> int:
        """The terms of the sum that one multiplication takes."""

    @abstractmethod
    def registers(self, side: int) -> tuple[ir.Scalar, int]:
        """The type and the count of a thread's fragments of the rows (0) or the columns (1)."""

    @abstractmethod
    def load(self, panels: Panels, side: int, slot: Index, step: Index, into: Fragments) -> None:
        """Load the fragments that start at one of a panel's steps."""

    @abstractmethod
    def accumulate(self, b: ir.Builder, sums: ir.Allocation, held: Sequence[Fragments]) -> None: ...

    def multiply(self, b: ir.Builder, ring: Ring, sums: ir.Allocation) -> None:
        tile, zero = self.tile, constant(b, 0)
        arrays = [
            ir.Allocation("fragments", ir.Pointer(scalar, ir.Space.LOCAL), 2 * count)
            for scalar, count in map(self.registers, (0, 1))
        ]

        def held(turn: Index) -> list[Fragments]:
            return [Fragments(a, turn % 2 * self.registers(k)[1]) for k, a in enumerate(arrays)]

        def load(slot: Index, turn: Index) -> None:
            for side, into in enumerate(held(turn)):
                self.load(ring.panels[side], side, slot, turn * self.step, into)

        def await_pair() -> None:
            ring.wait(tile.slots - 2)
            b.perform("barrier")

        ring.start(tile.slots - 1)
        await_pair()
        load(zero, zero)
        turns = tile.depth // self.step
        with ring.each_pair() as slot:
            ring.fetch()  # Into the slot that all warps had left by the last barrier.
            with counting(b, turns - 1) as turn:
                load(slot, turn + 1)
                self.accumulate(b, sums, held(turn))
            await_pair()
            load(ring.after(slot), zero)
            self.accumulate(b, sums, held(zero + (turns - 1)))
