"""Splits each shared loop among several blocks, where the iterations alone are too few.

Blocks cannot wait for each other, so each loop with reductions ends a stage. A stage runs the body
from its start, takes the totals of earlier loops from the scratch buffer, runs its part of one
loop, and stores its partial result there. A scan takes two: one for the parts' totals, and one that
runs each part from the totals before it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from gpubuild import ir
from gpubuild.analysis.alias import changes

from ... import words
from ...reductions.kinds import State
from ..arithmetic import divide_up
from ..strategy import Site
from .groups import Group
from .shared_loops import SharedLoop
from .sweeps import Layout, OrderedSweep, Part, Sweep
from .worksharing import Worksharing


def can_split(work: Worksharing) -> bool:
    """Whether every stage can repeat the code before its loop, and get the same values."""
    body, memory, last = work.nest.body, work.memory, work.loops[-1]
    labels = {loop.counted.loop.label for loop in work.loops}
    others = (s for s in ir.walk(body) if isinstance(s, ir.Loop) and s.label not in labels)
    if any(isinstance(s, ir.Loop) and s.label in labels for o in others for s in ir.walk(o.body)):
        return False
    inside = [access for loop in work.loops for access in ir.accesses(loop.nest.body)]
    order = {id(statement): k for k, statement in enumerate(ir.walk(body))}
    ends_alone = bool(last.reductions)

    def conflict(a: ir.Access, b: ir.Access) -> bool:
        return not (isinstance(a, ir.Load) and isinstance(b, ir.Load)) and memory.may_alias(a, b)

    # The last stage makes all the other writes. If it is one group's, they can stay in order.
    early = [
        change
        for change in changes(tuple(work.outside))
        if not ends_alone or order[id(change)] < order[id(last.counted.loop)]
    ]
    return (
        (ends_alone or not work.kept)
        and not any(map(work.is_guarded, work.loops))
        and work.kept.isdisjoint(v for loop in work.loops for v in ir.variables(loop.nest.body))
        and not any(conflict(a, b) for a in work.outside for b in inside)
        and not any(conflict(a, b) for a in early for b in work.outside if isinstance(b, ir.Load))
    )


@dataclass(frozen=True)
class Phase:
    """One stage: the loop that it runs, or None for the code after the last."""

    splitting: Splitting
    loop: SharedLoop | None
    resumes: bool = False
    """Whether it is the second stage of a scan."""

    @property
    def is_last(self) -> bool:
        return self.loop is None or (
            self.loop is self.splitting.work.loops[-1] and not self.loop.reductions
        )

    @property
    def parts(self) -> ir.Value:
        """The blocks along y."""
        return self.splitting.parts if self.loop else ir.const(ir.I32, 1)

    def emit(
        self, group: Group, layout: Layout, iteration: ir.Value, number: ir.Value | None = None
    ) -> None:
        """Write the stage for one part of an iteration: by default, that of the block along y."""
        b, splitting = group.builder, self.splitting
        loops = splitting.work.loops
        own = loops.index(self.loop) if self.loop else len(loops)
        part = Part(number or b.apply("block_idx.y"), self.parts)

        def share(loop: SharedLoop) -> None:
            position = loops.index(loop)
            if position < own:
                splitting.gather(loop, group, iteration)
                return
            if position == own and self.resumes:
                ordered = OrderedSweep(loop, group, layout, splitting.work.memory, part)
                earlier = splitting.join(loop, group, iteration, part.number)
                loop.states.write(b, ordered.state, earlier)
                with b.when(b.apply("and", ordered.scan(), group.is_leader)):
                    for at, variable in splitting.results(b, loop, iteration):
                        words.store(b, splitting.scratch, at, b.read(variable))
            elif position == own and (state := self._total(loop, group, layout, part)):
                with b.when(group.is_leader):
                    places = splitting.places(b, loop, iteration, part.number)
                    for at, value in zip(places, state, strict=True):
                        words.store(b, splitting.scratch, at, value)
            if not self.is_last:
                b.return_()

        is_first = b.apply("and", group.is_leader, b.apply("eq", part.number, 0))
        splitting.work.emit(group, share, is_first if self.is_last else ir.FALSE)

    def _total(self, loop: SharedLoop, group: Group, layout: Layout, part: Part) -> State:
        work = self.splitting.work
        if loop.scan:
            return OrderedSweep(loop, group, layout, work.memory, part).total()
        sweep = Sweep(loop, group, layout, work.memory)
        sweep.emit(part, backwards=work.loops.index(loop) % 2 == 1)
        return group.reduce(loop.states, sweep.state) if loop.reductions else ()


class Splitting:
    """The host must keep `iterations * parts` within `capacity`."""

    def __init__(
        self, work: Worksharing, site: Site, iterations: ir.Value, parts: ir.Value, capacity: int
    ) -> None:
        self.work, self.scratch, self.parts = work, site.scratch, parts
        self._iterations, self._starts = iterations, dict[SharedLoop, int]()
        self._results: dict[SharedLoop, int] = {}
        end = site.partials.size // 4
        for loop in work.loops:
            self._starts[loop] = end
            self._results[loop] = end = end + capacity * sum(map(words.count, loop.states.types))
            if loop.uses_running_values:  # Each iteration has at least two parts.
                end += capacity // 2 * sum(words.count(ir.scalar_type(v)) for v in loop.results)
        site.scratch_bytes = max(site.scratch_bytes, 4 * end)

    def phases(self) -> Iterator[Phase]:
        for loop in self.work.loops:
            yield Phase(self, loop)
            if loop.uses_running_values:
                yield Phase(self, loop, resumes=True)
        if self.work.loops[-1].reductions:
            yield Phase(self, None)

    def places(
        self, b: ir.Builder, loop: SharedLoop, iteration: ir.Value, part: ir.Value
    ) -> list[ir.Value]:
        """Where the values of one partial result lie in the scratch buffer."""
        number = b.apply("flat_index", part, self._iterations, iteration)
        start = self._starts[loop]
        return [b.apply("add_nowrap", at, start) for at in loop.states.places(b, number)]

    def results(
        self, b: ir.Builder, loop: SharedLoop, iteration: ir.Value
    ) -> Iterator[tuple[ir.Value, ir.Variable]]:
        """Where the values lie that a scan's last iteration leaves."""
        sizes = [words.count(ir.scalar_type(variable)) for variable in loop.results]
        for k, variable in enumerate(loop.results):
            own = b.apply("mul_nowrap", iteration, sum(sizes))
            yield b.apply("add_nowrap", own, self._results[loop] + sum(sizes[:k])), variable

    def gather(self, loop: SharedLoop, group: Group, iteration: ir.Value) -> None:
        """Stand in for a loop that an earlier stage has run."""
        b = group.builder
        if loop.uses_running_values:
            with b.when(b.apply("gt", loop.extent, 0)):
                for at, variable in self.results(b, loop, iteration):
                    b.write(variable, words.load(b, self.scratch, at, ir.scalar_type(variable)))
        elif loop.reductions:
            loop.states.deliver(b, self.join(loop, group, iteration, self.parts))

    def join(self, loop: SharedLoop, group: Group, iteration: ir.Value, count: ir.Value) -> State:
        """In every thread, the join of the first parts' results; for a scan, in their order."""
        b, states = group.builder, loop.states
        own, each = states.fresh(b), divide_up(b, count, group.size)
        with b.count(each, "pass") as step:
            place = (group.rank, each, step) if loop.scan else (step, group.size, group.rank)
            part = b.apply("flat_index", *place)
            with b.when(b.apply("lt", part, count)):
                pairs = zip(self.places(b, loop, iteration, part), states.types, strict=True)
                states.absorb(b, own, [words.load(b, self.scratch, *pair) for pair in pairs])
        return group.scan(states, own)[1] if loop.scan else group.reduce(states, own)
