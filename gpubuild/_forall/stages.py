"""A stage: code for the device, with the host's values that say how to launch it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gpubuild import ir


@dataclass(frozen=True)
class Device:
    """The values that the runtime provides."""

    units: ir.Temp
    origin: tuple[ir.Temp, ir.Temp, ir.Temp]
    """The first block of a launch, where a grid is so large that it takes several."""


@dataclass(eq=False)
class Occupancy:
    """What the runtime tells of a stage, from its registers and shared memory, and the device."""

    threads: ir.Temp = field(default_factory=lambda: ir.Temp(ir.I32, "threads"))
    """The size of block that keeps the most threads under way: a power of two."""
    blocks: ir.Temp = field(default_factory=lambda: ir.Temp(ir.I32, "resident"))
    """How many such blocks a compute unit holds at once."""
    is_shared: bool = False
    """Whether the loop's next schedule is to use it too."""
    step: list[Any] = field(default_factory=list)


@dataclass(eq=False)
class Requirement:
    """Asks the runtime whether the device has a stage's operations and its shared memory."""

    shared_bytes: int
    """What each launch gives the stage."""
    is_met: ir.Temp = field(default_factory=lambda: ir.Temp(ir.BOOL, "is_supported"))
    step: list[Any] = field(default_factory=list)


@dataclass(eq=False)
class Stage:
    """Code for the device, before its parameters are known."""

    body: ir.Body
    location: ir.Location
    block: ir.Value = field(default_factory=lambda: ir.const(ir.I32, 1))
    """Its threads. Unless that is a constant, the code serves blocks of any size."""
    grid: Sequence[ir.Value] = ()
    """Empty for sequential code, which one thread runs."""
    aligned: Sequence[ir.Value] = ()
    occupancy: Occupancy | None = None
    streams: tuple[ir.Value, Sequence[ir.Value]] | None = None
    """A condition, and the arrays that are then best written past the caches."""
    max_block: int | None = None
    """The most threads that `block` may be, if that is more than any code can be launched with."""
    min_blocks: int | None = None
    requirement: Requirement | None = None
    step: list[Any] = field(default_factory=list)
    """Its place in the plan, which is filled in at the end, or stays empty."""
