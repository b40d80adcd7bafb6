"""Recognises the sequences of operations in which frontends spell what the IR has no name for."""

from __future__ import annotations

from collections.abc import Mapping

from gpubuild import ir


class Idioms:
    """The idioms among some definitions. Each method gives None for a value that is not one."""

    def __init__(self, definitions: Mapping[ir.Value, ir.Statement]) -> None:
        self._definitions = definitions

    def parts(self, value: ir.Value, *names: str) -> tuple[ir.Value, ...]:
        """The operands of a value's operation if that has one of these names, or else nothing."""
        made = self._definitions.get(value)
        return made.operands if isinstance(made, ir.Apply) and made.operation in names else ()

    def _below_zero(self, test: ir.Value) -> ir.Value | None:
        match self.parts(test, "lt"):
            case value, ir.Const(value=0) if ir.scalar_type(value).is_signed:
                return value
        return None

    def _sign_of(self, sign: ir.Value) -> ir.Value | None:
        match self.parts(sign, "shr"):
            case value, ir.Const(scalar, count) if scalar.is_signed and count == scalar.bits - 1:
                return value
        return None

    def sign_taken(self, value: ir.Value) -> ir.Value | None:
        """The `a` of `a < 0`, or of a shift that leaves only the sign of `a`."""
        return self._below_zero(value) or self._sign_of(value)

    def _is_xor(self, value: ir.Value, a: ir.Value, b: ir.Value) -> bool:
        given = [each for each in (a, b) if getattr(each, "value", None) != 0]
        return [value] == given or self.parts(value, "xor") in ((a, b), (b, a))

    def overflow_test(self, test: ir.Value) -> ir.Value | None:
        """The sum, difference or product that a test is true of just if it did not wrap."""
        match self.parts(test, "ge"):
            case signs, ir.Const(value=0) if ir.scalar_type(signs).is_signed:
                sides = self.parts(signs, "and")
                for first, second in (sides, sides[::-1]) if sides else ():
                    for result in (first, *self.parts(first, "xor")):
                        if pair := self.parts(result, "add", "sub"):
                            other = result if self.parts(result, "add") else pair[0]
                            if self._is_xor(first, pair[0], result) and self._is_xor(
                                second, pair[1], other
                            ):
                                return result
        match self.parts(test, "eq"):
            case high, sign if (product := self._sign_of(sign)) is not None:
                factors = self.parts(high, "mul_high")
                if factors and factors == self.parts(product, "mul"):
                    return product
        return None

    def wrapped_index(self, value: ir.Value) -> tuple[ir.Value, ir.Value] | None:
        """The `i` and `n` of `i + n if i < 0 else i`."""
        return self._wrapped(value, "add", "add_nowrap")

    def subscript(self, value: ir.Value) -> tuple[ir.Value, ir.Value] | None:
        """The same, only as a frontend spells it for a subscript that may count from the end."""
        return self._wrapped(value, "add_nowrap")

    def _wrapped(self, value: ir.Value, *additions: str) -> tuple[ir.Value, ir.Value] | None:
        match self.parts(value, "select"):
            case test, moved, index if self._below_zero(test) is index:
                match self.parts(moved, *additions):
                    case first, extent if first is index:
                        return index, extent
        return None

    def _corrected(self, test: ir.Value) -> tuple[ir.Value, ...]:
        """The operands of the `rem` that a test finds negative, if the divisor is positive."""
        if (remainder := self._below_zero(test)) is not None:
            return self.parts(remainder, "rem")
        match [
            self.parts(part, "ne") or self._below_zero(part) for part in self.parts(test, "and")
        ]:
            case (remainder, ir.Const(value=0)), ir.Temp() as signs:
                pair = self.parts(remainder, "rem")
                return pair if pair and self._is_xor(signs, remainder, pair[1]) else ()
        return ()

    def floor_mod(self, value: ir.Value) -> tuple[ir.Value, ir.Value] | None:
        """The `a` and `b` of a value that is Python's `a % b` whenever `b` is positive."""
        match self.parts(value, "select"):
            case test, moved, remainder if pair := self.parts(remainder, "rem"):
                is_moved = self.parts(moved, "add") == (remainder, pair[1])
                return (pair[0], pair[1]) if is_moved and self._corrected(test) == pair else None
        return None

    def floor_div(self, value: ir.Value) -> tuple[ir.Value, ir.Value] | None:
        """The `a` and `b` of a value that is Python's `a // b` whenever `b` is positive."""
        match self.parts(value, "sub"):
            case quotient, correction if pair := self.parts(quotient, "quot"):
                tests = self.parts(correction, "convert")
                if tests and tests[0].type is ir.BOOL and self._corrected(tests[0]) == pair:
                    return pair[0], pair[1]
        match self.parts(value, "xor"):
            case signed, sign if (a := self._sign_of(sign)) is not None:
                match [self._recast(v) for v in self.parts(self._recast(signed), "quot")]:
                    case magnitude, b if self._is_xor(magnitude, a, sign):
                        if b.type is a.type or isinstance(b, ir.Const):
                            return a, b
        return None

    def _recast(self, value: ir.Value) -> ir.Value:
        """What it was before a conversion between the two integer types of one width."""
        match self.parts(value, "convert"):
            case (source,) if ir.scalar_type(source).is_integer:
                return (
                    source if ir.scalar_type(source).bits == ir.scalar_type(value).bits else value
                )
        return value
