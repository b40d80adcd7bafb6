"""Positions, arguments and control flow, where the threads of a warp take different paths."""

from __future__ import annotations

import numpy as np
import pytest

import gpubuild as gb

from ._support import case, tests_in


@gb.kernel
def _positions(out: gb.Array4D[int]) -> None:
    row = out[gb.global_idx.z][gb.global_idx.y][gb.global_idx.x]
    row[0] = gb.thread_idx.x + 100 * gb.thread_idx.y + 10000 * gb.thread_idx.z
    row[1] = gb.block_idx.x + 100 * gb.block_idx.y + 10000 * gb.block_idx.z
    row[2] = gb.block_dim.x + 100 * gb.block_dim.y + 10000 * gb.block_dim.z
    row[3] = gb.grid_dim.x + 100 * gb.grid_dim.y + 10000 * gb.grid_dim.z
    row[4] = gb.global_dim.x + 1000 * gb.global_dim.y
    row[5] = gb.lane()


@pytest.mark.parametrize(
    "block",
    [(1, 1, 1), (64, 1, 1), (33, 1, 1), (16, 16, 1), (5, 3, 7), (1, 40, 2), (32, 2, 2)],
    ids=str,
)
@case
def test_positions(block: tuple[int, int, int]) -> None:
    grid = (3, 2, 4)
    bx, by, bz = block
    z, y, x = np.indices((4 * bz, 2 * by, 3 * bx))
    out = np.full((*x.shape, 6), -1, np.int32)
    _positions[grid, block](out)
    wanted = [
        x % bx + 100 * (y % by) + 10000 * (z % bz),
        x // bx + 100 * (y // by) + 10000 * (z // bz),
        bx + 100 * by + 10000 * bz,
        40203,
        3 * bx + 2000 * by,
        (x % bx + bx * (y % by + by * (z % bz))) % 32,
    ]
    np.testing.assert_array_equal(out, np.stack(np.broadcast_arrays(*wanted), axis=-1))


@gb.kernel
def _mixed_arguments(
    a: gb.u8, b: gb.i64, c: bool, d: gb.f64, e: gb.i16, f: gb.f32, out: gb.Array[gb.f64]
) -> None:
    out[0], out[1], out[2], out[3], out[4], out[5] = a, b, c, d, e, f


@case
def test_arguments_of_mixed_widths_arrive_whole() -> None:
    out = np.zeros(6)
    for given in [(250, -(2**52) - 1, True, 0.1, -300, 2.5), (1, 2**40, False, -1e300, 7, -0.25)]:
        _mixed_arguments[1, 1](*given, out)
        assert out.tolist() == list(given)


def _wander(seed: int) -> int:
    total = 0
    for step in range(seed % 7, 20, 1 + seed % 3):
        if (seed + step) % 5 == 0:
            continue
        inner = seed % 11
        while inner > 0:
            inner -= 2
            if (inner * step) % 13 == 4:
                break
            if total > 150 + seed:
                return -total
            total += inner
        else:
            total += step
        if total % 17 == 3:
            break
    return total * 100 + seed % 4 if seed % 2 else total


@gb.kernel
def _wandering(seeds: gb.Array[int], out: gb.Array[int]) -> None:
    i = gb.global_idx.x
    if i >= len(out):
        return
    out[i] = _wander(seeds[i])


@case
def test_lanes_leave_nested_loops_at_different_times() -> None:
    seeds = np.random.default_rng(0).integers(0, 500, 1000, np.int32)
    out = np.zeros_like(seeds)
    _wandering[11, 96](seeds, out)
    assert out.tolist() == [_wander(seed) for seed in seeds.tolist()]


@gb.kernel
def _last_counter(limits: gb.Array[int], table: gb.Array[int], out: gb.Array[int]) -> None:
    i = gb.global_idx.x
    k, same = 0, 1
    while k < limits[i]:
        k += 1
    if i % 3 == 0:
        same = 2
    out[i] = table[k] * same


@case
def test_a_uniform_counter_varies_after_a_loop_that_lanes_leave_apart() -> None:
    limits = (np.arange(64, dtype=np.int32) * 7) % 23
    table, out = np.arange(23, dtype=np.int32) ** 2, np.zeros(64, np.int32)
    _last_counter[1, 64](limits, table, out)
    np.testing.assert_array_equal(out, table[limits] * np.where(np.arange(64) % 3, 1, 2))


@gb.kernel
def _guarded(where: gb.Array[int], x: gb.Array[int], out: gb.Array[int], nowhere: int) -> None:
    i = gb.global_idx.x
    if where[i] < len(x):
        out[where[i]] = 1000 // x[where[i]]
    if i > 1000:
        out[nowhere] = x[nowhere]


@case
def test_lanes_that_skip_an_access_do_not_make_it() -> None:
    lanes = np.arange(64, dtype=np.int32)
    where = np.where(lanes % 3, 2**30 + lanes, lanes).astype(np.int32)
    out = np.full(64, -1, np.int32)
    _guarded[2, 32](where, lanes + 1, out, 2**30)
    np.testing.assert_array_equal(out, np.where(lanes % 3, -1, 1000 // (lanes + 1)))


@gb.kernel
def _grid_stride(x: gb.Array[gb.f32], y: gb.Array[gb.f32]) -> None:
    for i in range(gb.global_idx.x, len(y), gb.global_dim.x):
        y[i] += 2 * x[len(y) - 1 - i]


@pytest.mark.parametrize("size", [0, 1, 31, 1000, 20_001])
@case
def test_a_grid_stride_loop_visits_each_element_once(size: int) -> None:
    x, y = np.arange(size, dtype=np.float32), np.ones(size, np.float32)
    _grid_stride[5, 48](x, y)
    np.testing.assert_array_equal(y, 1 + 2 * x[::-1])


@gb.kernel
def _reread(source: gb.Array[int], target: gb.Array[int]) -> None:
    i = gb.global_idx.x
    target[i] = source[i] + 1
    target[i] += source[i]


@case
def test_one_array_may_be_input_and_output() -> None:
    x = np.arange(256, dtype=np.int32)
    apart = np.zeros_like(x)
    _reread[1, 256](x, apart)
    _reread[1, 256](x, x)
    np.testing.assert_array_equal(apart, 2 * np.arange(256) + 1)
    np.testing.assert_array_equal(x, 2 * np.arange(256) + 2)


__all__ = tests_in(globals())
