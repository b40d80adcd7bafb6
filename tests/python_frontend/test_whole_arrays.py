"""Views and whole-array expressions, beside the same functions in NumPy."""

import collections
import itertools
import math
import re

import numba
import numpy as np
import pytest
import scipy.special as sp

import gpubuild as gb
from gpubuild import ir
from gpubuild._forall import lower
from gpubuild.plugin import Target
from gpubuild.transforms import simplify
from gpubuild.transforms.check_elimination import hoist_checks, remove_checks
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


def indexing(a, n, out):
    rows, k = np.arange(4, 0, -n), np.array([3, 0, -1])
    out[0, :2], out[0, 2:5], out[0, 5:] = a[rows, 1], a[k, k], a[n, [0, 6, 2]]
    out[1:3, :3], out[1:4, 3:5] = a[:2, k], a[k, 1:3]
    out[3, :3] = a.reshape(5, 7, 1)[k, :, 0].sum(1) + a[..., k][1] + np.take(a, k)
    out[4, k] = 1, 2, 3
    out[4, [1, 1, 2]] += 5
    np.add.at(out[5], [1, 1, 2], a[0, :3])
    np.maximum.at(out[5], rows + 3, a[1, 0])
    chosen, row = a[a > n], out[6, :7]
    out[7] = chosen.sum(), np.mean(chosen), chosen.min(), chosen.max(), *(len(chosen),) * 3, 0
    out[7, 5:] = (chosen * 2).std(), a[a < 0].size, np.median(np.array([a[0, 0], 1, a[1, 1], 0]))
    row[:] = a[0]
    row[row < 0] = 0
    is_odd = a[1] % 2 == 1
    row[is_odd] += 100 / a[1][is_odd]


def shapes(a, n, out):
    out[0, :7], out[1, :7] = np.roll(a[0], n) + np.flip(a[1]), np.roll(a, -9)[1] + np.flip(a, 0)[0]
    out[2, :6], out[2, 6:] = np.diff(a)[n], np.arange(0.5, 1.6, n / 2)
    out[3, :5], out[3, 5:] = np.diag(a), np.linspace(a[0, 0], 1, 3) + np.diag(TABLE)[1, :3]
    pair = np.asarray((a[0, 0], 2.0))
    out[4, :6] = np.concatenate((pair, np.ones_like(pair), np.full_like(pair, n)))
    out[4, 6:] = np.array([pair, pair * 2])[:, 0] + np.stack((pair, -pair))[1] + np.cumprod(pair)
    out[5, :3] = sum(i * v for (i, _), v in np.ndenumerate(a.T)), a.T.flat[8], a[0, :1].item()
    out[5, 3:6] = np.array_equal(a[0], a[0]), np.allclose(a[0], a[1]), np.size(a) + np.ndim(a)
    np.add(a[0], a[1], out[6, :7])
    np.clip(out[6], -3, 3, out=out[6])
    copied = a[:2].flatten()
    copied[n] = 99
    out[7, :7] = copied[:7].clip(0, 50) + (a[0] / 3).round(1) + np.ascontiguousarray(a[:, 1])[n]


def statistics(a, n, out):
    row, holes = a[n], np.where(a[1] < 0, np.nan, a[1])
    out[0, :5] = np.nansum(holes), np.nanmean(holes), np.nanmin(holes), np.nanstd(holes), np.ptp(a)
    out[0, 5:] = np.average(row, weights=abs(a[0])), np.trapezoid(row, a[0]), a.var(ddof=n)
    out[1, :4] = (
        np.linalg.norm(row, 1),
        np.linalg.norm(row, np.inf),
        np.median(a),
        np.inner(row, row),
    )
    out[1, 4:] = np.quantile(a, 0.9), np.percentile(row, 100), np.median(holes), sp.logsumexp(row)
    out[2, :7], out[3, :7] = np.interp(row / 2, TABLE, -TABLE), np.digitize(row / 2, TABLE)
    out[4, :7], out[5, :7] = np.polyval(TABLE, row), np.nan_to_num(holes, nan=-1.0)
    out[6, :7] = sp.ndtr(row) + sp.logit(abs(row) / 11 + 0.01) + sp.xlogy(row, abs(row))
    out[7, :7] = np.argsort(row, kind="stable")
    out[7, 7] = np.full(3, 4_000_000_000, np.uint32).sum()


def matrices(a, n, out):
    square = a[:3, n : n + 3]
    out[:3, :3], out[:3, 3:6] = np.linalg.inv(square), np.linalg.cholesky(square @ square.T)
    out[3:6, :2], out[6, :3] = np.linalg.solve(square, a[2:, :2]), np.linalg.solve(square, a[0, :3])
    out[7, :2] = np.linalg.det(square), np.linalg.det(np.ones((2, 2)))


def spectra(a, n, out):
    square = a[:3, n : n + 3]
    out[0, :3], out[0, 3:7] = np.linalg.eigvalsh(square), np.linalg.eigvalsh(a[:4, :4], "U")
    out[1, :3], out[1, 3:5] = np.linalg.eigvalsh(np.ones((3, 3))), np.linalg.slogdet(square)
    out[2, :2] = np.linalg.norm(a, 1), np.linalg.norm(a, -np.inf)
    out[2, 2:4] = np.linalg.slogdet(np.ones((2, 2)))
    out[3:6, :3], out[3:6, 3:6] = np.linalg.matrix_power(square, n + 1), np.cov(a[:3])
    out[6:, :2], out[6:, 2:4] = np.corrcoef(a[0], a[n]), np.cov(a[:, :2], rowvar=False, bias=True)
    out[7, 4] = np.cov(a[n], ddof=0)


def patterns(a, n, out):
    out[:4, :6], out[4:7, :2] = np.kron(a[:2, :3], a[n : n + 2, :2]), np.rot90(a[:2, :3], -1)
    out[4, 2:7], out[5, 2 : n + 4], out[6, 2:3] = np.hanning(5), np.hamming(n + 2), np.blackman(1)
    out[6, 3:], out[7, :5] = np.blackman(5), np.ediff1d(a[:2, :3])
    np.fill_diagonal(out[:2, 6:], n)
    np.fill_diagonal(out[2:4, 6:], a[0, :2])
    for p, q in itertools.combinations(range(4), 2):
        out[7, 7] += a[0, p] * a[1, q]


def other_ranks(a, n, out):
    cube = a[:2, :4].reshape(2, 2, 2)
    np.fill_diagonal(out[0].reshape(2, 2, 2), n)
    np.fill_diagonal(out[1].reshape(2, 2, 2), a[0, :2])
    np.fill_diagonal(out[2:4], a[0, : n - 2])
    out[4:6] = np.column_stack((cube, cube + 1)).reshape(2, 8)
    across, down = np.meshgrid(a[:2, :2], a[n, :2])
    out[6:, :4], out[6:, 4:] = across, down


def aliases(a, n, out):
    """Each result is used after its operand has changed, or is changed through another name."""
    out[:5, :7] = a
    d = out[0] - out[1]
    out[0] += d
    out[1] -= d
    out[2], out[3] = out[2] + out[3], out[2] - out[3]
    e = same = d * 2
    e += 1
    e[n] = 0
    out[5] = same
    m = np.ones((2, 2)) * n
    first = m[0]
    m += 1
    single = np.ones(2, np.float32) / 3
    single += np.array([1e-9, 1e-9])
    out[6, :2], out[6, 2:4] = first, single
    column = out[7, ::2].reshape(2, 2)
    column += 3


def overlaps(a, n, out):
    out[:5, :7] = a
    out[0, 1:] = out[0, :-1]
    out[1, :-n] -= out[1, n:]
    out[2] = out[2, ::-1]
    out[3] = out[:, 1] + out.sum(1)
    out[4, n:][out[4, :-n] > 0] = 1
    out[1:-1, 1:-1] += out[2:, 1:-1] - out[:-2, :-2]
    out[:] = out.T - out.mean(axis=0)
    out[7, np.arange(8) * 3 % 8] = out[7]


def rebinding(a, n, out):
    older, old, x, whole = a[0] * 0, a[1].copy(), a[2], np.zeros(7 + n - 2, np.int32)
    for k in range(n + 1):
        older, old, x = old, old + older, x + k * old
        whole = whole + x / 2
        if k == n:
            old = -old
    for _ in range(n - 2):
        x = 2 * x
    out[0, :7], out[1, :7], out[2, :7], out[3, :7] = older, old, x, whole


def axes(a, n, out):
    cube = a[1:, :6].copy().reshape(2, 3, 4)
    out[0, :3], out[0, 3:5] = cube.sum((0, 2)), np.max(cube, axis=(-1, 1), keepdims=True)[:, 0, 0]
    out[0, 5:], out[1, :4] = cube.transpose(2, 0, 1)[n, 1], np.moveaxis(cube, 0, -1)[1, :, 0]
    out[1, 4:] = np.squeeze(np.expand_dims(cube.swapaxes(0, 2)[:, 1, 1], -1), 1)
    out[2, :7] = np.cumsum(a, 0)[3] + np.sort(a)[1] + np.sort(a, axis=0)[1] + np.diff(a, 2, 0)[1]
    out[3, :7] = np.roll(a, (1, -n), (0, 1))[0] + np.flip(a, (0, 1))[n] + np.fliplr(np.flipud(a))[0]
    out[4, :7] = np.tril(a, 1)[n] + np.triu(a)[3] + np.add.reduce(a) + np.diag(a[0, :5], -2)[4]
    out[5, :4], out[5, 4:7] = np.diagonal(a, 3), np.average(cube, 2, a[0, :4] ** 2)[0]
    out[6, :7] = np.einsum("ij,i->j", a, a[:, 0]) + np.subtract.outer(a[0], a[1])[n]
    out[6, 7], out[7, :3] = np.einsum("ii", a[:, :5]), (cube @ cube[0].T)[1, n]
    out[7, 3:6], out[7, 6:] = np.cross(a[:, :3], a[0, 3:6])[n], np.dot(cube, a[:4])[:, 1, 1]


def joining(a, n, out):
    row = a[0, : n + 1]
    out[0] = np.concatenate((row, np.arange(2), a[1, :3])) + np.append(a[0], 5)
    out[1, :7], out[1, 7] = np.vstack((a, a[0]))[5] + np.stack((a[0], a[1]), 1)[:, 1], n
    out[2] = np.hstack((row, 1, a[:4, 0])) + np.column_stack((a[:, 0], a))[n]
    out[3, :6], out[3, 6:] = np.tile(row, n) + np.repeat(row, 2), np.meshgrid(row, TABLE)[1][1:3, n]
    for k, mode in enumerate(("constant", "edge", "wrap", "reflect", "symmetric")):
        out[4] += 10**k * np.pad(row, (1, 4), mode)
    out[5, :7] = np.convolve(a[1], TABLE, "same") + np.correlate(TABLE, a[1], "same")
    out[6, :7] = np.gradient(a[2], 0.5) + np.gradient(a)[0][-1] + np.pad(a, 1)[n, :7]
    out[7, :5], out[7, 5:] = (
        np.convolve(row, row),
        np.select([row > 3, row < 0], [row, -row], 7)[:3],
    )


def selections(a, n, out):
    out[:5, :7] = a
    out[0, :7][a[1] > 0] = np.sqrt(a[1][a[1] > 0]) * a[2][a[1] > 0]
    out[out[:, 1] < 0] = 3
    holes = np.where(a[1] < 0, np.nan, a[1])
    out[5, :4] = np.median(a[a > n]), np.nanmedian(holes), np.nanargmin(holes), 0
    out[5, 4] = math.dist(a[0], a[1])
    out[6, :7] = np.isin(a[0], a[1]) + np.modf(a[0] / 4)[0] + np.float32(a[1]) + sp.softmax(a[2])
    out[7, :3] = np.logspace(0, n, 3) + np.zeros(3, "float32") + a[0, 0].item()


def counts(a, n, out):
    good, (rows, columns) = a[a > 2 * n], np.where(a == a[1, 1])
    good[0] += sum(v for v in a[0][a[0] < 0]) + np.sort(-a[1][a[1] > 0])[0]
    out[0, : len(good[:8])], out[1, :3] = good[:8], (rows @ columns, *np.argwhere(a > 5)[n])
    out[2, :7], out[2, 7] = a[a[:, 0] > 0].mean(axis=0), a[1:, a[0] < 0][1, -1]
    out[3, :7][a[0] > 0] = np.arange(np.count_nonzero(a[0] > 0)) + np.flatnonzero(a[0] > 0)
    keys = abs(a[0]).astype(np.int64) % 4
    out[4, :5], out[4, 5:] = np.bincount(keys, a[1], 5), np.unique(a)[n : n + 3]
    out[5, :4], out[6, :5] = np.histogram(a, 4)
    out[5, 4:7], out[6, 5:] = np.histogram(a[0], TABLE, weights=a[1])[0], np.bincount(keys)[:3]
    out[7, 4:6] = np.sum(a[a > 0] == a[a > 0].max()), isinstance(a[a > 0], np.ndarray)
    out[7, :3], out[7, 3] = np.histogram(a, 3, (-3, 6))[0], len(np.unique(a[0] * np.nan))


FUNCTIONS = [views, updates, vectors, reductions, indexing, shapes, statistics, matrices, aliases]
FUNCTIONS += [overlaps, rebinding, axes, joining, selections, counts, spectra, patterns]
FUNCTIONS += [other_ranks]


@pytest.mark.parametrize("where", [pytest.param("compiled", marks=pytest.mark.long), "simulated"])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_they_agree_with_numpy(device, monkeypatch, function, where):
    if where == "simulated":
        monkeypatch.setenv("GPUBUILD_DEVICE", "python")

    @gb.kernel(block=1)
    def kernel(a: gb.Array2D[float], n: int, out: gb.Array2D[float]):
        function(a, n, out)

    assert_as_numpy(kernel[1, 1], function)


@pytest.mark.long
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("function", [overlaps, rebinding, aliases])
def test_they_agree_as_launches_of_their_own(device, function):
    @gb.kernel
    def kernel(a: gb.Array2D[float], n: int, out: gb.Array2D[float]):
        function(a, n, out)

    assert_as_numpy(kernel, function)


def assert_as_numpy(launch, function):
    a = np.random.default_rng(1).integers(-9, 10, (5, 7)).astype(float)
    found, wanted = np.zeros((2, 8, 8))
    launch(a, 2, found)
    function(a, 2, wanted)
    np.testing.assert_allclose(found, wanted, rtol=1e-12, atol=1e-12)


@gb.kernel
def rms_norm(x: gb.Array2D[gb.f32], w: gb.Array[gb.f32], y: gb.Array2D[gb.f32]) -> gb.f32:
    for i in gb.forall(len(x)):
        y[i] = x[i] * gb.rsqrt((x[i] ** 2).mean() + 1e-6) * w
    return y.sum()


def test_an_expression_compiles_to_the_code_of_its_loops():
    Rows = gb.Array2D[gb.f32]

    @gb.kernel(shapes="(...,n),(n)->(...,n)")
    def fused(x: Rows, w: gb.Array[gb.f32], y: Rows, eps: gb.f32 = 1e-6):
        for i in gb.forall(len(x)):
            y[i] = x[i] * gb.rsqrt((x[i] ** 2).mean() + eps) * w

    @gb.kernel(shapes="(...,n),(n)->(...,n)")
    def written_out(x: Rows, w: gb.Array[gb.f32], y: Rows, eps: gb.f32 = 1e-6):
        for i in gb.forall(len(x)):
            total = 0.0
            for k in gb.forall(len(w)):
                total += x[i, k] ** 2
            scale = gb.rsqrt(total / len(w) + eps)
            for k in gb.forall(len(w)):
                y[i, k] = x[i, k] * scale * w[k]

    def work(kernel):
        """Each stage's checks, loops, accesses and arithmetic on floats."""
        (general,) = translate(kernel, checked=True).kernels
        general = remove_checks(simplify(general))
        lowered = lower((hoist_checks(general) or [general])[0], Target(is_gpu=True))
        return [
            collections.Counter(
                getattr(s, "operation", type(s))
                for s in ir.walk(stage.body)
                if not isinstance(s, ir.Apply) or not s.result or s.result.type is ir.F32
            )
            for stage in lowered.stages[:-1]  # The last are for arguments that overlap.
        ]

    wanted = work(written_out)
    assert work(fused)[: len(wanted)] == wanted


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
    @gb.kernel(block=1)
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
            y[x > 0] = x[x < 3]
        elif case == 4:
            np.fill_diagonal(y.reshape(1, 2, 2), 7)
        else:
            y[0], y[1] = x

    x = np.arange(4, dtype=np.int32)
    messages = ["overlaps it", "may have been written", "lengths 4 and 3", "equal masks"]
    for case, message in enumerate([*messages, "of equal length", "4 items cannot"]):
        with pytest.raises(gb.KernelError, match=re.escape(message)):
            attempt[1, 1](case, x, x)
    attempt[1, 1](0, x := np.arange(4, dtype=np.int32), y := np.zeros_like(x))
    attempt[1, 1](1, x, y)
    assert y.tolist() == [5, 0, 1, 0]


@pytest.mark.long
def test_a_threads_array_of_varying_length_has_a_limit(device):
    @gb.kernel
    def medians(x: gb.Array[int], out: gb.Array[float]):
        for n in gb.forall(range(1, len(x) + 1)):
            out[n - 1] = np.median(x[:n].copy())

    x = np.random.default_rng(0).integers(0, 40, 257, np.int32)
    medians(x[:256], out := np.zeros(257))
    assert out[:256].tolist() == [np.median(x[: n + 1]) for n in range(256)]
    with pytest.raises(gb.KernelError, match="array of 257 elements needs a thread's own memory"):
        medians(x, out)


REFUSED = {
    "d = p[0] - p[1]; p[0] += d; p[1] -= d": "may have been written",
    "d = p[0] * 2\n for k in range(3): p[0, k] = d[0]": "may have been written",
    "w = p[:, :2].ravel(); p[0, 0] = 1; p[1, 1] = w[0]": "may have been written",
    "w = p[:, :2].reshape(-1); w += 1": "might or might not change",
    "d = p[0] - p[1]; d[0] = 1": "is in no memory",
    "p[:] = p.T": "overlaps it",
    "v = p[0] * 2; w = v; w += 1": "also change another variable",
    "p[0, :3] = np.zeros(3) + np.zeros(4)": "lengths 3 and 4 do not match",
    "p[0, 0] = 1 if p[0] > 0 else 2": "neither true nor false",
    "p[0, 0] = p[p > 0][0]": "can only reduce it",
    "p[0] = np.cumsum(p[1])": "need memory",
    "t = np.empty(len(p))": "needs a bound",
    "v = p[0]\n for k in range(3): v[0] = 1; v = np.ones(2) * v": "might or might not change",
    "p[0] = np.pad(p[0], 1, 'mean')": "a kernel pads as",
    "np.fill_diagonal(p[0], 1)": "two axes or more",
    "p[:] = np.cov(p[None])": "vectors or matrices",
    "p[:2, :2] = np.corrcoef(p[0], p[1] * 1j)": "takes real numbers",
    "p[0] = p.sum((1, -1))": "be given once",
    "p[0] = np.einsum('ij,j', p, p)": "a letter for each axis",
    "p[0] = np.delete(p[1], 0)": "with a mask",
    "f = 0.0\n for row in p: f += row[:2] * np.ones(2)": "not from a number",
    "p[0, 0] = np.polynomial.chebyshev.chebval(1, p[0])": "`np.polynomial.chebyshev.chebval`",
    "p[0, 0] = sp.j0(1.0)": "cannot call `scipy.special.j0`",
    "p[0, 0] = sp.log_softmax(p[0])[0]": "cannot call `scipy.special.log_softmax`",
    "p[0, 0] = p.sum(where=p > 0)": "takes no argument `where`",
    "p[0, 0] = cuda.threadIdx.x": "Write `gb.thread_idx`",
}


@pytest.mark.parametrize("body", REFUSED)
def test_refusals(tmp_path, body):
    imports = "import numpy as np, gpubuild as gb, scipy.special as sp; from numba import cuda"
    text = f"{imports}\n@gb.kernel(block=1)\ndef k(p: gb.Array2D[float]):\n {body}\n"
    (error,) = translate(load(tmp_path / "m.py", text).k).diagnostics
    assert REFUSED[body] in f"{error.message} {error.remedy}"
