"""Runs saved launches again with other code, to time it and to compare its results.

These functions are for worker processes: a device does not survive a fork, nor code that faults.
"""

from __future__ import annotations

import hashlib
import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from gpubuild.plugin import Artifact
from gpubuild_runtime._device.array import Buffer
from gpubuild_runtime._device.discovery import device as find_device
from gpubuild_runtime._format.manifest import Stage
from gpubuild_runtime._format.reports import prints_start
from gpubuild_runtime._launch.recording import Observation
from gpubuild_runtime.driver import Code, Executable, Limits, Program

LEAST_GAIN = 1.02
"""What is less is taken for noise, and so is a gain of under `_LEAST_SECONDS` a launch."""
_LEAST_SECONDS = 0.5e-6
_ROUNDS = 7
_ALIGNMENT = 256


@dataclass(frozen=True)
class Machine:
    """A device, and which of a kernel's artifacts it takes."""

    description: str
    limits: Limits
    target: str


@dataclass
class Verdict:
    """Candidates are numbered from 1, and 0 is the code that a build makes without tuning."""

    best: int = 0
    gain: float = 1.0
    differing: list[int] = field(default_factory=list)
    """Those that were faster, and gave other results."""
    is_repeatable: bool = True


def _load(
    launch: Observation, stage: Stage, artifacts: Sequence[Artifact]
) -> tuple[Executable, str]:
    """The loaded code, and the target of the last artifact that the driver read."""
    targets = []

    def read(artifact: Artifact) -> bytes:
        targets.append(artifact.target)
        return artifact.data

    code = tuple(Code(a.format, a.target, a.symbol, a.details, partial(read, a)) for a in artifacts)
    program = Program(launch.kernel, stage.slots, code, stage.shared_bytes)
    return find_device(launch.device)._processor.load(program), targets[-1]


def machine(launch: Observation, stage: Stage, artifacts: Sequence[Artifact]) -> Machine:
    processor = find_device(launch.device)._processor
    return Machine(processor.description, processor.limits, _load(launch, stage, artifacts)[1])


class _Copy:
    """A launch's arguments on the device again, as aligned and as overlapping as they were."""

    def __init__(self, launch: Observation, stage: Stage) -> None:
        self._launch, self._device = launch, find_device(launch.device)
        self._processor = self._device._processor
        self._buffers: list[Buffer] = []
        self._values = launch.values[: len(stage.slots) - bool(stage.messages)]
        if stage.messages:
            size = 4 * prints_start(stage.messages)
            self._values.append(self._place(0, size))
            self._processor.fill(self._values[-1], b"\0", size, 0)
        self._written: list[tuple[int, int, int]] = []
        for slot, _ in launch.arrays:
            self._values[slot] = self._place(0, 0)  # An empty array is in no span.
        for number, (start, size, written) in enumerate(launch.spans):
            contents, address = launch.contents(number), self._place(start, size)
            self._processor.upload(address, contents, 0)
            if written:
                self._processor.upload(original := self._place(0, size), contents, 0)
                self._written.append((address, original, size))
            for slot, _ in launch.arrays:
                if 0 <= (offset := launch.values[slot] - start) < size:
                    self._values[slot] = address + offset

    def _place(self, like: int, size: int) -> int:
        self._buffers.append(Buffer(self._device, size + _ALIGNMENT, self._device._default_stream))
        return self._buffers[-1].address + (like - self._buffers[-1].address) % _ALIGNMENT

    def _bind(self, code: Executable) -> Callable[[], None]:
        launch, sizes = self._launch, dict(self._launch.arrays)
        bound = code.bind(launch.grid, launch.block, launch.shared_bytes)
        return partial(bound, 0, *self._values, *(sizes.get(slot, 0) for slot in code.sized_slots))

    def _restore(self) -> None:
        for address, original, size in self._written:
            self._processor.copy(address, original, size, 0)

    def result(self, code: Executable) -> bytes:
        """The digest of all that a launch may write."""
        self._restore()
        self._bind(code)()
        digest = hashlib.sha256()
        for address, _, size in self._written:
            self._processor.download(contents := np.empty(size, np.uint8), address, 0)
            digest.update(contents.data)
        return digest.digest()

    def seconds(self, codes: Mapping[int, Executable]) -> dict[int, float]:
        """Median times. They take turns, so that a change of clock speed meets them all."""
        launches = {number: self._bind(code) for number, code in codes.items()}
        times: dict[int, list[float]] = {number: [] for number in codes}
        for _ in range(_ROUNDS):
            marks = {}
            for number, launch in launches.items():
                # The first keeps the device busy while the timed one is queued.
                for _ in range(2):
                    self._restore()
                    start = self._device.event()
                    launch()
                    marks[number] = start, self._device.event()
            for number, (start, end) in marks.items():
                times[number].append(end.seconds_since(start))
        return {number: statistics.median(each) for number, each in times.items()}


def judge(
    launches: Sequence[Observation], stage: Stage, candidates: Sequence[Sequence[Artifact]]
) -> Verdict:
    """Find what takes least time over all the launches, of the code that gives the same bits."""
    codes = {k: _load(launches[0], stage, each)[0] for k, each in enumerate(candidates)}
    threads = max(math.prod(launch.block) for launch in launches)
    codes = {k: code for k, code in codes.items() if (code.max_threads or threads) >= threads}
    copies = [(_Copy(launch, stage), launch.count) for launch in launches]

    def gains(numbers: Sequence[int]) -> dict[int, float]:
        chosen = {number: codes[number] for number in (0, *numbers)}
        timed = [(copy.seconds(chosen), count) for copy, count in copies]
        totals = {k: sum(seconds[k] * count for seconds, count in timed) for k in chosen}
        most = min(totals[0] / LEAST_GAIN, totals[0] - _LEAST_SECONDS * sum(c for _, c in timed))
        return {k: totals[0] / totals[k] for k in numbers if 0 < totals[k] < most}

    def results(number: int) -> list[bytes]:
        return [copy.result(codes[number]) for copy, _ in copies]

    verdict = Verdict()
    if not (faster := gains([*codes][1:])):
        return verdict
    if (expected := results(0)) != results(0):
        return Verdict(is_repeatable=False)
    for number in sorted(faster, key=faster.__getitem__, reverse=True):
        if results(number) != expected:
            verdict.differing.append(number)
        elif again := gains([number]):  # The best of many figures is partly luck.
            verdict.best, verdict.gain = number, again[number]
            break
    return verdict
