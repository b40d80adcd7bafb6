"""Checked builds, `assert` and `print`."""

import math
import re
from typing import NamedTuple

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from gpubuild.testing import from_ir
from python_frontend.translating import load, simplified


def element(row, k):
    return row[k]


def must_be_small(n):
    assert 0 <= n < 10 or n == 50, f"{n} is not {'small'}"


FAULTS = {
    "index 6 is out of bounds for `x`, whose length is 6": lambda x, grid, n: x[n + 3],
    "index -8 is out of bounds for `x`": lambda x, grid, n: element(x, n - 11),
    "index -7 is out of bounds for `x`": lambda x, grid, n: x[-7],
    "index 4294967296 is out of bounds": lambda x, grid, n: x[gb.i64(n // 3) << 32],
    "index 3 is out of bounds for axis 1 of `grid`": lambda x, grid, n: grid[0, n],
    "index 3 is out of bounds for axis 0 of `grid`": lambda x, grid, n: len(grid[n]),
    "index 3 is out of bounds for `x[...]`, whose length is 2": lambda x, grid, n: x[:2][n],
    "index 3 is out of bounds for the tuple": lambda x, grid, n: (1, 2, 3)[n],
    "index 9 is out of bounds": lambda x, grid, n: gb.atomic_add(x, n * 3, 1),
    "division by zero in 3 // 0": lambda x, grid, n: n // (n - 3),
    "division by zero in 7 % 0": lambda x, grid, n: gb.u32(7) % gb.u32(n - 3),
    "2147483645 + 3 overflows a 32-bit int": lambda x, grid, n: 2147483645 + n,
    "-2147483646 - 3 overflows": lambda x, grid, n: -2147483646 - n,
    "3 * 1000000000 overflows": lambda x, grid, n: n * 10**9,
    "3 << 30 overflows": lambda x, grid, n: n << 30,
    "abs(-2147483648) overflows": lambda x, grid, n: abs(-2147483645 - n),
    "-2147483648 // -1 overflows": lambda x, grid, n: (-2147483645 - n) // (2 - n),
    "81 * 43046721 overflows": lambda x, grid, n: n ** (n + 17),
    "the negative power -3": lambda x, grid, n: n ** (n - 6),
    "the step of a range is zero": lambda x, grid, n: len(range(0, 5, n - 3)),
    "max() is given nothing": lambda x, grid, n: max(x[n:n]),
    "isqrt() is given a negative number": lambda x, grid, n: math.isqrt(-n),
    "n == 50 failed with 30 == 50: 30 is not small": lambda x, grid, n: must_be_small(n * 10) or 0,
}
SOUND = (
    lambda x, grid, n: x[-6] + x[n + 2] + grid[1, n - 1] + sum(x[n:99]) + (n - 5) ** (n + 28) // 9,
    lambda x, grid, n: int(gb.u32(n) * 4000000000 >> 8) + (2147483644 + n) // -n + (-n << 29) // 4,
)
CASES = (*FAULTS.values(), *SOUND)


def test_a_failed_check_names_the_line_the_thread_and_the_values(device, monkeypatch):
    monkeypatch.setenv("GPUBUILD_CHECKED", "1")

    @gb.kernel
    def attempt(chosen: int, x: gb.Array[int], grid: gb.Array2D[int], n: int):
        if gb.global_idx.x == 37:
            for number, case in enumerate(CASES):
                if number == chosen:
                    x[0] = case(x, grid, n)

    memory = device.to_device(np.arange(12, dtype=np.int32))
    grid = device.zeros((2, 3), np.int32)
    for number, (message, case) in enumerate(FAULTS.items()):
        with pytest.raises(gb.KernelError, match=re.escape(message)) as caught:
            attempt[2, 32](number, memory[:6], grid, 3)
        assert f"test_reports.py:{case.__code__.co_firstlineno}" in str(caught.value)
        assert "thread (5, 0, 0) of block (1, 0, 0)" in str(caught.value)
    assert memory.to_numpy().tolist() == list(range(12))
    for number, case in enumerate(SOUND, len(FAULTS)):
        x = np.arange(6, dtype=np.int32)
        with np.errstate(over="ignore"):
            wanted = case(x.tolist(), np.zeros((2, 3), int), 3)
        attempt[2, 32](number, x, grid.to_numpy(), 3)
        assert x[0] == wanted


@gb.kernel
def asserting(x: gb.Array[gb.f32]):
    for i in range(len(x)):
        assert x[i] > 0
        x[i] = 1


def test_checks_are_on_unless_a_kernel_opts_out(device):
    assert not any(isinstance(s, ir.Check) for s in ir.walk(simplified(asserting).body))
    x = np.array([2, -1.5, 3], np.float32)
    with pytest.raises(gb.KernelError, match=r"assert x\[i\] > 0 failed with -1.5 > 0"):
        asserting[1, 1](x)
    gb.kernel(checked=False)(asserting.function)[1, 1](x)
    assert x.tolist() == [1, 1, 1]


COUNTING = """
import gpubuild as gb

@gb.kernel
def count(x: gb.Array[int]) -> int:
    total = 0
    for i in gb.forall(len(x)):
        v, small = x[i], x[i] < 9
        assert v >= 0 and v < 9
        assert small and v != 7 and small, "no"
        assert v == 1 or small
        assert small or bool(v < 0)
        assert (0 <= v < 9) if small else v > 99
        total += 1
    return total
"""


@pytest.mark.parametrize("checked", [False, True])
def test_an_assert_of_several_conditions_never_leaves_its_loop(cpu, tmp_path, checked):
    translated = simplified(load(tmp_path / "m.py", COUNTING).count, checked=checked)
    (loop,) = (s for s in ir.walk(translated.body) if isinstance(s, ir.Forall))
    assert not any(isinstance(s, ir.Return) for s in ir.walk(loop.body))
    count = from_ir(translated)
    assert count(np.int32([0, 5, 0])) == 3
    if checked:
        with pytest.raises(gb.KernelError, match="assert v >= 0 and v < 9 failed with -5 >= 0"):
            count(np.int32([0, -5, 0]))
    else:
        assert count(np.int32([0, -5, 0])) == 3


def test_an_index_that_is_sure_to_be_in_bounds_is_not_checked():
    @gb.kernel
    def safe(n: int):
        table = gb.local(int, 8)
        for k in range(8):
            table[k] = table[n & 7] ^ table[n % 5]
        print(table[0])

    assert not any(isinstance(s, ir.Check) for s in ir.walk(simplified(safe, checked=True).body))


class Point(NamedTuple):
    x: int
    y: gb.f32


def test_print_shows_what_python_would(device, capsys):
    @gb.kernel
    def talk(n: int, x: gb.f32, big: gb.u64):
        print("n is", n, x, n > 2, (n, 2.5), None)
        print(f"{{{n:+04d}}} {x:.3e} {big:#x} {n=} {'größe':>7}", big, sep="|", end="!\n")
        print(Point(n, 0.5), 1 if n else 2)
        print()

    talk[1, 1](3, 0.1, 2**64 - 1)
    printed = capsys.readouterr().out
    talk.function(3, np.float32(0.1), 2**64 - 1)
    assert printed == capsys.readouterr().out
