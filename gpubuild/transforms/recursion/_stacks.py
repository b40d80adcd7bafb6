"""One function's stack: its frames, and the jumps that take the place of calls and returns."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gpubuild import ir

from ._call_graph import Refused, Site
from ._pointers import Pointers

LARGEST_STACK = 256 << 10
"""In bytes, for one function, with the local arrays of all its levels."""
_STACK = "<stack>"


def is_stack(value: ir.Value) -> bool:
    """Whether a value is memory that only keeps variables during calls, and gives them back."""
    return isinstance(value, ir.Allocation) and value.name == _STACK


class Stack:
    """A frame holds the number of the site that made the call, and what that site saves."""

    def __init__(self, sites: Sequence[Site], depth: int, option: str) -> None:
        self._sites, self._depth, self._option = sites, depth, option
        self._name, self._level = sites[0].call.function.name, sites[0].call.function.level
        self._memory: dict[ir.Scalar, ir.Allocation] = {}
        """For each type, that part of every frame."""
        self._frame_bytes = 0

    def _reserve(self, size: int) -> None:
        self._frame_bytes += size
        if self._frame_bytes * self._depth > LARGEST_STACK:
            raise Refused(
                f"the stack of `{self._name}` needs more than {LARGEST_STACK >> 10} KiB for each "
                f"thread: {self._depth:,} calls, of at least {self._frame_bytes:,} bytes each",
                f"Lower {self._option}, or keep less from before a recursive call until after it.",
                self._sites[0].location,
            )

    def give_each_level(
        self, arrays: Iterable[ir.Allocation], blocks: Iterable[ir.BasicBlock]
    ) -> None:
        """Put, in the place of each of some local arrays, the present call's part of a larger."""
        larger: dict[ir.Value, tuple[ir.Allocation, int]] = {}
        for array in arrays:
            size = array.type.element.size
            unit = math.lcm(size, array.alignment) // size
            stride = -(-(array.count or 0) // unit) * unit
            self._reserve(stride * size)
            larger[array] = replace(array, count=stride * self._depth), stride

        def change(statement: ir.Statement) -> ir.Body:
            builder = ir.Builder(statement.location)

            def start(array: ir.Value) -> ir.Value:
                below = builder.apply("sub_nowrap", builder.read(self._level), 1)
                return builder.apply("mul_nowrap", below, larger[array][1])

            def own(value: ir.Value) -> ir.Value:
                if value not in larger:
                    return value
                return builder.apply("advance", larger[value][0], start(value))

            if isinstance(statement, ir.Access) and (old := statement.address).base in larger:
                first = builder.convert(start(old.base), ir.scalar_type(old.index))
                index = builder.apply("add_nowrap", first, old.index)
                address = ir.Address(larger[old.base][0], index, old.offset)
                statement = replace(statement, address=address)
            builder.emit(ir.map_operands(statement, own))
            return builder.finish()

        for block in blocks if larger else ():
            block.body = ir.rewrite(block.body, change)

    def link(
        self, entry: ir.BasicBlock, blocks: Sequence[ir.BasicBlock], pointers: Pointers
    ) -> None:
        """Make each call push a frame and jump to `entry`, and the exits among `blocks` pop one."""
        kept = [[n for v in site.saved for n in pointers.numbers_of(v)] for site in self._sites]
        widths = Counter[ir.Scalar]()
        for variables in kept:
            widths |= Counter([ir.I32, *map(ir.scalar_type, variables)])
        for scalar, width in widths.items():
            self._reserve(width * scalar.size)
            pointer = ir.Pointer(scalar, ir.Space.LOCAL)
            self._memory[scalar] = ir.Allocation(_STACK, pointer, width * self._depth)
        for number, (site, variables) in enumerate(zip(self._sites, kept, strict=True)):
            self._push(site, number, variables, entry)
            builder = ir.Builder(site.location)
            addresses = self._frame(builder, variables)[1:]
            for variable, address in zip(variables, addresses, strict=True):
                builder.write(variable, builder.load(address))
            for variable in site.saved:
                pointers.restore(builder, variable)
            site.receiving.body += builder.finish()
        pop, at = self._pop(max(block.order for block in blocks)), self._sites[0].location
        for block in blocks:
            if block.terminator is None and ir.falls_through(block.body):
                block.terminator = ir.Jump(pop, at)

    def _frame(self, builder: ir.Builder, variables: Sequence[ir.Variable]) -> list[ir.Address]:
        """The places of a site's number and of its variables, in the first frame that is free."""
        level, taken, addresses = builder.read(self._level), Counter[ir.Scalar](), []
        for scalar in (ir.I32, *map(ir.scalar_type, variables)):
            memory = self._memory[scalar]
            start = builder.apply("mul_nowrap", level, (memory.count or 0) // self._depth)
            addresses.append(ir.Address(memory, builder.apply("add_nowrap", start, taken[scalar])))
            taken[scalar] += 1
        return addresses

    def _push(
        self, site: Site, number: int, variables: Sequence[ir.Variable], entry: ir.BasicBlock
    ) -> None:
        builder = ir.Builder(site.location)
        message = f"recursion of `{self._name}` goes past a depth of {self._depth}: raise "
        message = (message + self._option).replace("{", "{{").replace("}", "}}")
        builder.check(builder.apply("lt", level := builder.read(self._level), self._depth), message)
        values: list[ir.Value] = [ir.const(ir.I32, number), *map(builder.read, variables)]
        for address, value in zip(self._frame(builder, variables), values, strict=True):
            builder.store(address, value)
        # The arguments come first, since one may be the caller's own part of a local array.
        builder.emit(*site.sending.body)
        builder.write(self._level, builder.apply("add_nowrap", level, 1))
        site.sending.body, site.sending.terminator = builder.finish(), ir.Jump(entry, site.location)

    def _pop(self, order: object) -> ir.BasicBlock:
        *others, last = self._sites
        builder, target = ir.Builder(at := self._sites[0].location), last.receiving
        builder.write(self._level, builder.apply("sub_nowrap", builder.read(self._level), 1))
        caller = builder.load(self._frame(builder, ())[0])
        for number, site in reversed(list(enumerate(others))):
            is_it = (test := ir.Builder(at)).apply("eq", caller, number)
            target = ir.BasicBlock(
                order, test.finish(), ir.Branch(is_it, site.receiving, target, at)
            )
        return ir.BasicBlock(order, builder.finish(), ir.Jump(target, at))
