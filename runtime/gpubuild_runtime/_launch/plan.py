"""Runs the plan of a kernel that has `forall` loops. docs/contributing/formats.md describes it."""

from __future__ import annotations

import contextlib
import functools
import itertools
import marshal
import math
import operator
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import ArgumentError, ArtifactError, LaunchError
from .._format import plan_arithmetic
from .._format.datatypes import Scalar, align, leaves, number_type
from ..driver import Processor, Program, Slot

if TYPE_CHECKING:
    from .._device.failures import Failures
    from .._device.operands import Operand
    from .._format.manifest import Overload
    from .stage import LoadedStage

VERSION = 3

_Step = Callable[[list[Any], int], int | None]
"""Takes the registers and the stream. A jump gives 2 * depth + 1 to break, or + 2 to continue."""
_RETURN = 1 << 30
_KEPT_STREAMS = 8
_WORTH_REMEMBERING = 5
_REMEMBERED_RESULTS = 64
_BLOCK_SIZES = (256, 128, 64, 32)
_USUAL_RESIDENT_THREADS = 2048


def _has_step(steps: Any, kind: str) -> bool:
    """Whether some of a plan's steps, at any depth, are of a kind."""
    if not isinstance(steps, list):
        return False
    return steps[:1] == [kind] or any(_has_step(step, kind) for step in steps)


class _Buffers:
    """The memory of one thread's runs on one stream, which that stream's order keeps apart."""

    def __init__(self, processor: Processor, sizes: Sequence[int]) -> None:
        self._processor = processor
        self.addresses = [self._allocate(size)[0] for size in sizes]
        self._scratch: dict[int, tuple[int, int, Callable[[], Any]]] = {}

    def _allocate(self, size: int) -> tuple[int, Callable[[], Any]]:
        address = self._processor.allocate(size)
        free = weakref.finalize(self, self._processor.free, address)
        free.atexit = False
        return address, free

    def reserve(self, number: int, size: int, stream: int) -> int:
        """The address of a piece of scratch memory, which grows to the largest size asked for."""
        if number in self._scratch and self._scratch[number][0] < size:
            free = self._scratch.pop(number)[2]
            if not (stream and self._processor.is_capturing(stream)):  # Else a graph needs it.
                free()
        if number not in self._scratch:
            self._scratch[number] = size, *self._allocate(size)
        return self._scratch[number][1]


class Plan:
    """A plan on one device. Several threads may run it at once."""

    def __init__(
        self,
        name: str,
        overload: Overload,
        plan: Mapping[str, Any],
        processor: Processor,
        stages: Sequence[LoadedStage],
        failures: Failures | None = None,
    ) -> None:
        self._failures = failures
        self._name, self._processor, self._stages = name, processor, stages
        self._parameters = parameters = overload.parameters
        self._local = threading.local()
        types: list[Scalar | None] = []
        self._arrays: dict[int, tuple[int, slice, int]] = {}
        """By parameter, the slot of its address, those of its shape, and its element's size."""
        self._overlaps: dict[int, int] = {}
        """If the arrays may be views: by parameter, the slot that names one that it overlaps."""
        for k, p in enumerate(parameters):
            if p.passing.layout_of is not None:
                self._overlaps[p.passing.layout_of] = len(types)
            if p.kind == "value":
                types += (leaf.type for leaf in leaves(p.type))
            else:
                first = len(types)
                types += [None] * (1 + p.rank)
                self._arrays[k] = first, slice(first + 1, len(types)), p.type.size
        self._narrow = [
            (k, plan_arithmetic.rounding(scalar))
            for k, scalar in enumerate(types)
            if scalar is not None and scalar.is_float
        ]
        self._origin = len(types) + 1
        self._given = [processor.limits.compute_units, 0, 0, 0]
        try:
            if plan["version"] not in range(1, VERSION + 1):
                raise ArtifactError(f"{name} was built by a newer gpubuild: upgrade it")
            self._sizes = [int(size) for size in plan["buffers"]]
            self._initial = [
                float.fromhex(v) if isinstance(v, str) else int(v) for v in plan["registers"]
            ]
            self._count = len(types) + len(self._given) + len(self._sizes) + len(self._initial)
            self._reports = self._count
            returned = plan["returns"]
            self._gives_tuple = isinstance(returned, list)
            self._returned = [
                *map(number_type, returned if self._gives_tuple else filter(None, [returned]))
            ]
            self._results = [leaf.type for each in self._returned for leaf in leaves(each)]
            self._same = {(j, k) for j, k in plan["same"]}
            self._launched: list[LoadedStage] = []
            self._steps = self._sequence(plan["steps"])
            self._other = other = plan.get("overlapping") or {}
            self.fetches = _has_step(plan["steps"], "fetch")
            """Whether a run may read a value from the device."""
            self.waits = any(
                each["buffers"] or _has_step(each["steps"], "reserve")
                for each in (plan, other or plan)
            )
            """Whether a run does more than queue launches that could be replayed on any stream."""
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise ArtifactError(
                f"the plan of {name} is damaged ({error!r}): build it again"
            ) from None
        # Loading now keeps a run from stopping halfway. Of uncompiled stages, one stands for all.
        for stage in self._launched:
            if stage.is_compiled or stage is self._launched[-1]:
                _ = stage.max_threads
        self._pairs = [
            (j, k)
            for j, k in itertools.combinations(self._arrays, 2)
            if parameters[j].written or parameters[k].written
        ]
        # A pointer's slots do not say how far its array goes, so only `check` can tell for it.
        self._refused = [
            pair
            for pair in self._pairs
            if not other or any(parameters[k].kind != "array" for k in pair)
        ]
        self._defers = any(stage.defers for stage in stages)
        self.returns = returned is not None
        self._overlapping = functools.cache(
            lambda: Plan(
                name, overload, {**plan, **other, "overlapping": None}, processor, stages, failures
            )
        )

    def check(self, operands: Sequence[Operand | None]) -> None:
        """Refuse arguments whose overlap would make iterations depend on each other.

        Only plans before version 3 have no steps for such arguments.
        """
        for j, k in self._refused:
            a, b = operands[j], operands[k]
            if a is None or b is None or not a.overlaps(b):
                continue
            if not a.same_view(b):
                problem = "overlap"
            elif (j, k) not in self._same:
                problem = "are the same array, of which an iteration uses more than its own element"
            else:
                continue
            raise ArgumentError(f"{self._about(j, k, problem)}: pass a copy")

    def _about(self, j: int, k: int, problem: str) -> str:
        first, second = self._parameters[j], self._parameters[k]
        return (
            f"{self._name}: arguments {first.name!r} and {second.name!r} {problem}, and the "
            f"kernel writes {first.name if first.written else second.name!r}"
        )

    def are_apart(self, *values: Any) -> bool:
        """A quick test, on the slots of contiguous arrays, that leaves `check` nothing to do."""
        return not (self._refused and self._overlap(self._refused, values))

    def _overlap(
        self, pairs: Sequence[tuple[int, int]], values: Sequence[Any]
    ) -> tuple[int, int] | None:
        """Two parameters whose arrays overlap, other than as one view where that is allowed."""
        for j, k in pairs:
            (a, a_shape, a_size), (b, b_shape, b_size) = self._arrays[j], self._arrays[k]
            distance = values[b] - values[a]
            if self._overlaps:
                if values[self._overlaps[j]] == 1 + k or values[self._overlaps[k]] == 1 + j:
                    return j, k
                if distance or (j, k) in self._same:  # Else they are one view, or one is empty.
                    continue
            a_size, b_size = (
                a_size * math.prod(values[a_shape]),
                b_size * math.prod(values[b_shape]),
            )
            if -b_size < distance < a_size and a_size and b_size:
                is_one_view = not distance and values[a_shape] == values[b_shape]
                if not (is_one_view and (j, k) in self._same):
                    return j, k
        return None

    def run(self, stream: int, *values: Any) -> Any:
        """Queue the stages, waiting only where a value is needed, and give the kernel's result.

        If any stage `defers`, the last value is the address of the report buffer that they share.
        """
        if self._other and (pair := self._overlap(self._pairs, values)):
            if self._other["in_order"]:
                about = self._about(*pair, "overlap")
                message = f"{about}, so it runs in order: pass a copy to run it in parallel"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
            return self._overlapping().run(stream, *values)
        own, buffers = self._origin - 1, self._buffers(stream).addresses if self._sizes else ()
        registers = [*values[:own], *self._given, *buffers, *self._initial]
        registers.append(values[-1] if len(values) > own else 0)
        for k, rounded in self._narrow:
            registers[k] = rounded(registers[k])
        self._steps(registers, stream)
        if not self.returns:
            return None
        if self._failures and self._defers:
            self._failures.wait(stream)
        numbers = iter(registers[self._reports + 1 :])
        results = [
            each.dtype.type(value if isinstance(each, Scalar) else complex(value, next(numbers)))
            for each, value in zip(self._returned, numbers, strict=True)
        ]
        return tuple(results) if self._gives_tuple else results[0]

    def _buffers(self, stream: int) -> _Buffers:
        kept: dict[int, _Buffers] = vars(self._local).setdefault("buffers", {})
        if stream not in kept:
            if len(kept) >= _KEPT_STREAMS:
                kept.clear()
            kept[stream] = _Buffers(self._processor, self._sizes)
        return kept[stream]

    @contextlib.contextmanager
    def own_buffers(self) -> Iterator[object]:
        """Give the runs inside it memory that no other will use, and which lasts as the result."""
        plans = [self, self._overlapping()] if self._other else [self]
        usual = [vars(plan._local).pop("buffers", {}) for plan in plans]
        try:
            yield [vars(plan._local).setdefault("buffers", {}) for plan in plans]
        finally:
            for plan, kept in zip(plans, usual, strict=True):
                plan._local.buffers = kept

    def _registers(self, numbers: Sequence[int]) -> Sequence[int]:
        if not all(isinstance(number, int) and 0 <= number < self._count for number in numbers):
            raise IndexError(f"no such registers: {numbers}")
        return numbers

    def _sequence(self, encoded: Sequence[Sequence[Any]]) -> _Step:
        steps: list[_Step] = []
        for computes, group in itertools.groupby(encoded, lambda step: step[0] == "set"):
            run = list(group)
            made = [self._step(step) for step in run]
            steps += (
                [_remembering(run, made)] if computes and len(run) >= _WORTH_REMEMBERING else made
            )

        def sequence(registers: list[Any], stream: int) -> int | None:
            for step in steps:
                if jump := step(registers, stream):
                    return jump
            return None

        return sequence

    def _step(self, step: Sequence[Any]) -> _Step:
        match step:
            case ["set", target, name, kind, *operands]:
                function = plan_arithmetic.find(name, kind)
                return _setter(function, *self._registers([target, *operands]))
            case ["launch", number, [x, y, z], arguments, *threads] if len(threads) < 2:
                shape = self._registers([x, y, z, *threads])
                return self._launcher(self._stages[number], shape, self._registers(arguments))
            case ["launch", number, [x, y, z], arguments, threads, int(shared_bytes)]:
                shape, stage = self._registers([x, y, z, threads]), self._stages[number]
                return self._launcher(stage, shape, self._registers(arguments), shared_bytes)
            case ["supports", number, int(shared_bytes), target]:
                is_supported = self._stages[number].is_supported(shared_bytes)
                return _setter(lambda: is_supported, *self._registers([target]))
            case ["occupancy", number, size, count]:
                self._registers([size, count])
                best = _fullest_blocks(self._stages[number])

                def tell(registers: list[Any], stream: int) -> None:
                    registers[size], registers[count] = best

                return tell
            case ["reserve", target, int(piece), size]:
                self._registers([target, size])

                def reserve(registers: list[Any], stream: int) -> None:
                    registers[target] = self._buffers(stream).reserve(
                        piece, registers[size], stream
                    )

                return reserve
            case ["fetch", buffer, *fields]:
                return self._fetcher(buffer, fields)
            case ["if", condition, first, second]:
                then, otherwise = self._sequence(first), self._sequence(second)
                self._registers([condition])
                return lambda r, stream: (then if r[condition] else otherwise)(r, stream)
            case ["block" | "loop" as kind, body]:
                return _labelled(self._sequence(body), repeats=kind == "loop")
            case ["break" | "continue" as kind, int(depth)]:
                jump = 2 * depth + (1 if kind == "break" else 2)
                return lambda registers, stream: jump
            case ["fail", str(message), source]:
                self._registers([source])

                def fail(registers: list[Any], stream: int) -> None:
                    problem = message.replace("{}", str(registers[source]))
                    raise LaunchError(f"cannot run {self._name}: {problem}")

                return fail
            case ["warn", str(message)]:
                text = f"{self._name}: {message}"
                return lambda registers, stream: warnings.warn(text, RuntimeWarning, stacklevel=1)
            case ["return", *sources]:
                self._registers(sources)

                def give(registers: list[Any], stream: int) -> int:
                    registers += [registers[source] for source in sources]
                    return _RETURN

                return give
        raise ValueError(f"unknown step {step}")

    def _launcher(
        self,
        stage: LoadedStage,
        grid: Sequence[int],
        arguments: Sequence[int],
        shared_bytes: int = 0,
    ) -> _Step:
        (x, y, z, *threads), fixed = grid, stage.stage.block or (1, 1, 1)
        if not shared_bytes:  # A stage that is given some may not be for this device.
            self._launched.append(stage)
        most_x, most_y, most_z = limits = self._processor.limits.grid
        arguments = [*arguments, *[self._reports] * stage.defers]
        origin = slice(self._origin, self._origin + 3)

        def launch(r: list[Any], stream: int) -> None:
            shape = r[x], r[y], r[z]
            if min(shape) <= 0:
                return
            block = (r[threads[0]], 1, 1) if threads else fixed
            if shape[0] <= most_x and shape[1] <= most_y and shape[2] <= most_z:
                stage.bind(shape, block, shared_bytes)(stream, *[r[k] for k in arguments])
                return
            for first in itertools.product(*map(range, (0, 0, 0), shape, limits)):
                r[origin] = first
                i, j, k = (
                    min(n - at, most) for n, at, most in zip(shape, first, limits, strict=True)
                )
                stage.bind((i, j, k), block, shared_bytes)(stream, *[r[k] for k in arguments])
            r[origin] = 0, 0, 0

        return launch

    def _fetcher(self, buffer: int, encoded: Sequence[Sequence[Any]]) -> _Step:
        fields = [
            (target, Program("", (Slot(Scalar(kind)),), ()).layout, int(offset))
            for target, kind, offset in encoded
        ]
        self._registers([buffer, *(target for target, _, _ in fields)])
        size = max(offset + align(layout.size, 4) for _, layout, offset in fields)

        def fetch(registers: list[Any], stream: int) -> None:
            data = np.empty(size, np.uint8)
            self._processor.download(data, registers[buffer], stream)
            if self._failures:
                self._failures.check()
            for target, layout, offset in fields:
                (registers[target],) = layout.unpack_from(data.data, offset)

        return fetch


def _fullest_blocks(stage: LoadedStage) -> tuple[int, int]:
    """The largest block that puts the most threads on a compute unit, and how many fit there."""
    fixed = stage.stage.block
    sizes = [fixed[0]] if fixed else [size for size in _BLOCK_SIZES if size <= stage.max_threads]
    choices = (
        (size, stage.resident_blocks(size) or _USUAL_RESIDENT_THREADS // size)
        for size in sizes or _BLOCK_SIZES[-1:]
    )
    return max(choices, key=math.prod)


def _setter(function: Callable[..., Any], target: int, *operands: int) -> _Step:
    if len(operands) == 2:
        a, b = operands

        def set_from_two(registers: list[Any], stream: int) -> None:
            registers[target] = function(registers[a], registers[b])

        return set_from_two

    def set_from_any(registers: list[Any], stream: int) -> None:
        registers[target] = function(*[registers[k] for k in operands])

    return set_from_any


def _remembering(encoded: Sequence[Sequence[Any]], steps: Sequence[_Step]) -> _Step:
    """A run of `set` steps, which looks its results up if it has had the same inputs before.

    Most such runs work out a grid, and take longer than a small launch does.
    """
    inputs, outputs = set[int](), set[int]()
    for _, target, _, _, *operands in encoded:
        inputs |= set(operands) - outputs
        outputs.add(target)
    read = operator.itemgetter(*inputs)
    known: dict[bytes, list[tuple[int, Any]]] = {}

    def compute(registers: list[Any], stream: int) -> None:
        key = marshal.dumps(read(registers), 2)  # Unlike a tuple, it tells 0.0 from -0.0.
        if results := known.get(key):
            for target, value in results:
                registers[target] = value
            return
        for step in steps:
            step(registers, stream)
        if len(known) >= _REMEMBERED_RESULTS:
            known.clear()
        known[key] = [(target, registers[target]) for target in outputs]

    return compute


def _labelled(body: _Step, repeats: bool) -> _Step:
    def labelled(registers: list[Any], stream: int) -> int | None:
        jump = body(registers, stream)
        while repeats and (jump is None or jump == 2):
            jump = body(registers, stream)
        return jump - 2 if jump and jump > 2 else None

    return labelled
