"""Translates the control flow of one kernel, into which every call has been inlined."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from gpubuild import ir

from .._llvm.debug import DebugInformation
from .._llvm.refusals import Unsupported
from .._llvm.syntax import NAME, Instruction, Module
from .._llvm.types import Wide
from . import arithmetic
from .instructions import Instructions
from .pools import Pools
from .scalarise import Scalarised


class Function:
    def __init__(
        self,
        module: Module,
        debug: DebugInformation,
        parameters: Mapping[str, ir.Parameter],
        pools: Pools,
        body: str,
        place: ir.Location,
    ) -> None:
        self._debug, self._place, self._builder = debug, place, ir.Builder(place)
        self._code = {
            label: [module.instruction(line) for line in lines]
            for label, lines in module.blocks(body).items()
        }
        described = re.findall(rf"#dbg_value\(\w+ (%{NAME}), (!\d+)", body)
        self._names = {value: debug.node(local).get("name", "") for value, local in described[::-1]}
        """The name of the first of the source's locals that holds each value."""
        instructions = [each for block in self._code.values() for each in block]
        self._instructions = Instructions(
            module, debug, parameters, pools, instructions, self._builder
        )
        self._phis: dict[str, tuple[Scalarised, list[ir.Variable]]] = {}
        self._blocks = {label: ir.BasicBlock(k) for k, label in enumerate(self._code)}

    def translate(self) -> ir.Body:
        """Raises `SourceError` at the first thing that it cannot translate."""
        b, first = self._builder, next(iter(self._code))
        pending, seen = [first], {first}
        try:
            while pending:  # Each block comes after one that leads to it, so after its dominators.
                for label in self._block(pending.pop()):
                    if label not in seen:
                        seen.add(label)
                        pending.append(label)
        except Unsupported as error:
            raise error.at(b.location) from None
        body, b.location = ir.structurise(self._blocks[first], self._place), self._place
        self._instructions.fill_copies(body)
        return b.finish() + body

    def parameters(self) -> tuple[ir.Parameter, ...]:
        """All that the translated body needs, in the order that the runtime wants."""
        return self._instructions.parameters()

    def _block(self, label: str) -> Sequence[str]:
        """Translate one basic block, and give the labels that it can go to."""
        b, (*code, last) = self._builder, self._code[label]
        with b.collect() as statements:
            for instruction in code:
                b.location = self._debug.location(instruction.place) or b.location
                value = self._instructions.values[instruction.result] = self._result(instruction)
                ir.suggest_name(value, self._names.get(instruction.result, ""))
            b.location = self._debug.location(last.place) or b.location
            choices = self._choices(last)
        block = self._blocks[label]
        block.body, order = tuple(statements), block.order
        if last.unroll:  # The branch of a `do` loop goes back to its first label too.
            self._blocks[last.labels[0]].unroll = last.unroll
        for condition, target in choices:
            edge = self._edge(label, target)
            if condition == ir.TRUE:
                block.terminator = ir.Jump(edge, b.location)
            else:
                block.terminator = ir.Branch(
                    condition, edge, rest := ir.BasicBlock(order), b.location
                )
                block = rest
        return [target for _, target in choices]

    def _result(self, instruction: Instruction) -> Any:
        if instruction.opcode != "phi":
            return self._instructions.emit(instruction)
        scalars, variables = self._phi(instruction)
        return scalars.read(self._builder, variables)

    def _choices(self, last: Instruction) -> list[tuple[ir.Value, str]]:
        """Where a block goes: to the first target whose condition holds. The last one's is true."""
        if last.opcode in ("ret", "unreachable"):
            self._builder.return_()
            return []
        if last.opcode not in ("br", "switch"):
            self._instructions.emit(last)
        if last.operands and isinstance(last.operands[0].type, Wide):
            raise Unsupported("a `switch` on a 128-bit integer", "Use `if`.")
        tested = [self._instructions.value(operand) for operand in last.operands]
        if last.opcode == "br":
            choices = list(zip([*tested, ir.TRUE], last.labels, strict=True))
        else:
            conditions: dict[str, ir.Value] = {}
            for value, label in zip(tested[1:], last.labels[1:], strict=True):
                equal = arithmetic.compare_integers(self._builder, "eq", tested[0], value)
                conditions[label] = self._builder.apply(
                    "or", conditions.get(label, ir.FALSE), equal
                )
            choices = [*((c, label) for label, c in conditions.items()), (ir.TRUE, last.labels[0])]
        choices = [choice for choice in choices if choice[0] != ir.FALSE]
        return choices[: [condition for condition, _ in choices].index(ir.TRUE) + 1]

    def _edge(self, source: str, target: str) -> ir.BasicBlock:
        """The block to jump to, which first sets the target's phis if it has any."""
        b = self._builder
        with b.collect() as statements:
            for phi in (each for each in self._code[target] if each.opcode == "phi"):
                scalars, variables = self._phi(phi)
                value = self._instructions.value(phi.operands[phi.labels.index(source)])
                scalars.write(b, variables, value)
        if not statements:
            return self._blocks[target]
        jump = ir.Jump(self._blocks[target], b.location)
        return ir.BasicBlock(self._blocks[source].order, tuple(statements), jump)

    def _phi(self, phi: Instruction) -> tuple[Scalarised, list[ir.Variable]]:
        if phi.result not in self._phis:
            scalars = self._instructions.scalarised(phi, phi.type)
            self._phis[phi.result] = scalars, scalars.variables(self._names.get(phi.result, ""))
        return self._phis[phi.result]
