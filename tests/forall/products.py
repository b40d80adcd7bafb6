"""Contractions, their cases, and builds of them with one strategy."""

import functools
import math
from dataclasses import replace
from unittest import mock

import ml_dtypes
import numpy as np

import gpubuild as gb
from forall.building import translated, whole
from gpubuild import _forall, ir
from gpubuild._forall.schedules import selection
from gpubuild._forall.schedules.contractions import mma, mma_f64, register_tiles, wgmma
from gpubuild._forall.schedules.contractions.recognition import find_contractions
from gpubuild._forall.schedules.contractions.staging import SeveralSums, SplitSum
from gpubuild.plugin._target import GPU
from gpubuild.testing import from_ir
from gpubuild.testing.emulation import emulate

BF16 = ml_dtypes.bfloat16
TARGET = replace(GPU, optional_operations=ir.OPTIONAL_OPERATIONS)
STRATEGIES = {
    "wgmma": (wgmma.Wgmma, wgmma.TILES, (np.float16, BF16)),
    "mma": (mma.Mma, mma.TILES, (np.float16, BF16)),
    "registers": (register_tiles.RegisterTiles, register_tiles.TILES, (np.float32,)),
    "f64-16x8": (mma_f64.Mma16x8, mma_f64.TILES, (np.float64,)),
    "f64-8x8": (mma_f64.Mma8x8, mma_f64.TILES, (np.float64,)),
}


def wide(dtype):
    return np.float64 if dtype is np.float64 else np.float32


@functools.cache
def product(dtype, transposes):
    """A batched product with a bias and a ReLU. `transposes` is "t" or "n" for each factor."""
    a_transposed, b_transposed, real = *(letter == "t" for letter in transposes), wide(dtype)

    def multiply(
        a: gb.Array3D[dtype],
        b: gb.Array3D[dtype],
        bias: gb.Array[real],
        c: gb.Array3D[real],
        n: int,
    ) -> None:
        for m, i, j in gb.forall(c.shape):
            total = real(0)
            for k in gb.forall(n):
                x = a[m, k, i] if a_transposed else a[m, i, k]
                total += x * (b[m, j, k] if b_transposed else b[m, k, j])
            c[m, i, j] = max(total + bias[j], -60)

    return multiply


def case(dtype, transposes, batch, rows, columns, length, spare=0):
    """The arguments of `product`, and its result. The factors go on with NaNs for `spare` steps."""
    a, b = whole((batch, rows, length), seed=1), whole((batch, columns, length), seed=2)
    bias = whole(columns, wide(dtype), seed=3)
    expected = np.maximum(a @ b.swapaxes(1, 2) + bias, -60)
    a, b = (np.pad(x, ((0, 0), (0, 0), (0, spare)), constant_values=math.nan) for x in (a, b))
    a = a.swapaxes(1, 2) if transposes[0] == "t" else a
    b = b if transposes[1] == "t" else b.swapaxes(1, 2)
    c = np.full(expected.shape, math.nan, wide(dtype))
    return [*(np.ascontiguousarray(x, dtype) for x in (a, b)), bias, c, length], expected


def choosing(kind, tile, splits=False):
    """Gives contractions one strategy, and leaves out all others, so that no other can pass."""

    def choose(loop, memory, target, usual=selection.choose):
        if loop.is_minor:
            return usual(loop, memory, target)
        *earlier, last = find_contractions(loop.nest, memory)
        strategy = kind(last, replace(tile, percent=0))
        if earlier:
            return [SeveralSums(strategy, tuple(earlier))]
        return [SplitSum(strategy) if splits else strategy]

    return mock.patch.object(selection, "choose", choose)


@functools.cache
def built_with(kind, tile, function, suffix="", splits=False, **options):
    """A callable kernel. On a device that lacks the strategy's operations, they are emulated."""
    # The name keeps the builds apart in the cache.
    name, lower = f"{function.__name__} {kind.__name__} {tile}{suffix} {splits}", _forall.lower
    kernel = from_ir(
        *(replace(k, name=name) for k in translated(function, checked=True, **options))
    )

    def emulated(variant, target):
        if target.optional_operations:
            return lower(variant, target)
        lowered = lower(variant, TARGET)
        return replace(lowered, stages=tuple(map(emulate, lowered.stages)))

    def call(*arguments):
        with mock.patch.object(_forall, "lower", emulated), choosing(kind, tile, splits):
            return kernel(*arguments)

    return call
