"""Python's operators for the positions within a tile, which are small and never negative."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from gpubuild import ir


@dataclass(frozen=True)
class Index:
    """An I32, with the builder that takes its arithmetic. Divisors are powers of two."""

    builder: ir.Builder
    value: ir.Value

    def apply(self, operation: str, other: Index | int) -> Index:
        operand = other.value if isinstance(other, Index) else other
        return Index(self.builder, self.builder.apply(operation, self.value, operand))

    def __add__(self, other: Index | int) -> Index:
        return self.apply("add_nowrap", other)

    def __sub__(self, other: Index | int) -> Index:
        return self.apply("sub_nowrap", other)

    def __mul__(self, other: int) -> Index:
        return self.apply("mul_nowrap", other)

    def __xor__(self, other: Index | int) -> Index:
        return self.apply("xor", other)

    def __floordiv__(self, divisor: int) -> Index:
        assert divisor.bit_count() == 1
        return self.apply("shr", divisor.bit_length() - 1)

    def __mod__(self, divisor: int) -> Index:
        assert divisor.bit_count() == 1
        return self.apply("and", divisor - 1)

    def is_below(self, limit: Index | int) -> ir.Value:
        return self.apply("lt", limit).value

    def address(self, array: ir.Value) -> ir.Address:
        return ir.Address(array, self.value)

    def pointer(self, array: ir.Value) -> ir.Value:
        return self.builder.apply("advance", array, self.value)


def constant(builder: ir.Builder, number: int) -> Index:
    return Index(builder, ir.const(ir.I32, number))


def thread_index(builder: ir.Builder) -> Index:
    return Index(builder, builder.apply("thread_idx.x"))


def perform(builder: ir.Builder, operation: str, *operands: ir.Value) -> None:
    """Apply an operation that leaves its result in memory."""
    builder.emit(ir.Apply(None, operation, operands, builder.location))


@contextmanager
def counting(b: ir.Builder, stop: Index | int, unroll: ir.Unroll = "full") -> Iterator[Index]:
    """A loop for the backend to unroll, after which the local arrays that it indexes are registers.

    Writing its iterations out here would make every later pass many times slower.
    """
    limit = stop.value if isinstance(stop, Index) else ir.const(ir.I32, stop)
    with b.collect() as made, b.count(limit) as counter:
        yield Index(b, counter)
    start, loop = made
    assert isinstance(loop, ir.Loop)
    b.emit(start, replace(loop, unroll=unroll))
