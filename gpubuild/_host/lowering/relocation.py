"""Reusing a cached result for a kernel that has only moved in its file."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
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
        self._source = source = ir.kernel_to_json(kernel)
        # With these equal, each place of the source has the number that it had.
        numbering = source["order"], [caller for *_, caller in source["places"]]
        self._key = digests.of_json(*step, source["code"], numbering, identity.code_digest())

    def recall(self) -> tuple[list[ir.Kernel], Any] | None:
        """What was kept, at the places where the kernel now is."""
        entry = self._toolchain.recall(self._key)
        if entry is None:
            return None
        old, kernels, rest = entry.record
        pairs = set(zip(old, self._texts(), strict=True))
        texts = dict(pairs)
        if not len(pairs) == len(texts) == len(set(texts.values())):
            return None  # Lines have been split or joined.
        moved = [ir.kernel_from_json(k | {"places": self._source["places"]}) for k in kernels]
        return moved, _replaced(rest, texts)

    def keep(self, kernels: Sequence[ir.Kernel], rest: Any) -> None:
        """Keep them, unless they name a place that could not be followed."""
        numbers = dict(zip(_places(self._kernel), self._source["order"], strict=True))
        orders = [[numbers.get(place) for place in _places(kernel)] for kernel in kernels]
        texts = self._texts()
        others = json.dumps(_replaced(rest, dict.fromkeys(texts, "")))
        paths = {json.dumps(path)[1:-1] for path, *_ in self._source["places"]}
        if any(None in order for order in orders) or any(path in others for path in paths):
            return
        stored = [
            ir.kernel_to_json(kernel) | {"places": [], "order": order}
            for kernel, order in zip(kernels, orders, strict=True)
        ]
        self._toolchain.remember(self._key, Entry([texts, stored, rest], []))

    def _texts(self) -> list[str]:
        """Each place of the source, as messages give it."""
        return [place_text(ir.Location(*fields)) for *fields, _ in self._source["places"]]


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


def _replaced(data: Any, texts: Mapping[str, str]) -> Any:
    if isinstance(data, dict):
        return {key: _replaced(value, texts) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_replaced(item, texts) for item in data]
    return texts.get(data, data) if isinstance(data, str) else data


def _places(kernel: ir.Kernel) -> list[ir.Location]:
    return [kernel.location, *(statement.location for statement in ir.walk(kernel.body))]
