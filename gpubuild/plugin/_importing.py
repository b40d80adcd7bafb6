"""Imports a project's modules in a build's worker, from source, with stand-ins for what is missing.

A `.pyc` is trusted if its source's size and second are unchanged, which a quick edit defeats. And a
build environment holds only the build's requirements, not those that the package runs with.
"""

from __future__ import annotations

import ast
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Collection, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any, Self

from gpubuild.ir import Location
from gpubuild_runtime._loading.source import file_lines, vouch

from ._diagnostics import SourceError
from ._instrumenting import Instrumenter, MakesKernels
from ._interfaces import Context
from ._stand_ins import INSTALL, AbsentModule, Undecided, project_files

LARGEST_SOURCE = 16 << 20


class _TooNested(RecursionError):
    """Python cannot compile the file that this names."""


class _FromSource(SourceFileLoader):
    def __init__(self, name: str, path: str, instrumenter: Instrumenter | None) -> None:
        super().__init__(name, path)
        self._instrumenter = instrumenter

    def get_code(self, fullname: str) -> CodeType:
        project_files[self.path] = None
        data = self.get_data(self.path)
        try:
            code = compile(data, self.path, "exec", dont_inherit=True, optimize=0)
        except (RecursionError, MemoryError):  # The latter is how the parser says the same.
            raise _TooNested(self.path) from None
        vouch(code, importlib.util.decode_source(data))
        return self._instrumenter.compile(data, code) if self._instrumenter else code


class _StandIns:
    """The last finder, which supplies what the project's own modules fail to import."""

    def __init__(self) -> None:
        self.required: set[str] = set()
        """Modules whose absence the project catches, only to fail in another way."""
        self.is_needed = self.is_ready = False
        """It supplies nothing until the project's modules are imported with instruments."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        frame: FrameType | None = sys._getframe(1)
        is_import = False
        while frame and "importlib" in frame.f_code.co_filename:
            is_import |= frame.f_code.co_name == "_find_and_load"
            if frame.f_code.co_name == "find_spec":  # It only asks whether the module is there.
                return None
            frame = frame.f_back
        if not (is_import and frame and frame.f_code.co_filename in project_files):
            return None
        if _is_guarded(frame) and name.partition(".")[0] not in self.required:
            return None
        self.is_needed = True
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if self.is_ready else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return AbsentModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def _is_guarded(frame: FrameType) -> bool:
    """Whether a frame is inside a `try` or a `with`, so is ready for an import to fail."""
    pending: list[ast.AST] = [ast.parse("".join(file_lines(frame.f_code.co_filename, {})))]
    is_guarded = False
    for node in pending:
        if isinstance(node, ast.stmt):
            if not node.lineno <= frame.f_lineno <= (node.end_lineno or 0):
                continue
            is_guarded |= isinstance(node, ast.Try | ast.TryStar | ast.With)
            is_guarded &= not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        pending += ast.iter_child_nodes(node)
    return is_guarded


def _forget_project(kept: Collection[str]) -> None:
    """Make the project's packages be imported again, but for those in `kept`."""
    packages = {
        name.partition(".")[0]
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and isinstance(vars(module).get("__loader__"), _FromSource)
    }.difference(kept)
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]


class Importer:
    """While it is entered, imports are those of a build."""

    def __init__(self, context: Context, makes_kernels: MakesKernels = lambda *_: False) -> None:
        """A statement that `makes_kernels` is an error if a missing library would decide it."""
        self._context, self._makes_kernels = context, makes_kernels
        self._instrumenter: Instrumenter | None = None
        self._stand_ins = _StandIns()

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The project's files that have been imported."""
        return tuple(map(Path, project_files))

    def __enter__(self) -> Self:
        self._path, self._earlier = sys.path[:], set(sys.modules)
        sys.path[:0] = map(str, self._context.import_roots)
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        sys.meta_path.append(self._stand_ins)
        importlib.invalidate_caches()
        return self

    def __exit__(self, *_: object) -> None:
        sys.path[:] = self._path
        sys.meta_path[:] = [f for f in sys.meta_path if f is not self and f is not self._stand_ins]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader:
            is_installed = "site-packages" in spec.origin or spec.origin.startswith(
                os.path.dirname(os.__file__)
            )
            if not is_installed or self._root_of(Path(spec.origin), inside=False):
                spec.loader = _FromSource(name, spec.origin, self._instrumenter)
        return spec

    def _root_of(self, file: Path, inside: bool = True) -> Path | None:
        """The import root that a file is under. A virtual environment in one is not part of it."""
        roots = [
            root
            for root in self._context.import_roots
            if file.is_relative_to(root)
            and (inside or "site-packages" not in file.relative_to(root).parts)
        ]
        return max(roots, key=lambda root: len(root.parts), default=None)

    def load(self, file: Path) -> ModuleType:
        """A file's module. Whatever goes wrong is a `SourceError`."""
        root = self._root_of(file)
        if root is None:
            root = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
            sys.path.insert(0, str(root))
        name = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        place = Location(self._context.relative(file))
        if "." in file.stem:
            raise SourceError(
                "this file cannot be imported", place, "Take the dot out of its name."
            )
        if (size := file.stat().st_size) > LARGEST_SOURCE:
            raise SourceError(
                f"this file has {size / 2**20:,.0f} MiB, and one that holds kernels can have at "
                f"most {LARGEST_SOURCE >> 20} MiB",
                place,
                "Move its data to a file of its own.",
            )
        try:
            module = self._import(name, place)
        finally:
            if self._instrumenter:
                self._instrumenter.restore()
        found = vars(module).get("__file__")
        if not found or not os.path.samefile(found, file):
            message = (
                f"this file cannot be imported, because `{name}` is the name of another module"
            )
            raise SourceError(message, place, "Rename it.")
        return module

    def _import(self, name: str, place: Location) -> ModuleType:
        stand_ins = self._stand_ins
        while True:
            try:
                module = importlib.import_module(name)
                if stand_ins.is_ready or not stand_ins.is_needed:
                    return module
            except (Exception, SystemExit, Undecided) as error:
                if stand_ins.is_ready or not stand_ins.is_needed:
                    missing = _missing_module(error)
                    if missing is None or missing in stand_ins.required:
                        raise self._failure(error, place) from None
                    stand_ins.required.add(missing)
                    continue
            _forget_project(self._earlier)
            self._instrumenter, stand_ins.is_ready = Instrumenter(self._makes_kernels), True

    def _failure(self, error: BaseException, place: Location) -> SourceError:
        where: Location | None = None
        # A frame that raised it again is listed twice, with the first place last.
        running = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        frames = dict(zip(running, traceback.extract_tb(error.__traceback__), strict=True))
        for frame in frames.values():
            if frame.filename in project_files:
                on_one_line = frame.end_lineno == frame.lineno and frame.end_colno is not None
                lines = file_lines(frame.filename, {})
                line = "".join(lines[(frame.lineno or 0) - 1 :][:1]).encode()
                start, end = (  # Python counts bytes.
                    len(line[: at or 0].decode(errors="ignore")) + 1
                    for at in (frame.colno, frame.end_colno)
                )
                where = Location(
                    self._context.relative(frame.filename),
                    frame.lineno or 0,
                    start,
                    end if on_one_line else 0,
                    frame.name,
                    where,
                )
        if isinstance(error, SyntaxError) and error.filename in project_files:
            end = error.end_offset or 0 if error.end_lineno == error.lineno else 0
            path = self._context.relative(error.filename)
            where = Location(path, error.lineno or 0, error.offset or 0, max(end, 0))
            return SourceError(f"syntax error: {error.msg}", where)
        if isinstance(error, _TooNested):
            return SourceError(
                "this module has an expression or a chain of `elif`s that is too long for Python "
                "itself to compile",
                Location(self._context.relative(error.args[0])),
                "Split it into several statements, or write a loop.",
            )
        if isinstance(error, Undecided):
            return SourceError(str(error), where or place, INSTALL)
        what = ": ".join(filter(None, (type(error).__name__, str(error))))
        remedy = (
            "A module that holds kernels is imported when they are built. Move work that needs "
            'more than the sources into a function, or under `if __name__ == "__main__":`.'
        )
        if isinstance(error, ModuleNotFoundError):
            remedy = INSTALL
        elif isinstance(error, NameError | AttributeError | TypeError | ImportError):
            remedy = ""
        return SourceError(f"importing this module raised {what}", where or place, remedy)


def _missing_module(error: BaseException | None) -> str | None:
    while error is not None and not isinstance(error, ModuleNotFoundError):
        error = error.__cause__ or error.__context__
    return error.name.partition(".")[0] if error and error.name else None
