"""Lowers recursion to a loop over an explicit stack, which is a local array of a stated depth.

    f(n):                               level = 0; push(outside)
        if n < 2: return n              start:  if n < 2: result = n; goto pop
        return f(n - 1) + n     into            check level < depth; push(after, n)
                                                n = n - 1; goto start
                                        after:  restore n; result = result + n
                                        pop:    level -= 1; goto what was pushed

It works on a frontend's control-flow graph, before `ir.structurise`, so no other pass and no
backend sees a call. The frontend writes a recursive function's blocks once, where it would have
inlined its first call, and marks that call and each recursive one with `Calls.add`. The function's
blocks may use any value that is visible at its first call. Those that have no terminator return.

The depth is checked whatever the kernel's `checked` says, since the stack is memory.
"""

from __future__ import annotations

from gpubuild import ir
from gpubuild.analysis.dataflow import upward_exposed, writes
from gpubuild_runtime._language.names import DEFAULT_RECURSION_DEPTH as DEFAULT_DEPTH
from gpubuild_runtime._language.names import MAX_RECURSION_DEPTH as MAX_DEPTH

from ._call_graph import Call, Calls, Function, Refused, Region, split_regions
from ._foralls import separate_foralls
from ._frames import Frames
from ._pointers import Pointers
from ._stacks import LARGEST_STACK, Stack, is_stack

__all__ = [
    "DEFAULT_DEPTH",
    "LARGEST_STACK",
    "MAX_DEPTH",
    "Call",
    "Calls",
    "Function",
    "Refused",
    "is_stack",
    "lower_recursion",
]

_COLLECTIVES = {ir.Effect.BARRIER: "a barrier", ir.Effect.WARP: "a warp operation"}


def lower_recursion(entry: ir.BasicBlock, calls: Calls, depth: int, option: str) -> None:
    """Change a graph, in place, into one without calls. Raises `Refused`.

    A thread may be in `depth` calls of each function at once. `option` is how an author sets that.
    """
    regions = split_regions(entry, calls) if calls else []
    if not regions:
        return
    for region in regions:
        _refuse_collectives(region)
        separate_foralls(region)
    stacks: dict[Function, Stack] = {}
    saved: list[ir.Variable] = []
    for region in regions:
        frames = Frames(region, [b for b in _blocks(entry, regions) if b not in region.members])
        for function in region.entries:
            sites = [site for site in region.sites if site.call.function is function]
            stack = stacks[function] = Stack(sites, depth, option)
            stack.give_each_level(frames.arrays(function), region.lexical(function))
        saved += frames.choose_saved()
    pointers = Pointers(_blocks(entry, regions))
    pointers.track(saved)
    for region in regions:
        for function, start in region.entries.items():
            stacks[function].link(start, region.blocks[function], pointers)
        _inline(region, entry, regions)


def _blocks(entry: ir.BasicBlock, regions: list[Region]) -> list[ir.BasicBlock]:
    return [*ir.reverse_postorder(entry), *(b for region in regions for b in region.members)]


def _refuse_collectives(region: Region) -> None:
    for function, blocks in region.blocks.items():
        for statement in (s for block in blocks for s in ir.walk(block.body)):
            effect = isinstance(statement, ir.Apply) and ir.OPERATIONS[statement.operation].effect
            if effect and effect in _COLLECTIVES:
                raise Refused(
                    f"{_COLLECTIVES[effect]} cannot be inside the recursive function "
                    f"`{function.name}`, where threads may be in different calls",
                    "Move it out of the recursion, or write the recursion as a loop.",
                    statement.location,
                )


def _inline(region: Region, entry: ir.BasicBlock, regions: list[Region]) -> None:
    """Put a linked region, as one tree, in the place of its outermost call."""
    site = region.sites[0]
    builder, tree = ir.Builder(site.location), ir.structurise(site.sending, site.location)
    others = [block for block in _blocks(entry, regions) if block not in region.members]
    pointers = Pointers([ir.BasicBlock(0, tree), *others])
    shared = {variable for block in others for variable in writes(block.body)}
    for function in region.entries:
        builder.write(function.level, 0)
    # No analysis can tell that a call's results are set before it returns, and they would seem to
    # pass from one iteration of a `Forall` to the next.
    for variable in upward_exposed(builder.finish() + tree):
        if variable in shared:
            continue
        if isinstance(variable.type, ir.Scalar):
            builder.write(variable, 0)
        else:
            pointers.initialise(builder, variable)
    region.host.body += builder.finish() + tree
