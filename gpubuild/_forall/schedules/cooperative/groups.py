"""The threads that share an iteration, and how they join their reductions' states."""

from __future__ import annotations

from abc import ABC, abstractmethod

from gpubuild import ir

from ...reductions.kinds import State, widened
from ...reductions.partials import States

_DISTANCES = (16, 8, 4, 2, 1)


class Group(ABC):
    """Its code goes to one builder. `size` and `rank`, a thread's number in it, are I32."""

    def __init__(self, builder: ir.Builder, size: ir.Value, rank: ir.Value) -> None:
        self.builder, self.size, self.rank = builder, size, rank

    @property
    def is_leader(self) -> ir.Value:
        return self.builder.apply("eq", self.rank, 0)

    def wait(self) -> None:
        """Order the accesses of the group's threads."""
        self.builder.perform("barrier")

    @abstractmethod
    def reduce(self, states: States, own: dict[ir.Variable, ir.Variable]) -> State:
        """In every thread, the join of all the threads' states. Its order is fixed."""

    def _shuffled(self, operation: str, state: State, lane: ir.Operand) -> State:
        b, moved = self.builder, []
        for value in state:
            scalar = ir.scalar_type(value)
            moved.append(
                b.convert(b.apply(operation, b.convert(value, widened(scalar)), lane), scalar)
            )
        return moved

    def _fold_lanes(
        self, states: States, own: dict[ir.Variable, ir.Variable], count: ir.Value
    ) -> None:
        """Leave the join of each `count` neighbouring lanes, a power of two, in the first."""
        b = self.builder
        for distance in _DISTANCES:
            with b.when(b.apply("gt", count, distance)):
                states.absorb(b, own, self._shuffled("shuffle_down", states.read(b, own), distance))


class _Exchange:
    """Shared memory for some states."""

    def __init__(
        self, builder: ir.Builder, own: dict[ir.Variable, ir.Variable], count: int
    ) -> None:
        self._builder, self._types = builder, [ir.scalar_type(variable) for variable in own]
        self._arrays = [
            ir.Allocation("states", ir.Pointer(widened(scalar), ir.Space.SHARED), count)
            for scalar in self._types
        ]

    def put(self, slot: ir.Value, state: State) -> None:
        for array, value, scalar in zip(self._arrays, state, self._types, strict=True):
            self._builder.store(
                ir.Address(array, slot), self._builder.convert(value, widened(scalar))
            )

    def get(self, slot: ir.Value) -> State:
        loaded = [self._builder.load(ir.Address(array, slot)) for array in self._arrays]
        return [*map(self._builder.convert, loaded, self._types)]


class Lanes(Group):
    """Neighbouring lanes of a warp. Their number is a power of two."""

    def __init__(self, builder: ir.Builder, size: ir.Value, block: int) -> None:
        thread = builder.apply("thread_idx.x")
        is_block = size == ir.const(ir.I32, block)
        rank = thread if is_block else builder.apply("and", thread, builder.apply("sub", size, 1))
        super().__init__(builder, size, rank)
        self._first = builder.apply("sub", thread, rank) if not is_block else ir.const(ir.I32, 0)

    def wait(self) -> None:
        self.builder.perform("warp_barrier")

    def reduce(self, states: States, own: dict[ir.Variable, ir.Variable]) -> State:
        self._fold_lanes(states, own, self.size)
        return self._shuffled("shuffle", states.read(self.builder, own), self._first)


class WholeBlock(Group):
    """A block of whole warps."""

    def __init__(self, builder: ir.Builder) -> None:
        super().__init__(builder, builder.apply("block_dim.x"), builder.apply("thread_idx.x"))

    def reduce(self, states: States, own: dict[ir.Variable, ir.Variable]) -> State:
        b, lanes = self.builder, ir.const(ir.I32, ir.WARP_SIZE)
        warps, total = _Exchange(b, own, ir.WARP_SIZE), _Exchange(b, own, 1)
        self._fold_lanes(states, own, lanes)
        with b.when(b.apply("eq", b.apply("and", self.rank, ir.WARP_SIZE - 1), 0)):
            warps.put(b.apply("shr", self.rank, 5), states.read(b, own))
        self.wait()
        states.reset(b, own)
        with b.when(b.apply("lt", self.rank, b.apply("shr", self.size, 5))):
            for variable, value in zip(own.values(), warps.get(self.rank), strict=True):
                b.write(variable, value)
        self._fold_lanes(states, own, lanes)
        with b.when(self.is_leader):
            total.put(self.rank, states.read(b, own))
        self.wait()
        return total.get(ir.const(ir.I32, 0))


class Strided(Group):
    """The threads of a block that lie `2**shift` apart, so that neighbours are in other groups."""

    def __init__(self, builder: ir.Builder, block: int, shift: ir.Value) -> None:
        self._thread, self._block, self._shift = builder.apply("thread_idx.x"), block, shift
        size, rank = (builder.apply("shr", n, shift) for n in (block, self._thread))
        super().__init__(builder, size, rank)
        self.number = builder.apply("sub", self._thread, builder.apply("shl", rank, shift))
        """The group's own, in its block."""

    def reduce(self, states: States, own: dict[ir.Variable, ir.Variable]) -> State:
        b = self.builder
        each, totals = _Exchange(b, own, self._block), _Exchange(b, own, ir.WARP_SIZE)
        each.put(self._thread, states.read(b, own))
        self.wait()
        with b.when(self.is_leader):
            with b.count(b.apply("sub", self.size, 1), "member") as member:
                offset = b.apply("shl", b.apply("add_nowrap", member, 1), self._shift)
                states.absorb(b, own, each.get(b.apply("add_nowrap", self._thread, offset)))
            totals.put(self.number, states.read(b, own))
        self.wait()
        return totals.get(self.number)
