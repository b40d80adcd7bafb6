"""Kernels as numba's users write them. Each must do what its own function does in CPython."""

import math

import numba
import numpy as np
import pytest
from numba import njit, prange

import gpubuild as gb

Line, Grid, Cube = gb.Array[float], gb.Array2D[float], gb.Array3D[float]
Ints, IntGrid = gb.Array[gb.i64], gb.Array2D[gb.i64]
CASES = []


def case(*arguments):
    """A tuple stands for random floats of that shape."""

    def register(function):
        CASES.append(pytest.param(gb.kernel(function), function, arguments, id=function.__name__))

    return register


EDGES = np.array([[0, 1], [1, 2], [4, 2], [3, 0], [1, 4]])


@case((9, 4), (9, 9))
def pairwise_distances(x: Grid, d: Grid):
    for i in prange(x.shape[0]):
        for j in range(x.shape[0]):
            d[i, j] = np.sqrt(np.sum((x[i, :] - x[j, :]) ** 2))


@case((40, 2), (3, 2), np.zeros(40, int), (3, 2), np.ones(3, int))
def k_means(x: Grid, centres: Grid, labels: Ints, sums: Grid, counts: Ints):
    sums[:], counts[:] = 0, 0
    for i in prange(len(x)):
        labels[i] = np.argmin(((centres - x[i]) ** 2).sum(axis=1))
        sums[labels[i]] += x[i]
        counts[labels[i]] += 1
    for k in range(len(centres)):
        if counts[k] > 0:
            centres[k] = sums[k] / counts[k]


@case((40, 3), 4, np.zeros((40, 4), int))
def nearest_neighbours(x: Grid, k: int, out: IntGrid):
    for i in prange(len(x)):
        d = np.empty(len(x))
        for j in range(len(x)):
            d[j] = np.linalg.norm(x[i] - x[j])
        out[i] = np.argsort(d)[:k]


@case((35, 3), 0.7, (35, 3))
def minimum_image(p: Grid, box: float, f: Grid):
    n, dimensions = p.shape
    for i in prange(n):
        total = np.zeros(dimensions)
        for j in range(n):
            if i == j:
                continue
            d = p[i] - p[j]
            for k in range(dimensions):
                if d[k] > box / 2:
                    d[k] -= box
            total += d / np.dot(d, d)
        f[i] = total


@njit
def lorenz(s):
    return np.array([10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]])


@case((5, 3), 0.01, 7)
def runge_kutta(states: Grid, dt: float, steps: int):
    for i in prange(len(states)):
        y, path = states[i].copy(), np.zeros(3)
        for _ in range(steps):
            k1 = lorenz(y)
            k2 = lorenz(y + dt / 2 * k1)
            k3 = lorenz(y + dt / 2 * k2)
            y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + lorenz(y + dt * k3))
            path = path + y
        states[i] = y + path


@case((6, 7), (6, 7), 3)
def jacobi_by_slices(u: Grid, v: Grid, steps: int) -> float:
    for _ in range(steps):
        v[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        v[0, :], v[:, -1] = v[1, :], 0
        u, v = v, u
    return np.abs(u - v).max()


@case((6,), np.full(6, 4.0), (6,), (3, 6))
def tridiagonal(a: Line, b: Line, c: Line, d: Grid):
    for row in prange(len(d)):
        n, x = len(b), d[row]
        scaled = np.zeros(n)
        scaled[0] = c[0] / b[0]
        x[0] /= b[0]
        for i in range(1, n):
            m = b[i] - a[i] * scaled[i - 1]
            scaled[i], x[i] = c[i] / m, (x[i] - a[i] * x[i - 1]) / m
        for i in range(n - 2, -1, -1):
            x[i] -= scaled[i] * x[i + 1]


@case((30,), 7, (30, 6))
def rolling_statistics(x: Line, width: int, y: Grid):
    for i in prange(width, len(x)):
        w = x[i - width : i]
        y[i, :3] = np.nanmean(w), w.std(ddof=1), np.median(w)
        y[i, 3:] = np.percentile(w, 25), np.abs(np.diff(w)).max(), w[w > w.min()].mean()


@case((5, 2), np.array([[0, 1, 2], [4, 2, 3]]), np.zeros((5, 5)))
def finite_elements(nodes: Grid, triangles: IntGrid, stiffness: Grid):
    for e in prange(len(triangles)):
        xy = nodes[triangles[e], :2]
        jacobian = np.array([[xy[k, axis] - xy[0, axis] for k in (1, 2)] for axis in (0, 1)])
        g = np.array([[-1.0, -1], [1, 0], [0, 1]]) @ np.linalg.inv(jacobian)
        own = 0.5 * abs(np.linalg.det(jacobian)) * g @ g.T
        for a, b in np.ndindex(3, 3):
            stiffness[triangles[e, a], triangles[e, b]] += own[a, b]


@case((4, 3, 3), (4, 3, 3), (4, 3))
def stresses(f: Cube, s: Cube, b: Grid):
    for e in prange(len(f)):
        strain = 0.5 * (f[e].T @ f[e] - np.eye(3))
        s[e] = 2 * strain + np.trace(strain) * np.identity(3) + np.outer(f[e, 0], f[e, 1])
        b[e] = np.linalg.solve(s[e], b[e])


@case((5, 5), np.zeros(5, int))
def lu_with_pivoting(a: Grid, pivots: Ints):
    for k in range(len(a) - 1):
        pivots[k] = p = k + np.argmax(np.abs(a[k:, k]))
        row = a[k].copy()
        a[k], a[p] = a[p], row
        a[k + 1 :, k] /= a[k, k]
        for i in range(k + 1, len(a)):
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]


@case((7, 9), (2, 3), (6, 7))
def convolution(image: Grid, taps: Grid, out: Grid):
    height, width = taps.shape
    for y in prange(out.shape[0]):
        for x in range(out.shape[1]):
            out[y, x] = (image[y : y + height, x : x + width] * taps[::-1, ::-1]).sum()


@case((7, 9), 1, (7, 9))
def median_by_sorting(image: Grid, r: int, out: Grid):
    for y in prange(r, image.shape[0] - r):
        for x in range(r, image.shape[1] - r):
            window = image[y - r : y + r + 1, x - r : x + r + 1].flatten()
            window.sort()
            out[y, x] = window[len(window) // 2]


@case((6,), (8,), (7, 9))
def time_warping(a: Line, b: Line, cost: Grid) -> float:
    cost.fill(np.inf)
    cost[0, 0] = 0
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            best = min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
            cost[i, j] = abs(a[i - 1] - b[j - 1]) + best
    return cost[-1, -1]


@case((5, 3), EDGES)
def constraints(p: Grid, edges: IntGrid):
    for a, b in edges:
        d = 0.1 * (p[a] - p[b])
        if d[0] < 0:
            d = -d
        p[a] -= d
        p[b] += d


@case((5, 3), (5, 3), (5, 3), (5,), EDGES, 0.3)
def verlet(p: Grid, v: Grid, f: Grid, mass: Line, edges: IntGrid, dt: float) -> float:
    np.add.at(f, edges[:, 0], p[edges[:, 1]] - p[edges[:, 0]])
    v += 0.5 * dt * f / mass[:, None]
    p += dt * v
    p %= 1.0
    v[p > 0.8] *= -1
    return 0.5 * np.sum(mass[:, None] * v**2)


@numba.vectorize
def sigmoid(x):
    return 1 / (1 + math.exp(-x))


@case((50,), (50,), np.zeros(50, np.float32))
def numbas_own_names(x: Line, y: Line, z: gb.Array[gb.f32]):
    for i in prange(len(x)):
        z[i] = numba.float32(sigmoid(x[i]))
    np.multiply(sigmoid(x), np.linspace(0, 1, len(x)), out=y)
    np.cumsum(y, out=y)


@case((400,), 0.1, 5)
def heat_with_a_copy(u: Line, rate: float, steps: int):
    for _ in range(steps):
        old = u.copy()
        for i in prange(1, len(u) - 1):
            u[i] = old[i] + rate * (old[i + 1] - 2 * old[i] + old[i - 1])


@case((40, 30), (40, 30), 5)
def pressure_in_place(p: Grid, b: Grid, steps: int):
    for _ in range(steps):
        p[1:-1, 1:-1] = (p[1:-1, 2:] + p[1:-1, :-2] + p[2:, 1:-1] + p[:-2, 1:-1]) / 4 - b[
            1:-1, 1:-1
        ]
        p[:, -1], p[0, :] = p[:, -2], p[1, :]


@case(np.arange(30) % 4, np.arange(400) ** 2 % 5)
def levenshtein(s: Ints, t: Ints) -> int:
    before, row = np.arange(len(t) + 1, dtype=np.int64), np.zeros(len(t) + 1, dtype=np.int64)
    for i in range(1, len(s) + 1):
        row[0] = i
        for j in range(1, len(t) + 1):
            row[j] = min(before[j] + 1, row[j - 1] + 1, before[j - 1] + (s[i - 1] != t[j - 1]))
        before, row = row, before
    return before[-1]


@case((300, 4), (300,), (4,), 10)
def logistic_regression(x: Grid, y: Line, w: Line, steps: int):
    for _ in range(steps):
        w -= np.dot((1.0 / (1.0 + np.exp(-y * np.dot(x, w))) - 1.0) * y, x)


@case((300, 3), (3, 3), np.zeros(300, int))
def viterbi(emitted: Grid, moves: Grid, path: Ints) -> float:
    steps, states = emitted.shape
    best, back = np.empty((steps, states)), np.zeros((steps, states), dtype=np.int32)
    best[0] = np.log(emitted[0])
    for t in range(1, steps):
        for k in range(states):
            scores = best[t - 1] + np.log(moves[:, k])
            back[t, k], best[t, k] = np.argmax(scores), np.max(scores) + np.log(emitted[t, k])
    path[-1] = best[-1].argmax()
    for t in range(steps - 2, -1, -1):
        path[t] = back[t + 1, path[t + 1]]
    return best[-1].max()


@case((300, 4), (300, 4), (4, 4))
def gram_schmidt(a: Grid, q: Grid, r: Grid):
    for j in range(a.shape[1]):
        v = a[:, j]
        for i in range(j):
            r[i, j] = q[:, i] @ a[:, j]
            v = v - r[i, j] * q[:, i]
        r[j, j] = np.linalg.norm(v)
        q[:, j] = v / r[j, j]


@case((300, 300), 1e-9)
def power_iteration(a: Grid, tolerance: float) -> float:
    x, change = np.ones(len(a)), 1.0
    while change > tolerance:
        y = a @ x
        y /= np.linalg.norm(y)
        change, x = np.abs(y - x).max(), y
    return x @ a @ x


@case((4, 3), (4, 3), (4,))
def ray_marching(origins: Grid, directions: Grid, out: Line):
    for i in prange(len(origins)):
        position, d = origins[i], directions[i] / np.linalg.norm(directions[i])
        for _ in range(10):
            position = position + 0.1 * d
            if position[0] > 1:
                d = d - 2 * d[0] * np.array([1.0, 0, 0])
        out[i] = position.sum()


@case((50, 40), (50, 40), (40, 40))
def softmax_and_covariance(x: Grid, y: Grid, c: Grid):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    y[:] = e / e.sum(axis=1, keepdims=True)
    x -= x.mean(axis=0)
    c[:] = x.T @ x / (len(x) - 1)


@case(5000)
def sieve(n: int) -> int:
    is_prime = np.ones(n + 1, dtype=np.bool_)
    is_prime[:2] = False
    for i in range(2, math.isqrt(n) + 1):
        if is_prime[i]:
            is_prime[i * i :: i] = False
    return is_prime.sum()


@case(np.arange(3000) ** 2 % 300, (3000,), 300, (3000,))
def group_means(keys: Ints, x: Line, groups: int, out: Line):
    sums, counts = np.zeros(groups), np.zeros(groups, np.int64)
    for i in prange(len(x)):
        sums[keys[i]] += x[i]
        counts[keys[i]] += 1
    out[:] = (sums / np.maximum(counts, 1))[keys]


@case((700, 2), (3, 2), 3, (6,))
def clusters_by_masks(x: Grid, centres: Grid, steps: int, counts: Line):
    for _ in range(steps):
        labels = ((x[:, None, :] - centres[None]) ** 2).sum(-1).argmin(1)
        for k in range(len(centres)):
            centres[k] = x[labels == k].mean(axis=0)
    counts[:] = np.histogram(x[x > 0.2], 6, (0, 1))[0]


@case((8, 8), (8,), (8,))
def conjugate_gradients(a: Grid, b: Line, x: Line) -> int:
    m = a @ a.T + np.eye(len(b))
    r = p = b - m @ x
    before = r @ r
    for step in range(30):  # noqa: B007
        mp = m @ p
        alpha = before / (p @ mp)
        x += alpha * p
        r = r - alpha * mp
        if np.sqrt(now := r @ r) < 1e-3:
            break
        p, before = r + now / before * p, now
    return step


def at_most(v, limit):
    length = np.linalg.norm(v)
    return v if length <= limit else v * (limit / length)


@case((30, 3), (30, 3), (30, 3))
def rows_or_new_vectors(normals: Grid, rays: Grid, out: Grid):
    for i in prange(len(rays)):
        normal, ray = normals[i], at_most(rays[i], 0.9)
        if normal @ ray > 0.7:
            normal = -normal
        elif normal[0] < 0.2:
            normal = np.cross(normal, ray)
        normals[i, 0] = 5
        out[i] = ray - 2 * (ray @ normal) * normal


def inputs(arguments):
    rng = np.random.default_rng(5)
    return [
        rng.random(each) if type(each) is tuple else each.copy() if np.ndim(each) else each
        for each in arguments
    ]


def check(kernel, function, arguments):
    found, wanted = inputs(arguments), inputs(arguments)
    assert kernel(*found) == pytest.approx(function(*wanted))
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-12)


@pytest.mark.long
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("kernel", "function", "arguments"), CASES)
def test_compiled(device, kernel, function, arguments):
    check(kernel, function, arguments)


@pytest.mark.long
@pytest.mark.parametrize(("kernel", "function", "arguments"), CASES)
def test_simulated(monkeypatch, kernel, function, arguments):
    monkeypatch.setenv("GPUBUILD_DEVICE", "python")
    check(kernel, function, arguments)
