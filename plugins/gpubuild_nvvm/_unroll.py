"""Unrolls loops that wait for memory, and starts the loads of several iterations together.

The unrolled loop runs for as long as none of its next iterations would leave, and the loop as it
was written does the rest. So no load is made that the source does not make, and every other
operation stays in its order.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from gpubuild import ir

from ._cloning import (
    Cloner,
    accesses,
    escapes,
    exit_test,
    is_global,
    is_pure,
    synchronises,
    without_promises,
    written_variables,
)
from ._indices import definitions
from ._webs import split_variables

_MOST_STATEMENTS = 400
_MOST_COPIES = 16
_SHORT_LOOP = 32
"""libNVVM unrolls so short a constant loop wholly, which keeps local arrays in registers."""
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}


def unroll_loads(
    kernel: ir.Kernel, registers: int, apart: bool, spared: frozenset[ir.Label] = frozenset()
) -> tuple[ir.Kernel, frozenset[ir.Label]]:
    """The kernel, and the labels of its new loops.

    An unrolled loop loads up to `registers` words ahead. With `apart`, arguments do not overlap.
    The loops in `spared`, and those inside them, are left alone.
    """
    left = {
        inner.label
        for outer in ir.walk(kernel.body)
        if isinstance(outer, ir.Loop) and outer.label in spared
        for inner in ir.walk((outer,))
        if isinstance(inner, ir.Loop)
    }
    made: set[ir.Label] = set()
    memory = _Memory(kernel, apart)

    def unroll(statement: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(statement, ir.Loop) and statement.label not in left:
            loop = _Loop(statement)
            if (count := loop.best_count(registers, memory)) > 1:
                label, statements = loop.unrolled(count)
                made.add(label)
                yield from statements
        yield statement

    def reorder(statement: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(statement, ir.Loop) and statement.label in made:
            statement = replace(statement, body=_loads_first(statement.body, memory))
        yield statement

    body = ir.rewrite(kernel.body, unroll)
    if not made:
        return kernel, frozenset()
    # Splitting leaves the writes of all but the last copy unread, so that they go.
    kernel = ir.simplify(split_variables(ir.simplify(replace(kernel, body=body))))
    memory = _Memory(kernel, apart)
    return replace(kernel, body=ir.rewrite(kernel.body, reorder)), frozenset(made)


class _Memory:
    """Which loads may pass which stores."""

    def __init__(self, kernel: ir.Kernel, apart: bool) -> None:
        self._roots = ir.pointer_roots(kernel)
        self._same = {} if apart else dict.fromkeys(kernel.slots)

    def regions(self, address: ir.Address) -> set[ir.Value | None]:
        """The pieces of memory that an address may be in. Arguments that may overlap are one."""
        return {self._same.get(root, root) for root in self._roots[address.base]}  # type: ignore[call-overload]

    def written(self, *statements: ir.Statement) -> set[ir.Value | None]:
        writes = (a for a in accesses(*statements) if not isinstance(a, ir.Load))
        return {region for write in writes for region in self.regions(write.address)}


class _Loop:
    def __init__(self, loop: ir.Loop) -> None:
        self._loop = loop
        self._made = definitions(loop.body)
        self._tests = [test for s in loop.body if (test := exit_test(s))]
        self._work = tuple(s for s in loop.body if not exit_test(s))
        self._writes = Counter(s.variable for s in ir.walk(self._work) if isinstance(s, ir.Write))

    def _slice(self, values: list[ir.Value]) -> ir.Body | None:
        """The arithmetic that gives these values in every iteration, if nothing else does."""
        needed: set[int] = set()
        pending = [self._made[value] for value in values if value in self._made]
        while pending:
            if id(statement := pending.pop()) in needed:
                continue
            needed.add(id(statement))
            if isinstance(statement, ir.Read):
                pending += (s for s in self._work if statement.variable in written_variables(s))
            elif is_pure(statement) or isinstance(statement, ir.Write):
                pending += (self._made[v] for v in ir.operands(statement) if v in self._made)
            else:
                return None
        return tuple(statement for statement in self._work if id(statement) in needed)

    def best_count(self, registers: int, memory: _Memory) -> int:
        """How many iterations to run as one."""
        inside = list(ir.walk(self._work))
        if (
            not self._tests
            or any(isinstance(statement, ir.Loop) for statement in inside)
            or escapes(*self._work)
            or synchronises(*self._work)
            or self._slice([condition for condition, _ in self._tests]) is None
            or any(self._is_short(*test) for test in self._tests)
        ):
            return 1
        written = memory.written(*self._work)
        loads = [
            s
            for s in self._work
            if isinstance(s, ir.Load)
            and is_global(s)
            and not self._made.keys().isdisjoint(ir.operands(s))
            and written.isdisjoint(memory.regions(s.address))
        ]
        words = sum(-(-ir.scalar_type(load.result).size // 4) for load in loads)
        most = (
            min(registers // words, _MOST_STATEMENTS // len(inside), _MOST_COPIES) if loads else 1
        )
        return 1 << max(most, 1).bit_length() - 1

    def _is_short(self, condition: ir.Value, stays: bool) -> bool:
        counted = self._counted(condition, stays)
        if counted is None or not isinstance(limit := counted[2], ir.Const):
            return False
        return isinstance(step := counted[3], ir.Const) and limit.value <= _SHORT_LOOP * step.value

    def _counted(
        self, condition: ir.Value, stays: bool
    ) -> tuple[ir.Variable, str, ir.Value, ir.Value] | None:
        """If the loop goes on while `counter < limit` or `<=`: those three, and the step."""
        test = self._made.get(condition)
        if not isinstance(test, ir.Apply) or test.operation not in _NEGATED:
            return None
        name = test.operation if stays else _NEGATED[test.operation]
        counter, limit = test.operands
        if name in ("gt", "ge"):
            name, counter, limit = _MIRRORED[name], limit, counter
        read = self._made.get(counter)
        if not isinstance(read, ir.Read) or limit in self._made or self._writes[read.variable] != 1:
            return None
        for write in self._work:
            if isinstance(write, ir.Write) and write.variable is read.variable:
                match self._made.get(write.value):
                    case ir.Apply(_, "add" | "add_nowrap", (a, b)) if counter in (a, b):
                        step = b if a is counter else a
                        if step not in self._made and ir.scalar_type(step).is_integer:
                            return read.variable, name, limit, step
        return None

    def unrolled(self, count: int) -> tuple[ir.Label, ir.Body]:
        """The loop that goes before this one. Its own counters keep their wider steps known."""
        b = ir.Builder(self._loop.location)
        variables = [v for v in ir.variables(self._work) if v in self._writes]
        own = {variable: b.variable(b.read(variable), variable.name) for variable in variables}
        bounds, others = [], []
        for test in self._tests:
            if counted := self._counted(*test):
                counter, name, limit, step = counted
                bounds.append((own[counter], _last_start(b, name, limit, step, count)))
            else:
                others.append(test)
        with b.loop() as label:
            whole = self._stays(b, own, others, count)
            for counter, bound in bounds:
                whole = b.apply("and", whole, b.apply("lt", b.read(counter), bound))
            with b.when(b.apply("not", whole)):
                b.leave(label)
            for _ in range(count):
                b.emit(*Cloner(lambda thing: own.get(thing, thing)).body(self._work))
        for variable in variables:
            b.write(variable, b.read(own[variable]))
        return label, b.finish()

    def _stays(
        self,
        b: ir.Builder,
        own: dict[ir.Variable, ir.Variable],
        tests: list[tuple[ir.Value, bool]],
        count: int,
    ) -> ir.Value:
        """Whether all these tests pass for `count` iterations, by a dry run of their arithmetic."""
        # It may run past the loop's end, where a promise not to wrap no longer holds.
        dry_run = self._slice([condition for condition, _ in tests]) or ()
        trial = {v: b.variable(b.read(own[v])) for v in ir.variables(dry_run) if v in own}
        stays: ir.Value = ir.TRUE
        for _ in range(count):
            cloner = Cloner(lambda thing: trial.get(thing, thing))
            for statement in cloner.body(dry_run):
                b.emit(*without_promises(statement))
            for condition, wanted in tests:
                value = cloner.of(condition)
                stays = b.apply("and", stays, value if wanted else b.apply("not", value))
        return stays


def _last_start(b: ir.Builder, name: str, limit: ir.Value, step: ir.Value, count: int) -> ir.Value:
    """What a counter must be below for `count` more iterations to pass its test."""
    scalar = ir.scalar_type(limit)
    span = b.apply("sub", b.apply("mul", step, count - 1), int(name == "le"))
    usable = b.apply("and", b.apply("gt", step, 0), b.apply("le", step, scalar.maximum // count))
    usable = b.apply("and", usable, b.apply("ge", limit, b.apply("add", span, scalar.minimum)))
    return b.apply("select", usable, b.apply("sub", limit, span), scalar.minimum)


def _loads_first(body: ir.Body, memory: _Memory) -> ir.Body:
    """Move up the global loads after the loop's test, with what their addresses need."""
    start = max((k + 1 for k, statement in enumerate(body) if escapes(statement)), default=0)
    wanted: set[ir.Value | None] = set()
    for statement in reversed(body[start:]):
        if isinstance(statement, ir.Load) and is_global(statement):
            wanted.add(statement.result)
        if (temp := ir.result(statement)) and temp in wanted:
            wanted.update(ir.operands(statement))
    early: list[tuple[int, ir.Statement]] = []
    late: list[ir.Statement] = []
    loads_before: dict[ir.Value | None, int] = {}
    held_back: set[object] = set()
    for statement in body[start:]:
        needs: set[object] = set(ir.operands(statement))
        if isinstance(statement, ir.Load):
            needs |= {("memory", region) for region in memory.regions(statement.address)}
        elif isinstance(statement, ir.Read):
            needs.add(statement.variable)
        temp = ir.result(statement)
        if temp in wanted and not isinstance(statement, ir.Atomic) and held_back.isdisjoint(needs):
            depth = max((loads_before.get(value, 0) for value in ir.operands(statement)), default=0)
            loads_before[temp] = depth + isinstance(statement, ir.Load)
            early.append((depth, statement))
        else:
            late.append(statement)
            held_back |= {temp, *written_variables(statement)}
            held_back |= {("memory", region) for region in memory.written(statement)}
    early.sort(key=lambda pair: pair[0])
    return (*body[:start], *(statement for _, statement in early), *late)
