"""The kinds of reduction: what each thread keeps, and how two threads' results are joined."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from gpubuild import ir

from .min_max import Policy

State: TypeAlias = Sequence[ir.Value]
"""One value for each of a reduction's variables."""


def widened(scalar: ir.Scalar) -> ir.Scalar:
    """The type in which a value is computed and shuffled."""
    return scalar if scalar.bits >= 32 else ir.F32 if scalar.is_float else ir.I32


def identity(operation: str, scalar: ir.Scalar) -> ir.Const:
    return ir.const(scalar, {"add": -0.0, "mul": 1, "and": -1}.get(operation, 0))


def combine(builder: ir.Builder, operation: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """A binary operation on values of any width."""
    scalar = ir.scalar_type(a)
    wide = (builder.convert(value, widened(scalar)) for value in (a, b))
    return builder.convert(builder.apply(operation, *wide), scalar)


def beats(
    builder: ir.Builder,
    policy: Policy,
    new: ir.Value,
    old: ir.Value,
    on_tie: ir.Value | None = None,
) -> ir.Value:
    """Whether one extreme is to replace another. A NaN that a policy ignores is never offered."""
    scalar = widened(ir.scalar_type(new))
    new, old = builder.convert(new, scalar), builder.convert(old, scalar)
    relation = "gt" if policy.greatest else "lt"
    ahead, tie = builder.apply(relation, new, old), builder.apply("eq", new, old)
    if scalar.is_float:
        if on_tie is None:  # Of the two zeros, .NET's maximum is the positive one.
            signs = (builder.apply("copysign", 1.0, value) for value in (new, old))
            on_tie = builder.apply(relation, *signs)
        nans = [builder.apply("ne", value, value) for value in (new, old)]
        strong, weak = reversed(nans) if policy.nan == "loses" else nans
        by_nan = builder.apply("and", strong, builder.apply("not", weak))
        ahead = builder.apply("or", ahead, by_nan)
        tie = builder.apply("or", tie, builder.apply("and", *nans))
    return builder.apply("or", ahead, builder.apply("and", tie, on_tie or ir.FALSE))


class Reduction(ABC):
    """Variables that a loop's body updates, and of which each thread has its own."""

    @property
    @abstractmethod
    def variables(self) -> tuple[ir.Variable, ...]:
        """What a thread keeps."""

    @abstractmethod
    def initial(self) -> State:
        """The state of a thread that has run no iteration."""

    @abstractmethod
    def join(self, builder: ir.Builder, a: State, b: State) -> State:
        """The state after the iterations of both."""

    @abstractmethod
    def deliver(self, builder: ir.Builder, total: State) -> None:
        """Update the kernel's own variables, after the loop."""

    @property
    def needs_order(self) -> bool:
        """Whether each thread must run its iterations in the loop's order."""
        return False


@dataclass(frozen=True)
class Accumulation(Reduction):
    """A sum, a product, or a bitwise and, or or xor."""

    variable: ir.Variable
    operation: str

    @property
    def variables(self) -> tuple[ir.Variable, ...]:
        return (self.variable,)

    def initial(self) -> State:
        return (identity(self.operation, ir.scalar_type(self.variable)),)

    def join(self, builder: ir.Builder, a: State, b: State) -> State:
        return (combine(builder, self.operation, a[0], b[0]),)

    def deliver(self, builder: ir.Builder, total: State) -> None:
        (value,) = self.join(builder, [builder.read(self.variable)], total)
        builder.write(self.variable, value)


@dataclass(frozen=True)
class Selection(Reduction):
    """The values that one iteration set: the last, or the one with the extreme `leader`.

    `keys` hold that iteration's indices, or -1 while there is none.
    """

    companions: tuple[ir.Variable, ...]
    keys: tuple[ir.Variable, ...]
    leader: tuple[ir.Variable, Policy, ir.Value] | None = None
    """The variable, its policy, and its value before the loop, with which every thread starts."""

    @property
    def variables(self) -> tuple[ir.Variable, ...]:
        return (*self.keys, *self.companions, *(self.leader[:1] if self.leader else ()))

    @property
    def needs_order(self) -> bool:
        return bool(self.keys)

    def initial(self) -> State:
        keys = [ir.const(ir.scalar_type(key), -1) for key in self.keys]
        values = [ir.const(ir.scalar_type(companion), 0) for companion in self.companions]
        return (*keys, *values, *(self.leader[2:] if self.leader else ()))

    def join(self, builder: ir.Builder, a: State, b: State) -> State:
        policy = self.leader[1] if self.leader else None
        if policy and policy.nan == "ignored" and not self.keys:
            # Only a NaN from before the loop can be here, and then every state holds it.
            return [combine(builder, "max" if policy.greatest else "min", a[0], b[0])]
        early, late = (b, a) if policy and not policy.last_on_tie else (a, b)
        wins: ir.Value = ir.FALSE
        for p, q in reversed(list(zip(early, late, strict=True))[: len(self.keys)]):
            tie = builder.apply("and", builder.apply("eq", p, q), wins)
            wins = builder.apply("or", builder.apply("lt", p, q), tie)
        if policy:
            wins = beats(builder, policy, b[-1], a[-1], wins if self.keys else None)
        return [builder.apply("select", wins, q, p) for p, q in zip(a, b, strict=True)]

    def deliver(self, builder: ir.Builder, total: State) -> None:
        if self.leader:
            builder.write(self.leader[0], total[-1])
        if self.keys:
            with builder.when(builder.apply("ge", total[0], 0)):
                for companion, value in zip(self.companions, total[len(self.keys) :], strict=False):
                    builder.write(companion, value)
