"""Reads the text that `ir.format_kernel` writes, so that a test can state IR as people read it."""

import ast
import re
import textwrap

from gpubuild import ir

HERE = ir.Location("test")


class Parsed:
    """A kernel, and its temps, variables, arrays and labels by name: `parsed["%i"]`."""

    def __init__(self, text):
        self._names = {}
        head, *lines = textwrap.dedent(text).strip().splitlines()
        name, slots = re.fullmatch(r"kernel (\w+)\((.*)\):", head).groups()
        parameters = [self._parameter(*slot.split(": ")) for slot in slots.split(", ") if slot]
        self._lines = [(len(line) - len(line.lstrip()), line.strip()) for line in reversed(lines)]
        self.kernel = ir.Kernel(name, tuple(parameters), self._body(4), HERE)
        self.body = self.kernel.body
        ir.verify(self.kernel)

    def __getitem__(self, name):
        if name[0] not in "%$@^":
            value, scalar = name.split(":")
            return ir.const(ir.Scalar(scalar), ast.literal_eval(value))
        return self._names[name]

    def _temp(self, name, kind):
        space, _, element = kind.rstrip("*").rpartition(" ")
        made = ir.Pointer(ir.Scalar(element), ir.Space(space)) if space else ir.Scalar(element)
        return self._names.setdefault(name, ir.Temp(made, _stem(name)))

    def _parameter(self, name, kind):
        slot = self._temp(name, kind)
        if isinstance(slot.type, ir.Pointer):
            return ir.Parameter(slot.name, slot.type.element, "pointer", (slot,))
        return ir.Parameter(slot.name, slot.type, "value", (slot,))

    def _values(self, text):
        return tuple(self[name] for name in text.split(", ") if name)

    def _address(self, text):
        return ir.Address(*self._values(text.replace("[", ", ").rstrip("]")))

    def _body(self, depth):
        statements = []
        while self._lines and self._lines[-1][0] == depth:
            statements += self._statements(self._lines.pop()[1], depth)
        return tuple(statements)

    def _statements(self, line, depth):
        match line.rstrip(":").split(" ", 1):
            case "var", rest:
                name, scalar = rest.split(": ")
                self._names[name] = ir.Variable(ir.Scalar(scalar), _stem(name))
            case "shared" | "local" as space, rest:
                name, scalar, count = re.fullmatch(r"(.+): (\w+)\[(\d+)]", rest).groups()
                pointer = ir.Pointer(ir.Scalar(scalar), ir.Space(space))
                self._names[name] = ir.Allocation(_stem(name), pointer, int(count))
            case "unless", condition:
                yield ir.If(self[condition], (), self._body(depth + 4), HERE)
            case "if", condition:
                then, otherwise = self._body(depth + 4), ()
                if self._lines[-1:] == [(depth, "else:")] and self._lines.pop():
                    otherwise = self._body(depth + 4)
                yield ir.If(self[condition], then, otherwise, HERE)
            case "loop" | "block" as kind, name:
                label = self._names[name] = ir.Label(_stem(name))
                yield getattr(ir, kind.title())(label, self._body(depth + 4), HERE)
            case "break" | "continue" as kind, name:
                yield getattr(ir, kind.title())(self[name], HERE)
            case ["return"]:
                yield ir.Return((), HERE)
            case "check", rest:
                condition, message, values = re.fullmatch(r"(\S+), '(.*)'\((.*)\)", rest).groups()
                yield ir.Check(self[condition], message, self._values(values), HERE)
            case _:
                yield self._assignment(*line.rpartition(" = ")[::2])

    def _assignment(self, left, right):
        if "[" in left:
            return ir.Store(self._address(left), self[right], HERE)
        if left.startswith("$"):
            return ir.Write(self[left], self[right], HERE)
        result = self._temp(*left.split(": ")) if left else None
        if call := re.fullmatch(r"atomic (\w+)\((.+?]), (.*)\)", right):
            return ir.Atomic(result, call[1], self._address(call[2]), self._values(call[3]), HERE)
        if call := re.fullmatch(r"([\w.]+)\((.*)\)", right):
            return ir.Apply(result, call[1], self._values(call[2]), HERE)
        if "[" in right:
            return ir.Load(result, self._address(right), HERE)
        return ir.Read(result, self[right], HERE)


def _stem(name):
    return "" if name[1:].isdigit() else name[1:].partition("#")[0]


def assert_ir(kernel, expected):
    """The kernel is valid, and prints as `expected`."""
    ir.verify(kernel)
    found = ir.format_kernel(kernel)
    assert found == textwrap.dedent(expected).strip() + "\n", found
