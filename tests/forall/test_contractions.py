"""Matrix products. On the CPU the tensor cores' operations and the copies are emulated."""

from dataclasses import replace

import numpy as np
import pytest

import gpubuild as gb
from forall.building import translated, whole
from forall.products import STRATEGIES, TARGET, built_with, case, product
from gpubuild import _forall, ir
from gpubuild.transforms import simplify
from gpubuild.transforms.check_elimination import hoist_checks, remove_checks

Halves, Floats, Doubles = (gb.Array2D[scalar] for scalar in (gb.f16, gb.f32, gb.f64))
SHAPES = [(1, 136, 264, 328, 8), (2, 67, 35, 77, 3), (1, 600, 8, 8, 0)]
"""Batches, rows, columns, terms and unused terms: aligned, odd, and more tiles than one group."""
LARGE_SHAPES = [(1, 2048, 2304, 1024, 0), (3, 1001, 777, 515, 1)]


def each_tile():
    """Between them, "nn" and "tt" give each factor both layouts."""
    for name, (kind, tiles, dtypes) in STRATEGIES.items():
        for k, (tile, transposes) in enumerate(zip(tiles, ("nn", "tt"), strict=True)):
            marks = [pytest.mark.long] * ((name, k) != ("wgmma", 1))
            yield pytest.param(kind, tile, dtypes[-k], transposes, id=f"{name}-{k}", marks=marks)


@pytest.mark.parametrize(("kind", "tile", "dtype", "transposes"), list(each_tile()))
def test_each_strategy_and_tile(device, kind, tile, dtype, transposes):
    kernel = built_with(kind, tile, product(dtype, transposes))
    if device.kind == "cuda" and not supports(device, kind):
        pytest.skip("needs an NVIDIA GPU that has the instruction")
    for shape in SHAPES + LARGE_SHAPES * device.description.startswith("NVIDIA"):
        arguments, expected = case(dtype, transposes, *shape)
        kernel(*arguments)
        np.testing.assert_array_equal(arguments[3], expected, str(shape))


def supports(device, kind):
    capability = device._processor._capability
    least = {"Wgmma": 90, "Mma16x8": 90}.get(kind.__name__, 80)
    return capability == least if kind.__name__ == "Wgmma" else capability >= least


@pytest.fixture
def small(device):
    """Builds a function with the small tiles of one strategy."""

    def build(name, function, **options):
        kind, tiles, _ = STRATEGIES[name]
        if device.kind == "cuda" and not supports(device, kind):
            pytest.skip("needs an NVIDIA GPU that has the instruction")
        return built_with(kind, tiles[-1], function, **options)

    return build


def subtract_transposed(a: Doubles, b: Doubles, c: Doubles) -> None:
    for i, j in gb.forall(len(a), b.shape[1]):
        for k in gb.forall(range(3, len(b))):
            c[j, i] -= a[i, k] * b[k, j]


@pytest.mark.long
def test_an_update_in_place_with_64_bit_indices(small):
    a, b, c = whole((70, 41), float), whole((41, 90), float, seed=1), whole((90, 70), float)
    expected = c - (a[:, 3:] @ b[3:]).T
    small("f64-16x8", subtract_transposed, index=gb.i64)(a, b, c)
    np.testing.assert_array_equal(c, expected)


def scores(q: gb.Array4D[gb.f16], keys: gb.Array4D[gb.f16], s: gb.Array4D[gb.f16]) -> None:
    for n, head, i, j in gb.forall(s.shape):
        total = 0.0
        for k in gb.forall(q.shape[3]):
            total += q[n, head, i, k] * keys[n, head // 2, j, k]
        s[n, head, i, j] = total / 8 if j <= i else -np.inf


@pytest.mark.long
def test_two_batch_indices_and_a_mask(small):
    q, keys = whole((2, 4, 70, 24), np.float16), whole((2, 2, 70, 24), np.float16, seed=1)
    s = np.zeros((2, 4, 70, 70), np.float16)
    small("mma", scores)(q, keys, s)
    expected = q.astype(float) @ keys.repeat(2, 1).swapaxes(2, 3) / 8
    np.testing.assert_array_equal(s, np.where(np.tri(70), expected, -np.inf))


def covariance(x: Floats, mean: gb.Array[gb.f32], c: Floats, first: int) -> None:
    for i, j in gb.forall(c.shape):
        total = 0.0
        for k in gb.forall(range(first, len(x))):
            total += (x[k, i] - mean[i]) * (x[k, j] - mean[j])
        c[i, j] = total


@pytest.mark.long
def test_factors_may_be_computed(small):
    x, mean, c = whole((50, 70)), whole(70, seed=1), np.zeros((70, 70), np.float32)
    small("registers", covariance)(x, mean, c, 7)
    np.testing.assert_array_equal(c, (x - mean)[7:].T @ (x - mean)[7:])


def digit_sums(a: Floats, b: Floats, c: gb.Array3D[gb.i32]) -> None:
    for i, j in gb.forall(len(a), len(b)):
        left, digits = int(abs(sum(a[i, k] * b[j, k] for k in gb.forall(40)))), 0
        for place in range(2):
            c[i, j, place] = left + place
        while left:
            left, digits = left // 10, digits + left % 10
        c[i, j, 2] = digits


@pytest.mark.long
def test_a_constant_length_and_loops_in_the_epilogue(small):
    a, b, c = whole((70, 40)), whole((33, 40), seed=1), np.zeros((70, 33, 3), np.int32)
    small("registers", digit_sums)(a, b, c)
    size = abs(a @ b.T).astype(int)
    digits = sum(size // 10**place % 10 for place in range(5))
    np.testing.assert_array_equal(c, np.stack([size, size + 1, digits], 2))


def count_above(a: Halves, b: Halves, limits: gb.Array[gb.f32]) -> tuple[int, float]:
    count, top = 0, -1e9
    for i, j in gb.forall(len(a), len(b)):
        total = 0.0
        for k in gb.forall(a.shape[1]):
            total += a[i, k] * b[j, k]
        count += total > limits[int(abs(total))]
        top = np.fmax(top, total)
    return count, top


@pytest.mark.long
def test_the_epilogue_may_reduce_and_keeps_its_checks(small):
    a, b = whole((130, 40), np.float16), whole((70, 40), np.float16, seed=1)
    c, limits = a.astype(float) @ b.T, whole(4000)
    kernel = small("wgmma", count_above)
    assert kernel(a, b, limits) == ((c > limits[abs(c).astype(int)]).sum(), c.max())
    with pytest.raises(gb.KernelError, match="out of"):
        kernel(a, b, limits[:100])


def gated(x: Halves, w: Halves, v: Halves, y: Floats) -> None:
    for i, j in gb.forall(y.shape):
        gate, up = 0.0, 1.0
        for k in gb.forall(x.shape[1]):
            gate += x[i, k] * w[j, k]
            up -= x[i, k] * v[k, j]
        y[i, j] = max(gate, 0.0) * up + sum(w[j, k] * x[i, k] for k in gb.forall(len(v) - 9))


@pytest.mark.long
def test_a_body_may_have_several_sums(small):
    x, w, v = (whole(s, np.float16, seed=k) for k, s in enumerate(((70, 40), (33, 40), (40, 33))))
    small("mma", gated)(x, w, v, y := np.zeros((70, 33), np.float32))
    x, w = x.astype(float), w.T
    np.testing.assert_array_equal(y, np.maximum(x @ w, 0) * (1 - x @ v) + x[:, :31] @ w[:31])


def causal(a: Floats, b: Floats, c: Floats) -> None:
    for i, j in gb.forall(c.shape):
        if j > i or j >= len(b):
            continue
        c[i, j] = sum(a[i, k] * b[j, k] for k in gb.forall(a.shape[1]))


@pytest.mark.long
def test_a_sum_under_a_condition_loads_only_what_exists(small):
    a, b, c = whole((70, 20)), whole((90, 20), seed=1), np.full((70, 90), 0.5, np.float32)
    small("registers", causal)(a, b, c)
    np.testing.assert_array_equal(c, np.where(np.tri(70, 90), a @ b.T, 0.5))
    small("registers", causal)(a, b[:70], c := c * 0)
    assert not c.any()  # The one strategy of this build has refused.


def gradient(x: Halves, dy: Halves, dw: Floats) -> float:
    top = 0.0
    for i, j in gb.forall(dw.shape):
        total = dw[i, j]
        for k in gb.forall(len(x)):
            total += x[k, i] * dy[k, j]
        dw[i, j], top = total, max(top, total)
    return top


@pytest.mark.long
def test_a_long_sum_is_split(small):
    for n, rows in ((1100, 40), (1537, 33)):
        x, dy = whole((n, rows), np.float16), whole((n, 40), np.float16, seed=1)
        expected = (dw := whole((rows, 40))) + x.T.astype(float) @ dy
        assert small("wgmma", gradient, splits=True)(x, dy, dw) == expected.max()
        np.testing.assert_array_equal(dw, expected)


def in_order(a: Floats, b: Floats, c: Floats) -> None:
    for i, j in gb.forall(c.shape):
        total = 0.0
        for k in range(len(b)):
            total += a[i, k] * b[k, j]
        c[i, j] = total


@pytest.mark.long
def test_an_ordinary_loop_of_f32_keeps_its_order_wherever_the_arrays_lie(small):
    random = np.random.default_rng(0)
    a = random.normal(size=(40, 100)).astype(np.float32)
    b = 2.0 ** random.integers(-9, 9, (100, 48))  # Each product is exact, fused or not.
    expected = np.cumsum(a[:, :, None] * b, 1, np.float32)[:, -1]
    for shift in range(4):
        (moved := np.zeros(b.size + 3, np.float32)[shift:][: b.size].reshape(b.shape))[:] = b
        small("registers", in_order)(a, moved, c := np.zeros((40, 48), np.float32))
        np.testing.assert_array_equal(c, expected)


def ordered_halves(a: Halves, b: Halves, c: Floats) -> None:
    for i, j in gb.forall(c.shape):
        total = 0.0
        for k in range(len(b)):
            total += a[i, k] * b[k, j]
        c[i, j] = total


def ordered_from_a_value(a: Floats, b: Floats, c: Floats) -> None:
    for i, j in gb.forall(c.shape):
        for k in range(len(b)):
            c[i, j] += a[i, k] * b[k, j]


def rounds_each_step(a: Halves, b: Halves, c: Halves) -> None:
    for i, j in gb.forall(c.shape):
        for k in gb.forall(len(b)):
            c[i, j] += a[i, k] * b[k, j]


def protected_loads(a: Floats, b: Floats, c: Floats) -> None:
    for i, j in gb.forall(c.shape):
        if i > 0:
            c[i, j] = sum(a[i - 1, k] * b[k, j] for k in gb.forall(len(b)))


def triangular(a: Floats, b: Floats, c: Floats) -> None:
    for i, j in gb.forall(c.shape):
        c[i, j] = sum(a[i, k] * b[k, j] for k in gb.forall(i))


def operations(function, **changes):
    kernel = remove_checks(simplify(replace(translated(function, checked=True)[0], **changes)))
    stages = _forall.lower((hoist_checks(kernel) or [kernel])[0], TARGET).stages
    applied = (s for stage in stages for s in ir.walk(stage.body) if isinstance(s, ir.Apply))
    return {statement.operation for statement in applied} & ir.OPTIONAL_OPERATIONS


@pytest.mark.long
def test_only_loops_whose_meaning_allows_it_are_contractions():
    assert {"mma_f64_8x8", "mma_f64_16x8"} <= operations(subtract_transposed)
    assert not operations(subtract_transposed, exact=True)
    assert operations(in_order) == {"copy_async", "commit_copies", "await_copies"}
    for other in (
        ordered_halves,
        ordered_from_a_value,
        rounds_each_step,
        protected_loads,
        triangular,
    ):
        assert not operations(other), other
