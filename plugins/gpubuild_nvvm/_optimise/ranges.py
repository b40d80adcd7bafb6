"""Proves that integer arithmetic does not wrap, which Python and C# cannot promise as C does.

Knowing it lets libNVVM fold constants into addresses, count loops and drop the sign from divisions.
"""

from __future__ import annotations

import math
import operator
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeAlias

from gpubuild import ir
from gpubuild.transforms import simplify

_Range: TypeAlias = tuple[int, int]
_Known: TypeAlias = ChainMap[ir.Value, _Range]

_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
_UNSIGNED: dict[ir.Type, ir.Scalar] = {ir.I32: ir.U32, ir.I64: ir.U64}
_MAX_THREADS = {"x": 1024, "y": 1024, "z": 64}
_MAX_BLOCKS = {"x": 2**31 - 1, "y": 65535, "z": 65535}
_POSITIONS: dict[str, _Range] = {
    "lane": (0, 31),
    **{f"thread_idx.{axis}": (0, most - 1) for axis, most in _MAX_THREADS.items()},
    **{f"block_dim.{axis}": (1, most) for axis, most in _MAX_THREADS.items()},
    **{f"block_idx.{axis}": (0, most - 1) for axis, most in _MAX_BLOCKS.items()},
    **{f"grid_dim.{axis}": (1, most) for axis, most in _MAX_BLOCKS.items()},
}
_GLOBAL_POSITIONS = {
    spelling
    for axis in "xyz"
    for start in [("mul", frozenset({f"block_idx.{axis}", f"block_dim.{axis}"}))]
    for spelling in (
        start,
        ("add", frozenset({start, f"thread_idx.{axis}"})),
        ("mul", frozenset({f"grid_dim.{axis}", f"block_dim.{axis}"})),
    )
}


def prove_no_wrap(kernel: ir.Kernel) -> ir.Kernel:
    """Use the `_nowrap` operations wherever that is right, and spell `flat_index` out in them.

    Divisions of what is never negative become unsigned, and lose their corrections.
    """
    ranges = _Ranges(kernel)
    made = ranges.definitions
    whole_arrays = {*kernel.slots, *ir.allocations(kernel.body)}

    def change(statement: ir.Statement) -> Iterator[ir.Statement]:
        match statement:
            case ir.Apply(ir.Temp() as temp, "flat_index", (row, extent, column), location):
                product = ir.Temp(temp.type)
                yield ir.Apply(product, "mul_nowrap", (row, extent), location)
                statement = ir.Apply(temp, "add_nowrap", (product, column), location)
            case ir.Apply(temp) if temp in ranges.absent_signs:
                statement = replace(statement, operation="convert", operands=(ir.FALSE,))
            case ir.Apply(ir.Temp() as temp, name, operands, location) if temp in ranges.unsigned:
                b, scalar = ir.Builder(location), _UNSIGNED[temp.type]
                answer = b.apply(name, *(b.convert(value, scalar) for value in operands))
                yield from b.finish()
                statement = ir.Apply(temp, "convert", (answer,), location)
            case ir.Apply(temp, name) if temp in ranges.fitting:
                statement = replace(statement, operation=f"{name}_nowrap")
            case ir.Load() | ir.Store() | ir.Atomic() if statement.address.base in whole_arrays:
                # Adding what is not negative can only wrap to below zero, which is out of bounds.
                total = made.get(statement.address.index)
                if (
                    isinstance(total, ir.Apply)
                    and total.operation == "add"
                    and total.result not in ranges.fitting
                    and any(ranges.of(value)[0] >= 0 for value in total.operands)
                ):
                    index = ir.Temp(statement.address.index.type)
                    yield ir.Apply(index, "add_nowrap", total.operands, total.location)
                    statement = replace(statement, address=replace(statement.address, index=index))
        yield statement

    proved = replace(kernel, body=ir.rewrite(kernel.body, change))
    # Where a floor division has lost its correction, its result is known to have no sign either.
    return prove_no_wrap(simplify(proved)) if ranges.absent_signs else proved


def is_never_subnormal(value: ir.Value, made: Mapping[ir.Value, ir.Statement]) -> bool:
    """Whether an `F32` is a sum of squares and a constant that keeps it normal, or else a NaN.

    The hardware's `rsqrt` then needs none of its three instructions for scaling.
    """

    def least(term: ir.Value, depth: int) -> float:
        match made.get(term, term) if depth else None:
            case ir.Const(_, number):
                return number if number >= 0 else -math.inf
            case ir.Apply(_, "mul", (a, b)) if a is b:
                return 0.0
            case ir.Apply(_, "abs"):
                return 0.0
            case ir.Apply(_, "add", (a, b)):
                return least(a, depth - 1) + least(b, depth - 1)
        return -math.inf

    return value.type is ir.F32 and least(value, 8) >= 2.0**-126


def _limits(datatype: ir.Type) -> _Range:
    if isinstance(datatype, ir.Scalar) and datatype.is_integer:
        return datatype.minimum, datatype.maximum
    return 0, 1


def _is_integer(datatype: ir.Type) -> bool:
    return isinstance(datatype, ir.Scalar) and datatype.is_integer


class _Ranges:
    """One range for each variable, and for each temp one that the conditions around it narrow."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.definitions = ir.definitions(kernel.body)
        self.fitting: set[ir.Value] = set()
        """The signed sums, differences and products that do not wrap."""
        self.unsigned: set[ir.Value] = set()
        """The signed divisions of which no operand is negative."""
        self.absent_signs: set[ir.Value] = set()
        """The comparisons and shifts that take the sign of what is never negative."""
        self._positions_fit = kernel.index is ir.I32 and any(
            parameter.kind == "array" for parameter in kernel.parameters
        )
        self._temps: dict[ir.Value, _Range] = {
            extent: (0, kernel.index.maximum)
            for parameter in kernel.parameters
            if parameter.kind == "array"
            for extent in parameter.slots[1:]
        }
        self._variables: dict[ir.Variable, _Range] = {}
        self._changed = True
        while self._changed:
            self._changed = False
            self.fitting.clear()
            self.unsigned.clear()
            self.absent_signs.clear()
            self._body(kernel.body, ChainMap(self._temps))

    def of(self, value: ir.Value, known: _Known | None = None) -> _Range:
        if isinstance(value, ir.Const) and value.type.is_integer:
            return int(value.value), int(value.value)
        return (self._temps if known is None else known).get(value) or _limits(value.type)

    def _body(self, body: ir.Body, outer: _Known) -> None:
        known = outer.new_child()
        for statement in body:
            match statement:
                case ir.Apply(ir.Temp() as temp) if _is_integer(temp.type):
                    self._temps[temp] = self._apply(statement, temp, known)
                case ir.Apply(ir.Temp() as temp, "lt", (value, ir.Const(_, 0))):
                    if value.type in _UNSIGNED and self.of(value, known)[0] >= 0:
                        self.absent_signs.add(temp)
                case ir.Read(temp, variable) if _is_integer(temp.type):
                    self._temps[temp] = self._variables.get(variable, (0, 0))
                case ir.Write(variable, value) if _is_integer(variable.type):
                    self._widen(variable, self.of(value, known))
                case ir.If(condition, then, otherwise):
                    for arm, holds in ((then, True), (otherwise, False)):
                        inner = known.new_child()
                        self._assume(condition, holds, inner)
                        self._body(arm, inner)
                    for arm, holds in ((then, False), (otherwise, True)):
                        if not ir.falls_through(arm):
                            self._assume(condition, holds, known)
                case ir.Block() | ir.Loop():
                    self._body(statement.body, known)

    def _widen(self, variable: ir.Variable, new: _Range) -> None:
        """A bound that moves goes to zero, or to its limit. Variables start as zero."""
        (least, most), old = _limits(variable.type), self._variables.get(variable, (0, 0))
        wider = (least if new[0] < 0 else old[0], most if new[1] > 0 else old[1])
        if wider != old:
            self._variables[variable], self._changed = wider, True

    def _assume(self, condition: ir.Value, holds: bool, known: _Known) -> None:
        test = self.definitions.get(condition)
        if not isinstance(test, ir.Apply):
            return
        if test.operation == "not":
            self._assume(test.operands[0], not holds, known)
        elif test.operation == ("and" if holds else "or"):
            for operand in test.operands:
                self._assume(operand, holds, known)
        elif test.operation in NEGATED and _is_integer(test.operands[0].type):
            name = test.operation if holds else NEGATED[test.operation]
            lower, upper = test.operands if name in ("lt", "le") else test.operands[::-1]
            low, high, gap = self.of(lower, known), self.of(upper, known), name in ("lt", "gt")
            if low[0] + gap <= high[1]:
                known[lower] = low[0], min(low[1], high[1] - gap)
                known[upper] = max(high[0], low[0] + gap), high[1]

    def _apply(self, statement: ir.Apply, temp: ir.Temp, known: _Known) -> _Range:
        name, (least, most) = statement.operation, _limits(temp.type)
        inputs = [self.of(value, known) for value in statement.operands]
        if function := _ARITHMETIC.get(name.removesuffix("_nowrap")):
            ends = [function(a, b) for a in inputs[0] for b in inputs[1]]
            fits = (least <= min(ends) and max(ends) <= most) or self._is_position(statement)
            if fits and least < 0 and name in _ARITHMETIC:
                self.fitting.add(temp)
            if fits or name not in _ARITHMETIC:
                return min(max(min(ends), least), most), max(min(max(ends), most), least)
            return least, most
        positive = [high for low, high in inputs if low >= 0]
        if name in ("quot", "rem") and len(positive) == 2 and temp.type in _UNSIGNED:
            self.unsigned.add(temp)
        match name:
            case "xor" | "or" if len(positive) == 2:
                return 0, (1 << max(positive).bit_length()) - 1
            case "min" | "max":
                pick = min if name == "min" else max
                return pick(low for low, _ in inputs), pick(high for _, high in inputs)
            case "select":
                return min(inputs[1][0], inputs[2][0]), max(inputs[1][1], inputs[2][1])
            case "convert" if (
                _is_integer(source := statement.operands[0].type) or source is ir.BOOL
            ):
                return (
                    inputs[0] if least <= inputs[0][0] and inputs[0][1] <= most else (least, most)
                )
            case "and" if positive:
                return 0, min(positive)
            case "shr" if inputs[0][0] >= 0:
                count = inputs[1][0] if inputs[1][0] == inputs[1][1] else 0
                if temp.type in _UNSIGNED and count == ir.scalar_type(temp).bits - 1:
                    self.absent_signs.add(temp)
                return 0, inputs[0][1] >> count % ir.scalar_type(temp).bits
            case "quot" if len(positive) == 2:
                return 0, inputs[0][1] // max(inputs[1][0], 1)
            case "rem" if len(positive) == 2:
                return 0, min(positive)
            case "flat_index":
                return 0, most
        return _POSITIONS.get(name, (least, most))

    def _is_position(self, statement: ir.Apply) -> bool:
        """Whether it is part of `global_idx` or `global_dim`, which a launch keeps below 2**31."""
        return self._positions_fit and self._spelling(statement.result, 2) in _GLOBAL_POSITIONS

    def _spelling(self, value: ir.Value | None, depth: int) -> object:
        made = self.definitions.get(value) if value else None
        if not isinstance(made, ir.Apply) or depth < 0:
            return None
        name = made.operation.removesuffix("_nowrap")
        parts = frozenset(self._spelling(operand, depth - 1) for operand in made.operands)
        return (name, parts) if parts else name
