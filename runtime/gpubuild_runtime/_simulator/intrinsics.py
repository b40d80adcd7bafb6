"""Positions, shared and local memory, atomics, barriers and warp operations."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._errors import LaunchError
from .._language import names
from . import numbers, races
from .arrays import Array, Element, as_declared, items_of, record_of
from .numbers import integer, number
from .races import Shadow
from .threads import Fault, Thread, current, here, latest

_Function = Callable[..., Any]


def _in_a_grid() -> Thread:
    thread = current()
    if (grid := thread.block.grid).manner == "call":
        raise LaunchError(
            f"{grid.name} needs a grid: launch it as kernel[blocks, threads](...) or "
            "kernel.over(n)(...)"
        )
    return thread


def position(which: names.Position, axis: str) -> int:
    thread, k = _in_a_grid(), "xyz".index(axis)
    own, block = thread.index[k], thread.block.index[k]
    width, blocks = thread.block.grid.block[k], thread.block.grid.blocks[k]
    values = {"thread_idx": own, "block_idx": block, "block_dim": width, "grid_dim": blocks}
    values |= {"global_idx": block * width + own, "global_dim": blocks * width}
    return integer(values[which.name])


def dtype_of(kind: Any) -> np.dtype[Any]:
    """The dtype of a type as the running kernel means it."""
    return np.dtype(np.int64) if kind is int and current().block.grid.is_wide else names.dtype(kind)


def _shared(kind: Any, shape: Any = None) -> Array:
    thread = _in_a_grid()
    grid, made = thread.block.grid, thread.block.shared
    kind = current().types.get(kind, kind)
    if grid.manner == "over":
        raise LaunchError(
            f"`over` cannot choose a block for {grid.name}, which uses shared memory: give the "
            "kernel one, as in @gb.kernel(block=256), or launch it as kernel[grid, block]"
        )
    if (site := tuple(thread.path[::2])) not in made:
        dtype = dtype_of(kind)
        if shape is not None:
            data, shadow = np.zeros(shape, dtype), Shadow(here())
        else:
            whole = np.zeros(grid.shared_bytes, np.uint8), Shadow(here(), by_bytes=True)
            memory, shadow = made.setdefault("dynamic", whole)
            data = memory[: len(memory) - len(memory) % dtype.itemsize].view(dtype)
        made[site] = Array(data, kind, "shared", shadow)
    array: Array = made[site]
    return array


def _local(kind: Any, shape: Any) -> Array:
    kind = current().types.get(kind, kind)
    return Array(np.zeros(shape, dtype_of(kind)), kind, "local", None)


def _forall(*extents: Any, independent: bool = False) -> Any:
    if (grid := current().block.grid).manner == "over" or {*grid.blocks, *grid.block} != {1}:
        raise LaunchError(
            f"{grid.name} has forall loops, so it takes no grid: call it as kernel(...)"
        )
    is_shape = isinstance(extents[0], tuple)
    axes = [
        each if hasattr(each, "step") else range(each)
        for each in (extents[0] if is_shape else extents)
    ]
    for index in itertools.product(*axes):
        yield tuple(map(integer, index)) if is_shape or axes[1:] else integer(index[0])


def _fence() -> None:
    thread = current()
    own: Mapping[object, int] = {thread: thread.clock, thread.block: thread.block.barriers}
    thread.released = latest(thread.acquired, own)
    thread.clock += 1


def _atomic(change: _Function, access: str) -> _Function:
    def update(array: Array, index: Any, *values: Any, **named: Any) -> Any:
        element = array.select(index)
        if not isinstance(element, Element):
            raise Fault(f"an atomic needs an index for each dimension of `{array.name}`")
        ready = [numbers.stored(each, array.data.dtype.type) for each in (*values, *named.values())]
        return as_declared(element.update(access, lambda old: change(old, *ready)), array.kind)

    return update


def _compare_and_swap(old: Any, expected: Any, new: Any) -> Any:
    return new if old.tobytes() == expected.tobytes() else old


def _total(values: list[Any]) -> Any:
    """A sum in pairs, as devices make it. It wraps."""
    if items_of(values[0]) is not None:
        columns = zip(*(items_of(each) or () for each in values), strict=True)
        return record_of(type(values[0]), [_total(list(each)) for each in columns])
    values = [*map(number, values)]
    while len(values) > 1:
        pairs = zip(values[::2], values[1::2], strict=False)
        values = [numbers.binary("+", a, b) for a, b in pairs] + values[len(values) & ~1 :]
    total = numbers.unary("+", values[0])
    return numbers.Long(total) if type(total) is numbers.Overflowed else total


def _for_all(result: Callable[[Mapping[int, Any]], Any], is_barrier: bool = False) -> _Function:
    """An operation that gives every thread that takes part the same result."""

    def operation(value: Any = None, **named: Any) -> Any:
        brought = next(iter(named.values()), value)
        return _in_a_grid().block.meet(is_barrier, lambda v: dict.fromkeys(v, result(v)), brought)

    return operation


def _shuffle(source: Callable[[int, int], int]) -> _Function:
    def exchange(brought: Mapping[int, Any]) -> Mapping[int, Any]:
        return {lane: brought.get(source(lane, n), (own,))[0] for lane, (own, n) in brought.items()}

    def operation(value: Any, n: Any = None, lane: Any = None) -> Any:
        return _in_a_grid().block.meet(False, exchange, (value, int(lane if n is None else n)))

    return operation


def _scanned(brought: Mapping[int, Any], op: _Function) -> dict[int, Any]:
    """Each thread's prefix, grouped as on devices: by halves in a warp, then warp by warp."""
    own, prefixes = dict(brought), dict[int, Any]()
    for half in (1, 2, 4, 8, 16):
        totals = {k // half: value for k, value in own.items()}
        for k in own:
            if k & half and k // half - 1 in totals:
                own[k] = op(totals[k // half - 1], own[k])
    for _, lanes in itertools.groupby(own, lambda k: k // names.WARP_SIZE):
        last = next(reversed(prefixes), None)
        prefixes |= {k: own[k] if last is None else op(prefixes[last], own[k]) for k in lanes}
    return prefixes


def collectives(resolve: Callable[[Any], _Function]) -> dict[Any, _Function]:
    """The reductions and scans. `resolve` gives what stands for their operation in a kernel."""

    def collective(name: str) -> _Function:
        def operation(value: Any, op: Any) -> Any:
            def results(brought: Mapping[int, Any]) -> Mapping[int, Any]:
                prefixes = _scanned(brought, resolve(op))
                total = prefixes[max(prefixes)]
                return prefixes if name.endswith("scan") else dict.fromkeys(prefixes, total)

            return _in_a_grid().block.meet(name.startswith("block"), results, value)

        return operation

    functions = names.block_reduce, names.block_scan, names.warp_reduce, names.warp_scan
    return {function: collective(function.__name__) for function in functions}


FUNCTIONS: dict[Any, _Function] = {
    names.shared: _shared,
    names.local: _local,
    names.forall: _forall,
    names.fence: _fence,
    names.fence_system: _fence,
    names.lane: lambda: integer(_in_a_grid().number % names.WARP_SIZE),
    names.barrier: _for_all(lambda _: None, is_barrier=True),
    names.block_sum: _for_all(lambda values: _total([*values.values()]), is_barrier=True),
    names.warp_sum: _for_all(lambda values: _total([*values.values()])),
    names.warp_any: _for_all(lambda votes: any(votes.values())),
    names.warp_all: _for_all(lambda votes: all(votes.values())),
    names.ballot: _for_all(lambda votes: np.uint32(sum(bool(v) << k for k, v in votes.items()))),
    names.shuffle: _shuffle(lambda lane, n: n % names.WARP_SIZE),
    names.shuffle_up: _shuffle(operator.sub),
    names.shuffle_down: _shuffle(operator.add),
    names.shuffle_xor: _shuffle(operator.xor),
    names.atomic_add: _atomic(np.add, races.ATOMIC),
    names.atomic_and: _atomic(np.bitwise_and, races.ATOMIC),
    names.atomic_or: _atomic(np.bitwise_or, races.ATOMIC),
    names.atomic_xor: _atomic(np.bitwise_xor, races.ATOMIC),
    names.atomic_min: _atomic(np.fmin, races.POLLED),
    names.atomic_max: _atomic(np.fmax, races.POLLED),
    names.atomic_exchange: _atomic(lambda old, new: new, races.POLLED),
    names.atomic_cas: _atomic(_compare_and_swap, races.POLLED),
}
