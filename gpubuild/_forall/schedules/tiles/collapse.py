"""Collapses a loop's indices into one, where it only walks through whole arrays in order."""

from __future__ import annotations

from dataclasses import dataclass, replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.transforms.cloning import substitute

from ..arithmetic import product


@dataclass(frozen=True)
class Collapse:
    """A loop with one index, which stands for the other if each pair in `equal` is equal."""

    nest: ir.Forall
    equal: tuple[tuple[ir.Value, ir.Value], ...]

    def on_host(self, host: ir.Builder, loop: ir.Forall) -> tuple[ir.Forall, list[ir.Value]]:
        """The loop with its extent, and the conditions under which it can be used."""
        scalar = ir.scalar_type(self.nest.indices[0])
        conditions = [host.apply("eq", *pair) for pair in self.equal]
        total, fits = product(host, loop.extents, scalar)
        return replace(self.nest, extents=(total,)), [*conditions, fits]


def collapse(loop: ir.Forall) -> Collapse | None:
    """It is possible if the indices are used for nothing but `a[i, j]`."""
    first, *later = loop.indices
    inner, scalar = ir.definitions(loop.body), first.type
    if not later or any(index.type is not scalar for index in later):
        return None
    counts: dict[ir.Value, int] = {first: 0}
    """For each flat index of the leading indices, how many of the later ones it has taken in."""
    equal: dict[tuple[ir.Value, ir.Value], None] = {}
    for statement in ir.walk(loop.body):
        match statement:
            case ir.Apply(ir.Temp() as temp, "flat_index", (row, extent, column)) if (
                (k := counts.get(row, len(later))) < len(later)
                and column is later[k]
                and extent not in (*inner, *loop.indices)
            ):
                counts[temp] = k + 1
                equal[extent, loop.extents[k + 1]] = None
    body = ir.rewrite(loop.body, lambda s: () if ir.result(s) in counts else (s,))
    index = ir.Temp(scalar, "element")
    body = substitute(body, {temp: index for temp, k in counts.items() if k == len(later)})
    if not equal or not {*counts, *later}.isdisjoint(dataflow.free_temps(body)):
        return None
    nest = replace(loop, indices=(index,), extents=(ir.Temp(scalar),), body=body)
    return Collapse(nest, tuple(equal))
