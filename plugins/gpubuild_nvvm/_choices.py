"""What `gpubuild tune` may choose in place of the cost model. docs/cuda.md describes the keys."""

from __future__ import annotations

import math
from collections.abc import Iterator

from gpubuild import ir
from gpubuild.plugin import Choice, SourceError

from ._optimise.cost_model import can_merge, has_specialisations, least_threads_per_unit
from ._optimise.multiversioning import Recipe, special_versions

_MERGES = [(2, 1), (4, 1), (8, 1), (1, 2), (1, 4), (1, 8), (2, 2), (4, 2), (2, 4), (4, 4)]
_AHEAD = (0, 16, 32, 64)
_LIMITS = {
    "x": (1, 16),
    "y": (1, 16),
    "ahead": (0, 128),
    "block": (1, 1024),
    "threads_per_unit": (0, 2**31),
}
_GENERAL: Choice = {"variants": False}


def choices(
    kernel: ir.Kernel, grid: tuple[int, ...], block: tuple[int, ...], compute_units: int
) -> Iterator[Choice]:
    """Those that give different code, for launches of a `prepared` kernel about as large as one."""
    if not has_specialisations(kernel):
        return
    yield _GENERAL
    threads = math.prod(block)
    launched = math.prod(grid) * threads // compute_units
    for x, y in [(1, 1), *_MERGES]:
        if x * y > 1 and (x > grid[0] or y > grid[1] or not can_merge(kernel, (x, y))):
            continue
        least = min(least_threads_per_unit((x, y)), launched * 3 // 4)
        shape = {"x": x, "y": y, "threads_per_unit": least} if x * y > 1 else {}
        seen = set()
        for ahead in _AHEAD if x * y <= 4 else _AHEAD[::2]:
            choice = {**shape, "ahead": ahead, "block": max(threads, 512 if x * y > 4 else 1024)}
            first = special_versions(kernel, "", recipes_of(choice)[:1])[:1]
            if (text := "".join(ir.format_kernel(v.entry.kernel) for v in first)) in seen:
                continue
            seen.add(text)
            yield from [choice] if text else ()


def recipes_of(choice: Choice) -> list[Recipe]:
    """In the order that a launch should prefer them."""
    if choice == _GENERAL:
        return []
    for key, value in choice.items():
        if key not in _LIMITS:
            raise SourceError(f"it has the key {key!r}, and the keys are {', '.join(_LIMITS)}")
        least, most = _LIMITS[key]
        if type(value) is not int or not least <= value <= most:
            raise SourceError(f"its {key} must be an integer from {least} to {most}")
    given = {"x": 1, "y": 1, "block": 1024, "threads_per_unit": 0} | {
        key: int(value) for key, value in choice.items()
    }
    merged = given["x"], given["y"]
    chosen = Recipe(
        merged, given["threads_per_unit"], given["block"], merged == (1, 1), given.get("ahead")
    )
    return [chosen] if merged == (1, 1) else [chosen, Recipe(assume_sizes=True)]
