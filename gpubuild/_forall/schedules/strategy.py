"""What every way of mapping a loop's iterations onto threads provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gpubuild import ir
from gpubuild.plugin import Target

from ..arrays import KernelArrays
from ..dependence.parallelise import ParallelLoop
from ..reductions.partials import Partials
from ..stages import Device, Occupancy, Stage


@dataclass
class Site:
    """One parallel loop, as the plan reaches it."""

    host: ir.Builder
    """Takes the arithmetic by which the host chooses a strategy and its grid."""
    loop: ParallelLoop
    memory: KernelArrays
    target: Target
    device: Device
    partials: Partials
    scratch: ir.Value
    """A buffer of words. It starts with the partial results of the loop's reductions."""
    scratch_bytes: int
    on_device: Set[object]
    """The values that the host does not have."""
    occupancies: list[Occupancy] = field(default_factory=list)
    """What the runtime must be asked before the host's arithmetic."""
    reserved: dict[ir.Scalar, tuple[ir.Temp, ir.Value]] = field(default_factory=dict)
    """For each type of element, the address of some scratch memory, and its bytes."""

    def reserve(self, scalar: ir.Scalar, count: ir.Value) -> ir.Temp:
        """Memory for as many elements as an I64 of the host says. A loop's strategies share it."""
        if scalar not in self.reserved:
            self.memory.add_buffer(address := ir.Temp(ir.Pointer(scalar, ir.Space.GLOBAL), "room"))
            self.reserved[scalar] = address, ir.const(ir.I64, scalar.size)
        address, size = self.reserved[scalar]
        wanted = self.host.apply("mul", count, scalar.size)
        self.reserved[scalar] = address, self.host.apply("max", size, wanted)
        return address

    def is_on_host(self, values: Iterable[ir.Value]) -> bool:
        return self.on_device.isdisjoint(values)


class Launches(NamedTuple):
    """Stages that run the loop if a condition holds. The last publishes its reductions."""

    suits: ir.Value
    stages: Sequence[Stage]
    after: ir.Body = ()
    """For one that suits every launch, code that takes its results from the scratch buffer."""


class Strategy(ABC):
    """One way to run a loop. A launch takes the first that suits its arguments."""

    @property
    @abstractmethod
    def tested(self) -> Sequence[ir.Value]:
        """The values, beside the loop's extents, that the host needs in order to choose it."""

    @abstractmethod
    def plan(self, site: Site) -> Launches:
        """Emit the host's arithmetic, and give the stages."""


@dataclass(frozen=True)
class Restricted(Strategy):
    """A strategy that was made on some assumptions, which the host then tests."""

    strategy: Strategy
    inputs: Sequence[ir.Value]
    holds: Callable[[ir.Builder], ir.Value]
    """Emits the test, which takes `inputs`."""
    nest: ir.Forall | None = None
    """The loop that it runs in place of the given one."""

    @property
    def tested(self) -> list[ir.Value]:
        return [*self.inputs, *self.strategy.tested]

    def plan(self, site: Site) -> Launches:
        holds, loop = self.holds(site.host), site.loop
        site.loop = replace(loop, nest=self.nest or loop.nest)
        suits, stages, _ = self.strategy.plan(site)
        site.loop = loop
        return Launches(site.host.apply("and", holds, suits), stages)
