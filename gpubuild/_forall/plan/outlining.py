"""Makes kernels of the stages: the host's values come as parameters, the device's from a buffer."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.alignment import WIDEST
from gpubuild.transforms import simplify
from gpubuild.transforms.cloning import substitute
from gpubuild.transforms.strides import Strides

from .. import words
from ..stages import Stage


class UnpassablePointer(Exception):
    """One stage chooses an array for another, in a way that the host cannot follow."""

    def __init__(self, location: ir.Location) -> None:
        super().__init__()
        self.location = location


@dataclass(eq=False)
class Fetch:
    """The host's wait for some of the device's values."""

    copies: Mapping[ir.Temp, ir.Temp]
    step: list[Any] = field(default_factory=list)


class Linker:
    """Gives a place in the state buffer to whatever outlasts a stage, and fills in the steps.

    Its stages are numbered from `first`.
    """

    def __init__(
        self,
        kernel: ir.Kernel,
        stages: Sequence[Stage],
        fetches: Sequence[Fetch],
        on_device: Collection[dataflow.Holder],
        first: int,
        strides: Strides | None = None,
    ) -> None:
        self._kernel, self._on_device = kernel, on_device
        self.state = ir.Temp(words.POINTER, "state")
        self._places: dict[dataflow.Holder, int] = {}
        self.state_bytes = 0
        for fetch in fetches:
            fields = [
                [copy, str(temp.type), 4 * self._place(temp, kernel.location)]
                for temp, copy in fetch.copies.items()
            ]
            fetch.step += ["fetch", self.state, *fields]
        # What one stage keeps for another decides which of its own inputs it needs.
        size = -1
        while size != (size := len(self._places)):
            bodies = [self._trimmed(stage) for stage in reversed(stages)][::-1]
        kernels: list[ir.Kernel] = []
        for stage, body in zip(stages, bodies, strict=True):
            if any(
                isinstance(s, ir.Store | ir.Atomic | ir.Check | ir.Print) for s in ir.walk(body)
            ):
                if strides:  # What was found of its stores' alignment no longer holds.
                    body, stage.streams = strides.rewrite(body), None
                kernels.append(self._kernel_of(stage, body, first + len(kernels)))
        # A backend is known to have built a kernel by its having a stage.
        self.kernels = tuple(kernels) or (self._kernel_of(Stage((), kernel.location), (), 0),)

    def _place(self, holder: dataflow.Holder, location: ir.Location) -> int:
        if not isinstance(holder.type, ir.Scalar):
            raise UnpassablePointer(location)
        if holder not in self._places:
            self._places[holder] = self.state_bytes // 4
            self.state_bytes += 4 * words.count(holder.type)
        return self._places[holder]

    def _trimmed(self, stage: Stage) -> ir.Body:
        """A stage that stores what is known to be wanted, and loads what that takes."""
        builder = ir.Builder(stage.location)
        builder.emit(*stage.body)
        if not stage.grid:
            for holder in (*ir.definitions(stage.body), *dataflow.writes(stage.body)):
                if holder in self._places:
                    value = builder.read(holder) if isinstance(holder, ir.Variable) else holder
                    words.store(builder, self.state, ir.const(ir.I32, self._places[holder]), value)
        body = simplify(replace(self._kernel, body=builder.finish(), results=())).body

        builder, loaded = ir.Builder(stage.location), dict[ir.Value, ir.Value]()
        inputs: list[dataflow.Holder] = [*dataflow.free_temps(body), *dataflow.upward_exposed(body)]
        for holder in inputs:
            if holder in self._on_device:
                at = ir.const(ir.I32, self._place(holder, stage.location))
                value = words.load(builder, self.state, at, ir.scalar_type(holder))
                if isinstance(holder, ir.Variable):
                    builder.write(holder, value)
                else:
                    loaded[holder] = value
        return builder.finish() + substitute(body, loaded)

    def _kernel_of(self, stage: Stage, body: ir.Body, number: int) -> ir.Kernel:
        arguments, parameters = dataflow.free_temps(body), []
        for position, temp in enumerate(arguments):
            name = f"{temp.name or 'value'}_{position}"
            if isinstance(temp.type, ir.Pointer):
                alignment = WIDEST if temp in stage.aligned else 1
                parameters.append(
                    ir.Parameter(name, temp.type.element, "pointer", (temp,), alignment)
                )
            else:
                parameters.append(ir.Parameter(name, temp.type, "value", (temp,)))
        grid = [*stage.grid, *[ir.const(ir.I32, 1)] * (3 - len(stage.grid))]
        stage.step += ["launch", number, grid, arguments]
        fixed = (int(stage.block.value), 1, 1) if isinstance(stage.block, ir.Const) else None
        if fixed is None or stage.requirement:
            stage.step.append(stage.block)
        if needed := stage.requirement:
            stage.step.append(needed.shared_bytes)
            needed.step += ["supports", number, needed.shared_bytes, needed.is_met]
        if stage.occupancy:
            stage.occupancy.step += [
                "occupancy",
                number,
                stage.occupancy.threads,
                stage.occupancy.blocks,
            ]
        non_temporal = None
        numbers: dict[ir.Value, int] = {temp: k for k, temp in enumerate(arguments)}
        if stage.streams and stage.streams[0] in numbers:
            condition, arrays = stage.streams
            outputs = [numbers[array] for array in arrays if array in numbers]
            non_temporal = ir.NonTemporal(numbers[condition], tuple(outputs))
        return replace(
            self._kernel,
            parameters=tuple(parameters),
            body=body,
            results=(),
            returns_tuple=False,
            complex_results=(),
            block=fixed,
            hints=replace(
                self._kernel.hints,
                is_scheduled=True,
                non_temporal=non_temporal,
                max_block=stage.max_block,
                min_blocks=stage.min_blocks,
            ),
        )
