"""Adds to a kernel's code the functions that LLVM could not inline, which are the recursive ones.

Each gets a copy for every call from outside its cycle. Parameters and results become phis, so the
points-to analysis sees through calls. A local in memory becomes an array with an element for each
level, so a pointer to it still names its own call's after it has been stored or passed on.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gpubuild import ir
from gpubuild.transforms import recursion

from .._llvm.refusals import MAX_INSTRUCTIONS, Unsupported
from .._llvm.syntax import NAME, Instruction, Module, Operand, demangled
from .._llvm.types import Array, Plain, size_of
from .calls import TOO_LARGE

_BY_VALUE = re.compile(rf"byval\(([^)]*)\) align (\d+)[^,%]*(%{NAME})")

Blocks = dict[str, list[Instruction]]


@dataclass(eq=False)
class Instance:
    """One copy of a recursive function."""

    function: recursion.Function
    entry: str
    parameters: list[Instruction]
    result: Instruction
    level: Instruction
    """Stands for the number of its other calls that are under way."""
    allocas: list[Instruction] = field(default_factory=list)


class Expansion:
    """The blocks of a kernel and of its recursive functions."""

    def __init__(self, module: Module, body: str, depth: int) -> None:
        self._module, self._depth, self._size = module, depth, 0
        self.code: Blocks = {}
        self.instances: list[Instance] = []
        self.owners: dict[str, Instance] = {}
        """The function of each block that is not the kernel's own."""
        self.calls: dict[Instruction, tuple[Instance, list[Operand]]] = {}
        """The callee and the arguments, for the phi that has taken the place of each call."""
        self._add(self._read(body), {})

    def instructions(self) -> list[Instruction]:
        unplaced = (i for each in self.instances for i in (each.result, *each.allocas))
        return [*(i for block in self.code.values() for i in block), *unplaced]

    def _read(self, body: str) -> Blocks:
        blocks = self._module.blocks(body).items()
        return {label: [*map(self._module.instruction, lines)] for label, lines in blocks}

    def _add(self, blocks: Blocks, running: Mapping[str, Instance]) -> None:
        self.code |= blocks
        for block in blocks.values():
            for position, call in enumerate(block):
                symbol = call.operands[0].value if call.opcode == "call" else None
                if not isinstance(symbol, str) or symbol not in self._module.functions:
                    continue
                callee, arguments = running.get(symbol), call.operands[1:]
                callee = callee or self._instance(symbol, call, running)
                for parameter, argument in zip(callee.parameters, arguments, strict=True):
                    parameter.operands.append(argument)
                block[position] = replace(callee.result, result=call.result, place=call.place)
                self.calls[block[position]] = callee, arguments

    def _instance(
        self, symbol: str, call: Instruction, running: Mapping[str, Instance]
    ) -> Instance:
        header, body = self._module.functions[symbol]
        blocks, suffix = self._read(body), f".copy{len(self.instances)}"
        self._size += sum(map(len, blocks.values()))
        if self._size > MAX_INSTRUCTIONS:
            raise Unsupported(*TOO_LARGE)
        first = blocks[entry := next(iter(blocks))]
        named = zip(self._module.parameters(header), call.operands[1:], strict=True)
        parameters = {name: Instruction("phi", name, type=given.type) for name, given in named}
        for datatype, alignment, name in _BY_VALUE.findall(header):
            first[:0] = self._own_copy(parameters[name], datatype, int(alignment))
        level = Instruction("level", "%<level>", type=ir.I32)
        instance = Instance(
            recursion.Function(demangled(symbol)),
            entry + suffix,
            [*parameters.values()],
            Instruction("phi", f"%<result>{suffix}", type=call.type),
            level,
        )
        for position, each in enumerate(first):
            if each.opcode == "alloca" and not each.operands:
                whole, first[position] = self._for_each_level(each, level)
                instance.allocas.append(whole)
        first[:0] = *parameters.values(), level
        own = [each for block in blocks.values() for each in block]
        for each in (*own, *instance.allocas):
            _rename(each, suffix)
        instance.result.operands += (
            o for each in own if each.opcode == "ret" for o in each.operands
        )
        self.instances.append(instance)
        self.owners |= {label + suffix: instance for label in blocks}
        self._add({k + suffix: v for k, v in blocks.items()}, {**running, symbol: instance})
        return instance

    def _own_copy(self, parameter: Instruction, datatype: str, alignment: int) -> list[Instruction]:
        """Copy a struct that is passed by value, which the callee may change."""
        copy = self._module.instruction(
            f"{parameter.result} = alloca {datatype}, align {alignment}"
        )
        parameter.result += "<given>"
        ends = (Operand(Plain.POINTER, each.result, alignment) for each in (copy, parameter))
        callee, size = Operand(Plain.POINTER, "@llvm.memcpy"), Operand(ir.I64, size_of(copy.type))
        return [copy, Instruction("call", operands=[callee, *ends, size])]

    def _for_each_level(
        self, alloca: Instruction, level: Instruction
    ) -> tuple[Instruction, Instruction]:
        """An array of a local, and the instruction that finds the present call's element."""
        size, (alignment,) = max(size_of(alloca.type), 1), alloca.indices
        padded = Array(math.lcm(size, alignment) // size, alloca.type)
        whole = replace(alloca, result=f"{alloca.result}.<all>", type=Array(self._depth, padded))
        steps = (
            Operand(Plain.POINTER, whole.result),
            Operand(ir.I32, 0),
            Operand(ir.I32, level.result),
        )
        return whole, Instruction(
            "getelementptr", alloca.result, type=whole.type, operands=[*steps]
        )


def _rename(instruction: Instruction, suffix: str) -> None:
    instruction.result += suffix * bool(instruction.result)
    instruction.labels = [label + suffix for label in instruction.labels]
    instruction.operands = [
        replace(o, value=o.value + suffix) if isinstance(o.value, str) and o.value[0] == "%" else o
        for o in instruction.operands
    ]
