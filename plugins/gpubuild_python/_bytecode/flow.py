"""Arranges a function's instructions as blocks and loops that are the same on every Python.

CPython copies code: the test of a `while`, and a function's last statement into each arm of an
`if`. A copied barrier would be two barriers, so copies are merged first.
"""

from __future__ import annotations

import bisect
import itertools
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import NamedTuple, TypeAlias

from .instructions import Instruction, decode


class LoopLines(NamedTuple):
    """The lines of a loop in the source: its first, the first of its body, and its last."""

    first: int
    body: int
    last: int


@dataclass(eq=False)
class Block:
    """Instructions that run one after another."""

    instructions: list[Instruction]
    successors: tuple[Block, ...] = ()
    live: frozenset[str] = frozenset()
    """The locals whose values on entry may be read."""
    failure: Block | None = None
    """If this is a `raise`, or is where an `assert` fails, the block that makes its message."""
    is_tested: bool = False
    """For such a block: whether the `assert` has a condition, unlike `assert False`."""

    @property
    def line(self) -> int:
        return _line(self.instructions[0])


@dataclass(eq=False)
class Loop:
    """A loop's header, and the rest of it in an order where only jumps to the header go back."""

    header: Block
    body: list[Region] = field(default_factory=list)
    assigned: frozenset[str] = frozenset()
    collects: bool = False
    """Whether it is one of a list comprehension's."""


Region: TypeAlias = Block | Loop

# Versions disagree on these operations' columns. Merging two that are not copies does no harm.
_KNOWN_BY_LINE = {"load", "store", "const", "pop", "copy", "swap", "branch", "nop", "return"}


def analyse(code: CodeType, loops: Sequence[LoopLines]) -> list[Region]:
    """A function's regions, the entry first and each after all that jump forward to it."""
    instructions = decode(code)
    entry = _bypass_jumps(instructions)
    entry = _merge_copies(entry)
    blocks = _form_blocks(entry, loops)
    if blocks[0].successors:
        _find_live_locals(blocks)
    _find_failures(blocks)
    return _nest(blocks, loops)


def _line(instruction: Instruction) -> int:
    return sys.maxsize if instruction.operation == "end" else instruction.span.line


def _bypass_jumps(instructions: list[Instruction]) -> Instruction:
    """Link instructions past jumps and no-ops, and give the entry."""
    # `while True:` is a no-op, which its loop jumps back to just after. Without it, that loop
    # would share a header with a `while` that comes first in its body.
    headers = set()
    for jump in instructions:
        if jump.operation == "jump" and (target := jump.successors[0]).index <= jump.index:
            before = instructions[target.index - 1]
            if before.operation == "nop" and before.span.line == jump.span.line:
                target = before
            jump.successors = (target,)
            headers.add(target)

    def past(instruction: Instruction) -> Instruction:
        seen = set()
        while instruction not in seen and (
            instruction.operation == "jump"
            or (instruction.operation == "nop" and instruction not in headers)
        ):
            seen.add(instruction)
            instruction = instruction.successors[0]
        return instruction

    for instruction in instructions:
        instruction.successors = tuple(map(past, instruction.successors))
    return past(instructions[0])


def _reachable(entry: Instruction) -> list[Instruction]:
    seen, pending = {entry}, [entry]
    while pending:
        for successor in pending.pop().successors:
            if successor not in seen:
                seen.add(successor)
                pending.append(successor)
    return sorted(seen, key=lambda instruction: instruction.index)


def _identity(instruction: Instruction) -> Hashable:
    operation, argument = instruction.operation, instruction.argument
    if operation == "end":
        return operation
    place = instruction.span.line if operation in _KNOWN_BY_LINE else instruction.span
    return operation, repr(argument) if operation == "const" else argument, instruction.pops, place


def _merge_copies(entry: Instruction) -> Instruction:
    """Make one of all instructions that come from one place and are followed by the same code.

    This is the minimising of an automaton, so it cannot change what the function computes.
    """
    instructions = _reachable(entry)
    first: dict[Instruction, Instruction] = {}

    def split(
        group: list[Instruction], key: Callable[[Instruction], Hashable]
    ) -> list[list[Instruction]]:
        parts = defaultdict(list)
        for instruction in group:
            parts[key(instruction)].append(instruction)
        first.update((member, part[0]) for part in parts.values() for member in part)
        return list(parts.values())

    groups, changed = split(instructions, _identity)[::-1], True
    while changed:
        groups = [group for group in groups if len(group) > 1]
        count = len(groups)
        groups = [
            part
            for group in groups
            for part in split(group, lambda one: tuple(first[s] for s in one.successors))
        ]
        changed = len(groups) > count
    if groups:
        for instruction in instructions:
            instruction.successors = tuple(first[s] for s in instruction.successors)
    return first[entry]


def _leaves_a_loop(line: int, following: int, ends: list[int]) -> bool:
    return line < following and bisect.bisect_left(ends, line) < bisect.bisect_left(ends, following)


def _form_blocks(entry: Instruction, loops: Sequence[LoopLines]) -> list[Block]:
    """The blocks, in reverse postorder."""
    leaders, entered = {entry}, {entry}
    ends = sorted(loop.last for loop in loops)
    for instruction in _reachable(entry):
        for successor in instruction.successors:
            if (
                successor in entered
                or len(instruction.successors) > 1
                or successor.operation in ("next", "assertion")
                or (ends and _leaves_a_loop(_line(instruction), _line(successor), ends))
            ):
                leaders.add(successor)
            entered.add(successor)
    blocks = {leader: Block([leader]) for leader in leaders}
    for block in blocks.values():
        while len(after := block.instructions[-1].successors) == 1 and after[0] not in leaders:
            block.instructions.append(after[0])
        block.successors = tuple(blocks[successor] for successor in after)

    def later_first(block: Block) -> Iterator[Block]:
        return iter(sorted(block.successors, key=lambda b: (-b.line, -b.instructions[0].index)))

    postorder: list[Block] = []
    seen, path = {blocks[entry]}, [(blocks[entry], later_first(blocks[entry]))]
    while path:
        if successor_block := next((b for b in path[-1][1] if b not in seen), None):
            seen.add(successor_block)
            path.append((successor_block, later_first(successor_block)))
        else:
            postorder.append(path.pop()[0])
    return postorder[::-1]


def _stores(block: Block) -> set[str]:
    return {one.argument for one in block.instructions if one.operation == "store"}


def _find_live_locals(blocks: list[Block]) -> None:
    stores = {block: _stores(block) for block in blocks}
    for block in blocks:
        read: set[str] = set()
        for instruction in reversed(block.instructions):
            if instruction.operation in ("load", "save"):
                read.add(instruction.argument)
            elif instruction.operation == "store":
                read.discard(instruction.argument)
        block.live = frozenset(read)
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            live = block.live.union(*(after.live - stores[block] for after in block.successors))
            changed |= len(live) > len(block.live)
            block.live = live


def _find_failures(blocks: list[Block]) -> None:
    for block in reversed(blocks):
        if (first := block.instructions[0]).operation == "assertion":
            block.failure = block
            # Its span is the statement or the condition, but in 3.11 may be just one comparison.
            block.is_tested = any(
                one.index < first.index
                and one.operation != "nop"
                and one.span.is_within(first.span)
                for other in blocks
                for one in other.instructions
            )
        elif (last := block.instructions[-1]).operation == "raise" and last.pops == 1:
            if all(one.span.is_within(last.span) for one in block.instructions):
                block.failure = block
        elif len(block.successors) == 1 and all(i.operation == "pop" for i in block.instructions):
            block.failure = block.successors[0].failure  # A chained comparison tidies the stack.


def _collects(body: Sequence[Block]) -> bool:
    """Whether a loop adds to a list that was started before it."""
    depth = 0
    for one in sorted((i for b in body for i in b.instructions), key=lambda i: i.index):
        depth += one.operation == "list" and one.pops == 0 and _starts_comprehension(one)
        depth -= one.operation == "collect"
    return depth < 0


def _starts_comprehension(start: Instruction) -> bool:
    following = start.successors[0]
    return following.operation == "swap" and following.successors[0].operation in (
        "next",
        "iterate",
    )


def _nest(blocks: list[Block], loops: Sequence[LoopLines]) -> list[Region]:
    rank = {block: number for number, block in enumerate(blocks)}
    sources: dict[Block, list[Block]] = defaultdict(list)
    for block in blocks:
        for successor in block.successors:
            sources[successor].append(block)

    headed = {
        line: loop for loop in loops for line in range(loop.first, max(loop.body, loop.first + 1))
    }
    # The least line from each block on, which tells when a loop can have no more of them.
    least = [*itertools.accumulate((block.line for block in reversed(blocks)), min)][::-1]

    def members(header: Block) -> set[Block]:
        """The rest of the loop that a block heads, with code that runs only to leave it."""
        inside = {header}
        pending = [source for source in sources[header] if rank[source] >= rank[header]]
        while pending:
            if (block := pending.pop()) not in inside:
                inside.add(block)
                pending += sources[block]
        if own := headed.get(header.line):
            for block in blocks[rank[header] : bisect.bisect_right(least, own.last)]:
                forward = (source for source in sources[block] if rank[source] < rank[block])
                if own.first <= block.line <= own.last and inside.issuperset(forward):
                    inside.add(block)
        return inside - {header}

    def arrange(sequence: list[Block]) -> list[Region]:
        regions: list[Region] = []
        taken: set[Block] = set()
        here = set(sequence)
        for block in sequence:
            if block in taken:
                continue
            if block.instructions[0].operation == "next" or any(
                rank[source] >= rank[block] for source in sources[block]
            ):
                inside = members(block)
                taken |= inside
                body = sorted(inside & here, key=rank.__getitem__)
                assigned = frozenset().union(*map(_stores, (block, *body)))
                regions.append(Loop(block, arrange(body), assigned, _collects(body)))
            else:
                regions.append(block)
        return regions

    return arrange(blocks)
