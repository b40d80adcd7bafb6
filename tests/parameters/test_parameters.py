"""Optional arrays, `Literal` constants, tuples and bundles of arrays, and their defaults."""

import dataclasses
import enum
from typing import Generic, Literal, NamedTuple, TypeVar

import numpy as np
import pytest
import scipy.sparse

import gpubuild as gb

T = TypeVar("T", gb.f32, gb.f64)
Floats, Ints = gb.Array[gb.f32], gb.Array[int]


@gb.kernel
def affine(x: Floats, w: Floats | None = None, bias: gb.f32 | None = None, *, gain: gb.f32 = 2):
    i = gb.global_idx.x
    if i < len(x):
        x[i] *= gain if w is None else gain * w[i]
        if bias is not None:
            x[i] += bias


@gb.kernel
def box(x: Floats, y: Floats, taps: Literal[3, 5], edge: Literal["wrap", "clamp"] = "wrap"):
    for i in gb.forall(len(x)):
        window = gb.local(gb.f32, taps)
        for k in range(taps):
            j = i + k - taps // 2
            window[k] = x[j % len(x) if edge == "wrap" else min(max(j, 0), len(x) - 1)]
        y[i] = window.sum()


class Csr(NamedTuple, Generic[T]):
    data: gb.Array[T]
    indices: Ints
    indptr: Ints
    shape: tuple[int, int]

    def row(self, i):
        return range(self.indptr[i], self.indptr[i + 1])


def row_times(m: Csr[T], x: gb.Array[T] | None, i: int):
    total = 0.0
    for k in m.row(i):
        total += m.data[k] * (1 if x is None else x[m.indices[k]])
    return total


@gb.kernel(shapes="(z),(z),(r),(n)->(m)")
def multiply(a: Csr[T], x: gb.Array[T], y: gb.Array[T]):
    for i in gb.forall(a.shape[0]):
        y[i] = row_times(a, x, i)


class Order(enum.Enum):
    UP = "up"
    DOWN = "down"


@dataclasses.dataclass(frozen=True)
class Fields:
    pair: tuple[Floats, Floats]
    order: Literal[Order.UP, Order.DOWN] = Order.UP
    mask: gb.Array[bool] | None = None

    @property
    def length(self):
        return len(self.pair[0])


@gb.kernel
def step(fields: Fields, line: tuple[gb.f32, int] = (0.5, 1)):
    source, target = fields.pair if fields.order is Order.UP else fields.pair[::-1]
    for i in gb.forall(fields.length):
        if fields.mask is None or fields.mask[i]:
            target[i] = line[0] * source[i] + line[1]


def test_an_optional_argument_may_be_none_or_left_out(anyhow):
    w = np.arange(3, dtype=np.float32)
    for given, named, expected in [
        ((), {}, [2, 2, 2]),
        ((w,), {}, [0, 2, 4]),
        ((None, 1), {}, [3, 3, 3]),
        ((), {"bias": 0.5, "w": w, "gain": 1}, [0.5, 1.5, 2.5]),
    ]:
        affine.over(3)(x := np.ones(3, np.float32), *given, **named)
        assert x.tolist() == expected


def test_a_type_variable_may_list_whole_arrays(anyhow):
    Either = TypeVar("Either", Floats, gb.Array2D[gb.f32])

    @gb.kernel
    def rank(x: Either):
        x.ravel()[0] = x.ndim

    for x in (np.zeros(1, np.float32), np.zeros((1, 1), np.float32)):
        rank(x)
        assert x.item() == x.ndim


def test_a_helpers_type_variable_is_that_of_its_bundle(anyhow):
    def third(m: Csr[T], x: gb.Array[T] | None):
        rounded: T = gb.f64(m.data[0]) / 3
        return rounded

    @gb.kernel
    def thirds(m: Csr[gb.f32], y: gb.Array[gb.f64]):
        y[0] = third(m, None)

    keys = np.zeros(1, np.int32)
    thirds(Csr(np.ones(1, np.float32), keys, keys, (1, 1)), y := np.zeros(1))
    assert y[0] == np.float32(1 / 3)


def test_a_union_takes_an_array_or_a_number(anyhow):
    @gb.kernel
    def scale(x: Floats, by: Floats | gb.f32):
        x[1] *= by[1] if isinstance(by, np.ndarray) else by

    scale(x := np.array([1, 2], np.float32), 3)
    scale(x, x)
    assert x.tolist() == [1, 36]


@pytest.mark.parametrize(("taps", "edge"), [(3, "clamp"), (np.int64(5), "wrap")])
def test_a_literal_is_a_constant_in_the_kernel(anyhow, taps, edge):
    x, y = np.arange(6, dtype=np.float32) ** 2, np.zeros(6, np.float32)
    box(x, y, taps, edge)
    padded = np.pad(x, taps // 2, "wrap" if edge == "wrap" else "edge")
    assert (y == np.convolve(padded, np.ones(taps), "valid")).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sparse_matrix_is_one_parameter(anyhow, dtype):
    m = scipy.sparse.csr_array(np.triu(np.arange(20).reshape(4, 5) % 3).astype(dtype))
    x, parts = np.arange(5, dtype=dtype), (m.data, m.indices, m.indptr)
    on_device = Csr(*map(anyhow.to_device, parts), m.shape)
    for a in (Csr(*parts, m.shape), (*parts, [4, 5]), on_device, on_device._asdict()):
        assert (multiply(a, x, np.zeros(4, dtype)) == m @ x).all()


def test_a_dataclass_holds_tuples_constants_and_optional_arrays(anyhow):
    a, b = np.array([2, 4, 6], np.float32), np.zeros(3, np.float32)
    step(Fields((a, b)))
    assert b.tolist() == [2, 3, 4]
    step(Fields((a, b), Order.DOWN, np.array([True, False, True])), (10, -1))
    assert a.tolist() == [19, 4, 39]


@pytest.mark.long
@pytest.mark.parametrize("name", ["opencl", "wgpu"])
def test_other_backends(name, monkeypatch):
    monkeypatch.setenv("GPUBUILD_DEVICE", name)
    affine.over(3)(x := np.ones(3, np.float32), None, 1)
    step(Fields((x, y := np.zeros(3, np.float32))))
    assert y.tolist() == [2.5] * 3


def test_each_kind_of_launch_gets_its_own_fast_path(device, warm):
    x, y = device.to_device(np.arange(6, dtype=np.float32)), device.zeros(6, np.float32)
    for _ in range(2):
        for launch, first in [
            (lambda: box(x, y, 3), 6),
            (lambda: box(x, y, 5), 12),
            (lambda: box(x, y, taps=3, edge="clamp"), 1),
            (lambda: step(Fields((x, y))), 1),
            (lambda: step(Fields((y, x), Order.DOWN), line=[2, 7]), 7),
            (lambda: (y.fill(1), affine[1, 6](y, bias=3.0)), 5),
            (lambda: (y.fill(1), affine[1, 6](y, x)), 0),
        ]:
            warm(launch)
            assert y.to_numpy()[0] == first


@pytest.mark.parametrize("anyhow", ["cpu", "python"], indirect=True)
def test_wrong_arguments_are_named(anyhow, warm):
    x, k = np.zeros(3, np.float32), np.zeros(3, np.int32)
    warm(lambda: box(x, x.copy(), 3))
    warm(lambda: step(Fields((x, x))))

    class Coo(NamedTuple):
        data: Floats
        rows: Ints
        columns: Ints
        shape: tuple[int, int]

    for launch, message in [
        (lambda: box(x, x, 4), "'taps': expected 3 or 5, got 4"),
        (lambda: box(x, x, 3.0), "'taps': expected 3 or 5, got 3.0"),
        (lambda: box(x, x, 5, "mirror"), "'edge': expected 'wrap' or 'clamp', got 'mirror'"),
        (lambda: box(x, k, 5), "'y': expected an array of float32, got int32"),
        (lambda: box(x, x), "takes 4 arguments, and lacks 'taps'"),
        (lambda: affine[1, 3](x, [1, 2, 3]), "'w': expected an array, got list"),
        (lambda: affine[1, 3](x, None, "1"), "'bias': expected f32, got str"),
        (lambda: affine[1, 3](None), "'x': expected an array, got NoneType"),
        (lambda: step(Fields((x, x, x))), "'fields': expected a tuple of 2 items, got tuple of 3"),
        (lambda: step(Fields((x, k))), r"'fields.pair\[1\]': expected an array of float32"),
        (lambda: step(Fields((x, x)), (1, 0.5)), r"'line\[1\]': expected i32, got float"),
        (lambda: multiply(Coo(x, k, k, (2, 3)), x), "'a': expected the fields"),
        (lambda: multiply(scipy.sparse.csc_array(x[None]), x), "got csc_array"),
        (lambda: multiply(Csr(x, k[:2], k, (2, 3)), x), "'a.data', but 2 in argument 'a.indices'"),
    ]:
        with pytest.raises(gb.ArgumentError, match=message):
            launch()


class Tree(NamedTuple):
    keys: Ints
    left: "Tree | None"


def unsized(sizes: tuple[int, ...]): ...
def real(gain: Literal[0.5]): ...
def unlisted(taps: Literal[3, 5] = 4): ...
def required(x: Floats = None): ...
def short(sizes: tuple[int, int] = (1,)): ...
def endless(tree: Tree): ...
def many(flags: tuple[*[Literal[True, False]] * 9]): ...


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (unsized, "`sizes` does not say how long the tuple is"),
        (real, "lists 0.5, and can list integers, bools and strings"),
        (unlisted, "the default of `taps` does not fit its annotation"),
        (required, r"Add `\| None`"),
        (short, "the default of `sizes` does not fit"),
        (endless, "the type of `tree` holds itself"),
        (many, "512 overloads, and at most 256"),
    ],
)
def test_bad_annotations_are_refused(anyhow, function, message):
    with pytest.raises(gb.CompileError, match=message):
        gb.kernel(function)(None)


def test_an_error_says_which_overload_it_is_in(cpu):
    @gb.kernel
    def careless(x: Floats, w: Floats | None):
        x[0] = w[0]

    with pytest.raises(gb.CompileError, match=r"None cannot be indexed \(with w = None\)"):
        careless(x := np.zeros(1, np.float32), x)
