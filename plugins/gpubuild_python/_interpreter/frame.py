"""One call of a function: its variables, and the instructions that do not branch."""

from __future__ import annotations

import ast
import builtins
import dataclasses
from collections.abc import Hashable, Iterable, Mapping, Sequence
from types import CodeType
from typing import Any, TypeVar

import numpy as np

import gpubuild as gb
from gpubuild import ir
from gpubuild.plugin.python import UNDEFINED

from .._arrays.hazards import nested
from .._arrays.syntax import subscript
from .._bytecode.instructions import NULL, UNSET, Instruction, Span
from .._library.annotations import Bindings, conform, plain
from .._library.attributes import suggestion
from .._library.functions import Function, span_of
from .._library.series import Series
from .._values import reads
from .._values.captures import capture
from .._values.emitter import Emitter
from .._values.enums import as_member
from .._values.joins import like, read
from .._values.kinds import (
    POISON,
    Array,
    Complex,
    Generator,
    List,
    Maybe,
    Number,
    PickedConstant,
    Raised,
    Record,
    Refusal,
    Selection,
    Unusable,
    Value,
    components,
    is_data,
    require_small,
    usable,
)
from .._values.numbers import is_numeric, truth
from .calls import call
from .expressions import EXPRESSIONS, TAKE_MAYBE, TAKE_POISON, TAKE_UNUSABLE, passed, spread, unpack

Variables = dict[Hashable, Value]
"""Locals by name, and those that functions close over by (the frame's path, name)."""

IS_SET = "?"
"""After a local's name, the variable that says whether it has been set."""


class Frame:
    """The stack and the variables of a function that is being translated."""

    def __init__(
        self,
        out: Emitter,
        function: Function,
        bindings: Bindings,
        file: str | None,
        caller: ir.Location | None,
    ) -> None:
        """Without a file, the function is one of ours, and takes the place of its call."""
        self.out, self.function, self.bindings = out, function, bindings
        self.path = self.site = out.site
        """Name this call, and this call with the iterations of the loops that are unrolled."""
        self.stack: list[Value] = []
        self.variables: Variables = {}
        self._file, self._caller, self._code = file, caller, function.body.code
        self._span: Span | None = None
        self._location = out.location
        self._own_cells = {(self.path, name): name for name in self._code.co_cellvars}
        self._keys = {name: key for key, name in self._own_cells.items()} | dict(function.cells)
        self._local_types: dict[ast.expr, Any] = {}
        self._last_values: dict[str, Value] = {}
        self._sometimes_set = out.findings.sometimes_set.get(self.path, {})

    def locate(self, span: Span) -> None:
        """Make a place in this function the present one."""
        if self._file is not None and span is not self._span:
            name, caller = self._code.co_name, self._caller
            if name == "<listcomp>" and caller:  # From 3.12 it is no function.
                name, caller = caller.function, caller.caller
            columns = self.function.body.columns(span)
            self._location = ir.Location(self._file, span.line, *columns, name, caller)
            self._span = span
        self.out.location = self._location

    def set(self, name: str, value: Value) -> None:
        self.variables[self._keys.get(name, name)] = detached(value)
        self._last_values[name] = value
        if name in self._sometimes_set:
            self.variables[name + IS_SET] = True
        if isinstance(value, Number) and self._file is not None:
            ir.suggest_name(value.value, name)

    def unset(self, names: Iterable[str] | None = None) -> None:
        """Give stand-ins to locals that are set on only some paths: by default, to all of them."""
        for name in self._sometimes_set if names is None else names:
            self.variables |= {name: self._sometimes_set[name], name + IS_SET: False}

    def cells(self) -> Variables:
        """The variables that functions close over, which every call passes on and gives back."""
        return {key: value for key, value in self.variables.items() if not isinstance(key, str)}

    def take_cells(self, callee: Frame, result: Value) -> None:
        """Go on after a call. Its own cells are kept only if a function may have outlived it."""
        before, cells = self.variables, callee.cells()
        outer = {key: value for key, value in cells.items() if key not in callee._own_cells}
        changed = (value for key, value in outer.items() if before.get(key) is not value)
        if cells and is_data((result, *changed)):
            cells = outer
        self.variables = {key: v for key, v in before.items() if isinstance(key, str)} | cells

    def execute(self, instruction: Instruction) -> None:
        operation, argument, stack = instruction.operation, instruction.argument, self.stack
        match operation:
            case "const":
                stack.append(argument if type(argument) is int else capture(self.out, argument, ""))
            case "pop":
                stack.pop()
            case "copy":
                stack.append(stack[-argument])
            case "swap":
                stack[-1], stack[-argument] = stack[-argument], stack[-1]
            case "cell":
                stack.append(_Cell(self._keys.get(argument)))
            case "assertion":
                stack.append(AssertionError)
            case "save":
                stack.append(
                    read(self.out, self.variables.get(self._keys.get(argument, argument), UNSET))
                )
            case "store" if stack[-1] is UNSET:
                self.variables.pop(self._keys.get(argument, argument), stack.pop())
            case "collect":
                item = stack.pop()
                is_refused = item is POISON or not isinstance(stack[-argument], List)
                stack[-argument] = POISON if is_refused else List((*stack[-argument], item))
            case "nop" | "jump":
                pass
            case _:
                self._compute(instruction)

    def _compute(self, instruction: Instruction) -> None:
        operation, stack = instruction.operation, self.stack
        self.locate(instruction.span)
        self.out.site = self.site, instruction.index
        start = len(stack) - instruction.pops
        operands = stack[start:]
        del stack[start:]
        results: Sequence[Value] = (POISON,) * instruction.pushes
        try:
            for operand in operands:
                if operand is POISON and operation not in TAKE_POISON:
                    break
                if isinstance(operand, Unusable) and operation not in (
                    TAKE_MAYBE if isinstance(operand, Maybe) else TAKE_UNUSABLE
                ):
                    raise operand.refusal
            else:
                found = self._results(instruction, operands)
                if found and operation != "load" and isinstance(found[0], (tuple, Record)):
                    require_small(found[0])
                results = found
                if operation in ("attribute", "global"):
                    _require_call(results[0], instruction.successors[0])
        except Refusal as refusal:
            self.locate(instruction.span)
            for selection in (each for each in nested(operands) if isinstance(each, Selection)):
                self.out.findings.move_to_memory(selection.identities)
            # Before 3.14, a nested function's annotations are code. They are read from the source.
            if not self.function.body.is_in_annotation(instruction.span):
                self.out.refuse(refusal)
        stack += results

    def _results(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        operation, argument, out = instruction.operation, instruction.argument, self.out
        match operation:
            case "load":
                return (self._load(argument, instruction.span),)
            case "global":
                return (self._global(argument),)
            case "store":
                self._store(argument, operands[0], instruction.span.line)
                return ()
            case "subscript" if argument:
                value, element = subscript(out, *operands)
                self.stack[-1] = element or self.stack[-1]
                return (value,)
            case "call" | "spread_call":
                return (self._call(instruction, operands),)
            case "unpack":
                return unpack(out, argument, operands[0])
            case "function":
                return (self._define(operands[-1], dict(zip(argument, operands, strict=False))),)
            case "equip":
                return (_equipped(operands[1], {argument: operands[0]}),)
        result = EXPRESSIONS[operation](out, argument, *operands)
        return (result,) * instruction.pushes

    def _load(self, name: str, span: Span) -> Value:
        key = self._keys.get(name, name)
        is_set = truth(self.out, read(self.out, self.variables.get(name + IS_SET, True)))
        if is_set == ir.FALSE:
            self.variables.pop(key, None)
        elif key in self.variables and type(value := self.variables[key]) is not Unusable:
            if self.out.checked:
                self.out.check(is_set, f"`{name}` is read before it has been set")
            if isinstance(value, Series | Generator) and self._file is not None:
                self.variables[key] = _used_up(name)
            return read(self.out, value)
        if (
            name in self._code.co_freevars
            and name not in self._keys
            and name in self.function.captured
        ):
            return self._captured(reads.read("name", self.function.origin, name), name)
        refusal = Refusal(
            f"`{name}` is not set on every path to here",
            "Give it a value before the `if` or the loop that sets it.",
        )
        if key in self.variables:
            refusal, self.variables[key] = self.variables[key].refusal, POISON
        elif (
            key == name
            and (blank := _blank(self._last_values.get(name))) is not None
            and name not in self._sometimes_set
        ):
            self.out.findings.sometimes_set[self.path] = {
                **self.out.findings.sometimes_set.get(self.path, {}),
                name: blank,
            }
            self.out.findings.settled = False
        elif name in self.function.namespace:
            refusal.remedy = f"Assigning to `{name}` makes it a local, which hides the global."
        self.locate(self.function.body.span_of_name(name, span))
        raise Refusal(refusal.message, refusal.remedy, refusal.location or self.out.location)

    def _global(self, name: str) -> Value:
        origin = self.function.origin
        value = reads.read(
            "global" if name in origin.__code__.co_freevars else "name", origin, name
        )
        if value is not UNDEFINED:
            return self._captured(value, name)
        names = [*self.function.namespace, *self._code.co_varnames, *vars(builtins)]
        raise Refusal(f"`{name}` is not defined", suggestion(name, names))

    def _captured(self, value: Any, name: str) -> Value:
        if isinstance(value, TypeVar):
            return self.bindings.get(value, value)
        return usable(capture(self.out, value, name))

    def _store(self, name: str, value: Value, line: int) -> None:
        self.set(name, POISON)
        if name in self._code.co_freevars and name not in self._keys:
            raise Refusal(
                f"`{name}` is captured when the kernel is built, so it cannot be assigned",
                "Pass an array, and store the value in an element of it.",
            )
        if isinstance(value, Unusable):
            value = value.called(f"`{name}` is")
        if self._file is not None and line in self.function.body.lost_annotations:
            raise Refusal(
                f"`{name}` seems to have an annotation, but the source of this function cannot be "
                "read",
                f"Convert the value instead, as in `{name} = gb.f64(0)`. Or put the code in a "
                "file, and import it again if it has been edited.",
            )
        key = self._keys.get(name)
        if written := self.function.body.annotation_of(name, line):
            hint = plain(self._local_type(name, written), self.bindings)
            if key:
                self.out.cell_types[key] = hint
        else:
            hint = self.out.cell_types.get(key)
        if hint is not None and value is not POISON:
            value = conform(self.out, value, hint, self.bindings, f"`{name}`")
        if isinstance(value, Array) and value.name.endswith("]"):
            value = dataclasses.replace(value, name=name)
        self.set(name, value)

    def _names(self) -> dict[str, Any]:
        """The locals that an annotation in this function can name."""
        return {
            key[1] if isinstance(key, tuple) else str(key): value
            for key, value in self.variables.items()
            if isinstance(value, type | np.dtype)
        }

    def _local_type(self, name: str, written: ast.expr) -> Any:
        if written not in self._local_types:
            self._local_types[written] = self.function.meaning(written, self._names())
        if isinstance(hint := self._local_types[written], Exception):
            self.locate(span_of(written))
            message = f"the annotation of `{name}` cannot be evaluated: {hint}"
            raise Refusal(message, "Name a type that the module can see.", self.out.location)
        return hint

    def _call(self, instruction: Instruction, operands: list[Value]) -> Value:
        keywords = {}
        last = operands[-1]
        if instruction.operation == "spread_call" and len(operands) == 4 and last is not NULL:
            keywords = dict(operands.pop().pairs)
        callee, *arguments = (passed(operand) for operand in operands if operand is not NULL)
        if isinstance(callee, type) and issubclass(callee, BaseException):
            return Raised(callee.__name__, arguments[0] if arguments else None)
        if instruction.operation == "spread_call":
            arguments = list(spread(self.out, arguments[0]))
        elif names := instruction.argument:
            keywords = dict(zip(names, arguments[-len(names) :], strict=True))
            del arguments[-len(names) :]
        following = instruction.successors[0]
        self.out.target = following.argument if following.operation == "store" else ""
        return call(self.out, callee, arguments, keywords)

    def _define(self, code: CodeType, parts: Mapping[str, Value]) -> Value:
        return _equipped(self.function.child(code, self._names()), parts)


@dataclasses.dataclass
class _Cell:
    """A variable on its way into a closure. It has no key if it was captured at build time."""

    key: Hashable | None


def _blank(value: Value) -> Value:
    """A constant that is typed like a value, or None if that is not made of numbers."""
    if isinstance(value, Number):
        return dataclasses.replace(value, value=ir.const(value.type, 0), origin=None)
    if isinstance(value, PickedConstant):
        return as_member(value.constants[0], value.enum)
    if isinstance(value, Record | tuple | Complex):
        items = [*map(_blank, components(value) or ())]
        return None if any(item is None for item in items) else like(value, items)
    return value if is_numeric(value) else None


def _used_up(name: str) -> Unusable:
    """What is left in a variable whose iterator has been taken from it."""
    message = f"`{name}` is an iterator that has been used already, so Python would not start again"
    return Unusable(
        Refusal(message, "Make a new one each time, or keep its items with `tuple(...)`.")
    )


def _require_call(value: Value, following: Instruction) -> None:
    """Refuse a barrier without its parentheses, which would be a race that nothing else shows."""
    if following.operation == "pop" and (value is gb.barrier or value is gb.fence):
        raise Refusal(f"`gb.{value.__name__}` is not called", "Add `()`.")


def _equipped(function: Function, parts: Mapping[str, Value]) -> Value:
    if function is POISON or any(parts[name] is POISON for name in parts if name != "annotations"):
        return POISON
    if "cells" in parts:
        cells = zip(function.body.code.co_freevars, parts["cells"], strict=True)
        function.cells = {name: cell.key for name, cell in cells if cell.key is not None}
    function.defaults = parts.get("defaults", function.defaults)
    if "keyword_defaults" in parts:
        function.keyword_defaults = dict(parts["keyword_defaults"].pairs)
    return function


def detached(value: Value) -> Value:
    """A value as a variable holds it: a record there is a copy."""
    if isinstance(value, Record):
        return Record(value.kind, tuple(map(detached, value.items)))
    if isinstance(value, tuple) and any(isinstance(item, Record | tuple) for item in value):
        return like(value, map(detached, value))
    return value
