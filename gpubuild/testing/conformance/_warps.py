"""Shuffles, votes and warp sums: in whole warps, partial ones, and under divergent control."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pytest

import gpubuild as gb

from ._support import case, tests_in


def _exchange(value: int, n: int, out: gb.Array[int]) -> None:
    out[0] = gb.shuffle(value, n)
    out[1] = gb.shuffle_up(value, n)
    out[2] = gb.shuffle_down(value, n)
    out[3] = gb.shuffle_xor(value, n)
    out[4] = gb.bitcast(gb.ballot(value % 2 == 1), int)
    out[5] = gb.warp_sum(value)
    out[6] = gb.warp_any(value > 950) + 2 * gb.warp_all(value > 30)


def _exchanged(
    values: Sequence[int], n: Sequence[int], groups: Sequence[object]
) -> list[list[int]]:
    """What `_exchange` gives each thread of a block; those of a warp and a group are together."""
    rows = []
    for t, group in enumerate(groups):
        warp = range(t - t % 32, min(t - t % 32 + 32, len(groups)))
        present = {k % 32: values[k] for k in warp if groups[k] == group}
        sources = [n[t] % 32, t % 32 - n[t], t % 32 + n[t], (t % 32) ^ n[t]]
        odd = sum(1 << lane for lane, value in present.items() if value % 2)
        votes = (max(present.values()) > 950) + 2 * (min(present.values()) > 30)
        row = [present.get(lane, values[t]) for lane in sources]
        row += [odd - (odd >> 31 << 32), sum(present.values()), votes]
        rows.append([0] * 7 if group is None else row)
    return rows


@gb.kernel
def _together(x: gb.Array[int], n: gb.Array[int], out: gb.Array2D[int]) -> None:
    t = gb.thread_idx.x + gb.block_dim.x * gb.thread_idx.y
    _exchange(x[t], n[t], out[t])


@gb.kernel
def _in_branches(x: gb.Array[int], n: gb.Array[int], out: gb.Array3D[int]) -> None:
    t = gb.thread_idx.x + gb.block_dim.x * gb.thread_idx.y
    if x[t] % 3 == 0:  # noqa: SIM114 - the arms are two groups of lanes.
        _exchange(x[t], n[t], out[0][t])
    elif t < 32 or x[t] % 3 == 1:
        _exchange(x[t], n[t], out[0][t])
    _exchange(x[t], n[t], out[1][t])
    if x[t] % 5 == 0:
        return
    _exchange(x[t], n[t], out[2][t])


@gb.kernel
def _in_loops(x: gb.Array[int], n: gb.Array[int], out: gb.Array3D[int]) -> None:
    t = gb.thread_idx.x + gb.block_dim.x * gb.thread_idx.y
    for turn in range(3):
        if x[t] % 4 == turn:
            break
        if x[t] % 7 == turn:
            continue
        _exchange(x[t], n[t], out[turn][t])
    _exchange(x[t], n[t], out[3][t])


@pytest.mark.parametrize("block", [(32, 1), (128, 1), (5, 1), (45, 1), (10, 7)], ids=str)
@case
def test_warp_operations_act_on_the_lanes_that_are_together(block: tuple[int, int]) -> None:
    threads, rng = block[0] * block[1], np.random.default_rng(0)
    x = rng.integers(0, 1000, threads, np.int32)
    for n in (np.full(threads, 3, np.int32), rng.integers(0, 40, threads, np.int32)):
        values, distances = x.tolist(), n.tolist()
        everyone = _exchanged(values, distances, [0] * threads)
        out = np.zeros((threads, 7), np.int32)
        _together[1, block](x, n, out)
        assert out.tolist() == everyone

        stack = np.zeros((4, threads, 7), np.int32)
        _in_branches[1, block](x, n, stack)
        arms = [
            0 if v % 3 == 0 else 1 if t < 32 or v % 3 == 1 else None for t, v in enumerate(values)
        ]
        assert stack[0].tolist() == _exchanged(values, distances, arms)
        assert stack[1].tolist() == everyone
        assert stack[2].tolist() == _exchanged(
            values, distances, [v % 5 > 0 or None for v in values]
        )

        stack[:] = 0
        _in_loops[1, block](x, n, stack)
        for turn in range(3):
            inside = [(v % 4 > turn and v % 7 != turn) or None for v in values]
            assert stack[turn].tolist() == _exchanged(values, distances, inside)
        assert stack[3].tolist() == everyone


@gb.kernel
def _wide(x: gb.Array[gb.f64], k: gb.Array[gb.i64]) -> None:
    t = gb.thread_idx.x
    x[t] = gb.shuffle_xor(x[t], 1) + gb.warp_sum(gb.f64(t))
    k[t] = gb.shuffle(k[t], 31 - t) + gb.warp_sum(k[t])


@case
def test_warp_operations_on_64_bit_values() -> None:
    x, k = np.arange(32) + 2.0**-30, (np.arange(32) << 40) - 7
    wanted = x[np.arange(32) ^ 1] + 496, k[::-1] + k.sum()
    _wide[1, 32](x, k)
    np.testing.assert_array_equal(x, wanted[0])
    np.testing.assert_array_equal(k, wanted[1])


__all__ = tests_in(globals())
