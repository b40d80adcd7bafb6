"""The backend's IR-to-IR passes keep every result, bit for bit.

Their output is ordinary IR, so any device can run it beside the kernel that it came from.
"""

import numpy as np
import pytest

import gpubuild as gb
from benchmarks.suite import further, kernels, varied
from benchmarks.suite.cases import CASES
from benchmarks.suite.further_cases import FURTHER_CASES
from benchmarks.suite.varied_cases import VARIED_CASES
from gpubuild import ir
from gpubuild.testing import from_ir
from gpubuild_nvvm._optimise import multiversioning
from gpubuild_nvvm._optimise.cost_model import recipes
from gpubuild_nvvm._optimise.multiversioning import (
    Recipe,
    general_version,
    prepared,
    special_versions,
)
from nvvm.building import translate
from nvvm.programs import arguments, program
from nvvm.versions import suits

Ints = gb.Array[gb.i32]
SEEDS = range(12)
SHAPES = [((8, 4), (16, 4)), ((7, 3), (5, 9)), ((4, 2), (32, 1))]
RECIPES = [Recipe((2, 2)), Recipe((4, 1)), Recipe()]


def outputs(kernel, seed, grid, block, merged=(1, 1)):
    values = arguments(seed, int(np.prod(grid + block)))
    real = tuple(-(-blocks // k) for blocks, k in zip(grid, merged, strict=True))
    kernel[real, block](*values, *(grid if merged != (1, 1) else ()))
    return np.r_[values[2], values[3]]


def check_versions(seed):
    """Compare each version of a random kernel with it, and give what the versions did."""
    original = program(seed)
    kernel, reference = prepared(original), from_ir(original)
    recipe = RECIPES[seed % len(RECIPES)]
    version = [*special_versions(kernel, "k", [recipe]), general_version(kernel, "k")][0]
    ir.verify(version.entry.kernel)
    changed = from_ir(version.entry.kernel)
    for number, (grid, block) in enumerate(SHAPES * 2):
        if not suits(version, grid, block):
            continue
        np.testing.assert_array_equal(
            outputs(changed, seed + number, grid, block, version.merged),
            outputs(reference, seed + number, grid, block),
            f"seed {seed}, {version.description}, grid {grid}, block {block}",
        )
    return version.description


@pytest.mark.long
def test_generated_programs_keep_their_results(cpu, monkeypatch):
    monkeypatch.setattr(multiversioning, "_WHOLE_PER_LEFTOVER", 0)
    done = " ".join(check_versions(seed) for seed in SEEDS)
    for gain in ("blocks in one", "loads first", "totals in registers", "no absent lanes"):
        assert gain in done


@gb.kernel(checked=False)
def in_place(x: Ints, y: Ints, start: int, stop: int, step: int) -> None:
    k = start
    while k < stop:
        y[k & 1023] = y[k & 1023] * 3 + x[k & 1023]
        k += step


@gb.kernel(checked=False)
def strided(x: Ints, y: Ints, start: int, stop: int, step: int) -> None:
    k = start & 511
    while k <= stop & 511:
        y[k] = y[k] * 3 + x[k]
        k += step


@gb.kernel(checked=False)
def recurrence(x: Ints, y: Ints, start: int, stop: int, step: int) -> None:
    for k in range(start & 511, stop & 511):
        y[k + 2] = y[k] * 3 + x[k]
        y[1000 + (x[k] & 3)] += k


@gb.kernel(checked=False)
def total(x: Ints, y: Ints, start: int, stop: int, step: int) -> None:
    for k in range(stop, start, -step):
        y[start & 1023] += y[start & 1023] // 2 + x[k & 1023]


@pytest.mark.parametrize("kernel", [in_place, strided, recurrence, total], ids=lambda k: k.name)
def test_unrolled_loops_keep_their_order_and_their_ends(cpu, kernel):
    original = translate(kernel)
    version, *_ = special_versions(prepared(original), "k", [Recipe()])
    assert "loads first" in version.description
    changed, top = from_ir(version.entry.kernel), 2**31 - 1
    x, y = np.random.default_rng(0).integers(-9, 9, (2, 1024), np.int32)
    bounds = [(0, stop, 1) for stop in (-1, 0, 3, 4, 15, 16, 17, 37)]
    bounds += [(5, 500, 7), (0, 20480, 1024), (top - 99, top - 3, 3), (-top - 1, -top + 2, 1)]
    for start, stop, step in [*bounds, (0, top // 2, top // 7)]:
        found, wanted = y.copy(), y.copy()
        changed[1, 1](x, found, start, stop, step)
        kernel[1, 1](x, wanted, start, stop, step)
        np.testing.assert_array_equal(found, wanted, f"{start}, {stop}, {step}")


@pytest.mark.parametrize(
    ("kernel", "factors"),
    [
        (kernels.matmul_tiled, (2, 2)),
        (kernels.jacobi, (1, 4)),
        (further.transpose, (3, 2)),
        (further.scan, (3, 1)),
        (varied.layer_norm, (4, 1)),
        (varied.embedding, (4, 1)),
        (varied.life, (1, 4)),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_merged_blocks_need_not_divide_the_grid(cpu, kernel, factors):
    problem = (CASES | FURTHER_CASES | VARIED_CASES)[kernel.name.rpartition(".")[2]]("test")
    [version] = special_versions(prepared(translate(kernel)), "k", [Recipe(factors)])
    assert suits(version, (101, 101), problem.block)
    grid, given = problem.grid[:2], problem.fresh()
    assert any(blocks % k for blocks, k in zip(grid, factors, strict=True))
    real = tuple(-(-blocks // k) for blocks, k in zip(grid, factors, strict=True))
    from_ir(version.entry.kernel)[real, problem.block](*given, *grid)
    problem.check(given)


def test_a_tree_over_the_block_gets_a_version_for_the_usual_block(cpu):
    problem, kernel = VARIED_CASES["partial_dots"]("test"), prepared(translate(varied.partial_dots))
    [version] = (v for v in special_versions(kernel, "k", recipes(kernel)) if v.entry.kernel.block)
    assert [suits(version, (1,), (threads,)) for threads in (128, 256)] == [False, True]
    assert "block_dim" not in ir.format_kernel(version.entry.kernel)
    from_ir(version.entry.kernel)[problem.grid, problem.block](*(given := problem.fresh()))
    problem.check(given)


@gb.kernel
def row_sums(x: gb.Array2D[gb.f32], out: gb.Array[gb.f32], first: int) -> None:
    row = gb.block_idx.x
    if row < first or row >= x.shape[0]:
        return
    total = gb.block_sum(x[row, gb.thread_idx.x])
    if gb.thread_idx.x == 0:
        out[row] += total


@pytest.mark.parametrize("threads", [32, 160, 1024])
def test_merged_blocks_that_sum_may_return_early_as_wholes(cpu, threads):
    [version] = special_versions(prepared(translate(row_sums)), "k", [Recipe((4, 1))])
    x = np.random.default_rng(0).integers(-99, 99, (14, threads)).astype(np.float32)
    from_ir(version.entry.kernel)[5, threads](x, out := np.ones(19, np.float32), 5, 19, 1)
    np.testing.assert_array_equal(out, 1 + np.r_[np.zeros(5), x[5:].sum(1), np.zeros(5)])


@gb.kernel
def divides(x: Ints, y: Ints, a: int, b: int) -> None:
    i = gb.global_idx.x
    if i < len(x):
        y[i] = i // a % b + i // (a * b) * 7 + (i - 9) % len(x) * 11 + x[i] // (b >> 1) * 13


def test_divisions_without_signs_agree_with_python_for_any_divisor(cpu):
    [merged] = special_versions(prepared(translate(divides)), "k", [Recipe((4, 1))])
    assert "u32 = quot" in ir.format_kernel(merged.entry.kernel)
    changed, x = from_ir(merged.entry.kernel), np.arange(-60, 60, dtype=np.int32)
    i = np.arange(120, dtype=np.int32)
    for a, b in [(3, 7), (1, 2), (0, 5), (5, 0), (-3, 7), (3, -7), (-1, -1), (65536, 32768)]:
        changed[4, 8](x, y := np.zeros_like(x), a, b, 15, 1)
        with np.errstate(all="ignore"):
            area = np.int32(a) * np.int32(b)
            wanted = i // a % b + i // area * 7 + (i - 9) % 120 * 11 + x // (b >> 1) * 13
        np.testing.assert_array_equal(y, wanted, f"{a}, {b}")


@gb.kernel
def nest(x: Ints, y: Ints) -> None:
    t, total = gb.thread_idx.x, 0
    for i in range(-1, 3):
        if x[t + i + 1] == 3:
            break
        j = i
        while j <= 4:
            total = total * 3 + x[t + j + 1]
            j += 2
    y[t] = total


def test_short_loops_are_written_out_with_their_early_exits(cpu):
    flat = prepared(translate(nest))
    assert not any(isinstance(statement, ir.Loop) for statement in ir.walk(flat.body))
    x = np.random.default_rng(0).integers(0, 6, 80, np.int32)
    found, wanted = np.zeros((2, 64), np.int32)
    from_ir(flat)[1, 64](x, found)
    nest[1, 64](x, wanted)
    np.testing.assert_array_equal(found, wanted)
