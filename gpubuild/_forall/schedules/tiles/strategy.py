"""Runs a loop in tiles of one shape."""

from __future__ import annotations

from dataclasses import dataclass, replace

from gpubuild import ir

from ...stages import Occupancy, Stage
from ..strategy import Launches, Site, Strategy
from .grids import Grid
from .schedule import Schedule
from .threads import Tiling


@dataclass(frozen=True)
class Tiles(Strategy):
    schedule: Schedule

    @property
    def tested(self) -> list[ir.Value]:
        return self.schedule.tested

    def plan(self, site: Site) -> Launches:
        schedule = self.schedule
        if schedule.outputs and not site.is_on_host(schedule.outputs.bases):
            schedule = replace(schedule, outputs=None)
        # The order of a sum follows from the grid, and must not change with an address. So the
        # schedule after one for aligned arrays has the same grid.
        asked = None
        if not (site.occupancies and site.occupancies[-1].is_shared):
            site.occupancies.append(asked := Occupancy())
        occupancy = site.occupancies[-1]
        occupancy.is_shared = bool(schedule.aligned)
        grid = Grid(site.host, site.loop, schedule, site.device, site.target, occupancy)
        body, location = Tiling(grid).threads(site.memory, site.partials), site.loop.nest.location
        stage = Stage(
            body, location, grid.block, grid.extents, schedule.aligned, asked, grid.streams
        )
        return Launches(grid.suits, [stage])
