"""Branches, merges and loops, with what each cell holds on the present path."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

from gpubuild import ir
from gpubuild.transforms import recursion

from ..emitter import Emitter, Node
from ..values import (
    NULL,
    Alternatives,
    Cell,
    CellRef,
    Compound,
    Held,
    MemoryRef,
    Null,
    Opaque,
    Site,
    Value,
    misuse,
    number,
)
from .joins import Joiner, transform

State = dict[Cell, Value]
_NEVER_IN_VARIABLES = (ir.Temp, ir.Const, CellRef)
_NULL_USED = "a null reference or an empty span was used"
_FROM_EARLIER_ITERATION = Opaque(
    "this may hold an array or a lambda that an earlier iteration of the loop made, and a kernel "
    "has no heap to keep it in",
    "make it before the loop",
)


class Edge(NamedTuple):
    """A way out of a node that leads nowhere yet."""

    node: Node
    slot: int
    state: State
    not_greatest: frozenset[ir.Value]
    """Integers that are known to be less than some other, so that adding 1 cannot overflow."""


class Loop(NamedTuple):
    """A loop that is about to be interpreted."""

    entries: Sequence[Edge]
    order: Site
    run: Callable[[bool], Sequence[Edge]]
    """Interprets an iteration, and gives the edges back to the head. It is told whether the head is
    reached, which it may not be at first if a `goto` enters the loop elsewhere."""
    changing: Iterable[Cell] = ()


def _common_facts(edges: Sequence[Edge]) -> frozenset[ir.Value]:
    facts = [edge.not_greatest for edge in edges]
    return frozenset.intersection(*facts) if facts else frozenset()


class PathEnded(Exception):
    """Control never goes on from here: the code throws, or loops for ever."""


class Flow(Emitter):
    """The present path through the graph."""

    def __init__(self, location: ir.Location, checked: bool) -> None:
        super().__init__(location, checked)
        self.state: State = {}
        self.not_greatest: frozenset[ir.Value] = frozenset()
        self.joiner = Joiner()
        self.place: Site = ()
        """The present instruction."""
        self.made = 0
        """How many sites that instruction has used."""
        self.born: dict[Cell | ir.Value, int] = {}
        """The node that made each allocation and each cell."""
        self.results: tuple[ir.Scalar, ...] = ()
        self.recursing: list[recursion.Function] = []
        """The recursive methods around here."""
        self._cells: dict[tuple[Site, object], Cell] = {}
        self._in_finished_loops: set[int] = set()
        self._loop_values: dict[Site, State] = {}
        self._iteration_ends: list[list[Edge]] = []
        self._forall_heads: list[Node] = []

    def site(self) -> Site:
        """A new site, after all that the present instruction has used."""
        self.made += 1
        return (*self.place, self.made)

    def cell(self, site: Site, slot: object, name: str = "", escapes: bool = False) -> Cell:
        if (site, slot) not in self._cells:
            self._cells[site, slot] = Cell(name, escapes)
        return self._cells[site, slot]

    def read(self, cell: Cell, path: Sequence[int] = ()) -> Value:
        """The value of a cell, or of a member of the struct in it."""
        value = self.state.get(cell, _FROM_EARLIER_ITERATION)
        if isinstance(value, _NEVER_IN_VARIABLES):
            return value
        if isinstance(value, Held) and value.serial in self._in_finished_loops:
            value = value.variable  # The temp would need a second variable to leave its loop.
        if isinstance(value, ir.Variable):
            value = self.state[cell] = Held(value, self.builder.read(value), self.node.serial)
        if isinstance(value, Held):
            return value.temp
        for index in path:
            if not isinstance(value, Compound) or index >= len(value.parts):
                raise misuse(value, "a struct")
            value = value.parts[index]
        if isinstance(value, _NEVER_IN_VARIABLES):
            return value
        return transform(
            value, lambda v: self.builder.read(v) if isinstance(v, ir.Variable) else None
        )

    def leave(self) -> Edge:
        """End the present node with a jump."""
        self.node.targets = [None]
        return Edge(self.node, 0, self.state, self.not_greatest)

    def branch(self, condition: ir.Value) -> tuple[list[Edge], list[Edge]]:
        """End the present node, and give the edges for true and for false: one each, or none."""
        if isinstance(condition, ir.Const):
            return ([self.leave()], []) if condition.value else ([], [self.leave()])
        name, operands = self.definition(condition)
        if name == "not":
            return self.branch(operands[0])[::-1]
        self.node.condition, self.node.targets = condition, [None, None]
        facts = [self.not_greatest, self.not_greatest]
        if name in ("lt", "gt", "le", "ge") and ir.scalar_type(operands[0]).is_signed:
            facts[name in ("le", "ge")] |= {operands[name in ("gt", "le")]}
            low, high = operands if name in ("lt", "le") else operands[::-1]
            if isinstance(high, ir.Const) and high.value < high.type.maximum:
                facts[0] |= {low}
        return (
            [Edge(self.node, 0, self.state, facts[0])],
            [Edge(self.node, 1, dict(self.state), facts[1])],
        )

    def merge(self, edges: Iterable[Edge], order: Site) -> None:
        """Go on in a new node that some edges lead to."""
        live = [edge for edge in edges if not edge.node.discarded]
        if not live:
            raise PathEnded
        self._enter(live, self._joined([edge.state for edge in live]), order)

    def _joined(self, states: Sequence[State]) -> State:
        joined = dict(states[0])
        for other in states[1:]:
            for cell in joined | other:
                if cell in joined and cell in other:
                    joined[cell] = self.joiner.join(joined[cell], other[cell], cell)
                elif cell.escapes:
                    joined[cell] = self.joiner.detach(joined.get(cell) or other[cell], cell)
                else:
                    joined.pop(cell, None)
        return joined

    def _enter(self, edges: Sequence[Edge], state: State, order: Site) -> None:
        self._attach(edges, state, self.open_node(order))
        self.state = state
        self.not_greatest = _common_facts(edges)

    def _attach(self, edges: Sequence[Edge], state: State, node: Node) -> None:
        for edge in edges:
            edge.node.targets[edge.slot] = node
            for cell, value in edge.state.items():
                if (joined := state.get(cell, value)) is not value:
                    self.joiner.conform(joined, value, edge.node.builder)

    def loop(self, loop: Loop) -> None:
        """Interpret a loop, assuming that its cells keep their values until they prove not to."""
        entries, order, run, changing = loop
        start = self._joined([edge.state for edge in entries]) if entries else None
        if start is not None:
            for cell in changing:
                if isinstance(value := start.get(cell), ir.Temp | ir.Const):
                    start[cell] = cell.variable((), value.type)
                elif isinstance(value, Held):
                    start[cell] = value.variable
            # Without this, each level of nesting would double the work.
            for cell, value in self._loop_values.get(order, {}).items():
                if cell in start:
                    start[cell] = self.joiner.join(start[cell], value, cell)
        mark, place, made = len(self.nodes), self.place, self.made
        facts = _common_facts(entries)
        while True:
            self.place, self.made = place, made
            self._enter(entries, dict(start or {}), order)
            head, self.not_greatest = self.node, facts
            back = [edge for edge in run(start is not None) if not edge.node.discarded]
            if not back:
                return
            ends = [self._carried(edge.state, start, head) for edge in back]
            widened = self._joined(ends if start is None else [start, *ends])
            if widened == start and facts <= _common_facts(back):
                self._attach(back, start, head)
                self._in_finished_loops.update(node.serial for node in self.nodes[mark:])
                return
            changed = {c: v for c, v in widened.items() if start and start.get(c) != v}
            self._loop_values.setdefault(order, {}).update(changed)
            start, facts = widened, facts & _common_facts(back)
            self.discard(mark)

    def _carried(self, state: State, start: State | None, head: Node) -> State:
        """What survives into the next iteration, which makes its arrays and closures anew."""

        def expire(value: Value) -> Value | None:
            if isinstance(value, CellRef | MemoryRef):
                owners = [value.cell] if isinstance(value, CellRef) else value.roots
                if any(self.born.get(owner, -1) >= head.serial for owner in owners):
                    return _FROM_EARLIER_ITERATION
            return None

        return {
            cell: value if start and start[cell] is value else transform(value, expire)
            for cell, value in state.items()
            if start is None or cell in start
        }

    def choose(
        self, condition: ir.Value, if_true: Callable[[], Value], if_false: Callable[[], Value]
    ) -> Value:
        """Run one of two actions, and give its value."""
        if isinstance(condition, ir.Const):
            return if_true() if condition.value else if_false()
        cell, ends = self.cell(self.site(), "chosen"), []
        for edges, action in zip(self.branch(condition), (if_true, if_false), strict=True):
            self.merge(edges, self.site())
            try:
                value = action()
            except PathEnded:
                continue
            self.state[cell] = value
            ends.append(self.leave())
        self.merge(ends, self.site())
        return self.take(cell)

    def take(self, cell: Cell) -> Value:
        """Read a cell for the last time."""
        value = self.read(cell)
        self.state.pop(cell, None)
        return value

    def by_kind(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Run an action on whichever kind of thing a value holds."""
        if not isinstance(value, Alternatives):
            return action(value)
        first, *others = value.options
        if not others:
            return action(first)
        return self.choose(
            self.op("eq", number(value.selector), self.joiner.kind_number(first)),
            lambda: action(first),
            lambda: self.by_kind(Alternatives(value.selector, tuple(others)), action),
        )

    def with_each(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """As `by_kind`, for a reference that must not be null."""
        if isinstance(value, Null):
            self.fail(_NULL_USED)
        if isinstance(value, Alternatives) and NULL in value.options:
            if self.checked:
                self.check(self.is_set(value), _NULL_USED)
            value = Alternatives(value.selector, tuple(o for o in value.options if o != NULL))
        return self.by_kind(value, action)

    def is_set(self, value: Value) -> ir.Value:
        """Whether a value is neither zero nor null."""
        if isinstance(value, Alternatives) and NULL in value.options:
            return self.op("ne", number(value.selector), self.joiner.kind_number(NULL))
        if isinstance(value, Alternatives | Compound):
            return ir.const(ir.BOOL, value != NULL)
        return self.convert(number(value), ir.BOOL)

    def fail(self, message: str, *values: ir.Value) -> NoReturn:
        """End the thread, or its iteration of a parallel loop, as an exception would."""
        if self.checked or self.recursing:  # Nothing but a check leaves a recursion halfway.
            self.check(ir.FALSE, message, *values)
        if self._iteration_ends:
            self._iteration_ends[-1].append(self.leave())
        elif not self.recursing:
            self.builder.return_(*(ir.const(scalar, 0) for scalar in self.results))
        raise PathEnded

    @contextmanager
    def inside(self, function: recursion.Function) -> Iterator[None]:
        """Interpret a recursive method, from which no edge may lead out."""
        ends, self._iteration_ends = self._iteration_ends, []
        self.recursing.append(function)
        try:
            yield
        finally:
            self.recursing.pop()
            self._iteration_ends = ends

    def repeat(self, iterate: Callable[[list[Edge]], None], changing: Iterable[Cell] = ()) -> None:
        """Run an action again and again. It adds the edges that leave the loop to a list."""
        exits: list[Edge] = []

        def run(_: bool) -> list[Edge]:
            try:
                iterate(exits)
            except PathEnded:
                return []
            return [self.leave()]

        self.loop(Loop([self.leave()], self.site(), run, changing))
        self.merge(exits, self.site())

    def exit_unless(self, condition: ir.Value, exits: list[Edge]) -> None:
        """Go on only where a condition holds, and add the other edge to a list."""
        stay, leave = self.branch(condition)
        exits.extend(leave)
        self.merge(stay, self.site())

    def order_iterations(self) -> bool:
        """Take back the promise that the parallel loops around here may race, if there are any."""
        for head in self._forall_heads:
            head.independent = False
        return bool(self._forall_heads)

    def forall(
        self,
        extents: Sequence[ir.Value],
        body: Callable[[Sequence[ir.Value]], object],
        independent: bool,
    ) -> None:
        """Run an action as the body of a `Forall`."""
        done: list[Edge] = []

        def run(_: bool) -> list[Edge]:
            head, indices = self.node, tuple(ir.Temp(extent.type) for extent in extents)
            head.iteration, head.targets = (indices, tuple(extents)), [None, None]
            head.independent = independent
            done.append(Edge(head, 1, dict(self.state), self.not_greatest))
            self.merge([Edge(head, 0, self.state, self.not_greatest | {*indices})], self.site())
            self._iteration_ends.append(ends := [])
            self._forall_heads.append(head)
            try:
                body(indices)
                ends.append(self.leave())
            except PathEnded:
                pass
            self._iteration_ends.pop()
            self._forall_heads.pop()
            return ends

        self.loop(Loop([self.leave()], self.site(), run))
        self.merge(done, self.site())
