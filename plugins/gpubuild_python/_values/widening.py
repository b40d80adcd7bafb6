"""Finds the 32-bit operations whose results head for a 64-bit place, so that they can have 64.

    longs[i] = a * b + 1    becomes    longs[i] = i64(a) * i64(b) + 1

An operation is translated before its uses are seen. So each attempt at a kernel records where its
numbers came from and which types they met, and the next attempt widens the operations between.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from gpubuild import ir

# The types that an operation widens for. The likelier it is to need the room, the more there are.
STEP = frozenset({ir.I64, ir.U64})
"""Adding a small constant, as to a counter."""
ARITHMETIC = STEP | {ir.F64}
OUTGROWN = ARITHMETIC | {ir.F32}
"""Arithmetic that its operands' bounds show to pass 32 bits."""
FROM_FLOAT = ARITHMETIC | {ir.U32}
MIXED = frozenset({ir.F64})
"""An f32 with a 32-bit integer, which NumPy computes in f64."""


@dataclass(slots=True, eq=False)
class Origin:
    """A node in the graph of what a number was computed from. A loop makes a cycle."""

    inputs: list[Origin] = field(default_factory=list)
    site: Hashable = None
    """The operation, as `Emitter.site` names it, if it could have 64 bits."""
    widens_for: frozenset[ir.Scalar] = frozenset()
    shrinks: bool = False
    """Whether the result can be small though its inputs are large, as that of `%` can."""
    is_numpy: bool = False
    """Whether Python would hold it as a NumPy integer, as it does an element, and not an `int`."""
    extreme: float | None = None
    """For a weak float, a factor in it that no f32 can hold."""

    @classmethod
    def after(cls, origins: Iterable[Origin | None]) -> Origin:
        inputs = [origin for origin in origins if origin]
        extreme = next((each.extreme for each in inputs if each.extreme), None)
        return cls(inputs, is_numpy=any(each.is_numpy for each in inputs), extreme=extreme)


def _ancestors(origins: Iterable[Origin], past_shrinking: bool = True) -> Iterator[Origin]:
    pending, seen = list(origins), set()
    while pending:
        if (origin := pending.pop()) not in seen:
            seen.add(origin)
            if past_shrinking or not origin.shrinks:
                pending += origin.inputs
                yield origin


class Demands:
    """What one attempt at a kernel did with its numbers."""

    def __init__(self) -> None:
        self.met: dict[ir.Scalar, list[Origin]] = defaultdict(list)
        """The numbers that were converted to each type."""
        self.indices: list[Origin] = []
        """An index that passes 32 bits is out of bounds, so it stays fast and is checked."""
        self.bit_patterns: list[Origin] = []
        """The operands of `gb.clz` and its like, whose results depend on the width."""

    def sites(self) -> set[Hashable]:
        """The operations to widen."""
        wanted = {
            origin.site
            for scalar, origins in self.met.items()
            for origin in _ancestors(origins)
            if scalar in origin.widens_for
        }
        fixed = *_ancestors(self.indices, False), *_ancestors(self.bit_patterns)
        return wanted - {origin.site for origin in fixed}
