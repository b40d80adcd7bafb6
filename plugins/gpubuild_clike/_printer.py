"""Prints a kernel's statements in a language of braces. A dialect supplies the rest."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gpubuild import ir

from ._inlining import inlined_temps
from ._names import Names
from ._text import Text, fill

_OPPOSITES = {"lt": "ge", "ge": "lt", "gt": "le", "le": "gt", "eq": "ne", "ne": "eq"}
_DEEPEST_INDENT = 24
_MAX_TESTS = 4


class Printer(ABC):
    """Collects `lines` for a kernel that has been through `predicated`."""

    def __init__(self, kernel: ir.Kernel, names: Names) -> None:
        self.kernel, self.names = kernel, names
        self.lines: list[str] = []
        self.texts: dict[ir.Value, Text] = {}
        """The expression for each temp that has no identifier of its own."""
        self._inlined = inlined_temps(kernel.body)
        self._opposites: dict[ir.Value, ir.Apply] = {}
        self._depth = 1

    @abstractmethod
    def constant(self, value: ir.Const) -> Text:
        """A literal."""

    @abstractmethod
    def operation(self, statement: ir.Apply) -> Text:
        """An operation. It evaluates each operand at most once."""

    @abstractmethod
    def load(self, statement: ir.Load) -> Text:
        """A load."""

    @abstractmethod
    def store(self, statement: ir.Store) -> Text:
        """A store."""

    @abstractmethod
    def atomic(self, statement: ir.Atomic) -> Text:
        """An atomic operation."""

    @abstractmethod
    def definition(self, name: str, kind: ir.Type, value: Text) -> str:
        """The line that gives a value a name."""

    @abstractmethod
    def block(self, statement: ir.Block) -> None:
        """Print a `Block`."""

    @abstractmethod
    def jump(self, statement: ir.Break | ir.Continue) -> str:
        """The line for a jump."""

    def name(self, thing: ir.Temp | ir.Variable | ir.Allocation) -> str:
        """An identifier."""
        return self.names.of(thing, thing.name)

    def text(self, value: ir.Value) -> Text:
        """A value, as an operand."""
        if isinstance(value, ir.Const):
            return self.constant(value)
        return self.texts.get(value) or Text(self.name(value))

    def line(self, text: str) -> None:
        """Print a line."""
        self.lines.append("    " * min(self._depth, _DEEPEST_INDENT) + text)

    @contextmanager
    def braces(self, opening: str, closing: str = "}") -> Iterator[None]:
        """Indent what is printed meanwhile."""
        self.line(f"{opening} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line(closing)

    def body(self, body: ir.Body) -> None:
        """Print statements."""
        for statement in body:
            match statement:
                case ir.Apply(None):
                    self.line(f"{self.operation(statement)};")
                case ir.Apply(ir.Temp() as temp, name, operands):
                    self._define(temp, self.operation(_without_minus(statement)))
                    if name in _OPPOSITES and not ir.scalar_type(operands[0]).is_float:
                        opposite = ir.Apply(temp, _OPPOSITES[name], operands, statement.location)
                        self._opposites[temp] = opposite
                case ir.Read(temp, variable):
                    self._define(temp, Text(self.name(variable)))
                case ir.Load(temp):
                    self._define(temp, self.load(statement))
                case ir.Atomic(temp):
                    self._define(temp, self.atomic(statement))
                case ir.Write(variable, value):
                    self.line(f"{self.name(variable)} = {self.text(value)};")
                case ir.Store():
                    self.line(f"{self.store(statement)};")
                case ir.If():
                    self._branch(statement)
                case ir.Block():
                    self.block(statement)
                case ir.Loop():
                    self.loop(statement)
                case ir.Break() | ir.Continue():
                    self.line(self.jump(statement))
                case ir.Return():
                    self.line("return;")
                case _:
                    raise TypeError(f"a backend cannot be given {type(statement).__name__}")

    @abstractmethod
    def loop(self, statement: ir.Loop) -> None:
        """Print a `Loop`."""

    def loop_condition(self, loop: ir.Loop) -> tuple[Text | None, ir.Body]:
        """The test that a `while` could make, if the loop starts with one, and the rest of it."""
        start = 0
        while start < len(loop.body) and ir.result(loop.body[start]) in self._inlined:
            start += 1
        self.body(loop.body[:start])
        match loop.body[start : start + 1]:
            case [ir.If(condition, [ir.Break(label)], [])] if label is loop.label:
                return self._negation(condition), loop.body[start + 1 :]
            case [ir.If(condition, [], [ir.Break(label)])] if label is loop.label:
                return self.text(condition), loop.body[start + 1 :]
        return None, loop.body[start:]

    def _define(self, temp: ir.Temp, value: Text) -> None:
        if temp in self._inlined:
            self.texts[temp] = value
        else:
            self.line(self.definition(self.name(temp), temp.type, value))

    def _negation(self, condition: ir.Value) -> Text:
        if condition in self._inlined and condition in self._opposites:
            return self.operation(self._opposites[condition])
        return fill("!{0:a}", self.text(condition))

    def _branch(self, branch: ir.If, opening: str = "if") -> None:
        condition, then, otherwise = self._arms(branch)
        tests = [condition]
        while not otherwise and len(tests) < _MAX_TESTS and (inner := self._only_branch(then)):
            if inner.then and inner.otherwise:
                break
            self.body(then[:-1])
            condition, then, _ = self._arms(inner)
            tests.append(condition)
        joined = " && ".join(f"{test:a}" for test in tests) if tests[1:] else condition
        with self.braces(f"{opening} ({joined})"):
            self.body(then)
        if not otherwise:
            return
        self.lines.pop()
        # Compilers limit how deep braces nest, and an `elif` chain can be long.
        if inner := self._only_branch(otherwise):
            self.body(otherwise[:-1])
            self._branch(inner, "} else if")
        else:
            with self.braces("} else"):
                self.body(otherwise)

    def _arms(self, branch: ir.If) -> tuple[Text, ir.Body, ir.Body]:
        """A condition and the arms for it, turned round if the first would be empty."""
        if branch.then:
            return self.text(branch.condition), branch.then, branch.otherwise
        return self._negation(branch.condition), branch.otherwise, ()

    def _only_branch(self, body: ir.Body) -> ir.If | None:
        """The `If` that ends a body, if nothing before it needs a line."""
        if body and isinstance(last := body[-1], ir.If):
            return last if all(ir.result(s) in self._inlined for s in body[:-1]) else None
        return None


def _without_minus(statement: ir.Apply) -> ir.Apply:
    """`x - 1` for `x + -1`."""
    match statement:
        case ir.Apply(_, "add" | "add_nowrap" as name, (value, ir.Const(scalar, number))) if (
            scalar.is_signed and scalar.minimum < number < 0
        ):
            operands = value, ir.const(scalar, -number)
            return replace(statement, operation=name.replace("add", "sub"), operands=operands)
    return statement
