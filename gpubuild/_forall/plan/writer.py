"""Writes the steps of a plan. docs/contributing/formats.md has the format."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from gpubuild import ir
from gpubuild.analysis import dataflow


class Script:
    """A plan's steps, with values and variables where its registers will be."""

    def __init__(self) -> None:
        self.steps: list[list[Any]] = []
        self._labels: list[ir.Label] = []

    @contextmanager
    def nested(self, label: ir.Label | None = None) -> Iterator[list[list[Any]]]:
        """Send steps to a new list, which is the body of a statement with this label, if any."""
        outer, labels = self.steps, self._labels
        self.steps, self._labels = [], [*labels, label] if label else labels
        yield self.steps
        self.steps, self._labels = outer, labels

    def jump(self, jump: ir.Break | ir.Continue) -> None:
        depth = self._labels[::-1].index(jump.label)
        self.steps.append(["break" if isinstance(jump, ir.Break) else "continue", depth])

    def compute(self, statement: ir.Statement) -> None:
        """Add a `Read`, a `Write` or an operation."""
        match statement:
            case ir.Read(temp, variable):
                self.steps.append(["set", temp, "copy", "", variable])
            case ir.Write(variable, value):
                self.steps.append(["set", variable, "copy", "", value])
            case ir.Apply(temp, "reinterpret" | "address_bits", (pointer,)):
                self.steps.append(["set", temp, "copy", "", pointer])
            case ir.Apply(temp, "advance", (pointer, count)):
                size, step = ir.pointer_type(pointer).element.size, ir.Temp(ir.I64)
                self.steps.append(["set", step, "mul", "i64", count, ir.const(ir.I64, size)])
                self.steps.append(["set", temp, "add", "u64", pointer, step])
            case ir.Apply(ir.Temp() as temp, name, operands):
                scalar = operands[0].type if name in ("clz", "ctz", "popcount") else temp.type
                kind = "" if name == "select" else str(scalar)
                self.steps.append(["set", temp, name.removesuffix("_nowrap"), kind, *operands])


def _flatten(item: Any) -> Iterator[Any]:
    if isinstance(item, list):
        for inner in item:
            yield from _flatten(inner)
    else:
        yield item


def _results(step: list[Any]) -> list[Any]:
    """The registers that a step sets, if it does nothing else."""
    return step[1:2] if step[0] == "set" else step[2:] if step[0] == "occupancy" else []


def _prune(steps: list[list[Any]], used: set[object]) -> list[list[Any]]:
    kept = []
    for step in steps:
        if step and step[0] in ("if", "block", "loop"):
            step = [_prune(part, used) if isinstance(part, list) else part for part in step]
            if step[0] == "if" and not (step[2] or step[3]):
                continue
        if step and (not (made := _results(step)) or not used.isdisjoint(made)):
            kept.append(step)
    return kept


def _uses(steps: list[list[Any]]) -> Iterator[object]:
    for step in steps:
        if step and step[0] in ("if", "block", "loop"):
            for part in step[1:]:
                yield from _uses(part) if isinstance(part, list) else (part,)
        elif step and step[0] != "occupancy":
            yield from _flatten(step[2:] if step[0] == "set" else step)


def encode(steps: list[list[Any]], given: Sequence[ir.Value]) -> dict[str, Any]:
    """The `registers` and `steps` of a plan, less unused work. The first registers are `given`."""
    while (pruned := _prune(steps, set(_uses(steps)))) != steps:
        steps = pruned
    numbers: dict[object, int] = {value: k for k, value in enumerate(given)}
    initial: list[int | str] = []

    def number(item: Any) -> Any:
        if isinstance(item, list):
            return [number(inner) for inner in item]
        if not isinstance(item, dataflow.Holder):
            return item
        if item not in numbers:
            numbers[item] = len(numbers)
            value = item.value if isinstance(item, ir.Const) else 0
            initial.append(value.hex() if isinstance(value, float) else int(value))
        return numbers[item]

    numbered = number(steps)
    return {"registers": initial, "steps": numbered}
