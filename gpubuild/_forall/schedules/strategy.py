"""What every way of mapping a loop's iterations onto threads provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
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

    def is_on_host(self, values: Iterable[ir.Value]) -> bool:
        return self.on_device.isdisjoint(values)


class Launches(NamedTuple):
    """Stages that run the loop if a condition holds. The last publishes its reductions."""

    suits: ir.Value
    stages: Sequence[Stage]


class Strategy(ABC):
    """One way to run a loop. A launch takes the first that suits its arguments."""

    @property
    @abstractmethod
    def tested(self) -> Sequence[ir.Value]:
        """The values, beside the loop's extents, that the host needs in order to choose it."""

    @abstractmethod
    def plan(self, site: Site) -> Launches:
        """Emit the host's arithmetic, and give the stages."""
