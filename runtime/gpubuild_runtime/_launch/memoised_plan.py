"""Remembers the launches that a plan makes for some shapes, so that a repeat skips its arithmetic.

Choosing among a loop's strategies can take hundreds of steps, which depend on the arrays' addresses
only through their alignment. The launches are therefore the same for all aligned arrays of one
shape, but for the arguments that are passed straight on.
"""

from __future__ import annotations

import functools
import marshal
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..driver import Launch, Processor
from .plan import Plan

if TYPE_CHECKING:
    from .._device.failures import Failures
    from .._format.manifest import Overload
    from .stage import LoadedStage

_REMEMBERED_SHAPES = 256
_Getter = Callable[[Sequence[Any]], Any]


class _Memo(NamedTuple):
    extents: list[tuple[int, int, int, int]]
    """For each pair of arrays that must not overlap: their addresses' slots, and their bytes."""
    launches: list[tuple[Launch, _Getter]]
    """Each picks its arguments from a run's values, its buffers and the constants."""
    constants: tuple[Any, ...]


class _Dependence(NamedTuple):
    """What a plan's decisions depend on."""

    slots: set[int]
    """The registers that they read, other than addresses."""
    addresses: list[int]
    low_bits: int
    """All that they read of those."""


class MemoisedPlan(Plan):
    """A plan that runs as any other where it waits, loops, or is given unusual addresses."""

    def __init__(
        self,
        name: str,
        overload: Overload,
        plan: Mapping[str, Any],
        processor: Processor,
        stages: Sequence[LoadedStage],
        failures: Failures | None = None,
    ) -> None:
        super().__init__(name, overload, plan, processor, stages, failures)
        self._recorder = functools.cache(lambda: _Recorder(name, overload, plan, processor, stages))
        self._memos: dict[bytes, _Memo] = {}
        self._has_run = False
        own, first = self._origin - 1, self._origin + 3
        self._buffer_registers = range(first, first + len(self._sizes))
        addresses = [slot for slot, _, _ in self._arrays.values()]
        constants = dict(enumerate(self._initial, self._buffer_registers.stop))
        self._dependence = found = _dependence(
            plan["steps"], own, {*addresses, *self._buffer_registers}, constants
        )
        extents = {k for _, shape, _ in self._arrays.values() for k in range(own)[shape]}
        self._key = _getter(sorted({*found.slots, *extents} & {*range(own)}) if found else ())

    def run(self, stream: int, *values: Any) -> Any:
        found = self._dependence
        if found is None or not self._has_run:
            self._has_run = True
            return super().run(stream, *values)
        for slot in found.addresses:
            if values[slot] & found.low_bits:
                return super().run(stream, *values)
        key = marshal.dumps(self._key(values), 2)  # Unlike a tuple, it tells 0.0 from -0.0.
        extents, launches, constants = self._memos.get(key) or self._record(key, values)
        if self._overlaps and self._overlap(self._pairs, values):  # Views say so in their slots.
            return super().run(stream, *values)
        for a, b, a_size, b_size in extents:
            if -b_size < values[b] - values[a] < a_size and self._overlap(self._pairs, values):
                return super().run(stream, *values)
        known = (*constants, *(self._buffers(stream).addresses if self._sizes else ()), *values)
        for launch, arguments in launches:
            launch(stream, *arguments(known))
        return None

    def _record(self, key: bytes, values: Sequence[Any]) -> _Memo:
        own, buffers = self._origin - 1, self._buffer_registers
        registers = [*values[:own], *self._given, *[0] * len(buffers), *self._initial, 0]
        for k, rounded in self._narrow:
            registers[k] = rounded(registers[k])
        made: Any = []
        self._recorder()._steps(registers, made)

        # Counted from the end, since the number of constants is not known yet.
        places = {k: k - len(values) for k in range(own)}
        places |= {k: k - buffers.stop - len(values) for k in buffers}
        places |= {self._reports: -1} if len(values) > own else {}
        constants, launches = list[Any](), []
        for launch, sources, arguments in made:
            chosen = []
            for source, argument in zip((*sources, self._reports), arguments, strict=False):
                chosen.append(places.get(source, len(constants)))
                constants += [argument] * (source not in places)
            launches.append((launch, _getter(chosen)))
        sizes = {k: n * math.prod(values[shape]) for k, (_, shape, n) in self._arrays.items()}
        extents = [
            (self._arrays[j][0], self._arrays[k][0], sizes[j], sizes[k])
            for j, k in (self._pairs if self._other else ())
        ]
        if len(self._memos) >= _REMEMBERED_SHAPES:
            self._memos.clear()
        self._memos[key] = memo = _Memo(extents, launches, tuple(constants))
        return memo


class _Recorder(Plan):
    """Its steps take a list in place of a stream, and add their launches to that."""

    def _launcher(self, stage: Any, grid: Any, arguments: Any, *rest: Any) -> Any:
        recorded: Any = _RecordedStage(stage, arguments)
        return super()._launcher(recorded, grid, arguments, *rest)


class _RecordedStage:
    def __init__(self, stage: LoadedStage, registers: Sequence[int]) -> None:
        self._stage, self._registers = stage, registers

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stage, name)

    def bind(self, *shape: Any) -> Callable[..., None]:
        launch = self._stage.bind(*shape)
        return lambda made, *arguments: made.append((launch, self._registers, arguments))


def _getter(positions: Sequence[int]) -> _Getter:
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return lambda values: [values[k] for k in positions]


def _flattened(steps: Sequence[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    for step in steps:
        yield step
        for inner in {"if": step[2:], "block": step[1:]}.get(step[0], ()):
            yield from _flattened(inner)


def _dependence(
    steps: Sequence[Sequence[Any]], slots: int, addresses: set[int], constants: dict[int, Any]
) -> _Dependence | None:
    """None if the launches depend on more than scalars, shapes and the low bits of addresses."""
    read, mixed, low_bits = set[int](), set[int](), 0
    for step in _flattened(steps):
        used: Sequence[int] = ()
        targets: Sequence[int] = ()
        match step:
            case ["set", target, name, _, *used]:
                targets = [target]
                if not (mixed.isdisjoint(used) and addresses.isdisjoint(used)):
                    read.update(used)
                    if name in ("copy", "or"):
                        mixed.add(target)
                    elif name == "and" and constants.get(used[1], -1) >= 0:
                        low_bits |= constants[used[1]]
                    else:
                        return None
                    used = ()
            case ["launch", _, grid, arguments, *rest]:
                used = [*grid, *rest[:1]]
                if not mixed.isdisjoint(arguments):
                    return None
            case ["if", condition, _, _] | ["fail", _, condition]:
                used = [condition]
            case ["occupancy", _, *targets] | ["supports", _, _, *targets]:
                pass
            case ["block", _] | ["break", _] | ["return"]:
                pass
            case _:
                return None
        if not (mixed.isdisjoint(used) and addresses.isdisjoint(used)):
            return None
        read.update(used)
        for target in targets:
            if target < slots or target in addresses:
                return None
            constants.pop(target, None)
    tested = sorted(read & addresses)
    return (
        None if tested and tested[-1] >= slots else _Dependence(read - addresses, tested, low_bits)
    )
