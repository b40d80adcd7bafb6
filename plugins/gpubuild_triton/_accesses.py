"""Reads from a kernel's Triton IR how it addresses memory.

The arrays that it may write are found soundly: a pointer that goes anywhere unknown counts as
written. The rest only guides the choice of specialisations, which guards keep right.

    x + rows[:, None] * stride + columns[None, :], under the mask columns[None, :] < n

has the pointer `x`, a step of `stride` along axis 0, a step of 1 along axis 1, and the bound `n`
on axis 1. Parameters are named by their positions in the IR's function.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

_VALUE = re.compile(r"%[\w.$-]+(?:#\d+)?")
_OPERATION = re.compile(r'(?:(%[^=]*?) = )?"?([a-z_]+\.[\w.]+)"?(.*)')
_BINDING = re.compile(r"(%\w+) = (%[\w-]+(?:#\d+)?)")
_READS = ("tt.load", "tt.descriptor_load", "tt.descriptor_gather")
_ONLY_LOOKS = ("tt.print", "tt.assert", "llvm.intr.assume")
_MAY_WRITE = ("tt.atomic_", "tt.call", "tt.elementwise_inline_asm", "tt.extern_elementwise")
_DIVISIONS = ("arith.div", "arith.rem", "arith.ceildiv", "arith.floordiv")
_OTHER_FACTOR = -1
"""Among a step's factors: something that is no parameter."""


@dataclass(frozen=True)
class Value:
    """What an integer, a mask or a pointer is made of."""

    pointers: frozenset[int] = frozenset()
    terms: frozenset[int] = frozenset()
    """The integer parameters that must be multiples of 16 for it to be one."""
    steps: frozenset[tuple[int, frozenset[int]]] = frozenset()
    """Each axis along which it grows, with the factors of its step."""
    bounds: frozenset[tuple[int, int]] = frozenset()
    """Each axis along which a parameter masks it, or wraps it round."""
    is_multiple_of_16: bool = False


def _joined(values: Iterable[Value]) -> Value:
    found = Value()
    for v in values:
        found = Value(
            found.pointers | v.pointers,
            found.terms | v.terms,
            found.steps | v.steps,
            found.bounds | v.bounds,
        )
    return found


@dataclass
class Accesses:
    """A kernel's use of its parameters."""

    written: set[int] = field(default_factory=set)
    addresses: set[Value] = field(default_factory=set)
    """Of each load and store, with its mask's bounds."""
    sizes: set[int] = field(default_factory=set)
    """The integers that it compares with, divides by or loops to, and so are no strides."""


class _Region(NamedTuple):
    line: int
    operation: str
    results: list[str]
    initial: list[Value]


def accesses(text: str) -> Accesses:
    """Of a module that is printed without locations, and whose calls are inlined."""
    reader = _Reader([line.strip() for line in text.splitlines()])
    before = None
    while before != reader.carried:  # A loop's values may depend on those of its last iteration.
        before = dict(reader.carried)
        reader.read()
    return reader.found


class _Reader:
    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._values: defaultdict[str, Value] = defaultdict(Value)
        self._regions: list[_Region] = []
        self.carried: dict[tuple[int, str, int], Value] = {}
        """What regions hand on: by the line that opens them, the terminator and the position."""
        self.found = Accesses()

    def read(self) -> None:
        self.found.addresses.clear()
        for number, line in enumerate(self._lines):
            if line.startswith("}"):
                if not line.endswith("{"):
                    self._close(self._regions.pop())
            elif line.startswith("^"):
                for k, name in enumerate(_VALUE.findall(line)):
                    self._values[name] = self._handed(self._regions[-1].line, "scf.condition", k)
            elif found := _OPERATION.match(line):
                self._operation(number, _results(found[1] or ""), found[2], found[3])
            elif line.endswith("{"):
                self._regions.append(_Region(number, "", [], []))

    def _handed(self, line: int, terminator: str, position: int) -> Value:
        return self.carried.get((line, terminator, position), Value())

    def _close(self, region: _Region) -> None:
        if region.operation.startswith("scf."):
            is_while = region.operation == "scf.while"
            for k, name in enumerate(region.results):
                last = self._handed(region.line, "scf.condition" if is_while else "scf.yield", k)
                self._values[name] = _joined(
                    [last, *([] if is_while else region.initial[k : k + 1])]
                )

    def _operation(self, line: int, results: list[str], name: str, rest: str) -> None:
        operands = [self._values[each] for each in _VALUE.findall(rest)]
        initial: list[Value] = []
        if name == "tt.func":
            self._values.clear()
            arguments = (
                re.findall(r"(%\w+): (!tt\.ptr|i\d+|)", rest) if "public" in rest[:8] else []
            )
            for k, (argument, kind) in enumerate(arguments):
                own = frozenset([k] if kind else [])
                self._values[argument] = Value(own) if kind == "!tt.ptr" else Value(terms=own)
        elif name in ("scf.for", "scf.while"):
            bindings = _BINDING.findall(rest)
            if name == "scf.for":
                counter, _ = bindings.pop(0)
                self.found.sizes |= operands[2].terms
                self._values[counter] = Value(terms=operands[1].terms)
            initial = [self._values[value] for _, value in bindings]
            for k, (argument, _) in enumerate(bindings):
                self._values[argument] = _joined([initial[k], self._handed(line, "scf.yield", k)])
        elif name in ("scf.yield", "scf.condition"):
            for k, value in enumerate(operands[name == "scf.condition" :]):
                key = self._regions[-1].line, name, k
                self.carried[key] = _joined([value, self._handed(*key)])
        elif name != "scf.if":
            value = self._result(name, rest, operands, bool(results))
            self._values.update(dict.fromkeys(results, value))
        if rest.endswith("{"):
            self._regions.append(_Region(line, name, results, initial))

    def _result(self, name: str, rest: str, operands: list[Value], has_results: bool) -> Value:
        whole = _joined(operands)
        if name in (*_READS, "tt.store") or name.startswith("tt.atomic_"):
            self.found.addresses.add(replace(operands[0], bounds=whole.bounds))
        if name in (*_READS, *_ONLY_LOOKS):
            return Value()
        if name.startswith(_MAY_WRITE) or not has_results:
            self.found.written |= whole.pointers
            return Value()
        if name == "arith.constant":
            number = re.match(r" (?:dense<)?(-?\d+)>? :", rest)
            return Value(is_multiple_of_16=bool(number and int(number[1]) % 16 == 0))
        if name == "tt.make_range":
            return Value(steps=frozenset([(0, frozenset[int]())]))
        if name == "tt.expand_dims":
            new = int(re.findall(r"axis = (\d+)", rest)[0])
            steps = frozenset((axis + (axis >= new), factors) for axis, factors in whole.steps)
            bounds = frozenset((axis + (axis >= new), bound) for axis, bound in whole.bounds)
            return replace(whole, steps=steps, bounds=bounds)
        if name == "arith.muli":
            steps = frozenset(
                (axis, factors | (other.terms or {_OTHER_FACTOR}))
                for one, other in (operands, operands[::-1])
                for axis, factors in one.steps
            )
            is_aligned = any(operand.is_multiple_of_16 for operand in operands)
            return replace(whole, steps=steps, terms=frozenset() if is_aligned else whole.terms)
        if name == "arith.cmpi" or name.startswith(_DIVISIONS):
            limits = whole.terms if name == "arith.cmpi" else operands[1].terms
            self.found.sizes |= limits
            bounds = whole.bounds | {(axis, n) for axis, _ in whole.steps for n in limits}
            if name == "arith.cmpi":
                return Value(bounds=bounds)
            kept = operands[0].steps if name.startswith("arith.rem") else frozenset()
            return Value(whole.pointers, steps=kept, bounds=bounds)
        return whole


def _results(text: str) -> list[str]:
    """The names in "%a, %b", or in "%c:2", which stands for %c#0 and %c#1."""
    names = []
    for name, _, count in (part.strip().partition(":") for part in text.split(",") if part):
        names += [f"{name}#{k}" for k in range(int(count))] if count else [name]
    return names
