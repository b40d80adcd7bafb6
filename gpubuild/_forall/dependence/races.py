"""Looks for two iterations that reach the same element, at least one of them to write it.

The loop's integer arithmetic is run for its first, middle and last iterations, under several very
different choices of the sizes and numbers that it is given. A conflict counts if it shows under
every choice that runs both accesses. So guards such as a red-black sweep's are respected, and what
depends on the arguments or on data stays the author's promise.
"""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpubuild import ir
from gpubuild.analysis.alias import changes, fields_overlap
from gpubuild.analysis.slices import without_checks

from ..arrays import KernelArrays, is_owned
from ..ownership import Ownership
from ..sampling import COMPARISONS, Sampler, Samples

_SIZE = 100_002
_CHOICES: tuple[Callable[[int], int], ...] = (
    lambda k: _SIZE,
    lambda k: _SIZE // 3 + 1,
    lambda k: 5003 * (k + 1),
    lambda k: 70_001 - 5003 * (k % 13),
)
"""The k-th integer that the loop is given."""
_EDGE = {1: _SIZE // 2, 2: 32, 3: 8}
"""By the number of indices, how many values of each are tried at either end."""


def _quot(a: Samples, b: Samples) -> Samples:
    return np.asarray(np.abs(a) // np.abs(b) * np.sign(a) * np.sign(b))


_OPERATIONS: Mapping[str, Callable[..., Any]] = {
    **COMPARISONS,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "neg": np.negative,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "select": np.where,
    "quot": _quot,
    "rem": np.fmod,
    "convert": np.positive,
    "bitcast": np.positive,
}


@dataclass(frozen=True)
class Conflict:
    write: ir.Access
    other: ir.Access


@dataclass(frozen=True)
class _Visit:
    """The elements that some iterations reach by one access."""

    iterations: Samples
    elements: Samples
    is_certain: bool


class _Addresses(Sampler):
    """One run of a loop's integer arithmetic."""

    def __init__(
        self, loop: ir.Forall, kernel: ir.Kernel, memory: KernelArrays, choice: Callable[[int], int]
    ) -> None:
        super().__init__(1)
        self._definitions, self._choice, self._given = memory.definitions, choice, 0
        self._sizes = {s for p in kernel.parameters if p.kind == "array" for s in p.slots}
        self._inner = ir.definitions(loop.body)
        self._outside: dict[ir.Value, Samples] = {}
        """By flat index, the samples in which it breaks its promise."""
        self._visits: dict[int, list[_Visit]] = defaultdict(list)
        self._sorted: dict[tuple[int, bool], tuple[Samples, Samples]] = {}
        edge, axes = _EDGE[len(loop.indices)], []
        for extent in map(self.value, loop.extents):
            stop = _SIZE if extent is None else int(extent[0])
            if stop < 2 * edge + 4:
                axes.append(np.arange(stop))
            else:
                axes.append(np.r_[:edge, stop // 2 - 1 : stop // 2 + 2, stop - edge : stop])
        self._is_thin = any(
            len(axis) < 2 and not isinstance(extent, ir.Const)
            for axis, extent in zip(axes, loop.extents, strict=True)
        )
        """Whether these sizes leave an index too few values to show a conflict along it."""
        for index, grid in zip(loop.indices, np.meshgrid(*axes, indexing="ij"), strict=True):
            self.values[index], self.count = grid.ravel(), grid.size
        self.run(loop.body, np.ones(self.count, bool))

    def value(self, value: ir.Value) -> Samples | None:
        if not isinstance(value.type, ir.Scalar) or value.type.is_float:
            return None
        if isinstance(value, ir.Const):
            return np.array([value.value], value.type.dtype).astype(np.int64)
        if value not in self.values and value not in self._inner:
            definition = self._definitions.get(value)
            if isinstance(definition, ir.Apply):
                self.values[value] = self._apply(definition)
            else:
                number = _SIZE if value in self._sizes else self._choice(self._given)
                self._given += value not in self._sizes
                self.values[value] = np.array([number % 2 if value.type is ir.BOOL else number])
        return self.values.get(value)

    def _apply(self, statement: ir.Apply) -> Samples | None:
        temp, name = statement.result, statement.operation.removesuffix("_nowrap")
        known = [v for v in map(self.value, statement.operands) if v is not None]
        if temp is None or len(known) < len(statement.operands) or not known:
            return None
        scalar = ir.scalar_type(temp)
        if name == "flat_index":
            row, extent, column = known
            self._outside[temp] = (row < 0) | (column < 0) | (column >= extent)
            found = row * extent + column
        elif name in ("shl", "shr"):
            found = (np.left_shift if name == "shl" else np.right_shift)(known[0], known[1] % 32)
        elif name == "not":
            found = known[0] ^ (1 if scalar is ir.BOOL else -1)
        elif name in _OPERATIONS and not scalar.is_float:
            found = _OPERATIONS[name](*known)
        else:
            return None
        # The sample sizes are so large that an index would wrap where a real one does not.
        return np.asarray(found if scalar is ir.I32 else found.astype(scalar.dtype), np.int64)

    def step(self, statement: ir.Statement, active: Samples) -> Samples | None:
        if isinstance(statement, ir.Apply):
            return self._apply(statement)
        if isinstance(statement, ir.Access):
            index = statement.address.index
            if (elements := self.value(index)) is not None:
                active = active & (elements >= 0) & ~self._outside.get(index, np.False_)
                if active.any():
                    reached = np.broadcast_to(elements, self.count)[active]
                    visit = _Visit(np.flatnonzero(active), reached, self.is_certain)
                    self._visits[id(statement)].append(visit)
        return None

    def _reached(self, access: ir.Access, guessing: bool) -> tuple[Samples, Samples] | None:
        """The iterations that make an access, and their elements, in the order of those."""
        key = id(access), guessing
        if key not in self._sorted:
            visits = [v for v in self._visits[id(access)] if guessing or v.is_certain]
            if not visits:
                return None
            iterations = np.concatenate([visit.iterations for visit in visits])
            elements = np.concatenate([visit.elements for visit in visits])
            order = np.lexsort((iterations, elements))
            self._sorted[key] = iterations[order], elements[order]
        return self._sorted[key]

    def meet(self, write: ir.Access, other: ir.Access) -> bool | None:
        """Whether two accesses conflict, or None if this run cannot tell."""
        # Stores under conditions on data, such as `if a[i] == key: out[0] = i`, may well never
        # both happen; a load that waits for such a store is a dependence whenever it matters.
        guessing = not (isinstance(write, ir.Store) and isinstance(other, ir.Store))
        writing, reaching = self._reached(write, guessing), self._reached(other, guessing)
        if not (writing and reaching) or self.count < 2:
            return None
        (writers, written), (others, reached) = writing, reaching
        first, end = (np.searchsorted(written, reached, side) for side in ("left", "right"))
        hit = first < end
        differs = (writers[first[hit]] != others[hit]) | (writers[end[hit] - 1] != others[hit])
        return True if differs.any() else None if self._is_thin else False


def find_conflict(
    loop: ir.Forall, kinds: Mapping[ir.Temp, str], kernel: ir.Kernel, memory: KernelArrays
) -> Conflict | None:
    """Two accesses that make the loop's iterations depend on each other, if any are found.

    `kinds` are those of `make_atomic`. The author's own atomic operations may have any order.
    """
    owners, essential = Ownership(loop, memory.definitions), without_checks(loop.body)
    touching = [
        access
        for access in ir.accesses(loop.body)
        if not isinstance(access, ir.Load) or (access.result in essential and not access.volatile)
    ]

    def matters(write: ir.Access, other: ir.Access) -> bool:
        if isinstance(write, ir.Store) and isinstance(other, ir.Store):
            if write.value == other.value and write.value not in owners.varying:
                return False
        elif isinstance(write, ir.Atomic) and isinstance(other, ir.Atomic):
            found = {kinds.get(write.result), kinds.get(other.result)}
            if None in found or len(found) == 1:
                return False
        return (
            write.address.base is other.address.base
            and write.address.base not in owners.varying
            and fields_overlap(write, other)
            and not is_owned(write, [other], owners, memory)
        )

    pairs = [pair for pair in itertools.product(changes(loop.body), touching) if matters(*pair)]

    @functools.cache
    def run(choice: Callable[[int], int]) -> _Addresses:
        with np.errstate(all="ignore"):
            return _Addresses(loop, kernel, memory, choice)

    for write, other in sorted(pairs, key=lambda pair: not isinstance(pair[1], ir.Load)):
        verdicts = (run(choice).meet(write, other) for choice in _CHOICES)
        told = (verdict for verdict in verdicts if verdict is not None)
        if next(told, False) and all(told):
            return Conflict(write, other)
    return None
