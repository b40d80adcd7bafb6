"""Barriers and warp operations, which depend on the shape of the tree that the bytecode becomes."""

import operator

import numpy as np

import gpubuild as gb
from python_frontend.translating import operations, simplified, translate


def publish(tile, value):
    if gb.thread_idx.x % 2:
        tile[gb.thread_idx.x] = value
    else:
        tile[gb.thread_idx.x] = -value
    gb.barrier()


def vote():
    return gb.popcount(gb.ballot(True))


@gb.kernel
def copied_code(out: gb.Array[int]):
    tile, t = gb.shared(int, 64), gb.thread_idx.x
    publish(tile, t)
    rounds = 0
    while gb.block_sum(rounds) < 64 * 3:
        rounds += 1
        if t % 3:
            continue
        out[t] += 1000
    out[t] += tile[63 - t]


def test_code_that_cpython_copies_is_merged(device):
    used = operations(simplified(copied_code))
    assert (used.count("barrier"), used.count("block_sum")) == (1, 1)
    out, t = np.zeros(64, np.int32), np.arange(64)
    copied_code[1, 64](out)
    np.testing.assert_array_equal(out, 3000 * (t % 3 == 0) + np.where(t % 2, t, -t)[::-1])


@gb.kernel
def reconverging(out: gb.Array2D[int]):
    lane = gb.lane()
    for k in range(4):
        if lane % 4 == k:
            out[0, lane] = vote()
            break
    out[1, lane] = vote()
    k = 0
    while True:
        k += 1
        if lane % 2 < k - 1:
            out[2, lane] = vote()
            break
    out[3, lane] = vote()
    rounds, k = 0, 0
    while True:
        while k < lane % 4:
            k += 1
        out[4, lane] = vote()
        rounds += 1
        if rounds == 1 + lane % 2:
            break
    if lane < 8 or lane > 27:
        out[5, lane] = vote()
    for k in (0, 1):
        if lane % 2 == k:
            continue
        out[6, lane] = vote()


def test_lanes_reconverge_where_the_source_says(device):
    out, lane = np.zeros((7, 32), np.int32), np.arange(32)
    reconverging[1, 32](out)
    wanted = [8, 32, 16, 32, np.where(lane % 2, 16, 32), 12 * ((lane < 8) | (lane > 27)), 16]
    np.testing.assert_array_equal(out, [np.broadcast_to(row, 32) for row in wanted])


def test_warp_operations_take_any_scalar_and_tuples(device):
    @gb.kernel
    def exchange(out: gb.Array2D[gb.f32], counts: gb.Array2D[gb.u8]):
        lane = gb.lane()
        is_odd, half = gb.shuffle_xor((lane % 2 == 1, gb.f16(lane) / 2), 1)
        out[lane, 0], out[lane, 1] = is_odd, half
        out[lane, 2] = gb.warp_sum(lane < 5) + gb.shuffle(value=lane, lane=3)
        out[lane, 3] = gb.warp_any(lane == 7) + 2 * gb.warp_all(lane) + 4 * gb.warp_all(lane < 32)
        gb.atomic_add(counts, (lane % 2, -1), 20)

    out, counts = np.zeros((32, 4), np.float32), np.zeros((2, 2), np.uint8)
    exchange[1, 32](out, counts)
    assert out.tolist() == [[(lane ^ 1) % 2, (lane ^ 1) / 2, 8, 5] for lane in range(32)]
    assert counts.tolist() == [[0, 320 % 256]] * 2


@gb.kernel
def counting_flags(x: gb.Array[int]):
    x[0] = gb.block_reduce(x[gb.thread_idx.x] > 0, operator.add)


def test_the_operation_of_a_reduction_must_keep_its_type():
    (error,) = translate(counting_flags).diagnostics
    assert "`gb.block_reduce` is given a bool" in error.message
