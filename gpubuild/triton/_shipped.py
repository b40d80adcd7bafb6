"""`ship`, and the object that it makes of a Triton kernel."""

from __future__ import annotations

import functools
import hashlib
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, Any

from gpubuild_runtime import ArgumentError, ArtifactError, Kernel, load
from gpubuild_runtime._launch.fast_path import reloading
from gpubuild_runtime._loading.bundle import Bundle, folder_of_module
from gpubuild_runtime._loading.compilers import WHEEL_WITHOUT_ARTIFACTS, compilers, is_installed
from gpubuild_runtime._loading.settings import project_around

from ._captures import captured
from ._declarations import Combination, combinations
from ._overloads import BACKEND, Overloads, Run
from ._types import function_of

if TYPE_CHECKING:
    from types import ModuleType

_HELD = "__gpubuild_shipped__"
"""The attribute in which a module lists the kernels that were shipped while it was imported."""


def ship(**declared: Any) -> Callable[[Any], Shipped]:
    """Have a Triton kernel compiled when the project is built. It goes above Triton's decorators.

    Each keyword is a parameter or an option such as `num_warps`. A `constexpr` or an option takes a
    value or a list of them. Any other takes types, as in "*fp16|*bf16|None" or "i32", or the name
    of a parameter whose type it shares. Every combination is built; stacked decorators add theirs.
    """

    def decorate(kernel: Any) -> Shipped:
        if isinstance(kernel, Shipped):
            kernel.declarations.append(declared)
            return kernel
        if function_of(kernel) is None:
            raise ArgumentError(f"`ship` goes above @triton.jit, and cannot take {kernel!r}")
        return Shipped(kernel, declared)

    return decorate


class Shipped:
    """A Triton kernel that is launched from the package's artifacts, as `kernel[grid](...)`."""

    def __init__(self, kernel: Any, declared: Mapping[str, Any]) -> None:
        self.fn = kernel
        """What Triton's decorators made."""
        self.function: FunctionType = function_of(kernel)
        """The function as it was written."""
        self.declarations = [declared]
        functools.update_wrapper(self, self.function, updated=())
        self._parameters = inspect.signature(self.function).parameters
        self._run: Run | None = None
        self._built: Kernel | None = None
        # A factory's kernel, or another package's, belongs to the module that is being imported.
        frame: FrameType | None = sys._getframe()
        while frame and not (frame.f_code.co_name == "<module>" and "__name__" in frame.f_globals):
            frame = frame.f_back
        self._home = frame.f_globals if frame else self.function.__globals__
        self._home.setdefault(_HELD, []).append(self)

    @staticmethod
    def of_module(module: ModuleType) -> Sequence[Shipped]:
        """The kernels that were shipped while a module was imported."""
        return list(vars(module).get(_HELD, ()))

    @property
    def name(self) -> str:
        """Its module and its function. A factory's kernels end in a digest of what they capture."""
        name = f"{self._module}.{self.function.__name__}"
        if "<locals>" not in self.function.__qualname__:
            return name
        return f"{name}[{hashlib.sha256(repr(self.captured()).encode()).hexdigest()[:8]}]"

    @property
    def _module(self) -> str:
        return str(getattr(self._home.get("__spec__"), "name", None) or self._home["__name__"])

    @property
    def layers(self) -> list[Any]:
        """What each of Triton's decorators made, from the outermost to `jit`."""
        found = [self.fn]
        while not isinstance(found[-1].fn, FunctionType):
            found.append(found[-1].fn)
        return found

    def captured(self) -> dict[str, Any]:
        """The constants that it and its helpers read from their modules."""
        return dict(sorted(captured(self.function).items()))

    def combinations(self) -> list[Combination]:
        """The overloads to build. Raises `ArgumentError` if `ship` was told something wrong."""
        tuners = [layer for layer in self.layers if "configs" in vars(layer)]
        if len(tuners) > 1:
            raise ArgumentError("it has @triton.autotune twice")
        configurations = [config.all_kwargs() for tuner in tuners for config in tuner.configs]
        found = [
            each
            for declared in reversed(self.declarations)
            for each in combinations(self._parameters, declared, configurations)
        ]
        return list({repr(sorted(each.constants.items())): each for each in found}.values())

    def __repr__(self) -> str:
        return f"<Triton kernel {self.name}>"

    def __getattr__(self, name: str) -> Any:
        """Such as `best_config` and `arg_names`, from Triton's own object."""
        if name == "arg_names":
            return list(self._parameters)
        if name == "fn" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.fn, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (self._home["__name__"], self.name)

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        """The function that launches it over a grid: a tuple, or a function of the arguments."""
        if self._run is None or (reloading and self._built and self._built._was_rebuilt()):
            self._run = self._launcher()
        return functools.partial(self._run, grid)

    def run(self, *given: Any, grid: Any, warmup: bool = False, **named: Any) -> None:
        """Triton's other way to write a launch. With `warmup` it only finds the code."""
        launch = self[grid]
        if not warmup:
            launch(*given, **named)

    def warmup(self, *_given: Any, **_named: Any) -> None:
        """Refused: Triton's gives its compiled kernel, and here nothing is compiled."""
        raise ArgumentError(f"{self.name} is shipped, so it has no `warmup`: launch it over a grid")

    def __call__(self, *_given: Any, **_named: Any) -> None:
        raise ArgumentError(f"{self.name} needs a grid: launch it as kernel[grid](...)")

    def _launcher(self) -> Run:
        """The shipped overloads, under the heuristics and the autotuning."""
        *outer, jit = self.layers
        is_interpreted = type(jit).__name__ == "InterpretedFunction"
        if is_interpreted or (bundle := self._bundle()) is None:
            return lambda grid, /, *given, **named: self.fn[grid](*given, **named)
        run, names = Overloads(bundle, self._parameters).run, list(self._parameters)
        for layer in reversed(outer):
            if "configs" in vars(layer):
                from ._autotuning import Autotuner

                run = Autotuner(layer, names, bundle.entry, run).run
            else:
                run = _with_heuristics(layer.values, names, run)
        return run

    def _bundle(self) -> Bundle | None:
        """Its code, built first in a checkout. None in a script, which Triton then serves."""
        file = self._home.get("__file__") or "<input>"
        bundle, problem = self._stored(file)
        if not problem:
            return bundle
        folder = folder_of_module(self._module, file)
        if (folder and folder.project is None) or is_installed(file):
            cause = f"; {WHEEL_WITHOUT_ARTIFACTS}" if folder is None else ""
            raise ArtifactError(f"{problem}{cause}. An installed wheel never compiles")
        project = folder.project if folder else project_around(file)
        may_jit = os.environ.get("GPUBUILD_JIT") != "0"
        if project is not None and self._module != "__main__" and os.path.isfile(file):
            compilers(problem, project).rebuild_project(project)
            bundle, problem = self._stored(file)
            if not problem:
                return bundle
        elif type(self.fn).__module__.startswith("triton.") and may_jit:
            return None
        raise ArtifactError(problem)

    def _stored(self, file: str) -> tuple[Bundle | None, str]:
        """Its artifact, and what is wrong with that or with its absence."""
        folder, name = folder_of_module(self._module, file), self.name
        if folder is None or name not in folder.kernels:
            return None, (
                f"{name} has no compiled code: a build takes the kernels that are shipped while "
                "the modules of its packages are imported"
            )
        is_reload, self._built = self._run is not None, load(folder.path)[name]
        self._built._takes_newest = is_reload
        bundle = self._built._bundles[BACKEND] = self._built._resolve(BACKEND)
        built = bundle.entry.origin
        if built["parameters"] != list(self._parameters):
            return bundle, f"{name} is stale: its parameters have changed"
        for what, value in () if is_reload else self.captured().items():
            if (old := built["captured"].get(what, value)) != value:
                read = what.partition(": ")[2]
                return bundle, f"{name} is stale: {read} is {value!r}, and was built as {old!r}"
        return bundle, ""


def _with_heuristics(
    heuristics: Mapping[str, Callable[[dict[str, Any]], Any]], names: Sequence[str], inner: Run
) -> Run:
    def run(grid: Any, /, *given: Any, **named: Any) -> Any:
        arguments = dict(zip(names, given, strict=False), **named)
        for name, compute in heuristics.items():
            named[name] = arguments[name] = compute(arguments)
        return inner(grid, *given, **named)

    return run


def _find(module: str, name: str) -> Shipped:
    """Unpickle a kernel."""
    for held in Shipped.of_module(importlib.import_module(module)):
        if held.name == name:
            return held
    raise ArtifactError(f"module {module} has no kernel {name}")
