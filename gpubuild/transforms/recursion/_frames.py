"""What each call must keep for its caller: the live values that the callee would overwrite."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis.dataflow import Holder, free_temps, upward_exposed, writes

from ._call_graph import Function, Region, Site


def _tested(block: ir.BasicBlock) -> tuple[ir.Value, ...]:
    """The values that a block's terminator uses."""
    match block.terminator:
        case ir.Branch(condition):
            return (condition,)
        case ir.Iterate(_, extents):
            return extents
    return ()


def _defined(block: ir.BasicBlock) -> list[Holder]:
    indices = block.terminator.indices if isinstance(block.terminator, ir.Iterate) else ()
    return [*ir.definitions(block.body), *indices]


class Frames:
    """A liveness analysis of one region, across its calls."""

    def __init__(self, region: Region, outside: Iterable[ir.BasicBlock]) -> None:
        self._region = region
        self._locals: dict[Function, dict[Holder, None]] = {}
        """What only a function, or one inside it, gives a value. They are in a stable order."""
        written = {block: writes(block.body) for block in (*region.members, *outside)}
        for function in region.entries:
            blocks = dict.fromkeys(region.lexical(function))
            shared = {v for block, own in written.items() if block not in blocks for v in own}
            made = (each for block in blocks for each in (*_defined(block), *written[block]))
            self._locals[function] = dict.fromkeys(each for each in made if each not in shared)
        self._live: dict[ir.BasicBlock, set[Holder]] = {}
        self._solve()

    def _solve(self) -> None:
        region, live, killed = self._region, self._live, {}
        for block in region.members:
            body, defined = block.body, set(_defined(block))
            live[block] = {*free_temps(body), *upward_exposed(body), *ir.allocations(body)}
            live[block] |= {v for v in _tested(block) if v not in defined}
            killed[block] = defined | {s.variable for s in body if isinstance(s, ir.Write)}
        callees = {site.sending: site.call.function for site in region.sites}
        is_changed = True
        while is_changed:
            is_changed = False
            for function, blocks in region.blocks.items():
                sites = (site for site in region.sites if site.call.function is function)
                at_exit = set[Holder]().union(*map(self._kept, sites))
                at_exit.difference_update(self._locals[function])
                for block in reversed(blocks):
                    after = set[Holder]().union(*(live[each] for each in ir.successors(block)))
                    if callee := callees.get(block):
                        after |= live[region.entries[callee]].difference(self._locals[callee])
                    if (
                        new := (after if block.terminator else at_exit)
                        - killed[block]
                        - live[block]
                    ):
                        live[block] |= new
                        is_changed = True

    def _kept(self, site: Site) -> set[Holder]:
        """What is needed after a call, apart from its results."""
        return self._live[site.receiving].difference(ir.variables(site.call.receive))

    def arrays(self, function: Function) -> list[ir.Allocation]:
        """A function's local arrays that may be in use at more than one level at once."""
        region = self._region
        calls = {site.sending for site in region.sites}
        early = set(region.lexical(function)).difference(region.blocks[function])
        for block in region.blocks[function] if function.allocations else ():
            if not calls.isdisjoint(ir.reverse_postorder(block)):
                early.add(block)
        body = tuple(s for block in region.members if block in early for s in block.body)
        held = set[Holder]().union(*map(self._kept, region.sites))
        held.update(
            v for s in ir.walk(body) if not isinstance(s, ir.Access) for v in ir.operands(s)
        )
        return [a for a in ir.allocations(body) if a in function.allocations and a in held]

    def choose_saved(self) -> list[ir.Variable]:
        """Set what each site saves, and give all of that. Temps are moved into variables for it."""
        variables: dict[ir.Value, ir.Variable] = {}
        for site in self._region.sites[1:]:
            kept = self._kept(site)
            for each in filter(kept.__contains__, self._locals[site.call.function]):
                if isinstance(each, ir.Temp):
                    each = variables.setdefault(each, ir.Variable(each.type, each.name))
                assert isinstance(each, ir.Variable)
                site.saved.append(each)
        for block in self._region.members if variables else ():
            _demote(block, variables)
        return [variable for site in self._region.sites for variable in site.saved]


def _demote(block: ir.BasicBlock, variables: Mapping[ir.Value, ir.Variable]) -> None:
    """Write some temps to variables where they are defined, and read those where they are used."""

    def change(statement: ir.Statement) -> Iterator[ir.Statement]:
        builder = ir.Builder(statement.location)
        builder.emit(ir.map_operands(statement, lambda value: present(builder, value)))
        if (temp := ir.result(statement)) and temp in variables:
            builder.write(variables[temp], temp)
        yield from builder.finish()

    def present(builder: ir.Builder, value: ir.Value) -> ir.Value:
        return builder.read(variables[value]) if value in variables else value

    block.body = ir.rewrite(block.body, change)
    if isinstance(last := block.terminator, ir.Branch):
        condition = present(end := ir.Builder(last.location), last.condition)
        block.body, block.terminator = block.body + end.finish(), replace(last, condition=condition)
