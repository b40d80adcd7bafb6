"""Reusing a cached result for a kernel that has only moved in its file."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gpubuild import ir
from gpubuild.transforms.reports import place_text

from .. import diagnostics
from ..cache import digests, identity
from ..cache.store import Entry
from ..project.toolchain import Toolchain

Moves = Mapping[ir.Location, ir.Location]


class Derived:
    """The cache's place for the kernels that one step makes of another, and for some JSON."""

    def __init__(self, toolchain: Toolchain, kernel: ir.Kernel, *step: object) -> None:
        self._toolchain, self._kernel = toolchain, kernel
        self._key = digests.of_json(*step, unplaced(kernel), identity.code_digest())

    def recall(self) -> tuple[list[ir.Kernel], Any] | None:
        """What was kept, at the places where the kernel now is."""
        entry = self._toolchain.recall(self._key)
        if entry is None or (found := moves(entry.record[0], self._kernel)) is None:
            return None
        _, kernels, rest = entry.record
        if (texts := _moved_texts(found)) is None:
            return None
        moved = [_moved(ir.kernel_from_json(stored), found) for stored in kernels]
        return moved, _replaced(rest, texts)

    def keep(self, kernels: Sequence[ir.Kernel], rest: Any) -> None:
        """Keep them, unless they name a place that could not be followed."""
        places = set(_places(self._kernel))
        is_traceable = all(places.issuperset(_places(kernel)) for kernel in kernels)
        whole = {place_text(at): "" for place in places for at in place.chain()}
        paths = {json.dumps(at.path)[1:-1] for place in places for at in place.chain()}
        others = json.dumps(_replaced(rest, whole))
        if is_traceable and not any(path in others for path in paths):
            record = [stored_places(self._kernel), [*map(ir.kernel_to_json, kernels)], rest]
            self._toolchain.remember(self._key, Entry(record, []))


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


def _moved_texts(moves: Moves) -> dict[str, str] | None:
    """The same for places as messages give them. None if lines have been split or joined."""
    chains = (zip(old.chain(), new.chain(), strict=False) for old, new in moves.items())
    pairs = {(place_text(old), place_text(new)) for chain in chains for old, new in chain}
    texts = dict(pairs)
    return texts if len(pairs) == len(texts) == len(set(texts.values())) else None


def _replaced(data: Any, texts: Mapping[str, str]) -> Any:
    if isinstance(data, dict):
        return {key: _replaced(value, texts) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_replaced(item, texts) for item in data]
    return texts.get(data, data) if isinstance(data, str) else data


def _moved(kernel: ir.Kernel, moves: Moves) -> ir.Kernel:
    if is_still(moves):
        return kernel
    body = ir.rewrite(kernel.body, lambda s: (replace(s, location=moves[s.location]),))
    return replace(kernel, body=body, location=moves[kernel.location])


def _places(kernel: ir.Kernel) -> list[ir.Location]:
    return [kernel.location, *(statement.location for statement in ir.walk(kernel.body))]
