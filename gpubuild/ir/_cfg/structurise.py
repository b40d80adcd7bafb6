"""Turns a control-flow graph into a tree, without copying any statement.

The method is that of Ramsey's "Beyond Relooper": a block with several predecessors follows a
labelled `Block` in its dominator, and a jump to it is a `Break`. Two things are added. Code that
follows a loop is put after the `Loop`, where threads have reconverged, even if one branch inside
the loop dominates it. And a loop with several entries gets one header that dispatches to them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from gpubuild_runtime._format.datatypes import Scalar

from .. import _nodes as n
from .._builder import Builder
from .._constants import const
from .graph import BasicBlock, Branch, Iterate, Jump, redirect, reverse_postorder, successors
from .jumps import tidy_jumps
from .scopes import repair_scopes


def structurise(entry: BasicBlock, location: n.Location) -> n.Body:
    """The tree that does what the graph does. The graph is left as it was."""
    start = BasicBlock(entry.order, (), Jump(_copy(entry), location))
    loops: dict[BasicBlock, _Cycle] = {}
    _find_loops(start, reverse_postorder(start), loops, location)
    end = n.Label("end")
    body = _Layout(start, loops, end, location).tree(start)
    return repair_scopes(tidy_jumps((n.Block(end, body, location),)))


def _copy(entry: BasicBlock) -> BasicBlock:
    copies = {block: replace(block) for block in reverse_postorder(entry)}
    for block in copies.values():
        redirect(block, copies)
    return copies[entry]


@dataclass(eq=False)
class _Cycle:
    """A loop of the graph, with the span of its blocks in the source."""

    header: BasicBlock
    blocks: set[BasicBlock]
    first: Any
    last: Any
    label: n.Label = field(default_factory=n.Label)


def _components(blocks: list[BasicBlock]) -> Iterator[list[BasicBlock]]:
    """The strongly connected components of a subgraph, by Kosaraju's method."""
    inside = set(blocks)
    predecessors = defaultdict(list)
    for block in blocks:
        for target in successors(block):
            predecessors[target].append(block)
    ordered: list[BasicBlock] = []
    unseen = set(blocks)
    for block in blocks:
        if block in unseen:
            ordered += reversed(reverse_postorder(block, unseen))
    for root in reversed(ordered):
        if root in inside:
            inside.remove(root)
            component = [root]
            for block in component:
                found = [
                    source for source in dict.fromkeys(predecessors[block]) if source in inside
                ]
                inside.difference_update(found)
                component += found
            yield component


def _find_loops(
    outer: BasicBlock,
    region: list[BasicBlock],
    loops: dict[BasicBlock, _Cycle],
    location: n.Location,
) -> None:
    """Record the loops of a region whose header is `outer`, adding dispatch blocks to `region`."""
    sources = defaultdict(list)
    for block in region:
        for target in successors(block):
            sources[target].append(block)
    for component in list(_components([block for block in region if block is not outer])):
        header, members = component[0], set(component)
        is_cycle = len(component) > 1 or header in successors(header)
        if not is_cycle and not isinstance(header.terminator, Iterate):
            continue
        entries = [block for block in component if not members.issuperset(sources[block])]
        if len(entries) > 1:
            header = _dispatch(entries, sources, component, region, location)
        else:
            header = entries[0]
        known = len(component)
        _find_loops(header, component, loops, location)
        region += component[known:]
        orders = [block.order for block in component]
        loops[header] = _Cycle(header, set(component), min(orders), max(orders))


def _dispatch(
    entries: list[BasicBlock],
    sources: dict[BasicBlock, list[BasicBlock]],
    component: list[BasicBlock],
    region: list[BasicBlock],
    location: n.Location,
) -> BasicBlock:
    """Send every edge into `entries` through one new header, and give that header."""
    members, wanted = set(component), n.Variable(Scalar.I32, "entry")
    header, tests = entries[-1], []
    for number, entry in reversed(list(enumerate(entries[:-1]))):
        builder = Builder(location)
        chosen = builder.apply("eq", builder.read(wanted), number)
        header = BasicBlock(entry.order, builder.finish(), Branch(chosen, entry, header, location))
        tests.append(header)
    component += tests
    region += tests
    for number, entry in enumerate(entries):
        choose = n.Write(wanted, const(Scalar.I32, number), location)
        for source in sources[entry]:
            edge = BasicBlock(source.order, (choose,), Jump(header, location))
            redirect(source, {entry: edge})
            region.append(edge)
            if source in members:
                component.append(edge)
    return header


class _Layout:
    """Decides where in the tree each block of a reducible graph goes, and writes the tree."""

    def __init__(
        self,
        start: BasicBlock,
        loops: dict[BasicBlock, _Cycle],
        end: n.Label,
        location: n.Location,
    ) -> None:
        self._loops, self._end, self._location = loops, end, location
        blocks = reverse_postorder(start)
        self._rank = rank = {block: number for number, block in enumerate(blocks)}
        forward = defaultdict(list)
        for block in blocks:
            for target in successors(block):
                if rank[target] > rank[block]:
                    forward[target].append(block)

        # A block with no label is written in place of the only jump to it.
        self._labels: dict[BasicBlock, n.Label] = {}
        self._merges: dict[BasicBlock, list[BasicBlock]] = defaultdict(list)
        self._exits: dict[BasicBlock, list[BasicBlock]] = defaultdict(list)
        dominators = {start: start}
        around: dict[BasicBlock, list[_Cycle]] = {start: []}
        for block in blocks[1:]:
            dominator, *others = reversed(forward[block])  # So that no path is climbed twice.
            for other in others:
                while dominator is not other:
                    if rank[dominator] > rank[other]:
                        dominator = dominators[dominator]
                    else:
                        other = dominators[other]
            dominators[block] = dominator
            nest, left = list(around[dominator]), None
            while nest and not self._holds(nest[-1], block, [around[s] for s in forward[block]]):
                left = nest.pop()
            around[block] = [*nest, loops[block]] if block in loops else nest
            if left is not None or others:
                self._labels[block] = n.Label()
                (self._exits[left.header] if left else self._merges[dominator]).append(block)

        self._weight = dict.fromkeys(blocks, 1)
        for block in reversed(blocks[1:]):
            self._weight[dominators[block]] += self._weight[block]

    @staticmethod
    def _holds(loop: _Cycle, block: BasicBlock, source_nests: list[list[_Cycle]]) -> bool:
        head = loop.header.terminator
        if block in loop.blocks:
            return True
        if isinstance(head, Iterate) and block is head.done:
            return False
        return all(loop in nest for nest in source_nests) and loop.first < block.order < loop.last

    def tree(self, first: BasicBlock) -> n.Body:
        """A block and all that is placed under it. It never falls through."""
        body: list[n.Statement] = []
        block: BasicBlock | None = first
        while block is not None:
            if block in self._loops:
                code, followers, block = self._loop(block), self._exits[block], None
            else:
                followers = self._merges[block]
                code, block = self._code(block)
            if followers:
                body.append(self._enclose(self._then(code, block), followers))
                block = followers[-1]
            else:
                body += code
        return tuple(body)

    def _then(self, code: n.Body, block: BasicBlock | None) -> n.Body:
        return code if block is None else code + self.tree(block)

    def _enclose(self, code: n.Body, followers: list[BasicBlock]) -> n.Block:
        """Code that may jump to any follower, with all the followers but the last."""
        for follower in followers[:-1]:
            code = (n.Block(self._labels[follower], code, self._location), *self.tree(follower))
        return n.Block(self._labels[followers[-1]], code, self._location)

    def _loop(self, header: BasicBlock) -> n.Body:
        label, head, merges = self._loops[header].label, header.terminator, self._merges[header]
        body = self._then(*self._code(header))
        if merges:
            body = (self._enclose(body, merges), *self.tree(merges[-1]))
        if isinstance(head, Iterate):
            forall = n.Forall(
                label, head.indices, head.extents, body, head.location, head.independent
            )
            return (forall, *self._then(*self._jump(header, head.done, head.location)))
        location = head.location if head else self._location
        return (n.Loop(label, body, location, unroll=header.unroll),)

    def _jump(
        self, source: BasicBlock, target: BasicBlock, location: n.Location
    ) -> tuple[n.Body, BasicBlock | None]:
        """An edge, as a jump or as a block to write next."""
        if self._rank[target] <= self._rank[source]:
            return (n.Continue(self._loops[target].label, location),), None
        if target in self._labels:
            return (n.Break(self._labels[target], location),), None
        return (), target

    def _code(self, block: BasicBlock) -> tuple[n.Body, BasicBlock | None]:
        """A block's statements and terminator, and the block to write next."""
        if block.body and isinstance(block.body[-1], n.Break | n.Continue | n.Return):
            return block.body, None
        match block.terminator:
            case Jump(target, location) | Iterate(_, _, target, _, location):
                jump, following = self._jump(block, target, location)
                return block.body + jump, following
            case Branch(condition, yes, no, location):
                # The smaller arm goes inside the `If`, so that a run of guards does not nest.
                arms = [self._jump(block, target, location) for target in (yes, no)]
                sizes = [0 if target is None else self._weight[target] for _, target in arms]
                if sizes[0] <= sizes[1]:
                    branch, rest = n.If(condition, self._then(*arms[0]), (), location), arms[1]
                else:
                    branch, rest = n.If(condition, (), self._then(*arms[1]), location), arms[0]
                return (*block.body, branch, *rest[0]), rest[1]
            case _:
                return (*block.body, n.Break(self._end, self._location)), None
