"""Turns a method's calls of itself into jumps, where all that follows is to return their result."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .code import Block, Code, Instruction, find_live_locals

TAIL = "tail"
"""The suffix of the `starg` instructions that stand for such a call."""
_StackEffect = Callable[[Instruction], tuple[int, int]]


def _only_returns(block: Block, position: int) -> bool:
    """Whether the code from a place on returns what is on the stack. Debug code takes detours."""
    held, seen = None, set[Block]()
    while block not in seen:
        seen.add(block)
        for _, name, _, slot in block.instructions[position:]:
            if name == "stloc" and held is None:
                held = slot
            elif name == "ldloc" and held == slot:
                held = None
            elif name not in ("nop", "br"):
                return name == "ret" and held is None
        block, position = block.successors[0], 0
    return False


def _lends_local(before: Sequence[Instruction], effect: _StackEffect, count: int) -> bool:
    """Whether some code leaves the address of a local among a call's arguments."""
    stack: list[bool] = []
    for instruction in before:
        if instruction.name != "ldflda":
            pops, pushes = effect(instruction)
            stack[max(len(stack) - pops, 0) :] = [instruction.name in ("ldloca", "ldarga")] * pushes
    return any(stack[::-1][:count])


def with_loops(
    code: Code, is_itself: Callable[[int], bool], argument_count: int, effect: _StackEffect
) -> Code:
    """The code, changed in place. `is_itself` is given the token of a method that it calls."""
    calls = [
        (block, position)
        for block in code.blocks
        for position, (_, name, _, token) in enumerate(block.instructions)
        if name == "call" and _only_returns(block, position + 1) and is_itself(token)
        if not _lends_local(block.instructions[:position], effect, argument_count)
    ]
    before = [(block, block.instructions, block.successors) for block, _ in calls]
    for block, position in calls:
        offset = block.instructions[position].offset
        stores = [Instruction(offset, "starg", TAIL, k) for k in reversed(range(argument_count))]
        jump = Instruction(offset, "br", "", 0)
        block.instructions = [*block.instructions[:position], *stores, jump]
        block.successors = [code.blocks[0]]
    looped = Code(code.blocks, code.locals, code.protected)
    if calls and looped.blocks[0] in looped.endless:  # It is left to be refused, and not to hang.
        for block, instructions, successors in before:
            block.instructions, block.successors = instructions, successors
        return code
    if calls:
        find_live_locals(code.blocks)
    return looped
