"""`shapes=`: extents are checked, outputs are made, and leading axes fold."""

import pickle
from typing import Literal, TypeVar

import numpy as np
import pytest

import gpubuild as gb

T = TypeVar("T", gb.f32, gb.f64)
Floats, Matrix = gb.Array[gb.f32], gb.Array2D[gb.f32]


@gb.kernel(shapes="(...,n),(n)->(...,n)")
def rms_norm(x: gb.Array2D[T], w: gb.Array[T], y: gb.Array2D[T], eps: gb.f32 = 1e-6) -> None:
    for i in gb.forall(len(x)):
        y[i] = x[i] * gb.rsqrt((x[i] ** 2).mean() + eps) * w


def normalised(x, w, eps=1e-6):
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + eps) * w


@gb.kernel(shapes="(n), (n) -> (bins), ()")
def histogram(
    keys: gb.Array[int], weights: Floats | None, counts: Floats, last: gb.Array[int], bins: int
) -> gb.f32:
    total = gb.f32(0)
    for i in gb.forall(len(keys)):
        weight = 1.0 if weights is None else weights[i]
        counts[keys[i] % bins] += weight
        total += weight
    last[0] = keys[-1]
    return total


@gb.kernel(shapes="(n,3),(3)->(n,3)")
def cross(p: Matrix, axis: Floats, out: Matrix) -> None:
    i = gb.global_idx.x
    if i < len(p):
        scaled = gb.local(gb.f32, p.shape[1])
        scaled[:] = 2 * p[i]
        out[i] = np.cross(scaled, axis)


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(len(shape)).normal(size=shape).astype(dtype)


def close(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, rtol=2e-5, atol=1e-6)


@pytest.mark.parametrize("shape", [(5,), (3, 5), (2, 3, 2, 5), (2, 0, 5)], ids=str)
def test_leading_axes_fold_and_the_output_is_made(anyhow, shape):
    x, w = numbers(*shape), numbers(5)
    close(rms_norm(x, w), normalised(x, w))
    close(rms_norm(w=w.astype("f8"), x=x.astype("f8"), eps=0.5), normalised(x.astype("f8"), w, 0.5))
    made = rms_norm(anyhow.to_device(x), w, None)
    assert made.device is anyhow
    close(made.to_numpy(), normalised(x, w))


@pytest.mark.filterwarnings("error")
def test_an_output_that_is_given_is_used_and_returned(anyhow):
    x, w = numbers(4, 3, 5).transpose(1, 0, 2), numbers(5)
    y = np.zeros((4, 3, 5), np.float32).transpose(1, 0, 2)
    assert rms_norm(x, w, y) is y
    close(y, normalised(x, w))
    expected = normalised(x := x.copy(), w)
    close(rms_norm(x, w, y=x), expected)


def test_outputs_start_as_zeros_and_come_before_the_result(anyhow):
    keys = np.array([1, 4, 1, 6], np.int32)
    for weights, total in ((None, 4), (np.full(4, 0.5, np.float32), 2)):
        counts, last, found = histogram(keys, weights, bins=5)
        assert counts.tolist() == [0, 0.75 * total, 0, 0, 0.25 * total]
        assert (last.shape, last, found) == ((), 6, total)
    assert histogram(keys, weights, counts, bins=5)[0].tolist() == [0, 3, 0, 0, 1]


def test_a_number_is_an_extent_that_is_known_at_build_time(anyhow):
    p, axis = numbers(7, 3), numbers(3)
    close(cross.over(7)(p, axis), np.cross(2 * p, axis))
    assert not cross[1, 2](p, axis)[2:].any()


@pytest.mark.long
@pytest.mark.parametrize("name", ["opencl", "wgpu"])
def test_other_backends(name, monkeypatch):
    monkeypatch.setenv("GPUBUILD_DEVICE", name)
    keys = gb.device(name).to_device(np.array([1, 4, 1, 6], np.int32))
    counts, last, total = histogram(keys, None, bins=5)
    assert (counts.to_numpy().tolist(), last.to_numpy(), total) == ([0, 3, 0, 0, 1], 6, 4)
    close(cross.over(7)(p := numbers(7, 3), p[0]), np.cross(2 * p, p[0]))


@pytest.mark.parametrize("anyhow", ["cpu", "python"], indirect=True)
def test_wrong_shapes_are_refused_on_either_path(anyhow, warm):
    x, w, keys = numbers(2, 3, 5), numbers(5), np.arange(4, dtype=np.int32)
    for right, wrong, message in [
        (
            lambda: rms_norm(x, w),
            lambda: rms_norm(x, w[:4]),
            r"`n` is 5 in argument 'x', but 4 in argument 'w'.*\(\.\.\.,n\),\(n\)->",
        ),
        (
            lambda: rms_norm(x, w, x.copy()),
            lambda: rms_norm(x, w, x.reshape(3, 2, 5).copy()),
            r"`\.\.\.` is \(2, 3\) in argument 'x', but \(3, 2\) in argument 'y'",
        ),
        (None, lambda: rms_norm(x[0, 0, 0, ...], w), r"'x': expected an array of shape \(\.\.\.,n"),
        (None, lambda: rms_norm(x, w, 0.5), "give the arguments after it by name"),
        (
            lambda: cross[1, 2](numbers(2, 3), w[:3]),
            lambda: cross[1, 2](numbers(2, 4), w[:3]),
            r"'p' has the shape \(2, 4\), which is not \(n,3\)",
        ),
        (
            lambda: histogram(keys, None, w.copy(), bins=5),
            lambda: histogram(keys, None, w.copy(), bins=6),
            "`bins` is 6 in argument 'bins', but 5 in argument 'counts'",
        ),
        (
            lambda: histogram(keys, None, bins=5),
            lambda: histogram(keys, None, bins=-1),
            "'bins': it is an extent",
        ),
        (None, lambda: histogram(keys, None, bins=1.5), "'bins': expected i32, got float"),
    ]:
        if right:
            warm(right)
        with pytest.raises(gb.ArgumentError, match=message):
            wrong()


def test_the_fast_path_makes_outputs_of_each_launchs_own_shape(device, warm):
    w = device.to_device(numbers(5))
    first = warm(lambda: rms_norm(device.to_device(numbers(2, 3, 5)), w, eps=0.5))
    second = rms_norm(device.to_device(x := numbers(4, 1, 5)), w, eps=2.0)
    close(first.to_numpy(), normalised(numbers(2, 3, 5), numbers(5), 0.5))
    close(second.to_numpy(), normalised(x, numbers(5), 2))
    keys = device.to_device(np.array([1, 4, 1, 6], np.int32))
    counts, last, total = warm(lambda: histogram(keys, None, bins=5))
    assert (counts.to_numpy().tolist(), last.to_numpy(), total) == ([0, 3, 0, 0, 1], 6, 4)


def test_a_command_list_zeroes_its_outputs_at_each_run(device):
    @gb.kernel(shapes="(n)->(size)")
    def count(keys: gb.Array[int], counts: gb.Array[int], size: Literal[2, 3]) -> None:
        for i in gb.forall(len(keys)):
            counts[keys[i]] += 1

    keys = device.to_device(np.array([1, 0, 1], np.int32))
    with device.record() as steps:
        counts = count(keys, size=3)
    steps.run()
    steps.run()
    assert counts.to_numpy().tolist() == [1, 2, 0]


def test_what_the_arguments_do_not_decide_must_be_given(anyhow):
    @gb.kernel(shapes="(n)->(m)")
    def head(x: Floats, y: gb.Array[T] | None = None) -> None:
        for i in gb.forall(len(y)):
            y[i] = x[i]

    with pytest.raises(gb.ArgumentError, match=r"'y': it must be given, since no other .* dtype"):
        head(numbers(4))
    close(head(numbers(4), np.zeros(2)), numbers(4)[:2].astype("f8"))
    with pytest.raises(gb.ArgumentError, match=r"'y' must be given, since no other .* has `m`"):
        head.shapes.output_shapes("head", {"x": (4,)})


def test_shapes_and_dtypes_follow_without_memory_or_a_build(monkeypatch):
    monkeypatch.setenv("GPUBUILD_JIT", "0")
    kernel, asked = gb.kernel(shapes=rms_norm.notation)(rms_norm.definition), []
    shapes = {"x": ("b", "t", "d"), "w": ("e",)}
    found = kernel.shapes.output_shapes("", shapes, equal=lambda *pair: not asked.append(pair))
    assert (found, asked) == ((("b", "t", "d"),), [("d", "e")])
    assert kernel.output_dtypes({"x": np.dtype("f8")}) == (np.float64,)
    assert pickle.loads(pickle.dumps(rms_norm)) is rms_norm


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_pytorch_makes_the_outputs_of_its_tensors(place, request, warm):
    torch = pytest.importorskip("torch")
    request.getfixturevalue(place)
    x, w = (torch.from_numpy(each).to(place) for each in (numbers(2, 3, 5), numbers(5)))
    y = warm(lambda: rms_norm(x, w)) if place == "cuda" else rms_norm(x, w)
    assert (type(y), y.device) == (torch.Tensor, x.device)
    close(y.cpu().numpy(), normalised(numbers(2, 3, 5), numbers(5)))
    for _ in range(4):
        counts, last, _ = histogram(torch.tensor([1, 1], device=place).int(), None, bins=2)
        assert (counts.tolist(), last.tolist(), last.dtype) == ([0, 2], 1, torch.int32)


def test_cupy_makes_the_outputs_of_its_arrays(cuda, warm):
    cupy = pytest.importorskip("cupy")
    x, w = cupy.asarray(numbers(2, 3, 5)), cupy.asarray(numbers(5))
    close(warm(lambda: rms_norm(x, w)).get(), normalised(x.get(), w.get()))
    keys = cupy.ones(2, np.int32)
    assert warm(lambda: histogram(keys, None, bins=2))[0].tolist() == [0, 2]


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_jax_is_handed_the_outputs_of_its_arrays(place, request):
    jax = pytest.importorskip("jax")
    request.getfixturevalue(place)
    x, w = (jax.device_put(a, jax.devices(place)[0]) for a in (numbers(2, 3, 5), numbers(5)))
    for _ in range(4):
        y = rms_norm(x, w)
        assert isinstance(y, jax.Array)
        assert y.device == x.device
        close(np.asarray(y), normalised(numbers(2, 3, 5), numbers(5)))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ("n->n", "is not groups in brackets"),
        ("(n)->(n)->(n)", "is not groups in brackets"),
        ("(n,...)", "can only start a group"),
        ("(n+1)", r"not 'n\+1'"),
        (3, "it is a string"),
    ],
)
def test_bad_notation_is_refused_at_once(shapes, message):
    with pytest.raises(gb.ArgumentError, match=message):
        gb.kernel(shapes=shapes)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ("(m,n)->(m,n)", "it has 2 groups, and needs one for each array: `x`, `w`, `y`"),
        ("(...,m,n),(n)->(m,n)", r"`x` has the rank 2, and \(\.\.\.,m,n\) is for 3"),
    ],
)
def test_groups_must_fit_the_parameters(anyhow, shapes, message):
    with pytest.raises(gb.CompileError, match=message):
        gb.kernel(shapes=shapes)(rms_norm.definition)(numbers(2, 2), numbers(2))
