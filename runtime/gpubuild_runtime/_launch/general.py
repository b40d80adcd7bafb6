"""One launch, from the caller's arguments to the driver."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from .._device.array import INDEX_LIMIT, DeviceArray, run_on
from .._device.device import Device
from .._device.failures import Records
from .._device.operands import Operand
from .._device.streams import Stream, as_stream, launched_without_trap, recorder, refuse_capture
from .._errors import ArgumentError, ArtifactError, LaunchError
from .._format.datatypes import Scalar
from .._format.guards import Geometry, Guard
from .._format.manifest import Overload, Parameter, Stage
from .._loading.bundle import Bundle, DamagedArtifact
from .._loading.settings import checks_are_forced
from . import arguments as arguments_
from .outputs import Outputs
from .overloads import bind
from .placement import Placement
from .shape import Shape
from .stage import LoadedStage
from .views import Views, usable_in_place

_ONE = (1, 1, 1)
OBSERVED_VARIABLE = "_GPUBUILD_OBSERVED"
observed_into = os.environ.get(OBSERVED_VARIABLE)
"""Under `gpubuild tune`, the folder in which launches are saved."""


class LoadedVariant:
    """One overload of a kernel on one device."""

    def __init__(
        self, bundle: Bundle, number: int, device: Device, is_fallback: bool = False
    ) -> None:
        self._source = bundle, number, device
        overload: Overload | None = bundle.overload(number, is_fallback)
        if overload and is_fallback:
            overload = overload.fallback
        if overload is None:
            raise DamagedArtifact(
                f"{bundle.entry.name} has a guard and no fallback: build it again"
            )
        self.overload, self.guard = overload, Guard(overload.guard) if overload.guard else None
        backend, processor = device._backend, device._processor
        if backend not in overload.backends:
            reason = overload.omitted.get(backend, f"add {backend!r} to [tool.gpubuild] backends")
            raise ArtifactError(f"{bundle.entry.name} is not built for {device.name}: {reason}")
        stages = [stage for stage in overload.stages if backend in stage.code]
        messages = [message for stage in stages for message in stage.messages]
        self.prints = not all(message.is_error for message in messages)
        self.records: dict[bool, Records] = {}
        """Where launches that do not wait report a failure, by whether it stops the device."""
        if messages and overload.checked == "deferred" and not (self.prints or checks_are_forced()):
            self.records = _records(bundle.entry.name, stages, device)
        self.stages = [LoadedStage(bundle, stage, device, bool(self.records)) for stage in stages]
        self.sized_slots = () if overload.plans else self.stages[0].sized_slots
        self.plan = None
        if overload.plans:
            from .memoised_plan import MemoisedPlan

            name, plan = bundle.entry.name, overload.plans[backend]
            self.plan = MemoisedPlan(name, overload, plan, processor, self.stages, device._failures)
        self.blocks = bool(self.plan and self.plan.fetches) or bool(messages and not self.records)
        """Whether a launch waits for the device, wherever its arrays are."""
        self.waits = self.blocks or bool(self.plan and self.plan.waits)
        """Whether a launch does more than queue commands that could be replayed on any stream."""

    @functools.cached_property
    def fallback(self) -> LoadedVariant:
        """What runs where the guard does not hold."""
        return LoadedVariant(*self._source, is_fallback=True)


def _records(name: str, stages: Sequence[Stage], device: Device) -> dict[bool, Records]:
    if not device._failures.defers:
        return {}
    messages = next(stage.messages for stage in stages if stage.messages)
    records = {}
    for traps in sorted({False, device._processor.traps}):
        if (made := device._failures.records(name, messages, traps)) is None:
            return {}
        records[traps] = made
    return records


class Launchable(Protocol):
    """What a launch needs of its kernel."""

    @property
    def name(self) -> str: ...
    def _overloads(self, given: Sequence[Any]) -> Sequence[Overload]: ...
    def _default_device(self) -> Device: ...
    def _bundle_for(self, device: Device) -> Bundle: ...
    def _state(self, parameter: Parameter, device: Device) -> DeviceArray: ...
    def _load(self, bundle: Bundle, number: int, device: Device) -> LoadedVariant: ...


class Call:
    """A launch whose arguments have passed every check."""

    def __init__(
        self,
        kernel: Launchable,
        shape: Shape | None,
        given: Sequence[Any],
        named: Mapping[str, Any],
    ) -> None:
        self.name = name = kernel.name
        self.given, self.named = given, named
        overloads = kernel._overloads(given)
        binding = bind(name, overloads, given, named, shape is not None)
        number, arguments, operands, self.arrays_pick_overload = binding
        self.arguments, self.operands, declared = arguments, operands, overloads[number].declared
        chosen = _device_of(name, declared, operands, shape)
        self.chose_device = chosen is None
        self.device = chosen or kernel._default_device()
        bundle = kernel._bundle_for(self.device)
        kept: Collection[int] = ()
        if number + 1 < len(overloads) and overloads[number + 1].is_strided:
            kept = usable_in_place(overloads[number], operands, self.device)
            number += bool(kept)
        self.overload = overload = bundle.overload(number)
        for parameter in () if kept else overload.parameters[len(declared) :]:
            arguments.append(kernel._state(parameter, self.device))
            operands.append(arguments[-1]._operand)
        shape = _shape_for(name, shape, overload)
        self._scalars: dict[int, list[Any]] = {}
        for k, (parameter, operand) in enumerate(zip(overload.parameters, operands, strict=False)):
            if operand is not None:
                arguments_.check_array(name, parameter, operand, overload.index)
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
        self.outputs = overload.shapes and Outputs(name, overload, arguments, operands, self.stream)
        self.views = views = Views(overload, operands, kept) if kept else None
        for layout in views.slots() if views else ():
            self._scalars[len(operands)] = layout
            operands.append(None)
        self.is_captured = recorder() is None and self.stream._is_captured
        """Whether it goes into another library's graph, which then runs it without asking us."""
        with self.stream._beside_capture():
            self.loaded = kernel._load(bundle, number, self.device)
            self.geometry = self._geometry(shape) if shape and not overload.plans else None
            self.guard = guard = self.loaded.guard
            self.falls_back = guard is not None and not guard.allows(self._sizes(), self.geometry)
            if self.falls_back:
                self.loaded = self.loaded.fallback
            self.launch = self._bind()
        arrays = [(p, o) for p, o in zip(overload.parameters, operands, strict=True) if o]
        self._written = [operand for parameter, operand in arrays if parameter.written]
        self.exposes = self.is_captured or any(operand.is_exposed for operand in self._written)
        """Whether it writes memory that another library can read."""
        returns = bool(self.loaded.plan and self.loaded.plan.returns)
        waits_anyway = returns or any(operand.device is None for _, operand in arrays)
        if self.is_captured and (waits_anyway or self.loaded.blocks):
            cause = "it has a result, prints, takes host memory, or was told to wait for its checks"
            refuse_capture(self.stream, f"{name}, which waits for the device: {cause}")
        self.traps = self.exposes and not waits_anyway and True in self.loaded.records
        self.carries_on = bool(self.loaded.records) and not (self.traps or returns)
        """Whether it may fail after its launch has returned, and the device go on."""
        self.must_wait = self.carries_on and (self.exposes or waits_anyway)

    def _sizes(self) -> list[Any]:
        """The slots' values, but with 0 for each address: all that the guard on checks reads."""
        values: list[Any] = []
        for k, (p, array) in enumerate(zip(self.overload.parameters, self.operands, strict=True)):
            values += self._scalars[k] if array is None else (0, *p.extents(array.shape))
        return values

    def _bind(self) -> Callable[..., Any]:
        if self.geometry is not None:
            return self.loaded.stages[0].bind(*self.geometry[:3])
        plan = self.loaded.plan
        assert plan is not None
        plan.check(self.operands)
        if plan.returns and recorder() is not None:
            raise LaunchError(f"a command list cannot hold {self.name}, which returns a value")
        return plan.run

    def _geometry(self, shape: Shape) -> Geometry:
        limits = self.device._processor.limits
        grid, block = shape.blocks(self.name, self.loaded.stages[0], limits)
        if self.overload.index is Scalar.I32 and max(map(int.__mul__, grid, block)) >= INDEX_LIMIT:
            raise LaunchError(
                f"{self.name}: a grid of {grid} blocks of {block} has 2**31 or more threads along "
                f"an axis, and the kernel's indices have 32 bits: {arguments_.WIDER_INDEX}"
            )
        is_sized = shape.is_sized or shape.shared_bytes or 0 in grid
        if self.loaded.stages[0].stage.dynamic_shared and not is_sized:
            raise LaunchError(
                f"cannot launch {self.name}: its shared memory takes its size from the launch: "
                "write kernel[grid, block, stream, shared_bytes]"
            )
        return Geometry(grid, block, shape.shared_bytes, limits.compute_units)

    def run(self) -> Any:
        """Queue it, or record it, and give its outputs and the kernel's result."""
        result = self._run_captured() if self.is_captured else self._run()
        return self.outputs.result(result) if self.outputs else result

    def _run_captured(self) -> Any:
        plan, kept = self.loaded.plan, self.device._captured
        kept[id(self.loaded)] = self.loaded
        if plan is None:
            return self._run()
        with plan.own_buffers() as buffers:
            kept[id(buffers)] = buffers
            return self._run()

    def _run(self) -> Any:
        parameters, stream, launch = self.overload.parameters, self.stream, self.launch
        loaded, failures, commands = self.loaded, self.device._failures, recorder()
        failures.poll()
        kept, layouts = (self.views.kept, self.views.layouts) if self.views else ((), {})
        placement = Placement(self.name, parameters, self.operands, stream, kept)
        values: list[Any] = []
        used, sizes = [], {}
        for k, (parameter, operand) in enumerate(zip(parameters, placement.operands, strict=True)):
            if operand is None:
                values += self._scalars[k]
                continue
            lead, sizes[len(values)] = layouts[k][:2] if layouts else (0, operand.nbytes)
            values += (operand.address - lead, *parameter.extents(operand.shape))
            used.append((operand, parameter.written))
        extra = [sizes.get(slot, 0) for slot in loaded.sized_slots]
        waits = loaded.waits
        is_tunable = not (loaded.prints or self.overload.constants or self.falls_back or kept)
        if observed_into and self.geometry and is_tunable:
            from .recording import observed

            written, waits = [is_written for _, is_written in used], True
            about = self.name, self.overload, self.device, self.geometry[:3]
            launch = observed(launch, Path(observed_into), *about, sizes, written)
        for operand in self._written if commands is None else ():
            if operand.note_write:
                operand.note_write()
        records, traps = loaded.records, self.traps

        def work(handle: int) -> Any:
            if not records:
                return launch(handle, *values, *extra)
            stops = traps if commands is None else commands._exposes and True in records
            if stops:
                failures.watch()
            own = records[stops]
            address = own[threading.get_ident()] if commands is None else own.shared
            return launch(handle, *values, address, *extra)

        try:
            result = run_on(stream, work, used, waits)
        except LaunchError:
            failures.poll()  # After a trap, that says more than the driver does.
            raise
        if records and commands is not None:
            commands._may_fail = True
        elif self.carries_on:
            launched_without_trap(stream, self.must_wait)
        placement.write_back()
        if self.follows_library and commands is None:
            for theirs in {o.stream for o in self.operands if o is not None and o.stream}:
                if not self.is_captured or theirs._is_captured:
                    theirs.wait(stream)
        return result


def _shape_for(name: str, shape: Shape | None, overload: Overload) -> Shape | None:
    """The shape of a launch, if it was asked for in a way that suits the kernel."""
    if overload.plans:
        if shape is not None and shape[:2] != (_ONE, _ONE):
            raise LaunchError(
                f"{name} has forall loops, or operations on whole arrays, so it takes no grid: "
                "call it as kernel(...)"
            )
        return shape
    stage = overload.stages[0]
    is_single = not (stage.uses_position or stage.dynamic_shared) and stage.block in (None, _ONE)
    if shape is None:
        if is_single:
            return Shape(_ONE, _ONE)
        ways = "kernel[blocks, threads](...)" + " or kernel.over(n)(...)" * stage.uses_position
        raise LaunchError(f"{name} needs a grid: launch it as {ways}")
    writes = any(parameter.written for parameter in overload.parameters)
    chooses_block = not (shape.block or stage.block or stage.shared_bytes or stage.dynamic_shared)
    if chooses_block and writes and not stage.uses_position:
        raise LaunchError(
            f"`over` launches whole blocks, and {name} never tests its position, so all their "
            "threads would do the same work. Call it as kernel(...) to run it once, or launch it "
            "as kernel[blocks, threads](...)"
        )
    return shape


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
