"""`@gb.kernel`: a Python function that is launched from its artifact, or compiled at first use."""

from __future__ import annotations

import functools
import importlib
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from numbers import Integral
from types import FrameType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, get_args, overload

from .._device.discovery import DEFAULT_BACKENDS, SIMULATOR
from .._device.discovery import device as find_device
from .._errors import ArgumentError, ArtifactError, LaunchError
from .._format.datatypes import Scalar
from .._format.manifest import Overload
from .._format.shapes import parse
from .._language.layouts import datatype_of, is_record_class
from .._language.names import DEFAULT_RECURSION_DEPTH, MAX_RECURSION_DEPTH
from .._launch.shape import Shape, dim3
from .._loading.bundle import Bundle, Folder, folder_of_module
from .._loading.compilers import WHEEL_WITHOUT_ARTIFACTS, compilers, is_installed, may_compile
from .._loading.settings import missing_checks, project_around
from .._loading.source import annotations_of, remember
from .._loading.trace import Replay, Step
from .._loading.watch import Watch
from ..driver import Dim3
from .kernel import Kernel


class PythonKernel(Kernel):
    """What `@gb.kernel` makes of a function."""

    def __init__(
        self,
        function: FunctionType,
        exact: bool,
        index: Scalar,
        block: Dim3 | None,
        checked: bool,
        notation: str | None = None,
        strided: bool = False,
        recursion_depth: int = DEFAULT_RECURSION_DEPTH,
    ) -> None:
        super().__init__()
        functools.update_wrapper(self, function, updated=())
        self.definition = function
        """The function as it was written."""
        self.exact, self.index, self.block, self.checked = exact, index, block, checked
        self.strided, self.recursion_depth = strided, recursion_depth
        self.notation = notation
        """The text of its `shapes`."""
        self._name: str | None = None
        self._seen: Folder | None = None
        self._defined_ns = time.time_ns()
        self._rounded: tuple[list[Step], list[Step]] | None = None
        """The stored trace that it has matched, and that trace with this machine's own floats."""
        # A factory's kernel belongs to the module whose import called the factory.
        self._home: dict[str, Any] = function.__globals__
        self._makers = {function.__code__.co_filename}
        frame: FrameType | None = sys._getframe()
        remember(function, frame)
        while frame is not None:
            if frame.f_globals is not globals():
                self._makers.add(frame.f_code.co_filename)
            if frame.f_code.co_name == "<module>" and "__name__" in frame.f_globals:
                self._home = frame.f_globals
                break
            frame = frame.f_back

    @property
    def name(self) -> str:
        """Its full name: the module, and the attribute that holds it."""
        if self._name is None:
            path = _paths(self._home).get(self)
            if path is None:
                return f"{_module_name(self.definition.__globals__)}.{self.definition.__name__}"
            self._name = f"{_module_name(self._home)}.{path}"
        return self._name

    @property
    def options(self) -> dict[str, Any]:
        """JSON for its decorator's arguments, which an artifact must have been built with."""
        block = self.block and list(self.block)
        options = {"exact": self.exact, "index": self.index.value, "block": block}
        options |= {"shapes": self.notation} if self.notation else {}
        options |= {"strided": True} if self.strided else {}
        if self.recursion_depth != DEFAULT_RECURSION_DEPTH:
            options["recursion_depth"] = self.recursion_depth
        return options if self.checked else {**options, "checked": False}

    def __reduce__(self) -> tuple[Any, ...]:
        from .pickling import by_value

        path = _paths(self._home).get(self)
        if path is None or self._home["__name__"] == "__main__":
            keys = "exact", "index", "block", "checked", "notation", "strided", "recursion_depth"
            if reduced := by_value(self, {key: getattr(self, key) for key in keys}):
                return reduced
        if path is None:
            raise TypeError(f"{self.name} cannot be pickled, since no module attribute holds it")
        return _find, (self._home["__name__"], path)

    @functools.cached_property
    def function(self) -> Callable[..., Any]:
        """The plain function, to call on NumPy arrays. One that takes records is simulated."""
        hints = annotations_of(self.definition).values()
        takes_records = any(is_record_class(kind) for h in hints for kind in (h, *get_args(h)))
        return _OnRecords(self) if takes_records else self.definition

    def _signatures(self) -> Sequence[Overload]:
        from .._simulator.overloads import overloads_of

        return [overload for overload, _ in overloads_of(self)]

    def _simulation(
        self, shape: Shape | None, given: Sequence[Any], named: Mapping[str, Any]
    ) -> Callable[[], Any] | None:
        from .._simulator.launch import launch, simulating_device

        device = simulating_device(shape, (*given, *named.values()))
        return functools.partial(launch, self, device, shape, given, named) if device else None

    def _folder(self) -> Folder | None:
        for names in (self._home, self.definition.__globals__):
            file = names.get("__file__")
            if file and (folder := folder_of_module(_module_name(names), file)):
                return folder
        return None

    def _stored(self, folder: Folder | None) -> tuple[Bundle | None, str]:
        """Its artifact if that is up to date, or else what is wrong."""
        if folder is None:
            return None, f"{self.name} has no compiled code"
        if change := folder.changed_settings:
            return None, f"{self.name} is stale: {change}"
        # One that no module holds goes by its function's name, which may be another kernel's.
        if not self._is_held_in(folder):
            # A factory, called later, may make again a kernel that the build saw.
            for twin in folder.kernels:
                if not self._change_since(folder, twin):
                    return folder.bundle(twin), ""
        if self.name not in folder.kernels:
            return None, (
                f"{self.name} has no compiled code: a build takes the kernels that modules hold "
                "once they are imported"
            )
        bundle = folder.bundle(self.name)
        if change := self._change_since(folder, self.name):
            return None, f"{self.name} is stale: {change}"
        return bundle, ""

    def _is_held_in(self, folder: Folder | None) -> bool:
        """Whether a folder has an artifact under the name of the attribute that holds it."""
        return folder is not None and self.name in folder.kernels and self._name is not None

    def _change_since(self, folder: Folder, name: str) -> str:
        """What has changed since a kernel of a folder was built. If nothing has, it is watched."""
        origin = folder.kernels[name].get("origin") or {}
        if origin.get("options") != self.options:
            return "its options changed"
        if "trace" not in origin:
            from .._loading.old_fingerprint import difference

            if not self._is_from_a_wheel(folder) and may_compile():
                return "an earlier gpubuild built it"
            return difference(origin, self.definition)
        built = origin["trace"]
        if self._rounded and self._rounded[0] == built:
            built = self._rounded[1]
        replay = Replay(self.definition, built)
        if replay.rounding and not replay.change:
            is_unedited = folder.project is None or not folder.changed_source(name)
            if not is_unedited or (not self._is_from_a_wheel(folder) and may_compile()):
                return replay.rounding
        if not replay.change:
            self._rounded = origin["trace"], replay.steps
            self._watch = self._watch or Watch(self.definition, built, replay)
        return replay.change

    def _backends(self) -> Collection[str]:
        folder = self._folder()
        if folder is None or self.name not in folder.kernels:
            return DEFAULT_BACKENDS
        return frozenset().union(*(v.backends for v in folder.bundle(self.name).entry.overloads))

    def _was_rebuilt(self) -> bool:
        folder = self._folder()
        if folder is None or folder is self._seen:  # After `gpubuild clean` it keeps its code.
            return False
        if self._bundles:
            return self._is_held_in(folder) or self._is_held_in(self._seen)
        return self._is_held_in(folder) and folder.written_ns > self._defined_ns

    def _resolve(self, backend: str) -> Bundle:
        folder = self._seen = self._folder()
        if self._takes_newest:
            if folder is None or not self._is_held_in(folder):
                raise ArtifactError(f"{self.name} was reloaded, and its newest build is gone")
            return folder.bundle(self.name)
        bundle, problem = self._stored(folder)
        overloads = bundle.entry.overloads if bundle else ()
        if bundle and (lack := missing_checks(bundle.entry)):
            problem = lack
        elif bundle and any(backend in v.backends or backend in v.omitted for v in overloads):
            return bundle
        elif self._is_from_a_wheel(folder):
            if bundle is not None:
                return bundle
            cause = f"; {WHEEL_WITHOUT_ARTIFACTS}" if folder is None else ""
            raise ArtifactError(f"{problem}{cause}. An installed wheel never compiles")
        problem = problem or f"{self.name} is not built for the {backend} backend"
        if is_installed(self.definition.__code__.co_filename) and not may_compile():
            raise ArtifactError(f"{problem}. To compile it now, install gpubuild[build]")
        project = project_around(self.definition.__code__.co_filename)
        compiled: Bundle = compilers(problem, project).compile_object(self, backend)
        steps = compiled.entry.origin["trace"]
        self._watch = self._watch or Watch(self.definition, steps, Replay(self.definition, steps))
        return compiled

    def _is_from_a_wheel(self, folder: Folder | None) -> bool:
        if folder is not None and folder.project is None and self.name in folder.kernels:
            return True
        # The conformance suite's kernels exist to be compiled.
        is_ours = self.definition.__module__.startswith("gpubuild.")
        return not is_ours and all(map(is_installed, self._makers))


class _OnRecords:
    """A kernel's function, for arrays whose elements NumPy would give no fields or methods."""

    def __init__(self, kernel: PythonKernel) -> None:
        self._kernel = kernel
        functools.update_wrapper(self, kernel.definition, updated=())

    def __call__(self, /, *given: Any, **named: Any) -> Any:
        from .._simulator.launch import launch

        return launch(self._kernel, find_device(SIMULATOR), None, given, named)


if TYPE_CHECKING:
    _P = ParamSpec("_P")
    _R = TypeVar("_R")

    class _TypedKernel(PythonKernel, Generic[_P, _R]):
        """To a type checker, a call of a kernel has its function's parameters and result."""

        def __call__(self, /, *given: _P.args, **named: _P.kwargs) -> _R: ...


def _module_name(names: dict[str, Any]) -> str:
    """A module's real name, also under `python -m`."""
    return str(getattr(names.get("__spec__"), "name", None) or names.get("__name__"))


def _paths(names: dict[str, Any]) -> dict[PythonKernel, str]:
    """The kernels that a module holds, each with an expression for it, such as `blurs[3]`."""
    seen: set[int] = set()

    def search(path: str, value: object, depth: int) -> Iterator[tuple[PythonKernel, str]]:
        kind = type(value)  # Unlike `isinstance`, this runs none of a lazy object's code.
        if kind is staticmethod:
            yield from search(path, value.__func__, depth)  # type: ignore[attr-defined]
        elif kind is PythonKernel:
            yield value, path  # type: ignore[misc]
        elif depth < 3 and id(value) not in seen:
            seen.add(id(value))
            for suffix, item in _members(value, names.get("__name__")):
                yield from search(path + suffix, item, depth + 1)

    found: dict[PythonKernel, str] = {}
    public = [(name, value) for name, value in list(names.items()) if not name.startswith("__")]
    for name, value in sorted(public, key=lambda item: type(item[1]) is not PythonKernel):
        for held, path in search(name, value, 0):
            if held not in found or path == held.definition.__name__:
                found[held] = path
    return found


def _members(value: Any, module: object) -> Iterator[tuple[str, object]]:
    kind = type(value)
    items: Any = ()
    if issubclass(kind, type) and value.__module__ == module:
        yield from ((f".{name}", item) for name, item in vars(value).items())
    elif issubclass(kind, dict):
        items = list(dict.items(value))
    elif issubclass(kind, list | tuple):
        items = enumerate(value)
    for key, item in items:
        if issubclass(type(item), (PythonKernel, dict, list, tuple)):
            yield f"[{getattr(key, '__name__', None) or repr(key)}]", item


def held_kernels(module: ModuleType) -> dict[str, PythonKernel]:
    """The kernels to build for an imported module, by full name. Re-exported ones are left out."""
    names = vars(module)
    return {
        f"{_module_name(names)}.{path}": held
        for held, path in _paths(names).items()
        if held._home is names or held not in _paths(held._home)
    }


def _find(module: str, path: str) -> PythonKernel:
    """Unpickle a kernel."""
    for held, found in _paths(vars(importlib.import_module(module))).items():
        if found == path:
            return held
    raise ArtifactError(f"module {module} has no kernel {path}")


@overload
def kernel(function: Callable[_P, _R], /) -> _TypedKernel[_P, _R]: ...
@overload
def kernel(
    *,
    shapes: str,
    exact: bool = False,
    index: type = int,
    block: int | tuple[int, ...] | None = None,
    checked: bool = True,
    strided: bool = False,
    recursion_depth: int = ...,
) -> Callable[[Callable[..., Any]], PythonKernel]: ...
@overload
def kernel(
    *,
    exact: bool = False,
    index: type = int,
    block: int | tuple[int, ...] | None = None,
    checked: bool = True,
    strided: bool = False,
    recursion_depth: int = ...,
) -> Callable[[Callable[_P, _R]], _TypedKernel[_P, _R]]: ...
def kernel(
    function: Callable[..., Any] | None = None,
    /,
    *,
    exact: bool = False,
    index: type = int,
    block: int | tuple[int, ...] | None = None,
    checked: bool = True,
    strided: bool = False,
    shapes: str | None = None,
    recursion_depth: int = DEFAULT_RECURSION_DEPTH,
) -> Any:
    """Make a function a kernel.

    `exact` keeps multiplies and adds from fusing. `index=gb.i64` gives positions, lengths and
    indices 64 bits. `block` fixes the block's shape. `checked=False` leaves its checks out.
    `shapes`, as in "(m,n),(n)->(m)", has its arrays' extents checked and its outputs made.
    `strided` also builds code that takes any view in place, where others get a packed copy.
    `recursion_depth` is how many calls of one recursive function a thread may be in at once.
    """
    try:
        _ = shapes is None or parse(shapes)
    except ValueError as error:
        raise ArgumentError(f"a kernel's `shapes` is wrong: {error}") from None
    try:
        scalar = datatype_of(index)
    except TypeError:
        scalar = Scalar.BOOL
    if scalar is not Scalar.I32 and scalar is not Scalar.I64:
        raise ArgumentError(f"a kernel's index is gb.i32 or gb.i64, not {index!r}")
    try:
        shape = None if block is None else dim3("@gb.kernel", "block", block)
    except LaunchError as error:
        raise ArgumentError(str(error)) from None
    if shape is not None and not 1 <= shape[0] * shape[1] * shape[2] <= 1024:
        raise ArgumentError(f"a kernel's block has 1 to 1024 threads, unlike {block!r}")
    if (
        not isinstance(recursion_depth, Integral)
        or not 0 < int(recursion_depth) <= MAX_RECURSION_DEPTH
    ):
        wanted = f"an integer from 1 to {MAX_RECURSION_DEPTH:,}"
        raise ArgumentError(f"a kernel's recursion_depth is {wanted}, not {recursion_depth!r}")

    def decorate(function: Any) -> PythonKernel:
        function = function._kernel.definition if type(function) is _OnRecords else function
        if not isinstance(function, FunctionType):
            raise ArgumentError(f"@gb.kernel takes a plain function, not {function!r}")
        return PythonKernel(
            function,
            bool(exact),
            scalar,
            shape,
            bool(checked),
            shapes,
            bool(strided),
            int(recursion_depth),
        )

    return decorate if function is None else decorate(function)
