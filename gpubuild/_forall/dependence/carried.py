"""Finds out whether the values that a loop carries between iterations make it a scan."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from gpubuild import ir
from gpubuild.transforms.cloning import clone
from gpubuild.transforms.marks import without_marks

from ..arrays import KernelArrays
from ..reductions.combinations import Combination, combined_variables, recognise_combination
from ..reductions.kinds import Accumulation, Reduction
from ..reductions.recognition import Carried, NeedsOrder, Recogniser, lasting_variables
from .slicing import executable_slice


@dataclass(frozen=True)
class Scan:
    """What a loop carries from one iteration to the next."""

    variables: tuple[ir.Variable, ...]
    reductions: tuple[Reduction, ...]
    share: ir.Body
    """The part of an iteration that updates the reductions."""
    before: ir.Body

    @property
    def commutes(self) -> bool:
        """Whether threads may take turns at the iterations when they only want the total."""
        return not any(isinstance(each, Combination) for each in self.reductions)


def find_scan(
    loop: ir.Forall, read_outside: Collection[ir.Variable], memory: KernelArrays, is_exact: bool
) -> Scan | None:
    """What a loop carries, if that would be its reductions but for being used on the way."""
    before = ir.Builder(loop.location)
    variables = lasting_variables(loop.body, read_outside)
    combined = [[v for v in each if v in variables] for each in combined_variables(loop.body)]
    rest = [v for v in variables if not any(v in each for each in combined)]
    reductions: list[Reduction] = []
    share: ir.Body = ()
    for group in filter(None, (*combined, rest)):
        if (body := executable_slice(loop, memory, variables=group)) is None:
            return None
        if group is rest:
            try:
                found = Recogniser(replace(loop, body=without_marks(body)), rest, memory)
            except (Carried, NeedsOrder):
                return None
            before.emit(*found.before.finish())
            reductions, share = reductions + found.reductions, share + clone(found.body, {})
        elif combination := recognise_combination(before, loop, body, group):
            reductions, share = [*reductions, combination[0]], share + clone(combination[1], {})
        else:
            return None
    if is_exact and any(
        isinstance(each, Accumulation) and ir.scalar_type(each.variable).is_float
        for each in reductions
    ):
        return None
    return Scan(tuple(variables), tuple(reductions), share, before.finish())
