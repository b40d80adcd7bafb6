"""Shared memory, barriers, block reductions and scans, with threads that return early."""

from __future__ import annotations

import itertools
import operator

import numpy as np
import pytest

import gpubuild as gb

from ._support import case, tests_in

_BLOCKS = pytest.mark.parametrize("threads", [1, 20, 32, 77, 256])


def _rotate(cells: gb.Array[int], value: int) -> int:
    t = gb.thread_idx.x
    cells[t] = value
    gb.barrier()
    value = cells[(t + 1) % gb.block_dim.x]
    gb.barrier()
    return value


@gb.kernel
def _rotating(x: gb.Array2D[int], turns: gb.Array[int]) -> None:
    cells = gb.shared(int, 256)
    row, t = gb.block_idx.x, gb.thread_idx.x
    value, own = x[row, t], 3 * t
    for turn in range(turns[row]):
        if turn == 2:
            continue
        value = _rotate(cells, value)
    x[row, t] = value + own


@_BLOCKS
@case
def test_barriers_in_loops_and_helpers(threads: int) -> None:
    x = np.random.default_rng(0).integers(0, 1000, (6, threads), np.int32)
    turns = np.array([0, 1, 2, 3, 7, 40], np.int32)
    wanted = [np.roll(row, (n > 2) - n) for row, n in zip(x, turns.tolist(), strict=True)]
    _rotating[6, threads](x, turns)
    np.testing.assert_array_equal(x, wanted + 3 * np.arange(threads))


@gb.kernel
def _transposing(x: gb.Array2D[gb.f32], out: gb.Array2D[gb.f32]) -> None:
    tile = gb.shared(gb.f32, (12, 13))
    tx, ty = gb.thread_idx.x, gb.thread_idx.y
    left, top = gb.block_idx.x * 12, gb.block_idx.y * 12
    if top + ty < x.shape[0] and left + tx < x.shape[1]:
        tile[ty, tx] = x[top + ty, left + tx]
    gb.barrier()
    if left + ty < x.shape[1] and top + tx < x.shape[0]:
        out[left + ty, top + tx] = tile[tx, ty]


@case
def test_a_tile_in_shared_memory() -> None:
    x = np.random.default_rng(0).random((30, 41), np.float32)
    out = np.zeros((41, 30), np.float32)
    _transposing[(4, 3), (12, 12)](x, out)
    np.testing.assert_array_equal(out, x.T)


@gb.kernel
def _reversing(x: gb.Array[int], sizes: gb.Array[int]) -> None:
    fixed, cells = gb.shared(int, 3), gb.shared(int)
    t = gb.thread_idx.x
    if t == 0:
        fixed[2] = 1000
        sizes[gb.block_idx.x] = len(cells)
    cells[t] = x[gb.global_idx.x]
    gb.barrier()
    x[gb.global_idx.x] = cells[gb.block_dim.x - 1 - t] + fixed[2]


@_BLOCKS
@case
def test_shared_memory_that_the_launch_sizes(threads: int) -> None:
    x, sizes = np.arange(3 * threads, dtype=np.int32), np.zeros(3, np.int32)
    wanted = x.reshape(3, -1)[:, ::-1].ravel() + 1000
    _reversing[3, threads, None, 4 * threads](x, sizes)
    np.testing.assert_array_equal(x, wanted)
    assert sizes.tolist() == [threads] * 3


@gb.kernel
def _returning(x: gb.Array[int], live: int) -> None:
    cells = gb.shared(int, 256)
    t = gb.thread_idx.x
    while live > 0:
        if t >= live:
            return
        cells[t] = x[gb.global_idx.x]
        gb.barrier()
        x[gb.global_idx.x] = cells[live - 1 - t] + 1
        gb.barrier()
        live //= 3


@gb.kernel
def _skipping(x: gb.Array[int], live: int) -> None:
    cells = gb.shared(int, 256)
    t = gb.thread_idx.x
    value = -1
    if t < live:
        cells[t] = x[t]
        gb.barrier()
        value = cells[live - 1 - t]
    x[t] = value


@pytest.mark.parametrize("live", [1, 20, 64, 100])
@case
def test_threads_that_have_left_take_no_part_in_barriers(live: int) -> None:
    x = np.arange(256, dtype=np.int32)
    wanted, count = x.reshape(2, 128).copy(), live
    while count:
        wanted[:, :count] = wanted[:, :count][:, ::-1] + 1
        count //= 3
    _returning[2, 128](x, live)
    np.testing.assert_array_equal(x, wanted.ravel())

    x = np.arange(128, dtype=np.int32)
    _skipping[1, 128](x, live)
    assert x.tolist() == [*reversed(range(live)), *[-1] * (128 - live)]


@gb.kernel
def _summing(x: gb.Array2D[int], out: gb.Array2D[int], halves: gb.Array2D[gb.f32]) -> None:
    row, t = gb.block_idx.x, gb.thread_idx.x + gb.block_dim.x * gb.thread_idx.y
    for _ in range(3):
        out[row, t] += gb.block_sum(x[row, t])
    if x[row, t] < 0:
        return
    halves[row, t] = gb.block_sum(gb.f32(x[row, t]) / 2)


@pytest.mark.parametrize("block", [(1, 1), (20, 1), (7, 11), (256, 1)], ids=str)
@case
def test_block_sums(block: tuple[int, int]) -> None:
    x = np.random.default_rng(0).integers(-50, 100, (5, block[0] * block[1]), np.int32)
    x[1, :40] = -1
    out, halves = np.zeros_like(x), np.zeros(x.shape, np.float32)
    _summing[5, block](x, out, halves)
    np.testing.assert_array_equal(out, np.broadcast_to(3 * x.sum(1, keepdims=True), x.shape))
    np.testing.assert_array_equal(halves, (x >= 0) * np.maximum(x, 0).sum(1, keepdims=True) / 2)


def _then(f: tuple[int, int], g: tuple[int, int]) -> tuple[int, int]:
    """Composes two maps `x -> scale * x + shift`, which do not commute."""
    return f[0] * g[0] % 1009, (f[1] * g[0] + g[1]) % 1009


@gb.kernel
def _joining(x: gb.Array[int], out: gb.Array2D[int]) -> None:
    t = gb.thread_idx.x + gb.block_dim.x * gb.thread_idx.y
    if x[t] < 0:
        return
    out[0, t] = gb.block_scan((x[t], t), _then)[1]
    while gb.block_reduce(gb.f32(out[1, t]), max) < 100:
        out[1, t] += x[t] + 1
    if x[t] % 3:
        out[2, t] = gb.warp_scan(x[t], operator.add)
        out[3, t] = gb.warp_reduce(x[t] > 45, operator.or_)


@pytest.mark.parametrize("block", [(1, 1), (7, 11), (256, 1)], ids=str)
@case
def test_reductions_and_scans_with_any_operation(block: tuple[int, int]) -> None:
    x = np.random.default_rng(0).integers(-9, 48, block[0] * block[1], np.int32)
    x[32:64] = -1
    found, expected = np.zeros((2, 4, len(x)), np.int32)
    _joining[1, block](x, found)
    (live,) = np.nonzero(x >= 0)
    maps = [(int(x[t]), int(t)) for t in live]
    expected[0, live] = [shift for _, shift in itertools.accumulate(maps, _then)]
    expected[1, live] = (x[live] + 1) * -(-100 // (x.max() + 1))
    for warp in range(8):
        lanes = live[(live // 32 == warp) & (x[live] % 3 > 0)]
        expected[2, lanes], expected[3, lanes] = x[lanes].cumsum(), (x[lanes] > 45).any()
    np.testing.assert_array_equal(found, expected)


__all__ = tests_in(globals())
