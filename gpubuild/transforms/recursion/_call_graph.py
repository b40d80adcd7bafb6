"""The calls that a frontend marks in its graph, and the functions' blocks that they lead to."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from gpubuild import ir


class Refused(Exception):
    """Recursion that cannot be lowered, for the frontend to report."""

    def __init__(self, message: str, remedy: str, location: ir.Location) -> None:
        super().__init__(message)
        self.message, self.remedy, self.location = message, remedy, location


@dataclass(eq=False)
class Function:
    """A recursive function, as it was translated for one first call."""

    name: str
    allocations: set[ir.Allocation] = field(default_factory=set)
    """The local arrays that it makes, of which each call has its own. None may be returned."""
    level: ir.Variable = field(default_factory=lambda: ir.Variable(ir.I32, "level"))
    """How many of its calls are under way, which its blocks may read."""


@dataclass(frozen=True)
class Call:
    """Arguments and results pass through variables, which whoever takes them reads at once."""

    function: Function
    send: ir.Body
    """Writes the arguments."""
    receive: ir.Body
    """Reads the results."""


class Calls(dict[ir.Value, Call]):
    """The calls in one graph."""

    def add(self, call: Call) -> ir.Temp:
        """The condition of the `Branch` that stands for a call.

        Its first target is the function's entry, and its second is where the caller goes on.
        """
        self[condition := ir.Temp(ir.BOOL)] = call
        return condition


@dataclass(eq=False)
class Site:
    """A call, with a block for each of its two halves."""

    call: Call
    sending: ir.BasicBlock
    receiving: ir.BasicBlock
    location: ir.Location
    saved: list[ir.Variable] = field(default_factory=list)
    """What the caller needs afterwards, and the callee would overwrite."""


@dataclass(eq=False)
class Region:
    """A function that the kernel itself calls, with those that were translated inside it."""

    host: ir.BasicBlock
    """The kernel's block that ends in the call."""
    sites: list[Site]
    """The kernel's call is the first."""
    entries: dict[Function, ir.BasicBlock] = field(default_factory=dict)
    blocks: dict[Function, list[ir.BasicBlock]] = field(default_factory=dict)
    """Each function's own. Until they are linked, a call goes straight to its second half."""
    parents: dict[Function, Function] = field(default_factory=dict)
    """The function that has the first call of each."""
    members: dict[ir.BasicBlock, None] = field(default_factory=dict)
    """Every block, as an ordered set."""

    def lexical(self, function: Function) -> list[ir.BasicBlock]:
        """A function's blocks, with those of the functions inside it."""
        inner = (child for child, parent in self.parents.items() if parent is function)
        return self.blocks[function] + [block for child in inner for block in self.lexical(child)]

    def collect(self, function: Function) -> None:
        """Find a function's blocks, after they have changed."""
        self.blocks[function] = ir.reverse_postorder(self.entries[function])
        self.members |= dict.fromkeys(self.blocks[function])


def _split_calls(
    start: ir.BasicBlock, calls: Calls
) -> Iterator[tuple[ir.BasicBlock, Site, ir.BasicBlock]]:
    """Step over each call that one function makes. Give its block, its site and its callee."""
    blocks, seen = [start], {start}
    for block in blocks:
        targets, last = ir.successors(block), block.terminator
        if isinstance(last, ir.Branch) and (call := calls.get(last.condition)):
            targets, at = (last.if_false,), last.location
            receiving = ir.BasicBlock(block.order, call.receive, ir.Jump(last.if_false, at))
            sending = ir.BasicBlock(block.order, call.send, ir.Jump(receiving, at))
            block.terminator = ir.Jump(sending, at)
            yield block, Site(call, sending, receiving, at), last.if_true
        blocks += (target for target in dict.fromkeys(targets) if target not in seen)
        seen.update(targets)


def split_regions(entry: ir.BasicBlock, calls: Calls) -> list[Region]:
    """Take the recursive functions out of a kernel's graph."""
    regions = []
    for host, first, start in _split_calls(entry, calls):
        after, first.receiving.terminator = first.receiving.terminator, None
        host.terminator = after
        region = Region(host, [first], {first.call.function: start})
        region.members |= dict.fromkeys((first.sending, first.receiving))
        functions = [first.call.function]
        for function in functions:
            for _, site, callee in _split_calls(region.entries[function], calls):
                region.sites.append(site)
                if (called := site.call.function) not in region.entries:
                    region.entries[called], region.parents[called] = callee, function
                    functions.append(called)
            region.collect(function)
        regions.append(region)
    return regions
