"""Privatisation: each block gets its own copy of a small array that a loop only updates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from gpubuild import ir

from ...arrays import KernelArrays, is_blind
from ...reductions.kinds import identity


@dataclass(frozen=True)
class PrivateArray:
    """An array argument, and the shared memory that stands in for it if it fits."""

    base: ir.Value
    shape: tuple[ir.Value, ...]
    operation: str
    copy: ir.Allocation

    def size(self, builder: ir.Builder) -> ir.Value:
        total = self.shape[0]
        for extent in self.shape[1:]:
            total = builder.apply("mul", total, extent)
        return total


def find_private_arrays(body: ir.Body, memory: KernelArrays, room: int) -> tuple[PrivateArray, ...]:
    """The arrays of a loop that can be copied, with equal shares of `room` bytes."""
    updates = {
        access.address.base: access
        for access in ir.accesses(body)
        if isinstance(access, ir.Atomic)
        and access.address.base in memory.shapes
        and ir.pointer_type(access.address.base).element is ir.accessed_type(access)
        and ir.accessed_type(access).bits >= 32
        and is_blind(access, body, memory)
    }
    private_arrays = []
    for base, update in () if ir.is_ordered(body) else updates.items():
        scalar = ir.accessed_type(update)
        count = room // len(updates) // 8 * 8 // scalar.size
        copy = ir.Allocation("private", ir.Pointer(scalar, ir.Space.SHARED), count)
        private_arrays.append(PrivateArray(base, memory.shapes[base], update.operation, copy))
    return tuple(private_arrays)


def redirect(body: ir.Body, private_arrays: Sequence[PrivateArray]) -> ir.Body:
    """A body that updates the copies."""
    copies = {private.base: private.copy for private in private_arrays}

    def change(statement: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(statement, ir.Atomic) and (copy := copies.get(statement.address.base)):
            statement = replace(statement, address=replace(statement.address, base=copy))
        yield statement

    return ir.rewrite(body, change)


@contextmanager
def privatised(
    builder: ir.Builder, private_arrays: Sequence[PrivateArray], block: int
) -> Iterator[None]:
    """The code of a block, between clearing its copies and adding them to the arrays."""

    def each_element() -> Iterator[tuple[PrivateArray, ir.Value, ir.Const]]:
        for private in private_arrays:
            size = builder.convert(private.size(builder), ir.I32)
            passes = builder.apply("quot", builder.apply("add", size, block - 1), block)
            with builder.count(passes, "step") as step:
                start = builder.apply("mul_nowrap", step, block)
                index = builder.apply("add_nowrap", start, builder.apply("thread_idx.x"))
                with builder.when(builder.apply("lt", index, size)):
                    scalar = private.copy.type.element
                    assert isinstance(scalar, ir.Scalar)
                    yield private, index, identity(private.operation, scalar)

    def wait() -> None:
        if private_arrays:
            builder.perform("warp_barrier" if block == ir.WARP_SIZE else "barrier")

    for private, index, nothing in each_element():
        builder.store(ir.Address(private.copy, index), nothing)
    wait()
    yield
    wait()
    for private, index, nothing in each_element():
        value = builder.load(ir.Address(private.copy, index))
        with builder.when(builder.apply("ne", value, nothing)):
            builder.atomic(private.operation, ir.Address(private.base, index), value)
