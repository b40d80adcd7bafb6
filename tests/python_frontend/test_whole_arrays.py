"""Views and whole-array expressions, beside the same functions in NumPy."""

import re

import numba
import numpy as np
import pytest
import scipy.special as sp

import gpubuild as gb
from python_frontend.translating import load, translate

TABLE = np.array([0.5, 1, 2, 4.0])


def views(a, n, out):
    out[0, :5] = a[:, n]
    out[1, :3] = a[0, ::3]
    out[1, 3:7] = a[::-1, 1][1:]
    out[2, :6] = a[n - 1 : n + 1, n - 1 : n + 2].ravel()
    out[3, :5] = a.T[-1]
    out[4, :3] = a[4, 5:0:-n]
    out[4, 3:] = a.ravel()[3 : 3 + 5 * n : n]
    out[5, :5] = a[..., -n]
    out[6, :7] = a.reshape(7, -1)[:, 1]
    out[7, ::2] = len(a[:, 0]), a[:, 1:].shape[1], a.T.size, a[1:, None].ndim
    out[7, 1] = a[3, -99:-98:-1].sum() + a[3, 99:-99:-2].sum() + sum(a[:, 2])


def updates(a, n, out):
    out[:5, :7] = a
    out[0] = out[n]
    out[1, :] = 0
    out[:, 2] *= 3
    out[:, 3] = out[:, 4] + out[:, 3]
    column = out[:, 5]
    column[1] += 7
    column[n] = 9
    column -= 1
    out[3] += out[4] * 2
    out[5:, :7] = a[0] + a[:3, n, None]
    out[6].sort()
    out[:, 0].sort()
    np.cumsum(a[1], out=out[7, 1:])


def vectors(a, n, out):
    f, g = np.zeros(3), np.array([1.0, 2, 3])
    v = g * 2
    for j in range(len(a)):
        d = a[n, :3] - a[j, :3]
        f += np.dot(d, d) * d
        v = v + 0.5 * f
        v -= d
    x, y, z = a[n, 2:5]
    g[:] = g[::-1]
    m = np.ones((3, 3)) + g
    m[0, 1] = x
    alias = twice = g * 2
    alias += 1
    twice[n] -= y
    out[7, :3] = alias
    turned = (square := np.ones((2, 2)) * g[:2]).T
    square += 1
    (ordered := -g).sort()
    out[7, 3:5], out[7, 5:] = turned[0], ordered
    out[0, :3], out[0, 3:6], out[1, :3] = f, v, np.cross(v, (x, y, z))
    out[2, :3], out[2, 3:6], out[3, :3] = m @ g, g @ m, (m @ m.T)[:, 1]
    out[4, :4], out[5, :4] = np.where(n < TABLE, -TABLE, abs(a[0, :4])), np.cumsum(TABLE)
    out[6, :3] = np.sort(np.clip(v, -9, None))


def reductions(a, n, out):
    row, w = a[n], a[n - 1 : n + 2, n - 1 : n + 2]
    out[0] = a.sum(), w.min(), w.max(), w.mean(), w.argmax(), row.argmin(), a.std(), row.prod()
    out[1, :4] = np.median(w), np.median(a[:2]), np.count_nonzero(a > 0), np.linalg.norm(row)
    out[1, 4:] = (row > 0).any(), (row > 0).all(), row @ a[0], np.sum(np.exp(row / 9) ** 2)
    out[2, :7], out[3, :5], out[4, :5] = a.max(axis=0), a @ row, np.sum(a * a, -1)
    out[5, :7] = (a - a.mean(axis=1, keepdims=True))[n]
    out[6, :4] = *np.unravel_index(a.argmax(), a.shape), np.i0(row[0]), TABLE.searchsorted(n)
    out[6, 4:] = (
        np.searchsorted(TABLE, n, "right"),
        sp.erf(row[1] / 9),
        sp.gammaln(n + 0.5),
        sp.expit(-n * 1.0),
    )
    out[7, :7] = sp.erf(row / 9) + TABLE[row.astype(np.int32) % 4]


@pytest.mark.parametrize("function", [views, updates, vectors, reductions])
def test_they_agree_with_numpy(device, function):
    @gb.kernel
    def kernel(a: gb.Array2D[float], n: int, out: gb.Array2D[float]):
        function(a, n, out)

    a = np.random.default_rng(1).integers(-9, 10, (5, 7)).astype(float)
    found, wanted = np.zeros((2, 8, 8))
    kernel[1, 1](a, 2, found)
    function(a, 2, wanted)
    np.testing.assert_allclose(found, wanted, rtol=1e-13, atol=1e-13)


@gb.kernel
def rms_norm(x: gb.Array2D[gb.f32], w: gb.Array[gb.f32], y: gb.Array2D[gb.f32]) -> gb.f32:
    for i in gb.forall(len(x)):
        y[i] = x[i] * gb.rsqrt((x[i] ** 2).mean() + 1e-6) * w
    return y.sum()


@numba.njit
def pull(d):
    return d / np.dot(d, d)


@gb.kernel
def forces(p: gb.Array2D[float], f: gb.Array2D[float]):
    for i in numba.prange(len(p)):
        total = np.zeros(3)
        for j in range(len(p)):
            if j != i:
                total += pull(p[j] - p[i])
        f[i] = total


@gb.kernel
def numbered(a: gb.Array4D[int]):
    for i, j, k, m in gb.forall(a.shape):
        a[i, j, k, m] = 1000 * i + 100 * j + 10 * k + m


@pytest.mark.long
@pytest.mark.filterwarnings("error")
def test_in_parallel_loops(device):
    x, w = np.random.default_rng(2).random((2, 40, 300), np.float32)
    wanted = x / np.sqrt((x**2).mean(1, keepdims=True) + 1e-6) * w[0]
    y = np.zeros_like(x)
    assert rms_norm(x, w[0], y) == pytest.approx(wanted.sum(), 1e-4)
    np.testing.assert_allclose(y, wanted, 1e-5)
    p = np.random.default_rng(3).random((50, 3))
    forces(p, f := np.zeros_like(p))
    d = p[None] - p[:, None]
    np.testing.assert_allclose(f, (d / ((d * d).sum(2) + np.eye(50))[..., None]).sum(1), 1e-11)
    numbered(a := np.zeros((2, 3, 4, 5), np.int32))
    assert (a == np.tensordot([1000, 100, 10, 1], np.indices(a.shape), 1)).all()


def test_what_numpy_would_answer_otherwise_is_a_failure(device):
    @gb.kernel
    def attempt(case: int, x: gb.Array[int], y: gb.Array[int]):
        if case == 0:
            y[:] = x[::-1]
        elif case == 1:
            doubled = 2 * x
            y[0] = 5
            y[1] = doubled[0]
        elif case == 2:
            y[:] = x[1:] + 1
        elif case == 3:
            y[1:] = y[:-1]
        else:
            y[0], y[1] = x

    x = np.arange(4, dtype=np.int32)
    for case, message in enumerate(
        ["overlaps it", "may have been written", "lengths 4 and 3", "overlaps it", "4 items cannot"]
    ):
        with pytest.raises(gb.KernelError, match=re.escape(message)):
            attempt[1, 1](case, x, x)
    attempt[1, 1](0, x := np.arange(4, dtype=np.int32), y := np.zeros_like(x))
    attempt[1, 1](1, x, y)
    assert y.tolist() == [5, 0, 1, 0]


REFUSED = {
    "d = p[0] - p[1]; p[0] += d; p[1] -= d": "may have been written",
    "d = p[0] - p[1]; d[0] = 1": "is in no memory",
    "p[:] = p.T": "overlaps it",
    "v = p[0] * 2; w = v; w += 1": "also change another variable",
    "p[0, :3] = np.zeros(3) + np.zeros(4)": "lengths 3 and 4 do not match",
    "p[0, 0] = 1 if p[0] > 0 else 2": "neither true nor false",
    "p[0, 0] = p[0][p[0] > 0].sum()": "this is a bool",
    "p[0] = np.cumsum(p[1])": "need memory",
}


@pytest.mark.parametrize("body", REFUSED)
def test_refusals(tmp_path, body):
    text = (
        f"import numpy as np, gpubuild as gb\n@gb.kernel\ndef k(p: gb.Array2D[float]):\n {body}\n"
    )
    (error,) = translate(load(tmp_path / "m.py", text).k).diagnostics
    assert REFUSED[body] in error.message
