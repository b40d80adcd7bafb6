"""Finds the join of all earlier tiles' totals while their blocks still run (decoupled look-back).

The totals form a tree with 32 children to a node. A tile publishes its own, and that of each node
in which it is the last. It reads the earlier siblings of itself and of its ancestors. So the
grouping follows from its number alone, and no chain of waits is longer than the tree is high.

Each word is published in a slot of 64 bits together with a flag, and so needs no fence.
"""

from __future__ import annotations

from gpubuild import ir

from ... import words
from ...reductions.kinds import State
from ...reductions.partials import States
from ..cooperative.groups import Lanes

_READY = 1 << 32
_BITS = ir.WARP_SIZE.bit_length() - 1
_FIRST = 16
"""The counter of the tiles that have been taken has a cache line to itself."""


def slot_count(host: ir.Builder, states: States, tiles: ir.Value) -> ir.Value:
    """How many U64s some tiles need, as an I64."""
    tiles, size = host.convert(tiles, ir.I64), sum(map(words.count, states.types))
    nodes = host.apply("add", tiles, host.apply("shr", tiles, _BITS - 1))
    count = host.apply("add", host.apply("mul", nodes, size), _FIRST)
    return host.apply("select", host.apply("gt", tiles, 1), count, 0)


class LookBack:
    """The code for some slots, which must be zero when a stage starts."""

    def __init__(self, slots: ir.Value, states: States, tiles: ir.Value) -> None:
        self._slots, self._states, self._tiles = slots, states, tiles
        self._words = sum(map(words.count, states.types))

    def take_tile(self, b: ir.Builder) -> ir.Value:
        """The next tile's number. All that it will wait for have then been taken, and so run."""
        scalar = ir.scalar_type(self._tiles)
        tile = b.variable(ir.const(scalar, 0), "tile")
        with b.when(b.apply("gt", self._tiles, 1)):
            counter = ir.Address(self._slots, ir.const(ir.I32, 0))
            b.write(tile, b.convert(b.atomic("add", counter, ir.const(ir.U64, 1)), scalar))
        return b.read(tile)

    def earlier(self, warp: Lanes, tile: ir.Value, total: State) -> State:
        """For one whole warp of a tile's block, the join of the earlier tiles."""
        b, states, scalar = warp.builder, self._states, ir.scalar_type(tile)
        prefix, lane = states.fresh(b), b.convert(warp.rank, scalar)
        node, level = b.variable(tile, "node"), b.variable(ir.const(scalar, 0), "level")
        width = b.variable(self._tiles, "width")
        is_needed = b.apply("lt", tile, b.apply("sub", self._tiles, 1))
        publishes = b.variable(b.apply("and", warp.is_leader, is_needed), "publishes")
        with b.loop() as label:
            place = b.apply("add", b.read(level), number := b.read(node))
            with b.when(b.read(publishes)):
                self._publish(b, place, states.join(b, states.read(b, prefix), total))
            with b.when(b.apply("eq", number, 0)):
                b.leave(label)
            digit = b.apply("and", number, ir.WARP_SIZE - 1)
            sibling = b.apply("add", b.apply("sub", place, digit), lane)
            own = self._await(b, sibling, b.apply("lt", lane, digit))
            joined = states.join(b, warp.scan(states, own)[1], states.read(b, prefix))
            states.write(b, prefix, joined)
            is_last = b.apply("eq", digit, ir.WARP_SIZE - 1)
            b.write(publishes, b.apply("and", b.read(publishes), is_last))
            b.write(level, b.apply("add", b.read(level), b.read(width)))
            for variable in (node, width):
                b.write(variable, b.apply("shr", b.read(variable), _BITS))
        return states.read(b, prefix)

    def _addresses(self, b: ir.Builder, node: ir.Value) -> list[ir.Address]:
        first = b.apply("mul", b.convert(node, ir.I64), self._words)
        places = (b.apply("add", first, _FIRST + k) for k in range(self._words))
        return [ir.Address(self._slots, place) for place in places]

    def _publish(self, b: ir.Builder, node: ir.Value, state: State) -> None:
        parts = [word for value in state for word in words.split(b, value)]
        for address, word in zip(self._addresses(b, node), parts, strict=True):
            slot = b.apply("or", b.convert(word, ir.U64), _READY)
            b.emit(ir.Store(address, slot, b.location, volatile=True))

    def _await(
        self, b: ir.Builder, node: ir.Value, is_wanted: ir.Value
    ) -> dict[ir.Variable, ir.Variable]:
        """Variables with a node's state, or in a lane that wants none, with the initial one."""
        own, waits = self._states.fresh(b), b.variable(is_wanted, "waits")
        with b.loop() as label:
            with b.when(b.read(waits)):
                slots = [ir.Temp(ir.U64, "slot") for _ in range(self._words)]
                flags: ir.Value = ir.const(ir.U64, _READY)
                for slot, address in zip(slots, self._addresses(b, node), strict=True):
                    b.emit(ir.Load(slot, address, b.location, volatile=True))
                    flags = b.apply("and", flags, slot)
                parts = iter([b.convert(slot, ir.U32) for slot in slots])
                state = [words.join(b, parts, scalar) for scalar in self._states.types]
                self._states.write(b, own, state)
                b.write(waits, b.apply("eq", flags, 0))
            with b.when(b.apply("eq", b.apply("ballot", b.read(waits)), 0)):
                b.leave(label)
        return own
