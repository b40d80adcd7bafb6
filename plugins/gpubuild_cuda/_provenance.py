"""Which arrays each pointer of a function may point into, and in what steps."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from gpubuild import ir

from ._pointers import steps
from ._syntax import Array, Instruction, Operand, Plain, Struct, Type, parts

_CARRIERS = ("getelementptr", "addrspacecast", "bitcast", "phi", "select", "freeze")


@dataclass(frozen=True)
class Provenance:
    roots: frozenset[str] = frozenset()
    """The parameters, allocations and globals."""
    step: int = 0
    """Divides its offset in bytes."""
    is_fixed: bool = True
    """Whether that offset is known at build time."""
    may_be_null: bool = False


class Provenances:
    """The provenance of every pointer. A name that no instruction carries is a root."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._instructions = instructions
        _forward_members(instructions)
        self._stores = [i for i in instructions if i.opcode == "store" and len(_pointers(i)) == 2]
        carriers = [i for i in instructions if i.opcode in _CARRIERS and _pointers(i)]
        carriers += [i for i in instructions if i.opcode == "load" and i.type is Plain.POINTER]
        self._known = {instruction.result: Provenance() for instruction in carriers}
        while sum(map(self._update, carriers)):
            pass

    def _update(self, instruction: Instruction) -> bool:
        old, self._known[instruction.result] = (
            self._known[instruction.result],
            self._of(instruction),
        )
        return old != self._known[instruction.result]

    def of(self, operand: Operand) -> Provenance:
        value = operand.value
        if isinstance(value, str):
            return self._known.get(value) or Provenance(frozenset({value}))
        if isinstance(value, Instruction):
            return self._of(value)
        return Provenance(may_be_null=value is Plain.ZERO)

    def _of(self, instruction: Instruction) -> Provenance:
        sources = [self.of(operand) for operand in _pointers(instruction)]
        if instruction.opcode == "load":
            return self.held_in(sources[0].roots)
        moves = list(steps(instruction)) if instruction.opcode == "getelementptr" else []
        sizes = (size * index if isinstance(index, int) else size for index, size in moves)
        return Provenance(
            frozenset().union(*(source.roots for source in sources)),
            math.gcd(*(source.step for source in sources), *sizes),
            len(sources) == 1 and sources[0].is_fixed and all(isinstance(i, int) for i, _ in moves),
            any(source.may_be_null for source in sources),
        )

    def held_in(self, roots: Collection[str]) -> Provenance:
        """That of the pointers which are stored in these roots."""
        stored = [
            self.of(value)
            for value, address in (store.operands for store in self._stores)
            if not self.of(address).roots.isdisjoint(roots)
        ]
        return Provenance(
            frozenset().union(*(each.roots for each in stored)),
            math.gcd(*(each.step for each in stored)),
            is_fixed=False,
            may_be_null=any(each.may_be_null for each in stored),
        )

    def pointer_places(self, root: str) -> list[int]:
        """The offsets of a local's pointers, provided that they cannot be moved as mere bits."""
        offsets = []
        for each in self._instructions:
            if each.result == root and each.opcode == "alloca":
                offsets = list(_pointer_offsets(each.type))
            moved = each.operands[0].type if each.opcode == "store" else each.type
            is_wide = moved is ir.I64 or isinstance(moved, Array | Struct)
            may_copy = each.opcode == "call" or (each.opcode in ("load", "store") and is_wide)
            if may_copy and any(root in self.of(operand).roots for operand in _pointers(each)):
                return []
        return offsets

    def only_read_in_parts(self, roots: Iterable[str]) -> Collection[str]:
        """Those of these roots that are only loaded from, at offsets known at build time."""
        simple = set(roots)
        for instruction in self._instructions:
            for source in map(self.of, _pointers(instruction)):
                if not source.is_fixed or instruction.opcode not in ("load", *_CARRIERS):
                    simple -= source.roots
        return simple


def _forward_members(instructions: Sequence[Instruction]) -> None:
    """Make each pointer that is taken from a returned struct a copy of the one that was put in."""
    insertions = {each.result: each for each in instructions if each.opcode == "insertvalue"}
    for taken in (each for each in instructions if each.opcode == "extractvalue"):
        source = taken
        while put := insertions.get(str(source.operands[0].value)):
            shared = min(len(put.indices), len(taken.indices))
            if put.indices[:shared] == taken.indices[:shared]:
                if put.indices == taken.indices and put.operands[1].type is Plain.POINTER:
                    taken.opcode, taken.operands = "freeze", [put.operands[1]]
                break
            source = put


def _pointer_offsets(datatype: Type, start: int = 0) -> Iterator[int]:
    if isinstance(datatype, Array | Struct):
        for part, offset in parts(datatype):
            yield from _pointer_offsets(part, start + offset)
    elif datatype is Plain.POINTER:
        yield start


def _pointers(instruction: Instruction) -> list[Operand]:
    return [operand for operand in instruction.operands if operand.type is Plain.POINTER]
