"""A scan's iterations as one sequence, and the values that the last of them leaves."""

from __future__ import annotations

import functools
import itertools
from typing import Any

from gpubuild import ir
from gpubuild.transforms.cloning import Cloner

from ... import words
from ...dependence.carried import Scan
from ...reductions.kinds import State
from ...reductions.partials import States
from ..strategy import Site


class Sequence:
    """Emits the host's arithmetic when it is made. The results start the scratch buffer."""

    def __init__(self, site: Site, scan: Scan) -> None:
        host, self.nest, self.scan = site.host, site.loop.nest, scan
        self.states, self._scratch = States(scan.reductions), site.scratch
        self._extents = [host.apply("max", extent, 0) for extent in self.nest.extents]
        if self._extents[1:]:
            self._extents = [host.convert(extent, ir.I64) for extent in self._extents]
        self.count = functools.reduce(lambda p, q: host.apply("mul", p, q), self._extents)
        self.scalar = ir.scalar_type(self.count)
        sizes = (words.count(ir.scalar_type(variable)) for variable in scan.variables)
        *places, self.result_words = itertools.accumulate(sizes, initial=0)
        self._places = [ir.const(ir.I32, place) for place in places]
        site.scratch_bytes = max(site.scratch_bytes, 4 * self.result_words)

    def indices(self, b: ir.Builder, position: ir.Value) -> dict[Any, Any]:
        """The indices of the iteration at a position in the loop's order."""
        (first, *later), found = self.nest.indices, {}
        for index, extent in zip(reversed(later), reversed(self._extents), strict=False):
            found[index] = b.convert(b.apply("rem", position, extent), ir.scalar_type(index))
            position = b.apply("quot", position, extent)
        return {first: b.convert(position, ir.scalar_type(first)), **found}

    def run(self, b: ir.Builder, position: ir.Value) -> None:
        """Emit one iteration of the loop's own body."""
        b.emit(*Cloner(self.indices(b, position)).body(self.nest.body))

    def values(self, b: ir.Builder) -> State:
        return [b.read(variable) for variable in self.scan.variables]

    def resume(self, b: ir.Builder, starts: State, earlier: State) -> None:
        """Give the variables the values that some iterations leave, from those before the loop."""
        for variable, start in zip(self.scan.variables, starts, strict=True):
            b.write(variable, start)
        self.states.deliver(b, earlier)

    def store_results(self, b: ir.Builder) -> None:
        for place, value in zip(self._places, self.values(b), strict=True):
            words.store(b, self._scratch, place, value)

    def load_results(self) -> ir.Body:
        """The code after the loop."""
        b = ir.Builder(self.nest.location)
        with b.when(b.apply("gt", self.count, 0)):
            for place, variable in zip(self._places, self.scan.variables, strict=True):
                b.write(variable, words.load(b, self._scratch, place, ir.scalar_type(variable)))
        return b.finish()
