"""Matches the parameters of a backward kernel with those of its operator."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from gpubuild_runtime import ArgumentError, Kernel

from .signature import GridFunction, Signature


def signatures(
    kernel: Kernel,
    backward: Kernel | None,
    differentiable: Sequence[str] | None,
    saved: Sequence[str],
    launch: GridFunction | None,
    backward_launch: GridFunction | None,
    backend: str,
) -> tuple[Signature, Backward | None]:
    """Check what an operator is made of."""
    forward = Signature(kernel, launch, backend)
    if forward.lacks_grid:
        raise ArgumentError(
            f"{forward.name} needs a grid: give its operator launch=lambda *arguments: "
            "(grid, block)"
        )
    if backward is not None:
        own = Signature(backward, backward_launch, backend)
        return forward, Backward(forward, own, differentiable, saved)
    if differentiable is not None or saved or backward_launch:
        raise ArgumentError(
            f"the operator of {forward.name} has no `backward`, so it takes no `differentiable`, "
            "`saved` or `backward_launch`"
        )
    return forward, None


class Backward:
    """A backward kernel. Its arrays are the outputs' gradients, the arguments and saved outputs."""

    def __init__(
        self,
        forward: Signature,
        own: Signature,
        differentiable: Sequence[str] | None,
        saved: Sequence[str],
    ) -> None:
        self._forward, self.signature = forward, own
        for each in (forward, own):
            if each.mutated:
                name = each.inputs[each.mutated[0]].name
                self._refuse(
                    f"{each.name} writes {name!r}, and an operator has a backward or mutates its "
                    "arguments, never both. Put that array after the `->` of `shapes`"
                )
        inputs, outputs = ([p.name for p in each] for each in (forward.inputs, forward.outputs))
        floats = [name for name in inputs if name in forward.floats]
        chosen = floats if differentiable is None else differentiable
        self.differentiable = [*map(inputs.index, self._among("differentiable", chosen, floats))]
        """The arguments whose gradients it gives, in that order."""
        self.saved = [*map(outputs.index, self._among("saved", saved, outputs))]
        self.float_outputs = [k for k, name in enumerate(outputs) if name in forward.floats]
        if len(own.outputs) != len(self.differentiable):
            self._refuse(
                f"it has {len(own.outputs)} outputs, and should have the gradients of "
                f"{[inputs[k] for k in self.differentiable]}; `differentiable` can name fewer"
            )
        self._sources = self._match(inputs, outputs)
        if own.lacks_grid:
            own.grid = self._forward_grid()

    def _refuse(self, problem: str) -> NoReturn:
        names = self.signature.name, self._forward.name
        raise ArgumentError("{} cannot be the backward of {}: {}".format(*names, problem))

    def _among(self, option: str, names: Sequence[str], allowed: list[str]) -> list[str]:
        names = [names] if isinstance(names, str) else list(names)
        if len(set(names) & set(allowed)) != len(names):
            self._refuse(f"`{option}` is {names}, and may hold each of {allowed} once")
        return names

    def _match(self, inputs: list[str], outputs: list[str]) -> list[int]:
        """For each of its inputs, a position among the arguments, gradients and saved outputs.

        Arrays and scalars are counted apart, since a scalar with a default has to come last.
        """
        forward, own = self._forward, self.signature
        names = inputs + [f"the gradient of {outputs[k]}" for k in self.float_outputs]
        arrays = [*range(len(inputs), len(names)), *forward.arrays]
        arrays += range(len(names), len(names) + len(self.saved))
        names += (outputs[k] for k in self.saved)
        if len(own.arrays) != len(arrays):
            wanted = ", ".join(names[k] for k in arrays)
            self._refuse(f"it takes {len(own.arrays)} arrays, and should take these: {wanted}")
        scalars = {name: k for k, name in enumerate(inputs) if k not in forward.arrays}
        taken = [p.name for p in own.inputs if p.kind == "value"]
        if set(taken) <= set(scalars):
            values = [scalars[name] for name in taken]
        elif len(taken) == len(scalars):
            values = list(scalars.values())
        else:
            self._refuse(f"it takes the scalars {taken}, and the operator has {list(scalars)}")
        return [(values if p.kind == "value" else arrays).pop(0) for p in own.inputs]

    def _forward_grid(self) -> GridFunction:
        forward = self._forward
        if forward.grid is None or not set(self._sources) >= set(range(len(forward.inputs))):
            self._refuse("it needs a grid: give the operator `backward_launch`")
        grid, places = forward.grid, [*map(self._sources.index, range(len(forward.inputs)))]
        return lambda *arguments: grid(*(arguments[k] for k in places))

    def gradients(
        self,
        run: Callable[..., Sequence[Any]],
        arguments: Sequence[Any],
        of_outputs: Sequence[Any] | Mapping[int, Any],
        saved: Sequence[Any],
    ) -> list[Any]:
        """A gradient or None for each argument. `run` is the backward kernel's own operator."""
        given = [*arguments, *(of_outputs[k] for k in self.float_outputs), *saved]
        found: list[Any] = [None] * len(arguments)
        made = run(*(given[k] for k in self._sources))
        for k, parameter, gradient in zip(
            self.differentiable, self.signature.outputs, made, strict=True
        ):
            if arguments[k] is None:
                continue
            if gradient.shape != arguments[k].shape:
                self._refuse(
                    f"{parameter.name!r} has the shape {tuple(gradient.shape)}, and "
                    f"{self._forward.inputs[k].name!r} has {tuple(arguments[k].shape)}"
                )
            found[k] = gradient
        return found
