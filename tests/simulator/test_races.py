"""Data races and reads of unset shared memory are reported, and correct kernels are left alone."""

import inspect
import re
from typing import NamedTuple

import numpy as np
import pytest

import gpubuild as gb


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.function)
    (found,) = (number for number, line in enumerate(lines, first) if text in line)
    return f"{__file__}:{found}"


def failure(launch, *arguments):
    with pytest.raises(gb.KernelError) as caught:
        launch(*arguments)
    return str(caught.value)


@gb.kernel
def reverse_twice(x: gb.Array[int], skipped: int) -> None:
    tile, t = gb.shared(int, 4), gb.thread_idx.x
    tile[t] = x[t]
    if skipped != 1:
        gb.barrier()
    mine = tile[3 - t]
    if skipped != 2:
        gb.barrier()
    tile[t] = mine + 10
    gb.barrier()
    x[t] = tile[3 - t]


def test_a_missing_barrier_is_found_with_both_lines_and_both_threads():
    reverse_twice[1, 4](x := np.int32([1, 2, 3, 4]), 0)
    assert x.tolist() == [11, 12, 13, 14]
    for skipped, write in ((1, "tile[t] = x[t]"), (2, "mine + 10")):
        message = failure(reverse_twice[1, 4], x, skipped)
        assert "data race" in message
        assert line_of(reverse_twice, write) in message
        assert line_of(reverse_twice, "mine = tile") in message
        assert set(re.findall(r"thread \((\d), 0, 0\)", message)) == {"1", "2"}


def test_a_read_of_unset_shared_memory_is_found():
    message = failure(reverse_twice[1, 3], np.int32([1, 2, 3]), 0)
    assert message.startswith(f"{line_of(reverse_twice, 'mine = tile')}: this reads `tile[3]`, ")
    assert (
        f"no thread has set; it is shared memory from {line_of(reverse_twice, 'shared')}" in message
    )
    assert "thread (0, 0, 0)" in message


@gb.kernel
def histogram(data: gb.Array[int], counts: gb.Array[int], fault: int) -> None:
    mine, t = gb.shared(int), gb.thread_idx.x
    mine[t] = 0
    gb.barrier()
    gb.atomic_add(mine, data[gb.global_idx.x], 1)
    if fault != 1:
        gb.barrier()
    if fault == 2:
        counts[t] += mine[t]
    else:
        gb.atomic_add(counts, t, mine[t])


def test_atomics_race_with_plain_accesses_and_blocks_with_each_other():
    data, counts = np.int32([0, 1, 1, 0, 1, 1]), np.zeros(3, np.int32)
    histogram[2, 3, None, 12](data, counts, 0)
    assert counts.tolist() == [2, 4, 0]
    assert "atomically updates" in failure(histogram[2, 3, None, 12], data, counts, 1)
    assert "nothing orders two blocks" in failure(histogram[2, 3, None, 12], data, counts, 2)


class Body(NamedTuple):
    position: gb.f32
    speed: gb.f32


@gb.kernel
def orderly(bodies: gb.Array[Body], parts: gb.Array[int], state: gb.Array[int], fences: bool):
    i, is_last = gb.global_idx.x, gb.shared(bool, 1)
    for other in bodies:
        bodies[i].speed += other.position
    state[2] = 1
    parts[i] = i + 1
    if fences:
        gb.fence()
    gb.barrier()
    if gb.thread_idx.x == 0:
        is_last[0] = gb.atomic_add(state, 0, 1) == gb.grid_dim.x - 1
    gb.barrier()
    if is_last[0] and gb.thread_idx.x == 1:
        state[1] = sum(parts)


def test_other_fields_equal_writes_and_fences_are_no_races():
    bodies = np.array([(k, 0) for k in range(6)], gb.dtype(Body))
    orderly[3, 2](bodies, np.zeros(6, np.int32), state := np.zeros(3, np.int32), True)
    assert (bodies["speed"].tolist(), state.tolist()) == ([15] * 6, [3, 21, 1])
    arguments = bodies, np.zeros(6, np.int32), np.zeros(3, np.int32), False
    assert "data race: this reads `parts[0]`" in failure(orderly[3, 2], *arguments)


def test_threads_at_different_barriers_are_found():
    @gb.kernel
    def parting(x: gb.Array[int]) -> None:
        if gb.thread_idx.x:
            gb.barrier()
            x[0] = 1
        else:
            gb.barrier()

    assert "this barrier is not the one" in failure(parting[1, 2], np.zeros(1, np.int32))
