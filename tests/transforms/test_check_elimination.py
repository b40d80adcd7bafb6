"""Which checks go, what guard takes their place, and that none which can fail is ever lost."""

import random

import numpy as np
import pytest

import gpubuild as gb
from benchmarks.suite import further, kernels, varied
from benchmarks.suite.cases import CASES
from benchmarks.suite.further_cases import FURTHER_CASES
from benchmarks.suite.varied_cases import VARIED_CASES
from forall.building import translated
from gpubuild import ir
from gpubuild.analysis import guards
from gpubuild.transforms import simplify
from gpubuild.transforms.check_elimination import hoist_checks, remove_checks
from gpubuild_runtime._format.guards import Geometry, Guard
from python_frontend.translating import simplified
from transforms.index_programs import Program, launch, run

Ints = gb.Array[gb.i32]
PROBLEMS = CASES | FURTHER_CASES | VARIED_CASES
DEPEND_ON_DATA = {
    "sparse_product",
    "scan",
    "resize",
    "brighten",
    "embedding",
    "search_step",
    "life",
}


def checks(kernel):
    return [s for s in ir.walk(kernel.body) if isinstance(s, ir.Check)]


def versions(kernel):
    """Its general version, its guarded one, and whether a launch may use that."""
    general = remove_checks(kernel)
    guarded, conditions = hoist_checks(general) or (general, [])
    guard = Guard(guards.stored(conditions))

    def allows(slots, grid=(1, 1, 1), block=(1, 1, 1)):
        return guard.allows(slots, Geometry(grid, block, 0, 1))

    return general, guarded, allows


def slots_of(arguments):
    return [n for a in arguments for n in ((0, *a.shape) if isinstance(a, np.ndarray) else (a,))]


def compare(seed):
    """Run a random program's versions beside it. Gives how many checks each has lost."""
    original, chance = simplify(Program(seed).kernel), random.Random(seed)
    general, guarded, allows = versions(original)
    ir.verify(guarded)
    for _ in range(16):
        slots, blocks, threads = launch(chance)
        may_skip = allows(slots, (blocks, 1, 1), (threads, 1, 1))
        for block, thread in {(0, 0), (blocks - 1, threads - 1), (0, chance.randrange(threads))}:
            at = {"block_idx.x": block, "thread_idx.x": thread, "block_dim.x": threads}
            expected = run(original, slots, at)
            for version in [general, guarded] if may_skip else [general]:
                assert run(version, slots, at) == expected, (seed, slots, at, version is general)
    counts = [len(checks(kernel)) for kernel in (original, general, guarded)]
    return counts[0] - counts[1], counts[1] - counts[2]


@pytest.mark.parametrize("seeds", [range(20), pytest.param(range(20, 400), marks=pytest.mark.long)])
def test_no_check_that_can_fail_is_lost(seeds):
    proved, hoisted = map(sum, zip(*map(compare, seeds), strict=True))
    assert min(proved, hoisted) > len(seeds) // 2


@pytest.mark.parametrize(
    "name",
    [n if k % 5 == 1 else pytest.param(n, marks=pytest.mark.long) for k, n in enumerate(PROBLEMS)],
)
def test_the_benchmarks_keep_only_the_checks_that_depend_on_data(name):
    [kernel] = (getattr(m, name) for m in (kernels, further, varied) if hasattr(m, name))
    _, guarded, allows = versions(simplified(kernel, checked=True))
    problem = PROBLEMS[name]("test")
    assert bool(checks(guarded)) == (name in DEPEND_ON_DATA)
    assert allows(slots_of(problem.arguments), problem.grid, problem.block)


def test_a_test_in_the_source_proves_a_check():
    @gb.kernel
    def increment(y: gb.Array[gb.f32]) -> None:
        i = gb.thread_idx.x
        if 0 < i < len(y):
            y[i - 1] = 2

    found = remove_checks(simplified(increment, checked=True))
    assert ir.format_kernel(found).splitlines()[1:] == [
        "    %i: i32 = thread_idx.x()",
        "    %0: bool = lt(0:i32, %i)",
        "    if %0:",
        "        %1: bool = lt(%i, %y.shape0)",
        "        if %1:",
        "            %2: i32 = sub_nowrap(%i, 1:i32)",
        "            %y[%2] = 2.0:f32",
    ]
    assert hoist_checks(found) is None


@gb.kernel
def rows(a: Ints, n: int, m: int) -> None:
    for i in range(n):
        for k in range(m):
            a[i * m + k] = 0


@gb.kernel
def fours(a: Ints, n: int, m: int) -> None:
    for k in range(0, n, 4):
        a[k + 3] = m


@gb.kernel
def thirds(a: Ints, n: int, m: int) -> None:
    for i in gb.forall(n):
        a[i // 3 * 3 + 2] = a[i // m * m + i % m]


@gb.kernel
def optional(a: Ints, n: int, m: int) -> None:
    k = 0
    while k < n:
        if m != 0:
            a[k] = 1
        k += 1


@gb.kernel
def raises(a: Ints, n: int, m: int) -> None:
    assert m > 0
    for k in range(n - 1, -1, -1):
        a[k] = k // m


@pytest.mark.parametrize(
    ("kernel", "allowed", "refused"),
    [
        (rows, [(12, 3, 4), (0, 0, 7)], [(11, 3, 4), (2**31 - 1, 2**16, 2**16)]),
        (fours, [(8, 8, 0), (8, 5, 0)], [(7, 5, 0), (8, 9, 0)]),
        (thirds, [(6, 6, 2), (6, 4, 3)], [(5, 4, 1), (6, 6, 0)]),
        (optional, [(3, 3, 1), (0, 3, 0)], [(2, 3, 1)]),
        (raises, [(3, 3, 1)], [(2, 3, 1), (3, 3, 0)]),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_guard_is_as_wide_as_the_checks(kernel, allowed, refused):
    _, guarded, allows = versions(simplified(kernel, checked=True))
    assert not checks(guarded)
    assert [allows([0, *sizes]) for sizes in allowed] == [True] * len(allowed)
    assert [allows([0, *sizes]) for sizes in refused] == [False] * len(refused)


def test_what_a_correct_launch_need_not_meet_stays_out_of_the_guard():
    @gb.kernel
    def ordinary(x: Ints, labels: gb.Array[gb.u8], table: Ints, shift: int) -> None:
        for i in range(len(x)):
            x[i] += shift  # Data may be anywhere in its type.
            x[i] = table[labels[i]] + x[i - shift]  # The table may be short, the index negative.
            if x[i] > 0:
                table[i + 1] = 0  # Data may keep it from the last element.

    _, guarded, allows = versions(simplified(ordinary, checked=True))
    assert allows([0, 100, 0, 100, 0, 4, 7])
    assert not allows([0, 100, 0, 99, 0, 4, 7])
    assert not any("`labels`" in check.message for check in checks(guarded))


def test_a_truncating_quotient_of_a_position_asks_nothing_of_the_rows_length():
    a, columns = ir.array_parameter("a", ir.I32), ir.value_parameter("columns", ir.I32)
    b = ir.Builder(ir.Location("Rows.cs"))
    row = b.apply("quot", b.global_idx("x"), 32)
    with b.count(columns.slots[0]) as k:
        index = b.apply("add", b.apply("mul", row, columns.slots[0]), k)
        b.check(b.apply("lt", b.convert(index, ir.U32), b.convert(a.slots[1], ir.U32)), "outside")
    _, guarded, allows = versions(ir.Kernel("k", (a, columns), b.finish(), b.location))
    assert not checks(guarded)
    assert [allows([0, n, 100], (2, 1, 1), (64, 1, 1)) for n in (400, 399)] == [True, False]


def test_a_stride_that_doubles_is_not_taken_to_reach_its_limit():
    @gb.kernel
    def tree(out: Ints) -> None:
        parts, t, stride = gb.shared(gb.i32, 256), gb.thread_idx.x, 1
        while stride < gb.block_dim.x:
            if t % (2 * stride) == 0:
                parts[t] = parts[t + stride]
            stride *= 2
        out[t] = 0

    _, _, allows = versions(simplified(tree, checked=True))
    assert [allows([0, length], block=(256, 1, 1)) for length in (256, 255)] == [True, False]


def test_a_launch_that_fails_the_guard_runs_the_checked_version(cpu):
    @gb.kernel
    def shifted(x: Ints, y: Ints, n: int, offset: int) -> None:
        i = gb.global_idx.x
        if i < n:
            y[i] = x[i + offset]

    @gb.kernel
    def looped(x: Ints, y: Ints, n: int, offset: int) -> None:
        for i in gb.forall(n):
            y[i] = x[i + offset]

    x = np.arange(8, dtype=np.int32)
    for launcher in (lambda: shifted[1, 8], lambda: looped):
        for n, offset in [(8, 0), (5, 3), (5, 3), (8, -2), (8, -2), (4, 1)] * 2:
            launcher()(x, y := np.zeros(n, np.int32), n, offset)  # Later ones take the fast path.
            np.testing.assert_array_equal(y, x[np.arange(n) + offset])
        with pytest.raises(gb.KernelError, match="index 8 is out of bounds for `x`"):
            launcher()(x, np.zeros(6, np.int32), 6, 3)


def test_a_parallel_loop_of_constant_extents_gets_a_guard():
    def fill(y: gb.Array2D[gb.i32]) -> None:
        for i, j in gb.forall(64, 48):
            y[i, j] = 1

    general, guarded, allows = versions(simplify(translated(fill, checked=True)[0]))
    assert checks(general) and not checks(guarded)
    assert allows([0, 64, 48]) and not allows([0, 63, 48]) and not allows([0, 64, 47])
