"""Splits a kernel into stages, and writes the plan by which the host runs them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.alias import changes
from gpubuild.plugin import Target
from gpubuild.transforms.cloning import clone
from gpubuild.transforms.marks import without_marks
from gpubuild.transforms.strides import Strides, is_strided

from ..arrays import KernelArrays
from ..dependence.atomics import with_overflow_checks
from ..dependence.parallelise import ParallelLoop
from ..reductions.partials import GPU_BLOCK, Partials
from ..schedules import selection
from ..schedules.strategy import Site
from ..stages import Device, Stage
from ..words import POINTER
from .outlining import Fetch, Linker
from .placement import Placement, with_one_return, without_escapes
from .writer import Script, encode

_MAX_REPEATED = 48
"""The most statements that every thread of a loop repeats, to save a launch before it."""


class Planner:
    """One walk over the code around the loops, which collects the device's share as it goes."""

    def __init__(
        self,
        kernel: ir.Kernel,
        loops: Mapping[ir.Label, ParallelLoop],
        tests: Mapping[ir.Value, ir.Value],
        memory: KernelArrays,
        target: Target,
    ) -> None:
        if is_strided(kernel):  # Only loads, stores and atomics can be redirected into a view.
            target = replace(target, optional_operations=frozenset())
        self._kernel, self._loops, self._memory, self._target = kernel, loops, memory, target
        body = with_one_return(kernel.body, kernel)
        self._placement = Placement(body, loops)
        self._on_device = self._placement.on_device
        origin = tuple(ir.Temp(ir.I32, f"first_block_{axis}") for axis in "xyz")
        self._device = Device(ir.Temp(ir.I32, "units"), (origin[0], origin[1], origin[2]))
        self._partials, self._partial_bytes = ir.Temp(POINTER, "partials"), 0
        self._script = Script()
        self._pieces: dict[object, int] = {}
        """The numbers of the pieces of scratch memory. Loops share theirs."""
        self._stages: list[Stage] = []
        self._fetches: list[Fetch] = []
        self._waiting: list[ir.Statement] = []
        """The device's statements that are in no stage yet."""
        self._gathering: tuple[ir.Body, int] | None = None
        """The code, and its block's size, with which the next sequential stage must start."""
        self._tests = tests
        self._gate: ir.Body = ()
        """The code with which a stage returns at once if its loop has failed a test."""
        self._body(body)

    def finish(
        self, slots: Sequence[ir.Temp], buffers: Mapping[ir.Temp, int], first: int
    ) -> tuple[tuple[ir.Kernel, ...], dict[str, Any]]:
        """The stages, and the plan's `buffers`, `registers` and `steps`. `first` numbers them."""
        strides = Strides(self._kernel) if is_strided(self._kernel) else None
        if strides:
            strides.follow(self._script.steps)
        linker = Linker(self._kernel, self._stages, self._fetches, self._on_device, first, strides)
        sizes = {linker.state: linker.state_bytes, self._partials: self._partial_bytes, **buffers}
        sizes = {buffer: size for buffer, size in sizes.items() if size}
        given = [*slots, self._device.units, *self._device.origin, *sizes]
        return linker.kernels, {"buffers": [*sizes.values()], **encode(self._script.steps, given)}

    def _body(self, body: ir.Body) -> None:
        for statement in body:
            if isinstance(statement, ir.Forall):
                loop = replace(self._loops[statement.label], nest=statement)
                self._make_room(loop)
                self._loop(loop)
            elif isinstance(statement, ir.Apply) and statement.operation == "reserve":
                self._work_array(statement)
            elif not self._placement.runs_on_host(statement):
                self._on_the_device(statement)
            elif isinstance(statement, ir.If) and self._is_device_test(statement.condition):
                self._gated(statement)
            elif isinstance(statement, ir.If | ir.Block | ir.Loop):
                self._compound(statement)
            elif isinstance(statement, dataflow.Jump):
                self._jump(statement)
            else:
                known = dict(
                    zip(ir.operands(statement), self._fetch(ir.operands(statement)), strict=True)
                )
                self._script.compute(ir.map_operands(statement, known.__getitem__))
        self._flush()

    def _make_room(self, loop: ParallelLoop) -> None:
        """Loops share their scratch memory, so code that reads an earlier one's cannot wait."""
        scratch = {address for each in self._loops.values() for address, _ in each.shadows}
        if loop.shadows and not scratch.isdisjoint(dataflow.free_temps(tuple(self._waiting))):
            self._flush()

    def _reserve(self, address: ir.Value, owner: object, size: ir.Value) -> None:
        piece = self._pieces.setdefault(owner, len(self._pieces))
        self._script.steps.append(["reserve", address, piece, size])

    def _work_array(self, statement: ir.Apply) -> None:
        address, host = statement.result, ir.Builder(place := statement.location)
        assert address is not None
        (count,) = self._fetch(statement.operands)
        most = min(self._kernel.index.maximum, ir.MAX_RESERVED)
        fails = host.apply("gt", count, most)
        size = host.apply("mul", host.apply("max", count, 1), ir.pointer_type(address).element.size)
        self._host(host)
        message = f"the array at {place.path}:{place.line} would have more than {most} elements"
        self._script.steps.append(["if", fails, [["fail", message, count]], []])
        self._reserve(address, address, size)

    def _is_device_test(self, condition: ir.Value) -> bool:
        return condition in self._tests and condition in self._on_device

    def _gated(self, choice: ir.If) -> None:
        """Queue both the parallel loop and the one in order, so that the host need not wait."""
        self._flush()
        leave = ir.Return((), choice.location)
        self._gate = (ir.If(choice.condition, (), (leave,), choice.location),)
        self._body(choice.then)
        self._gate = ()
        self._on_the_device(replace(choice, then=()))

    def _compound(self, statement: ir.If | ir.Block | ir.Loop) -> None:
        conditions = self._fetch(ir.operands(statement))
        is_arithmetic = not ir.escapes((statement,)) and all(
            map(self._placement.runs_on_host, ir.walk((statement,)))
        )
        if not is_arithmetic or self._on_device.intersection(dataflow.free_temps((statement,))):
            self._flush()
        held = self._waiting, self._gathering
        self._waiting, self._gathering, bodies = [], None, []
        for inner in ir.bodies(statement):
            with self._script.nested(
                None if isinstance(statement, ir.If) else statement.label
            ) as steps:
                self._body(inner)
            bodies.append(steps)
        self._waiting, self._gathering = held
        is_long = self._tests.get(statement.condition) if isinstance(statement, ir.If) else None
        if is_long and is_long not in self._on_device:
            message = (
                f"with these arguments the parallel loop at {statement.location} runs in order, "
                "because its iterations may conflict. If that is harmless, mark it `independent`"
            )
            bodies[1].insert(0, ["if", is_long, [["warn", message]], []])
        self._script.steps.append([type(statement).__name__.lower(), *conditions, *bodies])

    def _jump(self, jump: dataflow.Jump) -> None:
        self._flush()
        if isinstance(jump, ir.Return):
            values = self._fetch(jump.values)
            self._script.steps.append(["return", *values])
        else:
            self._script.jump(jump)

    def _on_the_device(self, statement: ir.Statement) -> None:
        # The host's variables may have changed by the time that the stage is queued.
        def take_now(inner: ir.Statement) -> Iterator[ir.Statement]:
            if isinstance(inner, ir.Read) and inner.variable not in self._on_device:
                self._on_device.discard(inner.result)
                self._script.compute(inner)
            else:
                yield inner

        (statement,) = ir.rewrite((statement,), take_now)
        if not ir.escapes((statement,)):
            self._waiting.append(statement)
            return
        body, way, jumps = without_escapes(statement)
        self._on_device.update(dataflow.writes(body), ir.definitions(body))
        self._waiting += body
        (way,) = self._fetch([way])
        for number, jump in enumerate(jumps, 1):
            host = ir.Builder(jump.location)
            taken = host.apply("eq", way, number)
            self._host(host)
            with self._script.nested() as steps:
                self._jump(jump)
            self._script.steps.append(["if", taken, steps, []])

    def _host(self, builder: ir.Builder) -> None:
        for statement in builder.finish():
            self._script.compute(statement)

    def _fetch(self, values: Sequence[ir.Value]) -> list[ir.Value]:
        """The values as the host has them, after waiting for those that are the device's."""
        copies = {
            v: ir.Temp(v.type) for v in values if isinstance(v, ir.Temp) and v in self._on_device
        }
        if copies:
            self._flush()
            self._fetches.append(fetch := Fetch(copies))
            self._script.steps.append(fetch.step)
        return [copies.get(v, v) if isinstance(v, ir.Temp) else v for v in values]

    def _add(self, stage: Stage) -> None:
        stage.body = self._gate + without_marks(stage.body)
        self._stages.append(stage)
        self._script.steps.append(stage.step)

    def _flush(self) -> None:
        """Queue the device's sequential code."""
        if self._waiting:
            start, block = self._gathering or ((), 1)
            self._add(
                Stage((*start, *self._waiting), self._waiting[0].location, ir.const(ir.I32, block))
            )
        self._waiting, self._gathering = [], None

    def _can_wait_for(self, loop: ir.Forall) -> bool:
        """Whether the waiting code can run after a loop, whose threads repeat what they need."""
        waiting, written = tuple(self._waiting), changes(loop.body)
        statements = list(ir.walk(waiting))
        harmless = ir.Read, ir.Write, ir.If, ir.Block, ir.Break
        return (
            self._gathering is None
            and len(statements) <= _MAX_REPEATED
            and all(
                ir.is_pure(s)
                or isinstance(s, harmless)
                or (isinstance(s, ir.Load) and not s.volatile)
                for s in statements
            )
            and not any(self._memory.may_alias(a, b) for a in ir.accesses(waiting) for b in written)
        )

    def _refuse_too_many(self, loop: ir.Forall, count: ir.Value) -> None:
        host = ir.Builder(loop.location)
        fails = host.apply("gt", count, ir.I32.maximum)
        for extent in loop.extents:
            fails = host.apply("and", fails, host.apply("gt", extent, 0))
        self._host(host)
        message = (
            f"the parallel loop at {loop.location.path}:{loop.location.line} has a range of {{}} "
            f"values, and one between 32-bit bounds may have {ir.I32.maximum}: give a bound 64 bits"
        )
        self._script.steps.append(["if", fails, [["fail", message, count]], []])

    def _loop(self, loop: ParallelLoop) -> None:
        rank, known = len(loop.nest.extents), self._fetch([*loop.nest.extents, *loop.counts])
        loop = replace(loop, nest=replace(loop.nest, extents=tuple(known[:rank])))
        for count in known[rank:]:
            self._refuse_too_many(loop.nest, count)
        for number, (address, size) in enumerate(loop.shadows):
            self._reserve(address, number, *self._fetch([size]))
        if not self._can_wait_for(loop.nest):
            self._flush()
        location, partials = loop.nest.location, Partials(loop.reductions, self._partials)
        host = ir.Builder(location)
        site = Site(
            host,
            loop,
            self._memory,
            self._target,
            self._device,
            partials,
            self._partials,
            partials.size,
            self._on_device,
        )
        strategies = selection.choose(loop, self._memory, self._target)
        strategies = [each for each in strategies if site.is_on_host(each.tested)]
        stages: list[Stage] = []
        is_left: ir.Value = ir.TRUE
        blocks: ir.Value = ir.const(ir.I32, 0)
        for strategy in (
            strategies[-1:] if loop.is_minor or self._kernel.hints.is_fallback else strategies
        ):
            suits, launched, after = strategy.plan(site)
            is_chosen = host.apply("and", is_left, suits)
            is_left = host.apply("and", is_left, host.apply("not", suits))
            for stage in launched:
                grid = [host.apply("select", is_chosen, stage.grid[0], 0), *stage.grid[1:]]
                body = (*self._waiting, *with_overflow_checks(stage.body, loop.nest, loop.checked))
                stages.append(replace(stage, body=clone(body, {}), grid=grid))
            if loop.reductions:
                count = reduce(lambda a, b: host.apply("mul", a, b), stages[-1].grid)
                blocks = host.apply("add", blocks, count)
        self._script.steps += (occupancy.step for occupancy in site.occupancies)
        self._script.steps += (stage.requirement.step for stage in stages if stage.requirement)
        self._host(host)
        for number, (address, size) in enumerate(site.reserved.values(), len(loop.shadows)):
            self._reserve(address, number, size)
        for stage in stages:
            self._add(stage)
        self._partial_bytes = max(self._partial_bytes, site.scratch_bytes)
        if loop.reductions:
            block = GPU_BLOCK if self._target.is_gpu else ir.WARP_SIZE
            start, rest = ir.Builder(location), ir.Builder(location)
            partials.deliver(rest, partials.gather(start, blocks, block))
            self._gathering = start.finish(), block
            self._waiting += rest.finish()
        elif after:
            self._gathering = (), 1  # It must run before another loop reuses the buffer.
            self._waiting += after
