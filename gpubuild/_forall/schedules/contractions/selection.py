"""Chooses a contraction's strategies from its types and the operations that the target may have."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpubuild import ir
from gpubuild.plugin import Target

from ...arrays import KernelArrays
from ...dependence.parallelise import ParallelLoop
from ..strategy import Strategy
from . import mma, mma_f64, register_tiles, wgmma
from .pipeline import Pipelined, Tile
from .recognition import Contraction, find_contractions
from .staging import SeveralSums, SplitSum


def contractions(loop: ParallelLoop, memory: KernelArrays, target: Target) -> list[Strategy]:
    """The fastest come first. A device passes over those whose operations it lacks."""
    offered = target.optional_operations
    if "copy_async" not in offered or any(each.needs_order for each in loop.reductions):
        return []
    if loop.is_exact:  # They all fuse, and tensor cores round in their own way.
        return []
    if not (sums := find_contractions(loop.nest, memory)):
        return []
    (*earlier, last), found = sums, list[Strategy]()
    for kind, tiles in (each[1:] for each in _candidates(last) if each[0] in offered):
        *large, small = (kind(last, tile) for tile in tiles)
        if earlier:
            found += (SeveralSums(each, tuple(earlier)) for each in (*large, small))
        else:
            found += (*large, *[SplitSum(small)] * (not last.is_ordered), small)
    return found


def _candidates(contraction: Contraction) -> Iterator[tuple[str, type[Pipelined], Sequence[Tile]]]:
    """Each strategy that keeps the loop's meaning, with the operation that it needs."""
    scalar = contraction.factors[0].type
    if scalar is ir.F32:
        yield "copy_async", register_tiles.RegisterTiles, register_tiles.TILES
    elif contraction.is_ordered:
        return
    elif scalar is ir.F64:
        yield "mma_f64_16x8", mma_f64.Mma16x8, mma_f64.TILES
        yield "mma_f64_8x8", mma_f64.Mma8x8, mma_f64.TILES
    else:
        yield f"wgmma_{scalar}", wgmma.Wgmma, wgmma.TILES
        yield f"mma_{scalar}", mma.Mma, mma.TILES
