"""Translates modules and live kernels, and keeps one kernel's fault from hiding the others'."""

from __future__ import annotations

import dataclasses
import functools
import gc
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import gpubuild as gb
from gpubuild import ir
from gpubuild.plugin import Context, Diagnostic, SourceError, Translation
from gpubuild.plugin.python import Importer, held_kernels

from ._bytecode import instructions
from ._discovery import statement_makes_kernels
from ._kernels import KernelTranslator
from ._nested import nested_kernels
from ._values.reads import recording


def _require_known_python() -> None:
    name = platform.python_implementation()
    if name != "CPython" or instructions.VERSION > instructions.NEWEST:
        running, newest = (
            ".".join(map(str, v)) for v in (instructions.VERSION, instructions.NEWEST)
        )
        raise SourceError(
            f"gpubuild compiles on CPython 3.11 to {newest}, and this is {name} {running}",
            remedy="Build with one of those, or upgrade gpubuild. A wheel that is built on one "
            "Python runs on the others, and on newer ones.",
        )


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Translating makes many objects and little garbage, so looking for it only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def translate_files(files: Sequence[Path], context: Context) -> Translation:
    _require_known_python()
    kernels: dict[str, gb.PythonKernel] = {}
    nested: dict[str, gb.PythonKernel] = {}
    failures: list[Diagnostic] = []
    makes_kernels = functools.partial(statement_makes_kernels, roots=context.import_roots)
    with Importer(context, makes_kernels) as importer:
        for file in files:
            try:
                kernels |= held_kernels(module := importer.load(file))
                found, warnings = nested_kernels(module, context.relative(file), kernels.values())
                nested |= found
                failures += warnings
            except SourceError as error:
                failures.append(error.diagnostic)
        with _without_collecting():
            translation = translate_kernels(kernels, context)
            extra = translate_kernels(nested, context)
    # Nothing says that their functions are ever called, so their mistakes stop no build.
    doubts = (dataclasses.replace(each, severity="warning") for each in extra.diagnostics)
    diagnostics = (*failures, *translation.diagnostics, *doubts)
    return Translation((*translation.kernels, *extra.kernels), diagnostics, importer.inputs)


def translate_kernels(kernels: Mapping[str, gb.PythonKernel], context: Context) -> Translation:
    _require_known_python()
    translated: list[ir.Kernel] = []
    diagnostics: list[Diagnostic] = []
    relative = functools.cache(lambda file: file if file[:1] == "<" else context.relative(file))
    for name, kernel in kernels.items():
        checked = kernel.checked or context.forces_checks
        with recording(kernel.definition) as recorder:
            translator = KernelTranslator(kernel, name, context.checked and checked, relative)
            try:
                overloads = translator.overloads()
            except Exception as error:
                error.add_note(f"while translating the kernel {name}, near {translator.place}")
                raise
        origin = {"options": kernel.options, "trace": recorder.steps}
        translated += (dataclasses.replace(v, origin=origin, checked=checked) for v in overloads)
        diagnostics += translator.diagnostics
    return Translation(tuple(translated), tuple(dict.fromkeys(diagnostics)))
