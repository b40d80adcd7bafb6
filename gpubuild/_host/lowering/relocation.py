"""Reusing a cached result for a kernel that has only moved in its file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gpubuild import ir

from .. import diagnostics

Moves = Mapping[ir.Location, ir.Location]


def unplaced(kernel: ir.Kernel) -> Any:
    """What a cache key is made of: the kernel without its places."""
    return ir.kernel_to_json(kernel)["code"]


def stored_places(kernel: ir.Kernel) -> list[Any]:
    """What a cache entry keeps, for `moves`."""
    return [diagnostics.location_to_json(place) for place in _places(kernel)]


def moves(stored: Sequence[Any], kernel: ir.Kernel) -> Moves | None:
    """Where each stored place now is. None if statements that shared a place have parted."""
    old, new = [diagnostics.location_from_json(place) for place in stored], _places(kernel)
    found = dict(zip(old, new, strict=True))
    return found if [found[place] for place in old] == new else None


def is_still(moves: Moves) -> bool:
    return all(old == new for old, new in moves.items())


def moved(kernel: ir.Kernel, moves: Moves) -> ir.Kernel:
    if is_still(moves):
        return kernel
    body = ir.rewrite(kernel.body, lambda s: (replace(s, location=moves[s.location]),))
    return replace(kernel, body=body, location=moves[kernel.location])


def _places(kernel: ir.Kernel) -> list[ir.Location]:
    return [kernel.location, *(statement.location for statement in ir.walk(kernel.body))]
