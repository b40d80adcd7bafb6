"""Tunes a project's kernels: compiles each backend's choices, and has saved launches judge them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from gpubuild import ir
from gpubuild.plugin import Artifact, Choice, Limits
from gpubuild_runtime import Error
from gpubuild_runtime._format.manifest import Overload
from gpubuild_runtime._launch.recording import Observation, signature

from ..build.pipeline import Build
from ..diagnostics import Failure
from ..lowering.lowering import Lowering, deep_recursion
from ..lowering.precompiled import is_precompiled
from ..lowering.tuning_keys import keys_of
from ..plugins import workers
from ..plugins.blame import blaming
from ..plugins.registry import installed
from ..project import tuning_file
from ..project.toolchain import Toolchain
from ..project.tuning_file import Tuned
from . import replay

T = TypeVar("T")

_MAX_LAUNCHES = 4
"""Of a kernel's distinct launches, so many are timed: those with most threads in all."""


@dataclass(frozen=True)
class Outcome:
    """What came of one kernel on one device."""

    kernel: str
    text: str
    failed: bool = False
    keys: Sequence[tuple[str, str, str, str]] = ()
    """If it was measured, the keys of the entries that `entry` replaces."""
    entry: Tuned | None = None


class _Stopped(Exception):
    """A job failed, for the reason given."""


@dataclass(frozen=True)
class _Subject:
    """One overload of a kernel, for one backend. Its methods are jobs."""

    toolchain: Toolchain
    backend: str
    encoded: bytes

    def _lowering(self) -> tuple[Lowering, ir.Kernel]:
        lowering = Lowering(self.toolchain, installed().backend(self.backend))
        return lowering, lowering.stages(self.encoded)[0]

    def untuned(self) -> tuple[Sequence[str], Sequence[Artifact]]:
        lowering, kernel = self._lowering()
        return keys_of(lowering.prepared(self.encoded)), lowering.code(kernel)[0]

    def choices(self, launch: Observation, limits: Limits) -> list[Choice]:
        lowering, kernel = self._lowering()
        plugin, context = lowering.backend.plugin, lowering.context
        with blaming(lowering.backend, f"listing choices for {kernel.name}", kernel.location):
            found = list(plugin.choices(kernel, launch.grid, launch.block, limits, context))
            if not all(map(tuning_file.is_choice, found)):
                raise TypeError("a choice must map strings to integers, booleans or strings")
        return found

    def compiled(self, choice: Choice, target: str) -> Sequence[Artifact]:
        """Nothing, if the kernel cannot be compiled in that way."""
        lowering, kernel = self._lowering()
        try:
            return lowering.chosen_code(kernel, choice, target)[0]
        except Failure as failure:
            if failure.is_about_source:
                return ()
            raise


def _guarded(job: Callable[[], T]) -> T | _Stopped:
    try:
        with deep_recursion():
            return job()
    except Failure as failure:
        return _Stopped(failure.diagnostics[0].message)
    except (Error, OSError, MemoryError) as error:
        return _Stopped(str(error) or "there is not enough memory")


class Tuner:
    """For a build that has translated its sources without error."""

    def __init__(self, work: Build, launches: Sequence[Observation]) -> None:
        self._work, self._launches = work, launches

    def outcomes(self, names: Sequence[str]) -> Iterator[Outcome]:
        """Tune the kernels of these names that were launched."""
        for package, output in self._work.lower(in_place=True).items():
            for entry in output.kernels:
                sources = self._work.kernels[package][entry.name].overloads
                for source, overload in zip(sources, entry.overloads, strict=True):
                    if entry.name in names and not is_precompiled(source.encoded):
                        yield from self._of_overload(entry.name, source.encoded, overload)

    def _of_overload(self, name: str, encoded: bytes, overload: Overload) -> Iterator[Outcome]:
        by_device: dict[tuple[str, str], list[Observation]] = {}
        for launch in sorted(self._launches, key=lambda each: -each.threads * each.count):
            if (launch.kernel, launch.signature) == (name, signature(overload)):
                by_device.setdefault((launch.device, launch.backend), []).append(launch)
        for (_, backend), launches in by_device.items():
            if backend in overload.backends:
                subject = _Subject(self._work.toolchain, backend, encoded)
                try:
                    yield self._tune(subject, overload, launches[:_MAX_LAUNCHES])
                except _Stopped as reason:
                    yield Outcome(name, f"could not be tuned: {reason}", failed=True)

    def _tune(
        self, subject: _Subject, overload: Overload, launches: Sequence[Observation]
    ) -> Outcome:
        first, [stage] = launches[0], overload.stages
        [(digests, untuned)] = self._run([subject.untuned])
        [machine] = self._run([partial(replay.machine, first, stage, untuned)])
        [choices] = self._run([partial(subject.choices, first, machine.limits)])
        compiled = self._run([partial(subject.compiled, c, machine.target) for c in choices])
        usable = [(choice, code) for choice, code in zip(choices, compiled, strict=True) if code]
        if not usable:
            return Outcome(first.kernel, f"has no choices on {first.device}")
        candidates = [untuned, *(code for _, code in usable)]
        [verdict] = self._run([partial(replay.judge, launches, stage, candidates)])
        if not verdict.is_repeatable:
            text = "gives other bits each time, as float atomics do, so no choice can be checked"
            return Outcome(first.kernel, text)
        keys = [(first.kernel, subject.backend, machine.target, digest) for digest in digests]
        tried = f"{len(usable)} choices timed"
        if verdict.differing:
            tried += f"; {len(verdict.differing)} faster but not to the same bits"
        if not verdict.best:
            return Outcome(first.kernel, f"is best as it is ({tried})", keys=keys)
        gain, choice = f"{verdict.gain:.2f} times as fast", usable[verdict.best - 1][0]
        shape = f"a grid of {_shown(first.grid)} blocks of {_shown(first.block)}"
        entry = Tuned(*keys[0], f"{gain} on {machine.description}, with {shape}", choice)
        text = f"is {gain} with {tuning_file.spelled(choice)} ({tried})"
        return Outcome(first.kernel, text, keys=keys, entry=entry)

    def _run(self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        guarded = [partial(_guarded, job) for job in jobs]
        timeout = self._work.toolchain.config.timeout
        results: dict[int, Any] = dict(workers.run(guarded, timeout, True, lambda _: None))
        for result in results.values():
            if isinstance(result, workers.Died):
                raise _Stopped(f"a process {result.how}\n{result.output}".rstrip())
            if isinstance(result, _Stopped):
                raise result
        return [results[number] for number in range(len(jobs))]


def _shown(extents: Sequence[int]) -> str:
    return "x".join(map(str, extents)).removesuffix("x1").removesuffix("x1")
