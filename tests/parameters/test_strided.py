"""`strided=True`: any view is used in place, and gives what the same loops give in NumPy."""

from typing import NamedTuple

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import _forall, ir
from gpubuild.plugin import Target
from gpubuild_runtime._format.datatypes import Scalar
from gpubuild_runtime._format.layouts import layout_of
from gpubuild_runtime._launch import placement
from python_frontend.translating import translate

Ints, Matrix, Reals = gb.Array[int], gb.Array2D[int], gb.Array2D[gb.f32]
_TENSOR_CORES = Target(max_block=1024, optional_operations=ir.OPTIONAL_OPERATIONS)
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def packings(monkeypatch):
    """The shapes of the arrays that launches pack. A test that expects some clears it."""
    shapes, packed = [], placement.packed
    monkeypatch.setattr(placement, "packed", lambda a, s: shapes.append(a.shape) or packed(a, s))
    yield shapes
    assert not shapes


@gb.kernel(strided=True)
def mixed(a: Matrix, b: Matrix, weights: Ints) -> int:
    """Elements, rows, flat indices, an index from the data, and a reduction."""
    total = 0
    for i, j in gb.forall(a.shape):
        b[i, j] = a[i, j] + 10 * a[i][-1] + weights[a[i, j] % len(weights)]
        total += j * a.ravel()[i + j]
    return total


def mixed_in_numpy(a, b, weights):
    i, j = np.indices(a.shape)
    b[:] = a + 10 * a[:, -1:] + weights[a % len(weights)]
    return (j * a.ravel()[i + j]).sum()


@gb.kernel(strided=True)
def shift(x: Ints, y: Ints):
    for i in gb.forall(len(y)):
        y[i] = x[i] + 1


@gb.kernel(strided=True)
def add(x: gb.Array3D[gb.u8], y: gb.Array3D[gb.u8]):
    i, j, k = gb.global_idx.z, gb.global_idx.y, gb.global_idx.x
    if i < y.shape[0] and j < y.shape[1] and k < y.shape[2]:
        (x if k % 2 else y)[i, j, k] += x[i][j][k] + 1


@gb.kernel(strided=True, shapes="(...,n),(n)->(...)")
def project(x: Matrix, w: Ints, y: Ints):
    for i in gb.forall(len(x)):
        y[i] = (x[i] * w).sum()


def numbers(*shape, dtype=np.int32):
    return np.random.default_rng(shape).integers(0, 99, shape).astype(dtype)


def agrees(device, kernel, reference, bases, views):
    """Run on views of some arrays, and compare all of those with what NumPy does."""
    held = [device.to_device(base) for base in bases]
    assert kernel(*views(*held)) == reference(*views(*bases))
    for found, expected in zip(held, bases, strict=True):
        assert np.array_equal(found.to_numpy(), expected)


VIEWS = {
    "transposed": lambda a, b, c: (a[:7, :5].T, b[:5, :7], c),
    "stepped": lambda a, b, c: (a[::2, 1::3], b[1::2, :8:2], c[::2]),
    "backwards": lambda a, b, c: (a[::-1, ::-2], b[:, ::-2], c[::-3]),
    "interleaved": lambda a, b, c: (a[:, ::2], a[:, 1::2], c),
    "one column": lambda a, b, c: (a[:, 3:4], b[3:4].T[:10], c),
}


@pytest.mark.parametrize("views", VIEWS)
def test_views_are_used_in_place(anyhow, views):
    bases = numbers(10, 12), numbers(10, 12) + 1, numbers(9)
    agrees(anyhow, mixed, mixed_in_numpy, bases, VIEWS[views])


@pytest.mark.long
def test_every_backend_takes_views(every_device):
    for views in VIEWS.values():
        bases = numbers(10, 12), numbers(10, 12) + 1, numbers(9)
        agrees(every_device, mixed, mixed_in_numpy, bases, views)
    test_a_kernel_with_a_grid_picks_between_views(every_device)


def test_a_kernel_with_a_grid_picks_between_views(device):
    def reference(x, y):
        y[..., ::2] += x[..., ::2] + 1
        x[..., 1::2] += x[..., 1::2] + 1

    bases = numbers(6, 4, 3, dtype=np.uint8), numbers(3, 4, 12, dtype=np.uint8)
    agrees(device, add.over(6, 4, 3), reference, bases, lambda x, y: (x.T, y[::-1, :, ::-2]))


def test_a_broadcast_view_is_read_and_never_written(cpu):
    a, b, weights = np.broadcast_to(numbers(5), (4, 5)), numbers(4, 5), numbers(3)
    expected = mixed_in_numpy(a, wanted := b.copy(), weights.copy())
    assert mixed(a, b, weights) == expected
    assert np.array_equal(b, wanted)
    for _ in range(4):
        shift(b[:, 0], b[:, 1])
    with pytest.raises(gb.ArgumentError, match="its elements overlap one another"):
        shift(b[:, 0], np.lib.stride_tricks.as_strided(weights, (4,), (0,)))


def test_overlapping_views_give_the_answer_of_the_loop_in_order(device, warm):
    def check(views):
        agrees(device, shift, shift.definition, [numbers(600)], views)

    warm(lambda: check(lambda a: (a[::2], a[1::2])))
    check(lambda a: (a[::-2], a[::-2]))
    for views in (
        lambda a: (a[:-2:2], a[2::2]),
        lambda a: (a[::-1], a),
        lambda a: (a[:300], a[::2]),
        lambda a: (a[1::2], a[3::3]),
    ):
        with pytest.warns(RuntimeWarning, match="'x' and 'y' overlap"):
            warm(lambda: check(views))  # noqa: B023


def test_an_expression_is_not_assigned_from_a_view_that_overlaps_it(cpu):
    @gb.kernel(strided=True)
    def double(x: Ints, y: Ints):
        y[:] = 2 * x

    for views in (lambda a: (a[::2], a[1::2]), lambda a: (a[::-1], a[::-1])):
        agrees(cpu, double, double.definition, [numbers(8)], views)
    with pytest.raises(gb.KernelError, match="overlaps it"), pytest.warns(match="in order"):
        double((a := numbers(8))[::-1], a)


@pytest.mark.long
def test_arrays_that_the_host_swaps_keep_their_own_strides(device):
    @gb.kernel(strided=True)
    def relax(a: Matrix, b: Matrix, steps: int):
        for _ in range(steps):
            for i, j in gb.forall(len(a), range(1, a.shape[1])):
                b[i, j] = a[i, j - 1] + i
            a, b = b, a

    bases = numbers(6, 5), numbers(5, 12)
    agrees(device, relax, relax.definition, bases, lambda a, b: (a.T, b[:, ::-2], 3))


def test_leading_axes_fold_in_place_while_they_have_three_strides(cpu, packings, warm):
    x, w = numbers(2, 3, 4, 5, 6), numbers(12)[::-2]
    for view in (x[1, 1, 1, 1], x[:, :, :, 1], x[:, :, 1::2], x.transpose(2, 0, 1, 3, 4)):
        assert np.array_equal(project(view, w), view @ w)
        assert np.array_equal(warm(lambda: project(view, w)), view @ w)  # noqa: B023
    assert not packings
    view = x.transpose(3, 2, 1, 0, 4)
    assert np.array_equal(project(view, w), view @ w)
    assert packings.pop() == view.shape


def product(a: Reals, b: Reals):
    for i, j in gb.forall(len(a), len(a)):
        total = gb.f32(0)
        for k in range(a.shape[1]):
            total += a[i, k] * a[j, k]
        b[i, j] = total


def transpose(a: Reals, b: Reals):
    for i, j in gb.forall(a.shape):
        b[j, i] = a[i, j]


def stencil(a: Reals, b: Reals):
    for i, j in gb.forall(range(1, len(a) - 1), range(1, a.shape[1] - 1)):
        b[i, j] = a[i - 1 : i + 2, j - 1 : j + 2].sum()


def column_sums(a: Reals, b: Reals):
    for i, j in gb.forall(a.shape):
        b[0, j] += a[i, j]


def running_sums(a: Reals, b: Reals):
    total = gb.f32(0)
    for k in gb.forall(a.size):
        total += a.ravel()[k]
        b.ravel()[k] = total


def by_keys(a: Reals, b: Reals):
    for i, j in gb.forall(a.shape):
        b[1, int(a[i, j])] += 1


@pytest.mark.long
@pytest.mark.parametrize(
    "function", [product, transpose, stencil, column_sums, running_sums, by_keys]
)
def test_each_schedule_finds_the_elements_of_views(device, function):
    kernel = gb.kernel(strided=True, shapes="(n,n),(n,n)")(function)
    bases = numbers(192, 96, dtype=np.float32) % 8, np.zeros((97, 192), np.float32)
    found, expected = device.to_device(bases[1]), np.zeros((96, 96), np.float32)
    kernel(device.to_device(bases[0])[::-2].T, found[1:, ::2])
    if function is running_sums:  # NumPy's `ravel` would copy a view.
        expected[:] = bases[0][::-2].T.cumsum().reshape(96, 96)
    elif function is product:
        expected[:] = bases[0][::-2].T @ bases[0][::-2]
    else:
        function(bases[0][::-2].T, expected)
    bases[1][1:, ::2] = expected
    assert np.array_equal(found.to_numpy(), bases[1])


@pytest.mark.long
def test_only_a_product_of_contiguous_arrays_copies_asynchronously():
    kernel = gb.kernel(strided=True, shapes="(n,n),(n,n)")(product)
    needs = [
        {need for stage in _forall.lower(each, _TENSOR_CORES).stages for need in ir.needs(stage)}
        for each in translate(kernel).kernels
    ]
    assert [ir.Capability.ASYNC_COPIES in each for each in needs] == [True, False]


@pytest.mark.long
def test_wide_indices(device):
    wide = gb.kernel(strided=True, index=gb.i64)(mixed.definition)
    bases = [numbers(*shape, dtype=np.int64) for shape in ((10, 12), (12, 12), (9,))]
    agrees(device, wide, mixed_in_numpy, bases, VIEWS["transposed"])


def test_a_field_of_records_is_a_view_too(cpu, packings):
    even, odd = (np.zeros(3, [("k", np.int32), ("pad", f"S{size}")]) for size in (4, 1))
    shift(numbers(3), even["k"])
    shift(even["k"], odd["k"])  # Its stride is no whole number of elements.
    assert np.array_equal(odd["k"], numbers(3) + 2)
    assert packings.pop() == (3,)


def test_rows_of_a_view_are_records(cpu):
    class Pair(NamedTuple):
        a: int
        b: int

    @gb.kernel(strided=True, shapes="(...)->(...)")
    def difference(pairs: gb.Array[Pair], y: Ints):
        if (i := gb.global_idx.x) < len(y):
            y[i] = pairs[i].a - pairs[i].b

    view = numbers(3, 4, 2)[:, ::2]
    for _ in range(3):
        assert np.array_equal(difference.over(6)(view), view[..., 0] - view[..., 1])


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_other_libraries_views_take_the_fast_path(cuda, library, warm):
    module = pytest.importorskip(library)
    options = {"device": "cuda"} if library == "torch" else {}
    x, w = (module.asarray(each, **options) for each in (numbers(300, 7, 80), numbers(80)))
    warm(lambda: project(x[:, 1:3, :40], w[::2]))
    found = project(x[:, ::2, 40:], w[40:])
    assert found.tolist() == (numbers(300, 7, 80)[:, ::2, 40:] @ numbers(80)[40:]).tolist()


@pytest.mark.parametrize("extent", [1, 2, 3, 7, 641, 2**16, 2**30 + 1, 2**31 - 1])
def test_the_multiplier_divides_every_index(extent):
    *_, multiplier, count = layout_of((1, extent), (0, 0), 4, None, Scalar.I32).values
    assert multiplier < 2**32
    last = (2**31 - 1) // extent * extent
    for number in (0, extent - 1, extent, last - 1, last, 2**31 - 1):
        assert (2 * number * multiplier >> 32) >> count == number // extent
