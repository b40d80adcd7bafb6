"""Corners of the execution model where a gang differs most from a GPU's warp."""

import threading

import numpy as np
import pytest

import gpubuild as gb

pytestmark = pytest.mark.usefixtures("cpu")


@gb.kernel
def count_under_lock(lock: gb.Array[gb.i32], total: gb.Array[gb.i32]) -> None:
    while gb.atomic_cas(lock, 0, 0, 1) != 0:
        pass
    gb.fence()
    total[0] += 1
    gb.fence()
    gb.atomic_exchange(lock, 0, 0)


def test_the_threads_of_a_warp_may_share_a_spin_lock():
    lock, total = np.zeros(1, np.int32), np.zeros(1, np.int32)
    count_under_lock[500, 100](lock, total)
    assert (lock[0], total[0]) == (0, 50_000)


@gb.kernel
def chained_sums(x: gb.Array[gb.i32], sums: gb.Array[gb.i32]) -> None:
    total = gb.block_sum(x[gb.global_idx.x])
    if gb.thread_idx.x == 0:
        before = 0
        while gb.block_idx.x > 0 and before == 0:
            before = gb.atomic_add(sums, gb.block_idx.x - 1, 0)
        gb.atomic_add(sums, gb.block_idx.x, before + total)


def test_a_block_may_wait_for_an_earlier_one():
    x, sums = np.arange(3000 * 40, dtype=np.int32) % 7 + 1, np.zeros(3000, np.int32)
    chained_sums[3000, 40](x, sums)
    np.testing.assert_array_equal(sums, x.reshape(3000, 40).sum(1).cumsum())


@gb.kernel
def relay(baton: gb.Array[gb.i32], order: gb.Array[gb.i32]) -> None:
    place = gb.block_dim.x - 1 - gb.thread_idx.x
    while gb.atomic_add(baton, 0, 0) != place:
        pass
    order[place] = gb.thread_idx.x
    gb.atomic_add(baton, 0, 1)


def test_a_thread_may_wait_for_a_later_one_of_its_block():
    order = np.zeros(70, np.int32)
    relay[1, 70](np.zeros(1, np.int32), order)
    np.testing.assert_array_equal(order, np.arange(70)[::-1])


@gb.kernel
def hand_over(out: gb.Array[gb.i32]) -> None:
    gifts = gb.shared(gb.i32, 64)
    t = gb.thread_idx.x
    if t % 2 == 0:
        gb.barrier()
        out[t // 2] = gifts[t + 1]
    else:
        gifts[t] = 10 * t


def test_a_barrier_waits_for_the_lanes_that_skip_it():
    out = np.zeros(32, np.int32)
    hand_over[1, 64](out)
    np.testing.assert_array_equal(out, 10 * np.arange(1, 64, 2))


@gb.kernel
def uneven_strides(x: gb.Array[gb.i32], out: gb.Array[gb.i32]) -> None:
    parts = gb.shared(gb.i32, 100)
    t, part = gb.thread_idx.x, 0
    for i in range(gb.global_idx.x, len(x) * (t + 1) // 100, gb.global_dim.x):
        part += x[i]
    parts[t] = part
    total = gb.block_sum(part)
    out[gb.global_idx.x] = total + parts[99 - t]


def test_a_barrier_waits_for_gangs_that_need_more_turns():
    x, out = np.arange(20_000, dtype=np.int32) % 11, np.zeros((2, 100), np.int32)
    uneven_strides[2, 100](x, out.ravel())
    parts = np.reshape([x[i : 200 * (i % 100 + 1) : 200].sum() for i in range(200)], (2, 100))
    np.testing.assert_array_equal(out, parts.sum(1, keepdims=True) + parts[:, ::-1])


@gb.kernel
def mark(visits: gb.Array3D[gb.i32]) -> None:
    visits[gb.global_idx.z, gb.global_idx.y, gb.global_idx.x] += gb.global_dim.x + gb.block_dim.x


@pytest.mark.parametrize(
    ("grid", "block"),
    [((1001, 3, 2), (3, 2, 2)), ((70_001, 1, 1), (1, 1, 1)), ((37, 40, 1), (1000, 1, 1))],
)
def test_blocks_that_merge_still_run_each_thread_once(grid, block):
    visits = np.zeros(np.multiply(grid, block)[::-1], np.int32)
    mark[grid, block](visits)
    assert (visits == (grid[0] + 1) * block[0]).all()


@gb.kernel
def along_y(out: gb.Array3D[gb.i32]) -> None:
    x, y, z = gb.global_idx.x, gb.global_idx.y, gb.global_idx.z
    out[z, x, y] += 100 * gb.thread_idx.x + gb.block_idx.y + gb.grid_dim.x * gb.block_dim.y


@gb.kernel(block=(2, 3, 5))
def along_z(out: gb.Array3D[gb.i32]) -> None:
    x, y, z = gb.global_idx.x, gb.global_idx.y, gb.global_idx.z
    out[x, y, z] += gb.block_sum(z) + gb.thread_idx.x + gb.block_idx.y


def test_lanes_may_lie_along_another_axis():
    out = np.zeros((4, 6, 60), np.int32)
    along_y[(3, 3, 2), (2, 20, 2)](out)
    _, x, y = np.indices(out.shape)
    np.testing.assert_array_equal(out, 100 * (x % 2) + y // 20 + 60)
    out.fill(0)
    along_z[(2, 2, 12), (2, 3, 5)](out)
    x, y, z = np.indices(out.shape)
    np.testing.assert_array_equal(out, 6 * (z // 5 * 25 + 10) + x % 2 + y // 3)


@gb.kernel
def roomy(out: gb.Array[gb.i64], step: int) -> None:
    mine = gb.local(gb.i64, 60_000)
    for k in range(0, 60_000, step):
        mine[k] = k + gb.global_idx.x
    gb.barrier()
    out[gb.global_idx.x] = mine[gb.thread_idx.x * step] + mine[59_999]


def test_big_local_arrays_need_no_big_stack():
    out = np.zeros(80, np.int64)
    roomy[0, 40](out, 1000)
    usual = threading.stack_size(256 * 1024)
    try:
        thread = threading.Thread(target=roomy[2, 40], args=(out, 1000))
        thread.start()
    finally:
        threading.stack_size(usual)
    thread.join()
    np.testing.assert_array_equal(out, np.arange(80) % 40 * 1000 + np.arange(80))
