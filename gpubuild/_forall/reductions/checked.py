"""Sums and products of signed integers in a kernel with checks.

In another order a partial result may overflow where none did before. So they are kept in a form
that cannot overflow, and only the whole is checked.
"""

from __future__ import annotations

from abc import abstractmethod

from gpubuild import ir

from .kinds import Reduction, State


class Checked(Reduction):
    """An iteration updates `target` from the operation's identity, which gives its share."""

    identity: int

    def __init__(self, target: ir.Variable, check: ir.Check) -> None:
        self.target, self._location, self._scalar = target, check.location, ir.scalar_type(target)
        self._variables = tuple(ir.Variable(value.type, target.name) for value in self.initial())

    @property
    def variables(self) -> tuple[ir.Variable, ...]:
        return self._variables

    @abstractmethod
    def _state_of(self, builder: ir.Builder, value: ir.Value) -> State:
        """The state that stands for one number."""

    @abstractmethod
    def _value_of(self, builder: ir.Builder, state: State) -> ir.Value:
        """The number that a state stands for, with a check that it fits."""

    def _with_target(self, builder: ir.Builder, state: State) -> State:
        return self.join(builder, state, self._state_of(builder, builder.read(self.target)))

    def around(self, body: ir.Body) -> ir.Body:
        """A loop's body, which now updates the state."""
        builder = ir.Builder(self._location)
        builder.write(self.target, self.identity)
        builder.emit(*body)
        state = self._with_target(builder, [builder.read(v) for v in self._variables])
        for variable, value in zip(self._variables, state, strict=True):
            builder.write(variable, value)
        return builder.finish()

    def deliver(self, builder: ir.Builder, total: State) -> None:
        builder.write(self.target, self._value_of(builder, self._with_target(builder, total)))

    def _check(self, builder: ir.Builder, fits: ir.Value, subject: str, *values: ir.Value) -> None:
        message = f"integer overflow: {subject} does not fit in {self._scalar}"
        builder.emit(ir.Check(fits, message, values, self._location))


class NarrowSum(Checked):
    """A sum of I32, which is kept in an I64."""

    identity = 0

    def initial(self) -> State:
        return (ir.const(ir.I64, 0),)

    def _state_of(self, builder: ir.Builder, value: ir.Value) -> State:
        return (builder.convert(value, ir.I64),)

    def join(self, builder: ir.Builder, a: State, b: State) -> State:
        return (builder.apply("add", a[0], b[0]),)

    def _value_of(self, builder: ir.Builder, state: State) -> ir.Value:
        narrow = builder.convert(state[0], ir.I32)
        fits = builder.apply("eq", builder.convert(narrow, ir.I64), state[0])
        self._check(builder, fits, "the sum {}", state[0])
        return narrow


class WideSum(Checked):
    """A sum of I64, which is kept in 128 bits: the low half, and the high."""

    identity = 0

    def initial(self) -> State:
        return ir.const(ir.U64, 0), ir.const(ir.I64, 0)

    def _state_of(self, builder: ir.Builder, value: ir.Value) -> State:
        return builder.convert(value, ir.U64), builder.apply("shr", value, 63)

    def join(self, builder: ir.Builder, a: State, b: State) -> State:
        low = builder.apply("add", a[0], b[0])
        carry = builder.convert(builder.apply("lt", low, a[0]), ir.I64)
        return low, builder.apply("add", builder.apply("add", a[1], b[1]), carry)

    def _value_of(self, builder: ir.Builder, state: State) -> ir.Value:
        value = builder.convert(state[0], ir.I64)
        self._check(
            builder, builder.apply("eq", builder.apply("shr", value, 63), state[1]), "the sum"
        )
        return value


class Product(Checked):
    """It is kept as a size, which stops at the greatest unsigned integer, and a sign."""

    identity = 1

    @property
    def _unsigned(self) -> ir.Scalar:
        return ir.Scalar(f"u{self._scalar.bits}")

    def initial(self) -> State:
        return ir.const(self._unsigned, 1), ir.FALSE

    def _state_of(self, builder: ir.Builder, value: ir.Value) -> State:
        size = builder.convert(builder.apply("abs", value), self._unsigned)
        return size, builder.apply("lt", value, 0)

    def join(self, builder: ir.Builder, a: State, b: State) -> State:
        fits = builder.apply("eq", builder.apply("mul_high", a[0], b[0]), 0)
        size = builder.apply(
            "select", fits, builder.apply("mul", a[0], b[0]), self._unsigned.maximum
        )
        return size, builder.apply("xor", a[1], b[1])

    def _value_of(self, builder: ir.Builder, state: State) -> ir.Value:
        size, is_negative = state
        most = builder.apply(
            "add", builder.convert(is_negative, self._unsigned), self._scalar.maximum
        )
        self._check(builder, builder.apply("le", size, most), "the product")
        value = builder.convert(size, self._scalar)
        return builder.apply("select", is_negative, builder.apply("neg", value), value)


KINDS: dict[tuple[str, ir.Scalar], type[NarrowSum | WideSum | Product]] = {
    ("add", ir.I32): NarrowSum,
    ("add", ir.I64): WideSum,
    ("mul", ir.I32): Product,
    ("mul", ir.I64): Product,
}
"""By the operation and the variable's type."""
