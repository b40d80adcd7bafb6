"""Control-flow graphs, which bytecode frontends make and `structurise` turns into trees."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from .. import _nodes as n


@dataclass(eq=False)
class BasicBlock:
    """A node of a graph.

    Its body may hold whole trees, such as an inlined call, and jumps to labels outside the graph.
    It may use the temps of any block that dominates it.
    """

    order: Any
    """Its place in the source, comparable with that of the others: an offset, or (line, column).

    This decides what a graph cannot show. Code that leaves a loop, such as the `x` of
    `if c: x; break`, stays inside the loop if it comes before another block of that loop. Otherwise
    it goes after the loop, where the threads have reconverged.
    """
    body: n.Body = ()
    terminator: Terminator | None = None
    """None leaves the graph: control goes on after the structurised body."""
    unroll: n.Unroll = None
    """The hint for the loop that it heads."""


@dataclass(frozen=True)
class Jump:
    """Go to one block."""

    target: BasicBlock
    location: n.Location


@dataclass(frozen=True)
class Branch:
    """Go to one of two blocks."""

    condition: n.Value
    if_true: BasicBlock
    if_false: BasicBlock
    location: n.Location


@dataclass(frozen=True)
class Iterate:
    """Make this block, whose body must be empty, the head of a `Forall`.

    Each iteration starts at `body`, and ends with a jump back to this block.
    """

    indices: tuple[n.Temp, ...]
    extents: tuple[n.Value, ...]
    body: BasicBlock
    done: BasicBlock
    location: n.Location
    independent: bool = False


Terminator: TypeAlias = Jump | Branch | Iterate


def successors(block: BasicBlock) -> tuple[BasicBlock, ...]:
    """The blocks that can come next, once for each edge."""
    match block.terminator:
        case Jump(target):
            return (target,)
        case Branch(_, if_true, if_false):
            return if_true, if_false
        case Iterate(_, _, body, done):
            return body, done
        case _:
            return ()


def redirect(block: BasicBlock, to: dict[BasicBlock, BasicBlock]) -> None:
    """Make a block's edges to some blocks lead to others."""
    match last := block.terminator:
        case Jump(target):
            block.terminator = replace(last, target=to.get(target, target))
        case Branch(_, yes, no):
            block.terminator = replace(last, if_true=to.get(yes, yes), if_false=to.get(no, no))
        case Iterate(_, _, body, done):
            block.terminator = replace(last, body=to.get(body, body), done=to.get(done, done))


def reverse_postorder(entry: BasicBlock, unseen: set[BasicBlock] | None = None) -> list[BasicBlock]:
    """The blocks that `entry` reaches, each before its successors except along a loop's back edge.

    With `unseen`, the search keeps to those blocks, and removes the ones that it finds.
    """
    seen, order = {entry}, []
    path = [(entry, list(successors(entry)))]
    while path:
        pending = path[-1][1]
        if not pending:
            order.append(path.pop()[0])
        elif (target := pending.pop()) not in seen and (unseen is None or target in unseen):
            seen.add(target)
            path.append((target, list(successors(target))))
    if unseen is not None:
        unseen -= seen
    return order[::-1]
