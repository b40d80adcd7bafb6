"""Translates the control flow of one kernel, whose only calls are of recursive functions."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from gpubuild import ir
from gpubuild.plugin import SourceError
from gpubuild.transforms import recursion

from .._llvm.debug import DebugInformation
from .._llvm.refusals import Unsupported
from .._llvm.syntax import NAME, Instruction, Module, Operand
from .._llvm.types import Wide
from . import arithmetic
from .instructions import Instructions
from .memory.pools import Pools
from .recursion import Expansion, Instance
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
        depth: int,
    ) -> None:
        self._debug, self._place, self._builder = debug, place, ir.Builder(place)
        self._expansion, self._depth = Expansion(module, body, depth), depth
        self._code, self._calls = self._expansion.code, recursion.Calls()
        described = re.findall(rf"#dbg_value\(\w+ (%{NAME}), (!\d+)", body)
        self._names = {value: debug.node(local).get("name", "") for value, local in described[::-1]}
        """The name of the first of the source's locals that holds each value."""
        self._instructions = Instructions(
            module, debug, parameters, pools, self._expansion.instructions(), self._builder
        )
        self._phis: dict[str, tuple[Scalarised, list[ir.Variable]]] = {}
        self._blocks = {label: ir.BasicBlock(k) for k, label in enumerate(self._code)}

    def translate(self) -> ir.Body:
        """Raises `SourceError` at the first thing that it cannot translate."""
        b, first = self._builder, next(iter(self._code))
        pending, seen = [first], {first}
        try:
            for alloca in (a for instance in self._expansion.instances for a in instance.allocas):
                self._instructions.values[alloca.result] = self._instructions.emit(alloca)
            while pending:  # Each block comes after one that leads to it, so after its dominators.
                for label in self._block(pending.pop()):
                    if label not in seen:
                        seen.add(label)
                        pending.append(label)
        except Unsupported as error:
            raise error.at(b.location) from None
        try:
            option = "`recursion-depth` in [tool.gpubuild.cuda]"
            recursion.lower_recursion(self._blocks[first], self._calls, self._depth, option)
        except recursion.Refused as error:
            raise SourceError(error.message, error.location, error.remedy) from None
        body, b.location = ir.structurise(self._blocks[first], self._place), self._place
        self._instructions.fill_copies(body)
        return b.finish() + body

    def parameters(self) -> tuple[ir.Parameter, ...]:
        """All that the translated body needs, in the order that the runtime wants."""
        return self._instructions.parameters()

    def _block(self, label: str) -> Sequence[str]:
        """Translate one basic block, and give the labels that it can go to."""
        b, (*code, last) = self._builder, self._code[label]
        block, owner, callees = self._blocks[label], self._expansion.owners.get(label), []
        with b.collect() as statements:
            for instruction in code:
                b.location = self._debug.location(instruction.place) or b.location
                if instruction in self._expansion.calls:
                    block.body, statements[:] = tuple(statements), []
                    block = self._call(block, instruction)
                    callees.append(self._expansion.calls[instruction][0].entry)
                    continue
                value = self._result(instruction, owner)
                self._instructions.values[instruction.result] = value
                ir.suggest_name(value, self._names.get(instruction.result, ""))
            b.location = self._debug.location(last.place) or b.location
            choices = self._choices(last, owner)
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
        return [*callees, *(target for _, target in choices)]

    def _call(self, block: ir.BasicBlock, call: Instruction) -> ir.BasicBlock:
        """End a block with the call of a recursive function, and give the block after it."""
        b, (callee, arguments) = self._builder, self._expansion.calls[call]
        with b.collect() as send:
            for parameter, argument in zip(callee.parameters, arguments, strict=True):
                self._set(parameter, argument)
        with b.collect() as receive:
            self._instructions.values[call.result] = self._result(callee.result, None)
        condition = self._calls.add(recursion.Call(callee.function, tuple(send), tuple(receive)))
        after = ir.BasicBlock(block.order)
        block.terminator = ir.Branch(condition, self._blocks[callee.entry], after, b.location)
        return after

    def _result(self, instruction: Instruction, owner: Instance | None) -> Any:
        if owner and instruction is owner.level:
            return self._builder.apply("sub_nowrap", self._builder.read(owner.function.level), 1)
        if instruction.opcode != "phi":
            return self._instructions.emit(instruction)
        scalars, variables = self._phi(instruction)
        return scalars.read(self._builder, variables)

    def _choices(self, last: Instruction, owner: Instance | None) -> list[tuple[ir.Value, str]]:
        """Where a block goes: to the first target whose condition holds. The last one's is true."""
        if owner and last.opcode == "ret":
            for operand in last.operands:
                self._set(owner.result, operand)
            return []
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
                if phi not in self._expansion.calls:
                    self._set(phi, phi.operands[phi.labels.index(source)])
        if not statements:
            return self._blocks[target]
        jump = ir.Jump(self._blocks[target], b.location)
        return ir.BasicBlock(self._blocks[source].order, tuple(statements), jump)

    def _set(self, phi: Instruction, operand: Operand) -> None:
        scalars, variables = self._phi(phi)
        scalars.write(self._builder, variables, self._instructions.value(operand))

    def _phi(self, phi: Instruction) -> tuple[Scalarised, list[ir.Variable]]:
        if phi.result not in self._phis:
            scalars = self._instructions.scalarised(phi, phi.type)
            self._phis[phi.result] = scalars, scalars.variables(self._names.get(phi.result, ""))
        return self._phis[phi.result]
