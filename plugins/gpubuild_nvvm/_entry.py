"""What the optimiser hands to the code generator."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpubuild import ir


@dataclass(frozen=True)
class Entry:
    """One entry point, and what its code may assume."""

    symbol: str
    kernel: ir.Kernel
    multiples: Mapping[ir.Value, int] = field(default_factory=dict)
    """A power of two that divides an argument."""
    unaliased: frozenset[ir.Value] = frozenset()
    """The arguments whose memory is written, if at all, only through them by the same thread."""
    rolled: frozenset[ir.Label] = frozenset()
    """The loops that are not worth unrolling further."""
    whole_barriers: bool = True
    """Whether no lane returns while others of its warp go on to a barrier."""
    most_threads: int | None = None
    """With this limit on a block, ptxas no longer holds loads back in order to save registers."""
