"""Imports a module, and gives each overload of its shipped kernels to the host."""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gpubuild as gb
from gpubuild.ir import Location
from gpubuild.plugin import (
    Context,
    Diagnostic,
    Parameter,
    Precompiled,
    SourceError,
    ToolMissing,
    Translation,
)
from gpubuild.plugin.python import Importer
from gpubuild.triton import NUMBERS, Combination, Shipped

_BACKEND = "nvvm"
_OLDEST = 80
"""Triton supports no earlier GPU."""


def translate(files: Sequence[Path], context: Context, lack: str) -> Translation:
    """`lack` says why Triton cannot be used, if it cannot."""
    os.environ.pop("TRITON_INTERPRET", None)
    found: list[Precompiled | Diagnostic] = []
    with Importer(context, lambda _, statement: "ship(" in statement) as importer:
        try:
            if lack and _BACKEND in context.other_options and any(map(_uses_ours, files)):
                raise ToolMissing(lack)
            kernels = [each for file in files for each in Shipped.of_module(importer.load(file))]
            found += _misplaced(kernels, context)
            _let_kernels_call(kernels, importer.inputs)
            for kernel in kernels:
                if lack and _BACKEND in context.other_options:
                    raise ToolMissing(lack)
                found += _Kernel(kernel, context).overloads()
        except SourceError as error:
            found.append(error.diagnostic)
    return Translation(
        diagnostics=tuple(dict.fromkeys(each for each in found if isinstance(each, Diagnostic))),
        inputs=importer.inputs,
        precompiled=tuple(each for each in found if isinstance(each, Precompiled)),
    )


def _uses_ours(file: Path) -> bool:
    return b"gpubuild.triton" in file.read_bytes()


def _place(function: Any, context: Context) -> Location:
    code = function.__code__
    return Location(context.relative(code.co_filename), code.co_firstlineno, function=code.co_name)


def _misplaced(kernels: Sequence[Shipped], context: Context) -> Iterator[Diagnostic]:
    """Errors for `ship` under another decorator, and for two kernels with one name."""
    named: dict[str, Shipped] = {}
    for kernel in kernels:
        place = _place(kernel.function, context)
        holder = kernel.function.__globals__.get(kernel.function.__name__)
        if getattr(holder, "__dict__", {}).get("fn") is kernel:
            message = "`ship` is under another of Triton's decorators, whose values it cannot see"
            yield Diagnostic("error", message, place, "Put it above them all.")
        other = named.setdefault(kernel.name, kernel)
        if other.function.__code__ is not kernel.function.__code__:
            notes = ((_place(other.function, context), "the other is here"),)
            message = f"two kernels are named {kernel.name}"
            yield Diagnostic("error", message, place, "Rename one of them.", notes)


def _let_kernels_call(kernels: Sequence[Shipped], files: Sequence[Path]) -> None:
    """A shipped kernel may be another's helper, and Triton calls only its own objects."""
    own = set(map(str, files))
    modules = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    scopes = [names for names in modules if names.get("__file__") in own]
    for names in (*scopes, *(kernel.function.__globals__ for kernel in kernels)):
        names.update({k: v.layers[-1] for k, v in names.items() if type(v) is Shipped})


def _architectures(context: Context) -> list[int]:
    """Those of the project that Triton supports. A draft has one: this machine's, if it can."""
    names = context.other_options[_BACKEND]["architectures"]
    if wrong := [name for name in names if not re.fullmatch(r"sm_\d+", name)]:
        raise ToolMissing(
            f"{wrong[0]!r} cannot be one of the `architectures` of [tool.gpubuild.nvvm]"
        )
    # With none, the project ships PTX alone. The oldest PTX serves every GPU.
    numbers = sorted(n for name in names or [f"sm_{_OLDEST}"] if (n := int(name[3:])) >= _OLDEST)
    if not numbers:
        raise ToolMissing(
            f"Triton needs sm_{_OLDEST} or later among the `architectures` of [tool.gpubuild.nvvm]"
        )
    if not context.draft:
        return numbers
    try:
        return [max(int(re.findall(r"sm_(\d+)", gb.device("cuda").description)[-1]), _OLDEST)]
    except gb.LaunchError:
        return numbers[:1]


class _Kernel:
    """The translation of one shipped kernel."""

    def __init__(self, kernel: Shipped, context: Context) -> None:
        self._kernel, self._context = kernel, context
        self._place = _place(kernel.function, context)
        parameters = list(inspect.signature(kernel.function).parameters)
        self._origin = {"parameters": parameters, "captured": kernel.captured()}

    def overloads(self) -> Iterator[Precompiled | Diagnostic]:
        kernel = self._kernel
        try:
            combinations = kernel.combinations()
        except (gb.ArgumentError, TypeError) as error:
            yield Diagnostic("error", f"cannot ship {kernel.name}: {error}", self._place)
            return
        if _BACKEND not in self._context.other_options:
            yield from (self._overload(each, None, set()) for each in combinations)
        elif kernel.layers[-1].is_gluon():
            yield Diagnostic("error", "a Gluon kernel cannot be shipped", self._place)
        else:
            yield from self._built(combinations)

    def _built(self, combinations: Sequence[Combination]) -> Iterator[Precompiled | Diagnostic]:
        from ._recipes import Recipe

        architectures = _architectures(self._context)
        specialises = self._context.other_options[_BACKEND]["variants"]
        is_tuned = len({each.declared for each in combinations}) < len(combinations)
        built: set[tuple[tuple[str, Any], ...]] = set()
        refused: list[tuple[Combination, Exception]] = []
        for combination in combinations:
            recipe, errors = Recipe(self._kernel.layers[-1], combination, specialises), []
            for architecture in architectures:
                try:
                    recipe.add(architecture)
                except Exception as error:  # Triton raises every kind for a fault in the source.
                    errors.append(error)
            if len(errors) == len(architectures):
                refused.append((combination, errors[-1]))
            else:
                built.add(combination.declared)
                yield self._overload(combination, recipe.to_json(is_tuned), recipe.written)
        yield from self._refusals(refused, built)

    def _refusals(
        self, refused: Sequence[tuple[Combination, Exception]], built: set[Any]
    ) -> Iterator[Diagnostic]:
        """An error if a declared type or value is never built. Other gaps are warnings.

        As in Triton, autotuning passes over a configuration that fails a static assertion.
        """
        used, seen = {choice for declared in built for choice in declared}, set()
        for combination, error in refused:
            causes = _causes(error)
            is_assertion = any(type(c).__name__ == "CompileTimeAssertionFailure" for c in causes)
            place, reason = self._where(causes), _reason(causes[-1])
            is_error = not built or not used.issuperset(combination.declared)
            if (is_assertion and combination.declared in built) or (place, is_error) in seen:
                continue
            seen.add((place, is_error))
            constants = ", ".join(f"{k}={v}" for k, v in combination.constants.items())
            message = f"Triton cannot compile {self._kernel.name} for {constants}: {reason}"
            if is_error:
                yield Diagnostic("error", message, place)
            else:
                remedy = (
                    "Such combinations are left out. To ask for fewer, give a parameter the type "
                    'of another, as in y="x", or stack several `ship` decorators.'
                )
                yield Diagnostic("warning", message, place, remedy)

    def _where(self, causes: Sequence[BaseException]) -> Location:
        """The place of Triton's error, with the calls that lead there."""
        modules = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
        scopes = [names for names in modules if not str(names.get("__name__")).startswith("triton")]
        root = self._kernel.layers[-1]
        functions = [
            root,
            *(v for names in scopes for v in list(names.values()) if type(v) is type(root)),
        ]
        by_source = {
            f.src: f for f in reversed(functions) if not f.__module__.startswith("triton.")
        }
        place = None
        for cause in causes:
            function = by_source.get(getattr(cause, "src", None))
            node: Any = getattr(cause, "node", None)
            if function is None or not hasattr(node, "lineno"):
                continue
            lines = function.raw_src
            start = next(k for k, line in enumerate(lines) if line.lstrip().startswith("def "))
            indent = len(lines[start]) - len(lines[start].lstrip()) + 1
            place = Location(
                self._context.relative(function.fn.__code__.co_filename),
                function.starting_line_number + start + node.lineno - 1,
                node.col_offset + indent,
                node.end_col_offset + indent if node.end_lineno == node.lineno else 0,
                function.__name__,
                place if place and place.function != function.__name__ else place and place.caller,
            )
        return place or self._place

    def _overload(self, combination: Combination, recipe: Any, written: set[str]) -> Precompiled:
        parameters = []
        for name, kind in combination.types.items():
            scalar = NUMBERS[kind.removeprefix("*")].scalar
            if kind.startswith("*"):
                is_written, size = name in written, scalar.size
                parameters.append(
                    Parameter(name, scalar, "pointer", 0, is_written, size, in_place=True)
                )
            else:
                parameters.append(Parameter(name, scalar, "value"))
        return Precompiled(
            self._kernel.name,
            _BACKEND,
            tuple(parameters),
            self._place,
            recipe=recipe,
            block=(32 * (combination.constants.get("num_warps") or 4), 1, 1),
            constants=combination.constants,
            doc=inspect.getdoc(self._kernel.function) or "",
            origin=self._origin,
        )


def _causes(error: BaseException) -> list[BaseException]:
    """An error and those under it. Triton wraps one in another for each call."""
    found = [error]
    while cause := found[-1].__cause__:
        found.append(cause)
    return found


def _reason(error: BaseException) -> str:
    text = getattr(error, "error_message", None) if hasattr(error, "node") else str(error)
    return str(text or type(error).__name__).strip()
