"""From the .NET files of one package to its kernels."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path, PureWindowsPath

from gpubuild import ir
from gpubuild.plugin import Context, Diagnostic, SourceError, Translation, read_source

from . import _discovery, _kernels, _library, _table_writes, _typed_module
from ._frontend import PROJECTS
from ._limits import LARGEST_SOURCE
from ._machine.program import Program
from ._metadata.assembly import Assembly, Loader
from ._metadata.blob import Damaged
from ._metadata.definitions import FieldDefinition
from ._metadata.references import References
from ._toolchain import msbuild, roslyn, sdk

_NEEDS_PROGRAM = "[CS8805]"
"""Ends the error for top-level statements in a library."""
_REFERENCE_ONLY = "System.Runtime.CompilerServices.ReferenceAssemblyAttribute"


def translate(files: Sequence[Path], context: Context, pipe: str | None) -> Translation:
    """Compile what needs compiling, and translate every assembly. `pipe` leads to a server."""
    with contextlib.ExitStack() as outputs:
        compiled = _compile(files, context, pipe, outputs)
        ready = [path for path in files if path.suffix.lower() == ".dll"]
        built = [result.assembly for result in compiled if result.assembly]
        referenced = [p for result in compiled for p in result.references]
        loader = Loader([*_given_references(context), *ready, *built, *referenced])
        paths = [*built, *(p for p in ready if p.name not in {b.name for b in built})]
        translator = _Translator(context, loader, paths)
        translator.diagnostics += [d for result in compiled for d in result.diagnostics]
        for path in paths:
            translator.add(path)
        translator.finish()
    inputs = {*loader.tried, *(path for result in compiled for path in result.inputs)}
    kernels = tuple(translator.kernels)
    return Translation(
        kernels,
        tuple(dict.fromkeys(translator.diagnostics)),
        tuple(sorted(path for path in inputs if not path.is_relative_to(context.cache))),
        {_typed_module.FILE_NAME: _typed_module.write(kernels)} if kernels else {},
    )


def _given_references(context: Context) -> list[Path]:
    """Assemblies whose code kernels may call, and whose own kernels are not built."""
    return [context.root / path for path in context.options["references"]]


def _compile(
    files: Sequence[Path], context: Context, pipe: str | None, outputs: contextlib.ExitStack
) -> list[roslyn.Compiled]:
    """Build the projects, and then the C# files that belong to none."""
    for path in files:
        if path.suffix.lower() == ".cs" and (size := path.stat().st_size) > LARGEST_SOURCE:
            raise SourceError(
                f"this file has {size / 2**20:,.0f} MiB, and a C# file can have at most "
                f"{LARGEST_SOURCE >> 20} MiB",
                ir.Location(context.relative(path)),
                "split it, or list it in `exclude` if no kernel needs it",
            )
    configuration = context.options["configuration"]
    if configuration == "auto":
        configuration = "Debug" if context.debug else "Release"
    projects = [path for path in files if path.suffix.lower() in PROJECTS]
    compiled = [
        outputs.enter_context(msbuild.build(project, files, configuration, context, pipe))
        for project in projects
    ]
    folders = [project.parent for project in projects if project.suffix.lower() == ".csproj"]
    taken = {path for result in compiled for path in result.inputs}
    loose = [
        path
        for path in files
        if path.suffix.lower() == ".cs"
        and path not in taken
        and not any(path.is_relative_to(folder) for folder in folders)
    ]
    # C# that holds no kernel is no reason to need an SDK.
    if any(context.options["kernels"] or "Kernel" in read_source(path) for path in loose):
        tools = sdk.require(context.cache)
        libraries = [path for path in files if path.suffix.lower() == ".dll"]
        libraries += [result.assembly for result in compiled if result.assembly]
        libraries += _given_references(context)
        context.cache.mkdir(parents=True, exist_ok=True)
        folder = Path(outputs.enter_context(tempfile.TemporaryDirectory(dir=context.cache)))
        arguments = roslyn.loose_arguments(tools, loose, libraries, configuration, folder)
        result = roslyn.run(tools, arguments, folder, context, pipe)
        if any(each.message.endswith(_NEEDS_PROGRAM) for each in result.diagnostics):
            result = roslyn.run(tools, [*arguments, "/target:exe"], folder, context, pipe)
        compiled.append(result)
    return compiled


class _Translator:
    """Collects the kernels and the diagnostics of several assemblies."""

    def __init__(self, context: Context, loader: Loader, paths: Sequence[Path]) -> None:
        self.kernels: list[ir.Kernel] = []
        self.diagnostics: list[Diagnostic] = []
        self._context = context
        self._loader, self._paths = loader, paths
        self._program = Program(
            context.checked, _library, cache(self._source_path), self._find_write
        )
        self._unmatched = set(context.options["kernels"])
        self._lines = cache(self._read_lines)
        self._references = cache(References)
        self._requests = cache(lambda found: [*_discovery.find(found, context.options["kernels"])])

    def add(self, path: Path) -> None:
        with self._reporting(path):
            assembly = self._loader.open(path)
            if assembly is None:
                return
            found = self._requests(assembly)
            if assembly.attributed(_REFERENCE_ONLY):
                raise SourceError(
                    f"{path.name} is a reference assembly, which holds no code",
                    self._place(path),
                    "use the assembly from `bin/`, and not the one in `ref/`",
                )
            made: list[ir.Kernel] = []
            for request in found:
                self._unmatched -= request.globs
                with self._reporting(path):
                    checked = request.wants_checks or self._context.forces_checks
                    self._program.checked = self._context.checked and checked
                    kernels, diagnostics = _kernels.translate(request, self._program, self._lines)
                    made += (replace(kernel, checked=checked) for kernel in kernels)
                    self.diagnostics += diagnostics
            origin = self._origin(assembly) if made else {}
            self.kernels += (replace(kernel, origin=origin) for kernel in made)

    def _origin(self, assembly: Assembly) -> dict[str, dict[str, str]]:
        """What the .NET runtime compares with the assemblies that it has loaded."""
        if assembly.path.is_relative_to(self._context.cache):  # No program loads such a one.
            return {}
        used = {assembly, *self._program.assemblies}
        return {"modules": dict(sorted(each.identity for each in used))}

    def _find_write(self, fields: Sequence[FieldDefinition]) -> _table_writes.Write | None:
        """Look through the package's assemblies, and the one that has the fields."""
        owner = fields[0].owner
        assemblies = {owner.assembly: None}
        interpreted = {method for method in owner.methods if method.name == ".cctor"}
        for path in self._paths:
            with contextlib.suppress(Damaged):  # `add` reports it.
                if assembly := self._loader.open(path):
                    interpreted.update(request.method for request in self._requests(assembly))
                    assemblies[assembly] = None
        references = self._references(tuple(assemblies))
        return _table_writes.find_write(fields, references, interpreted.__contains__)

    def finish(self) -> None:
        if not any(diagnostic.severity == "error" for diagnostic in self.diagnostics):
            self.diagnostics += [
                Diagnostic("warning", f"the `kernels` glob {glob!r} matches no static method")
                for glob in sorted(self._unmatched)
            ]

    @contextlib.contextmanager
    def _reporting(self, path: Path) -> Iterator[None]:
        try:
            yield
        except SourceError as error:
            self.diagnostics.append(error.diagnostic)
        except (Damaged, RecursionError) as error:
            reason = error if isinstance(error, Damaged) else "its types or code nest without end"
            message = f"{path.name} cannot be read: {reason}"
            remedy = "build or copy it again; if it holds no kernels, list it in `exclude`"
            self.diagnostics.append(Diagnostic("error", message, self._place(path), remedy))

    def _place(self, path: Path) -> ir.Location:
        return ir.Location(self._shown(path))

    def _shown(self, path: Path) -> str:
        """A path that is the same wherever the project and the cache are."""
        if path.is_relative_to(self._context.cache) or path.drive != self._context.root.drive:
            return path.name
        return Path(os.path.relpath(path, self._context.root)).as_posix()

    def _source_path(self, assembly: Assembly, document: str | None) -> str:
        """Find a source file that a PDB names, perhaps as it was on another machine."""
        if document is None:
            return self._shown(assembly.path)
        named = Path(os.path.normpath(document))
        is_there = named.is_absolute() and os.path.isfile(named)
        is_fresh = assembly.path.is_relative_to(self._context.cache)
        if is_there and (is_fresh or named.is_relative_to(self._context.root)):
            return self._shown(named)
        parts = [part for part in PureWindowsPath(document).parts if part[-1] != "\\"]
        for start in range(len(parts)):
            for folder in (self._context.root, assembly.path.parent):
                if os.path.isfile(candidate := folder.joinpath(*parts[start:])):
                    return self._shown(candidate)
        return self._shown(named) if is_there else parts[-1] if parts else assembly.path.name

    def _read_lines(self, path: str) -> list[str]:
        whole = Path(os.path.normpath(self._context.root / path))
        if whole.suffix.lower() == ".dll" or not os.path.isfile(whole):
            return []
        self._loader.tried[whole] = None
        text = "" if whole.stat().st_size > LARGEST_SOURCE else read_source(whole)
        return re.split("\r\n|[\r\n\x85\u2028\u2029]", text)  # A form feed ends no line.
