"""One launch, from the caller's arguments to the driver."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._device.array import INDEX_LIMIT, run_on
from .._device.device import Device
from .._device.operands import Operand
from .._device.streams import Stream, as_stream, recorder
from .._errors import ArgumentError, ArtifactError, LaunchError
from .._format.datatypes import Scalar
from .._format.manifest import Parameter
from .._loading.bundle import Bundle
from . import arguments as arguments_
from .placement import Placement
from .shape import Shape
from .stage import LoadedStage

if TYPE_CHECKING:
    from .._kernels.kernel import Kernel

OBSERVED_VARIABLE = "_GPUBUILD_OBSERVED"
observed_into = os.environ.get(OBSERVED_VARIABLE)
"""Under `gpubuild tune`, the folder in which launches are saved."""


class LoadedVariant:
    """One variant of a kernel on one device."""

    def __init__(self, bundle: Bundle, number: int, device: Device) -> None:
        self.variant = variant = bundle.entry.variants[number]
        backend, processor = device._backend, device._processor
        if backend not in variant.backends:
            reason = variant.omitted.get(backend, f"add {backend!r} to [tool.gpubuild] backends")
            raise ArtifactError(f"{bundle.entry.name} is not built for {device.name}: {reason}")
        self.stages = [
            LoadedStage(bundle, stage, backend, processor)
            for stage in variant.stages
            if backend in stage.code
        ]
        self.sized_slots = () if variant.plans else self.stages[0].sized_slots
        self.plan = None
        if variant.plans:
            from .plan import Plan

            self.plan = Plan(
                bundle.entry.name, variant, variant.plans[backend], processor, self.stages
            )


class Call:
    """A launch whose arguments have passed every check."""

    def __init__(
        self, kernel: Kernel, shape: Shape | None, given: Sequence[Any], named: Mapping[str, Any]
    ) -> None:
        self.name = name = kernel.name
        self.given = given
        declared = kernel._declared(given)
        self.arguments = arguments = arguments_.in_order(name, declared, given, named)
        self.operands = operands = arguments_.describe_all(name, declared, arguments)
        chosen = _device_of(name, declared, operands, shape)
        self.chose_device = chosen is None
        self.device = chosen or kernel._default_device()
        bundle = kernel._bundle_for(self.device)
        variants = bundle.entry.variants
        number = arguments_.pick_variant(name, variants, arguments, operands)
        self.arrays_pick_variant = (
            len(variants) == 1 or len(arguments_.variants_for_arrays(variants, operands)) == 1
        )
        self.variant = variant = variants[number]
        for parameter in variant.parameters[len(declared) :]:
            arguments.append(kernel._state(parameter, self.device))
            operands.append(arguments[-1]._operand)
        _check_manner(name, shape, bool(variant.plans))
        self._scalars: dict[int, list[Any]] = {}
        for k, (parameter, operand) in enumerate(zip(variant.parameters, operands, strict=True)):
            if operand is not None:
                arguments_.check_array(name, parameter, operand, variant.index)
                continue
            try:
                self._scalars[k] = arguments_.plain_values(parameter, arguments[k])
            except ArgumentError as error:
                raise arguments_.wrong_argument(name, parameter, error) from None

        self.follows_library = shape is None or shape.stream is None
        theirs = [o.stream for o in operands if o is not None and o.stream is not None]
        if theirs and self.follows_library:
            self.stream = theirs[0]
        else:
            self.stream = as_stream(self.device, shape and shape.stream)
        self.loaded = kernel._load(bundle, number, self.device)
        self.launch = self._bind(shape)

    def _bind(self, shape: Shape | None) -> Callable[..., Any]:
        plan = self.loaded.plan
        if shape is None:
            assert plan is not None
            plan.check(self.operands)
            if plan.returns and recorder() is not None:
                raise LaunchError(f"a command list cannot hold {self.name}, which returns a value")
            return plan.run
        stage = self.loaded.stages[0]
        grid, block = shape.blocks(self.name, stage, self.device._processor.limits)
        if self.variant.index is Scalar.I32 and max(map(int.__mul__, grid, block)) >= INDEX_LIMIT:
            raise LaunchError(
                f"{self.name}: a grid of {grid} blocks of {block} has 2**31 or more threads along "
                f"an axis, and the kernel's indices have 32 bits: {arguments_.WIDER_INDEX}"
            )
        self._shape = grid, block, shape.shared_bytes
        return stage.bind(*self._shape)

    def run(self) -> Any:
        """Queue it, or record it, and give the kernel's result."""
        parameters, stream, launch = self.variant.parameters, self.stream, self.launch
        placement = Placement(self.name, parameters, self.operands, stream)
        values: list[Any] = []
        used, sizes = [], {}
        for k, (parameter, operand) in enumerate(zip(parameters, placement.operands, strict=True)):
            if operand is None:
                values += self._scalars[k]
                continue
            sizes[len(values)] = operand.nbytes
            values += (operand.address, *operand.shape[: parameter.rank])
            used.append((operand, parameter.written))
        values += [sizes.get(slot, 0) for slot in self.loaded.sized_slots]
        plan = self.loaded.plan
        waits = any(s.stage.messages for s in self.loaded.stages) or bool(plan and plan.waits)
        prints = any(not m.is_error for s in self.loaded.stages for m in s.stage.messages)
        if observed_into and plan is None and not prints:
            from .recording import observed

            written, waits = [is_written for _, is_written in used], True
            about = self.name, self.variant, self.device, self._shape
            launch = observed(launch, Path(observed_into), *about, sizes, written)
        result = run_on(stream, lambda handle: launch(handle, *values), used, waits)
        placement.write_back()
        if self.follows_library and recorder() is None:
            for theirs in {o.stream for o in self.operands if o is not None and o.stream}:
                theirs.wait(stream)
        return result


def _check_manner(name: str, shape: Shape | None, has_plan: bool) -> None:
    if has_plan and shape is not None:
        raise LaunchError(f"{name} has forall loops, so it takes no grid: call it as kernel(...)")
    if shape is None and not has_plan:
        raise LaunchError(
            f"{name} needs a grid: launch it as kernel[blocks, threads](...) or kernel.over(n)(...)"
        )


def _device_of(
    name: str,
    parameters: Sequence[Parameter],
    operands: Sequence[Operand | None],
    shape: Shape | None,
) -> Device | None:
    """The device that the arrays, the command list or the stream decide on, if any does."""
    first: tuple[Parameter, Device] | None = None
    commands = recorder()
    for parameter, operand in zip(parameters, operands, strict=True):
        if operand is None:
            continue
        if operand.device is None:
            if commands is not None:
                problem = "a command list takes only device arrays; use device.to_device"
                raise arguments_.wrong_argument(name, parameter, problem)
        elif first is None:
            first = parameter, operand.device
        elif operand.device is not first[1]:
            raise ArgumentError(
                f"{name}: argument {first[0].name!r} is on {first[1].name}, "
                f"but {parameter.name!r} is on {operand.device.name}"
            )
    if first is not None:
        return first[1]
    if commands is not None:
        return commands.device
    return shape.stream.device if shape and isinstance(shape.stream, Stream) else None
