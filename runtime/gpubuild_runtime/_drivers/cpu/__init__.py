"""The driver that runs the `cpu` backend's libraries on this machine's own cores."""

from __future__ import annotations

from collections.abc import Sequence

from ...driver import Driver, Processor
from ._processor import Cpu


class CpuDriver(Driver):
    """Offers one device: all the cores that the process may use."""

    interface_version = 1
    backend = "cpu"

    def processors(self) -> Sequence[Processor]:
        return [Cpu()]
