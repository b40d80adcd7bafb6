"""The threads that share an iteration, and how they join their reductions' states."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from gpubuild import ir

from ...reductions.kinds import State, widened
from ...reductions.partials import States

Own: TypeAlias = dict[ir.Variable, ir.Variable]
"""A thread's variables in place of the reductions'."""
_DISTANCES = (16, 8, 4, 2, 1)


class Group(ABC):
    """Its code goes to one builder. `size` and `rank`, a thread's number in it, are I32."""

    def __init__(self, builder: ir.Builder, size: ir.Value, rank: ir.Value) -> None:
        self.builder, self.size, self.rank = builder, size, rank
        self.number: ir.Value = ir.const(ir.I32, 0)
        """The group's own, among those of its block that pass values through shared memory."""

    @property
    def is_leader(self) -> ir.Value:
        return self.builder.apply("eq", self.rank, 0)

    def wait(self) -> None:
        """Order the accesses of the group's threads."""
        self.builder.perform("barrier")

    @abstractmethod
    def reduce(self, states: States, own: Own) -> State:
        """In every thread, the join of all the threads' states. Its order is fixed."""

    @abstractmethod
    def scan(self, states: States, own: Own) -> tuple[State, State]:
        """The join of the earlier threads' states, and that of all, in the threads' order."""

    @property
    def stripe(self) -> ir.Value:
        """How many of its threads are neighbouring lanes: a power of two."""
        return ir.const(ir.I32, 1)

    def scan_runs(self, states: States, runs: Sequence[Own]) -> tuple[list[State], State]:
        """As `scan`, for several states a thread. A stripe's first ones precede all its second."""
        (own,) = runs
        earlier, total = self.scan(states, own)
        return [earlier], total

    def broadcast(self, values: State, rank: ir.Value) -> State:
        """In every thread, the values that one thread has."""
        b = self.builder
        exchange = Exchange(b, values, ir.WARP_SIZE)
        with b.when(b.apply("eq", self.rank, rank)):
            exchange.put(self.number, values)
        self.wait()
        taken = exchange.get(self.number)
        self.wait()
        return taken

    def _scan_lanes(
        self, states: States, state: State, count: ir.Value, rank: ir.Value
    ) -> tuple[State, State]:
        """The exclusive and the inclusive scan of each `count` neighbouring lanes."""
        b, own = self.builder, states.fresh(self.builder)
        nothing = states.read(b, own)
        states.write(b, own, state)

        def earlier(distance: int) -> State:
            moved = self._shuffled("shuffle_up", states.read(b, own), distance)
            exists = b.apply("ge", rank, distance)
            return [b.apply("select", exists, *pair) for pair in zip(moved, nothing, strict=True)]

        for distance in reversed(_DISTANCES):
            with b.when(b.apply("gt", count, distance)):
                states.write(b, own, states.join(b, earlier(distance), states.read(b, own)))
        return earlier(1), states.read(b, own)

    def _shuffled(self, operation: str, state: State, lane: ir.Operand) -> State:
        b, moved = self.builder, []
        for value in state:
            scalar = ir.scalar_type(value)
            moved.append(
                b.convert(b.apply(operation, b.convert(value, widened(scalar)), lane), scalar)
            )
        return moved

    def _fold_lanes(self, states: States, own: Own, count: ir.Value) -> None:
        """Leave the join of each `count` neighbouring lanes, a power of two, in the first."""
        b = self.builder
        for distance in _DISTANCES:
            with b.when(b.apply("gt", count, distance)):
                states.absorb(b, own, self._shuffled("shuffle_down", states.read(b, own), distance))


class Exchange:
    """Shared memory for some states."""

    def __init__(
        self, builder: ir.Builder, like: Iterable[ir.Variable | ir.Value], count: int
    ) -> None:
        self._builder, self._types = builder, [*map(ir.scalar_type, like)]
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

    def reduce(self, states: States, own: Own) -> State:
        self._fold_lanes(states, own, self.size)
        return self._shuffled("shuffle", states.read(self.builder, own), self._first)

    def scan(self, states: States, own: Own) -> tuple[State, State]:
        b = self.builder
        earlier, so_far = self._scan_lanes(states, states.read(b, own), self.size, self.rank)
        return earlier, self.broadcast(so_far, b.apply("sub", self.size, 1))

    @property
    def stripe(self) -> ir.Value:
        return self.size

    def scan_runs(self, states: States, runs: Sequence[Own]) -> tuple[list[State], State]:
        b, found = self.builder, list[State]()
        carry = states.fresh(b)
        for own in runs:
            earlier, total = self.scan(states, own)
            found.append(states.join(b, states.read(b, carry), earlier))
            states.absorb(b, carry, total)
        return found, states.read(b, carry)

    def broadcast(self, values: State, rank: ir.Value) -> State:
        return self._shuffled("shuffle", values, self.builder.apply("add", self._first, rank))


class ScatteredLanes(Lanes):
    """For code that only some of a warp's groups run. There, skipping a shuffle takes a vote."""

    def _fold_lanes(self, states: States, own: Own, count: ir.Value) -> None:
        b = self.builder
        for distance in _DISTANCES:
            theirs = self._shuffled("shuffle_down", states.read(b, own), distance)
            with b.when(b.apply("gt", count, distance)):
                states.absorb(b, own, theirs)


class WholeBlock(Group):
    """A block of whole warps."""

    def __init__(self, builder: ir.Builder) -> None:
        super().__init__(builder, builder.apply("block_dim.x"), builder.apply("thread_idx.x"))

    def reduce(self, states: States, own: Own) -> State:
        b, lanes = self.builder, ir.const(ir.I32, ir.WARP_SIZE)
        warps, total = Exchange(b, own, ir.WARP_SIZE), Exchange(b, own, 1)
        self._fold_lanes(states, own, lanes)
        with b.when(b.apply("eq", b.apply("and", self.rank, ir.WARP_SIZE - 1), 0)):
            warps.put(b.apply("shr", self.rank, 5), states.read(b, own))
        self.wait()
        with b.when(b.apply("lt", self.rank, lanes)):
            self._take_warps(states, own, warps, self.rank)
            self._fold_lanes(states, own, lanes)
            with b.when(self.is_leader):
                total.put(self.rank, states.read(b, own))
        self.wait()
        return total.get(ir.const(ir.I32, 0))

    def scan(self, states: States, own: Own) -> tuple[State, State]:
        (earlier,), total = self.scan_runs(states, [own])
        return earlier, total

    @property
    def stripe(self) -> ir.Value:
        return ir.const(ir.I32, ir.WARP_SIZE)

    def scan_runs(self, states: States, runs: Sequence[Own]) -> tuple[list[State], State]:
        b, lanes = self.builder, Lanes(self.builder, self.stripe, 0)
        within, total = lanes.scan_runs(states, runs)
        warp, warps = b.apply("shr", self.rank, 5), Exchange(b, total, ir.WARP_SIZE)
        with b.when(lanes.is_leader):
            warps.put(warp, total)
        self.wait()
        self._take_warps(states, own := states.fresh(b), warps, lanes.rank)
        self.wait()
        earlier, total = lanes.scan(states, own)
        before = lanes.broadcast(earlier, warp)
        return [states.join(b, before, each) for each in within], total

    def _take_warps(self, states: States, own: Own, warps: Exchange, lane: ir.Value) -> None:
        """Give each lane the state of the warp with its number, if there is one."""
        b = self.builder
        states.reset(b, own)
        with b.when(b.apply("lt", lane, b.apply("shr", self.size, 5))):
            states.write(b, own, warps.get(lane))


class Strided(Group):
    """The threads of a block that lie `2**shift` apart, so that neighbours are in other groups."""

    def __init__(self, builder: ir.Builder, block: int, shift: ir.Value) -> None:
        self._thread, self._block, self._shift = builder.apply("thread_idx.x"), block, shift
        size, rank = (builder.apply("shr", n, shift) for n in (block, self._thread))
        super().__init__(builder, size, rank)
        self.number = builder.apply("sub", self._thread, builder.apply("shl", rank, shift))

    def reduce(self, states: States, own: Own) -> State:
        b = self.builder
        each, totals = Exchange(b, own, self._block), Exchange(b, own, ir.WARP_SIZE)
        each.put(self._thread, states.read(b, own))
        self.wait()
        with b.when(self.is_leader):
            with b.count(b.apply("sub", self.size, 1), "member") as member:
                offset = b.apply("shl", b.apply("add_nowrap", member, 1), self._shift)
                states.absorb(b, own, each.get(b.apply("add_nowrap", self._thread, offset)))
            totals.put(self.number, states.read(b, own))
        self.wait()
        return totals.get(self.number)

    def scan(self, states: States, own: Own) -> tuple[State, State]:
        b = self.builder
        each, earlier = Exchange(b, own, self._block), states.fresh(b)
        each.put(self._thread, states.read(b, own))
        self.wait()
        states.reset(b, own)
        with b.count(self.size, "member") as member:
            with b.when(b.apply("eq", member, self.rank)):
                states.write(b, earlier, states.read(b, own))
            thread = b.apply("add_nowrap", b.apply("shl", member, self._shift), self.number)
            states.absorb(b, own, each.get(thread))
        self.wait()
        return states.read(b, earlier), states.read(b, own)
