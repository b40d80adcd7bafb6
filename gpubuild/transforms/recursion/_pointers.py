"""Lets a stack keep pointers, which memory cannot hold: as which array each is to, and how far in.

Those two numbers are computed beside each pointer that may reach a saved one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from gpubuild import ir
from gpubuild.analysis.dataflow import Holder


def _is_pointer(thing: Holder | None) -> bool:
    return thing is not None and isinstance(thing.type, ir.Pointer)


class Pointers:
    """Where the pointers in some blocks come from."""

    def __init__(self, blocks: Sequence[ir.BasicBlock]) -> None:
        self._blocks = blocks
        self._sources: dict[Holder, list[Holder]] = defaultdict(list)
        self._moves: dict[Holder, ir.Apply] = {}
        for statement in (s for block in blocks for s in ir.walk(block.body)):
            match statement:
                case ir.Write(target, source) | ir.Read(target, source) if _is_pointer(target):
                    self._sources[target].append(source)
                case ir.Apply(ir.Temp() as target, name, operands) if _is_pointer(target):
                    self._sources[target] += filter(_is_pointer, operands)
                    if name != "select":
                        self._moves[target] = statement
        self._numbers: dict[Holder, Any] = {}
        self._offsets: dict[Holder, Any] = {}
        self._in_bytes = False
        """Whether offsets count bytes, since some pointer changes its type, or else elements."""

    def _ancestors(self, pointers: Iterable[Holder]) -> list[Holder]:
        reached = list(seen := dict.fromkeys(pointers))
        for each in reached:
            new = dict.fromkeys(s for s in self._sources.get(each, ()) if s not in seen)
            reached += new
            seen |= new
        return reached

    def _roots(self, pointer: Holder) -> list[ir.Value]:
        """The arguments and allocations that a pointer may point into."""
        ends = (each for each in self._ancestors([pointer]) if each not in self._sources)
        return [each for each in ends if not isinstance(each, ir.Variable)]

    def _is_moved(self, pointer: Holder) -> bool:
        return not self._moves.keys().isdisjoint(self._ancestors([pointer]))

    def track(self, saved: Iterable[ir.Variable]) -> None:
        """Add the statements that keep the numbers of these variables, if they are pointers."""
        tracked = self._ancestors(filter(_is_pointer, saved))
        moves = [self._moves[each] for each in tracked if each in self._moves]
        self._in_bytes = any(move.operation == "reinterpret" for move in moves)
        is_wide = self._in_bytes or any(move.operands[1].type is ir.I64 for move in moves)
        scalar = ir.I64 if is_wide else ir.I32
        for number, each in enumerate(tracked):
            if isinstance(each, ir.Variable) or each in self._sources:
                kind = ir.Variable if isinstance(each, ir.Variable) else ir.Temp
                self._numbers[each], self._offsets[each] = kind(ir.I32, "array"), kind(scalar)
            else:
                self._numbers[each] = ir.const(ir.I32, number)
                self._offsets[each] = ir.const(scalar, 0)
        for block in self._blocks if tracked else ():
            block.body = ir.rewrite(block.body, self._shadowed)

    def _shadowed(self, statement: ir.Statement) -> ir.Body:
        builder, at = ir.Builder(statement.location), statement.location
        builder.emit(statement)
        for shadows in (self._numbers, self._offsets):
            match statement:
                case ir.Write(variable, value) if variable in shadows:
                    builder.emit(ir.Write(shadows[variable], shadows[value], at))
                case ir.Read(temp, variable) if temp in shadows:
                    builder.emit(ir.Read(shadows[temp], shadows[variable], at))
                case ir.Apply(ir.Temp() as temp, "select", (test, a, b)) if temp in shadows:
                    operands = test, shadows[a], shadows[b]
                    builder.emit(ir.Apply(shadows[temp], "select", operands, at))
                case ir.Apply(ir.Temp() as temp, name, given) if temp in shadows:
                    value = shadows[given[0]]
                    if name == "advance" and shadows is self._offsets:
                        size = ir.pointer_type(temp).element.size if self._in_bytes else 1
                        step = builder.apply("mul", builder.convert(given[1], value.type), size)
                        value = builder.apply("add", value, step)
                    builder.emit(ir.Apply(shadows[temp], "convert", (value,), at))
        return builder.finish()

    def numbers_of(self, variable: ir.Variable) -> list[ir.Variable]:
        """The variables, all of numbers, from which `restore` can set one again."""
        if not _is_pointer(variable):
            return [variable]
        number, offset = self._numbers[variable], self._offsets[variable]
        return [number] * (len(self._roots(variable)) > 1) + [offset] * self._is_moved(variable)

    def restore(self, builder: ir.Builder, variable: ir.Variable) -> None:
        """Set a pointer from its numbers. Any other variable is left alone."""
        if not _is_pointer(variable) or not (roots := self._roots(variable)):
            return
        is_moved, unit = self._is_moved(variable), ir.pointer_type(variable)
        unit = ir.Pointer(ir.U8, unit.space) if is_moved and self._in_bytes else unit
        pointer, *others = (builder.apply("reinterpret", root, result=unit) for root in roots)
        for root, other in zip(roots[1:], others, strict=True):
            is_it = builder.apply("eq", builder.read(self._numbers[variable]), self._numbers[root])
            pointer = builder.apply("select", is_it, other, pointer)
        if is_moved:
            pointer = builder.apply("advance", pointer, builder.read(self._offsets[variable]))
        builder.write(variable, builder.apply("reinterpret", pointer, result=variable.type))

    def initialise(self, builder: ir.Builder, variable: ir.Variable) -> None:
        """Give a pointer some value that it could have had anyway."""
        for root in self._roots(variable)[:1]:
            builder.write(variable, builder.apply("reinterpret", root, result=variable.type))
