"""One build: claim the sources, translate, lower, and publish if all went well."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from gpubuild.plugin import Diagnostic
from gpubuild.plugin._diagnostics import NEVER_MADE
from gpubuild_runtime._format.manifest import FOLDER

from .. import diagnostics
from ..cache import digests, identity
from ..diagnostics import Failure
from ..lowering import precompiled
from ..lowering.lowering import Lowered, Lowering
from ..plugins import blame
from ..plugins.registry import installed
from ..project import tuning_file
from ..project.discovery import Sources
from ..project.toolchain import Toolchain
from . import entries, publishing, translation
from .claims import Claim, claim
from .entries import Translated
from .publishing import Output, Published
from .stamp import BuildStamp
from .translation import TranslatedUnit

if TYPE_CHECKING:
    from ..plugins.workers import Died, Pool

T = TypeVar("T")

Progress = Callable[[str, int, int], None]
"""Told the step's name, and how many of how many jobs are done."""


@dataclass
class _Kernel:
    """A kernel's overloads, with the unit that they came from."""

    claim: Claim
    inputs: Mapping[str, str]
    overloads: list[Translated] = field(default_factory=list)


@dataclass
class LastBuild:
    """What one build of a watch leaves to the next. Each build replaces it, so it never grows."""

    inputs: Mapping[str, str] = field(default_factory=dict)
    verified: frozenset[str] = frozenset()
    """The digests of the kernels' IR."""
    recalled: Mapping[str, TranslatedUnit] = field(default_factory=dict)
    """The translations that came from the cache, by their keys."""
    lowered: Mapping[str, Lowered] = field(default_factory=dict)
    """By cache key."""
    published: Mapping[Path, Published] = field(default_factory=dict)
    pool: Pool | None = None


@dataclass
class Build:
    """The steps of a build, to be called in order, and what they have found."""

    toolchain: Toolchain
    sources: Sources
    progress: Progress | None = None
    on_wait: Callable[[float], None] = lambda seconds: None
    """Told how long a worker has been at one job. It may raise, to abandon the build."""
    diagnostics: list[Diagnostic] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    units: list[tuple[Claim, TranslatedUnit]] = field(default_factory=list)
    inputs: dict[str, str] = field(default_factory=dict)
    """The digest of every file that was read or looked for, by absolute path."""
    compiled: set[str] = field(default_factory=set)
    """The kernels that a backend compiled anew."""
    kernels: dict[str, dict[str, _Kernel]] = field(default_factory=dict)
    """By package, then by name."""
    generated: dict[str, dict[str, str]] = field(default_factory=dict)
    memory: LastBuild = field(default_factory=LastBuild)
    started_ns: int = field(default_factory=time.time_ns)
    is_project: bool = False
    """Whether the sources are all of a project's, and not loose files."""
    stale_tuning: list[tuning_file.Tuned] = field(default_factory=list)
    warns_of_tuning: bool = True

    @property
    def reported(self) -> tuple[Diagnostic, ...]:
        return diagnostics.settle(self.diagnostics, self.toolchain.config.warnings)

    @property
    def ok(self) -> bool:
        return not diagnostics.has_errors(self.reported)

    def claim(self) -> None:
        self.claims = claim(self.toolchain, self.sources, self.diagnostics)

    def translate(self) -> None:
        digest = functools.cache(digests.of_path)
        before = {path: digest(path) for path in self.memory.inputs}
        environment = translation.environment()
        units: dict[int, TranslatedUnit] = {}
        jobs: dict[int, translation.Job] = {}
        earlier, recalled = self.memory.recalled, dict[str, TranslatedUnit]()
        for number, each in enumerate(self.claims):
            self.inputs.update((str(path), digest(str(path))) for path in each.unit.files)
            with self._collecting():
                name = each.frontend.name
                job = translation.Job.of(self.toolchain, name, each.unit, environment, digest)
                if found := job.recall(digest, earlier.get(job.key)):
                    units[number] = recalled[job.key] = found
                else:
                    jobs[number] = replace(
                        job, known=before | job.known, verified=self.memory.verified
                    )
        for name, count in Counter(job.frontend for job in jobs.values()).items():
            if count > 1:
                self.toolchain.prepare(installed().frontend(name))
        if jobs:
            self.toolchain.tool_files()  # Once here, rather than in every worker.
            # So that a file saved just before the build is not taken for one saved during it.
            lag = self.started_ns + translation.TIMESTAMP_LAG_NS - time.time_ns()
            time.sleep(min(max(lag, 0), translation.TIMESTAMP_LAG_NS) / 1e9)
        for number, result in self._run("Translating", jobs, reuse=False):
            if not isinstance(result, TranslatedUnit):
                job = jobs[number]
                frontend = self.claims[number].frontend
                error = blame.death(result, frontend, job.description, None, self._in_project)
                # What it had read went with it, so any of the project's files may be the cause.
                files = [str(path) for package in self.sources.packages for path in package.files]
                result = TranslatedUnit((), (error,), {p: digest(p) for p in files} | job.known)
            units[number] = result
        for number, unit in sorted(units.items()):
            self._add(self.claims[number], unit)
        made = {(k.location.path, k.location.line) for unit in units.values() for k in unit.kernels}
        self.diagnostics = [
            d
            for d in self.diagnostics
            if not (
                d.message == NEVER_MADE
                and d.location
                and (d.location.path, d.location.line) in made
            )
        ]
        encoded = (kernel.encoded for unit in units.values() for kernel in unit.kernels)
        self.memory.inputs, self.memory.recalled = self.inputs, recalled
        self.memory.verified = frozenset(map(entries.code_digest, encoded))

    def lower(self, in_place: bool) -> dict[str, Output]:
        """Each package's output, by its name."""
        kernels = [kernel for found in self.kernels.values() for kernel in found.values()]
        results = self._lower_all([overload for kernel in kernels for overload in kernel.overloads])
        config = self.toolchain.config
        outputs = {}
        listed: dict[int, dict[str, str]] = {}
        for package, found in self.kernels.items():
            made, code = [], dict[str, bytes]()
            for kernel in found.values():
                overloads = [(overload, results[overload.encoded]) for overload in kernel.overloads]
                for lowered in (each for _, by in overloads for each in by.values()):
                    code.update(lowered.files)
                if any(len(by_backend) < len(config.backends) for _, by_backend in overloads):
                    continue
                if id(kernel.inputs) not in listed:
                    listed[id(kernel.inputs)] = self.project_files(kernel.inputs, in_place)
                    if not in_place:  # Some backends reformat it for the sdist.
                        listed[id(kernel.inputs)].pop("pyproject.toml", None)
                with self._collecting():
                    frontend, read = kernel.claim.frontend.name, listed[id(kernel.inputs)]
                    entry = entries.join(overloads, frontend, config.optional_backends, read)
                    made.append(precompiled.with_choices(entry, config.tuning))
            outputs[package] = Output(made, code, self.generated.get(package, {}))
        if config.tuning and not (self.toolchain.draft or config.checked is True):
            built = [kernel for output in outputs.values() for kernel in output.kernels]
            names = {kernel.name for _, unit in self.units for kernel in unit.kernels}
            stale = tuning_file.stale(config.tuning, built, names if self.is_project else None)
            self.stale_tuning = [entry for entry, _ in stale]
            self.diagnostics += [warning for _, warning in stale if self.warns_of_tuning]
        return outputs

    def deliver(self, into: Path | None) -> BuildStamp:
        """Lower, and if all is well publish: in place, or under the root of a wheel."""
        in_place, cache = into is None, self.toolchain.cache
        folders = {
            package.name: into / package.installed_output if into else package.output
            for package in self.sources.packages
        }
        key = self._delivery_key(folders, in_place)
        try:
            if key and (stamp := BuildStamp.recall(cache, key)):
                self.diagnostics += stamp.warnings
            else:
                earlier = len(self.diagnostics)
                outputs = self.lower(in_place)
                if not self.ok:
                    return BuildStamp()
                stamp = self._publish(outputs, folders, in_place, self.diagnostics[earlier:])
                if key:
                    stamp.remember(cache, key)
            # Packages that no longer have kernels.
            used = {os.path.realpath(folder) for folder in stamp.files}
            for old in sorted({*folders.values(), *(self.sources.old_outputs if in_place else ())}):
                if os.path.realpath(old) not in used:
                    publishing.withdraw(old, only_in_place=in_place)
        except OSError as error:
            self.diagnostics.append(Diagnostic("error", f"cannot write the artifacts: {error}"))
            return BuildStamp()
        return stamp

    def _delivery_key(self, folders: Mapping[str, Path], in_place: bool) -> str | None:
        """A digest of all that decides what is published. None where a stamp is of no use."""
        toolchain, config = self.toolchain, self.toolchain.config
        if toolchain.draft or not self.ok:
            return None
        try:
            plugins = [toolchain.identity(p) for p in (*toolchain.passes, *toolchain.backends)]
        except Failure:
            return None
        units = [(c.package.name, c.frontend.name, unit.digest) for c, unit in self.units]
        places = {name: str(folder) for name, folder in folders.items()}
        settings = str(config.root), config.digest, in_place
        tuned = [(*entry.key, entry.choice) for entry in config.tuning], self.warns_of_tuning
        return digests.of_json("stamp", plugins, units, places, settings, tuned)

    def _publish(
        self,
        outputs: Mapping[str, Output],
        folders: Mapping[str, Path],
        in_place: bool,
        warnings: Sequence[Diagnostic],
    ) -> BuildStamp:
        project = self.toolchain.config if in_place else None
        last = self.memory.published
        self.memory.published = done = {
            (folder := folders[name]): publishing.publish(folder, output, project, last.get(folder))
            for name, output in outputs.items()
        }
        overloads = [(k.name, v) for o in outputs.values() for k in o.kernels for v in k.overloads]
        code = [
            files for _, v in overloads for stage in v.all_stages for files in stage.code.values()
        ]
        return BuildStamp(
            {str(folder): [*each.files] for folder, each in done.items()},
            {str(folder): each.stamps for folder, each in done.items()},
            sorted(
                {(name, backend) for name, overload in overloads for backend in overload.omitted}
            ),
            sorted({file.platform for files in code for file in files if file.platform}),
            warnings,
        )

    def project_files(self, inputs: Mapping[str, str], outside_too: bool = False) -> dict[str, str]:
        """Those inputs that are the project's files, by their paths from its root."""
        root = os.path.join(self.toolchain.config.root, "")
        tools = (*identity.installed_folders(), os.path.join(self.toolchain.cache.folder, ""))
        tools += (os.path.join(self.sources.staged, ""),) if self.sources.staged else ()
        found = {}
        for path, digest in inputs.items():
            is_file = len(digest) == 64 or digest == translation.CHANGING
            is_file = is_file and os.path.basename(os.path.dirname(path)) != FOLDER
            if is_file and not path.startswith(tools) and (outside_too or path.startswith(root)):
                with contextlib.suppress(ValueError):  # On another drive.
                    found[os.path.relpath(path, root).replace(os.sep, "/")] = digest
        return found

    def _in_project(self, path: str) -> str | None:
        return next(iter(self.project_files({path: translation.CHANGING})), None)

    def _add(self, source: Claim, unit: TranslatedUnit) -> None:
        self.units.append((source, unit))
        self.diagnostics += unit.diagnostics
        for path, digest in unit.inputs.items():
            if self.inputs.setdefault(path, digest) != digest:
                self.inputs[path] = translation.CHANGING
        package = source.package.name
        for name, text in unit.generated.items():
            if self.generated.setdefault(package, {}).setdefault(name, text) != text:
                what = f"generated two different files named {name} for {package}"
                self.diagnostics.append(blame.bug(source.frontend, what, None))
        for overload in unit.kernels:
            known = self.kernels.setdefault(package, {})
            kernel = known.setdefault(overload.name, _Kernel(source, unit.inputs))
            if any(other.encoded == overload.encoded for other in kernel.overloads):
                continue
            if kernel.claim is source:
                kernel.overloads.append(overload)
                continue
            other = (kernel.overloads[0].location, "the other is here")
            message = f"two kernels are named {overload.name}"
            error = Diagnostic("error", message, overload.location, "Rename one of them.", (other,))
            self.diagnostics.append(error)

    def _lower_all(self, overloads: Sequence[Translated]) -> dict[bytes, dict[str, Lowered]]:
        """For each overload, what each backend that did not fail made of it, in their order."""
        lowerings = []
        for backend in self.toolchain.backends if overloads else ():
            with self._collecting():
                lowerings.append(Lowering(self.toolchain, backend))
        work = [(overload, lowering) for overload in overloads for lowering in lowerings]
        done: dict[int, Lowered] = {}
        keys = [lowering.key(overload.encoded) for overload, lowering in work]
        jobs = {}
        for number, (overload, lowering) in enumerate(work):
            recalled = self.memory.lowered.get(keys[number]) or lowering.recall(overload.encoded)
            if recalled:
                done[number] = recalled
            else:
                name = lowering.backend.name
                jobs[number] = functools.partial(_lower, self.toolchain, name, overload.encoded)
        for number, result in self._run("Compiling", jobs, reuse=True):
            overload, lowering = work[number]
            if isinstance(result, Lowered):
                done[number] = result
            elif isinstance(result, tuple):
                self.diagnostics += result
            else:
                doing = f"compiling {overload.name}"
                self.diagnostics.append(
                    blame.death(
                        result, lowering.backend, doing, overload.location, self._in_project
                    )
                )
        self.memory.lowered = {
            keys[number]: replace(each, is_new=False) for number, each in done.items()
        }
        results: dict[bytes, dict[str, Lowered]] = {overload.encoded: {} for overload in overloads}
        for number, lowered in sorted(done.items()):
            overload, lowering = work[number]
            results[overload.encoded][lowering.backend.name] = lowered
            self.diagnostics += lowered.warnings
            if lowered.is_new:
                self.compiled.add(overload.name)
        return results

    def _run(
        self, step: str, jobs: Mapping[int, Callable[[], T]], reuse: bool
    ) -> list[tuple[int, T | Died]]:
        if not jobs:
            return []
        from ..plugins import workers

        report = self.progress or (lambda *_: None)
        numbers, results = list(jobs), []
        report(step, 0, len(jobs))
        running = workers.run(
            list(jobs.values()),
            self.toolchain.config.timeout,
            reuse,
            self.on_wait,
            self.memory.pool,
        )
        with contextlib.closing(running):
            for position, result in running:
                results.append((numbers[position], result))
                report(step, len(results), len(jobs))
        return sorted(results, key=lambda pair: pair[0])

    @contextlib.contextmanager
    def _collecting(self) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            self.diagnostics += failure.diagnostics


def _lower(toolchain: Toolchain, backend: str, encoded: bytes) -> Lowered | tuple[Diagnostic, ...]:
    try:
        return Lowering(toolchain, installed().backend(backend)).lower(encoded)
    except Failure as failure:
        return failure.diagnostics
