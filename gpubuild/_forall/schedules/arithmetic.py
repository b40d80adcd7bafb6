"""The integer arithmetic of grids, for the host and for the device."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.slices import backward_slice
from gpubuild.transforms.cloning import clone

_ON_HOST = {"add", "sub", "mul", "quot", "rem", "min", "max", "convert", "select", "shr"}
_ON_HOST |= {"lt", "le", "gt", "ge", "eq", "ne", "and", "or", "xor", "not"}


def all_of(builder: ir.Builder, conditions: Sequence[ir.Value]) -> ir.Value:
    return reduce(lambda a, b: builder.apply("and", a, b), [ir.TRUE, *conditions])


def divide_up(builder: ir.Builder, count: ir.Value, size: ir.Operand) -> ir.Value:
    """It is 0 for a count that is not positive."""
    whole = builder.apply("add", builder.apply("quot", builder.apply("sub", count, 1), size), 1)
    return builder.apply("select", builder.apply("gt", count, 0), whole, 0)


def clamp(builder: ir.Builder, value: ir.Value, least: ir.Operand, most: ir.Operand) -> ir.Value:
    return builder.apply("max", builder.apply("min", value, most), least)


def log2_up(builder: ir.Builder, count: ir.Value) -> ir.Value:
    """The binary logarithm of a positive I32, rounded up."""
    return builder.apply("sub", 32, builder.apply("clz", builder.apply("sub", count, 1)))


def saturated(builder: ir.Builder, count: ir.Value) -> ir.Value:
    """A count of any type as an I32 between 0 and 2**30."""
    return builder.convert(clamp(builder, count, 0, 1 << 30), ir.I32)


def product(
    builder: ir.Builder, counts: Sequence[ir.Value], scalar: ir.Scalar = ir.I32
) -> tuple[ir.Value, ir.Value]:
    """The product of some counts, and whether it is positive and leaves room for a last block."""
    most, conditions = scalar.maximum - 1024, list[ir.Value]()
    total: ir.Value = ir.const(scalar, 1)
    for count in counts:
        limit = min(most, ir.scalar_type(count).maximum)
        conditions += builder.apply("gt", count, 0), builder.apply("le", count, limit)
        factor = builder.convert(count, scalar)
        conditions.append(builder.apply("le", total, builder.apply("quot", most, factor)))
        total = builder.apply("mul", total, factor)
    return total, all_of(builder, conditions)


def unravel(
    builder: ir.Builder,
    number: ir.Value,
    counts: Sequence[ir.Value],
    host: ir.Builder | None = None,
) -> list[ir.Value]:
    """The positions that an I32 stands for, the first fastest. Each has its count's type.

    If a `host` knows the counts, it finds reciprocals that spare the device its divisions.
    """
    positions, rest = [], builder.convert(number, ir.U32)
    for count in counts[:-1]:
        size = builder.convert(count, ir.U32)
        if host is None:
            quotient = builder.apply("quot", rest, size)
        else:
            factor, shift = _reciprocal(host, host.convert(count, ir.I32))
            high = builder.apply("mul_high", builder.apply("shl", rest, 1), factor)
            quotient = builder.apply("shr", high, shift)
        positions.append(builder.apply("sub", rest, builder.apply("mul", quotient, size)))
        rest = quotient
    pairs = zip([*positions, rest], counts, strict=True)
    return [builder.convert(builder.convert(p, ir.I32), ir.scalar_type(n)) for p, n in pairs]


def _reciprocal(host: ir.Builder, divisor: ir.Value) -> tuple[ir.Value, ir.Value]:
    """U32s for which `n * factor >> 31 + shift` is the quotient of every `n` below 2**31."""
    shift = log2_up(host, divisor)
    power = host.apply("shl", 1 << 31, host.convert(shift, ir.I64))
    factor = host.apply("add", host.apply("quot", power, host.convert(divisor, ir.I64)), 1)
    return host.convert(factor, ir.U32), host.convert(shift, ir.U32)


class Invariants:
    """The integers that a loop's body computes from nothing but values that are fixed before it."""

    def __init__(self, loop: ir.Forall, definitions: Mapping[ir.Value, ir.Statement]) -> None:
        self._indices, self._steps = loop.indices, tuple(definitions.values())

    def _slice(self, values: Iterable[ir.Value]) -> ir.Body:
        wanted = backward_slice(self._steps, values)
        return tuple(step for step in self._steps if ir.result(step) in wanted)

    def inputs(self, value: ir.Value) -> list[ir.Value] | None:
        """What the host needs in order to compute a value, or None if it cannot."""
        steps = self._slice([value])
        inputs = dataflow.free_temps(steps) if steps else [value] * isinstance(value, ir.Temp)
        is_arithmetic = all(
            isinstance(step, ir.Apply)
            and step.operation.removesuffix("_nowrap") in _ON_HOST
            and not any(getattr(operand.type, "is_float", True) for operand in step.operands)
            for step in steps
        )
        return [*inputs] if is_arithmetic and set(inputs).isdisjoint(self._indices) else None

    def on_host(self, host: ir.Builder, value: ir.Value) -> ir.Value:
        copies: dict[ir.Value, ir.Value] = {}
        host.emit(*clone(self._slice([value]), copies))
        return copies.get(value, value)
