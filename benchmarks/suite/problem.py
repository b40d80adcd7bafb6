"""One launch of a benchmark kernel: its arguments, its shape and the right answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypeAlias

import numpy as np

Scale: TypeAlias = Literal["gpu", "cpu", "test"]
"""Sizes that fill a GPU, that take a CPU 10 to 200 ms, or that are small and divide by nothing."""

Array: TypeAlias = np.ndarray[Any, Any]
Dim3: TypeAlias = tuple[int, int, int]


@dataclass(frozen=True)
class Expected:
    """What an output holds after one launch, at the flat indices `at`."""

    values: Array
    at: Array | slice
    rtol: float = 0.0
    atol: float = 0.0
    outliers: float = 0.0
    """The share of values that may differ, where one rounding can change the answer."""


@dataclass(frozen=True)
class Problem:
    """Inputs are read-only, and may be shared."""

    arguments: tuple[Any, ...]
    grid: Dim3
    block: Dim3
    expected: Callable[[], Mapping[int, Expected]]
    """Computes, with NumPy, the outputs by their position among the arguments."""
    sizes: tuple[Any, ...] = ()
    """More arguments for CUDA C++, where the Python reads them from its arrays' shapes."""
    over: tuple[int, ...] | None = None
    """The threads to give to `over`, if gpubuild is to choose the launch's shape."""

    def fresh(self) -> list[Any]:
        """The arguments, with a new copy of each output."""
        return [
            a.copy() if isinstance(a, np.ndarray) and a.flags.writeable else a
            for a in self.arguments
        ]

    def check(
        self,
        results: Sequence[Any] | Mapping[int, Any],
        expected: Mapping[int, Expected] | None = None,
    ) -> None:
        """Raise `AssertionError` unless these are the arguments as one launch leaves them."""
        for position, want in (expected or self.expected()).items():
            got = flat(results[position])[want.at]
            wrong = ~np.isclose(got, want.values, rtol=want.rtol, atol=want.atol)
            if wrong.mean() > want.outliers:
                raise AssertionError(
                    f"argument {position}: {wrong.sum()} of {wrong.size} values are wrong, "
                    f"such as {got[wrong][0]} for {want.values[wrong][0]}"
                )


def flat(array: Array) -> Array:
    """An array's numbers in order. The fields of a record must have one type."""
    return array.reshape(-1).view(array.dtype[0] if array.dtype.names else array.dtype)


def pick(scale: Scale, gpu: int, cpu: int, test: int) -> int:
    """The size for a scale."""
    return {"gpu": gpu, "cpu": cpu, "test": test}[scale]


def read_only(array: Array) -> Array:
    """Mark an array as an input."""
    array.flags.writeable = False
    return array


@cache
def floats(count: int, seed: int = 0, dtype: type = np.float32) -> Array:
    """An input that is random in [0.5, 1.5)."""
    values: Array = np.random.default_rng(seed).random(count, dtype)  # type: ignore[call-overload]
    values += 0.5
    return read_only(values)


def random_bytes(count: int) -> Array:
    """An input of uniform bytes."""
    words = np.random.default_rng(0).integers(0, 2**64, -(-count // 8), np.uint64)
    return read_only(words.view(np.uint8)[:count])


def sample(count: int, most: int = 2**16) -> Array:
    """Every index below `count`; or if there are too many, both ends and some at random."""
    if count <= most:
        return np.arange(count)
    ends = np.arange(most // 8)
    return np.r_[ends, np.random.default_rng(0).integers(0, count, most * 3 // 4), count - 1 - ends]


def line(threads: int, block: int = 256) -> tuple[Dim3, Dim3]:
    """A grid and block with at least this many threads."""
    return (-(-threads // block), 1, 1), (block, 1, 1)


def square(n: int, block: tuple[int, int] = (16, 16)) -> tuple[Dim3, Dim3]:
    """A grid and block with at least n by n threads."""
    return (-(-n // block[0]), -(-n // block[1]), 1), (*block, 1)
