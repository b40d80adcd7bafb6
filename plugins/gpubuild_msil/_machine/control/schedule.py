"""The order in which a method's blocks are interpreted: each after those that lead to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..._metadata.code import Block


@dataclass(frozen=True)
class Cycle:
    """Blocks that all lead to each other. Without the jumps to its head, the rest is in order."""

    head: Block
    rest: tuple[Block | Cycle, ...]
    stored: tuple[int, ...]
    """The locals that it assigns."""


def schedule(entry: Block) -> tuple[Block | Cycle, ...]:
    """The blocks that can be reached, with loops nested."""
    return _arrange(_reverse_postorder(entry))


def _reverse_postorder(entry: Block) -> list[Block]:
    def later_first(block: Block) -> list[Block]:
        return sorted(block.successors, key=lambda successor: successor.offset)

    order, seen, pending = [], {entry}, [(entry, later_first(entry))]
    while pending:
        successors = pending[-1][1]
        if not successors:
            order.append(pending.pop()[0])
        elif (successor := successors.pop()) not in seen:
            seen.add(successor)
            pending.append((successor, later_first(successor)))
    return order[::-1]


def _arrange(blocks: Sequence[Block]) -> tuple[Block | Cycle, ...]:
    """Kosaraju's algorithm, which gives the components of blocks in reverse postorder in order."""
    predecessors: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for successor in block.successors:
            predecessors.get(successor, []).append(block)
    arranged: list[Block | Cycle] = []
    taken: set[Block] = set()
    rank = {block: number for number, block in enumerate(blocks)}
    for head in blocks:
        if head in taken:
            continue
        members, pending = {head}, [head]
        while pending:
            found = {b for b in predecessors[pending.pop()] if b not in taken} - members
            members |= found
            pending.extend(found)
        taken |= members
        if len(members) == 1 and head not in head.successors:
            arranged.append(head)
            continue
        rest = sorted(members - {head}, key=rank.__getitem__)
        stored = {i.operand for b in members for i in b.instructions if i.name == "stloc"}
        arranged.append(Cycle(head, _arrange(rest), tuple(sorted(stored))))
    return tuple(arranged)
