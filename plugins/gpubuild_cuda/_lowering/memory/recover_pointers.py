"""Finds the pointers that have travelled as members of returned structs, or as integers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..._llvm.syntax import Instruction, Operand
from ..._llvm.types import Plain

_ARITHMETIC = ("add", "sub", "and", "or", "xor", "mul", "udiv", "sdiv", "shl", "lshr", "ashr")
_MAX_STEPS = 200
"""Of arithmetic, that are searched for the pointer behind an integer."""


def recover_pointers(instructions: Sequence[Instruction]) -> None:
    """Change the instructions that give such pointers, so that they name the original.

    An `extractvalue` becomes a copy. An `inttoptr` gets two more operands: the pointer, and the
    integer that was made of it.
    """
    made = {each.result: each for each in instructions}
    for each in instructions:
        if each.opcode == "extractvalue" and (member := _member(each, made)):
            each.opcode, each.operands = "freeze", [member]
        elif each.opcode == "inttoptr":
            search = _Search(made)
            if origins := search.origins(each.operands[0]):
                pointers = {repr(search.maker(bits).operands[0].value) for bits in origins}
                if len(pointers) == 1:
                    each.operands += [search.maker(origins[0]).operands[0], origins[0]]


def _member(taken: Instruction, made: Mapping[str, Instruction]) -> Operand | None:
    whole, path = taken.operands[0], taken.indices
    for _ in made:
        source = made.get(str(whole.value))
        if not path or source is None or source.opcode not in ("insertvalue", "extractvalue"):
            break
        whole = source.operands[0]
        if source.opcode == "extractvalue":
            path = source.indices + path
        elif path[: len(source.indices)] == source.indices:
            whole, path = source.operands[1], path[len(source.indices) :]
        elif source.indices[: len(path)] == path:
            return None
    return whole if not path and whole.type is Plain.POINTER else None


class _Search:
    """Follows an integer back to the `ptrtoint` that it is an address near."""

    def __init__(self, made: Mapping[str, Instruction]) -> None:
        self._made, self._steps = made, 0
        self._open: set[Instruction] = set()

    def maker(self, operand: Operand) -> Instruction:
        value = operand.value
        if isinstance(value, Instruction):
            return value
        return self._made.get(str(value)) or Instruction("")

    def origins(self, operand: Operand) -> list[Operand] | None:
        """None if it is a mere number. The list is empty for a value that a loop brings back."""
        maker = self.maker(operand)
        self._steps += 1
        if maker.opcode == "ptrtoint":
            return [operand]
        if maker in self._open:
            return []
        if self._steps > _MAX_STEPS or maker.opcode not in ("phi", "select", *_ARITHMETIC):
            return None
        self._open.add(maker)
        operands = maker.operands[maker.opcode == "select" :]
        found = [self.origins(each) for each in operands]
        self._open.remove(maker)
        if maker.opcode in ("phi", "select"):
            joined = [bits for each in found for bits in each or ()]
            # A later use needs an origin that every path has passed.
            return None if None in found or len({repr(b.value) for b in joined}) > 1 else joined
        is_mask = any(isinstance(o.value, int) and 0 <= o.value < 2**32 for o in operands)
        is_distance = self.maker(operands[1]).opcode == "ptrtoint"
        if (maker.opcode == "and" and is_mask) or (maker.opcode == "sub" and is_distance):
            return None
        if maker.opcode not in ("add", "and", "or", "xor", "mul") or found[1] is None:
            return found[0]
        return found[1] if found[0] is None else found[0] + found[1]
