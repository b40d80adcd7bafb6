"""`Parallel.For`, `Parallel.ForEach` and `lock`.

.NET may share a loop's iterations among its tasks in any way, so any such sharing is right here.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpubuild import ir

from .._machine import layout
from .._machine.control.flow import Edge
from .._machine.values import (
    NULL,
    Alternatives,
    Closure,
    Opaque,
    Query,
    Refusal,
    Struct,
    Token,
    Value,
    misuse,
    number,
)
from .._metadata.types import INT32, Named, Type, arguments_of, name_of
from .algorithms import count_up
from .registry import Call, provides
from .spans import item

_PARALLEL = "System.Threading.Tasks.Parallel"
_OPTIONS = layout.PARALLEL_OPTIONS
_STATE = "System.Threading.Tasks.ParallelLoopState"
_LOCK = "System.Threading.Lock"
_ITERATIONS_OF_A_TASK = 1024
"""Where a task's own state is an array, which is costly to make and to merge."""
_NO_STATE = Opaque(
    "a parallel loop in a kernel cannot be stopped, or asked about its other iterations",
    "return from the lambda, or write an ordinary `for` loop",
)


class _Items(NamedTuple):
    """What a loop runs over."""

    extent: ir.Value
    at: Callable[[ir.Value], Value]


def _between(c: Call, start: ir.Value, stop: ir.Value) -> _Items:
    scalar, count, add = ir.scalar_type(start), stop, "add_nowrap"
    if start != ir.const(scalar, 0):
        count = c.m.op("sub", c.m.op("max", stop, start), start)
    if not (isinstance(start, ir.Const) and start.value >= 0):  # Then the count may have wrapped.
        if scalar is ir.I32:
            count, add = c.m.convert(count, ir.U32), "add"
        else:  # So many would never end.
            count = c.m.op("select", c.m.op("lt", count, 0), scalar.maximum, count)
    return _Items(count, lambda k: c.m.op(add, c.m.convert(k, scalar), start))


def _ranges(c: Call, query: Query) -> _Items:
    """The pieces of `Partitioner.Create(from, to, size)`."""
    m = c.m
    start, stop, size = (m.convert(number(part), ir.I64) for part in query.parts)
    scalar = ir.scalar_type(number(query.parts[0]))
    pair = Named("System.ValueTuple`2", (query.element,) * 2)

    def piece(k: ir.Value) -> Value:
        first = m.op("add", start, m.op("mul", m.convert(k, ir.I64), size))
        last = m.op("add", first, m.op("min", size, m.op("sub", stop, first)))
        return Struct((m.convert(first, scalar), m.convert(last, scalar)), pair)

    count = m.op("add", m.op("quot", m.op("sub", m.op("sub", stop, start), 1), size), 1)
    count = m.op("max", count, 0)
    return _Items(count if scalar is ir.I64 else m.convert(count, ir.U32), piece)


def _source(c: Call, source: Value) -> _Items:
    if not isinstance(source, Query):
        array = c.m.array(source)
        return _Items(c.m.length(array), lambda k: c.m.load(item(c.m, array, k), array.element))
    if source.operator == "Ranges":
        return _ranges(c, source)
    if source.operator == "Range":
        first, count = (c.m.convert(number(part), ir.I32) for part in source.parts)
        return _Items(count, lambda k: c.m.op("add_nowrap", first, k))
    if source.operator == "Select":
        inner = _source(c, source.parts[0])
        return _Items(inner.extent, lambda k: c.m.invoke(source.parts[1], inner.at(k)))
    raise Refusal(
        f"`Parallel.ForEach` cannot find the items of `{source.operator}` by position",
        "run it over the array or an `Enumerable.Range`, and test each item in the body",
    )


def _may_race(c: Call, options: Value) -> bool:
    """Whether the options are sure to allow more than one task."""
    if not isinstance(options, Closure):
        return False
    degree = c.m.load(options.parts[0], INT32)
    return isinstance(degree, ir.Const) and degree.value != 1


@provides(_PARALLEL, "For ForEach")
def _loop(c: Call) -> Value:
    m, first = c.m, 2 if c.name == "For" else 1
    items = _between(c, c.scalar(0), c.scalar(1)) if first == 2 else _source(c, c.arguments[0])
    has_options = name_of(c.types[first]) == _OPTIONS
    independent = not has_options or _may_race(c, c.arguments[first])
    lambdas = c.arguments[first + has_options :]
    has_local = len(lambdas) == 3
    # The body takes the item, and may take the loop's state, a position and the task's own value.
    count = len(arguments_of(c.types[-1 - has_local])) - 2 * has_local

    def iterate(k: ir.Value, *own: Value) -> Value:
        given = (items.at(k), _NO_STATE, m.convert(k, ir.I64))[:count]
        return m.invoke(lambdas[has_local], *given, *own)

    if not has_local:
        m.forall([items.extent], lambda indices: iterate(indices[0]), independent)
    elif layout.is_value_type(local := arguments_of(c.types[-1])[0]):
        start, _, finish = lambdas
        m.forall(
            [items.extent],
            lambda indices: m.invoke(finish, iterate(indices[0], m.invoke(start))),
            independent,
        )
    else:
        _in_tasks(c, items.extent, local, iterate, independent)
    return Opaque(f"a kernel cannot use the result of `Parallel.{c.name}`", "leave it unused")


def _in_tasks(
    c: Call, extent: ir.Value, local: Type, iterate: Callable[..., Value], independent: bool
) -> None:
    """Give each task many iterations, which are interleaved with those of its neighbours."""
    m, (start, _, finish) = c.m, c.arguments[-3:]
    total = m.op("max", m.convert(extent, ir.I64), 0)
    tasks = m.op("quot", m.op("add", total, _ITERATIONS_OF_A_TASK - 1), _ITERATIONS_OF_A_TASK)

    def task(indices: Sequence[ir.Value]) -> None:
        own = m.new_place(local, m.invoke(start))

        def step(turn: ir.Value, exits: list[Edge]) -> None:
            passed = m.op("mul_nowrap", m.convert(turn, ir.I64), tasks)
            k = m.op("add_nowrap", passed, m.convert(indices[0], ir.I64))
            m.exit_unless(m.op("lt", k, total), exits)
            m.store(own, iterate(m.convert(k, ir.scalar_type(extent)), m.load(own, None)), None)

        count_up(m, ir.const(ir.I32, _ITERATIONS_OF_A_TASK), step)
        m.invoke(finish, m.load(own, None))
        m.forget(own)

    m.forall([tasks if extent.type is ir.I64 else m.convert(tasks, ir.I32)], task, independent)


@provides(_OPTIONS, ".ctor")
def _new_options(c: Call) -> Value:
    degree = c.m.new_place(INT32, ir.const(ir.I32, -1), "degree", escapes=True)
    return Closure((degree,), c.method.owner, ("MaxDegreeOfParallelism",))


@provides(_OPTIONS, "set_MaxDegreeOfParallelism")
def _set_degree(c: Call) -> Value:
    if not isinstance(options := c.arguments[0], Closure):
        raise misuse(options, "a `ParallelOptions`")
    return c.m.store(options.parts[0], c.arguments[1], None)


@provides("System.Environment", "get_ProcessorCount")
def _processor_count(c: Call) -> Value:
    """It is an error only if more than a `ParallelOptions` needs it."""
    return Opaque(
        "`Environment.ProcessorCount` is not available in a kernel", "pass it as an argument"
    )


@provides(_STATE, "Stop Break get_IsStopped get_IsExceptional get_ShouldExitCurrentIteration")
def _use_state(c: Call) -> Value:
    raise misuse(_NO_STATE, "")


@provides("System.Collections.Concurrent.Partitioner", "Create")
def _partition(c: Call) -> Value | None:
    if layout.scalar_of(c.types[0]) is None:
        return c.arguments[0]
    start, stop = c.scalar(0), c.scalar(1)
    size = c.scalar(2) if c.arguments[2:] else ir.const(ir.scalar_type(start), 1)
    if c.m.checked:
        is_valid = c.m.op("and", c.m.op("lt", start, stop), c.m.op("gt", size, 0))
        c.m.check(is_valid, "ArgumentOutOfRangeException: a `Partitioner` has no range")
    return Query((start, stop, size), "Ranges", c.types[0])


@provides("System.Tuple`2", "get_Item1 get_Item2")
def _end_of_range(c: Call) -> Value | None:
    pair = c.arguments[0]
    return pair.parts[c.name == "get_Item2"] if isinstance(pair, Struct) else None


@provides(["System.Object", _LOCK], ".ctor")
def _new_gate(c: Call) -> Value:
    return Token((), c.method.owner)


@provides("System.Threading.Monitor", "Enter")
@provides(_LOCK, "Enter EnterScope")
def _lock(c: Call) -> Value:
    """Iterations that never overlap need no lock, so the loops must give the result in order."""
    if isinstance(c.arguments[0], Alternatives) or c.arguments[0] == NULL:
        c.m.with_each(c.arguments[0], lambda _: NULL)
    if not c.m.knows_every_value and not c.m.order_iterations():
        raise Refusal(
            "a kernel can use `lock` only inside a parallel loop",
            "use `Interlocked` or `Gpu.AtomicAdd`, or write the kernel with `Parallel.For`",
        )
    if c.arguments[1:]:
        c.m.store(c.arguments[1], ir.TRUE, c.type(1))
    return NULL


@provides("System.Threading.Monitor", "Exit")
@provides([_LOCK, f"{_LOCK}+Scope"], "Exit Dispose")
def _unlock(c: Call) -> Value:
    return NULL
