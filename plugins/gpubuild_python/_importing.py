"""Imports a project's modules in a build's worker, from source, with stand-ins for what is missing.

A `.pyc` is trusted if its source's size and second are unchanged, which a quick edit defeats. And a
build environment holds only the build's requirements, not those that the package runs with.
"""

from __future__ import annotations

import dis
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any, NoReturn, Self

from gpubuild.ir import Location
from gpubuild.plugin import Context, SourceError
from gpubuild.plugin.python import file_lines, vouch

from ._limits import LARGEST_SOURCE
from ._values.kinds import Refusal

_INSTALL = "If the project does not define it, add its package to `requires` in [build-system]."

_loaded: dict[str, None] = {}
"""The files imported in this process. A later unit finds their modules already there."""


class Absent:
    """Stands for anything that comes from a missing module, until a kernel needs it."""

    _stands_in = True
    """Tells the runtime's description of a kernel that this says nothing of the real value."""

    def __init__(self, module: str) -> None:
        self._module = module

    def refusal(self, name: str) -> Refusal:
        message = f"`{name}` needs the module `{self._module}`, which the build cannot import"
        return Refusal(message, _INSTALL)

    def __getattr__(self, name: str) -> Self:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        return self

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        return (type("Absent", (), {"__init__": _ignore, "__init_subclass__": _ignore}),)

    def __bool__(self) -> bool:
        return False

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    def __repr__(self) -> str:
        return f"<from the missing module {self._module}>"

    def _itself(self, *_: object, **__: object) -> Self:
        return self

    def _needed(self) -> NoReturn:
        message = f"a value is needed from `{self._module}`, which the build cannot import"
        raise ModuleNotFoundError(message, name=self._module)

    __int__ = __float__ = __index__ = _needed
    __call__ = __getitem__ = __setitem__ = __enter__ = __exit__ = __neg__ = _itself
    __lt__ = __le__ = __gt__ = __ge__ = _itself


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "or", "and", "matmul"):
    for _side in ("", "r"):
        setattr(Absent, f"__{_side}{_name}__", Absent._itself)


def _ignore(*_: object, **__: object) -> None:
    pass


class _AbsentModule(ModuleType, Absent):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._module = name

    def __getattr__(self, name: str) -> Any:
        return getattr(Absent(self._module), name) if name != "__all__" else ()


class _TooNested(RecursionError):
    """Python cannot compile the file that this names."""


class _FromSource(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        _loaded[self.path] = None
        data = self.get_data(self.path)
        try:
            code = compile(data, self.path, "exec", dont_inherit=True, optimize=0)
        except (RecursionError, MemoryError):  # The latter is how the parser says the same.
            raise _TooNested(self.path) from None
        vouch(code, importlib.util.decode_source(data))
        return code


class _StandIns:
    """The last finder, which supplies what the project's own modules fail to import."""

    def __init__(self) -> None:
        self.required: set[str] = set()
        """Modules whose absence the project catches, only to fail in another way."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        frame: FrameType | None = sys._getframe(1)
        is_import = False
        while frame and "importlib" in frame.f_code.co_filename:
            is_import |= frame.f_code.co_name == "_find_and_load"
            if frame.f_code.co_name == "find_spec":  # It only asks whether the module is there.
                return None
            frame = frame.f_back
        if not (is_import and frame and frame.f_code.co_filename in _loaded):
            return None
        if _is_guarded(frame) and name.partition(".")[0] not in self.required:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _AbsentModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def _is_guarded(frame: FrameType) -> bool:
    """Whether a frame is inside a `try` or a `with`, so is ready for an import to fail."""
    entries = dis.Bytecode(frame.f_code).exception_entries  # type: ignore[attr-defined]
    return any(entry.start <= frame.f_lasti < entry.end for entry in entries)


class Importer:
    """While it is entered, imports are those of a build."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._stand_ins = _StandIns()

    @property
    def inputs(self) -> tuple[Path, ...]:
        return tuple(map(Path, _loaded))

    def __enter__(self) -> Self:
        self._path = sys.path[:]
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
                spec.loader = _FromSource(name, spec.origin)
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
        module = self._import(name, place)
        found = vars(module).get("__file__")
        if not found or not os.path.samefile(found, file):
            message = (
                f"this file cannot be imported, because `{name}` is the name of another module"
            )
            raise SourceError(message, place, "Rename it.")
        return module

    def _import(self, name: str, place: Location) -> ModuleType:
        while True:
            try:
                return importlib.import_module(name)
            except (Exception, SystemExit) as error:
                missing = _missing_module(error)
                if missing is None or missing in self._stand_ins.required:
                    raise self._failure(error, place) from None
                self._stand_ins.required.add(missing)

    def _failure(self, error: BaseException, place: Location) -> SourceError:
        where: Location | None = None
        for frame in traceback.extract_tb(error.__traceback__):
            if frame.filename in _loaded:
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
        if isinstance(error, SyntaxError) and error.filename in _loaded:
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
        what = ": ".join(filter(None, (type(error).__name__, str(error))))
        remedy = (
            "A module that holds kernels is imported when they are built. Move work that needs "
            'more than the sources into a function, or under `if __name__ == "__main__":`.'
        )
        if isinstance(error, ModuleNotFoundError):
            remedy = _INSTALL
        elif isinstance(error, NameError | AttributeError | TypeError | ImportError):
            remedy = ""
        return SourceError(f"importing this module raised {what}", where or place, remedy)


def _missing_module(error: BaseException | None) -> str | None:
    while error is not None and not isinstance(error, ModuleNotFoundError):
        error = error.__cause__ or error.__context__
    return error.name.partition(".")[0] if error and error.name else None
