"""The shape of a tile, and the conditions under which a launch may use it."""

from __future__ import annotations

from dataclasses import dataclass

from gpubuild import ir

from .collapse import Collapse
from .non_temporal import Outputs
from .privatisation import PrivateArray
from .shared_tiling import SharedTiling


@dataclass(frozen=True)
class Schedule:
    """The tile of iterations that a block takes, and the part of it that each thread takes."""

    axes: tuple[int, ...]
    """Which of the loop's indices run along x, y and z."""
    block: int
    width: int | None = None
    """How many threads lie along x, the rest lying along y. With None, the extents decide."""
    adapts: bool = False
    """Whether a launch may have a smaller block, to suit the device and the extents."""
    run: int = 1
    """How many adjacent iterations along x a thread takes."""
    repeats: int = 1
    """How many such runs it takes, a row of threads apart."""
    rows: int = 1
    """How many adjacent iterations along y it takes."""
    aligned: tuple[ir.Value, ...] = ()
    """It is used only if these pointers are multiples of the widest access."""
    collapsed: Collapse | None = None
    """The loop to run in place of the given one. It is used only if that is the same."""
    folded: int | None = None
    """An index that each thread runs through by itself. It is used only if that index is short."""
    needs_many: int = 0
    """It is used only if there are so many whole tiles for a hundred compute units."""
    repeats_edges: bool = False
    """Whether a thread at an edge repeats the last iteration, in place of taking a slower path."""
    tilings: tuple[SharedTiling, ...] = ()
    """With `repeats_edges`, the inner loops whose loads go through shared memory."""
    at_least: tuple[tuple[ir.Value, int], ...] = ()
    """It is used only if each of these values is at least its number."""
    private_arrays: tuple[PrivateArray, ...] = ()
    """It is used only if these arrays fit in their copies, and are far smaller than the loop."""
    outputs: Outputs | None = None
    """With `strides`, the arrays to write past the caches if they step out to be large."""
    overlaps: bool = False
    """Whether a row's last tile is moved back to be whole, and so stores some elements again."""
    strides: bool = False
    """Whether a block takes many tiles even if the loop has no reductions or private arrays."""

    one_core_up_to: int = 0
    """If not 0, one block takes every tile. It is used only on devices of at most so many cores."""

    @property
    def tested(self) -> list[ir.Value]:
        """The values, beside extents and shapes, that the host needs in order to choose it."""
        pairs = self.collapsed.equal if self.collapsed else ()
        bounded = (value for value, _ in self.at_least)
        return [*self.aligned, *bounded, *(value for pair in pairs for value in pair)]

    @property
    def copies(self) -> int:
        return self.run * self.repeats * self.rows
