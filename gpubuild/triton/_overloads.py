"""Picks a kernel's overload by its arguments' types and constants, and launches it.

An overload is launched as any kernel is, with the same checks and the same fast path. Its grid
goes as three more arguments, so that a new grid costs no more than a repeated one.
"""

from __future__ import annotations

import contextlib
import inspect
import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gpubuild_runtime import ArgumentError, ArtifactError, Kernel, LaunchError
from gpubuild_runtime._device.discovery import describe
from gpubuild_runtime._format.datatypes import Scalar
from gpubuild_runtime._format.manifest import Overload, Parameter
from gpubuild_runtime._launch.arguments import slot_values
from gpubuild_runtime._launch.general import Call
from gpubuild_runtime._launch.shape import Shape, dim3
from gpubuild_runtime._loading.bundle import Bundle
from gpubuild_runtime.driver import Limits, Slot

from ._declarations import is_constexpr, without_defaults
from ._types import NUMBERS, OPTIONS, listed, pointer_type, spelled

Run = Callable[..., Any]
"""Called as `run(grid, *arguments, **keywords)`."""

BACKEND = "nvvm"
TIMER = "_gpubuild_timer"
"""A keyword of `Run`: a function that is given a way to make the `Call`, in place of a launch."""

_GRID = tuple(Parameter(f"grid[{axis}]", Scalar.U32, "value") for axis in range(3))
_LIMITS = Limits().grid
_MAX_LISTED = 24
_MAX_KNOWN = 4096


class NotShipped(ArgumentError):
    """The arguments ask for a combination that was not built."""


class _Overload(Kernel):
    """One overload as a kernel of its own, which takes its grid as arguments."""

    def __init__(self, bundle: Bundle, overload: Overload) -> None:
        super().__init__()
        if not overload.stages:
            reason = overload.omitted.get(BACKEND, f"add {BACKEND!r} to [tool.gpubuild] backends")
            raise ArtifactError(f"{bundle.entry.name} is not built for NVIDIA GPUs: {reason}")
        [stage] = overload.stages
        code = [
            replace(f, details={**f.details, "grid_in_slots": True}) for f in stage.code[BACKEND]
        ]
        slots = (*stage.slots, *[Slot(Scalar.U32)] * 3)
        stage = replace(stage, slots=slots, code={BACKEND: tuple(code)})
        overload = replace(overload, parameters=overload.parameters + _GRID, stages=(stage,))
        self._bundle = replace(bundle, entry=replace(bundle.entry, overloads=(overload,)))
        self.shape = Shape((1, 1, 1), stage.block)

    @property
    def name(self) -> str:
        return self._bundle.entry.name

    def _resolve(self, backend: str) -> Bundle:
        return self._bundle

    def _backends(self) -> Collection[str]:
        return (BACKEND,)


class Overloads:
    """A kernel's shipped overloads. `run` is the launcher under Triton's `jit`."""

    def __init__(self, bundle: Bundle, parameters: Mapping[str, inspect.Parameter]) -> None:
        self._bundle, self._parameters = bundle, parameters
        self._name, self._overloads = bundle.entry.name, bundle.entry.overloads
        self._runtime = [name for name, each in parameters.items() if not is_constexpr(each)]
        kinds = {p.name: p.kind for overload in self._overloads for p in overload.parameters}
        self._numbers = {name for name, kind in kinds.items() if kind == "value"}
        self._known: dict[Any, Callable[..., None]] = {}
        self._loaded: dict[int, _Overload] = {}
        self.run = self._written()

    def _written(self) -> Run:
        """A function with the kernel's own signature, since Python binds arguments fastest."""
        names, key = list(self._parameters), []
        for name in names:
            if name not in self._runtime:
                key.append(name)
            elif name not in self._numbers:
                key.append(f"_gb_getattr({name}, 'dtype', {name} is None)")
            elif len({overload.constants[name] for overload in self._overloads}) > 1:
                key.append(f"_gb_class_of({name})")
        given = "{" + ", ".join(f"{name!r}: {name}" for name in names) + "}"
        declared = "".join(f"{name}=_gb_defaults[{name!r}], " for name in names)
        source = f"""
def run(_gb_grid, /, {declared}**_gb_options):
    _gb_key = ({"".join(f"{part}, " for part in key)}*_gb_options.items(),)
    try:
        _gb_launch = _gb_known[_gb_key]
    except (KeyError, TypeError):
        _gb_launch = _gb_find(_gb_key, {given}, _gb_options)
    if _gb_callable(_gb_grid):
        _gb_grid = _gb_grid({given})
    if _gb_grid := _gb_extents(_gb_grid):
        _gb_launch({"".join(f"{name}, " for name in self._runtime)}*_gb_grid)
"""
        scope: dict[str, Any] = {
            "_gb_defaults": {name: each.default for name, each in self._parameters.items()},
            "_gb_known": self._known,
            "_gb_find": self._find,
            "_gb_extents": self._extents,
            "_gb_class_of": _class_of,
            "_gb_getattr": getattr,
            "_gb_callable": callable,
        }
        exec(compile(source, "<gpubuild launch>", "exec"), scope)
        run: Run = scope["run"]
        run.__qualname__ = self._name
        return run

    def _extents(self, grid: Any) -> tuple[int, int, int] | None:
        """A grid as three numbers, or None if it is empty."""
        if type(grid) is tuple and len(grid) == 1 and type(x := grid[0]) is int:
            y = z = 1
        elif type(grid) is tuple and len(grid) == 2 and type(grid[0]) is type(grid[1]) is int:
            (x, y), z = grid, 1
        else:
            x, y, z = dim3(self._name, "the grid", grid)
        if 0 < x <= _LIMITS[0] and 0 < y <= _LIMITS[1] and 0 < z <= _LIMITS[2]:
            return x, y, z
        if 0 in dim3(self._name, "the grid", grid):
            return None
        problem = f"a grid of {(x, y, z)} is past the device's limit of {_LIMITS}"
        raise LaunchError(f"cannot launch {self._name}: {problem}")

    def _find(self, key: Any, given: Mapping[str, Any], options: dict[str, Any]) -> Run:
        """What launches the overload for some arguments. It is remembered under `key`."""
        timer = options.pop(TIMER, None)
        if missing := [name for name, value in given.items() if value is inspect.Parameter.empty]:
            raise ArgumentError(f"{self._name} lacks {', '.join(map(repr, missing))}")
        if unknown := [name for name in options if name not in OPTIONS]:
            raise ArgumentError(f"{self._name} has no parameter or option {unknown[0]!r}")
        number = self._number(given, options)
        overload = self._overloads[number]
        if number not in self._loaded:
            self._loaded[number] = _Overload(self._bundle, overload)
        loaded = self._loaded[number]
        # An argument that is None is compiled in. The grid comes last.
        kept = [k for k, name in enumerate(self._runtime) if overload.constants[name] is not None]
        pick = operator.itemgetter(*kept, -3, -2, -1)
        if timer is not None:
            return lambda *values: timer(lambda: Call(loaded, loaded.shape, pick(values), {}))
        plain = loaded[loaded.shape.grid, loaded.shape.block]
        launch = plain if len(kept) == len(self._runtime) else lambda *values: plain(*pick(values))
        arrays = (given[name] for name in self._runtime if name not in self._numbers)
        if all(array is None or hasattr(array, "dtype") for array in arrays):
            if len(self._known) >= _MAX_KNOWN:
                self._known.clear()
            with contextlib.suppress(TypeError):  # A constant is a list.
                self._known[key] = launch
        return launch

    def _number(self, given: Mapping[str, Any], options: Mapping[str, Any]) -> int:
        """The position of the overload that some arguments ask for."""
        wanted = {}
        for name, value in without_defaults({**given, **options}, self._parameters).items():
            try:
                if name not in self._runtime or value is None:
                    wanted[name] = spelled(value)
                elif name not in self._numbers:
                    wanted[name] = _type_of_array(value)
            except TypeError as error:
                raise ArgumentError(f"{self._name}: argument {name!r}: {error}") from None
        numbers = [name for name in self._numbers if name not in wanted]
        costs = [
            (sum(_cost(overload.constants[name], given[name]) for name in numbers), number)
            for number, overload in enumerate(self._overloads)
            if {n: v for n, v in overload.constants.items() if n not in numbers} == wanted
            and all(overload.constants[name] for name in numbers)
        ]
        if not costs:
            raise NotShipped(self._not_shipped(wanted))
        return min(costs)[1]

    def _not_shipped(self, wanted: Mapping[str, Any]) -> str:
        """The error's text, which lists the nearest combinations first."""

        def distance(constants: Mapping[str, Any]) -> int:
            names = (constants.keys() | wanted.keys()) - self._numbers
            return sum(constants.get(name) != wanted.get(name) for name in names)

        shipped = sorted((overload.constants for overload in self._overloads), key=distance)
        lines = [listed(constants) for constants in shipped[:_MAX_LISTED]]
        if rest := len(shipped) - len(lines):
            lines.append(f"and {rest} more, which `gpubuild inspect` lists")
        return (
            f"{self._name} was not shipped for {listed(wanted)}. Add that to its "
            "@gpubuild.triton.ship, which has built:\n  " + "\n  ".join(lines)
        )


def _type_of_array(value: Any) -> str:
    if (dtype := getattr(value, "dtype", None)) is None or isinstance(value, np.generic):
        if (operand := describe(value)) is None:
            raise TypeError(f"expected an array, got {type(value).__name__}")
        dtype = operand.dtype
    return pointer_type(dtype)


def _class_of(value: Any) -> object:
    """What two numbers have in common if they pick the same type."""
    if isinstance(value, int | np.integer):
        return type(value), value < 0, (~int(value) if value < 0 else int(value)).bit_length()
    return type(value)


def _cost(name: str, value: Any) -> float:
    """How far a number is from a type. As in Triton, i32 and fp32 are the nearest."""
    scalar = NUMBERS[name].scalar
    try:
        slot_values(scalar, value)
    except ArgumentError:
        return 1000  # If it is still the nearest, the launch says what is wrong.
    if isinstance(value, bool | np.generic) and np.asarray(value).dtype == scalar.dtype:
        return -100
    return 4 * scalar.is_float + 2 * (scalar.bits != 32) + (not scalar.is_signed)
