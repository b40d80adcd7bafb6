"""Compiling at a kernel's first launch. The runtime calls the public functions."""

from __future__ import annotations

import atexit
import functools
import inspect
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gpubuild import ir
from gpubuild.plugin import Artifact, Diagnostic, Plugin, Translation
from gpubuild_runtime._errors import CompileError
from gpubuild_runtime._format.manifest import FILE_NAME, CodeFile, KernelEntry, Overload
from gpubuild_runtime._loading.bundle import UNCOMPILED, Bundle

from .. import diagnostics
from ..diagnostics import Failure
from ..errors import ConfigError
from ..lowering import describing
from ..lowering.lowering import Lowering, decode, deep_recursion, encode
from ..plugins.blame import blaming, bug
from ..plugins.registry import Registered, installed
from ..project import config
from ..project.toolchain import Toolchain
from . import entries
from .entries import Translated

if TYPE_CHECKING:
    from gpubuild_runtime import PythonKernel

_Translate = Callable[[Toolchain], tuple[Registered[Plugin] | str, Translation]]

# Plugins are written for worker processes, and need not be safe in threads.
_lock = threading.RLock()


def _new_lock() -> None:
    global _lock
    _lock = threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_new_lock)


def compile_object(kernel: PythonKernel, backend: str) -> Bundle:
    """Compile a live kernel, with the options of the project that it is in."""

    def translate(toolchain: Toolchain) -> tuple[Registered[Plugin], Translation]:
        registry = installed()
        for found in registry.frontends:
            with blaming(found, f"translating {kernel.name}"):
                translation = found.plugin.translate_object(kernel, toolchain.context(found))
            if translation is not None:
                return found, translation
        reasons = [f"; {broken}" for broken in registry.broken]
        raise ConfigError(f"no frontend can translate {kernel.name}{''.join(reasons)}")

    path = inspect.unwrap(kernel.definition).__code__.co_filename
    folder = Path(os.path.abspath(path)).parent if os.path.isfile(path) else Path.cwd()
    built = kernel._folder()  # It knows its project, even from the far end of a link.
    return _compile((built and built.project) or folder, backend, translate)


def compile_kernels(overloads: Sequence[ir.Kernel], backend: str) -> Bundle:
    """Compile IR that was built by hand."""
    return _compile(Path.cwd(), backend, lambda _: ("the caller", Translation(tuple(overloads))))


def rebuild_project(root: Path) -> None:
    """Build a project in place.

    That happens in another process, because this one holds the project's modules as they were
    when it imported them, and perhaps threads and devices that a fork would not survive.
    """
    _build(root, "-m", "gpubuild", "build", "--json", str(root))


@functools.cache
def build_aside(root: Path, version: object) -> list[Path]:
    """The output folders of a build that lasts for this process, once for each `version`."""
    folder = tempfile.mkdtemp(prefix="gpubuild-")
    owner = os.getpid()
    atexit.register(lambda: shutil.rmtree(folder, True) if os.getpid() == owner else None)
    _build(root, "-c", f"from {__name__} import _main; _main()", str(root), folder)
    return [manifest.parent for manifest in Path(folder).rglob(FILE_NAME)]


def _main() -> None:
    from . import project

    found = project.build(*map(Path, sys.argv[1:3])).diagnostics
    print(json.dumps({"diagnostics": [*map(diagnostics.to_json, found)]}))


def _build(root: Path, *arguments: str) -> None:
    path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    finished = subprocess.run(
        [sys.executable, "-P", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env={**os.environ, "PYTHONPATH": path},
        check=False,
    )
    try:
        event = json.loads(finished.stdout.splitlines()[-1])
    except (IndexError, ValueError):
        text = finished.stderr.decode(errors="replace").strip()
        raise CompileError(text or f"building {root} ended with {finished.returncode}") from None
    _announce([diagnostics.from_json(each) for each in event["diagnostics"]], root)


def _compile(folder: Path, backend: str, translate: _Translate) -> Bundle:
    found: list[Diagnostic] = []
    bundle = None
    try:
        with _lock, deep_recursion():
            settings = config.load_enclosing(folder, [backend])
            try:
                toolchain = Toolchain(settings, draft=True, at_launch=True)
                bundle = _bundle(toolchain, translate, found)
            except Failure as failure:
                found += failure.diagnostics
    except ConfigError as error:
        raise CompileError(str(error)) from None
    _announce(diagnostics.settle(found, settings.warnings), settings.root)
    assert bundle is not None
    return bundle


class _OnDemand(Lowering):
    """Keeps a plan's stages as IR. Most are for other shapes than a program's, and never run."""

    def code(self, kernel: ir.Kernel) -> tuple[Sequence[Artifact], bool]:
        if kernel.hints.is_scheduled and self.backend.plugin.compiles_on_demand:
            return [Artifact(UNCOMPILED, "", encode(kernel), "")], False
        return super().code(kernel)


def _bundle(toolchain: Toolchain, translate: _Translate, found: list[Diagnostic]) -> Bundle:
    frontend, translation = translate(toolchain)
    if diagnostics.has_errors(translation.diagnostics):
        raise Failure(*translation.diagnostics)
    found += translation.diagnostics
    if not translation.kernels:
        raise Failure(bug(frontend, "gave neither a kernel nor an error", None))
    (backend,) = toolchain.backends
    sources = [Translated.of(kernel, frontend) for kernel in translation.kernels]
    name = "" if isinstance(frontend, str) else frontend.name

    files: dict[str, bytes] = {}

    def entry(
        some: Sequence[Translated], with_fallbacks: bool, found: list[Diagnostic]
    ) -> KernelEntry:
        lowering = _OnDemand(toolchain, backend, with_fallbacks)
        overloads = []
        for source in some:
            lowered = lowering.recall(source.encoded) or lowering.lower(source.encoded)
            found += lowered.warnings
            files.update(lowered.files)
            overloads.append((source, {backend.name: lowered}))
        return entries.join(overloads, name)

    # Most programs use few of a Python function's overloads, so the others wait for a launch.
    first = entry(sources[:1] if name else sources, False, found)
    waiting = translation.kernels[len(first.overloads) :]
    plans = first.overloads[0].plans  # Whether there are any is one way to pick an overload.
    blanks = (Overload(describing.parameters(k), k.index, (), plans) for k in waiting)

    @functools.cache
    def compiled(number: int, with_fallback: bool) -> Overload:
        if number < len(first.overloads) and not with_fallback:
            return first.overloads[number]
        later: list[Diagnostic] = []
        try:
            with _lock, deep_recursion():
                made = entry([sources[number]], with_fallback, [] if with_fallback else later)
        except Failure as failure:
            later += failure.diagnostics
        new = [each for each in later if each not in found]
        _announce(diagnostics.settle(new, toolchain.config.warnings), toolchain.config.root)
        found.extend(new)
        return made.overloads[0]

    @functools.cache
    def code_of(waiting: str) -> tuple[CodeFile, ...]:
        try:
            with _lock, deep_recursion():
                artifacts, _ = Lowering(toolchain, backend).code(decode(files[waiting]))
        except Failure as failure:
            root = toolchain.config.root
            raise CompileError(diagnostics.render(failure.diagnostics, root)) from None
        code = tuple(describing.code_file(first.name, artifact) for artifact in artifacts)
        files.update((f.file, a.data) for f, a in zip(code, artifacts, strict=True))
        return code

    def finished(code: Sequence[CodeFile]) -> Sequence[CodeFile]:
        return code_of(code[0].file) if code[0].format == UNCOMPILED else code

    whole = replace(first, overloads=(*first.overloads, *blanks))
    return Bundle(whole, lambda code: files[code.file], None, compiled, finished)


def _announce(found: Sequence[Diagnostic], root: Path) -> None:
    if diagnostics.has_errors(found):
        raise CompileError(diagnostics.render(found, root))
    for diagnostic in found:
        warnings.warn(diagnostics.render([diagnostic], root), stacklevel=2)
