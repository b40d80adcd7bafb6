"""Barriers and warp operations under random control flow. GPUBUILD_TEST_SEEDS runs more."""

import math
import os

import numpy as np
import pytest

import gpubuild as gb
from cpu.programs import OUTPUTS, TABLE_SIZE, random_kernel
from cpu.reference import interpret
from gpubuild import ir
from gpubuild.testing import from_ir
from gpubuild.transforms import simplify
from gpubuild_clike import predicated

SEEDS = range(int(os.environ.get("GPUBUILD_TEST_SEEDS", "4")))
TABLE = np.random.default_rng(0).integers(-50, 50, TABLE_SIZE).astype(np.int32)
HERE = ir.Location("lockstep")


@pytest.mark.parametrize("seed", SEEDS)
def test_random_kernels_agree_with_an_interpreter(each_backend, seed):
    kernel = random_kernel(seed, warps=seed % 3 != 2, barriers=seed % 3 != 0)
    grid, block = (2, 1, 1), [(64, 1, 1), (7, 5, 1), (45, 1, 1), (32, 3, 1)][seed % 4]
    wanted, found = np.zeros((2, OUTPUTS * math.prod(grid + block)), np.int32)
    interpret(kernel, grid, block, TABLE, wanted, seed % 13)
    from_ir(kernel)[grid, block](TABLE, found, seed % 13)
    np.testing.assert_array_equal(found, wanted, ir.format_kernel(kernel))


def _looping(returns_first):
    b = ir.Builder(HERE)
    x = ir.array_parameter("x", ir.I32)
    i = b.global_idx("x")

    def guard():
        with b.when(b.apply("ge", i, x.slots[1])):
            b.return_()

    if returns_first:
        guard()
    with b.count(x.slots[1]):
        b.perform("barrier")
    guard()
    b.store(ir.Address(x.slots[0], i), 1)
    return simplify(ir.Kernel("looping", (x,), b.finish(), HERE))


def test_only_kernels_whose_threads_part_before_a_barrier_are_changed():
    def shape(kernel):
        return [type(s) for s in ir.walk(kernel.body) if not isinstance(s, ir.Apply)]

    together, apart = _looping(returns_first=False), _looping(returns_first=True)
    assert shape(predicated(together).kernel) == shape(together)
    changed = predicated(apart).kernel
    ir.verify(changed)
    assert shape(changed) != shape(apart)


@gb.kernel
def _handing_over(x: gb.Array[int]) -> None:
    cells = gb.shared(int, 32)
    t = gb.thread_idx.x
    if t < 32:
        gb.barrier()
        x[t] = cells[t]
    else:
        cells[t - 32] = t


def test_a_barrier_waits_for_the_work_of_threads_that_skip_it(each_backend):
    x = np.zeros(32, np.int32)
    _handing_over[1, 64](x)
    assert x.tolist() == list(range(32, 64))


@gb.kernel
def _taking_tickets(counter: gb.Array[int], sums: gb.Array[int]) -> None:
    while True:
        ticket = gb.atomic_add(counter, 0, 1) if gb.lane() == 0 else 0
        ticket = gb.shuffle(ticket, 0)
        if ticket >= len(sums):
            break
        total = gb.warp_sum(ticket + gb.lane())
        if gb.lane() == 0:
            sums[ticket] = total


def test_warps_of_one_block_may_make_different_numbers_of_turns(each_backend):
    sums = np.zeros(50, np.int32)
    _taking_tickets[3, 96](np.zeros(1, np.int32), sums)
    np.testing.assert_array_equal(sums, 32 * np.arange(50) + 496)


@gb.kernel
def _tree(x: gb.Array[gb.i64], sums: gb.Array[gb.i64]) -> None:
    parts, t = gb.shared(gb.i64, 64), gb.u32(gb.thread_idx.x)
    parts[gb.thread_idx.x] = x[gb.global_idx.x]
    step = gb.u32(gb.block_dim.x) // 2
    while True:
        gb.barrier()
        if step == 0:
            break
        if t < step:
            parts[gb.thread_idx.x] += parts[gb.thread_idx.x + gb.i32(step)]
        step >>= 1
    if gb.thread_idx.x == 0:
        sums[gb.block_idx.x] = parts[0]


def test_a_tree_of_sums_that_compares_an_unsigned_position(each_backend):
    x, sums = np.arange(384) ** 2, np.zeros(6, np.int64)
    _tree[6, 64](x, sums)
    np.testing.assert_array_equal(sums, x.reshape(6, 64).sum(1))
