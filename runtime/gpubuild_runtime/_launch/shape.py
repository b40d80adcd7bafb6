"""A launch's shape: as the caller gives it, and as a grid of blocks."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

from .._errors import LaunchError
from ..driver import Dim3, Limits
from .stage import LoadedStage

_USUAL_THREADS = 256


class Shape(NamedTuple):
    """What stands in a kernel's brackets. Without a block, `grid` counts threads, as for `over`."""

    grid: Dim3
    block: Dim3 | None
    stream: Any = None
    shared_bytes: int = 0
    is_sized: bool = False
    """Whether `shared_bytes` was given, even as 0."""

    @classmethod
    def parse(cls, name: str, key: Any) -> Shape:
        """Read `[grid, block]` or `[grid, block, stream, shared_bytes]`."""
        if not isinstance(key, tuple) or not 2 <= len(key) <= 4:
            raise LaunchError(
                f"launch {name} as kernel[grid, block](...) or "
                "kernel[grid, block, stream, shared_bytes](...)"
            )
        whole: list[Any] = [*key, *[None, 0][len(key) - 2 :]]
        grid, block, stream, shared_bytes = whole
        return cls(
            dim3(name, "the grid", grid),
            dim3(name, "the block", block),
            stream,
            count(name, "shared_bytes", shared_bytes),
            len(key) == 4,
        )

    def blocks(self, name: str, loaded: LoadedStage, limits: Limits) -> tuple[Dim3, Dim3]:
        """The grid and the block."""
        if self.block is not None:
            return self.grid, self.block
        stage = loaded.stage
        if stage.block is None and (stage.shared_bytes or stage.dynamic_shared):
            raise LaunchError(
                f"`over` cannot choose a block for {name}, which uses shared memory: give the "
                "kernel one, as in @gb.kernel(block=256), or launch it as kernel[grid, block]"
            )
        block = stage.block or block_for(self.grid, loaded.max_threads, limits)
        x, y, z = (-(-threads // width) for threads, width in zip(self.grid, block, strict=True))
        return (x, y, z), block


def count(name: str, what: str, given: Any) -> int:
    """A whole number that is not negative."""
    try:
        if (number := operator.index(given)) >= 0:
            return number
    except TypeError:
        pass
    hint = "; divide with //" if isinstance(given, float) else ""
    hint = "; give one for each axis, x first" if isinstance(given, tuple) else hint
    raise LaunchError(f"{name}: {what} takes integers from 0 up, not {given!r}{hint}")


def dim3(name: str, what: str, given: Any) -> Dim3:
    """An integer, or one to three of them, as three."""
    parts = given if isinstance(given, tuple | list) else (given,)
    if not 1 <= len(parts) <= 3:
        raise LaunchError(f"{name}: {what} has one to three dimensions, not {len(parts)}")
    x, y, z = (*(count(name, what, part) for part in parts), 1, 1)[:3]
    return x, y, z


def block_for(threads: Dim3, most: int, limits: Limits) -> Dim3:
    """Rows of a whole warp where the threads allow, and tall enough for the grid to fit."""
    total = 1 << min(_USUAL_THREADS, most).bit_length() - 1
    if threads[1:] == (1, 1):
        return total, 1, 1
    block = [1, 1, 1]

    def grow(axis: int, wanted: int, room: int) -> None:
        while block[axis] < min(wanted, limits.block[axis]) and math.prod(block) * 2 <= room:
            block[axis] *= 2

    for axis in (1, 2):
        grow(axis, -(-threads[axis] // limits.grid[axis]), most)
    grow(0, min(threads[0], 32), total)
    for axis in (1, 2, 0):
        grow(axis, threads[axis], total)
    return block[0], block[1], block[2]
