"""A recursive method, which is interpreted in the place of its first call, as a loop's body is.

What every call passes on stays known, and the rest goes through variables. The cells that the
arguments refer to are copied in and back out, so a `ref` or a captured variable needs no memory.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from gpubuild import ir
from gpubuild.transforms import recursion

from .._metadata.types import Method
from .control.flow import PathEnded
from .control.joins import transform
from .values import (
    Alternatives,
    Cell,
    CellRef,
    MemoryRef,
    Refusal,
    Site,
    Value,
    inside,
    number,
)

if TYPE_CHECKING:
    from .machine import Machine

_RESULT = -1


class Given(NamedTuple):
    """A call's arguments, with the cells that they lead to."""

    arguments: Sequence[Value]
    cells: Mapping[Cell, CellRef | None]
    """With each, the reference to the only member that is reached, if there is only one."""
    pattern: Hashable
    """Equal for two calls whose references lead to their cells in the same way."""

    @classmethod
    def of(cls, m: Machine, arguments: Sequence[Value]) -> Given:
        values, cells, references = list(arguments), dict[Cell, CellRef | None](), []
        for value in values:
            for reference in (part for part in inside(value) if isinstance(part, CellRef)):
                references.append(reference)
                cell = reference.cell
                if cell not in cells:
                    cells[cell] = reference if reference.path and not cell.escapes else None
                    values += [m.state[cell]] if cell in m.state else []
                elif cells[cell] != reference:
                    cells[cell] = None
        names = {cell: cell if cell.escapes else k for k, cell in enumerate(cells)}
        pattern = [(names[r.cell], () if cells[r.cell] else r.path, r.type) for r in references]
        return cls(arguments, cells, tuple(pattern))


class Recursion:
    """One recursive method, for one first call."""

    def __init__(self, m: Machine, method: Method, site: Site, first: Given) -> None:
        self._m, self._method, self._site, self._first = m, method, site, first
        self.pattern = first.pattern
        self._guards = [cell for cell in m.guards() if cell not in first.cells]
        self._cells = [*map(self._own_cell, enumerate(first.cells)), *self._guards]
        """Where the method keeps what it is given of each cell."""
        self._entry = self._passed(first)
        """What stands for any call's cells, and then for its arguments."""
        self._exit: dict[int, Value] = {}
        """Likewise for the result, and for the cells that a call may change, by position."""
        self._writes_memory = False

    def _own_cell(self, numbered: tuple[int, Cell]) -> Cell:
        position, cell = numbered
        if cell.escapes:  # Calls are of one method only if they have the same closures.
            return cell
        own = self._m.cell(self._site, ("referred to", position), cell.name)
        own.origin = cell.origin
        return own

    def _places(self, given: Given) -> list[tuple[Cell, tuple[int, ...]]]:
        members = [(cell, member.path if member else ()) for cell, member in given.cells.items()]
        return members + [(cell, ()) for cell in self._guards]

    def _passed(self, given: Given) -> list[Value]:
        """A call's cells and arguments, with their references led to the method's own cells."""
        m, places = self._m, self._places(given)
        moves = {
            cell: (own, len(path)) for (cell, path), own in zip(places, self._cells, strict=True)
        }

        def inward(reference: CellRef) -> CellRef:
            own, skipped = moves[reference.cell]
            return replace(reference, cell=own, path=reference.path[skipped:])

        values = *(m.read(*place) for place in places), *given.arguments
        return [self._redirected(value, inward) for value in values]

    def _redirected(self, value: Value, move: Callable[[CellRef], CellRef]) -> Value:
        m = self._m

        def change(part: Value) -> Value | None:
            if isinstance(part, CellRef):
                return move(part)
            if not isinstance(part, Alternatives):
                return None
            selector = old = number(part.selector)
            options = {}
            for option in part.options:
                new = transform(option, change)
                assert isinstance(new, type(option))
                before, after = map(m.joiner.kind_number, (option, new))
                options[after] = new
                if after != before:  # A reference's kind names its cell.
                    selector = m.op("select", m.op("eq", old, before), after, selector)
            return Alternatives(selector, tuple(options[kind] for kind in sorted(options)))

        return transform(value, change)

    def _read(self, form: Value) -> Value:
        builder = self._m.builder
        return transform(form, lambda v: builder.read(v) if isinstance(v, ir.Variable) else None)

    def _is_own(self, value: Value) -> bool:
        """Whether a value is a local array of which each call has its own."""
        is_local = isinstance(value, ir.Allocation) and value.type.space is ir.Space.LOCAL
        return is_local and self._m.born.get(number(value), -1) >= self._start.serial

    def run(self, interpret: Callable[[Sequence[Value]], Value]) -> Value:
        """Interpret the method until its arguments and results are settled, and then call it."""
        m = self._m
        node, state, facts, mark = m.node, m.state, m.not_greatest, len(m.nodes)
        first = list(self._entry)
        while True:
            known = list(self._entry), dict(self._exit), self._writes_memory
            self._function = recursion.Function(str(self._method))
            self._start, writes = m.open_node((*self._site, -2)), m.writes
            values = [self._read(form) for form in self._entry]
            m.state = dict(zip(self._cells, values, strict=False))
            try:
                with m.inside(self._function), suppress(PathEnded):
                    self._return(values, interpret(values[len(self._cells) :]))
            finally:
                m.node, m.state, m.not_greatest = node, state, facts
            self._writes_memory |= m.writes > writes
            if known == (self._entry, self._exit, self._writes_memory):
                break
            m.discard(mark)
        # Its way back may lead through an outer method, whose own is still to be found.
        if not self._exit and all(outer._exit for outer in m.running()):
            raise Refusal(
                f"the recursive method `{self._method}` has no way to return",
                "give it a case that makes no call",
            )
        return self._call(self._first, first)

    def _return(self, entered: Sequence[Value], result: Value) -> None:
        m, left = self._m, {k: self._m.read(cell) for k, cell in enumerate(self._cells)}
        changed = {k: value for k, value in left.items() if k in self._exit or value != entered[k]}
        for key, value in (changed | {_RESULT: result}).items():
            for part in inside(value):
                if (isinstance(part, CellRef) and part.cell not in self._cells) or (
                    isinstance(part, MemoryRef) and any(map(self._is_own, part.roots))
                ):
                    raise Refusal(
                        f"the recursive method `{self._method}` gives back an array or a lambda "
                        "that it makes, which lasts only until it returns",
                        "make it in the caller, and pass it in",
                    )
            cell = m.cell(self._site, ("out", key), "result")
            detached = m.joiner.detach(value, cell)
            self._exit[key] = m.joiner.join(self._exit.get(key, detached), detached, cell)
            m.joiner.conform(self._exit[key], value, m.builder)

    def call_again(self, given: Given) -> Value:
        """Make a recursive call."""
        m, values = self._m, self._passed(given)
        for position, value in enumerate(values):
            # In the callee, the name of a local array would mean that call's own.
            varying = transform(
                value, lambda v: ir.Temp(number(v).type) if self._is_own(v) else None
            )
            cell = m.cell(self._site, ("in", position), "argument")
            self._entry[position] = m.joiner.join(self._entry[position], varying, cell)
        if self._writes_memory:
            m.spoil_guards(cell for cell in m.guards() if cell not in self._cells)
        return self._call(given, values)

    def _call(self, given: Given, values: Sequence[Value]) -> Value:
        m, places = self._m, self._places(given)
        if not self._exit:
            raise PathEnded
        caller, before = m.node, [m.read(*place) for place in places]
        with m.builder.collect() as send:
            for form, value in zip(self._entry, values, strict=True):
                m.joiner.conform(form, value, m.builder)
        with m.builder.collect() as receive:
            left = {key: self._read(form) for key, form in self._exit.items()}
        call = recursion.Call(self._function, tuple(send), tuple(receive))
        caller.condition, caller.targets = m.calls.add(call), [self._start, m.open_node(m.site())]
        moves = dict(zip(self._cells, places, strict=True))

        def outward(reference: CellRef) -> CellRef:
            cell, path = moves[reference.cell]
            return replace(reference, cell=cell, path=(*path, *reference.path))

        left = {key: self._redirected(value, outward) for key, value in left.items()}
        # Even a cell that is left as it was may have had its variables used meanwhile.
        for position, (cell, _) in enumerate(places):
            value = left.get(position, before[position])
            if member := given.cells.get(cell):
                m.store(member, value, None)
            else:
                m.state[cell] = value
        return left[_RESULT]
