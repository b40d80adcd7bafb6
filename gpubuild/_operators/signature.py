"""A kernel as an operator sees it: the arguments that it takes, and the arrays that it gives."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpubuild_runtime import ArgumentError, ArtifactError, Device, Kernel, device
from gpubuild_runtime._device.discovery import SIMULATOR
from gpubuild_runtime._format.manifest import Overload, Parameter
from gpubuild_runtime._format.passing import decoded
from gpubuild_runtime._launch.fast_path import reloading

GridFunction: TypeAlias = Callable[..., Sequence[Any]]
"""Takes an operator's arguments, and gives `(grid, block)` or `(grid, block, shared_bytes)`."""


class Result(NamedTuple):
    """An array that an operator has to make."""

    shape: tuple[Any, ...]
    dtype: np.dtype[Any]


class Signature:
    """Arguments and outputs are known by their positions in `inputs` and `outputs`."""

    def __init__(self, kernel: Kernel, grid: GridFunction | None, backend: str) -> None:
        """A kernel with no artifacts is compiled for `backend`. No device is started."""
        if not isinstance(kernel, Kernel):
            raise ArgumentError(f"an operator is made of a kernel, not of {kernel!r}")
        self.kernel, self.name, self.grid = kernel, kernel.name, grid
        if not kernel._bundles:
            backend = backend if backend in kernel._backends() else min(kernel._backends())
            kernel._bundles[backend] = kernel._resolve(backend)
        overloads = self._read()
        self.shapes, self.takes_grid = kernel.shapes, not overloads[0].plans
        self.choices: dict[str, list[Parameter]] = {}
        """Each parameter as each overload has it."""
        for parameter in (p for overload in overloads for p in overload.declared):
            self.choices.setdefault(parameter.name, []).append(parameter)
        declared = {name: min(each, key=_is_constant) for name, each in self.choices.items()}
        made = self.shapes.outputs if self.shapes else ()
        self.inputs = tuple(p for p in declared.values() if p.name not in made)
        self.outputs = tuple(declared[name] for name in made)
        self.defaults = tuple(decoded(p.default or "null") for p in self.inputs)
        self.arrays = tuple(k for k, p in enumerate(self.inputs) if p.kind != "value")
        self.mutated = tuple(k for k in self.arrays if self.inputs[k].name in self._written)
        free = self.shapes.free if self.shapes else ()
        self.extents = tuple(k for k, p in enumerate(self.inputs) if p.name in free)
        """The integer arguments that are the extents of outputs."""
        self.takes_views = bool(self.mutated) or any(
            p.passing.layout_of is not None for overload in overloads for p in overload.parameters
        )
        """Whether a contiguous copy will not do for a view, or is not needed."""
        names = [parameter.name for parameter in (*self.inputs, *self.outputs)]
        self._order = [names.index(name) for name in declared]
        self._check(overloads)

    def _read(self) -> Sequence[Overload]:
        self.overloads = overloads = self.kernel._overloads(())
        self._bundles = self.kernel._bundles
        parameters = [parameter for each in overloads for parameter in each.declared]
        self._written = {p.name for p in parameters if p.written}
        self._partly_written = {p.name for p in parameters if not p.filled}
        self.floats = {p.name for p in parameters if p.kind != "value" and _is_float(p.dtype)}
        """The names of the arrays that can have gradients."""
        return overloads

    def _check(self, overloads: Sequence[Overload]) -> None:
        problem = ""
        first = overloads[0]
        if inner := next((p for p in first.declared if p.inside or p.passing.owner), None):
            problem = f"{inner.name!r} is inside another parameter. Give it one of its own"
        elif len({tuple(p.name for p in each.declared) for each in overloads}) > 1:
            problem = "its overloads have different parameters"
        elif any(plan["returns"] is not None for plan in first.plans.values()):
            problem = "it returns a value. Store that in an output array, as in shapes='(n)->()'"
        elif not (self.outputs or self.mutated):
            problem = "it has no outputs and writes no argument"
        elif self.grid and not self.takes_grid:
            problem = "it has forall loops, so it takes no `launch`"
        if problem:
            raise ArgumentError(f"{self.name} cannot be an operator: {problem}")

    @property
    def lacks_grid(self) -> bool:
        """Whether it cannot be launched without a `grid`, and has none."""
        return self.takes_grid and not self.grid and self.overloads[0].stages[0].uses_position

    def refresh(self) -> bool:
        """Follow a kernel that has been compiled again or reloaded, and say whether it has."""
        kernel = self.kernel
        if kernel._bundles is self._bundles and not reloading:  # noqa: SIM102
            if kernel._watch is None or kernel._watch.holds():
                return False
        before = self.overloads
        if self._read() is before:
            return False
        written = tuple(k for k in self.arrays if self.inputs[k].name in self._written)
        names = ([p.name for p in each[0].declared] for each in (before, self.overloads))
        if written != self.mutated or operator.ne(*names) or kernel.shapes != self.shapes:
            self._bundles, self.overloads = {}, before
            raise ArtifactError(
                f"{self.name} has other parameters or shapes, or writes other arguments, than when "
                "its operator was made: make the operator again"
            )
        return True

    def constants(self, parameter: Parameter) -> list[Any]:
        """The values of a `Literal`, with None if the parameter is optional."""
        texts = (each.passing.constant for each in self.choices[parameter.name])
        return [decoded(text) for text in texts if text] + [None] * parameter.optional

    def needs_zeros(self, output: int) -> bool:
        """Whether the kernel may read an output, or leave some of it unwritten."""
        return self.outputs[output].name in self._partly_written

    def results(
        self,
        arguments: Sequence[Any],
        dtype_of: Callable[[Any], np.dtype[Any]],
        equal: Callable[[Any, Any], bool] = operator.eq,
    ) -> list[Result]:
        """The outputs for these arguments, whose extents may be symbolic."""
        if self.shapes is None:
            return []
        arrays = self.arrays_of(arguments)
        shapes = {name: tuple(array.shape) for name, array in arrays.items()}
        values = {self.inputs[k].name: arguments[k] for k in self.extents}
        dtypes = self.kernel.output_dtypes({n: dtype_of(a.dtype) for n, a in arrays.items()})
        return [*map(Result, self.shapes.output_shapes(self.name, shapes, values, equal), dtypes)]

    def arrays_of(self, arguments: Sequence[Any]) -> Mapping[str, Any]:
        """The arrays that are given, by name."""
        return {self.inputs[k].name: arguments[k] for k in self.arrays if arguments[k] is not None}

    def has_batch_axes(self, parameter: Parameter) -> bool:
        """Whether its shape starts with `...`."""
        return parameter.passing.shape is not None and parameter.passing.shape.folds

    def folds(self, batched: Sequence[bool]) -> bool:
        """Whether one launch can take a batch of these arguments as part of `...`.

        An output without `...` would be summed over the batch, as a weight's gradient is over rows.
        """
        given = (p for p, is_batched in zip(self.inputs, batched, strict=True) if is_batched)
        return all(map(self.has_batch_axes, (*given, *self.outputs)))

    def grid_for(self, arguments: Sequence[Any]) -> tuple[Any, ...] | None:
        """What goes in the kernel's brackets. `grid` sees the arrays as the kernel does."""
        if self.grid is None:
            return None
        seen = list(arguments)
        for k, parameter in enumerate(self.inputs):
            if seen[k] is not None and self.has_batch_axes(parameter):
                seen[k] = seen[k].reshape(parameter.extents(seen[k].shape))
        found = self.grid(*seen)
        if not isinstance(found, tuple | list) or len(found) not in (2, 3):
            raise ArgumentError(
                f"the `launch` of {self.name} must give (grid, block) or "
                f"(grid, block, shared_bytes), not {found!r}"
            )
        return (*found[:2], None, found[2]) if len(found) == 3 else tuple(found)

    def launch(self, grid: tuple[Any, ...] | None, values: Sequence[Any]) -> None:
        """Run the kernel. `values` are the arguments and then the outputs."""
        (self.kernel if grid is None else self.kernel[grid])(*[values[k] for k in self._order])


def _is_constant(parameter: Parameter) -> bool:
    return parameter.passing.constant is not None


def _is_float(dtype: np.dtype[Any]) -> bool:
    """Whether it is real or complex. To NumPy, most of ml_dtypes' types are of no kind."""
    return dtype.kind not in "biu" and dtype.names is None


def host_device() -> Device:
    """Where an operator runs on arrays in the host's memory. They never go to a GPU."""
    return device(SIMULATOR if os.environ.get("GPUBUILD_DEVICE") == SIMULATOR else "cpu")
