"""Translating a unit in a worker, and recalling the result until what it read changes."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gpubuild.plugin import Diagnostic, Frontend, Translation, Unit

from .. import diagnostics
from ..cache import digests, identity
from ..cache.store import Entry
from ..diagnostics import Failure
from ..lowering.lowering import deep_recursion
from ..plugins.blame import blaming
from ..plugins.registry import Registered, installed
from ..project.toolchain import Toolchain
from . import unbuilt
from .entries import Translated
from .input_tracking import InputTracker

CHANGING = "changing"
"""In place of the digest of a file that was written while it was being read."""

TIMESTAMP_LAG_NS = 10_000_000
"""How far a file's timestamp may trail the clock."""


@dataclass(frozen=True)
class TranslatedUnit:
    """What a frontend made of a unit."""

    kernels: tuple[Translated, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    inputs: Mapping[str, str] = field(default_factory=dict)
    """The digest of every file that it read or looked for, by absolute path."""
    generated: Mapping[str, str] = field(default_factory=dict)

    @property
    def digest(self) -> str:
        """A digest of all in it that reaches an output folder."""
        kernels = [(k.doc, k.origin, digests.of_bytes(k.encoded)) for k in self.kernels]
        return digests.of_json(kernels, self.inputs, self.generated)


@dataclass(frozen=True)
class Job:
    """The translation of one unit. Calling it does the work, and spoils the process for others."""

    toolchain: Toolchain
    frontend: str
    unit: Unit
    key: str
    known: dict[str, str]
    """The digests that its likely inputs had before the work began."""
    verified: frozenset[str] = frozenset()
    """The digests of IR that is known to be valid."""

    @classmethod
    def of(
        cls,
        toolchain: Toolchain,
        frontend: str,
        unit: Unit,
        environment: str,
        digest: Callable[[str], str],
    ) -> Job:
        known = {str(path): digest(str(path)) for path in unit.files}
        key = digests.of_json(
            "translation",
            toolchain.identity(installed().frontend(frontend)),
            [str(folder) for folder in (toolchain.config.root, *toolchain.import_roots)],
            list(known.items()),
            environment,
        )
        return cls(toolchain, frontend, unit, key, known)

    @property
    def description(self) -> str:
        first, *others = (os.path.relpath(p, self.toolchain.config.root) for p in self.unit.files)
        return f"translating {first}" + (f" and {len(others)} more" if others else "")

    def recall(
        self, digest: Callable[[str], str], earlier: TranslatedUnit | None
    ) -> TranslatedUnit | None:
        """The cached result, if all that it read is as it was. `earlier` is what this last gave."""
        if earlier and all(digest(path) == was for path, was in earlier.inputs.items()):
            return earlier
        for entry in self.toolchain.recall_all(self.key):
            kernels, reported, inputs, variables, generated = entry.record
            if self.toolchain.is_final and any(path.endswith(".py") for path in inputs):
                continue  # Python may have read what no build can see, as through native code.
            now = {path: digest(path) for path in inputs}
            self.known.update(now)
            if now == inputs and all(_hidden(os.environ.get(n)) == v for n, v in variables.items()):
                return TranslatedUnit(
                    tuple(
                        Translated(name, diagnostics.location_from_json(place), doc, origin, blob)
                        for (name, place, doc, origin), blob in zip(
                            kernels, entry.blobs, strict=True
                        )
                    ),
                    tuple(map(diagnostics.from_json, reported)),
                    inputs,
                    generated,
                )
        return None

    def __call__(self) -> TranslatedUnit:
        toolchain, registry = self.toolchain, installed()
        frontend = registry.frontend(self.frontend)
        context = toolchain.context(frontend)
        started = time.time_ns()
        os.chdir(context.root)
        tracker = InputTracker([*map(str, context.import_roots)], toolchain.tool_files())
        unbuilt.stand_in_for(context)
        tracker.start()
        kernels: list[Translated] = []
        reported: list[Diagnostic] = []
        generated: dict[str, str] = {}
        paths = [*map(str, self.unit.files)]
        try:
            with deep_recursion(), blaming(frontend, self.description):
                translation = frontend.plugin.translate(self.unit, context)
                _check(translation)
                translation, finished = self._finished(frontend, translation)
                kernels += finished
                paths += [os.path.abspath(context.root / path) for path in translation.inputs]
                reported += translation.diagnostics
                generated.update(translation.generated)
                for kernel in translation.kernels:
                    try:
                        kernels.append(Translated.of(kernel, frontend, self.verified))
                    except Failure as failure:
                        reported += failure.diagnostics
        except Failure as failure:
            reported += failure.diagnostics
        variables = {name: _hidden(value) for name, value in tracker.stop().items()}
        inputs, is_settled = self._digests(sorted({*paths, *tracker.paths}), started)
        if is_settled and tracker.is_repeatable and not diagnostics.has_errors(reported):
            heads = [
                [k.name, diagnostics.location_to_json(k.location), k.doc, k.origin] for k in kernels
            ]
            record = [heads, [*map(diagnostics.to_json, reported)], inputs, variables, generated]
            toolchain.remember(self.key, Entry(record, [kernel.encoded for kernel in kernels]))
        return TranslatedUnit(tuple(kernels), tuple(reported), inputs, generated)

    def _finished(
        self, frontend: Registered[Frontend], translation: Translation
    ) -> tuple[Translation, list[Translated]]:
        """The translation after its fallbacks, and the precompiled kernels that each one gave."""
        toolchain, authors = self.toolchain, {id(k): frontend for k in translation.precompiled}
        latest = translation
        for fallback in toolchain.fallbacks(frontend):
            if diagnostics.has_errors(latest.diagnostics):
                with blaming(fallback, self.description):
                    latest = fallback.plugin.retry(self.unit, latest, toolchain.context(fallback))
                    _check(latest)
                authors = {id(k): authors.get(id(k), fallback) for k in latest.precompiled}
        return latest, [
            Translated.finished(k, authors[id(k)], toolchain) for k in latest.precompiled
        ]

    def _digests(self, paths: list[str], started: int) -> tuple[dict[str, str], bool]:
        """Each input's digest, and whether they are surely those of what the frontend read."""
        inputs, is_settled = {}, True
        private = os.path.join(self.toolchain.cache.folder, "")
        for path in paths:
            digest = digests.of_path(path)
            touched = not path.startswith(private) and was_written_since(path, started)
            inputs[path] = self.known.get(path, CHANGING if touched else digest)
            is_settled &= not touched and inputs[path] == digest
        return inputs, is_settled


def environment() -> str:
    """A digest of the interpreter and of what it can import from outside the project."""
    folders = dict.fromkeys(os.path.abspath(entry) for entry in sys.path)
    importable = [_installs(folder) or folder for folder in folders]
    return digests.of_json(sys.version, sys.flags.optimize, importable)


def _installs(folder: str) -> dict[str, int]:
    """When each distribution was installed: a local one comes again with the same version."""
    found = {}
    for name in identity.distributions_in(folder):
        with contextlib.suppress(OSError):
            is_install = name.endswith(".dist-info")
            found[name] = os.stat(os.path.join(folder, name)).st_mtime_ns if is_install else 0
    return found


def was_written_since(path: str, moment: int) -> bool:
    """Whether a file may have been written after a `time.time_ns()`."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return False
    if stat.S_ISDIR(status.st_mode):  # Its time also moves when Python makes a __pycache__ in it.
        return False
    changed = status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns
    lag = TIMESTAMP_LAG_NS if changed % 10**9 else 2 * 10**9  # Some file systems count seconds.
    return changed > moment - lag


def _hidden(value: str | None) -> str | None:
    """A variable's value as the cache keeps it, since it may be a secret."""
    return None if value is None else digests.of_json(value)


def _check(translation: Translation) -> None:
    if not isinstance(translation, Translation):
        raise TypeError(f"it gave {translation!r:.80} in place of a Translation")
    if not all(isinstance(found, Diagnostic) for found in translation.diagnostics):
        raise TypeError("each of its `diagnostics` must be a Diagnostic")
    for name, text in translation.generated.items():
        if Path(name).name != name or name in ("", "..", "manifest.json"):
            raise ValueError(f"a generated file cannot be named {name!r}")
        if not isinstance(text, str):
            raise TypeError(f"the generated file {name!r} must be text")
